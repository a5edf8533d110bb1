//! Gathered leaves as Arrow's nested arrays. Each axis is a list, and everything is nullable, as Arrow's own writers
//! have it.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::{
    Array, ArrayRef, BinaryArray, BooleanArray, FixedSizeListArray, ListArray, MapArray, RecordBatch, StringArray,
    StructArray, make_array,
};
use arrow_buffer::{BooleanBuffer, Buffer, NullBuffer, OffsetBuffer};
use arrow_data::ArrayData;
use arrow_schema::extension::{EXTENSION_TYPE_METADATA_KEY, EXTENSION_TYPE_NAME_KEY};
use arrow_schema::{ArrowError, Field, FieldRef};
use bytes::Bytes;

use super::values::{JSON, fixed_width_type};
use crate::error::{Result, bail, fault};
use crate::formats::nesting::Nesting;
use crate::formats::objects::uneven_objects;
use crate::tensor::missing::{Level, NO_KEY};
use crate::tensor::{DType, Dense, Dim, Form, Names, Tree};
use crate::wording::excerpt;

/// All the values of one leaf of a batch.
pub struct Leaf {
    dims: Vec<Dim>,
    nesting: Nesting,
    values: Dense,
}

impl Leaf {
    pub fn new(dims: Vec<Dim>, nesting: Nesting, values: Dense) -> Result<Leaf> {
        // What lies under a missing value must be valid too.
        let values = match values.dtype().is_string() && values.levels().is_some() {
            true => values.zero_filled().with_levels_of(&values),
            false => values,
        };
        if values.dtype() == DType::String
            && let Some(invalid) = values.first_non_utf8()
        {
            bail!("the text {} is not UTF-8", excerpt(invalid, 40); "write it as binary data, with `cast(x, bytes)`");
        }
        Ok(Leaf { dims, nesting, values })
    }
}

/// An array, with what its parent needs to know.
struct Built {
    array: ArrayRef,
    /// Those of its items, as far as the last missing one at least.
    levels: Vec<Level>,
    is_json: bool,
}

impl Built {
    fn field(&self, name: &str) -> FieldRef {
        let field = Field::new(name, self.array.data_type().clone(), true);
        let extension = [(EXTENSION_TYPE_NAME_KEY, JSON), (EXTENSION_TYPE_METADATA_KEY, "")];
        let extension = extension.map(|(key, value)| (key.to_owned(), value.to_owned()));
        Arc::new(if self.is_json { field.with_metadata(std::collections::HashMap::from(extension)) } else { field })
    }

    fn level(&self, item: usize) -> Level {
        self.levels.get(item).map_or(0, |level| level & !NO_KEY)
    }
}

/// Why an array couldn't be made.
enum Failure {
    Arrow(ArrowError),
    UnevenObjects(Names),
}

impl From<ArrowError> for Failure {
    fn from(cause: ArrowError) -> Failure {
        Failure::Arrow(cause)
    }
}

/// `leaves` is a record of leaves and of more records, none of them empty. Errors name the `format`.
pub fn batch(leaves: &Tree<Leaf>, format: &str) -> Result<RecordBatch> {
    match object(leaves, 0, false) {
        Ok(built) => Ok(built.array.as_struct().into()),
        Err(Failure::UnevenObjects(names)) => Err(uneven_objects(&names)),
        Err(Failure::Arrow(cause)) => {
            Err(fault!("cannot encode {format}: {cause}"; "write smaller elements, or another format"))
        }
    }
}

/// The array of what `tree` holds inside the lists before `axis`.
fn array(tree: &Tree<Leaf>, axis: usize) -> Result<Built, Failure> {
    let first = tree.first_leaf().expect("no record is empty");
    let Tree::Record(names, _) = tree else {
        return (axis..first.dims.len()).try_rfold(scalars(&first.values)?, |items, axis| list(first, axis, items));
    };
    let inner = axis + names.form.lists(first.dims.len() - axis);
    let has_our_lists = |leaf: &&Leaf| leaf.nesting.splits.get(axis..inner) == first.nesting.splits.get(axis..inner);
    if !tree.leaves().iter().all(has_our_lists) {
        return Err(Failure::UnevenObjects(names.clone()));
    }
    let objects = object(tree, inner, true)?;
    if matches!(names.form, Form::Map { .. }) && inner > axis {
        let maps = map(first, inner - 1, objects.array.as_struct())?;
        return (axis..inner - 1).try_rfold(maps, |items, axis| list(first, axis, items));
    }
    (axis..inner).try_rfold(objects, |items, axis| list(first, axis, items))
}

