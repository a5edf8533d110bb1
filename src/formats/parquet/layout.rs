//! What each leaf of one file's rows is: its column, the lists around it, and what its values mean.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use arrow_schema::{DataType, Field, Fields};
use base64::prelude::{BASE64_STANDARD, Engine};
use parquet::arrow::ARROW_SCHEMA_META_KEY;

use super::file::ParquetFile;
use super::guard::guarded;
use crate::error::{Result, bail, fault};
use crate::formats::arrow::tensors::Lists;
use crate::formats::arrow::values::Meaning;
use crate::formats::arrow::{PANDAS_INDEX, as_items};
use crate::limits::{MAX_DEPTH, MAX_RANK};
use crate::tensor::missing::Level;
use crate::tensor::{Dim, Tree};
use crate::wording::{names, suggest};

#[derive(Clone)]
pub struct Leaf {
    pub column: usize,
    pub meaning: Meaning,
    pub lists: Lists,
    /// For a column of nulls that stands where other files have objects: how many of those are around the field.
    pub objects: Level,
}

/// The leaves of the named columns, or of all. The form of a record counts lists, and not the axes of tensors in them.
pub fn layout(file: &ParquetFile, wanted: Option<&[Arc<str>]>) -> Result<Tree<Leaf>> {
    let path = &file.path;
    let fields = file.footer.schema().fields();
    let noted = noted_fields(file).unwrap_or_default();
    let all = fields.iter().map(|field| field.name().as_str());
    let mut positions = HashMap::new();
    for (position, name) in all.clone().enumerate() {
        positions.entry(name).and_modify(|repeated| *repeated = None).or_insert(Some(position));
    }
    let mut first_leaves = vec![0];
    fields.iter().for_each(|field| first_leaves.push(first_leaves[first_leaves.len() - 1] + leaf_count(field)));
    let column = |name: &str| {
        let position = match positions.get(name) {
            Some(&Some(position)) => position,
            Some(None) => bail!("{path} has two columns named {}", names([name]); "leave them out of `columns=`"),
            None => bail!("{path} has no column {}", names([name]); "{}", suggest(name, "columns", all.clone())),
        };
        let mut walk = Walk { column: first_leaves[position] };
        let field = &fields[position];
        let leaves = walk.field(field, note_of(field, &noted, position), &[], 0).map_err(|kind| {
            fault!("the column {} of {path} holds {kind}, which tfp cannot read", names([name]); "name the others in `columns=`")
        })?;
        Ok((Arc::<str>::from(name), leaves))
    };
    let columns: Result<Vec<_>> = match wanted {
        Some(wanted) => wanted.iter().map(|name| column(name)).collect(),
        None => all.clone().filter(|name| !name.starts_with(PANDAS_INDEX)).map(column).collect(),
    };
    columns.map(Tree::record)
}

pub fn leaf_count(field: &Field) -> usize {
    match field.data_type() {
        DataType::List(item) | DataType::Map(item, _) => leaf_count(item),
        DataType::Struct(fields) => fields.iter().map(|field| leaf_count(field)).sum(),
        _ => 1,
    }
}

/// Its errors are the kind of thing that can't be read, in the plural.
struct Walk {
    /// The next leaf.
    column: usize,
}

impl Walk {
    /// `noted` is what Arrow says of `field`, and `lists` are those around it.
    fn field(&mut self, field: &Field, noted: &Field, lists: &[Dim], depth: usize) -> Result<Tree<Leaf>, String> {
        if depth == MAX_DEPTH || lists.len() > MAX_RANK {
            return Err(format!("values nested more than {MAX_DEPTH} deep, or lists more than {MAX_RANK}"));
        }
        match field.data_type() {
            DataType::List(item) | DataType::Map(item, _) => {
                let (noted_item, size) = match noted.data_type() {
                    DataType::FixedSizeList(item, size) => (item, usize::try_from(*size).ok()),
                    DataType::List(item) | DataType::LargeList(item) | DataType::Map(item, _) => (item, None),
                    _ => (item, None),
                };
                let mut leaves = self.field(item, noted_item, &[lists, &[size]].concat(), depth + 1)?;
                if let Tree::Leaf(leaf) = &mut leaves {
                    leaf.lists.take_shape_of(noted, lists.len());
                }
                Ok(as_items(leaves, field, |leaf| leaf.lists.sizes.len() - lists.len() - 1))
            }
            DataType::Struct(fields) => {
                let noted = if let DataType::Struct(noted) = noted.data_type() { noted } else { fields };
                self.record(fields, noted, lists, depth + 1)
            }
            _ => {
                let lists = Lists { sizes: lists.into(), tensor: None };
                self.column += 1;
                Ok(Tree::Leaf(Leaf { column: self.column - 1, meaning: Meaning::of(field, noted)?, lists, objects: 0 }))
            }
        }
    }

    fn record(&mut self, fields: &Fields, noted: &Fields, lists: &[Dim], depth: usize) -> Result<Tree<Leaf>, String> {
        let (mut record, mut seen) = (Vec::new(), HashSet::new());
        for (position, field) in fields.iter().enumerate() {
            if !seen.insert(field.name()) {
                return Err("structs that repeat a name".into());
            }
            record.push((field.name().as_str(), self.field(field, note_of(field, noted, position), lists, depth)?));
        }
        Ok(Tree::record(record))
    }
}

/// Arrow's writers note what Parquet has no type for, such as the size of a list or the zone of a time.
fn noted_fields(file: &ParquetFile) -> Option<Fields> {
    let notes = file.metadata().file_metadata().key_value_metadata()?;
    let encoded = notes.iter().find(|note| note.key == ARROW_SCHEMA_META_KEY)?.value.as_ref()?;
    let bytes = BASE64_STANDARD.decode(encoded).ok()?;
    guarded(|| Ok(arrow_ipc::convert::try_schema_from_ipc_buffer(&bytes)?)).ok().map(|schema| schema.fields)
}

/// What is `noted` of the `field` at `position`. A note that another program has left behind may be of other fields.
fn note_of<'a>(field: &'a Field, noted: &'a Fields, position: usize) -> &'a Field {
    noted.get(position).filter(|noted| noted.name() == field.name()).map_or(field, |noted| noted)
}
