//! A file as tasks. Where it can, a task decodes its own pages, so that row groups are read in parallel.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use arrow_array::RecordBatch;
use parquet::arrow::arrow_reader::ParquetRecordBatchReader;

use super::assemble::{Misfit, assemble};
use super::file::ParquetFile;
use super::guard::guarded;
use super::layout::Leaf;
use super::schema::{Options, Schema, holds_no_table};
use crate::error::{Culprit, Error, Result, fault};
use crate::formats::arrow::flatten::flatten;
use crate::formats::source::{Fields, FileReader, Request, Rows, Source, Task, foreign_bookmark};
use crate::limits::check_record_bytes;
use crate::storage::input::Input;
use crate::storage::paths::FilePath;
use crate::tensor::{Column, TensorSpec, Tree};

/// About how much a task decodes, and a batch holds.
const TASK_BYTES: u64 = 24 << 20;
const BATCH_BYTES: u64 = 2 << 20;
const MOST_BATCH_ROWS: u64 = 4096;
const LEAST_WIDE_BATCH_ROWS: u64 = 128;

/// How far the requests to a store run ahead.
const AHEAD_BYTES: u64 = 32 << 20;

pub struct Parquet(Arc<Schema>);

impl Parquet {
    pub fn infer(files: &[FilePath], options: Options) -> Result<Parquet> {
        Ok(Parquet(Arc::new(Schema::infer(files, options)?)))
    }
}

impl Source for Parquet {
    fn spec(&self) -> Option<Tree<TensorSpec>> {
        Some(self.0.spec())
    }

    fn count(&self, file: &FilePath) -> Option<u64> {
        self.0.counts.get(&file.actual).copied()
    }

    fn has_large_tasks(&self) -> bool {
        true
    }

    fn can_skip_fields(&self) -> bool {
        true
    }

    /// Finding a file's columns means parsing its footer, so this looks far ahead, but only now and then.
    fn fetch_ahead(&self, files: &[FilePath], opened: usize, fields: &Fields) {
        const EVERY: usize = 8;
        let is_large = files[0].size() > Some(AHEAD_BYTES / 16);
        if !is_large && !opened.is_multiple_of(EVERY) {
            return;
        }
        let mut room = AHEAD_BYTES;
        for path in files.iter().take(6 * EVERY).take_while(|path| path.object.is_some()) {
            match Decoder::open(path, self.0.clone(), fields) {
                Ok(decoder) if room > 0 => decoder.file.fetch_ahead(0..u64::MAX, &decoder.columns, &mut room),
                _ => return,
            }
        }
    }

    fn fetch_records(&self, path: &FilePath, runs: &[Range<u64>], fields: &Fields, room: &mut u64) {
        if *room > 0
            && let Ok(decoder) = Decoder::open(path, self.0.clone(), fields)
        {
            runs.iter().for_each(|run| decoder.file.fetch_ahead(run.clone(), &decoder.columns, room));
        }
    }

    fn open(&self, path: &FilePath, fields: &Fields) -> Result<Box<dyn FileReader>> {
        let decoder =
            (!holds_no_table(path)).then(|| Decoder::open(path, self.0.clone(), fields).map(Arc::new)).transpose()?;
        Ok(Box::new(ParquetReader { decoder, next: Span::default(), batches: None }))
    }
}

/// Consecutive rows of one row group.
#[derive(Clone, Default)]
struct Span {
    group: usize,
    /// The number in the file of the group's first row.
    offset: u64,
    rows: Range<usize>,
}

struct ParquetReader {
    /// None for a file with no table.
    decoder: Option<Arc<Decoder>>,
    /// It begins at the next row. Its end means nothing.
    next: Span,
    /// Reads on from there, if that is being done a batch at a time.
    batches: Option<ParquetRecordBatchReader>,
}

impl ParquetReader {
    /// The number of the next row.
    fn position(&self) -> u64 {
        self.next.offset + self.next.rows.start as u64
    }

    fn rows(&self) -> u64 {
        self.decoder.as_ref().map_or(0, |decoder| decoder.file.rows())
    }

    /// The rest of the row group that holds the next row. None at the end.
    fn rest_of_group(&mut self, file: &ParquetFile) -> Option<Span> {
        while self.next.group < file.metadata().num_row_groups() {
            let Span { group, offset, rows: Range { start, .. } } = self.next;
            let end = file.rows_in(group);
            if start < end {
                return Some(Span { group, offset, rows: start..end });
            }
            self.next = Span { group: group + 1, offset: offset + end as u64, rows: start - end..0 };
            self.batches = None;
        }
        None
    }
}

