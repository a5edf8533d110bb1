//! An open Parquet file, which any number of threads can read at once.

use std::collections::BTreeSet;
use std::fs::File;
use std::io::{self, BufReader, Read, Write};
use std::ops::Range;
use std::sync::{Arc, OnceLock};

use arrow_schema::{DataType, FieldRef, Schema, TimeUnit};
use bytes::Bytes;
use parquet::arrow::ProjectionMask;
use parquet::arrow::arrow_reader::{
    ArrowReaderMetadata, ArrowReaderOptions, ParquetRecordBatchReader, ParquetRecordBatchReaderBuilder, RowSelection,
    RowSelectionPolicy, RowSelector,
};
use parquet::basic::Encoding;
use parquet::basic::Type as Physical;
use parquet::errors::ParquetError;
use parquet::file::metadata::{ColumnChunkMetaData, ParquetMetaData};
use parquet::file::reader::{ChunkReader, Length};

use super::guard::guarded;
use super::layout::leaf_count;
use crate::error::{Culprit, Error, Result, ensure, fault};
use crate::storage::file::SteadyFile;
use crate::storage::input::{Input, count_bytes_read};
use crate::storage::paths::FilePath;
use crate::wording::describe;

const MAGIC: &[u8; 4] = b"PAR1";
const ENCRYPTED_MAGIC: &[u8; 4] = b"PARE";
/// A file ends with its footer, the footer's length, and the magic number.
const TRAILER_BYTES: u64 = 8;
/// An object up to this size is fetched whole with its footer.
const SMALL_BYTES: u64 = 32 << 10;
/// What even the smallest request counts as, so that not too many are made ahead.
const REQUEST_BYTES: u64 = 128 << 10;
const COPY_BYTES: usize = 1 << 20;

pub struct ParquetFile {
    pub path: FilePath,
    /// With the types that Parquet itself states, which are few.
    pub footer: ArrowReaderMetadata,
    for_reading: OnceLock<ArrowReaderMetadata>,
    bytes: Ranged,
}

impl ParquetFile {
    /// `open` is [`Input::open`] or [`Input::sample`].
    pub fn open(path: &FilePath, open: fn(&FilePath) -> Result<Input>) -> Result<ParquetFile> {
        // An object's start would be a request of its own, so it is looked at only if its end is wrong.
        if let Some(file) = with_footer_on_its_way(path)? {
            return ParquetFile::of(path, file);
        }
        let (mut input, mut magic) = (open(path)?, Vec::new());
        input.read_into(&mut magic, MAGIC.len())?;
        ensure!(magic != ENCRYPTED_MAGIC, "{path} is encrypted Parquet"; "decrypt it first");
        ensure!(magic == MAGIC, "{path} is not Parquet: it does not begin with `PAR1`"; "see what it is with `tfp inspect`");
        let file = match path.is_regular() && !input.is_compressed() {
            true => SteadyFile::open(path)?,
            false => SteadyFile::new(spool(input)?),
        };
        let size = file.size().unwrap_or(0);
        ensure!(has_footer(&file, path)?, "{path} is cut short: it ends at offset {size}, with no Parquet footer"; "copy or download the file again");
        ParquetFile::of(path, file)
    }

    fn of(path: &FilePath, file: SteadyFile) -> Result<ParquetFile> {
        let mut bytes = Ranged { size: file.size().unwrap_or(0), file, position: 0 };
        let footer = guarded(|| footer(&bytes)).map_err(|problem| {
            bytes.file.failure(path).unwrap_or_else(|| damaged(format!("the footer of {path}"), problem))
        })?;
        if bytes.file.remote().is_some() {
            bytes.file = SteadyFile::open(path)?;
            let chunks = footer.metadata().row_groups().iter().flat_map(|group| group.columns()).map(extent);
            // A small file has come whole with its footer.
            if let Some(remote) = bytes.file.remote().filter(|_| bytes.size > SMALL_BYTES) {
                remote.cut_at(chunks.flat_map(|chunk| [chunk.start, chunk.end]).collect());
            }
        }
        Ok(ParquetFile { path: path.clone(), footer, for_reading: OnceLock::new(), bytes })
    }

