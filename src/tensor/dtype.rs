//! The dtypes, and how two of them promote to one.

use std::fmt;

use super::time::NANOS_PER_DAY;
use super::{TimeUnit, Zone};
use crate::error::{Result, bail};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum DType {
    Bool,
    Int8,
    Int16,
    Int32,
    Int64,
    UInt8,
    UInt16,
    UInt32,
    UInt64,
    Float16,
    BFloat16,
    Float32,
    Float64,
    /// Text in UTF-8.
    String,
    Bytes,
    /// Any JSON value, as its text.
    Json,
    Date,
    /// With no zone it is a reading of a wall clock, and no one instant.
    Timestamp(TimeUnit, Option<Zone>),
    Duration(TimeUnit),
    TimeOfDay(TimeUnit),
}

use DType::*;

impl DType {
    /// Those that kernels compute on.
    pub const PLAIN: [DType; 14] =
        [Bool, Int8, Int16, Int32, Int64, UInt8, UInt16, UInt32, UInt64, Float16, BFloat16, Float32, Float64, String];

    /// Those that a script writes with one word.
    pub fn named() -> impl Iterator<Item = DType> {
        let unit = TimeUnit::Microsecond;
        DType::PLAIN.into_iter().chain([Bytes, Json, Date, Timestamp(unit, None), Duration(unit), TimeOfDay(unit)])
    }

