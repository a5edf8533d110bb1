//! A column: one tensor for each of many elements, stored together.

use std::cell::Cell;
use std::ops::Range;
use std::sync::Arc;

use super::{DType, Dense, Dims, Ragged, Run, Shape, SparseRows, Tensor, TensorSpec};
use crate::error::Result;

/// Tensors this large are worth an allocation each, and not worth copying into one.
const LARGE_ROW_BYTES: usize = 32 << 10;

/// Which form a column takes can't be observed: each gives the same rows.
#[derive(Clone, Debug)]
pub enum Column {
    /// Dense tensors of one shape, along a new first axis.
    Stacked(Dense),
    /// The rows of a ragged tensor: dense tensors that differ in their first size, or ragged ones.
    Jagged(Ragged),
    Sparse(Arc<SparseRows>),
    /// One tensor, so many times.
    Constant(Tensor, usize),
    /// Anything else, and large tensors.
    Each(Arc<[Tensor]>),
}

impl Column {
    /// The slices of `tensor` along its first axis. They share its values.
    pub fn slices(tensor: &Tensor) -> Column {
        match tensor {
            Tensor::Dense(dense) => Column::Stacked(dense.clone()),
            Tensor::Ragged(ragged) => Column::Jagged(Ragged::clone(ragged)),
            Tensor::Sparse(sparse) => SparseRows::slices(&sparse.reordered(), 0..sparse.shape()[0]).into(),
        }
    }

    /// Stands in for a column that nothing will read. It costs nothing to copy or batch.
    pub fn unread(rows: usize) -> Column {
        Column::Constant(Dense::zeros(DType::Bool, &[0]).into(), rows)
    }

    /// Stores `rows` in the most compact form that holds them.
    pub fn from_rows(rows: Vec<Tensor>) -> Column {
        if let [Tensor::Dense(only)] = &rows[..]
            && only.list_level() == 0
        {
            return Column::Stacked(only.with_leading(0, &[1]));
        }
        let bytes: usize = rows.iter().map(Tensor::byte_size).sum();
        let packed = if rows.len() > 1 && bytes / rows.len() < LARGE_ROW_BYTES { Column::pack(&rows) } else { None };
        packed.unwrap_or_else(|| Column::Each(rows.into()))
    }

    fn pack(rows: &[Tensor]) -> Option<Column> {
        let all = |alike: &dyn Fn(&Tensor) -> bool| rows.iter().all(|row| row.dtype() == rows[0].dtype() && alike(row));
        let jagged = || Column::Jagged(Ragged::from_rows(&rows.iter().collect::<Vec<_>>()));
        let flat = || rows.iter().map(Tensor::flat_values);
        match &rows[0] {
            Tensor::Dense(first)
                if all(&|row| {
                    row.list_level() == 0 && row.as_dense().is_some_and(|row| row.shape() == first.shape())
                }) =>
            {
                let shape: Dims = [rows.len()].iter().chain(first.shape()).copied().collect();
                Some(Column::Stacked(Dense::join(flat(), &shape)))
            }
            Tensor::Dense(first) => {
                let inner = first.shape().get(1..)?;
                all(&|row| row.as_dense().is_some_and(|row| row.shape().get(1..) == Some(inner))).then(jagged)
            }
            Tensor::Ragged(first) => {
                let inner = first.spec().row();
                all(&|row| row.as_ragged().is_some_and(|row| row.spec().row() == inner)).then(jagged)
            }
            Tensor::Sparse(first) => {
                let indices = rows.iter().map(|row| match row {
                    Tensor::Sparse(row) if row.is_ordered() && row.spec() == first.spec() => Some(row.indices()),
                    _ => None,
                });
                let (indices, entries) = (indices.collect::<Option<Vec<_>>>()?, flat().map(Dense::size).sum());
                let values = Ragged::from_lengths(flat().map(Dense::size), Dense::join(flat(), &[entries]));
                let (splits, values) = (values.splits_tensor().clone(), values.values().flat_values().clone());
                let indices = Dense::join(indices, &[entries, first.shape().len()]);
                Some(SparseRows::new(splits, indices, values, first.shape()).into())
            }
        }
    }

    pub fn rows(&self) -> usize {
        match self {
            Column::Stacked(dense) => dense.shape()[0],
            Column::Jagged(ragged) => ragged.rows(),
            Column::Sparse(sparse) => sparse.rows(),
            Column::Constant(_, rows) => *rows,
            Column::Each(rows) => rows.len(),
        }
    }

    pub fn row(&self, row: usize) -> Tensor {
        match self {
            Column::Stacked(dense) => dense.row(row).into(),
            Column::Jagged(ragged) => ragged.row(row),
            Column::Sparse(sparse) => sparse.row(row).into(),
            Column::Constant(tensor, _) => tensor.clone(),
            Column::Each(rows) => rows[row].clone(),
        }
    }

