//! JSON Lines: an object a line, or one array of objects.

mod array;
mod infer;
mod leaf;
mod parse;
mod records;
mod schema;
mod write;

pub use infer::{infer, unseen_keys};
pub use parse::parse;
pub use records::Records;
pub use schema::Schema;
pub use write::encoder;

#[cfg(test)]
mod tests;
