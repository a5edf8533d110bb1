//! The operations on bits that have no operator.

use super::broadcast::{broadcast_spec, common_dtype, zip};
use crate::error::{Result, bail};
use crate::tensor::number::with_integer;
use crate::tensor::{Batching, DType, Dense, Job, Op, Operand, Tensor, TensorSpec};

/// Both inputs have one dtype. A shift to the left drops the high bits, and one to the right keeps the sign.
#[derive(Clone, Copy, PartialEq)]
pub enum Bits {
    Xor,
    Left,
    Right,
}

impl Op for Bits {
    fn spec(&self, inputs: &[Operand]) -> Result<TensorSpec> {
        inputs[0].require("x", "integers", DType::is_integer)?;
        broadcast_spec(inputs, common_dtype(&inputs[0], &inputs[1])?)
    }

    fn run(&self, job: &Job) -> Result<Tensor> {
        let ([x, y], shape) = ([0, 1].map(|input| job.dense(input).cast(job.out.dtype)), job.shape());
        let bits = 8 * x.dtype().width() as i64;
        if let Some(shift) = y.ints().iter().find(|shift| *self != Bits::Xor && !(0..bits).contains(shift)) {
            bail!("cannot shift {} by {shift} bits", x.dtype(); "use from 0 to {}, or `cast` to a wider dtype", bits - 1);
        }
        Ok(with_integer!(x.dtype(), T => Dense::new(&shape, match self {
            Bits::Xor => zip(&x, &y, &shape, |x: T, y: T| x ^ y),
            Bits::Left => zip(&x, &y, &shape, |x: T, y: T| x << y),
            Bits::Right => zip(&x, &y, &shape, |x: T, y: T| x >> y),
        }))
        .into())
    }

    fn batching(&self, _: &[bool]) -> Batching {
        Batching::Elementwise
    }
}