impl FileReader for ParquetReader {
    fn next_task(&mut self, request: Request) -> Result<Option<Task>> {
        let Some(decoder) = self.decoder.clone() else { return Ok(None) };
        let Some(mut rest) = self.rest_of_group(&decoder.file) else { return Ok(None) };
        rest.rows.end = rest.rows.start + request.most.min(rest.rows.len() as u64) as usize;
        if self.batches.is_none() {
            let rows = self.position()..self.position().saturating_add(request.reach);
            decoder.file.fetch_ahead(rows, &decoder.columns, &mut { AHEAD_BYTES });
        }
        // An error loses the rest of the row group.
        self.next.rows.start = rest.rows.end;
        if self.batches.is_none()
            && let Some(rows) = decoder.task_rows(&rest)?.filter(|&rows| rows as u64 <= request.demand)
        {
            self.next.rows.start = rest.rows.start + rows;
            let span = Span { rows: rest.rows.start..self.next.rows.start, ..rest };
            return Ok(Some(Task::new(rows, move || decoder.decode(span))));
        }
        let batches = match &mut self.batches {
            Some(batches) => batches,
            none => none.insert(decoder.batches(&rest)?),
        };
        let batch = decoder.next_batch(batches, &rest)?;
        self.next.rows.start = rest.rows.start + batch.num_rows();
        Ok(Some(Task::new(batch.num_rows(), move || decoder.convert(&batch, &rest))))
    }

    /// A reader that is under way must decode its way on, unless the rest of its row group is passed.
    fn skip(&mut self, count: u64) -> Option<u64> {
        let count = count.min(self.rows() - self.position());
        let end_of_group = |decoder: &Arc<Decoder>| decoder.file.rows_in(self.next.group);
        if self.batches.is_some()
            && self.next.rows.start + (count as usize) < self.decoder.as_ref().map_or(0, end_of_group)
        {
            return None;
        }
        self.next.rows.start += count as usize;
        self.batches = None;
        Some(count)
    }

    fn bookmark(&self) -> Option<Vec<u64>> {
        Some(vec![self.position()])
    }

    fn seek(&mut self, bookmark: &[u64]) -> Result<()> {
        let Some(Decoder { file, .. }) = self.decoder.as_deref() else { return Ok(()) };
        match *bookmark {
            [row] if row <= file.rows() => self.next.rows.start = row as usize,
            _ => return Err(foreign_bookmark(&file.path)),
        }
        Ok(())
    }
}

struct Decoder {
    file: ParquetFile,
    schema: Arc<Schema>,
    /// One for each of the schema's that is read.
    leaves: Vec<Option<Leaf>>,
    /// Their columns, sorted and each once.
    columns: Vec<usize>,
}

impl Decoder {
    fn open(path: &FilePath, schema: Arc<Schema>, fields: &Fields) -> Result<Decoder> {
        let file = ParquetFile::open(path, Input::open)?;
        if schema.counts.get(&path.actual).is_some_and(|&count| count != file.rows()) {
            let error =
                fault!("{path} has another number of rows than when the script began"; "run or load the script again");
            return Err(error.blaming(Culprit::Machine));
        }
        let leaves = schema.locate(&file)?.into_iter().enumerate();
        let leaves: Vec<_> = leaves.map(|(position, leaf)| fields.has(position).then_some(leaf)).collect();
        let columns = file.with_whole_maps(&leaves.iter().flatten().map(|leaf| leaf.column).collect::<Vec<_>>());
        Ok(Decoder { file, schema, leaves, columns })
    }

    /// About how much memory a row of `group` takes.
    fn row_bytes(&self, group: usize) -> u64 {
        let chunks = self.columns.iter().map(|&column| self.file.metadata().row_group(group).column(column));
        let bytes = chunks.map(|chunk| {
            let text = chunk.unencoded_byte_array_data_bytes().unwrap_or(0);
            chunk.uncompressed_size().max(chunk.num_values().saturating_mul(4).saturating_add(text)).max(0) as u64
        });
        (bytes.fold(0, u64::saturating_add) / self.file.rows_in(group) as u64).max(1)
    }

