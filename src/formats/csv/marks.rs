//! Decimal points and decimal commas.

use smallvec::SmallVec;

use super::cell;
use crate::error::{Error, fault};
use crate::storage::paths::FilePath;
use crate::wording::excerpt;

/// How the numbers of a file are written.
#[derive(Clone, Copy, PartialEq)]
pub enum Marks {
    Point,
    /// A decimal comma, and perhaps points between thousands.
    Comma,
    /// One decimal mark or the other, as the file's first number with a mark shows.
    Either,
}

impl Marks {
    /// Where the script doesn't say.
    pub(super) fn under(delimiter: u8) -> Marks {
        if delimiter == b';' { Marks::Either } else { Marks::Point }
    }

    /// The decimal mark to read `word` with, if nothing else is known.
    #[inline]
    pub(super) fn of(self, word: &[u8]) -> u8 {
        match self {
            Marks::Point => b'.',
            Marks::Comma => b',',
            Marks::Either => cell::mark_in(word).unwrap_or(b'.'),
        }
    }

    /// `word` without the points between its thousands, if it has such.
    pub(super) fn ungrouped(self, word: &[u8]) -> Option<SmallVec<[u8; 32]>> {
        let whole = word.split(|&byte| byte == b',').next().filter(|_| self == Marks::Comma)?;
        let ungrouped = whole.iter().filter(|&&byte| byte != b'.').chain(&word[whole.len()..]);
        is_grouped(whole).then(|| ungrouped.copied().collect())
    }
}

/// Whether `word` is an integer if its points stand between thousands.
fn is_grouped(word: &[u8]) -> bool {
    let mut groups = cell::unsigned(word).split(|&byte| byte == b'.');
    let are_digits = |group: &[u8]| group.iter().all(u8::is_ascii_digit);
    word.contains(&b'.')
        && groups
            .next()
            .is_some_and(|first| matches!(first, [b'1'..=b'9', ..]) && first.len() <= 3 && are_digits(first))
        && groups.all(|group| group.len() == 3 && are_digits(group))
}

/// A number with a decimal mark, and where it is.
pub struct Marked {
    pub mark: u8,
    /// Whether its point could as well stand between thousands.
    pub is_doubtful: bool,
    word: String,
    line: u64,
}

impl Marked {
    pub fn new(word: &[u8], line: u64) -> Option<Marked> {
        let mark = cell::mark_in(word).filter(|&mark| cell::decimal(word, mark).is_some())?;
        Some(Marked { mark, is_doubtful: is_grouped(word), word: excerpt(word, 40), line })
    }

    pub fn conflict(&self, other: &Marked, path: &FilePath) -> Error {
        fault!(
            "{path} uses both decimal marks: {} in line {} and {} in line {}", self.word, self.line, other.word, other.line;
            "pass `decimal=\",\"` if the points stand between thousands, or read a column with `dtypes={{name: string}}`"
        )
    }

    pub fn doubt(&self, path: &FilePath) -> Error {
        fault!(
            "line {} of {path} has {}, whose point may mark decimals or thousands", self.line, self.word;
            "pass `decimal=\".\"`, or `decimal=\",\"` if the points stand between thousands"
        )
    }
}

/// The first numbers of one column that show each kind of mark.
#[derive(Default)]
pub struct Sightings {
    pub comma: Option<Marked>,
    pub point: Option<Marked>,
    /// Whether any point can only be a decimal one.
    pub has_decimal_point: bool,
}

impl Sightings {
    pub fn add(&mut self, word: &[u8], line: u64) {
        match cell::mark_in(word) {
            Some(b',') if self.comma.is_none() => self.comma = Marked::new(word, line),
            Some(b'.') if !self.has_decimal_point => {
                let Some(marked) = Marked::new(word, line) else { return };
                self.has_decimal_point = !marked.is_doubtful;
                self.point.get_or_insert(marked);
            }
            _ => {}
        }
    }
}
