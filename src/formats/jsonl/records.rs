//! A file as batches of JSON texts, and the errors that say which of them is not JSON.

use jiter::{Jiter, JiterError, JiterErrorType, JsonErrorType, Peek};

use super::items::{Framing, Items};
use crate::error::{Error, Result, fault};
use crate::formats::encoding::{Decoding, Encoding};
use crate::formats::sampling::Amount;
use crate::formats::text::{Block, Lines, locate_lines};
use crate::limits::MAX_DEPTH;
use crate::storage::input::Input;
use crate::storage::paths::FilePath;
use crate::wording::excerpt;

enum Texts {
    Lines(Lines),
    Items(Items),
}

pub struct Records {
    texts: Texts,
    path: FilePath,
}

impl Records {
    /// `open` is [`Input::open`] or [`Input::sample`].
    pub fn open(path: &FilePath, open: fn(&FilePath) -> Result<Input>, encoding: Encoding) -> Result<Records> {
        let texts = match Framing::of(Input::sample(path)?, encoding)? {
            Framing::Lines => Texts::Lines(Lines::new(open(path)?, encoding)?),
            framing => Texts::Items(Items::new(open(path)?, encoding, framing)?),
        };
        Ok(Records { texts, path: path.clone() })
    }

    /// At most `most` records, or none at the end. After an error it goes on as far as it can.
    pub fn next_batch(&mut self, most: usize) -> Result<Option<Batch>> {
        let (block, numbering) = match &mut self.texts {
            Texts::Lines(lines) => (lines.next_block(most)?, Numbering::Lines),
            Texts::Items(items) => (items.next_block(most)?, Numbering::Records(items.decoding())),
        };
        Ok(block.map(|block| Batch { block, path: self.path.clone(), numbering }))
    }

    /// As [`crate::formats::source::FileReader::locate`].
    pub fn locate(&mut self, note: &mut dyn FnMut(u64, u64)) -> Result<bool> {
        let Texts::Lines(lines) = &mut self.texts else { return Ok(false) };
        let records =
            |block: &Block| Some(Batch::of_lines(block.clone(), &self.path).records().map(|(line, _)| line).collect());
        locate_lines(&self.path, || lines.next_block(usize::MAX), records, note)
    }

    pub fn path(&self) -> &FilePath {
        &self.path
    }

    /// The records in `lines` from the middle of this file. None unless a record is a line.
    pub fn stretch(&self, lines: Input, encoding: Encoding) -> Option<Batch> {
        let Texts::Lines(_) = self.texts else { return None };
        Some(Batch { block: Lines::stretch(lines, encoding)?, path: self.path.clone(), numbering: Numbering::Unknown })
    }
}

#[derive(Clone, Copy)]
enum Numbering {
    Lines,
    /// Their text has not been checked to be UTF-8.
    Records(Decoding),
    Unknown,
}

pub struct Batch {
    pub block: Block,
    path: FilePath,
    numbering: Numbering,
}

impl Batch {
    pub fn of_lines(block: Block, path: &FilePath) -> Batch {
        Batch { block, path: path.clone(), numbering: Numbering::Lines }
    }

    /// What the records' numbers count.
    pub fn unit(&self) -> &'static str {
        if let Numbering::Records(_) = self.numbering { "record" } else { "line" }
    }

    pub fn with_amount(self) -> (Batch, Amount) {
        let (block, amount) = self.block.with_amount();
        (Batch { block, ..self }, amount)
    }

    /// The number and text of each record.
    pub(super) fn records(&self) -> impl Iterator<Item = (u64, &[u8])> {
        self.block.line_numbers().zip(self.block.lines()).filter(|(_, text)| !text.trim_ascii_start().is_empty())
    }

    pub(super) fn place(&self, number: u64) -> String {
        match self.numbering {
            Numbering::Unknown => format!("a line far into {}", self.path),
            _ => format!("{} {number} of {}", self.unit(), self.path),
        }
    }

    /// Fails unless `text` is one JSON object.
    pub(super) fn validate(&self, number: u64, text: &[u8]) -> Result<()> {
        if let (Numbering::Records(decoding), Err(_)) = (self.numbering, str::from_utf8(text)) {
            return Err(decoding.refusal(self.place(number)));
        }
        match validate(text).map_err(|cause| not_json(&self.place(number), text, cause))? {
            Peek::Object => Ok(()),
            other => Err(fault!(
                "{} is {}, not an object", self.place(number), noun(other);
                "give the file an object a line, or one array of objects"
            )),
        }
    }
}

/// How the one value in `text` begins.
pub(super) fn validate(text: &[u8]) -> Result<Peek, JiterError> {
    let mut json = Jiter::new(text).with_allow_inf_nan();
    let peek = json.peek()?;
    json.known_skip(peek)?;
    json.finish().map(|()| peek)
}

pub(super) fn not_json(place: &str, text: &[u8], cause: JiterError) -> Error {
    use JsonErrorType::{LoneLeadingSurrogateInHexEscape, RecursionLimitExceeded, UnexpectedEndOfHexEscape};
    let rest = text.get(cause.index..).unwrap_or_default().trim_ascii();
    let error = match cause.error_type {
        JiterErrorType::JsonError(RecursionLimitExceeded) => return too_deep().within(place),
        JiterErrorType::JsonError(LoneLeadingSurrogateInHexEscape | UnexpectedEndOfHexEscape) => fault!(
            "{place} has a lone surrogate: half of the `\\u` pair for a character such as an emoji";
            "the text was cut there before it was saved; mend it, or drop it with `ignore_errors`"
        ),
        problem => {
            let is_python = [&b"'"[..], b"True", b"False", b"None"].iter().any(|python| rest.starts_with(python));
            let help = match is_python {
                true => "this looks like Python's `repr`: write it with `json.dumps`",
                false => "mend it, or drop it with `ignore_errors`",
            };
            let problem = problem.to_string().replace("EOF while parsing", "it ends inside");
            fault!("{place} is not JSON: {problem}"; "{help}")
        }
    };
    if rest.is_empty() { error } else { error.with_note(format!("at {}", excerpt(rest, 40))) }
}

pub(super) fn too_deep() -> Error {
    fault!("its values nest more than {MAX_DEPTH} deep"; "flatten them")
}

/// What kind of value begins so.
pub(super) fn noun(peek: Peek) -> &'static str {
    match peek {
        Peek::Null => "null",
        Peek::True | Peek::False => "a bool",
        Peek::String => "a string",
        Peek::Array => "a list",
        Peek::Object => "an object",
        _ => "a number",
    }
}
