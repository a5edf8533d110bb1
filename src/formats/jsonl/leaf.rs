//! The values of one leaf, gathered record by record.

use std::ops::RangeInclusive;

use half::{bf16, f16};
use jiff::tz::Disambiguation;

use super::schema::{Content, Leaf};
use crate::formats::inference::{Plain, fits_float32};
use crate::formats::nesting::Nesting;
use crate::tensor::missing::Level;
use crate::tensor::{Clock, Column, DType, Dense, StringsBuilder};

/// Up to here, float64 holds every integer.
const EXACT_FLOATS: f64 = (1u64 << f64::MANTISSA_DIGITS) as f64;

/// `text` is a JSON number.
pub fn is_integer(text: &[u8]) -> bool {
    text.iter().all(|byte| byte.is_ascii_digit() || *byte == b'-')
}

/// `text` is a JSON number, `NaN` or an infinity.
pub fn parse_float(text: &[u8]) -> f64 {
    fast_float2::parse(text).unwrap_or(f64::NAN)
}

/// The value of a JSON number, if it is surely whole.
#[inline]
fn parse_integer(text: &[u8]) -> Option<i128> {
    let digits = text.strip_prefix(b"-").unwrap_or(text);
    let append = |sum: u64, byte: &u8| sum.checked_mul(10)?.checked_add(char::from(*byte).to_digit(10)?.into());
    match digits.iter().try_fold(0, append).map(i128::from) {
        Some(magnitude) => Some(if digits.len() < text.len() { -magnitude } else { magnitude }),
        None => Some(parse_float(text))
            .filter(|value| value.fract() == 0.0 && value.abs() < EXACT_FLOATS)
            .map(|value| value as i128),
    }
}

enum Values {
    Bools(Vec<bool>),
    /// A uint64 is stored as its bits.
    Integers(Vec<i64>, RangeInclusive<i128>),
    /// With the greatest finite value of the dtype.
    Floats(Vec<f64>, f64),
    Strings(StringsBuilder),
    Times(Vec<i64>, Clock),
}

/// Each `push` says whether the leaf can keep the value. If not, nothing is added.
pub struct Builder<'a> {
    pub leaf: &'a Leaf,
    /// If so, nothing is pushed to it.
    pub is_unread: bool,
    /// Its level in a record that has no key for it, or for the object that it is in.
    pub level_if_absent: Level,
    nesting: Nesting,
    values: Values,
    /// Those of the values, as far as the last missing one.
    levels: Vec<Level>,
}

