//! The spec of an Arrow table, and its batches as columns. Types and nulls are treated as in Parquet.

use std::collections::BTreeSet;
use std::sync::Arc;

use arrow_array::RecordBatch;
use arrow_data::ArrayData;
use arrow_schema::{DataType, Field, FieldRef, Fields};

use super::flatten::{Flat, flatten};
use super::ipc::joined;
use super::tensors::Lists;
use super::values::{Meaning, decimal_as_float};
use crate::error::{Result, ensure, fault};
use crate::formats::nesting::list_spec;
use crate::formats::source;
use crate::limits::MAX_RANK;
use crate::tensor::{Column, Dense, Dim, Form, TensorSpec, Tree};
use crate::wording::{names, suggest};

/// How pandas names an index that has no name. It is no column of the table that was saved.
pub const PANDAS_INDEX: &str = "__index_level_";

#[derive(Clone)]
struct Leaf {
    meaning: Meaning,
    lists: Lists,
    has_nulls: bool,
    has_null_lists: bool,
    /// If not, its column is not among the chosen ones.
    is_read: bool,
}

pub struct Table {
    /// The positions of the fields that are read.
    pub chosen: Vec<usize>,
    leaves: Tree<Leaf>,
}

pub fn children(data_type: &DataType) -> &[FieldRef] {
    match data_type {
        DataType::List(item)
        | DataType::LargeList(item)
        | DataType::FixedSizeList(item, _)
        | DataType::Map(item, _) => std::slice::from_ref(item),
        DataType::Struct(fields) => fields,
        _ => &[],
    }
}

/// How many arrays make up one of this field.
fn node_count(field: &FieldRef) -> usize {
    1 + children(field.data_type()).iter().map(node_count).sum::<usize>()
}

/// Goes through the arrays of a column in depth-first order.
struct Walk<'a> {
    /// The position of the next array among all the table's.
    node: usize,
    with_nulls: &'a BTreeSet<usize>,
    /// For each list around the next array, its size and whether it is ever null.
    lists: Vec<(Dim, bool)>,
}

impl Walk<'_> {
    fn leaves(&mut self, field: &FieldRef, is_in_null_struct: bool) -> Result<Tree<Leaf>> {
        const LEAVE_OUT: &str = "leave that column out, as `columns=` does for a file";
        let has_nulls = is_in_null_struct || self.with_nulls.contains(&self.node);
        let axis = self.lists.len();
        self.node += 1;
        ensure!(axis < MAX_RANK, "its lists nest too deep"; "{LEAVE_OUT}");
        let (item, size) = match field.data_type() {
            DataType::List(item) | DataType::LargeList(item) | DataType::Map(item, _) => (item, None),
            DataType::FixedSizeList(item, size) => (item, Some((*size).max(0) as usize)),
            DataType::Struct(fields) => {
                let names: BTreeSet<_> = fields.iter().map(|field| field.name()).collect();
                ensure!(names.len() == fields.len(), "a struct repeats a name"; "{LEAVE_OUT}");
                let field = |field: &FieldRef| Ok((field.name().clone(), self.leaves(field, has_nulls)?));
                return Ok(Tree::record(fields.iter().map(field).collect::<Result<Vec<_>>>()?));
            }
            _ => {
                let meaning =
                    Meaning::of(field, field).map_err(|kind| fault!("{kind} have no dtype"; "{LEAVE_OUT}"))?;
                let lists = Lists { sizes: self.lists.iter().map(|&(size, _)| size).collect(), tensor: None };
                let has_null_lists = self.lists.iter().any(|&(_, has_nulls)| has_nulls);
                return Ok(Tree::Leaf(Leaf { meaning, lists, has_nulls, has_null_lists, is_read: true }));
            }
        };
        // A missing list is empty, so it has no fixed size.
        self.lists.push((size.filter(|_| !has_nulls), has_nulls));
        let mut leaves = self.leaves(item, false)?;
        self.lists.pop();
        if let Tree::Leaf(leaf @ Leaf { has_null_lists: false, .. }) = &mut leaves {
            leaf.lists.take_shape_of(field, axis);
        }
        Ok(as_items(leaves, field, |leaf| leaf.lists.dims().len() - axis - 1))
    }
}

/// `leaves` as the items of `list`, given the rank that a leaf has inside one item.
pub fn as_items<T: Clone>(leaves: Tree<T>, list: &Field, rank: impl Fn(&T) -> usize) -> Tree<T> {
    match (list.data_type(), leaves.first_leaf()) {
        (DataType::Map(..), Some(first)) => {
            let form = Form::Map { item_rank: rank(first) };
            Tree::record(["key", "value"].into_iter().zip(leaves.children().iter().cloned())).with_form(form)
        }
        _ => leaves.listed(rank),
    }
}

