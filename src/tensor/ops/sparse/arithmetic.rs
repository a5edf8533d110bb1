//! Elementwise arithmetic with a sparse tensor.

use std::cmp::Ordering;

use super::{stacked, written};
use crate::error::{Result, bail, ensure};
use crate::tensor::ops::binary::Binary;
use crate::tensor::{
    Column, DType, Dense, Dim, Dims, Job, Kind, MultiOp, Op, Operand, Shape, Sparse, Tensor, TensorSpec,
};

fn combined(op: Binary, a: Dense, b: Dense) -> Result<Dense> {
    Ok(op.apply(&[a.into(), b.into()])?[0].flat_values().clone())
}

/// The dtype that `op` gives for the first two inputs, which have one.
fn result_dtype(op: Binary, inputs: &[Operand]) -> Result<DType> {
    ensure!(inputs[0].dtype.is_number(), "cannot apply `{}` to {}", op.name(), inputs[0].spec; "give it numbers with `sparse.map_values`");
    let scalar = |input: &Operand| Operand { spec: TensorSpec::scalar(input.dtype), value: None, items: None };
    Ok(op.spec(&[scalar(&inputs[0]), scalar(&inputs[1])])?.dtype)
}

/// Combines two tensors of one shape, with zero for an absent entry. The result is dense if either is.
/// A third input is a threshold: where both have an entry, a result of less magnitude is dropped.
pub struct Merge(pub Binary);

impl Op for Merge {
    fn spec(&self, inputs: &[Operand]) -> Result<TensorSpec> {
        let (a, b) = (&inputs[0], &inputs[1]);
        let (sparse, other) = if a.kind == Kind::Sparse { (a, b) } else { (b, a) };
        sparse.require_sparse()?;
        if other.kind != Kind::Dense || self.0 != Binary::Add {
            other.require_sparse()?;
        }
        ensure!(
            a.shape.agrees_with(&b.shape),
            "cannot combine {} with {}", a.spec, b.spec;
            "give both one shape, such as with `sparse.reset_shape`"
        );
        if let Some(threshold) = inputs.get(2) {
            threshold.require("threshold", "a number", DType::is_number)?;
            threshold.require_scalar("threshold")?;
        }
        let shape: Shape = a.shape.dims()?.iter().zip(b.shape.dims()?).map(|(a, b)| a.or(*b)).collect();
        Ok(TensorSpec::new(other.kind, result_dtype(self.0, inputs)?, shape))
    }

    fn run(&self, job: &Job) -> Result<Tensor> {
        let zero = Dense::zeros(job.out.dtype, &[]);
        let (Some(a), Some(b)) = (job.inputs[0].as_sparse(), job.inputs[1].as_sparse()) else {
            let dense = |input: &Tensor| {
                input.as_sparse().map_or_else(|| Ok(input.flat_values().clone()), |sparse| sparse.to_dense(&zero))
            };
            return Ok(combined(self.0, dense(&job.inputs[0])?, dense(&job.inputs[1])?)?.into());
        };
        let (a, b) = (a.reordered(), b.reordered());
        let (indices, picks) = union(&a, &b);
        let spread = |side: &Sparse, picks| Dense::join([side.values(), &zero], &[side.entries() + 1]).take(picks);
        let values = combined(self.0, spread(&a, &picks[0]), spread(&b, &picks[1]))?;
        let merged = Sparse::from_flat(indices, values, a.shape(), true);
        let Some(threshold) = job.inputs.get(2).map(Tensor::flat_values) else { return Ok(merged.into()) };
        let rounded = if zero.dtype().is_float() { threshold.cast(zero.dtype()) } else { threshold.clone() };
        let (least, results) = (rounded.cast(DType::Float64).values::<f64>()[0], merged.values().cast(DType::Float64));
        let is_shared = |entry: usize| picks[0][entry] < a.entries() && picks[1][entry] < b.entries();
        let kept = results
            .values::<f64>()
            .iter()
            .enumerate()
            .filter(|&(entry, result)| !(result.abs() < least && is_shared(entry)));
        Ok(merged.keeping(&kept.map(|(entry, _)| entry).collect::<Vec<_>>()).into())
    }
}

