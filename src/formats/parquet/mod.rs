//! Parquet, through the Arrow reader and writer of the `parquet` crate.

mod assemble;
mod file;
mod flatten;
mod groups;
mod guard;
mod layout;
mod read;
mod schema;
mod values;
mod write;

pub use read::Parquet;
pub use schema::Options;
pub use write::encoder;

#[cfg(test)]
mod tests;
