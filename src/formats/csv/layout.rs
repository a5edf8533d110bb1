//! How one file is laid out: its delimiter, its titles, its header and its columns.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use super::blocks::Blocks;
use super::delimiter::{self, Delimiter, commonest_width};
use super::dialect::{Backslashes, Dialect};
use super::evidence::Evidence;
use super::grid::{Grid, Row};
use super::header::{Precedent, Table, Verdict};
use super::marks::Marks;
use super::quotes::QUOTE;
use super::{Options, cell};
use crate::error::{Culprit, Error, Result, ensure, fault};
use crate::formats::text::Block;
use crate::storage::paths::FilePath;
use crate::storage::signature;
use crate::wording::plural;

pub struct Layout {
    pub path: FilePath,
    pub dialect: Dialect,
    pub marks: Marks,
    /// Whether spaces around text are padding.
    pub is_padded: bool,
    /// Whether the first row has quotes around every cell, as its writer may then put around every cell of every row.
    pub quotes_all: bool,
    pub first_row: Precedent,
    /// One for each cell of a row.
    pub names: Vec<Arc<str>>,
    /// The columns after this many are unnamed and empty.
    pub used: usize,
}

impl Layout {
    /// Whether a cell of text is missing. `""` is the empty text, unless every cell has quotes.
    #[inline]
    pub fn lacks_text(&self, grid: &Grid, row: &Row, column: usize) -> bool {
        let raw = grid.raw(row, column);
        match if self.is_padded { raw.trim_ascii() } else { cell::without_cr(raw) } {
            [] => true,
            [QUOTE, QUOTE] => self.quotes_all && grid.is_all_quoted(row),
            _ => false,
        }
    }

    /// Leaves `blocks` at the first row of data. None if the file has no row at all.
    pub fn detect(
        blocks: &mut Blocks,
        path: &FilePath,
        options: &Options,
        precedent: Option<&Precedent>,
    ) -> Result<Option<Layout>> {
        let mut declared = None;
        while let Some(head) = blocks.head()? {
            let blank_lines = head.lines().take_while(|line| line.trim_ascii().is_empty()).count();
            if let Some(delimiter) = head.lines().nth(blank_lines).and_then(delimiter::declared) {
                declared = Some(delimiter);
                blocks.skip(blank_lines + 1);
                continue;
            }
            require_table(&head, path, options)?;
            let dialect = dialect(&head, path, options, declared.clone())?;
            let is_stated = options.delimiter.is_some() || declared.is_some();
            let usual = dialect.usual(&head);
            let marks = options.decimal.unwrap_or(Marks::under(dialect.delimiter.byte()));
            let grid = Grid::new(&usual, dialect.delimiter.byte());
            let Some((layout, data_line)) =
                (Head { grid, dialect, is_stated, marks, path, options, precedent }).layout()?
            else {
                blocks.skip(head.line_count);
                continue;
            };
            blocks.skip(data_line.saturating_sub(head.first_line) as usize);
            blocks.read_as(&layout.dialect);
            return Ok(Some(layout));
        }
        Ok(None)
    }

    /// What separates the cells in the blocks.
    pub fn delimiter(&self) -> u8 {
        self.dialect.delimiter.byte()
    }
}

fn require_table(head: &Block, path: &FilePath, options: &Options) -> Result<()> {
    let first = head.lines().find(|line| !line.trim_ascii().is_empty()).unwrap_or_default();
    ensure!(
        !first.contains(&0), "{path} holds binary data, not CSV";
        "use the reader for its format; if it is UTF-16 text, pass `encoding=\"utf-16le\"`"
    );
    let is_object = first.starts_with(b"{\"") && first.trim_ascii_end().ends_with(b"}");
    let is_document = matches!(first.trim_ascii(), b"{" | b"[") || first.starts_with(b"[{\"");
    ensure!(
        options.delimiter.is_some() || !(is_object || is_document), "{path} holds JSON, not CSV"; "read it with `read_jsonl`"
    );
    if signature::is_web_page(first) { Err(signature::web_page(path)) } else { Ok(()) }
}

