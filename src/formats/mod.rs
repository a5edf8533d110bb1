//! Bytes to columns and back. Each format is a [`source::Source`], and most have an encoder too.

mod absent;
pub mod arrays;
#[cfg_attr(not(feature = "parquet"), path = "arrow/absent.rs")]
pub mod arrow;
pub mod audio;
pub mod chat;
pub mod columns;
pub mod csv;
pub mod encoder;
pub mod encoding;
pub mod fixed_records;
mod guard;
pub mod image;
mod inference;
pub mod json;
pub mod jsonl;
pub mod libsvm;
pub mod lines;
mod nesting;
pub mod objects;
#[cfg_attr(not(feature = "parquet"), path = "parquet/absent.rs")]
pub mod parquet;
pub mod partitions;
mod sampling;
mod settings;
pub mod source;
pub mod tar;
pub mod text;
pub mod tfrecord;
pub mod tokenizer;
pub mod tokens;
mod txt;
pub mod write;
