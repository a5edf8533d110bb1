//! PNG and JPEG, told apart by content, as `[height, width, channels]` tensors.

use std::io::Cursor;

use zune_jpeg::JpegDecoder;
use zune_jpeg::zune_core::bytestream::ZCursor;
use zune_jpeg::zune_core::colorspace::ColorSpace;
use zune_jpeg::zune_core::options::DecoderOptions;

use crate::error::{Error, Result, bail, ensure, fault};
use crate::limits::{check_record_bytes, max_record_bytes};
use crate::tensor::number::{Native, dispatch};
use crate::tensor::{DType, Dense};
use crate::wording::{excerpt, printable};

/// Pixels of uint8, or of uint16 if the file has 16 bits. `channels` is 1 to 4, or none for the file's own.
pub fn decode(bytes: &[u8], channels: Option<usize>) -> Result<Dense> {
    let (image, own_channels) = match bytes {
        [0x89, b'P', b'N', b'G', ..] => decode_png(bytes)?,
        [0xff, 0xd8, 0xff, ..] => decode_jpeg(bytes, channels)?,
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

/// The pixels, and the number of channels that the file counts as having.
fn decode_png(bytes: &[u8]) -> Result<(Dense, usize)> {
    let damaged = |cause| damaged("PNG", cause);
    let mut decoder =
        png::Decoder::new_with_limits(Cursor::new(bytes), png::Limits { bytes: max_record_bytes() as usize });
    decoder.set_transformations(png::Transformations::EXPAND);
    let header = decoder.read_header_info().map_err(damaged)?;
    let (height, width, stored) = (header.height as usize, header.width as usize, header.color_type);
    check_size(height, width, if header.bit_depth == png::BitDepth::Sixteen { 8 } else { 4 })?;
    let mut reader = decoder.read_info().map_err(damaged)?;
    let (color, depth) = reader.output_color_type();
    let mut pixels = vec![0; reader.output_buffer_size().unwrap_or(0)];
    reader.next_frame(&mut pixels).map_err(damaged)?;
    let shape = [height, width, color.samples()];
    let image = match depth {
        png::BitDepth::Sixteen => {
            Dense::new(&shape, pixels.as_chunks().0.iter().map(|&pair| u16::from_be_bytes(pair)).collect())
        }
        _ => Dense::new(&shape, pixels),
    };
    // As in TensorFlow, a transparent colour adds a channel only to a palette.
    Ok((image, if stored == png::ColorType::Indexed { color } else { stored }.samples()))
}

fn decode_jpeg(bytes: &[u8], channels: Option<usize>) -> Result<(Dense, usize)> {
    let options = DecoderOptions::default().set_strict_mode(true).set_max_width(usize::MAX).set_max_height(usize::MAX);
    let (damaged_by, mut decoder) =
        (|cause| damaged("JPEG", cause), JpegDecoder::new_with_options(ZCursor::new(bytes), options));
    decoder.decode_headers().map_err(damaged_by)?;
    let (width, height) = decoder.output_dimensions().unwrap_or_default();
    check_size(height, width, 4)?;
    let is_grey = match decoder.input_colorspace() {
        Some(ColorSpace::Luma) => true,
        Some(ColorSpace::YCbCr) => channels.is_some_and(|channels| channels < 3),
        _ => false,
    };
    decoder.set_options(options.jpeg_set_out_colorspace(if is_grey { ColorSpace::Luma } else { ColorSpace::RGB }));
    let (pixels, channels) = (decoder.decode().map_err(damaged_by)?, if is_grey { 1 } else { 3 });
    if pixels.len() != height * width * channels {
        return Err(damaged("JPEG", "its pixels don't match its size"));
    }
    Ok((Dense::new(&[height, width, channels], pixels), channels))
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

/// `image` is uint8 or uint16, with 1 to 4 channels.
pub fn encode_png(image: &Dense) -> Result<Vec<u8>> {
    use png::ColorType::*;
    let [height, width] = [0, 1].map(|axis| u32::try_from(image.shape()[axis]).unwrap_or(0));
    let mut bytes = Vec::new();
    let mut encoder = png::Encoder::new(&mut bytes, width, height);
    encoder.set_color([Grayscale, GrayscaleAlpha, Rgb, Rgba][image.shape()[2] - 1]);
    let pixels = match image.dtype() {
        DType::UInt16 => {
            encoder.set_depth(png::BitDepth::Sixteen);
            &image.values::<u16>().iter().flat_map(|value| value.to_be_bytes()).collect::<Vec<_>>()
        }
        _ => image.bytes(),
    };
    let written =
        encoder.write_header().and_then(|mut writer| writer.write_image_data(pixels).and_then(|()| writer.finish()));
    written
        .map_err(|cause| fault!("cannot encode {} as a PNG: {cause}", image.spec(); "give it at least one pixel"))?;
    Ok(bytes)
}

#[derive(Clone, Copy)]
pub struct JpegSettings {
    pub quality: u8,
    pub progressive: bool,
    pub optimize_size: bool,
    pub chroma_downsampling: bool,
}

/// `image` is uint8, with 1 or 3 channels.
pub fn encode_jpeg(image: &Dense, settings: JpegSettings) -> Result<Vec<u8>> {
    use jpeg_encoder::{ColorType, Encoder, SamplingFactor};
    let [height, width] = [0, 1].map(|axis| u16::try_from(image.shape()[axis]).unwrap_or(0));
    ensure!(height > 0 && width > 0, "cannot encode {} as a JPEG", image.spec(); "its sides must be from 1 to 65,535 pixels");
    let mut bytes = Vec::new();
    let mut encoder = Encoder::new(&mut bytes, settings.quality);
    encoder.set_progressive(settings.progressive);
    encoder.set_optimized_huffman_tables(settings.optimize_size);
    encoder.set_sampling_factor(if settings.chroma_downsampling {
        SamplingFactor::F_2_2
    } else {
        SamplingFactor::F_1_1
    });
    let color = if image.shape()[2] == 1 { ColorType::Luma } else { ColorType::Rgb };
    encoder
        .encode(image.bytes(), width, height, color)
        .map_err(|cause| fault!("cannot encode a JPEG: {cause}"; "check the image's shape"))?;
    Ok(bytes)
}
