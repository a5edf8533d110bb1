//! The innermost loops, each compiled for the baseline processor and for AVX2, and chosen between at run time.
//!
//! Rust never reorders or fuses float arithmetic, so both versions give the same bits.

use multiversion::multiversion;

use crate::tensor::Dense;
use crate::tensor::number::Native;

/// Runs `work` with the widest vectors at hand. Mark the closure and what it calls `#[inline(always)]`:
/// only inlined code is compiled again.
#[multiversion(targets("x86_64+avx2"))]
pub fn widest<R, F: FnOnce() -> R>(work: F) -> R {
    work()
}

/// Applies `f` to each value.
pub fn map<T: Native, R: Native>(input: &Dense, f: impl Fn(T) -> R) -> Vec<R> {
    let values = input.values::<T>();
    let mut results = vec![R::default(); values.len()];
    widest(
        #[inline(always)]
        || {
            for (result, &value) in results.iter_mut().zip(values) {
                *result = f(value);
            }
        },
    );
    results
}

/// Sets each result to `f` of the values beside it.
pub fn zip<T: Copy, R>(left: &[T], right: &[T], results: &mut [R], f: impl Fn(T, T) -> R) {
    widest(
        #[inline(always)]
        || {
            for ((result, &a), &b) in results.iter_mut().zip(left).zip(right) {
                *result = f(a, b);
            }
        },
    );
}
