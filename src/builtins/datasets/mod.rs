//! Making, changing and consuming datasets.

pub mod cache;
pub mod consume;
mod fit;
mod join;
mod lengths;
pub mod prepare;
pub mod sequences;
pub mod sources;
pub mod stages;
pub mod stream;
mod summaries;

use crate::interp::{Effects, Family};

pub const FAMILIES: &[Family] = &[
    Family::pure("Making datasets", sources::BUILTINS),
    Family::pure("Dataset stages", stages::BUILTINS),
    Family::pure("Dataset stages", cache::BUILTINS),
    Family::pure("Nesting, mixing and grouping", stream::BUILTINS),
    Family::pure("Sequences of different lengths", sequences::BUILTINS),
    Family::pure("Sequences of different lengths", lengths::BUILTINS),
    Family::pure("Preparing data", prepare::BUILTINS),
    Family::pure("Preparing data", join::BUILTINS),
    Family::pure("Learning from data", summaries::BUILTINS),
    Family { title: "Learning from data", effects: Effects::READS, builtins: fit::BUILTINS },
    Family::pure("Consuming datasets", consume::BUILTINS),
];
