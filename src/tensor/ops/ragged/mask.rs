//! Masks that keep the rows of what they filter, and ordinary masks on ragged tensors.

use super::axes::{Axis, axes_of, spec_of};
use super::convert::coordinates;
use super::rows::{along, expanded, fitted_to, merged, repeated, require_same_lengths, rows_of, take};
use crate::error::{Result, ensure, fault};
use crate::tensor::ops::choose::Nonzero;
use crate::tensor::ops::gather::picks_for;
use crate::tensor::ops::mask::{BooleanMask, push_set};
use crate::tensor::{
    DType, Data, Handling, Job, Op, Operand, Picks, Ragged, RaggedOp, Tensor, TensorSpec, resolve_axis,
};

/// Inputs: the tensor, and a mask of its first axes. Only the last of those shrinks.
pub struct MaskRows;

impl Op for MaskRows {
    fn picks_rows(&self) -> Option<Picks> {
        Some(Picks::ByMask)
    }

    fn spec(&self, inputs: &[Operand]) -> Result<TensorSpec> {
        let (mut axes, count) = masked_axes(inputs, 0)?;
        axes[count - 1] = Axis::Ragged;
        Ok(spec_of(inputs[0].dtype, &axes))
    }

    fn run(&self, job: &Job) -> Result<Tensor> {
        fitted_to(&masked(&job.inputs[0], &job.inputs[1])?, job.out)
    }

    fn handling(&self) -> Handling {
        Handling::selects(Data::FIRST)
    }
}

impl RaggedOp for BooleanMask {
    fn ragged_spec(&self, inputs: &[Operand]) -> Result<TensorSpec> {
        let axis = resolve_axis(self.axis, inputs[0].shape.dims()?.len())?;
        let (mut axes, count) = masked_axes(inputs, axis)?;
        axes.splice(axis..axis + count, [Axis::Uniform(None)]);
        Ok(spec_of(inputs[0].dtype, &axes))
    }

    fn run_ragged(&self, job: &Job) -> Result<Tensor> {
        let (tensor, mask) = (&job.inputs[0], &job.inputs[1]);
        along(tensor, job.axis(self.axis)?, |rows| {
            let masks = repeated(&expanded(mask, 0)?, std::iter::once(rows.rows()))?;
            merged(&masked(&rows.clone().into(), &masks)?, 1..=mask.rank())
        })
    }
}

impl RaggedOp for Nonzero {
    fn ragged_spec(&self, inputs: &[Operand]) -> Result<TensorSpec> {
        self.spec(&[Operand { spec: TensorSpec::dense(inputs[0].dtype, inputs[0].shape.clone()), ..inputs[0] }])
    }

    fn run_ragged(&self, job: &Job) -> Result<Tensor> {
        let flags = job.inputs[0].flat_values().cast(DType::Bool);
        masked(&coordinates(&job.inputs[0])?.into(), &flags.view(0, &[flags.size()]).into())
    }

    fn takes_chunks(&self) -> bool {
        false
    }
}

/// The axes of the tensor, and how many of them the mask covers from `axis` on.
fn masked_axes(inputs: &[Operand], axis: usize) -> Result<(Vec<Axis>, usize)> {
    inputs[1].require("mask", "bool", |dtype| dtype == DType::Bool)?;
    let (axes, mask) = (axes_of(&inputs[0])?, axes_of(&inputs[1])?);
    ensure!(!mask.is_empty(), "the mask is a scalar"; "give it a flag for each row, or choose with `if`");
    let agree = |own: &&[Axis]| own.iter().zip(&mask).all(|(own, &mask)| own.shared_with(mask).is_some());
    axes.get(axis..axis + mask.len()).filter(agree).ok_or_else(|| {
        fault!("the mask {} doesn't fit {} at axis {axis}", inputs[1].spec, inputs[0].spec; "give it a flag for each row, or for each value")
    })?;
    Ok((axes, mask.len()))
}

fn masked(tensor: &Tensor, mask: &Tensor) -> Result<Tensor> {
    if mask.rank() == 1 {
        let mut picks = picks_for(mask.rows())?;
        push_set(mask.flat_values().bytes(), 0, &mut picks);
        return take(tensor, &picks);
    }
    let (rows, flags) = (rows_of(tensor), rows_of(mask));
    require_same_lengths(&rows, &flags, "match the tensor with its mask")?;
    let values = masked(rows.values(), flags.values())?;
    if mask.rank() > 2 {
        return Ok(rows.with_values(values).into());
    }
    let flags = mask.flat_values().bytes();
    let kept = rows.ranges().map(|row| flags[row].iter().map(|&flag| usize::from(flag)).sum());
    Ok(Ragged::from_lengths(kept, values).into())
}
