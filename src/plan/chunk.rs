//! A chunk: many elements stored by column, as a selection of rows from a shared table.

use std::ops::Range;
use std::sync::Arc;

use super::element::holds_datasets;
use super::{Dataset, Element, ElementSpec, Item, ItemSpec, Origin};
use crate::error::Result;
use crate::tensor::{Buffer, Column, Run, Tree, different_structures};

/// Chunks in order, with an error in place of each element that failed.
pub type Pieces = Vec<Result<Chunk>>;

/// One leaf of many elements.
#[derive(Clone, Debug)]
#[expect(clippy::large_enum_variant, reason = "nearly every lane is the large one")]
pub enum Lane {
    Tensors(Column),
    Datasets(Arc<[Dataset]>),
}

#[derive(Debug)]
struct Table {
    lanes: Tree<Lane>,
    rows: usize,
    columns: usize,
    row_bytes: usize,
    origin: Option<Origin>,
}

#[derive(Clone, Debug)]
enum Selection {
    Range(Range<usize>),
    /// `usize` row numbers.
    Picked(Buffer),
}

/// Cloning, slicing and picking move only row numbers. Values are copied when a lane is asked for.
#[derive(Clone, Debug)]
pub struct Chunk {
    table: Arc<Table>,
    selection: Selection,
}

impl Lane {
    /// `stage` is named in the error for nested datasets.
    pub fn tensors(&self, stage: &str) -> Result<&Column> {
        match self {
            Lane::Tensors(column) => Ok(column),
            Lane::Datasets(_) => Err(holds_datasets(stage)),
        }
    }

    fn item(&self, row: usize) -> Item {
        match self {
            Lane::Tensors(column) => Item::Tensor(column.row(row)),
            Lane::Datasets(datasets) => Item::Dataset(datasets[row].clone()),
        }
    }

    fn from_items(items: impl Iterator<Item = Item>) -> Result<Lane> {
        let (mut tensors, mut datasets) = (Vec::with_capacity(items.size_hint().0), Vec::new());
        items.for_each(|item| match item {
            Item::Tensor(tensor) => tensors.push(tensor),
            Item::Dataset(dataset) => datasets.push(dataset),
        });
        match (tensors.is_empty(), datasets.is_empty()) {
            (_, true) => Ok(Lane::Tensors(Column::from_rows(tensors))),
            (true, false) => Ok(Lane::Datasets(datasets.into())),
            (false, false) => Err(different_structures(&"a tensor", &"a dataset")),
        }
    }

    fn gather(sources: &[&Lane], runs: &[Run]) -> Result<Lane> {
        match sources.iter().map(|lane| lane.tensors("")).collect::<Result<Vec<_>>>() {
            Ok(columns) => Ok(Lane::Tensors(Column::gather(&columns, runs))),
            Err(_) => {
                Lane::from_items(runs.iter().flat_map(|run| run.rows.clone().map(|row| sources[run.source].item(row))))
            }
        }
    }
}

impl Chunk {
    /// Every lane must have `rows` rows.
    pub fn new(lanes: Tree<Lane>, rows: usize) -> Chunk {
        Chunk::with_origin(lanes, rows, None)
    }

    pub fn of_columns(columns: &Tree<Column>, rows: usize) -> Chunk {
        Chunk::new(columns.map(|column| Lane::Tensors(column.clone())), rows)
    }

    pub fn of_column(column: Column) -> Chunk {
        let rows = column.rows();
        Chunk::new(Tree::Leaf(Lane::Tensors(column)), rows)
    }

    pub fn with_origin(lanes: Tree<Lane>, rows: usize, origin: Option<Origin>) -> Chunk {
        let (mut columns, mut bytes) = (0, 0usize);
        lanes.map(|lane| {
            let size = if let Lane::Tensors(column) = lane { column.byte_size() } else { 0 };
            (columns, bytes) = (columns + 1, bytes.saturating_add(size));
        });
        let table = Table { lanes, rows, columns, row_bytes: bytes.div_ceil(rows.max(1)), origin };
        Chunk { table: Arc::new(table), selection: Selection::Range(0..rows) }
    }

    /// There must be a first element.
    pub fn from_elements(elements: &[Element]) -> Result<Chunk> {
        let lanes = transpose(elements.iter(), |items| Lane::from_items(items.iter().map(|&item| item.clone())))?;
        Ok(Chunk::new(lanes, elements.len()))
    }

    /// Packs what a function has made of each of these elements, which keeps that element's origin.
    pub fn pack_results(&self, results: impl IntoIterator<Item = Result<Element>>) -> Pieces {
        let mut done = 0;
        let with_origin = |piece: Result<Chunk>| {
            let start = done;
            done += piece.as_ref().map_or(1, Chunk::len);
            piece.map(|results| results.coming_from(self.slice(start..done).origin()))
        };
        Chunk::pack(results).into_iter().map(with_origin).collect()
    }

