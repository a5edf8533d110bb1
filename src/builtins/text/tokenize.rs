//! Text to token ids, and back.

use std::sync::Arc;

use super::tokenizer::{named, named_if_known, named_with_settings};
use crate::error::{Result, Warn, fault};
use crate::formats::tokenizer::{SpecialToken, Specials, Tokenizer, utf8};
use crate::interp::{Builtin, Call, Term, Value};
use crate::storage::paths::Listing;
use crate::tensor::ops::defined::defined;
use crate::tensor::ops::text::lists::{along_last_axis, on_all_rows, require_axis, spec_of_lists, to_lists};
use crate::tensor::{Column, DType, Dense, Job, Kind, Op, Operand, Ragged, StringsBuilder, Tensor, TensorSpec};
use crate::wording::excerpt;

pub const BUILTINS: &[Builtin] = &[
    Builtin {
        signature: "tokenizer(path)",
        doc: "A model's tokenizer, from its folder or its `tokenizer.json`: a record with `eos_token_id` and its kin, `vocab_size` and `special`.",
        example: r#"tokenizer("data/chat_model").eos_token_id"#,
        run: tokenizer,
    },
    Builtin {
        signature: "tokenize(text, tokenizer, add_special_tokens=true, parse_special_tokens=false)",
        doc: "The int64 ids of a text, or a ragged row for each of several, by a `tokenizer` or the path of one.",
        example: r#"tokenize("Water the beans.", "data/tokenizer.json")"#,
        run: tokenize,
    },
    Builtin {
        signature: "tokenize_pair(first, second, tokenizer, parse_special_tokens=false)",
        doc: "Two texts as one sequence, as `{ids, type_ids}`.",
        example: r#"tokenize_pair("Water the beans.", "Why?", "data/tokenizer.json")"#,
        run: |call| {
            let tokenizer = named(call, "tokenizer")?.tokenizer.clone();
            let parses_specials = call.arg("parse_special_tokens")?;
            let op = defined(lists_of_texts, move |texts| {
                let encoded = tokenizer.encode_pair(utf8(texts[0].bytes())?, utf8(texts[1].bytes())?, parses_specials);
                Ok(encoded?.map(Dense::vector))
            });
            let texts = [call.arg("first")?, call.arg("second")?];
            call.run_to_record(op, &texts, &["ids", "type_ids"])
        },
    },
    Builtin {
        signature: "detokenize(ids, tokenizer, skip_special_tokens=false)",
        doc: "The text of the ids along the last axis.",
        example: r#"tokenize("Water the beans.", "data/chat_model") |> detokenize("data/chat_model")"#,
        run: |call| {
            let op = Detokenize {
                tokenizer: named(call, "tokenizer")?.tokenizer.clone(),
                skips_specials: call.arg("skip_special_tokens")?,
            };
            call.run(op, &["ids"])
        },
    },
];

fn tokenizer(call: &mut Call) -> Result<Value> {
    let model = named_with_settings(call, "path")?;
    let file = &model.files.tokenizer;
    call.session.note_listed(&Listing::of([file.clone()]));
    let id = |id: u32| Value::Int(id.into());
    let named = model.named_tokens.iter().map(|token| (format!("{}_id", token.name), id(token.id)));
    let special = Value::record(model.tokenizer.specials().iter().map(|token| (token.text.as_str(), id(token.id))))?;
    let others = [
        ("vocab_size", Value::Int(model.tokenizer.size() as i64)),
        ("special", special),
        ("path", Value::string(&*file.shown)),
    ];
    Value::record(named.chain(others.map(|(name, value)| (name.into(), value))))
}

fn tokenize(call: &mut Call) -> Result<Value> {
    let specials =
        Specials { are_added: call.arg("add_special_tokens")?, are_parsed: call.arg("parse_special_tokens")? };
    match named_if_known(call)? {
        Some(model) => {
            call.run(Tokenize { tokenizer: model.tokenizer.clone(), specials, warn: call.warner() }, &["text"])
        }
        None => Ok(Term::opaque(spec_of_lists(&call.arg::<Term>("text")?.operand(), DType::Int64)?).into()),
    }
}

fn lists_of_texts<const N: usize>(texts: &[Operand]) -> Result<[TensorSpec; N]> {
    for text in texts {
        text.require("text", "a string", |dtype| dtype == DType::String)?;
        text.require_scalar("text")?;
    }
    Ok(std::array::from_fn(|_| TensorSpec::dense(DType::Int64, [None])))
}

struct Tokenize {
    tokenizer: Arc<Tokenizer>,
    specials: Specials,
    warn: Warn,
}

impl Tokenize {
    /// A special token at either end of a text was probably put there to be a token.
    fn warn_of_special_at_an_end(&self, text: &str) {
        let may_have_one = !self.specials.are_parsed && (text.ends_with(['>', ']']) || text.starts_with(['<', '[']));
        let is_at_an_end = |token: &&SpecialToken| text.ends_with(&token.text) || text.starts_with(&token.text);
        if let Some(token) = may_have_one.then(|| self.tokenizer.specials().iter().find(is_at_an_end)).flatten() {
            (self.warn)(fault!(
                "a text begins or ends with {}, which stays text and is not that token",
                excerpt(token.text.as_bytes(), 40);
                "for the token, add its id with `concat`, or pass `parse_special_tokens=true`"
            ));
        }
    }
}

impl Op for Tokenize {
    fn spec(&self, inputs: &[Operand]) -> Result<TensorSpec> {
        inputs[0].require("text", "strings", |dtype| dtype == DType::String)?;
        spec_of_lists(&inputs[0], DType::Int64)
    }

    fn run(&self, job: &Job) -> Result<Tensor> {
        to_lists(&job.inputs[0], |texts| {
            let (mut ids, mut ends) = (Vec::with_capacity(texts.joined().len() / 3), vec![0]);
            for text in texts.iter() {
                let text = utf8(text)?;
                self.warn_of_special_at_an_end(text);
                self.tokenizer.encode(text, self.specials, &mut ids)?;
                ends.push(ids.len());
            }
            Ok(Ragged::new(Dense::sizes(ends), Dense::vector(ids)))
        })
    }

    fn run_columns(&self, inputs: &[Column], _: &TensorSpec) -> Result<Option<Column>> {
        on_all_rows(self, inputs)
    }
}

struct Detokenize {
    tokenizer: Arc<Tokenizer>,
    skips_specials: bool,
}

impl Op for Detokenize {
    fn spec(&self, inputs: &[Operand]) -> Result<TensorSpec> {
        let ids = &inputs[0];
        ids.refuse_sparse()?;
        ids.require("ids", "integers", DType::is_integer)?;
        require_axis(ids, "ids")?;
        let outer = ids.shape.dims()?.split_last().map_or(&[][..], |(_, outer)| outer);
        let kind = Kind::with_ragged_rank(ids.kind.ragged_rank().min(outer.len().saturating_sub(1)));
        Ok(TensorSpec::new(kind, DType::String, outer))
    }

    fn run(&self, job: &Job) -> Result<Tensor> {
        along_last_axis(&job.inputs[0], |lists| {
            let ids = lists.values().flat_values().ints();
            let texts = lists.ranges().map(|range| self.tokenizer.decode(&ids[range], self.skips_specials));
            Ok(texts.collect::<Result<StringsBuilder>>()?.into_vector().into())
        })
    }
}
