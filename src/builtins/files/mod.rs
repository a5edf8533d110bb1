//! Reading and writing files, and strings that hold a format.

pub mod arrays;
pub mod csv;
pub mod json;
pub mod libsvm;
pub mod parquet;
pub mod reading;
pub mod serialized;
pub mod tar;
pub mod text;
pub mod tfrecord;
pub mod write;

use crate::interp::{Effects, Family};

pub const FAMILIES: &[Family] = &[
    Family::pure("Files", arrays::BUILTINS),
    Family::pure("Files", text::BUILTINS),
    Family::pure("Files", json::BUILTINS),
    Family::pure("Files", tfrecord::BUILTINS),
    Family::pure("Files", serialized::BUILTINS),
    Family::pure("Files", csv::BUILTINS),
    Family::pure("Files", parquet::BUILTINS),
    Family::pure("Files", libsvm::BUILTINS),
    Family::pure("Files", tar::BUILTINS),
    Family { title: "Files", effects: Effects::WRITES, builtins: write::BUILTINS },
];
