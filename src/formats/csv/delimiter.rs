//! What separates the cells of a file.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use super::dialect::Dialect;
use super::evidence::Evidence;
use super::grid::{Grid, Row};
use super::marks::Marks;
use super::quotes::QUOTE;
use crate::error::{Result, bail};
use crate::formats::text::Block;
use crate::storage::paths::FilePath;
use crate::wording::{excerpt, quoted};

pub const CANDIDATES: [u8; 4] = *b",;\t|";
/// More unsplit lines than this above a shorter table are no titles, but a single column.
const MOST_TITLES: usize = 20;
/// ASCII's unit separator, which stands for a longer delimiter in rewritten text.
const STAND_IN: u8 = 0x1f;

#[derive(Clone, PartialEq)]
pub enum Delimiter {
    Byte(u8),
    Long(Arc<[u8]>),
    /// Any run of spaces and tabs, except at either end of a line.
    Spaces,
}

impl Delimiter {
    /// That of a file with one column: it splits no row.
    pub const NONE: Delimiter = Delimiter::Byte(b'\n');

    pub fn new(text: &[u8]) -> Result<Delimiter> {
        match *text {
            [b' '] => Ok(Delimiter::Spaces),
            [b'\n'] => Ok(Delimiter::NONE),
            _ if text.is_empty() || text.iter().any(|byte| matches!(*byte, QUOTE | b'\n' | b'\r')) => bail!(
                "{} can't be a delimiter", excerpt(text, 20);
                "give one such as \";\", \"\\t\" or \"::\", or \"\\n\" for a single column"
            ),
            [byte] if byte.is_ascii() => Ok(Delimiter::Byte(byte)),
            _ => Ok(Delimiter::Long(text.into())),
        }
    }

    /// What separates cells once the text is in its usual form.
    pub fn byte(&self) -> u8 {
        if let Delimiter::Byte(byte) = self { *byte } else { STAND_IN }
    }

    /// Its length, if `text` begins with it.
    pub fn length_at(&self, text: &[u8]) -> Option<usize> {
        let length = match self {
            Delimiter::Byte(byte) => usize::from(text.first() == Some(byte) && *byte != b'\n'),
            Delimiter::Long(long) if text.starts_with(long) => long.len(),
            Delimiter::Long(_) => 0,
            Delimiter::Spaces => text.iter().take_while(|byte| matches!(byte, b' ' | b'\t')).count(),
        };
        (length > 0).then_some(length)
    }
}

/// As a script writes it.
impl fmt::Display for Delimiter {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&match self {
            Delimiter::Byte(byte) => quoted(&[*byte]),
            Delimiter::Long(long) => quoted(long),
            Delimiter::Spaces => quoted(b" "),
        })
    }
}

pub fn one_character(text: &[u8]) -> Result<u8> {
    match *text {
        [byte] if byte.is_ascii() && !matches!(byte, QUOTE | b'\n' | b'\r') => Ok(byte),
        _ => bail!(
            "{} can't be a delimiter", excerpt(text, 20);
            "give one ASCII character other than a quote or a line break, such as \";\" or \"\\t\""
        ),
    }
}

/// The delimiter that a line like `sep=;` declares. Spreadsheets may quote or pad it.
pub fn declared(line: &[u8]) -> Option<Delimiter> {
    let line = line.strip_prefix(b"\"").and_then(|rest| rest.strip_suffix(b"\"")).unwrap_or(line);
    let (key, [delimiter, padding @ ..]) = line.split_at_checked(4)? else { return None };
    let is_declaration = key.eq_ignore_ascii_case(b"sep=") && padding.iter().all(|byte| byte == delimiter);
    one_character(&[*delimiter]).ok().filter(|_| is_declaration).map(Delimiter::Byte)
}

/// The delimiter of the lines in `head`, which `dialect` splits if it is given one.
pub fn detect(head: &Block, path: &FilePath, dialect: impl Fn(Delimiter) -> Dialect) -> Result<Delimiter> {
    let colons = Delimiter::Long(b"::"[..].into());
    if memchr::memmem::find(head.text.bytes(), b"::").is_some()
        && EvenTable::of(head, &dialect(colons.clone())).is_some_and(|table| table.numeric_columns > 0)
        && !head.lines().all(|line| line.contains(&b',') || line.contains(&b'\t'))
    {
        return Ok(colons);
    }
    let is_quoted_name = |word: &[u8]| matches!(word, [QUOTE, name @ .., QUOTE] if !name.contains(&QUOTE));
    if head
        .lines()
        .next()
        .is_some_and(|line| line.contains(&b' ') && line.split(|&byte| byte == b' ').all(is_quoted_name))
    {
        return Ok(Delimiter::Spaces);
    }
    if let Some(byte) = best_candidate(head, path, &dialect)? {
        return Ok(Delimiter::Byte(byte));
    }
    match EvenTable::of(head, &dialect(Delimiter::Spaces)) {
        Some(table) if table.numeric_columns == table.width => Ok(Delimiter::Spaces),
        Some(table) if table.numeric_columns > 0 && table.rows > 1 => bail!(
            "{path} is either a table split by spaces, or one column of text";
            "choose with `delimiter=\" \"`, or `delimiter=\"\\n\"` for one column"
        ),
        _ => Ok(Delimiter::NONE),
    }
}

