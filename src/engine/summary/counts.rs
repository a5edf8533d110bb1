//! How often each value occurs, exactly. A table that outgrows its budget goes to a file in parts, by hash, and each
//! part is added up by itself at the end.

use std::cmp::Reverse;
use std::fs::File;
use std::io::Write;
use std::ops::Range;

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::Summary;
use crate::error::{Result, ensure};
use crate::formats::columns::{Reader, Writer};
use crate::interrupt;
use crate::limits::check_gathered_bytes;
use crate::storage::cache_folder::{spill_failure, spill_file};
use crate::storage::file::read_exact_at;
use crate::tensor::ops::order::order_keys;
use crate::tensor::{DType, Dense, StringsBuilder};

const PARTS: usize = if cfg!(test) { 4 } else { 1024 };
/// With the table's empty slots, and the old table while it grows.
const ENTRY_BYTES: u64 = 3 * size_of::<Entry>() as u64;

type Key = SmallVec<[u8; 16]>;
type Entry = (Key, i64);

pub struct Counts {
    dtype: DType,
    top: usize,
    min_count: i64,
    budget: u64,
    table: FxHashMap<Key, i64>,
    bytes: u64,
    spill: Option<Spill>,
}

struct Spill {
    file: File,
    written: u64,
    /// Where the entries of each part lie.
    parts: Vec<Vec<Range<u64>>>,
}

impl Counts {
    pub fn new(dtype: DType, top: usize, min_count: i64, budget: u64) -> Counts {
        Counts { dtype, top, min_count, budget, table: FxHashMap::default(), bytes: 0, spill: None }
    }

    #[inline]
    fn count(&mut self, value: &[u8], times: i64) {
        match self.table.get_mut(value) {
            Some(count) => *count += times,
            None => {
                self.table.insert(Key::from_slice(value), times);
                self.bytes += ENTRY_BYTES + value.len() as u64;
            }
        }
    }

    fn spill_table(&mut self) -> Result<()> {
        let mut parts: Vec<Writer> = (0..PARTS).map(|_| Writer::default()).collect();
        for (value, count) in self.table.drain() {
            let part = &mut parts[xxhash_rust::xxh3::xxh3_64(&value) as usize % PARTS];
            part.bytes(&value);
            part.number(count as u64);
        }
        self.bytes = 0;
        let spill = match &mut self.spill {
            Some(spill) => spill,
            None => self.spill.insert(Spill { file: spill_file()?, written: 0, parts: vec![vec![]; PARTS] }),
        };
        for (Writer(bytes), places) in parts.into_iter().zip(&mut spill.parts) {
            spill.file.write_all(&bytes).map_err(spill_failure)?;
            places.push(spill.written..spill.written + bytes.len() as u64);
            spill.written += bytes.len() as u64;
        }
        Ok(())
    }

    fn load(&mut self, file: &File, place: &Range<u64>) -> Result<()> {
        let mut bytes = vec![0; (place.end - place.start) as usize];
        read_exact_at(file, &mut bytes, place.start).map_err(spill_failure)?;
        let mut entries = Reader(&bytes);
        while !entries.0.is_empty() {
            self.count(entries.bytes()?, entries.number()? as i64);
        }
        Ok(())
    }

    /// Empties the table into the entries that may be among the top ones.
    fn offer_table(&mut self, best: &mut Vec<Entry>) -> Result<()> {
        best.extend(self.table.drain().filter(|&(_, count)| count >= self.min_count));
        if best.len() / 2 > self.top {
            *best = self.ranked(std::mem::take(best));
        }
        check_gathered_bytes("the vocabulary", (best.len() * size_of::<Entry>()) as f64)
            .map_err(|error| error.with_help("keep only the common values, with `top=` or `min_count=`"))
    }

    /// The top entries, the commonest first, and equal counts in order of value.
    fn ranked(&self, mut entries: Vec<Entry>) -> Vec<Entry> {
        if self.top < entries.len() {
            let (_, &mut (_, least), _) = entries.select_nth_unstable_by_key(self.top, |&(_, count)| Reverse(count));
            entries.retain(|&(_, count)| count >= least);
        }
        let values = self.values_of(&entries);
        let places = order_keys(&if self.dtype == DType::Bool { values.cast(DType::UInt8) } else { values });
        let mut placed: Vec<_> = places.into_iter().zip(entries).collect();
        placed.sort_unstable_by_key(|&(place, (_, count))| (Reverse(count), place));
        placed.into_iter().take(self.top).map(|(_, entry)| entry).collect()
    }

    fn values_of(&self, entries: &[Entry]) -> Dense {
        let keys = entries.iter().map(|(key, _)| key);
        match self.dtype {
            DType::String => keys.collect::<StringsBuilder>().into_vector(),
            dtype => Dense::from_buffer(dtype, &[entries.len()], keys.flatten().copied().collect::<Vec<u8>>().into()),
        }
    }
}

impl Summary for Counts {
    fn add(&mut self, values: &Dense) -> Result<()> {
        ensure!(values.dtype() == self.dtype, "cannot count {} values with {} ones", values.dtype(), self.dtype; "pick one field with `map`");
        values.for_each_key(|value| self.count(value, 1));
        if self.bytes > self.budget { self.spill_table() } else { Ok(()) }
    }

    fn finish(&mut self) -> Result<Vec<Dense>> {
        let mut best = Vec::new();
        if self.spill.is_some() {
            self.spill_table()?;
            self.table.shrink_to_fit();
        }
        if let Some(Spill { file, parts, .. }) = self.spill.take() {
            for places in parts {
                interrupt::check()?;
                places.iter().try_for_each(|place| self.load(&file, place))?;
                self.offer_table(&mut best)?;
            }
        }
        self.offer_table(&mut best)?;
        self.table.shrink_to_fit();
        let best = self.ranked(best);
        Ok(vec![self.values_of(&best), Dense::vector(best.iter().map(|&(_, count)| count).collect())])
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::tensor::mix;

    #[test]
    fn a_spill_changes_nothing() {
        let values: Vec<_> = (0..5000).map(|at| (mix(1, at) % 60 * (mix(2, at) % 40)) as i64 - 99).collect();
        let counted = |top, budget| {
            let mut counts = Counts::new(DType::Int64, top, 2, budget);
            values.chunks(70).for_each(|chunk| counts.add(&Dense::vector(chunk.to_vec())).unwrap());
            (counts.spill.is_some(), counts.finish().unwrap())
        };
        for top in [0, 25, usize::MAX] {
            let (whole, spilled) = (counted(top, u64::MAX), counted(top, 9000));
            assert!(!whole.0 && spilled.0 && whole.1 == spilled.1);
        }
    }
}
