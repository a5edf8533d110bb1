//! What the cells of a column say about its dtype.

use super::cell;
use super::grid::{Grid, Row};
use super::marks::Marks;
use crate::formats::inference::{Plain, fits_float32};
use crate::tensor::DType;

#[derive(Clone, Copy, Default)]
pub struct Evidence {
    pub has_bools: bool,
    has_numbers: bool,
    has_decimals: bool,
    has_text: bool,
    /// Whether a cell was empty, or was a word such as `NA`, which means that only among numbers and bools.
    pub has_missing_words: bool,
    /// Whether a cell would be missing if the column is text.
    pub has_missing_text: bool,
    exceeds_float32: bool,
    exceeds_float64: bool,
}

impl Evidence {
    pub fn of_column(grid: &Grid, rows: &[Row], column: usize, marks: Marks) -> Evidence {
        Evidence::default().with_column(grid, rows, column, marks)
    }

    pub fn with_column(mut self, grid: &Grid, rows: &[Row], column: usize, marks: Marks) -> Evidence {
        for row in rows {
            if self.has_text {
                break;
            }
            match cell::short_integer(grid.text, grid.span(row, column)) {
                Some(0..10_000_000) => self.has_numbers = true,
                _ => self = self.with(grid.word(row, column), marks),
            }
        }
        self
    }

    pub fn with(mut self, word: &[u8], marks: Marks) -> Evidence {
        if self.has_text {
            return self;
        }
        let ungrouped = marks.ungrouped(word);
        let word = ungrouped.as_deref().unwrap_or(word);
        let mark = marks.of(word);
        if let Some(plain) = Plain::parse(word, mark).filter(|plain| plain.is_surely_float32()) {
            return Evidence { has_numbers: true, has_decimals: self.has_decimals || plain.has_mark(), ..self };
        }
        let is_integer = cell::is_integer(word);
        match cell::decimal(word, mark) {
            None if cell::is_missing(word) => self.has_missing_words = true,
            Some(value) if value.is_nan() => self.has_missing_words = true,
            None if cell::boolean(word).is_some() => self.has_bools = true,
            _ if is_integer && cell::integer(word).is_none_or(|value| i64::try_from(value).is_err()) => {
                self.has_text = true;
            }
            Some(value) if !cell::is_code(word) => {
                self.has_numbers = true;
                self.has_decimals |= !is_integer;
                self.exceeds_float32 = self.exceeds_float32 || !fits_float32(word, value);
                self.exceeds_float64 |= cell::is_beyond_floats(word, value);
            }
            _ => self.has_text = true,
        }
        self
    }

    /// Whether every cell was missing.
    pub fn is_empty(self) -> bool {
        !(self.has_bools || self.has_numbers || self.has_text)
    }

    /// Whether the cells are other than all numbers or all bools, missing ones aside.
    pub fn is_string(self) -> bool {
        self.has_text || self.has_bools == self.has_numbers
    }

    pub fn dtype(self) -> DType {
        match self.has_decimals {
            _ if self.is_string() => DType::String,
            false if self.has_bools => DType::Bool,
            false => DType::Int64,
            true if self.exceeds_float64 => DType::String,
            true if self.exceeds_float32 => DType::Float64,
            true => DType::Float32,
        }
    }
}
