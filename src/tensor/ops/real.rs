//! The rarer functions of real numbers. They are computed in float64, and rounded once.

use super::broadcast::{broadcast_spec, common_dtype, zip};
use crate::error::Result;
use crate::tensor::{Batching, DType, Dense, Job, Op, Operand, Tensor, TensorSpec};

fn result_dtype(dtype: DType) -> DType {
    if dtype.is_float() { dtype } else { DType::Float32 }
}

pub struct OfEach(pub fn(f64) -> f64);

impl Op for OfEach {
    fn spec(&self, inputs: &[Operand]) -> Result<TensorSpec> {
        inputs[0].refuse_sparse().and(inputs[0].require("x", "numbers", DType::is_number))?;
        Ok(inputs[0].with_dtype(result_dtype(inputs[0].dtype)))
    }

    fn run(&self, job: &Job) -> Result<Tensor> {
        let x = job.dense(0).cast(DType::Float64);
        Ok(Dense::new(x.shape(), x.values().iter().copied().map(self.0).collect()).into())
    }

    fn batching(&self, _: &[bool]) -> Batching {
        Batching::EachValue
    }
}

/// Both inputs have one dtype.
pub struct OfPairs(pub fn(f64, f64) -> f64);

impl Op for OfPairs {
    fn spec(&self, inputs: &[Operand]) -> Result<TensorSpec> {
        inputs[0].require("x", "numbers", DType::is_number)?;
        broadcast_spec(inputs, result_dtype(common_dtype(&inputs[0], &inputs[1])?))
    }

    fn run(&self, job: &Job) -> Result<Tensor> {
        let ([x, y], shape) = ([0, 1].map(|input| job.dense(input).cast(DType::Float64)), job.shape());
        Ok(Dense::new(&shape, zip(&x, &y, &shape, self.0)).into())
    }

    fn batching(&self, _: &[bool]) -> Batching {
        Batching::Elementwise
    }
}

/// `ln(1 + e^x)`, which overflows nowhere.
pub fn softplus(x: f64) -> f64 {
    x.max(0.0) + (-x.abs()).exp().ln_1p()
}
