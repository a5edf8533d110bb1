//! Finds integer results that don't fit their dtype, while the kernels wrap and stay vectorised.
//!
//! The least and greatest inputs nearly always prove that every result fits. If they don't, the operation runs again on
//! floats: a result that wrapped is then off by a multiple of the dtype's whole range.

use super::number::with_integer;
use super::ops::binary::Binary;
use super::ops::simd::widest;
use super::ops::unary::Unary;
use super::{Column, DType, Dense, Job, Tensor};
use crate::error::{Culprit, Result, fault};

/// How an operation computes its results from the numbers in its inputs.
#[derive(Clone, Copy)]
pub enum Arithmetic {
    Pairs(Binary),
    Each(Unary),
    /// Of values of this input, if it is given.
    Sums(usize),
    Products,
    /// Of products of a value of each of the first two inputs.
    SumsOfProducts,
}

/// The least and the greatest that some integers may be.
type Bounds = [i128; 2];

const UNBOUNDED: Bounds = [i128::MIN, i128::MAX];

pub(super) fn bounds(values: &Dense) -> Bounds {
    with_integer!(values.dtype(), T => widest(
        #[inline(always)]
        || {
            let (mut least, mut greatest) = (T::MAX, T::MIN);
            for &value in values.values::<T>() {
                (least, greatest) = (least.min(value), greatest.max(value));
            }
            [least.min(greatest).into(), greatest.into()]
        }
    ))
}

fn products([a, b]: Bounds, [c, d]: Bounds) -> Bounds {
    let mut corners = [(a, c), (a, d), (b, c), (b, d)].map(|(x, y)| x.saturating_mul(y));
    corners.sort_unstable();
    [corners[0], corners[3]]
}

impl Arithmetic {
    fn numbers(self) -> std::ops::Range<usize> {
        match self {
            Arithmetic::Pairs(_) | Arithmetic::SumsOfProducts => 0..2,
            Arithmetic::Each(_) | Arithmetic::Products => 0..1,
            Arithmetic::Sums(input) => input..input + 1,
        }
    }

    /// Bounds on the results, each of which has at most `terms` terms. None if they can't overflow anyway.
    fn reach(self, of: impl Fn(usize) -> Bounds, terms: usize) -> Option<Bounds> {
        let is_trivial = |[least, greatest]: Bounds| least >= 0 && greatest <= 1;
        Some(match self {
            Arithmetic::Pairs(op @ (Binary::Add | Binary::Subtract)) => match (of(0), of(1)) {
                ([a, b], [c, d]) if op == Binary::Add => [a + c, b + d],
                ([a, b], [c, d]) => [a - d, b - c],
            },
            Arithmetic::Pairs(Binary::Multiply) => products(of(0), of(1)),
            Arithmetic::Pairs(Binary::FloorDivide) if of(1)[0] < 0 => products(of(0), [-1, 1]),
            Arithmetic::Pairs(Binary::Power) => {
                let (base, exponent) = (products(of(0), [-1, 1])[1], u32::try_from(of(1)[1]).unwrap_or(u32::MAX));
                [0, base.saturating_pow(exponent)]
            }
            Arithmetic::Each(Unary::Negate) => products(of(0), [-1, -1]),
            Arithmetic::Each(Unary::Abs) => [0, products(of(0), [-1, 1])[1]],
            Arithmetic::Each(Unary::Square) => products(of(0), of(0)),
            Arithmetic::Pairs(_) | Arithmetic::Each(_) => return None,
            Arithmetic::Sums(input) => products(of(input), [0, terms as i128]),
            Arithmetic::SumsOfProducts => products(products(of(0), of(1)), [0, terms as i128]),
            Arithmetic::Products if is_trivial(of(0)) => return None,
            Arithmetic::Products => UNBOUNDED,
        })
    }

    fn may_overflow(self, dtype: DType, values: impl Fn(usize) -> Option<Dense>, terms: usize) -> bool {
        let is_counted = |input| values(input).is_some_and(|values| values.dtype().is_integer() && values.size() > 0);
        if !dtype.is_integer() || !self.numbers().all(is_counted) {
            return false;
        }
        let reach = self.reach(|input| values(input).map_or(UNBOUNDED, |values| bounds(&values)), terms);
        reach.is_some_and(|reach| !reach.iter().all(|end| dtype.integer_range().contains(end)))
    }

