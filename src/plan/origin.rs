//! Which records each row of a chunk came from, so that an error can name them, and a user can ask.

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use rustc_hash::FxHashSet;
use smallvec::{SmallVec, smallvec};

use crate::error::Result;
use crate::formats::columns::{Reader, Writer};
use crate::formats::source::Numbered;
use crate::storage::paths::{FilePath, Listing};
use crate::storage::remote::redacted;
use crate::tensor::{Column, Dense, Ragged, Run};
use crate::wording::printable;

/// A record is 64 bits: the id of its file, and then so many for its number there. Ids are handed out across the whole
/// process, so that rows from any sources can be gathered without renumbering them.
const NUMBER_BITS: u32 = 40;
const ID_MASK: u64 = u64::MAX >> NUMBER_BITS;

#[derive(Clone)]
pub struct Origin {
    /// At least those that the records are from.
    sources: SmallVec<[Source; 1]>,
    /// A record for each row; or for rows such as batches, a list of them.
    records: Column,
}

#[derive(Clone)]
struct Source {
    first_id: u64,
    names: Names,
}

#[derive(Clone)]
enum Names {
    /// Each file has an id, and numbers count its lines or records.
    Files { paths: Arc<[FilePath]>, unit: &'static str },
    /// It has one id, and numbers are positions among these.
    Listing(Arc<Listing>),
    /// Likewise, of names that are ready to be shown.
    Spelled(Arc<[String]>),
    /// It has one id, and numbers count the records of all its files.
    Numbered(Arc<dyn Numbered>),
}

/// The files that a pass reads records from.
#[derive(Clone)]
pub struct FileIds {
    paths: Arc<[FilePath]>,
    first_id: u64,
}

/// Ids go round, long after any row that had them is gone.
fn reserve_ids(count: usize) -> u64 {
    static NEXT: AtomicU64 = AtomicU64::new(0);
    NEXT.fetch_add(count as u64, Ordering::Relaxed) & ID_MASK
}

impl FileIds {
    pub fn new(paths: &Arc<[FilePath]>) -> FileIds {
        FileIds { paths: paths.clone(), first_id: reserve_ids(paths.len()) }
    }

    /// Of rows from the `file` at this position. `unit` is what `numbers` count: "line" or "record".
    pub fn origin(&self, file: usize, unit: &'static str, mut numbers: Vec<u64>) -> Origin {
        let id = (self.first_id + file as u64) << NUMBER_BITS;
        numbers.iter_mut().for_each(|number| *number |= id);
        let source = Source { first_id: self.first_id, names: Names::Files { paths: self.paths.clone(), unit } };
        Origin { sources: smallvec![source], records: Column::Stacked(Dense::vector(numbers)) }
    }
}

/// The records of a source that knows them by number.
pub struct NumberedIds(Source);

impl NumberedIds {
    pub fn new(records: &Arc<dyn Numbered>) -> NumberedIds {
        NumberedIds(Source { first_id: reserve_ids(1), names: Names::Numbered(records.clone()) })
    }

    pub fn origin(&self, numbers: &[u64]) -> Origin {
        let records = numbers.iter().map(|number| self.0.first_id << NUMBER_BITS | number);
        Origin { sources: smallvec![self.0.clone()], records: Column::Stacked(Dense::vector(records.collect())) }
    }
}

impl fmt::Debug for Origin {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.debug_list().entries((0..self.records.rows()).flat_map(|row| self.names(row))).finish()
    }
}

impl Source {
    /// Such as `data.csv, line 7`. None if the record is another source's.
    fn name_of(&self, record: u64) -> Option<String> {
        let position = ((record >> NUMBER_BITS).wrapping_sub(self.first_id) & ID_MASK) as usize;
        let number = record & ((1 << NUMBER_BITS) - 1);
        let shown = |name: &str| printable(&redacted(name.as_bytes()));
        match &self.names {
            Names::Files { paths, unit } => Some(format!("{}, {unit} {number}", shown(&paths.get(position)?.shown))),
            Names::Numbered(records) => (position == 0).then(|| {
                let (file, unit, number) = records.place_of(number);
                format!("{}, {unit} {number}", shown(&file.shown))
            }),
            Names::Spelled(names) => (position == 0).then(|| names[number as usize].clone()),
            Names::Listing(names) => (position == 0).then(|| shown(names.path(number as usize))),
        }
    }

    fn ids(&self) -> impl Iterator<Item = u64> {
        let count = if let Names::Files { paths, .. } = &self.names { paths.len() } else { 1 };
        (self.first_id..).take(count).map(|id| id & ID_MASK)
    }
}

impl Origin {
    /// Each row stands for a whole file.
    pub fn of_files(names: Arc<Listing>) -> Origin {
        Origin::of_each(names.len(), Names::Listing(names))
    }

    fn of_each(count: usize, names: Names) -> Origin {
        let first_id = reserve_ids(1);
        let records = (0..count as u64).map(|position| first_id << NUMBER_BITS | position);
        Origin {
            records: Column::Stacked(Dense::vector(records.collect())),
            sources: smallvec![Source { first_id, names }],
        }
    }

