//! From Parquet's physical and logical types to dtypes.

use std::io::Write;

use half::f16;
use parquet::basic::{ConvertedType, LogicalType, TimeUnit, Type as Physical};
use parquet::data_type::{ByteArray, Int96};
use parquet::schema::types::ColumnDescriptor;

use super::file::Stored;
use crate::tensor::{DType, Dense, StringsBuilder};

#[derive(Clone, Copy)]
pub enum Meaning {
    Plain(DType),
    /// Days since 1970.
    Date,
    Decimal {
        scale: i32,
    },
    Milliseconds,
    Nanoseconds,
}

impl Meaning {
    /// The error is the kind of value that has no dtype, in the plural.
    pub fn of(column: &ColumnDescriptor) -> Result<Meaning, String> {
        use ConvertedType as Converted;
        let dtype = match (column.logical_type_ref(), column.converted_type()) {
            (Some(LogicalType::Timestamp(stamp)), _) if stamp.unit == TimeUnit::NANOS => {
                return Ok(Meaning::Nanoseconds);
            }
            (_, Converted::TIMESTAMP_MILLIS) => return Ok(Meaning::Milliseconds),
            (_, Converted::DATE) => return Ok(Meaning::Date),
            (_, Converted::DECIMAL) => return Ok(Meaning::Decimal { scale: column.type_scale() }),
            (Some(LogicalType::Float16), _) => DType::Float16,
            (_, Converted::INT_8) => DType::Int8,
            (_, Converted::INT_16) => DType::Int16,
            (_, Converted::INT_32) => DType::Int32,
            (_, Converted::INT_64 | Converted::TIMESTAMP_MICROS) => DType::Int64,
            (_, Converted::UINT_8) => DType::UInt8,
            (_, Converted::UINT_16) => DType::UInt16,
            (_, Converted::UINT_32) => DType::UInt32,
            (_, Converted::UINT_64) => DType::UInt64,
            (_, Converted::UTF8 | Converted::ENUM | Converted::JSON | Converted::BSON) => DType::String,
            (None | Some(LogicalType::Unknown | LogicalType::Uuid), Converted::NONE) => match column.physical_type() {
                Physical::BOOLEAN => DType::Bool,
                Physical::INT32 => DType::Int32,
                Physical::INT64 | Physical::INT96 => DType::Int64,
                Physical::FLOAT => DType::Float32,
                Physical::DOUBLE => DType::Float64,
                Physical::BYTE_ARRAY | Physical::FIXED_LEN_BYTE_ARRAY => DType::String,
            },
            (Some(LogicalType::Time(_)), _) | (_, Converted::TIME_MILLIS | Converted::TIME_MICROS) => {
                return Err("times of day".into());
            }
            (_, Converted::INTERVAL) => return Err("intervals".into()),
            _ => return Err("geometries or values of a newer type".into()),
        };
        Ok(Meaning::Plain(dtype))
    }

    pub fn dtype(self) -> DType {
        match self {
            Meaning::Plain(dtype) => dtype,
            Meaning::Date => DType::String,
            Meaning::Decimal { .. } => DType::Float64,
            Meaning::Milliseconds | Meaning::Nanoseconds => DType::Int64,
        }
    }

