//! Arithmetic on times, as arithmetic on their counts. So it has the same checks for overflow.

use super::{Machine, Term};
use crate::error::{Result, bail};
use crate::tensor::ops::binary::Binary;
use crate::tensor::ops::cast::Convert;
use crate::tensor::ops::missing::NanAsMissing;
use crate::tensor::ops::unary::Unary;
use crate::tensor::{DType, TimeUnit};

impl Machine {
    /// The same stored values as another dtype that is stored alike.
    pub fn retyped(&mut self, term: &Term, dtype: DType) -> Result<Term> {
        if term.dtype() == dtype {
            Ok(term.clone())
        } else {
            self.apply(Convert::Retype(dtype), std::slice::from_ref(term))
        }
    }

    /// The int64 counts of times, once they are `dtype`.
    pub fn counts_in(&mut self, term: &Term, dtype: DType) -> Result<Term> {
        let times = self.promote(term, dtype)?;
        self.retyped(&times, DType::Int64)
    }

    /// Times of `dtype` from their counts. Floats are rounded, and NaN is missing.
    pub fn of_counts(&mut self, counts: &Term, dtype: DType) -> Result<Term> {
        let mut counts = counts.clone();
        if counts.dtype().is_float() {
            counts = self.apply(NanAsMissing, &[counts])?;
            counts = self.apply(Unary::Round, &[counts])?;
            counts = self.apply(Convert::Settle(DType::Int64), &[counts])?;
        }
        self.retyped(&counts, dtype)
    }

    /// `op` of two terms, of which at least one holds times.
    pub(super) fn time_arithmetic(&mut self, op: Binary, [left, right]: [Term; 2]) -> Result<Term> {
        use Binary::{Add, Divide, FloorDivide, Modulo, Multiply, Subtract};
        use DType::{Date, Duration, TimeOfDay, Timestamp};
        let a = left.dtype();
        let b = right.dtype();
        let unit = a.unit().max(b.unit()).unwrap_or(TimeUnit::Microsecond);
        let span = Duration(unit);
        let instant = |dtype: DType| Timestamp(unit, dtype.zone());
        // The dtypes in which the two sides are counted, and that of the result if it is a time.
        let (sides, result) = match (op, a, b) {
            (Add | Multiply, _, Date | Timestamp(..)) | (Multiply, _, Duration(_))
                if a.is_number() || matches!((a, b), (Duration(_), Date | Timestamp(..))) =>
            {
                return self.time_arithmetic(op, [right, left]);
            }
            (Add | Subtract, Date | Timestamp(..), Duration(_)) => ([instant(a), span], Some(instant(a))),
            (Add | Subtract | Modulo, Duration(_), Duration(_)) => ([span; 2], Some(span)),
            (Divide | FloorDivide, Duration(_), Duration(_)) => ([span; 2], None),
            (Multiply | Divide | FloorDivide, Duration(_), _) if b.is_number() => {
                return self.scaled(op, &left, &right);
            }
            (Subtract, Date | Timestamp(..) | DType::String, Date | Timestamp(..) | DType::String) => {
                let (both, _) = Term::common_dtype(&[left.clone(), right.clone()])?;
                ([instant(both); 2], Some(span))
            }
            (Subtract, TimeOfDay(_), TimeOfDay(_)) => ([TimeOfDay(unit); 2], Some(span)),
            _ => {
                if a.is_number() || b.is_number() {
                    a.promote(b)?;
                }
                bail!(
                    "cannot apply `{}` to {a} and {b}", op.name();
                    "subtract two times to get a duration, or add a duration such as `time.days(1)`"
                )
            }
        };
        let counts = [self.counts_in(&left, sides[0])?, self.counts_in(&right, sides[1])?];
        let computed = self.apply(op, &counts)?;
        result.map_or(Ok(computed.clone()), |dtype| self.retyped(&computed, dtype))
    }

    /// Durations multiplied or divided by numbers. A fraction is kept to the microsecond at least.
    fn scaled(&mut self, op: Binary, durations: &Term, numbers: &Term) -> Result<Term> {
        let is_whole = numbers.dtype().is_integer() && op != Binary::Divide;
        let dtype = if is_whole {
            durations.dtype()
        } else {
            durations.dtype().promote(DType::Duration(TimeUnit::Microsecond))?
        };
        let counts = self.counts_in(durations, dtype)?;
        let wide = if is_whole { DType::Int64 } else { DType::Float64 };
        let sides = [self.convert(&counts, wide)?, self.convert(numbers, wide)?];
        let product = self.apply(op, &sides)?;
        self.of_counts(&product, dtype)
    }

    /// `op` of each number, which for a duration is that of its count.
    pub fn signed(&mut self, op: Unary, term: &Term) -> Result<Term> {
        let DType::Duration(_) = term.dtype() else { return self.apply(op, std::slice::from_ref(term)) };
        let counts = self.retyped(term, DType::Int64)?;
        let counts = self.apply(op, &[counts])?;
        self.retyped(&counts, term.dtype())
    }
}