    /// The names of the records of a row, in order.
    pub fn names(&self, row: usize) -> impl ExactSizeIterator<Item = String> {
        let name = |&record: &u64| self.sources.iter().find_map(|source| source.name_of(record)).unwrap_or_default();
        self.records_of(row).iter().map(name)
    }

    /// For another process, which knows nothing of these ids.
    pub fn write(&self, writer: &mut Writer) {
        writer.number(matches!(self.records, Column::Stacked(_)).into());
        for row in 0..self.records.rows() {
            writer.list(self.names(row), |writer, name| writer.bytes(name.as_bytes()));
        }
    }

    pub fn read(reader: &mut Reader, rows: usize) -> Result<Origin> {
        let has_one_each = reader.number()? != 0;
        let lists = (0..rows).map(|_| reader.list(Reader::text)).collect::<Result<Vec<_>>>()?;
        let names: Arc<[String]> = lists.iter().flatten().map(|&name| name.into()).collect();
        let each = Origin::of_each(names.len(), Names::Spelled(names));
        Ok(if has_one_each && each.records.rows() == rows { each } else { each.grouped(lists.iter().map(Vec::len)) })
    }

    fn records_of(&self, row: usize) -> &[u64] {
        match &self.records {
            Column::Stacked(records) => &records.values()[row..=row],
            Column::Jagged(lists) => {
                &lists.values().flat_values().values()[lists.splits()[row] as usize..lists.splits()[row + 1] as usize]
            }
            _ => unreachable!("records are a vector or lists"),
        }
    }

    /// The origin of the rows that `select` takes from a column.
    pub fn narrowed(&self, select: impl FnOnce(&Column) -> Column) -> Origin {
        Origin { sources: self.sources.clone(), records: select(&self.records) }
    }

    /// The origin of groups of consecutive rows, which have these `sizes` and leave none out.
    pub fn grouped(&self, sizes: impl Iterator<Item = usize>) -> Origin {
        let lists = match &self.records {
            Column::Stacked(records) => Ragged::from_lengths(sizes, records.clone()),
            lists => {
                let mut rows = 0..lists.rows();
                let records = rows.clone().flat_map(|row| self.records_of(row)).copied().collect();
                let lengths = sizes.map(|size| rows.by_ref().take(size).map(|row| self.records_of(row).len()).sum());
                Ragged::from_lengths(lengths, Dense::vector::<u64>(records))
            }
        };
        Origin { sources: self.sources.clone(), records: Column::Jagged(lists) }
    }

    /// The origin of rows that are each a part of one of these, which have so many `parts`. None if that wouldn't
    /// say which record a part is from.
    pub fn repeated(&self, parts: &[usize]) -> Option<Origin> {
        let Column::Stacked(records) = &self.records else { return None };
        let each = records.values::<u64>().iter().zip(parts);
        let repeats = each.flat_map(|(&record, &count)| std::iter::repeat_n(record, count));
        Some(self.narrowed(|_| Column::Stacked(Dense::vector(repeats.collect()))))
    }

    /// The origin of the rows of batches of these `sizes`. None unless each row is from one record.
    pub fn ungrouped(&self, sizes: &[usize]) -> Option<Origin> {
        let Column::Jagged(lists) = &self.records else { return None };
        let records = (0..lists.rows()).flat_map(|row| self.records_of(row)).copied();
        let has_one_each = lists.lengths().eq(sizes.iter().copied());
        has_one_each.then(|| self.narrowed(|_| Column::Stacked(Dense::vector(records.collect()))))
    }

    /// The origin of some `runs` of rows. A row that had none comes from no record.
    pub fn gather(origins: &[Option<&Origin>], runs: &[Run]) -> Option<Origin> {
        origins.iter().flatten().next()?;
        let is_vector = |column: &&Column| matches!(column, Column::Stacked(_));
        let columns = origins.iter().map(|origin| origin.map(|own| &own.records).filter(is_vector));
        let records = match columns.collect::<Option<Vec<_>>>() {
            Some(columns) => Column::gather(&columns, runs),
            None => {
                let list = |source: usize, row| origins[source].map_or(&[][..], |origin| origin.records_of(row));
                let lists = || runs.iter().flat_map(|run| run.rows.clone().map(|row| list(run.source, row)));
                let all = Dense::vector(lists().flatten().copied().collect());
                Column::Jagged(Ragged::from_lengths(lists().map(<[u64]>::len), all))
            }
        };
        let mut sources: SmallVec<[Source; 1]> = SmallVec::new();
        let mut seen = FxHashSet::default();
        for source in origins.iter().flatten().flat_map(|origin| &origin.sources) {
            if sources.last().is_none_or(|last| last.first_id != source.first_id) && seen.insert(source.first_id) {
                sources.push(source.clone());
            }
        }
        Some(Origin { sources, records }.without_unused_sources())
    }

    /// Where each file is read by a reader of its own, the sources would otherwise pile up.
    fn without_unused_sources(mut self) -> Origin {
        const FEW: usize = 16;
        if self.sources.len() > FEW {
            let records = (0..self.records.rows()).flat_map(|row| self.records_of(row));
            let used: FxHashSet<_> = records.map(|record| record >> NUMBER_BITS).collect();
            self.sources.retain(|source| source.ids().any(|id| used.contains(&id)));
        }
        self
    }
}
