//! Arithmetic and logic on two broadcast tensors.

use super::arithmetic::Number;
use super::broadcast::{self, broadcast_spec, common_dtype, zip};
use super::pointwise::Pointwise;
use crate::error::{Result, bail, ensure};
use crate::limits::check_tensor_bytes;
use crate::tensor::number::{with_float, with_number, with_width};
use crate::tensor::{
    Arithmetic, Batching, DType, Data, Dense, Dtypes, Handling, Job, OnMissing, Op, Operand, StringsBuilder, Tensor,
    TensorSpec, Traits,
};

/// Both inputs have one dtype.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Binary {
    Add,
    Subtract,
    Multiply,
    Divide,
    FloorDivide,
    Modulo,
    Power,
    And,
    Or,
    Maximum,
    Minimum,
    DivideNoNan,
}

use Binary::*;

impl Binary {
    /// As a script writes it.
    pub fn name(self) -> &'static str {
        match self {
            Add => "+",
            Subtract => "-",
            Multiply => "*",
            Divide => "/",
            FloorDivide => "//",
            Modulo => "%",
            Power => "**",
            And => "&",
            Or => "|",
            Maximum => "maximum",
            Minimum => "minimum",
            DivideNoNan => "divide_no_nan",
        }
    }

    fn result_dtype(self, dtype: DType) -> Result<DType> {
        let name = self.name();
        Ok(match (self, dtype) {
            (Add, DType::String) | (And | Or, DType::Bool) => dtype,
            (_, DType::String) => bail!("cannot apply `{name}` to strings"; "parse them with `strings.to_number`"),
            (_, DType::Bool) => {
                bail!("cannot apply `{name}` to two bools"; "combine them with `&` or `|`, or `cast` one to a number")
            }
            (And | Or, _) if dtype.is_float() => {
                bail!("cannot apply `{name}` to {dtype}"; "it takes bools or integers: compare first, as in `(x > 0) {name} (y > 0)`")
            }
            (Divide | DivideNoNan, _) => dtype.quotient(),
            _ => dtype,
        })
    }

    /// Refuses the right-hand values for which integers have no answer.
    fn check_integers<T: Number>(self, right: &[T]) -> Result<()> {
        if matches!(self, FloorDivide | Modulo) {
            ensure!(
                !right.contains(&T::ZERO),
                "integer division by zero in `{}`", self.name();
                "replace the zeros first, as in `where(y == 0, 1, y)`, or `cast` to a float"
            );
        } else if self == Power
            && let Some(exponent) = right.iter().find(|&&exponent| exponent < T::ZERO)
        {
            bail!("cannot raise an integer to the negative power {exponent}"; "`cast` the base to a float");
        }
        Ok(())
    }

    fn on_numbers<T: Number>(self, a: &Dense, b: &Dense, shape: &[usize]) -> Result<Dense> {
        if T::DTYPE.is_integer() {
            self.check_integers(b.values::<T>())?;
        }
        let values = match self {
            Add => zip(a, b, shape, T::plus),
            Subtract => zip(a, b, shape, T::minus),
            Multiply => zip(a, b, shape, T::times),
            FloorDivide => zip(a, b, shape, T::floor_divide),
            Modulo => zip(a, b, shape, T::modulo),
            Power => zip(a, b, shape, T::power),
            Maximum => zip(a, b, shape, T::maximum),
            Minimum => zip(a, b, shape, T::minimum),
            And | Or | Divide | DivideNoNan => unreachable!("`{}` is not for every number", self.name()),
        };
        Ok(Dense::new(shape, values))
    }
}

impl Op for Binary {
    fn as_pointwise(&self) -> Option<Pointwise> {
        Some(Pointwise::Binary(*self))
    }

    fn settings(&self) -> Option<u64> {
        Some(*self as u64)
    }

    fn spec(&self, inputs: &[Operand]) -> Result<TensorSpec> {
        let spec = broadcast_spec(inputs, self.result_dtype(common_dtype(&inputs[0], &inputs[1])?)?)?;
        let keeps_scale = matches!(self, Add | Subtract | Maximum | Minimum);
        Ok(if keeps_scale { spec } else { spec.with_traits(Traits::default()) })
    }

    fn run(&self, job: &Job) -> Result<Tensor> {
        let [a, b] = &[0, 1].map(|input| job.dense(input).cast(job.out.dtype).widened());
        let (dtype, shape) = (a.dtype(), &job.shape());
        let result = match self {
            Add if dtype == DType::String => join(a, b, job)?,
            And => with_width!(dtype, T => Dense::from_buffer(dtype, shape, zip(a, b, shape, |a: T, b| a & b).into())),
            Or => with_width!(dtype, T => Dense::from_buffer(dtype, shape, zip(a, b, shape, |a: T, b| a | b).into())),
            Divide => with_float!(dtype, T => Dense::new(shape, zip(a, b, shape, |a: T, b| a / b))),
            DivideNoNan => {
                with_float!(dtype, T => Dense::new(shape, zip(a, b, shape, |a: T, b| if b == 0.0 { 0.0 } else { a / b })))
            }
            _ => with_number!(dtype, T => self.on_numbers::<T>(a, b, shape)?),
        };
        Ok(result.into())
    }

    fn batching(&self, _: &[bool]) -> Batching {
        Batching::Elementwise
    }

    fn arithmetic(&self) -> Option<Arithmetic> {
        Some(Arithmetic::Pairs(*self))
    }

    fn handling(&self) -> Handling {
        let per_value = Handling::per_value(Data::All);
        match self {
            And | Or => per_value.on_missing(OnMissing::PassUnless(*self == Or)),
            Maximum | Minimum => per_value.taking(Dtypes::Ordered),
            _ => per_value,
        }
    }
}

/// Arithmetic on integers that keeps the low bits of a result which doesn't fit.
pub struct Wrapping(pub Binary);

impl Op for Wrapping {
    fn spec(&self, inputs: &[Operand]) -> Result<TensorSpec> {
        inputs[0].require("x", "integers", DType::is_integer)?;
        self.0.spec(inputs)
    }

    fn run(&self, job: &Job) -> Result<Tensor> {
        self.0.run(job)
    }

    fn batching(&self, _: &[bool]) -> Batching {
        Batching::Elementwise
    }
}

fn join(a: &Dense, b: &Dense, job: &Job) -> Result<Dense> {
    let shape = &job.shape();
    let size: usize = shape.iter().product();
    let bytes: f64 = [a, b].iter().map(|side| side.bytes().len() as f64 * (size / side.size()) as f64).sum();
    check_tensor_bytes(job.out, bytes)?;
    let mut joined = StringsBuilder::with_capacity(size, bytes as usize + StringsBuilder::SHORT);
    if a.size() == size && b.size() == size {
        let (a, b) = (a.strings(), b.strings());
        for (left, right) in a.offsets.windows(2).zip(b.offsets.windows(2)) {
            joined.extend_from(a.bytes, left[0]..left[1]);
            joined.push_from(b.bytes, right[0]..right[1]);
        }
        return Ok(joined.finish(shape));
    }
    for (a, b) in broadcast::strings(a, shape).zip(broadcast::strings(b, shape)) {
        joined.bytes.extend_from_slice(a);
        joined.push(b);
    }
    Ok(joined.finish(shape))
}
