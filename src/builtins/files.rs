//! Reading files.

use std::sync::Arc;

use crate::engine::{Chunk, Feed, Feeder, Lane, Origin, Size, Stage, Step, source};
use crate::error::{ErrorKind, Result, fault};
use crate::formats::arrays;
use crate::formats::fixed_records::{FixedRecords, Framing};
use crate::formats::input::Input;
use crate::formats::paths::FilePath;
use crate::interp::{Builtin, Call, Term, Value};
use crate::tensor::{Column, DType, TensorSpec, Tree};

/// About how much of a file is read at a time.
const BLOCK_BYTES: usize = 1 << 20;

pub const BUILTINS: &[Builtin] = &[
    Builtin {
        signature: "load(path)",
        doc: "The tensor, or record of tensors, in a `.npy`, `.npz`, `.safetensors` or `.mtx` file; mapped where possible.",
        example: r#"load("data/points.npy")"#,
        run: load,
    },
    Builtin {
        signature: "read_fixed_records(filenames, record_bytes, header_bytes=none, footer_bytes=none, \
                    buffer_size=none, compression_type=none, num_parallel_reads=none)",
        doc: "A dataset of the equally long records of files, as strings; gzip, zlib and zstd are detected.",
        example: r#"read_fixed_records("data/digits.idx.gz", 15, header_bytes=16)"#,
        run: read_fixed_records,
    },
];

/// The files that the argument `name` means: a path, a glob, or a list of them. There is at least one.
pub(super) fn files(call: &mut Call, name: &str) -> Result<Vec<FilePath>> {
    match call.paths(name)?.into_iter().map(|pattern| call.find_files(pattern)).collect::<Result<Vec<_>>>() {
        Ok(found) if found.is_empty() => Err(fault!("the list of paths is empty"; "give at least one path")),
        found => found.map(|found| found.concat()),
    }
    .map_err(|error| call.blame(name, error))
}

/// Rows that were read from the file named `file`, each with the number of its line or record.
pub(super) fn numbered_chunk(columns: &Tree<Column>, file: &Arc<str>, unit: &'static str, numbers: Vec<u64>) -> Chunk {
    let (rows, origin) = (numbers.len(), Origin::in_file(file.clone(), unit, numbers));
    Chunk::with_origin(columns.map(|column| Lane::Tensors(column.clone())), rows, Some(origin))
}

fn load(call: &mut Call) -> Result<Value> {
    match &files(call, "path")?[..] {
        [file] if call.is_checking() => {
            call.consult_files(|| Value::from_tree(&arrays::spec(file)?, &mut |spec| Term::opaque(spec.clone()).into()))
        }
        [file] => call.consult_files(|| {
            Value::from_tree(&arrays::load(file, &call.session.mapped)?, &mut |tensor| tensor.clone().into())
        }),
        several => Err(fault!("`load` reads one file, not {}", several.len(); "load each, and `concat` them")),
    }
    .map_err(|error| call.blame("path", error))
}

fn read_fixed_records(call: &mut Call) -> Result<Value> {
    let spec = TensorSpec::scalar(DType::String).into();
    let arguments = framing(call).and_then(|framing| Ok((framing, files(call, "filenames")?)));
    let (framing, files) = match arguments {
        Err(error) if error.kind == ErrorKind::NotKnownYet => {
            return call.stage(Stage::placeholder(spec, Size::Unknown, &[]));
        }
        arguments => arguments?,
    };
    call.stage(source::files(spec, files, move |file| {
        let records = Some(FixedRecords::new(Input::open(file)?, framing)?);
        let most = (BLOCK_BYTES / framing.record_bytes()).max(1);
        Ok(RecordFeeder { records, file: file.shown.clone(), position: 0, most })
    }))
}

fn framing(call: &mut Call) -> Result<Framing> {
    let (header, footer): (Option<usize>, Option<usize>) = (call.arg("header_bytes")?, call.arg("footer_bytes")?);
    Framing::new(call.positive("record_bytes")?, header.unwrap_or(0), footer.unwrap_or(0))
}

struct RecordFeeder {
    /// None after an error, which loses the framing.
    records: Option<FixedRecords>,
    file: Arc<str>,
    position: u64,
    /// The most records in a block.
    most: usize,
}

impl Feeder for RecordFeeder {
    fn feed(&mut self, rows: usize, demand: u64) -> Result<Feed> {
        let Some(mut records) = self.records.take() else { return Ok(Feed::End) };
        let Some(block) = records.next_block(demand.min(rows.min(self.most) as u64) as usize)? else {
            return Ok(Feed::End);
        };
        let (first, rows) = (self.position, block.size());
        (self.records, self.position) = (Some(records), first + rows as u64);
        let columns = Tree::Leaf(Column::Stacked(block));
        Ok(Step::Rows(numbered_chunk(&columns, &self.file, "record", (first..self.position).collect())).into())
    }
}
