//! Arrow IPC files and streams, by record number.

use std::collections::BTreeSet;
use std::ops::Range;
use std::sync::{Arc, Mutex, OnceLock, PoisonError};

use arrow_array::{RecordBatch, RecordBatchOptions, make_array};
use arrow_ipc::reader::read_record_batch;
use arrow_schema::SchemaRef;

use super::messages::{Batch, scan};
use super::stored::{self, Stored};
use super::table::Table;
use crate::error::{Result, Warn, bail, ensure, fault};
use crate::formats::source::{Fields, Numbered, Parts, runs_of};
use crate::limits::check_record_bytes;
use crate::storage::contents::fetch_ahead;
use crate::storage::mapped::Watch;
use crate::storage::paths::FilePath;
use crate::storage::remote::side_by_side;
use crate::tensor::{Column, TensorSpec, Tree};

struct Files {
    schema: SchemaRef,
    table: Table,
    batches: Arc<[Batch]>,
    parts: Parts,
    bytes_in_store: Option<u64>,
    /// Each local batch that isn't compressed, once it has been read. It only points into its file.
    decoded: Vec<OnceLock<Result<RecordBatch>>>,
    /// The compressed batch that was read last.
    last: Mutex<Option<(usize, RecordBatch)>>,
}

pub fn read(paths: &[FilePath], wanted: Option<&[Arc<str>]>, watch: &Watch, warn: &Warn) -> Result<Arc<dyn Numbered>> {
    let scans = side_by_side(paths, |path| path.object.is_some(), |path| scan(path, watch))?;
    let Some(schema) = scans.first().map(|first| first.schema.clone()) else {
        bail!("there is no Arrow file"; "name one")
    };
    // The format allows a writer to leave the mark out, though the usual ones never do.
    if let Some((path, _)) = paths.iter().zip(&scans).find(|(_, scan)| scan.lacks_end) {
        warn(fault!(
            "{path} stops without the mark that ends an Arrow stream, so rows may be missing";
            "copy or download the file again, or wait for its writer to close it"
        ));
    }
    let mut batches = Vec::new();
    let mut with_nulls = BTreeSet::new();
    for (path, scan) in paths.iter().zip(scans) {
        ensure!(
            scan.schema.fields() == schema.fields(), "{path} has other columns than {}", paths[0];
            "read each by itself"
        );
        batches.extend(scan.batches);
        with_nulls.extend(scan.with_nulls);
    }
    let table = Table::new(schema.fields(), wanted, &with_nulls)
        .map_err(|error| error.within(format_args!("cannot read {}", paths[0])))?;
    Ok(Arc::new(Files::new(schema, table, batches.into())))
}

impl Files {
    fn new(schema: SchemaRef, table: Table, batches: Arc<[Batch]>) -> Files {
        let files = Files {
            schema,
            table,
            parts: Parts::of(batches.iter().map(|batch| batch.rows)),
            bytes_in_store: None,
            decoded: batches.iter().map(|_| OnceLock::new()).collect(),
            batches,
            last: Mutex::default(),
        };
        Files { bytes_in_store: files.row_bytes_in_store(), ..files }
    }

    /// The mean over some batches from all over, for the columns that are read.
    fn row_bytes_in_store(&self) -> Option<u64> {
        const SAMPLES: usize = 16;
        let in_store: Vec<_> = self.batches.iter().filter(|batch| batch.file.contents.is_in_store()).collect();
        let sample = in_store.iter().step_by(in_store.len().div_ceil(SAMPLES).max(1));
        let bytes: usize = sample.clone().flat_map(|batch| self.buffers(batch)).flatten().map(|own| own.len()).sum();
        let rows = sample.map(|batch| batch.rows).fold(1, u64::saturating_add);
        (!in_store.is_empty()).then_some((bytes as u64).div_ceil(rows))
    }

    fn stored(&self, batch: &Batch) -> Result<Vec<Stored>> {
        stored::columns(batch, self.schema.fields(), &self.table.chosen)
    }

    /// Where the columns that are read lie in the file.
    fn buffers(&self, batch: &Batch) -> Result<Vec<Range<usize>>> {
        Ok(self.stored(batch)?.iter().flat_map(Stored::all_buffers).collect())
    }

    /// From a store only the columns that are read are fetched, and zeros stand in for the others.
    fn body(&self, batch: &Batch) -> Result<arrow_buffer::Buffer> {
        let contents = &batch.file.contents;
        if !contents.is_in_store() {
            return batch.file.lent(batch.body.clone());
        }
        let buffers = self.buffers(batch)?;
        let length = buffers.iter().map(|buffer| buffer.end - batch.body.start).max().unwrap_or(0);
        check_record_bytes(format_args!("a batch of {}", batch.file.path), length as u64)?;
        fetch_ahead(buffers.iter().map(|buffer| (contents, buffer.clone())));
        let mut body = vec![0; length];
        for buffer in buffers {
            body[buffer.start - batch.body.start..][..buffer.len()].copy_from_slice(&contents.read(buffer)?);
        }
        Ok(arrow_buffer::Buffer::from_vec(body))
    }

