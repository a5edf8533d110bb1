//! PNG, on the `png` crate.

use std::io::Cursor;

use super::{Kind, Options, Palette, Picture, animated, check_size, damaged, orientation, palette, unpacked};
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
    let keeps_numbers = match is_indexed {
        true => options.palette == Palette::Indices,
        false => options.wants_numbers() && (header.bit_depth as u8) < 8,
    };
    if !keeps_numbers {
        decoder.set_transformations(png::Transformations::EXPAND);
    }
    let mut reader = decoder.read_info().map_err(damaged)?;
    let frames = reader.info().animation_control.map_or(1, |animation| animation.num_frames);
    if frames > 1 && !options.takes_first_frame {
        return Err(animated("PNG"));
    }
    let (color, depth) = reader.output_color_type();
    let mut values = vec![0; reader.output_buffer_size().unwrap_or(0)];
    reader.next_frame(&mut values).map_err(damaged)?;
    let shape = [height, width, color.samples()];
    let pixels = match depth {
        png::BitDepth::Sixteen => {
            Dense::new(&shape, values.as_chunks().0.iter().map(|&pair| u16::from_be_bytes(pair)).collect())
        }
        png::BitDepth::Eight => Dense::new(&shape, values),
        narrow => {
            let rows = values.chunks_exact((width * narrow as usize).div_ceil(8));
            Dense::new(
                &shape,
                rows.flat_map(|row| unpacked(row, narrow as usize, width)).map(|index| index as u8).collect(),
            )
        }
    };
    // Notes may follow the pixels. Damage among them changes no pixel, and other readers pass over it too.
    _ = reader.finish();
    let info = reader.info();
    let colors = info.palette.as_deref().filter(|_| is_indexed);
    let exif_in_text = text(info, "Raw profile type exif").and_then(|profile| from_hex_profile(&profile));
    let xmp = text(info, "XML:com.adobe.xmp");
    Ok(Picture {
        pixels,
        // As in TensorFlow, a transparent colour adds a channel only to a palette.
        channels: if is_indexed { color } else { stored }.samples(),
        kind: colors.map_or(Kind::Colors, |colors| palette::kind_of::<3>(colors.as_chunks().0)),
        orientation: orientation::stated(
            info.exif_metadata.as_deref().or(exif_in_text.as_deref()),
            xmp.as_deref().map(str::as_bytes),
        ),
    })
}

/// The note with this keyword, in whichever of the three kinds of chunk it is.
fn text(info: &png::Info, keyword: &str) -> Option<String> {
    if let Some(chunk) = info.uncompressed_latin1_text.iter().find(|chunk| chunk.keyword == keyword) {
        return Some(chunk.text.clone());
    }
    // `decompress_text` limits the size, and `get_text` alone doesn't.
    if let Some(mut chunk) = info.compressed_latin1_text.iter().find(|chunk| chunk.keyword == keyword).cloned() {
        return chunk.decompress_text().and_then(|()| chunk.get_text()).ok();
    }
    let mut chunk = info.utf8_text.iter().find(|chunk| chunk.keyword == keyword)?.clone();
    chunk.decompress_text().and_then(|()| chunk.get_text()).ok()
}

/// ImageMagick keeps EXIF data as a note: a name, a length, and then lines of hexadecimal digits.
fn from_hex_profile(profile: &str) -> Option<Vec<u8>> {
    let digits: String = profile.split_ascii_whitespace().skip(2).collect();
    let pairs = digits.as_bytes().chunks_exact(2);
    pairs.map(|pair| u8::from_str_radix(str::from_utf8(pair).ok()?, 16).ok()).collect()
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
