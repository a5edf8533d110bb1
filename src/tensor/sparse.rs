//! The sparse tensor in coordinate form, and a column of them.

use std::ops::Range;

use super::{Dense, Dims, Kind, Ragged, Run, Shape, TensorSpec};

/// Always valid: every index is in bounds, and none is repeated.
#[derive(Clone, Debug, PartialEq)]
pub struct Sparse {
    /// int64, `[entries, rank]`, in the order written.
    indices: Dense,
    values: Dense,
    shape: Dims,
    /// Whether the indices are known to be in row-major order.
    ordered: bool,
}

impl Sparse {
    /// The indices must be valid; users' indices are checked by the operation that takes them.
    pub fn new(indices: Dense, values: Dense, shape: &[usize], ordered: bool) -> Sparse {
        debug_assert_eq!(indices.shape(), [values.size(), shape.len()]);
        Sparse { indices, values, shape: shape.into(), ordered }
    }

    pub fn indices(&self) -> &Dense {
        &self.indices
    }

    pub fn values(&self) -> &Dense {
        &self.values
    }

    pub fn shape(&self) -> &[usize] {
        &self.shape
    }

    pub fn is_ordered(&self) -> bool {
        self.ordered
    }

    pub fn entries(&self) -> usize {
        self.values.size()
    }

    /// The index of each entry.
    pub fn positions(&self) -> impl ExactSizeIterator<Item = &[i64]> + Clone {
        let (indices, rank) = (self.indices.values::<i64>(), self.shape.len());
        (0..self.entries()).map(move |entry| &indices[entry * rank..][..rank])
    }

    pub fn spec(&self) -> TensorSpec {
        TensorSpec { kind: Kind::Sparse, dtype: self.values.dtype(), shape: Shape::of(&self.shape) }
    }

    pub fn with_values(&self, values: Dense) -> Sparse {
        Sparse::new(self.indices.clone(), values, &self.shape, self.ordered)
    }

    /// The same entries in row-major order.
    pub fn reordered(&self) -> Sparse {
        if self.ordered {
            return self.clone();
        }
        let mut order: Vec<_> = self.positions().zip(0..).collect();
        order.sort_unstable();
        let order: Vec<usize> = order.into_iter().map(|(_, entry)| entry).collect();
        Sparse::new(self.indices.take(&order), self.values.take(&order), &self.shape, true)
    }
}

/// Ordered sparse tensors of one shape, with their entries end to end.
#[derive(Clone, Debug)]
pub struct SparseRows {
    /// A row for each tensor, of `[entries, width]`. An index is the last `rank` numbers of its `width`, so
    /// that the slices of a larger tensor can share its indices.
    indices: Ragged,
    values: Ragged,
    shape: Dims,
}

impl SparseRows {
    /// `splits` divides the entries among the tensors.
    pub fn new(splits: Dense, indices: Dense, values: Dense, shape: &[usize]) -> SparseRows {
        let indices = Ragged::new(splits, indices);
        SparseRows { values: indices.with_values(values), indices, shape: shape.into() }
    }

    /// Some slices of an ordered tensor along its first axis.
    pub fn slices(sparse: &Sparse, rows: Range<usize>) -> SparseRows {
        let (indices, rank) = (sparse.indices.values::<i64>(), sparse.shape.len());
        // Gallops on from the last split, so the cost follows the rows and not all the entries.
        let splits = (rows.start..=rows.end).scan(0, |entry: &mut usize, row| {
            let before = |entry: usize| entry < sparse.entries() && (indices[entry * rank] as usize) < row;
            while before(*entry) {
                let mut leap = 1;
                while before(*entry + 2 * leap - 1) {
                    leap *= 2;
                }
                *entry += leap;
            }
            Some(*entry)
        });
        let splits: Vec<usize> = splits.collect();
        let entries = splits[0]..splits[rows.len()];
        let rebased = Dense::sizes(splits.iter().map(|split| split - entries.start));
        SparseRows::new(
            rebased,
            sparse.indices.slice(entries.clone()),
            sparse.values.slice(entries),
            &sparse.shape[1..],
        )
    }

    /// The shape of each tensor.
    pub fn shape(&self) -> &[usize] {
        &self.shape
    }

    pub fn rows(&self) -> usize {
        self.values.rows()
    }

    pub fn values(&self) -> &Ragged {
        &self.values
    }

    pub fn with_values(&self, values: Dense) -> SparseRows {
        SparseRows { values: self.values.with_values(values), ..self.clone() }
    }

    pub fn byte_size(&self) -> usize {
        self.indices.byte_size() + self.values.byte_size()
    }

    /// Whether [`Self::gather`] can mix the rows of the two.
    pub fn is_like(&self, other: &SparseRows) -> bool {
        let dtype = |rows: &SparseRows| rows.values.values().dtype();
        (&self.shape, self.width(), dtype(self)) == (&other.shape, other.width(), dtype(other))
    }

    pub fn row(&self, row: usize) -> Sparse {
        let (entries, rank) = (self.values.span(row..row + 1), self.shape.len());
        let indices = entries.clone().flat_map(|entry| self.position(entry)).copied().collect();
        let values = self.values.values().flat_values().slice(entries.clone());
        Sparse::new(Dense::new(&[entries.len(), rank], indices), values, &self.shape, true)
    }

    /// Some consecutive rows as one tensor with a new first axis.
    pub fn stack(&self, rows: Range<usize>) -> Sparse {
        let (entries, rank, width) = (self.values.span(rows.clone()), self.shape.len(), self.width());
        let stored = self.indices.values().flat_values().values::<i64>();
        let mut indices = vec![0; entries.len() * (rank + 1)];
        let mut stacked = indices.chunks_exact_mut(rank + 1);
        for (number, own) in self.values.ranges().skip(rows.start).take(rows.len()).enumerate() {
            for (entry, index) in own.zip(&mut stacked) {
                index[0] = number as i64;
                index[1..].iter_mut().zip(&stored[(entry + 1) * width - rank..]).for_each(|(to, from)| *to = *from);
            }
        }
        let shape: Dims = [rows.len()].into_iter().chain(self.shape.iter().copied()).collect();
        let values = self.values.values().flat_values().slice(entries.clone());
        Sparse::new(Dense::new(&[entries.len(), rank + 1], indices), values, &shape, true)
    }

    pub fn slice(&self, rows: Range<usize>) -> SparseRows {
        SparseRows {
            indices: self.indices.slice(rows.clone()),
            values: self.values.slice(rows),
            shape: self.shape.clone(),
        }
    }

    pub fn gather(sources: &[&SparseRows], runs: &[Run]) -> SparseRows {
        let (indices, values): (Vec<_>, Vec<_>) = sources.iter().map(|rows| (&rows.indices, &rows.values)).unzip();
        let shape = sources[0].shape.clone();
        SparseRows { indices: Ragged::gather(&indices, runs), values: Ragged::gather(&values, runs), shape }
    }

    fn width(&self) -> usize {
        self.indices.values().flat_values().shape()[1]
    }

    fn position(&self, entry: usize) -> &[i64] {
        let end = (entry + 1) * self.width();
        &self.indices.values().flat_values().values()[end - self.shape.len()..end]
    }
}
