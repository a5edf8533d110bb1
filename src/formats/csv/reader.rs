//! One file as blocks, each of which can be parsed on any thread.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use memchr::memchr_iter;

use super::blocks::Blocks;
use super::field::Style;
use super::grid::{Grid, Row};
use super::layout::Layout;
use super::marks::{Marked, Marks};
use super::schema::{Options, Schema, match_columns};
use crate::error::{Culprit, Error, Result, fault};
use crate::formats::source::{Fields, FileReader, RecordParser, Request, Rows, Source, Task};
use crate::formats::text::{Block, Lines, locate_lines};
use crate::storage::input::Input;
use crate::storage::paths::FilePath;
use crate::tensor::{Column, TensorSpec, Tree};
use crate::wording::plural;

pub struct Csv(Arc<Schema>);

impl Csv {
    pub fn infer(files: &[FilePath], options: Options) -> Result<Csv> {
        Ok(Csv(Arc::new(Schema::infer(files, options)?)))
    }
}

impl Source for Csv {
    fn spec(&self) -> Option<Tree<TensorSpec>> {
        let leaves = self
            .0
            .fields
            .iter()
            .map(|field| Tree::Leaf(TensorSpec::scalar(field.dtype).optional_if(field.is_optional, false)));
        Some(Tree::Record(self.0.names.clone(), leaves.collect()))
    }

    fn can_skip_fields(&self) -> bool {
        true
    }

    fn is_indexable(&self) -> bool {
        true
    }

    fn open(&self, path: &FilePath, fields: &Fields) -> Result<Box<dyn FileReader>> {
        let Schema { options, names, precedent, .. } = &*self.0;
        let mut blocks = Blocks::new(Lines::new(Input::open(path)?, options.encoding)?);
        let parser = Layout::detect(&mut blocks, path, options, precedent.as_ref())?.map(|layout| -> Result<_> {
            let columns = match_columns(&layout, names, options, precedent.as_ref())?;
            let spare = columns.iter().map(|column| column + 1).fold(layout.used, usize::max)..layout.names.len();
            Ok(Arc::new(Parser { schema: self.0.clone(), layout, columns, fields: fields.clone(), spare }))
        });
        Ok(Box::new(CsvReader { blocks, parser: parser.transpose()?, marked: None }))
    }
}

struct CsvReader {
    blocks: Blocks,
    /// None if the file has no rows.
    parser: Option<Arc<Parser>>,
    /// Where the decimal mark is open, the first number that has one decides for the file.
    marked: Option<Arc<Marked>>,
}

impl FileReader for CsvReader {
    fn locate(&mut self, note: &mut dyn FnMut(u64, u64)) -> Result<bool> {
        let Some(Parser { layout, .. }) = self.parser.as_deref() else { return Ok(true) };
        let records = |block: &Block| {
            let grid = Grid::new(block, layout.delimiter());
            // An open decimal mark is settled by reading in order.
            let is_settled = layout.marks != Marks::Either && grid.bad_quotes.is_empty();
            is_settled.then(|| grid.rows.iter().map(|row| row.line).collect())
        };
        locate_lines(&layout.path, || self.blocks.next(usize::MAX, layout.delimiter()), records, note)
    }

    fn parser(&self) -> Option<RecordParser> {
        let parser = self.parser.clone()?;
        Some(Arc::new(move |text, line| parser.parse(&Block::of_lines(text, line), None)))
    }

    fn next_task(&mut self, request: Request) -> Result<Option<Task>> {
        let Some(parser) = self.parser.clone() else { return Ok(None) };
        let Some(block) = self.blocks.next(request.rows, parser.layout.delimiter())? else { return Ok(None) };
        if parser.layout.marks == Marks::Either && self.marked.is_none() {
            self.marked = parser.first_marked(&block).map(Arc::new);
        }
        let marked = self.marked.clone();
        Ok(Some(Task::new(block.line_count, move || parser.parse(&block, marked.as_deref()))))
    }
}

struct Parser {
    schema: Arc<Schema>,
    layout: Layout,
    /// The column of each field.
    columns: Vec<usize>,
    fields: Fields,
    /// Columns that were passed over for being empty, and so must stay empty.
    spare: Range<usize>,
}

