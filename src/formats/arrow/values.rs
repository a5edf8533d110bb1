//! From Arrow's types to dtypes.

use std::io::Write;

use arrow_array::cast::AsArray;
use arrow_array::types::{Decimal128Type, Decimal256Type, Int32Type};
use arrow_array::{Array, ArrayRef, DictionaryArray};
use arrow_buffer::{MutableBuffer, NullBuffer, i256};
use arrow_schema::{DataType, TimeUnit};
use chrono::NaiveDate;

use crate::tensor::{Buffer, DType, Dense, Owner, StringsBuilder};

/// Arrow's type for each dtype of numbers that it has.
pub const NUMBERS: [(DType, DataType); 11] = [
    (DType::Int8, DataType::Int8),
    (DType::Int16, DataType::Int16),
    (DType::Int32, DataType::Int32),
    (DType::Int64, DataType::Int64),
    (DType::UInt8, DataType::UInt8),
    (DType::UInt16, DataType::UInt16),
    (DType::UInt32, DataType::UInt32),
    (DType::UInt64, DataType::UInt64),
    (DType::Float16, DataType::Float16),
    (DType::Float32, DataType::Float32),
    (DType::Float64, DataType::Float64),
];

#[derive(Clone, Copy, PartialEq)]
pub enum Meaning {
    Plain(DType),
    /// A column that has no type, since it has no values.
    Null,
    /// Days since 1970.
    Date,
    Decimal,
    /// A timestamp, a duration or a time of day, which is read in microseconds.
    Time(TimeUnit),
}

impl Meaning {
    /// `noted` is what Arrow's writer said of the type. The error is the kind of value that has no dtype, in the plural.
    pub fn of(stored: &DataType, noted: &DataType) -> Result<Meaning, String> {
        use DataType::*;
        Ok(match (stored, noted) {
            (Dictionary(_, values), _) => return Meaning::of(values, values),
            (Timestamp(unit, _) | Time32(unit) | Time64(unit) | Duration(unit), _) => Meaning::Time(*unit),
            (Int32 | Int64, Timestamp(unit, _) | Time32(unit) | Time64(unit) | Duration(unit)) => Meaning::Time(*unit),
            (Null, _) => Meaning::Null,
            (Date32, _) => Meaning::Date,
            (Decimal128(..) | Decimal256(..), _) => Meaning::Decimal,
            (Boolean, _) => Meaning::Plain(DType::Bool),
            (Utf8 | Binary | LargeUtf8 | LargeBinary | Utf8View | BinaryView | FixedSizeBinary(_), _) => {
                Meaning::Plain(DType::String)
            }
            (Interval(_), _) => return Err("intervals".into()),
            _ => match NUMBERS.iter().find(|(_, own)| own == stored) {
                Some(&(dtype, _)) => Meaning::Plain(dtype),
                None => return Err(format!("values of the type {stored}")),
            },
        })
    }

    pub fn dtype(self) -> DType {
        match self {
            Meaning::Plain(dtype) => dtype,
            Meaning::Null | Meaning::Date => DType::String,
            Meaning::Decimal => DType::Float64,
            Meaning::Time(_) => DType::Int64,
        }
    }