    /// Without any unit or zone.
    pub fn name(self) -> &'static str {
        match self {
            Bool => "bool",
            Int8 => "int8",
            Int16 => "int16",
            Int32 => "int32",
            Int64 => "int64",
            UInt8 => "uint8",
            UInt16 => "uint16",
            UInt32 => "uint32",
            UInt64 => "uint64",
            Float16 => "float16",
            BFloat16 => "bfloat16",
            Float32 => "float32",
            Float64 => "float64",
            String => "string",
            Bytes => "bytes",
            Json => "json",
            Date => "date",
            Timestamp(..) => "timestamp",
            Duration(_) => "duration",
            TimeOfDay(_) => "time_of_day",
        }
    }

    /// The dtype that is displayed as `text`.
    pub fn from_name(text: &str) -> Option<DType> {
        let Some((name, arguments)) = text.strip_suffix("\")").and_then(|text| text.split_once("(\"")) else {
            return DType::named().find(|dtype| dtype.name() == text);
        };
        let (unit, zone) = arguments.split_once("\", \"").map_or((arguments, None), |(unit, zone)| (unit, Some(zone)));
        match (DType::from_name(name)?.with_unit(TimeUnit::from_name(unit)?), zone) {
            (Timestamp(unit, _), Some(zone)) => Some(Timestamp(unit, Some(Zone::named(zone).ok()?))),
            (dtype, None) if dtype.unit().is_some() => Some(dtype),
            _ => None,
        }
    }

    /// The plain dtype that its values are stored and moved as.
    #[inline]
    pub fn storage(self) -> DType {
        match self {
            Bytes | Json => String,
            Date | Timestamp(..) | Duration(_) | TimeOfDay(_) => Int64,
            plain => plain,
        }
    }

    #[inline]
    pub fn is_plain(self) -> bool {
        !matches!(self, Bytes | Json) && !self.is_time()
    }

    /// Whether its values differ in length: text, bytes or JSON.
    #[inline]
    pub fn is_string(self) -> bool {
        matches!(self, String | Bytes | Json)
    }

    pub fn is_text_or_bytes(self) -> bool {
        matches!(self, String | Bytes)
    }

    #[inline]
    pub fn is_time(self) -> bool {
        matches!(self, Date | Timestamp(..) | Duration(_) | TimeOfDay(_))
    }

    pub fn unit(self) -> Option<TimeUnit> {
        if let Timestamp(unit, _) | Duration(unit) | TimeOfDay(unit) = self { Some(unit) } else { None }
    }

    /// The same dtype in another unit, if it has one.
    pub fn with_unit(self, unit: TimeUnit) -> DType {
        match self {
            Timestamp(_, zone) => Timestamp(unit, zone),
            Duration(_) => Duration(unit),
            TimeOfDay(_) => TimeOfDay(unit),
            other => other,
        }
    }

    pub fn zone(self) -> Option<Zone> {
        if let Timestamp(_, zone) = self { zone } else { None }
    }

    /// The nanoseconds in one count of a time.
    pub fn tick(self) -> Option<i64> {
        if self == Date { Some(NANOS_PER_DAY) } else { self.unit().map(TimeUnit::nanos) }
    }

    /// A value that suits it, as a script writes it.
    pub fn example(self) -> &'static str {
        match self {
            Bool => "false",
            String | Bytes => "\"\"",
            Json => "cast(\"{}\", json)",
            Date | Timestamp(..) => "\"2024-01-31\"",
            Duration(_) => "time.seconds(0)",
            TimeOfDay(_) => "\"00:00\"",
            _ => "0",
        }
    }

    /// How a script makes numbers or text of a time or of JSON.
    pub fn way_to_plain(self) -> &'static str {
        match self {
            Json => "take it apart with `io.decode_json`, or get its text with `io.encode_json`",
            Duration(_) => "divide it by a unit, as in `x / time.seconds(1)`",
            TimeOfDay(_) => "take a field such as `x.hour`, or get its text with `cast(x, string)`",
            _ => {
                "take a field such as `x.hour`, its seconds with `time.to_unix(x)`, or its text with `cast(x, string)`"
            }
        }
    }

    /// Bytes a value; for a string, those of its offset.
    pub fn width(self) -> usize {
        match self {
            Bool | Int8 | UInt8 => 1,
            Int16 | UInt16 | Float16 | BFloat16 => 2,
            Int32 | UInt32 | Float32 => 4,
            Int64 | UInt64 | Float64 | String | Bytes | Json => 8,
            Date | Timestamp(..) | Duration(_) | TimeOfDay(_) => 8,
        }
    }

    pub fn is_signed(self) -> bool {
        matches!(self, Int8 | Int16 | Int32 | Int64)
    }

    pub fn is_unsigned(self) -> bool {
        matches!(self, UInt8 | UInt16 | UInt32 | UInt64)
    }

    pub fn is_integer(self) -> bool {
        self.is_signed() || self.is_unsigned()
    }

    pub fn is_half(self) -> bool {
        matches!(self, Float16 | BFloat16)
    }

    pub fn is_float(self) -> bool {
        self.is_half() || matches!(self, Float32 | Float64)
    }

    pub fn is_number(self) -> bool {
        self.is_integer() || self.is_float()
    }

    pub fn is_number_or_bool(self) -> bool {
        self.is_number() || self == Bool
    }

    /// The least and greatest values of an integer dtype.
    pub fn integer_range(self) -> std::ops::RangeInclusive<i128> {
        let values = 1i128 << (8 * self.width());
        if self.is_signed() { -values / 2..=values / 2 - 1 } else { 0..=values - 1 }
    }

    /// That of a quotient or a mean.
    pub fn quotient(self) -> DType {
        match self.is_integer() {
            true if self.width() <= 2 => Float32,
            true => Float64,
            false => self,
        }
    }

    /// The float dtype that shows these numbers or bools, with NaN for a missing one.
    pub fn with_room_for_nan(self) -> DType {
        if self == Bool { Float32 } else { self.quotient() }
    }

    /// Whether this is a float dtype that would round some values of an `integer` dtype, and float64 fewer.
    pub fn rounds(self, integer: DType) -> bool {
        self.is_float() && self != Float64 && integer.is_integer() && integer.width() >= self.width()
    }

    /// Like [`Self::rounds`], but float64 rounds the integers of 64 bits too.
    pub fn may_round(self, integer: DType) -> bool {
        self.is_float() && integer.is_integer() && 8 * integer.width() as u32 > self.mantissa_digits()
    }

    /// Of a float dtype: the bits of the largest integers that it holds every one of.
    pub fn mantissa_digits(self) -> u32 {
        match self {
            Float16 => half::f16::MANTISSA_DIGITS,
            BFloat16 => half::bf16::MANTISSA_DIGITS,
            Float32 => f32::MANTISSA_DIGITS,
            _ => f64::MANTISSA_DIGITS,
        }
    }

    /// Whether numbers of this dtype may be converted to a `stated` one unasked: a float never becomes an integer.
    pub fn settles_to(self, stated: DType) -> bool {
        self.is_number() && stated.is_float() || self.is_integer() && stated.is_integer()
    }

    /// The dtype that values of `self` and `other` are computed in together.
    pub fn promote(self, other: DType) -> Result<DType> {
        let wider = if self.width() >= other.width() { self } else { other };
        Ok(match (self, other) {
            _ if self == other => self,
            _ if self.is_time() || other.is_time() => return self.promote_times(other),
            (Json, _) | (_, Json) => bail!("cannot combine {self} with {other}"; "{}", Json.way_to_plain()),
            (String, Bytes) | (Bytes, String) => Bytes,
            (String | Bytes, _) | (_, String | Bytes) => bail!(
                "cannot combine {self} with {other}";
                "convert one side with `strings.to_number` or `strings.as_string`"
            ),
            (Bool, number) | (number, Bool) => number,
            (Float16, BFloat16) | (BFloat16, Float16) => Float32,
            _ if self.is_float() && other.is_float() => wider,
            _ if self.is_float() => self,
            _ if other.is_float() => other,
            _ if self.is_signed() == other.is_signed() => wider,
            _ if wider.is_signed() && self.width() != other.width() => wider,
            (UInt8, _) | (_, UInt8) => Int16,
            (UInt16, _) | (_, UInt16) => Int32,
            (UInt32, _) | (_, UInt32) => Int64,
            _ => bail!("no integer dtype holds both {self} and {other}"; "convert one side with `cast`"),
        })
    }

    /// Times of one kind take the finer unit. Those of different zones are still instants, and take UTC.
    fn promote_times(self, other: DType) -> Result<DType> {
        let (time, rest) = if self.is_time() { (self, other) } else { (other, self) };
        let fix = match (time, rest) {
            (Timestamp(a, None), Timestamp(b, None)) => return Ok(Timestamp(a.max(b), None)),
            (Timestamp(a, Some(zone)), Timestamp(b, Some(own))) => {
                return Ok(Timestamp(a.max(b), Some(if zone == own { zone } else { Zone::utc() })));
            }
            (Date, wall @ Timestamp(_, None)) | (wall @ Timestamp(_, None), Date) => return Ok(wall),
            (Duration(a), Duration(b)) | (TimeOfDay(a), TimeOfDay(b)) => return Ok(time.with_unit(a.max(b))),
            (Date | Timestamp(..), Date | Timestamp(..)) => {
                "only one has a zone: give the other its own, as in `time.with_zone(x, \"UTC\")`"
            }
            (_, String) => "read the text with `time.parse`",
            (Duration(_), _) if rest.is_number() => {
                "a number has no unit: write a duration, as in `time.seconds(30)`, or divide by one to get a number"
            }
            (Date | Timestamp(..), _) if rest.is_number() => {
                "a number has no unit: make it a time with `time.from_unix(n, \"s\")` or `time.days(n)`, \
                 or count the time's seconds with `time.to_unix(t)`"
            }
            _ => time.way_to_plain(),
        };
        bail!("cannot combine {self} with {other}"; "{fix}")
    }
}

