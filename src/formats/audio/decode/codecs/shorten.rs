//! Shorten, the lossless coding inside many SPHERE files.
//!
//! A stream is a list of commands. Most give one channel's next block, as a predictor and its errors in Rice codes.

use symphonia::core::io::{BitReaderLtr, ReadBitsLtr};

use super::pcm::mu_law;
use crate::error::Result;
use crate::formats::audio::decode::sound::{Format, Sound};
use crate::formats::audio::decode::{damaged, intact, unsupported};

const MOST_BLOCK_SAMPLES: u32 = 65_535;
const MOST_ORDER: u32 = 64;
const MOST_MEANS: u32 = 256;

struct Bits<'a>(BitReaderLtr<'a>);

impl Bits<'_> {
    fn rice(&mut self, low_bits: u32) -> Result<u32> {
        intact!(low_bits < 32, "a Shorten code claims {low_bits} bits");
        let ended = |_| damaged("its Shorten stream has no end");
        let high = self.0.read_unary_zeros().map_err(ended)?;
        Ok(high << low_bits | self.0.read_bits_leq32(low_bits).map_err(ended)?)
    }

    fn signed(&mut self, low_bits: u32) -> Result<i32> {
        let folded = self.rice(low_bits.saturating_add(1))?;
        Ok((folded >> 1) as i32 ^ -((folded & 1) as i32))
    }

    /// A number that comes after its own width.
    fn setting(&mut self, allowed: std::ops::RangeInclusive<u32>) -> Result<usize> {
        let low_bits = self.rice(2)?;
        let number = self.rice(low_bits)?;
        intact!(allowed.contains(&number), "its Shorten stream has a setting of {number}");
        Ok(number as usize)
    }
}

#[derive(Clone, Copy)]
enum Values {
    Linear,
    /// A number is a rank among the µ-law codes. The later of the two forms gives -1 to the negative zero.
    MuLaw {
        has_negative_zero: bool,
    },
}

impl Values {
    /// `shift` is the number of low bits that were zero in all of the block, and so were left out.
    fn append(self, numbers: &[i32], shift: u32, values: &mut Vec<f32>) {
        let Values::MuLaw { has_negative_zero } = self else {
            return values.extend(numbers.iter().map(|number| (number << shift) as f32 / 32_768.0));
        };
        let is_counted = |step: &u8| (((16 + u32::from(step & 15)) << (step >> 4)) - 16).trailing_zeros() >= shift;
        let magnitudes: Vec<f32> = (0..128).filter(is_counted).map(|step| mu_law(!step)).collect();
        let magnitude = |rank: u32| magnitudes.get(rank as usize).copied().unwrap_or(0.0);
        values.extend(numbers.iter().map(|&number| match number {
            0.. => magnitude(number.unsigned_abs()),
            _ => 0.0 - magnitude(number.unsigned_abs() - u32::from(has_negative_zero)),
        }));
    }
}

#[derive(Clone)]
struct Channel {
    /// The last `MOST_ORDER` numbers before the block, and then the block.
    numbers: Vec<i32>,
    /// The means of the last few blocks.
    means: Vec<i64>,
    values: Vec<f32>,
}

struct Stream<'a> {
    bits: Bits<'a>,
    /// Version 2 rounds where version 1 truncates.
    rounds: bool,
    block_samples: usize,
    shift: u32,
}

