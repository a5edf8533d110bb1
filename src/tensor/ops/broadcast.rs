//! Broadcasting: its rule for shapes, and a reader that lets a kernel see only slices of equal length.

use std::ops::Range;

use smallvec::{SmallVec, smallvec};

use super::simd;
use crate::error::{Result, bail};
use crate::tensor::number::Native;
use crate::tensor::{DType, Dense, Dim, Kind, Layout, Operand, Shape, TensorSpec, Traits};

/// The values in one step of a kernel: few enough that an expanded operand stays in the nearest cache.
const TILE: usize = 2048;

/// The sizes that `a` and `b` broadcast to, if they can.
pub fn broadcast_dims(a: &[Dim], b: &[Dim]) -> Option<SmallVec<[Dim; 4]>> {
    let (long, short) = if a.len() >= b.len() { (a, b) } else { (b, a) };
    let mut dims = SmallVec::from_slice(long);
    for (dim, &other) in dims.iter_mut().rev().zip(short.iter().rev()) {
        *dim = match (*dim, other) {
            (Some(1), size) | (size, Some(1)) | (None, size) | (size, None) => size,
            (a, b) if a == b => a,
            _ => return None,
        };
    }
    Some(dims)
}

/// The spec of an elementwise result of dense or ragged inputs.
pub fn broadcast_spec(inputs: &[Operand], dtype: DType) -> Result<TensorSpec> {
    if let Some(sparse) = inputs.iter().find(|input| input.kind == Kind::Sparse) {
        sparse.require_dense()?;
    }
    let rank = inputs.iter().filter_map(|input| input.shape.rank()).max().unwrap_or(0);
    let ragged = inputs.iter().filter(|input| input.kind != Kind::Dense);
    let last_ragged_axis = |input: &Operand| input.kind.ragged_rank() + rank - input.shape.rank().unwrap_or(rank);
    let ragged_rank = ragged.map(last_ragged_axis).max().unwrap_or(0);
    let kind = Kind::with_ragged_rank(ragged_rank);
    let traits = inputs.iter().map(|input| input.traits).fold(Traits::default(), Traits::union);
    let mut dims = smallvec![];
    for input in inputs {
        let Ok(own) = input.shape.dims() else { return Ok(TensorSpec::new(kind, dtype, Shape::ANY_RANK)) };
        let Some(both) = broadcast_dims(&dims, own) else {
            let shapes: Vec<_> = inputs.iter().map(|input| input.spec.to_string()).collect();
            bail!(
                "cannot broadcast {} together", shapes.join(" and ");
                "counting from the last axis, sizes must be equal or 1; add an axis with `expand_dims` or `x[:, none]`"
            );
        };
        dims = both;
    }
    dims.iter_mut().skip(1).take(ragged_rank).for_each(|dim| *dim = None);
    Ok(TensorSpec::new(kind, dtype, dims.into_iter().collect::<Shape>()).with_traits(traits))
}

/// Refuses operands that the interpreter has not promoted to one dtype.
pub fn common_dtype(a: &Operand, b: &Operand) -> Result<DType> {
    if a.dtype != b.dtype {
        bail!("cannot combine {} with {}", a.spec, b.spec; "convert one side with `cast`");
    }
    Ok(a.dtype)
}

/// Reads a tensor as if it had been broadcast, a tile at a time.
pub struct Tiles<'a, T> {
    values: &'a [T],
    access: Access,
    scratch: Vec<T>,
}

enum Access {
    /// The tensor has all the values already.
    Borrow,
    /// The values repeat as a whole, and the scratch holds a tile's worth from any of them.
    Cycle,
    Expand(Layout),
}

