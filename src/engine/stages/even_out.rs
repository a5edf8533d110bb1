//! Cuts a pass's last batches into smaller ones, so that every rank gets the same number and no row is lost.

use std::cmp::Reverse;
use std::collections::VecDeque;
use std::ops::Range;

use super::map;
use crate::engine::{Cursor, Reader, Step, Stream, ready};
use crate::error::Result;
use crate::limits::with_stack;
use crate::plan::{Batched, Chunk, Dataset, Item, Node, Phases, Size, Stage};
use crate::tensor::{Column, Tensor};

/// `dataset` with a multiple of the ranks for its size, as far as its batches can be divided. They are cut before any `map`
/// sees them, since a function may move the rows off the first axis.
pub fn even_out(dataset: &Dataset, phases: &Phases) -> Dataset {
    match (dataset.batched, &dataset.node) {
        (Batched::Mapped, Node::Map(function)) => {
            let input = with_stack(|| even_out(&dataset.inputs[0], phases));
            Dataset::new(dataset.site(), map(&input, function.clone()))
        }
        (Batched::Divisible, _) if dataset.size != Size::Endless => {
            Stage::over(dataset, Node::EvenOut(phases.clone())).into()
        }
        _ => dataset.clone(),
    }
}

pub fn open(input: Reader, phases: &Phases) -> Box<dyn Stream> {
    EvenOut { input, phases: phases.clone(), given: 0, tail: None, batch: None }.boxed()
}

struct EvenOut {
    input: Reader,
    phases: Phases,
    given: u64,
    /// All that is left to give, once a short last round is in sight.
    tail: Option<VecDeque<Piece>>,
    /// The batch that the last piece was cut from.
    batch: Option<Chunk>,
}

#[derive(Debug, PartialEq)]
struct Piece {
    /// The batch's position in the input.
    batch: u64,
    /// None for the whole batch.
    rows: Option<Range<usize>>,
}

/// Into how many pieces each of the last batches is cut. The round before the last is touched only if the last has
/// fewer rows than there are ranks.
fn piece_counts(sizes: &[usize], ranks: usize) -> Vec<usize> {
    let last_round = sizes.len() / ranks * ranks;
    let mut counts = vec![1; sizes.len()];
    for _ in sizes.len()..sizes.len().next_multiple_of(ranks) {
        let divisible = (0..sizes.len()).filter(|&batch| counts[batch] < sizes[batch]);
        let largest =
            divisible.min_by_key(|&batch| (batch < last_round, Reverse(sizes[batch].div_ceil(counts[batch]))));
        let Some(largest) = largest else { break };
        counts[largest] += 1;
    }
    counts
}

fn pieces(first: u64, sizes: &[usize], ranks: usize) -> VecDeque<Piece> {
    let mut pieces = VecDeque::new();
    for ((batch, &size), count) in (first..).zip(sizes).zip(piece_counts(sizes, ranks)) {
        let start = |piece: usize| (size * piece).div_ceil(count);
        let rows = |piece: usize| (count > 1).then(|| start(piece)..start(piece + 1));
        pieces.extend((0..count).map(|piece| Piece { batch, rows: rows(piece) }));
    }
    pieces
}

fn rows_of(batch: &Chunk, rows: Range<usize>) -> Result<Chunk> {
    let cut = |tensor: &Tensor| match tensor {
        Tensor::Sparse(_) => Ok(Column::slices(tensor).slice(rows.clone()).batches(rows.len(), 0)?.row(0)),
        _ => Ok(tensor.slice(rows.clone())),
    };
    let element = batch.element(0).try_map(|item| match item {
        Item::Tensor(tensor) => cut(tensor).map(Item::Tensor),
        Item::Dataset(_) => Ok::<_, crate::error::Error>(item.clone()),
    });
    let of_each_row = batch.origin().and_then(|origin| origin.ungrouped(&[batch.element(0).batch_rows()?]));
    let origin =
        of_each_row.map(|origin| origin.narrowed(|all| all.slice(rows.clone())).grouped([rows.len()].into_iter()));
    Ok(Chunk::from_elements(&[element?])?.coming_from(origin))
}

