//! Reads the fields of a header in turn. Reading past the end is an error.

use super::damaged;
use crate::error::Result;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Endian {
    Little,
    Big,
}

#[derive(Clone, Copy)]
pub struct Fields<'a> {
    pub rest: &'a [u8],
    endian: Endian,
}

impl<'a> Fields<'a> {
    pub fn new(rest: &'a [u8], endian: Endian) -> Fields<'a> {
        Fields { rest, endian }
    }

    pub fn big(rest: &'a [u8]) -> Fields<'a> {
        Fields::new(rest, Endian::Big)
    }

    pub fn little(rest: &'a [u8]) -> Fields<'a> {
        Fields::new(rest, Endian::Little)
    }

    pub fn take(&mut self, count: u64) -> Result<&'a [u8]> {
        let Some((taken, rest)) = usize::try_from(count).ok().and_then(|count| self.rest.split_at_checked(count))
        else {
            return Err(damaged(format_args!("a part of it has {} of its {count} bytes", self.rest.len())));
        };
        self.rest = rest;
        Ok(taken)
    }

    pub fn skip(&mut self, count: u64) -> Result<&mut Self> {
        self.take(count)?;
        Ok(self)
    }

    /// An unsigned number of up to 8 bytes.
    pub fn number(&mut self, width: u64) -> Result<u64> {
        let bytes = self.take(width)?.iter();
        let append = |number: u64, &byte: &u8| number << 8 | u64::from(byte);
        Ok(match self.endian {
            Endian::Big => bytes.fold(0, append),
            Endian::Little => bytes.rfold(0, append),
        })
    }
}
