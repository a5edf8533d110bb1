//! Which character separates the cells of a file.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use super::evidence::Evidence;
use super::grid::{Grid, Row};
use super::quotes::QUOTE;
use crate::error::{Result, bail};
use crate::formats::paths::FilePath;
use crate::formats::text::Block;
use crate::wording::{excerpt, quoted};

pub const CANDIDATES: [u8; 4] = *b",;\t|";
/// The delimiter of a file with one column: it splits no row.
pub const NONE: u8 = b'\n';
/// More unsplit lines than this above a shorter table are no titles, but a single column.
const MOST_TITLES: usize = 20;

pub fn checked_delimiter(text: &[u8]) -> Result<u8> {
    match *text {
        [byte] if byte.is_ascii() && !matches!(byte, QUOTE | b'\n' | b'\r') => Ok(byte),
        _ => bail!(
            "{} can't be a delimiter", excerpt(text, 20);
            "give one ASCII character other than a quote or a line break, such as \";\" or \"\\t\""
        ),
    }
}

/// The delimiter that a line like `sep=;` declares. Spreadsheets may quote or pad it.
pub fn declared(line: &[u8]) -> Option<u8> {
    let line = line.strip_prefix(b"\"").and_then(|rest| rest.strip_suffix(b"\"")).unwrap_or(line);
    let (key, [delimiter, padding @ ..]) = line.split_at_checked(4)? else { return None };
    let is_declaration = key.eq_ignore_ascii_case(b"sep=") && padding.iter().all(|byte| byte == delimiter);
    checked_delimiter(&[*delimiter]).ok().filter(|_| is_declaration)
}

/// The candidate that splits most rows evenly, then leaves fewest string columns.
pub fn detect(head: &Block, path: &FilePath) -> Result<u8> {
    let present = CANDIDATES.into_iter().filter(|&candidate| memchr::memchr(candidate, head.text.bytes()).is_some());
    let mut scores: Vec<_> = present.filter_map(|candidate| Some((score(head, candidate)?, candidate))).collect();
    scores.sort_by_key(|&(score, _)| score);
    match scores[..] {
        [(best, first), (next, second), ..] if best == next => {
            let (first, second) = (quoted(&[first]), quoted(&[second]));
            bail!(
                "both {first} and {second} could be the delimiter of {path}";
                "choose with `delimiter={first}` or `delimiter={second}`"
            )
        }
        [(_, best), ..] => Ok(best),
        [] => Ok(NONE),
    }
}

/// Less is better. None if `delimiter` makes no table.
fn score(head: &Block, delimiter: u8) -> Option<(Reverse<usize>, usize)> {
    let grid = Grid::new(head, delimiter);
    let is_comment = |row: &&Row| grid.raw(row, 0).starts_with(b"#");
    let comments = grid.rows.iter().take_while(is_comment).count();
    // The last of them may be the header.
    let rows = &grid.rows[if comments == grid.rows.len() { 0 } else { comments.saturating_sub(1) }..];
    let width = commonest_width(rows.iter().filter(|row| row.width > 1))?;
    let even: Vec<_> = rows.iter().copied().filter(|row| row.width == width).collect();
    let titles = rows.iter().take_while(|row| row.width == 1).count();
    let unsplit = rows[titles..].iter().filter(|row| row.width == 1).count();
    let is_table = titles == 0 || even.len() > unsplit.max(1) && titles <= MOST_TITLES.max(even.len());
    let body = &even[usize::from(even.len() > 1)..];
    let strings = (0..width).filter(|&column| Evidence::of_column(&grid, body, column, delimiter).is_string());
    is_table.then(|| (Reverse(even.len()), strings.count()))
}

/// Of widths that are equally common, the greatest.
pub fn commonest_width<'a>(rows: impl IntoIterator<Item = &'a Row>) -> Option<usize> {
    let mut counts = BTreeMap::<usize, usize>::new();
    rows.into_iter().for_each(|row| *counts.entry(row.width).or_default() += 1);
    counts.into_iter().max_by_key(|&(_, count)| count).map(|(width, _)| width)
}
