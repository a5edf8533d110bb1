//! The stage that begins a pipeline with the records of files.

use std::sync::Arc;

use super::forecast::Forecast;
use super::part::Portion;
use super::{Context, Cursor, Feed, Feeder, Pipelined, Stream, UNBOUNDED, misfit};
use crate::error::Result;
use crate::formats::source::{Fields, FileReader, Parts, Request, Rows, Source, Task};
use crate::plan::{Chunk, ElementSpec, FileIds, Files, ItemSpec, Lane, Node, Stage};
use crate::storage::paths::FilePath;
use crate::storage::shards;
use crate::storage::stamp::Version;

/// How far requests to a store run ahead: in files that are read in order, and in the runs that a rank will read.
const FILES_AHEAD: usize = 256;
const RUNS_AHEAD: u64 = 8;
const RUNS_AHEAD_BYTES: u64 = 32 << 20;

/// The records of each of `paths` in turn.
pub fn read_files(source: Arc<dyn Source>, paths: Vec<FilePath>) -> Stage {
    let spec = source.spec().map_or(ElementSpec::UNKNOWN, |spec| spec.map(|spec| ItemSpec::Tensor(spec.clone())));
    Stage::new(Node::Files(Files { source, paths: paths.into(), fields: Fields::default(), reading: None }), &[], spec)
}

pub(super) fn open(files: &Files, context: &Context) -> Result<Box<dyn Stream>> {
    Ok(Pipelined::new(FileFeeder::new(files, context)?, context).starting_at(16).boxed())
}

pub struct FileFeeder {
    /// Only those that this pass has records of.
    files: Files,
    ids: FileIds,
    /// Those of the files, as the pass began.
    versions: Vec<Option<Version>>,
    /// Which records of each file are this pass's. It is empty if they all are.
    portions: Vec<Portion>,
    /// Where each file's records begin, if the number of all is known.
    parts: Option<Parts>,
    forecast: Forecast,
    opened: usize,
    current: Option<Box<dyn FileReader>>,
    /// How many lines or records of that file have gone into tasks, or been passed over.
    passed: u64,
    chunk_rows: usize,
}

/// A task of the file at position `file`.
pub struct FileTask {
    task: Task,
    ids: FileIds,
    file: usize,
    chunk_rows: usize,
}

impl FileFeeder {
    pub fn new(files: &Files, context: &Context) -> Result<FileFeeder> {
        let mut files = files.clone();
        let mut portions = Vec::new();
        let mut parts = None;
        if context.part.is_whole() {
            let counts: Option<Vec<_>> = files.paths.iter().map(|path| files.source.count(path)).collect();
            parts = counts.map(|counts| Parts::of(counts.into_iter()));
        } else {
            let paths;
            (paths, portions) = context.part.portions_of(&files);
            files.paths = paths.into();
        }
        Ok(FileFeeder {
            ids: FileIds::new(&files.paths),
            versions: shards::versions(&files.paths)?,
            files,
            portions,
            parts,
            forecast: Forecast::default(),
            opened: 0,
            current: None,
            passed: 0,
            chunk_rows: context.chunk_rows,
        })
    }

    fn portion(&self, file: usize) -> &Portion {
        self.portions.get(file).unwrap_or(&Portion::Whole)
    }

    pub fn has_ended(&self) -> bool {
        self.current.is_none() && self.opened >= self.files.paths.len()
    }

    /// Asks a store for the files from the next on, as far as a consumer that will read `reach` records gets to them.
    fn fetch_files_ahead(&self, reach: u64) {
        let Files { source, paths, fields, .. } = &self.files;
        let first = self.opened;
        let mut left = reach;
        let is_reached = |&file: &usize| match source.count(&paths[file]).filter(|_| self.parts.is_some()) {
            Some(count) => left.checked_sub(count).inspect(|&rest| left = rest).is_some(),
            // Its reader asks for just those records.
            None if matches!(self.portion(file), Portion::Records(_)) => false,
            // Only a consumer that wants everything, or has finished a file, is known to need more than a few records.
            None => reach == UNBOUNDED || self.opened > 0,
        };
        if paths.get(first).is_some_and(|file| file.object.is_some())
            && let count @ 1.. = (first..paths.len()).take(FILES_AHEAD).take_while(is_reached).count()
        {
            source.fetch_ahead(&paths[first..first + count], first, fields);
        }
    }

    /// Asks a store for the records that a consumer who skips at a steady pace will come to.
    fn fetch_later_runs(&mut self) {
        let Files { source, paths, fields, .. } = &self.files;
        let Some(parts) = &self.parts else { return };
        let runs: Vec<_> = self.forecast.later_runs(RUNS_AHEAD).into_iter().flat_map(|run| parts.split(run)).collect();
        let mut room = RUNS_AHEAD_BYTES;
        for of_one in runs.chunk_by(|a, b| a.0 == b.0).filter(|of_one| paths[of_one[0].0].object.is_some()) {
            let records: Vec<_> = of_one.iter().map(|(_, run)| run.start as u64..run.end as u64).collect();
            source.fetch_records(&paths[of_one[0].0], &records, fields, &mut room);
        }
    }

    /// The file being read, opened if need be; none after the last.
    fn current(&mut self) -> Result<Option<&mut Box<dyn FileReader>>> {
        if let (None, Some(file)) = (&self.current, self.files.paths.get(self.opened)) {
            self.opened += 1;
            self.passed = 0;
            let reader = self.files.source.open(file, &self.files.fields);
            self.versions[self.opened - 1].map_or(Ok(()), |version| version.require_of(file))?;
            let mut reader = reader?;
            if let Portion::Records(own) = self.portion(self.opened - 1) {
                self.passed = reader.skip(own.start).unwrap_or(0);
            }
            self.current = Some(reader);
        }
        Ok(self.current.as_mut())
    }

