//! From the channels that a file has to those that a script asks for.

use super::Kind;
use crate::error::{Result, ensure};
use crate::tensor::number::{Native, dispatch};
use crate::tensor::{DType, Dense, Layout};

/// Grey and colour convert into each other, and an alpha channel is dropped or made opaque. Bands of another meaning
/// are never mixed or made up, and are dropped only if what is left is the image in colour.
pub(super) fn with_channels(pixels: Dense, kind: Kind, wanted: usize) -> Result<Dense> {
    let own = pixels.shape()[2];
    if wanted == own {
        return Ok(pixels);
    }
    if let Kind::Bands { colors } = kind {
        ensure!(
            wanted <= colors, "this image has {own} bands, and nothing says which of them would make {wanted} channels";
            "leave out `channels` to get them all, and choose among them, as in `pixels[..., :3]`"
        );
        return with_channels(first_bands(&pixels, colors), Kind::Colors, wanted);
    }
    ensure!(
        wanted <= 4, "this image has {own} channels, not {wanted}"; "use 1 for grey, 3 for RGB, or 0 for the file's own"
    );
    if !matches!(pixels.dtype(), DType::UInt8 | DType::UInt16) {
        // Such values have no white, so they can be repeated or dropped, but not weighed or made opaque.
        ensure!(
            wanted == 3 || (own, wanted) == (2, 1),
            "cannot make {wanted} channels of this image's {own} in {}", pixels.dtype();
            "leave out `channels` to get the file's own"
        );
        let mut layout = Layout::row_major(pixels.shape());
        layout.narrow(2, 0, wanted, isize::from(own > 2));
        return Ok(pixels.strided(&layout));
    }
    Ok(dispatch!(pixels.dtype(), T => converted::<T>(&pixels, wanted); UInt8 => u8, UInt16 => u16))
}

fn first_bands(pixels: &Dense, count: usize) -> Dense {
    let mut layout = Layout::row_major(pixels.shape());
    layout.narrow(2, 0, count, 1);
    pixels.strided(&layout)
}

fn converted<T: Native + Into<u32> + TryFrom<u32>>(image: &Dense, channels: usize) -> Dense {
    let own = image.shape()[2];
    if (own, channels) == (1, 3) {
        let pixels: Vec<_> = image.values::<T>().iter().map(|&grey| [grey; 3]).collect();
        return Dense::new(&[image.shape()[0], image.shape()[1], 3], pixels.into_flattened());
    }
    let opaque = (1u32 << (8 * size_of::<T>())) - 1;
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