impl Table {
    /// `with_nulls` are the positions, in depth-first order, of the arrays that have a null in any batch.
    pub fn new(fields: &Fields, wanted: Option<&[Arc<str>]>, with_nulls: &BTreeSet<usize>) -> Result<Table> {
        let all = || fields.iter().map(|field| field.name().as_str());
        let position = |name: &Arc<str>| {
            all()
                .position(|own| own == &**name)
                .ok_or_else(|| fault!("there is no column {}", names([name]); "{}", suggest(name, "columns", all())))
        };
        let own = (0..fields.len()).filter(|&position| !fields[position].name().starts_with(PANDAS_INDEX));
        let chosen: Vec<_> = wanted.map_or(Ok(own.collect()), |wanted| wanted.iter().map(position).collect())?;
        ensure!(all().collect::<BTreeSet<_>>().len() == fields.len(), "two columns have one name"; "rename one");
        let mut nodes = vec![0];
        fields.iter().for_each(|field| nodes.push(nodes[nodes.len() - 1] + node_count(field)));
        let column = |&position: &usize| {
            let name = fields[position].name();
            let leaves = Walk { node: nodes[position], with_nulls, lists: vec![] }.leaves(&fields[position], false);
            Ok((name.clone(), leaves.map_err(|error| error.within(format_args!("the column {}", names([name]))))?))
        };
        Ok(Table { leaves: Tree::record(chosen.iter().map(column).collect::<Result<Vec<_>>>()?), chosen })
    }

    /// The same table, with only those columns chosen that have any of the `fields`.
    pub fn only(&self, fields: &source::Fields) -> Table {
        let mut chosen = Vec::new();
        let mut columns = Vec::new();
        let mut positions = self.chosen.iter();
        let mut leaves = 0..0;
        for column in self.leaves.children() {
            leaves = leaves.end..leaves.end + column.leaves().len();
            let was_read = column.first_leaf().is_none_or(|leaf| leaf.is_read);
            let position = if was_read { positions.next() } else { None };
            let position = position.filter(|_| leaves.is_empty() || leaves.clone().any(|leaf| fields.has(leaf)));
            chosen.extend(position);
            columns.push(column.map(|leaf| Leaf { is_read: position.is_some(), ..leaf.clone() }));
        }
        Table { chosen, leaves: self.leaves.with_children(columns) }
    }

    pub fn spec(&self) -> Tree<TensorSpec> {
        self.leaves.map(|leaf| {
            list_spec(leaf.meaning.dtype(), &leaf.lists.dims()).optional_if(leaf.has_nulls, leaf.has_null_lists)
        })
    }

    /// `batch` has just the chosen fields.
    pub fn columns(&self, batch: &RecordBatch) -> Result<Tree<Column>> {
        let mut flats = flatten(batch.columns()).into_iter();
        self.leaves.try_map_named(|leaf| {
            if !leaf.is_read {
                return Ok(Column::unread(batch.num_rows()));
            }
            let flat = flats.next().ok_or_else(|| fault!("it has no values"))?;
            let values = leaf.values(&flat)?;
            ensure!(
                leaf.lists.fit(&flat.nesting), "a list lacks the fixed size that its type gives it";
                "write the table again"
            );
            Ok(flat.nesting.into_column(batch.num_rows(), &leaf.lists.dims(), values))
        })
    }
}

/// The columns of some batches in memory. There must be a first.
pub fn columns_of(batches: &[RecordBatch]) -> Result<Tree<Column>> {
    fn note_nulls(array: &ArrayData, node: &mut usize, with_nulls: &mut BTreeSet<usize>) {
        with_nulls.extend((array.null_count() > 0).then_some(*node));
        *node += 1;
        let nested = array.child_data().iter().take(children(array.data_type()).len());
        nested.for_each(|child| note_nulls(child, node, with_nulls));
    }
    let mut with_nulls = BTreeSet::new();
    for batch in batches {
        let mut node = 0;
        batch.columns().iter().for_each(|column| note_nulls(&column.to_data(), &mut node, &mut with_nulls));
    }
    let table = Table::new(batches[0].schema_ref().fields(), None, &with_nulls)?;
    let columns = |batch: &RecordBatch| table.columns(&batch.project(&table.chosen).expect("they are its own fields"));
    joined(batches.iter().map(columns).collect::<Result<_>>()?)
}

impl Leaf {
    fn values(&self, flat: &Flat) -> Result<Dense> {
        let stored = self.meaning.values(flat).map_err(|problem| fault!("{problem}"; "mend the data"))?;
        if self.meaning != Meaning::Decimal {
            return Ok(stored);
        }
        let (floats, kept): (Vec<_>, Vec<_>) = stored.strings().iter().map(decimal_as_float).unzip();
        let is_exact = kept.iter().enumerate().all(|(at, &is_kept)| is_kept || stored.is_missing(at));
        ensure!(is_exact, "float64 would round one of its decimals"; "convert it beforehand, or leave that column out");
        Ok(Dense::vector(floats).with_levels_of(&stored))
    }
}
