//! Tokens that know where they lie in their text, and windows over them.

use std::ops::Range;

use crate::error::{Result, ensure};
use crate::wording::plural;

/// What offsets count.
#[derive(Clone, Copy, PartialEq)]
pub enum Unit {
    Bytes,
    Characters,
}

pub enum Text<'a> {
    Whole(&'a str),
    /// The offsets of a token are then within its word.
    Words(Vec<&'a str>),
}

#[derive(Clone)]
pub struct LocatedToken {
    pub id: u32,
    pub type_id: u32,
    /// The number of its word, and its offsets. None for an added token, and for one of the question.
    pub place: Option<(u32, Range<usize>)>,
}

/// The tokens of a text, with any question and added tokens around them.
pub struct Located(pub Vec<LocatedToken>);

impl Located {
    /// Sequences of at most `length` tokens that together hold all the text. Each has the question and the added
    /// tokens, and repeats the last `overlap` tokens of the text from the one before.
    pub fn windows(&self, length: usize, overlap: usize) -> Result<Vec<Located>> {
        let tokens = &self.0[..];
        if tokens.len() <= length {
            return Ok(vec![Located(tokens.to_vec())]);
        }
        let first = tokens.iter().position(|token| token.place.is_some()).unwrap_or(0);
        let end = tokens.iter().rposition(|token| token.place.is_some()).map_or(0, |last| last + 1);
        let around = tokens.len() - (end - first);
        let room = length.saturating_sub(around);
        ensure!(
            room > overlap,
            "a window of {length} has no room for new text beside an overlap of {overlap} and {} around the text",
            plural(around, "token");
            "raise `length`, lower `overlap`, or shorten the question"
        );
        let step = room - overlap;
        let count = (end - first - overlap).div_ceil(step);
        crate::limits::check_tensor_bytes("these windows", count as f64 * length as f64 * 8.0)?;
        let window = |number: usize| {
            let start = first + number * step;
            Located([&tokens[..first], &tokens[start..end.min(start + room)], &tokens[end..]].concat())
        };
        Ok((0..count).map(window).collect())
    }
}
