//! Pointwise operations on cells. Each gives the bits of the operation's own kernel, or declines.

use num_traits::{AsPrimitive, CheckedRem, PrimInt, checked_pow};

use super::listing::op_as;
use super::registers::{Cell, InCell, Place};
use super::{Instruction, Work};
use crate::plan::graph::Action;
use crate::tensor::DType;
use crate::tensor::number::{dispatch, with_float, with_number};
use crate::tensor::ops::arithmetic::Number;
use crate::tensor::ops::binary::{Binary, Wrapping};
use crate::tensor::ops::bits::Bits;
use crate::tensor::ops::cast::Convert;
use crate::tensor::ops::compare::Compare;
use crate::tensor::ops::pointwise::{Pointwise, Wrapper};
use crate::tensor::ops::unary::Unary;

/// The cells of an operation. Each operand has as many as the result, or a single one.
#[derive(Clone, Copy)]
struct Lanes {
    to: Cell,
    count: usize,
    /// The first cell of each operand, and the step to its next.
    operands: [(Cell, usize); 3],
}

impl Lanes {
    fn new(inputs: &[Place], output: &Place) -> Option<Lanes> {
        let Place::Cells(to, result) = output else { return None };
        let mut operands = [(*to, 1); 3];
        for (operand, input) in operands.iter_mut().zip(inputs) {
            let Place::Cells(first, layout) = input else { return None };
            let step = [1, result.size()].iter().position(|&size| size == layout.size())?;
            *operand = (*first, step);
        }
        Some(Lanes { to: *to, count: result.size(), operands })
    }

    /// The result as the one operand, for a second step on it.
    fn again(self) -> Lanes {
        Lanes { operands: [(self.to, 1); 3], ..self }
    }

    #[inline(always)]
    fn work(self, function: impl Fn(u64, u64, u64) -> Option<u64> + Send + Sync + 'static) -> Work {
        let Lanes { to, count, operands } = self;
        if count == 1 {
            return Box::new(move |registers| {
                let [a, b, c] = operands.map(|(cell, _)| registers[cell]);
                registers[to] = function(a, b, c)?;
                Some(())
            });
        }
        Box::new(move |registers| {
            for lane in 0..count {
                let [a, b, c] = operands.map(|(first, step)| registers[first.after(lane * step)]);
                registers[to.after(lane)] = function(a, b, c)?;
            }
            Some(())
        })
    }

    fn of_one<T: InCell, U: InCell>(self, function: impl Fn(T) -> Option<U> + Send + Sync + 'static) -> Work {
        self.work(move |a, _, _| function(T::from_cell(a)).map(U::to_cell))
    }

    fn of_two<T: InCell, U: InCell>(self, function: impl Fn(T, T) -> Option<U> + Send + Sync + 'static) -> Work {
        self.work(move |a, b, _| function(T::from_cell(a), T::from_cell(b)).map(U::to_cell))
    }
}

struct OnCells;

impl<T: InCell> Wrapper<T> for OnCells {
    type Wrapped = Box<dyn FnOnce(Lanes) -> Work>;

    fn of_one(f: impl Fn(T) -> T + Copy + Send + Sync + 'static) -> Self::Wrapped {
        Box::new(move |lanes| lanes.of_one(move |a| Some(f(a))))
    }

    fn of_two(f: impl Fn(T, T) -> T + Copy + Send + Sync + 'static) -> Self::Wrapped {
        Box::new(move |lanes| lanes.of_two(move |a, b| Some(f(a, b))))
    }

    fn of_three(f: impl Fn(T, T, T) -> T + Copy + Send + Sync + 'static) -> Self::Wrapped {
        Box::new(move |lanes| {
            lanes.work(move |a, b, c| Some(f(T::from_cell(a), T::from_cell(b), T::from_cell(c)).to_cell()))
        })
    }
}

/// Evaluates the body with `T` as the widest type of the dtype's kind, which is how a cell holds it.
macro_rules! as_held {
    ($dtype:expr, $T:ident => $body:expr) => {
        dispatch!($dtype, $T => $body; Bool | Int8 | Int16 | Int32 | Int64 | UInt8 | UInt16 | UInt32 => i64,
            UInt64 => u64, Float32 => f32, Float64 => f64)
    };
}

/// Whether a cell holds it as an int64.
pub fn is_held_as_int64(dtype: DType) -> bool {
    !dtype.is_float() && dtype != DType::UInt64
}