    /// A vector of [`Self::dtype`], but decimals as their text. What stands for a null means nothing.
    /// None if a value is out of the range of its type.
    pub fn decode(self, array: &ArrayRef) -> Option<Dense> {
        Some(match self {
            Meaning::Null => Dense::zeros(DType::String, &[array.len()]),
            Meaning::Plain(DType::Bool) => Dense::bools(&[array.len()], array.as_boolean().values()),
            Meaning::Plain(DType::String)
                if let Some(keys) =
                    array.as_dictionary_opt().filter(|keys| *keys.values().data_type() == DataType::Utf8) =>
            {
                looked_up(keys)?
            }
            _ if let Some(keyed) = array.as_any_dictionary_opt() => match self.decode(keyed.values())? {
                values if values.size() == 0 => Dense::zeros(values.dtype(), &[array.len()]),
                values => values.take(&keyed.normalized_keys()),
            },
            Meaning::Plain(DType::String) => strings(array),
            Meaning::Plain(dtype) => numbers(array, dtype),
            Meaning::Time(unit) => {
                let stored = if array.data_type().primitive_width() == Some(4) { DType::Int32 } else { DType::Int64 };
                microseconds(&numbers(array, stored).cast(DType::Int64), unit, array)?
            }
            Meaning::Date => {
                let mut dates = StringsBuilder::with_capacity(array.len(), array.len() * "2024-02-29".len());
                for (position, &days) in numbers(array, DType::Int32).values::<i32>().iter().enumerate() {
                    if array.is_valid(position) {
                        _ = write!(dates.bytes, "{}", NaiveDate::from_epoch_days(days)?);
                    }
                    dates.end();
                }
                dates.into_vector()
            }
            Meaning::Decimal => {
                let (digits, scale): (Vec<_>, _) = match array.as_primitive_opt::<Decimal128Type>() {
                    Some(short) => (short.values().iter().copied().map(i256::from_i128).collect(), short.scale()),
                    None => {
                        array.as_primitive_opt::<Decimal256Type>().map(|long| (long.values().to_vec(), long.scale()))?
                    }
                };
                digits.into_iter().map(|digits| decimal_text(digits, scale)).collect::<StringsBuilder>().into_vector()
            }
        })
    }
}

/// The memory of an array, which becomes the tensor's own once the array is gone.
enum Adopted {
    Shared(arrow_buffer::Buffer),
    Own(MutableBuffer),
}

impl Owner for Adopted {
    fn bytes(&self) -> &[u8] {
        match self {
            Adopted::Shared(bytes) => bytes,
            Adopted::Own(bytes) => bytes,
        }
    }

    fn bytes_mut(&mut self) -> Option<&mut [u8]> {
        if let Adopted::Shared(bytes) = self {
            *self = std::mem::take(bytes).into_mutable().map_or_else(Adopted::Shared, Adopted::Own);
        }
        if let Adopted::Own(bytes) = self { Some(bytes) } else { None }
    }
}

fn numbers(array: &ArrayRef, dtype: DType) -> Dense {
    let data = array.to_data();
    let bytes = data.buffers()[0].slice_with_length(data.offset() * dtype.width(), array.len() * dtype.width());
    Dense::from_buffer(dtype, &[array.len()], Buffer::owned_by(Adopted::Shared(bytes)))
}

/// None if a key is not in the dictionary.
fn looked_up(array: &DictionaryArray<Int32Type>) -> Option<Dense> {
    let (offsets, bytes) =
        array.values().as_string_opt::<i32>().map(|words| (words.value_offsets(), words.values()))?;
    let mut strings = StringsBuilder::with_capacity(array.len(), 8 * array.len());
    for (position, &key) in array.keys().values().iter().enumerate() {
        match offsets.get(key as usize..).and_then(<[_]>::first_chunk) {
            Some(&[start, end]) => strings.push_from(bytes, start as usize..end as usize),
            None => array.is_null(position).then(|| strings.end())?,
        }
    }
    Some(strings.into_vector())
}

fn copied<S: AsRef<[u8]> + Default>(strings: impl Iterator<Item = Option<S>>) -> Dense {
    strings.map(Option::unwrap_or_default).collect::<StringsBuilder>().into_vector()
}

fn strings(array: &ArrayRef) -> Dense {
    let (offsets, bytes) = match array.data_type() {
        DataType::Utf8 => (array.as_string::<i32>().value_offsets(), array.as_string::<i32>().values()),
        DataType::Binary => (array.as_binary::<i32>().value_offsets(), array.as_binary::<i32>().values()),
        DataType::LargeUtf8 => return copied(array.as_string::<i64>().iter()),
        DataType::LargeBinary => return copied(array.as_binary::<i64>().iter()),
        DataType::Utf8View => return copied(array.as_string_view().iter()),
        DataType::BinaryView => return copied(array.as_binary_view().iter()),
        _ => return copied(array.as_fixed_size_binary().iter()),
    };
    let offsets: Vec<usize> = offsets.iter().map(|&offset| offset as usize).collect();
    Dense::from_offsets(&[array.len()], offsets.into(), Buffer::owned_by(Adopted::Shared(bytes.clone())))
}

