//! Lets `write` make an array file, by stacking all the elements along a new first axis.

use super::Format;
use crate::error::{Error, Result};
use crate::formats::encoder::Encoder;
use crate::limits::check_tensor_bytes;
use crate::tensor::{Column, Tensor, TensorSpec, Tree};

pub fn npy_encoder(spec: &Tree<TensorSpec>) -> Result<Box<dyn Encoder>> {
    encoder(Format::Npy, spec)
}

pub fn npz_encoder(spec: &Tree<TensorSpec>) -> Result<Box<dyn Encoder>> {
    encoder(Format::Npz, spec)
}

fn encoder(format: Format, spec: &Tree<TensorSpec>) -> Result<Box<dyn Encoder>> {
    format.check(&spec.map(|spec| spec.batched(None)))?;
    Ok(Box::new(Stacking { format, spec: spec.clone(), parts: vec![vec![]; spec.leaves().len()], bytes: 0 }))
}

struct Stacking {
    format: Format,
    spec: Tree<TensorSpec>,
    /// For each leaf.
    parts: Vec<Vec<Column>>,
    bytes: usize,
}

impl Encoder for Stacking {
    fn encode(&mut self, columns: &Tree<Column>, _: usize, _: &mut Vec<u8>) -> Result<()> {
        for (parts, column) in self.parts.iter_mut().zip(columns.leaves()) {
            self.bytes = self.bytes.saturating_add(column.byte_size());
            parts.push(column.clone());
        }
        check_tensor_bytes("gathering the elements into arrays", 2.0 * self.bytes as f64)
    }

    fn finish(&mut self, out: &mut Vec<u8>) -> Result<()> {
        let mut parts = self.parts.drain(..);
        let arrays = self.spec.try_map_named(|spec| stack(parts.next().unwrap_or_default(), spec))?;
        self.format.encode(&arrays)?(out).map_err(Error::of_output)
    }
}

fn stack(parts: Vec<Column>, spec: &TensorSpec) -> Result<Tensor> {
    if parts.is_empty() {
        return spec.empty_batch();
    }
    let all = Column::concat(&parts.iter().collect::<Vec<_>>());
    drop(parts);
    let batch = all.batches(all.rows(), 0);
    Ok(batch.map_err(|error| error.with_help("pad them to one shape, or write `.tfrecord` or `.parquet`"))?.row(0))
}