fn object(record: &Tree<Leaf>, axis: usize, may_be_missing: bool) -> Result<Built, Failure> {
    let Tree::Record(names, children) = record else { unreachable!("the spec has only records") };
    let children = children.iter().map(|child| array(child, axis)).collect::<Result<Vec<_>, _>>()?;
    // An object is missing if all its fields say so.
    let known = children.iter().map(|child| child.levels.len()).min().filter(|_| may_be_missing).unwrap_or(0);
    let level = |item| children.iter().map(|child| child.level(item)).min().unwrap_or(0).saturating_sub(1);
    let levels: Vec<_> = (0..known).map(level).collect();
    let fields = names.iter().zip(&children).map(|(name, child)| child.field(name)).collect();
    let nulls = nulls(&levels, children[0].array.len());
    let array = StructArray::try_new(fields, children.into_iter().map(|child| child.array).collect(), nulls)?;
    Ok(Built { array: Arc::new(array), levels, is_json: false })
}

fn list(leaf: &Leaf, axis: usize, items: Built) -> Result<Built, Failure> {
    let splits = &leaf.nesting.splits[axis];
    let levels = leaf.nesting.levels[axis].clone();
    let item = items.field("element");
    let nulls = nulls(&levels, splits.len() - 1);
    let array: ArrayRef = match leaf.dims[axis].and_then(|size| i32::try_from(size).ok()) {
        Some(size @ 1..) => Arc::new(FixedSizeListArray::try_new(item, size, items.array, nulls)?),
        _ => Arc::new(ListArray::try_new(item, offsets(splits.iter().map(|&end| end as usize))?, items.array, nulls)?),
    };
    Ok(Built { array, levels, is_json: false })
}

fn map(leaf: &Leaf, axis: usize, entries: &StructArray) -> Result<Built, Failure> {
    let splits = &leaf.nesting.splits[axis];
    let levels = leaf.nesting.levels[axis].clone();
    let (fields, columns, _) = entries.clone().into_parts();
    let key = Arc::new(Field::clone(&fields[0]).with_nullable(false));
    let entries = StructArray::try_new([key].into_iter().chain(fields[1..].iter().cloned()).collect(), columns, None)?;
    let entry = Arc::new(Field::new("entries", entries.data_type().clone(), false));
    let ends = offsets(splits.iter().map(|&end| end as usize))?;
    let array = MapArray::try_new(entry, ends, entries, nulls(&levels, splits.len() - 1), false)?;
    Ok(Built { array: Arc::new(array), levels, is_json: false })
}

fn scalars(values: &Dense) -> Result<Built, ArrowError> {
    let levels = values.levels().unwrap_or_default().to_vec();
    let nulls = nulls(&levels, values.size());
    let bytes = |values: &Dense| match values.bytes() {
        // These would not be aligned.
        [] => Buffer::default(),
        _ => Buffer::from(Bytes::from_owner(values.buffer())),
    };
    let ends = || offsets(values.strings().offsets.iter().copied());
    let array: ArrayRef = match (values.dtype(), fixed_width_type(values.dtype())) {
        (dtype, Some(data_type)) => {
            let stored = match dtype.is_time() && data_type.primitive_width() == Some(4) {
                true => {
                    let counts = values.zero_filled().retyped(DType::Int64).settled(DType::Int32);
                    counts.map_err(|_| ArrowError::CastError(format!("a {dtype} is out of range")))?
                }
                false => values.clone(),
            };
            make_array(
                ArrayData::builder(data_type).len(values.size()).add_buffer(bytes(&stored)).nulls(nulls).build()?,
            )
        }
        (DType::Bool, _) => Arc::new(BooleanArray::new(values.bytes().iter().map(|&byte| byte != 0).collect(), nulls)),
        (DType::Bytes, _) => Arc::new(BinaryArray::try_new(ends()?, bytes(values), nulls)?),
        _ => Arc::new(StringArray::try_new(ends()?, bytes(values), nulls)?),
    };
    Ok(Built { array, levels, is_json: values.dtype() == DType::Json })
}

fn nulls(levels: &[Level], count: usize) -> Option<NullBuffer> {
    let is_valid = |item: usize| levels.get(item).is_none_or(|&level| level == 0);
    levels.iter().any(|&level| level != 0).then(|| BooleanBuffer::collect_bool(count, is_valid).into())
}

fn offsets(ends: impl Iterator<Item = usize>) -> Result<OffsetBuffer<i32>, ArrowError> {
    let ends = ends.map(|end| i32::try_from(end).map_err(|_| ArrowError::OffsetOverflowError(end)));
    Ok(OffsetBuffer::new(ends.collect::<Result<Vec<_>, _>>()?.into()))
}
