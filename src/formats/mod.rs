//! Files to columns. Knows only `tensor`.

mod compression;
pub mod fixed_records;
pub mod input;
pub mod npy;
mod npy_header;
pub mod paths;
