//! One value from each string: its length, its hash, or the string in another case or stripped.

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
            EachString::Length(Unit::Byte) => Ok(numbers(input, |string| string.len() as i64)),
            EachString::Length(Unit::Character) => {
                Ok(numbers(input, |string| string.iter().map(|&byte| i64::from(begins_character(byte))).sum()))
            }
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

    /// Invalid bytes become U+FFFD.
    fn write_unicode(self, string: &[u8], out: &mut Vec<u8>) {
        for chunk in string.utf8_chunks() {
            let text = chunk.valid();
            match self {
                // The one letter whose lower case depends on its neighbours.
                Case::Lower if text.contains('Σ') => out.extend_from_slice(text.to_lowercase().as_bytes()),
                Case::Lower => text.chars().flat_map(char::to_lowercase).for_each(|c| push_character(c, out)),
                Case::Upper => text.chars().flat_map(char::to_uppercase).for_each(|c| push_character(c, out)),
            }
            if !chunk.invalid().is_empty() {
                push_character(char::REPLACEMENT_CHARACTER, out);
            }
        }
    }
}
