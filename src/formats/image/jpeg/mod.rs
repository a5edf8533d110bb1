//! JPEG, on a port of libjpeg-turbo, and so with the pixels of Pillow, OpenCV and torchvision.
//!
//! The commonest files take a path of our own, [`baseline`], whose Huffman decoding is quicker. It gives the same
//! pixels, and leaves to the port whatever is unusual or damaged.

mod baseline;
mod color;
mod entropy;

use libjpeg_turbo_rs::{
    ColorSpace, DctMethod, DecodeWarning, Decoder, Encoder, PixelFormat, ScalingFactor, Subsampling,
};

use zune_jpeg::JpegDecoder;
use zune_jpeg::zune_core::bytestream::ZCursor;
use zune_jpeg::zune_core::options::DecoderOptions;

use super::{Options, Picture, check_size, damaged, orientation};
use crate::error::{Result, ensure, fault};
use crate::formats::guard::without_panic;
use crate::tensor::{Dense, Layout};

/// How to decode.
#[derive(Clone, Copy, PartialEq, Hash)]
pub struct Method {
    /// Whether to use the exact inverse transform. The other is TensorFlow's, which rounds down and so darkens.
    pub is_accurate: bool,
    /// Whether subsampled colour is interpolated, and not repeated.
    pub smooths_color: bool,
    /// By how much to shrink each side: 1, 2, 4 or 8.
    pub ratio: u32,
}

impl Default for Method {
    fn default() -> Method {
        Method { is_accurate: true, smooths_color: true, ratio: 1 }
    }
}

pub(super) fn decode(bytes: &[u8], options: Options) -> Result<Picture> {
    let decoder = guarded(|| Decoder::new(bytes))?;
    let orientation = orientation::stated(decoder.exif_data(), decoder.xmp_data());
    let pixels = pixels(decoder, bytes, options.channels, options.jpeg)?;
    Ok(Picture { orientation, ..Picture::of(pixels) })
}

/// A strip or tile of a TIFF, whose tags say whether its components are luma and chroma. They are then given as RGB,
/// and otherwise as they are stored.
pub(super) fn decode_part(bytes: &[u8], is_ycbcr: bool) -> Result<Dense> {
    let mut decoder = guarded(|| Decoder::new(bytes))?;
    let [height, width] = [decoder.header().height, decoder.header().width].map(usize::from);
    check_size(height, width, 4)?;
    if is_ycbcr {
        decoder.set_output_format(PixelFormat::Rgb);
        return whole_image(&decoder, 3);
    }
    let raw = guarded(|| decoder.decode_raw())?;
    if raw.plane_widths.iter().any(|&own| own < width) || raw.plane_heights.iter().any(|&own| own < height) {
        return Err(damaged("JPEG", "it is subsampled, though its TIFF states no chroma"));
    }
    let planes = raw.planes.iter().zip(&raw.plane_widths);
    let rows =
        planes.flat_map(|(plane, &stride)| plane.chunks_exact(stride).take(height).flat_map(|row| &row[..width]));
    Ok(Dense::new::<u8>(&[raw.planes.len(), height, width], rows.copied().collect()).transposed(&[1, 2, 0]))
}

fn pixels(mut decoder: Decoder, bytes: &[u8], channels: Option<usize>, method: Method) -> Result<Dense> {
    check_size(decoder.header().height.into(), decoder.header().width.into(), 4)?;
    if let [first, _, _, black] = &decoder.header().components[..]
        && (first.horizontal_sampling, first.vertical_sampling) != (black.horizontal_sampling, black.vertical_sampling)
    {
        return with_subsampled_black(bytes, method);
    }
    let is_grey = match decoder.jpeg_color_space() {
        ColorSpace::Grayscale => true,
        ColorSpace::YCbCr => channels.is_some_and(|channels| channels < 3),
        _ => false,
    };
    let is_usual =
        matches!(decoder.jpeg_color_space(), ColorSpace::Grayscale | ColorSpace::YCbCr) && method == Method::default();
    if let Some(image) = is_usual.then(|| baseline::decode(bytes, is_grey)).flatten() {
        return Ok(image);
    }
    decoder.set_output_format(if is_grey { PixelFormat::Grayscale } else { PixelFormat::Rgb });
    decoder.set_dct_method(if method.is_accurate { DctMethod::IsLow } else { DctMethod::IsFast });
    decoder.set_fast_upsample(!method.smooths_color);
    decoder.set_scale(guarded(|| ScalingFactor::try_new(1, method.ratio))?);
    whole_image(&decoder, if is_grey { 1 } else { 3 })
}