/// The instructions for `action`, if it is arithmetic on cells. `last` is its last input, if that is a constant integer.
pub fn instructions(action: &Action, inputs: &[Place], output: &Place, last: Option<i64>) -> Option<Vec<Instruction>> {
    let (Action::Apply { op, .. }, Some(Place::Cells(_, from)), Place::Cells(_, to)) = (action, inputs.last(), output)
    else {
        return None;
    };
    let [from, to] = [from.dtype, to.dtype];
    let lanes = Lanes::new(inputs, output)?;
    let mut steps = Vec::new();
    let work = match op.pointwise() {
        Some(Pointwise::Choose) => lanes.work(|holds, yes, no| Some(if holds != 0 { yes } else { no })),
        Some(Pointwise::Cast(_)) => cast(lanes, from, to),
        Some(Pointwise::Compare(compare)) => as_held!(from, T => comparison::<T>(lanes, compare)),
        Some(Pointwise::Unary(Unary::Invert)) if to == DType::Bool => lanes.of_one(|flag: u64| Some(flag ^ 1)),
        Some(Pointwise::Binary(Binary::Divide)) if from.is_integer() && to == DType::Float64 => {
            as_held!(from, T => lanes.of_two(|a: T, b: T| Some(AsPrimitive::<f64>::as_(a) / AsPrimitive::<f64>::as_(b))))
        }
        Some(pointwise) if from.is_float() => {
            let work = with_float!(from, T => pointwise.on_floats::<T, OnCells>()?)(lanes);
            if to == from {
                work
            } else {
                steps.push(Instruction::Work(work));
                cast(lanes.again(), from, to)
            }
        }
        Some(pointwise @ Pointwise::Unary(unary))
            if to == DType::Float32 && !matches!(unary, Unary::Sin | Unary::Cos) =>
        {
            steps.push(Instruction::Work(cast(lanes, from, to)));
            pointwise.on_floats::<f32, OnCells>()?(lanes.again())
        }
        Some(pointwise) if from == to => {
            steps.push(match short_form(pointwise, lanes, last).filter(|_| is_held_as_int64(to)) {
                Some(instruction) => instruction,
                None if to == DType::UInt64 => Instruction::Work(on_integers::<u64>(lanes, pointwise)?),
                None => Instruction::Work(on_integers::<i64>(lanes, pointwise)?),
            });
            if to.width() == 8 || to == DType::Bool {
                return Some(steps);
            }
            exactly(lanes.again(), DType::Int64, to)?
        }
        Some(_) => return None,
        None if let Some(Convert::Settle(_) | Convert::Promote(_)) = op_as(action) => match (from, to, op_as(action)) {
            (DType::Float64, DType::Float32, Some(Convert::Settle(_))) => lanes.of_one(settled),
            _ => exactly(lanes, from, to)?,
        },
        None => {
            let work = wrapping(action, lanes, to)?;
            if to.width() == 8 {
                work
            } else {
                steps.push(Instruction::Work(work));
                cast(lanes.again(), DType::Int64, to)
            }
        }
    };
    steps.push(Instruction::Work(work));
    Some(steps)
}

fn short_form(op: Pointwise, lanes: Lanes, last: Option<i64>) -> Option<Instruction> {
    let (Pointwise::Binary(op), Lanes { to, count: 1, operands: [(a, _), (b, _), _] }) = (op, lanes) else {
        return None;
    };
    let bits = last.filter(|&divisor| divisor > 0 && divisor.count_ones() == 1).map(|divisor| divisor.ilog2() as u8);
    Some(match (op, bits) {
        (Binary::Add, _) => Instruction::Add { to, a, b },
        (Binary::Subtract, _) => Instruction::Subtract { to, a, b },
        (Binary::Multiply, _) => Instruction::Multiply { to, a, b },
        (Binary::And, _) => Instruction::And { to, a, b },
        (Binary::FloorDivide, Some(bits)) => Instruction::ShiftRight { to, a, bits },
        (Binary::Modulo, Some(bits)) => Instruction::LowBits { to, a, bits },
        _ => return None,
    })
}

fn comparison<T: InCell>(lanes: Lanes, compare: Compare) -> Work {
    lanes.of_two(move |a: T, b| Some(u64::from(compare.holds(a, b))))
}

