//! Arrow's arrays as columns, and its IPC files and streams.

pub mod flatten;
mod ipc;
mod table;
pub mod values;

pub use ipc::read;
