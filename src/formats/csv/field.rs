//! One column of cells as a vector of its dtype. A value that would change on the way is refused.

use std::ops::Range;
use std::sync::Arc;

use super::evidence::Evidence;
use super::grid::{Grid, Row};
use super::marks::Marks;
use super::quotes::QUOTE;
use super::{Options, cell};
use crate::error::{Error, Result, fault};
use crate::formats::inference::{Plain, fits_float32};
use crate::formats::settings::converted_default;
use crate::storage::paths::FilePath;
use crate::tensor::number::{Native, with_integer};
use crate::tensor::ops::simd::{append, widest};
use crate::tensor::{DType, Dense, StringsBuilder, key};
use crate::wording::{excerpt, names};

/// How the cells of one file are written.
#[derive(Clone, Copy)]
pub struct Style {
    pub marks: Marks,
    /// The decimal mark, which `marks` may leave open.
    pub mark: u8,
    /// Whether spaces around text are padding.
    pub is_padded: bool,
}

pub struct Field {
    name: Arc<str>,
    pub dtype: DType,
    /// Whether the script chose the dtype, and so accepts rounding and the loss of leading zeros.
    is_stated: bool,
    takes_bools: bool,
    /// A scalar of the dtype.
    default: Option<Dense>,
}

impl Field {
    pub fn new(name: &Arc<str>, evidence: Evidence, options: &Options) -> Result<Field> {
        let (stated, default) = (options.dtypes.get(name).copied(), options.defaults.get(name));
        let dtype = stated.unwrap_or_else(|| match default {
            Some(default) if default.dtype().is_float() && !evidence.has_bools => {
                evidence.with(b"0.5", Marks::Point).dtype(true)
            }
            Some(default) if default.dtype().is_integer() && !evidence.has_bools => {
                evidence.with(default.ints()[0].to_string().as_bytes(), Marks::Point).dtype(true)
            }
            Some(default) if evidence.is_empty() => default.dtype(),
            _ => evidence.dtype(default.is_some()),
        });
        let converted = |default: &Dense| {
            let fix = format!(
                "give a default of that dtype, or choose another with `dtypes={{{}: {}}}`",
                key(name),
                default.dtype()
            );
            converted_default(name, default, dtype).map_err(|error| error.with_help(fix))
        };
        Ok(Field {
            name: name.clone(),
            dtype,
            is_stated: stated.is_some(),
            takes_bools: evidence.has_bools || dtype == DType::Bool,
            default: default.map(converted).transpose()?,
        })
    }

    /// The values of one column of `grid`. Those of the rows that are passed to `refuse` mean nothing.
    pub fn parse(&self, grid: &Grid, column: usize, style: Style, refuse: &mut dyn FnMut(&Row)) -> Dense {
        match self.dtype {
            DType::String => self.strings(grid, column, style.is_padded),
            DType::Bool => {
                let default = self.default.as_ref().map(|default| default.bytes()[0]);
                let read = |word: &[u8]| match cell::boolean(word) {
                    None if cell::is_missing(word) => default,
                    None => {
                        cell::integer(word).filter(|bit| self.is_stated && (0..=1).contains(bit)).map(|bit| bit as u8)
                    }
                    value => value.map(u8::from),
                };
                let flags = each(grid, column, refuse, |span| read(word_at(grid, span)));
                Dense::from_buffer(DType::Bool, &[flags.len()], flags.into())
            }
            float if float.is_float() => {
                let default =
                    self.default.as_ref().map_or(f64::NAN, |default| default.cast(DType::Float64).values()[0]);
                let mut values = plain_floats(grid, column, style.mark, float);
                for (value, row) in values.iter_mut().zip(&grid.rows).filter(|(value, _)| value.is_nan()) {
                    match self.float(word_at(grid, grid.span(row, column)), style, default) {
                        Some(found) => *value = found,
                        None => refuse(row),
                    }
                }
                Dense::vector(values).cast(float)
            }
            integer => {
                with_integer!(integer, T => Dense::vector(self.integers::<T>(grid, column, style.marks, refuse)))
            }
        }
    }

    fn strings(&self, grid: &Grid, column: usize, is_padded: bool) -> Dense {
        let bytes: usize = grid.rows.iter().map(|row| grid.span(row, column).len()).sum();
        let mut strings = StringsBuilder::with_capacity(grid.rows.len(), bytes + StringsBuilder::SHORT);
        for row in &grid.rows {
            let (span, raw) = (grid.span(row, column), grid.raw(row, column));
            if raw.first().zip(raw.last()).is_some_and(|(&first, &last)| first > QUOTE && last > QUOTE) {
                strings.push_from(grid.text, span);
                continue;
            }
            match &self.default {
                Some(default) if cell::unquoted(raw).is_empty() => strings.bytes.extend_from_slice(default.bytes()),
                _ => cell::append_string(if is_padded { raw.trim_ascii() } else { raw }, &mut strings.bytes),
            }
            strings.end();
        }
        strings.into_vector()
    }

