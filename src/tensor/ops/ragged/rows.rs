//! The moves that ragged kernels are made of. All take dense tensors as well as ragged ones.

use std::iter::repeat_n;
use std::ops::{Range, RangeInclusive};

use crate::error::{Result, ensure};
use crate::limits::check_tensor_bytes;
use crate::tensor::ops::gather::picks_for;
use crate::tensor::{Dense, Dim, Ragged, Run, Tensor, TensorSpec};

/// The first two axes as ragged rows.
pub fn rows_of(tensor: &Tensor) -> Ragged {
    tensor.as_ragged().cloned().unwrap_or_else(|| Ragged::from_dense(tensor.flat_values()))
}

/// Changes the tensor that is left when the axes up to `axis` are merged. `change` must keep its first size.
pub fn under(tensor: &Tensor, axis: usize, change: impl FnOnce(&Tensor) -> Result<Tensor>) -> Result<Tensor> {
    match tensor {
        _ if axis == 0 => change(tensor),
        Tensor::Ragged(ragged) => Ok(ragged.with_values(under(ragged.values(), axis - 1, change)?).into()),
        _ => {
            let (dense, shape) = (tensor.flat_values(), tensor.flat_values().shape());
            Ok(match under(&dense.with_leading(2, &[shape[0] * shape[1]]).into(), axis - 1, change)? {
                Tensor::Dense(changed) => changed.with_leading(1, &shape[..2]).into(),
                changed => Ragged::from_dense(dense).with_values(changed).into(),
            })
        }
    }
}

/// Changes all the rows that run along `axis`. `change` must give as many.
pub fn along(tensor: &Tensor, axis: usize, change: impl FnOnce(&Ragged) -> Result<Tensor>) -> Result<Tensor> {
    match axis {
        0 => Ok(only_row(&change(&rows_of(&expanded(tensor, 0)?))?)),
        _ => under(tensor, axis - 1, |inner| change(&rows_of(inner))),
    }
}

/// Undoes a new first axis.
pub fn only_row(tensor: &Tensor) -> Tensor {
    tensor.as_ragged().map_or_else(|| tensor.flat_values().row(0).into(), |ragged| ragged.values().clone())
}

/// Inserts an axis of size 1.
pub fn expanded(tensor: &Tensor, axis: usize) -> Result<Tensor> {
    match (tensor, axis) {
        (Tensor::Ragged(ragged), 0) => Ok(Ragged::from_lengths([ragged.rows()], tensor.clone()).into()),
        (Tensor::Ragged(ragged), 1) => Ok(Ragged::from_lengths(repeat_n(1, ragged.rows()), tensor.clone()).into()),
        (Tensor::Ragged(_), _) => under(tensor, 1, |values| expanded(values, axis - 1)),
        _ => {
            let dense = tensor.flat_values();
            Ok(dense.with_leading(axis, &[&dense.shape()[..axis], &[1]].concat()).into())
        }
    }
}

/// Makes some neighbouring axes one. No value moves.
pub fn merged(tensor: &Tensor, axes: RangeInclusive<usize>) -> Result<Tensor> {
    let (first, last) = axes.into_inner();
    match (tensor, first) {
        _ if first == last => Ok(tensor.clone()),
        (Tensor::Ragged(ragged), 0) => merged(ragged.values(), 0..=last - 1),
        (Tensor::Ragged(ragged), 1) => merged(&joined_rows(ragged).into(), 1..=last - 1),
        (Tensor::Ragged(_), _) => under(tensor, 1, |values| merged(values, first - 1..=last - 1)),
        _ => {
            let (dense, shape) = (tensor.flat_values(), tensor.flat_values().shape());
            let leading = [&shape[..first], &[shape[first..=last].iter().product()]].concat();
            Ok(dense.with_leading(last + 1, &leading).into())
        }
    }
}

/// Lays the rows within each row end to end.
pub fn joined_rows(outer: &Ragged) -> Ragged {
    let inner = rows_of(outer.values());
    let splits = inner.splits();
    Ragged::new(Dense::vector(outer.splits().iter().map(|&row| splits[row as usize]).collect()), inner.values().clone())
}

