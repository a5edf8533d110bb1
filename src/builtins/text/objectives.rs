//! The objectives that hide or move tokens at random.

use super::tokenizer::{named, named_with_settings};
use crate::error::{Culprit, Result, bail, ensure, fault};
use crate::formats::tokenizer::Model;
use crate::interp::{Builtin, Call, Term, Value};
use crate::tensor::ops::defined::defined;
use crate::tensor::ops::objectives::{filled_in_the_middle, masked, noise_spans};
use crate::tensor::ops::random::generator;
use crate::tensor::{DType, Dense, Operand, TensorSpec};

/// The prefix, suffix and middle, as StarCoder's, Qwen's and CodeLlama's families spell them.
const FILL_MARKERS: [[&str; 3]; 3] = [
    ["<fim_prefix>", "<fim_suffix>", "<fim_middle>"],
    ["<|fim_prefix|>", "<|fim_suffix|>", "<|fim_middle|>"],
    ["▁<PRE>", "▁<SUF>", "▁<MID>"],
];

pub const BUILTINS: &[Builtin] = &[
    Builtin {
        signature: "mask_tokens(ids, tokenizer, rate=0.15, seed=none)",
        doc: "BERT's objective, as `{ids, labels}`: a share of the ordinary tokens is hidden, and the others have the label -100.",
        example: r#"mask_tokens(range(20, 40), "data/chat_model")"#,
        run: mask_tokens,
    },
    Builtin {
        signature: "corrupt_spans(ids, tokenizer, density=0.15, mean_length=3.0, seed=none)",
        doc: "T5's objective, as `{inputs, targets}`: spans give way to `<extra_id_0>` and so on, and both end in the end token.",
        example: r#"corrupt_spans(range(20, 40), "data/chat_model")"#,
        run: corrupt_spans,
    },
    Builtin {
        signature: "fill_in_the_middle(ids, tokenizer, rate=0.5, suffix_first_rate=0.5, markers=none, seed=none)",
        doc: "At this `rate`, moves a random middle of the ids to their end; `markers` are the ids for the prefix, suffix and middle.",
        example: r#"fill_in_the_middle(range(20, 30), "data/chat_model", rate=1.0)"#,
        run: fill_in_the_middle,
    },
];

/// The key of a draw, and the ids.
fn inputs(call: &mut Call) -> Result<[Term; 2]> {
    let seed = call.arg("seed")?;
    Ok([call.draw_key(seed), call.arg("ids")?])
}

fn vectors<const N: usize>(inputs: &[Operand]) -> Result<[TensorSpec; N]> {
    inputs[1].require("ids", "integers", DType::is_integer)?;
    inputs[1].require_rank("ids", 1..=1, "a vector")?;
    Ok(std::array::from_fn(|_| TensorSpec::dense(DType::Int64, [None])))
}

fn role(model: &Model, role: &str) -> Result<i64> {
    model.named_token(role).map(|token| token.id.into()).ok_or_else(|| {
        fault!("this tokenizer has no `{role}`"; "use that of a model which was trained so").blaming(Culprit::Script)
    })
}

fn mask_tokens(call: &mut Call) -> Result<Value> {
    let found = named_with_settings(call, "tokenizer")?;
    let rate = call.share("rate")?;
    let mask = role(&found, "mask_token")?;
    let rule = |inputs: &[Operand]| {
        inputs[1].require("ids", "integers", DType::is_integer)?;
        Ok([0; 2].map(|_| inputs[1].with_dtype(DType::Int64)))
    };
    let op = defined(rule, move |inputs| {
        let is_special = |id: i64| u32::try_from(id).is_ok_and(|id| found.tokenizer.special(id).is_some());
        let results =
            masked(&inputs[1].ints(), rate, mask, found.tokenizer.size() as u64, is_special, &mut generator(inputs[0]));
        Ok(results.map(|values| Dense::new(inputs[1].shape(), values)))
    });
    let inputs = inputs(call)?;
    call.run_to_record(op, &inputs, &["ids", "labels"])
}

fn corrupt_spans(call: &mut Call) -> Result<Value> {
    let found = named_with_settings(call, "tokenizer")?;
    let density = call.share("density")?;
    let mean_length: f64 = call.arg("mean_length")?;
    ensure!(mean_length >= 1.0, "`mean_length` can't be {mean_length}"; "use 1 or more");
    let end = role(&found, "eos_token")?;
    let sentinels: Vec<i64> =
        (0..).map_while(|number| found.tokenizer.id_of(&format!("<extra_id_{number}>"))).map(i64::from).collect();
    let op = defined(vectors, move |inputs| {
        let all = inputs[1].ints();
        let ids = all.strip_suffix(&[end]).unwrap_or(&all);
        let spans = noise_spans(ids.len(), density, mean_length, &mut generator(inputs[0]));
        ensure!(
            spans.len() <= sentinels.len(), "{} spans need more than the tokenizer's {} `<extra_id_N>` tokens", spans.len(), sentinels.len();
            "use shorter sequences, or longer spans"
        );
        let (mut kept, mut dropped, mut done) = (Vec::new(), Vec::new(), 0);
        for (span, sentinel) in spans.into_iter().zip(&sentinels) {
            kept.extend(ids[done..span.start].iter().chain([sentinel]));
            done = span.end;
            dropped.extend([sentinel].into_iter().chain(&ids[span]));
        }
        Ok([[&kept, &ids[done..], &[end]].concat(), [&dropped[..], &[end]].concat()].map(Dense::vector))
    });
    let inputs = inputs(call)?;
    call.run_to_record(op, &inputs, &["inputs", "targets"])
}

fn fill_in_the_middle(call: &mut Call) -> Result<Value> {
    let (found, rate, suffix_first_rate) =
        (named(call, "tokenizer")?, call.share("rate")?, call.share("suffix_first_rate")?);
    let ids_of = |tokens: &[&str; 3]| tokens.iter().map(|token| found.tokenizer.id_of(token).map(i64::from)).collect();
    let markers = call.arg::<Option<Vec<i64>>>("markers")?.or_else(|| FILL_MARKERS.iter().find_map(ids_of));
    let Some(markers) = markers.and_then(|markers| <[i64; 3]>::try_from(markers).ok()) else {
        bail!("this needs three markers, such as `<fim_prefix>`"; "pass `markers=[prefix, suffix, middle]`, with their ids")
    };
    let op = defined(vectors, move |inputs| {
        let (ids, mut random) = (inputs[1].ints(), generator(inputs[0]));
        let (is_changed, is_suffix_first) = (random.unit_f64() < rate, random.unit_f64() < suffix_first_rate);
        Ok([Dense::vector(if is_changed {
            filled_in_the_middle(&ids, markers, is_suffix_first, &mut random)
        } else {
            ids.into()
        })])
    });
    let inputs = inputs(call)?;
    Ok(call.apply_multi(op, &inputs)?.remove(0).into())
}
