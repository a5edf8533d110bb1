//! Bytes where they lie: paths, compression, atomic writes, and what tells that a file has changed.

pub mod atomic;
pub mod cache_folder;
mod compression;
pub mod contents;
pub mod file;
pub mod fingerprint;
pub mod hash_file;
pub mod input;
pub mod lock;
pub mod logged_tables;
pub mod mapped;
pub mod numbering;
pub mod output;
pub mod parallel;
pub mod paths;
mod pipe;
pub mod remote;
pub mod run_state;
pub mod shards;
pub mod signature;
pub mod splits;
pub mod stamp;
mod unzip;
