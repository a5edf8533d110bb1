//! A file as tasks. Where it can, a task decodes its own pages, so that row groups are read in parallel.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use arrow_array::RecordBatch;
use parquet::arrow::arrow_reader::ParquetRecordBatchReader;

use super::assemble::{Misfit, assemble};
use super::file::ParquetFile;
use super::flatten::flatten;
use super::guard::guarded;
use super::layout::Leaf;
use super::schema::{Options, Schema, holds_no_table};
use crate::error::{Error, Result};
use crate::formats::input::Input;
use crate::formats::paths::FilePath;
use crate::formats::source::{FileReader, Request, Rows, Source, Task, foreign_bookmark};
use crate::limits::check_record_bytes;
use crate::tensor::{TensorSpec, Tree};

/// About how much a task decodes, and a batch holds.
const TASK_BYTES: u64 = 24 << 20;
const BATCH_BYTES: u64 = 2 << 20;
const MOST_BATCH_ROWS: u64 = 4096;
const LEAST_WIDE_BATCH_ROWS: u64 = 128;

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

    fn open(&self, path: &FilePath) -> Result<Box<dyn FileReader>> {
        let decoder = (!holds_no_table(path)).then(|| Decoder::open(path, self.0.clone()).map(Arc::new)).transpose()?;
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
        let Some(rest) = self.rest_of_group(&decoder.file) else { return Ok(None) };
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

    /// The number of the next row.
    fn bookmark(&self) -> Option<Vec<u64>> {
        Some(vec![self.next.offset + self.next.rows.start as u64])
    }

    fn seek(&mut self, bookmark: &[u64]) -> Result<()> {
        let Some(Decoder { file, .. }) = self.decoder.as_deref() else { return Ok(()) };
        match *bookmark {
            [row] if row <= file.metadata().file_metadata().num_rows() as u64 => self.next.rows.start = row as usize,
            _ => return Err(foreign_bookmark(&file.path)),
        }
        Ok(())
    }
}

struct Decoder {
    file: ParquetFile,
    schema: Arc<Schema>,
    /// One for each of the schema's.
    leaves: Vec<Leaf>,
    /// Their columns, sorted and each once.
    columns: Vec<usize>,
}

impl Decoder {
    fn open(path: &FilePath, schema: Arc<Schema>) -> Result<Decoder> {
        let file = ParquetFile::open(Input::open(path)?)?;
        let leaves = schema.locate(&file)?;
        let mut columns: Vec<_> = leaves.iter().map(|leaf| leaf.column).collect();
        columns.sort_unstable();
        columns.dedup();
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
        let tasks = (rest.rows.len() as u64).saturating_mul(row_bytes).div_ceil(TASK_BYTES) as usize;
        let is_flat = self.leaves.iter().all(|leaf| leaf.lists.is_empty());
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

    fn decode(&self, mut span: Span) -> Vec<Result<Rows>> {
        let mut pieces = Vec::new();
        let outcome = self.batches(&span).and_then(|mut batches| {
            while !span.rows.is_empty() {
                let batch = self.next_batch(&mut batches, &span)?;
                pieces.extend(self.convert(&batch, &span));
                span.rows.start += batch.num_rows();
            }
            Ok(())
        });
        pieces.extend(outcome.err().map(Err));
        pieces
    }

    /// `batch` holds the first rows of `span`.
    fn convert(&self, batch: &RecordBatch, span: &Span) -> Vec<Result<Rows>> {
        let (first, rows) = (span.offset + span.rows.start as u64, batch.num_rows());
        let flats = flatten(batch.columns());
        let mut misfits = BTreeMap::new();
        let mut leaves = self.leaves.iter().enumerate();
        let columns = self.schema.targets.try_map(|target| {
            let (position, leaf) = leaves.next().expect("a leaf for each target");
            let flat = self.columns.binary_search(&leaf.column).ok().and_then(|at| flats.get(at));
            let flat = flat.ok_or("a column has no values")?;
            let (column, changed) = assemble(flat, leaf.meaning, target, rows)?;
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
