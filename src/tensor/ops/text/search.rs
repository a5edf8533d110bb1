//! Finding, counting and replacing parts of strings, and taking out the matches of a pattern.

use std::ops::Range;
use std::rc::Rc;

use memchr::memmem::Finder;
use regex::bytes::Regex;

use super::lists::{on_all_rows, spec_of_lists, to_lists};
use super::matching::{Reach, compiled};
use super::space::Space;
use super::{begins_character, check_text_bytes, require_strings, rewrite_each, string_scalar};
use crate::error::{Result, ensure};
use crate::tensor::{Batching, Column, DType, Dense, Job, Op, Operand, Ragged, StringsBuilder, Tensor, TensorSpec};
use crate::wording::plural;

/// Inputs: the strings, and one part or a vector of them, of which any will do.
#[derive(Clone, Copy)]
pub enum Has {
    Anywhere,
    AtStart,
    AtEnd,
}

impl Op for Has {
    fn spec(&self, inputs: &[Operand]) -> Result<TensorSpec> {
        require_strings(&inputs[0], "input")?;
        require_strings(&inputs[1], "part")?;
        inputs[1].require_rank("part", 0..=1, "a string or a list of them")?;
        Ok(inputs[0].with_dtype(DType::Bool))
    }

    fn run(&self, job: &Job) -> Result<Tensor> {
        let input = job.dense(0);
        let parts = job.dense(1).strings();
        let finders: Vec<_> = parts.iter().filter(|_| matches!(self, Has::Anywhere)).map(Finder::new).collect();
        let has = |string: &[u8]| match self {
            Has::Anywhere => finders.iter().any(|finder| finder.find(string).is_some()),
            Has::AtStart => parts.iter().any(|part| string.starts_with(part)),
            Has::AtEnd => parts.iter().any(|part| string.ends_with(part)),
        };
        Ok(Dense::bools(input.shape(), input.strings().iter().map(has)).into())
    }

    fn batching(&self, varies: &[bool]) -> Batching {
        Batching::EachValue.if_only_first(varies)
    }
}

fn require_part(input: &Operand, name: &str) -> Result<()> {
    ensure!(
        string_scalar(input, name)? != Some(b""), "`{name}` is empty, so it is found everywhere";
        "give at least one character"
    );
    Ok(())
}

/// Inputs: the strings, and the part. Those that overlap an earlier one don't count.
pub struct Count;

impl Op for Count {
    fn spec(&self, inputs: &[Operand]) -> Result<TensorSpec> {
        require_strings(&inputs[0], "input")?;
        require_part(&inputs[1], "part")?;
        Ok(inputs[0].with_dtype(DType::Int64))
    }

    fn run(&self, job: &Job) -> Result<Tensor> {
        let finder = Finder::new(job.dense(1).bytes());
        let counts = job.dense(0).strings().iter().map(|string| finder.find_iter(string).count());
        Ok(Dense::sizes(counts).reshaped(job.dense(0).shape()).into())
    }

    fn batching(&self, varies: &[bool]) -> Batching {
        Batching::EachValue.if_only_first(varies)
    }
}

/// Inputs: the strings, the old part, and the new.
pub struct ReplaceParts {
    /// In each string.
    pub most: usize,
}

impl Op for ReplaceParts {
    fn spec(&self, inputs: &[Operand]) -> Result<TensorSpec> {
        require_strings(&inputs[0], "input")?;
        require_part(&inputs[1], "old")?;
        string_scalar(&inputs[2], "new")?;
        Ok(inputs[0].spec.clone())
    }

    fn run(&self, job: &Job) -> Result<Tensor> {
        let [old, new] = [1, 2].map(|input| job.dense(input).bytes());
        let finder = Finder::new(old);
        rewrite_each(job.dense(0), |string, out| {
            let mut copied = 0;
            for start in finder.find_iter(string).take(self.most) {
                check_text_bytes((out.len() + new.len()) as f64)?;
                out.extend_from_slice(&string[copied..start]);
                out.extend_from_slice(new);
                copied = start + old.len();
            }
            out.extend_from_slice(&string[copied..]);
            Ok(())
        })
    }