    /// Packs results into as few chunks as keep their order.
    pub fn pack(results: impl IntoIterator<Item = Result<Element>>) -> Pieces {
        fn flush(run: &mut Vec<Element>, pieces: &mut Pieces) {
            match (!run.is_empty()).then(|| Chunk::from_elements(run)) {
                // Elements of unknown spec may differ in structure, which matters only if they are batched.
                Some(Err(_)) => pieces.extend(run.chunks(1).map(Chunk::from_elements)),
                packed => pieces.extend(packed),
            }
            run.clear();
        }
        let (mut run, mut pieces) = (Vec::new(), Pieces::new());
        for result in results {
            match result {
                Ok(element) => run.push(element),
                Err(error) => {
                    flush(&mut run, &mut pieces);
                    pieces.push(Err(error));
                }
            }
        }
        flush(&mut run, &mut pieces);
        pieces
    }

    pub fn len(&self) -> usize {
        match &self.selection {
            Selection::Range(range) => range.len(),
            Selection::Picked(rows) => rows.typed::<usize>().len(),
        }
    }

    /// About how many bytes an element holds.
    pub fn row_bytes(&self) -> usize {
        self.table.row_bytes
    }

    pub fn column_count(&self) -> usize {
        self.table.columns
    }

    pub fn shares_table_with(&self, other: &Chunk) -> bool {
        Arc::ptr_eq(&self.table, &other.table)
    }

    #[inline]
    fn table_row(&self, row: usize) -> usize {
        match &self.selection {
            Selection::Range(range) => range.start + row,
            Selection::Picked(rows) => rows.typed()[row],
        }
    }

    pub fn element(&self, row: usize) -> Element {
        let row = self.table_row(row);
        self.table.lanes.map(|lane| lane.item(row))
    }

    /// The rows of each element, with 1 for one that is no batch.
    pub fn batch_sizes(&self) -> impl Iterator<Item = usize> {
        (0..self.len()).map(|row| self.element(row).batch_rows().unwrap_or(1))
    }

    /// Such as `data.csv, line 7`. Of many records, only the first are named.
    pub fn provenance(&self, row: usize) -> Option<String> {
        const MOST_NAMED: usize = 3;
        let names = self.table.origin.as_ref()?.names(self.table_row(row));
        let others = names.len().saturating_sub(MOST_NAMED);
        let mut named: Vec<_> = names.take(MOST_NAMED).collect();
        named.extend((others > 0).then(|| format!("and {others} more")));
        (!named.is_empty()).then(|| named.join("; "))
    }

    /// Where its own rows came from.
    pub fn origin(&self) -> Option<Origin> {
        Some(self.table.origin.as_ref()?.narrowed(|records| match &self.selection {
            Selection::Range(range) => records.slice(range.clone()),
            Selection::Picked(rows) => records.take(rows.typed()),
        }))
    }

    /// The same elements, as coming from an `origin` that has a row for each.
    pub fn coming_from(self, origin: Option<Origin>) -> Chunk {
        if origin.is_some() { Chunk::with_origin(self.lanes(), self.len(), origin) } else { self }
    }

    /// A spec that every element here has.
    pub fn spec(&self) -> ElementSpec {
        self.table.lanes.map(|lane| match lane {
            Lane::Tensors(column) => column.row_spec().map_or(ItemSpec::Unknown, ItemSpec::Tensor),
            Lane::Datasets(_) => ItemSpec::Dataset(Box::new(ElementSpec::UNKNOWN)),
        })
    }

    /// The lanes of the whole table. [`Self::select`] narrows one to this chunk's rows.
    pub fn table_lanes(&self) -> &Tree<Lane> {
        &self.table.lanes
    }

    pub fn select(&self, lane: &Lane) -> Lane {
        match (lane, &self.selection) {
            (Lane::Tensors(column), Selection::Range(range)) => Lane::Tensors(column.slice(range.clone())),
            (Lane::Tensors(column), Selection::Picked(rows)) => Lane::Tensors(column.take(rows.typed())),
            (Lane::Datasets(all), _) => {
                Lane::Datasets((0..self.len()).map(|row| all[self.table_row(row)].clone()).collect())
            }
        }
    }

    pub fn lanes(&self) -> Tree<Lane> {
        self.table.lanes.map(|lane| self.select(lane))
    }

    /// `stage` is named in the error for nested datasets.
    pub fn columns(&self, stage: &str) -> Result<Tree<Column>> {
        self.table.lanes.try_map(|lane| self.select(lane).tensors(stage).cloned())
    }

    /// Other lanes for the same elements, which keep their origin.
    pub fn with_lanes(&self, lanes: Tree<Lane>) -> Chunk {
        Chunk::with_origin(lanes, self.len(), self.origin())
    }

    /// The same elements in a table of their own.
    pub fn materialized(&self) -> Chunk {
        self.with_lanes(self.lanes())
    }

    /// The same elements, copied if they are only a few of the rows that they keep alive. For holding on to.
    pub fn unpinned(&self) -> Chunk {
        if self.len() * 8 > self.table.rows {
            self.clone()
        } else {
            self.pick((0..self.len()).collect()).materialized()
        }
    }

