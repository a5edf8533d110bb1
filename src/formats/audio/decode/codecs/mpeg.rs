//! MP3 and MP2: the header of a frame, and a decoder of frames.

use symphonia::core::codecs::audio::{AudioCodecParameters, well_known};

use super::Decoder;
use super::symphonia::Symphonia;
use crate::error::Result;
use crate::formats::audio::decode::damaged;
use crate::formats::audio::decode::sound::Format;

#[derive(Clone, Copy)]
pub struct Header {
    pub format: Format,
    pub is_mp3: bool,
    /// The size of the whole frame.
    pub bytes: usize,
    pub samples: u64,
}

impl Header {
    pub fn parse(frame: &[u8]) -> Option<Header> {
        let &[0xff, kind @ 0xe0..=0xff, rates, mode] = frame.first_chunk()? else { return None };
        let rate_divisor = [Some(4), None, Some(2), Some(1)][usize::from(kind >> 3 & 3)]?;
        let is_mp3 = [None, Some(true), Some(false), None][usize::from(kind >> 1 & 3)]?;
        let kilobits: [usize; 14] = match (rate_divisor, is_mp3) {
            (1, true) => [32, 40, 48, 56, 64, 80, 96, 112, 128, 160, 192, 224, 256, 320],
            (1, false) => [32, 48, 56, 64, 80, 96, 112, 128, 160, 192, 224, 256, 320, 384],
            _ => [8, 16, 24, 32, 40, 48, 56, 64, 80, 96, 112, 128, 144, 160],
        };
        let kilobits = kilobits.get(usize::from(rates >> 4).checked_sub(1)?)?;
        let rate = [44_100, 48_000, 32_000].get(usize::from(rates >> 2 & 3))? / rate_divisor;
        let samples = if is_mp3 && rate_divisor > 1 { 576 } else { 1152 };
        let bytes = samples * 125 * kilobits / rate + usize::from(rates >> 1 & 1);
        let channels = if mode >> 6 == 3 { 1 } else { 2 };
        Some(Header { format: Format { rate, channels }, is_mp3, bytes, samples: samples as u64 })
    }

    /// Where the side information of an MP3 frame with no checksum ends.
    pub fn side_info_end(self) -> usize {
        match (self.samples, self.format.channels) {
            (1152, 2) => 36,
            (576, 1) => 13,
            _ => 21,
        }
    }
}

struct Mpeg {
    decoder: Symphonia,
    format: Format,
}

/// A decoder for frames like `first`.
pub fn decoder(first: &[u8]) -> Result<Box<dyn Decoder>> {
    let header = Header::parse(first).ok_or_else(|| damaged("its first MP3 frame has no header"))?;
    let codec = if header.is_mp3 { well_known::CODEC_ID_MP3 } else { well_known::CODEC_ID_MP2 };
    let decoder = Symphonia::new(codec, header.format, &mut AudioCodecParameters::new())?;
    Ok(Box::new(Mpeg { decoder, format: header.format }))
}

impl Decoder for Mpeg {
    fn format(&self) -> Option<Format> {
        Some(self.format)
    }

    fn decode(&mut self, packet: &[u8], values: &mut Vec<f32>) -> Result<Format, String> {
        match Header::parse(packet) {
            // The caller reports a change of format.
            Some(header) if header.format != self.format => Ok(header.format),
            _ => self.decoder.decode(packet, values),
        }
    }

    fn samples_in(&self, packet: &[u8]) -> Option<u64> {
        Header::parse(packet).filter(|header| header.format == self.format).map(|header| header.samples)
    }

    fn reset(&mut self) {
        self.decoder.reset();
    }
}
