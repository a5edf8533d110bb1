//! What a format offers to be read as a dataset.

use std::ops::Range;

use super::paths::FilePath;
use crate::error::{Error, Result, fault};
use crate::tensor::{Column, TensorSpec, Tree};

/// A format with its arguments and its spec settled, which can read any of a set of files.
pub trait Source: Send + Sync {
    /// None if there was no record to infer it from.
    fn spec(&self) -> Option<Tree<TensorSpec>>;

    /// What inference decided that may surprise.
    fn warnings(&self) -> Vec<Error> {
        Vec::new()
    }

    fn open(&self, file: &FilePath) -> Result<Box<dyn FileReader>>;
}

/// How much a reader is asked for.
#[derive(Clone, Copy)]
pub struct Request {
    /// About how many records make a good task.
    pub rows: usize,
    /// The most records that will ever be wanted.
    pub demand: u64,
}

/// Cuts one file into tasks. That is the serial part of reading, so it should be cheap.
pub trait FileReader: Send {
    /// None at the end. After an error it is asked again, so it must end if it can't go on.
    fn next_task(&mut self, request: Request) -> Result<Option<Task>>;

    /// Where the next task would begin, as numbers that [`Self::seek`] understands in every later release.
    /// None if it can't say, in which case a resumed run reads its way there.
    fn bookmark(&self) -> Option<Vec<u64>> {
        None
    }

    /// Moves a fresh reader to a bookmark of its kind.
    fn seek(&mut self, _bookmark: &[u64]) -> Result<()> {
        Ok(())
    }
}

/// Parsing that any thread can do. It gives runs of sound records, with an error in place of each other record.
pub struct Task {
    pub most_rows: usize,
    pub work: Box<dyn FnOnce() -> Vec<Result<Rows>> + Send>,
}

impl Task {
    pub fn new(most_rows: usize, work: impl FnOnce() -> Vec<Result<Rows>> + Send + 'static) -> Task {
        Task { most_rows, work: Box::new(work) }
    }
}

/// Records of one file, by column.
#[derive(Clone)]
pub struct Rows {
    pub columns: Tree<Column>,
    /// Where each record is in the file, counted in `unit`s, such as "line".
    pub numbers: Vec<u64>,
    pub unit: &'static str,
}

impl Rows {
    /// The runs of these rows between the `damage`, which is keyed by number and may stand in for rows that are absent.
    pub fn around(self, damage: impl IntoIterator<Item = (u64, Error)>) -> Vec<Result<Rows>> {
        let mut pieces = Vec::new();
        let mut start = 0;
        for (number, error) in damage {
            pieces.extend(self.run(start..self.numbers.partition_point(|&own| own < number)).map(Ok));
            pieces.push(Err(error));
            start = self.numbers.partition_point(|&own| own <= number);
        }
        match start {
            0 if !self.numbers.is_empty() => pieces.push(Ok(self)),
            _ => pieces.extend(self.run(start..self.numbers.len()).map(Ok)),
        }
        pieces
    }

    fn run(&self, rows: Range<usize>) -> Option<Rows> {
        (!rows.is_empty()).then(|| Rows {
            columns: self.columns.map(|column| column.slice(rows.clone())),
            numbers: self.numbers[rows].into(),
            unit: self.unit,
        })
    }
}

/// The error for a bookmark that no reader of `file` gave.
pub fn foreign_bookmark(file: &FilePath) -> Error {
    fault!("the checkpoint doesn't fit {file}"; "resume on the files that it was taken on")
}

/// Every run and error of a file, in tasks of about `rows` records.
#[cfg(test)]
pub fn read_all(source: &dyn Source, file: &FilePath, rows: usize) -> Result<Vec<Result<Rows>>> {
    let mut reader = source.open(file)?;
    let mut pieces = Vec::new();
    while let Some(task) = reader.next_task(Request { rows, demand: u64::MAX }).transpose() {
        pieces.extend(task.map_or_else(|error| vec![Err(error)], |task| (task.work)()));
    }
    Ok(pieces)
}
