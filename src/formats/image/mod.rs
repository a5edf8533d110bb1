//! Image files, told apart by content, as `[height, width, channels]` tensors.

pub mod annotations;
pub mod coco_mask;
pub mod jpeg;
mod orientation;
mod other;
pub mod png;

use crate::error::{Culprit, Error, Result, bail, fault};
use crate::limits::check_record_bytes;
use crate::tensor::Dense;
use crate::tensor::number::{Native, dispatch};
use crate::wording::{excerpt, printable};

/// What the pixels of a file with a palette are to be.
#[derive(Clone, Copy, Default, PartialEq, Hash)]
pub enum Palette {
    /// Its colours; but their brightness is refused, since class ids are likelier to be meant.
    #[default]
    Unstated,
    Colors,
    Indices,
}

#[derive(Clone, Copy, Default, Hash)]
pub struct Options {
    /// 1 to 4, or none for the file's own.
    pub channels: Option<usize>,
    pub palette: Palette,
    /// Whether to turn the image as its EXIF data says.
    pub orients: bool,
    /// Whether an animation stands for its first frame.
    pub takes_first_frame: bool,
    pub jpeg: jpeg::Method,
}

/// What a format's decoder gives.
struct Picture {
    /// uint8, or uint16 if the file has 16 bits.
    pixels: Dense,
    /// The number of channels that the file counts as having.
    channels: usize,
    /// Whether the pixels were looked up in a palette that has other colours than greys.
    has_color_palette: bool,
    /// As EXIF numbers it. It need only be there if it was asked for.
    orientation: Option<u8>,
}

/// Pixels of uint8, or of uint16 if the file has 16 bits.
pub fn decode(bytes: &[u8], options: Options) -> Result<Dense> {
    let picture = match bytes {
        [0x89, b'P', b'N', b'G', ..] => png::decode(bytes, options)?,
        [0xff, 0xd8, 0xff, ..] => jpeg::decode(bytes, options)?,
        _ if let Some(format) = other::format_of(bytes) => other::decode(bytes, format, options)?,
        _ if bytes.starts_with(b"version https://git-lfs") => {
            let error = fault!("this is a Git LFS pointer, not an image"; "fetch the data with `git lfs pull`");
            return Err(error.blaming(Culprit::Machine));
        }
        _ => bail!(
            "this is not a PNG, JPEG, BMP, GIF, WebP or TIFF: it begins {}", excerpt(bytes, 16);
            "convert it, or drop such files with `ignore_errors`"
        ),
    };
    let channels = options.channels.unwrap_or(picture.channels);
    if picture.has_color_palette && channels == 1 && options.palette == Palette::Unstated {
        return Err(fault!(
            "this image has a palette of colours, so its one channel could be their numbers or their brightness";
            "pass `palette=\"indices\"` for a mask's class ids, or `palette=\"colors\"` for brightness"
        )
        .blaming(Culprit::Script));
    }
    if options.palette == Palette::Indices && picture.channels > 2 {
        bail!("this image has colours, and no palette to give the indices of"; "leave out `palette=`");
    }
    let pixels = match picture.pixels {
        pixels if channels == pixels.shape()[2] => pixels,
        pixels => dispatch!(pixels.dtype(), T => with_channels::<T>(&pixels, channels); UInt8 => u8, UInt16 => u16),
    };
    Ok(match picture.orientation.filter(|_| options.orients) {
        Some(orientation) => orientation::upright(pixels, orientation),
        None => pixels,
    })
}

/// A palette of `(red, green, blue)` triples.
fn has_colors(palette: &[u8]) -> bool {
    palette.as_chunks().0.iter().any(|[red, green, blue]| red != green || green != blue)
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
mod tests;
