//! What the text of one cell means. A word is a cell without quotes or padding.

use std::ops::Range;

use smallvec::SmallVec;

use super::quotes::QUOTE;
use crate::formats::inference::{eight_digits, is_between_float32s};

const MISSING_WORDS: [&[u8]; 9] = [b"NA", b"N/A", b"#N/A", b"NaN", b"null", b"None", b"<NA>", b"NaT", b"\\N"];

/// A sound cell without its padding and outer quotes.
#[inline]
pub fn unquoted(raw: &[u8]) -> &[u8] {
    match raw.trim_ascii() {
        [QUOTE, inside @ .., QUOTE] => inside,
        bare => bare,
    }
}

/// A cell without the CRs of its line's ending.
pub fn without_cr(mut raw: &[u8]) -> &[u8] {
    while let [rest @ .., b'\r'] = raw {
        raw = rest;
    }
    raw
}

/// Appends the string that a sound cell holds. Spaces around a bare one are part of it.
pub fn append_string(raw: &[u8], out: &mut Vec<u8>) {
    let [QUOTE, inside @ .., QUOTE] = raw.trim_ascii() else { return out.extend_from_slice(without_cr(raw)) };
    let mut rest = inside;
    while let Some(at) = memchr::memchr(QUOTE, rest) {
        out.extend_from_slice(&rest[..=at]);
        rest = &rest[at + 2..];
    }
    out.extend_from_slice(rest);
}

/// Whether `word` stands for a missing value among numbers.
pub fn is_missing(word: &[u8]) -> bool {
    word.is_empty() || MISSING_WORDS.iter().any(|missing| missing.eq_ignore_ascii_case(word))
}

pub fn boolean(word: &[u8]) -> Option<bool> {
    [false, true].into_iter().find(|&value| word.eq_ignore_ascii_case(if value { b"true" } else { b"false" }))
}

#[inline]
pub fn unsigned(word: &[u8]) -> &[u8] {
    if let [b'+' | b'-', digits @ ..] = word { digits } else { word }
}

/// Whether `word` has a leading zero, which a number would lose.
#[inline]
pub fn is_code(word: &[u8]) -> bool {
    matches!(unsigned(word), [b'0', b'0'..=b'9', ..])
}

#[inline]
pub fn is_integer(word: &[u8]) -> bool {
    !unsigned(word).is_empty() && unsigned(word).iter().all(u8::is_ascii_digit)
}

/// The value of an integer that an int64 or a uint64 may hold.
#[inline]
pub fn integer(word: &[u8]) -> Option<i128> {
    let digits = Some(unsigned(word)).filter(|digits| !digits.is_empty())?;
    let size = digits.iter().try_fold(0u64, |size, digit| {
        size.checked_mul(10)?.checked_add(digit.is_ascii_digit().then(|| u64::from(digit - b'0'))?)
    })?;
    Some(if word[0] == b'-' { -i128::from(size) } else { size.into() })
}

/// The `7` of `7.0`, as pandas writes the integers of a column that has missing values.
pub fn without_zero_fraction(word: &[u8]) -> Option<&[u8]> {
    word.strip_suffix(b".0")
}

/// The cell at `span`, if it is up to eight plain digits with no leading zero. They are read all at once.
#[inline(always)]
pub fn short_integer(text: &[u8], span: Range<usize>) -> Option<i64> {
    const EACH: u64 = u64::MAX / 0xff;
    let length = span.end - span.start;
    let bytes = text.get(span.start..)?.first_chunk().filter(|_| (1..=8).contains(&length))?;
    let digits = (u64::from_le_bytes(*bytes) ^ (EACH * u64::from(b'0'))) << (64 - 8 * length);
    let has_other_bytes = (digits.wrapping_add(EACH * (0x7f - 9)) | digits) & (EACH * 0x80) != 0;
    if has_other_bytes | ((bytes[0] == b'0') & (length > 1)) {
        return None;
    }
    Some(eight_digits(digits) as i64)
}

/// The value of any number whose decimal mark is `mark`, unless it overflows.
#[inline]
pub fn decimal(word: &[u8], mark: u8) -> Option<f64> {
    let value: f64 = parse(word, mark)?;
    (value.is_finite() || !word.iter().any(u8::is_ascii_digit)).then_some(value)
}

#[inline]
fn parse<T: fast_float2::FastFloat>(word: &[u8], mark: u8) -> Option<T> {
    if mark == b'.' {
        return fast_float2::parse(word).ok();
    }
    let swap = |&byte: &u8| match byte {
        b',' => b'.',
        b'.' => b',',
        other => other,
    };
    fast_float2::parse(word.iter().map(swap).collect::<SmallVec<[u8; 32]>>()).ok()
}

/// The float32 nearest to `word`, whose [`decimal`] is `value`.
#[inline]
pub fn narrow(word: &[u8], mark: u8, value: f64) -> f32 {
    is_between_float32s(value).then(|| parse(word, mark)).flatten().unwrap_or(value as f32)
}

/// Whether `word` is an integer that no float holds.
#[inline]
pub fn is_beyond_floats(word: &[u8], value: f64) -> bool {
    word.len() > f64::DIGITS as usize && is_integer(word) && integer(word) != Some(value as i128)
}

/// The decimal mark that `word` would have, were it a number.
pub fn mark_in(word: &[u8]) -> Option<u8> {
    word.iter().copied().find(|byte| matches!(byte, b'.' | b','))
}
