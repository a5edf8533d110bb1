//! Records as lines of JSON. `NaN` and `Infinity` are written as Python writes them.

use crate::error::{Result, bail};
use crate::formats::encoder::{Encoder, require_records};
use crate::formats::json::{JsonWriter, write_string};
use crate::tensor::{Column, DType, Dense, TensorSpec, Tree};
use crate::wording::excerpt;

pub fn encoder(spec: &Tree<TensorSpec>) -> Result<Box<dyn Encoder>> {
    require_records("JSON Lines", spec)?;
    Ok(Box::new(JsonLines))
}

struct JsonLines;

impl Encoder for JsonLines {
    fn encode(&mut self, columns: &Tree<Column>, rows: usize, out: &mut Vec<u8>) -> Result<()> {
        for row in 0..rows {
            Line(out).write_element(columns, row)?;
            out.push(b'\n');
        }
        Ok(())
    }
}

struct Line<'a>(&'a mut Vec<u8>);

impl Line<'_> {
    fn write_element(&mut self, columns: &Tree<Column>, row: usize) -> Result<()> {
        match columns {
            Tree::Leaf(Column::Stacked(dense)) => self.write_slice(dense, row),
            Tree::Leaf(Column::Jagged(ragged)) => self.write_row(ragged, row),
            Tree::Leaf(column) => self.write_arrays(&column.row(row)),
            Tree::Record(names, fields) => {
                self.object(names.iter().map(|name| &**name).zip(fields), |out, field| out.write_element(field, row))
            }
            Tree::None | Tree::Tuple(_) => unreachable!("the spec has only records"),
        }
    }
}

impl JsonWriter for Line<'_> {
    fn out(&mut self) -> &mut Vec<u8> {
        self.0
    }

    fn write_value(&mut self, dense: &Dense, index: usize) -> Result<()> {
        if dense.dtype() == DType::String {
            let bytes = dense.strings().get(index);
            let Ok(text) = str::from_utf8(bytes) else {
                bail!("JSON cannot hold {}, which is not UTF-8", excerpt(bytes, 40); "write `.parquet` or `.tfrecord`, or use `io.encode_base64`")
            };
            write_string(text, self.0);
            return Ok(());
        }
        let start = self.0.len();
        dense.write_bare(index, self.0);
        let special: &[u8] = match &self.0[start..] {
            b"nan" => b"NaN",
            b"inf" => b"Infinity",
            b"-inf" => b"-Infinity",
            _ => return Ok(()),
        };
        self.0.truncate(start);
        self.0.extend_from_slice(special);
        Ok(())
    }
}
