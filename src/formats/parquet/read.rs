//! A file as batches of rows. The reader decodes pages in turn, and batches become columns in parallel.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use super::file::{ChunkReader, Levels, ParquetFile, Stored, damaged};
use super::layout::Leaf;
use super::schema::{Schema, Target};
use crate::error::{Error, Result, fault};
use crate::formats::input::Input;
use crate::formats::nesting::Nesting;
use crate::formats::paths::FilePath;
use crate::tensor::number::with_integer;
use crate::tensor::{Column, DType, Dense, Tree};

pub struct Reader {
    file: ParquetFile,
    schema: Arc<Schema>,
    leaves: Arc<[Leaf]>,
    /// One for each leaf, in the row group before `next_group`.
    chunks: Vec<ChunkReader>,
    next_group: usize,
    /// The rows of that group that are still to be read, counted from the file's first.
    unread: Range<u64>,
}

impl Reader {
    pub fn open(path: &FilePath, schema: Arc<Schema>) -> Result<Reader> {
        let file = ParquetFile::open(Input::open(path)?)?;
        Ok(Reader {
            leaves: schema.locate(&file)?.into(),
            file,
            schema,
            chunks: Vec::new(),
            next_group: 0,
            unread: 0..0,
        })
    }

    /// At most `most` rows, or none at the end. An error loses the rest of a row group, and the next call goes on.
    pub fn next_batch(&mut self, most: usize) -> Result<Option<Batch>> {
        self.read(most.max(1)).map_err(|error| {
            let lost = self.unread.clone();
            self.unread.start = lost.end;
            error.with_note(format!("records {} to {} are lost with it", lost.start, lost.end - 1))
        })
    }

    fn read(&mut self, most: usize) -> Result<Option<Batch>> {
        while self.unread.is_empty() {
            let group = self.next_group;
            if group == self.file.metadata.num_row_groups() {
                return Ok(None);
            }
            self.next_group += 1;
            self.unread.end += self.file.rows_in(group) as u64;
            if !self.unread.is_empty() {
                self.chunks =
                    self.leaves.iter().map(|leaf| self.file.chunk(group, leaf.column)).collect::<Result<_>>()?;
            }
        }
        let (first, rows) = (self.unread.start, (self.unread.end - self.unread.start).min(most as u64) as usize);
        let parts = self.chunks.iter_mut().map(|chunk| chunk.read(rows)).collect::<Result<_>>()?;
        self.unread.start += rows as u64;
        Ok(Some(Batch {
            path: self.file.path.clone(),
            schema: self.schema.clone(),
            leaves: self.leaves.clone(),
            parts,
            first,
            rows,
        }))
    }
}

pub struct Batch {
    pub path: FilePath,
    schema: Arc<Schema>,
    leaves: Arc<[Leaf]>,
    parts: Vec<(Levels, Stored)>,
    first: u64,
    pub rows: usize,
}

impl Batch {
    /// Runs of rows, as their columns and numbers, with an error in place of each row that can't be kept.
    pub fn into_pieces(self) -> Vec<Result<(Tree<Column>, Vec<u64>)>> {
        let Batch { path, schema, leaves, parts, first, rows } = self;
        let name = |leaf: usize| schema.targets.paths().swap_remove(leaf).trim_start_matches('.').to_owned();
        let (mut parts, mut misfits) = (parts.into_iter().enumerate(), BTreeMap::new());
        let columns = schema.targets.try_map(|target| -> Result<_> {
            let (leaf, (levels, stored)) = parts.next().expect("a part for each leaf");
            let (column, rounded) = assemble(&leaves[leaf], target, rows, &levels, stored).map_err(|problem| {
                damaged(format!("the column `{}` of {path}", name(leaf)), Error::new(problem))
                    .with_note(format!("records {first} to {} are lost with it", first + rows as u64 - 1))
            })?;
            misfits.extend(rounded.into_iter().map(|(row, value)| (row, (leaf, value))));
            Ok(column)
        });
        let columns = match columns {
            Ok(columns) => columns,
            Err(error) => return vec![Err(error)],
        };
        let run = |rows: Range<usize>| {
            let numbers = rows.clone().map(|row| first + row as u64);
            (!rows.is_empty()).then(|| Ok((columns.map(|column| column.slice(rows.clone())), numbers.collect())))
        };
        let (mut pieces, mut start) = (Vec::new(), 0);
        for (row, (leaf, value)) in misfits {
            pieces.extend(run(start..row));
            pieces.push(Err(
                would_round(&name(leaf), value).within(format_args!("record {} of {path}", first + row as u64))
            ));
            start = row + 1;
        }
        pieces.extend(run(start..rows));
        pieces
    }
}