    fn batching(&self, varies: &[bool]) -> Batching {
        Batching::EachValue.if_only_first(varies)
    }
}

#[derive(Clone, Copy, PartialEq)]
pub enum Wanted {
    Count,
    /// It is missing if there is none.
    First,
    All,
}

/// Inputs: the strings, and the pattern.
pub struct Matches {
    pub wanted: Wanted,
    /// By default the pattern's one group, or the whole match if it has none.
    pub group: Option<usize>,
    pub space: Space,
}

impl Matches {
    fn pattern(&self, pattern: &[u8]) -> Result<(Rc<Regex>, usize)> {
        let regex = compiled(pattern, Reach::Anywhere, self.space)?;
        let groups = regex.captures_len() - 1;
        let count = plural(groups, "group");
        ensure!(
            self.group.is_some() || groups < 2, "the pattern has {count}";
            "choose one with `group=`, or 0 for the whole match"
        );
        let group = self.group.unwrap_or(groups);
        ensure!(
            group <= groups, "`group` is {group}, but the pattern has {count}";
            "put parentheses around the part to take"
        );
        Ok((regex, group))
    }

    /// Where the group lies in each match, if it took part. In text, no empty match splits a character.
    fn spans<'a>(
        &self,
        regex: &'a Regex,
        group: usize,
        string: &'a [u8],
    ) -> impl Iterator<Item = Option<Range<usize>>> + use<'a> {
        let is_text = self.space == Space::Unicode;
        let is_whole = move |at: usize| !is_text || string.get(at).is_none_or(|&byte| begins_character(byte));
        regex.find_iter(string).filter(move |found| is_whole(found.start())).map(move |found| match group {
            0 => Some(found.range()),
            _ => Some(regex.captures_at(string, found.start())?.get(group)?.range()),
        })
    }
}

impl Op for Matches {
    fn spec(&self, inputs: &[Operand]) -> Result<TensorSpec> {
        require_strings(&inputs[0], "input")?;
        string_scalar(&inputs[1], "pattern")?.map(|pattern| self.pattern(pattern)).transpose()?;
        match self.wanted {
            Wanted::Count => Ok(inputs[0].with_dtype(DType::Int64)),
            Wanted::First => Ok(inputs[0].spec.clone().optional_if(true, false)),
            Wanted::All => spec_of_lists(&inputs[0], DType::String),
        }
    }

    fn run(&self, job: &Job) -> Result<Tensor> {
        let (regex, group) = self.pattern(job.dense(1).bytes())?;
        let input = job.inputs[0].flat_values();
        let mut found = StringsBuilder::default();
        match self.wanted {
            Wanted::Count => {
                let counts = input.strings().iter().map(|string| self.spans(&regex, 0, string).count());
                Ok(Dense::sizes(counts).reshaped(input.shape()).into())
            }
            Wanted::First => {
                let level = |string: &[u8]| {
                    let span = self.spans(&regex, group, string).next().flatten();
                    found.push(&string[span.clone().unwrap_or_default()]);
                    u8::from(span.is_none())
                };
                let levels: Vec<_> = input.strings().iter().map(level).collect();
                Ok(found.finish(input.shape()).with_levels(levels).into())
            }
            Wanted::All => to_lists(&job.inputs[0], |strings| {
                let count = |string: &[u8]| {
                    self.spans(&regex, group, string).map(|span| found.push(&string[span.unwrap_or_default()])).count()
                };
                let counts: Vec<_> = strings.iter().map(count).collect();
                Ok(Ragged::from_lengths(counts, found.into_vector()))
            }),
        }
    }

    fn batching(&self, varies: &[bool]) -> Batching {
        if self.wanted == Wanted::All { Batching::Loop } else { Batching::EachValue.if_only_first(varies) }
    }

    fn run_columns(&self, inputs: &[Column], _: &TensorSpec) -> Result<Option<Column>> {
        if self.wanted == Wanted::All { on_all_rows(self, inputs) } else { Ok(None) }
    }
}
