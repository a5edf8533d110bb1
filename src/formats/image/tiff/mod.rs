//! TIFF and BigTIFF: pages of any number of bands, in strips or tiles.
//!
//! The `tiff` crate reads the tags. The pixels are put together here, since its own reading drops the bands after RGB,
//! and can't read palettes, tiles in planes or JPEG's chroma.

mod codecs;
mod page;
mod samples;

pub(super) use self::page::{Page, pages};
use super::{Kind, Options, Palette, Picture, damaged};
use crate::error::{Error, Result, fault};
use crate::formats::guard::without_panic;
use crate::tensor::number::{Native, dispatch};
use crate::tensor::{DType, Dense};
use page::{Colors, Compression, Extra};

pub(super) fn is_tiff(bytes: &[u8]) -> bool {
    matches!(bytes, [b'I', b'I', 42 | 43, 0, ..] | [b'M', b'M', 0, 42 | 43, ..])
}

fn corrupt(cause: impl ToString) -> Error {
    damaged("TIFF", cause)
}

fn unsupported(kind: impl std::fmt::Display) -> Error {
    fault!("this TIFF has {kind}, which tfp cannot read"; "save it as a PNG, or as a TIFF with LZW or deflate")
}

fn guarded<T>(work: impl FnOnce() -> Result<T>) -> Result<T> {
    without_panic(work).unwrap_or_else(|| Err(corrupt("its bytes cannot be decoded")))
}

/// One `page` of the file `bytes`.
pub(super) fn decode(bytes: &[u8], page: &Page, options: Options) -> Result<Picture> {
    let palette = options.palette;
    let samples = guarded(|| samples::read(bytes, page))?;
    let picture = match &page.colors {
        Colors::Palette(colors) if page.bands == 1 => palette.picture(samples, colors),
        Colors::Palette(_) => return Err(unsupported("a palette beside other bands")),
        Colors::Grey | Colors::InvertedGrey if options.wants_numbers() => with_bands(samples, page),
        _ if palette == Palette::Indices => with_bands(samples, page),
        _ => with_bands(as_shades(samples, page, options.dtype.unwrap_or(DType::UInt8))?, page),
    };
    Ok(Picture { orientation: page.orientation, ..picture })
}

/// Says which of the channels are grey or RGB, and alpha.
fn with_bands(pixels: Dense, page: &Page) -> Picture {
    let own = pixels.shape()[2];
    let is_grey = matches!(page.colors, Colors::Grey | Colors::InvertedGrey);
    let colors = if is_grey { 1 } else { 3 } + usize::from(page.first_extra != Extra::Band);
    let kind = match own <= colors {
        true => Kind::Colors,
        false => Kind::Bands { colors: if is_grey { 0 } else { colors } },
    };
    Picture { kind, ..Picture::of(pixels) }
}

/// The samples with black as 0, in grey or RGB, and not multiplied by their alpha. Other bands stay as they are.
fn as_shades(samples: Dense, page: &Page, wanted: DType) -> Result<Dense> {
    let is_rgb_already = page.colors == Colors::YCbCr && page.compression == Compression::Jpeg;
    let is_plain = matches!(page.colors, Colors::Grey | Colors::Rgb) || is_rgb_already;
    if is_plain && page.bits >= 8 && page.first_extra != Extra::MultipliedAlpha {
        return Ok(samples);
    }
    match samples.dtype() {
        DType::UInt8 | DType::UInt16 => {
            Ok(dispatch!(samples.dtype(), T => shades::<T>(&samples, page, wanted); UInt8 => u8, UInt16 => u16))
        }
        // Such numbers have no white to be inverted from, and scientific programs don't mean them to be.
        _ if page.colors == Colors::InvertedGrey || is_plain => Ok(samples),
        dtype => Err(unsupported(format_args!("CMYK or YCbCr in {dtype}"))),
    }
}

fn shades<T: Native + Into<u32> + TryFrom<u32>>(samples: &Dense, page: &Page, wanted: DType) -> Dense {
    let stored_white = (1u32 << page.bits) - 1;
    let white = stored_white.max(255);
    // Scans are large, and have one band of a few bits.
    if page.bands == 1 && page.bits <= 8 {
        let inverted = if page.colors == Colors::InvertedGrey { 255 } else { 0 };
        let shades: [u8; 256] = std::array::from_fn(|value| (value as u32 * white / stored_white) as u8 ^ inverted);
        return Dense::new(samples.shape(), samples.bytes().iter().map(|&value| shades[usize::from(value)]).collect());
    }
    // Pillow narrows before it divides by alpha, which shows in pixels that are nearly transparent.
    let unused_bits = if wanted == DType::UInt8 { page.bits.saturating_sub(8) } else { 0 };
    let mut values = Vec::with_capacity(samples.size());
    let mut pixel: Vec<u32> = Vec::new();
    for stored in samples.values::<T>().chunks_exact(page.bands) {
        pixel.clear();
        pixel.extend(stored.iter().map(|&value| value.into() * white / stored_white));
        match page.colors {
            Colors::InvertedGrey => pixel[0] = white - pixel[0],
            Colors::Cmyk => {
                let brightness = white - pixel.remove(3);
                pixel[..3].iter_mut().for_each(|ink| *ink = ((white - *ink) * brightness + white / 2) / white);
            }
            Colors::YCbCr if page.compression != Compression::Jpeg => from_luma_and_chroma(&mut pixel, white),
            _ => {}
        }
        let colors = if matches!(page.colors, Colors::Grey | Colors::InvertedGrey) { 1 } else { 3 };
        if let (Extra::MultipliedAlpha, Some(&alpha)) = (page.first_extra, pixel.get(colors)) {
            let divided = |value: u32| ((value >> unused_bits) * white).checked_div(alpha >> unused_bits).unwrap_or(0);
            pixel[..colors].iter_mut().for_each(|value| *value = divided(*value).min(white));
        }
        values.extend(pixel.iter().map(|&value| T::try_from(value).unwrap_or_default()));
    }
    Dense::new::<T>(&[page.height, page.width, pixel.len()], values)
}

/// The weights are JFIF's.
fn from_luma_and_chroma(pixel: &mut [u32], white: u32) {
    let luma = pixel[0] as f32;
    let [blue, red] = [pixel[1], pixel[2]].map(|chroma| chroma as f32 - white.div_ceil(2) as f32);
    let rgb = [luma + 1.402 * red, luma - 0.344_136 * blue - 0.714_136 * red, luma + 1.772 * blue];
    pixel[..3].copy_from_slice(&rgb.map(|value| (value.round() as u32).min(white)));
}