/// The same values with just `ragged_rank` ragged axes. Rows along later axes must be equally long; where there are
/// none, `dims` gives the size.
pub fn fitted(tensor: &Tensor, ragged_rank: usize, dims: &[Dim]) -> Tensor {
    if ragged_rank > 0 {
        let rows = rows_of(tensor);
        return rows.with_values(fitted(rows.values(), ragged_rank - 1, &dims[1..])).into();
    }
    let Tensor::Ragged(rows) = tensor else { return tensor.clone() };
    let length = rows.lengths().next().or(dims[1]).unwrap_or(0);
    fitted(rows.values(), 0, &dims[1..]).flat_values().with_leading(1, &[rows.rows(), length]).into()
}

/// [`fitted`] to the result of a spec rule.
pub fn fitted_to(tensor: &Tensor, spec: &TensorSpec) -> Result<Tensor> {
    Ok(fitted(tensor, spec.kind.ragged_rank(), spec.shape.dims()?))
}

/// Copies runs of the first axis, if the limit on size allows it. A lone run is shared instead.
pub fn copy_runs(sources: &[&Tensor], runs: &[Run]) -> Result<Tensor> {
    if let [Run { source, rows }] = runs {
        return Ok(sources[*source].slice(rows.clone()));
    }
    check_copy(sources, runs.iter().cloned())?;
    Ok(Tensor::gather(sources, runs))
}

/// Copies the given positions of the first axis, if the limit on size allows it.
pub fn take(tensor: &Tensor, picks: &[usize]) -> Result<Tensor> {
    if let [only] = *picks {
        return Ok(tensor.slice(only..only + 1));
    }
    if tensor.as_ragged().is_some() || tensor.dtype().is_string() {
        check_copy(&[tensor], picks.iter().map(|&pick| Run { source: 0, rows: pick..pick + 1 }))?;
    } else {
        tensor.spec().row().batched(Some(picks.len())).check_limits()?;
    }
    Ok(tensor.as_ragged().map_or_else(|| tensor.flat_values().take(picks).into(), |ragged| ragged.take(picks).into()))
}

/// Each position of the first axis, so many times.
pub fn repeated(tensor: &Tensor, counts: impl Iterator<Item = usize> + Clone) -> Result<Tensor> {
    let mut picks = picks_for(counts.clone().sum())?;
    counts.enumerate().for_each(|(row, count)| picks.extend(repeat_n(row, count)));
    take(tensor, &picks)
}

fn check_copy(sources: &[&Tensor], runs: impl ExactSizeIterator<Item = Run>) -> Result<()> {
    let check = |bytes| check_tensor_bytes("a ragged result", bytes);
    // Most copies pass on a bound that takes no walk.
    check(sources.iter().map(|source| source.byte_size()).max().unwrap_or(0) as f64 * runs.len() as f64)
        .or_else(|_| check(runs.map(|run| bytes_in(sources[run.source], run.rows) as f64).sum()))
}

fn bytes_in(tensor: &Tensor, rows: Range<usize>) -> usize {
    if let Tensor::Ragged(ragged) = tensor {
        return rows.len() * size_of::<i64>() + bytes_in(ragged.values(), ragged.span(rows));
    }
    let (dense, width) = (tensor.flat_values(), tensor.flat_values().row_size());
    let text = |offsets: &[usize]| offsets[rows.end * width] - offsets[rows.start * width];
    rows.len() * width * dense.dtype().width()
        + if dense.dtype().is_string() { text(dense.strings().offsets) } else { 0 }
}

/// Refuses rows that don't match one for one. `what` completes "cannot ...".
pub fn require_same_lengths(a: &Ragged, b: &Ragged, what: &str) -> Result<()> {
    const FIX: &str = "give both the same row lengths, or make them dense with `ragged.to_tensor`";
    ensure!(a.rows() == b.rows(), "cannot {what}: one has {} rows and the other {}", a.rows(), b.rows(); "{FIX}");
    if !std::ptr::eq(a.splits(), b.splits()) {
        for (row, (a, b)) in a.lengths().zip(b.lengths()).enumerate() {
            ensure!(a == b, "cannot {what}: row {row} has length {a} in one and {b} in the other"; "{FIX}");
        }
    }
    Ok(())
}

/// An empty tensor can have more rows than memory has room for row splits. Call this before making its axes ragged.
pub fn check_room_for_splits(tensor: &Tensor) -> Result<()> {
    let shape = tensor.flat_values().shape();
    let Some(empty) = shape.iter().position(|&size| size == 0) else { return Ok(()) };
    let rows: f64 = shape[..empty].iter().map(|&size| size as f64).product();
    check_tensor_bytes(format_args!("listing the rows of {}", tensor.spec()), rows * size_of::<Run>() as f64)
}
