//! Dense, sparse and ragged tensors.

pub mod elementwise;
mod features;
mod grids;
mod history;
pub mod join;
pub mod make;
pub mod math;
mod operators;
pub mod order;
pub mod ragged;
pub mod random;
mod real;
pub mod reduce;
mod segments;
pub mod select;
pub mod shape;
pub mod sparse;
pub mod sparse_math;
mod time;

use crate::interp::{Effects, Family};

pub const FAMILIES: &[Family] = &[
    Family::pure("Making tensors", make::BUILTINS),
    Family::pure("Shapes", shape::BUILTINS),
    Family::pure("Selecting", select::BUILTINS),
    Family::pure("Joining and rearranging", join::BUILTINS),
    Family::pure("Joining and rearranging", grids::BUILTINS),
    Family::pure("Math", elementwise::BUILTINS),
    Family::pure("Math", math::BUILTINS),
    Family::pure("Math", real::BUILTINS),
    Family::pure("Operators by name", operators::BUILTINS),
    Family::pure("Reductions", reduce::BUILTINS),
    Family::pure("Rows by id", segments::BUILTINS),
    Family::pure("Order", order::BUILTINS),
    Family { title: "Random", effects: Effects::DRAWS, builtins: random::BUILTINS },
    Family::pure("Buckets, crosses and sets", features::BUILTINS),
    Family::pure("Times", time::BUILTINS),
    Family::pure("Lags and rolling statistics", history::BUILTINS),
    Family::pure("Sparse tensors", sparse::BUILTINS),
    Family::pure("Sparse tensors", sparse_math::BUILTINS),
    Family::pure("Ragged tensors", ragged::BUILTINS),
];
