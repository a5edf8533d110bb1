//! MP3 and MP2: the header of a frame, and a decoder of frames on the `nanomp3-core` crate.

use nanomp3_core::{DecodeError, MAX_SAMPLES_PER_FRAME};

use super::Decoder;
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
    decoder: nanomp3_core::Decoder,
    block: [f32; MAX_SAMPLES_PER_FRAME],
    format: Option<Format>,
}

pub fn decoder() -> Box<dyn Decoder> {
    Box::new(Mpeg { decoder: nanomp3_core::Decoder::new(), block: [0.0; _], format: None })
}

impl Decoder for Mpeg {
    fn decode(&mut self, packet: &[u8], values: &mut Vec<f32>) -> Result<Format, String> {
        const MALFORMED: &str = "an MP3 frame is malformed";
        let header = Header::parse(packet).filter(|header| header.bytes == packet.len()).ok_or(MALFORMED)?;
        let count = header.samples as usize * header.format.channels;
        match self.decoder.decode(packet, &mut self.block).1 {
            Ok(_) => values.extend_from_slice(&self.block[..count]),
            // Where a file was cut or spliced, a frame's data lay in frames that are gone. It keeps its time.
            Err(DecodeError::ReservoirUnavailable(_)) => values.resize(values.len() + count, 0.0),
            Err(_) => return Err(MALFORMED.into()),
        }
        self.format = Some(header.format);
        Ok(header.format)
    }

    fn samples_in(&self, packet: &[u8]) -> Option<u64> {
        Header::parse(packet).filter(|header| Some(header.format) == self.format).map(|header| header.samples)
    }

    fn reset(&mut self) {
        self.decoder = nanomp3_core::Decoder::new();
    }
}
