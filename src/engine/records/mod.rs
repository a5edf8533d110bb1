//! Elements on a disk that can be fetched by number: for whole shuffles, quick resumes, and ranks that read only their own.

mod frames;
mod index;

pub use frames::{FrameWriter, Frames};
pub use index::Indexed;

use crate::plan::{Chunk, Pieces};
use crate::tensor::Run;

pub trait Records: Send + Sync {
    fn count(&self) -> u64;

    /// The elements of these numbers, in this order.
    fn fetch(&self, numbers: &[u64]) -> Pieces;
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
