//! Records as Arrow's batches. Nothing is nullable, and each axis is a list.

use std::sync::Arc;

use arrow_array::make_array;
use arrow_array::{
    ArrayRef, BinaryArray, BooleanArray, FixedSizeListArray, ListArray, RecordBatch, StringArray, StructArray,
};
use arrow_buffer::{Buffer, OffsetBuffer};
use arrow_data::ArrayData;
use arrow_schema::ArrowError;
use bytes::Bytes;

use super::values::NUMBERS;
use crate::error::{Result, bail, ensure, fault};
use crate::formats::encoder::require_records;
use crate::formats::nesting::Nesting;
use crate::tensor::{Column, DType, Dense, DenseBuilder, Dim, Tensor, TensorSpec, Tree};
use crate::wording::excerpt;

/// About how much memory a batch takes while it is gathered.
const BATCH_BYTES: usize = if cfg!(test) { 64 << 10 } else { 16 << 20 };

#[derive(Clone)]
struct Field {
    dtype: DType,
    dims: Vec<Dim>,
    /// Whether strings are declared as UTF-8. The first batch decides.
    is_text: bool,
}

/// Gathers elements into batches of one schema.
pub struct Batches {
    /// As errors name it.
    format: &'static str,
    fields: Tree<Field>,
    /// The leaves of the next batch, and its size.
    pending: Vec<Pending>,
    bytes: usize,
    has_schema: bool,
}

impl Batches {
    pub fn new(format: &'static str, spec: &Tree<TensorSpec>) -> Result<Batches> {
        fn has_empty_record<T>(tree: &Tree<T>) -> bool {
            !matches!(tree, Tree::Leaf(_))
                && (tree.children().is_empty() || tree.children().iter().any(has_empty_record))
        }
        require_records(format, spec)?;
        ensure!(!has_empty_record(spec), "{format} cannot hold a record with no fields"; "leave it out of {spec}");
        let fields = spec.try_map_named(|spec| {
            ensure!(spec.dtype != DType::BFloat16, "{format} has no bfloat16"; "`cast` it to float32, which keeps every value");
            Ok(Field { dtype: spec.dtype, dims: spec.shape.dims()?.to_vec(), is_text: true })
        })?;
        let pending = fields.leaves().into_iter().map(|field| Pending::new(field, 0)).collect();
        Ok(Batches { format, fields, pending, bytes: 0, has_schema: false })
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
        let mut binaries = values.iter().map(first_binary);
        self.fields = self.fields.try_map_named(|field| match binaries.next().flatten() {
            Some(binary) if field.is_text && self.has_schema => bail!(
                "{} is not UTF-8, but its column began as text", excerpt(binary, 40);
                "write `.tfrecord`, or use `io.encode_base64`"
            ),
            binary => Ok(Field { is_text: field.is_text && binary.is_none(), ..field.clone() }),
        })?;
        (self.bytes, self.has_schema) = (0, true);
        let mut leaves = leaves.into_iter();
        let arrays = self.fields.try_map(|field| array(field, leaves.next().expect("a leaf for each field")));
        let batch = arrays.and_then(|arrays| record(&arrays));
        let batch = batch.map_err(
            |cause| fault!("cannot encode {}: {cause}", self.format; "write smaller elements, or another format"),
        )?;
        Ok((batch.into(), values))
    }
}

fn first_binary(values: &Dense) -> Option<&[u8]> {
    (values.dtype() == DType::String).then(|| values.strings().iter().find(|string| str::from_utf8(string).is_err()))?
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
                self.push_slices(&row, 1);
            }),
        }
    }

    /// Adds each slice of `tensor` as a list at `axis`, or as a value.
    fn push_slices(&mut self, tensor: &Tensor, axis: usize) {
        if let Some(ragged) = tensor.as_ragged() {
            ragged.lengths().for_each(|length| self.nesting.push(axis, length));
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

fn record(arrays: &Tree<ArrayRef>) -> Result<StructArray, ArrowError> {
    let Tree::Record(names, children) = arrays else { unreachable!("the spec has only records") };
    let child = |child: &Tree<ArrayRef>| match child {
        Tree::Leaf(array) => Ok(array.clone()),
        _ => Ok(Arc::new(record(child)?) as ArrayRef),
    };
    let arrays = children.iter().map(child).collect::<Result<Vec<_>, ArrowError>>()?;
    let fields = names.iter().zip(&arrays).map(|(name, array)| declared(name, array));
    StructArray::try_new(fields.collect(), arrays, None)
}

fn declared(name: &str, array: &ArrayRef) -> arrow_schema::FieldRef {
    Arc::new(arrow_schema::Field::new(name, array.data_type().clone(), false))
}

fn array(field: &Field, (nesting, values): (Nesting, Dense)) -> Result<ArrayRef, ArrowError> {
    let mut array = scalars(field, &values)?;
    for (splits, size) in nesting.splits.iter().zip(&field.dims).rev() {
        let item = declared("element", &array);
        array = match size.and_then(|size| i32::try_from(size).ok()) {
            Some(size @ 1..) => Arc::new(FixedSizeListArray::try_new(item, size, array, None)?),
            _ => Arc::new(ListArray::try_new(item, offsets(splits.iter().map(|&end| end as usize))?, array, None)?),
        };
    }
    Ok(array)
}

fn scalars(field: &Field, values: &Dense) -> Result<ArrayRef, ArrowError> {
    let bytes = || match values.bytes() {
        // These would not be aligned.
        [] => Buffer::default(),
        _ => Buffer::from(Bytes::from_owner(values.buffer())),
    };
    if let Some((_, data_type)) = NUMBERS.into_iter().find(|(dtype, _)| *dtype == field.dtype) {
        return Ok(make_array(ArrayData::try_new(data_type, values.size(), None, 0, vec![bytes()], vec![])?));
    }
    if field.dtype == DType::Bool {
        return Ok(Arc::new(BooleanArray::new(values.bytes().iter().map(|&byte| byte != 0).collect(), None)));
    }
    let ends = offsets(values.strings().offsets.iter().copied())?;
    Ok(match field.is_text {
        true => Arc::new(StringArray::try_new(ends, bytes(), None)?),
        false => Arc::new(BinaryArray::try_new(ends, bytes(), None)?),
    })
}

fn offsets(ends: impl Iterator<Item = usize>) -> Result<OffsetBuffer<i32>, ArrowError> {
    let ends = ends.map(|end| i32::try_from(end).map_err(|_| ArrowError::OffsetOverflowError(end)));
    Ok(OffsetBuffer::new(ends.collect::<Result<Vec<_>, _>>()?.into()))
}
