//! What a format offers to be read as a dataset.

use std::ops::Range;
use std::sync::Arc;

use crate::error::{Error, Result, fault};
use crate::storage::paths::FilePath;
use crate::storage::remote::fetch_heads;
use crate::tensor::{Column, TensorSpec, Tree};

/// About how much of a large file one worker of a cluster takes.
pub const SPLIT_BYTES: u64 = if cfg!(test) { 128 << 10 } else { 32 << 20 };

/// A format with its arguments and its spec settled, which can read any of a set of files.
pub trait Source: Send + Sync {
    /// None if there was no record to infer it from.
    fn spec(&self) -> Option<Tree<TensorSpec>>;

    /// Whether it gains by being told of fields that nothing reads.
    fn can_skip_fields(&self) -> bool {
        false
    }

    /// The number of records in `file`, if that is known without reading them.
    fn count(&self, _file: &FilePath) -> Option<u64> {
        None
    }

    /// Whether a task may hold far more records than were asked for.
    fn has_large_tasks(&self) -> bool {
        false
    }

    /// Whether a reader passes over records much more quickly than it parses them, so that several gain by dividing a
    /// file.
    fn is_divisible(&self) -> bool {
        true
    }

    /// Whether the readers of its plain files can [`FileReader::locate`] their records.
    fn is_indexable(&self) -> bool {
        false
    }

    /// Asks a store for what will be read first of the `files` that come next, after so many have been `opened`.
    fn fetch_ahead(&self, files: &[FilePath], _opened: usize, _fields: &Fields) {
        fetch_heads(files, 8 << 20);
    }

    /// Asks a store for some `runs` of the records of a `file` that has a [`Source::count`], while there is `room`,
    /// which it lowers.
    fn fetch_records(&self, _file: &FilePath, _runs: &[Range<u64>], _fields: &Fields, _room: &mut u64) {}

    fn open(&self, file: &FilePath, fields: &Fields) -> Result<Box<dyn FileReader>>;
}

impl dyn Source {
    /// Among how many workers `file` is worth dividing.
    pub fn splits(&self, file: &FilePath) -> u64 {
        let bytes = file.size().filter(|_| self.is_divisible());
        bytes.map_or(1, |bytes| bytes.div_ceil(SPLIT_BYTES).max(1))
    }
}

/// Records that are known by number from the start, with no index to build.
pub trait Numbered: Send + Sync {
    fn spec(&self) -> Tree<TensorSpec>;

    fn count(&self) -> u64;

    /// If not, a shuffle does better to read them in order.
    fn is_quick_at_random(&self) -> bool {
        true
    }

    /// The file that holds a record, what the file calls its records, and this one's number there.
    fn place_of(&self, number: u64) -> (&FilePath, &'static str, u64);

    /// At least one, in this order.
    fn rows(&self, numbers: &[u64]) -> Result<Tree<Column>>;

    /// About how many bytes are fetched for each record. None unless some are read from a store by range.
    fn bytes_in_store(&self) -> Option<u64>;

    /// Asks the store for these `runs` of records. It waits for whatever tells where they lie, but not for them.
    fn fetch_ahead(&self, runs: &[Range<u64>]) -> Result<()>;

    /// The same records, with [`Column::unread`] for other than these `fields`. None if that would save nothing.
    fn only(&self, _fields: &Fields) -> Option<Arc<dyn Numbered>> {
        None
    }
}

/// `numbers` in their order, with consecutive ones joined.
pub fn runs_of(numbers: &[u64]) -> impl Iterator<Item = Range<u64>> {
    numbers.chunk_by(|a, b| a + 1 == *b).map(|run| run[0]..run[0] + run.len() as u64)
}

/// Where each of several parts begins among the records of all.
pub struct Parts(Vec<u64>);

impl Parts {
    pub fn of(counts: impl Iterator<Item = u64>) -> Parts {
        let mut firsts = vec![0u64];
        counts.for_each(|count| firsts.push(firsts[firsts.len() - 1].saturating_add(count)));
        Parts(firsts)
    }

    pub fn total(&self) -> u64 {
        self.0[self.0.len() - 1]
    }

