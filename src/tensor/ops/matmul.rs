//! Products of dense matrices, broadcast over any axes before their last two.

use ndarray::linalg::general_mat_mul;
use ndarray::{ArrayView2, ArrayViewMut2, LinalgScalar};

use super::arithmetic::Number;
use super::broadcast::{self, broadcast_dims, common_dtype};
use crate::error::{Result, bail, ensure};
use crate::interrupt;
use crate::tensor::number::{with_float, with_integer};
use crate::tensor::{Arithmetic, Batching, DType, Dense, Dim, Dims, Job, Op, Operand, Tensor, TensorSpec};

/// About how many multiplications are done between two looks for Ctrl-C.
const WORK_AT_ONCE: usize = 1 << 32;

#[derive(Clone, Copy, Debug, Default)]
pub struct MatMul {
    pub transpose_a: bool,
    pub transpose_b: bool,
}

/// The leading sizes, rows and columns of an operand, after any transposition.
fn matrix_dims<'a>(name: &str, operand: &'a Operand, transpose: bool) -> Result<(&'a [Dim], Dim, Dim)> {
    operand.require(name, "numbers", DType::is_number)?;
    let &[ref batch @ .., rows, columns] = operand.dense_dims()? else {
        bail!(
            "a matrix product needs at least 2 axes on each side, found {}", operand.spec;
            "make a vector a row with `x[none]` or a column with `x[:, none]`; for a dot product use `reduce_sum(a * b)`"
        );
    };
    Ok(if transpose { (batch, columns, rows) } else { (batch, rows, columns) })
}

impl Op for MatMul {
    fn spec(&self, inputs: &[Operand]) -> Result<TensorSpec> {
        let (a, b) = (&inputs[0], &inputs[1]);
        let (a_batch, rows, a_inner) = matrix_dims("a", a, self.transpose_a)?;
        let (b_batch, b_inner, columns) = matrix_dims("b", b, self.transpose_b)?;
        if let (Some(a_inner), Some(b_inner)) = (a_inner, b_inner) {
            ensure!(
                a_inner == b_inner,
                "cannot multiply {} by {}: the inner sizes are {a_inner} and {b_inner}", a.spec, b.spec;
                "the left side needs as many columns as the right has rows; see `matmul`'s `transpose_a` and `transpose_b`"
            );
        }
        let Some(mut dims) = broadcast_dims(a_batch, b_batch) else {
            bail!("cannot multiply {} by {}", a.spec, b.spec; "the sizes before the last two must be equal or 1");
        };
        dims.extend([rows, columns]);
        Ok(TensorSpec::dense(common_dtype(a, b)?, &dims[..]))
    }

    fn run(&self, job: &Job) -> Result<Tensor> {
        let shape = job.shape();
        let [a, b] = [(0, self.transpose_a), (1, self.transpose_b)].map(|(input, transpose)| {
            let (matrices, lead) = (job.dense(input).widened(), job.lead_of(input));
            let mut aligned = Dims::from_slice(matrices.shape());
            aligned.insert_many(lead, std::iter::repeat_n(1, shape.len() - matrices.rank()));
            let mut order: Dims = (0..shape.len()).collect();
            if transpose {
                order[shape.len() - 2..].reverse();
            }
            matrices.reshaped(&aligned).transposed(&order)
        });
        let product = match a.dtype() {
            dtype if a.size() == 0 => Dense::zeros(dtype, &shape),
            dtype if dtype.is_float() => with_float!(dtype, T => products(&a, &b, &shape, float_product::<T>)?),
            dtype => with_integer!(dtype, T => products(&a, &b, &shape, integer_product::<T>)?),
        };
        Ok(product.into())
    }

    fn batching(&self, _: &[bool]) -> Batching {
        Batching::Leading
    }

    fn arithmetic(&self) -> Option<Arithmetic> {
        Some(Arithmetic::SumsOfProducts)
    }
}

/// Adds the product of two row-major matrices, whose inner size is given, to a third.
type Kernel<T> = fn(&[T], &[T], usize, &mut [T]);

/// `a` and `b` have the rank of `shape`, and none of the three is empty.
fn products<T: Number>(a: &Dense, b: &Dense, shape: &[usize], kernel: Kernel<T>) -> Result<Dense> {
    let batch = shape.len() - 2;
    let (inner, columns) = (b.shape()[batch], b.shape()[batch + 1]);
    // Against one right-hand matrix, all the left-hand ones are a single tall one.
    let batch = if b.size() == inner * columns { 0 } else { batch };
    let rows: usize = shape[batch..shape.len() - 1].iter().product();
    let band = (WORK_AT_ONCE / (inner * columns)).clamp(1, rows);
    let [lefts, rights] = [a, b].map(|side| broadcast::positions(&side.shape()[..batch], &shape[..batch]));
    let mut values = vec![T::ZERO; shape.iter().product()];
    for ((left, right), product) in lefts.zip(rights).zip(values.chunks_exact_mut(rows * columns)) {
        let left = &a.values()[left * rows * inner..][..rows * inner];
        let right = &b.values()[right * inner * columns..][..inner * columns];
        for (left, product) in left.chunks(band * inner).zip(product.chunks_mut(band * columns)) {
            interrupt::check()?;
            kernel(left, right, inner, product);
        }
    }
    Ok(Dense::new(shape, values))
}

fn float_product<T: LinalgScalar>(a: &[T], b: &[T], inner: usize, product: &mut [T]) {
    const FITS: &str = "the sizes come from the lengths";
    let (rows, columns) = (a.len() / inner, b.len() / inner);
    let a = ArrayView2::from_shape((rows, inner), a).expect(FITS);
    let b = ArrayView2::from_shape((inner, columns), b).expect(FITS);
    general_mat_mul(T::one(), &a, &b, T::one(), &mut ArrayViewMut2::from_shape((rows, columns), product).expect(FITS));
}

fn integer_product<T: Number>(a: &[T], b: &[T], inner: usize, product: &mut [T]) {
    let columns = b.len() / inner;
    for (factors, sums) in a.chunks_exact(inner).zip(product.chunks_exact_mut(columns)) {
        for (&factor, row) in factors.iter().zip(b.chunks_exact(columns)) {
            sums.iter_mut().zip(row).for_each(|(sum, &value)| *sum = sum.plus(factor.times(value)));
        }
    }
}
