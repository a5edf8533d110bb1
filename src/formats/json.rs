//! Values as JSON, for the printer and for JSON Lines. They differ in what they do with a value that JSON lacks.

use std::io::Write;

use super::objects::Event;
use crate::error::Result;
use crate::tensor::{DType, Dense, Sparse};

pub trait JsonWriter: Sized {
    fn out(&mut self) -> &mut Vec<u8>;

    /// Writes bytes that are not UTF-8.
    fn write_binary(&mut self, bytes: &[u8]) -> Result<()>;

    /// How to write `nan`, `inf` or `-inf`.
    fn spelling(number: &[u8]) -> &'static [u8];

    fn write_sparse(&mut self, sparse: &Sparse) -> Result<()>;

    /// A time is a string in ISO 8601.
    #[inline]
    fn write_value(&mut self, dense: &Dense, index: usize) -> Result<()> {
        let out = self.out();
        match dense.dtype() {
            _ if dense.is_missing(index) => out.extend_from_slice(b"null"),
            DType::Json => write_json_text(dense.strings().get(index), out),
            DType::String | DType::Bytes if write_if_simple(dense.strings().get(index), out) => {}
            DType::String | DType::Bytes => match str::from_utf8(dense.strings().get(index)) {
                Ok(text) => write_string(text, out),
                Err(_) => return self.write_binary(dense.strings().get(index)),
            },
            dtype if dtype.is_time() => {
                out.push(b'"');
                dense.write_bare(index, out);
                out.push(b'"');
            }
            _ => {
                let start = out.len();
                dense.write_bare(index, out);
                if let number @ (b"nan" | b"inf" | b"-inf") = &out[start..] {
                    let spelling = Self::spelling(number);
                    out.truncate(start);
                    out.extend_from_slice(spelling);
                }
            }
        }
        Ok(())
    }

    /// Writes one event of a walk. `follows_item` is whether a comma is due, and starts as false.
    #[inline(always)]
    fn write_event(&mut self, event: Event, follows_item: &mut bool) -> Result<()> {
        let ends_item = !matches!(event, Event::BeginList | Event::BeginTuple | Event::BeginObject | Event::Key(_));
        if std::mem::replace(follows_item, ends_item) && !matches!(event, Event::EndList | Event::EndObject) {
            self.out().push(b',');
        }
        match event {
            Event::Null => self.out().extend_from_slice(b"null"),
            Event::Value(dense, index) => self.write_value(dense, index)?,
            Event::Sparse(sparse) => self.write_sparse(sparse)?,
            Event::BeginList | Event::BeginTuple => self.out().push(b'['),
            Event::BeginObject => self.out().push(b'{'),
            Event::Key(name) => {
                write_string(name, self.out());
                self.out().push(b':');
            }
            Event::EndList => self.out().push(b']'),
            Event::EndObject => self.out().push(b'}'),
        }
        Ok(())
    }
}

/// Copies JSON onto one line. Line breaks and tabs lie between its tokens, and any other control character in a string.
fn write_json_text(text: &[u8], out: &mut Vec<u8>) {
    // Padding leaves a value of this dtype empty.
    let text = if text.is_empty() { "null".into() } else { String::from_utf8_lossy(text) };
    for piece in text.split_inclusive(char::is_control) {
        match piece.char_indices().next_back() {
            Some((at, '\n' | '\r' | '\t')) => out.extend_from_slice(&piece.as_bytes()[..at]),
            Some((at, last)) if last.is_control() => _ = write!(out, "{}\\u{:04x}", &piece[..at], last as u32),
            _ => out.extend_from_slice(piece.as_bytes()),
        }
    }
}

/// Writes a string of printable ASCII that needs no escape, as most are, and says whether it was one.
#[inline]
fn write_if_simple(text: &[u8], out: &mut Vec<u8>) -> bool {
    // With no early exit the test is vectorized.
    let is_simple =
        text.iter().fold(true, |all, &byte| all & matches!(byte, b' '..=b'~') & (byte != b'"') & (byte != b'\\'));
    if is_simple {
        out.reserve(text.len() + 2);
        out.push(b'"');
        out.extend_from_slice(text);
        out.push(b'"');
    }
    is_simple
}

/// Escapes every control character, and not only those that JSON requires, since the reader may be a terminal.
pub fn write_string(text: &str, out: &mut Vec<u8>) {
    if write_if_simple(text.as_bytes(), out) {
        return;
    }
    out.push(b'"');
    let mut written = 0;
    for (at, c) in text.char_indices().filter(|&(_, c)| matches!(c, '"' | '\\') || c.is_control()) {
        out.extend_from_slice(&text.as_bytes()[written..at]);
        written = at + c.len_utf8();
        match c {
            '"' | '\\' | '\n' | '\r' | '\t' => _ = write!(out, "{}", c.escape_default()),
            _ => _ = write!(out, "\\u{:04x}", c as u32),
        }
    }
    out.extend_from_slice(&text.as_bytes()[written..]);
    out.push(b'"');
}
