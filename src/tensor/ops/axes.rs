//! Adding, dropping, checking and reordering axes.

use super::shape::Reshape;
use super::spans::{cut, on_joined_rows};
use crate::error::{Result, ensure};
use crate::tensor::{
    Batching, Column, Data, Dim, Dims, Handling, Job, Op, Operand, RaggedOp, Shape, Tensor, TensorSpec, resolve_axis,
};
use crate::wording::{commas, plural};

/// Drops these axes, or with none given, all of size 1.
pub struct Squeeze(pub Vec<i64>);

impl Op for Squeeze {
    fn spec(&self, inputs: &[Operand]) -> Result<TensorSpec> {
        let (input, dims) = (&inputs[0].spec, inputs[0].dense_dims()?);
        if self.0.is_empty() {
            let kept = dims.iter().copied().filter(|&size| size != Some(1));
            return Ok(input.with_shape(if dims.contains(&None) { Shape::ANY_RANK } else { kept.collect() }));
        }
        let dropped = resolve_axes(&self.0, dims.len())?;
        for &axis in &dropped {
            ensure!(dims[axis].is_none_or(|size| size == 1), "cannot squeeze axis {axis} of {input}"; "name an axis of size 1");
        }
        Ok(input.with_shape(
            (0..dims.len()).filter(|axis| !dropped.contains(axis)).map(|axis| dims[axis]).collect::<Shape>(),
        ))
    }

    fn run(&self, job: &Job) -> Result<Tensor> {
        Reshape.run(job)
    }

    fn batching(&self, _: &[bool]) -> Batching {
        Batching::Leading
    }

    fn run_columns(&self, inputs: &[Column], row: &TensorSpec) -> Result<Option<Column>> {
        keeping_first_axis(self, inputs, row)
    }

    fn on_ragged(&self) -> Option<&dyn RaggedOp> {
        Some(self)
    }

    fn handling(&self) -> Handling {
        Handling::moves(Data::FIRST)
    }
}

pub struct ExpandDims {
    pub axis: i64,
}

impl Op for ExpandDims {
    fn spec(&self, inputs: &[Operand]) -> Result<TensorSpec> {
        let mut dims = inputs[0].dense_dims()?.to_vec();
        dims.insert(resolve_axis(self.axis, dims.len() + 1)?, Some(1));
        Ok(inputs[0].with_shape(dims))
    }

    fn run(&self, job: &Job) -> Result<Tensor> {
        Reshape.run(job)
    }

    fn batching(&self, _: &[bool]) -> Batching {
        Batching::Leading
    }

    fn run_columns(&self, inputs: &[Column], row: &TensorSpec) -> Result<Option<Column>> {
        keeping_first_axis(self, inputs, row)
    }

    fn on_ragged(&self) -> Option<&dyn RaggedOp> {
        Some(self)
    }

    fn handling(&self) -> Handling {
        Handling::moves(Data::FIRST)
    }
}

/// The order of the axes; none to reverse them.
pub struct Transpose(pub Option<Vec<i64>>);

impl Transpose {
    pub fn order(&self, rank: usize) -> Result<Dims> {
        let Some(perm) = &self.0 else { return Ok((0..rank).rev().collect()) };
        let order = resolve_axes(perm, rank)?;
        ensure!(
            order.len() == rank && (0..rank).all(|axis| order.contains(&axis)),
            "`perm` is [{}], which is no order of {}", commas(perm), plural(rank, "axis");
            "name each axis once"
        );
        Ok(order)
    }
}

impl Op for Transpose {
    fn spec(&self, inputs: &[Operand]) -> Result<TensorSpec> {
        let dims = inputs[0].dense_dims()?;
        Ok(inputs[0].with_shape(self.order(dims.len())?.iter().map(|&axis| dims[axis]).collect::<Shape>()))
    }

    fn run(&self, job: &Job) -> Result<Tensor> {
        let own = self.order(job.dense(0).rank() - job.lead)?;
        let order: Dims = (0..job.lead).chain(own.iter().map(|axis| axis + job.lead)).collect();
        Ok(job.dense(0).transposed(&order).into())
    }

