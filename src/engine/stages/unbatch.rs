//! `unbatch`.

use std::collections::VecDeque;
use std::ops::Range;

use crate::engine::source::{is_mostly_empty, some_slices};
use crate::engine::{Context, Reader, Step, Stream, ready};
use crate::error::{Error, Result, bail, ensure};
use crate::plan::{Batched, Chunk, Dataset, Item, ItemSpec, Node, Stage};
use crate::tensor::{Column, Tensor, Tree};

const SAME_SIZES: &str = "every tensor of an element needs the same first size";

/// `stage` is named in errors.
pub fn unbatch(input: &Dataset, stage: &'static str) -> Result<Stage> {
    let mut batch_size = None;
    let spec = input.spec.map_tensors("unbatch", |spec| {
        let Ok(dims) = spec.shape.dims() else { return Ok(spec.clone()) };
        ensure!(!dims.is_empty(), "cannot unbatch the scalar {spec}"; "only batches can be split: `batch` first");
        if let Some(size) = dims[0] {
            ensure!(*batch_size.get_or_insert(size) == size, "cannot unbatch {}", input.spec; "{SAME_SIZES}");
        }
        Ok(spec.row())
    })?;
    ensure!(!spec.leaves().is_empty(), "cannot unbatch {spec}, which holds no tensor"; "`batch` tensors first");
    let rows = batch_size.filter(|&rows| rows > 0 && !spec.leaves().contains(&&ItemSpec::Unknown));
    Ok(Stage::new(Node::Unbatch { stage, rows, is_flat_map: false }, &[input], spec))
}

pub fn open(input: &Dataset, stage: &'static str, context: &Context) -> Result<Box<dyn Stream>> {
    let are_as_made = input.batched == Batched::Divisible;
    Ok(Unbatch { input: input.open(context)?, stage, are_as_made, ready: VecDeque::new() }.boxed())
}

struct Unbatch {
    input: Reader,
    stage: &'static str,
    are_as_made: bool,
    ready: VecDeque<Result<Slices>>,
}

enum Slices {
    Made(Chunk),
    /// The rows that are left of a batch that is cut a chunk at a time.
    Uncut(Tree<Tensor>, Range<usize>),
}

/// A sparse batch may have more rows than memory holds.
fn has_many_empty_rows(batches: &Chunk) -> bool {
    let is_such = |row: Tensor| is_mostly_empty(&row) && row.rows() > Context::CHUNK_ROWS;
    let may_be_sparse = |column: &&Column| !matches!(column, Column::Stacked(_) | Column::Jagged(_));
    let columns = batches.columns("unbatch");
    columns.is_ok_and(|columns| columns.leaves().into_iter().filter(may_be_sparse).flat_map(Column::iter).any(is_such))
}

fn uncut(batch: &Chunk) -> Result<Slices> {
    let element = batch.element(0);
    let Some(rows) = element.batch_rows() else {
        bail!("cannot slice {} in step", element.map(Item::spec); "{SAME_SIZES}")
    };
    Ok(Slices::Uncut(batch.columns("unbatch")?.map(|column| column.row(0).ordered()), 0..rows))
}

/// `are_as_made` says that no function has seen the batches, which might have moved their rows.
fn slices(batches: &Chunk, are_as_made: bool) -> Result<Chunk> {
    let mut sizes: Option<Vec<usize>> = None;
    let columns = batches.columns("unbatch")?.try_map(|column| {
        let (slices, own) = column.unbatched()?;
        let agree = *sizes.get_or_insert_with(|| own.clone()) == own;
        ensure!(agree, "cannot slice {} in step", batches.element(0).map(Item::spec); "{SAME_SIZES}");
        Ok::<_, Error>(slices)
    })?;
    let sizes = sizes.unwrap_or_default();
    let origin =
        batches.origin().and_then(|own| if are_as_made { own.ungrouped(&sizes) } else { own.repeated(&sizes) });
    Ok(Chunk::of_columns(&columns, sizes.iter().sum()).coming_from(origin))
}

impl Stream for Unbatch {
    fn next(&mut self, demand: u64) -> Result<Step> {
        if self.ready.is_empty() {
            let first = self.input.position();
            // The size of a batch isn't known, so a small demand asks for one, and then for twice as many.
            let batches = ready!(self.input.next((demand >> 10).max(first).clamp(1, demand))?);
            let is_vast = has_many_empty_rows(&batches);
            let one = |row: usize| {
                let note = format!("in element {} of the input to `{}`", first + row as u64, self.stage);
                let batch = batches.slice(row..row + 1);
                if is_vast { uncut(&batch) } else { slices(&batch, self.are_as_made).map(Slices::Made) }
                    .map_err(|error| error.with_note(note))
            };
            match (!is_vast).then(|| slices(&batches, self.are_as_made)) {
                Some(Ok(chunk)) => return Ok(Step::Rows(chunk)),
                _ => self.ready.extend((0..batches.len()).map(one)),
            }
        }
        Ok(match self.ready.pop_front().transpose()? {
            Some(Slices::Made(chunk)) => Step::Rows(chunk),
            Some(Slices::Uncut(tensors, rows)) if !rows.is_empty() => {
                let end = rows.end.min(rows.start + Context::CHUNK_ROWS);
                let chunk = some_slices(&tensors, rows.start..end);
                self.ready.push_front(Ok(Slices::Uncut(tensors, end..rows.end)));
                Step::Rows(chunk)
            }
            _ => Step::Again,
        })
    }

    fn input(&mut self) -> Option<&mut Reader> {
        self.ready.is_empty().then_some(&mut self.input)
    }
}
