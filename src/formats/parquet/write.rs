//! Records as row groups. Nothing is nullable, and each axis is a list.

use std::fmt::Display;
use std::sync::Arc;

use arrow_array::make_array;
use arrow_array::{
    ArrayRef, BinaryArray, BooleanArray, FixedSizeListArray, ListArray, RecordBatch, StringArray, StructArray,
};
use arrow_buffer::{Buffer, OffsetBuffer};
use arrow_data::ArrayData;
use arrow_schema::ArrowError;
use rustc_hash::FxHashSet;

use super::groups::Groups;
use crate::error::{Error, Result, bail, ensure, fault};
use crate::formats::arrow::values::NUMBERS;
use crate::formats::encoder::{Encoder, require_records};
use crate::formats::nesting::Nesting;
use crate::tensor::{Column, DType, Dense, DenseBuilder, Dim, Tensor, TensorSpec, Tree};
use crate::wording::excerpt;

/// About how much memory a row group takes while it is gathered.
const GROUP_BYTES: usize = if cfg!(test) { 64 << 10 } else { 16 << 20 };

pub fn encoder(spec: &Tree<TensorSpec>) -> Result<Box<dyn Encoder>> {
    fn has_empty_record<T>(tree: &Tree<T>) -> bool {
        !matches!(tree, Tree::Leaf(_)) && (tree.children().is_empty() || tree.children().iter().any(has_empty_record))
    }
    require_records("Parquet", spec)?;
    ensure!(!has_empty_record(spec), "Parquet cannot hold a record with no fields"; "leave it out of {spec}");
    let fields = spec.try_map_named(|spec| {
        ensure!(spec.dtype != DType::BFloat16, "Parquet has no bfloat16"; "`cast` it to float32, which keeps every value");
        Ok(Field { dtype: spec.dtype, dims: spec.shape.dims()?.to_vec(), is_text: true })
    })?;
    let pending = fields.leaves().into_iter().map(Pending::new).collect();
    Ok(Box::new(Parquet { fields, pending, rows: 0, bytes: 0, threads: 0, writer: None }))
}

#[derive(Clone)]
struct Field {
    dtype: DType,
    dims: Vec<Dim>,
    /// Whether strings are declared as UTF-8. The first row group decides.
    is_text: bool,
}

struct Parquet {
    fields: Tree<Field>,
    /// The next row group: its leaves, rows and size.
    pending: Vec<Pending>,
    rows: usize,
    bytes: usize,
    threads: usize,
    /// None until the first row group.
    writer: Option<Groups>,
}

impl Encoder for Parquet {
    fn encode(&mut self, columns: &Tree<Column>, rows: usize, out: &mut Vec<u8>) -> Result<()> {
        let mut aligned = Vec::new();
        ensure!(self.fields.align(columns, &mut aligned), "the elements differ in their fields"; "give all the same fields");
        for (pending, column) in self.pending.iter_mut().zip(aligned) {
            pending.push(column);
            self.bytes += column.byte_size() + rows;
        }
        self.rows += rows;
        if self.bytes >= GROUP_BYTES {
            let threads = self.threads;
            self.start_group()?.gather(threads, out).map_err(failure)?;
        }
        Ok(())
    }

    fn finish(&mut self, out: &mut Vec<u8>) -> Result<()> {
        self.start_group()?.finish(out).map_err(failure)
    }

    fn use_threads(&mut self, count: usize) {
        self.threads = count;
    }
}

impl Parquet {
    fn start_group(&mut self) -> Result<&mut Groups> {
        let fresh = self.fields.leaves().into_iter().map(Pending::new).collect();
        let leaves: Vec<_> = std::mem::replace(&mut self.pending, fresh).into_iter().map(Pending::finish).collect();
        let mut values = leaves.iter().map(|(_, values)| values);
        self.fields = self.fields.try_map_named(|field| match values.next().and_then(first_binary) {
            Some(binary) if field.is_text && self.writer.is_some() => bail!(
                "{} is not UTF-8, but its column began as text", excerpt(binary, 40);
                "write `.tfrecord`, or use `io.encode_base64`"
            ),
            binary => Ok(Field { is_text: field.is_text && binary.is_none(), ..field.clone() }),
        })?;
        let repeats: Vec<_> = leaves.iter().map(|(_, values)| has_repeats(values)).collect();
        let mut leaves = leaves.into_iter();
        let arrays = self.fields.try_map(|field| array(field, leaves.next().expect("a leaf for each field")));
        let batch = RecordBatch::from(arrays.and_then(|arrays| record(&arrays)).map_err(failure)?);
        let writer = match self.writer.take() {
            Some(writer) => writer,
            None => Groups::new(&batch, &repeats).map_err(failure)?,
        };
        let writer = self.writer.insert(writer);
        writer.start(batch, self.threads > 0).map_err(failure)?;
        (self.rows, self.bytes) = (0, 0);
        Ok(writer)
    }
}

fn failure(cause: impl Display) -> Error {
    fault!("cannot encode Parquet: {cause}"; "write smaller elements, or another format")
}

/// Whether a dictionary would repay its cost, going by some of the values.
fn has_repeats(values: &Dense) -> bool {
    const SAMPLE: usize = 4096;
    let count = values.size().min(SAMPLE);
    let distinct: FxHashSet<_> = match values.dtype() {
        DType::String => values.strings().iter().take(count).collect(),
        dtype => values.bytes().chunks(dtype.width()).take(count).collect(),
    };
    distinct.len() <= count * 3 / 4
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
    fn new(field: &Field) -> Pending {
        Pending {
            nesting: Nesting::new(field.dims.len()),
            values: DenseBuilder::with_capacity(field.dtype, 0),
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
    let bytes = || Buffer::from_slice_ref(values.bytes());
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
