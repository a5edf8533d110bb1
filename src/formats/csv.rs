//! CSV and TSV.
//!
//! A file's `layout` is detected from its head, and a `schema` is inferred from the first rows of all files.
//! Then `blocks` of whole rows are cut serially, and each is split into a `grid` and parsed a `field` at a time.

mod blocks;
mod cell;
mod decode;
mod delimiter;
mod evidence;
mod field;
mod grid;
mod layout;
mod quotes;
mod reader;
mod schema;
mod write;

pub use decode::Decode;
pub use delimiter::checked_delimiter;
pub use reader::{Parsed, Reader};
pub use schema::{Options, Schema};
pub use write::{encoder, tsv_encoder};

#[cfg(test)]
mod tests;
