//! Opus, on the `opus-pure` crate.

use opus_pure::OpusDecoder;

use super::Decoder;
use crate::error::Result;
use crate::formats::audio::decode::fields::{Endian, Fields};
use crate::formats::audio::decode::sound::Format;
use crate::formats::audio::decode::{damaged, intact, unsupported};

/// Opus counts time at this rate, whatever rate it is decoded at.
pub const FULL_RATE: u64 = 48_000;

/// In a mapping, a channel that no stream holds.
const SILENT: u8 = 255;

/// For 3 to 8 channels of surround sound, where each of WAV's channels lies in Opus's order.
const WAV_ORDER: [&[usize]; 6] = [
    &[0, 2, 1],
    &[0, 1, 2, 3],
    &[0, 2, 1, 3, 4],
    &[0, 2, 1, 5, 3, 4],
    &[0, 2, 1, 6, 5, 3, 4],
    &[0, 2, 1, 7, 5, 6, 3, 4],
];

pub struct Head {
    /// The encoder's delay, at the full rate.
    pub delay: u64,
    recorded_rate: u64,
    /// In 256ths of a decibel.
    gain: i16,
    streams: usize,
    stereo_streams: usize,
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
            Head { delay, recorded_rate, gain, streams: 1, stereo_streams: channels - 1, mapping: vec![0, 1] };
        head.mapping.truncate(channels);
        if family == 3 {
            return Err(unsupported("ambisonic Opus with a mixing matrix"));
        }
        if family > 0 {
            head.streams = fields.number(1)? as usize;
            head.stereo_streams = fields.number(1)? as usize;
            head.mapping = fields.take(channels as u64)?.to_vec();
        }
        if family == 1 && (3..=8).contains(&channels) {
            head.mapping = WAV_ORDER[channels - 3].iter().map(|&channel| head.mapping[channel]).collect();
        }
        Ok(head)
    }

    /// The lowest of Opus's rates that holds all of the recording.
    pub fn natural_rate(&self) -> u64 {
        let holds_all = |rate: &u64| (1..=*rate).contains(&self.recorded_rate);
        [8_000, 12_000, 16_000, 24_000].into_iter().find(holds_all).unwrap_or(FULL_RATE)
    }

    /// The decoder for a container that gives Opus its full rate, and the seconds of the encoder's delay.
    pub fn full_rate_decoder(&self) -> Result<(Box<dyn Decoder>, f64)> {
        Ok((self.decoder(FULL_RATE)?, self.delay as f64 / FULL_RATE as f64))
    }

    pub fn decoder(&self, rate: u64) -> Result<Box<dyn Decoder>> {
        let format = Format::new(rate, self.mapping.len() as u64)?;
        let is_known = |&channel: &u8| channel == SILENT || usize::from(channel) < self.streams + self.stereo_streams;
        let is_sane = (self.stereo_streams.max(1)..=format.channels).contains(&self.streams);
        intact!(is_sane && self.mapping.iter().all(is_known), "its channels don't match its streams");
        let mut streams = vec![];
        for stream in 0..self.streams {
            let channels = if stream < self.stereo_streams { 2 } else { 1 };
            let mut decoder = OpusDecoder::new(rate as i32, channels).map_err(damaged)?;
            decoder.gain_q8 = self.gain.into();
            streams.push(decoder);
        }
        Ok(Box::new(Opus { streams, format, mapping: self.mapping.clone(), block: vec![] }))
    }
}

struct Opus {
    streams: Vec<OpusDecoder>,
    format: Format,
    mapping: Vec<u8>,
    block: Vec<f32>,
}

impl Decoder for Opus {
    fn format(&self) -> Option<Format> {
        Some(self.format)
    }

    fn decode(&mut self, mut packet: &[u8], values: &mut Vec<f32>) -> Result<Format, String> {
        const MALFORMED: &str = "an Opus packet is malformed";
        let samples = self.samples_in(packet).ok_or(MALFORMED)? as usize;
        let first = values.len();
        values.resize(first + samples * self.format.channels, 0.0);
        let last_stream = self.streams.len() - 1;
        let mut first_channel = 0;
        for (number, stream) in self.streams.iter_mut().enumerate() {
            let taken = if number < last_stream { Some(take_stream(&mut packet).ok_or(MALFORMED)?) } else { None };
            let own = taken.as_deref().unwrap_or(packet);
            let channels = stream.channels();
            self.block.resize(samples * channels, 0.0);
            // The crate would make up a sound for an empty packet.
            if own.is_empty() || stream.decode(own, samples, &mut self.block).ok() != Some(samples) {
                return Err(MALFORMED.into());
            }
            for (target, &source) in self.mapping.iter().enumerate() {
                let source = usize::from(source).wrapping_sub(first_channel);
                if source < channels {
                    let rows = values[first..].chunks_exact_mut(self.format.channels);
                    rows.zip(self.block.chunks_exact(channels)).for_each(|(row, own)| row[target] = own[source]);
                }
            }
            first_channel += channels;
        }
        Ok(self.format)
    }

    fn samples_in(&self, packet: &[u8]) -> Option<u64> {
        opus_pure::packet::samples(packet, self.format.rate as i32).ok().map(|samples| samples as u64)
    }
}

/// Takes the first stream's share of a packet with several. That has one more length than a plain packet, to show
/// where it ends (RFC 6716, appendix B), and is returned without it.
fn take_stream(packet: &mut &[u8]) -> Option<Vec<u8>> {
    let whole = *packet;
    let mut byte = || packet.split_off_first().map(|&byte| usize::from(byte));
    let mut body_bytes = 0;
    // Either every frame has a length, or one length serves them all.
    let (frames, is_varied) = match byte()? & 3 {
        0 => (1, false),
        1 => (2, false),
        2 => (2, true),
        _ => {
            let count = byte()?;
            let mut has_padding = count & 0x40 != 0;
            while has_padding {
                let padding = byte()?;
                body_bytes += padding.min(254);
                has_padding = padding == 255;
            }
            (count & 0x3f, count & 0x80 != 0)
        }
    };
    let mut head_bytes = 0;
    for _ in 0..if is_varied { frames } else { 1 } {
        head_bytes = whole.len() - packet.len();
        let low = usize::from(*packet.split_off_first()?);
        let length = if low < 252 { low } else { low + 4 * usize::from(*packet.split_off_first()?) };
        body_bytes += if is_varied { length } else { length * frames };
    }
    Some([&whole[..head_bytes], packet.split_off(..body_bytes)?].concat())
}
