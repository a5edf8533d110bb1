//! An object as an open file, read in blocks that are asked for ahead of their turn.

use std::io;
use std::ops::Range;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, OnceLock};

use bytes::Bytes;

use super::object::Object;
use super::{client, lock};
use crate::error::{Error, Result};
use crate::storage::paths::FilePath;

pub const BLOCK_BYTES: u64 = 2 << 20;
/// Where the first block of a larger object is cut, since inferring a spec reads only the heads of most files.
const HEAD_CUTS: [u64; 3] = [128 << 10, 512 << 10, BLOCK_BYTES];
/// How far reading runs ahead: in one file, and over those that come next.
pub const AHEAD_BYTES: u64 = 32 << 20;
const AHEAD_FILES: usize = 96;

pub struct RemoteFile {
    path: FilePath,
    object: Arc<Object>,
    pub position: AtomicU64,
    /// Offsets at which blocks must begin, sorted.
    cuts: OnceLock<Vec<u64>>,
    last: Mutex<(Range<u64>, Bytes)>,
    /// A reader passes on only the kind of an error, so the whole is kept here.
    failure: OnceLock<Error>,
}

/// Asks for the beginnings of the first of `files`, as far as they are objects.
pub fn fetch_heads<'a>(files: impl IntoIterator<Item = &'a FilePath>, bytes_each: u64) {
    let mut room = AHEAD_BYTES;
    for file in files.into_iter().take(AHEAD_FILES).map_while(RemoteFile::open) {
        let bytes = file.size().min(bytes_each);
        let Some(left) = room.checked_sub(bytes.max(file.block_at(0).end)) else { return };
        file.fetch_ahead(0..bytes);
        room = left;
    }
}

impl RemoteFile {
    /// None for a local file.
    pub fn open(path: &FilePath) -> Option<RemoteFile> {
        let object = path.object.clone()?;
        Some(RemoteFile {
            path: path.clone(),
            object,
            position: AtomicU64::new(0),
            cuts: OnceLock::new(),
            last: Mutex::default(),
            failure: OnceLock::new(),
        })
    }

    pub fn size(&self) -> u64 {
        self.object.size
    }

    pub fn failure(&self) -> Option<Error> {
        self.failure.get().cloned()
    }

    /// Makes blocks begin at `offsets`, so that reading one part fetches nothing of its neighbours.
    pub fn cut_at(&self, mut offsets: Vec<u64>) {
        offsets.sort_unstable();
        _ = self.cuts.set(offsets);
    }

    fn block_at(&self, offset: u64) -> Range<u64> {
        let usual: &[u64] = if self.size() > BLOCK_BYTES && offset < BLOCK_BYTES { &HEAD_CUTS } else { &[] };
        let cuts = self.cuts.get().map_or(usual, Vec::as_slice);
        let (before, after) = cuts.split_at(cuts.partition_point(|&cut| cut <= offset));
        let start = offset - (offset - before.last().unwrap_or(&0)) % BLOCK_BYTES;
        start..(start + BLOCK_BYTES).min(self.size()).min(after.first().copied().unwrap_or(u64::MAX))
    }

    /// A failure shows when the bytes are read.
    pub fn fetch_ahead(&self, range: Range<u64>) {
        let Ok(client) = client() else { return };
        let mut offset = range.start;
        while offset < range.end.min(self.size()).min(range.start.saturating_add(AHEAD_BYTES)) {
            let block = self.block_at(offset);
            offset = block.end;
            drop(client.request(&self.object, block));
        }
    }

    fn bytes_from(&self, offset: u64, runs_ahead: bool) -> Result<Bytes> {
        let (block, bytes) = lock(&self.last).clone();
        if block.contains(&offset) {
            return Ok(bytes.slice((offset - block.start) as usize..));
        }
        let client = client()?;
        let next = self.block_at(offset);
        if runs_ahead && !block.is_empty() && block.end == offset {
            self.fetch_ahead(offset..4 * offset);
        }
        let bytes = client.block(&self.object, next.clone())?;
        let bytes =
            bytes.map_err(|failure| failure.error(self.object.address.scheme, format_args!("read {}", self.path)))?;
        if runs_ahead {
            client.release(&self.object, &next);
        }
        *lock(&self.last) = (next.clone(), bytes.clone());
        Ok(bytes.slice((offset - next.start) as usize..))
    }

    fn fill(&self, buffer: &mut [u8], offset: u64, runs_ahead: bool) -> io::Result<usize> {
        let mut count = 0;
        while count < buffer.len() && offset + (count as u64) < self.size() {
            let bytes = self.bytes_from(offset + count as u64, runs_ahead).map_err(|error| {
                _ = self.failure.set(error);
                io::Error::other("the store failed")
            })?;
            let length = bytes.len().min(buffer.len() - count);
            buffer[count..][..length].copy_from_slice(&bytes[..length]);
            count += length;
        }
        Ok(count)
    }

    /// For one of several readers, so its blocks stay in memory for the others.
    pub fn read_at(&self, buffer: &mut [u8], offset: u64) -> io::Result<usize> {
        self.fill(buffer, offset, false)
    }

    pub fn read(&self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.fill(buffer, self.position.load(Ordering::Relaxed), true)?;
        self.position.fetch_add(count as u64, Ordering::Relaxed);
        Ok(count)
    }
}