fn would_round(name: &str, value: i128) -> Error {
    fault!("`{name}` is float64, which cannot keep {value}"; "fill the column's nulls, or leave it out of `columns=`")
        .with_note("integers become float64 if the column has nulls, or floats in another file")
}

/// The integers that float64 would round, each with its row.
type Rounded = Vec<(usize, i128)>;

/// The column, and the row and value of each integer that it rounds. The error says how the data is damaged.
fn assemble(
    leaf: &Leaf,
    target: &Target,
    rows: usize,
    levels: &Levels,
    stored: Stored,
) -> Result<(Column, Rounded), &'static str> {
    const BAD_LEVELS: &str = "its levels are inconsistent";
    let nesting = leaf
        .nesting(levels)
        .filter(|nesting| nesting.splits.first().is_none_or(|ends| ends.len() == rows + 1))
        .ok_or(BAD_LEVELS)?;
    let has_size = |(ends, size): (&Vec<i64>, &Option<usize>)| {
        size.is_none_or(|size| ends.windows(2).all(|list| list[1] - list[0] == size as i64))
    };
    if !nesting.splits.iter().zip(&target.dims).all(has_size) {
        return Err("a list lacks the fixed size that the footer gives it");
    }
    let mut values = leaf.meaning.decode(stored).ok_or("a value is out of the range of its type")?;
    let slots = nesting.splits.last().map_or(rows, |ends| ends[ends.len() - 1] as usize);
    let mut rounded =
        if target.dtype.is_float() && values.dtype().is_integer() { inexact(&values) } else { Vec::new() };
    values = values.cast(target.dtype);
    if values.size() != slots {
        let (nulls, mut positions) = (leaf.gaps(leaf.lists.len()), 0..);
        let levels = levels.definition.iter().filter(|&&level| level >= nulls.start);
        let picks: Vec<_> = levels.map(|&level| if level == leaf.present { positions.next() } else { None }).collect();
        if picks.len() != slots || positions.start != values.size() {
            return Err(BAD_LEVELS);
        }
        values = with_gaps(&values, &picks).ok_or("it has nulls, though the footer says not")?;
        let mut filled = picks.iter().enumerate();
        for (position, _) in &mut rounded {
            *position = filled.find(|(_, pick)| **pick == Some(*position)).ok_or(BAD_LEVELS)?.0;
        }
    }
    rounded.iter_mut().for_each(|(position, _)| *position = row_of(&nesting, *position));
    Ok((nesting.into_column(rows, &target.dims, values), rounded))
}

/// The position and value of each integer that float64 would round.
fn inexact(integers: &Dense) -> Vec<(usize, i128)> {
    let is_inexact =
        |&(_, value): &(usize, i128)| value.unsigned_abs() > 1 << f64::MANTISSA_DIGITS && value as f64 as i128 != value;
    with_integer!(integers.dtype(), T => integers.values::<T>().iter().map(|&value| i128::from(value)).enumerate().filter(is_inexact).collect())
}

/// The picked values, with NaN or `""` for none. None if the dtype has neither.
fn with_gaps(values: &Dense, picks: &[Option<usize>]) -> Option<Dense> {
    let gap = match values.dtype() {
        DType::String => Dense::string(b""),
        dtype if dtype.is_float() => Dense::scalar(f32::NAN).cast(dtype),
        _ => return None,
    };
    let picks: Vec<_> = picks.iter().map(|pick| pick.unwrap_or(values.size())).collect();
    Some(Dense::join([values, &gap], &[values.size() + 1]).take(&picks))
}

fn row_of(nesting: &Nesting, position: usize) -> usize {
    nesting.splits.iter().rev().fold(position, |item, ends| ends.partition_point(|&end| end <= item as i64) - 1)
}
