//! White space: ASCII's in bytes, and Unicode's in text.

use std::ops::Range;
use std::sync::LazyLock;

use regex::bytes::Regex;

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
        static WIDE: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"[\s--[:ascii:]]").expect("a valid pattern"));
        let found = (self == Space::Unicode && !text.is_ascii()).then(|| WIDE.find_iter(text));
        found.into_iter().flatten().map(|space| space.range())
    }

    /// The bytes in the space that `string` starts with, or 0.
    #[inline]
    pub(super) fn leading(self, string: &[u8]) -> usize {
        match string.first() {
            Some(0xc2 | 0xe1..=0xe3) if self == Space::Unicode => {
                let first =
                    string[..string.len().min(3)].utf8_chunks().next().and_then(|chunk| chunk.valid().chars().next());
                first.filter(|first| first.is_whitespace()).map_or(0, char::len_utf8)
            }
            first => first.is_some_and(|&byte| is_ascii_space(byte)).into(),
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