    /// How many of the `rest` one task should decode. None if it is large and can only be read from its start.
    fn task_rows(&self, rest: &Span) -> Result<Option<usize>> {
        let row_bytes = self.row_bytes(rest.group);
        check_record_bytes(format_args!("a row of {}", self.file.path), row_bytes)?;
        // Each task of a row group inflates its dictionaries again, so where there are groups enough, few are cut.
        let task_bytes = if self.file.metadata().num_row_groups() >= 8 { 3 * TASK_BYTES } else { TASK_BYTES };
        let tasks = (rest.rows.len() as u64).saturating_mul(row_bytes).div_ceil(task_bytes) as usize;
        let is_flat = self.leaves.iter().flatten().all(|leaf| leaf.lists.sizes.is_empty());
        Ok((tasks == 1 || is_flat).then(|| rest.rows.len().div_ceil(tasks)))
    }

    fn batches(&self, span: &Span) -> Result<ParquetRecordBatchReader> {
        // Each column of a batch has a fixed cost, which a wide table must spread over more rows.
        let least = (self.columns.len() as u64 / 16).clamp(1, LEAST_WIDE_BATCH_ROWS);
        let rows = (BATCH_BYTES / self.row_bytes(span.group)).clamp(least, MOST_BATCH_ROWS) as usize;
        self.file
            .batches(span.group, span.rows.clone(), &self.columns, rows)
            .map_err(|problem| self.lost(span, problem))
    }

    /// The first rows of the `rest` that `batches` has to give.
    fn next_batch(&self, batches: &mut ParquetRecordBatchReader, rest: &Span) -> Result<RecordBatch> {
        let batch = guarded(|| Ok(batches.next().transpose()?)).map_err(|problem| self.lost(rest, problem))?;
        let batch = batch.filter(|batch| (1..=rest.rows.len()).contains(&batch.num_rows()));
        batch.ok_or_else(|| self.lost(rest, Error::new("it has another number of rows than the footer says")))
    }

    /// Decodes each batch only when its turn comes, so that the next stage finds it in the cache.
    fn decode(self: Arc<Decoder>, mut span: Span) -> impl Iterator<Item = Result<Rows>> {
        let mut batches = self.batches(&span);
        let next = move || {
            let batch = (!span.rows.is_empty())
                .then(|| self.next_batch(batches.as_mut().map_err(|error| error.clone())?, &span))?;
            let pieces =
                batch.as_ref().map_or_else(|error| vec![Err(error.clone())], |batch| self.convert(batch, &span));
            span.rows.start = batch.map_or(span.rows.end, |batch| span.rows.start + batch.num_rows());
            Some(pieces)
        };
        std::iter::from_fn(next).flatten()
    }

    /// `batch` holds the first rows of `span`.
    fn convert(&self, batch: &RecordBatch, span: &Span) -> Vec<Result<Rows>> {
        let (first, rows) = (span.offset + span.rows.start as u64, batch.num_rows());
        let flats = flatten(batch.columns());
        let mut misfits = BTreeMap::new();
        let mut leaves = self.leaves.iter().enumerate();
        let columns = self.schema.targets.try_map(|target| {
            let (position, leaf) = leaves.next().expect("a leaf for each target");
            let Some(leaf) = leaf else { return Ok(Column::unread(rows)) };
            let flat = self.columns.binary_search(&leaf.column).ok().and_then(|at| flats.get(at));
            let flat = flat.ok_or("a column has no values")?;
            let (column, changed) = assemble(flat, leaf, target, rows)?;
            misfits.extend(changed.into_iter().map(|misfit| (first + misfit.row as u64, (position, misfit))));
            Ok::<_, &str>(column)
        });
        let describe = |(number, (leaf, misfit)): (u64, (usize, Misfit))| {
            let place = format_args!("record {number} of {}", self.file.path);
            (number, misfit.describe(&self.schema.targets, leaf).within(place))
        };
        match columns {
            Ok(columns) => {
                let numbers = (first..first + rows as u64).collect();
                Rows { columns, numbers, unit: "record" }.around(misfits.into_iter().map(describe))
            }
            Err(problem) => {
                let batch = Span { rows: span.rows.start..span.rows.start + rows, ..*span };
                vec![Err(self.lost(&batch, Error::new(problem)))]
            }
        }
    }

    fn lost(&self, span: &Span, problem: Error) -> Error {
        let [first, last] = [span.rows.start, span.rows.end - 1].map(|row| span.offset + row as u64);
        self.file.failure(problem).with_note(format!("records {first} to {last} are lost with it"))
    }
}
