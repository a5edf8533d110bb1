//! A pass as blocks of columns that all have one spec, which is what an encoder takes.

use super::{Reader, UNBOUNDED};
use crate::error::{Result, bail};
use crate::plan::{Chunk, ElementSpec, ItemSpec};
use crate::tensor::{Column, TensorSpec, Tree};

const BLOCK_BYTES: usize = 4 << 20;

pub struct Blocks {
    /// The dataset's; if that is vague, the first element's.
    pub spec: Tree<TensorSpec>,
    is_declared: bool,
    reader: Reader,
    held: Option<Chunk>,
}

impl Blocks {
    pub fn new(mut reader: Reader, spec: &ElementSpec) -> Result<Blocks> {
        let declared = tensor_specs(spec, "write")?;
        let held = if declared.is_some() { reader.next_chunk(UNBOUNDED)? } else { telling_rows(&mut reader)? };
        let is_declared = declared.is_some();
        let spec = match (declared, &held) {
            (Some(spec), _) => spec,
            (None, Some(chunk)) => chunk.columns("write")?.map(|column| {
                let first = column.row(0).spec();
                first.with_shape(first.shape.without_sizes())
            }),
            (None, None) => {
                bail!("cannot write an empty dataset whose spec is unknown"; "check its source and its filters")
            }
        };
        Ok(Blocks { spec, is_declared, reader, held })
    }

    /// With their number of rows.
    pub fn next(&mut self) -> Result<Option<(Tree<Column>, usize)>> {
        let chunk = self.held.take().map_or_else(|| self.reader.next_chunk(UNBOUNDED), |held| Ok(Some(held)))?;
        let Some(chunk) = chunk else { return Ok(None) };
        let most = (BLOCK_BYTES / chunk.row_bytes().max(1)).max(1);
        let (block, rest) = chunk.split(most);
        self.held = rest;
        let columns = if self.is_declared { block.columns("write") } else { columns_like(&block, &self.spec) };
        Ok(Some((columns?, block.len())))
    }
}

/// The first elements, as far as it takes to see what a `none` among them stands for.
fn telling_rows(reader: &mut Reader) -> Result<Option<Chunk>> {
    const MOST_ROWS: usize = 1024;
    let Some(mut rows) = reader.next_chunk(UNBOUNDED)? else { return Ok(None) };
    while rows.table_lanes().has_none()
        && rows.len() < MOST_ROWS
        && rows.len() * rows.row_bytes() < BLOCK_BYTES
        && let Some(more) = reader.next_chunk(UNBOUNDED)?
    {
        rows = Chunk::concat(&[rows, more])?;
    }
    Ok(Some(rows))
}

/// None if only the elements themselves can say.
pub fn tensor_specs(spec: &ElementSpec, builtin: &str) -> Result<Option<Tree<TensorSpec>>> {
    let spec = spec.map_tensors(builtin, |spec| Ok(spec.clone()))?;
    let ranked = spec.try_map(|leaf| match leaf {
        ItemSpec::Tensor(spec) if spec.shape.rank().is_some() => Ok(spec.clone()),
        _ => Err(()),
    });
    Ok(ranked.ok())
}

/// The columns of `chunk`, which nothing has yet held to `spec`.
fn columns_like(chunk: &Chunk, spec: &Tree<TensorSpec>) -> Result<Tree<Column>> {
    let expected: ElementSpec = spec.map(|spec| ItemSpec::Tensor(spec.clone()));
    expected.conform(&chunk.with_missing_for_none(spec).columns("write")?, &|column, spec| {
        let differs = |found: &TensorSpec| found.with_shape(found.shape.without_sizes()) != *spec;
        match column.iter().map(|row| row.spec()).find(differs) {
            Some(found) => bail!("cannot write {found} after {spec}"; "give every element the same dtypes and ranks"),
            None => Ok(column.clone()),
        }
    })
}
