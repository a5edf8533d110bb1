//! An object that is read here and there, in blocks whose size suits what is wanted.
//!
//! A block begins at a multiple of its size, so that other passes and processes ask for the same ones, and find them on
//! the disk.

use std::ops::Range;
use std::sync::Arc;

use super::client;
use super::client::Client;
use super::file::{AHEAD_BYTES, BLOCK_BYTES};
use super::object::Object;
use crate::error::Result;
use crate::storage::paths::FilePath;

/// The smallest block for records, of which it may bring several.
pub const PAGE_BYTES: u64 = 16 << 10;
/// The smallest block for headers, whose neighbours are of no use.
const HEADER_BYTES: u64 = 2 << 10;
/// Each divides the one before it.
const BLOCK_SIZES: [u64; 5] = [BLOCK_BYTES, 256 << 10, 64 << 10, PAGE_BYTES, HEADER_BYTES];

#[derive(Clone)]
pub struct RemoteParts {
    pub path: FilePath,
    object: Arc<Object>,
    smallest_block: u64,
}

impl RemoteParts {
    /// None for a local file.
    pub fn open(path: &FilePath) -> Option<RemoteParts> {
        Some(RemoteParts { path: path.clone(), object: path.object.clone()?, smallest_block: PAGE_BYTES })
    }

    /// The same object, fetched in smaller blocks.
    pub fn for_headers(&self) -> RemoteParts {
        RemoteParts { smallest_block: HEADER_BYTES, ..self.clone() }
    }

    pub fn size(&self) -> u64 {
        self.object.size
    }

    /// Asks for ranges of several objects at once, as many of the first as may be read ahead. A failure shows when the
    /// bytes are read.
    pub fn fetch_ahead<'a>(wanted: impl IntoIterator<Item = (&'a RemoteParts, Range<u64>)>) {
        let mut room = AHEAD_BYTES;
        let mut kept = Vec::new();
        for (parts, range) in wanted {
            let end = range.end.min(parts.size()).min(range.start.saturating_add(room));
            if range.start < end {
                room -= end - range.start;
                kept.push((parts, range.start..end));
            }
        }
        kept.sort_unstable_by_key(|(parts, range)| (parts.object.serial, range.start));
        for of_one in kept.chunk_by(|(a, _), (b, _)| a.object.serial == b.object.serial) {
            let Ok(client) = client() else { return };
            let parts = of_one[0].0;
            let ranges = merged(of_one.iter().map(|(_, range)| range.clone()));
            let mut widened: Vec<_> = ranges.into_iter().map(|range| parts.widened(range)).collect();
            widened.sort_unstable_by_key(|range| range.start);
            let mut blocks = Vec::new();
            parts.cover(&client, &merged(widened), &BLOCK_SIZES, &mut blocks);
            blocks.into_iter().for_each(|block| drop(client.request(&parts.object, block)));
        }
    }

    /// `range` must lie in the object.
    pub fn read(&self, range: Range<u64>) -> Result<Vec<u8>> {
        let client = client()?;
        let mut bytes = Vec::with_capacity((range.end - range.start) as usize);
        let mut offset = range.start;
        while offset < range.end {
            let block = self.held_block(&client, offset).unwrap_or_else(|| {
                RemoteParts::fetch_ahead([(self, offset..range.end)]);
                self.held_block(&client, offset).unwrap_or(self.block_at(offset, self.smallest_block))
            });
            let content = client.block(&self.object, block.clone())?;
            let content = content
                .map_err(|failure| failure.error(self.object.address.scheme, format_args!("read {}", self.path)))?;
            let end = block.end.min(range.end);
            bytes.extend_from_slice(&content[(offset - block.start) as usize..(end - block.start) as usize]);
            client.spend(&self.object, &block, end - offset);
            offset = end;
        }
        Ok(bytes)
    }

    fn block_at(&self, offset: u64, size: u64) -> Range<u64> {
        let start = offset - offset % size;
        start..(start + size).min(self.size())
    }

    /// The largest block around `offset` that is in memory or on its way.
    fn held_block(&self, client: &Client, offset: u64) -> Option<Range<u64>> {
        BLOCK_SIZES.iter().map(|&size| self.block_at(offset, size)).find(|block| client.holds(&self.object, block))
    }

    /// A long range is rounded out to larger blocks, which spares many small requests at its ends.
    fn widened(&self, range: Range<u64>) -> Range<u64> {
        let fitting = BLOCK_SIZES.into_iter().find(|size| 4 * size <= range.end - range.start);
        let size = fitting.unwrap_or(0).max(self.smallest_block);
        self.block_at(range.start, size).start..self.block_at(range.end - 1, size).end
    }

    /// Adds to `blocks` those that cover what is still missing of `ranges`, which ascend and don't overlap. Gives the
    /// number of missing bytes. A block of the first of `sizes` is taken whole if they are most of it.
    fn cover(&self, client: &Client, ranges: &[Range<u64>], sizes: &[u64], blocks: &mut Vec<Range<u64>>) -> u64 {
        let Some((&size, smaller)) = sizes.split_first().filter(|&(&size, _)| size >= self.smallest_block) else {
            return ranges.iter().map(|range| range.end - range.start).sum();
        };
        let cut = |range: &Range<u64>| {
            let Range { start, end } = *range;
            (start / size..end.div_ceil(size)).map(move |block| start.max(block * size)..end.min((block + 1) * size))
        };
        let pieces: Vec<_> = ranges.iter().flat_map(cut).collect();
        let mut total = 0;
        for inside in pieces.chunk_by(|a, b| a.start / size == b.start / size) {
            let block = self.block_at(inside[0].start, size);
            if client.holds(&self.object, &block) {
                continue;
            }
            let earlier = blocks.len();
            let missing = self.cover(client, inside, smaller, blocks);
            if 4 * missing >= 3 * (block.end - block.start) {
                blocks.truncate(earlier);
                blocks.push(block);
            }
            total += missing;
        }
        total
    }
}

/// Joins the ranges that touch or overlap. Their starts must ascend.
fn merged(ranges: impl IntoIterator<Item = Range<u64>>) -> Vec<Range<u64>> {
    let mut merged: Vec<Range<u64>> = Vec::new();
    for range in ranges {
        match merged.last_mut() {
            Some(last) if range.start <= last.end => last.end = last.end.max(range.end),
            _ => merged.push(range),
        }
    }
    merged
}
