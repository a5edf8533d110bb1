//! Reductions of ragged tensors.

use super::axes::{Axis, axes_of, spec_of};
use super::rows::{along, expanded, joined_rows, take, under};
use crate::error::Result;
use crate::tensor::ops::reduce::{Reduce, Reduction};
use crate::tensor::ops::segments::Segments;
use crate::tensor::{DType, Dense, Dims, Job, MultiOp, Operand, Ragged, RaggedOp, Shape, Tensor, TensorSpec};

impl RaggedOp for Reduce {
    fn ragged_spec(&self, inputs: &[Operand]) -> Result<TensorSpec> {
        let (input, axes) = (&inputs[0], axes_of(&inputs[0])?);
        let dtype = self.reduction.dtype_for(input)?;
        let reduced = self.reduced(axes.len())?;
        let kept = axes.iter().enumerate().filter_map(|(position, &axis)| match reduced[position] {
            true => self.keepdims.then_some(Axis::Uniform(Some(1))),
            false if reduced[..position].contains(&false) => Some(axis),
            false => Some(axis.alone()),
        });
        Ok(spec_of(dtype, &kept.collect::<Vec<_>>()))
    }

    fn run_ragged(&self, job: &Job) -> Result<Tensor> {
        let input = job.inputs[0].with_flat_values(job.inputs[0].flat_values().cast(job.out.dtype));
        let reduced = [&[false][..job.lead], &self.reduced(input.rank() - job.lead)?].concat();
        let Some(first) = reduced.iter().position(|&reduced| reduced) else { return Ok(input) };
        let ragged_rank = input.spec().kind.ragged_rank();
        let mut gone = (0..reduced.len()).filter(|&axis| reduced[axis]);
        if first > ragged_rank {
            let dense = Reduce { axes: Some(gone.map(|axis| (axis - ragged_rank) as i64).collect()), ..*self };
            return under(&input, ragged_rank, |flat| Ok(dense.apply(std::slice::from_ref(flat))?.remove(0)));
        }
        let result = along(&input, first, |rows| self.of_rows(rows, &reduced[first + 1..]))?;
        if self.keepdims { gone.try_fold(result, |result, axis| expanded(&result, axis)) } else { Ok(result) }
    }
}

impl Reduce {
    /// Reduces each row along its first axis, and along those of the others that are flagged.
    fn of_rows(&self, rows: &Ragged, reduced: &[bool]) -> Result<Tensor> {
        match rows.values() {
            Tensor::Ragged(_) if reduced[0] => self.of_rows(&joined_rows(rows), &reduced[1..]),
            Tensor::Ragged(inner) => along(&columns(rows, inner)?.into(), 2, |rows| self.of_rows(rows, &reduced[1..])),
            values => self.of_dense_rows(rows, values.flat_values(), reduced),
        }
    }

    fn of_dense_rows(&self, rows: &Ragged, values: &Dense, reduced: &[bool]) -> Result<Tensor> {
        let (gone, kept): (Dims, Dims) = (0..values.rank()).partition(|&axis| axis == 0 || reduced[axis - 1]);
        let shape: Dims = [rows.rows()].into_iter().chain(kept.iter().map(|&axis| values.shape()[axis])).collect();
        values.spec().with_shape(Shape::of(&shape)).check_limits()?;
        let rows = rows.with_values(values.transposed(&[&gone[..], &kept[..]].concat()));
        let (values, segments) = Segments::of_rows(&rows, gone.len()).expect("dense values");
        let results = self.reduction.of_segments(values, segments);
        let results = match self.finite_identity(values.dtype()) {
            Some(identity) if segments.rows().any(|rows| rows.is_empty()) => {
                let count = results.size();
                let picks = segments.lines().enumerate().map(|(at, line)| if line.len() == 0 { count } else { at });
                Dense::join([&results, &identity], &[count + 1]).take(&picks.collect::<Vec<_>>())
            }
            _ => results,
        };
        Ok(results.reshaped(&shape).into())
    }

    /// TensorFlow's extreme of an empty row of floats, which is no infinity.
    fn finite_identity(&self, dtype: DType) -> Option<Dense> {
        let greatest = match dtype {
            DType::Float16 => half::f16::MAX.into(),
            DType::BFloat16 => half::bf16::MAX.into(),
            DType::Float32 => f32::MAX.into(),
            DType::Float64 => f64::MAX,
            _ => return None,
        };
        match (self.reduction, &self.axes) {
            (Reduction::Max, Some(_)) => Some(Dense::scalar(-greatest).cast(dtype)),
            (Reduction::Min, Some(_)) => Some(Dense::scalar(greatest).cast(dtype)),
            _ => None,
        }
    }
}

/// Transposes each of `tables`, whose values are `rows`. Column `j` holds item `j` of each row that has one.
fn columns(tables: &Ragged, rows: &Ragged) -> Result<Ragged> {
    let (mut widths, mut heights, mut picks) = (vec![], vec![], vec![0; rows.values().rows()]);
    let mut next = vec![];
    for table in tables.ranges() {
        let (first, spans) = (heights.len(), table.clone().map(|row| rows.span(row..row + 1)));
        for span in spans.clone() {
            heights.resize(heights.len().max(first + span.len()), 0);
            heights[first..][..span.len()].iter_mut().for_each(|height| *height += 1);
        }
        widths.push(heights.len() - first);
        next.clear();
        next.extend(heights[first..].iter().scan(rows.span(table).start, |start, height| {
            *start += height;
            Some(*start - height)
        }));
        for (place, item) in spans.flat_map(|span| span.enumerate()) {
            picks[next[place]] = item;
            next[place] += 1;
        }
    }
    Ok(Ragged::from_lengths(widths, Ragged::from_lengths(heights, take(rows.values(), &picks)?)))
}