    /// The same elements in the dtypes and field order of a spec that covers them.
    pub fn conformed(&self, spec: &ElementSpec) -> Result<Chunk> {
        let lanes = spec.conform(&self.lanes(), &|lane, spec| {
            Ok(Lane::Tensors(lane.tensors("cast")?.try_map_values(|values| values.promoted(spec.dtype))?))
        })?;
        Ok(self.with_lanes(lanes))
    }

    pub fn slice(&self, rows: Range<usize>) -> Chunk {
        const WIDTH: usize = size_of::<usize>();
        let selection = match &self.selection {
            Selection::Range(range) => Selection::Range(range.start + rows.start..range.start + rows.end),
            Selection::Picked(picked) => Selection::Picked(picked.slice(rows.start * WIDTH..rows.end * WIDTH)),
        };
        Chunk { table: self.table.clone(), selection }
    }

    /// The first `rows` elements, and the rest if there are any.
    pub fn split(self, rows: usize) -> (Chunk, Option<Chunk>) {
        if rows >= self.len() { (self, None) } else { (self.slice(0..rows), Some(self.slice(rows..self.len()))) }
    }

    pub fn pick(&self, mut rows: Vec<usize>) -> Chunk {
        match &self.selection {
            Selection::Range(range) => rows.iter_mut().for_each(|row| *row += range.start),
            Selection::Picked(picked) => {
                let picked = picked.typed::<usize>();
                rows.iter_mut().for_each(|row| *row = picked[*row]);
            }
        }
        Chunk { table: self.table.clone(), selection: Selection::Picked(rows.into()) }
    }

    /// The elements of all the parts, in order. There must be a first.
    pub fn concat(parts: &[Chunk]) -> Result<Chunk> {
        let whole = parts.iter().enumerate().map(|(source, part)| Run { source, rows: 0..part.len() });
        if let [only] = parts { Ok(only.clone()) } else { Chunk::gather(parts, &whole.collect::<Vec<_>>()) }
    }

    /// Runs of elements from several chunks. Values are copied only if the chunks have different tables.
    pub fn gather(sources: &[Chunk], runs: &[Run]) -> Result<Chunk> {
        let mut table_runs: Vec<Run> = Vec::with_capacity(runs.len());
        let mut push = |source: usize, rows: Range<usize>| match table_runs.last_mut() {
            Some(last) if last.rows.end == rows.start && sources[last.source].shares_table_with(&sources[source]) => {
                last.rows.end = rows.end;
            }
            _ => table_runs.push(Run { source, rows }),
        };
        let one_table = sources.iter().all(|source| source.shares_table_with(&sources[0]));
        let mut picks = Vec::new();
        for Run { source, rows } in runs {
            match &sources[*source].selection {
                Selection::Picked(picked) if one_table => {
                    picks.extend_from_slice(&picked.typed::<usize>()[rows.clone()])
                }
                Selection::Range(range) if one_table => picks.extend(range.start + rows.start..range.start + rows.end),
                Selection::Picked(picked) => {
                    picked.typed()[rows.clone()].iter().for_each(|&row| push(*source, row..row + 1))
                }
                Selection::Range(range) => push(*source, range.start + rows.start..range.start + rows.end),
            }
        }
        if one_table {
            let selection = match picks.windows(2).all(|pair| pair[0] + 1 == pair[1]) {
                true => Selection::Range(picks.first().map_or(0..0, |&first| first..first + picks.len())),
                false => Selection::Picked(picks.into()),
            };
            return Ok(Chunk { table: sources[0].table.clone(), selection });
        }
        let tables = sources.iter().map(|source| &source.table.lanes);
        let lanes = match transpose(tables, |lanes| Lane::gather(lanes, &table_runs)) {
            Ok(lanes) => lanes,
            Err(error) => return Chunk::gather(&Chunk::completed_by_each_other(sources).ok_or(error)?, runs),
        };
        let rows = table_runs.iter().map(|run| run.rows.len()).sum();
        let origins: Vec<_> = sources.iter().map(|source| source.table.origin.as_ref()).collect();
        Ok(Chunk::with_origin(lanes, rows, Origin::gather(&origins, &table_runs)))
    }
}

/// One tree in the structure that all of `trees` have, with a leaf made from theirs.
fn transpose<'a, T: 'a, U>(
    trees: impl Iterator<Item = &'a Tree<T>> + Clone,
    combine: impl Fn(&[&T]) -> Result<U>,
) -> Result<Tree<U>> {
    let first = trees.clone().next().expect("a first tree");
    let mut leaves = Vec::new();
    for tree in trees {
        if !first.align(tree, &mut leaves) {
            return Err(different_structures(&first.map(|_| "_"), &tree.map(|_| "_")));
        }
    }
    let (width, mut leaf) = (first.leaves().len(), 0);
    first.try_map(|_| {
        leaf += 1;
        combine(&leaves[leaf - 1..].iter().step_by(width).copied().collect::<Vec<_>>())
    })
}
