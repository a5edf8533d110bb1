//! What the cells of a column say about its dtype.

use super::cell;
use super::grid::{Grid, Row};
use crate::formats::inference::fits_float32;
use crate::tensor::DType;

#[derive(Clone, Copy, Default)]
pub struct Evidence {
    pub has_bools: bool,
    has_numbers: bool,
    has_decimals: bool,
    has_text: bool,
    has_blanks: bool,
    has_missing_words: bool,
    exceeds_float32: bool,
    exceeds_float64: bool,
}

impl Evidence {
    pub fn of_column(grid: &Grid, rows: &[Row], column: usize, delimiter: u8) -> Evidence {
        rows.iter().fold(Evidence::default(), |seen, row| seen.with(grid.word(row, column), delimiter))
    }

    /// Adds a word from a file with this delimiter.
    pub fn with(mut self, word: &[u8], delimiter: u8) -> Evidence {
        if self.has_text {
            return self;
        }
        let mark = if delimiter == b';' { cell::mark_in(word).unwrap_or(b'.') } else { b'.' };
        if let Some((_, has_mark)) = cell::short_number(word, mark) {
            return Evidence { has_numbers: true, has_decimals: self.has_decimals || has_mark, ..self };
        }
        let is_integer = cell::is_integer(word);
        match cell::decimal(word, mark) {
            _ if word.is_empty() => self.has_blanks = true,
            _ if !is_integer && cell::is_missing(word) => self.has_missing_words = true,
            None if cell::boolean(word).is_some() => self.has_bools = true,
            _ if is_integer && cell::integer(word).is_none_or(|value| i64::try_from(value).is_err()) => {
                self.has_text = true;
            }
            Some(value) if !cell::is_code(word) => {
                self.has_numbers = true;
                self.has_decimals |= !is_integer;
                self.exceeds_float32 |= !fits_float32(word, value);
                self.exceeds_float64 |= cell::is_beyond_floats(word, value);
            }
            _ => self.has_text = true,
        }
        self
    }

    /// Whether every cell was a gap.
    pub fn is_empty(self) -> bool {
        !(self.has_bools || self.has_numbers || self.has_text)
    }

    /// Whether the cells are other than all numbers or all bools, gaps aside.
    pub fn is_string(self) -> bool {
        self.has_text || self.has_bools == self.has_numbers || self.has_bools && self.has_missing_words
    }

    pub fn dtype(self, has_default: bool) -> DType {
        let needs_nan = (self.has_blanks || self.has_missing_words) && !has_default;
        match self.has_decimals || needs_nan {
            _ if self.is_string() => DType::String,
            false if self.has_bools => DType::Bool,
            false => DType::Int64,
            true if self.exceeds_float64 => DType::String,
            true if self.exceeds_float32 => DType::Float64,
            true => DType::Float32,
        }
    }
}
