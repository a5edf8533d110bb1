//! The strips or tiles of a page, put together as one tensor.

use super::page::{Page, Predictor};
use super::{codecs, corrupt};
use crate::error::Result;
use crate::formats::image::unpacked;
use crate::tensor::Dense;

/// `[height, width, bands]`, with the numbers that the file stores.
pub(super) fn read(file: &[u8], page: &Page) -> Result<Dense> {
    let [block_height, block_width] = page.block;
    let down = page.height.div_ceil(block_height);
    let across = page.width.div_ceil(block_width);
    let planes = if page.is_planar { page.bands } else { 1 };
    let Some(blocks) = page.blocks.get(..planes * down * across) else {
        return Err(corrupt("it has too few strips or tiles for its size"));
    };

    let sample_size = page.bits.next_power_of_two().div_ceil(8);
    let block_bands = page.bands / planes;
    let pixel_size = block_bands * sample_size;
    let stored_row_size = (block_width * block_bands * page.bits).div_ceil(8);
    let mut samples = vec![0u8; page.height * page.width * page.bands * sample_size];
    let mut stored = Vec::new();
    let mut scratch = Vec::new();
    for (number, &(start, length)) in blocks.iter().enumerate() {
        // GDAL leaves out the blocks that hold only zeros.
        if (start, length) == (0, 0) {
            continue;
        }
        let plane = number / (down * across);
        let top = number / across % down * block_height;
        let left = number % across * block_width;
        let rest = file.get(start as usize..).unwrap_or_default();
        stored.resize(block_height.min(page.height - top) * stored_row_size, 0);
        codecs::expand(&rest[..rest.len().min(length as usize)], page, stored_row_size, &mut stored)?;

        let used_size = block_width.min(page.width - left) * pixel_size;
        for (row, stored_row) in stored.chunks_exact_mut(stored_row_size).enumerate() {
            let values = native_row(stored_row, page, block_bands, &mut scratch);
            let start = ((plane * page.height + top + row) * page.width + left) * pixel_size;
            samples[start..][..used_size].copy_from_slice(&values[..used_size]);
        }
    }

    Ok(match page.is_planar {
        true => {
            Dense::from_buffer(page.dtype, &[planes, page.height, page.width], samples.into()).transposed(&[1, 2, 0])
        }
        false => Dense::from_buffer(page.dtype, &[page.height, page.width, page.bands], samples.into()),
    })
}

/// The samples of one row of a block, which has so many `bands`, as this machine holds the page's dtype.
fn native_row<'a>(row: &'a mut [u8], page: &Page, bands: usize, scratch: &'a mut Vec<u8>) -> &'a [u8] {
    scratch.clear();
    if !page.bits.is_multiple_of(8) {
        let values = unpacked(row, page.bits, page.block[1] * bands);
        match page.bits {
            ..8 => scratch.extend(values.map(|value| value as u8)),
            _ => scratch.extend(values.flat_map(u16::to_le_bytes)),
        }
        return scratch;
    }
    let size = page.bits / 8;
    if page.predictor == Predictor::FloatBytes {
        add_previous::<1>(row, bands);
        scratch.resize(row.len(), 0);
        for (place, bytes) in row.chunks_exact(row.len() / size).rev().enumerate() {
            scratch.chunks_exact_mut(size).zip(bytes).for_each(|(sample, &byte)| sample[place] = byte);
        }
        return scratch;
    }
    if page.is_big_endian && size > 1 {
        row.chunks_exact_mut(size).for_each(<[u8]>::reverse);
    }
    match (page.predictor, size) {
        (Predictor::None, _) => {}
        (_, 1) => add_previous::<1>(row, bands),
        (_, 2) => add_previous::<2>(row, bands),
        (_, 4) => add_previous::<4>(row, bands),
        _ => add_previous::<8>(row, bands),
    }
    row
}

/// Undoes the differences between little-endian integers of `SIZE` bytes that lie `bands` apart.
fn add_previous<const SIZE: usize>(row: &mut [u8], bands: usize) {
    let samples = row.as_chunks_mut::<SIZE>().0;
    for band in 0..bands {
        let mut sum = 0u64;
        for sample in samples.iter_mut().skip(band).step_by(bands) {
            let mut wide = [0; 8];
            wide[..SIZE].copy_from_slice(sample);
            sum = sum.wrapping_add(u64::from_le_bytes(wide));
            sample.copy_from_slice(&sum.to_le_bytes()[..SIZE]);
        }
    }
}