    /// Asks a store for the `columns` of the row groups with any of `rows`, while there is `room`, which it lowers.
    pub fn fetch_ahead(&self, rows: Range<u64>, columns: &[usize], room: &mut u64) {
        let Some(remote) = self.bytes.file.remote() else { return };
        let mut own = 0..0;
        for group in self.metadata().row_groups() {
            own = own.end..own.end + group.num_rows() as u64;
            if own.start >= rows.end || *room == 0 {
                return;
            } else if own.end <= rows.start {
                continue;
            }
            let most = (*room / columns.len().max(1) as u64).max(1);
            for chunk in columns.iter().map(|&column| extent(group.column(column))) {
                remote.fetch_ahead(chunk.start..chunk.end.min(chunk.start + most));
                *room = room.saturating_sub((chunk.end - chunk.start).max(REQUEST_BYTES));
            }
        }
    }

    pub fn metadata(&self) -> &ParquetMetaData {
        self.footer.metadata()
    }

    pub fn rows(&self) -> u64 {
        self.metadata().file_metadata().num_rows() as u64
    }

    pub fn rows_in(&self, group: usize) -> usize {
        self.metadata().row_group(group).num_rows() as usize
    }

    /// The sorted leaf `columns`, and the others that must be read with them: no map can be read without both its
    /// halves.
    pub fn with_whole_maps(&self, columns: &[usize]) -> Vec<usize> {
        /// Adds what the leaves of `field`, which start at `first`, need. Gives where they end.
        fn add(field: &FieldRef, first: usize, needed: &mut BTreeSet<usize>) -> usize {
            match field.data_type() {
                DataType::Map(entries, _)
                    if let DataType::Struct(halves) = entries.data_type()
                        && halves.len() == 2 =>
                {
                    let values = first + leaf_count(&halves[0]);
                    if needed.range(first..first + leaf_count(entries)).next().is_some() {
                        let lacks_values = needed.range(values..first + leaf_count(entries)).next().is_none();
                        needed.extend((first..values).chain(lacks_values.then_some(values)));
                    }
                    add(entries, first, needed)
                }
                DataType::List(item) | DataType::Map(item, _) => add(item, first, needed),
                DataType::Struct(fields) => fields.iter().fold(first, |first, field| add(field, first, needed)),
                _ => first + 1,
            }
        }
        let schema = self.footer.parquet_schema();
        let mut needed = columns.iter().copied().collect();
        if columns.iter().any(|&column| schema.column(column).max_rep_level() > 0) {
            self.footer.schema().fields().iter().fold(0, |first, field| add(field, first, &mut needed));
        }
        needed.into_iter().collect()
    }

    /// Reads `rows` of a row group, in batches of `batch_rows`. Each has the leaf `columns`, in the file's order.
    pub fn batches(
        &self,
        group: usize,
        rows: Range<usize>,
        columns: &[usize],
        batch_rows: usize,
    ) -> Result<ParquetRecordBatchReader> {
        guarded(|| {
            let footer =
                self.for_reading.get_or_init(|| with_dictionaries(&self.footer).unwrap_or(self.footer.clone()));
            let mut builder = ParquetRecordBatchReaderBuilder::new_with_metadata(self.bytes.clone(), footer.clone())
                .with_row_groups(vec![group])
                .with_projection(ProjectionMask::leaves(self.footer.parquet_schema(), columns.iter().copied()))
                .with_batch_size(batch_rows);
            if rows.len() < self.rows_in(group) {
                let selection =
                    RowSelection::from(vec![RowSelector::skip(rows.start), RowSelector::select(rows.len())]);
                builder =
                    builder.with_row_selection(selection).with_row_selection_policy(RowSelectionPolicy::Selectors);
            }
            builder.build()
        })
    }

    /// The error for a `problem` with its pages.
    pub fn failure(&self, problem: Error) -> Error {
        self.bytes.file.failure(&self.path).unwrap_or_else(|| damaged(self.path.to_string(), problem))
    }
}

