//! Records as row groups.

use std::fmt::Display;

use rustc_hash::FxHashSet;

use super::groups::Groups;
use crate::error::{Error, Result, fault};
use crate::formats::arrow::Batches;
use crate::formats::encoder::Encoder;
use crate::tensor::{Column, DType, Dense, TensorSpec, TimeUnit, Tree};

pub fn encoder(spec: &Tree<TensorSpec>) -> Result<Box<dyn Encoder>> {
    Ok(Box::new(Parquet { batches: Batches::new("Parquet", spec, stored_as)?, threads: 0, writer: None }))
}

/// Parquet counts no seconds. It has no durations either, but the note of Arrow's types tells readers of those.
fn stored_as(dtype: DType) -> DType {
    match dtype {
        DType::Timestamp(TimeUnit::Second, _) | DType::TimeOfDay(TimeUnit::Second) => {
            dtype.with_unit(TimeUnit::Millisecond)
        }
        _ => dtype,
    }
}

struct Parquet {
    batches: Batches,
    threads: usize,
    /// None until the first row group.
    writer: Option<Groups>,
}

impl Encoder for Parquet {
    fn encode(&mut self, columns: &Tree<Column>, rows: usize, out: &mut Vec<u8>) -> Result<()> {
        self.batches.push(columns, rows)?;
        if self.batches.is_full() {
            let threads = self.threads;
            self.start_group()?.gather(threads, out).map_err(failure)?;
        }
        Ok(())
    }

    fn finish(&mut self, out: &mut Vec<u8>) -> Result<()> {
        self.start_group()?.finish(out).map_err(failure)
    }

    fn use_threads(&mut self, count: usize) {
        self.threads = count;
    }
}

impl Parquet {
    fn start_group(&mut self) -> Result<&mut Groups> {
        let (batch, values) = self.batches.take()?;
        let writer = match self.writer.take() {
            Some(writer) => writer,
            None => Groups::new(&batch, &values.iter().map(has_repeats).collect::<Vec<_>>()).map_err(failure)?,
        };
        let writer = self.writer.insert(writer);
        writer.start(batch, self.threads > 0).map_err(failure)?;
        Ok(writer)
    }
}

fn failure(cause: impl Display) -> Error {
    fault!("cannot encode Parquet: {cause}"; "write smaller elements, or another format")
}

/// Whether a dictionary would repay its cost, going by some of the values.
fn has_repeats(values: &Dense) -> bool {
    const SAMPLE: usize = 4096;
    let count = values.size().min(SAMPLE);
    let distinct: FxHashSet<_> = match values.dtype() {
        dtype if dtype.is_string() => values.strings().iter().take(count).collect(),
        dtype => values.bytes().chunks(dtype.width()).take(count).collect(),
    };
    distinct.len() <= count * 3 / 4
}
