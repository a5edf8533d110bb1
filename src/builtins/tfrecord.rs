//! Reading TFRecord files.

use std::sync::Arc;

use super::files::{files, numbered_chunk};
use super::serialized::{defaults, set_defaults, tensor_specs};
use crate::engine::{Chunk, ElementSpec, Feed, Feeder, ItemSpec, Pieces, Stage, source};
use crate::error::{Error, Result};
use crate::formats::input::Input;
use crate::formats::paths::FilePath;
use crate::formats::tfrecord::{Block, Failure, Records, Schema, Survey};
use crate::interp::{Builtin, Call, Value};
use crate::tensor::{Column, DType, StringsBuilder, TensorSpec, Tree};

pub const BUILTINS: &[Builtin] = &[
    Builtin {
        signature: "read_tfrecord(filenames, compression_type=none, buffer_size=none, num_parallel_reads=none)",
        doc: "A dataset of the records of TFRecord files, as strings; checksums are verified and compression is detected.",
        example: r#"read_tfrecord("data/rides.tfrecord")"#,
        run: |call| {
            let spec = ElementSpec::from(TensorSpec::scalar(DType::String));
            let stage = files(call, "filenames").map(|files| reader(spec.clone(), files, None));
            call.source(stage, spec)
        },
    },
    Builtin {
        signature: "read_examples(path, spec=none, defaults={}, compression_type=none)",
        doc: "A dataset of parsed `Example` records, or `(context, sequence)` pairs; the spec is inferred if left out.",
        example: r#"read_examples("data/rides.tfrecord", defaults={tip: 0})"#,
        run: read_examples,
    },
];

fn read_examples(call: &mut Call) -> Result<Value> {
    if !call.has("spec") {
        let stage = inferred_examples(call);
        return call.source(stage, ElementSpec::UNKNOWN);
    }
    let mut schema = Schema::new(&tensor_specs(call, "spec")?).map_err(|error| call.blame("spec", error))?;
    let spec = element_spec(&schema);
    let files = set_defaults(call, &mut schema).and_then(|()| files(call, "path"));
    call.source(files.map(|files| reader(spec.clone(), files, Some(schema))), spec)
}

fn inferred_examples(call: &mut Call) -> Result<Stage> {
    let (files, defaults) = (files(call, "path")?, defaults(call)?);
    if call.is_checking() && files.iter().any(FilePath::is_pipe) {
        return Err(Error::not_known_yet("a pipe can be read only once"));
    }
    let survey = call.consult_files(|| Survey::of(&files)).map_err(|error| call.blame("path", error))?;
    let default_of = |name: &str| defaults.iter().find(|(key, _)| key == name).map(|(_, term)| term.settled_spec());
    let mut schema = survey.schema(default_of)?;
    // With no record to go by, no field that a script names is wrong.
    if survey.is_empty() {
        return Ok(reader(ElementSpec::UNKNOWN, files, Some(schema)));
    }
    set_defaults(call, &mut schema)?;
    Ok(reader(schema.spec().map(|spec| ItemSpec::Tensor(spec.clone().inferred())), files, Some(schema)))
}

fn element_spec(schema: &Schema) -> ElementSpec {
    schema.spec().map(|spec| ItemSpec::Tensor(spec.clone()))
}

/// Records parsed by `schema`, or as strings if there is none.
fn reader(spec: ElementSpec, files: Vec<FilePath>, schema: Option<Schema>) -> Stage {
    let schema = schema.map(Arc::new);
    source::files(spec, files, move |file| {
        Ok(BlockFeeder { records: Records::new(Input::open(file)?), schema: schema.clone() })
    })
}

struct BlockFeeder {
    records: Records,
    schema: Option<Arc<Schema>>,
}

impl Feeder for BlockFeeder {
    fn feed(&mut self, rows: usize, _: u64) -> Result<Feed> {
        let Some(block) = self.records.next_block(rows)? else { return Ok(Feed::End) };
        let schema = self.schema.clone();
        Ok(Feed::job(block.count(), move || Decoding { block: &block, schema: schema.as_deref() }.pieces()))
    }

    fn bookmark(&self) -> Option<Vec<u64>> {
        Some(self.records.bookmark())
    }

    fn seek(&mut self, bookmark: &[u64]) -> Result<()> {
        self.records.seek(bookmark)
    }
}

struct Decoding<'a> {
    block: &'a Block,
    schema: Option<&'a Schema>,
}

impl Decoding<'_> {
    fn pieces(&self) -> Pieces {
        let (mut pieces, mut sound) = (Pieces::new(), Vec::with_capacity(self.block.count()));
        let mut first = self.block.first;
        for payload in self.block.payloads() {
            match payload {
                Ok(payload) => sound.push(payload),
                Err(error) => {
                    self.decode(&sound, first, &mut pieces);
                    pieces.push(Err(error));
                    first += sound.len() as u64 + 1;
                    sound.clear();
                }
            }
        }
        self.decode(&sound, first, &mut pieces);
        pieces
    }

    /// Appends the pieces for consecutive payloads, which begin with that of record `first`.
    fn decode(&self, mut payloads: &[&[u8]], mut first: u64, pieces: &mut Pieces) {
        while !payloads.is_empty() {
            match self.schema.map_or_else(|| Ok(strings(payloads)), |schema| schema.parse(payloads)) {
                Ok(columns) => return pieces.push(Ok(self.chunk(&columns, first, payloads.len()))),
                Err(Failure { position, error }) => {
                    self.decode(&payloads[..position], first, pieces);
                    let number = first + position as u64;
                    pieces.push(Err(error.within(format_args!("record {number} of {}", self.block.path))));
                    (payloads, first) = (&payloads[position + 1..], number + 1);
                }
            }
        }
    }

    fn chunk(&self, columns: &Tree<Column>, first: u64, rows: usize) -> Chunk {
        numbered_chunk(columns, &self.block.path.shown, "record", (first..first + rows as u64).collect())
    }
}

fn strings(payloads: &[&[u8]]) -> Tree<Column> {
    let mut strings = StringsBuilder::with_capacity(payloads.len(), payloads.iter().map(|payload| payload.len()).sum());
    payloads.iter().for_each(|payload| strings.push(payload));
    Tree::Leaf(Column::Stacked(strings.into_vector()))
}
