//! Row groups, encoded on threads of their own and written in order.

use std::collections::VecDeque;
use std::thread::JoinHandle;

use arrow_array::RecordBatch;
use parquet::arrow::arrow_writer::{ArrowColumnChunk, ArrowColumnWriter, ArrowRowGroupWriterFactory, compute_leaves};
use parquet::arrow::{ArrowSchemaConverter, ArrowWriter};
use parquet::basic::Compression;
use parquet::errors::{ParquetError, Result};
use parquet::file::properties::WriterProperties;
use parquet::file::writer::SerializedFileWriter;

/// Each holds a row group in memory.
const MOST_UNDER_WAY: usize = 8;

enum Group {
    Encoded(Vec<ArrowColumnChunk>),
    UnderWay(JoinHandle<Result<Vec<ArrowColumnChunk>>>),
}

pub struct Groups {
    file: SerializedFileWriter<Vec<u8>>,
    factory: ArrowRowGroupWriterFactory,
    unwritten: VecDeque<Group>,
}

impl Groups {
    /// `has_dictionary` tells of each leaf.
    pub fn new(first: &RecordBatch, has_dictionary: &[bool]) -> Result<Groups> {
        let mut properties = WriterProperties::builder().set_compression(Compression::SNAPPY);
        for (leaf, &has) in ArrowSchemaConverter::new().convert(&first.schema())?.columns().iter().zip(has_dictionary) {
            properties = properties.set_column_dictionary_enabled(leaf.path().clone(), has);
        }
        let writer = ArrowWriter::try_new(Vec::new(), first.schema(), Some(properties.build()))?;
        let (file, factory) = writer.into_serialized_writer()?;
        Ok(Groups { file, factory, unwritten: VecDeque::new() })
    }

    pub fn start(&mut self, batch: RecordBatch, on_a_thread: bool) -> Result<()> {
        if batch.num_rows() > 0 {
            let writers =
                self.factory.create_column_writers(self.file.flushed_row_groups().len() + self.unwritten.len())?;
            self.unwritten.push_back(match on_a_thread {
                true => Group::UnderWay(std::thread::Builder::new().spawn(move || encoded(&batch, writers))?),
                false => Group::Encoded(encoded(&batch, writers)?),
            });
        }
        Ok(())
    }

    /// Appends the bytes of all but the last `under_way` groups.
    pub fn gather(&mut self, under_way: usize, out: &mut Vec<u8>) -> Result<()> {
        let ready = self.unwritten.len().saturating_sub(under_way.min(MOST_UNDER_WAY));
        for group in self.unwritten.drain(..ready) {
            let chunks = match group {
                Group::Encoded(chunks) => chunks,
                Group::UnderWay(thread) => {
                    thread.join().map_err(|_| ParquetError::General("a thread crashed".into()))??
                }
            };
            let bytes: u64 = chunks.iter().map(|chunk| chunk.close().bytes_written).sum();
            self.file.inner_mut().reserve(bytes as usize);
            let mut writer = self.file.next_row_group()?;
            chunks.into_iter().try_for_each(|chunk| chunk.append_to_row_group(&mut writer))?;
            writer.close()?;
        }
        match out.is_empty() {
            true => std::mem::swap(out, self.file.inner_mut()),
            false => out.append(self.file.inner_mut()),
        }
        Ok(())
    }

    pub fn finish(&mut self, out: &mut Vec<u8>) -> Result<()> {
        self.gather(0, out)?;
        self.file.finish()?;
        self.file.flush()?;
        out.append(self.file.inner_mut());
        Ok(())
    }
}

fn encoded(batch: &RecordBatch, writers: Vec<ArrowColumnWriter>) -> Result<Vec<ArrowColumnChunk>> {
    let (mut writers, mut chunks) = (writers.into_iter(), Vec::new());
    for (field, column) in batch.schema().fields().iter().zip(batch.columns()) {
        for (leaf, mut writer) in compute_leaves(field, column)?.iter().zip(&mut writers) {
            writer.write(leaf)?;
            chunks.push(writer.close()?);
        }
    }
    Ok(chunks)
}