impl Parser {
    fn first_marked(&self, block: &Block) -> Option<Marked> {
        let fields = self.schema.fields.iter().zip(&self.columns);
        let floats: Vec<_> = fields.filter(|(field, _)| field.dtype.is_float()).map(|(_, &column)| column).collect();
        let grid = (!floats.is_empty()).then(|| Grid::new(block, self.layout.delimiter()))?;
        let mut rows = grid.rows.iter().filter(|row| row.width == self.layout.names.len());
        rows.find_map(|row| floats.iter().find_map(|&column| Marked::new(grid.word(row, column), row.line)))
    }

    fn is_in_doubt(&self, marked: &Marked) -> bool {
        marked.is_doubtful && !self.schema.has_decimal_points
    }

    fn parse(&self, block: &Block, marked: Option<&Marked>) -> Vec<Result<Rows>> {
        let Layout { path, marks, .. } = &self.layout;
        let mut grid = Grid::new(block, self.layout.delimiter());
        let mut damage: BTreeMap<_, _> = grid.bad_quotes.iter().map(|quote| (quote.line, quote.error(path))).collect();
        let may_span_lines = grid.rows.len() < block.line_count;
        let mut rows = std::mem::take(&mut grid.rows);
        rows.retain(|row| {
            let misfit = self.misfit(&grid, row).or_else(|| may_span_lines.then(|| self.swallowed_rows(&grid, row))?);
            misfit.map(|error| damage.insert(row.line, error)).is_none()
        });
        grid.rows = rows;

        let mark = match marked {
            Some(marked) if self.is_in_doubt(marked) => b',',
            Some(marked) => marked.mark,
            None => marks.of(b""),
        };
        let style = Style { layout: &self.layout, mark };
        let vectors = self.schema.fields.iter().zip(&self.columns).enumerate().map(|(leaf, (field, &column))| {
            if !self.fields.has(leaf) {
                return Tree::Leaf(Column::unread(grid.rows.len()));
            }
            let refusal = |row: &Row| {
                let word = grid.word(row, column);
                match (marked, Marked::new(word, row.line)) {
                    (Some(first), Some(other)) if other.mark != first.mark => first.conflict(&other, path),
                    (Some(_), Some(other)) if other.mark != mark => other.doubt(path),
                    _ => field.refusal(word, row.line, path, *marks),
                }
            };
            let mut refuse = |row: &Row| _ = damage.entry(row.line).or_insert_with(|| refusal(row));
            Tree::Leaf(Column::Stacked(field.parse(&grid, column, style, &mut refuse)))
        });
        let columns = Tree::Record(self.schema.names.clone(), vectors.collect());
        Rows { columns, numbers: grid.rows.iter().map(|row| row.line).collect(), unit: "line" }.around(damage)
    }

    /// What is wrong with the number of cells in `row`, if anything.
    fn misfit(&self, grid: &Grid, row: &Row) -> Option<Error> {
        let (Layout { path, names, dialect, .. }, line) = (&self.layout, row.line);
        if row.width != names.len() {
            return Some(fault!(
                "line {line} of {path} has {}, but the table has {}", plural(row.width, "cell"), names.len();
                "a cell that holds {} needs quotes; mend the row, or drop it with `ignore_errors`", dialect.delimiter
            ));
        }
        let filled = self.spare.clone().find(|&column| !grid.word(row, column).is_empty())?;
        Some(fault!(
            "line {line} of {path} has a value in cell {}, whose column has no name and began empty", filled + 1;
            "name all the columns with `names=[...]`"
        ))
    }

    /// Many who write TSV never quote. A quote that happens to begin a cell then seems to hold the rows after it.
    fn swallowed_rows(&self, grid: &Grid, row: &Row) -> Option<Error> {
        let delimiter = self.layout.delimiter();
        if !matches!(delimiter, b'\t' | b'|') || self.schema.options.quoting.is_some() || row.width == 1 {
            return None;
        }
        let last = grid.line_after(row) - 1;
        let is_whole_row = |line: &[u8]| memchr_iter(delimiter, line).count() == row.width - 1;
        let mut lines = grid.text_of(row).split_inclusive(|&byte| byte == b'\n');
        (last > row.line && lines.all(is_whole_row)).then(|| {
            fault!(
                "lines {} to {last} of {} are either one row with a quoted cell, or a row each", row.line, self.layout.path;
                "pass `quoting=false` if quotes are ordinary characters there, or else `quoting=true`"
            )
            .blaming(Culprit::Script)
        })
    }
}
