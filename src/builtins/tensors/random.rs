//! Random tensors.

use std::sync::Arc;

use crate::error::{Result, ensure, fault};
use crate::interp::{Builtin, Call, Term, Value};
use crate::tensor::ops::binary::Binary;
use crate::tensor::ops::defined::defined;
use crate::tensor::ops::negatives::{Negatives, Shares};
use crate::tensor::ops::random::{Categorical, Distribution, RandomFloats, RandomIntegers, RandomShuffle, generator};
use crate::tensor::{DType, Dense, Operand, Philox, TensorSpec};

pub const BUILTINS: &[Builtin] = &[
    Builtin {
        signature: "random.uniform(shape, minval=0, maxval=none, dtype=float32, seed=none)",
        doc: "Numbers drawn evenly from `minval` up to `maxval`, which for floats is 1 by default.",
        example: "random.uniform([2, 3], maxval=10, dtype=int64)",
        run: uniform,
    },
    Builtin {
        signature: "random.apply(x, function, probability=0.5)",
        doc: "What `function` gives for `x` with this probability, and otherwise `x` itself.",
        example: "random.apply(range(3), x => x * 10, 0.8)",
        run: |call| {
            let [argument, function, probability] = ["x", "function", "probability"].map(|name| call.value(name));
            if probability.is_known() {
                call.share("probability")?;
            }
            let draw = call.builtin("random.uniform", [Dense::sizes([]).into()])?;
            let applies = call.builtin("less", [draw, probability])?;
            call.choose(&applies, |machine, applies| match applies {
                true => machine.call_on_element(&function, argument.clone()),
                false => Ok(argument.clone()),
            })
        },
    },
    Builtin {
        signature: "random.choice(items)",
        doc: "One item of a list, or one row of a tensor, with even chances.",
        example: r#"random.choice(["a", "b", "c"])"#,
        run: |call| {
            let items = call.value("items");
            let count = call.builtin("len", [items.clone()])?;
            let position = call.builtin(
                "random.uniform",
                [Dense::sizes([]).into(), Value::Int(0), count, Value::DType(DType::Int64)],
            )?;
            // The items of a list may differ in kind, which a check can't promise anything of.
            if !position.is_known() && !call.is_in_stage() { Ok(Value::Unknown) } else { call.row(&items, position) }
        },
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
        signature: "random.truncated_normal(shape, mean=0.0, stddev=1.0, dtype=float32, seed=none)",
        doc: "Like `random.normal`, but never more than two deviations from the mean.",
        example: "random.truncated_normal([3])",
        run: |call| {
            let draws = for_each(call, Dense::scalar(0.0).into(), |random, _| Some(random.truncated_normal()))?;
            let (scale, offset) = (number(call, "stddev", draws.dtype())?, number(call, "mean", draws.dtype())?);
            rescale(call, draws, scale, offset)
        },
    },
    Builtin {
        signature: "random.gamma(shape, alpha, beta=none, dtype=float32, seed=none)",
        doc: "Floats from a gamma distribution of rate `beta`, with the axes of `alpha` after `shape`.",
        example: "random.gamma([3], 2.0)",
        run: |call| {
            let alpha = call.arg("alpha")?;
            let draws = for_each(call, alpha, |random, alpha| (alpha > 0.0).then(|| random.log_gamma(alpha).exp()))?;
            let rate = if call.has("beta") { call.value("beta") } else { Value::Int(1) };
            call.builtin("divide", [draws.into(), rate])
        },
    },
    Builtin {
        signature: "random.poisson(shape, lam, dtype=float32, seed=none)",
        doc: "Counts from a Poisson distribution of mean `lam`, with its axes after `shape`.",
        example: "random.poisson([3], 4.0, int64)",
        run: |call| {
            let mean = call.arg("lam")?;
            Ok(for_each(call, mean, |random, mean| (mean >= 0.0).then(|| random.poisson(mean)))?.into())
        },
    },
    Builtin {
        signature: "random.negatives(positives, num_items, count, weights=none, seed=none)",
        doc: "`count` ids below `num_items` that are not among `positives`, each drawn by itself, evenly or by `weights`.",
        example: "random.negatives([0, 2], 5, 3)",
        run: negatives,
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

/// Draws of the argument `shape` for each value of `parameter`. `draw` gives none for one that it can't take.
fn for_each(call: &mut Call, parameter: Term, draw: fn(&mut Philox, f64) -> Option<f64>) -> Result<Term> {
    const MOST: f64 = 1e15;
    let (dtype, name): (DType, _) = (call.arg("dtype")?, call.name());
    let is_fit = dtype.is_float() || dtype.is_integer() && name == "random.poisson";
    ensure!(is_fit, "cannot draw {dtype} values from this distribution"; "draw floats, and `cast` them");
    let rule = move |inputs: &[Operand]| {
        inputs[2].require("a parameter", "numbers", DType::is_number)?;
        Ok([TensorSpec::dense(dtype, [&inputs[1].sizes("shape")?, inputs[2].dense_dims()?].concat())])
    };
    let op = defined(rule, move |inputs| {
        let (mut random, parameters) = (generator(inputs[0]), inputs[2].cast(DType::Float64));
        let shape: Vec<_> =
            inputs[1].ints().iter().map(|&size| size as usize).chain(parameters.shape().iter().copied()).collect();
        let one = |&value: &f64| {
            let drawn = (value <= MOST).then(|| draw(&mut random, value)).flatten();
            drawn.ok_or_else(
                || fault!("`{name}` can't have the parameter {value}"; "use a positive number up to {MOST:e}"),
            )
        };
        let size = if shape.contains(&0) { 0 } else { shape.iter().product() };
        Ok([Dense::new(&shape, parameters.values().iter().cycle().take(size).map(one).collect::<Result<_>>()?)])
    });
    let inputs = [key(call)?, call.arg("shape")?, parameter];
    Ok(call.apply_multi(op, &inputs)?.remove(0))
}

fn negatives(call: &mut Call) -> Result<Value> {
    let weights = match call.is_checking() {
        true => call.arg_if_known::<Option<Vec<f64>>>("weights")?.flatten(),
        false => call.arg("weights")?,
    };
    let shares = weights.map(|weights| Shares::new(&weights).map(Arc::new)).transpose()?;
    let inputs = [key(call)?, call.arg("positives")?, call.arg("num_items")?, call.arg("count")?];
    Ok(call.apply(Negatives { shares }, &inputs)?.into())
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
