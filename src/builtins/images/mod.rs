//! Images.

mod arguments;
mod augment;
mod boxes;
mod color;
mod detection;
mod files;
mod geometry;
mod labelled;
mod preview;
mod sample;
pub mod scale;
mod tiles;
mod yolo_labels;

use crate::interp::{Effects, Family};

pub const FAMILIES: &[Family] = &[
    Family::pure("Images", files::BUILTINS),
    Family { title: "Images", effects: Effects::READS, builtins: labelled::BUILTINS },
    Family { title: "Images", effects: Effects::READS, builtins: detection::BUILTINS },
    Family::pure("Images", geometry::BUILTINS),
    Family::pure("Images", color::BUILTINS),
    Family::pure("Images", augment::BUILTINS),
    Family::pure("Images", boxes::BUILTINS),
    Family { title: "Images", effects: Effects::DRAWS, builtins: geometry::RANDOM },
    Family { title: "Images", effects: Effects::DRAWS, builtins: color::RANDOM },
    Family { title: "Images", effects: Effects::DRAWS, builtins: augment::RANDOM },
    Family { title: "Images", effects: Effects::WRITES, builtins: preview::BUILTINS },
];
