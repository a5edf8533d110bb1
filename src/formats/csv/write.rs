//! Records of scalars as rows under a header.

use std::fmt::Display;
use std::io::Write;
use std::sync::Arc;

use super::delimiter::CANDIDATES;
use super::quotes::QUOTE;
use crate::error::{Result, bail, ensure};
use crate::formats::encoder::{Encoder, Formulas};
use crate::tensor::{Column, DType, Dense, Kind, Names, StringsBuilder, Tensor, TensorSpec, Tree};
use crate::wording::{excerpt, names};

const FOR_THE_REST: &str = "write `.parquet` or `.jsonl`, which keep it";

pub fn encoder(spec: &Tree<TensorSpec>) -> Result<Box<dyn Encoder>> {
    Table::boxed(spec, b',')
}

pub fn tsv_encoder(spec: &Tree<TensorSpec>) -> Result<Box<dyn Encoder>> {
    Table::boxed(spec, b'\t')
}

struct Table {
    spec: Tree<TensorSpec>,
    names: Names,
    delimiter: u8,
    formulas: Formulas,
    has_begun: bool,
}

impl Table {
    fn boxed(spec: &Tree<TensorSpec>, delimiter: u8) -> Result<Box<dyn Encoder>> {
        let Tree::Record(fields, children) = spec else {
            bail!("a table is written from records, not from {spec}"; "name the columns, as in `map(x => {{value: x}})`")
        };
        ensure!(!fields.is_empty(), "a table needs a column, and these records have no field"; "give them one");
        for (name, child) in fields.iter().zip(children) {
            ensure!(
                !name.is_empty() && name.trim() == &**name,
                "the column name {} would not read back", excerpt(name.as_bytes(), 40);
                "rename the field, with no space at either end"
            );
            ensure!(
                matches!(child, Tree::Leaf(leaf) if leaf.kind == Kind::Dense && leaf.shape.rank().unwrap_or(0) == 0),
                "a cell holds one value, but the field {} is {child}", names([name]); "{FOR_THE_REST}"
            );
        }
        Ok(Box::new(Table {
            spec: spec.clone(),
            names: fields.clone(),
            delimiter,
            formulas: Formulas::default(),
            has_begun: false,
        }))
    }

    fn begin(&mut self, out: &mut Vec<u8>) -> Result<()> {
        if !std::mem::replace(&mut self.has_begun, true) {
            let header = self.names.iter().map(|name| name.as_bytes()).collect::<StringsBuilder>().into_vector();
            let header = self.without_formulas(header, "the header")?;
            self.write_row(out, |column, out| write_value(&header, column, out));
        }
        Ok(())
    }

    fn without_formulas(&self, cells: Dense, place: impl Display) -> Result<Dense> {
        if !cells.dtype().is_string() || self.formulas == Formulas::Keep {
            return Ok(cells);
        }
        let present = cells.present();
        let Some(formula) = present.strings().iter().find(|text| is_formula(text)) else { return Ok(cells) };
        ensure!(
            self.formulas == Formulas::Escape,
            "{place} holds {}, which a spreadsheet would run as a formula", excerpt(formula, 40);
            "pass `write` either `formulas=\"escape\"`, which puts `'` before such text, or `formulas=\"keep\"`"
        );
        let escaped = |text: &[u8]| [if is_formula(text) { &b"'"[..] } else { b"" }, text].concat();
        Ok(cells.strings().iter().map(escaped).collect::<StringsBuilder>().into_vector().with_levels_of(&cells))
    }

    fn write_row(&self, out: &mut Vec<u8>, write_cell: impl Fn(usize, &mut Vec<u8>)) {
        let start = out.len();
        for column in 0..self.names.len() {
            write_cell(column, out);
            out.push(self.delimiter);
        }
        out.pop();
        // A row of nothing but delimiters would be skipped as blank. Quotes make empty text only in a column of text.
        if out.len() - start < self.names.len() {
            let at = start + self.spec.leaves().iter().position(|leaf| !leaf.dtype.is_text_or_bytes()).unwrap_or(0);
            out.splice(at..at, *b"\"\"");
        }
        out.push(b'\n');
    }
}

