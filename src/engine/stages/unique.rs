//! `unique`. It remembers a 128-bit hash of each element or key, in memory while they fit and then in a file.

use rustc_hash::FxHashSet;

use super::keyed;
use crate::engine::{Cursor, Reader, Step, Stream, misfit, ready};
use crate::error::Result;
use crate::memory;
use crate::plan::Chunk;
use crate::storage::hash_file::HashFile;
use crate::tensor::{Column, Dense};

/// A state holds no more hashes than this, so a resume from further on reads its way there.
const MOST_SAVED: usize = 1 << 22;

pub fn open(input: Reader, is_keyed: bool) -> Box<dyn Stream> {
    Unique {
        input,
        is_keyed,
        budget: memory::budget(),
        seen: Seen::InMemory(FxHashSet::default()),
        saved: vec![],
        unsaved: vec![],
    }
    .boxed()
}

enum Seen {
    InMemory(FxHashSet<u128>),
    OnDisk(HashFile),
}

struct Unique {
    input: Reader,
    is_keyed: bool,
    budget: u64,
    seen: Seen,
    /// The first hashes, as pairs of numbers: those that cursors share, and those since.
    saved: Vec<Chunk>,
    unsaved: Vec<u64>,
}

impl Unique {
    fn is_new(&mut self, hash: u128) -> Result<bool> {
        let hashes = match &mut self.seen {
            Seen::OnDisk(file) => return file.insert(hash),
            Seen::InMemory(hashes) => hashes,
        };
        let is_new = hashes.insert(hash);
        if is_new && hashes.len() <= MOST_SAVED {
            self.unsaved.extend([hash as u64, (hash >> 64) as u64]);
        }
        if hashes.len() as u64 > self.budget / 48 {
            (self.seen, self.saved, self.unsaved) = (Seen::OnDisk(HashFile::of(hashes.drain())?), vec![], vec![]);
        }
        Ok(is_new)
    }
}

impl Stream for Unique {
    fn next(&mut self, demand: u64) -> Result<Step> {
        let chunk = ready!(self.input.next(demand.max(self.input.position()))?);
        let (elements, keys) = if self.is_keyed { keyed::split_keys(&chunk) } else { (chunk.clone(), chunk) };
        let mut new = Vec::new();
        for (row, content) in keys.contents("unique")?.strings().iter().enumerate() {
            new.extend(self.is_new(xxhash_rust::xxh3::xxh3_128(content))?.then_some(row));
        }
        Ok(Step::Rows(elements.pick(new)))
    }

    /// Each adds a chunk that all later ones list, so they come ever further apart.
    fn cursor(&mut self) -> Option<Cursor> {
        let Seen::InMemory(hashes) = &self.seen else { return None };
        if hashes.len() > MOST_SAVED || (1..hashes.len() / 16).contains(&self.unsaved.len()) {
            return None;
        }
        let fresh = Dense::new(&[self.unsaved.len() / 2, 2], std::mem::take(&mut self.unsaved));
        self.saved.extend((fresh.size() > 0).then(|| Chunk::of_column(Column::Stacked(fresh))));
        Some(Cursor { chunks: self.saved.clone(), ..self.input.as_cursor() })
    }

    fn restore(&mut self, cursor: &Cursor) -> Result<()> {
        for chunk in &cursor.chunks {
            let pairs = chunk.columns("unique")?.leaves().first().and_then(|column| column.stacked());
            let pairs = pairs.filter(|pairs| pairs.dtype() == crate::tensor::DType::UInt64).ok_or_else(misfit)?;
            for &[low, high] in pairs.values::<u64>().as_chunks().0 {
                self.is_new(u128::from(high) << 64 | u128::from(low))?;
            }
        }
        self.input.restore_cursor(cursor)
    }
}
