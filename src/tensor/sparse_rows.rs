//! A column of sparse tensors.

use std::ops::Range;

use super::ops::simd::prefetch;
use super::{Dense, DenseBuilder, Dims, Ragged, Run, Sparse};

/// How many runs ahead a gather asks for memory, and for how many entries of each.
const RUNS_AHEAD: usize = 4;
const ENTRIES_AHEAD: usize = 64;

/// Ordered sparse tensors of one shape, with their entries end to end.
#[derive(Clone, Debug)]
pub struct SparseRows {
    /// int64, `[entries, width]`. An index is the last `rank` numbers of its `width`, so that the slices of a
    /// larger tensor can share its indices.
    indices: Dense,
    /// A row for each tensor.
    values: Ragged,
    shape: Dims,
}

impl SparseRows {
    /// `splits` divides the entries among the tensors.
    pub fn new(splits: Dense, indices: Dense, values: Dense, shape: &[usize]) -> SparseRows {
        SparseRows { indices, values: Ragged::new(splits, values), shape: shape.into() }
    }

    /// Some slices of an ordered tensor along its first axis.
    pub fn slices(sparse: &Sparse, rows: Range<usize>) -> SparseRows {
        let (entries, splits) = (sparse.span(rows.clone()), Dense::vector(sparse.row_splits(rows)));
        SparseRows::new(
            splits,
            sparse.indices().slice(entries.clone()),
            sparse.values().slice(entries),
            &sparse.shape()[1..],
        )
    }

    pub fn rows(&self) -> usize {
        self.values.rows()
    }

    pub fn values(&self) -> &Ragged {
        &self.values
    }

    /// A row for each tensor, of `[entries, rank]`.
    pub fn indices(&self) -> Ragged {
        let (entries, rank) = (self.indices.shape()[0], self.shape.len());
        let mut indices = Vec::with_capacity(entries * rank);
        self.push_indices(0..entries, &mut indices);
        self.values.with_values(Dense::new(&[entries, rank], indices))
    }

    pub fn with_values(&self, values: Dense) -> SparseRows {
        SparseRows { values: self.values.with_values(values), ..self.clone() }
    }

    pub fn byte_size(&self) -> usize {
        self.indices.byte_size() + self.values.byte_size()
    }

    /// Whether [`Self::gather`] can mix the rows of the two.
    pub fn is_like(&self, other: &SparseRows) -> bool {
        self.shape == other.shape && self.flat_values().dtype() == other.flat_values().dtype()
    }

    pub fn row(&self, row: usize) -> Sparse {
        let (entries, mut indices) = (self.values.span(row..row + 1), vec![]);
        self.push_indices(entries.clone(), &mut indices);
        Sparse::from_flat(indices, self.flat_values().slice(entries), &self.shape, true)
    }

    /// Some consecutive rows as one tensor with a new first axis.
    pub fn stack(&self, rows: Range<usize>) -> Sparse {
        let (entries, rank, width) = (self.values.span(rows.clone()), self.shape.len(), self.width());
        let (stored, own) = (self.indices.values::<i64>(), self.values.ranges().skip(rows.start).take(rows.len()));
        let mut indices = Vec::with_capacity(entries.len() * (rank + 1));
        for (entries, number) in own.zip(0..) {
            match (rank, width) {
                (1, 1) => indices.extend(stored[entries].iter().flat_map(|&position| [number, position])),
                _ => entries.for_each(|entry| {
                    indices.extend([number].iter().chain(&stored[(entry + 1) * width - rank..][..rank]))
                }),
            }
        }
        let shape: Dims = [rows.len()].into_iter().chain(self.shape.iter().copied()).collect();
        Sparse::from_flat(indices, self.flat_values().slice(entries), &shape, true)
    }

    pub fn slice(&self, rows: Range<usize>) -> SparseRows {
        let indices = self.indices.slice(self.values.span(rows.clone()));
        SparseRows { indices, values: self.values.slice(rows), shape: self.shape.clone() }
    }

    /// Copies runs of rows, without the leading numbers of indices that are shared with a larger tensor.
    pub fn gather(sources: &[&SparseRows], runs: &[Run]) -> SparseRows {
        let (splits, spans) =
            Ragged::gather_splits(&sources.iter().map(|source| &source.values).collect::<Vec<_>>(), runs);
        let (first, entries) = (sources[0], spans.iter().map(|span| span.rows.len()).sum::<usize>());
        let mut indices = Vec::with_capacity(entries * first.shape.len());
        let mut values = DenseBuilder::with_capacity(first.flat_values().dtype(), entries);
        for (number, span) in spans.iter().enumerate() {
            if let Some(coming) = spans.get(number + RUNS_AHEAD) {
                sources[coming.source]
                    .prefetch(coming.rows.start..coming.rows.end.min(coming.rows.start + ENTRIES_AHEAD));
            }
            sources[span.source].push_indices(span.rows.clone(), &mut indices);
            values.extend(sources[span.source].flat_values(), span.rows.clone());
        }
        SparseRows::new(
            splits,
            Dense::new(&[entries, first.shape.len()], indices),
            values.finish(&[entries]),
            &first.shape,
        )
    }

    fn flat_values(&self) -> &Dense {
        self.values.values().flat_values()
    }

    fn width(&self) -> usize {
        self.indices.shape()[1]
    }

    fn stored_indices(&self, entries: Range<usize>) -> &[i64] {
        &self.indices.values()[entries.start * self.width()..entries.end * self.width()]
    }

    fn push_indices(&self, entries: Range<usize>, indices: &mut Vec<i64>) {
        let stored = self.stored_indices(entries);
        match (self.shape.len(), self.width()) {
            (rank, width) if rank == width => indices.extend_from_slice(stored),
            (1, 2) => indices.extend(stored.as_chunks().0.iter().map(|&[_, position]| position)),
            (rank, width) => stored.chunks_exact(width).for_each(|index| indices.extend(&index[width - rank..])),
        }
    }

    fn prefetch(&self, entries: Range<usize>) {
        let (values, width) = (self.flat_values(), self.flat_values().dtype().width());
        prefetch(self.stored_indices(entries.clone()));
        if values.dtype().is_number() {
            prefetch(&values.bytes()[entries.start * width..entries.end * width]);
        }
    }
}
