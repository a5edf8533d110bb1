//! One column of cells as a vector of its dtype. A value that would change on the way is refused.

use std::ops::Range;
use std::sync::Arc;

use jiff::tz::Disambiguation;

use super::evidence::Evidence;
use super::grid::{Grid, Row};
use super::layout::Layout;
use super::marks::Marks;
use super::quotes::QUOTE;
use super::{Options, cell};
use crate::error::{Error, Result, fault};
use crate::formats::inference::{Plain, fits_float32};
use crate::formats::settings::converted_default;
use crate::storage::paths::FilePath;
use crate::tensor::missing::Level;
use crate::tensor::number::{Native, with_integer};
use crate::tensor::ops::cast::is_json;
use crate::tensor::ops::simd::{append, widest};
use crate::tensor::{Clock, DType, Dense, StringsBuilder, key};
use crate::wording::{excerpt, names};

/// How the cells of one file are written.
#[derive(Clone, Copy)]
pub struct Style<'a> {
    pub layout: &'a Layout,
    /// The decimal mark, which the layout may leave open.
    pub mark: u8,
}

/// What a cell holds.
enum Cell<T> {
    Value(T),
    Missing,
    Refused,
}

impl<T> From<Option<T>> for Cell<T> {
    fn from(value: Option<T>) -> Cell<T> {
        value.map_or(Cell::Refused, Cell::Value)
    }
}

