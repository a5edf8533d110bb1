//! The innermost loops, each compiled for the baseline processor and for AVX2, and chosen between at run time.
//!
//! Rust never reorders or fuses float arithmetic, so both versions give the same bits.

use multiversion::multiversion;

use crate::tensor::Dense;
use crate::tensor::number::Native;

/// Runs `work` with the widest vectors at hand. Mark the closure and what it calls `#[inline(always)]`:
/// only inlined code is compiled again.
#[multiversion(targets("x86_64+avx2+bmi1+bmi2+lzcnt+movbe+popcnt"))]
pub fn widest<R, F: FnOnce() -> R>(work: F) -> R {
    work()
}

/// Appends as many of `values` as `results` has room for. Unlike `Vec::extend` it is sure to be inlined.
#[inline(always)]
pub fn append<R>(results: &mut Vec<R>, values: impl Iterator<Item = R>) {
    let mut length = results.len();
    for (slot, value) in results.spare_capacity_mut().iter_mut().zip(values) {
        slot.write(value);
        length += 1;
    }
    // SAFETY: every slot up to `length` is within the capacity, and was either in use or has just been written.
    unsafe { results.set_len(length) }
}

/// Applies `f` to each value.
pub fn map<T: Native, R>(input: &Dense, f: impl Fn(T) -> R) -> Vec<R> {
    let values = input.values::<T>();
    let mut results = Vec::with_capacity(values.len());
    widest(
        #[inline(always)]
        || {
            append(
                &mut results,
                values.iter().map(
                    #[inline(always)]
                    |&value| f(value),
                ),
            )
        },
    );
    results
}

/// Appends `f` of each pair of values.
pub fn zip<T: Copy, R>(left: &[T], right: &[T], results: &mut Vec<R>, f: impl Fn(T, T) -> R) {
    widest(
        #[inline(always)]
        || append(results, left.iter().zip(right).map(|(&a, &b)| f(a, b))),
    );
}

/// Cuts `left` into a run for each value of `right`, and applies `f` to each value and that of its run.
pub fn zip_runs<T: Copy, R>(left: &[T], right: &[T], f: impl Fn(T, T) -> R) -> Vec<R> {
    let mut results = Vec::with_capacity(left.len());
    widest(
        #[inline(always)]
        || {
            for (run, &b) in left.chunks_exact(left.len() / right.len()).zip(right) {
                append(&mut results, run.iter().map(|&a| f(a, b)));
            }
        },
    );
    results
}

/// Asks for `values` to be brought into the cache, and doesn't wait.
#[inline(always)]
pub fn prefetch<T>(values: &[T]) {
    const LINE_BYTES: usize = 64;
    for offset in (0..size_of_val(values)).step_by(LINE_BYTES) {
        let _address = values.as_ptr().cast::<i8>().wrapping_add(offset);
        #[cfg(target_arch = "x86_64")]
        // SAFETY: every x86-64 processor has SSE, and a prefetch neither reads nor faults.
        unsafe {
            std::arch::x86_64::_mm_prefetch(_address, std::arch::x86_64::_MM_HINT_T0)
        };
    }
}
