//! One value from each string: its length, its hash, or the string in another case or stripped.

use memchr::memmem;
use siphasher::sip::SipHasher24;

use super::space::Space;
use super::{Unit, begins_character, push_character, require_strings, rewrite_each};
use crate::error::Result;
use crate::tensor::{Batching, DType, Dense, Job, Op, Operand, Tensor, TensorSpec};

#[derive(Clone, Copy)]
pub enum Case {
    Lower,
    Upper,
}

pub enum EachString {
    Length(Unit),
    /// Among so many buckets, which is at least 1.
    HashBucket(u64),
    /// Likewise, by SipHash under a key.
    KeyedBucket(u64, [u64; 2]),
    Strip(Space),
    AsciiCase(Case),
    UnicodeCase(Case),
}

impl Op for EachString {
    fn spec(&self, inputs: &[Operand]) -> Result<TensorSpec> {
        require_strings(&inputs[0], "input")?;
        let is_number = matches!(self, EachString::Length(_) | EachString::HashBucket(_) | EachString::KeyedBucket(..));
        Ok(inputs[0].with_dtype(if is_number { DType::Int64 } else { DType::String }))
    }

    fn run(&self, job: &Job) -> Result<Tensor> {
        let input = job.dense(0);
        match *self {
            EachString::Length(Unit::Character) if !input.bytes().is_ascii() => {
                Ok(numbers(input, |string| string.iter().map(|&byte| i64::from(begins_character(byte))).sum()))
            }
            EachString::Length(_) => Ok(numbers(input, |string| string.len() as i64)),
            EachString::HashBucket(buckets) => Ok(numbers(input, |string| hash_bucket(string, buckets) as i64)),
            EachString::KeyedBucket(buckets, [low, high]) => {
                Ok(numbers(input, |string| (SipHasher24::new_with_keys(low, high).hash(string) % buckets) as i64))
            }
            EachString::Strip(space) => rewrite_each(input, |string, out| {
                out.extend_from_slice(space.trim(string));
                Ok(())
            }),
            EachString::UnicodeCase(case) if !input.bytes().is_ascii() => rewrite_each(input, |string, out| {
                case.write_unicode(string, out);
                Ok(())
            }),
            EachString::AsciiCase(case) | EachString::UnicodeCase(case) => Ok(case.of_ascii(input).into()),
        }
    }

    fn batching(&self, _: &[bool]) -> Batching {
        Batching::EachValue
    }
}

/// The bucket that TensorFlow gives.
#[inline]
pub(super) fn hash_bucket(string: &[u8], buckets: u64) -> u64 {
    farmhash2::fingerprint64(string) % buckets
}

fn numbers(input: &Dense, measure: impl Fn(&[u8]) -> i64) -> Tensor {
    Dense::new(input.shape(), input.strings().iter().map(measure).collect()).into()
}

impl Case {
    /// No length changes, so all the strings are converted as one.
    fn of_ascii(self, input: &Dense) -> Dense {
        let bytes: Vec<u8> = match self {
            Case::Lower => input.bytes().iter().map(u8::to_ascii_lowercase).collect(),
            Case::Upper => input.bytes().iter().map(u8::to_ascii_uppercase).collect(),
        };
        let offsets = input.strings().offsets;
        let rebased: Vec<usize> = offsets.iter().map(|offset| offset - offsets[0]).collect();
        Dense::from_offsets(input.shape(), rebased.into(), bytes.into())
    }

    /// Runs of ASCII are converted in bulk, since they are most of most texts.
    fn write_unicode(self, string: &[u8], out: &mut Vec<u8>) {
        // The one letter whose lower case depends on its neighbours.
        if matches!(self, Case::Lower) && !string.is_ascii() && memmem::find(string, "Σ".as_bytes()).is_some() {
            return out.extend_from_slice(String::from_utf8_lossy(string).to_lowercase().as_bytes());
        }
        let mut rest = string;
        while !rest.is_empty() {
            let (ascii, others) = rest.split_at(encoding_rs::Encoding::ascii_valid_up_to(rest));
            match self {
                Case::Lower => out.extend(ascii.iter().map(u8::to_ascii_lowercase)),
                Case::Upper => out.extend(ascii.iter().map(u8::to_ascii_uppercase)),
            }
            let (wide, after) = others.split_at(others.iter().position(u8::is_ascii).unwrap_or(others.len()));
            // Invalid bytes become U+FFFD.
            for character in String::from_utf8_lossy(wide).chars() {
                match self {
                    Case::Lower => character.to_lowercase().for_each(|changed| push_character(changed, out)),
                    Case::Upper => character.to_uppercase().for_each(|changed| push_character(changed, out)),
                }
            }
            rest = after;
        }
    }
}
