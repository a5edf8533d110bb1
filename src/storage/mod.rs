//! Bytes where they lie: paths, compression, atomic writes, and what tells that a file has changed.

pub mod atomic;
mod compression;
pub mod input;
pub mod mapped;
pub mod output;
pub mod paths;
mod pipe;
pub mod shards;
pub mod signature;
pub mod stamp;
mod unzip;
