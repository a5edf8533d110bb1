//! Records as row groups. Nothing is nullable, and each axis is a list.

use std::sync::Arc;

use half::f16;
use parquet::basic::{Compression, LogicalType, Repetition, Type as Physical};
use parquet::column::writer::ColumnWriter;
use parquet::data_type::ByteArray;
use parquet::errors::ParquetError;
use parquet::file::properties::WriterProperties;
use parquet::file::writer::SerializedFileWriter;
use parquet::schema::types::Type;

use super::arrow_schema::{self, list_field, scalar_field, struct_field};
use super::file::Levels;
use super::flatbuffer::Value;
use crate::error::{Error, Result, bail, ensure, fault};
use crate::formats::encoder::{Encoder, require_records};
use crate::formats::nesting::Nesting;
use crate::tensor::{Column, DType, Dense, DenseBuilder, Dim, Tensor, TensorSpec, Tree};
use crate::wording::excerpt;

/// About how much memory a row group takes while it is gathered.
const GROUP_BYTES: usize = 16 << 20;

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
    Ok(Box::new(Parquet { fields, pending, rows: 0, bytes: 0, writer: None }))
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
    /// None until the first row group.
    writer: Option<SerializedFileWriter<Vec<u8>>>,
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
            out.append(self.write_group()?.inner_mut());
        }
        Ok(())
    }

    fn finish(&mut self, out: &mut Vec<u8>) -> Result<()> {
        let writer = self.write_group()?;
        writer.finish().map_err(failure)?;
        writer.flush().map_err(|cause| failure(cause.into()))?;
        out.append(writer.inner_mut());
        Ok(())
    }
}

impl Parquet {
    fn write_group(&mut self) -> Result<&mut SerializedFileWriter<Vec<u8>>> {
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
        let writer = self.writer.take().map_or_else(|| begin_file(&self.fields), Ok).map_err(failure)?;
        let writer = self.writer.insert(writer);
        if self.rows > 0 {
            write_leaves(writer, leaves).map_err(failure)?;
        }
        (self.rows, self.bytes) = (0, 0);
        Ok(writer)
    }
}

fn failure(cause: ParquetError) -> Error {
    fault!("cannot encode Parquet: {cause}"; "write smaller elements, or another format")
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

fn begin_file(fields: &Tree<Field>) -> Result<SerializedFileWriter<Vec<u8>>, ParquetError> {
    let (columns, arrow) = declare_children(fields)?;
    let properties = WriterProperties::builder()
        .set_compression(Compression::SNAPPY)
        .set_key_value_metadata(Some(vec![arrow_schema::entry(arrow)]));
    let schema = Type::group_type_builder("schema").with_fields(columns).build()?;
    SerializedFileWriter::new(Vec::new(), schema.into(), properties.build().into())
}

/// The fields of a record, as Parquet and as Arrow declare them.
fn declare_children(record: &Tree<Field>) -> Result<(Vec<Arc<Type>>, Vec<Value<'_>>), ParquetError> {
    let Tree::Record(names, children) = record else { unreachable!("the spec has only records") };
    let declared = names.iter().zip(children).map(|(name, child)| match child {
        Tree::Leaf(field) => declare_tensor(name, field, &field.dims),
        _ => {
            let (fields, arrow) = declare_children(child)?;
            let group = Type::group_type_builder(name).with_repetition(Repetition::REQUIRED).with_fields(fields);
            Ok((group.build()?.into(), struct_field(name, arrow)))
        }
    });
    declared.collect()
}

fn declare_tensor<'a>(name: &'a str, field: &Field, dims: &[Dim]) -> Result<(Arc<Type>, Value<'a>), ParquetError> {
    if let [size, inner @ ..] = dims {
        let (item, arrow) = declare_tensor("element", field, inner)?;
        let items =
            Type::group_type_builder("list").with_repetition(Repetition::REPEATED).with_fields(vec![item]).build()?;
        let list = Type::group_type_builder(name)
            .with_repetition(Repetition::REQUIRED)
            .with_logical_type(Some(LogicalType::List));
        return Ok((list.with_fields(vec![items.into()]).build()?.into(), list_field(name, *size, arrow)));
    }
    let (dtype, of) =
        (field.dtype, |physical| Type::primitive_type_builder(name, physical).with_repetition(Repetition::REQUIRED));
    let scalar = match dtype {
        DType::Bool => of(Physical::BOOLEAN),
        DType::String => of(Physical::BYTE_ARRAY).with_logical_type(field.is_text.then_some(LogicalType::String)),
        DType::Float16 => {
            of(Physical::FIXED_LEN_BYTE_ARRAY).with_length(2).with_logical_type(Some(LogicalType::Float16))
        }
        DType::Float32 => of(Physical::FLOAT),
        DType::Float64 => of(Physical::DOUBLE),
        _ => of(if dtype.width() == 8 { Physical::INT64 } else { Physical::INT32 })
            .with_logical_type(Some(LogicalType::integer(8 * dtype.width() as i8, dtype.is_signed()))),
    };
    Ok((scalar.build()?.into(), scalar_field(name, dtype, field.is_text)))
}

