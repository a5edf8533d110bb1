//! A sound is decoded whole, or it is an error.
//!
//! A reader in `containers` cuts the file into packets, and proves as far as its format allows that none is lost. A
//! `Track` passes them through a decoder from `codecs` and trims what the encoder added. The `Sound` keeps the
//! stretch that is wanted. The readers are tfp's own because those made for players step over damage in silence.

mod codecs;
mod containers;
mod fields;
mod sound;
mod track;

use std::fmt::Display;

use self::sound::Sound;
use super::Stretch;
use crate::error::{Culprit, Error, Result, fault};
use crate::formats::guard::without_panic;
use crate::tensor::Dense;
use crate::wording::printable;

/// The samples, and their rate.
pub fn decode(bytes: &[u8], stretch: Stretch) -> Result<(Dense, usize)> {
    if bytes.starts_with(b"version https://git-lfs") {
        return Err(fault!("this is a Git LFS pointer, not a sound"; "fetch the data with `git lfs pull`")
            .blaming(Culprit::Machine));
    }
    without_panic(|| read(bytes, stretch)).unwrap_or_else(|| Err(damaged("its parts don't fit together")))
}

fn read(bytes: &[u8], stretch: Stretch) -> Result<(Dense, usize)> {
    let mut sound = Sound::new(stretch, bytes.len());
    containers::read(bytes, &mut sound)?;
    sound.finish()
}

#[cold]
fn damaged(cause: impl Display) -> Error {
    let cause = printable(cause.to_string().as_bytes());
    fault!("this sound is cut short or corrupt: {cause}"; "fetch it again, or drop such files with `ignore_errors`")
}

/// For a file that may be sound, of a kind that tfp has no decoder for.
#[cold]
fn unsupported(what: impl Display) -> Error {
    let what = printable(what.to_string().as_bytes());
    fault!("cannot decode {what}"; "convert it, as with `ffmpeg -i FILE out.flac`")
}

/// Returns a [`damaged`] error unless the condition holds.
macro_rules! intact {
    ($condition:expr, $($cause:tt)+) => {{
        let holds: bool = $condition;
        if !holds {
            return Err($crate::formats::audio::decode::damaged(format_args!($($cause)+)));
        }
    }};
}
use intact;
