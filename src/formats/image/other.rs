//! BMP, GIF and WebP.

use std::io::Cursor;
use std::num::NonZeroU64;

use image::codecs::bmp::BmpDecoder;
use image::codecs::webp::WebPDecoder;
use image::{ImageDecoder, ImageError, ImageFormat};

use super::{Options, Picture, animated, check_size, damaged, orientation};
use crate::error::{Error, Result, fault};
use crate::formats::guard::without_panic;
use crate::limits::max_record_bytes;
use crate::tensor::Dense;

#[derive(Clone, Copy)]
pub(super) enum Format {
    Bmp,
    Gif,
    WebP,
}

pub(super) fn format_of(bytes: &[u8]) -> Option<Format> {
    match image::guess_format(bytes).ok()? {
        ImageFormat::Bmp => Some(Format::Bmp),
        ImageFormat::Gif => Some(Format::Gif),
        ImageFormat::WebP => Some(Format::WebP),
        _ => None,
    }
}

pub(super) fn decode(bytes: &[u8], format: Format, options: Options) -> Result<Picture> {
    let (name, decode): (_, fn(&[u8], Options) -> _) = match format {
        Format::Bmp => ("BMP", bmp),
        Format::Gif => ("GIF", gif),
        Format::WebP => ("WebP", webp),
    };
    without_panic(|| decode(bytes, options)).unwrap_or_else(|| Err(damaged(name, "its bytes cannot be decoded")))
}

fn failure(format: &str, cause: ImageError) -> Error {
    match cause {
        ImageError::Unsupported(cause) => {
            fault!("this {format} is of a kind that tfp cannot read: {cause}"; "save it as a PNG")
        }
        cause => damaged(format, cause),
    }
}

/// All that `decoder` has to give, a byte for each channel.
fn read(format: &str, decoder: impl ImageDecoder) -> Result<Dense> {
    let (width, height) = decoder.dimensions();
    let shape = [height as usize, width as usize, decoder.color_type().channel_count().into()];
    check_size(shape[0], shape[1], 4)?;
    let mut values = vec![0u8; shape.iter().product()];
    decoder.read_image(&mut values).map_err(|cause| failure(format, cause))?;
    Ok(Dense::new(&shape, values))
}

fn bmp(bytes: &[u8], options: Options) -> Result<Picture> {
    let open = |bytes| BmpDecoder::new(Cursor::new(bytes)).map_err(|cause| failure("BMP", cause));
    let decoder = open(bytes)?;
    let Some(colors) = decoder.get_palette() else { return read("BMP", decoder).map(Picture::of) };
    let numbered = with_numbered_palette(bytes).ok_or_else(|| damaged("BMP", "its palette is cut short"))?;
    let greys = read("BMP", open(&numbered)?)?;
    let indices = greys.bytes().iter().step_by(greys.shape()[2]).copied().collect();
    Ok(options.palette.picture(Dense::new::<u8>(&[greys.shape()[0], greys.shape()[1], 1], indices), colors))
}

/// A BMP whose colours are each the grey of their own index. The decoder gives indices itself only from plain bytes,
/// and not from runs or from fewer bits.
fn with_numbered_palette(bytes: &[u8]) -> Option<Vec<u8>> {
    const PIXEL_OFFSET: usize = 10;
    const HEADER: usize = 14;
    const COLOR_COUNT: usize = 46;
    let number = |at: usize| Some(u32::from_le_bytes(*bytes.get(at..)?.first_chunk()?) as usize);
    let start = HEADER + number(HEADER)?;
    // OS/2's header is shorter, and states no count of colours.
    let is_short = number(HEADER)? == 12;
    let color_size = if is_short { 3 } else { 4 };
    let most_colors = 1 << bytes.get(if is_short { 24 } else { 28 })?.min(&8);
    let colors = number(COLOR_COUNT).filter(|&count| !is_short && count > 0).unwrap_or(most_colors);
    // Some writers forget the palette when they state where the pixels begin.
    let pixels_start = number(PIXEL_OFFSET).filter(|&stated| stated > start).unwrap_or(start + colors * color_size);

    let mut numbered = bytes.get(..start)?.to_vec();
    numbered.extend((0..most_colors).flat_map(|index| std::iter::repeat_n(index as u8, color_size)));
    let new_start = u32::try_from(numbered.len()).ok()?;
    numbered[PIXEL_OFFSET..HEADER].copy_from_slice(&new_start.to_le_bytes());
    if !is_short {
        numbered.get_mut(COLOR_COUNT..COLOR_COUNT + 4)?.fill(0);
    }
    numbered.extend_from_slice(bytes.get(pixels_start..)?);
    Some(numbered)
}

fn webp(bytes: &[u8], options: Options) -> Result<Picture> {
    let failure = |cause| failure("WebP", cause);
    let mut decoder = WebPDecoder::new(Cursor::new(bytes)).map_err(failure)?;
    if decoder.has_animation() && !options.takes_first_frame {
        return Err(animated("WebP"));
    }
    let exif = decoder.exif_metadata().map_err(failure)?;
    let xmp = decoder.xmp_metadata().map_err(failure)?;
    let orientation = orientation::stated(exif.as_deref(), xmp.as_deref());
    Ok(Picture { orientation, ..Picture::of(read("WebP", decoder)?) })
}

fn gif(bytes: &[u8], options: Options) -> Result<Picture> {
    let damaged = |cause: &dyn ToString| damaged("GIF", cause.to_string());
    let mut settings = gif::DecodeOptions::new();
    settings.set_memory_limit(
        NonZeroU64::new(max_record_bytes()).map_or(gif::MemoryLimit::Unlimited, gif::MemoryLimit::Bytes),
    );
    let mut decoder = settings.read_info(bytes).map_err(|cause| damaged(&cause))?;
    let frame = decoder.read_next_frame().map_err(|cause| damaged(&cause))?;
    let frame = frame.ok_or_else(|| damaged(&"it has no image"))?.clone();
    if !options.takes_first_frame && decoder.next_frame_info().is_ok_and(|next| next.is_some()) {
        return Err(animated("GIF"));
    }

    // A frame may cover only a part of the screen, or reach past it.
    let [left, top] = [frame.left, frame.top].map(usize::from);
    let frame_width = usize::from(frame.width);
    let width = usize::from(decoder.width()).max(left + frame_width);
    let height = usize::from(decoder.height()).max(top + usize::from(frame.height));
    check_size(height, width, 4)?;
    let mut indices = vec![frame.transparent.unwrap_or(0); height * width];
    for (row, line) in frame.buffer.chunks_exact(frame_width.max(1)).enumerate() {
        indices[(top + row) * width + left..][..line.len()].copy_from_slice(line);
    }

    let palette = frame.palette.as_deref().or(decoder.global_palette()).unwrap_or_default();
    let with_alpha = |(&[red, green, blue], index): (&[u8; 3], u8)| {
        [red, green, blue, if frame.transparent == Some(index) { 0 } else { 255 }]
    };
    let colors: Vec<_> = palette.as_chunks().0.iter().zip(0..=255).map(with_alpha).collect();
    let picture = options.palette.picture(Dense::new(&[height, width, 1], indices), &colors);
    // As in TensorFlow, a GIF has no alpha channel unless one is asked for.
    Ok(Picture { channels: picture.channels.min(3), ..picture })
}
