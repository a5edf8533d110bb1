//! Batches of dense rows that differ in shape: padded, ragged or sparse.

use std::ops::Range;

use super::handling::needs_value;
use super::{Column, DType, Dense, DenseBuilder, Dim, Dims, Kind, Ragged, Shape, Sparse, Tensor, TensorSpec};
use crate::error::{Result, bail, ensure};

/// How to pad the rows of one column.
#[derive(Clone, Default)]
pub struct Padding {
    /// The shape to reach, with the batch's largest size for each `?`; or none for a `?` on every axis.
    pub shape: Option<Vec<Dim>>,
    /// A scalar; none for zero or the empty string.
    pub value: Option<Dense>,
    /// Whether the script gave `value` for this field by name, and not for all the fields.
    pub is_named: bool,
    pub truncate: bool,
    /// Whether padding goes before the values. Truncation then drops the first ones.
    pub left: bool,
    /// If above 1, a first size that `shape` leaves open is raised to a multiple of it.
    pub multiple: usize,
}

/// A dense row, inside whatever holds its values.
struct Row<'a> {
    values: &'a Dense,
    start: usize,
    shape: Dims,
}

impl Column {
    /// Calls `use_rows` with some of the rows, without copying them; none if they aren't dense.
    fn with_dense_rows<T>(&self, rows: Range<usize>, use_rows: impl FnOnce(&[Row]) -> T) -> Option<T> {
        if let Column::Jagged(ragged) = self {
            let values = ragged.values().as_dense()?;
            let (inner, row_size) = (&values.shape()[1..], values.row_size());
            let row = |own: Range<usize>| Row {
                values,
                start: own.start * row_size,
                shape: [own.len()].into_iter().chain(inner.iter().copied()).collect(),
            };
            return Some(use_rows(&ragged.ranges().skip(rows.start).take(rows.len()).map(row).collect::<Vec<_>>()));
        }
        let tensors: Vec<_> = rows.map(|row| self.row(row)).collect();
        let rows = tensors
            .iter()
            .map(|tensor| tensor.as_dense().map(|values| Row { values, start: 0, shape: values.shape().into() }));
        Some(use_rows(&rows.collect::<Option<Vec<_>>>()?))
    }

    /// Each `size` rows padded into one batch. Sparse and ragged rows need no padding, and are batched as they are.
    pub fn padded_batches(&self, size: usize, first: u64, padding: &Padding) -> Result<Column> {
        let fits = |dense: &Dense| {
            padding.shape.as_ref().is_none_or(|shape| Shape::of(&dense.shape()[1..]).agrees_with(&shape[..].into()))
        };
        if matches!(self, Column::Stacked(dense) if fits(dense) && (padding.multiple <= 1 || dense.rank() == 1))
            || self.row(0).as_dense().is_none()
        {
            return self.batches(size, first);
        }
        self.each_batch(size, |rows| {
            let first = first + rows.start as u64;
            let padded = self.with_dense_rows(rows.clone(), |rows| pad(rows, first, padding).map(Tensor::from));
            padded.unwrap_or_else(|| self.slice(rows).stack(first))
        })
    }

    /// The first size of each row, as `padding` leaves it. A scalar counts as 1.
    pub fn lengths(&self, padding: &Padding) -> Dense {
        let most = padding.shape.as_ref().and_then(|shape| *shape.first()?).unwrap_or(usize::MAX);
        match self {
            Column::Jagged(ragged) => Dense::sizes(ragged.lengths().map(|length| length.min(most))),
            _ => Dense::sizes(
                self.iter().map(|row| if row.spec().shape.rank() == Some(0) { 1 } else { row.rows().min(most) }),
            ),
        }
    }

    /// All the sizes of each row, as `padding` leaves them. The rows have one rank.
    pub fn shapes(&self, padding: &Padding) -> Dense {
        let most = |axis: usize| padding.shape.as_ref().and_then(|shape| *shape.get(axis)?).unwrap_or(usize::MAX);
        let (rank, mut sizes) = (self.row(0).rank(), Vec::new());
        for shape in self.iter().map(|row| row.spec().shape) {
            let dims = shape.dims().unwrap_or_default();
            sizes.extend((0..rank).map(|axis| dims.get(axis).copied().flatten().unwrap_or(0).min(most(axis))));
        }
        Dense::sizes(sizes).reshaped(&[self.iter().count(), rank])
    }

    /// Each `size` rows as one tensor with `ragged_rank` ragged axes, or with all but the first if none is given.
    pub fn ragged_batches(&self, size: usize, first: u64, ragged_rank: Option<usize>) -> Result<Column> {
        let example = self.row(0).spec();
        let rank = ragged_rank.or(example.shape.rank()).unwrap_or(0);
        if rank == 0 || example.kind != Kind::Dense {
            return self.batches(size, first);
        }
        self.each_batch(size, |rows| {
            let (first, rows) = (first + rows.start as u64, self.slice(rows));
            if let Some(ragged) = rows.jagged() {
                return Ok(Tensor::from(ragged).with_ragged_rank(rank));
            }
            let rows: Vec<_> = rows.iter().collect();
            let outline = |spec: TensorSpec| (spec.kind, spec.dtype, spec.shape.dims().ok().and_then(|dims| dims.get(rank..)).map(<[_]>::to_vec));
            if let Some((row, number)) = rows.iter().zip(first..).find(|(row, _)| outline(row.spec()) != outline(example.clone())) {
                bail!("cannot batch element {number}, {}, with {example}", row.spec(); "give all one dtype and rank in a `map` first");
            }
            let rows: Vec<_> = rows.iter().map(|row| row.with_ragged_rank(rank - 1)).collect();
            Ok(Ragged::from_rows(&rows.iter().collect::<Vec<_>>()).into())
        })
    }

