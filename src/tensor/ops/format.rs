//! Tensors as text: what f-strings and assertions need.

use crate::error::{Result, bail, ensure};
use crate::tensor::{Column, DType, Dense, Handling, Job, Op, Operand, StringsBuilder, Tensor, TensorSpec, Traits};
use crate::wording::printable;

/// Its inputs one after another as a string: scalars bare, other tensors as their values. It is missing if a scalar is.
pub struct Interpolate;

impl Op for Interpolate {
    fn spec(&self, inputs: &[Operand]) -> Result<TensorSpec> {
        let scalars = || inputs.iter().filter(|input| input.shape.rank().unwrap_or(0) == 0);
        let dtype = if scalars().any(|input| input.dtype == DType::Bytes) { DType::Bytes } else { DType::String };
        let optional = scalars().map(|input| input.traits.optional).max().unwrap_or_default();
        Ok(TensorSpec::scalar(dtype).with_traits(Traits { optional, ..Traits::default() }))
    }

    fn run(&self, job: &Job) -> Result<Tensor> {
        crate::limits::check_tensor_bytes("a string", job.inputs.iter().map(Tensor::byte_size).sum::<usize>() as f64)?;
        if job.inputs.iter().any(|input| input.rank() == 0 && input.has_missing_values()) {
            return Ok(Dense::missing(job.out.dtype, &[]).into());
        }
        let mut text = Vec::new();
        for input in job.inputs {
            match input {
                Tensor::Dense(scalar) if scalar.rank() == 0 => scalar.write_bare(0, &mut text),
                _ => text.extend(input.inline().bytes()),
            }
        }
        Ok(Dense::string(&text).retyped(job.out.dtype).into())
    }

    fn run_columns(&self, inputs: &[Column], spec: &TensorSpec) -> Result<Option<Column>> {
        let scalars = inputs.iter().map(|input| input.stacked().filter(|scalars| scalars.rank() == 1));
        let Some(scalars) = scalars.collect::<Option<Vec<_>>>() else { return Ok(None) };
        let mut texts = StringsBuilder::default();
        for row in 0..inputs[0].rows() {
            scalars.iter().for_each(|scalars| scalars.write_bare(row, &mut texts.bytes));
            texts.end();
        }
        let level = |row| u8::from(scalars.iter().any(|scalars| scalars.is_missing(row)));
        let levels: Vec<_> = (0..texts.count()).map(level).collect();
        Ok(Some(Column::Stacked(texts.into_vector().retyped(spec.dtype).with_levels(levels))))
    }

    fn handling(&self) -> Handling {
        Handling::OWN
    }
}

/// Fails unless every value of its first input is true.
pub enum Assert {
    /// A second input is the message.
    True,
    /// The second and third inputs are what was compared.
    Equal,
}

fn holds(condition: &Dense) -> bool {
    condition.levels().is_none() && !condition.bytes().contains(&0)
}

impl Op for Assert {
    fn spec(&self, inputs: &[Operand]) -> Result<TensorSpec> {
        let condition = &inputs[0].spec;
        ensure!(condition.dtype == DType::Bool, "a condition must be bool, found {condition}"; "compare it, as in `x != 0`");
        Ok(TensorSpec::scalar(DType::Bool))
    }

    fn run(&self, job: &Job) -> Result<Tensor> {
        const FIX: &str = "mend the data, or the assertion";
        match (self, job.inputs) {
            _ if holds(job.inputs[0].flat_values()) => Ok(Dense::bool(true).into()),
            (Assert::Equal, [_, a, b]) => bail!("assertion failed: {} is not {}", a.inline(), b.inline(); "{FIX}"),
            (_, [_, message]) => bail!("assertion failed: {}", printable(message.flat_values().bytes()); "{FIX}"),
            _ => bail!("assertion failed"; "{FIX}"),
        }
    }

    fn run_columns(&self, inputs: &[Column], _: &TensorSpec) -> Result<Option<Column>> {
        let all_hold = inputs[0].stacked().is_some_and(|conditions| holds(&conditions));
        Ok(all_hold.then(|| Column::Constant(Dense::bool(true).into(), inputs[0].rows())))
    }

    fn handling(&self) -> Handling {
        Handling::OWN
    }
}
