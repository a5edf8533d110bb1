//! PNG and JPEG, told apart by content, as `[height, width, channels]` tensors.

pub mod jpeg;
pub mod png;

use crate::error::{Error, Result, bail, fault};
use crate::limits::check_record_bytes;
use crate::tensor::Dense;
use crate::tensor::number::{Native, dispatch};
use crate::wording::{excerpt, printable};

/// Pixels of uint8, or of uint16 if the file has 16 bits. `channels` is 1 to 4, or none for the file's own.
pub fn decode(bytes: &[u8], channels: Option<usize>, method: jpeg::Method) -> Result<Dense> {
    let (image, own_channels) = match bytes {
        [0x89, b'P', b'N', b'G', ..] => png::decode(bytes)?,
        [0xff, 0xd8, 0xff, ..] => jpeg::decode(bytes, channels, method)?,
        _ => {
            bail!("this is neither a PNG nor a JPEG: it begins {}", excerpt(bytes, 16); "convert it, or drop such files with `ignore_errors`")
        }
    };
    Ok(match channels.unwrap_or(own_channels) {
        channels if channels == image.shape()[2] => image,
        channels => dispatch!(image.dtype(), T => with_channels::<T>(&image, channels); UInt8 => u8, UInt16 => u16),
    })
}

fn damaged(format: &str, cause: impl ToString) -> Error {
    let cause = printable(cause.to_string().trim().as_bytes());
    fault!("this {format} is cut short or corrupt: {cause}"; "fetch it again, or drop such files with `ignore_errors`")
}

fn check_size(height: usize, width: usize, pixel_bytes: u64) -> Result<()> {
    check_record_bytes(
        format_args!("an image of {height} x {width} pixels"),
        (height as u64 * width as u64).saturating_mul(pixel_bytes),
    )
}

/// Grey and colour convert into each other, and an alpha channel is dropped or made opaque.
fn with_channels<T: Native + Into<u32> + TryFrom<u32>>(image: &Dense, channels: usize) -> Dense {
    let (own, opaque) = (image.shape()[2], (1u32 << (8 * size_of::<T>())) - 1);
    let mut values = Vec::with_capacity(image.size() / own * channels);
    for pixel in image.values::<T>().chunks_exact(own) {
        let alpha = if own.is_multiple_of(2) { pixel[own - 1].into() } else { opaque };
        let [red, green, blue]: [u32; 3] = std::array::from_fn(|color| pixel[if own < 3 { 0 } else { color }].into());
        // The weights and the rounding are libpng's.
        let grey = (9797 * red + 19234 * green + 3737 * blue + if opaque > 255 { 1 << 14 } else { 0 }) >> 15;
        let all = if channels < 3 { [grey, alpha, 0, 0] } else { [red, green, blue, alpha] };
        values.extend(all[..channels].iter().map(|&value| T::try_from(value).unwrap_or_default()));
    }
    Dense::new::<T>(&[image.shape()[0], image.shape()[1], channels], values)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::tensor::mix;

    fn gradient(height: usize, width: usize) -> Dense {
        Dense::new(
            &[height, width, 3],
            (0..height * width * 3).map(|at| (at / 3 % width * 4 + at % 3 * 20) as u8).collect(),
        )
    }

    fn files() -> [Vec<u8>; 3] {
        let settings =
            jpeg::Settings { quality: 90, progressive: false, optimize_size: false, chroma_downsampling: true };
        let image = gradient(19, 35);
        [
            jpeg::encode(&image, settings),
            jpeg::encode(&image, jpeg::Settings { progressive: true, ..settings }),
            png::encode(&image),
        ]
        .map(Result::unwrap)
    }

    #[test]
    fn an_encoded_image_comes_back() {
        for file in files() {
            let image = decode(&file, None, jpeg::Method::default()).unwrap();
            assert_eq!(image.shape(), [19, 35, 3]);
            assert!(image.bytes().iter().zip(gradient(19, 35).bytes()).all(|(a, b)| a.abs_diff(*b) < 8));
        }
    }

    #[test]
    fn a_cut_in_the_pixels_is_an_error() {
        for file in files() {
            for end in 0..file.len() - 16 {
                assert!(decode(&file[..end], Some(3), jpeg::Method::default()).is_err(), "{end} of {}", file.len());
            }
        }
    }

    #[test]
    fn damage_gives_an_error_or_a_whole_image() {
        for (mut file, seed) in files().iter().flat_map(|file| (0..300).map(|seed| (file.clone(), seed))) {
            let at = mix(seed, 1) as usize % file.len();
            file[at] = mix(seed, 2) as u8;
            if let Ok(image) = decode(&file, Some(3), jpeg::Method::default()) {
                assert_eq!(image.bytes().len(), image.shape()[0] * image.shape()[1] * 3);
            }
        }
    }
}