    /// None if there is none just now, or at the end.
    pub fn next_task(&mut self, rows: usize, demand: u64) -> Result<Option<FileTask>> {
        let reach = self.forecast.reach(demand);
        if self.current.is_none() {
            self.fetch_files_ahead(reach);
        }
        self.current()?;
        let Some(reader) = &mut self.current else { return Ok(None) };
        let file = self.opened - 1;
        let portion = self.portions.get(file).unwrap_or(&Portion::Whole);
        let stretch = portion.stretch_at(self.passed);
        let most = stretch.end - self.passed;
        let rows = most.min(if stretch.is_own { rows } else { Context::CHUNK_ROWS } as u64) as usize;
        let request = Request {
            rows,
            most,
            demand,
            reach: if matches!(portion, Portion::Records(_)) { reach.min(most) } else { reach },
        };
        let has_more = stretch.is_own || stretch.end < u64::MAX;
        let Some(task) = has_more.then(|| reader.next_task(request).transpose()).flatten() else {
            self.current = None;
            return Ok(None);
        };
        let count = task.as_ref().map_or(0, |task| task.most_rows as u64);
        // The bookmark of a file that is counted is the number of a record, which takes in any that an error has lost.
        let number = matches!(portion, Portion::Records(_)).then(|| reader.bookmark()?.first().copied());
        self.passed = number.flatten().unwrap_or(self.passed + count);
        self.forecast.was_read(count);
        self.fetch_later_runs();
        match task {
            // It is another part's, and so is its damage.
            Ok(_) if !stretch.is_own => Ok(None),
            Err(error) if !stretch.is_own && error.is_bad_element() => Ok(None),
            task => Ok(Some(FileTask { task: task?, ids: self.ids.clone(), file, chunk_rows: self.chunk_rows })),
        }
    }
}

impl Feeder for FileFeeder {
    fn feed(&mut self, rows: usize, demand: u64) -> Result<Feed> {
        Ok(match self.next_task(rows, demand)? {
            Some(task) => Feed::job(task.most_rows(), move || task.run().collect()),
            None if self.has_ended() => Feed::End,
            None => Feed::Again,
        })
    }

    fn skip(&mut self, count: u64) -> Result<Option<u64>> {
        if self.parts.is_none() {
            return Ok(None);
        }
        let Files { source, paths, .. } = self.files.clone();
        let mut left = count;
        while left > 0 {
            let unopened = paths.get(self.opened).filter(|_| self.current.is_none());
            if let Some(rows) = unopened.and_then(|file| source.count(file)).filter(|&rows| rows <= left) {
                (self.opened, left) = (self.opened + 1, left - rows);
                continue;
            }
            let Some(reader) = self.current()? else { break };
            // Only a reader that is under way declines, so nothing has been passed yet.
            let Some(skipped) = reader.skip(left) else { return Ok(None) };
            left -= skipped;
            self.current.take_if(|_| left > 0);
        }
        self.forecast.skipped(count - left);
        Ok(Some(count - left))
    }

    /// The number of files that are finished. In an open file there follow its bookmark, and in a part what it has
    /// passed.
    fn cursor(&mut self) -> Option<Cursor> {
        let passed = (!self.portions.is_empty()).then_some(self.passed);
        let numbers = match &self.current {
            Some(reader) => [self.opened as u64 - 1].into_iter().chain(reader.bookmark()?).chain(passed).collect(),
            None => vec![self.opened as u64],
        };
        Some(Cursor { numbers, ..Cursor::default() })
    }

    fn restore(&mut self, cursor: &Cursor) -> Result<()> {
        let (&finished, mut bookmark) = cursor.numbers.split_first().ok_or_else(misfit)?;
        self.opened = self.files.paths.len().min(finished as usize);
        if !bookmark.is_empty() {
            let passed = (!self.portions.is_empty()).then(|| bookmark.split_off_last()).flatten();
            self.current()?.ok_or_else(misfit)?.seek(bookmark)?;
            self.passed = passed.copied().unwrap_or(0);
        }
        // The bookmark of a file that is counted is the number of a record.
        let earlier = self.parts.as_ref().map_or(0, |parts| parts.first_of(finished as usize));
        self.forecast.skipped(earlier.saturating_add(bookmark.first().map_or(0, |&record| record)));
        Ok(())
    }
}

pub(super) fn chunk_of(Rows { columns, numbers, unit }: Rows, ids: &FileIds, file: usize) -> Chunk {
    let lanes = columns.map(|column| Lane::Tensors(column.clone()));
    Chunk::with_origin(lanes, numbers.len(), Some(ids.origin(file, unit, numbers)))
}

impl FileTask {
    pub fn most_rows(&self) -> usize {
        self.task.most_rows
    }

    pub fn run(self) -> impl Iterator<Item = Result<Chunk>> {
        let FileTask { task, ids, file, chunk_rows } = self;
        (task.work)().flat_map(move |run| match run {
            Ok(rows) => {
                let (count, all) = (rows.numbers.len(), chunk_of(rows, &ids, file));
                (0..count)
                    .step_by(chunk_rows)
                    .map(|start| Ok(all.slice(start..count.min(start + chunk_rows))))
                    .collect()
            }
            Err(error) => vec![Err(error)],
        })
    }
}
