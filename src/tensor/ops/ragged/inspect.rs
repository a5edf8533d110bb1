//! Questions about the rows of a ragged tensor. A dense one answers as if its rows were ragged.

use super::axes::{Axis, at_least, spec_of};
use super::rows::{along, check_room_for_splits, repeated, rows_of};
use crate::error::Result;
use crate::tensor::{DType, Dense, Dims, Handling, Job, Op, Operand, Tensor, TensorSpec, resolve_axis};

/// The length of each row along an axis.
pub struct RowLengths {
    pub axis: i64,
}

impl Op for RowLengths {
    fn spec(&self, inputs: &[Operand]) -> Result<TensorSpec> {
        let axes = at_least(1, "rt", &inputs[0])?;
        Ok(spec_of(DType::Int64, &axes[..resolve_axis(self.axis, axes.len())?]))
    }

    fn run(&self, job: &Job) -> Result<Tensor> {
        check_room_for_splits(&job.inputs[0])?;
        along(&job.inputs[0], job.axis(self.axis)?, |rows| Ok(Dense::sizes(rows.lengths()).into()))
    }

    fn handling(&self) -> Handling {
        Handling::MEASURES
    }
}

/// The row that each value is in.
pub struct ValueRowIds;

impl Op for ValueRowIds {
    fn spec(&self, inputs: &[Operand]) -> Result<TensorSpec> {
        Ok(spec_of(DType::Int64, &[Axis::merged(&at_least(2, "rt", &inputs[0])?[..2])]))
    }

    fn run(&self, job: &Job) -> Result<Tensor> {
        let rows = rows_of(&job.inputs[0]);
        repeated(&Dense::sizes(0..rows.rows()).into(), rows.lengths())
    }

    fn handling(&self) -> Handling {
        Handling::MEASURES
    }
}

pub struct BoundingShape;

impl Op for BoundingShape {
    fn spec(&self, inputs: &[Operand]) -> Result<TensorSpec> {
        inputs[0].refuse_sparse()?;
        Ok(TensorSpec::dense(DType::Int64, [inputs[0].shape.rank()]))
    }

    fn run(&self, job: &Job) -> Result<Tensor> {
        Ok(Dense::sizes(bounding_shape(&job.inputs[0])).into())
    }

    fn handling(&self) -> Handling {
        Handling::MEASURES
    }
}

/// The smallest dense shape that holds the tensor.
pub fn bounding_shape(tensor: &Tensor) -> Dims {
    let Tensor::Ragged(ragged) = tensor else { return tensor.flat_values().shape().into() };
    let mut shape = bounding_shape(ragged.values());
    shape[0] = ragged.lengths().max().unwrap_or(0);
    shape.insert(0, ragged.rows());
    shape
}