    /// Each `size` dense rows as one sparse tensor with an entry for every value, zeros included.
    pub fn sparse_batches(&self, size: usize, first: u64, row_shape: &[Dim]) -> Result<Column> {
        self.each_batch(size, |rows| {
            let first = first + rows.start as u64;
            if self.slice(rows.clone()).has_missing_values() {
                return Err(needs_value("a sparse tensor needs every value, but one", self.row(0).dtype()));
            }
            let batch = self.with_dense_rows(rows, |rows| {
                let shape = bounds(
                    rows,
                    first,
                    Some(row_shape),
                    false,
                    "raise `row_shape`, or write `none` there for the longest",
                )?;
                let entries = rows.iter().map(|row| row.shape.iter().product::<usize>()).sum();
                let (mut indices, mut values) = (Vec::new(), DenseBuilder::with_capacity(dtype_of(rows), entries));
                for (row, number) in rows.iter().zip(0i64..) {
                    let (count, strides) = (row.shape.iter().product(), super::row_major_strides(&row.shape));
                    values.extend(row.values, row.start..row.start + count);
                    for flat in 0..count {
                        indices.push(number);
                        indices.extend(
                            strides
                                .iter()
                                .zip(&row.shape)
                                .map(|(&stride, size)| (flat / stride as usize % size) as i64),
                        );
                    }
                }
                Ok(Sparse::new(Dense::new(&[entries, shape.len()], indices), values.finish(&[entries]), &shape, true)
                    .into())
            });
            batch.unwrap_or_else(|| bail!("`sparse_batch` needs dense elements"; "batch sparse ones with `batch`"))
        })
    }
}

/// That of the first row with values. An empty row fits any, since `[]` has no dtype of its own.
fn dtype_of(rows: &[Row]) -> DType {
    rows.iter().find(|row| !row.shape.contains(&0)).unwrap_or(&rows[0]).values.dtype()
}

/// The shape of a batch of `rows` that has the sizes of `wanted`, and the largest where it has none.
fn bounds(rows: &[Row], first: u64, wanted: Option<&[Dim]>, truncate: bool, fix: &str) -> Result<Dims> {
    let (dtype, rank) = (dtype_of(rows), wanted.map_or(rows[0].shape.len(), <[_]>::len));
    let mut shape = Dims::from_elem(0, rank);
    for (row, number) in rows.iter().zip(first..) {
        let spec = || TensorSpec::dense(row.values.dtype(), Shape::of(&row.shape));
        ensure!(
            row.shape.len() == rank && (row.values.dtype() == dtype || row.shape.contains(&0)),
            "cannot batch element {number}, {}, with {dtype} tensors of rank {rank}", spec();
            "give all one dtype and rank in a `map` first"
        );
        for (axis, &size) in row.shape.iter().enumerate() {
            let most = wanted.and_then(|wanted| wanted[axis]);
            ensure!(
                truncate || most.is_none_or(|most| size <= most),
                "element {number} is {}, which doesn't fit in {}", spec(), Shape::from(wanted.unwrap_or_default());
                "{fix}"
            );
            shape[axis] = most.unwrap_or(size.max(shape[axis]));
        }
    }
    shape.insert(0, rows.len());
    Ok(shape)
}

fn pad(rows: &[Row], first: u64, padding: &Padding) -> Result<Dense> {
    const FIX: &str = "raise `padded_shapes`, write `none` there to pad to the longest, or pass `truncate=true`";
    let (dtype, mut shape) = (dtype_of(rows), bounds(rows, first, padding.shape.as_deref(), padding.truncate, FIX)?);
    if shape.len() > 1 && padding.shape.as_ref().is_none_or(|stated| stated[0].is_none()) {
        shape[1] = shape[1].checked_next_multiple_of(padding.multiple.max(1)).unwrap_or(usize::MAX);
    }
    TensorSpec::dense(dtype, Shape::of(&shape)).check_limits()?;
    let value = match &padding.value {
        None => Dense::zeros(dtype, &[]),
        Some(value) => value.promoted(dtype)?,
    };
    let mut out = DenseBuilder::with_capacity(dtype, shape.iter().product());
    if !shape.contains(&0) {
        rows.iter()
            .for_each(|row| place(&mut out, row.values, row.start, &row.shape, &shape[1..], &value, padding.left));
    }
    Ok(out.finish(&shape))
}

/// Appends the block of shape `from` at `start` in `values`, padded or cut to shape `to`.
fn place(
    out: &mut DenseBuilder,
    values: &Dense,
    start: usize,
    from: &[usize],
    to: &[usize],
    value: &Dense,
    left: bool,
) {
    let ([length, from @ ..], [wanted, to @ ..]) = (from, to) else { return out.extend(values, start..start + 1) };
    let (kept, step) = (*length.min(wanted), from.iter().product::<usize>());
    let (gap, start) =
        ((wanted - kept) * to.iter().product::<usize>(), if left { start + (length - kept) * step } else { start });
    if left {
        out.repeat(value, gap);
    }
    match from.iter().eq(to) {
        true => out.extend(values, start..start + kept * step),
        false => (0..kept).for_each(|row| place(out, values, start + row * step, from, to, value, left)),
    }
    if !left {
        out.repeat(value, gap);
    }
}
