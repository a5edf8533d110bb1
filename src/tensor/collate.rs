//! Turns the rows of a column into batches, and back.

use std::ops::Range;

use super::{Column, Dense, Dims, Kind, Ragged, Sparse, Tensor, TensorSpec};
use crate::error::{Result, bail, ensure, fault};

impl Column {
    /// Each `size` rows as one batch; `size` must divide their number. Errors count rows from `first`.
    pub fn batches(&self, size: usize, first: u64) -> Result<Column> {
        match self {
            Column::Stacked(dense) => Ok(Column::Stacked(dense.with_leading(1, &[self.rows() / size, size]))),
            Column::Constant(Tensor::Dense(dense), rows) if dense.size() <= 1 => {
                let batch = dense.broadcast_to(&[size].iter().chain(dense.shape()).copied().collect::<Dims>());
                Ok(Column::Constant(batch.into(), rows / size))
            }
            Column::Sparse(rows) => self.each_batch(size, |batch| Ok(rows.stack(batch).into())),
            _ => self.each_batch(size, |batch| self.slice(batch.clone()).stack(first + batch.start as u64)),
        }
    }

    /// A column of what `collate` makes of each `size` rows.
    pub fn each_batch(&self, size: usize, collate: impl FnMut(Range<usize>) -> Result<Tensor>) -> Result<Column> {
        let batches = (0..self.rows()).step_by(size).map(|start| start..start + size);
        Ok(Column::Each(batches.map(collate).collect::<Result<_>>()?))
    }

    /// All the rows, at least one, along a new first axis. Sparse rows take the largest shape.
    pub fn stack(&self, first: u64) -> Result<Tensor> {
        if let Column::Jagged(ragged) = self
            && ragged.values().as_ragged().is_some()
        {
            return Ok(ragged.clone().into());
        }
        let rows: Vec<_> = self.iter().collect();
        let spec = rows[0].spec();
        let fits = |other: &TensorSpec| match spec.kind {
            Kind::Dense => *other == spec,
            Kind::Sparse => (other.kind, other.dtype, other.shape.rank()) == (spec.kind, spec.dtype, spec.shape.rank()),
            Kind::Ragged(_) => other.kind == spec.kind && other.row() == spec.row(),
        };
        if let Some((other, number)) = rows.iter().map(Tensor::spec).zip(first..).find(|(other, _)| !fits(other)) {
            let label = format!("element {first} is {spec}, element {number} is {other}");
            let error = match other.with_shape(spec.shape.clone()) == spec && other.shape.rank() == spec.shape.rank() {
                true => fault!(
                    "cannot batch elements of different shapes";
                    "use `padded_batch({0})` to pad them, or `ragged_batch({0})` to keep their lengths", rows.len()
                ),
                false => {
                    fault!("cannot batch elements of different dtypes or ranks"; "make them alike in a `map` first")
                }
            };
            return Err(error.with_label(label));
        }
        let batched = spec.batched(Some(rows.len()));
        batched.check_limits()?;
        Ok(match spec.kind {
            Kind::Dense => {
                Dense::join(rows.iter().map(Tensor::flat_values), &batched.shape.known().unwrap_or_default()).into()
            }
            Kind::Ragged(_) => Ragged::from_rows(&rows.iter().collect::<Vec<_>>()).into(),
            Kind::Sparse => stack_sparse(&rows).into(),
        })
    }

    /// The slices of all the rows, in order, and how many each row has.
    pub fn unbatched(&self) -> Result<(Column, Vec<usize>)> {
        if let Some(ragged) = self.jagged() {
            return Ok((Column::slices(ragged.values()), ragged.lengths().collect()));
        }
        let mut parts = Vec::with_capacity(self.rows());
        for row in self.iter() {
            let spec = row.spec();
            ensure!(spec.shape.rank() != Some(0), "cannot unbatch the scalar {spec}"; "`unbatch` needs a first axis");
            if spec.kind == Kind::Sparse {
                crate::limits::check_tensor_bytes(format_args!("slicing {spec}"), 8.0 * row.rows() as f64)?;
            }
            parts.push(Column::slices(&row));
        }
        let lengths = parts.iter().map(Column::rows).collect();
        Ok((Column::concat(&parts.iter().collect::<Vec<_>>()), lengths))
    }
}

fn stack_sparse(rows: &[Tensor]) -> Sparse {
    let rows: Vec<_> = rows.iter().filter_map(Tensor::as_sparse).map(Sparse::reordered).collect();
    let largest = (0..rows[0].shape().len()).map(|axis| rows.iter().map(|row| row.shape()[axis]).max().unwrap_or(0));
    let shape: Dims = [rows.len()].into_iter().chain(largest).collect();
    let entries = rows.iter().map(Sparse::entries).sum();
    let mut indices = Vec::with_capacity(entries * shape.len());
    for (row, number) in rows.iter().zip(0..) {
        row.positions().for_each(|position| indices.extend([number].iter().chain(position)));
    }
    let values = Dense::join(rows.iter().map(Sparse::values), &[entries]);
    Sparse::new(Dense::new::<i64>(&[entries, shape.len()], indices), values, &shape, true)
}

impl TensorSpec {
    /// A tensor of this spec's batches with no rows. An unknown size is 0.
    pub fn empty_batch(&self) -> Result<Tensor> {
        let Ok(dims) = self.shape.dims() else {
            bail!("cannot make an empty batch of {self}"; "state the rank with `ensure_shape`")
        };
        let shape =
            |skip: usize| -> Dims { [0].into_iter().chain(dims[skip..].iter().map(|dim| dim.unwrap_or(0))).collect() };
        let values = |skip: usize| Dense::zeros(self.dtype, &shape(skip));
        Ok(match self.kind {
            Kind::Dense => values(0).into(),
            Kind::Sparse => {
                Sparse::new(Dense::new::<i64>(&[0, dims.len() + 1], vec![]), values(dims.len()), &shape(0), true).into()
            }
            Kind::Ragged(rank) => {
                (0..=rank).fold(values(rank + 1).into(), |inner: Tensor, _| Ragged::from_lengths([], inner).into())
            }
        })
    }
}
