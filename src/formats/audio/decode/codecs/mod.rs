//! Packets to interleaved samples. Channels come in the order that WAV gives them.

mod aac;
pub mod mpeg;
pub mod opus;
pub mod pcm;
pub mod shorten;
mod symphonia;

pub use self::aac::aac;
pub use self::symphonia::{Adpcm, adpcm, alac, flac, vorbis};
use super::sound::Format;
use crate::error::Result;

pub trait Decoder {
    /// The format, if the stream's header settles it.
    fn format(&self) -> Option<Format>;

    /// Appends the packet's samples to `values`. An error is only a cause, which the caller places.
    fn decode(&mut self, packet: &[u8], values: &mut Vec<f32>) -> Result<Format, String>;

    /// The length of a packet, for a codec that can begin in the middle of a stream.
    fn samples_in(&self, _packet: &[u8]) -> Option<u64> {
        None
    }

    /// Forgets earlier packets. It is called after some were skipped.
    fn reset(&mut self) {}
}