pub struct Field {
    name: Arc<str>,
    pub dtype: DType,
    /// Whether the sample had a missing value, and there is no default.
    pub is_optional: bool,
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
                evidence.with(b"0.5", Marks::Point).dtype()
            }
            Some(default) if default.dtype().is_integer() && !evidence.has_bools => {
                evidence.with(default.ints()[0].to_string().as_bytes(), Marks::Point).dtype()
            }
            Some(default) if evidence.is_empty() => default.dtype(),
            _ => evidence.dtype(),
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
            is_optional: default.is_none()
                && if dtype.is_string() {
                    evidence.has_missing_text
                } else {
                    evidence.has_missing_words || evidence.has_missing_text
                },
            is_stated: stated.is_some(),
            takes_bools: evidence.has_bools || dtype == DType::Bool,
            default: default.map(converted).transpose()?,
        })
    }

    /// The values of one column of `grid`. Those of the rows that are passed to `refuse` mean nothing.
    pub fn parse(&self, grid: &Grid, column: usize, style: Style, refuse: &mut dyn FnMut(&Row)) -> Dense {
        let values = match self.dtype {
            dtype if dtype.is_string() => self.strings(grid, column, style.layout, refuse),
            DType::Bool => {
                let read = |word: &[u8]| match cell::boolean(word) {
                    None if cell::is_missing(word) => Cell::Missing,
                    None => cell::integer(word)
                        .filter(|bit| self.is_stated && (0..=1).contains(bit))
                        .map(|bit| bit as u8)
                        .into(),
                    value => value.map(u8::from).into(),
                };
                each(grid, column, DType::Bool, refuse, |span| read(word_at(grid, span)))
            }
            time if time.is_time() => {
                let clock = Clock::of(time);
                let read = |word: &[u8]| match cell::is_missing(word) {
                    true => Cell::Missing,
                    false => clock.parse(word, Disambiguation::Reject).ok().into(),
                };
                each(grid, column, time, refuse, |span| read(word_at(grid, span)))
            }
            float if float.is_float() => {
                let mut values = plain_floats(grid, column, style.mark, float);
                let mut has_missing = false;
                for (value, row) in values.iter_mut().zip(&grid.rows).filter(|(value, _)| value.is_nan()) {
                    match self.float(word_at(grid, grid.span(row, column)), style) {
                        Some(found) => *value = found,
                        None => refuse(row),
                    }
                    has_missing |= value.is_nan();
                }
                let values = Dense::vector(values);
                if has_missing { values.nan_as_missing().cast(float) } else { values.cast(float) }
            }
            integer => with_integer!(integer, T => self.integers::<T>(grid, column, style.layout.marks, refuse)),
        };
        self.default.as_ref().map_or(values.clone(), |default| values.filled(default))
    }

    fn strings(&self, grid: &Grid, column: usize, layout: &Layout, refuse: &mut dyn FnMut(&Row)) -> Dense {
        let bytes: usize = grid.rows.iter().map(|row| grid.span(row, column).len()).sum();
        let mut strings = StringsBuilder::with_capacity(grid.rows.len(), bytes + StringsBuilder::SHORT);
        let mut levels = Vec::new();
        for (position, row) in grid.rows.iter().enumerate() {
            let (span, raw) = (grid.span(row, column), grid.raw(row, column));
            if raw.first().zip(raw.last()).is_some_and(|(&first, &last)| first > QUOTE && last > QUOTE) {
                strings.push_from(grid.text, span);
                continue;
            }
            if layout.lacks_text(grid, row, column)
                || (self.default.is_some() || self.dtype == DType::Json) && cell::unquoted(raw).is_empty()
            {
                mark_missing(&mut levels, position, grid);
            } else {
                cell::append_string(if layout.is_padded { raw.trim_ascii() } else { raw }, &mut strings.bytes);
            }
            strings.end();
        }
        let values = with_any_levels(strings.into_vector().retyped(self.dtype), levels);
        if self.dtype == DType::Json {
            let is_sound = |at: usize| values.is_missing(at) || is_json(values.strings().get(at));
            grid.rows.iter().enumerate().filter(|&(at, _)| !is_sound(at)).for_each(|(_, row)| refuse(row));
        }
        values
    }

    fn integers<T: Native + TryFrom<i128>>(
        &self,
        grid: &Grid,
        column: usize,
        marks: Marks,
        refuse: &mut dyn FnMut(&Row),
    ) -> Dense {
        each(grid, column, self.dtype, refuse, |span| match cell::short_integer(grid.text, span.clone()) {
            Some(value) => T::try_from(value.into()).ok().into(),
            None => self.integer(word_at(grid, span), marks),
        })
    }

    #[inline(never)]
    fn integer<T: TryFrom<i128>>(&self, word: &[u8], marks: Marks) -> Cell<T> {
        let ungrouped = marks.ungrouped(word);
        let word = ungrouped.as_deref().unwrap_or(word);
        let value = match cell::integer(word) {
            Some(value) => Some(value).filter(|_| self.is_stated || !cell::is_code(word)),
            None if cell::is_missing(word) => return Cell::Missing,
            None if let Some(whole) = cell::without_zero_fraction(word).filter(|_| self.is_stated) => {
                cell::integer(whole)
            }
            None => self.bool(word).map(i128::from),
        };
        value.and_then(|value| T::try_from(value).ok()).into()
    }

    /// NaN stands for a missing value, as a cell that spells it does.
    #[inline(never)]
    fn float(&self, word: &[u8], Style { layout, mark }: Style) -> Option<f64> {
        let ungrouped = layout.marks.ungrouped(word);
        let word = ungrouped.as_deref().unwrap_or(word);
        let Some(value) = cell::decimal(word, mark).filter(|value| !value.is_nan()) else {
            let is_missing = cell::is_missing(word) || cell::decimal(word, mark).is_some();
            return if is_missing { Some(f64::NAN) } else { self.bool(word).map(f64::from) };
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
        let problem = dtype.is_time().then(|| Clock::of(dtype).parse(word, Disambiguation::Reject).err()).flatten();
        let error = if let Some(problem) = problem {
            fault!(
                "{place} has {} in the {dtype} column {name}: {problem}", excerpt(word, 40);
                "read it as text, and give `time.parse` its format; or state the unit and zone that it needs"
            )
        } else {
            let wider = match Evidence::default().with(word, marks).dtype() {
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

/// `levels` is empty until the first missing value, and then has one for each row.
#[cold]
fn mark_missing(levels: &mut Vec<Level>, position: usize, grid: &Grid) {
    levels.resize(grid.rows.len(), 0);
    levels[position] = 1;
}

fn with_any_levels(values: Dense, levels: Vec<Level>) -> Dense {
    if levels.is_empty() { values } else { values.with_levels(levels) }
}

/// A vector of `dtype`, which is stored as `T`.
#[inline(always)]
fn each<T: Native>(
    grid: &Grid,
    column: usize,
    dtype: DType,
    refuse: &mut dyn FnMut(&Row),
    read: impl Fn(Range<usize>) -> Cell<T>,
) -> Dense {
    let mut levels = Vec::new();
    let value = |(position, row)| {
        match read(grid.span(row, column)) {
            Cell::Value(value) => return value,
            Cell::Missing => mark_missing(&mut levels, position, grid),
            Cell::Refused => refuse(row),
        }
        T::default()
    };
    let values: Vec<T> = grid.rows.iter().enumerate().map(value).collect();
    with_any_levels(Dense::from_buffer(dtype, &[values.len()], values.into()), levels)
}
