//! Writes scalars as lines of text.

use memchr::memchr2;

use super::encoder::Encoder;
use crate::error::{Result, bail, ensure};
use crate::tensor::handling::needs_value;
use crate::tensor::{Column, Dense, Kind, TensorSpec, Tree};
use crate::wording::excerpt;

pub fn encoder(spec: &Tree<TensorSpec>) -> Result<Box<dyn Encoder>> {
    match spec {
        Tree::Leaf(TensorSpec { kind: Kind::Dense, shape, .. }) if shape.rank() == Some(0) => Ok(Box::new(Txt)),
        _ => bail!(
            "a line of text holds one scalar, but the elements are {spec}";
            "make each a string with `map` and an f-string, or write `.jsonl`"
        ),
    }
}

struct Txt;

impl Encoder for Txt {
    fn encode(&mut self, columns: &Tree<Column>, _: usize, out: &mut Vec<u8>) -> Result<()> {
        let column = columns.leaves()[0];
        match column.stacked() {
            Some(values) => write_lines(&values, out),
            None => column.iter().try_for_each(|row| write_lines(row.flat_values(), out)),
        }
    }
}

fn write_lines(values: &Dense, out: &mut Vec<u8>) -> Result<()> {
    if values.levels().is_some() {
        return Err(needs_value("a line of text needs a value, but one", values.dtype()));
    }
    for index in 0..values.size() {
        let start = out.len();
        values.write_bare(index, out);
        let line = &out[start..];
        ensure!(
            memchr2(b'\n', b'\r', line).is_none(), "{} holds a line break, so it is not one line", excerpt(line, 40);
            "replace the line breaks, or write `.jsonl` or `.tfrecord`"
        );
        ensure!(
            str::from_utf8(line).is_ok(), "{} is not UTF-8 text", excerpt(line, 40);
            "write `.tfrecord`, which keeps any bytes"
        );
        out.push(b'\n');
    }
    Ok(())
}
