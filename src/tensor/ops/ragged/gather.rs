//! `gather` and `gather_nd` where the params, the indices or both are ragged.

use super::axes::{Axis, axes_of, spec_of};
use super::rows::{expanded, merged, only_row, repeated, require_same_lengths, rows_of, take, under};
use crate::error::{Error, Result, bail, ensure};
use crate::tensor::ops::gather::{Gather, batch_shape, picks_for};
use crate::tensor::ops::index::position;
use crate::tensor::ops::scatter::GatherNd;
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

impl RaggedOp for GatherNd {
    fn ragged_spec(&self, inputs: &[Operand]) -> Result<TensorSpec> {
        inputs[1].require_indices("indices")?;
        ensure!(self.batch_dims == 0, "`gather_nd` of ragged tensors takes no `batch_dims`"; "use `gather`, which does");
        let (params, indices) = (axes_of(&inputs[0])?, axes_of(&inputs[1])?);
        let Some((&Axis::Uniform(depth), outer)) = indices.split_last() else {
            bail!("the indices in {} may differ in length", inputs[1].spec; "give them a last axis of one size, as `ragged.constant` does with `ragged_rank=1`")
        };
        let depth = depth.ok_or_else(|| Error::not_known_yet("the length of an index varies"))?;
        ensure!((1..=params.len()).contains(&depth), "an index into {} can't have {depth} coordinates", inputs[0].spec; "give at most one for each axis");
        let mut axes = [outer, &params[depth..]].concat();
        axes.first_mut().into_iter().for_each(|first| *first = first.alone());
        Ok(spec_of(inputs[0].dtype, &axes))
    }

    fn run_ragged(&self, job: &Job) -> Result<Tensor> {
        let (indices, mut values) = (&job.inputs[1], job.inputs[0].clone());
        let (coordinates, shape) = (indices.flat_values().ints(), indices.flat_values().shape());
        let depth = shape[shape.len() - 1];
        let along = |axis: usize| coordinates.iter().skip(axis).step_by(depth);
        let mut picks = along(0).map(|&at| position(at, values.rows(), false)).collect::<Result<Vec<_>>>()?;
        for axis in 1..depth {
            let rows = rows_of(&values);
            for (pick, &at) in picks.iter_mut().zip(along(axis)) {
                let span = rows.span(*pick..*pick + 1);
                *pick = span.start + position(at, span.len(), false)?;
            }
            values = rows.values().clone();
        }
        let (picked, indices) = (take(&values, &picks)?, expanded(indices, 0)?);
        Ok(only_row(&under(&indices, indices.rank() - 2, |_| Ok(picked))?))
    }

    fn takes_chunks(&self) -> bool {
        false
    }
}
