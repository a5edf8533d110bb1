//! How one file is laid out: its delimiter, its titles, its header and its columns.

use std::collections::HashSet;
use std::sync::Arc;

use super::blocks::Blocks;
use super::delimiter::{self, commonest_width};
use super::evidence::Evidence;
use super::grid::{Grid, Row};
use super::{Options, cell};
use crate::error::{Result, bail, ensure};
use crate::formats::paths::FilePath;
use crate::wording::{names, plural};

pub struct Layout {
    pub path: FilePath,
    pub delimiter: u8,
    /// One for each cell of a row.
    pub names: Vec<Arc<str>>,
    /// The columns after this many are unnamed and empty.
    pub used: usize,
}

impl Layout {
    /// Leaves `blocks` at the first row of data. None if the file has no row at all.
    pub fn detect(blocks: &mut Blocks, path: &FilePath, options: &Options) -> Result<Option<Layout>> {
        let mut declared = None;
        while let Some(head) = blocks.head()? {
            let blank_lines = head.lines().take_while(|line| line.trim_ascii().is_empty()).count();
            if let Some(delimiter) = head.lines().nth(blank_lines).and_then(delimiter::declared) {
                declared = Some(delimiter);
                blocks.skip(blank_lines + 1);
                continue;
            }
            ensure!(
                !head.lines().next().is_some_and(|line| line.contains(&0)), "{path} holds binary data, not CSV";
                "use the reader for its format; if it is UTF-16 text, save it as UTF-8 or with a byte order mark"
            );
            let is_object = |line: &[u8]| line.starts_with(b"{\"") && line.trim_ascii_end().ends_with(b"}");
            ensure!(
                options.delimiter.is_some() || !head.lines().nth(blank_lines).is_some_and(is_object),
                "{path} holds JSON, not CSV"; "read it with `read_jsonl`"
            );
            let delimiter = options.delimiter.or(declared).map_or_else(|| delimiter::detect(&head, path), Ok)?;
            let table = Head { grid: Grid::new(&head, delimiter), delimiter, path, options };
            let Some((layout, data_line)) = table.layout()? else {
                blocks.skip(head.line_count);
                continue;
            };
            blocks.skip(data_line.saturating_sub(head.first_line) as usize);
            return Ok(Some(layout));
        }
        Ok(None)
    }
}

/// The first lines of a file.
struct Head<'a> {
    grid: Grid<'a>,
    delimiter: u8,
    path: &'a FilePath,
    options: &'a Options,
}

impl Head<'_> {
    /// The layout, and the line on which the data starts.
    fn layout(&self) -> Result<Option<(Layout, u64)>> {
        let (titles, table) = self.grid.rows.split_at(self.title_count());
        let has_header = !table.is_empty() && self.options.header.unwrap_or_else(|| self.has_header(table));
        let (header, body) = table.split_at(usize::from(has_header));
        // A row lost above the table may have been its header.
        let data_line = header.last().or(titles.last()).map_or(0, |row| self.grid.line_after(row));
        let bad_quote = self.grid.bad_quotes.iter().find(|quote| !quote.is_comment);
        if let Some(quote) = bad_quote.filter(|quote| quote.line < data_line || table.is_empty()) {
            return Err(quote.error(self.path));
        }
        if table.is_empty() {
            return Ok(None);
        }
        ensure!(
            has_header || !self.may_be_numbers_with_commas(titles, body),
            "{} is either a title above two columns, or one column of numbers with commas in them", self.path;
            "write `header=false` for two columns, or `delimiter=\";\"` for one with decimal commas"
        );
        let (width, used) = self.widths(header.first(), body);
        let (names, used) = self.names(header.first(), width, used)?;
        Ok(Some((Layout { path: self.path.clone(), delimiter: self.delimiter, names, used }, data_line)))
    }

    fn title_count(&self) -> usize {
        let (grid, rows) = (&self.grid, &self.grid.rows);
        let is_comment = |row: &Row| grid.raw(row, 0).starts_with(b"#");
        let is_wide = |row: &Row| grid.filled(row).any(|column| column > 0);
        let Some(first) = rows.iter().position(|row| is_wide(row) && !is_comment(row)) else { return 0 };
        let width = commonest_width(&rows[first..]);
        let is_title = |row: &Row| match is_wide(row) {
            _ if Some(row.width) != width => true,
            // Like `# x,y`, it is the header unless another follows.
            true => !self.has_value(&rows[first]) && rows[first..].iter().any(|row| self.has_value(row)),
            // As wide as the table and with no header below, it is the header or a row with gaps.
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
        (0..row.width).any(|column| !Evidence::default().with(self.grid.word(row, column), self.delimiter).is_string())
    }

    /// True unless the first row fits every column that isn't strings. Gaps alone prove nothing.
    fn has_header(&self, table: &[Row]) -> bool {
        let first = &table[0];
        let body: Vec<_> = table[1..].iter().copied().filter(|row| row.width >= first.width).collect();
        if body.is_empty() {
            return !self.has_value(first);
        }
        let mut has_fitting_value = false;
        for column in 0..first.width {
            let (below, word) =
                (Evidence::of_column(&self.grid, &body, column, self.delimiter), self.grid.word(first, column));
            if below.is_string() || cell::is_missing(word) {
                continue;
            }
            // A code like `007` is data, though it makes its column strings.
            if below.with(word, self.delimiter).is_string() && !cell::is_integer(word) {
                return true;
            }
            has_fitting_value = true;
        }
        !has_fitting_value
    }

    fn may_be_numbers_with_commas(&self, titles: &[Row], body: &[Row]) -> bool {
        let is_number =
            |row: &Row| (0..row.width).all(|column| cell::is_integer(self.grid.raw(row, column).trim_ascii_end()));
        matches!(titles.last(), Some(title) if title.width == 1 && !self.grid.raw(title, 0).starts_with(b"#"))
            && (self.delimiter, self.options.delimiter, self.options.header) == (b',', None, None)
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

    /// A name for each cell of a row, and how many are in use.
    fn names(&self, header: Option<&Row>, width: usize, used: usize) -> Result<(Vec<Arc<str>>, usize)> {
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
                (None, Some(header)) if column < header.width => {
                    cell::append_string(self.grid.raw(header, column), &mut text);
                }
                _ => {}
            }
            match String::from_utf8_lossy(&text).trim() {
                "" => format!("column{column}").into(),
                name => name.into(),
            }
        };
        let (all, mut seen): (Vec<_>, _) = ((0..width).map(name).collect(), HashSet::new());
        if let Some(repeated) = all[..used_names].iter().find(|&name| !seen.insert(name)) {
            bail!(
                "{path} has two columns named {}", names([repeated]);
                "name all the columns with `names=[...]`, or write `header=false` if the first row is data"
            );
        }
        Ok((all, used_names))
    }
}
