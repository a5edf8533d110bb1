//! A tensor as people read it: its spec, then its values in aligned columns.

use std::fmt::{self, Write};

use unicode_width::UnicodeWidthStr;

use super::text::{EDGE, ends};
use super::{DType, Dense, Ragged, Sparse, Tensor};
use crate::wording::{commas, plural, printable, quoted};

const LINE_WIDTH: usize = 100;
/// A tensor with more values is abbreviated.
const MOST_VALUES: usize = 1000;
/// How many sparse entries or ragged rows stay at each end of a long list.
const EDGE_LINES: usize = 10;
/// A sparse matrix with no longer side is also drawn as a grid.
const GRID_SIDE: usize = 12;

impl fmt::Display for Tensor {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            _ if self.level() != 0 => f.write_str("none"),
            Tensor::Dense(dense) => match dense.shape() {
                [] if dense.dtype() == DType::Json => f.write_str(&printable(dense.bytes())),
                [] if dense.dtype().is_string() => f.write_str(&quoted(dense.bytes())),
                [] => f.write_str(&dense.literal(0)),
                _ if dense.size() == 0 => write!(f, "{} []", dense.spec()),
                _ => write_dense(dense, f),
            },
            Tensor::Sparse(sparse) => write_sparse(sparse, f),
            Tensor::Ragged(ragged) => write_ragged(ragged, f),
        }
    }
}

/// Some values of an array, as text. A gap stands for those left out.
enum Cells {
    Value(String),
    Gap,
    Axis(Vec<Cells>),
}

impl Cells {
    fn of(dense: &Dense, abbreviate: bool) -> Cells {
        let Some(&rows) = dense.shape().first() else { return Cells::Value(dense.literal(0)) };
        let shown = ends(rows, if abbreviate { EDGE } else { rows }, EDGE);
        Cells::Axis(shown.map(|row| row.map_or(Cells::Gap, |row| Cells::of(&dense.row(row), abbreviate))).collect())
    }

    fn texts(&self) -> Vec<&str> {
        match self {
            Cells::Value(text) => vec![text],
            Cells::Gap => vec![],
            Cells::Axis(items) => items.iter().flat_map(Cells::texts).collect(),
        }
    }

    fn on_one_line(&self) -> String {
        match self {
            Cells::Value(text) => text.clone(),
            Cells::Gap => "...".into(),
            Cells::Axis(items) => format!("[{}]", commas(items.iter().map(Cells::on_one_line))),
        }
    }

    /// Writes an array of `rank` axes whose opening bracket is at column `indent`.
    fn write(&self, rank: usize, indent: usize, column: &Alignment, f: &mut fmt::Formatter) -> fmt::Result {
        let Cells::Axis(items) = self else { return f.write_str(&self.on_one_line()) };
        let per_line = (LINE_WIDTH.saturating_sub(indent) / (column.before + column.after + 2)).max(1);
        let mut owed = 0;
        f.write_char('[')?;
        for (position, item) in items.iter().enumerate() {
            match position {
                0 => {}
                _ if rank > 2 => write!(f, ",\n\n{:indent$} ", "")?,
                _ if rank == 2 || position % per_line == 0 => write!(f, ",\n{:indent$} ", "")?,
                _ => write!(f, ", {:owed$}", "")?,
            }
            let (before, after) = if let Cells::Value(text) = item { column.padding(text) } else { (0, 0) };
            write!(f, "{:before$}", "")?;
            item.write(rank - 1, indent + 1, column, f)?;
            owed = after;
        }
        f.write_char(']')
    }
}

/// Lines up numbers on their points, and strings on their opening quotes.
struct Alignment {
    before: usize,
    after: usize,
}

impl Alignment {
    fn of<'a>(texts: impl IntoIterator<Item = &'a str>) -> Alignment {
        let widest = |(a, b): (usize, usize), (c, d): (usize, usize)| (a.max(c), b.max(d));
        let (before, after) = texts.into_iter().map(Alignment::widths).fold((0, 0), widest);
        Alignment { before, after }
    }

    fn widths(text: &str) -> (usize, usize) {
        let before = text.find(['"', '.']).unwrap_or(text.len());
        (before, text[before..].width())
    }

    /// The spaces that belong before and after `text`.
    fn padding(&self, text: &str) -> (usize, usize) {
        let (before, after) = Alignment::widths(text);
        (self.before - before, self.after - after)
    }
}

fn write_dense(dense: &Dense, f: &mut fmt::Formatter) -> fmt::Result {
    let spec = Tensor::from(dense.clone()).optional_spec().to_string();
    let cells = Cells::of(dense, dense.size() > MOST_VALUES);
    let column = Alignment::of(cells.texts());
    if dense.rank() > 1 {
        writeln!(f, "{spec}")?;
        return cells.write(dense.rank(), 0, &column, f);
    }
    write!(f, "{spec} ")?;
    match cells.on_one_line() {
        line if spec.len() + line.width() < LINE_WIDTH => f.write_str(&line),
        _ => cells.write(1, spec.len() + 1, &column, f),
    }
}