impl fmt::Display for DType {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match (self.unit(), self.zone()) {
            (Some(unit), Some(zone)) => f.pad(&format!("{}({:?}, {zone:?})", self.name(), unit.name())),
            (None | Some(TimeUnit::Microsecond), _) => f.pad(self.name()),
            (Some(unit), None) => f.pad(&format!("{}({:?})", self.name(), unit.name())),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn promotion_is_symmetric_and_holds_both_integers() {
        for (a, b) in DType::named().flat_map(|a| DType::named().map(move |b| (a, b))) {
            assert_eq!(a.promote(b).ok(), b.promote(a).ok());
            if let (true, Ok(both)) = (a.is_integer() && b.is_integer(), a.promote(b)) {
                assert!(both.integer_range().contains(a.integer_range().start()));
                assert!(both.integer_range().contains(a.integer_range().end()));
            }
        }
        assert_eq!(Int8.promote(UInt16).ok(), Some(Int32));
        assert_eq!(Int8.promote(UInt64).ok(), None);
    }

    #[test]
    fn every_dtype_reads_back_from_its_name() {
        let zoned = ["Asia/Tokyo", "-03:30"].map(|name| Timestamp(TimeUnit::Second, Zone::named(name).ok()));
        for dtype in DType::named().chain(zoned) {
            for dtype in TimeUnit::NAMED.map(|(_, unit)| dtype.with_unit(unit)) {
                assert_eq!(DType::from_name(&dtype.to_string()), Some(dtype));
            }
        }
    }
}
