//! Tables to and from a host, as Arrow's batches.

use arrow_array::{RecordBatch, RecordBatchReader};

use super::{Datum, Failure, Field, Pipeline, Worker};
use crate::engine::blocks::Blocks;
use crate::error::{Result, ensure, fault};
use crate::formats::arrow::{Batches, columns_of};
use crate::limits::check_gathered_bytes;
use crate::tensor::Tree;

/// Each batch, of which there is at least one, and then none.
pub type ArrowPass = Worker<Result<Option<RecordBatch>, Failure>>;

impl Datum {
    /// A record of the table's columns, as `read_arrow` would read them.
    pub fn of_arrow(table: impl RecordBatchReader) -> Result<Datum, String> {
        read(table).map_err(|error| {
            [error.message.clone()]
                .into_iter()
                .chain(error.notes.clone())
                .chain(error.help.clone())
                .collect::<Vec<_>>()
                .join(": ")
        })
    }
}

fn read(table: impl RecordBatchReader) -> Result<Datum> {
    let (schema, mut batches, mut bytes) = (table.schema(), Vec::new(), 0);
    for batch in table {
        let batch = batch.map_err(|cause| fault!("cannot read the table: {cause}"))?;
        bytes +=
            batch.columns().iter().filter_map(|column| column.to_data().get_slice_memory_size().ok()).sum::<usize>();
        check_gathered_bytes("the table", bytes as f64)
            .map_err(|error| error.with_help("write it to a file, and let the script read that"))?;
        batches.push(batch);
    }
    if batches.is_empty() {
        batches.push(RecordBatch::new_empty(schema));
    }
    let Tree::Record(names, fields) = columns_of(&batches)? else { unreachable!("a table is a record") };
    Ok(Datum::Record(
        names
            .iter()
            .zip(&fields)
            .map(|(name, field)| (name.to_string(), Datum::Field(Field::copy_of(field))))
            .collect(),
    ))
}

impl Pipeline {
    /// Its first epoch, with a row for each element.
    pub fn start_arrow(&self, seed: u64, threads: usize) -> ArrowPass {
        let pipeline = self.clone();
        Worker::spawn(move |deliver| {
            let outcome = pipeline.deliver_arrow(seed, threads, &|batch| deliver(Ok(Some(batch))));
            deliver(outcome.map(|()| None).map_err(|error| Failure::new(&pipeline.session, error)));
        })
    }

    fn deliver_arrow(&self, seed: u64, threads: usize, deliver: &dyn Fn(RecordBatch) -> bool) -> Result<()> {
        self.session.enter();
        ensure!(self.dataset.endless.is_none(), "an endless dataset makes no table"; "end it with `take`");
        let reader = self.dataset.start(&self.session.context_for(seed, 0, Some(threads)))?;
        let mut blocks = Blocks::new(reader, self.dataset.spec())?;
        let mut batches = Batches::new("Arrow", &blocks.spec, std::convert::identity)?;
        loop {
            let block = blocks.next()?;
            block.iter().try_for_each(|(columns, rows)| batches.push(columns, *rows))?;
            if block.is_none() || batches.is_full() {
                self.session.mapped.check()?;
                if !deliver(batches.take()?.0) || block.is_none() {
                    return Ok(());
                }
            }
        }
    }
}
