//! Records as an Arrow IPC file. It is not compressed, so that readers can map it.

use arrow_ipc::writer::FileWriter;
use arrow_schema::ArrowError;

use super::Batches;
use crate::error::{Error, Result, fault};
use crate::formats::encoder::Encoder;
use crate::tensor::{Column, TensorSpec, Tree};

pub fn encoder(spec: &Tree<TensorSpec>) -> Result<Box<dyn Encoder>> {
    Ok(Box::new(Ipc { batches: Batches::new("Arrow", spec, std::convert::identity)?, writer: None }))
}

struct Ipc {
    batches: Batches,
    /// None until the first batch, which settles the schema.
    writer: Option<FileWriter<Vec<u8>>>,
}

impl Ipc {
    fn write_batch(&mut self) -> Result<&mut FileWriter<Vec<u8>>> {
        let (batch, _) = self.batches.take()?;
        let writer = self.writer.take().map_or_else(|| FileWriter::try_new(Vec::new(), &batch.schema()), Ok);
        let writer = self.writer.insert(writer.map_err(failure)?);
        if batch.num_rows() > 0 {
            writer.write(&batch).map_err(failure)?;
        }
        Ok(writer)
    }
}

impl Encoder for Ipc {
    fn encode(&mut self, columns: &Tree<Column>, rows: usize, out: &mut Vec<u8>) -> Result<()> {
        self.batches.push(columns, rows)?;
        if self.batches.is_full() {
            out.append(self.write_batch()?.get_mut());
        }
        Ok(())
    }

    fn finish(&mut self, out: &mut Vec<u8>) -> Result<()> {
        let writer = self.write_batch()?;
        writer.finish().map_err(failure)?;
        out.append(writer.get_mut());
        Ok(())
    }
}

fn failure(cause: ArrowError) -> Error {
    fault!("cannot encode Arrow: {cause}"; "write smaller elements, or another format")
}
