//! Files to columns. Knows only `tensor`.

mod absent;
pub mod arrays;
pub mod atomic;
pub mod columns;
mod compression;
pub mod csv;
pub mod encoder;
pub mod encoding;
pub mod fixed_records;
mod guard;
pub mod image;
mod inference;
pub mod input;
pub mod json;
pub mod jsonl;
pub mod libsvm;
pub mod lines;
pub mod mapped;
mod nesting;
pub mod output;
#[cfg_attr(not(feature = "parquet"), path = "parquet/absent.rs")]
pub mod parquet;
pub mod partitions;
pub mod paths;
mod pipe;
mod sampling;
mod settings;
pub mod shards;
mod signature;
pub mod source;
pub mod stamp;
pub mod tar;
pub mod text;
pub mod tfrecord;
#[cfg_attr(not(feature = "tokenizers"), path = "tokenizer/absent.rs")]
pub mod tokenizer;
mod txt;
mod unzip;
pub mod write;