fn write_leaves(writer: &mut SerializedFileWriter<Vec<u8>>, leaves: Vec<(Nesting, Dense)>) -> Result<(), ParquetError> {
    let mut group = writer.next_row_group()?;
    for (nesting, values) in leaves {
        let mut levels = Levels::default();
        let rows = nesting.splits.first().map_or(0, |ends| ends.len() - 1);
        (0..rows).for_each(|row| push_levels(&nesting, 0, row, 0, &mut levels));
        let mut column = group.next_column()?.expect("a column for each leaf");
        write_values(column.untyped(), &values, &levels)?;
        column.close()?;
    }
    group.close().map(drop)
}

/// Adds the levels of the list or value at `index` of `axis`, of which the first repeats at `repetition`.
fn push_levels(nesting: &Nesting, axis: usize, index: usize, repetition: i16, levels: &mut Levels) {
    let items = nesting.splits.get(axis).map_or(0..0, |ends| ends[index] as usize..ends[index + 1] as usize);
    if items.is_empty() {
        levels.definition.push(axis as i16);
        levels.repetition.push(repetition);
    }
    for item in items.clone() {
        push_levels(nesting, axis + 1, item, if item == items.start { repetition } else { axis as i16 + 1 }, levels);
    }
}

fn write_values(column: &mut ColumnWriter, values: &Dense, levels: &Levels) -> Result<usize, ParquetError> {
    let [definition, repetition] =
        [&levels.definition, &levels.repetition].map(|levels| (!levels.is_empty()).then_some(&levels[..]));
    match column {
        ColumnWriter::BoolColumnWriter(column) => column.write_batch(
            &values.bytes().iter().map(|&byte| byte != 0).collect::<Vec<_>>(),
            definition,
            repetition,
        ),
        ColumnWriter::Int32ColumnWriter(column) => {
            column.write_batch(values.cast(DType::Int32).values(), definition, repetition)
        }
        ColumnWriter::Int64ColumnWriter(column) => column.write_batch(values.values(), definition, repetition),
        ColumnWriter::FloatColumnWriter(column) => column.write_batch(values.values(), definition, repetition),
        ColumnWriter::DoubleColumnWriter(column) => column.write_batch(values.values(), definition, repetition),
        ColumnWriter::ByteArrayColumnWriter(column) => {
            let strings = values.strings();
            let all = ByteArray::from(strings.bytes);
            let each: Vec<_> = strings.offsets.windows(2).map(|ends| all.slice(ends[0], ends[1] - ends[0])).collect();
            column.write_batch(&each, definition, repetition)
        }
        ColumnWriter::FixedLenByteArrayColumnWriter(column) => {
            let all =
                ByteArray::from(values.values::<f16>().iter().flat_map(|half| half.to_le_bytes()).collect::<Vec<_>>());
            let each: Vec<_> = (0..values.size()).map(|index| all.slice(2 * index, 2).into()).collect();
            column.write_batch(&each, definition, repetition)
        }
        ColumnWriter::Int96ColumnWriter(_) => unreachable!("no dtype is declared as INT96"),
    }
}
