//! Random tensors.

use crate::error::{Result, ensure};
use crate::interp::{Builtin, Call, Term, Value};
use crate::tensor::ops::binary::Binary;
use crate::tensor::ops::random::{Categorical, Distribution, RandomFloats, RandomIntegers, RandomShuffle};
use crate::tensor::{DType, Dense};

pub const BUILTINS: &[Builtin] = &[
    Builtin {
        signature: "random.uniform(shape, minval=0, maxval=none, dtype=float32, seed=none)",
        doc: "Numbers drawn evenly from `minval` up to `maxval`, which for floats is 1 by default.",
        example: "random.uniform([2, 3], maxval=10, dtype=int64)",
        run: uniform,
    },
    Builtin {
        signature: "random.normal(shape, mean=0.0, stddev=1.0, dtype=float32, seed=none)",
        doc: "Floats drawn from a normal distribution.",
        example: "random.normal([4], stddev=0.1)",
        run: |call| {
            let draws = floats(call, Distribution::Normal)?;
            let (scale, offset) = (number(call, "stddev", draws.dtype())?, number(call, "mean", draws.dtype())?);
            rescale(call, draws, scale, offset)
        },
    },
    Builtin {
        signature: "random.categorical(logits, num_samples, dtype=int64, seed=none)",
        doc: "For each row of unnormalised log-probabilities, `num_samples` classes drawn from it.",
        example: "random.categorical(log([[0.9, 0.1]]), 5)",
        run: |call| {
            let (dtype, seed) = (call.arg::<Option<DType>>("dtype")?.unwrap_or(DType::Int64), call.arg("seed")?);
            let inputs = [call.draw_key(seed), call.arg("logits")?, call.arg("num_samples")?];
            Ok(call.apply(Categorical(dtype), &inputs)?.into())
        },
    },
    Builtin {
        signature: "random.shuffle(value, seed=none)",
        doc: "The rows of a tensor in a random order.",
        example: "random.shuffle([1, 2, 3, 4])",
        run: |call| {
            let inputs = [key(call)?, call.arg("value")?];
            Ok(call.apply(RandomShuffle, &inputs)?.into())
        },
    },
];

fn key(call: &mut Call) -> Result<Term> {
    let seed = call.arg("seed")?;
    Ok(call.draw_key(seed))
}

fn uniform(call: &mut Call) -> Result<Value> {
    let dtype: DType = call.arg("dtype")?;
    if dtype.is_integer() {
        ensure!(call.has("maxval"), "random integers need a `maxval`"; "pass one more than the greatest, as in `maxval=10`");
        let inputs = [key(call)?, call.arg("shape")?, call.arg("minval")?, call.arg("maxval")?];
        return Ok(call.apply(RandomIntegers(dtype), &inputs)?.into());
    }
    let (draws, least) = (floats(call, Distribution::Uniform)?, number(call, "minval", dtype)?);
    let end = if call.has("maxval") { number(call, "maxval", dtype)? } else { Dense::scalar(1u8).cast(dtype).into() };
    let width = call.apply(Binary::Subtract, &[end, least.clone()])?;
    rescale(call, draws, width, least)
}

fn floats(call: &mut Call, distribution: Distribution) -> Result<Term> {
    let (dtype, inputs) = (call.arg("dtype")?, [key(call)?, call.arg("shape")?]);
    call.apply(RandomFloats(distribution, dtype), &inputs)
}

fn number(call: &mut Call, name: &str, dtype: DType) -> Result<Term> {
    let term = call.untyped(name)?;
    call.convert(&term, dtype).map_err(|error| call.blame(name, error))
}

fn rescale(call: &mut Call, draws: Term, scale: Term, offset: Term) -> Result<Value> {
    let scaled = call.apply(Binary::Multiply, &[draws, scale])?;
    Ok(call.apply(Binary::Add, &[scaled, offset])?.into())
}
