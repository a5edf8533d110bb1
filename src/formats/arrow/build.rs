//! Gathers records into Arrow's batches.

use arrow_array::RecordBatch;

use super::arrays::{Leaf, batch};
use crate::error::{Result, ensure};
use crate::formats::encoder::require_records;
use crate::formats::nesting::Nesting;
use crate::tensor::{Column, DType, Dense, DenseBuilder, Dim, Tensor, TensorSpec, Tree};

/// About how much memory a batch takes while it is gathered.
const BATCH_BYTES: usize = if cfg!(test) { 64 << 10 } else { 16 << 20 };

#[derive(Clone)]
struct Field {
    dtype: DType,
    stored_as: DType,
    dims: Vec<Dim>,
}

/// Gathers elements into batches of one schema.
pub struct Batches {
    /// As errors name it.
    format: &'static str,
    fields: Tree<Field>,
    /// The leaves of the next batch, and its size.
    pending: Vec<Pending>,
    bytes: usize,
}

impl Batches {
    /// `stored_as` gives the dtype that the format has for each of ours.
    pub fn new(format: &'static str, spec: &Tree<TensorSpec>, stored_as: fn(DType) -> DType) -> Result<Batches> {
        fn has_empty_record<T>(tree: &Tree<T>) -> bool {
            !matches!(tree, Tree::Leaf(_))
                && (tree.children().is_empty() || tree.children().iter().any(has_empty_record))
        }
        require_records(format, spec)?;
        ensure!(!has_empty_record(spec), "{format} cannot hold a record with no fields"; "leave it out of {spec}");
        let fields = spec.try_map_named(|spec| {
            ensure!(spec.dtype != DType::BFloat16, "{format} has no bfloat16"; "`cast` it to float32, which keeps every value");
            Ok(Field { dtype: spec.dtype, stored_as: stored_as(spec.dtype), dims: spec.shape.dims()?.to_vec() })
        })?;
        let pending = fields.leaves().into_iter().map(|field| Pending::new(field, 0)).collect();
        Ok(Batches { format, fields, pending, bytes: 0 })
    }

    pub fn push(&mut self, columns: &Tree<Column>, rows: usize) -> Result<()> {
        let mut aligned = Vec::new();
        ensure!(self.fields.align(columns, &mut aligned), "the elements differ in their fields"; "give all the same fields");
        for (pending, column) in self.pending.iter_mut().zip(aligned) {
            pending.push(column);
            self.bytes += column.byte_size() + rows;
        }
        Ok(())
    }

    pub fn is_full(&self) -> bool {
        self.bytes >= BATCH_BYTES
    }

    /// The elements since the last batch, and the values of each of their leaves.
    pub fn take(&mut self) -> Result<(RecordBatch, Vec<Dense>)> {
        // The next batch will be about as large.
        let like = |(field, last): (_, &Pending)| Pending::new(field, last.count + last.count / 8);
        let fresh = self.fields.leaves().into_iter().zip(&self.pending).map(like).collect();
        let leaves: Vec<_> = std::mem::replace(&mut self.pending, fresh).into_iter().map(Pending::finish).collect();
        let values: Vec<_> = leaves.iter().map(|(_, values)| values.clone()).collect();
        self.bytes = 0;
        let mut leaves = leaves.into_iter();
        let leaves = self.fields.try_map_named(|field| {
            let (nesting, values) = leaves.next().expect("a leaf for each field");
            Leaf::new(field.dims.clone(), nesting, values.promoted(field.stored_as)?)
        })?;
        Ok((batch(&leaves, self.format)?, values))
    }
}

/// One leaf of the rows that are not yet written.
struct Pending {
    nesting: Nesting,
    values: DenseBuilder,
    count: usize,
}

impl Pending {
    fn new(field: &Field, room: usize) -> Pending {
        Pending {
            nesting: Nesting::new(field.dims.len()),
            values: DenseBuilder::with_capacity(field.dtype, room),
            count: 0,
        }
    }

    fn push(&mut self, column: &Column) {
        match column {
            Column::Stacked(dense) => self.push_slices(&dense.clone().into(), 0),
            Column::Jagged(ragged) => self.push_slices(&ragged.clone().into(), 0),
            _ if self.nesting.splits.is_empty() => column.iter().for_each(|scalar| self.push_slices(&scalar, 0)),
            _ => column.iter().for_each(|row| {
                self.nesting.push(0, row.rows());
                self.nesting.mark_last(0, row.list_level());
                self.push_slices(&row, 1);
            }),
        }
    }

    /// Adds each slice of `tensor` as a list at `axis`, or as a value.
    fn push_slices(&mut self, tensor: &Tensor, axis: usize) {
        if let Some(ragged) = tensor.as_ragged() {
            for (row, length) in ragged.lengths().enumerate() {
                self.nesting.push(axis, length);
                self.nesting.mark_last(axis, ragged.row_level(row));
            }
            return self.push_slices(ragged.values(), axis + 1);
        }
        let dense = tensor.flat_values();
        for (inner, &length) in dense.shape().iter().enumerate().skip(1) {
            (0..dense.shape()[..inner].iter().product::<usize>())
                .for_each(|_| self.nesting.push(axis + inner - 1, length));
        }
        self.values.extend_all(dense);
        self.count += dense.size();
    }

    fn finish(self) -> (Nesting, Dense) {
        (self.nesting, self.values.finish(&[self.count]))
    }
}
