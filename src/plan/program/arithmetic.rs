//! Pointwise operations on cells. Each gives the bits of the operation's own kernel, or declines.

use cranelift_codegen::ir::condcodes::{FloatCC, IntCC};
use cranelift_codegen::ir::{InstBuilder, Value, types};

use super::emitter::{Emitter, type_of};
use super::listing::op_as;
use super::machine_code::Function;
use super::registers::{Cells, InCell, Place};
use crate::plan::graph::Action;
use crate::tensor::DType;
use crate::tensor::number::with_float;
use crate::tensor::ops::binary::{Binary, Wrapping};
use crate::tensor::ops::bits::Bits;
use crate::tensor::ops::cast::Convert;
use crate::tensor::ops::compare::Compare;
use crate::tensor::ops::pointwise::{Pointwise, Wrapper};
use crate::tensor::ops::unary::Unary;

#[derive(Clone, Copy)]
enum Operation {
    Pointwise(Pointwise),
    Wrapping(Binary),
    Bits(Bits),
    /// An integer in another dtype that holds it exactly.
    Exactly,
    /// A float as written, in float32.
    Settle,
}

/// The operation of `action`, if there are instructions for it on operands of the dtype `from`.
fn operation(action: &Action, from: DType, to: DType) -> Option<Operation> {
    let Action::Apply { op, .. } = action else { return None };
    let is_int64 = from.is_integer() && from != DType::UInt64;
    Some(match (op.pointwise(), op_as(action), op_as(action), op_as(action)) {
        (Some(Pointwise::Unary(Unary::Sin | Unary::Cos)), ..) if !from.is_float() => return None,
        (Some(Pointwise::Unary(_) | Pointwise::Binary(_)), ..) if to == DType::Bool && from.is_integer() => {
            return None;
        }
        (Some(Pointwise::Binary(Binary::Power)), ..) if from == DType::UInt64 => return None,
        (Some(pointwise), ..) => Operation::Pointwise(pointwise),
        (_, Some(Wrapping(op @ (Binary::Add | Binary::Subtract | Binary::Multiply))), ..) => Operation::Wrapping(*op),
        (_, _, Some(bits), _) => Operation::Bits(*bits),
        (.., Some(Convert::Settle(_))) if (from, to) == (DType::Float64, DType::Float32) => Operation::Settle,
        (.., Some(Convert::Settle(_) | Convert::Promote(_))) if is_int64 && to.is_number() => Operation::Exactly,
        _ => return None,
    })
}

/// Emits `action`, if it is arithmetic on cells.
pub fn emit(emitter: &mut Emitter, action: &Action, inputs: &[Place], output: &Place) -> Option<()> {
    let output = output.cells()?;
    let inputs: Vec<&Cells> = inputs.iter().map(Place::cells).collect::<Option<_>>()?;
    let last = *inputs.last()?;
    let count = output.layout.size();
    let [from, to] = [last, output].map(|cells| cells.layout.dtype);
    let operation =
        operation(action, from, to).filter(|_| inputs.iter().all(|input| [1, count].contains(&input.layout.size())))?;
    let known = emitter.known(last).map(|cell| cell as i64);
    emitter.each_lane(count, |emitter, lane| {
        let operands: Vec<_> = inputs.iter().map(|input| emitter.read(input, lane)).collect();
        let result = emitter.compute(operation, &operands, from, to, known);
        emitter.write(output, lane, result);
    });
    Some(())
}

struct OnCells;

impl<T: InCell> Wrapper<T> for OnCells {
    type Wrapped = Function;

    fn of_one(f: impl Fn(T) -> T + Copy + Send + Sync + 'static) -> Function {
        Self::of_two(move |a, _| f(a))
    }

    fn of_two(f: impl Fn(T, T) -> T + Copy + Send + Sync + 'static) -> Function {
        Box::new(move |a, b| f(T::from_cell(a), T::from_cell(b)).to_cell())
    }

    fn of_three(_: impl Fn(T, T, T) -> T + Copy + Send + Sync + 'static) -> Function {
        unreachable!("a choice has an instruction of its own")
    }
}

