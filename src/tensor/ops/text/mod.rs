//! Operations on strings. Their kernels walk bytes and offsets, and allocate nothing for each string.

pub mod basic;
pub mod charset;
pub mod join;
pub mod lists;
pub mod lookup;
pub mod matching;
pub mod ngrams;
pub mod normal;
pub mod parse;
pub mod printf;
pub mod python_format;
mod re2;
pub mod search;
pub mod space;
pub mod split;
pub mod substr;
pub mod unicode;
mod words;

#[cfg(test)]
mod tests;

use crate::error::Result;
use crate::limits::check_tensor_bytes;
use crate::tensor::{DType, Dense, Operand, StringsBuilder, Tensor};

/// What positions and lengths count.
#[derive(Clone, Copy, PartialEq)]
pub enum Unit {
    Byte,
    Character,
}

/// Lets dense and ragged strings through.
fn require_strings(input: &Operand, name: &str) -> Result<()> {
    input.refuse_sparse()?;
    input.require(name, "strings", |dtype| dtype == DType::String)
}

/// The value of a string scalar, if it is known.
fn string_scalar<'a>(input: &Operand<'a>, name: &str) -> Result<Option<&'a [u8]>> {
    input.require(name, "a string", |dtype| dtype == DType::String)?;
    input.require_scalar(name)?;
    Ok(input.value.map(|value| value.flat_values().bytes()))
}

/// For each string of `input`, the string that `write` appends.
fn rewrite_each(input: &Dense, mut write: impl FnMut(&[u8], &mut Vec<u8>) -> Result<()>) -> Result<Tensor> {
    let mut results = StringsBuilder::with_capacity(input.size(), input.bytes().len());
    for string in input.strings().iter() {
        write(string, &mut results.bytes)?;
        results.end();
    }
    Ok(results.finish(input.shape()).into())
}

/// Call before a result grows to a size that its input doesn't bound.
fn check_text_bytes(bytes: f64) -> Result<()> {
    check_tensor_bytes("the resulting text", bytes)
}

/// Whether a byte of UTF-8 is other than a continuation.
fn begins_character(byte: u8) -> bool {
    byte & 0xc0 != 0x80
}

fn push_character(character: char, out: &mut Vec<u8>) {
    out.extend_from_slice(character.encode_utf8(&mut [0; 4]).as_bytes());
}
