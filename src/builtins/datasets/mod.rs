//! Making, changing and consuming datasets.

pub mod cache;
pub mod consume;
mod lengths;
pub mod prepare;
pub mod sequences;
pub mod sources;
pub mod stages;
pub mod stream;

use crate::interp::Family;

pub const FAMILIES: &[Family] = &[
    Family::pure("Making datasets", sources::BUILTINS),
    Family::pure("Dataset stages", stages::BUILTINS),
    Family::pure("Dataset stages", cache::BUILTINS),
    Family::pure("Nesting, mixing and grouping", stream::BUILTINS),
    Family::pure("Sequences of different lengths", sequences::BUILTINS),
    Family::pure("Sequences of different lengths", lengths::BUILTINS),
    Family::pure("Preparing data", prepare::BUILTINS),
    Family::pure("Consuming datasets", consume::BUILTINS),
];
