//! Packets to interleaved samples. Channels come in the order that WAV gives them.

mod aac;
mod gsm;
pub mod mpeg;
pub mod opus;
pub mod pcm;
pub mod shorten;
mod symphonia;
mod vorbis;

pub use self::aac::aac;
pub use self::gsm::{GSM_BLOCK_BYTES, gsm};
pub use self::symphonia::{Adpcm, adpcm, alac, flac};
pub use self::vorbis::vorbis;
use super::sound::Format;
use crate::error::Result;

pub trait Decoder {
    /// The format, if the stream's header settles it.
    fn format(&self) -> Option<Format> {
        None
    }

    /// The samples at the start that the stream itself marks as its encoder's delay.
    fn delay(&self) -> u64 {
        0
    }

    /// Appends the packet's samples to `values`. An error is only a cause, which the caller places.
    fn decode(&mut self, packet: &[u8], values: &mut Vec<f32>) -> Result<Format, String>;

    /// The length of a packet, for a codec that can begin in the middle of a stream.
    fn samples_in(&self, _packet: &[u8]) -> Option<u64> {
        None
    }

    /// Forgets earlier packets. It is called after some were skipped.
    fn reset(&mut self) {}
}

/// Puts the channels of Vorbis and Opus, where the centre is second, in WAV's order.
fn in_wav_order<T: Clone>(channels: Vec<T>) -> Vec<T> {
    let order: &[usize] = match channels.len() {
        3 => &[0, 2, 1],
        5 => &[0, 2, 1, 3, 4],
        6 => &[0, 2, 1, 5, 3, 4],
        7 => &[0, 2, 1, 6, 5, 3, 4],
        8 => &[0, 2, 1, 7, 5, 6, 3, 4],
        _ => return channels,
    };
    order.iter().map(|&channel| channels[channel].clone()).collect()
}