    /// A vector of [`Self::dtype`]. None if a value is out of its range, or the two types don't go together.
    pub fn decode(self, stored: Stored) -> Option<Dense> {
        use Meaning::*;
        Some(match (self, stored) {
            (Plain(DType::Bool), Stored::Bool(values)) => Dense::bools(&[values.len()], values),
            (Plain(DType::Float32), Stored::Float(values)) => Dense::vector(values),
            (Plain(DType::Float64), Stored::Double(values)) => Dense::vector(values),
            (Plain(DType::Float16), Stored::Bytes(values)) => {
                let half = |value: &ByteArray| value.data().try_into().ok().map(f16::from_le_bytes);
                Dense::vector(values.iter().map(half).collect::<Option<_>>()?)
            }
            (Plain(DType::String), Stored::Bytes(values)) => {
                let mut strings = StringsBuilder::with_capacity(values.len(), values.iter().map(ByteArray::len).sum());
                values.iter().for_each(|value| strings.push(value.data()));
                strings.into_vector()
            }
            (Plain(DType::Int64), Stored::Int96(stamps)) => {
                Dense::vector(stamps.iter().map(Int96::to_micros).collect())
            }
            (Plain(dtype), Stored::Int32(values)) if dtype.is_integer() => Dense::vector(values).cast(dtype),
            (Plain(dtype), Stored::Int64(values)) if dtype.is_integer() => Dense::vector(values).cast(dtype),
            (Milliseconds, Stored::Int64(stamps)) => {
                Dense::vector(stamps.iter().map(|stamp| stamp.checked_mul(1000)).collect::<Option<_>>()?)
            }
            (Nanoseconds, Stored::Int64(stamps)) => {
                Dense::vector(stamps.iter().map(|stamp| stamp.div_euclid(1000)).collect())
            }
            (Date, Stored::Int32(days)) => {
                let mut dates = StringsBuilder::with_capacity(days.len(), days.len() * "2024-02-29".len());
                for (year, month, day) in days.into_iter().map(civil_date) {
                    _ = write!(dates.bytes, "{}{:04}-{month:02}-{day:02}", if year < 0 { "-" } else { "" }, year.abs());
                    dates.end();
                }
                dates.into_vector()
            }
            (Decimal { scale }, Stored::Int32(values)) => {
                Dense::vector(values.iter().map(|&n| decimal(n.into(), scale)).collect())
            }
            (Decimal { scale }, Stored::Int64(values)) => {
                Dense::vector(values.iter().map(|&n| decimal(n.into(), scale)).collect())
            }
            (Decimal { scale }, Stored::Bytes(values)) => {
                Dense::vector(values.iter().map(|n| long_decimal(n.data(), scale)).collect())
            }
            _ => return None,
        })
    }
}

/// The float nearest to `digits` / 10^`scale`.
fn decimal(digits: i128, scale: i32) -> f64 {
    // Where both sides are exact, a division rounds only once.
    if digits.unsigned_abs() < 1 << f64::MANTISSA_DIGITS && (0..=22).contains(&scale) {
        return digits as f64 / 10f64.powi(scale);
    }
    format!("{digits}e{}", -i64::from(scale)).parse().unwrap_or(f64::NAN)
}

/// `bytes` are a two's complement integer, big end first.
fn long_decimal(bytes: &[u8], scale: i32) -> f64 {
    let mut digits = bytes.first().map_or(0, |&first| i128::from(first as i8));
    for (position, &byte) in bytes.iter().enumerate().skip(1) {
        match digits.checked_mul(256) {
            Some(shifted) => digits = shifted + i128::from(byte),
            // The bytes left are far below float64's precision.
            None => return decimal(digits, scale) * 256f64.powf((bytes.len() - position) as f64),
        }
    }
    decimal(digits, scale)
}

/// The Gregorian year, month and day. It counts in years that begin in March, so that leap days come last.
fn civil_date(days_since_1970: i32) -> (i64, i64, i64) {
    const DAYS_IN_400_YEARS: i64 = 146_097;
    const DAYS_FROM_MARCH_0000: i64 = 719_468;
    let days = i64::from(days_since_1970) + DAYS_FROM_MARCH_0000;
    let (era, day_of_era) = (days.div_euclid(DAYS_IN_400_YEARS), days.rem_euclid(DAYS_IN_400_YEARS));
    let year = (day_of_era - day_of_era / 1460 + day_of_era / 36_524 - day_of_era / (DAYS_IN_400_YEARS - 1)) / 365;
    let day_of_year = day_of_era - (365 * year + year / 4 - year / 100);
    let month = (5 * day_of_year + 2) / 153;
    (400 * era + year + month / 10, (month + 2) % 12 + 1, day_of_year - (153 * month + 2) / 5 + 1)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn dates_follow_the_leap_rules() {
        let dates = [-719_162, -25_508, -1, 11_016, 19_782, 2_932_896].map(civil_date);
        assert_eq!(dates, [(1, 1, 1), (1900, 3, 1), (1969, 12, 31), (2000, 2, 29), (2024, 2, 29), (9999, 12, 31)]);
    }

    #[test]
    fn decimals_of_any_width_are_the_nearest_float() {
        assert_eq!(long_decimal(&(-5i32).to_be_bytes(), 2), -0.05);
        assert_eq!(long_decimal(&19_990_000_000_000_000_000i128.to_be_bytes(), 18), 19.99);
        assert_eq!(long_decimal(&[&[1][..], &[0; 25]].concat(), 0), 2f64.powi(200));
    }
}
