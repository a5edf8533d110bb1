//! Which float a written number needs.

/// The excess lets a tie pass whichever way float64 rounded it.
const HALF_A_DIGIT: f64 = 0.500_001;
const POWERS_OF_TEN: [f64; 16] = [1e0, 1e1, 1e2, 1e3, 1e4, 1e5, 1e6, 1e7, 1e8, 1e9, 1e10, 1e11, 1e12, 1e13, 1e14, 1e15];

/// A number in its commonest spelling: perhaps a minus, and up to 15 digits with no leading zero and perhaps a mark inside.
#[derive(Clone, Copy)]
pub struct Plain {
    pub value: f64,
    /// Ten to the number of digits after the mark.
    scale: f64,
}

impl Plain {
    /// All its digits are read at once, since a loop over them would mispredict its end for each number.
    #[inline(always)]
    pub fn parse(text: &[u8], mark: u8) -> Option<Plain> {
        const EACH: u128 = u128::MAX / 0xff;
        let unsigned = text.strip_prefix(b"-").unwrap_or(text);
        let length = unsigned.len();
        // The bytes end at the top, and zeros come before them.
        let bytes = match (unsigned.first_chunk(), unsigned.last_chunk()) {
            _ if !(1..16).contains(&length) => return None,
            (Some(&first), Some(&last)) => {
                u128::from(u64::from_le_bytes(first)) << (128 - 8 * length) | u128::from(u64::from_le_bytes(last)) << 64
            }
            _ => u128::from(unsigned.iter().fold(0u64, |bytes, &byte| bytes >> 8 | u64::from(byte) << 56)) << 64,
        };
        let mut digits = bytes ^ (EACH * u128::from(b'0')) << (128 - 8 * length);
        let others = (digits.wrapping_add(EACH * (0x7f - 9)) | digits) & (EACH * 0x80);
        let places = if others == 0 { 0 } else { others.leading_zeros() as usize / 8 };
        if others != 0 {
            if !others.is_power_of_two() || !(1..length - 1).contains(&places) || unsigned[length - 1 - places] != mark
            {
                return None;
            }
            let fraction = !(u128::MAX >> (8 * places));
            digits = digits & fraction | digits << 8 & !fraction;
        }
        if let [b'0', b'0'..=b'9', ..] = unsigned {
            return None;
        }
        let whole = eight_digits(digits as u64) * 100_000_000 + eight_digits((digits >> 64) as u64);
        // Both sides are exact, so the quotient is rounded once.
        let size = whole as i64 as f64 / POWERS_OF_TEN[places];
        Some(Plain { value: if length < text.len() { -size } else { size }, scale: POWERS_OF_TEN[places] })
    }

    pub fn has_mark(self) -> bool {
        self.scale > 1.0
    }

    /// If so, float32 keeps its digits, and rounding its value gives the nearest float32.
    #[inline(always)]
    pub fn is_surely_float32(self) -> bool {
        (f64::from(self.value as f32) - self.value).abs() * self.scale < 0.5 && !is_between_float32s(self.value)
    }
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
    value.to_bits().trailing_zeros() == f64::MANTISSA_DIGITS - f32::MANTISSA_DIGITS - 1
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
            let is_plain = regex::Regex::new(r"^-?(0|[1-9][0-9]*)([.][0-9]+)?$").unwrap().is_match(&text);
            assert_eq!(plain.is_some(), is_plain && text.trim_start_matches('-').len() < 16);
            if let Some(plain) = plain {
                assert_eq!(plain.value.to_bits(), text.parse::<f64>().unwrap().to_bits());
                assert!(!plain.is_surely_float32() || fits(&text) && plain.value as f32 == text.parse::<f32>().unwrap());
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