fn write_sparse(sparse: &Sparse, f: &mut fmt::Formatter) -> fmt::Result {
    write!(f, "{} with {}", sparse.spec(), plural(sparse.entries(), "entry"))?;
    if sparse.entries() == 0 {
        return Ok(());
    }
    match 100.0 * sparse.entries() as f64 / sparse.shape().iter().map(|&size| size as f64).product::<f64>() {
        percent @ 0.1.. => write!(f, ", density {percent:.1}%")?,
        percent => write!(f, ", density {percent:.1e}%")?,
    }
    let entry = |entry| (Tensor::from(sparse.indices().row(entry)).inline(), sparse.values().literal(entry));
    let shown: Vec<_> = ends(sparse.entries(), EDGE_LINES, EDGE_LINES).map(|shown| shown.map(entry)).collect();
    let index_width = shown.iter().flatten().map(|(index, _)| index.len()).max().unwrap_or(0);
    let column = Alignment::of(shown.iter().flatten().map(|(_, value)| value.as_str()));
    for line in &shown {
        match line {
            Some((index, value)) => write!(f, "\n  {index:index_width$}  {:1$}{value}", "", column.padding(value).0)?,
            None => f.write_str("\n  ...")?,
        }
    }
    match sparse.shape() {
        [..=GRID_SIDE, ..=GRID_SIDE] => write_grid(sparse, f),
        _ => Ok(()),
    }
}

/// Draws a small sparse matrix with a dot for each absent entry, if its rows fit on a line.
fn write_grid(sparse: &Sparse, f: &mut fmt::Formatter) -> fmt::Result {
    let shape = sparse.shape();
    let mut cells = vec![String::from("·"); shape[0] * shape[1]];
    for (entry, index) in sparse.positions().enumerate() {
        cells[index[0] as usize * shape[1] + index[1] as usize] = sparse.values().literal(entry);
    }
    let width = cells.iter().map(|cell| cell.width()).max().unwrap_or(0) + 2;
    if width * shape[1] > LINE_WIDTH {
        return Ok(());
    }
    f.write_char('\n')?;
    for row in cells.chunks(shape[1]) {
        f.write_char('\n')?;
        row.iter().try_for_each(|cell| write!(f, "{:1$}{cell}", "", width - cell.width()))?;
    }
    Ok(())
}

fn write_ragged(ragged: &Ragged, f: &mut fmt::Formatter) -> fmt::Result {
    if ragged.rows() == 0 {
        return write!(f, "{} []", ragged.spec());
    }
    let abbreviate = ragged.rows().max(ragged.values().printed_size()) > MOST_VALUES;
    let (head, room) = if abbreviate { (EDGE_LINES, 4 * EDGE) } else { (ragged.rows(), MOST_VALUES) };
    let row = |row: Option<usize>| row.map_or("...".into(), |row| ragged.row(row).inline_within(room));
    let rows: Vec<String> = ends(ragged.rows(), head, EDGE_LINES).map(row).collect();
    write!(f, "{}\n[{}]", Tensor::from(ragged.clone()).optional_spec(), rows.join(",\n "))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::tensor::StringsBuilder;

    fn shown(tensor: impl Into<Tensor>) -> String {
        tensor.into().to_string()
    }

    #[test]
    fn numbers_line_up_on_their_points() {
        assert_eq!(shown(Dense::sizes([1, 20, 3])), "int64[3] [1, 20, 3]");
        let matrix = Dense::new(&[2, 2], vec![1.25f32, -10.0, 3.0, 4.5]);
        assert_eq!(shown(matrix), "float32[2, 2]\n[[  1.25, -10.0],\n [  3.0,    4.5]]");
    }

    #[test]
    fn wide_characters_take_two_columns() {
        let words = StringsBuilder::from_iter(["猫", "a", "b", "c"]).finish(&[2, 2]);
        assert_eq!(shown(words), "string[2, 2]\n[[\"猫\", \"a\"],\n [\"b\",  \"c\"]]");
    }

    #[test]
    fn long_vectors_wrap_and_longer_ones_are_abbreviated() {
        let wrapped = shown(Dense::sizes(0..1000));
        assert!(wrapped.lines().all(|line| line.len() <= LINE_WIDTH) && wrapped.contains(" 500,"));
        assert_eq!(shown(Dense::sizes(0..1001)), "int64[1001] [0, 1, 2, ..., 998, 999, 1000]");
    }

    #[test]
    fn a_small_sparse_matrix_has_a_grid() {
        let sparse = Sparse::new(Dense::sizes([0, 1, 1, 0]).reshaped(&[2, 2]), Dense::sizes([7, 10]), &[2, 2], true);
        let head = "sparse(int64[2, 2]) with 2 entries, density 50.0%";
        assert_eq!(shown(sparse), format!("{head}\n  [0, 1]   7\n  [1, 0]  10\n\n   ·   7\n  10   ·"));
    }

    #[test]
    fn a_ragged_tensor_has_a_row_a_line() {
        let ragged = Ragged::from_lengths([2, 0, 1], Dense::sizes(1..4));
        assert_eq!(shown(ragged), "ragged(int64[3, ?])\n[[1, 2],\n [],\n [3]]");
    }
}
