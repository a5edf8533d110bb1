//! Records, lists, specs, and what a script does to itself.

pub mod lists;
pub mod script;
pub mod structure;

use crate::interp::{Effects, Family};

pub const FAMILIES: &[Family] = &[
    Family::pure("Records and specs", structure::BUILTINS),
    Family::pure("Lists", lists::BUILTINS),
    Family::pure("Scripts", script::BUILTINS),
    Family { title: "Scripts", effects: Effects::PRINTS, builtins: script::PRINTING },
];