/// Rows that all have the same number of cells, and more than one.
struct EvenTable {
    rows: usize,
    width: usize,
    numeric_columns: usize,
}

impl EvenTable {
    fn of(head: &Block, dialect: &Dialect) -> Option<EvenTable> {
        let usual = dialect.usual(head);
        let grid = Grid::new(&usual, dialect.delimiter.byte());
        let rows: Vec<_> = grid.rows.iter().copied().skip_while(|row| grid.is_comment(row)).collect();
        let width = rows.first()?.width;
        if width == 1 || rows.iter().any(|row| row.width != width) {
            return None;
        }
        let body = &rows[usize::from(rows.len() > 1)..];
        let is_numeric = |&column: &usize| !Evidence::of_column(&grid, body, column, Marks::Point).is_string();
        Some(EvenTable { rows: rows.len(), width, numeric_columns: (0..width).filter(is_numeric).count() })
    }
}

/// The candidate that splits most rows evenly, then leaves fewest string columns.
fn best_candidate(head: &Block, path: &FilePath, dialect: impl Fn(Delimiter) -> Dialect) -> Result<Option<u8>> {
    let present = CANDIDATES.into_iter().filter(|&candidate| memchr::memchr(candidate, head.text.bytes()).is_some());
    let scored = |candidate| Some((score(&dialect(Delimiter::Byte(candidate)).usual(head), candidate)?, candidate));
    let mut scores: Vec<_> = present.filter_map(scored).collect();
    scores.sort_by_key(|&(score, _)| score);
    match scores[..] {
        [(best, first), (next, second), ..] if best == next => {
            let (first, second) = (quoted(&[first]), quoted(&[second]));
            bail!(
                "both {first} and {second} could be the delimiter of {path}";
                "choose with `delimiter={first}` or `delimiter={second}`"
            )
        }
        [(_, best), ..] => Ok(Some(best)),
        [] => Ok(None),
    }
}

/// Less is better. None if `delimiter` makes no table.
fn score(head: &Block, delimiter: u8) -> Option<(Reverse<usize>, usize)> {
    let grid = Grid::new(head, delimiter);
    let comments = grid.rows.iter().take_while(|row| grid.is_comment(row)).count();
    // The last of them may be the header.
    let rows = &grid.rows[if comments == grid.rows.len() { 0 } else { comments.saturating_sub(1) }..];
    let width = commonest_width(rows.iter().filter(|row| row.width > 1))?;
    let even: Vec<_> = rows.iter().copied().filter(|row| row.width == width).collect();
    let titles = rows.iter().take_while(|row| row.width == 1).count();
    let unsplit = rows[titles..].iter().filter(|row| row.width == 1).count();
    let is_table = titles == 0 || even.len() > unsplit.max(1) && titles <= MOST_TITLES.max(even.len());
    // Lists of many lengths below one word, as a column of tags has them, are no table below a title.
    let is_one_word = |row: &Row| !grid.is_comment(row) && !grid.word(row, 0).contains(&b' ');
    let are_lists = titles > 0 && delimiter != b',' && is_one_word(&rows[0]) && 4 * even.len() <= 3 * (rows.len() - 1);
    let body = &even[usize::from(even.len() > 1)..];
    let marks = Marks::under(delimiter);
    let strings = (0..width).filter(|&column| Evidence::of_column(&grid, body, column, marks).is_string());
    let strings = strings.count();
    (is_table && !(are_lists && strings == width)).then_some((Reverse(even.len()), strings))
}

/// Of widths that are equally common, the greatest.
pub fn commonest_width<'a>(rows: impl IntoIterator<Item = &'a Row>) -> Option<usize> {
    let mut counts = BTreeMap::<usize, usize>::new();
    rows.into_iter().for_each(|row| *counts.entry(row.width).or_default() += 1);
    counts.into_iter().max_by_key(|&(_, count)| count).map(|(width, _)| width)
}
