//! JSON records: an object a line, one array of objects, or indented objects one after another.

mod decode;
mod flat;
mod infer;
mod items;
mod leaf;
mod parse;
mod records;
mod schema;
mod seen;
mod spelling;
mod write;

use std::sync::Arc;

pub use decode::DecodeJson;
use records::{Batch, Records};
pub use schema::Schema;
pub use write::{EncodeJson, encoder};

use super::encoding::Encoding;
use super::source::{Fields, FileReader, RecordParser, Request, Source, Task};
use super::text::Block;
use crate::error::Result;
use crate::storage::input::Input;
use crate::storage::paths::FilePath;
use crate::tensor::{Dense, TensorSpec, Tree};

pub struct Json {
    /// None if it was to be inferred, and there was no record.
    schema: Option<Arc<Schema>>,
    encoding: Encoding,
}

impl Json {
    pub fn infer(files: &[FilePath], defaults: &Tree<Dense>, encoding: Encoding) -> Result<Json> {
        Ok(Json { schema: infer::infer(files, defaults, encoding)?.map(Arc::new), encoding })
    }

    /// Refuses a key that no sampled record has. If `files` are only a part of the data, it must look misspelt too.
    pub fn stated(files: &[FilePath], schema: Schema, encoding: Encoding, is_part: bool) -> Result<Json> {
        let lists = spelling::check(files, &schema, encoding, is_part)?;
        Ok(Json { schema: Some(Arc::new(schema.with_lists(&lists))), encoding })
    }
}

impl Source for Json {
    fn spec(&self) -> Option<Tree<TensorSpec>> {
        self.schema.as_deref().map(Schema::spec)
    }

    fn can_skip_fields(&self) -> bool {
        true
    }

    fn is_indexable(&self) -> bool {
        true
    }

    fn open(&self, file: &FilePath, fields: &Fields) -> Result<Box<dyn FileReader>> {
        let records = Records::open(file, Input::open, self.encoding)?;
        Ok(Box::new(JsonReader { records, schema: self.schema.clone().unwrap_or_default(), fields: fields.clone() }))
    }
}

struct JsonReader {
    records: Records,
    schema: Arc<Schema>,
    fields: Fields,
}

impl FileReader for JsonReader {
    fn locate(&mut self, note: &mut dyn FnMut(u64, u64)) -> Result<bool> {
        self.records.locate(note)
    }

    fn parser(&self) -> Option<RecordParser> {
        let (schema, fields, path) = (self.schema.clone(), self.fields.clone(), self.records.path().clone());
        Some(Arc::new(move |text, line| {
            parse::parse(&Batch::of_lines(Block::of_lines(text, line), &path), &schema, &fields)
        }))
    }

    fn next_task(&mut self, request: Request) -> Result<Option<Task>> {
        let Some(batch) = self.records.next_batch(request.rows)? else { return Ok(None) };
        let (schema, fields) = (self.schema.clone(), self.fields.clone());
        Ok(Some(Task::new(batch.block.line_count, move || parse::parse(&batch, &schema, &fields))))
    }
}

#[cfg(test)]
mod tests;
