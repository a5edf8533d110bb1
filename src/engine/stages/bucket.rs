//! `bucket_by_sequence_length`.

use std::sync::Arc;

use super::keyed::{check_integer, integers, keyed, split_keys};
use super::{Collate, collate};
use crate::engine::{Callback, Chunk, Dataset, Feed, Feeder, Pipelined, Reader, Size, Stage, Step};
use crate::error::{Result, fault};

pub struct Bucket {
    /// The lengths in it are below this; none for the last bucket.
    pub boundary: Option<i64>,
    pub batch_size: usize,
    /// None if no element may fall in it.
    pub collate: Option<Arc<dyn Collate>>,
}

pub fn bucket(input: &Dataset, length: &Callback, buckets: Vec<Bucket>, drop_remainder: bool) -> Result<Stage> {
    check_integer(length)?;
    let mut specs = buckets.iter().filter_map(|bucket| {
        Some(bucket.collate.as_ref()?.spec(input.spec(), drop_remainder.then_some(bucket.batch_size)))
    });
    let first =
        specs.next().unwrap_or_else(|| Err(fault!("there is no bucket to pad to"; "give at least one boundary")))?;
    let spec = specs.try_fold(first, |joined, spec| joined.join(&spec?))?;
    let size = if input.size == Size::Endless { Size::Endless } else { Size::Unknown };
    let buckets: Arc<[Bucket]> = buckets.into();
    Ok(Stage::over(&keyed(input, length), spec, size, move |input, context| {
        let waiting = buckets.iter().map(|_| Waiting::default()).collect();
        Pipelined::new(Bucketer { input, buckets: buckets.clone(), waiting, drop_remainder }, context)
    }))
}

/// The elements of a batch that isn't full yet.
#[derive(Default)]
struct Waiting {
    parts: Vec<Chunk>,
    rows: usize,
}

struct Bucketer {
    input: Reader,
    buckets: Arc<[Bucket]>,
    waiting: Vec<Waiting>,
    drop_remainder: bool,
}

impl Bucketer {
    /// Deals out the elements, and gives the batches that they fill, in order, each with its bucket.
    fn deal(&mut self, pairs: &Chunk) -> Result<Vec<Result<(usize, Waiting)>>> {
        let ((elements, lengths), first) = (split_keys(pairs), self.input.position() - pairs.len() as u64);
        let (mut picks, mut full) = (vec![Vec::new(); self.buckets.len()], Vec::new());
        for (row, &length) in integers(&lengths, "bucket_by_sequence_length")?.values::<i64>().iter().enumerate() {
            let number =
                self.buckets.partition_point(|bucket| bucket.boundary.is_some_and(|boundary| boundary <= length));
            if self.buckets[number].collate.is_none() {
                full.push(Err(fault!(
                    "element {} has length {length}, so there is no boundary to pad it to", first + row as u64;
                    "add a larger boundary, or filter out long elements"
                )));
                continue;
            }
            picks[number].push(row);
            self.waiting[number].rows += 1;
            if self.waiting[number].rows == self.buckets[number].batch_size {
                self.waiting[number].parts.push(elements.pick(std::mem::take(&mut picks[number])));
                full.push(Ok((number, std::mem::take(&mut self.waiting[number]))));
            }
        }
        for (waiting, rows) in self.waiting.iter_mut().zip(picks).filter(|(_, rows)| !rows.is_empty()) {
            waiting.parts.push(elements.pick(rows).unpinned());
        }
        Ok(full)
    }
}

impl Feeder for Bucketer {
    fn feed(&mut self, _: usize, demand: u64) -> Result<Feed> {
        // A batch needs at least as many elements as the fullest bucket lacks.
        let lacking = self.buckets.iter().zip(&self.waiting).map(|(bucket, waiting)| bucket.batch_size - waiting.rows);
        let batches = match self.input.next(demand.saturating_mul(lacking.min().unwrap_or(1) as u64))? {
            Step::Rows(pairs) => self.deal(&pairs)?,
            Step::Again => return Ok(Feed::Again),
            Step::End if self.drop_remainder || self.waiting.is_empty() => return Ok(Feed::End),
            Step::End => self.waiting.drain(..).enumerate().filter(|(_, waiting)| waiting.rows > 0).map(Ok).collect(),
        };
        if batches.is_empty() {
            return Ok(Feed::Again);
        }
        let buckets = self.buckets.clone();
        Ok(Feed::job(batches.len(), move || {
            let pieces = batches.into_iter().map(|batch| {
                let (number, Waiting { parts, rows }) = batch?;
                let way = buckets[number].collate.as_deref().expect("a bucket that takes elements");
                let note = format!("counting from the start of a batch of bucket {number}");
                collate(way, &parts, rows, 0).remove(0).map_err(|error| error.with_note(note))
            });
            pieces.collect()
        }))
    }
}