    pub fn iter(&self) -> impl ExactSizeIterator<Item = Tensor> {
        (0..self.rows()).map(|row| self.row(row))
    }

    /// A spec that every row has, if there is one.
    pub fn row_spec(&self) -> Option<TensorSpec> {
        match self {
            Column::Stacked(dense) => Some(TensorSpec::dense(dense.dtype(), Shape::of(&dense.shape()[1..]))),
            Column::Jagged(ragged) => Some(ragged.spec().row()),
            Column::Sparse(sparse) => Some(sparse.stack(0..0).spec().row()),
            Column::Constant(tensor, _) => Some(tensor.spec()),
            Column::Each(rows) => rows.iter().try_fold(rows.first()?.spec(), |spec, row| {
                spec.join(&row.spec()).ok().filter(|_| spec.dtype == row.dtype())
            }),
        }
    }

    /// The dtype that every row has, if there is one.
    pub fn dtype(&self) -> Option<DType> {
        match self {
            Column::Stacked(dense) => Some(dense.dtype()),
            Column::Jagged(ragged) => Some(ragged.values().dtype()),
            Column::Sparse(sparse) => Some(sparse.values().values().dtype()),
            Column::Constant(tensor, _) => Some(tensor.dtype()),
            Column::Each(rows) => {
                rows.first().map(Tensor::dtype).filter(|&dtype| rows.iter().all(|row| row.dtype() == dtype))
            }
        }
    }

    pub fn byte_size(&self) -> usize {
        match self {
            Column::Stacked(dense) => dense.byte_size(),
            Column::Jagged(ragged) => ragged.byte_size(),
            Column::Sparse(sparse) => sparse.byte_size(),
            Column::Constant(tensor, rows) => tensor.byte_size().saturating_mul(*rows),
            Column::Each(rows) => rows.iter().map(Tensor::byte_size).sum(),
        }
    }

    /// The rows along a new first axis, if they are dense, of one shape, and cheap to have so.
    pub fn stacked(&self) -> Option<Dense> {
        match self {
            Column::Stacked(dense) => Some(dense.clone()),
            Column::Constant(Tensor::Dense(dense), rows)
                if dense.byte_size() < LARGE_ROW_BYTES && dense.list_level() == 0 =>
            {
                Some(dense.broadcast_to(&[*rows].iter().chain(dense.shape()).copied().collect::<Dims>()))
            }
            _ => None,
        }
    }

    /// The rows as those of a ragged tensor, if they are cheap to have so.
    pub fn jagged(&self) -> Option<Ragged> {
        match self {
            Column::Jagged(ragged) => Some(ragged.clone()),
            _ => self.stacked().filter(|dense| dense.rank() >= 2).map(|dense| Ragged::from_dense(&dense)),
        }
    }

    /// The same rows with `change` applied to their stored values, however those are grouped.
    pub fn map_values(&self, change: impl Fn(&Dense) -> Dense) -> Column {
        let of_tensor = |tensor: &Tensor| tensor.with_flat_values(change(tensor.flat_values()));
        match self {
            Column::Stacked(dense) => Column::Stacked(change(dense)),
            Column::Jagged(ragged) => Column::Jagged(ragged.with_values(of_tensor(ragged.values()))),
            Column::Sparse(sparse) => sparse.with_values(change(sparse.values().values().flat_values())).into(),
            Column::Constant(tensor, rows) => Column::Constant(of_tensor(tensor), *rows),
            Column::Each(rows) => Column::Each(rows.iter().map(of_tensor).collect()),
        }
    }

    /// Like [`Self::map_values`], for a change that may fail.
    pub fn try_map_values(&self, change: impl Fn(&Dense) -> Result<Dense>) -> Result<Column> {
        let failure = Cell::new(None);
        let changed = self.map_values(|values| {
            change(values).unwrap_or_else(|error| {
                failure.set(failure.take().or(Some(error)));
                values.clone()
            })
        });
        failure.into_inner().map_or(Ok(changed), Err)
    }

    /// The stored values of all the rows, in as few tensors as they are held in.
    pub fn flat_values(&self) -> Vec<Dense> {
        match self {
            Column::Jagged(ragged) => vec![ragged.values().flat_values().clone()],
            Column::Sparse(rows) => vec![rows.values().values().flat_values().clone()],
            _ if let Some(stacked) = self.stacked() => vec![stacked],
            _ => self.iter().map(|row| row.flat_values().clone()).collect(),
        }
    }

    /// Those values as one vector. There must be a row, and all must have one dtype.
    pub fn all_values(&self) -> Dense {
        let mut parts = self.flat_values();
        let size = parts.iter().map(Dense::size).sum();
        if parts.len() == 1 { parts.swap_remove(0).reshaped(&[size]) } else { Dense::join(&parts, &[size]) }
    }

