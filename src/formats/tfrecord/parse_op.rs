//! Parsing as an operation, so that inside a stage's function it runs on whole chunks, in parallel.

use super::{Failure, Schema};
use crate::error::{Result, ensure};
use crate::tensor::{Column, DType, Dense, Kind, MultiOp, Operand, Outputs, Tensor, TensorSpec, row_by_row};

/// Its input is one record or a vector of them. It has a result for each leaf of the schema's spec.
pub struct ParseExamples(pub Schema);

impl MultiOp for ParseExamples {
    fn specs(&self, inputs: &[Operand]) -> Result<Outputs<TensorSpec>> {
        let input = &inputs[0];
        input.require("serialized", "a string", |dtype| dtype == DType::String)?;
        let dims = input.dense_dims()?;
        ensure!(
            dims.len() <= 1,
            "`serialized` must be one record or a vector of them, found {}", input.spec;
            "flatten it with `reshape(serialized, [-1])`"
        );
        let result = |spec: &TensorSpec| match dims.first().map(|&rows| spec.batched(rows)) {
            None => spec.clone(),
            Some(batch) if spec.shape.size().is_some() => batch,
            Some(batch) => TensorSpec { kind: Kind::Ragged(spec.kind.ragged_rank() + 1), ..batch },
        };
        Ok(self.0.fields().map(|field| result(&field.spec)).collect())
    }

    fn apply(&self, inputs: &[Tensor]) -> Result<Outputs<Tensor>> {
        self.specs(&[Operand::of(&inputs[0])])?;
        let records = inputs[0].flat_values();
        if records.rank() == 0 {
            return Ok(self.columns(records)?.iter().map(|column| column.row(0)).collect());
        }
        let place = |Failure { position, error }| error.with_note(format!("in record {position} of the batch"));
        self.0.parse_batch(records.strings().iter()).map_err(place)
    }

    fn apply_columns(&self, inputs: &[Column], rows: usize) -> Result<Outputs<Column>> {
        match &inputs[0] {
            Column::Stacked(records) if records.rank() == 1 && records.dtype() == DType::String => {
                self.columns(records)
            }
            _ => row_by_row(self, inputs, rows),
        }
    }
}

impl ParseExamples {
    /// A row for each of `records`, which the script sees one at a time.
    fn columns(&self, records: &Dense) -> Result<Outputs<Column>> {
        let batches = self.0.parse_batch(records.strings().iter()).map_err(|failure| failure.error)?;
        Ok(batches.iter().map(Column::slices).collect())
    }
}
