//! Elements on a disk that can be fetched by number: for whole shuffles, quick resumes, and ranks that read only their own.

mod frames;
mod index;
mod spill;

pub use frames::{FrameWriter, Frames};
pub use index::Indexed;
pub use spill::Spill;

use std::ops::Range;
use std::sync::Arc;

use super::{Context, Feed, Feeder, Pipelined, Stream};
use crate::error::Result;
use crate::formats::source::Numbered;
use crate::plan::{Chunk, Lane, NumberedIds, Pieces};
use crate::tensor::{Column, Run, Tree};

pub trait Records: Send + Sync {
    fn count(&self) -> u64;

    /// The elements of these numbers, in this order.
    fn fetch(&self, numbers: &[u64]) -> Pieces;

    /// Some consecutive elements, and at least one.
    fn fetch_run(&self, numbers: Range<u64>) -> Pieces {
        self.fetch(&numbers.collect::<Vec<_>>())
    }
}

struct OfSource {
    source: Arc<dyn Numbered>,
    ids: NumberedIds,
}

pub fn of_source(source: &Arc<dyn Numbered>) -> Arc<dyn Records> {
    Arc::new(OfSource { source: source.clone(), ids: NumberedIds::new(source) })
}

impl Records for OfSource {
    fn count(&self) -> u64 {
        self.source.count()
    }

    fn fetch(&self, numbers: &[u64]) -> Pieces {
        let chunk = |columns: Tree<Column>| {
            let lanes = columns.map(|column| Lane::Tensors(column.clone()));
            Chunk::with_origin(lanes, numbers.len(), Some(self.ids.origin(numbers)))
        };
        match self.source.rows(numbers) {
            Err(_) if numbers.len() > 1 => numbers.chunks(1).flat_map(|one| self.fetch(one)).collect(),
            columns => vec![columns.map(chunk)],
        }
    }
}

pub fn in_order(records: Arc<dyn Records>, left: Range<u64>, context: &Context) -> Box<dyn Stream> {
    Pipelined::new(InOrder { records, left }, context).starting_at(16).boxed()
}

struct InOrder {
    records: Arc<dyn Records>,
    left: Range<u64>,
}

impl Feeder for InOrder {
    fn feed(&mut self, rows: usize, _: u64) -> Result<Feed> {
        let (records, numbers) =
            (self.records.clone(), self.left.start..self.left.end.min(self.left.start + rows as u64));
        self.left.start = numbers.end;
        Ok(if numbers.is_empty() {
            Feed::End
        } else {
            Feed::job((numbers.end - numbers.start) as usize, move || records.fetch_run(numbers))
        })
    }

    fn skip(&mut self, count: u64) -> Result<Option<u64>> {
        self.count_left(count).inspect(|skipped| self.left.start += skipped.unwrap_or(0))
    }

    fn count_left(&mut self, most: u64) -> Result<Option<u64>> {
        Ok(Some(most.min(self.left.end - self.left.start)))
    }
}

/// The rows at `places`, each a position among the `sources` and a row there.
fn gathered(sources: &[Chunk], places: impl Iterator<Item = (usize, usize)>) -> Pieces {
    let runs: Vec<_> = places.map(|(source, row)| Run { source, rows: row..row + 1 }).collect();
    // Elements of unknown spec may differ in structure.
    let apart = |_| runs.iter().map(|run| Ok(sources[run.source].slice(run.rows.clone()))).collect();
    Chunk::gather(sources, &runs).map_or_else(apart, |all| vec![Ok(all)])
}

/// The positions in `numbers`, in the order of the numbers there.
fn ascending(numbers: &[u64]) -> Vec<usize> {
    let mut order: Vec<_> = (0..numbers.len()).collect();
    order.sort_unstable_by_key(|&position| numbers[position]);
    order
}
