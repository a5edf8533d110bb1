//! Matching and replacing by regular expression, as RE2 does.

use std::cell::RefCell;
use std::rc::Rc;

use regex::bytes::{Regex, RegexBuilder};
use rustc_hash::FxHashMap;

use super::space::Space;
use super::{check_text_bytes, re2, require_strings, rewrite_each, string_scalar};
use crate::error::{Error, Result, bail, ensure, fault};
use crate::tensor::{Batching, DType, Dense, Job, Op, Operand, Tensor, TensorSpec};
use crate::wording::{excerpt, plural};

/// Patterns that come from the data may be endlessly many.
const MOST_KEPT: usize = 256;
/// Enough for a thousand repeats of a large class such as `\pL`.
const MOST_COMPILED_BYTES: usize = 64 << 20;

#[derive(Clone, Copy)]
pub(super) enum Reach {
    Anywhere,
    Whole,
}

type Kept = FxHashMap<Box<[u8]>, Rc<Regex>>;

/// Compiles a pattern once in each thread, which also keeps threads from contending for one automaton.
pub(super) fn compiled(pattern: &[u8], reach: Reach, space: Space) -> Result<Rc<Regex>> {
    thread_local!(static KEPT: RefCell<[[Kept; 2]; 2]> = RefCell::default());
    KEPT.with_borrow_mut(|kept| {
        let kept = &mut kept[reach as usize][space as usize];
        if let Some(regex) = kept.get(pattern) {
            return Ok(regex.clone());
        }
        let within = |error: Error| error.within(format_args!("bad pattern {}", excerpt(pattern, 60)));
        let regex = Rc::new(compile(pattern, reach, space).map_err(within)?);
        if kept.len() == MOST_KEPT {
            kept.clear();
        }
        kept.insert(pattern.into(), regex.clone());
        Ok(regex)
    })
}

fn compile(pattern: &[u8], reach: Reach, space: Space) -> Result<Regex> {
    let Ok(pattern) = str::from_utf8(pattern) else { bail!("it is not UTF-8"; "write `\\C` for any one byte") };
    let translated = match (re2::translate(pattern, space)?, reach) {
        (translated, Reach::Anywhere) => translated,
        (translated, Reach::Whole) => format!(r"\A(?:{translated})\z"),
    };
    RegexBuilder::new(&translated).size_limit(MOST_COMPILED_BYTES).build().map_err(|error| match error {
        // The lines before the last show the translation, which the user never wrote.
        regex::Error::Syntax(text) => {
            let reason = text.rsplit("error: ").next().unwrap_or_default().to_lowercase();
            fault!("{reason}"; "patterns have RE2's syntax; a `\\` before punctuation makes it literal")
        }
        _ => fault!("it is too large to compile"; "use smaller repetition counts"),
    })
}

/// Inputs: the strings, and the pattern.
pub struct FullMatch(pub Space);

impl Op for FullMatch {
    fn spec(&self, inputs: &[Operand]) -> Result<TensorSpec> {
        require_strings(&inputs[0], "input")?;
        string_scalar(&inputs[1], "pattern")?.map(|pattern| compiled(pattern, Reach::Whole, self.0)).transpose()?;
        Ok(inputs[0].with_dtype(DType::Bool))
    }

    fn run(&self, job: &Job) -> Result<Tensor> {
        let (input, regex) = (job.dense(0), compiled(job.dense(1).bytes(), Reach::Whole, self.0)?);
        Ok(Dense::bools(input.shape(), input.strings().iter().map(|string| regex.is_match(string))).into())
    }

    fn batching(&self, varies: &[bool]) -> Batching {
        Batching::EachValue.if_only_first(varies)
    }
}

/// Inputs: the strings, the pattern, and the rewrite.
pub struct Replace {
    /// If not, only the first match of each string is replaced.
    pub global: bool,
    pub space: Space,
}

impl Op for Replace {
    fn spec(&self, inputs: &[Operand]) -> Result<TensorSpec> {
        require_strings(&inputs[0], "input")?;
        let regex = string_scalar(&inputs[1], "pattern")?
            .map(|pattern| compiled(pattern, Reach::Anywhere, self.space))
            .transpose()?;
        if let (Some(regex), Some(rewrite)) = (regex, string_scalar(&inputs[2], "rewrite")?) {
            parse_rewrite(rewrite, &regex)?;
        }
        Ok(inputs[0].spec.clone())
    }

    fn run(&self, job: &Job) -> Result<Tensor> {
        let regex = compiled(job.dense(1).bytes(), Reach::Anywhere, self.space)?;
        let rewrite = parse_rewrite(job.dense(2).bytes(), &regex)?;
        // Finding groups is several times slower than finding matches.
        let mut groups =
            rewrite.iter().any(|piece| matches!(piece, Piece::Group(1..))).then(|| regex.capture_locations());
        rewrite_each(job.dense(0), |string, out| {
            let (mut copied, mut from, mut last_end) = (0, 0, None);
            while from <= string.len() && (self.global || last_end.is_none()) {
                let found = match &mut groups {
                    Some(groups) => regex.captures_read_at(groups, string, from),
                    None => regex.find_at(string, from),
                };
                let Some(found) = found else { break };
                // An empty match may not touch the match before it, so the search moves on by a character.
                if found.is_empty() && last_end == Some(found.start()) {
                    from += first_character_length(&string[from..]);
                    continue;
                }
                out.extend_from_slice(&string[copied..found.start()]);
                for piece in &rewrite {
                    let text = match (piece, &groups) {
                        (Piece::Text(text), _) => text,
                        (&Piece::Group(group), Some(groups)) => {
                            groups.get(group).map_or(&[][..], |(a, b)| &string[a..b])
                        }
                        (Piece::Group(_), None) => found.as_bytes(),
                    };
                    check_text_bytes((out.len() + text.len()) as f64)?;
                    out.extend_from_slice(text);
                }
                (copied, from, last_end) = (found.end(), found.end(), Some(found.end()));
            }
            out.extend_from_slice(&string[copied..]);
            Ok(())
        })
    }

    fn batching(&self, varies: &[bool]) -> Batching {
        Batching::EachValue.if_only_first(varies)
    }
}

/// 1 for an invalid byte, and at the end.
fn first_character_length(text: &[u8]) -> usize {
    let first = text[..text.len().min(4)].utf8_chunks().next().and_then(|chunk| chunk.valid().chars().next());
    first.map_or(1, char::len_utf8)
}

enum Piece<'a> {
    Text(&'a [u8]),
    Group(usize),
}

fn parse_rewrite<'a>(rewrite: &'a [u8], regex: &Regex) -> Result<Vec<Piece<'a>>> {
    let (mut pieces, mut rest, groups) = (Vec::new(), rewrite, regex.captures_len() - 1);
    while let Some(at) = memchr::memchr(b'\\', rest) {
        pieces.push(Piece::Text(&rest[..at]));
        pieces.push(match rest.get(at + 1) {
            Some(b'\\') => Piece::Text(b"\\"),
            Some(digit @ b'0'..=b'9') => {
                let group = usize::from(digit - b'0');
                ensure!(
                    group <= groups, "the rewrite uses `\\{group}`, but the pattern has {}", plural(groups, "group");
                    "put parentheses around the part to keep; `\\0` is the whole match"
                );
                Piece::Group(group)
            }
            _ => bail!(
                "the rewrite {} has a stray backslash", excerpt(rewrite, 60);
                "only a digit or another backslash may follow one"
            ),
        });
        rest = &rest[at + 2..];
    }
    pieces.push(Piece::Text(rest));
    Ok(pieces)
}
