//! Dtypes, specs, the three kinds of tensor, columns of them, and their operations. Knows nothing of scripts.

mod blocks;
mod buffer;
mod builder;
mod collate;
mod column;
mod dense;
mod display;
mod dtype;
mod hints;
mod key_index;
pub mod lift;
pub mod number;
mod op;
pub mod ops;
mod overflow;
mod padding;
mod philox;
mod ragged;
mod sparse;
mod sparse_rows;
mod spec;
mod strided;
mod strings;
mod summaries;
mod text;
mod tree;

use std::sync::Arc;

pub use buffer::{Buffer, Owner};
pub use builder::DenseBuilder;
pub use column::Column;
pub use dense::{Dense, Run};
pub use dtype::DType;
pub use hints::Hints;
pub use key_index::KeyIndex;
pub use lift::row_by_row;
pub use op::{Batching, Identity, Job, MultiOp, Op, Operand, Outputs, RaggedOp, hash_of};
pub use overflow::Arithmetic;
pub use padding::Padding;
pub use philox::{Philox, mix};
pub use ragged::Ragged;
pub use sparse::Sparse;
pub use sparse_rows::SparseRows;
pub use spec::{Dim, Dims, Kind, Shape, TensorSpec, resolve_axis};
pub use strided::{Layout, row_major_strides};
pub use strings::{Strings, StringsBuilder};
pub use summaries::Moments;
pub use tree::{Names, Tree, different_structures, key};

/// Immutable, and cheap to clone.
#[derive(Clone, Debug, PartialEq)]
pub enum Tensor {
    Dense(Dense),
    Sparse(Arc<Sparse>),
    Ragged(Arc<Ragged>),
}

impl Tensor {
    pub fn dtype(&self) -> DType {
        self.flat_values().dtype()
    }

    pub fn spec(&self) -> TensorSpec {
        match self {
            Tensor::Dense(dense) => dense.spec(),
            Tensor::Sparse(sparse) => sparse.spec(),
            Tensor::Ragged(ragged) => ragged.spec(),
        }
    }

    pub fn as_dense(&self) -> Option<&Dense> {
        match self {
            Tensor::Dense(dense) => Some(dense),
            _ => None,
        }
    }

    pub fn as_sparse(&self) -> Option<&Sparse> {
        match self {
            Tensor::Sparse(sparse) => Some(sparse),
            _ => None,
        }
    }

    /// The same tensor, with its entries in row-major order if it is sparse.
    pub fn ordered(&self) -> Tensor {
        self.as_sparse().map_or_else(|| self.clone(), |sparse| sparse.reordered().into())
    }

    /// The stored values, under any indices or row splits.
    pub fn flat_values(&self) -> &Dense {
        match self {
            Tensor::Dense(dense) => dense,
            Tensor::Sparse(sparse) => sparse.values(),
            Tensor::Ragged(ragged) => ragged.values().flat_values(),
        }
    }

    /// The same indices or row splits over other values, which must have as many rows.
    pub fn with_flat_values(&self, values: Dense) -> Tensor {
        match self {
            Tensor::Dense(_) => values.into(),
            Tensor::Sparse(sparse) => sparse.with_values(values).into(),
            Tensor::Ragged(ragged) => ragged.with_values(ragged.values().with_flat_values(values)).into(),
        }
    }

    pub fn rank(&self) -> usize {
        match self {
            Tensor::Dense(dense) => dense.rank(),
            Tensor::Sparse(sparse) => sparse.shape().len(),
            Tensor::Ragged(ragged) => ragged.values().rank() + 1,
        }
    }

    /// The size of the first axis. The rank must be at least 1.
    pub fn rows(&self) -> usize {
        match self {
            Tensor::Dense(dense) => dense.shape()[0],
            Tensor::Sparse(sparse) => sparse.shape()[0],
            Tensor::Ragged(ragged) => ragged.rows(),
        }
    }

    pub fn byte_size(&self) -> usize {
        match self {
            Tensor::Dense(dense) => dense.byte_size(),
            Tensor::Sparse(sparse) => sparse.indices().byte_size() + sparse.values().byte_size(),
            Tensor::Ragged(ragged) => ragged.byte_size(),
        }
    }
}

impl From<Dense> for Tensor {
    fn from(dense: Dense) -> Tensor {
        Tensor::Dense(dense)
    }
}

impl From<Sparse> for Tensor {
    fn from(sparse: Sparse) -> Tensor {
        Tensor::Sparse(Arc::new(sparse))
    }
}

impl From<Ragged> for Tensor {
    fn from(ragged: Ragged) -> Tensor {
        Tensor::Ragged(Arc::new(ragged))
    }
}