    /// The number of the first record of `part`, or else the total.
    pub fn first_of(&self, part: usize) -> u64 {
        self.0[part.min(self.0.len() - 1)]
    }

    /// The part that holds a record, and its number there.
    pub fn find(&self, number: u64) -> (usize, usize) {
        let part = self.0.partition_point(|&first| first <= number) - 1;
        (part, (number - self.0[part]) as usize)
    }

    /// Each part that holds some of a `run` of records, and their numbers there.
    pub fn split(&self, mut run: Range<u64>) -> impl Iterator<Item = (usize, Range<usize>)> {
        std::iter::from_fn(move || {
            let (part, first) = (run.start < run.end.min(self.total())).then(|| self.find(run.start))?;
            let count = run.end.min(self.0[part + 1]) - run.start;
            run.start += count;
            Some((part, first..first + count as usize))
        })
    }
}

/// The leaves of a source's spec that are read. A reader may give [`Column::unread`] for the others.
#[derive(Clone, Default)]
pub struct Fields(Option<Arc<[bool]>>);

impl Fields {
    pub fn only(is_read: &[bool]) -> Fields {
        Fields(Some(is_read.into()))
    }

    pub fn has(&self, leaf: usize) -> bool {
        self.0.as_ref().is_none_or(|is_read| is_read[leaf])
    }

    /// The `items` of the leaves that are read, unless all are.
    pub fn chosen<T>(&self, items: Vec<T>) -> Option<Vec<T>> {
        Some(items.into_iter().zip(self.0.as_deref()?).filter(|(_, is_read)| **is_read).map(|(item, _)| item).collect())
    }
}

/// How much a reader is asked for.
#[derive(Clone, Copy)]
pub struct Request {
    /// About how many records make a good task. It is no more than `most`.
    pub rows: usize,
    /// How many of the next records a task may hold at all. Those after them are another reader's.
    pub most: u64,
    /// The most records that will ever be wanted.
    pub demand: u64,
    /// How many records are likely to be read without a gap, and so are worth asking a store for.
    pub reach: u64,
}

/// Cuts one file into tasks. That is the serial part of reading, so it should be cheap.
pub trait FileReader: Send {
    /// None at the end. After an error it is asked again, so it must end if it can't go on.
    fn next_task(&mut self, request: Request) -> Result<Option<Task>>;

    /// Passes over `count` records, or as many as are left, and gives their number. None if that would mean parsing them.
    fn skip(&mut self, _count: u64) -> Option<u64> {
        None
    }

    /// Reads a fresh reader's file to its end, and tells `note` the offset and the number of each record. A record
    /// reaches to the next, or to the end. False if they don't lie in the file just as [`Self::parser`] takes them.
    fn locate(&mut self, _note: &mut dyn FnMut(u64, u64)) -> Result<bool> {
        Ok(false)
    }

    fn parser(&self) -> Option<RecordParser> {
        None
    }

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

/// Parses the bytes of some records of one file, end to end. It numbers them as if they lay so from the given one on.
pub type RecordParser = Arc<dyn Fn(Vec<u8>, u64) -> Vec<Result<Rows>> + Send + Sync>;

/// Parsing that any thread can do. It gives runs of sound records, with an error in place of each other record.
pub struct Task {
    /// How many lines or records it takes of the file. Their sum must not depend on how the file is cut into tasks.
    pub most_rows: usize,
    pub work: Box<dyn FnOnce() -> Runs + Send>,
}

pub type Runs = Box<dyn Iterator<Item = Result<Rows>>>;

impl Task {
    pub fn new<R>(most_rows: usize, work: impl FnOnce() -> R + Send + 'static) -> Task
    where
        R: IntoIterator<Item = Result<Rows>, IntoIter: 'static>,
    {
        Task { most_rows, work: Box::new(|| Box::new(work().into_iter())) }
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
    let mut reader = source.open(file, &Fields::default())?;
    let mut pieces = Vec::new();
    while let Some(task) =
        reader.next_task(Request { rows, most: u64::MAX, demand: u64::MAX, reach: u64::MAX }).transpose()
    {
        pieces.extend(task.map_or_else(|error| vec![Err(error)], |task| (task.work)().collect()));
    }
    Ok(pieces)
}
