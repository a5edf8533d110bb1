//! Weighted sums of the rows of a dense table, and the product of a sparse and a dense matrix, which is such sums.

use std::ops::Range;

use crate::error::{Result, bail, ensure};
use crate::tensor::number::with_number;
use crate::tensor::ops::arithmetic::Number;
use crate::tensor::ops::matmul::MatMul;
use crate::tensor::ops::simd::{prefetch, widest};
use crate::tensor::{Arithmetic, DType, Dense, Job, Kind, Op, Operand, Tensor, TensorSpec};

/// How many terms ahead the table's rows are asked for. They lie anywhere, so each is likely a cache miss.
const TERMS_AHEAD: usize = 16;

/// Terms in consecutive groups. Each names a row of a table, and has a weight of the table's dtype.
pub(super) struct Terms<'a> {
    pub splits: &'a [i64],
    /// The row of each term is the last of its `stride` numbers, and is in bounds.
    pub ids: &'a [i64],
    pub stride: usize,
    pub weights: &'a Dense,
}

impl Terms<'_> {
    /// A row for each group, summed in the order of its terms. Half floats come out as float32.
    pub fn sums(&self, table: &Dense) -> Dense {
        let count = self.weights.size();
        if table.dtype().is_half() && count < table.shape()[0] {
            // Widens only the rows that are used.
            let used: Vec<_> = (0..count).map(|term| self.id(term)).collect();
            let ids: Vec<_> = (0..count as i64).collect();
            return Terms { ids: &ids, stride: 1, ..*self }.sums(&table.take(&used));
        }
        let (table, weights) = (table.widened(), self.weights.widened());
        let shape = [&[self.splits.len() - 1], &table.shape()[1..]].concat();
        with_number!(table.dtype(), T => Dense::new(&shape, self.typed_sums::<T>(weights.values(), table.values(), table.row_size())))
    }

    #[inline(always)]
    fn id(&self, term: usize) -> usize {
        self.ids[(term + 1) * self.stride - 1] as usize
    }

    fn typed_sums<T: Number>(&self, weights: &[T], table: &[T], width: usize) -> Vec<T> {
        let mut sums = vec![T::ZERO; (self.splits.len() - 1) * width];
        widest(
            #[inline(always)]
            || {
                for (ends, row) in self.splits.windows(2).zip(sums.chunks_exact_mut(width.max(1))) {
                    let group = Group { terms: self, own: ends[0] as usize..ends[1] as usize, weights, table, width };
                    let row = group.fill::<64>(row);
                    let row = group.fill::<16>(row);
                    let row = group.fill::<4>(row);
                    group.fill::<1>(row);
                }
            },
        );
        sums
    }
}

/// The terms of one row of the result.
struct Group<'a, T> {
    terms: &'a Terms<'a>,
    own: Range<usize>,
    weights: &'a [T],
    table: &'a [T],
    width: usize,
}

impl<T: Number> Group<'_, T> {
    /// Fills the end of a row `N` columns at a time, whose sums stay in registers. Gives back what is left over.
    #[inline(always)]
    fn fill<'r, const N: usize>(&self, rest: &'r mut [T]) -> &'r mut [T] {
        let first = self.width - rest.len();
        let (blocks, rest) = rest.as_chunks_mut::<N>();
        for (number, block) in blocks.iter_mut().enumerate() {
            let columns = &self.table[(first + number * N).min(self.table.len())..];
            let part = |term: usize| &columns[self.terms.id(term) * self.width..][..N];
            let mut sums = [T::ZERO; N];
            for (term, &weight) in self.own.clone().zip(&self.weights[self.own.clone()]) {
                prefetch(part((term + TERMS_AHEAD).min(self.weights.len() - 1)));
                sums.iter_mut().zip(part(term)).for_each(|(sum, &value)| *sum = sum.plus(weight.times(value)));
            }
            *block = sums;
        }
        rest
    }
}

/// Refuses so many rows that their splits would pass the limit on size.
pub(super) fn check_splits(rows: usize) -> Result<()> {
    TensorSpec::dense(DType::Int64, [Some(rows)]).check_limits()
}

/// One input is sparse and the other dense. They have one dtype.
pub struct SparseMatMul(pub MatMul);

impl Op for SparseMatMul {
    fn spec(&self, inputs: &[Operand]) -> Result<TensorSpec> {
        let (sparse, dense) =
            if inputs[0].kind == Kind::Sparse { (&inputs[0], &inputs[1]) } else { (&inputs[1], &inputs[0]) };
        sparse.require_sparse()?;
        ensure!(dense.kind != Kind::Sparse, "cannot multiply two sparse matrices"; "convert one with `sparse.to_dense`");
        dense.require_dense()?;
        for (input, fix) in [(sparse, "sparse.expand_dims` or `sparse.reshape"), (dense, "expand_dims` or `reshape")] {
            if input.shape.dims()?.len() != 2 {
                bail!("a sparse product needs 2 axes on each side, found {}", input.spec; "make it a matrix with `{fix}`");
            }
        }
        let as_dense = |input: &Operand| Operand {
            spec: TensorSpec::dense(input.dtype, input.shape.clone()),
            value: None,
            items: None,
        };
        self.0.spec(&[as_dense(&inputs[0]), as_dense(&inputs[1])])
    }

    fn run(&self, job: &Job) -> Result<Tensor> {
        let MatMul { transpose_a, transpose_b } = self.0;
        // With the sparse side on the right, this finds the transpose of the product.
        let (sparse, dense, [flip_sparse, flip_dense, flip_result]) = match job.inputs[0].as_sparse() {
            Some(sparse) => (sparse, job.dense(1), [transpose_a, transpose_b, false]),
            None => (job.sparse(1), job.dense(0), [!transpose_b, !transpose_a, true]),
        };
        let flipped = |dense: &Dense, flip: bool| if flip { dense.transposed(&[1, 0]) } else { dense.clone() };
        let sparse = if flip_sparse { sparse.transposed(&[1, 0]) } else { sparse.reordered() };
        check_splits(sparse.shape()[0])?;
        let splits = sparse.row_splits(0..sparse.shape()[0]);
        let terms = Terms { splits: &splits, ids: sparse.indices().values(), stride: 2, weights: sparse.values() };
        Ok(flipped(&terms.sums(&flipped(dense, flip_dense)), flip_result).into())
    }

    fn arithmetic(&self) -> Option<Arithmetic> {
        Some(Arithmetic::SumsOfProducts)
    }
}
