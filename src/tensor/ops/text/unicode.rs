//! Strings to code points and characters, and back.

use super::charset::{Charset, OutputCharset};
use super::check_text_bytes;
use super::lists::{along_last_axis, on_all_rows, require_axis, spec_of_lists, to_lists};
use crate::error::{Result, bail, ensure};
use crate::tensor::{
    Column, DType, Dense, Job, Kind, Op, Operand, Ragged, Strings, StringsBuilder, Tensor, TensorSpec,
};
use crate::wording::excerpt;

const USE_ANOTHER_POLICY: &str = "pass `errors=\"replace\"` or `errors=\"ignore\"`";

#[derive(Clone, Copy, PartialEq)]
pub enum Policy {
    Strict,
    Replace,
    Ignore,
}

/// What becomes of invalid input.
#[derive(Clone, Copy)]
pub struct Errors {
    pub policy: Policy,
    pub replacement: char,
}

impl Errors {
    fn substitute(self) -> Option<char> {
        (self.policy != Policy::Ignore).then_some(self.replacement)
    }
}

pub struct Decode {
    pub charset: Charset,
    pub errors: Errors,
    /// Whether U+0000 to U+001F are replaced or ignored too, though never refused.
    pub replace_controls: bool,
    /// Makes each character a string in this encoding, in place of its code point.
    pub as_strings: Option<OutputCharset>,
}

impl Op for Decode {
    fn spec(&self, inputs: &[Operand]) -> Result<TensorSpec> {
        spec_of_lists(&inputs[0], if self.as_strings.is_some() { DType::String } else { DType::Int64 })
    }

    fn run(&self, job: &Job) -> Result<Tensor> {
        to_lists(&job.inputs[0], |strings| {
            check_text_bytes(strings.joined().len() as f64 * size_of::<i64>() as f64)?;
            let Some(charset) = self.as_strings else {
                let mut points = Vec::with_capacity(strings.joined().len());
                let lengths = self.decode(strings, |character| points.push(i64::from(u32::from(character))))?;
                return Ok(Ragged::from_lengths(lengths, Dense::vector(points)));
            };
            let mut characters = StringsBuilder::with_capacity(strings.joined().len(), strings.joined().len());
            let lengths = self.decode(strings, |character| {
                charset.encode(character, &mut characters.bytes);
                characters.end();
            })?;
            Ok(Ragged::from_lengths(lengths, characters.into_vector()))
        })
    }

    fn run_columns(&self, inputs: &[Column], _: &TensorSpec) -> Result<Option<Column>> {
        on_all_rows(self, inputs)
    }
}

impl Decode {
    /// Gives every character to `take`, and says how many each string had.
    fn decode(&self, strings: Strings, mut take: impl FnMut(char)) -> Result<Vec<usize>> {
        let decode_one = |string| {
            let (mut count, mut is_valid) = (0, true);
            self.charset.decode(string, |character| {
                is_valid &= character.is_some();
                let kept = character.filter(|&character| !self.replace_controls || character >= ' ');
                if let Some(character) = kept.or(self.errors.substitute()) {
                    take(character);
                    count += 1;
                }
            });
            ensure!(
                is_valid || self.errors.policy != Policy::Strict, "{} is not valid in its encoding", excerpt(string, 40);
                "check `input_encoding`, or {USE_ANOTHER_POLICY}"
            );
            Ok(count)
        };
        strings.iter().map(decode_one).collect()
    }
}

/// The code points along the last axis as one string.
pub struct Encode {
    pub charset: OutputCharset,
    pub errors: Errors,
}

impl Op for Encode {
    fn spec(&self, inputs: &[Operand]) -> Result<TensorSpec> {
        let input = &inputs[0];
        input.refuse_sparse()?;
        input.require_indices("input")?;
        require_axis(input, "input")?;
        let outer = input.shape.dims()?.split_last().map_or(&[][..], |(_, outer)| outer);
        let kind = Kind::with_ragged_rank(input.kind.ragged_rank().min(outer.len().saturating_sub(1)));
        Ok(TensorSpec::new(kind, DType::String, outer))
    }

    fn run(&self, job: &Job) -> Result<Tensor> {
        along_last_axis(&job.inputs[0], |lists| {
            let points = lists.values().flat_values().ints();
            let mut strings = StringsBuilder::with_capacity(lists.rows(), points.len());
            for list in lists.ranges() {
                for &point in &points[list] {
                    let character = u32::try_from(point).ok().and_then(char::from_u32);
                    if character.is_none() && self.errors.policy == Policy::Strict {
                        bail!("{point} is not the code point of a character"; "{USE_ANOTHER_POLICY}");
                    }
                    if let Some(character) = character.or(self.errors.substitute()) {
                        self.charset.encode(character, &mut strings.bytes);
                    }
                }
                strings.end();
            }
            Ok(strings.into_vector().into())
        })
    }

    fn run_columns(&self, inputs: &[Column], _: &TensorSpec) -> Result<Option<Column>> {
        on_all_rows(self, inputs)
    }
}
