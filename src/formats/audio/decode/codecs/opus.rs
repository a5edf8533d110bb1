//! Opus, on the `unsafe-libopus` crate, which is libopus translated to Rust. The crates with a safe interface clip loud
//! samples, or give others than libopus at low rates.

use std::ptr::NonNull;

use unsafe_libopus::{
    OpusMSDecoder, opus_multistream_decode_float, opus_multistream_decoder_create, opus_multistream_decoder_destroy,
    opus_packet_get_nb_samples,
};

use super::{Decoder, in_wav_order};
use crate::error::Result;
use crate::formats::audio::decode::fields::{Endian, Fields};
use crate::formats::audio::decode::sound::Format;
use crate::formats::audio::decode::{damaged, intact, unsupported};

/// Opus counts time at this rate, whatever rate it is decoded at.
pub const FULL_RATE: u64 = 48_000;

pub struct Head {
    /// The encoder's delay, at the full rate.
    pub delay: u64,
    recorded_rate: u64,
    /// In 256ths of a decibel.
    gain: i16,
    streams: i32,
    stereo_streams: i32,
    /// For each channel, its number among the channels of the streams.
    mapping: Vec<u8>,
}

impl Head {
    /// `head` begins after the word `OpusHead`. MP4 stores the same fields as Ogg, in the other byte order.
    pub fn parse(head: &[u8], endian: Endian) -> Result<Head> {
        let mut fields = Fields::new(head, endian);
        let channels = fields.skip(1)?.number(1)? as usize;
        let delay = fields.number(2)?;
        let recorded_rate = fields.number(4)?;
        let gain = fields.number(2)? as i16;
        let family = fields.number(1)?;
        intact!(channels > 0 && (family > 0 || channels <= 2), "it claims {channels} channels");
        let mut head =
            Head { delay, recorded_rate, gain, streams: 1, stereo_streams: channels as i32 - 1, mapping: vec![0, 1] };
        head.mapping.truncate(channels);
        if family == 3 {
            return Err(unsupported("ambisonic Opus with a mixing matrix"));
        }
        if family > 0 {
            head.streams = fields.number(1)? as i32;
            head.stereo_streams = fields.number(1)? as i32;
            head.mapping = fields.take(channels as u64)?.to_vec();
        }
        if family == 1 {
            head.mapping = in_wav_order(head.mapping);
        }
        Ok(head)
    }

    /// The lowest of Opus's rates that holds all of the recording.
    pub fn natural_rate(&self) -> u64 {
        let holds_all = |rate: &u64| (1..=*rate).contains(&self.recorded_rate);
        [8_000, 12_000, 16_000, 24_000].into_iter().find(holds_all).unwrap_or(FULL_RATE)
    }

    pub fn decoder(&self, rate: u64) -> Result<Box<dyn Decoder>> {
        let format = Format::new(rate, self.mapping.len() as u64)?;
        intact!(self.streams as usize <= format.channels, "it has more streams than channels");
        // SAFETY: the mapping has an entry for each channel. All the numbers are checked by the callee.
        let state = unsafe {
            opus_multistream_decoder_create(
                rate as i32,
                format.channels as i32,
                self.streams,
                self.stereo_streams,
                self.mapping.as_ptr(),
                &mut 0,
            )
        };
        let state = NonNull::new(state).ok_or_else(|| damaged("its channels don't match its streams"))?;
        let gain = 10_f32.powf(f32::from(self.gain) / (20.0 * 256.0));
        Ok(Box::new(Opus { state, format, gain, delay: self.delay * rate / FULL_RATE }))
    }
}

struct Opus {
    state: NonNull<OpusMSDecoder>,
    format: Format,
    gain: f32,
    delay: u64,
}

impl Drop for Opus {
    fn drop(&mut self) {
        // SAFETY: the state came from `opus_multistream_decoder_create`, and nothing else holds it.
        unsafe { opus_multistream_decoder_destroy(self.state.as_ptr()) }
    }
}

impl Decoder for Opus {
    fn format(&self) -> Option<Format> {
        Some(self.format)
    }

    fn delay(&self) -> u64 {
        self.delay
    }

    fn decode(&mut self, packet: &[u8], values: &mut Vec<f32>) -> Result<Format, String> {
        const MALFORMED: &str = "an Opus packet is malformed";
        // This also refuses an empty packet, for which libopus would make up a sound.
        let samples = self.samples_in(packet).ok_or(MALFORMED)? as i32;
        let first = values.len();
        values.resize(first + samples as usize * self.format.channels, 0.0);
        let block = &mut values[first..];
        // SAFETY: the state is live, the packet's length fits an `i32`, and the block has room for `samples` samples
        // of every channel.
        let decoded = unsafe {
            let state = self.state.as_ptr();
            opus_multistream_decode_float(state, packet.as_ptr(), packet.len() as i32, block.as_mut_ptr(), samples, 0)
        };
        if decoded != samples {
            return Err(MALFORMED.into());
        }
        if self.gain != 1.0 {
            block.iter_mut().for_each(|value| *value *= self.gain);
        }
        Ok(self.format)
    }

    fn samples_in(&self, packet: &[u8]) -> Option<u64> {
        let length = i32::try_from(packet.len()).ok().filter(|&length| length > 0)?;
        // SAFETY: it reads at most `length` bytes of the packet.
        let samples = unsafe { opus_packet_get_nb_samples(packet.as_ptr(), length, self.format.rate as i32) };
        u64::try_from(samples).ok().filter(|&samples| samples > 0)
    }
}
