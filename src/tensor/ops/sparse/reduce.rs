//! Folding the entries that share part of their index. Absent entries take no part.

use super::convert::within_limits;
use super::{sparse_spec, stacked};
use crate::error::{Result, ensure};
use crate::tensor::number::with_float;
use crate::tensor::ops::axes::resolve_axes;
use crate::tensor::ops::reduce::Reduction;
use crate::tensor::ops::segments::Segments;
use crate::tensor::sparse::{positions, row_major_order};
use crate::tensor::{
    Arithmetic, Column, DType, Dense, Dims, Job, Op, Operand, Ragged, Shape, Sparse, Tensor, TensorSpec,
};

/// Where each run of indices that agree on their first `axes` begins, and where the last ends.
pub(super) fn runs(indices: &Dense, axes: usize) -> Vec<usize> {
    let mut last = None;
    let starts = positions(indices)
        .enumerate()
        .filter(|&(_, index)| last.replace(index).is_none_or(|last| last[..axes].iter().ne(&index[..axes])));
    starts.map(|(entry, _)| entry).chain([indices.shape()[0]]).collect()
}

/// The ordered tensor with one entry for each distinct index, whose values are folded in their given order.
pub(super) fn coalesced(indices: &Dense, values: &Dense, shape: &[usize], reduction: Reduction) -> Sparse {
    let (indices, values) = if positions(indices).is_sorted() {
        (indices.clone(), values.clone())
    } else {
        let order = row_major_order(indices, shape);
        (indices.take(&order), values.take(&order))
    };
    let splits = runs(&indices, shape.len());
    let groups = Ragged::new(Dense::sizes(splits.iter().copied()), values);
    let (values, segments) = Segments::of_rows(&groups, 1).expect("the values are dense");
    Sparse::new(indices.take(&splits[..groups.rows()]), reduction.of_segments(values, segments), shape, true)
}

/// Where no entry is folded, a dense result has zero.
pub struct Reduce {
    pub reduction: Reduction,
    /// None for all of them.
    pub axes: Option<Vec<i64>>,
    pub keepdims: bool,
    pub sparse_output: bool,
}

impl Reduce {
    /// For each axis of the result, the axis of the input that it is; none for one that is kept with size 1.
    fn sources(&self, rank: usize) -> Result<Vec<Option<usize>>> {
        let reduced = self.axes.as_ref().map_or_else(|| Ok((0..rank).collect()), |axes| resolve_axes(axes, rank))?;
        let kept = (0..rank).map(|axis| (!reduced.contains(&axis)).then_some(axis));
        Ok(kept.filter(|axis| axis.is_some() || self.keepdims).collect())
    }

    /// `sparse` is ordered, and `lead` of its axes come before those that `axes` counts.
    fn reduce(&self, sparse: &Sparse, lead: usize) -> Result<Tensor> {
        let own = self.sources(sparse.shape().len() - lead)?.into_iter().map(|axis| Some(axis? + lead));
        let sources: Vec<_> = (0..lead).map(Some).chain(own).collect();
        let shape: Dims = sources.iter().map(|axis| axis.map_or(1, |axis| sparse.shape()[axis])).collect();
        let mut indices = Vec::with_capacity(sparse.entries() * shape.len());
        sparse
            .positions()
            .for_each(|index| indices.extend(sources.iter().map(|axis| axis.map_or(0, |axis| index[axis]))));
        let indices = Dense::new::<i64>(&[sparse.entries(), shape.len()], indices);
        let folded = coalesced(&indices, sparse.values(), &shape, self.reduction);
        Ok(if self.sparse_output {
            folded.into()
        } else {
            folded.to_dense(&Dense::zeros(sparse.values().dtype(), &[]))?.into()
        })
    }
}

impl Op for Reduce {
    fn spec(&self, inputs: &[Operand]) -> Result<TensorSpec> {
        let (input, dims) = (&inputs[0], inputs[0].sparse_dims()?);
        input.require("sp_input", "numbers", DType::is_number)?;
        let shape: Shape =
            self.sources(dims.len())?.iter().map(|axis| axis.map_or(Some(1), |axis| dims[axis])).collect();
        if self.sparse_output {
            return Ok(sparse_spec(input.dtype, shape));
        }
        within_limits(TensorSpec::dense(input.dtype, shape), "pass `output_is_sparse=true`")
    }

    fn run(&self, job: &Job) -> Result<Tensor> {
        self.reduce(&job.sparse(0).reordered(), 0)
    }

    fn run_columns(&self, inputs: &[Column], row: &TensorSpec) -> Result<Option<Column>> {
        row.batched(Some(inputs[0].rows())).check_limits()?;
        stacked(&inputs[0]).map(|all| Ok(Column::slices(&self.reduce(&all, 1)?))).transpose()
    }

    fn arithmetic(&self) -> Option<Arithmetic> {
        self.reduction.arithmetic()
    }
}

/// Over the entries that differ only along the last axis.
pub struct Softmax;

impl Op for Softmax {
    fn spec(&self, inputs: &[Operand]) -> Result<TensorSpec> {
        let input = &inputs[0];
        ensure!(
            input.sparse_dims()?.len() >= 2,
            "`sparse.softmax` needs at least 2 axes, found {}", input.spec;
            "for a vector, use `sparse.map_values(softmax, x)`"
        );
        input.require("sp_input", "floats", DType::is_float)?;
        Ok(input.spec.clone())
    }

    fn run(&self, job: &Job) -> Result<Tensor> {
        let sparse = job.sparse(0).reordered();
        let (logits, splits) = (sparse.values().widened(), runs(sparse.indices(), sparse.shape().len() - 1));
        let shares = with_float!(logits.dtype(), T => {
            let mut shares = logits.values::<T>().to_vec();
            for ends in splits.windows(2) {
                let line = &mut shares[ends[0]..ends[1]];
                let greatest = line.iter().copied().fold(T::NEG_INFINITY, T::max);
                line.iter_mut().for_each(|logit| *logit = (*logit - greatest).exp());
                let total = line.iter().map(|&weight| Into::<f64>::into(weight)).sum::<f64>() as T;
                line.iter_mut().for_each(|weight| *weight /= total);
            }
            Dense::vector(shares)
        });
        Ok(sparse.with_values(shares).into())
    }
}
