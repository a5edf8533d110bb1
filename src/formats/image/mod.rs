//! Image files, told apart by content, as `[height, width, channels]` tensors.

mod channels;
pub mod coco;
mod depth;
pub mod jpeg;
pub mod labels;
mod orientation;
mod other;
mod palette;
pub mod png;
mod tiff;
pub mod yolo;

use self::labels::Canvas;
use self::orientation::UPRIGHT;
pub use self::palette::Palette;
use crate::error::{Culprit, Error, Result, bail, ensure, fault};
use crate::limits::check_record_bytes;
use crate::tensor::{DType, Dense};
use crate::wording::{excerpt, printable};

#[derive(Clone, Copy, Default, Hash)]
pub struct Options {
    /// None for the file's own.
    pub channels: Option<usize>,
    /// None for uint8, where the values survive that.
    pub dtype: Option<DType>,
    pub palette: Palette,
    /// Whether to turn the image as its EXIF data says, if the script says.
    pub orients: Option<bool>,
    /// What the image's boxes were drawn on.
    pub canvas: Canvas,
    /// Whether an animation, or a stack of pages, stands for its first image.
    pub takes_first_frame: bool,
    pub jpeg: jpeg::Method,
}

impl Options {
    /// Whether the script asks for the numbers that the file stores, and not for shades.
    fn wants_numbers(self) -> bool {
        self.dtype.is_some_and(|dtype| dtype.is_integer() && !matches!(dtype, DType::UInt8 | DType::UInt16))
    }
}

/// What a format's decoder gives.
struct Picture {
    /// In the dtype that the file stores.
    pixels: Dense,
    /// The number of channels that the file counts as having.
    channels: usize,
    kind: Kind,
    /// As EXIF numbers it.
    orientation: u8,
}

/// What a picture's channels are.
#[derive(Clone, Copy, PartialEq)]
enum Kind {
    /// Grey or RGB, and perhaps alpha.
    Colors,
    /// The same, looked up in a palette that has other colours than greys.
    FromPalette,
    /// Bands of any meaning. The first `colors` of them may stand alone as RGB or RGBA.
    Bands { colors: usize },
}

impl Picture {
    /// Upright, in grey or RGB with perhaps alpha.
    fn of(pixels: Dense) -> Picture {
        Picture { channels: pixels.shape()[2], pixels, kind: Kind::Colors, orientation: UPRIGHT }
    }

    fn finish(self, options: Options) -> Result<Dense> {
        let channels = options.channels.unwrap_or(self.channels);
        options.palette.check(&self, channels)?;
        let sides = [self.pixels.shape()[0], self.pixels.shape()[1]];
        let orients = options.canvas.orients(sides, self.orientation, options)?;
        let is_color = self.channels > 2 && !matches!(self.kind, Kind::Bands { colors: 0 });
        let pixels = channels::with_channels(self.pixels, self.kind, channels)?;
        let pixels = depth::with_dtype(pixels, is_color, options)?;
        Ok(if orients { orientation::upright(pixels, self.orientation) } else { pixels })
    }
}

/// The one image in a file.
pub fn decode(bytes: &[u8], options: Options) -> Result<Dense> {
    let picture = match bytes {
        [0x89, b'P', b'N', b'G', ..] => png::decode(bytes, options)?,
        [0xff, 0xd8, 0xff, ..] => jpeg::decode(bytes, options)?,
        _ if tiff::is_tiff(bytes) => {
            let pages = tiff::pages(bytes, options.takes_first_frame)?;
            ensure!(
                pages.len() == 1, "this TIFF has {} pages", pages.len();
                "read them all with `io.decode_pages`, or pass `expand_animations=false` to `io.decode_image` for the \
                 first"
            );
            tiff::decode(bytes, &pages[0], options)?
        }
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
    picture.finish(options)
}

/// The pages of a TIFF, as `[pages, height, width, channels]`. Any other image is one page.
pub fn decode_pages(bytes: &[u8], options: Options) -> Result<Dense> {
    let mut images: Vec<Dense> = Vec::new();
    if tiff::is_tiff(bytes) {
        let pages = tiff::pages(bytes, false)?;
        for (number, page) in (1..).zip(&pages) {
            let image = tiff::decode(bytes, page, options)?.finish(options)?;
            match images.first() {
                Some(first) => {
                    ensure!(
                        image.shape() == first.shape(),
                        "page {number} of this TIFF is {}, but its first is {}", image.spec(), first.spec();
                        "only pages of one size and number of channels make a stack: save the others apart"
                    );
                }
                None => {
                    let total = (image.bytes().len() as u64).saturating_mul(pages.len() as u64);
                    check_record_bytes(format_args!("a stack of {} pages", pages.len()), total)?;
                }
            }
            images.push(image);
        }
    } else {
        images.push(decode(bytes, options)?);
    }
    Ok(Dense::join(&images, &[&[images.len()], images[0].shape()].concat()))
}

fn animated(format: &str) -> Error {
    fault!("this {format} is an animation"; "pass `expand_animations=false` to `io.decode_image` for its first frame")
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

/// The values of `bits` bits each at the start of `row`, with the highest bit first. `bits` is at most 16.
fn unpacked(row: &[u8], bits: usize, count: usize) -> impl Iterator<Item = u16> {
    (0..count).map(move |position| {
        let start = position * bits;
        if bits.is_power_of_two() && bits < 8 {
            return (row[start / 8] << (start % 8) >> (8 - bits)).into();
        }
        let window = std::array::from_fn(|at| row.get(start / 8 + at).copied().unwrap_or(0));
        (u32::from_be_bytes(window) << (start % 8) >> (32 - bits)) as u16
    })
}

#[cfg(test)]
mod tests;
