//! What the chunk kernels for rows of varying length share: a view of any column as ranges, and the way back.

use std::ops::Range;

use crate::error::Result;
use crate::tensor::lift::MOST_CHUNK_VALUES;
use crate::tensor::{Column, Dense, DenseBuilder, MultiOp, Ragged, Tensor};

/// The dense rows of a column, each as a range along the first axis of one tensor. Nothing is copied.
pub struct Spans<'a> {
    pub values: Dense,
    bounds: Bounds<'a>,
}

enum Bounds<'a> {
    Whole(usize),
    Every(usize),
    Splits(&'a [i64]),
}

impl<'a> Spans<'a> {
    /// None unless the rows are dense, have an axis and are stored together.
    pub fn of(column: &'a Column) -> Option<Spans<'a>> {
        let (values, bounds) = match column {
            Column::Constant(Tensor::Dense(dense), _) => (dense.clone(), Bounds::Whole(*dense.shape().first()?)),
            Column::Stacked(dense) => {
                let length = *dense.shape().get(1)?;
                (dense.with_leading(2, &[dense.shape()[0] * length]), Bounds::Every(length))
            }
            Column::Jagged(ragged) => (ragged.values().as_dense()?.clone(), Bounds::Splits(ragged.splits())),
            _ => return None,
        };
        // Rows with no values can be longer than memory, and these kernels walk them.
        (values.row_size() > 0).then_some(Spans { values, bounds })
    }

    #[inline]
    pub fn span(&self, row: usize) -> Range<usize> {
        match self.bounds {
            Bounds::Whole(length) => 0..length,
            Bounds::Every(length) => row * length..(row + 1) * length,
            Bounds::Splits(splits) => splits[row] as usize..splits[row + 1] as usize,
        }
    }

    /// Appends a range of the first axis of the values to `builder`.
    #[inline]
    pub fn copy(&self, span: Range<usize>, builder: &mut DenseBuilder) {
        let width = self.values.row_size();
        builder.extend(&self.values, span.start * width..span.end * width);
    }

    /// Rows of these lengths, end to end, each appended by `write`. None if that is too much for one chunk.
    pub fn build(&self, lengths: &[usize], mut write: impl FnMut(usize, &mut DenseBuilder)) -> Option<Dense> {
        let total = chunk_total(lengths, self.values.row_size())?;
        let mut builder = DenseBuilder::with_capacity(self.values.dtype(), total * self.values.row_size());
        (0..lengths.len()).for_each(|row| write(row, &mut builder));
        Some(builder.finish(&[&[total], &self.values.shape()[1..]].concat()))
    }
}

pub fn is_jagged(column: &Column) -> bool {
    matches!(column, Column::Jagged(_))
}

/// The integers of all rows, end to end, if each row has as many.
pub fn all_ints(column: &Column) -> Option<Vec<i64>> {
    Some(column.stacked()?.ints().into_owned())
}

/// The sum of `lengths`, unless so many slices of `width` values are too much for one chunk.
pub fn chunk_total(lengths: &[usize], width: usize) -> Option<usize> {
    let total = lengths.iter().try_fold(0usize, |total, &length| total.checked_add(length))?;
    (total.checked_mul(width.max(1))? <= MOST_CHUNK_VALUES).then_some(total)
}

/// The column made by cutting `values` along its first axis. There must be a first length.
pub fn cut(values: Dense, lengths: &[usize]) -> Column {
    if lengths.iter().all(|&length| length == lengths[0]) {
        return Column::Stacked(values.with_leading(1, &[lengths.len(), lengths[0]]));
    }
    Column::Jagged(Ragged::from_lengths(lengths.iter().copied(), values))
}

/// Runs `op` once on the rows of a jagged first input laid end to end, if the other inputs are constant.
/// Right only where it treats each slice of the first axis by itself.
pub fn on_joined_rows(op: &impl MultiOp, inputs: &[Column]) -> Result<Option<Column>> {
    let [Column::Jagged(ragged), others @ ..] = inputs else { return Ok(None) };
    if !others.iter().all(|other| matches!(other, Column::Constant(..))) {
        return Ok(None);
    }
    let joined: Vec<_> = [ragged.values().clone()].into_iter().chain(others.iter().map(|other| other.row(0))).collect();
    Ok(Some(Column::Jagged(ragged.with_values(op.apply(&joined)?.remove(0)))))
}

#[cfg(test)]
mod tests;
