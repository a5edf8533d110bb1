//! Arrow's arrays as columns and back, and its IPC files and streams.

mod build;
pub mod flatten;
mod ipc;
mod table;
pub mod values;
mod write;

pub use build::Batches;
pub use ipc::read;
pub use table::{PANDAS_INDEX, columns_of};
pub use write::encoder;