fn whole_image(decoder: &Decoder, channels: usize) -> Result<Dense> {
    let image = guarded(|| decoder.decode_image())?;
    // Stray bytes between segments are common, and change no pixel.
    if let Some(warning) =
        image.warnings.iter().find(|warning| !matches!(warning, DecodeWarning::ExtraneousData { .. }))
    {
        return Err(damaged("JPEG", warning));
    }
    if image.data.len() != image.height * image.width * channels {
        return Err(damaged("JPEG", "its pixels don't match its size"));
    }
    Ok(Dense::new(&[image.height, image.width, channels], image.data))
}

/// The port takes the fourth channel of CMYK to be as large as the first, which Pillow's subsampled files belie.
fn with_subsampled_black(bytes: &[u8], method: Method) -> Result<Dense> {
    let largest = usize::from(u16::MAX);
    let options = DecoderOptions::default().set_strict_mode(true).set_max_width(largest).set_max_height(largest);
    let mut decoder = JpegDecoder::new_with_options(ZCursor::new(bytes), options);
    let values = guarded(|| decoder.decode())?;
    let size = decoder.dimensions().filter(|(width, height)| values.len() == height * width * 3);
    let (width, height) = size.ok_or_else(|| damaged("JPEG", "its pixels don't match its size"))?;
    let (ratio, mut layout) = (method.ratio as usize, Layout::row_major(&[height, width, 3]));
    layout.narrow(0, 0, height.div_ceil(ratio), ratio as isize);
    layout.narrow(1, 0, width.div_ceil(ratio), ratio as isize);
    Ok(Dense::new(&[height, width, 3], values).strided(&layout))
}

fn guarded<T, E: ToString>(work: impl FnOnce() -> Result<T, E>) -> Result<T> {
    let outcome = without_panic(work).ok_or_else(|| damaged("JPEG", "its bytes cannot be decoded"))?;
    outcome.map_err(|cause| damaged("JPEG", cause))
}

/// How to encode.
#[derive(Clone, Copy)]
pub struct Settings {
    pub quality: u8,
    pub progressive: bool,
    pub optimize_size: bool,
    pub chroma_downsampling: bool,
}

/// `image` is uint8, with 1 or 3 channels.
pub fn encode(image: &Dense, settings: Settings) -> Result<Vec<u8>> {
    const MOST_PIXELS_A_SIDE: usize = 65_500;
    let (height, width, is_grey) = (image.shape()[0], image.shape()[1], image.shape()[2] == 1);
    ensure!(
        [height, width].iter().all(|side| (1..=MOST_PIXELS_A_SIDE).contains(side)),
        "cannot encode {} as a JPEG", image.spec(); "its sides must be from 1 to 65,500 pixels"
    );
    Encoder::new(image.bytes(), width, height, if is_grey { PixelFormat::Grayscale } else { PixelFormat::Rgb })
        .quality(settings.quality.max(1))
        .subsampling(if settings.chroma_downsampling && !is_grey { Subsampling::S420 } else { Subsampling::S444 })
        .progressive(settings.progressive)
        .optimize_huffman(settings.optimize_size)
        .encode()
        .map_err(|cause| fault!("cannot encode a JPEG: {cause}"; "check the image's shape"))
}
