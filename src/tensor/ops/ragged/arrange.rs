//! Adding, dropping, merging, repeating and reversing the axes of ragged tensors.

use std::iter::repeat_n;
use std::ops::RangeInclusive;

use super::axes::{Axis, axes_of, spec_of};
use super::index::selected;
use super::rows::{along, copy_runs, expanded, merged};
use crate::error::{Result, ensure};
use crate::limits::check_tensor_bytes;
use crate::tensor::ops::arrange::{Reverse, Tile};
use crate::tensor::ops::axes::{ExpandDims, Squeeze, resolve_axes};
use crate::tensor::ops::index::{Selector, Stride};
use crate::tensor::ops::slice::require_one_per_axis;
use crate::tensor::{Data, Handling, Job, Op, Operand, Ragged, RaggedOp, Run, Tensor, TensorSpec, resolve_axis};

/// Makes the axes from `outer` to `inner` one.
pub struct MergeDims {
    pub outer: i64,
    pub inner: i64,
}

impl MergeDims {
    fn axes(&self, rank: usize) -> Result<RangeInclusive<usize>> {
        let (outer, inner) = (resolve_axis(self.outer, rank)?, resolve_axis(self.inner, rank)?);
        ensure!(outer <= inner, "`outer_axis` is {outer}, which comes after `inner_axis`, {inner}"; "swap them");
        Ok(outer..=inner)
    }
}

impl Op for MergeDims {
    fn spec(&self, inputs: &[Operand]) -> Result<TensorSpec> {
        let mut axes = axes_of(&inputs[0])?;
        let range = self.axes(axes.len())?;
        let merged = Axis::merged(&axes[range.clone()]);
        axes.splice(range, [merged]);
        Ok(spec_of(inputs[0].dtype, &axes))
    }

    fn run(&self, job: &Job) -> Result<Tensor> {
        merged(&job.inputs[0], self.axes(job.inputs[0].rank())?)
    }

    fn handling(&self) -> Handling {
        Handling::moves(Data::FIRST)
    }
}

impl RaggedOp for ExpandDims {
    fn ragged_spec(&self, inputs: &[Operand]) -> Result<TensorSpec> {
        let mut axes = axes_of(&inputs[0])?;
        axes.insert(resolve_axis(self.axis, axes.len() + 1)?, Axis::Uniform(Some(1)));
        Ok(spec_of(inputs[0].dtype, &axes))
    }

    fn run_ragged(&self, job: &Job) -> Result<Tensor> {
        expanded(&job.inputs[0], job.lead + resolve_axis(self.axis, job.inputs[0].rank() - job.lead + 1)?)
    }
}

impl RaggedOp for Squeeze {
    fn ragged_spec(&self, inputs: &[Operand]) -> Result<TensorSpec> {
        let (input, axes) = (&inputs[0].spec, axes_of(&inputs[0])?);
        ensure!(!self.0.is_empty(), "cannot tell which axes of {input} to squeeze"; "name them with `axis`");
        let dropped = resolve_axes(&self.0, axes.len())?;
        for &axis in &dropped {
            ensure!(axes[axis].size().is_none_or(|size| size == 1), "cannot squeeze axis {axis} of {input}"; "name an axis of size 1");
        }
        let kept = (0..axes.len()).filter(|axis| !dropped.contains(axis)).map(|axis| axes[axis]);
        Ok(spec_of(input.dtype, &kept.collect::<Vec<_>>()))
    }

    fn run_ragged(&self, job: &Job) -> Result<Tensor> {
        let rank = job.inputs[0].rank() - job.lead;
        let dropped = resolve_axes(&self.0, rank)?;
        (0..rank).rev().filter(|axis| dropped.contains(axis)).try_fold(job.inputs[0].clone(), |tensor, axis| {
            along(&tensor, job.lead + axis, |rows| {
                for (row, length) in rows.lengths().enumerate() {
                    ensure!(length == 1, "cannot squeeze axis {axis}: row {row} has length {length}"; "name an axis of size 1");
                }
                Ok(rows.values().clone())
            })
        })
    }
}

impl RaggedOp for Tile {
    fn ragged_spec(&self, inputs: &[Operand]) -> Result<TensorSpec> {
        let (axes, multiples) = (axes_of(&inputs[0])?, inputs[1].sizes("multiples")?);
        require_one_per_axis("multiples", multiples.len(), &inputs[0])?;
        let tiled = axes.iter().zip(multiples).map(|(&axis, times)| Axis::merged(&[Axis::Uniform(times), axis]));
        Ok(spec_of(inputs[0].dtype, &tiled.collect::<Vec<_>>()))
    }

    fn run_ragged(&self, job: &Job) -> Result<Tensor> {
        let tile = |rows: &Ragged, times: usize| {
            let places = rows.rows().max(rows.values().rows()) as f64;
            check_tensor_bytes(job.out, places * times as f64 * size_of::<Run>() as f64)?;
            let runs: Vec<_> = rows.ranges().flat_map(|rows| repeat_n(Run { source: 0, rows }, times)).collect();
            let lengths = rows.lengths().map(|length| length * times);
            Ok(Ragged::from_lengths(lengths, copy_runs(&[rows.values()], &runs)?).into())
        };
        let multiples = job.dense(1).ints();
        let mut tiled = multiples.iter().enumerate().rev().filter(|(_, times)| **times != 1);
        tiled.try_fold(job.inputs[0].clone(), |tensor, (axis, &times)| {
            along(&tensor, job.lead + axis, |rows| tile(rows, times as usize))
        })
    }
}

impl RaggedOp for Reverse {
    fn ragged_spec(&self, inputs: &[Operand]) -> Result<TensorSpec> {
        self.axes(inputs[0].shape.dims()?.len()).map(|_| inputs[0].spec.clone())
    }

    fn run_ragged(&self, job: &Job) -> Result<Tensor> {
        let rank = job.inputs[0].rank() - job.lead;
        let reversed = self.axes(rank)?;
        let stride = |axis| if reversed.contains(&axis) { Stride::BACKWARDS } else { Stride::ALL };
        selected(job, &(0..rank).map(|axis| Selector::Slice(Some(stride(axis)))).collect::<Vec<_>>())
    }
}