/// Backslashes are taken for escapes where that mends every bad quote.
fn dialect(head: &Block, path: &FilePath, options: &Options, declared: Option<Delimiter>) -> Result<Dialect> {
    let with = |backslashes| -> Result<Dialect> {
        let split_by = |delimiter| Dialect { delimiter, has_quotes: options.quoting != Some(false), backslashes };
        let stated = options.delimiter.clone().or(declared.clone());
        stated.map_or_else(|| delimiter::detect(head, path, split_by), Ok).map(split_by)
    };
    let bad_quotes = |dialect: &Dialect| {
        let usual = dialect.usual(head);
        let grid = Grid::new(&usual, dialect.delimiter.byte());
        // The head may end inside a cell.
        grid.bad_quotes
            .iter()
            .filter(|quote| quote.line < grid.rows.last().map_or(0, |row| row.line) || quote.closes_on_its_line)
            .count()
    };
    if options.backslashes == Some(true) {
        return with(Backslashes::Everywhere);
    }
    let plain = with(Backslashes::Nowhere)?;
    let may_escape = options.backslashes.is_none() && memchr::memmem::find(head.text.bytes(), b"\\\"").is_some();
    let escaped = (may_escape && bad_quotes(&plain) > 0).then(|| with(Backslashes::InQuotes).ok()).flatten();
    Ok(escaped.filter(|escaped| bad_quotes(escaped) == 0).unwrap_or(plain))
}

/// A file that could be read in two ways is no bad record: the script must say which is meant.
fn ambiguous(error: Error) -> Error {
    error.blaming(Culprit::Script)
}

/// The first lines of a file.
struct Head<'a> {
    grid: Grid<'a>,
    dialect: Dialect,
    /// Whether the script or the file names the delimiter.
    is_stated: bool,
    marks: Marks,
    path: &'a FilePath,
    options: &'a Options,
    precedent: Option<&'a Precedent>,
}

