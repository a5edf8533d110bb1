//! What the tags of a TIFF say about each of its pages.

use std::collections::HashSet;
use std::io::Cursor;

use tiff::decoder::{Decoder, IfdDecoder};
use tiff::tags::Tag;

use super::{corrupt, guarded, unsupported};
use crate::error::Result;
use crate::formats::image::{check_size, orientation};
use crate::tensor::DType;

const XMP: Tag = Tag::Unknown(700);
const FAX_OPTIONS: Tag = Tag::Unknown(292);

/// What the first bands of a pixel are.
#[derive(Clone, PartialEq)]
pub enum Colors {
    Grey,
    /// 0 is white.
    InvertedGrey,
    Rgb,
    Palette(Vec<[u8; 3]>),
    Cmyk,
    YCbCr,
}

/// What the band after the colours is.
#[derive(Clone, Copy, PartialEq)]
pub enum Extra {
    /// Anything but alpha, or there is none.
    Band,
    Alpha,
    /// Alpha that the colours have been multiplied by.
    MultipliedAlpha,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Compression {
    None,
    Fax3,
    Fax4,
    Lzw,
    Jpeg,
    Deflate,
    PackBits,
    Xz,
    Zstd,
    WebP,
}

/// How a row was made easier to compress.
#[derive(Clone, Copy, PartialEq)]
pub enum Predictor {
    None,
    /// Each sample is its difference from the pixel before.
    Samples,
    /// The bytes of the floats are grouped by significance, and each is its difference from the pixel before.
    FloatBytes,
}

#[derive(Clone)]
pub struct Page {
    pub height: usize,
    pub width: usize,
    pub bands: usize,
    /// Of one sample, as it is stored.
    pub bits: usize,
    /// The least that holds a sample.
    pub dtype: DType,
    pub is_big_endian: bool,
    /// Whether the first pixel of a byte is in its lowest bit, as fax machines have it.
    pub has_reversed_bits: bool,
    pub colors: Colors,
    pub first_extra: Extra,
    pub orientation: u8,
    pub compression: Compression,
    pub predictor: Predictor,
    /// The tables that the JPEGs of all its blocks share, as a JPEG with no image.
    pub jpeg_tables: Vec<u8>,
    /// Whether each band has blocks of its own.
    pub is_planar: bool,
    /// The height and width of a block, which is a strip or a tile.
    pub block: [usize; 2],
    /// The start and length of each block in the file, by plane, row and column.
    pub blocks: Vec<(u64, u64)>,
}

/// At least one, and no more if only the first is wanted. Thumbnails, overviews and masks of transparency are no pages.
pub fn pages(bytes: &[u8], wants_only_first: bool) -> Result<Vec<Page>> {
    guarded(|| {
        let mut decoder = Decoder::new(Cursor::new(bytes)).map_err(corrupt)?;
        let mut pages = Vec::new();
        let mut seen = HashSet::new();
        let mut next = decoder.ifd_pointer();
        while let Some(pointer) = next.filter(|pointer| seen.insert(pointer.0)) {
            let directory = decoder.read_directory(pointer).map_err(corrupt)?;
            next = directory.next();
            let mut tags = Tags(decoder.read_directory_tags(&directory));
            let is_reduced_or_mask = tags.number(Tag::NewSubfileType, 0)? & 0b101 != 0;
            if is_reduced_or_mask && (!pages.is_empty() || next.is_some()) {
                continue;
            }
            pages.push(tags.page(bytes.starts_with(b"MM"))?);
            if wants_only_first {
                break;
            }
            if next.is_none() && pages.len() == 1 {
                let description = tags.0.find_tag(Tag::ImageDescription).ok().flatten();
                let count = description.and_then(|text| imagej_count(&text.into_string().ok()?));
                add_following_pages(&mut pages, count.unwrap_or(1), bytes.len())?;
            }
        }
        if pages.is_empty() { Err(corrupt("it has no image")) } else { Ok(pages) }
    })
}

/// ImageJ describes only the first page of a large stack, and states how many there are.
fn imagej_count(description: &str) -> Option<u64> {
    description.strip_prefix("ImageJ=")?.lines().find_map(|line| line.strip_prefix("images=")?.parse().ok())
}

/// Makes `count` pages of one, whose pixels follow each other in the file.
fn add_following_pages(pages: &mut Vec<Page>, count: u64, file_size: usize) -> Result<()> {
    let first = pages[0].clone();
    let page_size = (first.height * first.width * first.bands * first.bits).div_ceil(8) as u64;
    if count > 1 && (first.compression != Compression::None || count.saturating_mul(page_size) > file_size as u64) {
        return Err(corrupt(format_args!("it states {count} pages, and holds fewer")));
    }
    pages.extend((1..count).map(|number| {
        let blocks = first.blocks.iter().map(|&(start, length)| (start.saturating_add(number * page_size), length));
        Page { blocks: blocks.collect(), ..first.clone() }
    }));
    Ok(())
}

struct Tags<'a>(IfdDecoder<'a>);