impl Builder<'_> {
    pub fn new(leaf: &Leaf, level_if_absent: Level) -> Builder<'_> {
        let values = match leaf.dtype {
            DType::Bool => Values::Bools(Vec::new()),
            dtype if dtype.is_string() => Values::Strings(StringsBuilder::default()),
            dtype if dtype.is_time() => Values::Times(Vec::new(), Clock::of(dtype)),
            DType::Float16 => Values::Floats(Vec::new(), f16::MAX.into()),
            DType::BFloat16 => Values::Floats(Vec::new(), bf16::MAX.into()),
            DType::Float32 => Values::Floats(Vec::new(), f32::MAX.into()),
            DType::Float64 => Values::Floats(Vec::new(), f64::MAX),
            integer => Values::Integers(Vec::new(), integer.integer_range()),
        };
        Builder {
            leaf,
            is_unread: false,
            level_if_absent,
            nesting: Nesting::new(leaf.dims.len()),
            values,
            levels: Vec::new(),
        }
    }

    fn takes(&self, content: Content) -> bool {
        self.leaf.content == content || self.leaf.content == Content::Any
    }

    #[inline]
    pub fn push_number(&mut self, text: &[u8]) -> bool {
        let (takes_numbers, leaf) = (self.takes(Content::Numbers), self.leaf);
        match &mut self.values {
            _ if !takes_numbers => return false,
            Values::Bools(_) | Values::Times(..) => return false,
            Values::Strings(strings) => strings.push(text),
            Values::Integers(integers, range) => match parse_integer(text) {
                Some(integer) if range.contains(&integer) => integers.push(integer as i64),
                _ => return false,
            },
            Values::Floats(floats, greatest) => {
                if let Some(plain) =
                    Plain::parse(text, b'.').filter(|plain| !leaf.dtype.is_half() && plain.is_surely_float32())
                {
                    floats.push(plain.value());
                    return true;
                }
                let value = parse_float(text);
                let is_kept = match (leaf.content, leaf.dtype) {
                    _ if value.is_infinite() => text.ends_with(b"Infinity"),
                    (Content::Any, dtype) => value.abs() <= *greatest || !overflows(value, dtype),
                    (_, DType::Float32) if !fits_float32(text, value) => false,
                    _ if value.abs() >= EXACT_FLOATS && is_integer(text) => parse_integer(text) == Some(value as i128),
                    _ => true,
                };
                if !is_kept {
                    return false;
                }
                floats.push(value);
            }
        }
        true
    }

    #[inline]
    pub fn push_string(&mut self, text: &str) -> bool {
        match (self.takes(Content::Strings), &mut self.values) {
            (true, Values::Strings(strings)) => strings.push(text.as_bytes()),
            (true, Values::Times(counts, clock)) => match clock.parse(text.as_bytes(), Disambiguation::Reject) {
                Ok(count) => counts.push(count),
                Err(_) => return false,
            },
            _ => return false,
        }
        true
    }

    /// `text` is any JSON value.
    pub fn push_json(&mut self, text: &[u8]) -> bool {
        match (self.takes(Content::Json) && str::from_utf8(text).is_ok(), &mut self.values) {
            // Only blanks between values can be CRs, and they stand for the line breaks of an indented record.
            (true, Values::Strings(strings)) => {
                strings.bytes.extend(text.iter().map(|&byte| if byte == b'\r' { b'\n' } else { byte }));
                strings.end();
            }
            _ => return false,
        }
        true
    }

    pub fn push_bool(&mut self, value: bool) -> bool {
        match (self.takes(Content::Bools), &mut self.values) {
            (false, _) | (_, Values::Times(..)) => return false,
            (_, Values::Bools(bools)) => bools.push(value),
            (_, Values::Integers(integers, _)) => integers.push(value.into()),
            (_, Values::Floats(floats, _)) => floats.push(value.into()),
            (_, Values::Strings(strings)) => strings.push(if value { b"true" } else { b"false" }),
        }
        true
    }

    /// Marks as missing whatever belongs inside `axis` lists.
    pub fn push_missing(&mut self, axis: usize, level: Level) -> bool {
        if axis < self.leaf.dims.len() {
            return self.push_list(axis, 0).then(|| self.nesting.mark_last(axis, level)).is_some();
        }
        self.levels.resize(self.count(), 0);
        self.levels.push(level);
        match &mut self.values {
            Values::Bools(bools) => bools.push(false),
            Values::Integers(integers, _) | Values::Times(integers, _) => integers.push(0),
            Values::Floats(floats, _) => floats.push(0.0),
            Values::Strings(strings) => strings.end(),
        }
        true
    }

    fn count(&self) -> usize {
        match &self.values {
            Values::Bools(bools) => bools.len(),
            Values::Integers(integers, _) | Values::Times(integers, _) => integers.len(),
            Values::Floats(floats, _) => floats.len(),
            Values::Strings(strings) => strings.count(),
        }
    }

    fn rows(&self) -> usize {
        self.nesting.splits.first().map_or_else(|| self.count(), |splits| splits.len() - 1)
    }

    /// Adds a missing value for each record before `row` that lacked it. They are left till now so that absent keys
    /// cost nothing.
    #[inline]
    pub fn catch_up(&mut self, row: usize) {
        if !self.is_unread {
            (self.rows()..row).for_each(|_| _ = self.push_missing(0, self.level_if_absent));
        }
    }

    /// [`Self::push_number`], for one that has been parsed.
    #[inline(always)]
    pub fn push_plain(&mut self, plain: Plain, text: &[u8]) -> bool {
        let is_usual = self.takes(Content::Numbers) && !self.leaf.dtype.is_half();
        match &mut self.values {
            Values::Floats(floats, _) if is_usual && plain.is_surely_float32() => floats.push(plain.value()),
            _ => return self.push_number(text),
        }
        true
    }

    /// Drops the scalars after the first `rows`.
    pub fn truncate(&mut self, rows: usize) {
        self.levels.truncate(rows);
        match &mut self.values {
            Values::Bools(bools) => bools.truncate(rows),
            Values::Integers(integers, _) | Values::Times(integers, _) => integers.truncate(rows),
            Values::Floats(floats, _) => floats.truncate(rows),
            Values::Strings(strings) => strings.truncate(rows),
        }
    }

    /// Closes a list of the last `length` items.
    pub fn push_list(&mut self, axis: usize, length: usize) -> bool {
        let fits = self.leaf.dims[axis].is_none_or(|size| size == length);
        if fits {
            self.nesting.push(axis, length);
        }
        fits
    }

    /// Gives the first `rows`, drops what a failed record left after them, and begins afresh.
    pub fn take(&mut self, rows: usize) -> Column {
        if self.is_unread {
            return Column::unread(rows);
        }
        if self.rows() == 0 && rows > 1 {
            return Column::Constant(self.take(1).row(0), rows);
        }
        self.catch_up(rows);
        let Builder { leaf, mut nesting, values, mut levels, .. } =
            std::mem::replace(self, Builder::new(self.leaf, self.level_if_absent));
        let values = match values {
            Values::Bools(bools) => Dense::bools(&[bools.len()], bools),
            Values::Integers(integers, _) => Dense::vector(integers),
            Values::Times(counts, _) => Dense::vector(counts).retyped(leaf.dtype),
            Values::Floats(floats, _) => Dense::vector(floats),
            Values::Strings(strings) => strings.into_vector(),
        };
        let mut values = values.slice(0..nesting.truncate(rows)).cast(leaf.dtype);
        if !levels.is_empty() {
            levels.resize(values.size(), 0);
            values = values.with_levels(levels);
            values = leaf.default.as_ref().map_or(values.clone(), |default| values.filled(default));
        }
        nesting.into_column(rows, &leaf.dims, values)
    }
}

/// Whether a finite `value` rounds to an infinity.
fn overflows(value: f64, dtype: DType) -> bool {
    Dense::scalar(value).cast(dtype).cast(DType::Float64).values::<f64>()[0].is_infinite()
}
