//! Tokens with their places in the text, for tagging and for extractive questions.

use std::ops::Range;
use std::sync::Arc;

use super::tokenizer::{Identity, identity, named};
use crate::error::{Culprit, Result, ensure};
use crate::formats::tokenizer::{Located, LocatedToken, Locator, Text, Unit, utf8};
use crate::interp::{Builtin, Call, Value};
use crate::kept::Kept;
use crate::tensor::{DType, Dense, Kind, MultiOp, Operand, Outputs, Ragged, Tensor, TensorSpec};

pub const BUILTINS: &[Builtin] = &[
    Builtin {
        signature: "tokenize_with_offsets(text, tokenizer, add_special_tokens=false, unit=\"bytes\", \
            parse_special_tokens=false)",
        doc: "The tokens of a text or of a vector of words, and where each lies, as `{ids, starts, ends, word_ids}`.",
        example: r#"tokenize_with_offsets("Water the beans.", "data/tokenizer.json")"#,
        run: |call| {
            let op = Locate { adds_specials: call.arg("add_special_tokens")?, ..Locate::new(call)? };
            let text = call.arg("text")?;
            call.run_to_record(op, &[text], &FIELDS[..4])
        },
    },
    Builtin {
        signature: "tokenize_windows(text, tokenizer, length, overlap=0, question=none, unit=\"bytes\", \
            parse_special_tokens=false)",
        doc: "A long text as rows of at most `length` tokens that share `overlap`, each after the `question`, with \
            offsets.",
        example: r#"tokenize_windows("Water the beans.", "data/tokenizer.json", 12, overlap=2, question="Why?")"#,
        run: tokenize_windows,
    },
];

const FIELDS: [&str; 5] = ["ids", "starts", "ends", "word_ids", "type_ids"];

fn tokenize_windows(call: &mut Call) -> Result<Value> {
    let length = call.positive("length")?;
    let overlap: i64 = call.arg("overlap")?;
    ensure!(
        (0..length as i64).contains(&overlap), "`overlap` can't be {overlap}";
        "use 0 or more, and less than `length`"
    );
    let op = Locate { windows: Some((length, overlap as usize)), ..Locate::new(call)? };
    let mut inputs = vec![call.arg("text")?];
    inputs.extend(call.has("question").then(|| call.arg("question")).transpose()?);
    call.run_to_record(op, &inputs, &FIELDS)
}

/// Its inputs are the text, and then any question.
struct Locate {
    locator: Arc<Locator>,
    adds_specials: bool,
    unit: Unit,
    /// Their length and overlap.
    windows: Option<(usize, usize)>,
}

impl Locate {
    fn new(call: &mut Call) -> Result<Locate> {
        static KEPT: Kept<(Identity, bool), Locator> = Kept::new();
        let model = named(call, "tokenizer")?;
        let parses_specials = call.arg("parse_special_tokens")?;
        let locator = KEPT.get((identity(&model.files), parses_specials), || Locator::read(&model, parses_specials));
        Ok(Locate {
            locator: locator.map_err(|error| call.blame("tokenizer", error).blaming(Culprit::Script))?,
            adds_specials: true,
            unit: call.choice("unit", &[("bytes", Unit::Bytes), ("characters", Unit::Characters)])?,
            windows: None,
        })
    }
}

/// The values of [`FIELDS`]. A token that isn't of the text has the word -1, and offsets of 0.
fn fields(token: &LocatedToken) -> [i64; 5] {
    let (word, Range { start, end }) = token.place.clone().map_or((-1, 0..0), |(word, range)| (word.into(), range));
    [token.id.into(), start as i64, end as i64, word, token.type_id.into()]
}

impl MultiOp for Locate {
    fn specs(&self, inputs: &[Operand]) -> Result<Outputs<TensorSpec>> {
        for (input, name) in inputs.iter().zip(["text", "question"]) {
            input.require_dense()?;
            input.require(name, "text", |dtype| dtype == DType::String)?;
        }
        inputs[0].require_rank("text", 0..=1, "a string or a vector of words")?;
        inputs.get(1).map_or(Ok(()), |question| question.require_scalar("question"))?;
        Ok(match self.windows {
            Some(_) => vec![TensorSpec::new(Kind::Ragged(1), DType::Int64, [None, None]); 5].into(),
            None => vec![TensorSpec::dense(DType::Int64, [None]); 4].into(),
        })
    }

    fn apply(&self, inputs: &[Tensor]) -> Result<Outputs<Tensor>> {
        let count = self.specs(&inputs.iter().map(Operand::of).collect::<Vec<_>>())?.len();
        let given = inputs[0].flat_values();
        let text = match given.rank() {
            0 => Text::Whole(utf8(given.bytes())?),
            _ => Text::Words(given.strings().iter().map(utf8).collect::<Result<_>>()?),
        };
        let question = inputs.get(1).map(|question| utf8(question.flat_values().bytes())).transpose()?;
        let located = self.locator.locate(question, &text, self.adds_specials, self.unit)?;
        let rows = match self.windows {
            Some((length, overlap)) => located.windows(length, overlap)?,
            None => vec![located],
        };
        let field = |field: usize| {
            let values = Dense::vector(rows.iter().flat_map(|row| &row.0).map(|token| fields(token)[field]).collect());
            match self.windows {
                Some(_) => Ragged::from_lengths(rows.iter().map(|Located(row)| row.len()), values).into(),
                None => values.into(),
            }
        };
        Ok((0..count).map(field).collect())
    }
}
