//! White space: ASCII's in bytes, and Unicode's in text.

use std::ops::Range;

use crate::tensor::DType;

#[derive(Clone, Copy, PartialEq)]
pub enum Space {
    Ascii,
    Unicode,
}

/// As C's `isspace`, which unlike Rust's takes in the vertical tab.
pub fn is_ascii_space(byte: u8) -> bool {
    (byte == b' ') | (byte.wrapping_sub(b'\t') < 5)
}

impl Space {
    pub fn of(dtype: DType) -> Space {
        if dtype == DType::String { Space::Unicode } else { Space::Ascii }
    }

    /// Where the spaces of several bytes lie.
    pub(super) fn wide_ones(self, text: &[u8]) -> impl Iterator<Item = Range<usize>> {
        let mut at = if self == Space::Unicode { 0 } else { text.len() };
        std::iter::from_fn(move || {
            while at < text.len() {
                let start = match text[at] {
                    0x80.. => at,
                    _ => at + encoding_rs::Encoding::ascii_valid_up_to(&text[at..]),
                };
                let width = self.leading(&text[start..]);
                at = start + width.max(1);
                if width > 0 {
                    return Some(start..at);
                }
            }
            None
        })
    }

    /// The bytes in the space that `string` starts with, or 0.
    #[inline]
    pub(super) fn leading(self, string: &[u8]) -> usize {
        match string {
            [first, ..] if first.is_ascii() => is_ascii_space(*first).into(),
            _ if self == Space::Ascii => 0,
            [0xc2, 0x85 | 0xa0, ..] => 2,
            [0xe1, 0x9a, 0x80, ..] | [0xe2, 0x81, 0x9f, ..] | [0xe3, 0x80, 0x80, ..] => 3,
            [0xe2, 0x80, 0x80..=0x8a | 0xa8 | 0xa9 | 0xaf, ..] => 3,
            _ => 0,
        }
    }

    pub(super) fn trim_start(self, mut string: &[u8]) -> &[u8] {
        while let width @ 1.. = self.leading(string) {
            string = &string[width..];
        }
        string
    }

    pub(super) fn trim(self, mut string: &[u8]) -> &[u8] {
        while let Some(last) = string.iter().rposition(|&byte| super::begins_character(byte))
            && self.leading(&string[last..]) == string.len() - last
        {
            string = &string[..last];
        }
        self.trim_start(string)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_spaces_are_unicodes() {
        for character in '\0'..='\u{ffff}' {
            let width = if character.is_whitespace() { character.len_utf8() } else { 0 };
            assert_eq!(Space::Unicode.leading(character.to_string().as_bytes()), width, "{character:?}");
        }
    }
}
