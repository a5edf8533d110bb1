//! The operations that make each value from one value of each input, as functions of numbers. Formulas and programs
//! are built from these, so each must give the same bits as the operation's own kernel.

use num_traits::Float;

use super::arithmetic::Number;
use super::binary::Binary;
use super::compare::Compare;
use super::elementary::Elementary;
use super::unary::Unary;
use crate::tensor::DType;

#[derive(Clone, Copy)]
pub enum Pointwise {
    Unary(Unary),
    Binary(Binary),
    Compare(Compare),
    Choose,
    Cast(DType),
}

/// What becomes of a function. Each is a type of its own, so that a loop around it can be vectorised.
pub trait Wrapper<T> {
    type Wrapped;

    fn of_one(function: impl Fn(T) -> T + Copy + Send + Sync + 'static) -> Self::Wrapped;
    fn of_two(function: impl Fn(T, T) -> T + Copy + Send + Sync + 'static) -> Self::Wrapped;
    fn of_three(function: impl Fn(T, T, T) -> T + Copy + Send + Sync + 'static) -> Self::Wrapped;
}

impl Pointwise {
    /// Its function on floats, with 1 and 0 for bools. None for a cast, and for what is rarely used.
    #[rustfmt::skip]
    pub fn on_floats<T: Float + Number + Elementary, W: Wrapper<T>>(self) -> Option<W::Wrapped> {
        let flag = |holds: bool| if holds { T::ONE } else { T::ZERO };
        Some(match self {
            Pointwise::Unary(op) => match op {
                Unary::Negate => W::of_one(T::negated),
                Unary::Invert => W::of_one(|x| T::ONE - x),
                Unary::Abs => W::of_one(T::magnitude),
                Unary::Sign => W::of_one(T::sign),
                Unary::Square => W::of_one(|x| x * x),
                Unary::Floor => W::of_one(T::floor),
                Unary::Ceil => W::of_one(T::ceil),
                Unary::Sin => W::of_one(T::sin),
                Unary::Cos => W::of_one(T::cos),
                Unary::Sqrt => W::of_one(T::sqrt),
                Unary::Rsqrt => W::of_one(|x| T::ONE / x.sqrt()),
                Unary::Exp => W::of_one(#[inline(always)] |x| x.exponential()),
                Unary::Log => W::of_one(#[inline(always)] |x| x.logarithm()),
                Unary::Log1p => W::of_one(#[inline(always)] |x| x.logarithm_1p()),
                Unary::Tanh => W::of_one(T::tanh),
                Unary::Sigmoid => W::of_one(#[inline(always)] |x| T::ONE / (T::ONE + (-x).exponential())),
                Unary::IsNan => W::of_one(move |x| flag(Float::is_nan(x))),
                Unary::IsFinite => W::of_one(move |x| flag(x.is_finite())),
                _ => return None,
            },
            Pointwise::Binary(op) => match op {
                Binary::Add => W::of_two(T::plus),
                Binary::Subtract => W::of_two(T::minus),
                Binary::Multiply | Binary::And => W::of_two(T::times),
                Binary::Divide => W::of_two(|a, b| a / b),
                Binary::DivideNoNan => W::of_two(|a, b| if b == T::ZERO { T::ZERO } else { a / b }),
                Binary::FloorDivide => W::of_two(T::floor_divide),
                Binary::Modulo => W::of_two(T::modulo),
                Binary::Power => W::of_two(T::power),
                Binary::Maximum | Binary::Or => W::of_two(Number::maximum),
                Binary::Minimum => W::of_two(Number::minimum),
            },
            Pointwise::Compare(op) => match op {
                Compare::Equal => W::of_two(move |a, b| flag(a == b)),
                Compare::NotEqual => W::of_two(move |a, b| flag(a != b)),
                Compare::Less => W::of_two(move |a, b| flag(a < b)),
                Compare::LessEqual => W::of_two(move |a, b| flag(a <= b)),
                Compare::Greater => W::of_two(move |a, b| flag(a > b)),
                Compare::GreaterEqual => W::of_two(move |a, b| flag(a >= b)),
            },
            Pointwise::Choose => W::of_three(|holds, yes, no| if holds != T::ZERO { yes } else { no }),
            Pointwise::Cast(_) => return None,
        })
    }
}
