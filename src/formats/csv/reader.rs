//! One file as blocks, each of which can be parsed on any thread.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use super::blocks::Blocks;
use super::grid::{Grid, Row};
use super::layout::Layout;
use super::schema::{Marked, Schema, match_columns};
use crate::error::{Error, Result, fault};
use crate::formats::paths::FilePath;
use crate::formats::text::{Block, Lines};
use crate::tensor::{Column, Tree};
use crate::wording::{plural, quoted};

pub struct Reader {
    blocks: Blocks,
    /// None if the file has no rows.
    plan: Option<Arc<Plan>>,
    /// Under semicolons, the first number that has a decimal mark decides for the file.
    marked: Option<Arc<Marked>>,
}

struct Plan {
    schema: Arc<Schema>,
    layout: Layout,
    /// The column of each field.
    columns: Vec<usize>,
    /// Columns that were passed over for being empty, and so must stay empty.
    spare: Range<usize>,
}

/// Rows that are read but not parsed.
pub struct Unparsed {
    block: Block,
    plan: Arc<Plan>,
    marked: Option<Arc<Marked>>,
}

pub struct Parsed {
    pub columns: Tree<Column>,
    /// The line on which each row of the columns starts.
    pub lines: Vec<u64>,
    /// The runs of sound rows in the columns, and an error in place of each other row.
    pub pieces: Vec<Result<Range<usize>>>,
}

impl Reader {
    pub fn new(lines: Lines, path: &FilePath, schema: Arc<Schema>) -> Result<Reader> {
        let mut blocks = Blocks::new(lines);
        let plan = Layout::detect(&mut blocks, path, &schema.options)?.map(|layout| -> Result<_> {
            let columns = match_columns(&layout, &schema.names, &schema.options)?;
            let spare = columns.iter().map(|column| column + 1).fold(layout.used, usize::max)..layout.names.len();
            Ok(Arc::new(Plan { schema, layout, columns, spare }))
        });
        Ok(Reader { blocks, plan: plan.transpose()?, marked: None })
    }

    /// About `most` rows, or none at the end. After an error it goes on if it can.
    pub fn next_block(&mut self, most: usize) -> Result<Option<Unparsed>> {
        let Some(plan) = &self.plan else { return Ok(None) };
        let Some(block) = self.blocks.next(most, plan.layout.delimiter)? else { return Ok(None) };
        if plan.layout.delimiter == b';' && self.marked.is_none() {
            self.marked = plan.first_marked(&block).map(Arc::new);
        }
        Ok(Some(Unparsed { block, plan: plan.clone(), marked: self.marked.clone() }))
    }
}

impl Plan {
    fn first_marked(&self, block: &Block) -> Option<Marked> {
        let fields = self.schema.fields.iter().zip(&self.columns);
        let floats: Vec<_> = fields.filter(|(field, _)| field.dtype.is_float()).map(|(_, &column)| column).collect();
        let grid = (!floats.is_empty()).then(|| Grid::new(block, self.layout.delimiter))?;
        let mut rows = grid.rows.iter().filter(|row| row.width == self.layout.names.len());
        rows.find_map(|row| floats.iter().find_map(|&column| Marked::new(grid.word(row, column), row.line)))
    }

    /// What is wrong with the number of cells in `row`, if anything.
    fn misfit(&self, grid: &Grid, row: &Row) -> Option<Error> {
        let (Layout { path, names, delimiter, .. }, line) = (&self.layout, row.line);
        if row.width != names.len() {
            return Some(fault!(
                "line {line} of {path} has {}, but the table has {}", plural(row.width, "cell"), names.len();
                "a cell that holds {} needs quotes; mend the row, or drop it with `ignore_errors`", quoted(&[*delimiter])
            ));
        }
        let filled = self.spare.clone().find(|&column| !grid.word(row, column).is_empty())?;
        Some(fault!(
            "line {line} of {path} has a value in cell {}, whose column has no name and began empty", filled + 1;
            "name all the columns with `names=[...]`"
        ))
    }
}

impl Unparsed {
    pub fn most_rows(&self) -> usize {
        self.block.line_count
    }

    pub fn parse(&self) -> Parsed {
        let Plan { schema, layout: Layout { path, delimiter, .. }, columns, .. } = &*self.plan;
        let mut grid = Grid::new(&self.block, *delimiter);
        let mut damage: BTreeMap<_, _> = grid.bad_quotes.iter().map(|quote| (quote.line, quote.error(path))).collect();
        let mut rows = std::mem::take(&mut grid.rows);
        rows.retain(|row| self.plan.misfit(&grid, row).map(|error| damage.insert(row.line, error)).is_none());
        grid.rows = rows;

        let mark = self.marked.as_ref().map_or(b'.', |marked| marked.mark);
        let vectors = schema.fields.iter().zip(columns).map(|(field, &column)| {
            let refusal = |row: &Row| {
                let word = grid.word(row, column);
                match (&self.marked, Marked::new(word, row.line)) {
                    (Some(first), Some(other)) if other.mark != mark => first.conflict(&other, path),
                    _ => field.refusal(word, row.line, path, *delimiter),
                }
            };
            let mut refuse = |row: &Row| _ = damage.entry(row.line).or_insert_with(|| refusal(row));
            Tree::Leaf(Column::Stacked(field.parse(&grid, column, mark, &mut refuse)))
        });
        let columns = Tree::Record(schema.names.clone(), vectors.collect());
        let lines: Vec<_> = grid.rows.iter().map(|row| row.line).collect();
        Parsed { columns, pieces: pieces(&lines, damage), lines }
    }
}

fn pieces(lines: &[u64], damage: BTreeMap<u64, Error>) -> Vec<Result<Range<usize>>> {
    let (mut pieces, mut start) = (Vec::new(), 0);
    for (line, error) in damage {
        pieces.extend([Ok(start..lines.partition_point(|&own| own < line)), Err(error)]);
        start = lines.partition_point(|&own| own <= line);
    }
    pieces.push(Ok(start..lines.len()));
    pieces.retain(|piece| !piece.as_ref().is_ok_and(Range::is_empty));
    pieces
}
