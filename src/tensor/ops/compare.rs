//! Comparison of two broadcast tensors.

use super::broadcast::{self, broadcast_spec, common_dtype, zip};
use super::pointwise::Pointwise;
use crate::error::Result;
use crate::tensor::number::{Native, with_number};
use crate::tensor::{Batching, DType, Data, Dense, Dtypes, Handling, Job, Op, Operand, Tensor, TensorSpec};

/// Both inputs have one dtype. Strings compare by their bytes, and `false` is less than `true`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Compare {
    Equal,
    NotEqual,
    Less,
    LessEqual,
    Greater,
    GreaterEqual,
}

use Compare::*;

impl Compare {
    pub fn holds<T: PartialOrd>(self, a: T, b: T) -> bool {
        match self {
            Equal => a == b,
            NotEqual => a != b,
            Less => a < b,
            LessEqual => a <= b,
            Greater => a > b,
            GreaterEqual => a >= b,
        }
    }

    fn on_numbers<T: Native>(self, a: &Dense, b: &Dense, shape: &[usize]) -> Vec<u8> {
        match self {
            Equal => zip(a, b, shape, |a: T, b| u8::from(a == b)),
            NotEqual => zip(a, b, shape, |a: T, b| u8::from(a != b)),
            Less => zip(a, b, shape, |a: T, b| u8::from(a < b)),
            LessEqual => zip(a, b, shape, |a: T, b| u8::from(a <= b)),
            Greater => Less.on_numbers::<T>(b, a, shape),
            GreaterEqual => LessEqual.on_numbers::<T>(b, a, shape),
        }
    }
}

impl Op for Compare {
    fn as_pointwise(&self) -> Option<Pointwise> {
        Some(Pointwise::Compare(*self))
    }

    fn settings(&self) -> Option<u64> {
        Some(*self as u64)
    }

    fn spec(&self, inputs: &[Operand]) -> Result<TensorSpec> {
        common_dtype(&inputs[0], &inputs[1])?;
        broadcast_spec(inputs, DType::Bool)
    }

    fn run(&self, job: &Job) -> Result<Tensor> {
        let (a, b, shape) = (&job.dense(0).widened(), &job.dense(1).widened(), &job.shape());
        if a.dtype() == DType::String {
            let pairs = broadcast::strings(a, shape).zip(broadcast::strings(b, shape));
            return Ok(Dense::bools(shape, pairs.map(|(a, b)| self.holds(a, b))).into());
        }
        let flags = with_number!(a.dtype(), T => self.on_numbers::<T>(a, b, shape));
        Ok(Dense::from_buffer(DType::Bool, shape, flags.into()).into())
    }

    fn batching(&self, _: &[bool]) -> Batching {
        Batching::Elementwise
    }

    fn handling(&self) -> Handling {
        Handling::per_value(Data::All).taking(Dtypes::Compared)
    }
}
