//! The tensors that a sparse or ragged tensor is made of.

use crate::error::Result;
use crate::tensor::{Column, DType, Data, Handling, Job, Kind, Op, Operand, Shape, Tensor, TensorSpec};

#[derive(Clone, Copy, PartialEq)]
pub enum Part {
    Indices,
    Values,
    FlatValues,
    RowSplits,
}

impl Part {
    /// Each with the name of its field.
    pub const ALL: [(&str, Part); 4] = [
        ("indices", Part::Indices),
        ("values", Part::Values),
        ("flat_values", Part::FlatValues),
        ("row_splits", Part::RowSplits),
    ];

    pub fn belongs_to(self, kind: Kind) -> bool {
        match kind {
            Kind::Dense => false,
            Kind::Sparse => matches!(self, Part::Indices | Part::Values),
            Kind::Ragged(_) => self != Part::Indices,
        }
    }
}

/// Its input must be of a kind that it belongs to.
impl Op for Part {
    fn spec(&self, inputs: &[Operand]) -> Result<TensorSpec> {
        let (whole, dims) = (&inputs[0], inputs[0].shape.dims()?);
        Ok(match (self, whole.kind) {
            (Part::Indices, _) => TensorSpec::dense(DType::Int64, [None, Some(dims.len())]),
            (_, Kind::Sparse) => TensorSpec::dense(whole.dtype, [None]),
            (Part::Values, _) => whole.row(),
            (Part::FlatValues, kind) => {
                TensorSpec::dense(whole.dtype, Shape::from(&dims[kind.ragged_rank() + 1..]).prepended(None))
            }
            (Part::RowSplits, _) => TensorSpec::dense(DType::Int64, [dims[0].map(|rows| rows + 1)]),
        })
    }

    fn run(&self, job: &Job) -> Result<Tensor> {
        Ok(match (self, &job.inputs[0]) {
            (Part::Indices, Tensor::Sparse(sparse)) => sparse.indices().clone().into(),
            (Part::Values, Tensor::Ragged(ragged)) => ragged.values().clone(),
            (Part::RowSplits, Tensor::Ragged(ragged)) => ragged.splits_tensor().clone().into(),
            (_, whole) => whole.flat_values().clone().into(),
        })
    }

    fn run_columns(&self, inputs: &[Column], _: &TensorSpec) -> Result<Option<Column>> {
        Ok(match (self, &inputs[0]) {
            (Part::Indices, Column::Sparse(rows)) => Some(Column::Jagged(rows.indices())),
            (Part::Values, Column::Sparse(rows)) => Some(Column::Jagged(rows.values().clone())),
            _ => None,
        })
    }

    fn handling(&self) -> Handling {
        if matches!(self, Part::Values | Part::FlatValues) { Handling::moves(Data::FIRST) } else { Handling::MEASURES }
    }
}
