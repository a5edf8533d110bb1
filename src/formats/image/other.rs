//! BMP, GIF, WebP and TIFF, on the `image` crate.

use std::io::Cursor;

use image::codecs::bmp::BmpDecoder;
use image::codecs::gif::GifDecoder;
use image::codecs::webp::WebPDecoder;
use image::{AnimationDecoder, ImageDecoder, ImageError, ImageFormat, ImageReader, Limits};

use super::{Options, Palette, Picture, check_size, damaged, has_colors};
use crate::error::{Error, Result, bail, ensure, fault};
use crate::formats::guard::without_panic;
use crate::limits::max_record_bytes;
use crate::tensor::{DType, Dense};

pub fn format_of(bytes: &[u8]) -> Option<ImageFormat> {
    image::guess_format(bytes).ok().filter(ImageFormat::reading_enabled)
}

pub fn decode(bytes: &[u8], format: ImageFormat, options: Options) -> Result<Picture> {
    let file = File { bytes, format };
    without_panic(|| file.decode(options)).unwrap_or_else(|| Err(damaged(file.name(), "its bytes cannot be decoded")))
}

#[derive(Clone, Copy)]
struct File<'a> {
    bytes: &'a [u8],
    format: ImageFormat,
}

impl File<'_> {
    fn name(self) -> &'static str {
        match self.format {
            ImageFormat::Bmp => "BMP",
            ImageFormat::Gif => "GIF",
            ImageFormat::WebP => "WebP",
            _ => "TIFF",
        }
    }

    fn failure(self, cause: ImageError) -> Error {
        match cause {
            ImageError::Unsupported(cause) => {
                fault!("this {} is of a kind that tfp cannot read: {cause}", self.name(); "save it as a PNG")
            }
            cause => damaged(self.name(), cause),
        }
    }

    fn decode(self, options: Options) -> Result<Picture> {
        let failure = |cause| self.failure(cause);
        let mut reader = ImageReader::with_format(Cursor::new(self.bytes), self.format);
        reader.limits(limits());
        let mut decoder = reader.into_decoder().map_err(failure)?;
        let (width, height) = decoder.dimensions();
        let (height, width, color) = (height as usize, width as usize, decoder.color_type());
        check_size(height, width, color.bytes_per_pixel().into())?;
        ensure!(
            options.takes_first_frame || !self.is_animated().map_err(failure)?,
            "this {} is an animation", self.name(); "pass `expand_animations=false` for its first frame"
        );
        let dtype = match color.bytes_per_pixel() / color.channel_count() {
            1 => DType::UInt8,
            2 => DType::UInt16,
            _ => bail!("this {} holds floats, not pixels of 8 or 16 bits", self.name(); "save it as `.npy`"),
        };
        let orientation = options.orients.then(|| decoder.orientation().map_err(failure)).transpose()?;
        let mut values = vec![0; decoder.total_bytes() as usize];
        decoder.read_image(&mut values).map_err(failure)?;
        let stored = usize::from(color.channel_count());
        let pixels = Dense::from_buffer(dtype, &[height, width, stored], values.into());
        let palette = self.palette(&pixels).map_err(failure)?;
        let picture = Picture {
            pixels,
            // As in TensorFlow, a GIF has no alpha channel unless one is asked for.
            channels: if self.format == ImageFormat::Gif { 3 } else { stored },
            has_color_palette: palette.as_deref().is_some_and(has_colors),
            orientation: orientation.map(|orientation| orientation.to_exif()),
        };
        match (options.palette, palette) {
            (Palette::Indices, Some(_)) => self.indices(picture),
            _ => Ok(picture),
        }
    }

    fn is_animated(self) -> Result<bool, ImageError> {
        let bytes = Cursor::new(self.bytes);
        Ok(match self.format {
            ImageFormat::Gif => {
                let mut decoder = GifDecoder::new(bytes)?;
                decoder.set_limits(limits())?;
                decoder.into_frames().nth(1).is_some_and(|frame| frame.is_ok())
            }
            ImageFormat::WebP => WebPDecoder::new(bytes)?.has_animation(),
            _ => false,
        })
    }

    /// Its colours as triples, if it has a palette. A GIF's are those that it uses.
    fn palette(self, pixels: &Dense) -> Result<Option<Vec<u8>>, ImageError> {
        Ok(match self.format {
            ImageFormat::Bmp => BmpDecoder::new(Cursor::new(self.bytes))?.get_palette().map(|colors| colors.concat()),
            ImageFormat::Gif => Some(pixels.bytes().chunks_exact(4).flat_map(|pixel| &pixel[..3]).copied().collect()),
            _ => None,
        })
    }

    fn indices(self, picture: Picture) -> Result<Picture> {
        ensure!(self.format == ImageFormat::Bmp, "tfp cannot read the indices of a {}", self.name(); "save it as a PNG");
        let failure = |cause| self.failure(cause);
        let mut decoder = BmpDecoder::new(Cursor::new(self.bytes)).map_err(failure)?;
        decoder.set_indexed_color(true);
        let mut indices = vec![0u8; decoder.total_bytes() as usize];
        decoder.read_image(&mut indices).map_err(failure)?;
        let pixels = Dense::new(&[picture.pixels.shape()[0], picture.pixels.shape()[1], 1], indices);
        Ok(Picture { pixels, channels: 1, ..picture })
    }
}

fn limits() -> Limits {
    let mut limits = Limits::default();
    limits.max_alloc = Some(max_record_bytes());
    limits
}
