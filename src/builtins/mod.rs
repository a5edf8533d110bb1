//! The names that scripts call, by family. Each builtin is declared once, and all tools read [`table`].

mod cache;
mod consume;
mod csv;
mod elementwise;
mod files;
mod image;
mod image_files;
mod join;
mod jsonl;
mod libsvm;
pub mod lints;
mod make;
mod math;
mod order;
mod parquet;
mod prepare;
mod preview;
mod ragged;
mod random;
mod reading;
mod reduce;
mod script;
mod select;
mod sequences;
mod serialized;
mod shape;
mod sources;
mod sparse;
mod sparse_math;
mod stages;
mod stream;
mod structure;
mod tar;
mod text;
mod text_files;
mod text_numbers;
mod tfrecord;
mod tokenize;
mod write;

use std::sync::LazyLock;

pub use consume::require_end;
pub use script::{help, index};
pub use write::write_result;

use crate::interp::{Builtin, Effects, Family, Table};

const fn pure(title: &'static str, builtins: &'static [Builtin]) -> Family {
    Family { title, effects: Effects::NONE, builtins }
}

/// In the order of the reference.
const FAMILIES: &[Family] = &[
    pure("Making datasets", sources::BUILTINS),
    pure("Dataset stages", stages::BUILTINS),
    pure("Dataset stages", cache::BUILTINS),
    pure("Nesting, mixing and grouping", stream::BUILTINS),
    pure("Sequences of different lengths", sequences::BUILTINS),
    pure("Preparing data", prepare::BUILTINS),
    pure("Consuming datasets", consume::BUILTINS),
    pure("Files", files::BUILTINS),
    pure("Files", text_files::BUILTINS),
    pure("Files", jsonl::BUILTINS),
    pure("Files", tfrecord::BUILTINS),
    pure("Files", serialized::BUILTINS),
    pure("Files", csv::BUILTINS),
    pure("Files", parquet::BUILTINS),
    pure("Files", libsvm::BUILTINS),
    pure("Files", tar::BUILTINS),
    Family { title: "Files", effects: Effects::WRITES, builtins: write::BUILTINS },
    // Tensors.
    pure("Making tensors", make::BUILTINS),
    pure("Shapes", shape::BUILTINS),
    pure("Selecting", select::BUILTINS),
    pure("Joining and rearranging", join::BUILTINS),
    pure("Math", elementwise::BUILTINS),
    pure("Math", math::BUILTINS),
    pure("Reductions", reduce::BUILTINS),
    pure("Order", order::BUILTINS),
    Family { title: "Random", effects: Effects::DRAWS, builtins: random::BUILTINS },
    pure("Sparse tensors", sparse::BUILTINS),
    pure("Sparse tensors", sparse_math::BUILTINS),
    pure("Ragged tensors", ragged::BUILTINS),
    pure("Text", text::BUILTINS),
    pure("Text", text_numbers::BUILTINS),
    pure("Text", tokenize::BUILTINS),
    pure("Images", image_files::BUILTINS),
    pure("Images", image::BUILTINS),
    Family { title: "Images", effects: Effects::DRAWS, builtins: image::RANDOM },
    Family { title: "Images", effects: Effects::WRITES, builtins: preview::BUILTINS },
    // Scripts.
    pure("Records and specs", structure::BUILTINS),
    pure("Scripts", script::BUILTINS),
    Family { title: "Scripts", effects: Effects::PRINTS, builtins: script::PRINTING },
];

pub fn table() -> &'static Table {
    static TABLE: LazyLock<Table> = LazyLock::new(|| Table::new(FAMILIES));
    &TABLE
}

#[cfg(test)]
mod tests;