    fn decode(&self, batch: &Batch) -> Result<RecordBatch> {
        let (header, version) = batch.header()?;
        let body = self.body(batch)?;
        batch.file.check_sizes(Some(header), &body)?;
        let chosen = Some(&self.table.chosen[..]);
        let schema = self.schema.clone();
        batch.file.guarded(|| read_record_batch(&body, header, schema, &batch.dictionaries, chosen, &version))
    }

    /// Some rows of a batch in a store that isn't compressed.
    fn fetch(&self, batch: &Batch, rows: Range<usize>) -> Result<RecordBatch> {
        let stored = self.stored(batch)?;
        let columns: Vec<_> = stored.iter().map(|own| own.read(&batch.file, rows.clone())).collect::<Result<_>>()?;
        batch.file.guarded(|| {
            let schema = Arc::new(self.schema.project(&self.table.chosen)?);
            let options = RecordBatchOptions::new().with_row_count(Some(rows.len()));
            RecordBatch::try_new_with_options(schema, columns.into_iter().map(make_array).collect(), &options)
        })
    }

    /// The chosen columns of some `rows` of the batch at `position`.
    fn slice(&self, position: usize, rows: Range<usize>) -> Result<RecordBatch> {
        let batch = &self.batches[position];
        let whole = if batch.is_compressed {
            let last = || self.last.lock().unwrap_or_else(PoisonError::into_inner);
            let known = last().clone().filter(|(own, _)| *own == position);
            match known {
                Some((_, known)) => known,
                None => self.decode(batch).inspect(|new| *last() = Some((position, new.clone())))?,
            }
        } else if batch.file.contents.is_in_store() {
            return self.fetch(batch, rows);
        } else {
            self.decoded[position].get_or_init(|| self.decode(batch)).clone()?
        };
        Ok(whole.slice(rows.start, rows.len()))
    }
}

impl Numbered for Files {
    fn spec(&self) -> Tree<TensorSpec> {
        self.table.spec()
    }

    fn count(&self) -> u64 {
        self.parts.total()
    }

    fn is_quick_at_random(&self) -> bool {
        self.batches.iter().all(|batch| !batch.is_compressed)
    }

    fn place_of(&self, number: u64) -> (&FilePath, &'static str, u64) {
        let (batch, _) = self.parts.find(number);
        let file = &self.batches[batch].file;
        let earlier = self.batches[..batch].partition_point(|own| !Arc::ptr_eq(&own.file, file));
        (&file.path, "record", number - self.parts.first_of(earlier))
    }

    fn rows(&self, numbers: &[u64]) -> Result<Tree<Column>> {
        let columns = |(position, rows): (usize, Range<usize>)| {
            let path = &self.batches[position].file.path;
            let columns = self.table.columns(&self.slice(position, rows.clone())?);
            columns.map_err(|error| error.within(format_args!("row {} of a batch of {path}", rows.start)))
        };
        joined(runs_of(numbers).flat_map(|run| self.parts.split(run)).map(columns).collect::<Result<_>>()?)
    }

    fn bytes_in_store(&self) -> Option<u64> {
        self.bytes_in_store
    }

    fn fetch_ahead(&self, runs: &[Range<u64>]) -> Result<()> {
        let runs: Vec<_> = runs.iter().flat_map(|run| self.parts.split(run.clone())).collect();
        let mut compressed = Vec::new();
        let mut plain = Vec::new();
        for of_one in runs.chunk_by(|a, b| a.0 == b.0) {
            let batch = &self.batches[of_one[0].0];
            if batch.is_compressed {
                compressed.extend(self.buffers(batch)?.into_iter().map(|buffer| (&batch.file.contents, buffer)));
            } else if batch.file.contents.is_in_store() {
                plain.push((&*batch.file, self.stored(batch)?, of_one));
            }
        }
        fetch_ahead(compressed);
        let mut wanted = Vec::new();
        for (file, columns, runs) in &plain {
            for (_, rows) in *runs {
                wanted.extend(columns.iter().map(|column| (*file, column, rows.clone())));
            }
        }
        stored::fetch_rows(wanted)
    }

    fn only(&self, fields: &Fields) -> Option<Arc<dyn Numbered>> {
        let table = self.bytes_in_store.map(|_| self.table.only(fields))?;
        Some(Arc::new(Files::new(self.schema.clone(), table, self.batches.clone())))
    }
}

/// At least one part, and all of one structure.
pub(super) fn joined(parts: Vec<Tree<Column>>) -> Result<Tree<Column>> {
    let (leaves, mut leaf): (Vec<_>, _) = (parts.iter().map(Tree::leaves).collect(), 0..);
    Ok(parts[0].map(|_| {
        let leaf = leaf.next().unwrap_or_default();
        Column::concat(&leaves.iter().map(|part| part[leaf]).collect::<Vec<_>>())
    }))
}
