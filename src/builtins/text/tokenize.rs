//! Text to token ids, and back.

use std::sync::Arc;

use super::tokenizer::{Named, named, named_if_known};
use crate::error::{Result, fault};
use crate::formats::tokenizer::{Specials, Tokenizer, offsets};
use crate::interp::{Builtin, Call, Term, Value};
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
        signature: "tokenize(text, tokenizer, add_special_tokens=true)",
        doc: "The int64 ids of a text, or a ragged row for each of several, by a `tokenizer` or the path of one.",
        example: r#"tokenize("Water the beans.", "data/tokenizer.json")"#,
        run: |call| {
            let specials = if call.arg("add_special_tokens")? { Specials::Added } else { Specials::Spelt };
            match named_if_known(call)? {
                Some(Named { tokenizer, .. }) => call.run(Tokenize { tokenizer, specials }, &["text"]),
                None => Ok(Term::opaque(spec_of_lists(&call.arg::<Term>("text")?.operand(), DType::Int64)?).into()),
            }
        },
    },
    Builtin {
        signature: "tokenize_pair(first, second, tokenizer)",
        doc: "Two texts as one sequence, as `{ids, type_ids}`.",
        example: r#"tokenize_pair("Water the beans.", "Why?", "data/tokenizer.json")"#,
        run: |call| {
            let tokenizer = named(call, "tokenizer")?.tokenizer;
            let op = defined(lists_of_texts, move |texts| {
                Ok(tokenizer.encode_pair(utf8(texts[0].bytes())?, utf8(texts[1].bytes())?)?.map(Dense::vector))
            });
            let texts = [call.arg("first")?, call.arg("second")?];
            call.run_to_record(op, &texts, &["ids", "type_ids"])
        },
    },
    Builtin {
        signature: "tokenize_with_offsets(text, tokenizer)",
        doc: "The tokens of a text, with none added, and the bytes that each covers, as `{ids, starts, ends}`.",
        example: r#"tokenize_with_offsets("Water the beans.", "data/tokenizer.json")"#,
        run: |call| {
            let tokenizer = named(call, "tokenizer")?.tokenizer;
            let op = defined(lists_of_texts, move |texts| {
                let (text, mut ids) = (utf8(texts[0].bytes())?, Vec::new());
                tokenizer.encode(text, Specials::Spelt, &mut ids)?;
                let spans = offsets(&tokenizer, text, &ids)?;
                Ok([
                    Dense::vector(ids),
                    Dense::sizes(spans.iter().map(|span| span.start)),
                    Dense::sizes(spans.iter().map(|span| span.end)),
                ])
            });
            let text = call.arg("text")?;
            call.run_to_record(op, &[text], &["ids", "starts", "ends"])
        },
    },
    Builtin {
        signature: "detokenize(ids, tokenizer, skip_special_tokens=false)",
        doc: "The text of the ids along the last axis.",
        example: r#"tokenize("Water the beans.", "data/chat_model") |> detokenize("data/chat_model")"#,
        run: |call| {
            let op = Detokenize {
                tokenizer: named(call, "tokenizer")?.tokenizer,
                skips_specials: call.arg("skip_special_tokens")?,
            };
            call.run(op, &["ids"])
        },
    },
];

fn tokenizer(call: &mut Call) -> Result<Value> {
    let found = named(call, "path")?;
    let (model, Named { file, tokenizer }) = (found.model(call)?, found);
    call.session.note_listed(std::slice::from_ref(&file));
    let id = |id: u32| Value::Int(id.into());
    let roles = model.roles.iter().map(|(role, _, own)| (format!("{role}_id"), id(*own)));
    let special = Value::record(tokenizer.specials().iter().map(|(token, own)| (token.as_str(), id(*own))))?;
    let others = [
        ("vocab_size", Value::Int(tokenizer.size() as i64)),
        ("special", special),
        ("path", Value::string(&*file.shown)),
    ];
    Value::record(roles.chain(others.map(|(name, value)| (name.into(), value))))
}

pub(super) fn utf8(bytes: &[u8]) -> Result<&str> {
    str::from_utf8(bytes).map_err(|_| {
        fault!("cannot tokenize {}, which is not UTF-8", excerpt(bytes, 40); "mend it with `strings.unicode_decode` and then `strings.unicode_encode`")
    })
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
                self.tokenizer.encode(utf8(text)?, self.specials, &mut ids)?;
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