/// Where the end of an object of `size` bytes begins that is fetched first. That is enough for most footers.
fn tail_start(size: u64) -> u64 {
    if size <= SMALL_BYTES { 0 } else { size - (size / 128).clamp(8 << 10, 128 << 10) }
}

/// Opens an object in blocks that begin at `cuts`, and asks for all from the first of them on. None for a local file.
fn with_end_on_its_way(path: &FilePath, cuts: Vec<u64>) -> Option<SteadyFile> {
    let file = SteadyFile::open(path.object.as_ref().and(Some(path))?).ok()?;
    let remote = file.remote()?;
    let start = cuts[0];
    remote.cut_at(cuts);
    remote.fetch_ahead(start..remote.size());
    Some(file)
}

/// None for a local file.
pub fn with_tail_on_its_way(path: &FilePath) -> Option<SteadyFile> {
    with_end_on_its_way(path, vec![tail_start(path.object.as_ref()?.size)])
}

/// Waits for the tail of an object, and asks for what that lacks of the footer. None for a local file, and for an
/// object with no footer.
pub fn with_footer_on_its_way(path: &FilePath) -> Result<Option<SteadyFile>> {
    let Some(file) = with_tail_on_its_way(path) else { return Ok(None) };
    if !has_footer(&file, path)? {
        return Ok(None);
    }
    let size = file.size().unwrap_or(0);
    let end = size.saturating_sub(TRAILER_BYTES);
    let mut length = [0; 4];
    file.read_at(&mut length, end).map_err(|cause| file.unreadable(path, cause))?;
    Ok(match end.checked_sub(u32::from_le_bytes(length).into()) {
        Some(start) if start < tail_start(size) => with_end_on_its_way(path, vec![start, tail_start(size)]),
        _ => Some(file),
    })
}

fn has_footer(file: &SteadyFile, path: &FilePath) -> Result<bool> {
    let (mut magic, size) = ([0; MAGIC.len()], file.size().unwrap_or(0));
    file.read_at(&mut magic, size.saturating_sub(MAGIC.len() as u64)).map_err(|cause| file.unreadable(path, cause))?;
    Ok(magic == *MAGIC && size > MAGIC.len() as u64)
}

fn extent(chunk: &ColumnChunkMetaData) -> Range<u64> {
    let start = chunk.dictionary_page_offset().unwrap_or(chunk.data_page_offset()).max(0) as u64;
    start..start + chunk.compressed_size().max(0) as u64
}

fn footer(bytes: &Ranged) -> Result<ArrowReaderMetadata, ParquetError> {
    let options = ArrowReaderOptions::new().with_skip_arrow_metadata(true);
    let footer = ArrowReaderMetadata::load(bytes, options.clone())?;
    let metadata = footer.metadata();
    let mut counts = metadata.row_groups().iter().map(|group| group.num_rows());
    let rows = counts.try_fold(0i64, |sum, rows| sum.checked_add(rows).filter(|_| rows >= 0));
    if rows != Some(metadata.file_metadata().num_rows()) {
        return Err(ParquetError::General("its counts of rows disagree".into()));
    }
    let mut are_int96 =
        footer.parquet_schema().columns().iter().map(|column| column.physical_type() == Physical::INT96);
    if !are_int96.clone().any(|is_int96| is_int96) {
        return Ok(footer);
    }
    let fields: Vec<_> = footer.schema().fields().iter().map(|field| in_microseconds(field, &mut are_int96)).collect();
    ArrowReaderMetadata::try_new(metadata.clone(), options.with_schema(Arc::new(Schema::new(fields))))
}

