//! From Arrow's types to dtypes.

use arrow_array::cast::AsArray;
use arrow_array::types::{Decimal128Type, Decimal256Type, Int32Type};
use arrow_array::{Array, ArrayRef, DictionaryArray};
use arrow_buffer::{MutableBuffer, i256};
use arrow_schema::{DataType, Field};

use super::flatten::Flat;
use crate::tensor::ops::cast::is_json;
use crate::tensor::{Buffer, DType, Dense, Owner, StringsBuilder, TimeUnit, Zone};
use crate::wording::quoted;

/// Arrow's type for each dtype of numbers that it has.
const NUMBERS: [(DType, DataType); 11] = [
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

const UNITS: [(TimeUnit, arrow_schema::TimeUnit); 4] = [
    (TimeUnit::Second, arrow_schema::TimeUnit::Second),
    (TimeUnit::Millisecond, arrow_schema::TimeUnit::Millisecond),
    (TimeUnit::Microsecond, arrow_schema::TimeUnit::Microsecond),
    (TimeUnit::Nanosecond, arrow_schema::TimeUnit::Nanosecond),
];

/// The name of Arrow's extension type for JSON.
pub const JSON: &str = "arrow.json";

/// Arrow's type for a dtype of numbers or times.
pub fn fixed_width_type(dtype: DType) -> Option<DataType> {
    let unit = |unit: TimeUnit| UNITS[unit as usize].1;
    Some(match dtype {
        DType::Date => DataType::Date32,
        DType::Timestamp(own, zone) => DataType::Timestamp(unit(own), zone.map(|zone| zone.name().into())),
        DType::Duration(own) => DataType::Duration(unit(own)),
        DType::TimeOfDay(own @ (TimeUnit::Second | TimeUnit::Millisecond)) => DataType::Time32(unit(own)),
        DType::TimeOfDay(own) => DataType::Time64(unit(own)),
        _ => NUMBERS.into_iter().find(|(own, _)| *own == dtype)?.1,
    })
}

#[derive(Clone, Copy, PartialEq)]
pub enum Meaning {
    Plain(DType),
    /// A column that has no type, since it has no values.
    Null,
    Decimal,
    /// Dates that are counted in milliseconds.
    LongDate,
}

impl Meaning {
    /// `noted` is what Arrow's writer said of the field. The error is the kind of value that has no dtype, in the
    /// plural.
    pub fn of(stored: &Field, noted: &Field) -> Result<Meaning, String> {
        use DataType::*;
        let unit = |unit| UNITS.into_iter().find(|(_, own)| own == unit).map_or(TimeUnit::Second, |(unit, _)| unit);
        let zone = |name: &str| {
            Zone::named(name).map_err(|_| format!("times in the unknown zone {}", quoted(name.as_bytes())))
        };
        let is_json = [stored, noted].iter().any(|field| field.extension_type_name() == Some(JSON));
        let [stored, noted] = [stored, noted].map(|field| match field.data_type() {
            Dictionary(_, values) => &**values,
            other => other,
        });
        // Parquet has no type for some times, and stores their counts.
        let is_count =
            matches!((stored, noted), (Int32 | Int64, Timestamp(..) | Time32(_) | Time64(_) | Duration(_) | Date64));
        Ok(Meaning::Plain(match (if is_count { noted } else { stored }, noted) {
            (Timestamp(own, Some(_)), Timestamp(_, Some(name))) | (Timestamp(own, Some(name)), _)
                if !name.is_empty() =>
            {
                DType::Timestamp(unit(own), Some(zone(name)?))
            }
            (Timestamp(own, _), _) => DType::Timestamp(unit(own), None),
            (Time32(own) | Time64(own), _) => DType::TimeOfDay(unit(own)),
            (Duration(own), _) => DType::Duration(unit(own)),
            (Date32, _) => DType::Date,
            (Date64, _) => return Ok(Meaning::LongDate),
            (Null, _) => return Ok(Meaning::Null),
            (Decimal128(..) | Decimal256(..), _) => return Ok(Meaning::Decimal),
            (Boolean, _) => DType::Bool,
            (Utf8 | LargeUtf8 | Utf8View, _) if is_json => DType::Json,
            (Utf8 | LargeUtf8 | Utf8View, _) => DType::String,
            (Binary | LargeBinary | BinaryView | FixedSizeBinary(_), _) => DType::Bytes,
            (Interval(_), _) => return Err("intervals".into()),
            _ => match NUMBERS.iter().find(|(_, own)| own == stored) {
                Some(&(dtype, _)) => dtype,
                None => return Err(format!("values of the type {stored}")),
            },
        }))
    }

    pub fn dtype(self) -> DType {
        match self {
            Meaning::Plain(dtype) => dtype,
            Meaning::Null => DType::String,
            Meaning::Decimal => DType::Float64,
            Meaning::LongDate => DType::Date,
        }
    }

    /// The values of a leaf as a vector of [`Self::dtype`], but decimals as their text.
    pub fn values(self, flat: &Flat) -> Result<Dense, &'static str> {
        let mut values = self.decode(&flat.values).ok_or("a value is out of the range of its type")?;
        if let Some(levels) = &flat.levels {
            values = values.with_levels(levels.clone());
        }
        // Writers don't check this, and we copy such text into JSON as it is.
        let is_sound = |(at, text)| values.is_missing(at) || is_json(text);
        if values.dtype() == DType::Json && !values.strings().iter().enumerate().all(is_sound) {
            return Err("a value of its JSON column is not JSON");
        }
        Ok(values)
    }

    /// What stands for a null means nothing. None if a value is out of the range of its type.
    fn decode(self, array: &ArrayRef) -> Option<Dense> {
        Some(match self {
            Meaning::Null => Dense::zeros(DType::String, &[array.len()]),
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
            Meaning::Plain(DType::Bool) => Dense::bools(&[array.len()], array.as_boolean().values()),
            Meaning::Plain(dtype) if dtype.is_string() => strings(array).retyped(dtype),
            Meaning::Plain(dtype) if dtype.is_time() && array.data_type().primitive_width() == Some(4) => {
                numbers(array, DType::Int32).cast(DType::Int64).retyped(dtype)
            }
            Meaning::Plain(dtype) => numbers(array, dtype),
            Meaning::LongDate => numbers(array, DType::Timestamp(TimeUnit::Millisecond, None)).cast(DType::Date),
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