    /// Whether it is sure that no row of these columns overflows `dtype`.
    pub(super) fn fits_all_rows(self, inputs: &[Column], dtype: DType) -> bool {
        let (values, terms) = match inputs.get(self.numbers().start) {
            None => return true,
            Some(_) if !dtype.is_integer() || self.numbers().len() > 1 => return !dtype.is_integer(),
            Some(Column::Jagged(rows)) => {
                let values = rows.values().flat_values().clone();
                let row_size = rows.values().as_dense().map_or(values.size(), Dense::row_size);
                (values, rows.lengths().max().unwrap_or(0) * row_size)
            }
            Some(column @ Column::Sparse(rows)) => {
                let values = rows.stack(0..column.rows()).values().clone();
                (values.clone(), values.size())
            }
            Some(_) => return false,
        };
        !self.may_overflow(dtype, |_| Some(values.clone()), terms)
    }

    /// What `kernel` gives for `job`, unless a result has wrapped.
    pub(super) fn checked(self, job: &Job, kernel: impl Fn(&Job) -> Result<Tensor>) -> Result<Tensor> {
        let (result, dtype) = (kernel(job)?, job.out.dtype);
        let values = |input: usize| job.inputs.get(input).map(|tensor| tensor.flat_values().clone());
        let terms = match job.inputs.get(self.numbers().start) {
            Some(Tensor::Dense(dense)) if job.lead_of(self.numbers().start) == 1 => dense.row_size(),
            first => first.map_or(0, |tensor| tensor.flat_values().size()),
        };
        if !self.may_overflow(dtype, values, terms) {
            return Ok(result);
        }
        let mut floats = job.inputs.to_vec();
        for input in &mut floats[self.numbers()] {
            *input = input.with_flat_values(input.flat_values().cast(DType::Float64));
        }
        let rough = kernel(&Job { inputs: &floats, out: &job.out.with_dtype(DType::Float64), ..*job })?;
        let [rough, given] = [&rough, &result].map(|tensor| tensor.flat_values().cast(DType::Float64));
        let margin = 2f64.powi(8 * dtype.width() as i32 - 2);
        let mut pairs = rough.values::<f64>().iter().zip(given.values::<f64>());
        let Some((meant, _)) = pairs.find(|&(rough, given)| (rough - given).abs() > margin) else { return Ok(result) };
        let meant = if meant.abs() < 1e15 { format!("{meant}") } else { format!("about {meant:.3e}") };
        let wider = if dtype.width() == 8 { "float64" } else { "int64" };
        let wrapping = match self {
            Arithmetic::Pairs(Binary::Add) => "; `wrapping_add` wraps on purpose",
            Arithmetic::Pairs(Binary::Subtract) => "; `wrapping_subtract` wraps on purpose",
            Arithmetic::Pairs(Binary::Multiply) => "; `wrapping_multiply` wraps on purpose",
            _ => "",
        };
        Err(fault!(
            "integer overflow: the result, {meant}, doesn't fit {dtype}";
            "cast first, as in `cast(x, {wider})`{wrapping}"
        )
        .blaming(Culprit::Script))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::tensor::MultiOp;

    #[test]
    fn bytes_overflow_just_where_checked_arithmetic_does() {
        let samples = || (i8::MIN..=i8::MAX).filter(|number| number.unsigned_abs() % 16 < 2 || *number == i8::MAX);
        let run = |op: Binary, a, b| op.apply(&[a, b]).ok().map(|result| result[0].flat_values().ints()[0]);
        for (a, b) in samples().flat_map(|a| samples().map(move |b| (a, b))) {
            let signed = |op| run(op, Dense::scalar(a).into(), Dense::scalar(b).into());
            assert_eq!(signed(Binary::Add), a.checked_add(b).map(i64::from));
            assert_eq!(signed(Binary::Multiply), a.checked_mul(b).map(i64::from));
            assert_eq!(signed(Binary::FloorDivide).is_some(), a.checked_div(b).is_some());
            assert_eq!(signed(Binary::Power), b.try_into().ok().and_then(|b| a.checked_pow(b)).map(i64::from));
            let (a, b) = (a as u8, b as u8);
            let difference = run(Binary::Subtract, Dense::scalar(a).into(), Dense::scalar(b).into());
            assert_eq!(difference, a.checked_sub(b).map(i64::from));
        }
    }

    #[test]
    fn extremes_that_never_meet_are_no_overflow() {
        let [a, b] = [[i64::MAX, 0], [0, i64::MAX]].map(|side| Tensor::from(Dense::vector(side.to_vec())));
        assert!(Binary::Add.apply(&[a.clone(), b]).is_ok());
        assert!(Binary::Add.apply(&[a, Dense::scalar(1i64).into()]).is_err());
    }
}
