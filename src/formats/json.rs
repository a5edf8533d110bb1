//! Tensors as JSON arrays, for the printer and for JSON Lines. They differ in what they do with a value that JSON lacks.

use std::io::Write;

use crate::error::Result;
use crate::tensor::{Dense, Ragged, Tensor};

pub trait JsonWriter: Sized {
    fn out(&mut self) -> &mut Vec<u8>;

    fn write_value(&mut self, dense: &Dense, index: usize) -> Result<()>;

    /// Called after each item of an array or object.
    fn end_item(&mut self) -> Result<()> {
        Ok(())
    }

    /// A dense or ragged tensor, as nested arrays.
    fn write_arrays(&mut self, tensor: &Tensor) -> Result<()> {
        match tensor.as_ragged() {
            Some(ragged) => self.array(0..ragged.rows(), |out, row| out.write_row(ragged, row)),
            None => self.write_nested(tensor.flat_values(), 0, tensor.flat_values().shape()),
        }
    }

    fn write_row(&mut self, ragged: &Ragged, row: usize) -> Result<()> {
        let (items, flat) = (ragged.span(row..row + 1), ragged.values().flat_values());
        match ragged.values().as_ragged() {
            Some(inner) => self.array(items, |out, row| out.write_row(inner, row)),
            None => self.array(items, |out, row| out.write_slice(flat, row)),
        }
    }

    /// One slice along the first axis.
    fn write_slice(&mut self, dense: &Dense, row: usize) -> Result<()> {
        self.write_nested(dense, row * dense.row_size(), &dense.shape()[1..])
    }

    /// The values from `start` on, as arrays nested to `shape`.
    fn write_nested(&mut self, dense: &Dense, start: usize, shape: &[usize]) -> Result<()> {
        let [rows, inner @ ..] = shape else { return self.write_value(dense, start) };
        let stride: usize = inner.iter().product();
        self.array(0..*rows, |out, row| out.write_nested(dense, start + row * stride, inner))
    }

    fn array<I: Iterator>(&mut self, items: I, write: impl Fn(&mut Self, I::Item) -> Result<()>) -> Result<()> {
        self.separated(*b"[]", items, write)
    }

    fn object<'a, T>(
        &mut self,
        fields: impl Iterator<Item = (&'a str, T)>,
        write: impl Fn(&mut Self, T) -> Result<()>,
    ) -> Result<()> {
        self.separated(*b"{}", fields, |out, (name, field)| {
            write_string(name, out.out());
            out.out().push(b':');
            write(out, field)
        })
    }

    fn separated<I: Iterator>(
        &mut self,
        [open, close]: [u8; 2],
        items: I,
        write: impl Fn(&mut Self, I::Item) -> Result<()>,
    ) -> Result<()> {
        self.out().push(open);
        for (position, item) in items.enumerate() {
            if position > 0 {
                self.out().push(b',');
            }
            write(self, item)?;
            self.end_item()?;
        }
        self.out().push(close);
        Ok(())
    }
}

/// Escapes every control character, and not only those that JSON requires, since the reader may be a terminal.
pub fn write_string(text: &str, out: &mut Vec<u8>) {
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