impl<'a, T: Native> Tiles<'a, T> {
    /// `shape` must not be empty of values.
    pub fn new(input: &'a Dense, shape: &[usize]) -> Tiles<'a, T> {
        let (values, size) = (input.values::<T>(), shape.iter().product::<usize>());
        if values.len() == size {
            return Tiles { values, access: Access::Borrow, scratch: vec![] };
        }
        let (walk, tile) = (Layout::broadcast(input.shape(), shape).merged(), size.min(TILE));
        if values.len() <= TILE && matches!(walk.strides[..], [0] | [0, 1]) {
            return Tiles { values, access: Access::Cycle, scratch: values.repeat(tile.div_ceil(values.len()) + 1) };
        }
        Tiles { values, access: Access::Expand(walk), scratch: vec![T::default(); tile] }
    }

    /// The values of one of the [`tiles`].
    #[inline]
    pub fn get(&mut self, tile: Range<usize>) -> &[T] {
        let (start, count) = (tile.start, tile.len());
        match &self.access {
            Access::Borrow => &self.values[start..][..count],
            Access::Cycle if self.values.len() == 1 => &self.scratch[..count],
            Access::Cycle => &self.scratch[start % self.values.len()..][..count],
            Access::Expand(walk) => {
                expand(self.values, &walk.shape, &walk.strides, start, &mut self.scratch[..count]);
                &self.scratch[..count]
            }
        }
    }
}

/// Fills `out` from position `start` of a walk over `values`, whose last stride is 0 or 1.
fn expand<T: Copy>(values: &[T], shape: &[usize], strides: &[isize], start: usize, out: &mut [T]) {
    let (stride, inner) = match strides {
        [0] => return out.fill(values[0]),
        [_] => return out.copy_from_slice(&values[start..][..out.len()]),
        _ => (strides[0] as usize, &strides[1..]),
    };
    let block: usize = shape[1..].iter().product();
    let expand_block =
        |index: usize, start, out: &mut [T]| expand(&values[index * stride..], &shape[1..], inner, start, out);
    let (head, rest) = out.split_at_mut((block - start % block).min(out.len()));
    expand_block(start / block, start % block, head);
    let mut next = start / block + 1;
    let (whole, tail) = rest.split_at_mut(rest.len() / block * block);
    if inner == [0] {
        repeat_each(&values[next..], block, whole);
        next += whole.len() / block;
    } else if stride == 0 && !whole.is_empty() {
        expand_block(0, 0, &mut whole[..block]);
        repeat_first(block, whole);
    } else {
        for out in whole.chunks_exact_mut(block) {
            expand_block(next, 0, out);
            next += 1;
        }
    }
    if !tail.is_empty() {
        expand_block(next, 0, tail);
    }
}

/// Fills `out` with copies of its first `filled` values.
fn repeat_first<T: Copy>(mut filled: usize, out: &mut [T]) {
    while filled < out.len() {
        out.copy_within(..filled.min(out.len() - filled), filled);
        filled *= 2;
    }
}

/// Fills `out` with each of `values`, `times` over.
fn repeat_each<T: Copy>(values: &[T], times: usize, out: &mut [T]) {
    #[inline(always)]
    fn fill<T: Copy>(values: &[T], times: usize, out: &mut [T]) {
        for (run, &value) in out.chunks_exact_mut(times).zip(values) {
            run.fill(value);
        }
    }
    // A short run is quick only if its length is known at compile time.
    simd::widest(
        #[inline(always)]
        || match times {
            2 => fill(values, 2, out),
            3 => fill(values, 3, out),
            4 => fill(values, 4, out),
            _ => fill(values, times, out),
        },
    );
}

/// Applies `f` to each pair of values of `a` and `b`, broadcast to `shape`.
pub fn zip<T: Native, R: Native>(a: &Dense, b: &Dense, shape: &[usize], f: impl Fn(T, T) -> R + Copy) -> Vec<R> {
    // Scaling whole rows of floats is common enough for a loop of its own.
    if const { matches!(T::DTYPE, DType::Float32) } && a.shape() == shape && has_long_runs(b, shape) {
        return simd::zip_runs(a.values(), b.values(), f);
    }
    zip_tiles(a, b, shape, &|a, b, results| simd::zip(a, b, results, f))
}

/// Whether broadcasting to `shape` only repeats each value, often enough to fill whole vectors.
fn has_long_runs(input: &Dense, shape: &[usize]) -> bool {
    let walk = Layout::broadcast(input.shape(), shape).merged();
    matches!(walk.strides[..], [0] | [1, 0]) && walk.shape[walk.shape.len() - 1] >= 32
}

type TileKernel<'a, T, R> = &'a dyn Fn(&[T], &[T], &mut Vec<R>);

/// Not generic over the kernel, so that it is compiled once a dtype.
fn zip_tiles<T: Native, R: Native>(a: &Dense, b: &Dense, shape: &[usize], kernel: TileKernel<T, R>) -> Vec<R> {
    let (mut a, mut b) = (Tiles::new(a, shape), Tiles::new(b, shape));
    let mut results = Vec::with_capacity(shape.iter().product());
    for tile in tiles(shape) {
        kernel(a.get(tile.clone()), b.get(tile), &mut results);
    }
    results
}

/// The positions in `shape`, a tile at a time.
pub fn tiles(shape: &[usize]) -> impl Iterator<Item = Range<usize>> {
    let size = shape.iter().product();
    (0..size).step_by(TILE).map(move |start| start..size.min(start + TILE))
}

/// For each value of `shape`, its position in a tensor of shape `from` that is broadcast to it.
pub fn positions(from: &[usize], shape: &[usize]) -> impl Iterator<Item = usize> + Clone + use<> {
    let own = Dense::sizes(0..from.iter().product()).reshaped(from);
    own.broadcast_to(shape).values::<i64>().to_vec().into_iter().map(|position| position as usize)
}

/// The strings of `input`, broadcast to `shape` without a copy of their bytes.
pub fn strings<'a>(input: &'a Dense, shape: &[usize]) -> impl Iterator<Item = &'a [u8]> + Clone + use<'a> {
    let strings = input.strings();
    positions(input.shape(), shape).map(move |position| strings.get(position))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn tiles_agree_with_a_broadcast_copy() {
        for shape in [[7, 3, 101, 3], [2, 3, 2, 2100], [33, 2, 5, 32], [1, 2, 1, 2]] {
            for kept in 0..16 {
                let own: Vec<_> = (0..4).map(|axis| if kept >> axis & 1 == 1 { shape[axis] } else { 1 }).collect();
                let input = Dense::sizes(0..own.iter().product()).reshaped(&own);
                let read = zip(&input, &Dense::scalar(0i64), &shape, |a: i64, b| a + b);
                let floats =
                    zip(&Dense::zeros(DType::Float32, &shape), &input.cast(DType::Float32), &shape, |a: f32, b| {
                        (a + b) as i64
                    });
                assert_eq!(floats, read);
                assert_eq!(read, input.broadcast_to(&shape).values::<i64>(), "{own:?} to {shape:?}");
            }
        }
    }
}
