//! Parquet, through the Arrow reader and writer of the `parquet` crate.

mod assemble;
mod file;
mod groups;
mod guard;
mod layout;
mod read;
mod schema;
mod write;

pub use read::Parquet;
pub use schema::Options;
pub use write::encoder;

#[cfg(test)]
mod tests;
