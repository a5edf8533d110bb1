//! `gather` where the params, the indices or both are ragged.

use super::axes::{axes_of, spec_of};
use super::rows::{expanded, merged, only_row, repeated, require_same_lengths, rows_of, take, under};
use crate::error::Result;
use crate::tensor::ops::gather::{Gather, batch_shape, picks_for};
use crate::tensor::{Job, Operand, Ragged, RaggedOp, Tensor, TensorSpec};

impl RaggedOp for Gather {
    fn ragged_spec(&self, inputs: &[Operand]) -> Result<TensorSpec> {
        inputs[1].require_indices("indices")?;
        let (params, indices) = (axes_of(&inputs[0])?, axes_of(&inputs[1])?);
        let (batch, axis) = self.axes(params.len(), indices.len())?;
        batch_shape(inputs, batch)?;
        let shared: Vec<_> = params.iter().zip(&indices[..batch]).filter_map(|(a, &b)| a.shared_with(b)).collect();
        Ok(spec_of(inputs[0].dtype, &[&shared, &params[batch..axis], &indices[batch..], &params[axis + 1..]].concat()))
    }

    fn run_ragged(&self, job: &Job) -> Result<Tensor> {
        let (params, indices) = (&job.inputs[0], expanded(&job.inputs[1], 0)?);
        let (batch, axis) = self.axes(params.rank() - job.lead, indices.rank() - 1)?;
        match job.lead {
            0 => Ok(only_row(&self.row_by_row(&expanded(params, 0)?, &indices, batch, axis)?)),
            _ => self.row_by_row(params, &repeated(&indices, std::iter::once(params.rows()))?, batch, axis),
        }
    }
}

impl Gather {
    /// Gathers from each row of `params` by the same row of `indices`. `batch` and `axis` are those of a row.
    fn row_by_row(&self, params: &Tensor, indices: &Tensor, batch: usize, axis: usize) -> Result<Tensor> {
        let rows = rows_of(params);
        if axis == 0 {
            return self.pick(&rows, indices);
        }
        let inner = if batch == 0 {
            repeated(indices, rows.lengths())?
        } else {
            let indices = rows_of(indices);
            require_same_lengths(&rows, &indices, "pair the batch dimensions of `params` and `indices`")?;
            indices.values().clone()
        };
        Ok(rows.with_values(self.row_by_row(rows.values(), &inner, batch.saturating_sub(1), axis - 1)?).into())
    }

    fn pick(&self, rows: &Ragged, indices: &Tensor) -> Result<Tensor> {
        let lists = rows_of(&merged(&expanded(indices, 1)?, 1..=indices.rank())?);
        let numbers = lists.values().flat_values().ints();
        let mut picks = picks_for(numbers.len())?;
        for (number, (row, list)) in rows.ranges().zip(lists.ranges()).enumerate() {
            let located = self.locate(&numbers[list], row.start, row.len(), &mut picks);
            located
                .map_err(|error| if rows.rows() > 1 { error.within(format_args!("row {number}")) } else { error })?;
        }
        under(indices, indices.rank() - 1, |_| take(rows.values(), &picks))
    }
}
