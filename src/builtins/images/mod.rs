//! Images.

pub mod files;
pub mod preview;
pub mod transforms;

use crate::interp::{Effects, Family};

pub const FAMILIES: &[Family] = &[
    Family::pure("Images", files::BUILTINS),
    Family::pure("Images", transforms::BUILTINS),
    Family { title: "Images", effects: Effects::DRAWS, builtins: transforms::RANDOM },
    Family { title: "Images", effects: Effects::WRITES, builtins: preview::BUILTINS },
];