    fn batching(&self, _: &[bool]) -> Batching {
        Batching::Leading
    }

    fn run_columns(&self, inputs: &[Column], row: &TensorSpec) -> Result<Option<Column>> {
        keeping_first_axis(self, inputs, row)
    }

    fn handling(&self) -> Handling {
        Handling::moves(Data::FIRST)
    }
}

/// Inputs: the tensor and a shape.
pub struct BroadcastTo;

impl Op for BroadcastTo {
    fn spec(&self, inputs: &[Operand]) -> Result<TensorSpec> {
        let (dims, wanted) = (inputs[0].dense_dims()?, inputs[1].sizes("shape")?);
        let fits =
            |(&size, &wanted): (&Dim, &Dim)| size.zip(wanted).is_none_or(|(size, wanted)| size == 1 || size == wanted);
        ensure!(
            dims.len() <= wanted.len() && dims.iter().rev().zip(wanted.iter().rev()).all(fits),
            "cannot broadcast {} to {}", inputs[0].spec, Shape::from(wanted);
            "counting from the last axis, each size must be the new one or 1"
        );
        Ok(inputs[0].with_shape(wanted))
    }

    fn run(&self, job: &Job) -> Result<Tensor> {
        let (input, shape) = (job.dense(0), job.shape());
        let leading = [&shape[..job.lead], &vec![1; shape.len() - input.rank()]].concat();
        Ok(input.with_leading(job.lead, &leading).broadcast_to(&shape).into())
    }

    fn batching(&self, varies: &[bool]) -> Batching {
        Batching::Leading.if_only_first(varies)
    }

    fn handling(&self) -> Handling {
        Handling::moves(Data::FIRST)
    }
}

/// Refuses a tensor of any other shape, and so tells the spec what only the data could.
pub struct EnsureShape(pub Shape);

impl Op for EnsureShape {
    fn spec(&self, inputs: &[Operand]) -> Result<TensorSpec> {
        let (input, shape) = (&inputs[0].spec, &self.0);
        ensure!(shape.agrees_with(&input.shape), "expected shape {shape}, found {input}"; "write `none` for a size that may vary");
        let Ok(wanted) = shape.dims() else { return Ok(input.clone()) };
        ensure!(
            wanted.iter().skip(1).take(input.kind.ragged_rank()).all(Option::is_none),
            "shape {shape} gives a size to a ragged axis of {input}";
            "write `none` for it, or pad with `ragged.to_tensor`"
        );
        let known = input.shape.dims().unwrap_or(wanted);
        Ok(input.with_shape(wanted.iter().zip(known).map(|(wanted, known)| wanted.or(*known)).collect::<Shape>()))
    }

    fn run(&self, job: &Job) -> Result<Tensor> {
        Ok(job.inputs[0].clone())
    }

    fn run_columns(&self, inputs: &[Column], row: &TensorSpec) -> Result<Option<Column>> {
        Ok(match (&inputs[0], row.shape.dims()?) {
            (Column::Jagged(ragged), &[Some(wanted), ..]) => {
                let lengths: Vec<_> = ragged.lengths().collect();
                let values = ragged.values().as_dense().filter(|_| lengths.iter().all(|&length| length == wanted));
                values.map(|values| cut(values.clone(), &lengths))
            }
            (column, _) => Some(column.clone()),
        })
    }

    fn handling(&self) -> Handling {
        Handling::moves(Data::FIRST)
    }
}

/// The position of each of `axes` among `rank`.
pub fn resolve_axes(axes: &[i64], rank: usize) -> Result<Dims> {
    axes.iter().map(|&axis| resolve_axis(axis, rank)).collect()
}

/// The chunk kernel for jagged rows whose first axis, the only one of unknown size, stays in its place.
fn keeping_first_axis(op: &impl Op, inputs: &[Column], row: &TensorSpec) -> Result<Option<Column>> {
    if row.shape.dims()?.first() == Some(&None) { on_joined_rows(op, inputs) } else { Ok(None) }
}