impl Encoder for Table {
    fn encode(&mut self, columns: &Tree<Column>, rows: usize, out: &mut Vec<u8>) -> Result<()> {
        let mut leaves = Vec::new();
        ensure!(self.spec.align(columns, &mut leaves), "an element is not like {}", self.spec; "give all the same fields");
        let vector = |(name, column): (&Arc<str>, _)| {
            self.without_formulas(cells(name, column)?, format_args!("the field {}", names([name])))
        };
        let vectors = self.names.iter().zip(leaves).map(vector).collect::<Result<Vec<_>>>()?;
        self.begin(out)?;
        (0..rows).for_each(|row| self.write_row(out, |column, out| write_value(&vectors[column], row, out)));
        Ok(())
    }

    fn finish(&mut self, out: &mut Vec<u8>) -> Result<()> {
        self.begin(out)
    }

    fn treat_formulas(&mut self, formulas: Formulas) {
        self.formulas = formulas;
    }
}

/// A lone sign and a signed number are harmless.
fn is_formula(text: &[u8]) -> bool {
    match text.trim_ascii() {
        [b'=' | b'@', _, ..] => true,
        [b'+' | b'-', rest @ ..] if !rest.is_empty() => {
            !matches!(rest[0], b'0'..=b'9' | b'.') || fast_float2::parse::<f64, _>(rest).is_err()
        }
        _ => false,
    }
}

/// A column as a vector, if a table can keep it.
fn cells(name: &str, column: &Column) -> Result<Dense> {
    let is_scalars = column.row_spec().is_some_and(|spec| spec.kind == Kind::Dense && spec.shape.rank() == Some(0));
    ensure!(is_scalars, "a cell holds one value, but the field {} holds other than scalars", names([name]); "{FOR_THE_REST}");
    let vector = column.stacked().unwrap_or_else(|| {
        let scalars: Vec<_> = column.iter().collect();
        Dense::join(scalars.iter().map(Tensor::flat_values), &[scalars.len()])
    });
    vector.require_calendar()?;
    if vector.dtype().is_string()
        && let Some(bytes) = vector.first_non_utf8()
    {
        bail!(
            "the field {} holds {}, which is not UTF-8 text", names([name]), excerpt(bytes, 40);
            "encode it with `io.encode_base64`, or write `.tfrecord`"
        );
    }
    Ok(vector)
}

fn write_value(vector: &Dense, row: usize, out: &mut Vec<u8>) {
    /// From here on, the zeros that pad a float32's shortest digits would be read as digits of its own.
    const LARGE: f32 = (1 << f32::MANTISSA_DIGITS) as f32;
    match vector.dtype() {
        _ if vector.is_missing(row) => {}
        dtype if dtype.is_string() => write_string(vector.strings().get(row), out),
        DType::Float32 if vector.values::<f32>()[row].abs() >= LARGE => {
            _ = write!(out, "{:e}", vector.values::<f32>()[row])
        }
        _ => vector.write_bare(row, out),
    }
}

/// Quotes whatever a reader might split, trim, or take for a comment or a byte order mark, or for a missing value.
fn write_string(text: &[u8], out: &mut Vec<u8>) {
    let is_special = |byte: &u8| CANDIDATES.contains(byte) || matches!(*byte, QUOTE | b'\n' | b'\r');
    let has_special_start = text.starts_with(b"#") || text.starts_with("\u{feff}".as_bytes());
    if !text.is_empty() && !has_special_start && text.trim_ascii().len() == text.len() && !text.iter().any(is_special) {
        return out.extend_from_slice(text);
    }
    out.push(QUOTE);
    for part in text.split_inclusive(|&byte| byte == QUOTE) {
        out.extend_from_slice(part);
        out.extend(part.last().filter(|&&byte| byte == QUOTE));
    }
    out.push(QUOTE);
}
