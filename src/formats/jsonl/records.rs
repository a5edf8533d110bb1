//! A file as batches of JSON texts, and the errors that say which of them is not JSON.

use jiter::{Jiter, JiterError, JiterErrorType, JsonErrorType, Peek};

use super::array::{Items, begins_array};
use crate::error::{Error, Result, Warn, fault};
use crate::formats::input::Input;
use crate::formats::paths::FilePath;
use crate::formats::text::{Block, Lines};
use crate::limits::MAX_DEPTH;
use crate::wording::excerpt;

enum Source {
    Lines(Lines),
    /// With the warning of a legacy encoding, until it is used.
    Array(Items, Option<Warn>),
}

pub struct Records {
    source: Source,
    path: FilePath,
}

impl Records {
    /// `open` is [`Input::open`] or [`Input::sample`].
    pub fn open(path: &FilePath, open: fn(&FilePath) -> Result<Input>, warn: Warn) -> Result<Records> {
        let source = match begins_array(Input::sample(path)?)? {
            true => Source::Array(Items::new(open(path)?)?, Some(warn)),
            false => Source::Lines(Lines::new(open(path)?, warn)?),
        };
        Ok(Records { source, path: path.clone() })
    }

    /// At most `most` records, or none at the end. After an error it goes on as far as it can.
    pub fn next_batch(&mut self, most: usize) -> Result<Option<Batch>> {
        let (block, unit) = match &mut self.source {
            Source::Lines(lines) => (lines.next_block(most)?, "line"),
            Source::Array(items, warn) => {
                (items.next_block(most)?.map(|block| block.decode_legacy(&self.path, "record", warn)), "record")
            }
        };
        Ok(block.map(|block| Batch { block, path: self.path.clone(), unit }))
    }
}

pub struct Batch {
    block: Block,
    pub path: FilePath,
    /// What the records' numbers count.
    pub unit: &'static str,
}

impl Batch {
    /// A bound on the number of records.
    pub fn most_rows(&self) -> usize {
        self.block.line_count
    }

    /// The number and text of each record.
    pub(super) fn records(&self) -> impl Iterator<Item = (u64, &[u8])> {
        self.block.line_numbers().zip(self.block.lines()).filter(|(_, text)| !text.trim_ascii_start().is_empty())
    }

    pub(super) fn place(&self, number: u64) -> String {
        format!("{} {number} of {}", self.unit, self.path)
    }

    /// Fails unless `text` is one JSON object.
    pub(super) fn validate(&self, number: u64, text: &[u8]) -> Result<()> {
        let mut json = Jiter::new(text).with_allow_inf_nan();
        let peek = json.peek().and_then(|peek| json.known_skip(peek).and_then(|()| json.finish()).map(|()| peek));
        match peek.map_err(|cause| self.not_json(number, text, cause))? {
            Peek::Object => Ok(()),
            other => Err(fault!(
                "{} is {}, not an object", self.place(number), noun(other);
                "give the file an object a line, or one array of objects"
            )),
        }
    }

    pub(super) fn not_json(&self, number: u64, text: &[u8], cause: JiterError) -> Error {
        if cause.error_type == JiterErrorType::JsonError(JsonErrorType::RecursionLimitExceeded) {
            return too_deep().within(self.place(number));
        }
        let rest = text.get(cause.index..).unwrap_or_default().trim_ascii();
        let problem = cause.error_type.to_string().replace("EOF while parsing", "it ends inside");
        let help = match text.trim_ascii() {
            b"{" => "put each object on one line, as `jq -c` does".into(),
            _ if [&b"'"[..], b"True", b"False", b"None"].iter().any(|python| rest.starts_with(python)) => {
                "this looks like Python's `repr`: write it with `json.dumps`".into()
            }
            _ => format!("mend the {}, or drop it with `ignore_errors`", self.unit),
        };
        let error = fault!("{} is not JSON: {problem}", self.place(number); "{help}");
        if rest.is_empty() { error } else { error.with_note(format!("at {}", excerpt(rest, 40))) }
    }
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
