//! Operations on sparse tensors. Their cost follows the entries, and the order of those never changes a result.

pub mod arithmetic;
pub mod bincount;
pub mod build;
pub mod convert;
pub mod cross;
pub mod embedding;
pub mod entries;
pub mod join;
pub mod matmul;
pub mod reduce;
pub mod sets;
pub mod shape;

use crate::error::{Result, bail};
use crate::tensor::{Column, DType, Dim, Kind, Operand, Shape, Sparse, TensorSpec};
use crate::wording::commas;

impl Operand<'_> {
    pub fn require_sparse(&self) -> Result<()> {
        let convert = match self.kind {
            Kind::Sparse => return Ok(()),
            Kind::Dense => "sparse.from_dense",
            Kind::Ragged(_) => "ragged.to_sparse",
        };
        bail!("expected a sparse tensor, found {}", self.spec; "convert it with `{convert}`")
    }

    /// The sizes of a sparse input. Any other kind is refused.
    fn sparse_dims(&self) -> Result<&[Dim]> {
        self.require_sparse()?;
        self.shape.dims()
    }

    /// Refuses all but a dense vector, which `each` describes.
    fn vector_length(&self, name: &str, each: &str) -> Result<Dim> {
        match self.dense_dims()? {
            &[length] => Ok(length),
            _ => bail!("`{name}` must be a vector, found {}", self.spec; "give {each}"),
        }
    }
}

fn sparse_spec(dtype: DType, shape: impl Into<Shape>) -> TensorSpec {
    TensorSpec::new(Kind::Sparse, dtype, shape)
}

/// The rows of a column as one tensor with a new first axis, if they are sparse and stored together.
fn stacked(column: &Column) -> Option<Sparse> {
    if let Column::Sparse(rows) = column { Some(rows.stack(0..rows.rows())) } else { None }
}

/// An index as a script writes it.
fn written(index: &[i64]) -> String {
    format!("[{}]", commas(index))
}

#[cfg(test)]
mod tests;
