//! Parquet, through the column readers and writers of the `parquet` crate.

mod arrow_schema;
mod file;
mod flatbuffer;
mod guard;
mod layout;
mod read;
mod schema;
mod values;
mod write;

pub use read::Reader;
pub use schema::Schema;
pub use write::encoder;

#[cfg(test)]
mod tests;
