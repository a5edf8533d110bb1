//! The dtypes, and how two of them promote to one.

use std::fmt;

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
    String,
}

use DType::*;

impl DType {
    pub const ALL: [DType; 14] =
        [Bool, Int8, Int16, Int32, Int64, UInt8, UInt16, UInt32, UInt64, Float16, BFloat16, Float32, Float64, String];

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
        }
    }

    pub fn from_name(name: &str) -> Option<DType> {
        DType::ALL.into_iter().find(|dtype| dtype.name() == name)
    }

    /// Bytes a value; for a string, those of its offset.
    pub fn width(self) -> usize {
        match self {
            Bool | Int8 | UInt8 => 1,
            Int16 | UInt16 | Float16 | BFloat16 => 2,
            Int32 | UInt32 | Float32 => 4,
            Int64 | UInt64 | Float64 | String => 8,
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

    /// Whether this is a float dtype that would round some values of an `integer` dtype, and float64 fewer.
    pub fn rounds(self, integer: DType) -> bool {
        self.is_float() && self != Float64 && integer.is_integer() && integer.width() >= self.width()
    }

    /// The dtype that values of `self` and `other` are computed in together.
    pub fn promote(self, other: DType) -> Result<DType> {
        let wider = if self.width() >= other.width() { self } else { other };
        Ok(match (self, other) {
            _ if self == other => self,
            (String, _) | (_, String) => bail!(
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
}

impl fmt::Display for DType {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.pad(self.name())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn promotion_is_symmetric_and_holds_both_integers() {
        for (a, b) in DType::ALL.into_iter().flat_map(|a| DType::ALL.map(|b| (a, b))) {
            assert_eq!(a.promote(b).ok(), b.promote(a).ok());
            if let (true, Ok(both)) = (a.is_integer() && b.is_integer(), a.promote(b)) {
                assert!(both.integer_range().contains(a.integer_range().start()));
                assert!(both.integer_range().contains(a.integer_range().end()));
            }
        }
        assert_eq!(Int8.promote(UInt16).ok(), Some(Int32));
        assert_eq!(Int8.promote(UInt64).ok(), None);
    }
}
