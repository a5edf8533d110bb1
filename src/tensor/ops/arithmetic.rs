//! Arithmetic on single values, as kernels do it: integers wrap, division floors, and NaN spreads.

use crate::tensor::number::Native;

pub trait Number: Native {
    const ZERO: Self;
    const ONE: Self;
    const LEAST: Self;
    const GREATEST: Self;

    fn plus(self, other: Self) -> Self;
    fn minus(self, other: Self) -> Self;
    fn times(self, other: Self) -> Self;
    /// An integer divisor must not be zero.
    fn floor_divide(self, other: Self) -> Self;
    /// Has the sign of the divisor, which must not be an integer zero.
    fn modulo(self, other: Self) -> Self;
    /// An integer exponent must not be negative.
    fn power(self, exponent: Self) -> Self;
    fn negated(self) -> Self;
    fn magnitude(self) -> Self;

    #[inline(always)]
    fn is_nan(self) -> bool {
        self.partial_cmp(&self).is_none()
    }

    #[inline(always)]
    fn maximum(self, other: Self) -> Self {
        if (self > other) | self.is_nan() { self } else { other }
    }

    #[inline(always)]
    fn minimum(self, other: Self) -> Self {
        if (self < other) | self.is_nan() { self } else { other }
    }

    #[inline(always)]
    fn sign(self) -> Self {
        let unless_negative = if self > Self::ZERO { Self::ONE } else { self };
        if self < Self::ZERO { Self::ONE.negated() } else { unless_negative }
    }
}

/// Whether a truncating division that left `remainder` rounded up, where flooring rounds down.
#[inline(always)]
fn rounded_up<T: Number>(remainder: T, divisor: T) -> bool {
    remainder != T::ZERO && (remainder < T::ZERO) != (divisor < T::ZERO)
}

macro_rules! methods {
    ($(fn $name:ident($($parameter:ident),+) $body:block)+) => {
        $(methods!(@one $name($($parameter),+) $body);)+
    };
    (@one $name:ident($this:ident $(, $other:ident)?) $body:block) => {
        #[inline(always)]
        fn $name(self $(, $other: Self)?) -> Self {
            let $this = self;
            $body
        }
    };
}

macro_rules! integers {
    ($($integer:ty),+) => {$(
        impl Number for $integer {
            const ZERO: Self = 0;
            const ONE: Self = 1;
            const LEAST: Self = Self::MIN;
            const GREATEST: Self = Self::MAX;

            methods! {
                fn plus(a, b) { a.wrapping_add(b) }
                fn minus(a, b) { a.wrapping_sub(b) }
                fn times(a, b) { a.wrapping_mul(b) }
                fn floor_divide(a, b) { a.wrapping_div(b) - Self::from(rounded_up(a.wrapping_rem(b), b)) }
                fn modulo(a, b) {
                    let remainder = a.wrapping_rem(b);
                    if rounded_up(remainder, b) { remainder + b } else { remainder }
                }
                fn power(base, exponent) {
                    let bits = (0..Self::BITS - exponent.leading_zeros()).rev();
                    bits.fold(Self::ONE, |power, bit| power.times(power).times(if exponent >> bit & 1 == 1 { base } else { 1 }))
                }
                fn negated(a) { a.wrapping_neg() }
                fn magnitude(a) { if a < Self::ZERO { a.negated() } else { a } }
            }
        }
    )+};
}

macro_rules! floats {
    ($($float:ty),+) => {$(
        impl Number for $float {
            const ZERO: Self = 0.0;
            const ONE: Self = 1.0;
            const LEAST: Self = Self::NEG_INFINITY;
            const GREATEST: Self = Self::INFINITY;

            methods! {
                fn plus(a, b) { a + b }
                fn minus(a, b) { a - b }
                fn times(a, b) { a * b }
                fn floor_divide(a, b) { (a / b).floor() }
                fn modulo(a, b) {
                    let remainder = a % b;
                    if rounded_up(remainder, b) { remainder + b } else { remainder }
                }
                fn power(base, exponent) { if exponent == 2.0 { base * base } else { base.powf(exponent) } }
                fn negated(a) { -a }
                fn magnitude(a) { a.abs() }
            }
        }
    )+};
}

integers!(i8, i16, i32, i64, u8, u16, u32, u64);
floats!(f32, f64);

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn integer_division_floors_and_wraps() {
        for (a, b) in (i8::MIN..=i8::MAX).flat_map(|a| (i8::MIN..=i8::MAX).map(move |b| (a, b))) {
            if b != 0 {
                let quotient = (f64::from(a) / f64::from(b)).floor() as i32;
                assert_eq!(a.floor_divide(b), quotient as i8);
                assert_eq!(i32::from(a.modulo(b)), i32::from(a) - quotient * i32::from(b));
            }
            if b >= 0 {
                assert_eq!(a.power(b), a.wrapping_pow(b as u32));
            }
        }
    }
}
