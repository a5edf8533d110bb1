//! How often each value occurs, exactly. A table that outgrows its budget goes to a file in parts, by hash, and each
//! part is added up by itself at the end.

use std::cmp::Reverse;
use std::fs::File;
use std::io::Write;
use std::ops::Range;

use smallvec::SmallVec;

use super::Summary;
use crate::error::{Result, ensure};
use crate::formats::columns::{Reader, Writer};
use crate::interrupt;
use crate::limits::check_gathered_bytes;
use crate::storage::cache_folder::{spill_failure, spill_file};
use crate::storage::file::read_exact_at;
use crate::tensor::ops::order::order_keys;
use crate::tensor::{DType, Dense, KeyIndex, StringsBuilder};

const PARTS: usize = if cfg!(test) { 4 } else { 1024 };
/// An index holds fewer than 2^32 keys.
const MOST_BUDGET: u64 = 16 << 30;

type Entry = (SmallVec<[u8; 16]>, i64);

pub struct Counts {
    dtype: DType,
    top: usize,
    min_count: i64,
    budget: u64,
    index: KeyIndex,
    /// By the number of a value.
    counts: Vec<i64>,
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
        let budget = budget.min(MOST_BUDGET);
        Counts { dtype, top, min_count, budget, index: KeyIndex::with_capacity(0), counts: vec![], spill: None }
    }

    /// `times` is asked about each of the `count` values in turn.
    #[inline]
    fn count<'a>(&mut self, count: usize, value: impl Fn(usize) -> &'a [u8], mut times: impl FnMut() -> i64) {
        let (mut numbers, mut end) = (Vec::with_capacity(count), self.counts.len());
        self.index.number_each(count, value, |number| {
            numbers.push(number);
            end = end.max(number + 1);
        });
        // In a loop of their own, the reads of many counts are under way at once.
        self.counts.resize(end, 0);
        numbers.into_iter().for_each(|number| self.counts[number] += times());
    }

    fn take_table(&mut self) -> (Dense, Vec<i64>) {
        let index = std::mem::replace(&mut self.index, KeyIndex::with_capacity(0));
        (index.into_keys().into_vector(), std::mem::take(&mut self.counts))
    }

    fn spill_table(&mut self) -> Result<()> {
        let ((values, counts), mut parts) =
            (self.take_table(), (0..PARTS).map(|_| Writer::default()).collect::<Vec<_>>());
        for (value, count) in values.strings().iter().zip(counts) {
            let part = &mut parts[farmhash2::fingerprint64(value) as usize % PARTS];
            part.bytes(value);
            part.number(count as u64);
        }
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
        let (mut reader, mut entries) = (Reader(&bytes), Vec::new());
        while !reader.0.is_empty() {
            entries.push((reader.bytes()?, reader.number()? as i64));
        }
        let mut counts = entries.iter().map(|&(_, count)| count);
        self.count(entries.len(), |at| entries[at].0, || counts.next().unwrap_or(0));
        Ok(())
    }

    /// Empties the table into the entries that may be among the top ones.
    fn offer_table(&mut self, best: &mut Vec<Entry>) -> Result<()> {
        let (values, counts) = self.take_table();
        let common = values.strings().iter().zip(counts).filter(|&(_, count)| count >= self.min_count);
        best.extend(common.map(|(value, count)| (SmallVec::from_slice(value), count)));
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
        let places = order_keys(&self.values_of(&entries));
        let mut placed: Vec<_> = places.into_iter().zip(entries).collect();
        placed.sort_unstable_by_key(|&(place, (_, count))| (Reverse(count), place));
        placed.into_iter().take(self.top).map(|(_, entry)| entry).collect()
    }

    fn values_of(&self, entries: &[Entry]) -> Dense {
        let keys = entries.iter().map(|(key, _)| key);
        match self.dtype {
            dtype if dtype.is_string() => keys.collect::<StringsBuilder>().into_vector().retyped(dtype),
            dtype => Dense::from_buffer(dtype, &[entries.len()], keys.flatten().copied().collect::<Vec<u8>>().into()),
        }
    }
}

impl Summary for Counts {
    fn add(&mut self, values: &Dense) -> Result<()> {
        ensure!(values.dtype() == self.dtype, "cannot count {} values with {} ones", values.dtype(), self.dtype; "pick one field with `map`");
        let values = values.present();
        if self.dtype.is_string() {
            let strings = values.strings();
            self.count(values.size(), |at| strings.get(at), || 1);
        } else {
            let (numbers, width) = (values.with_one_zero_and_nan(), self.dtype.width());
            let bytes = numbers.bytes();
            self.count(values.size(), |at| &bytes[at * width..][..width], || 1);
        }
        // Growing and spilling each take as much again.
        if 3 * (self.index.byte_size() + size_of_val(&self.counts[..])) as u64 > self.budget {
            self.spill_table()
        } else {
            Ok(())
        }
    }

    fn finish(&mut self) -> Result<Vec<Dense>> {
        let mut best = Vec::new();
        if self.spill.is_some() {
            self.spill_table()?;
        }
        if let Some(Spill { file, parts, .. }) = self.spill.take() {
            for places in parts {
                interrupt::check()?;
                places.iter().try_for_each(|place| self.load(&file, place))?;
                self.offer_table(&mut best)?;
            }
        }
        self.offer_table(&mut best)?;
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
            let (whole, spilled) = (counted(top, u64::MAX), counted(top, 20_000));
            assert!(!whole.0 && spilled.0 && whole.1 == spilled.1);
        }
    }
}