impl Stream<'_> {
    fn read_block(&mut self, command: u32, channel: &mut Channel) -> Result<()> {
        let Channel { numbers, means, .. } = channel;
        numbers.drain(..numbers.len() - MOST_ORDER as usize);
        let offset = (self.mean(means.iter().sum(), means.len()) >> if self.rounds { self.shift } else { 0 }) as i32;
        match command {
            0 => self.predict(numbers, |_| offset)?,
            1 => self.predict(numbers, |[.., a]| *a)?,
            2 => self.predict(numbers, |[.., b, a]| a.wrapping_mul(2).wrapping_sub(*b))?,
            3 => self.predict(numbers, |[.., c, b, a]| a.wrapping_sub(*b).wrapping_mul(3).wrapping_add(*c))?,
            7 => self.predict_with_weights(numbers, offset)?,
            _ => numbers.resize(numbers.len() + self.block_samples, 0),
        }
        if !means.is_empty() {
            let sum = numbers[MOST_ORDER as usize..].iter().map(|&number| i64::from(number)).sum();
            means.remove(0);
            means.push(self.mean(sum, self.block_samples) << if self.rounds { self.shift } else { 0 });
        }
        Ok(())
    }

    fn mean(&self, sum: i64, count: usize) -> i64 {
        let count = count.max(1) as i64;
        (sum + if self.rounds { count / 2 } else { 0 }) / count
    }

    fn predict(&mut self, numbers: &mut Vec<i32>, guess: impl Fn(&[i32; 3]) -> i32) -> Result<()> {
        let low_bits = self.bits.rice(3)?;
        for _ in 0..self.block_samples {
            let guess = guess(numbers.last_chunk().expect("earlier numbers are kept"));
            numbers.push(guess.wrapping_add(self.bits.signed(low_bits)?));
        }
        Ok(())
    }

    /// The weights are in 32nds, and apply to distances from `offset`.
    fn predict_with_weights(&mut self, numbers: &mut Vec<i32>, offset: i32) -> Result<()> {
        let low_bits = self.bits.rice(3)?;
        let order = self.bits.rice(2)?;
        intact!(order <= MOST_ORDER, "a Shorten block claims {order} weights");
        let weights = (0..order).map(|_| self.bits.signed(5)).collect::<Result<Vec<_>>>()?;
        for _ in 0..self.block_samples {
            let terms = weights.iter().zip(numbers.iter().rev());
            let terms = terms.map(|(weight, number)| weight.wrapping_mul(number.wrapping_sub(offset)));
            let guess = terms.fold(if self.rounds { 32 } else { 0 }, i32::wrapping_add) >> 5;
            numbers.push(guess.wrapping_add(offset).wrapping_add(self.bits.signed(low_bits)?));
        }
        Ok(())
    }
}

/// Gives the number of samples, unless the sound was complete before the stream's end.
pub fn read(data: &[u8], format: Format, sound: &mut Sound) -> Result<Option<u64>> {
    let [b'a', b'j', b'k', b'g', version @ 1..=2, coded @ ..] = data else {
        return Err(damaged("its Shorten stream has no header of version 1 or 2"));
    };
    let mut bits = Bits(BitReaderLtr::new(coded));
    let values = match bits.setting(0..=12)? {
        3 | 5 => Values::Linear,
        kind @ (0 | 8) => Values::MuLaw { has_negative_zero: kind == 8 },
        kind => return Err(unsupported(format_args!("Shorten with samples of type {kind}"))),
    };
    bits.setting(format.channels as u32..=format.channels as u32)?;
    let block_samples = bits.setting(1..=MOST_BLOCK_SAMPLES)?;
    bits.setting(0..=MOST_ORDER)?;
    let means = vec![0; bits.setting(0..=MOST_MEANS)?];
    // The number of bytes that are stored as they were, which SPHERE has no use for.
    bits.setting(0..=0)?;

    let mut channels = vec![Channel { numbers: vec![0; MOST_ORDER as usize], means, values: vec![] }; format.channels];
    let mut stream = Stream { bits, rounds: *version == 2, block_samples, shift: 0 };
    let mut turn = 0;
    let mut total = 0;
    while !sound.is_complete() {
        match stream.bits.rice(2)? {
            4 if turn == 0 => return Ok(Some(total)),
            5 if turn == 0 => stream.block_samples = stream.bits.setting(1..=MOST_BLOCK_SAMPLES)?,
            6 => {
                stream.shift = stream.bits.rice(2)?;
                intact!(stream.shift <= 16, "a Shorten block claims a shift of {} bits", stream.shift);
            }
            command @ (0..=3 | 7 | 8) => {
                let channel = &mut channels[turn];
                stream.read_block(command, channel)?;
                channel.values.clear();
                values.append(&channel.numbers[MOST_ORDER as usize..], stream.shift, &mut channel.values);
                turn = (turn + 1) % format.channels;
                if turn == 0 {
                    total += stream.block_samples as u64;
                    sound.add(stream.block_samples as u64, |wanted, values| {
                        values.extend(wanted.flat_map(|at| channels.iter().map(move |channel| channel.values[at])));
                    })?;
                }
            }
            _ => return Err(damaged(format_args!("its Shorten stream breaks off at sample {total}"))),
        }
    }
    Ok(None)
}
