//! Which float a written number needs.

use std::ops::Range;

use wide::u8x16;

const WINDOW: usize = 16;
/// The excess lets a tie pass whichever way float64 rounded it.
const HALF_A_DIGIT: f64 = 0.500_001;
const POWERS_OF_TEN: [f64; 16] = [1e0, 1e1, 1e2, 1e3, 1e4, 1e5, 1e6, 1e7, 1e8, 1e9, 1e10, 1e11, 1e12, 1e13, 1e14, 1e15];

/// A number in its commonest spelling: perhaps a minus, and up to 15 digits with no leading zero and perhaps a mark inside.
#[derive(Clone, Copy)]
pub struct Plain {
    /// Its digits as a whole number, with its sign.
    digits: f64,
    /// Ten to the number of digits after the mark.
    scale: f64,
}

impl Plain {
    pub const NAN: Plain = Plain { digits: f64::NAN, scale: 1.0 };

    pub fn parse(text: &[u8], mark: u8) -> Option<Plain> {
        let mut padded = [0; 2 * WINDOW];
        padded.get_mut(WINDOW..WINDOW + text.len())?.copy_from_slice(text);
        Plain::ending(&padded[..WINDOW + text.len()], text.len(), mark)
    }

    /// The number at `span`, which is quicker if the text has more before it.
    #[inline(always)]
    pub fn at(text: &[u8], span: Range<usize>, mark: u8) -> Option<Plain> {
        if span.end > WINDOW {
            Plain::ending(&text[..span.end], span.len(), mark)
        } else {
            Plain::parse(&text[span], mark)
        }
    }

    /// The last `length` bytes. All are read at once, since a loop over them would mispredict its end for each number.
    #[inline(always)]
    fn ending(text: &[u8], length: usize, mark: u8) -> Option<Plain> {
        let before_and_window: &[u8; WINDOW + 1] = text.last_chunk()?;
        let window = u8x16::from_array(*before_and_window.last_chunk()?);
        let is_negative = *before_and_window.get((WINDOW + 1).checked_sub(length)?)? == b'-';
        let length = length - usize::from(is_negative);
        if !(1..WINDOW).contains(&length) {
            return None;
        }
        let digits = window - u8x16::splat(b'0');
        let others = !(digits.min(u8x16::splat(9)).simd_eq(digits).to_bitmask() as u16) >> (WINDOW - length);
        let marks = window.simd_eq(u8x16::splat(mark)).to_bitmask() as u16 >> (WINDOW - length);
        let has_mark = others != 0;
        let whole_digits = if has_mark { others.trailing_zeros() as usize } else { length };
        let places = (length - whole_digits).saturating_sub(1);
        let has_leading_zero = (before_and_window[WINDOW + 1 - length] == b'0') & (whole_digits > 1);
        if (others != marks)
            | (others & others.wrapping_sub(1) != 0)
            | (whole_digits == 0)
            | (has_mark & (places == 0))
            | has_leading_zero
        {
            return None;
        }
        // The digits before the mark move up into its place.
        let moved = u8x16::from_array(*before_and_window.first_chunk()?) - u8x16::splat(b'0');
        let staying = last_bytes(if has_mark { places } else { length });
        let digits = (digits & staying | moved & !staying) & last_bytes(length - usize::from(has_mark));
        let [high, low] = bytemuck::cast::<_, [u64; 2]>(digits).map(|half| eight_digits(u64::from_le(half)));
        let size = (high * 100_000_000 + low) as i64 as f64;
        Some(Plain { digits: if is_negative { -size } else { size }, scale: POWERS_OF_TEN[places] })
    }

    /// Both sides are exact, so the quotient is rounded once.
    #[inline(always)]
    pub fn value(self) -> f64 {
        self.digits / self.scale
    }

    pub fn has_mark(self) -> bool {
        self.scale > 1.0
    }

    /// If so, float32 keeps its digits, and rounding its value gives the nearest float32.
    #[inline(always)]
    pub fn is_surely_float32(self) -> bool {
        let value = self.value();
        ((f64::from(value as f32) - value).abs() * self.scale < 0.5) & !is_between_float32s(value)
    }
}