/// The indices that either ordered tensor has, and for each the entry of each tensor; past its last if it has none.
fn union(a: &Sparse, b: &Sparse) -> (Vec<i64>, [Vec<usize>; 2]) {
    let mut sides = [a, b].map(|side| side.positions().enumerate().peekable());
    let (mut indices, mut picks) = (vec![], [vec![], vec![]]);
    loop {
        let [left, right] = &mut sides;
        let (order, index) = match (left.peek(), right.peek()) {
            (Some(&(_, left)), Some(&(_, right))) => (left.cmp(right), left.min(right)),
            (Some(&(_, left)), None) => (Ordering::Less, left),
            (None, Some(&(_, right))) => (Ordering::Greater, right),
            (None, None) => return (indices, picks),
        };
        indices.extend_from_slice(index);
        picks[0].push(left.next_if(|_| order.is_le()).map_or(a.entries(), |(entry, _)| entry));
        picks[1].push(right.next_if(|_| order.is_ge()).map_or(b.entries(), |(entry, _)| entry));
    }
}

/// Multiplies or divides each entry of the first input by the value in its place in the dense second, broadcast.
pub struct Scale(pub Binary);

impl Scale {
    fn scale(&self, sparse: &Sparse, dense: &Dense) -> Result<Tensor> {
        let (sparse, missing) = (sparse.reordered(), sparse.shape().len() - dense.rank());
        let offset = |index: &[i64]| {
            let axes = index[missing..].iter().zip(dense.shape());
            axes.fold(0, |offset, (&at, &size)| if size == 1 { offset } else { offset * size + at as usize })
        };
        let factors = match (dense.size(), dense.clone().reshaped(&[dense.size()])) {
            (1, only) => only,
            (_, flat) => flat.take(&sparse.positions().map(offset).collect::<Vec<_>>()),
        };
        if self.0 == Binary::Divide
            && let Some(entry) =
                factors.cast(DType::Bool).bytes().iter().take(sparse.entries()).position(|&flag| flag == 0)
        {
            bail!(
                "the entry at {} is divided by zero", written(sparse.position(entry));
                "replace the zeros first, as in `where(y == 0, 1, y)`"
            );
        }
        Ok(sparse.with_values(combined(self.0, sparse.values().clone(), factors)?).into())
    }
}

impl Op for Scale {
    fn spec(&self, inputs: &[Operand]) -> Result<TensorSpec> {
        let (dims, own) = (inputs[0].sparse_dims()?, inputs[1].dense_dims()?);
        let fits = |(&size, &own): (&Dim, &Dim)| size.zip(own).is_none_or(|(size, own)| own == 1 || own == size);
        ensure!(
            own.len() <= dims.len() && dims.iter().rev().zip(own.iter().rev()).all(fits),
            "cannot broadcast {} to {}", inputs[1].spec, inputs[0].spec;
            "only the dense side broadcasts: counting from the last axis, its sizes must be 1 or those of {}", Shape::from(dims)
        );
        Ok(inputs[0].with_dtype(result_dtype(self.0, inputs)?))
    }

    fn run(&self, job: &Job) -> Result<Tensor> {
        self.scale(job.sparse(0), job.dense(1))
    }

    fn run_columns(&self, inputs: &[Column], row: &TensorSpec) -> Result<Option<Column>> {
        let dense = match &inputs[1] {
            Column::Constant(dense, _) => dense.flat_values().clone(),
            Column::Stacked(all) => {
                let mut leading = Dims::from_elem(1, row.shape.dims()?.len() + 2 - all.rank());
                leading[0] = all.shape()[0];
                all.with_leading(1, &leading)
            }
            _ => return Ok(None),
        };
        stacked(&inputs[0]).map(|all| Ok(Column::slices(&self.scale(&all, &dense)?))).transpose()
    }
}
