//! Whether the first row of a table holds names or data. A wrong guess would lose a row or add one, so doubt is an error.

use std::collections::HashSet;
use std::sync::Arc;

use super::cell;
use super::evidence::Evidence;
use super::grid::{Grid, Row};
use super::marks::Marks;

const YEARS: std::ops::RangeInclusive<i128> = 1900..=2100;
/// Text of this many words is a sentence, where a name has few.
const SENTENCE_WORDS: usize = 5;

#[derive(Clone, Copy, PartialEq)]
pub enum Verdict {
    Names,
    Data,
    /// With the reason, which completes "it may be data, since ..." or its opposite.
    Doubtful(&'static str),
}

/// The first row of the first file. The other files of a table are held to it.
#[derive(Clone)]
pub struct Precedent {
    words: HashSet<Vec<u8>>,
    pub is_header: bool,
}

impl Precedent {
    pub fn new(grid: &Grid, first: &Row, is_header: bool) -> Precedent {
        Precedent { words: words(grid, first), is_header }
    }

    pub fn is_repeated_by(&self, grid: &Grid, first: &Row) -> bool {
        self.words == words(grid, first)
    }
}

fn words(grid: &Grid, row: &Row) -> HashSet<Vec<u8>> {
    grid.filled(row).map(|column| grid.word(row, column).into()).collect()
}

pub struct Table<'a> {
    pub grid: &'a Grid<'a>,
    pub first: &'a Row,
    /// The rows below that are at least as wide.
    pub body: Vec<Row>,
    pub marks: Marks,
}

impl Table<'_> {
    /// What numbers and bools prove, if there are any. Missing values alone prove nothing.
    pub fn by_dtypes(&self) -> Option<Verdict> {
        let Table { grid, first, body, marks } = self;
        let mut fitting = Vec::new();
        for column in 0..first.width {
            let word = grid.word(first, column);
            let below = match body.is_empty() {
                true => Evidence::default().with(word, *marks),
                false => Evidence::of_column(grid, body, column, *marks),
            };
            if below.is_string() || cell::is_missing(word) {
                continue;
            }
            // A code like `007` is data, though it makes its column strings.
            if below.with(word, *marks).is_string() && !cell::is_integer(word) {
                return Some(Verdict::Names);
            }
            fitting.push(column);
        }
        (!fitting.is_empty()).then(|| self.of_numbers(&fitting))
    }

    /// For a first row whose numbers fit those below them, in `columns`.
    fn of_numbers(&self, columns: &[usize]) -> Verdict {
        let Table { grid, first, body, .. } = self;
        let below = || body.iter().flat_map(|row| columns.iter().map(move |&column| (row, column)));
        let integers_below = || below().filter_map(|(row, column)| cell::integer(grid.word(row, column)));
        if body.is_empty() {
            return Verdict::Data;
        }
        if columns.iter().all(|&column| grid.is_quoted(first, column))
            && !below().any(|(row, column)| grid.is_quoted(row, column))
        {
            return Verdict::Names;
        }
        let numbers: Option<Vec<_>> = columns.iter().map(|&column| cell::integer(grid.word(first, column))).collect();
        let Some(numbers) = numbers else { return Verdict::Data };
        let are_years = numbers.iter().all(|number| YEARS.contains(number))
            && (numbers.is_sorted_by(|a, b| a < b) || numbers.is_sorted_by(|a, b| a > b))
            && !integers_below().any(|number| YEARS.contains(&number));
        let are_positions = numbers.len() > 1 && numbers.iter().copied().eq(0..numbers.len() as i128);
        let has_index = grid.word(first, 0).is_empty();
        match numbers.len() {
            2.. if are_years => Verdict::Names,
            _ if are_years => Verdict::Doubtful("it has a year above other numbers"),
            _ if are_positions && (has_index || integers_below().next().is_none()) => Verdict::Names,
            3.. if are_positions => Verdict::Doubtful("it counts the columns from 0"),
            _ => Verdict::Data,
        }
    }

    /// For a table of nothing but strings, which has a header unless its first row looks like the others.
    pub fn by_likeness(&self, given_names: Option<&[Arc<str>]>) -> Verdict {
        let Table { grid, first, body, .. } = self;
        if let Some(given) = given_names {
            let is_named = |(column, name): (usize, &Arc<str>)| {
                column < first.width && grid.word(first, column).eq_ignore_ascii_case(name.as_bytes())
            };
            return match given.iter().enumerate().any(is_named) {
                true => Verdict::Names,
                false => Verdict::Doubtful("every column is text, and `names` is given"),
            };
        }
        // Files that were joined end to end repeat their header.
        let is_repeat = |row: &Row| (0..first.width).all(|column| grid.word(row, column) == grid.word(first, column));
        let body: Vec<_> = body.iter().filter(|row| first.width == 1 || !is_repeat(row)).collect();
        let mut doubt = None;
        for column in grid.filled(first) {
            let word = grid.word(first, column);
            let below: Vec<_> = body.iter().map(|row| grid.word(row, column)).filter(|word| !word.is_empty()).collect();
            let Some(pattern) = below.first().map(|word| pattern_of(word)) else { continue };
            if pattern.is_some() && below.iter().all(|word| pattern_of(word) == pattern) {
                if pattern_of(word) != pattern {
                    return Verdict::Names;
                }
                doubt = Some("a cell of it has the form of those below");
            } else if below.iter().filter(|&&other| other == word).count() * 100 >= below.len() {
                doubt = Some("a cell of it comes again below");
            } else if is_sentence(word) && 2 * below.iter().filter(|word| is_sentence(word)).count() > below.len() {
                doubt = Some("it holds a sentence, as the rows below do");
            }
        }
        doubt.map_or(Verdict::Names, Verdict::Doubtful)
    }
}

fn is_sentence(text: &[u8]) -> bool {
    text.split(u8::is_ascii_whitespace).count() >= SENTENCE_WORDS
}

/// What file names, dates and ids have in common: an extension, or their runs of digits and letters. None for words.
fn pattern_of(word: &[u8]) -> Option<Vec<u8>> {
    if let Some(dot) = word.iter().rposition(|&byte| byte == b'.')
        && (2..=4).contains(&word[dot + 1..].len())
        && word[dot + 1].is_ascii_alphabetic()
    {
        return Some(word[dot..].to_ascii_lowercase());
    }
    let class = |&byte: &u8| match byte {
        b'0'..=b'9' => b'0',
        _ if byte.is_ascii_alphabetic() || !byte.is_ascii() => b'a',
        other => other,
    };
    let mut classes: Vec<u8> = word.iter().map(class).collect();
    classes.dedup();
    classes.contains(&b'0').then_some(classes)
}
