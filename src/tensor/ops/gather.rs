//! Picking slices of a tensor by a tensor of indices.

use std::ops::Range;

use super::index::position;
use super::spans::{Spans, chunk_total, is_jagged, on_joined_rows};
use crate::error::{Result, ensure};
use crate::tensor::{
    Batching, Column, DType, Data, Dense, Dim, Handling, Job, Op, Operand, Picks, Ragged, RaggedOp, Shape, Tensor,
    TensorSpec, resolve_axis,
};
use crate::wording::plural;

/// Inputs: params and indices.
pub struct Gather {
    pub axis: i64,
    pub batch_dims: i64,
    pub negative_from_end: bool,
}

impl Gather {
    /// The number of batch axes, and the axis to pick from.
    pub(super) fn axes(&self, params_rank: usize, indices_rank: usize) -> Result<(usize, usize)> {
        let (axis, most) = (resolve_axis(self.axis, params_rank)?, indices_rank as i64);
        ensure!(
            (-most..=most).contains(&self.batch_dims),
            "`batch_dims` is {}, but `indices` has {}", self.batch_dims, plural(indices_rank, "axis");
            "use a number from 0 to {most}"
        );
        let batch = (self.batch_dims + if self.batch_dims < 0 { most } else { 0 }) as usize;
        ensure!(batch <= axis, "axis {axis} is one of the {}", plural(batch, "batch dimension"); "use an axis of {batch} or more");
        Ok((batch, axis))
    }

    /// Appends where each index lies, in an axis that begins at `start`.
    #[inline]
    pub(super) fn locate(&self, indices: &[i64], start: usize, size: usize, picks: &mut Vec<usize>) -> Result<()> {
        for &index in indices {
            picks.push(start + position(index, size, self.negative_from_end)?);
        }
        Ok(())
    }
}

impl Op for Gather {
    fn picks_rows(&self) -> Option<Picks> {
        (self.axis == 0).then_some(Picks::ByPosition)
    }

    fn spec(&self, inputs: &[Operand]) -> Result<TensorSpec> {
        inputs[1].require_indices("indices")?;
        let (params, indices) = (inputs[0].dense_dims()?, inputs[1].dense_dims()?);
        let (batch, axis) = self.axes(params.len(), indices.len())?;
        let shared = batch_shape(inputs, batch)?;
        Ok(inputs[0].with_shape([&shared, &params[batch..axis], &indices[batch..], &params[axis + 1..]].concat()))
    }

    fn run(&self, job: &Job) -> Result<Tensor> {
        let (params, indices, lead) = (job.dense(0), job.dense(1), job.lead_of(0));
        let (batch, axis) = self.axes(params.rank() - lead, indices.rank() - job.lead_of(1))?;
        let (sizes, shape) = (&params.shape()[lead..], job.shape());
        let (outer, size): (usize, _) = (sizes[batch..axis].iter().product(), sizes[axis]);
        let groups: usize = shape[..job.lead + batch].iter().product();
        let blocks: usize = params.shape()[..lead + axis].iter().product();
        let (count, indices) = (indices.shape()[job.lead_of(1) + batch..].iter().product(), indices.ints());
        let mut picks = picks_for(groups * outer * count)?;
        if blocks == 1 && groups * count == indices.len() {
            self.locate(&indices, 0, size, &mut picks)?;
        } else {
            // An input that lacks the extra axis starts over for each element.
            let mut block = (0..blocks).cycle();
            for group in indices.chunks_exact(count).cycle().take(groups) {
                for block in block.by_ref().take(outer) {
                    self.locate(group, block * size, size, &mut picks)?;
                }
            }
        }
        Ok(params.with_leading(lead + axis + 1, &[blocks * size]).take(&picks).reshaped(&shape).into())
    }

    fn batching(&self, _: &[bool]) -> Batching {
        Batching::Leading
    }

    fn run_columns(&self, inputs: &[Column], _: &TensorSpec) -> Result<Option<Column>> {
        let (Some(params), true) = (Spans::of(&inputs[0]), inputs.iter().any(is_jagged)) else { return Ok(None) };
        if self.batch_dims != 0 {
            return Ok(None);
        }
        if resolve_axis(self.axis, params.values.rank())? > 0 {
            return on_joined_rows(self, inputs);
        }
        // Indices of one shape become rows of one slice each, which takes scalars too.
        let singly = |dense: Dense| Ragged::from_lengths(std::iter::repeat_n(1, dense.shape()[0]), dense);
        let Some(indices) = inputs[1].stacked().map(singly).or_else(|| inputs[1].jagged()) else { return Ok(None) };
        let flat = indices.values().flat_values();
        let Some(total) = chunk_total(&[flat.size()], params.values.row_size()) else { return Ok(None) };
        let (numbers, width, mut picks) = (flat.ints(), flat.row_size(), Vec::with_capacity(total));
        for (row, range) in indices.ranges().enumerate() {
            let span = params.span(row);
            self.locate(&numbers[range.start * width..range.end * width], span.start, span.len(), &mut picks)?;
        }
        let picked = params.values.take(&picks).with_leading(1, flat.shape());
        Ok(Some(if is_jagged(&inputs[1]) {
            Column::Jagged(indices.with_values(picked))
        } else {
            Column::Stacked(picked)
        }))
    }

    fn on_ragged(&self) -> Option<&dyn RaggedOp> {
        Some(self)
    }

    fn handling(&self) -> Handling {
        Handling::selects(Data::FIRST)
    }
}

/// Room for so many positions, which can need more memory than the values that they pick.
pub fn picks_for(count: usize) -> Result<Vec<usize>> {
    TensorSpec::dense(DType::Int64, [Some(count)]).check_limits()?;
    Ok(Vec::with_capacity(count))
}

/// The first `batch` sizes, which params and indices must share.
pub fn batch_shape(inputs: &[Operand], batch: usize) -> Result<Vec<Dim>> {
    let (params, indices) = (&inputs[0].shape.dims()?[..batch], &inputs[1].shape.dims()?[..batch]);
    ensure!(
        Shape::from(params).agrees_with(&indices.into()),
        "`params` is {} and `indices` is {}, so their batch dimensions differ", inputs[0].spec, inputs[1].spec;
        "give both the same first {}", plural(batch, "size")
    );
    Ok(params.iter().zip(indices).map(|(a, b)| a.or(*b)).collect())
}

/// Merges some neighbouring axes into one, and keeps the given positions of it, which must be in bounds.
pub fn take_along(dense: &Dense, axes: Range<usize>, positions: &[usize]) -> Result<Dense> {
    let sizes = dense.shape();
    let shape = [&sizes[..axes.start], &[positions.len()], &sizes[axes.end..]].concat();
    if shape.contains(&0) {
        return Ok(Dense::zeros(dense.dtype(), &shape));
    }
    let (outer, size): (usize, usize) = (sizes[..axes.start].iter().product(), sizes[axes.clone()].iter().product());
    let slices = dense.with_leading(axes.end, &[outer * size]);
    if outer == 1 {
        return Ok(slices.take(positions).reshaped(&shape));
    }
    let mut picks = picks_for(outer * positions.len())?;
    (0..outer).for_each(|block| picks.extend(positions.iter().map(|position| block * size + position)));
    Ok(slices.take(&picks).reshaped(&shape))
}