fn on_integers<T: InCell + Number + PrimInt + CheckedRem>(lanes: Lanes, op: Pointwise) -> Option<Work> {
    let negated = |a: T| T::ZERO.checked_sub(&a);
    Some(match op {
        Pointwise::Binary(Binary::Add) => lanes.of_two(|a: T, b| a.checked_add(&b)),
        Pointwise::Binary(Binary::Subtract) => lanes.of_two(|a: T, b| a.checked_sub(&b)),
        Pointwise::Binary(Binary::Multiply) => lanes.of_two(|a: T, b| a.checked_mul(&b)),
        Pointwise::Binary(Binary::FloorDivide) => lanes.of_two(|a: T, b| a.checked_div(&b).map(|_| a.floor_divide(b))),
        Pointwise::Binary(Binary::Modulo) => lanes.of_two(|a: T, b| a.checked_rem(&b).map(|_| a.modulo(b))),
        Pointwise::Binary(Binary::Power) => lanes.of_two(|a: T, b: T| checked_pow(a, b.to_usize()?)),
        Pointwise::Binary(Binary::Maximum) => lanes.of_two(|a: T, b| Some(a.maximum(b))),
        Pointwise::Binary(Binary::Minimum) => lanes.of_two(|a: T, b| Some(a.minimum(b))),
        Pointwise::Binary(Binary::And) => lanes.of_two(|a: T, b| Some(a & b)),
        Pointwise::Binary(Binary::Or) => lanes.of_two(|a: T, b| Some(a | b)),
        Pointwise::Unary(Unary::Negate) => lanes.of_one(negated),
        Pointwise::Unary(Unary::Abs) => lanes.of_one(move |a: T| if a < T::ZERO { negated(a) } else { Some(a) }),
        Pointwise::Unary(Unary::Sign) => lanes.of_one(|a: T| Some(a.sign())),
        Pointwise::Unary(Unary::Square) => lanes.of_one(|a: T| a.checked_mul(&a)),
        _ => return None,
    })
}

/// The operations that keep only the low bits of their result, on all 64 of them.
fn wrapping(action: &Action, lanes: Lanes, dtype: DType) -> Option<Work> {
    let width = 8 * dtype.width() as u64;
    Some(match (op_as(action), op_as(action)) {
        (Some(Wrapping(Binary::Add)), _) => lanes.of_two(|a: u64, b| Some(a.plus(b))),
        (Some(Wrapping(Binary::Subtract)), _) => lanes.of_two(|a: u64, b| Some(a.minus(b))),
        (Some(Wrapping(Binary::Multiply)), _) => lanes.of_two(|a: u64, b| Some(a.times(b))),
        (_, Some(Bits::Xor)) => lanes.of_two(|a: u64, b: u64| Some(a ^ b)),
        (_, Some(Bits::Left)) => lanes.of_two(move |a: u64, bits| (bits < width).then(|| a << bits)),
        (_, Some(Bits::Right)) if dtype.is_signed() => {
            lanes.of_two(move |a: u64, bits| (bits < width).then(|| a as i64 >> bits))
        }
        (_, Some(Bits::Right)) => lanes.of_two(move |a: u64, bits| (bits < width).then(|| a >> bits)),
        _ => return None,
    })
}

fn cast(lanes: Lanes, from: DType, to: DType) -> Work {
    match to {
        DType::Bool => as_held!(from, T => lanes.of_one(|a: T| Some(u64::from(a != T::ZERO)))),
        _ => as_held!(from, T => with_number!(to, U => lanes.of_one(|a: T| Some(AsPrimitive::<U>::as_(a))))),
    }
}

/// An int64 in another dtype of numbers. It declines any that might change.
fn exactly(lanes: Lanes, from: DType, to: DType) -> Option<Work> {
    if !is_held_as_int64(from) || !to.is_number() {
        return None;
    }
    let range =
        if to.is_float() { -(1 << to.mantissa_digits())..=1 << to.mantissa_digits() } else { to.integer_range() };
    let [least, most] = [range.start(), range.end()].map(|&end| end.min(i64::MAX.into()) as i64);
    let fits = move |a: i64| (least..=most).contains(&a).then_some(a);
    Some(match to {
        DType::Float32 => lanes.of_one(move |a| fits(a).map(|a| a as f32)),
        DType::Float64 => lanes.of_one(move |a| fits(a).map(|a| a as f64)),
        _ => lanes.of_one(fits),
    })
}

/// A float as written in float32. The walker may keep one with a large whole part in float64, so that is left to it.
fn settled(number: f64) -> Option<f32> {
    let narrow = number as f32;
    let is_small = number.abs() < f64::from(1u32 << f32::MANTISSA_DIGITS);
    (is_small || f64::from(narrow) == number || number.is_nan()).then_some(narrow)
}