impl Tags<'_> {
    /// Empty if the tag isn't there.
    fn numbers(&mut self, tag: Tag) -> Result<Vec<u64>> {
        Ok(self.0.find_tag_unsigned_vec(tag).map_err(corrupt)?.unwrap_or_default())
    }

    fn number(&mut self, tag: Tag, default: usize) -> Result<usize> {
        Ok(self.numbers(tag)?.first().map_or(default, |&number| number.min(u32::MAX.into()) as usize))
    }

    /// Empty if the tag isn't there.
    fn bytes(&mut self, tag: Tag) -> Vec<u8> {
        self.0.get_tag_u8_vec(tag).unwrap_or_default()
    }

    fn page(&mut self, is_big_endian: bool) -> Result<Page> {
        let height = self.number(Tag::ImageLength, 0)?;
        let width = self.number(Tag::ImageWidth, 0)?;
        let bands = self.number(Tag::SamplesPerPixel, 1)?;
        let (bits, dtype) = self.sample_type()?;
        let block = [
            self.number(Tag::RowsPerStrip, height).and_then(|rows| self.number(Tag::TileLength, rows.min(height)))?,
            self.number(Tag::TileWidth, width)?,
        ];
        for [rows, columns] in [[height, width], block] {
            if rows == 0 || columns == 0 || bands == 0 {
                return Err(corrupt("it has a size of 0"));
            }
            check_size(rows, columns, (bands * bits.next_power_of_two().div_ceil(8)) as u64)?;
        }
        let compression = self.compression(bits * bands)?;
        let colors = self.colors(bands, compression)?;
        let starts = [self.numbers(Tag::TileOffsets)?, self.numbers(Tag::StripOffsets)?].concat();
        let lengths = [self.numbers(Tag::TileByteCounts)?, self.numbers(Tag::StripByteCounts)?].concat();
        let in_xmp = orientation::stated(None, Some(&self.bytes(XMP)));
        Ok(Page {
            height,
            width,
            bands,
            bits,
            dtype,
            is_big_endian,
            has_reversed_bits: self.number(Tag::FillOrder, 1)? == 2,
            first_extra: match self.numbers(Tag::ExtraSamples)?.first() {
                Some(1) => Extra::MultipliedAlpha,
                Some(2) => Extra::Alpha,
                // Some writers of RGBA leave the tag out.
                None if colors == Colors::Rgb && bands == 4 => Extra::Alpha,
                _ => Extra::Band,
            },
            colors,
            orientation: self.number(Tag::Orientation, in_xmp.into()).map_or(in_xmp, |number| number as u8),
            compression,
            predictor: self.predictor(bits, compression)?,
            jpeg_tables: self.bytes(Tag::JPEGTables),
            is_planar: bands > 1 && self.number(Tag::PlanarConfiguration, 1)? == 2,
            block,
            blocks: starts.into_iter().zip(lengths).collect(),
        })
    }

    fn sample_type(&mut self) -> Result<(usize, DType)> {
        let bits = self.number(Tag::BitsPerSample, 1)?;
        if self.numbers(Tag::BitsPerSample)?.iter().any(|&own| own != bits as u64) {
            return Err(unsupported("bands of differing depth"));
        }
        let dtype = match (self.number(Tag::SampleFormat, 1)?, bits) {
            (1 | 4, 1..=8) => DType::UInt8,
            (1 | 4, 9..=16) => DType::UInt16,
            (1 | 4, 32) => DType::UInt32,
            (1 | 4, 64) => DType::UInt64,
            (2, 8) => DType::Int8,
            (2, 16) => DType::Int16,
            (2, 32) => DType::Int32,
            (2, 64) => DType::Int64,
            (3, 16) => DType::Float16,
            (3, 32) => DType::Float32,
            (3, 64) => DType::Float64,
            (5 | 6, _) => return Err(unsupported("complex numbers")),
            _ => return Err(unsupported(format_args!("samples of {bits} bits"))),
        };
        Ok((bits, dtype))
    }

    fn compression(&mut self, pixel_bits: usize) -> Result<Compression> {
        Ok(match self.number(Tag::Compression, 1)? {
            1 => Compression::None,
            3 if pixel_bits == 1 && self.number(FAX_OPTIONS, 0)? & 1 == 0 => Compression::Fax3,
            4 if pixel_bits == 1 => Compression::Fax4,
            5 => Compression::Lzw,
            6 => return Err(unsupported("the JPEG compression that was withdrawn in 1995")),
            7 => Compression::Jpeg,
            8 | 32946 => Compression::Deflate,
            32773 => Compression::PackBits,
            33003..=33005 | 34712 => return Err(unsupported("JPEG 2000 compression")),
            34887 => return Err(unsupported("LERC compression")),
            34925 => Compression::Xz,
            50000 => Compression::Zstd,
            50001 => Compression::WebP,
            number => return Err(unsupported(format_args!("a compression of number {number}"))),
        })
    }

    fn predictor(&mut self, bits: usize, compression: Compression) -> Result<Predictor> {
        let is_heeded =
            matches!(compression, Compression::Lzw | Compression::Deflate | Compression::Xz | Compression::Zstd);
        match (self.number(Tag::Predictor, 1)?, bits) {
            (number, _) if number == 1 || !is_heeded => Ok(Predictor::None),
            (2, 8 | 16 | 32 | 64) => Ok(Predictor::Samples),
            (3, 16 | 32 | 64) => Ok(Predictor::FloatBytes),
            (number, _) => Err(unsupported(format_args!("predictor {number} on samples of {bits} bits"))),
        }
    }

    fn colors(&mut self, bands: usize, compression: Compression) -> Result<Colors> {
        Ok(match (self.number(Tag::PhotometricInterpretation, 1)?, bands) {
            (0, _) => Colors::InvertedGrey,
            (1, _) | (2 | 6, 1) => Colors::Grey,
            (2, 3..) => Colors::Rgb,
            (3, _) => Colors::Palette(palette(&self.numbers(Tag::ColorMap)?)),
            (5, 4..) => Colors::Cmyk,
            (6, 3) if compression == Compression::Jpeg && self.number(Tag::PlanarConfiguration, 1)? == 1 => {
                Colors::YCbCr
            }
            (6, 3) if compression != Compression::Jpeg && self.numbers(Tag::ChromaSubsampling)? == [1, 1] => {
                Colors::YCbCr
            }
            (6, _) => return Err(unsupported("subsampled chroma outside a JPEG")),
            (8..=10, _) => return Err(unsupported("colours in L*a*b*")),
            (number, _) => {
                return Err(unsupported(format_args!("{bands} bands in the colour space of number {number}")));
            }
        })
    }
}

/// `map` holds all the reds, then the greens and then the blues, in 16 bits.
fn palette(map: &[u64]) -> Vec<[u8; 3]> {
    // Some writers give 8 bits, which would all be black.
    let shift = if map.iter().all(|&value| value < 256) { 0 } else { 8 };
    let count = map.len() / 3;
    (0..count).map(|index| [0, 1, 2].map(|color| (map[color * count + index] >> shift) as u8)).collect()
}
