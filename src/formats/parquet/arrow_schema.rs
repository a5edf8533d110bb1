//! Parquet has no lists of a fixed size. Arrow's writers note them in the footer, as an IPC message in base64.

use base64::prelude::{BASE64_STANDARD, Engine};
use parquet::file::metadata::{FileMetaData, KeyValue};

use super::flatbuffer::{Table, Value};
use crate::tensor::{DType, Dim};

const KEY: &str = "ARROW:schema";
const CONTINUATION: [u8; 4] = [0xff; 4];

// Slots and union tags, from Arrow's `Message.fbs` and `Schema.fbs`.
const MESSAGE_VERSION: usize = 0;
const MESSAGE_HEADER_TAG: usize = 1;
const MESSAGE_HEADER: usize = 2;
const SCHEMA_FIELDS: usize = 1;
const FIELD_NAME: usize = 0;
const FIELD_TYPE_TAG: usize = 2;
const FIELD_TYPE: usize = 3;
const FIELD_CHILDREN: usize = 5;
const VERSION_5: u32 = 4;
const SCHEMA: u32 = 1;
const INT: u8 = 2;
const FLOAT: u8 = 3;
const BINARY: u8 = 4;
const UTF8: u8 = 5;
const BOOL: u8 = 6;
const LIST: u8 = 12;
const STRUCT: u8 = 13;
const FIXED_SIZE_LIST: u8 = 16;

/// Empty if the file has none.
pub struct ArrowSchema(Vec<u8>);

impl ArrowSchema {
    pub fn of(file: &FileMetaData) -> ArrowSchema {
        let entry = file.key_value_metadata().into_iter().flatten().find(|entry| entry.key == KEY);
        ArrowSchema(entry.and_then(|entry| BASE64_STANDARD.decode(entry.value.as_ref()?).ok()).unwrap_or_default())
    }

    pub fn field(&self, position: usize) -> Field<'_> {
        let message = self.0.strip_prefix(&CONTINUATION).unwrap_or(&self.0).get(size_of::<u32>()..);
        Field(message.and_then(|message| Table::root(message)?.table(MESSAGE_HEADER)?.item(SCHEMA_FIELDS, position)))
    }
}

/// What Arrow says of a field, if anything.
#[derive(Clone, Copy)]
pub struct Field<'a>(Option<Table<'a>>);

impl<'a> Field<'a> {
    /// A field of a struct, or at 0 the item of a list.
    pub fn child(self, position: usize) -> Field<'a> {
        Field(self.0.and_then(|field| field.item(FIELD_CHILDREN, position)))
    }

    pub fn fixed_size(self) -> Dim {
        let list = self.0.filter(|field| field.scalar(FIELD_TYPE_TAG) == Some([FIXED_SIZE_LIST]))?.table(FIELD_TYPE)?;
        list.scalar(0).map_or(0, i32::from_le_bytes).try_into().ok()
    }
}

/// The footer's entry for these columns.
pub fn entry(fields: Vec<Value>) -> KeyValue {
    let mut message = Value::Table(vec![
        (MESSAGE_VERSION, Value::Number(VERSION_5)),
        (MESSAGE_HEADER_TAG, Value::Number(SCHEMA)),
        (MESSAGE_HEADER, Value::Table(vec![(SCHEMA_FIELDS, Value::Vector(fields))])),
    ])
    .to_buffer();
    message.resize(message.len().next_multiple_of(8), 0);
    let framed = [&CONTINUATION[..], &(message.len() as u32).to_le_bytes(), &message].concat();
    KeyValue::new(KEY.into(), BASE64_STANDARD.encode(framed))
}

pub fn scalar_field(name: &str, dtype: DType, is_text: bool) -> Value<'_> {
    let (tag, parameters): (_, &[u32]) = match dtype {
        DType::Bool => (BOOL, &[]),
        DType::String => (if is_text { UTF8 } else { BINARY }, &[]),
        // The precisions half, single and double count from 0.
        _ if dtype.is_float() => (FLOAT, &[dtype.width().ilog2() - 1]),
        _ => (INT, &[8 * dtype.width() as u32, dtype.is_signed().into()]),
    };
    field(name, tag, parameters, vec![])
}

pub fn list_field<'a>(name: &'a str, size: Dim, item: Value<'a>) -> Value<'a> {
    match size.and_then(|size| i32::try_from(size).ok()) {
        Some(size @ 1..) => field(name, FIXED_SIZE_LIST, &[size as u32], vec![item]),
        _ => field(name, LIST, &[], vec![item]),
    }
}

pub fn struct_field<'a>(name: &'a str, fields: Vec<Value<'a>>) -> Value<'a> {
    field(name, STRUCT, &[], fields)
}

fn field<'a>(name: &'a str, tag: u8, parameters: &[u32], children: Vec<Value<'a>>) -> Value<'a> {
    Value::Table(vec![
        (FIELD_NAME, Value::Text(name)),
        (FIELD_TYPE_TAG, Value::Number(tag.into())),
        (FIELD_TYPE, Value::Table(parameters.iter().copied().map(Value::Number).enumerate().collect())),
        (FIELD_CHILDREN, Value::Vector(children)),
    ])
}
