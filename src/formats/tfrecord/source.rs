//! Files as their records, parsed or not.

use std::sync::Arc;

use super::{Block, Failure, Records, Schema};
use crate::error::Result;
use crate::formats::source::{Fields, FileReader, RecordParser, Request, Rows, Source, Task};
use crate::storage::input::Input;
use crate::storage::paths::FilePath;
use crate::tensor::{Column, DType, StringsBuilder, TensorSpec, Tree};

pub struct TfRecords {
    spec: Option<Tree<TensorSpec>>,
    /// None to give each record as a string.
    schema: Option<Arc<Schema>>,
}

impl TfRecords {
    pub fn unparsed() -> TfRecords {
        TfRecords { spec: Some(Tree::Leaf(TensorSpec::scalar(DType::Bytes))), schema: None }
    }

    pub fn parsed(schema: Schema) -> TfRecords {
        let spec = schema.spec().map(|spec| if schema.is_inferred { spec.clone().inferred() } else { spec.clone() });
        TfRecords { spec: Some(spec), schema: Some(Arc::new(schema)) }
    }

    /// With no record to go by, no field that a script names is wrong.
    pub fn with_unknown_spec(self) -> TfRecords {
        TfRecords { spec: None, ..self }
    }
}

impl Source for TfRecords {
    fn spec(&self) -> Option<Tree<TensorSpec>> {
        self.spec.clone()
    }

    fn is_indexable(&self) -> bool {
        true
    }

    fn open(&self, file: &FilePath, _: &Fields) -> Result<Box<dyn FileReader>> {
        Ok(Box::new(RecordReader { records: Records::new(Input::open(file)?), schema: self.schema.clone() }))
    }
}

struct RecordReader {
    records: Records,
    schema: Option<Arc<Schema>>,
}

impl FileReader for RecordReader {
    fn next_task(&mut self, request: Request) -> Result<Option<Task>> {
        let Some(block) = self.records.next_block(request.rows)? else { return Ok(None) };
        let schema = self.schema.clone();
        Ok(Some(Task::new(block.count(), move || Decoding { block: &block, schema: schema.as_deref() }.pieces())))
    }

    fn locate(&mut self, note: &mut dyn FnMut(u64, u64)) -> Result<bool> {
        self.records.locate(note)
    }

    fn parser(&self) -> Option<RecordParser> {
        let (schema, path) = (self.schema.clone(), self.records.path().clone());
        Some(Arc::new(move |bytes, number| match Records::among(&path, bytes, number).next_block(usize::MAX) {
            Ok(block) => block.map_or(vec![], |block| Decoding { block: &block, schema: schema.as_deref() }.pieces()),
            Err(error) => vec![Err(error)],
        }))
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
    fn pieces(&self) -> Vec<Result<Rows>> {
        let (mut pieces, mut sound) = (Vec::new(), Vec::with_capacity(self.block.count()));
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
    fn decode(&self, mut payloads: &[&[u8]], mut first: u64, pieces: &mut Vec<Result<Rows>>) {
        while !payloads.is_empty() {
            match self.schema.map_or_else(|| Ok(strings(payloads)), |schema| schema.parse(payloads)) {
                Ok(columns) => {
                    let numbers = (first..first + payloads.len() as u64).collect();
                    return pieces.push(Ok(Rows { columns, numbers, unit: "record" }));
                }
                Err(Failure { position, error }) => {
                    self.decode(&payloads[..position], first, pieces);
                    let number = first + position as u64;
                    pieces.push(Err(error.within(format_args!("record {number} of {}", self.block.path))));
                    (payloads, first) = (&payloads[position + 1..], number + 1);
                }
            }
        }
    }
}

fn strings(payloads: &[&[u8]]) -> Tree<Column> {
    let mut strings = StringsBuilder::with_capacity(payloads.len(), payloads.iter().map(|payload| payload.len()).sum());
    payloads.iter().for_each(|payload| strings.push(payload));
    Tree::Leaf(Column::Stacked(strings.into_vector().retyped(DType::Bytes)))
}
