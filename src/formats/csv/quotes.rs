//! Where quoted cells begin and end. All text here is whole lines.

use memchr::{memchr, memrchr};

pub const QUOTE: u8 = b'"';

/// What a quote turns out to be.
pub enum Quote {
    /// In the middle of a cell, so an ordinary character.
    Literal,
    /// It opens a cell, whose delimiter or LF is at this position.
    Closed(usize),
    /// It opens a cell, but text follows the quote at this position, which would close it.
    Stray(usize),
    Unclosed,
}

impl Quote {
    /// Judges the quote at `at`, which is not inside a quoted cell.
    #[inline]
    pub fn at(text: &[u8], at: usize, delimiter: u8) -> Quote {
        let ends_cell = |byte: u8| byte == delimiter || byte == b'\n';
        let is_solid = |byte: &u8| ends_cell(*byte) || !byte.is_ascii_whitespace();
        if text[..at].iter().copied().rfind(is_solid).is_some_and(|byte| !ends_cell(byte)) {
            return Quote::Literal;
        }
        let mut after = at + 1;
        while let Some(distance) = memchr(QUOTE, &text[after..]) {
            after += distance + 1;
            if text[after] != QUOTE {
                let end = after + text[after..].iter().position(is_solid).expect("a final LF");
                return if ends_cell(text[end]) { Quote::Closed(end) } else { Quote::Stray(after - 1) };
            }
            after += 1;
        }
        Quote::Unclosed
    }
}

/// The position of the LF that follows `at`. A row with a bad quote ends there, so it costs no other rows.
pub fn line_end(text: &[u8], at: usize) -> usize {
    at + memchr(b'\n', &text[at..]).expect("a final LF")
}

/// The start of the row whose quoted cell is still open when `text` ends, and the position of its quote.
/// Only quotes are visited, so text without any costs one quick scan.
pub fn open_row(text: &[u8], delimiter: u8) -> Option<(usize, usize)> {
    let (mut row, mut position) = (0, 0);
    loop {
        let at = position + memchr(QUOTE, &text[position..])?;
        row = memrchr(b'\n', &text[position..at]).map_or(row, |end| position + end + 1);
        position = match Quote::at(text, at, delimiter) {
            Quote::Literal => at + 1,
            Quote::Closed(end) => end,
            Quote::Stray(_) => line_end(text, at),
            Quote::Unclosed => return Some((row, at)),
        };
    }
}
