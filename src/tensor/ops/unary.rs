//! Functions of each value of one tensor.

use super::arithmetic::Number;
use super::elementary::Elementary;
use super::pointwise::Pointwise;
use super::simd::map;
use crate::error::{Result, bail, ensure};
use crate::tensor::number::{with_float, with_number, with_width};
use crate::tensor::{
    Arithmetic, Batching, Buffer, DType, Data, Dense, Handling, Job, Kind, OnMissing, Op, Operand, Tensor, TensorSpec,
};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Unary {
    Negate,
    /// Logical on bools, bitwise on integers.
    Invert,
    Abs,
    Sign,
    Square,
    Floor,
    Ceil,
    /// Halves go to the even side.
    Round,
    Sqrt,
    Rsqrt,
    Exp,
    Log,
    Log1p,
    Sin,
    Cos,
    Tanh,
    Sigmoid,
    IsNan,
    IsInf,
    IsFinite,
}

use Unary::*;

impl Unary {
    /// As a script writes it.
    pub fn name(self) -> &'static str {
        match self {
            Negate => "-",
            Invert => "~",
            Abs => "abs",
            Sign => "sign",
            Square => "square",
            Floor => "floor",
            Ceil => "ceil",
            Round => "round",
            Sqrt => "sqrt",
            Rsqrt => "rsqrt",
            Exp => "exp",
            Log => "log",
            Log1p => "log1p",
            Sin => "sin",
            Cos => "cos",
            Tanh => "tanh",
            Sigmoid => "sigmoid",
            IsNan => "is_nan",
            IsInf => "is_inf",
            IsFinite => "is_finite",
        }
    }

    fn result_dtype(self, dtype: DType) -> Result<DType> {
        let name = self.name();
        Ok(match (self, dtype) {
            (_, DType::String) => bail!("cannot apply `{name}` to strings"; "parse them with `strings.to_number`"),
            (Invert, _) if dtype.is_float() => {
                bail!("cannot apply `~` to {dtype}"; "it takes bools or integers: compare first, as in `~(x > 0)`")
            }
            (Invert, _) => dtype,
            (Negate, DType::Bool) => {
                bail!("cannot apply `-` to bools"; "invert them with `~`, or `cast` them to a number")
            }
            (_, DType::Bool) => bail!("cannot apply `{name}` to bools"; "`cast` them to a number"),
            (IsNan | IsInf | IsFinite, _) => DType::Bool,
            (Negate | Abs | Sign | Square | Floor | Ceil | Round, _) => dtype,
            _ if dtype.is_integer() => DType::Float32,
            _ => dtype,
        })
    }

    fn keeps_zero(self) -> bool {
        !matches!(self, Invert | Rsqrt | Exp | Log | Cos | Sigmoid | IsFinite)
    }

    /// Integers are computed on as float32, unless rounding them first would change the result altogether.
    fn on_floats(self, input: &Dense) -> Dense {
        let x = &match self {
            _ if input.dtype().is_float() => input.clone(),
            Sin | Cos => input.cast(input.dtype().quotient()),
            _ => input.cast(DType::Float32),
        };
        let flags = |flags: Vec<u8>| Dense::from_buffer(DType::Bool, x.shape(), flags.into());
        with_float!(x.dtype(), T => Dense::new(x.shape(), match self {
            IsNan => return flags(map(x, |x: T| x.is_nan().into())),
            IsInf => return flags(map(x, |x: T| x.is_infinite().into())),
            IsFinite => return flags(map(x, |x: T| x.is_finite().into())),
            Floor => map(x, T::floor),
            Ceil => map(x, T::ceil),
            Round => map(x, T::round_ties_even),
            Sqrt => map(x, T::sqrt),
            Rsqrt => map(x, |x: T| 1.0 / x.sqrt()),
            Exp => map(x, T::exponential),
            Log => map(x, T::logarithm),
            Log1p => map(x, T::logarithm_1p),
            Sin => map(x, T::sin),
            Cos => map(x, T::cos),
            Tanh => map(x, T::tanh),
            Sigmoid => map(x, #[inline(always)] |x: T| 1.0 / (1.0 + (-x).exponential())),
            Negate | Invert | Abs | Sign | Square => unreachable!("`{}` is not only for floats", self.name()),
        }))
    }
}

impl Op for Unary {
    fn as_pointwise(&self) -> Option<Pointwise> {
        Some(Pointwise::Unary(*self))
    }

    fn settings(&self) -> Option<u64> {
        Some(*self as u64)
    }

    fn spec(&self, inputs: &[Operand]) -> Result<TensorSpec> {
        let dtype = self.result_dtype(inputs[0].dtype)?;
        ensure!(
            inputs[0].kind != Kind::Sparse || self.keeps_zero(),
            "`{}` would change the zeros that {} leaves out", self.name(), inputs[0].spec;
            "apply it to the stored values with `sparse.map_values`, or to all after `sparse.to_dense`"
        );
        Ok(if matches!(self, Floor | Ceil | Round | Abs) {
            inputs[0].spec.clone()
        } else {
            inputs[0].with_dtype(dtype)
        })
    }

    fn run(&self, job: &Job) -> Result<Tensor> {
        let x = &job.dense(0).widened();
        let dtype = x.dtype();
        let values: Buffer = match self {
            Invert if dtype == DType::Bool => map(x, |x: u8| x ^ 1).into(),
            Invert => with_width!(dtype, T => map(x, |x: T| !x).into()),
            Negate => with_number!(dtype, T => map(x, T::negated).into()),
            Abs => with_number!(dtype, T => map(x, T::magnitude).into()),
            Sign => with_number!(dtype, T => map(x, T::sign).into()),
            Square => with_number!(dtype, T => map(x, |x: T| x.times(x)).into()),
            Floor | Ceil | Round if dtype.is_integer() => x.buffer(),
            _ => return Ok(self.on_floats(x).into()),
        };
        Ok(Dense::from_buffer(dtype, x.shape(), values).into())
    }

    fn batching(&self, _: &[bool]) -> Batching {
        Batching::EachValue
    }

    fn arithmetic(&self) -> Option<Arithmetic> {
        Some(Arithmetic::Each(*self))
    }

    fn handling(&self) -> Handling {
        let per_value = Handling::per_value(Data::FIRST);
        match self {
            IsNan | IsInf | IsFinite => per_value.on_missing(OnMissing::Answer((*self == IsNan).into())),
            _ => per_value,
        }
    }
}
