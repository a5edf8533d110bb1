//! The names that scripts call, by family. Each builtin is declared once, and all tools read [`table`].

mod audio;
mod datasets;
mod files;
mod images;
mod scripts;
mod tensors;
mod text;

use std::sync::LazyLock;

pub use datasets::consume::require_end;
pub use files::write::write_result;
pub use scripts::script::{help, index};

use crate::interp::{Family, Table};

/// In the order of the reference.
const FAMILIES: [&[Family]; 7] = [
    datasets::FAMILIES,
    files::FAMILIES,
    tensors::FAMILIES,
    text::FAMILIES,
    images::FAMILIES,
    audio::FAMILIES,
    scripts::FAMILIES,
];

pub fn table() -> &'static Table {
    static TABLE: LazyLock<Table> = LazyLock::new(|| Table::new(FAMILIES.into_iter().flatten()));
    &TABLE
}

#[cfg(test)]
mod tests;
