//! Exponentials and logarithms. Those of float32 have no branch or call, so that loops over them vectorise.

pub trait Elementary {
    fn exponential(self) -> Self;
    fn logarithm(self) -> Self;
    fn logarithm_1p(self) -> Self;
}

impl Elementary for f64 {
    fn exponential(self) -> f64 {
        self.exp()
    }

    fn logarithm(self) -> f64 {
        self.ln()
    }

    fn logarithm_1p(self) -> f64 {
        self.ln_1p()
    }
}

/// ln 2 in two parts. The first has so few bits that its product with any exponent is exact.
const LN_2_HIGH: f32 = 355.0 / 512.0;
const LN_2_LOW: f32 = (std::f64::consts::LN_2 - LN_2_HIGH as f64) as f32;
const FRACTION_BITS: i32 = 23;

/// Each is within one unit in the last place of the rounded true value.
impl Elementary for f32 {
    /// e^x = 2^k e^r, with r small enough for a short Taylor series.
    #[inline(always)]
    fn exponential(self) -> f32 {
        // Adding this rounds to an integer, and leaves it in the low bits.
        const ROUNDER: f32 = (3 << (FRACTION_BITS - 1)) as f32;
        let x = self.clamp(-105.0, 89.0);
        let shifted = x * std::f32::consts::LOG2_E + ROUNDER;
        let k = shifted - ROUNDER;
        let r = x - k * LN_2_HIGH - k * LN_2_LOW;
        let tail = 1.0 / 24.0 + r * (1.0 / 120.0 + r * (1.0 / 720.0 + r * (1.0 / 5040.0)));
        let series = 1.0 + (r + r * r * (0.5 + r * (1.0 / 6.0 + r * tail)));
        // 2^k in two factors, since it may be out of range where the result isn't.
        let k = shifted.to_bits().wrapping_sub(ROUNDER.to_bits()) as i32;
        series * power_of_two(k >> 1) * power_of_two(k - (k >> 1))
    }

    #[inline(always)]
    fn logarithm(self) -> f32 {
        let subnormal = self < f32::MIN_POSITIVE;
        let (x, shift) = if subnormal { (self * power_of_two(FRACTION_BITS), FRACTION_BITS) } else { (self, 0) };
        with_special_cases(self, logarithm_of_normal(x, shift, 0.0))
    }

    #[inline(always)]
    fn logarithm_1p(self) -> f32 {
        let sum = 1.0 + self;
        let lost = self - (sum - 1.0);
        if sum == 1.0 { self } else { with_special_cases(sum, logarithm_of_normal(sum, 0, lost / sum)) }
    }
}

#[inline(always)]
fn power_of_two(exponent: i32) -> f32 {
    f32::from_bits((exponent.wrapping_add(f32::MAX_EXP - 1) << FRACTION_BITS) as u32)
}

/// ln(x / 2^shift) + correction. With x = 2^k (1 + f) and s = f / (2 + f), ln(1 + f) is the series of 2 atanh s.
#[inline(always)]
fn logarithm_of_normal(x: f32, shift: i32, correction: f32) -> f32 {
    let exponent = x.to_bits().wrapping_sub(std::f32::consts::FRAC_1_SQRT_2.to_bits()) as i32 >> FRACTION_BITS;
    let f = f32::from_bits(x.to_bits().wrapping_sub((exponent << FRACTION_BITS) as u32)) - 1.0;
    let (k, s, half_square) = ((exponent - shift) as f32, f / (2.0 + f), 0.5 * f * f);
    let z = s * s;
    let series = z * (2.0 / 3.0 + z * (2.0 / 5.0 + z * (2.0 / 7.0 + z * (2.0 / 9.0))));
    s * (half_square + series) + (k * LN_2_LOW + correction) - half_square + f + k * LN_2_HIGH
}

/// `logarithm`, if `x` is positive and finite.
#[inline(always)]
fn with_special_cases(x: f32, logarithm: f32) -> f32 {
    let finite = if x < f32::INFINITY { logarithm } else { x };
    let not_positive = if x == 0.0 { f32::NEG_INFINITY } else { f32::NAN };
    if x > 0.0 { finite } else { not_positive }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn assert_accurate(ours: fn(f32) -> f32, reference: fn(f64) -> f64) {
        let special = [0.0, -0.0, 1.0, -1.0, f32::INFINITY, f32::NEG_INFINITY, f32::MAX, f32::MIN_POSITIVE, 88.72];
        for x in (0..u32::MAX).step_by(9973).map(f32::from_bits).chain(special) {
            let (found, wanted) = (ours(x), reference(x.into()) as f32);
            let close = found.to_bits().abs_diff(wanted.to_bits()) <= u32::from(wanted.is_finite());
            assert!(close || found.is_nan() && wanted.is_nan(), "at {x:e}: {found:e}, not {wanted:e}");
        }
    }

    #[test]
    fn float32_functions_are_within_one_unit_in_the_last_place() {
        assert_accurate(f32::exponential, f64::exp);
        assert_accurate(f32::logarithm, f64::ln);
        assert_accurate(f32::logarithm_1p, f64::ln_1p);
    }
}
