//! Reading and writing files, and strings that hold a format.

pub mod arrays;
pub mod csv;
pub mod json;
pub mod libsvm;
mod numbered;
pub mod parquet;
pub mod reading;
pub mod serialized;
pub mod tar;
pub mod text;
pub mod tfrecord;
pub mod write;

use crate::interp::{Effects, Family};

pub const FAMILIES: &[Family] = &[
    Family { title: "Files", effects: Effects::READS, builtins: arrays::BUILTINS },
    Family { title: "Files", effects: Effects::READS, builtins: text::BUILTINS },
    Family { title: "Files", effects: Effects::READS, builtins: json::BUILTINS },
    Family { title: "Files", effects: Effects::READS, builtins: tfrecord::BUILTINS },
    Family::pure("Files", serialized::BUILTINS),
    Family { title: "Files", effects: Effects::READS, builtins: csv::BUILTINS },
    Family { title: "Files", effects: Effects::READS, builtins: parquet::BUILTINS },
    Family { title: "Files", effects: Effects::READS, builtins: libsvm::BUILTINS },
    Family { title: "Files", effects: Effects::READS, builtins: tar::BUILTINS },
    Family { title: "Files", effects: Effects::READS, builtins: numbered::BUILTINS },
    Family { title: "Files", effects: Effects::WRITES, builtins: write::BUILTINS },
];
