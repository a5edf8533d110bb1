//! Sounds, and signals in general.

mod clip;
mod effects;
mod features;
mod files;
mod frames;
pub mod spectra;

use crate::interp::{Effects, Family};

pub const FAMILIES: &[Family] = &[
    Family::pure("Audio", files::BUILTINS),
    Family::pure("Audio", effects::BUILTINS),
    Family::pure("Audio", features::BUILTINS),
    Family { title: "Audio", effects: Effects::DRAWS, builtins: effects::RANDOM },
    Family::pure("Signals", frames::BUILTINS),
    Family::pure("Signals", spectra::BUILTINS),
];
