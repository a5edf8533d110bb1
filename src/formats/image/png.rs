//! PNG, on the `png` crate.

use std::io::Cursor;

use super::{check_size, damaged};
use crate::error::{Result, fault};
use crate::limits::max_record_bytes;
use crate::tensor::{DType, Dense};

/// The pixels, and the number of channels that the file counts as having.
pub(super) fn decode(bytes: &[u8]) -> Result<(Dense, usize)> {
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

/// `image` is uint8 or uint16, with 1 to 4 channels.
pub fn encode(image: &Dense) -> Result<Vec<u8>> {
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
