//! Elements to files: the table of formats, and the dealing of elements to shards.

use super::encoder::{Encoder, Formulas};
use crate::error::{Result, fault};
use crate::storage::output::{Destination, Output};
use crate::storage::shards;
use crate::tensor::{Column, TensorSpec, Tree};
use crate::wording::{nearest, printable};

/// Makes the encoder of one file, or refuses the spec of its elements.
pub type Format = fn(&Tree<TensorSpec>) -> Result<Box<dyn Encoder>>;

/// By extension.
pub const FORMATS: &[(&str, Format)] = &[
    ("tfrecord", super::tfrecord::encoder),
    ("csv", super::csv::encoder),
    ("tsv", super::csv::tsv_encoder),
    ("npy", super::arrays::npy_encoder),
    ("npz", super::arrays::npz_encoder),
    ("txt", super::txt::encoder),
    ("jsonl", super::jsonl::encoder),
    ("parquet", super::parquet::encoder),
    ("arrow", super::arrow::encoder),
    ("feather", super::arrow::encoder),
];

/// What goes with the extension of `destination`, among `formats`.
pub fn by_extension<T: Copy>(destination: &Destination, formats: &[(&str, T)]) -> Result<T> {
    let (extension, known) = (destination.extension(), formats.iter().map(|&(name, _)| name));
    formats.iter().find(|(name, _)| *name == extension).map(|&(_, format)| format).ok_or_else(|| {
        let help = match nearest(&extension, known.clone()) {
            Some(near) => format!("did you mean `.{near}`?"),
            None => format!("end the path in one of .{}", known.collect::<Vec<_>>().join(" .")),
        };
        match &*extension {
            "" => fault!("{destination} has no extension to choose a format by"; "{help}"),
            _ => fault!("cannot write {destination}: `.{}` is not one of the formats", printable(extension.as_bytes()); "{help}"),
        }
    })
}

/// Element `i` goes to shard `i % shards`. No file appears until all are complete.
pub struct Writer {
    destination: Destination,
    shards: Vec<(Box<dyn Encoder>, Output)>,
    /// The shard that the next element goes to.
    turn: usize,
    bytes: Vec<u8>,
}

impl Writer {
    pub fn create(
        destination: &Destination,
        shards: usize,
        format: Format,
        formulas: Formulas,
        spec: &Tree<TensorSpec>,
        threads: usize,
    ) -> Result<Writer> {
        if shards > 1 {
            allow_many_open_files();
        }
        let open = |index| {
            let mut encoder = format(spec).map_err(|error| destination.refusal(error))?;
            encoder.treat_formulas(formulas);
            encoder.use_threads((threads - 1) / shards);
            Ok((encoder, Output::create(&destination.shard(index, shards))?))
        };
        let shards = (0..shards).map(open).collect::<Result<_>>()?;
        Ok(Writer { destination: destination.clone(), shards, turn: 0, bytes: Vec::new() })
    }

    pub fn write(&mut self, columns: &Tree<Column>, rows: usize) -> Result<()> {
        let count = self.shards.len();
        for first in 0..rows.min(count) {
            let (encoder, output) = &mut self.shards[(self.turn + first) % count];
            self.bytes.clear();
            let encoded = if count == 1 {
                encoder.encode(columns, rows, &mut self.bytes)
            } else {
                let hand: Vec<_> = (first..rows).step_by(count).collect();
                encoder.encode(&columns.map(|column| column.take(&hand)), hand.len(), &mut self.bytes)
            };
            encoded.map_err(|error| self.destination.refusal(error))?;
            output.put(|out| out.write_all(&self.bytes))?;
        }
        self.turn = (self.turn + rows) % count;
        Ok(())
    }

    pub fn commit(mut self) -> Result<()> {
        let finish = |(mut encoder, mut output): (Box<dyn Encoder>, Output)| {
            self.bytes.clear();
            encoder.finish(&mut self.bytes).map_err(|error| self.destination.refusal(error))?;
            output.put(|out| out.write_all(&self.bytes))?;
            output.finish()
        };
        let files = self.shards.into_iter().map(finish).collect::<Result<Vec<_>>>()?;
        crate::interrupt::check()?;
        match <[_; 1]>::try_from(files) {
            Ok([only]) => only.commit(),
            Err(several) => shards::publish(&self.destination.path(), several),
        }
    }
}

/// Every shard stays open to the end, and 1,024 is both a usual number of shards and the usual limit.
fn allow_many_open_files() {
    #[cfg(target_os = "linux")]
    {
        use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
        let limit = getrlimit(Resource::Nofile);
        // If the limit stays, opening a shard reports it.
        _ = setrlimit(Resource::Nofile, Rlimit { current: limit.maximum, ..limit });
    }
}
