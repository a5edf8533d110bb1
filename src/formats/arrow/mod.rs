//! Arrow's arrays as columns and back, and its IPC files and streams.

mod arrays;
mod build;
pub mod flatten;
mod ipc;
mod messages;
mod stored;
mod table;
pub mod tensors;
pub mod values;
mod write;

pub use build::Batches;
pub use ipc::read;
pub use table::{PANDAS_INDEX, as_items, columns_of};
pub use write::encoder;
