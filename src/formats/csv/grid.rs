//! A block split into rows and cells, which stay where they are in its text.

use std::ops::Range;

use memchr::memchr_iter;
use wide::u8x16;

use super::cell;
use super::quotes::{QUOTE, Quote, line_end};
use crate::error::{Error, fault};
use crate::formats::text::Block;
use crate::storage::paths::FilePath;
use crate::tensor::ops::simd::widest;

const WINDOW: usize = u64::BITS as usize;

pub struct Grid<'a> {
    pub text: &'a [u8],
    /// Where each cell begins. It ends a byte before the next does.
    starts: Vec<usize>,
    /// The rows that have a filled cell.
    pub rows: Vec<Row>,
    pub bad_quotes: Vec<BadQuote>,
}

#[derive(Clone, Copy)]
pub struct Row {
    first_cell: usize,
    pub width: usize,
    pub line: u64,
}

/// It costs its row.
pub struct BadQuote {
    pub line: u64,
    pub is_comment: bool,
    pub closes_on_its_line: bool,
}

impl<'a> Grid<'a> {
    pub fn new(block: &'a Block, delimiter: u8) -> Grid<'a> {
        widest(
            #[inline(always)]
            || Grid::split(block, delimiter),
        )
    }

    #[inline(always)]
    fn split(block: &'a Block, delimiter: u8) -> Grid<'a> {
        let text = block.text.bytes();
        let (mut starts, mut rows) = (Vec::with_capacity(text.len() / 4), Vec::with_capacity(block.line_count));
        let (mut bad_quotes, mut window) = (Vec::new(), 0);
        let (mut first_cell, mut line, mut quoted_lines) = (0, block.first_line, 0);
        starts.push(0);
        'windows: while window < text.len() {
            let (mut delimiters, mut others) = marks(&text[window..], delimiter);
            delimiters &= !others; // A file of one column has LF for its delimiter.
            loop {
                // The delimiters before the next LF or quote, or all that are left.
                let mut before = delimiters & others.wrapping_sub(1) & !others;
                delimiters ^= before;
                starts.extend((0..before.count_ones()).map(|_| {
                    let at = window + before.trailing_zeros() as usize;
                    before &= before - 1;
                    at + 1
                }));
                if others == 0 {
                    break;
                }
                let at = window + others.trailing_zeros() as usize;
                others &= others - 1;
                if text[at] == b'\n' {
                    starts.push(at + 1);
                    rows.push(Row { first_cell, width: starts.len() - 1 - first_cell, line });
                    (first_cell, line, quoted_lines) = (starts.len() - 1, line + quoted_lines + 1, 0);
                    continue;
                }
                match Quote::at(text, at, delimiter) {
                    Quote::Literal => continue,
                    Quote::Closed(end) => {
                        quoted_lines += memchr_iter(b'\n', &text[at..end]).count() as u64;
                        window = end;
                    }
                    bad => {
                        window = line_end(text, at) + 1;
                        bad_quotes.push(BadQuote {
                            line: line + quoted_lines,
                            is_comment: text[starts[first_cell]] == b'#',
                            closes_on_its_line: matches!(bad, Quote::Stray(closing) if closing < window),
                        });
                        starts.push(window);
                        (first_cell, line, quoted_lines) = (starts.len() - 1, line + quoted_lines + 1, 0);
                    }
                }
                continue 'windows;
            }
            window += WINDOW;
        }
        let mut grid = Grid { text, starts, rows: Vec::new(), bad_quotes };
        rows.retain(|row| !grid.is_blank(row));
        grid.rows = rows;
        grid
    }

    /// Where a cell is, with its quotes and padding.
    #[inline(always)]
    pub fn span(&self, row: &Row, column: usize) -> Range<usize> {
        self.starts[row.first_cell + column]..self.starts[row.first_cell + column + 1] - 1
    }

    #[inline]
    pub fn raw(&self, row: &Row, column: usize) -> &'a [u8] {
        &self.text[self.span(row, column)]
    }

    /// The columns in which `row` has something.
    pub fn filled(&self, row: &Row) -> impl DoubleEndedIterator<Item = usize> {
        (0..row.width).filter(move |&column| !matches!(self.raw(row, column).trim_ascii(), b"" | b"\"\""))
    }

    /// What a row's cell says, trimmed even inside quotes. Doubled quotes stay doubled.
    #[inline]
    pub fn word(&self, row: &Row, column: usize) -> &'a [u8] {
        cell::unquoted(self.raw(row, column)).trim_ascii()
    }

    pub fn is_comment(&self, row: &Row) -> bool {
        self.raw(row, 0).starts_with(b"#")
    }

    pub fn is_quoted(&self, row: &Row, column: usize) -> bool {
        self.raw(row, column).trim_ascii_start().starts_with(&[QUOTE])
    }

    pub fn is_all_quoted(&self, row: &Row) -> bool {
        (0..row.width).all(|column| self.is_quoted(row, column))
    }

    /// Whether any cell of `row` has spaces around it.
    pub fn is_padded(&self, row: &Row) -> bool {
        (0..row.width).map(|column| cell::without_cr(self.raw(row, column))).any(|raw| raw.trim_ascii() != raw)
    }

    /// All its lines, each with its LF.
    pub fn text_of(&self, row: &Row) -> &'a [u8] {
        &self.text[self.starts[row.first_cell]..self.starts[row.first_cell + row.width]]
    }

    /// The line that follows `row`.
    pub fn line_after(&self, row: &Row) -> u64 {
        row.line + memchr_iter(b'\n', self.text_of(row)).count() as u64
    }

    /// A single `""` is how writers mark a row of empty strings, so that one counts.
    #[inline]
    fn is_blank(&self, row: &Row) -> bool {
        let quoted = || (0..row.width).filter(|&column| self.raw(row, column).contains(&QUOTE)).count();
        self.filled(row).next().is_none() && quoted() != 1
    }
}

impl BadQuote {
    pub fn error(&self, path: &FilePath) -> Error {
        let problem = if self.closes_on_its_line { "text after a closing quote" } else { "a quote that is not closed" };
        fault!(
            "line {} of {path} has {problem}", self.line;
            "pass `quoting=false` if quotes are ordinary characters, or `backslashes=true` if `\\\"` stands for one; \
             else mend the row, or drop it with `ignore_errors`"
        )
    }
}

/// A bit for each delimiter, and one for each LF and quote, in the first window of `text`.
#[inline(always)]
fn marks(text: &[u8], delimiter: u8) -> (u64, u64) {
    let Some(window) = text.first_chunk::<WINDOW>() else {
        let bits =
            |is_mark: &dyn Fn(u8) -> bool| text.iter().rfold(0, |marks, &byte| marks << 1 | u64::from(is_mark(byte)));
        return (bits(&|byte| byte == delimiter), bits(&|byte| byte == b'\n' || byte == QUOTE));
    };
    window.as_chunks::<16>().0.iter().rfold((0, 0), |(delimiters, others), &bytes| {
        let bits = |wanted: u8| u64::from(u8x16::from_array(bytes).simd_eq(u8x16::splat(wanted)).to_bitmask());
        (delimiters << 16 | bits(delimiter), others << 16 | bits(b'\n') | bits(QUOTE))
    })
}