    /// The same rows, with the values of `vector` in place of [`Self::all_values`].
    pub fn with_all_values(&self, vector: &Dense) -> Column {
        let done = Cell::new(0);
        let next = |old: &Dense| vector.view(done.replace(done.get() + old.size()), old.shape());
        match self {
            Column::Constant(_, 2..) => {
                self.stacked().map_or_else(|| Column::Each(self.iter().collect()), Column::Stacked).map_values(next)
            }
            _ => self.map_values(next),
        }
    }

    /// Some consecutive rows, sharing their values.
    pub fn slice(&self, rows: Range<usize>) -> Column {
        match self {
            _ if rows.len() == self.rows() => self.clone(),
            Column::Stacked(dense) => Column::Stacked(dense.slice(rows)),
            Column::Jagged(ragged) => Column::Jagged(ragged.slice(rows)),
            Column::Sparse(sparse) => sparse.slice(rows).into(),
            Column::Constant(tensor, _) => Column::Constant(tensor.clone(), rows.len()),
            Column::Each(all) => Column::Each(all[rows].into()),
        }
    }

    pub fn take(&self, rows: &[usize]) -> Column {
        match self {
            Column::Stacked(dense) => Column::Stacked(dense.take(rows)),
            Column::Constant(tensor, _) => Column::Constant(tensor.clone(), rows.len()),
            _ => Column::gather(
                &[self],
                &rows.iter().map(|&row| Run { source: 0, rows: row..row + 1 }).collect::<Vec<_>>(),
            ),
        }
    }

    /// The rows of all the parts, in order. There must be a first.
    pub fn concat(parts: &[&Column]) -> Column {
        let whole = parts.iter().enumerate().map(|(source, part)| Run { source, rows: 0..part.rows() });
        if let [only] = parts { Column::clone(only) } else { Column::gather(parts, &whole.collect::<Vec<_>>()) }
    }

    /// Copies runs of rows from any columns. There must be a first.
    pub fn gather<'a>(sources: &[&'a Column], runs: &[Run]) -> Column {
        let stack = |column: &&'a Column| match (*column, sources[0]) {
            (Column::Stacked(own), Column::Stacked(first))
                if (own.dtype(), &own.shape()[1..]) == (first.dtype(), &first.shape()[1..]) =>
            {
                Some(own)
            }
            _ => None,
        };
        // The usual case, which a wide record meets for every column, needs no specs.
        if let Some(stacks) = sources.iter().map(stack).collect::<Option<Vec<_>>>() {
            return Column::Stacked(Dense::gather(&stacks, runs));
        }
        if let Column::Constant(first, _) = sources[0]
            && first.byte_size() < LARGE_ROW_BYTES
            && sources.iter().all(|column| matches!(column, Column::Constant(own, _) if own == first))
        {
            return Column::Constant(first.clone(), runs.iter().map(|run| run.rows.len()).sum());
        }
        let specs: Option<Vec<_>> = sources.iter().map(|column| column.compact_row_spec()).collect();
        let alike = |key: fn(&TensorSpec) -> TensorSpec| {
            specs.as_ref().is_some_and(|specs| {
                specs.iter().all(|spec| spec.shape.rank() == specs[0].shape.rank() && key(spec) == key(&specs[0]))
            })
        };
        if alike(TensorSpec::clone)
            && let Some(stacks) = sources.iter().map(|column| column.stacked()).collect::<Option<Vec<_>>>()
        {
            return Column::Stacked(Dense::gather(&stacks.iter().collect::<Vec<_>>(), runs));
        }
        if alike(|spec| spec.batched(None).with_shape(spec.row().shape))
            && let Some(ragged) = sources.iter().map(|column| column.jagged()).collect::<Option<Vec<_>>>()
        {
            return Column::Jagged(Ragged::gather(&ragged.iter().collect::<Vec<_>>(), runs));
        }
        let sparse = sources.iter().map(|column| match (column, sources[0]) {
            (Column::Sparse(sparse), Column::Sparse(first)) if sparse.is_like(first) => Some(&**sparse),
            _ => None,
        });
        if let Some(sparse) = sparse.collect::<Option<Vec<_>>>() {
            return SparseRows::gather(&sparse, runs).into();
        }
        Column::from_rows(
            runs.iter().flat_map(|run| run.rows.clone().map(|row| sources[run.source].row(row))).collect(),
        )
    }

    fn compact_row_spec(&self) -> Option<TensorSpec> {
        if matches!(self, Column::Each(_) | Column::Sparse(_)) { None } else { self.row_spec() }
    }
}

impl From<SparseRows> for Column {
    fn from(rows: SparseRows) -> Column {
        Column::Sparse(Arc::new(rows))
    }
}
