//! The spec of an Arrow table, and its batches as columns. Types and gaps are treated as in Parquet.

use std::collections::BTreeSet;
use std::sync::Arc;

use arrow_array::RecordBatch;
use arrow_schema::{DataType, Fields};

use super::flatten::{Flat, flatten};
use super::ipc::joined;
use super::values::{Meaning, decimal_as_float, filled};
use crate::error::{Result, bail, ensure, fault};
use crate::formats::nesting::list_spec;
use crate::limits::MAX_RANK;
use crate::tensor::{Column, DType, Dense, Dim, TensorSpec, Tree};
use crate::wording::{names, suggest};

/// How pandas names an index that has no name. It is no column of the table that was saved.
pub const PANDAS_INDEX: &str = "__index_level_";

#[derive(Clone)]
struct Leaf {
    meaning: Meaning,
    dtype: DType,
    dims: Vec<Dim>,
}

pub struct Table {
    /// The positions of the fields that are read.
    pub chosen: Vec<usize>,
    leaves: Tree<Leaf>,
}

fn children(data_type: &DataType) -> Vec<&DataType> {
    match data_type {
        DataType::List(item)
        | DataType::LargeList(item)
        | DataType::FixedSizeList(item, _)
        | DataType::Map(item, _) => vec![item.data_type()],
        DataType::Struct(fields) => fields.iter().map(|field| field.data_type()).collect(),
        _ => vec![],
    }
}

/// How many arrays make up one of this type.
fn node_count(data_type: &DataType) -> usize {
    1 + children(data_type).into_iter().map(node_count).sum::<usize>()
}

/// `node` is its position among all the table's arrays, in depth-first order.
fn leaves_of(
    data_type: &DataType,
    node: usize,
    dims: &[Dim],
    has_gaps: bool,
    with_nulls: &BTreeSet<usize>,
) -> Result<Tree<Leaf>> {
    let has_gaps = has_gaps || with_nulls.contains(&node);
    ensure!(dims.len() < MAX_RANK, "its lists nest too deep"; "leave that column out, as `columns=` does for a file");
    let inside =
        |dim, has_gaps| leaves_of(children(data_type)[0], node + 1, &[dims, &[dim]].concat(), has_gaps, with_nulls);
    match data_type {
        DataType::List(_) | DataType::LargeList(_) | DataType::Map(..) => inside(None, false),
        &DataType::FixedSizeList(_, size) => inside(Some(size.max(0) as usize), has_gaps),
        DataType::Struct(fields) => {
            let mut next = node + 1;
            let field = |field: &arrow_schema::FieldRef| {
                next += node_count(field.data_type());
                Ok((
                    field.name().clone(),
                    leaves_of(field.data_type(), next - node_count(field.data_type()), dims, has_gaps, with_nulls)?,
                ))
            };
            Ok(Tree::record(fields.iter().map(field).collect::<Result<Vec<_>>>()?))
        }
        _ => {
            let meaning = Meaning::of(data_type, data_type).map_err(
                |kind| fault!("{kind} have no dtype"; "leave that column out, as `columns=` does for a file"),
            )?;
            Ok(Tree::Leaf(Leaf::new(meaning, dims, has_gaps)))
        }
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
        fields.iter().for_each(|field| nodes.push(nodes[nodes.len() - 1] + node_count(field.data_type())));
        let column = |&position: &usize| {
            let (name, data_type) = (fields[position].name(), fields[position].data_type());
            let leaves = leaves_of(data_type, nodes[position], &[], false, with_nulls);
            Ok((name.clone(), leaves.map_err(|error| error.within(format_args!("the column {}", names([name]))))?))
        };
        Ok(Table { leaves: Tree::record(chosen.iter().map(column).collect::<Result<Vec<_>>>()?), chosen })
    }

    pub fn spec(&self) -> Tree<TensorSpec> {
        self.leaves.map(|leaf| list_spec(leaf.dtype, &leaf.dims))
    }

    /// `batch` has just the chosen fields.
    pub fn columns(&self, batch: &RecordBatch) -> Result<Tree<Column>> {
        let mut flats = flatten(batch.columns()).into_iter();
        self.leaves.try_map_named(|leaf| {
            let flat = flats.next().ok_or_else(|| fault!("it has no values"))?;
            let values = leaf.values(&flat)?;
            Ok(flat.nesting.into_column(batch.num_rows(), &leaf.dims, values))
        })
    }
}

/// The columns of some batches in memory. There must be a first.
pub fn columns_of(batches: &[RecordBatch]) -> Result<Tree<Column>> {
    let mut table = Table::new(batches[0].schema_ref().fields(), None, &BTreeSet::new())?;
    let chosen = |batch: &RecordBatch| batch.project(&table.chosen).expect("they are its own fields");
    let batches: Vec<_> = batches.iter().map(chosen).collect();
    let flats: Vec<_> = batches.iter().map(|batch| flatten(batch.columns())).collect();
    let mut gaps = (0..).map(|leaf: usize| flats.iter().any(|flats| flats[leaf].nulls.is_some()));
    table.leaves = table.leaves.map(|leaf| Leaf::new(leaf.meaning, &leaf.dims, gaps.next() == Some(true)));
    joined(batches.iter().map(|batch| table.columns(batch)).collect::<Result<_>>()?)
}

impl Leaf {
    fn new(meaning: Meaning, dims: &[Dim], has_gaps: bool) -> Leaf {
        let has_filler = meaning.dtype().is_float() || meaning.dtype() == DType::String;
        Leaf {
            meaning,
            dtype: if has_gaps && !has_filler { DType::Float64 } else { meaning.dtype() },
            dims: dims.into(),
        }
    }

    fn values(&self, flat: &Flat) -> Result<Dense> {
        let Some(stored) = self.meaning.decode(&flat.values) else {
            bail!("a value is out of the range of its type"; "mend the data")
        };
        let is_valid = |at: usize| flat.nulls.as_ref().is_none_or(|nulls| nulls.is_valid(at));
        let values = match self.meaning {
            Meaning::Decimal => {
                let (floats, kept): (Vec<_>, Vec<_>) = stored.strings().iter().map(decimal_as_float).unzip();
                let is_exact = kept.iter().enumerate().all(|(at, &is_kept)| is_kept || !is_valid(at));
                ensure!(is_exact, "float64 would round one of its decimals"; "convert it beforehand, or leave that column out");
                Dense::vector(floats)
            }
            _ if stored.dtype() == self.dtype => stored,
            _ => {
                let is_exact = stored
                    .ints()
                    .iter()
                    .enumerate()
                    .all(|(at, value)| value.unsigned_abs() <= 1 << 53 || !is_valid(at));
                ensure!(is_exact, "its missing values need float64, which would round one of its integers"; "fill its nulls beforehand, or leave that column out");
                stored.cast(self.dtype)
            }
        };
        let Some(nulls) = &flat.nulls else { return Ok(values) };
        filled(&values, nulls, None)
            .ok_or_else(|| fault!("it has nulls, though its header says not"; "write the file again"))
    }
}