impl EvenOut {
    /// At the start of each round, looks for the end. Gives how many elements the round still has.
    fn look_ahead(&mut self) -> Result<u64> {
        let (given, phase) = (self.given, self.phases.at_position(self.given));
        // Other ranks need other cuts, which is possible while no piece of a batch has gone out.
        let is_uncut = |piece: &Piece| piece.batch == given && piece.rows.as_ref().is_none_or(|rows| rows.start == 0);
        if given == phase.position && self.tail.take_if(|tail| tail.front().is_some_and(is_uncut)).is_some() {
            self.input.skip(given - self.input.position())?;
        }
        let into_round = (given - phase.position) % phase.ranks;
        let was_shorter = self.phases.all().iter().any(|later| later.is_extension && later.position > given);
        if self.tail.is_none() && into_round == 0 && !was_shorter {
            let two_rounds = phase.ranks.saturating_mul(2);
            let left = self.input.count_left(two_rounds)?;
            if left < two_rounds && !left.is_multiple_of(phase.ranks) {
                self.tail = Some(pieces(given, &self.input.batch_sizes_left(left)?, phase.ranks as usize));
            }
        }
        let in_phase =
            self.phases.all().iter().find(|next| next.position > given).map_or(u64::MAX, |next| next.position - given);
        Ok(if phase.ranks == 1 { in_phase } else { in_phase.min(phase.ranks - into_round) })
    }
}

impl Stream for EvenOut {
    fn next(&mut self, demand: u64) -> Result<Step> {
        let in_round = self.look_ahead()?;
        let Some(tail) = &mut self.tail else {
            let chunk = ready!(self.input.next(demand.min(in_round))?);
            self.given += chunk.len() as u64;
            return Ok(Step::Rows(chunk));
        };
        let Some(piece) = tail.pop_front() else {
            // No element is left, but there may be an error.
            self.input.skip(u64::MAX - self.input.position())?;
            return Ok(Step::End);
        };
        self.given += 1;
        if let Some(between) = piece.batch.checked_sub(self.input.position()) {
            self.input.skip(between)?;
            self.batch = self.input.next_chunk(1)?;
        }
        match (&self.batch, piece.rows) {
            (None, _) => Ok(Step::End),
            (Some(batch), None) => Ok(Step::Rows(batch.clone())),
            (Some(batch), Some(rows)) => rows_of(batch, rows).map(Step::Rows),
        }
    }

    fn skip(&mut self, count: u64) -> Result<Option<u64>> {
        let mut left = count;
        while left > 0 {
            let in_round = self.look_ahead()?;
            let skipped = match &mut self.tail {
                Some(tail) => tail.drain(..left.min(in_round).min(tail.len() as u64) as usize).len() as u64,
                None => self.input.skip(left.min(in_round))?,
            };
            if skipped == 0 {
                break;
            }
            (left, self.given) = (left - skipped, self.given + skipped);
        }
        Ok(Some(count - left))
    }

    fn cursor(&mut self) -> Option<Cursor> {
        self.tail.is_none().then(|| self.input.as_cursor())
    }

    fn restore(&mut self, cursor: &Cursor) -> Result<()> {
        self.input.restore_cursor(cursor).map(|()| self.given = self.input.position())
    }
}

#[cfg(test)]
mod tests {
    use super::piece_counts;

    #[test]
    fn the_last_round_is_cut_first_and_evenly() {
        assert_eq!(piece_counts(&[16, 16, 16, 16, 16, 4], 4), [1, 1, 1, 1, 3, 1]);
        assert_eq!(piece_counts(&[16, 16, 16, 16, 2], 4), [2, 2, 1, 1, 2]);
        assert_eq!(piece_counts(&[3], 4), [3]);
    }
}
