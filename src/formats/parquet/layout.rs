//! What each leaf of one file's rows is: its column, the lists around it, and what its values mean.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use arrow_schema::{DataType, Field, Fields};
use parquet::arrow::parquet_to_arrow_schema;

use super::file::ParquetFile;
use super::guard::guarded;
use crate::error::{Result, bail, fault};
use crate::formats::arrow::PANDAS_INDEX;
use crate::formats::arrow::values::Meaning;
use crate::limits::{MAX_DEPTH, MAX_RANK};
use crate::tensor::{Dim, Tree};
use crate::wording::{names, suggest};

#[derive(Clone)]
pub struct Leaf {
    pub column: usize,
    pub meaning: Meaning,
    /// The size of each list around it, outermost first.
    pub lists: Vec<Dim>,
    /// The shape of the tensor that its innermost list holds flat, if it does.
    pub tensor: Option<Vec<usize>>,
}

/// The leaves of the named columns, or of all.
pub fn layout(file: &ParquetFile, wanted: Option<&[Arc<str>]>) -> Result<Tree<Leaf>> {
    let (path, fields, schema) = (&file.path, file.footer.schema().fields(), file.footer.parquet_schema());
    // Arrow's writers note what Parquet has no type for, such as the size of a list.
    let noted = guarded(|| parquet_to_arrow_schema(schema, file.metadata().file_metadata().key_value_metadata()));
    let noted = noted.map_or_else(|_| fields.clone(), |noted| noted.fields);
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
        let leaves = walk.field(&fields[position], noted.get(position).unwrap_or(&fields[position]), &[], 0).map_err(|kind| {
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

fn leaf_count(field: &Field) -> usize {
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
                let leaves = self.field(item, noted_item, &[lists, &[size]].concat(), depth + 1)?;
                Ok(match leaves {
                    Tree::Leaf(leaf) => Tree::Leaf(with_noted_shape(leaf, noted, lists.len())),
                    Tree::Record(_, pair) if matches!(field.data_type(), DataType::Map(..)) => {
                        Tree::record(["key", "value"].into_iter().zip(pair))
                    }
                    record => record,
                })
            }
            DataType::Struct(fields) => {
                let noted = if let DataType::Struct(noted) = noted.data_type() { noted } else { fields };
                self.record(fields, noted, lists, depth + 1)
            }
            stored => {
                let (column, meaning) = (self.column, Meaning::of(stored, noted.data_type())?);
                self.column += 1;
                Ok(Tree::Leaf(Leaf { column, meaning, lists: lists.into(), tensor: None }))
            }
        }
    }

    fn record(&mut self, fields: &Fields, noted: &Fields, lists: &[Dim], depth: usize) -> Result<Tree<Leaf>, String> {
        let (mut record, mut seen) = (Vec::new(), HashSet::new());
        for (position, field) in fields.iter().enumerate() {
            if !seen.insert(field.name()) {
                return Err("structs that repeat a name".into());
            }
            record
                .push((field.name().as_str(), self.field(field, noted.get(position).unwrap_or(field), lists, depth)?));
        }
        Ok(Tree::record(record))
    }
}

/// `leaf` with the shape that an extension type gives the list at `axis`, if one does.
fn with_noted_shape(mut leaf: Leaf, noted: &Field, axis: usize) -> Leaf {
    let details = noted.extension_type_metadata().and_then(|text| serde_json::from_str::<serde_json::Value>(text).ok());
    let (Some(name), Some(details)) = (noted.extension_type_name(), details) else { return leaf };
    let sizes = |list: &serde_json::Value| -> Vec<Dim> {
        list.as_array().into_iter().flatten().map(|size| size.as_u64()?.try_into().ok()).collect()
    };
    if name == "arrow.fixed_shape_tensor" && sizes(&details["permutation"]).is_sorted() {
        let shape: Option<Vec<usize>> = sizes(&details["shape"]).into_iter().collect();
        let size = |shape: &Vec<usize>| shape.iter().try_fold(1usize, |size, &side| size.checked_mul(side));
        leaf.tensor = shape.filter(|shape| leaf.lists[axis..] == [size(shape)] && size(shape) > Some(0));
    } else if name.starts_with("datasets.features") && sizes(&details[0]).len() == leaf.lists.len() - axis {
        leaf.lists.splice(axis.., sizes(&details[0]));
    }
    leaf
}
