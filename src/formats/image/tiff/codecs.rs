//! The compressions of a TIFF's strips and tiles.

use std::borrow::Cow;
use std::io::Read;

use weezl::decode::Configuration;
use weezl::{BitOrder, LzwStatus};

use super::corrupt;
use super::page::{Colors, Compression, Page};
use crate::error::{Error, Result};
use crate::formats::image::{Options, jpeg, other};
use crate::tensor::Dense;

/// Fills all of `rows`, each of `row_size` bytes, from the start of one `block`.
pub(super) fn expand(block: &[u8], page: &Page, row_size: usize, rows: &mut [u8]) -> Result<()> {
    let block: &[u8] = &match page.has_reversed_bits && page.compression != Compression::Jpeg {
        true => Cow::Owned(block.iter().map(|byte| byte.reverse_bits()).collect()),
        false => Cow::Borrowed(block),
    };
    match page.compression {
        Compression::None => fill(block, rows),
        Compression::Deflate => fill(flate2::bufread::ZlibDecoder::new(block), rows),
        Compression::Xz => fill(lzma_rust2::XzReader::new(block, false), rows),
        Compression::Zstd => fill(zstd::Decoder::with_buffer(block).map_err(corrupt)?, rows),
        Compression::Lzw => lzw(block, rows),
        Compression::PackBits => pack_bits(block, rows).ok_or_else(too_short),
        Compression::Fax3 | Compression::Fax4 => fax(block, page, row_size, rows).ok_or_else(too_short),
        Compression::Jpeg => {
            let joined = match (page.jpeg_tables.strip_suffix(b"\xff\xd9"), block.get(2..)) {
                (Some(tables), Some(image)) => &[tables, image].concat(),
                _ => block,
            };
            copy_rows(&jpeg::decode_part(joined, page.colors == Colors::YCbCr)?, page, row_size, rows)
        }
        Compression::WebP => {
            // An encoder drops an alpha channel that is opaque throughout.
            let options = Options { channels: Some(page.bands), ..Options::default() };
            copy_rows(&other::decode(block, other::Format::WebP, options)?.finish(options)?, page, row_size, rows)
        }
    }
}

fn too_short() -> Error {
    corrupt("a strip or tile has too few pixels")
}

/// The stream is read a byte further, so that one which ends there has its checksum tested.
fn fill(mut stream: impl Read, rows: &mut [u8]) -> Result<()> {
    match stream.read_exact(rows).and_then(|()| stream.read(&mut [0])) {
        Ok(_) => Ok(()),
        Err(cause) if cause.kind() == std::io::ErrorKind::UnexpectedEof => Err(too_short()),
        Err(cause) => Err(corrupt(cause)),
    }
}

fn copy_rows(image: &Dense, page: &Page, row_size: usize, rows: &mut [u8]) -> Result<()> {
    if page.bits != 8 || image.row_size() != row_size {
        return Err(corrupt("a strip or tile is not of the stated size"));
    }
    fill(image.bytes(), rows)
}

fn lzw(mut block: &[u8], mut rows: &mut [u8]) -> Result<()> {
    // Early writers put the lowest bit first, which shows in the code that every stream begins with.
    let configuration = match block {
        [0, second, ..] if second & 1 == 1 => Configuration::new(BitOrder::Lsb, 8),
        _ => Configuration::with_tiff_size_switch(BitOrder::Msb, 8),
    };
    let mut decoder = configuration.with_yield_on_full_buffer(true).build();
    loop {
        let progress = decoder.decode_bytes(block, rows);
        block = &block[progress.consumed_in..];
        rows = &mut rows[progress.consumed_out..];
        match progress.status {
            _ if rows.is_empty() => return Ok(()),
            Ok(LzwStatus::Ok) => {}
            Ok(_) => return Err(too_short()),
            Err(cause) => return Err(corrupt(cause)),
        }
    }
}

/// Each run begins with a signed byte `n`: `n + 1` bytes follow as they are, or one to be repeated `1 - n` times.
fn pack_bits(mut block: &[u8], mut rows: &mut [u8]) -> Option<()> {
    while !rows.is_empty() {
        let head = *block.split_off_first()? as i8;
        if head == i8::MIN {
            continue;
        }
        let length = usize::from(head.unsigned_abs()) + 1;
        let run = rows.split_off_mut(..length.min(rows.len()))?;
        match head {
            0.. => run.copy_from_slice(block.split_off(..run.len())?),
            _ => run.fill(*block.split_off_first()?),
        }
    }
    Some(())
}

/// A bit for each pixel, which is set in what the code calls black runs.
fn fax(block: &[u8], page: &Page, row_size: usize, rows: &mut [u8]) -> Option<()> {
    let width = u16::try_from(page.block[1]).ok()?;
    let height = u16::try_from(rows.len() / row_size).ok()?;
    rows.fill(0);
    let mut unfilled = rows.chunks_exact_mut(row_size);
    let take_line = |changes: &[u16]| {
        let Some(row) = unfilled.next() else { return };
        // A line begins white, and its last run may have no stated end.
        for run in changes.chunks(2) {
            let end = usize::from(run.get(1).map_or(width, |&end| end.min(width)));
            (usize::from(run[0])..end).for_each(|column| row[column / 8] |= 0x80 >> (column % 8));
        }
    };
    // TIFF needs no code for the end, so it is the count of lines that tells whether all went well.
    _ = match page.compression {
        Compression::Fax4 => fax::decoder::decode_g4(block.iter().copied(), width, Some(height), take_line),
        _ => fax::decoder::decode_g3(block.iter().copied().chain(END_OF_LINE.repeat(6)), take_line),
    };
    unfilled.next().is_none().then_some(())
}

/// Group 3's code, filled up to whole bytes. The decoder gives a line only once this has followed it.
const END_OF_LINE: [u8; 2] = [0, 1];