impl Head<'_> {
    /// The layout, and the line on which the data starts.
    fn layout(&self) -> Result<Option<(Layout, u64)>> {
        let (titles, table) = self.grid.rows.split_at(self.title_count());
        self.refuse_one_column_as_table(titles, table)?;
        let has_header = !table.is_empty() && self.has_header(table)?;
        let (header, body) = table.split_at(usize::from(has_header));
        // A row lost above the table may have been its header.
        let data_line = header.last().or(titles.last()).map_or(0, |row| self.grid.line_after(row));
        let bad_quote = self.grid.bad_quotes.iter().find(|quote| !quote.is_comment);
        if let Some(quote) = bad_quote.filter(|quote| quote.line < data_line || table.is_empty()) {
            return Err(quote.error(self.path));
        }
        let Some(first) = table.first() else { return Ok(None) };
        ensure!(
            has_header || !self.may_be_numbers_with_commas(titles, body),
            "{} is either a title above two columns, or one column of numbers with commas in them", self.path;
            "write `header=false` for two columns, or `delimiter=\";\"` for one with decimal commas"
        );
        let has_row_names = header.first().is_some_and(|header| self.has_row_names(header, body));
        let (width, used) =
            if has_row_names { (first.width + 1, first.width + 1) } else { self.widths(header.first(), body) };
        let (names, used) = self.names(header.first(), usize::from(has_row_names), width, used)?;
        let padded_rows = body.iter().filter(|row| self.grid.is_padded(row)).count();
        let layout = Layout {
            path: self.path.clone(),
            dialect: self.dialect.clone(),
            marks: self.marks,
            quotes_all: self.grid.is_all_quoted(first),
            is_padded: self.grid.is_padded(first) && 2 * padded_rows >= body.len(),
            first_row: Precedent::new(&self.grid, first, has_header),
            names,
            used,
        };
        Ok(Some((layout, data_line)))
    }

    fn title_count(&self) -> usize {
        let (grid, rows) = (&self.grid, &self.grid.rows);
        let is_comment = |row: &Row| grid.is_comment(row);
        let is_wide = |row: &Row| grid.filled(row).any(|column| column > 0);
        let Some(first) = rows.iter().position(|row| is_wide(row) && !is_comment(row)) else { return 0 };
        let width = commonest_width(&rows[first..]);
        let is_title = |row: &Row| match is_wide(row) {
            _ if Some(row.width) != width => true,
            // Like `# x,y`, it is the header unless another follows.
            true => !self.has_value(&rows[first]) && rows[first..].iter().any(|row| self.has_value(row)),
            // As wide as the table and with no header below, it is the header or a row with empty cells.
            false => {
                self.options.header != Some(false)
                    && !self.has_value(row)
                    && (is_comment(row) || !self.has_value(&rows[first]))
            }
        };
        rows[..first].iter().take_while(|row| is_title(row)).count()
    }

    /// Whether `row` has a number or a bool.
    fn has_value(&self, row: &Row) -> bool {
        (0..row.width).any(|column| !Evidence::default().with(self.grid.word(row, column), self.marks).is_string())
    }

    fn has_header(&self, rows: &[Row]) -> Result<bool> {
        let (path, first) = (self.path, &rows[0]);
        let repeated = self.precedent.filter(|precedent| precedent.is_repeated_by(&self.grid, first));
        if let Some(stated) = self.options.header.or(repeated.and_then(|precedent| precedent.is_header.then_some(true)))
        {
            return Ok(stated);
        }
        let table = self.table(rows);
        let verdict = match (table.by_dtypes(), self.precedent) {
            (Some(Verdict::Names), _) if repeated.is_some() => Verdict::Doubtful("the first file has it as data"),
            (None | Some(Verdict::Doubtful(_)), Some(precedent)) if !precedent.is_header => Verdict::Data,
            (Some(verdict), _) => verdict,
            (None, _) => table.by_likeness(self.options.names.as_deref()),
        };
        let Verdict::Doubtful(reason) = verdict else { return Ok(verdict == Verdict::Names) };
        Err(ambiguous(fault!(
            "the first row of {path} may be a header or data: {reason}";
            "pass `header=true` or `header=false`"
        )))
    }

    fn table<'a>(&'a self, rows: &'a [Row]) -> Table<'a> {
        let body = rows[1..].iter().copied().filter(|row| row.width >= rows[0].width).collect();
        Table { grid: &self.grid, first: &rows[0], body, marks: self.marks }
    }

    /// R's `write.table` quotes a name before each row, and gives those no name of their own.
    fn has_row_names(&self, header: &Row, body: &[Row]) -> bool {
        let is_named = |row: &Row| row.width == header.width + 1 && self.grid.is_quoted(row, 0);
        let names_all = self.options.names.as_ref().is_some_and(|names| names.len() == header.width + 1);
        let is_as_r_writes = (0..header.width).all(|column| self.grid.is_quoted(header, column))
            && body.iter().all(is_named)
            && body.iter().any(|row| !self.grid.word(row, header.width).is_empty());
        is_as_r_writes || names_all && commonest_width(body) == Some(header.width + 1)
    }

    /// Whether commas were detected below a line that has none, and that may be the header of a single column.
    fn may_be_one_column(&self, titles: &[Row]) -> bool {
        titles.last().is_some_and(|title| title.width == 1 && !self.grid.is_comment(title))
            && self.dialect.delimiter == Delimiter::Byte(b',')
            && self.options.delimiter.is_none()
    }

    /// Refuses a table that may be one column whose cells hold the delimiter, and whose header seems to be a title.
    fn refuse_one_column_as_table(&self, titles: &[Row], table: &[Row]) -> Result<()> {
        let (Some(title), Some(first)) = (titles.last(), table.first()) else { return Ok(()) };
        let delimiter = &self.dialect.delimiter;
        let reads_as_prose = |row: &Row| (1..row.width).all(|column| self.grid.raw(row, column).starts_with(b" "));
        let may_be_cells = match delimiter {
            // Writers put quotes around a cell with a comma, but not around one with another delimiter.
            Delimiter::Byte(b',') => self.may_be_one_column(titles) && table.iter().all(reads_as_prose),
            _ => {
                titles.iter().all(|title| title.width == 1 && !self.grid.is_comment(title))
                    && self.grid.line_after(title) == first.line
                    && !self.is_stated
                    && self.options.header != Some(false)
                    && !self.grid.is_quoted(first, 0)
            }
        };
        if may_be_cells && self.table(table).by_dtypes() != Some(Verdict::Names) {
            return Err(ambiguous(fault!(
                "{} is either one column of text with {delimiter} in it, or a table below a title", self.path;
                "pass `delimiter=\"\\n\"` for one column, or `delimiter={delimiter}`"
            )));
        }
        Ok(())
    }

    fn may_be_numbers_with_commas(&self, titles: &[Row], body: &[Row]) -> bool {
        let is_number =
            |row: &Row| (0..row.width).all(|column| cell::is_integer(self.grid.raw(row, column).trim_ascii_end()));
        self.may_be_one_column(titles)
            && self.options.header.is_none()
            && body.iter().all(|row| row.width <= 2 && is_number(row))
    }

    /// How many cells a row has, and how many of them come before the columns that are unnamed and empty.
    fn widths(&self, header: Option<&Row>, body: &[Row]) -> (usize, usize) {
        let reach = |row: &Row| self.grid.filled(row).next_back().map_or(1, |last| last + 1);
        let named = header.map_or(1, reach);
        let used = |width| body.iter().filter(|row| row.width == width).map(reach).fold(named, usize::max);
        let common = commonest_width(body);
        let width = match header {
            // The rows may end in a delimiter that the header lacks, or the other way round.
            Some(header) if body.iter().all(|row| row.width != header.width) => {
                common.filter(|&common| common >= named && used(common) == named).unwrap_or(header.width)
            }
            Some(header) => header.width,
            None => common.unwrap_or(1),
        };
        (width, used(width))
    }

    /// A name for each cell of a row, and how many are in use. The header lacks the first `unnamed`.
    fn names(&self, header: Option<&Row>, unnamed: usize, width: usize, used: usize) -> Result<(Vec<Arc<str>>, usize)> {
        let (path, given) = (self.path, self.options.names.as_deref());
        let used_names = given.map_or(used, <[_]>::len);
        ensure!(
            (used..=width).contains(&used_names),
            "`names` has {}, but {path} has {}", plural(used_names, "name"), plural(used, "column");
            "name every column, and choose among them with `columns`"
        );
        let name = |column: usize| -> Arc<str> {
            let mut text = Vec::new();
            match (given, header) {
                (Some(given), _) if column < given.len() => return given[column].clone(),
                (None, Some(header)) if (unnamed..unnamed + header.width).contains(&column) => {
                    cell::append_string(self.grid.raw(header, column - unnamed), &mut text);
                }
                _ => {}
            }
            match String::from_utf8_lossy(&text).trim() {
                "" => format!("column{column}").into(),
                name => name.into(),
            }
        };
        Ok((numbered((0..width).map(name).collect()), used_names))
    }
}

/// The second `x` becomes `x_1`, and so on, passing over names that are taken.
fn numbered(mut names: Vec<Arc<str>>) -> Vec<Arc<str>> {
    let mut taken: HashSet<_> = names.iter().cloned().collect();
    let mut repeats = HashMap::new();
    for name in &mut names {
        let Some(count) = repeats.get_mut(name) else {
            repeats.insert(name.clone(), 0);
            continue;
        };
        *name = loop {
            *count += 1;
            let numbered: Arc<str> = format!("{name}_{count}").into();
            if taken.insert(numbered.clone()) {
                break numbered;
            }
        };
    }
    names
}
