//! An open Parquet file: its footer, and its column chunks as levels and values.

use std::fs::File;
use std::io::{Read, Seek, SeekFrom, Write};
use std::sync::Arc;

use parquet::basic::Compression;
use parquet::column::reader::{ColumnReader, ColumnReaderImpl, get_column_reader};
use parquet::data_type::{ByteArray, DataType, FixedLenByteArray, Int96};
use parquet::errors::ParquetError;
use parquet::file::metadata::{ParquetMetaData, ParquetMetaDataReader};
use parquet::file::serialized_reader::SerializedPageReader;

use super::guard::guarded;
use crate::error::{Culprit, Error, Result, bail, ensure, fault};
use crate::formats::input::Input;
use crate::formats::paths::FilePath;
use crate::limits::check_record_bytes;
use crate::wording::{describe, names};

const MAGIC: &[u8; 4] = b"PAR1";
const ENCRYPTED_MAGIC: &[u8; 4] = b"PARE";
const COPY_BYTES: usize = 1 << 20;

pub struct ParquetFile {
    pub path: FilePath,
    pub metadata: ParquetMetaData,
    file: Arc<File>,
    size: u64,
}

impl ParquetFile {
    pub fn open(mut input: Input) -> Result<ParquetFile> {
        let (path, mut magic) = (input.path().clone(), Vec::new());
        input.read_into(&mut magic, MAGIC.len())?;
        ensure!(magic != ENCRYPTED_MAGIC, "{path} is encrypted Parquet"; "decrypt it first");
        ensure!(magic == MAGIC, "{path} is not Parquet: it does not begin with `PAR1`"; "see what it is with `tfp inspect`");
        let unreadable = |cause| path.unreadable(cause);
        let mut file = match path.is_regular() && !input.is_compressed() {
            true => File::open(&path.actual).map_err(unreadable)?,
            false => spool(input)?,
        };
        let size = file.seek(SeekFrom::End(-(MAGIC.len() as i64))).map_err(unreadable)? + MAGIC.len() as u64;
        file.read_exact(&mut magic).map_err(unreadable)?;
        ensure!(magic == MAGIC, "{path} is cut short: it ends at offset {size}, with no Parquet footer"; "copy or download the file again");
        let metadata = guarded(|| ParquetMetaDataReader::new().parse_and_finish(&file));
        let metadata = metadata.map_err(|problem| damaged(format!("the footer of {path}"), problem))?;
        let rows = metadata
            .row_groups()
            .iter()
            .try_fold(0i64, |sum, group| sum.checked_add(group.num_rows()).filter(|&next| next >= sum));
        if rows != Some(metadata.file_metadata().num_rows()) {
            return Err(damaged(format!("the footer of {path}"), fault!("its counts of rows disagree")));
        }
        Ok(ParquetFile { path, metadata, file: Arc::new(file), size })
    }

    pub fn rows_in(&self, group: usize) -> usize {
        self.metadata.row_group(group).num_rows() as usize
    }

    pub fn chunk(&self, group: usize, column: usize) -> Result<ChunkReader> {
        let (chunk, rows) = (self.metadata.row_group(group).column(column), self.rows_in(group));
        let place = format!("the column {} of {}", names([chunk.column_path().string()]), self.path);
        if let Compression::BROTLI(_) | Compression::LZO = chunk.compression() {
            bail!("{place} is compressed with Brotli or LZO"; "save it with snappy, gzip, lz4 or zstd");
        }
        check_record_bytes(
            format_args!("a row in {place}"),
            (chunk.num_values() as u64 / rows.max(1) as u64).saturating_mul(8),
        )?;
        let pages = guarded(|| match chunk.byte_range() {
            (start, length) if start.saturating_add(length) > self.size => {
                Err(ParquetError::General("it runs past the end of the file".into()))
            }
            _ => SerializedPageReader::new(self.file.clone(), chunk, rows, None),
        });
        let pages = pages.map_err(|problem| damaged(place.clone(), problem))?;
        Ok(ChunkReader { reader: get_column_reader(chunk.column_descr_ptr(), Box::new(pages)), place })
    }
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

pub fn damaged(what: String, problem: Error) -> Error {
    match problem.culprit {
        Culprit::Machine => problem.within(format_args!("cannot read {what}")),
        _ => problem.within(format_args!("{what} is damaged")).with_help("copy or download the file again"),
    }
}

/// The values that are not null, in their physical type.
pub enum Stored {
    Bool(Vec<bool>),
    Int32(Vec<i32>),
    Int64(Vec<i64>),
    Int96(Vec<Int96>),
    Float(Vec<f32>),
    Double(Vec<f64>),
    Bytes(Vec<ByteArray>),
}

/// One of each for every value, null and empty list. Either is empty if it could only be zeros.
#[derive(Default)]
pub struct Levels {
    /// How many of the optional and repeated fields above it are there.
    pub definition: Vec<i16>,
    /// Which list, counted from 1, gains an item with it; 0 begins a row.
    pub repetition: Vec<i16>,
}

/// One column of one row group.
pub struct ChunkReader {
    reader: ColumnReader,
    place: String,
}

impl ChunkReader {
    /// Exactly `rows` more rows. Drop the reader after an error.
    pub fn read(&mut self, rows: usize) -> Result<(Levels, Stored)> {
        fn read<T: DataType>(
            reader: &mut ColumnReaderImpl<T>,
            rows: usize,
            levels: &mut Levels,
        ) -> Result<Vec<T::T>, ParquetError> {
            let mut values = Vec::with_capacity(rows);
            match reader.read_records(rows, Some(&mut levels.definition), Some(&mut levels.repetition), &mut values)? {
                (found, ..) if found == rows => Ok(values),
                _ => Err(ParquetError::General("it has fewer rows than the footer says".into())),
            }
        }
        let mut levels = Levels::default();
        let stored = guarded(|| match &mut self.reader {
            ColumnReader::BoolColumnReader(reader) => read(reader, rows, &mut levels).map(Stored::Bool),
            ColumnReader::Int32ColumnReader(reader) => read(reader, rows, &mut levels).map(Stored::Int32),
            ColumnReader::Int64ColumnReader(reader) => read(reader, rows, &mut levels).map(Stored::Int64),
            ColumnReader::Int96ColumnReader(reader) => read(reader, rows, &mut levels).map(Stored::Int96),
            ColumnReader::FloatColumnReader(reader) => read(reader, rows, &mut levels).map(Stored::Float),
            ColumnReader::DoubleColumnReader(reader) => read(reader, rows, &mut levels).map(Stored::Double),
            ColumnReader::ByteArrayColumnReader(reader) => read(reader, rows, &mut levels).map(Stored::Bytes),
            ColumnReader::FixedLenByteArrayColumnReader(reader) => read(reader, rows, &mut levels)
                .map(|values| Stored::Bytes(values.into_iter().map(FixedLenByteArray::into).collect())),
        });
        stored.map(|stored| (levels, stored)).map_err(|problem| damaged(self.place.clone(), problem))
    }
}
