//! PNG, on the `png` crate.

use std::io::Cursor;

use image::metadata::Orientation;

use super::{Options, Palette, Picture, check_size, damaged, has_colors};
use crate::error::{Result, fault};
use crate::limits::max_record_bytes;
use crate::tensor::{DType, Dense};

pub(super) fn decode(bytes: &[u8], options: Options) -> Result<Picture> {
    let damaged = |cause| damaged("PNG", cause);
    let mut decoder =
        png::Decoder::new_with_limits(Cursor::new(bytes), png::Limits { bytes: max_record_bytes() as usize });
    let header = decoder.read_header_info().map_err(damaged)?;
    let (height, width, stored) = (header.height as usize, header.width as usize, header.color_type);
    check_size(height, width, if header.bit_depth == png::BitDepth::Sixteen { 8 } else { 4 })?;
    let is_indexed = stored == png::ColorType::Indexed;
    if !(is_indexed && options.palette == Palette::Indices) {
        decoder.set_transformations(png::Transformations::EXPAND);
    }
    let mut reader = decoder.read_info().map_err(damaged)?;
    let (color, depth) = reader.output_color_type();
    let mut values = vec![0; reader.output_buffer_size().unwrap_or(0)];
    reader.next_frame(&mut values).map_err(damaged)?;
    let shape = [height, width, color.samples()];
    let pixels = match depth {
        png::BitDepth::Sixteen => {
            Dense::new(&shape, values.as_chunks().0.iter().map(|&pair| u16::from_be_bytes(pair)).collect())
        }
        png::BitDepth::Eight => Dense::new(&shape, values),
        narrow => Dense::new(&shape, unpacked(&values, width, narrow as usize)),
    };
    let exif = reader.info().exif_metadata.as_deref();
    Ok(Picture {
        pixels,
        // As in TensorFlow, a transparent colour adds a channel only to a palette.
        channels: if is_indexed { color } else { stored }.samples(),
        has_color_palette: is_indexed && reader.info().palette.as_deref().is_some_and(has_colors),
        orientation: exif.and_then(Orientation::from_exif_chunk).map(Orientation::to_exif),
    })
}

/// A byte for each of the `width` values of `bits` bits in each row. A row begins at a byte.
fn unpacked(rows: &[u8], width: usize, bits: usize) -> Vec<u8> {
    let value = |row: &[u8], at: usize| row[at * bits / 8] << (at * bits % 8) >> (8 - bits);
    rows.chunks_exact((width * bits).div_ceil(8)).flat_map(|row| (0..width).map(move |at| value(row, at))).collect()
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
