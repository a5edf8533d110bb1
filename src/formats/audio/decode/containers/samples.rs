//! What WAV, AIFF, AU and SPHERE share: one run of samples, whose stated size may be wrong.

use super::{frames, stray, tags};
use crate::error::Result;
use crate::formats::audio::decode::codecs::pcm::Pcm;
use crate::formats::audio::decode::codecs::{Adpcm, GSM_BLOCK_BYTES, adpcm, gsm};
use crate::formats::audio::decode::intact;
use crate::formats::audio::decode::sound::{Format, Sound};
use crate::formats::audio::decode::track::Track;

#[derive(Clone, Copy)]
pub enum Samples {
    Pcm(Pcm),
    Adpcm {
        kind: Adpcm,
        format: Format,
        block_bytes: usize,
    },
    Gsm(Format),
    /// MP3, which WAV can wrap.
    Frames,
}

impl Samples {
    /// `stated_bytes` is what the header promised. Fewer are an error, unless the wanted stretch lies within them.
    pub fn read(self, data: &[u8], stated_bytes: u64, sound: &mut Sound) -> Result<()> {
        let is_whole = data.len() as u64 >= stated_bytes;
        match self {
            Samples::Pcm(pcm) => pcm.read(data, sound)?,
            Samples::Frames => {
                let mut rest = tags::skip(data);
                while !rest.is_empty() && !sound.is_complete() {
                    let first = frames::find_start(rest).ok_or_else(|| stray(data, rest))?;
                    rest = tags::skip(frames::read(first, sound)?);
                }
            }
            Samples::Gsm(format) => {
                let mut track = Track::new(gsm(format)?, sound)?;
                data.chunks_exact(GSM_BLOCK_BYTES).try_for_each(|block| track.play(block))?;
            }
            Samples::Adpcm { kind, format, block_bytes } => {
                let mut track = Track::new(adpcm(kind, format, block_bytes)?, sound)?;
                let mut blocks = data.chunks_exact(block_bytes);
                blocks.try_for_each(|block| track.play(block))?;
                // The last block may be short.
                let last = blocks.remainder();
                if is_whole && let Ok(decoder) = adpcm(kind, format, last.len()) {
                    Track::new(decoder, sound)?.play(last)?;
                }
            }
        }
        intact!(is_whole || sound.is_complete(), "it has {} of its {stated_bytes} bytes of samples", data.len());
        Ok(())
    }
}

/// Whether a size is one that writers leave when they can't go back to fill it in. Each picks a number close to the
/// most that 31, 32, 63 or 64 bits hold, and some round it to whole samples.
pub fn is_placeholder(size: u64) -> bool {
    let marks = [0x7f00_0000, 0x7fff_0000, 0x8000_0000, 0x1_0000_0000];
    size >= 1 << 62 || marks.iter().any(|&mark| size.abs_diff(mark) <= 1 << 16)
}
