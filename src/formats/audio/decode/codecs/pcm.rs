//! Samples that are each stored on their own: integers, floats, µ-law and A-law.

use super::Decoder;
use crate::error::Result;
use crate::formats::audio::decode::fields::Endian;
use crate::formats::audio::decode::sound::{Format, Sound};
use crate::formats::audio::decode::unsupported;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Coding {
    Signed,
    Unsigned,
    Float,
    MuLaw,
    ALaw,
}

#[derive(Clone, Copy)]
pub struct Pcm {
    format: Format,
    coding: Coding,
    /// The bytes in one value.
    width: usize,
    pub endian: Endian,
}

impl Pcm {
    pub fn new(format: Format, coding: Coding, width: u64, endian: Endian) -> Result<Pcm> {
        let is_known = match coding {
            Coding::Signed => (1..=8).contains(&width),
            Coding::Float => width == 4 || width == 8,
            Coding::Unsigned | Coding::MuLaw | Coding::ALaw => width == 1,
        };
        if !is_known {
            return Err(unsupported(format_args!("samples of {width} bytes in this coding")));
        }
        Ok(Pcm { format, coding, width: width as usize, endian })
    }

    /// AIFF and QuickTime name their codings alike. `None` if the name is that of another codec.
    pub fn named_by_apple(name: &[u8], format: Format, bits: u64) -> Option<Result<Pcm>> {
        let (coding, width, endian) = match &*name.to_ascii_lowercase() {
            b"none" | b"twos" => (Coding::Signed, bits.div_ceil(8), Endian::Big),
            b"sowt" => (Coding::Signed, bits.div_ceil(8), Endian::Little),
            b"in24" => (Coding::Signed, 3, Endian::Big),
            b"in32" => (Coding::Signed, 4, Endian::Big),
            b"fl32" => (Coding::Float, 4, Endian::Big),
            b"fl64" => (Coding::Float, 8, Endian::Big),
            b"raw " => (Coding::Unsigned, 1, Endian::Big),
            b"ulaw" => (Coding::MuLaw, 1, Endian::Big),
            b"alaw" => (Coding::ALaw, 1, Endian::Big),
            _ => return None,
        };
        Some(Pcm::new(format, coding, width, endian))
    }

    /// The bytes in one sample of all the channels.
    pub fn sample_bytes(self) -> usize {
        self.width * self.format.channels
    }

    /// Adds the whole samples in `data`, and touches only those that are wanted.
    pub fn read(self, data: &[u8], sound: &mut Sound) -> Result<()> {
        let size = self.sample_bytes();
        sound.set_format(self.format)?;
        sound.add((data.len() / size) as u64, |wanted, values| {
            self.convert(&data[wanted.start * size..wanted.end * size], values);
        })
    }

    fn convert(self, data: &[u8], values: &mut Vec<f32>) {
        let scaled = |sample: i32| sample as f32 / 2_147_483_648.0;
        match (self.coding, self.width) {
            (Coding::MuLaw, _) => self.each(data, values, |[code]| mu_law(code)),
            (Coding::ALaw, _) => self.each(data, values, |[code]| a_law(code)),
            (Coding::Unsigned, _) => self.each(data, values, |[byte]| f32::from(byte) / 128.0 - 1.0),
            (Coding::Float, 4) => self.each(data, values, f32::from_le_bytes),
            (Coding::Float, _) => self.each(data, values, |bytes| f64::from_le_bytes(bytes) as f32),
            (Coding::Signed, 2) => self.each(data, values, |bytes| f32::from(i16::from_le_bytes(bytes)) / 32_768.0),
            (Coding::Signed, 3) => self.each(data, values, |[a, b, c]| scaled(i32::from_le_bytes([0, a, b, c]))),
            (Coding::Signed, 4) => self.each(data, values, |bytes| scaled(i32::from_le_bytes(bytes))),
            (Coding::Signed, width) => values.extend(data.chunks_exact(width).map(|bytes| {
                let append = |sum: u64, &byte: &u8| sum << 8 | u64::from(byte);
                let number = match self.endian {
                    Endian::Big => bytes.iter().fold(0, append),
                    Endian::Little => bytes.iter().rfold(0, append),
                };
                scaled((number << (64 - 8 * width) >> 32) as i32)
            })),
        }
    }

    /// `value` is given each value's bytes, the least significant first.
    fn each<const WIDTH: usize>(self, data: &[u8], values: &mut Vec<f32>, value: impl Fn([u8; WIDTH]) -> f32) {
        let stored = data.as_chunks::<WIDTH>().0.iter().copied();
        match self.endian {
            Endian::Little => values.extend(stored.map(value)),
            Endian::Big => values.extend(stored.map(|mut bytes| {
                bytes.reverse();
                value(bytes)
            })),
        }
    }
}

impl Decoder for Pcm {
    fn format(&self) -> Option<Format> {
        Some(self.format)
    }

    fn decode(&mut self, packet: &[u8], values: &mut Vec<f32>) -> Result<Format, String> {
        if !packet.len().is_multiple_of(self.sample_bytes()) {
            return Err("a packet ends within a sample".into());
        }
        self.convert(packet, values);
        Ok(self.format)
    }

    fn samples_in(&self, packet: &[u8]) -> Option<u64> {
        Some((packet.len() / self.sample_bytes()) as u64)
    }
}

/// The codes of G.711 are small floats: a sign, three bits of exponent and four of fraction, with some bits inverted.
pub fn mu_law(code: u8) -> f32 {
    let bits = u32::from(!code);
    let magnitude = f32::from_bits(((bits & 0x7f) + (119 << 4)) << 19 | 1 << 18) - 132.0 / 32_768.0;
    if bits & 0x80 == 0 { magnitude } else { 0.0 - magnitude }
}

fn a_law(code: u8) -> f32 {
    let bits = u32::from(code ^ 0x55);
    let magnitude = match bits & 0x7f {
        small @ ..16 => (16 * small + 8) as f32 / 32_768.0,
        large => f32::from_bits((large + (119 << 4)) << 19 | 1 << 18),
    };
    if bits & 0x80 == 0 { -magnitude } else { magnitude }
}