impl Emitter<'_> {
    /// The last of the `operands` has the dtype `from`, and may be `known`.
    fn compute(
        &mut self,
        operation: Operation,
        operands: &[Value],
        from: DType,
        to: DType,
        known: Option<i64>,
    ) -> Value {
        let [a, b] = [operands[0], operands[operands.len() - 1]];
        match operation {
            Operation::Pointwise(Pointwise::Choose) => self.ins().select(a, operands[1], b),
            Operation::Pointwise(Pointwise::Cast(_)) => self.cast(a, from, to),
            Operation::Pointwise(Pointwise::Compare(compare)) => self.compare(compare, a, b, from),
            Operation::Pointwise(op) if from.is_float() => self.on_floats(op, a, b, from),
            Operation::Pointwise(op) if to.is_float() => {
                let [a, b] = [a, b].map(|value| self.cast(value, from, to));
                self.on_floats(op, a, b, to)
            }
            Operation::Pointwise(op) => {
                let result = self.on_integers(op, a, b, to, known);
                if to.width() < 8 && to != DType::Bool { self.exactly(result, to) } else { result }
            }
            Operation::Wrapping(op) => {
                let result = match op {
                    Binary::Add => self.ins().iadd(a, b),
                    Binary::Subtract => self.ins().isub(a, b),
                    _ => self.ins().imul(a, b),
                };
                self.cast(result, DType::Int64, to)
            }
            Operation::Bits(Bits::Xor) => self.ins().bxor(a, b),
            Operation::Bits(shift) => {
                let fits = self.ins().icmp_imm_u(IntCC::UnsignedLessThan, b, 8 * to.width() as i64);
                self.require(fits);
                let result = match shift {
                    Bits::Left => self.ins().ishl(a, b),
                    _ if to.is_signed() => self.ins().sshr(a, b),
                    _ => self.ins().ushr(a, b),
                };
                self.cast(result, DType::Int64, to)
            }
            Operation::Exactly => self.exactly(a, to),
            Operation::Settle => self.settle(a),
        }
    }

    /// A bool from the flag that a comparison gives.
    fn flag(&mut self, holds: Value) -> Value {
        self.ins().uextend(types::I64, holds)
    }

    pub fn compare(&mut self, compare: Compare, a: Value, b: Value, dtype: DType) -> Value {
        let (on_floats, on_integers) = match compare {
            Compare::Equal => (FloatCC::Equal, IntCC::Equal),
            Compare::NotEqual => (FloatCC::NotEqual, IntCC::NotEqual),
            Compare::Less => (FloatCC::LessThan, IntCC::SignedLessThan),
            Compare::LessEqual => (FloatCC::LessThanOrEqual, IntCC::SignedLessThanOrEqual),
            Compare::Greater => (FloatCC::GreaterThan, IntCC::SignedGreaterThan),
            Compare::GreaterEqual => (FloatCC::GreaterThanOrEqual, IntCC::SignedGreaterThanOrEqual),
        };
        let holds = match dtype {
            _ if dtype.is_float() => self.ins().fcmp(on_floats, a, b),
            DType::UInt64 => self.ins().icmp(on_integers.unsigned(), a, b),
            _ => self.ins().icmp(on_integers, a, b),
        };
        self.flag(holds)
    }

    fn on_floats(&mut self, op: Pointwise, a: Value, b: Value, dtype: DType) -> Value {
        match op {
            Pointwise::Binary(Binary::Add) => self.ins().fadd(a, b),
            Pointwise::Binary(Binary::Subtract) => self.ins().fsub(a, b),
            Pointwise::Binary(Binary::Multiply) | Pointwise::Unary(Unary::Square) => self.ins().fmul(a, b),
            Pointwise::Binary(Binary::Divide) => self.ins().fdiv(a, b),
            Pointwise::Binary(extreme @ (Binary::Maximum | Binary::Minimum)) => {
                let [less, more] = if extreme == Binary::Maximum { [b, a] } else { [a, b] };
                let is_first = self.ins().fcmp(FloatCC::LessThan, less, more);
                let unless_nan = self.ins().select(is_first, a, b);
                let is_nan = self.ins().fcmp(FloatCC::Unordered, a, a);
                self.ins().select(is_nan, a, unless_nan)
            }
            Pointwise::Unary(Unary::Negate) => self.ins().fneg(a),
            Pointwise::Unary(Unary::Abs) => self.ins().fabs(a),
            Pointwise::Unary(Unary::Sqrt) => self.ins().sqrt(a),
            Pointwise::Unary(Unary::Floor) => self.ins().floor(a),
            Pointwise::Unary(Unary::Ceil) => self.ins().ceil(a),
            Pointwise::Unary(Unary::Round) => self.ins().nearest(a),
            Pointwise::Unary(Unary::IsNan) => self.compare(Compare::NotEqual, a, a, dtype),
            Pointwise::Unary(test @ (Unary::IsInf | Unary::IsFinite)) => {
                let size = self.ins().fabs(a);
                let infinity = self.float_like(a, f64::INFINITY);
                self.compare(if test == Unary::IsInf { Compare::Equal } else { Compare::Less }, size, infinity, dtype)
            }
            _ => {
                let function = with_float!(dtype, T => op.on_floats::<T, OnCells>());
                self.call_function(function.expect("the rest are functions of floats"), [a, b])
            }
        }
    }

    /// In 64 bits, whatever the `dtype`.
    fn on_integers(&mut self, op: Pointwise, a: Value, b: Value, dtype: DType, known: Option<i64>) -> Value {
        let is_unsigned = dtype == DType::UInt64;
        let zero = self.int(0);
        let (result, overflows) = match op {
            Pointwise::Binary(Binary::Add) if is_unsigned => self.ins().uadd_overflow(a, b),
            Pointwise::Binary(Binary::Add) => self.ins().sadd_overflow(a, b),
            Pointwise::Binary(Binary::Subtract) if is_unsigned => self.ins().usub_overflow(a, b),
            Pointwise::Binary(Binary::Subtract) => self.ins().ssub_overflow(a, b),
            Pointwise::Binary(Binary::Multiply) | Pointwise::Unary(Unary::Square) => match is_unsigned {
                true => self.ins().umul_overflow(a, b),
                false => self.ins().smul_overflow(a, b),
            },
            Pointwise::Binary(Binary::Power) if known == Some(2) => self.ins().smul_overflow(a, a),
            Pointwise::Binary(Binary::Power) => {
                let power = |base: i64, exponent: i64| base.checked_pow(exponent.try_into().ok()?);
                let power = self.call_function(OnCells::of_two(move |a, b| power(a, b).unwrap_or(i64::MIN)), [a, b]);
                (power, self.ins().icmp_imm_s(IntCC::Equal, power, i64::MIN))
            }
            Pointwise::Unary(Unary::Negate) if is_unsigned => self.ins().usub_overflow(zero, a),
            Pointwise::Unary(Unary::Negate) => self.ins().ssub_overflow(zero, a),
            Pointwise::Unary(Unary::Abs) if !is_unsigned => {
                (self.ins().iabs(a), self.ins().icmp_imm_s(IntCC::Equal, a, i64::MIN))
            }
            _ => return self.never_overflowing(op, a, b, dtype, known),
        };
        self.refuse(overflows);
        result
    }

    fn never_overflowing(&mut self, op: Pointwise, a: Value, b: Value, dtype: DType, known: Option<i64>) -> Value {
        let is_unsigned = dtype == DType::UInt64;
        match op {
            Pointwise::Binary(op @ (Binary::FloorDivide | Binary::Modulo)) => {
                self.divide(a, b, is_unsigned, known)[usize::from(op == Binary::Modulo)]
            }
            Pointwise::Binary(Binary::Maximum) if is_unsigned => self.ins().umax(a, b),
            Pointwise::Binary(Binary::Maximum) => self.ins().smax(a, b),
            Pointwise::Binary(Binary::Minimum) if is_unsigned => self.ins().umin(a, b),
            Pointwise::Binary(Binary::Minimum) => self.ins().smin(a, b),
            Pointwise::Binary(Binary::And) => self.ins().band(a, b),
            Pointwise::Binary(Binary::Or) => self.ins().bor(a, b),
            Pointwise::Unary(Unary::Invert) if dtype.is_signed() => self.ins().bnot(a),
            Pointwise::Unary(Unary::Invert) if dtype == DType::Bool => self.ins().bxor_imm_u(a, 1),
            Pointwise::Unary(Unary::Invert) => self.ins().bxor_imm_u(a, *dtype.integer_range().end() as i64),
            Pointwise::Unary(Unary::Sign) => {
                let zero = self.int(0);
                let [above, below] = [Compare::Greater, Compare::Less].map(|side| self.compare(side, a, zero, dtype));
                self.ins().isub(above, below)
            }
            Pointwise::Unary(Unary::Abs | Unary::Floor | Unary::Ceil | Unary::Round) => a,
            _ => unreachable!("the rest give floats or bools"),
        }
    }

    /// The quotient rounded down, and the remainder.
    fn divide(&mut self, a: Value, b: Value, is_unsigned: bool, known: Option<i64>) -> [Value; 2] {
        if let Some(divisor) = known.filter(|&divisor| divisor > 0 && divisor.count_ones() == 1 && !is_unsigned) {
            return [self.ins().sshr_imm_u(a, i64::from(divisor.ilog2())), self.ins().band_imm_u(a, divisor - 1)];
        }
        self.require(b);
        let [plain, signed, joint] = [(); 3].map(|()| self.builder.create_block());
        let results = [(); 2].map(|()| self.builder.append_block_param(joint, types::I64));
        // Operands are seldom negative, and then need no rounding.
        let signs = if is_unsigned { self.int(0) } else { self.ins().bor(a, b) };
        let has_sign = self.ins().icmp_imm_s(IntCC::SignedLessThan, signs, 0);
        self.ins().brif(has_sign, signed, &[], plain, &[]);

        self.builder.switch_to_block(plain);
        let quotient = self.ins().udiv(a, b);
        let remainder = self.remainder(a, b, quotient);
        self.ins().jump(joint, &[quotient.into(), remainder.into()]);

        self.builder.switch_to_block(signed);
        let may_overflow = self.ins().icmp_imm_s(IntCC::Equal, a, i64::MIN);
        self.refuse(may_overflow);
        let truncated = self.ins().sdiv(a, b);
        let left = self.remainder(a, b, truncated);
        let signs = self.ins().bxor(left, b);
        let step = self.ins().sshr_imm_u(signs, 63);
        let step = self.ins().select(left, step, left);
        let quotient = self.ins().iadd(truncated, step);
        let remainder = self.remainder(a, b, quotient);
        self.ins().jump(joint, &[quotient.into(), remainder.into()]);

        self.builder.switch_to_block(joint);
        results
    }

    fn remainder(&mut self, a: Value, b: Value, quotient: Value) -> Value {
        let whole = self.ins().imul(quotient, b);
        self.ins().isub(a, whole)
    }

    /// As [`crate::tensor::Dense::cast`].
    fn cast(&mut self, value: Value, from: DType, to: DType) -> Value {
        match (from.is_float(), to) {
            _ if from == to => value,
            (is_float, DType::Bool) => {
                let zero = if is_float { self.float_like(value, 0.0) } else { self.int(0) };
                self.compare(Compare::NotEqual, value, zero, from)
            }
            (true, DType::Float64) => self.ins().fpromote(types::F64, value),
            (true, DType::Float32) => self.ins().fdemote(types::F32, value),
            (true, DType::UInt64) => self.ins().fcvt_to_uint_sat(types::I64, value),
            (true, _) => {
                let whole = self.ins().fcvt_to_sint_sat(types::I64, value);
                let [least, most] =
                    [to.integer_range().start(), to.integer_range().end()].map(|&end| self.int(end as i64));
                let whole = self.ins().smax(whole, least);
                self.ins().smin(whole, most)
            }
            (false, _) if to.is_float() && from == DType::UInt64 => self.ins().fcvt_from_uint(type_of(to), value),
            (false, _) if to.is_float() => self.ins().fcvt_from_sint(type_of(to), value),
            (false, _) => {
                let low_bits = self.narrowed(value, to);
                self.widened(low_bits, to)
            }
        }
    }

    /// An int64 in another dtype of numbers. It declines any that might change.
    fn exactly(&mut self, value: Value, to: DType) -> Value {
        let range =
            if to.is_float() { -(1 << to.mantissa_digits())..=1 << to.mantissa_digits() } else { to.integer_range() };
        let [least, most] = [range.start(), range.end()].map(|&end| end.min(i64::MAX.into()) as i64);
        let above_least = self.ins().iadd_imm_s(value, least.wrapping_neg());
        let fits = self.ins().icmp_imm_s(IntCC::UnsignedLessThanOrEqual, above_least, most.wrapping_sub(least));
        self.require(fits);
        if to.is_float() { self.cast(value, DType::Int64, to) } else { value }
    }

    /// The walker may keep a float with a large whole part in float64, so that is left to it.
    fn settle(&mut self, value: Value) -> Value {
        let narrow = self.cast(value, DType::Float64, DType::Float32);
        let back = self.cast(narrow, DType::Float32, DType::Float64);
        let size = self.ins().fabs(value);
        let limit = self.float_like(value, f64::from(1u32 << f32::MANTISSA_DIGITS));
        let is_large = self.compare(Compare::GreaterEqual, size, limit, DType::Float64);
        let is_changed = self.compare(Compare::NotEqual, back, value, DType::Float64);
        let is_doubtful = self.ins().band(is_large, is_changed);
        self.refuse(is_doubtful);
        narrow
    }
}
