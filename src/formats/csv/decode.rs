//! `io.decode_csv`: strings that each hold one row, by TensorFlow's strict rules. Nothing is detected or trimmed.

use super::cell;
use super::quotes::QUOTE;
use crate::error::{Result, ensure, fault};
use crate::tensor::number::with_integer;
use crate::tensor::{
    Column, DType, Dense, MultiOp, Operand, Outputs, Strings, StringsBuilder, Tensor, TensorSpec, row_by_row,
};
use crate::wording::{excerpt, plural};

/// Its input is the records.
pub struct Decode {
    /// For each result, its one default, or no value if the field is required.
    pub defaults: Vec<Dense>,
    pub delimiter: u8,
    pub uses_quotes: bool,
    pub missing: Vec<u8>,
    /// The field of each result, ascending. None for all.
    pub selected: Option<Vec<usize>>,
}

impl Decode {
    /// Adds the chosen fields of `record` to `columns`.
    fn split(&self, record: &[u8], columns: &mut [StringsBuilder]) -> Result<()> {
        let (mut rest, mut seen, mut taken) = (Some(record).filter(|record| !record.is_empty()), 0, 0);
        while let Some(text) = rest.filter(|_| self.selected.is_none() || taken < columns.len()) {
            let is_quoted = self.uses_quotes && text.first() == Some(&QUOTE);
            let length = if is_quoted { self.quoted_length(text) } else { self.bare_length(text) };
            let length = length.ok_or_else(|| {
                fault!(
                    "field {seen} of the record {} has a misplaced quote or line break", excerpt(record, 60);
                    "quote the whole field and double the quotes in it, or use `read_csv`, which is more lenient"
                )
            })?;
            if let Some(column) = columns.get_mut(taken).filter(|_| self.field_of(taken) == seen) {
                match is_quoted {
                    true => cell::append_string(&text[..length], &mut column.bytes),
                    false => column.bytes.extend_from_slice(&text[..length]),
                }
                column.end();
                taken += 1;
            }
            (rest, seen) = (text.get(length + 1..), seen + 1);
        }
        let expected = self.field_of(columns.len() - 1) + 1;
        ensure!(
            seen == expected, "the record {} has {}, not {expected}", excerpt(record, 60), plural(seen, "field");
            "give `record_defaults` an item for each field, or choose fields with `select_cols`"
        );
        Ok(())
    }

    fn field_of(&self, result: usize) -> usize {
        self.selected.as_ref().map_or(result, |selected| selected[result])
    }

    fn bare_length(&self, text: &[u8]) -> Option<usize> {
        let stops =
            |&byte: &u8| byte == self.delimiter || matches!(byte, b'\n' | b'\r') || self.uses_quotes && byte == QUOTE;
        text.iter().position(stops).map_or(Some(text.len()), |at| (text[at] == self.delimiter).then_some(at))
    }

    fn quoted_length(&self, text: &[u8]) -> Option<usize> {
        let mut after = 1;
        loop {
            after += memchr::memchr(QUOTE, &text[after..])? + 1;
            match text.get(after) {
                Some(&QUOTE) => after += 1,
                next => return next.is_none_or(|&byte| byte == self.delimiter).then_some(after),
            }
        }
    }

    /// The fields of one result, as its dtype.
    fn convert(&self, result: usize, fields: Strings) -> Result<Dense> {
        let default = &self.defaults[result];
        let has_default = default.size() > 0;
        Ok(match default.dtype() {
            DType::String => {
                let strings = self.read(result, fields, has_default.then(|| default.bytes()), Some)?;
                strings.into_iter().collect::<StringsBuilder>().into_vector()
            }
            DType::Bool => {
                let default = has_default.then(|| default.bytes()[0] != 0);
                let flags = self.read(result, fields, default, |field| cell::boolean(field.trim_ascii()))?;
                Dense::bools(&[flags.len()], flags)
            }
            DType::Float64 => {
                Dense::vector(self.read(result, fields, default.values().first().copied(), float::<f64>)?)
            }
            narrow if narrow.is_float() => {
                let default = default.cast(DType::Float32).values().first().copied();
                Dense::vector(self.read(result, fields, default, float::<f32>)?).cast(narrow)
            }
            integer => with_integer!(integer, T => {
                let parse = |field: &[u8]| T::try_from(cell::integer(field.trim_ascii())?).ok();
                Dense::vector(self.read(result, fields, default.values().first().copied(), parse)?)
            }),
        })
    }

    fn read<'a, T: Copy>(
        &self,
        result: usize,
        fields: Strings<'a>,
        default: Option<T>,
        parse: impl Fn(&'a [u8]) -> Option<T>,
    ) -> Result<Vec<T>> {
        let (position, dtype) = (self.field_of(result), self.defaults[result].dtype());
        let read = |field: &'a [u8]| match field.is_empty() || field == self.missing {
            true => default.ok_or_else(
                || fault!("field {position} is missing, and has no default"; "give it one in `record_defaults`"),
            ),
            false => parse(field).ok_or_else(|| {
                fault!(
                    "field {position} is {}, which is not a valid {dtype}", excerpt(field, 40);
                    "its item of `record_defaults` sets the dtype: `0.0` for decimals, `\"\"` for text"
                )
            }),
        };
        fields.iter().map(read).collect()
    }

    fn decode(&self, records: &Dense) -> Result<Outputs<Dense>> {
        let mut columns: Vec<_> =
            self.defaults.iter().map(|_| StringsBuilder::with_capacity(records.size(), 0)).collect();
        records.strings().iter().try_for_each(|record| self.split(record, &mut columns))?;
        let convert = |(result, fields): (usize, StringsBuilder)| {
            Ok(self.convert(result, fields.into_vector().strings())?.reshaped(records.shape()))
        };
        columns.into_iter().enumerate().map(convert).collect()
    }
}

fn float<T: fast_float2::FastFloat>(field: &[u8]) -> Option<T> {
    fast_float2::parse(field.trim_ascii()).ok()
}

impl MultiOp for Decode {
    fn specs(&self, inputs: &[Operand]) -> Result<Outputs<TensorSpec>> {
        inputs[0].require("records", "strings", |dtype| dtype == DType::String)?;
        inputs[0].require_dense()?;
        Ok(self.defaults.iter().map(|default| inputs[0].with_dtype(default.dtype())).collect())
    }

    fn apply(&self, inputs: &[Tensor]) -> Result<Outputs<Tensor>> {
        self.specs(&[Operand::of(&inputs[0])])?;
        Ok(self.decode(inputs[0].flat_values())?.into_iter().map(Tensor::from).collect())
    }

    fn apply_columns(&self, inputs: &[Column], rows: usize) -> Result<Outputs<Column>> {
        match &inputs[0] {
            Column::Stacked(records) if records.dtype() == DType::String => {
                Ok(self.decode(records)?.into_iter().map(Column::Stacked).collect())
            }
            _ => row_by_row(self, inputs, rows),
        }
    }
}
