//! Times and numbers as exact points on one line: what `split_by_time`, an as-of `join` and rolling windows compare.

use super::{DType, Dense, TimeUnit};
use crate::error::{Result, ensure};

/// A time in nanoseconds, or a number in steps of 2^-60. That holds every integer, and every float from 1/256 to 2^66.
pub type Instant = i128;

const FRACTION_BITS: u32 = 60;

impl Dense {
    /// None for a value that is missing, NaN or infinite. The dtype must pass [`require_ordered`].
    pub fn instants(&self) -> Vec<Option<Instant>> {
        let one = (1u64 << FRACTION_BITS) as f64;
        let of_float = |&number: &f64| number.is_finite().then_some((number * one) as Instant);
        let of_integer = |number: Instant| Some(number << FRACTION_BITS);
        let mut instants: Vec<_> = match (self.dtype(), self.dtype().tick()) {
            (_, Some(tick)) => {
                self.values::<i64>().iter().map(|&count| Some(Instant::from(count) * Instant::from(tick))).collect()
            }
            (DType::UInt64, _) => self.values::<u64>().iter().map(|&number| of_integer(number.into())).collect(),
            (dtype, _) if dtype.is_float() => self.cast(DType::Float64).values().iter().map(of_float).collect(),
            _ => self.ints().iter().map(|&number| of_integer(number.into())).collect(),
        };
        let levels = self.levels().unwrap_or_default();
        instants.iter_mut().zip(levels).filter(|(_, level)| **level != 0).for_each(|(instant, _)| *instant = None);
        instants
    }

    /// The values in a dtype that compares with `times`. Text is read as such times.
    pub fn comparable_with(&self, times: DType) -> Result<Dense> {
        if self.dtype() == DType::String && times.is_time() {
            return self.promoted(times);
        }
        if !self.dtype().is_number() || !times.is_number() {
            times.promote(self.dtype())?;
        }
        Ok(self.clone())
    }

    /// A scalar as a distance between two `times`: a number for numbers, and otherwise a duration or its text.
    pub fn distance_between(&self, times: DType) -> Result<Instant> {
        ensure!(self.rank() == 0, "expected one length of time, found {}", self.spec(); "pass a scalar");
        let distance =
            self.comparable_with(if times.is_time() { DType::Duration(TimeUnit::Microsecond) } else { times })?;
        let distance = distance.instants()[0].unwrap_or(-1);
        ensure!(distance >= 0, "a length of time can't be {}", self.literal(0); "use a finite one of at least zero");
        Ok(distance)
    }
}

/// Refuses a dtype that has no [`Instant`]s.
pub fn require_ordered(dtype: DType) -> Result<()> {
    ensure!(
        dtype.is_number() || dtype.is_time(), "expected times or numbers, found {dtype}";
        "read text with `time.parse`"
    );
    Ok(())
}
