//! Dtypes, specs, the three kinds of tensor, columns of them, and their operations. Knows nothing of scripts.

mod blocks;
mod buffer;
mod builder;
mod collate;
mod column;
mod dense;
mod display;
mod dtype;
pub mod handling;
pub mod instants;
mod key_index;
pub mod lift;
pub mod missing;
mod names;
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
pub mod time;
pub mod token_fields;
mod traits;
mod tree;
mod zone;

use std::sync::Arc;

pub use buffer::{Buffer, Owner};
pub use builder::DenseBuilder;
pub use column::Column;
pub use dense::{Dense, Run};
pub use dtype::DType;
pub use handling::{Data, Dtypes, Handling, OnMissing};
pub use key_index::KeyIndex;
pub use lift::row_by_row;
pub use names::{Form, Names};
pub use op::{Batching, Identity, Job, MultiOp, Op, Operand, Outputs, Picks, RaggedOp, hash_of};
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
pub use time::{Clock, TimeUnit};
pub use traits::{Optional, Traits};
pub use tree::{Tree, different_structures, key};
pub use zone::Zone;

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
            Tensor::Dense(own) => values.with_list_level(own.list_level()).into(),
            Tensor::Sparse(sparse) => sparse.with_values(values).into(),
            Tensor::Ragged(ragged) => ragged.with_values(ragged.values().with_flat_values(values)).into(),
        }
    }

    /// Not 0 if it is a missing list.
    #[inline]
    pub fn list_level(&self) -> missing::Level {
        match self {
            Tensor::Dense(dense) => dense.list_level(),
            Tensor::Sparse(_) => 0,
            Tensor::Ragged(ragged) => ragged.list_level(),
        }
    }

    /// For any level but 0, it must have no rows.
    pub fn with_list_level(self, level: missing::Level) -> Tensor {
        match self {
            _ if level == self.list_level() => self,
            Tensor::Dense(dense) => dense.with_list_level(level).into(),
            Tensor::Sparse(_) => self,
            Tensor::Ragged(ragged) => Arc::unwrap_or_clone(ragged).with_list_level(level).into(),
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
