//! CSV and TSV.
//!
//! A file's `layout` is detected from its head, and a `schema` is inferred from samples of all files.
//! Then `blocks` of whole rows are cut serially, and each is split into a `grid` and parsed a `field` at a time.

mod blocks;
mod cell;
mod decode;
mod delimiter;
mod dialect;
mod evidence;
mod field;
mod grid;
mod header;
mod layout;
mod marks;
mod quotes;
mod reader;
mod schema;
mod write;

pub use decode::Decode;
pub use delimiter::{Delimiter, one_character};
pub use marks::Marks;
pub use reader::Csv;
pub use schema::Options;
pub use write::{encoder, tsv_encoder};

#[cfg(test)]
mod tests;
