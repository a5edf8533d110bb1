//! The sparse tensor in coordinate form.

use std::ops::Range;

use super::{Dense, Dims, Kind, Shape, TensorSpec};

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

    /// [`Self::new`] with the indices end to end.
    pub fn from_flat(indices: Vec<i64>, values: Dense, shape: &[usize], ordered: bool) -> Sparse {
        Sparse::new(Dense::new(&[values.size(), shape.len()], indices), values, shape, ordered)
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
        positions(&self.indices)
    }

    /// The index of one entry.
    pub fn position(&self, entry: usize) -> &[i64] {
        &self.indices.values()[entry * self.shape.len()..][..self.shape.len()]
    }

    pub fn spec(&self) -> TensorSpec {
        TensorSpec::new(Kind::Sparse, self.values.dtype(), Shape::of(&self.shape))
    }

    pub fn with_values(&self, values: Dense) -> Sparse {
        Sparse::new(self.indices.clone(), values, &self.shape, self.ordered)
    }

    /// Some of the entries, given in ascending order.
    pub fn keeping(&self, entries: &[usize]) -> Sparse {
        Sparse::new(self.indices.take(entries), self.values.take(entries), &self.shape, self.ordered)
    }

    /// The same entries in row-major order.
    pub fn reordered(&self) -> Sparse {
        if self.ordered {
            return self.clone();
        }
        let order = row_major_order(&self.indices, &self.shape);
        Sparse::new(self.indices.take(&order), self.values.take(&order), &self.shape, true)
    }

    /// The same values in `shape`, each at the index that `place` writes for its old one.
    pub fn moved(&self, shape: &[usize], ordered: bool, place: impl Fn(&[i64], &mut [i64])) -> Sparse {
        let mut indices = vec![0; self.entries() * shape.len()];
        self.positions().zip(indices.chunks_exact_mut(shape.len().max(1))).for_each(|(from, to)| place(from, to));
        Sparse::from_flat(indices, self.values.clone(), shape, ordered)
    }

    /// The ordered tensor with its axes in the given order.
    pub fn transposed(&self, order: &[usize]) -> Sparse {
        let shape: Dims = order.iter().map(|&axis| self.shape[axis]).collect();
        let place = |from: &[i64], to: &mut [i64]| to.iter_mut().zip(order).for_each(|(to, &axis)| *to = from[axis]);
        self.moved(&shape, self.ordered && order.is_sorted(), place).reordered()
    }

    /// The entries of an ordered tensor that lie in some slices along its first axis.
    pub fn span(&self, rows: Range<usize>) -> Range<usize> {
        let (indices, rank) = (self.indices.values::<i64>(), self.shape.len());
        let entries_before = |row: usize| {
            let (mut least, mut most) = (0, self.entries());
            while least < most {
                let middle = least.midpoint(most);
                if (indices[middle * rank] as usize) < row { least = middle + 1 } else { most = middle }
            }
            least
        };
        entries_before(rows.start)..entries_before(rows.end)
    }

    /// Where each of `rows` begins within [`Self::span`], and where the last ends.
    pub fn row_splits(&self, rows: Range<usize>) -> Vec<i64> {
        let (entries, rank) = (self.span(rows.clone()), self.shape.len());
        let indices = &self.indices.values::<i64>()[entries.start * rank..entries.end * rank];
        splits_of(indices.chunks_exact(rank).map(|index| index[0] as usize - rows.start), rows.len())
    }
}

/// The rows of an int64 matrix of indices.
pub fn positions(indices: &Dense) -> impl ExactSizeIterator<Item = &[i64]> + Clone {
    let (numbers, rank) = (indices.values::<i64>(), indices.shape()[1]);
    (0..indices.shape()[0]).map(move |entry| &numbers[entry * rank..][..rank])
}

/// The permutation that sorts indices, which are within `shape`. Equal ones keep their order.
pub fn row_major_order(indices: &Dense, shape: &[usize]) -> Vec<usize> {
    fn order_by<K: Ord>(keys: impl Iterator<Item = K>) -> Vec<usize> {
        let mut keyed: Vec<_> = keys.zip(0..).collect();
        keyed.sort_unstable();
        keyed.into_iter().map(|(_, entry)| entry).collect()
    }
    match Shape::of(shape).size() {
        Some(_) => order_by(positions(indices).map(|index| offset_of(index, shape))),
        None => order_by(positions(indices)),
    }
}

/// Where an index lies among the row-major values of `shape`, whose size must fit `usize`.
#[inline]
pub fn offset_of(index: &[i64], shape: &[usize]) -> usize {
    index.iter().zip(shape).fold(0, |offset, (&position, size)| offset * size + position as usize)
}

/// Row splits from the row of each entry. Those ascend, and are below `count`.
pub fn splits_of(rows: impl Iterator<Item = usize>, count: usize) -> Vec<i64> {
    // Each entry overwrites its row's end, which is quicker than a branch that finds the last.
    let mut splits = vec![0; count + 1];
    rows.zip(1..).for_each(|(row, end)| splits[row + 1] = end);
    for row in 0..count {
        splits[row + 1] = splits[row + 1].max(splits[row]);
    }
    splits
}
