//! GSM 06.10, as telephone systems store it in WAV files. The standard fixes every step in 16-bit arithmetic.

use symphonia::core::io::{BitReaderRtl, ReadBitsRtl};

use super::Decoder;
use crate::error::Result;
use crate::formats::audio::decode::intact;
use crate::formats::audio::decode::sound::Format;

/// A block holds two frames of 160 samples.
pub const GSM_BLOCK_BYTES: usize = 65;

/// For each of the filter's eight coefficients: its bits, and the offset and the scale that undo its quantizing.
const COEFFICIENTS: [(u32, i16, i16); 8] = [
    (6, 0, 13_107),
    (6, 0, 13_107),
    (5, 2_048, 13_107),
    (5, -2_560, 13_107),
    (4, 94, 19_223),
    (4, -1_792, 17_476),
    (3, -341, 31_454),
    (3, -1_144, 29_708),
];
const PITCH_GAINS: [i16; 4] = [3_277, 11_469, 21_299, 32_767];
const LONGEST_LAG: usize = 120;

struct Gsm {
    format: Format,
    /// The end of the last frame's excitation, and then this frame's.
    excitation: [i16; LONGEST_LAG + 160],
    lag: usize,
    /// The last frame's coefficients, as logarithms of area ratios.
    ratios: [i16; 8],
    lattice: [i16; 9],
    last_sample: i16,
}

pub fn gsm(format: Format) -> Result<Box<dyn Decoder>> {
    intact!(format.channels == 1, "it claims {} channels of GSM", format.channels);
    Ok(Box::new(Gsm { format, excitation: [0; _], lag: 40, ratios: [0; _], lattice: [0; _], last_sample: 0 }))
}

/// The rounded product of two fractions of 32,768.
fn times(a: i16, b: i16) -> i16 {
    ((i32::from(a) * i32::from(b) + (1 << 14)) >> 15).min(i16::MAX.into()) as i16
}

fn reflection(ratio: i16) -> i16 {
    let size = match ratio.saturating_abs() {
        size @ ..11_059 => size << 1,
        size @ ..20_070 => size + 11_059,
        size => (size >> 2).saturating_add(26_112),
    };
    size * ratio.signum()
}

/// One of the pulses that excite the filter. `peak` is a small float with three bits of fraction.
fn pulse(code: i16, peak: i16) -> i16 {
    let mut exponent = ((peak >> 3) - 1).max(0);
    let mut fraction = peak - (exponent << 3);
    while fraction < 8 {
        fraction = fraction << 1 | 1;
        exponent -= 1;
    }
    let scale = 2_047 + 2_048 * fraction;
    let shift = 6 - exponent;
    times(scale, (2 * code - 7) << 12).saturating_add((1 << shift) >> 1) >> shift
}

impl Gsm {
    fn decode_frame(&mut self, bits: &mut BitReaderRtl, values: &mut Vec<f32>) {
        let mut take = |count: u32| bits.read_bits_leq32(count).unwrap_or(0) as i16;
        let ratios = COEFFICIENTS.map(|(bits, offset, scale)| {
            let centred = (take(bits) - (1 << (bits - 1))) << 10;
            times(scale, centred.saturating_sub(2 * offset)).saturating_mul(2)
        });
        self.excitation.copy_within(160.., 0);
        for start in (LONGEST_LAG..LONGEST_LAG + 160).step_by(40) {
            self.lag = Some(take(7) as usize).filter(|lag| (40..=LONGEST_LAG).contains(lag)).unwrap_or(self.lag);
            let gain = PITCH_GAINS[take(2) as usize];
            let first_pulse = start + take(2) as usize;
            let peak = take(6);
            for at in start..start + 40 {
                self.excitation[at] = times(gain, self.excitation[at - self.lag]);
            }
            for at in (first_pulse..).step_by(3).take(13) {
                self.excitation[at] = self.excitation[at].saturating_add(pulse(take(3), peak));
            }
        }
        // The filter moves from the last frame's coefficients to this one's in three steps.
        for (step, range) in [0..13, 13..27, 27..40, 40..160].into_iter().enumerate() {
            let reflections = std::array::from_fn(|number| {
                let old = self.ratios[number];
                let new = ratios[number];
                let quarters = (old >> 2) + (new >> 2);
                reflection([quarters + (old >> 1), (old >> 1) + (new >> 1), quarters + (new >> 1), new][step])
            });
            values.extend(range.map(|at| self.filter(self.excitation[LONGEST_LAG + at], &reflections)));
        }
        self.ratios = ratios;
    }

    fn filter(&mut self, mut sample: i16, reflections: &[i16; 8]) -> f32 {
        for (stage, &reflection) in reflections.iter().enumerate().rev() {
            sample = sample.saturating_sub(times(reflection, self.lattice[stage]));
            self.lattice[stage + 1] = self.lattice[stage].saturating_add(times(reflection, sample));
        }
        self.lattice[0] = sample;
        // This undoes the encoder's emphasis of high frequencies. The result has 13 bits.
        self.last_sample = sample.saturating_add(times(self.last_sample, 28_180));
        f32::from(self.last_sample.saturating_mul(2) & !7) / 32_768.0
    }
}

impl Decoder for Gsm {
    fn format(&self) -> Option<Format> {
        Some(self.format)
    }

    fn decode(&mut self, block: &[u8], values: &mut Vec<f32>) -> Result<Format, String> {
        let mut bits = BitReaderRtl::new(block);
        self.decode_frame(&mut bits, values);
        self.decode_frame(&mut bits, values);
        Ok(self.format)
    }
}