/// A mask of the last `count` bytes of a window.
#[inline(always)]
fn last_bytes(count: usize) -> u8x16 {
    const STEP: [[u8; WINDOW]; 2] = [[0; WINDOW], [0xff; WINDOW]];
    u8x16::from_array(std::array::from_fn(|at| STEP.as_flattened()[count % WINDOW + at]))
}

/// The number that a digit in each byte spells, from the lowest byte on.
#[inline(always)]
pub fn eight_digits(digits: u64) -> u64 {
    let pairs = (digits.wrapping_mul(10 << 8 | 1) >> 8) & 0x00ff_00ff_00ff_00ff;
    let fours = (pairs.wrapping_mul(100 << 16 | 1) >> 16) & 0x0000_ffff_0000_ffff;
    fours.wrapping_mul(10_000 << 32 | 1) >> 32
}

/// Whether `value` lies just halfway between two float32s, which is where rounding twice goes wrong.
#[inline(always)]
pub fn is_between_float32s(value: f64) -> bool {
    const HALF: u64 = 1 << (f64::MANTISSA_DIGITS - f32::MANTISSA_DIGITS - 1);
    value.to_bits() % (2 * HALF) == HALF
}

/// Whether float32 keeps every written digit of the number `text`, whose value is `value`.
/// Zeros that end a fraction are padding, not digits.
pub fn fits_float32(text: &[u8], value: f64) -> bool {
    let narrowed = f64::from(value as f32);
    narrowed == value || value.is_nan() || (narrowed - value).abs() <= HALF_A_DIGIT * 10f64.powi(last_place(text))
}

/// The power of ten that the last digit of a number stands for.
fn last_place(text: &[u8]) -> i32 {
    let (digits, exponent) = match text.iter().position(|byte| matches!(byte, b'e' | b'E')) {
        Some(at) => (&text[..at], str::from_utf8(&text[at + 1..]).ok().and_then(|power| power.parse().ok())),
        None => (text, None),
    };
    let fraction = digits.iter().position(|byte| matches!(byte, b'.' | b',')).map_or(&[][..], |at| &digits[at + 1..]);
    let places = fraction.iter().rposition(|&digit| digit != b'0').map_or(0, |last| last + 1);
    exponent.unwrap_or(0i32).saturating_sub(i32::try_from(places).unwrap_or(i32::MAX))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn fits(text: &str) -> bool {
        fits_float32(text.as_bytes(), text.parse().unwrap())
    }

    proptest::proptest! {
        #![proptest_config(proptest::test_runner::Config {
            cases: 1000, rng_seed: proptest::test_runner::RngSeed::Fixed(1), failure_persistence: None, ..Default::default()
        })]

        #[test]
        fn plain_numbers_are_read_like_any(text in "-?[0-9]{1,9}([.][0-9]{1,9})?|[0-9.+eé/:-]{0,17}") {
            let plain = Plain::parse(text.as_bytes(), b'.');
            let within = Plain::at(format!("1234567.89,-12.345{text}").as_bytes(), 18..18 + text.len(), b'.');
            assert_eq!(plain.map(|plain| plain.value()), within.map(|plain| plain.value()));
            let is_plain = regex::Regex::new(r"^-?(0|[1-9][0-9]*)([.][0-9]+)?$").unwrap().is_match(&text);
            assert_eq!(plain.is_some(), is_plain && text.trim_start_matches('-').len() < 16);
            if let Some(plain) = plain {
                assert_eq!(plain.value().to_bits(), text.parse::<f64>().unwrap().to_bits());
                assert!(!plain.is_surely_float32() || fits(&text) && plain.value() as f32 == text.parse::<f32>().unwrap());
            }
        }
    }

    #[test]
    fn float32_fits_unless_a_digit_changes() {
        for text in ["0.1", "-39.10000000", "3.1415927", "0.10000000149", "16777216", "1e11", "1.5E-30", "inf", "NaN"] {
            assert!(fits(text), "{text}");
        }
        for text in ["3.14159265", "16777217", "1700000100.0", "1234567.89", "1e39", "1e-50", "51.5073519"] {
            assert!(!fits(text), "{text}");
        }
    }
}
