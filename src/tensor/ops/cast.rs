//! Conversion between dtypes.

use half::{bf16, f16};

use super::pointwise::Pointwise;
use crate::error::{Result, bail, ensure};
use crate::tensor::number::{dispatch, with_number};
use crate::tensor::{Batching, DType, Dense, Job, Op, Operand, Tensor, TensorSpec};

impl Dense {
    /// Integers wrap, and floats saturate into integers with NaN as 0. Neither dtype may be string unless both are.
    #[allow(clippy::unnecessary_cast, reason = "the macro also pairs each type with itself")]
    pub fn cast(&self, to: DType) -> Dense {
        let shape = self.shape();
        match (self.dtype(), to) {
            (from, _) if from == to => self.clone(),
            (from, _) if from.is_half() => {
                let wide = dispatch!(from, T => self.values::<T>().iter().map(|x| x.to_f32()).collect();
                    Float16 => f16, BFloat16 => bf16);
                Dense::new::<f32>(shape, wide).cast(to)
            }
            (_, DType::Float16 | DType::BFloat16) => {
                let wide = self.cast(DType::Float32);
                dispatch!(to, T => Dense::new(shape, wide.values().iter().map(|&x| T::from_f32(x)).collect());
                    Float16 => f16, BFloat16 => bf16)
            }
            (from, DType::Bool) => {
                with_number!(from, T => Dense::bools(shape, self.values::<T>().iter().map(|&x| x != T::default())))
            }
            (from, _) => with_number!(from, A => with_number!(to, B => {
                Dense::new(shape, self.values::<A>().iter().map(|&x| x as B).collect())
            })),
        }
    }

    /// Numbers that are held as int64 or float64, in a dtype that they must fit.
    pub fn settled(&self, to: DType) -> Result<Dense> {
        const FIX: &str = "use a dtype that holds it, or convert it on purpose with `cast`";
        let settled = self.cast(to);
        if to.is_float() {
            let (before, after) = (self.cast(DType::Float64), settled.cast(DType::Float64));
            for (number, result) in before.values::<f64>().iter().zip(after.values::<f64>()) {
                ensure!(result.is_finite() || !number.is_finite(), "the number {number:?} doesn't fit {to}"; "{FIX}");
            }
        } else if self.dtype().is_float() {
            for (number, result) in self.values::<f64>().iter().zip(settled.cast(DType::Float64).values::<f64>()) {
                ensure!(number == result, "the number {number:?} doesn't fit {to}"; "{FIX}");
            }
        } else if self.dtype() != to {
            let range = if to == DType::Bool { 0..=1 } else { to.integer_range() };
            for &number in self.ints().iter() {
                ensure!(range.contains(&number.into()), "the number {number} doesn't fit {to}"; "{FIX}");
            }
        }
        Ok(settled)
    }

    /// The tensor in the dtype that kernels compute it in: half floats as float32.
    pub fn widened(&self) -> Dense {
        if self.dtype().is_half() { self.cast(DType::Float32) } else { self.clone() }
    }
}

pub struct Cast(pub DType);

impl Op for Cast {
    fn as_pointwise(&self) -> Option<Pointwise> {
        Some(Pointwise::Cast(self.0))
    }

    fn settings(&self) -> Option<u64> {
        Some(self.0 as u64)
    }

    fn spec(&self, inputs: &[Operand]) -> Result<TensorSpec> {
        match (inputs[0].dtype, self.0) {
            (DType::String, DType::String) => {}
            (DType::String, to) => bail!("cannot cast string to {to}"; "parse it with `strings.to_number`"),
            (from, DType::String) => bail!("cannot cast {from} to string"; "format it with `strings.as_string`"),
            _ => {}
        }
        let spec = inputs[0].with_dtype(self.0);
        Ok(if self.0.is_float() { spec.with_hints(inputs[0].hints) } else { spec })
    }

    fn run(&self, job: &Job) -> Result<Tensor> {
        Ok(job.dense(0).cast(self.0).into())
    }

    fn batching(&self, _: &[bool]) -> Batching {
        Batching::EachValue
    }
}

/// Gives untyped numbers, held as int64 or float64, a dtype. Unlike [`Cast`] it refuses one that doesn't fit.
pub struct Settle(pub DType);

impl Op for Settle {
    fn settings(&self) -> Option<u64> {
        Some(self.0 as u64)
    }

    fn spec(&self, inputs: &[Operand]) -> Result<TensorSpec> {
        Cast(self.0).spec(inputs)
    }

    fn run(&self, job: &Job) -> Result<Tensor> {
        Ok(job.dense(0).settled(self.0)?.into())
    }

    fn batching(&self, _: &[bool]) -> Batching {
        Batching::EachValue
    }
}