/// Has the text columns that are stored as keys read as keys, since looking short strings up is quicker here.
fn with_dictionaries(footer: &ArrowReaderMetadata) -> Option<ArrowReaderMetadata> {
    let (metadata, leaves) = (footer.metadata(), footer.parquet_schema());
    let mut fields = footer.schema().fields().to_vec();
    for leaf in 0..leaves.num_columns() {
        // A writer that gives up on a dictionary part-way says so in its statistics.
        let is_keyed = |chunk: &ColumnChunkMetaData| {
            chunk.encodings().any(|used| matches!(used, Encoding::RLE_DICTIONARY | Encoding::PLAIN_DICTIONARY))
                && chunk.page_encoding_stats_mask().is_none_or(|used| !used.is_set(Encoding::PLAIN))
        };
        let field = fields.get_mut(leaves.get_column_root_idx(leaf))?;
        if *field.data_type() == DataType::Utf8
            && metadata.row_groups().iter().all(|group| is_keyed(group.column(leaf)))
        {
            let keyed = DataType::Dictionary(DataType::Int32.into(), DataType::Utf8.into());
            *field = Arc::new(field.as_ref().clone().with_data_type(keyed));
        }
    }
    let options = ArrowReaderOptions::new().with_skip_arrow_metadata(true).with_schema(Arc::new(Schema::new(fields)));
    ArrowReaderMetadata::try_new(metadata.clone(), options).ok()
}

/// Spark's old timestamps would be read as nanoseconds, which wrap after the year 2262. `are_int96` tells of each leaf.
fn in_microseconds(field: &FieldRef, are_int96: &mut impl Iterator<Item = bool>) -> FieldRef {
    let data_type = match field.data_type() {
        DataType::List(item) => DataType::List(in_microseconds(item, are_int96)),
        DataType::Map(entries, is_sorted) => DataType::Map(in_microseconds(entries, are_int96), *is_sorted),
        DataType::Struct(fields) => {
            DataType::Struct(fields.iter().map(|field| in_microseconds(field, are_int96)).collect())
        }
        _ if are_int96.next() == Some(true) => DataType::Timestamp(TimeUnit::Microsecond, None),
        other => other.clone(),
    };
    Arc::new(field.as_ref().clone().with_data_type(data_type))
}

/// The footer comes last, so what can't seek is copied to a nameless file. Its magic has been read.
fn spool(mut input: Input) -> Result<File> {
    let path = input.path().clone();
    let failure = |cause| {
        fault!("cannot make a temporary copy of {path}: {}", describe(&cause); "set TMPDIR to a folder with room")
            .blaming(Culprit::Machine)
    };
    let (mut copy, mut bytes) = (tempfile::tempfile().map_err(failure)?, MAGIC.to_vec());
    while !bytes.is_empty() {
        copy.write_all(&bytes).map_err(failure)?;
        bytes.clear();
        input.read_into(&mut bytes, COPY_BYTES)?;
    }
    Ok(copy)
}

fn damaged(what: String, problem: Error) -> Error {
    match problem.culprit {
        Culprit::Machine => problem.within(format_args!("cannot read {what}")),
        _ => problem.within(format_args!("{what} is damaged")).with_help("copy or download the file again"),
    }
}

/// A file with a position of its own. The crate's reader of files shares one among its clones.
#[derive(Clone)]
struct Ranged {
    file: SteadyFile,
    position: u64,
    size: u64,
}

impl Ranged {
    fn at(&self, position: u64) -> Ranged {
        Ranged { position, ..self.clone() }
    }
}

impl Read for Ranged {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.file.read_at(buffer, self.position).inspect(|&count| self.position += count as u64)
    }
}

impl Length for Ranged {
    fn len(&self) -> u64 {
        self.size
    }
}

impl ChunkReader for Ranged {
    type T = BufReader<Ranged>;

    /// It reads the header of a page, which is short. From a store it must not read on into the next column.
    fn get_read(&self, start: u64) -> Result<Self::T, ParquetError> {
        Ok(BufReader::with_capacity(if self.file.remote().is_some() { 1 } else { 512 }, self.at(start)))
    }

    fn get_bytes(&self, start: u64, length: usize) -> Result<Bytes, ParquetError> {
        if start.saturating_add(length as u64) > self.size {
            return Err(ParquetError::General("a page runs past the end of the file".into()));
        }
        let mut bytes = vec![0; length];
        self.at(start).read_exact(&mut bytes)?;
        count_bytes_read(length as u64);
        Ok(bytes.into())
    }
}