/// Nanoseconds are rounded down.
fn microseconds(counts: &Dense, unit: TimeUnit, array: &ArrayRef) -> Option<Dense> {
    let factor = match unit {
        TimeUnit::Second => 1_000_000,
        TimeUnit::Millisecond => 1000,
        TimeUnit::Microsecond => return Some(counts.clone()),
        TimeUnit::Nanosecond => {
            return Some(Dense::vector(counts.values::<i64>().iter().map(|count| count.div_euclid(1000)).collect()));
        }
    };
    let scaled =
        |(position, count): (usize, &i64)| count.checked_mul(factor).or_else(|| array.is_null(position).then_some(0));
    Some(Dense::vector(counts.values::<i64>().iter().enumerate().map(scaled).collect::<Option<_>>()?))
}

/// `digits` / 10^`scale`, with every place.
fn decimal_text(digits: i256, scale: i8) -> String {
    let places = usize::from(scale.unsigned_abs());
    let text = digits.to_string();
    let (sign, digits) = text.split_at(usize::from(text.starts_with('-')));
    if scale <= 0 {
        return format!("{text}{}", "0".repeat(places));
    }
    let padded = format!("{digits:0>width$}", width = places + 1);
    let (whole, fraction) = padded.split_at(padded.len() - places);
    format!("{sign}{whole}.{fraction}")
}

/// The float64 nearest to the decimal `text`, and whether it prints as the same number.
pub fn decimal_as_float(text: &[u8]) -> (f64, bool) {
    let value: f64 = fast_float2::parse(text).unwrap_or(f64::NAN);
    let short = without_trailing_zeros(text);
    (value, short.len() <= f64::DIGITS as usize || value.to_string().as_bytes() == short)
}

/// None unless the decimal `text` is a whole number in range.
pub fn decimal_as_integer(text: &[u8]) -> Option<i64> {
    str::from_utf8(without_trailing_zeros(text)).ok()?.parse().ok()
}

fn without_trailing_zeros(text: &[u8]) -> &[u8] {
    let Some(point) = text.iter().position(|&byte| byte == b'.') else { return text };
    let last = text.iter().rposition(|&byte| byte != b'0').unwrap_or(point);
    &text[..last + usize::from(last > point)]
}

/// `values` with the default, NaN or `""` for each null. None if there is no such filler.
pub fn filled(values: &Dense, nulls: &NullBuffer, default: Option<&Dense>) -> Option<Dense> {
    let filler = match (default, values.dtype()) {
        (Some(default), _) => default.clone(),
        (None, DType::String) => Dense::string(b""),
        (None, dtype) if dtype.is_float() => Dense::scalar(f32::NAN).cast(dtype),
        (None, _) => return None,
    };
    let picks: Vec<_> =
        nulls.iter().enumerate().map(|(at, is_valid)| if is_valid { at } else { values.size() }).collect();
    Some(Dense::join([values, &filler], &[values.size() + 1]).take(&picks))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_decimal_is_kept_only_if_the_float_spells_it() {
        let float = |digits: i128, scale| decimal_as_float(decimal_text(i256::from_i128(digits), scale).as_bytes());
        assert_eq!(float(-5, 2), (-0.05, true));
        assert_eq!(float(19_990_000_000_000_000_000, 18), (19.99, true));
        assert_eq!(float(30_000_000_000_000_004, 17), (0.1 + 0.2, true));
        assert!(!float(9_007_199_254_740_993, 0).1 && !float(1_234_567_890_123_456_789, 2).1);
        assert_eq!([&b"100.00"[..], b"-7", b"1.50"].map(decimal_as_integer), [Some(100), Some(-7), None]);
    }
}
