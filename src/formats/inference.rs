//! Which float a written number needs.

/// Whether float32 keeps every written digit of the number `text`, whose value is `value`.
/// Zeros that end a fraction are padding, not digits.
pub fn fits_float32(text: &[u8], value: f64) -> bool {
    // The excess lets a tie pass whichever way float64 rounded it.
    const HALF_A_DIGIT: f64 = 0.500_001;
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