    fn integers<T: Native + TryFrom<i128>>(
        &self,
        grid: &Grid,
        column: usize,
        marks: Marks,
        refuse: &mut dyn FnMut(&Row),
    ) -> Vec<T> {
        let default = self.default.as_ref().map(|default| default.values::<T>()[0]);
        each(grid, column, refuse, |span| match cell::short_integer(grid.text, span.clone()) {
            Some(value) => T::try_from(value.into()).ok(),
            None => self.integer(word_at(grid, span), marks, default),
        })
    }

    #[inline(never)]
    fn integer<T: TryFrom<i128>>(&self, word: &[u8], marks: Marks, default: Option<T>) -> Option<T> {
        let ungrouped = marks.ungrouped(word);
        let word = ungrouped.as_deref().unwrap_or(word);
        match cell::integer(word) {
            Some(value) => T::try_from(value).ok().filter(|_| self.is_stated || !cell::is_code(word)),
            None if cell::is_missing(word) => default,
            None if let Some(whole) = cell::without_zero_fraction(word).filter(|_| self.is_stated) => {
                T::try_from(cell::integer(whole)?).ok()
            }
            None => T::try_from(self.bool(word)?.into()).ok(),
        }
    }

    #[inline(never)]
    fn float(&self, word: &[u8], Style { marks, mark, .. }: Style, default: f64) -> Option<f64> {
        let ungrouped = marks.ungrouped(word);
        let word = ungrouped.as_deref().unwrap_or(word);
        let Some(value) = cell::decimal(word, mark).filter(|value| !value.is_nan()) else {
            let is_missing = cell::is_missing(word) || cell::decimal(word, mark).is_some();
            return if is_missing { Some(default) } else { self.bool(word).map(f64::from) };
        };
        let (stored, is_finite) = match self.dtype {
            DType::Float32 => (cell::narrow(word, mark, value).into(), (value as f32).is_finite()),
            DType::Float16 => (value, half::f16::from_f64(value).is_finite()),
            DType::BFloat16 => (value, half::bf16::from_f64(value).is_finite()),
            _ => (value, true),
        };
        let is_kept = match self.dtype {
            _ if self.is_stated => is_finite || value.is_infinite(),
            _ if cell::is_code(word) => false,
            DType::Float32 => fits_float32(word, value),
            _ => !cell::is_beyond_floats(word, value),
        };
        is_kept.then_some(stored)
    }

    fn bool(&self, word: &[u8]) -> Option<bool> {
        cell::boolean(word).filter(|_| self.takes_bools)
    }

    /// Why `word` was refused.
    pub fn refusal(&self, word: &[u8], line: u64, path: &FilePath, marks: Marks) -> Error {
        let (name, key, dtype) = (names([&self.name]), key(&self.name), self.dtype);
        let place = format!("line {line} of {path}");
        let error = if cell::is_missing(word) {
            let zero = if dtype == DType::Bool { "false" } else { "0" };
            fault!(
                "{place} has no value in the {dtype} column {name}";
                "fill gaps with `defaults={{{key}: {zero}}}`, or read them as NaN with `dtypes={{{key}: float64}}`"
            )
        } else {
            let wider = match Evidence::default().with(word, marks).dtype(false) {
                DType::Int64 if dtype.is_integer() => DType::Int64,
                DType::Int64 if cell::decimal(word, b'.').is_some_and(|value| cell::is_beyond_floats(word, value)) => {
                    DType::String
                }
                number if number.is_number() && dtype.is_number() => DType::Float64,
                _ => DType::String,
            };
            fault!(
                "{place} has {} in the {dtype} column {name}, which can't hold it", excerpt(word, 40);
                "read the column with `dtypes={{{key}: {wider}}}`, or drop such rows with `ignore_errors`"
            )
        };
        match self.is_stated {
            true => error,
            false => error.with_note(format!("{dtype} was inferred from a sample of the rows")),
        }
    }
}

/// The cells that are plain numbers which `dtype` keeps, and NaN for the others. Dividing apart lets that be vectorised.
#[rustfmt::skip]
fn plain_floats(grid: &Grid, column: usize, mark: u8, dtype: DType) -> Vec<f64> {
    let (mut plain, mut values) = (Vec::with_capacity(grid.rows.len()), Vec::with_capacity(grid.rows.len()));
    widest(#[inline(always)] || {
        for row in &grid.rows {
            plain.push(Plain::at(grid.text, grid.span(row, column), mark).unwrap_or(Plain::NAN));
        }
        let is_kept = |plain: &Plain| (dtype == DType::Float64) | (dtype == DType::Float32) & plain.is_surely_float32();
        append(&mut values, plain.iter().map(|plain| if is_kept(plain) { plain.value() } else { f64::NAN }));
    });
    values
}

#[inline]
fn word_at<'a>(grid: &Grid<'a>, span: Range<usize>) -> &'a [u8] {
    cell::unquoted(&grid.text[span]).trim_ascii()
}

#[inline(always)]
fn each<T: Default>(
    grid: &Grid,
    column: usize,
    refuse: &mut dyn FnMut(&Row),
    read: impl Fn(Range<usize>) -> Option<T>,
) -> Vec<T> {
    let value = |row| {
        read(grid.span(row, column)).unwrap_or_else(|| {
            refuse(row);
            T::default()
        })
    };
    grid.rows.iter().map(value).collect()
}
