//! What the calendar and the wall clock say of a time.

use jiff::civil::{Date, DateTime};
use jiff::tz::Disambiguation;

use super::{EACH_TIME, each_count, shown};
use crate::error::{Result, bail, ensure, fault};
use crate::tensor::time::{EPOCH, NANOS_PER_DAY, NANOS_PER_SECOND, SECONDS_PER_DAY, days_of};
use crate::tensor::{Batching, Clock, DType, Handling, Job, Op, Operand, Tensor, TensorSpec, TimeUnit, Zone};

pub(super) fn wall(clock: Clock, count: i64, dtype: DType) -> Result<DateTime> {
    clock.wall(count).ok_or_else(|| {
        fault!(
            "the time {} is outside the years -9999 to 9999", shown(count, dtype);
            "check the unit that it was made with"
        )
    })
}

/// The same times, which must have days in the calendar. Those made with too large a unit seldom do.
pub struct InCalendar;

impl Op for InCalendar {
    fn spec(&self, inputs: &[Operand]) -> Result<TensorSpec> {
        require_moments(&inputs[0]).map(|()| inputs[0].spec.clone())
    }

    fn run(&self, job: &Job) -> Result<Tensor> {
        job.dense(0).require_calendar().map(|()| job.inputs[0].clone())
    }

    fn batching(&self, _: &[bool]) -> Batching {
        Batching::EachValue
    }

    fn handling(&self) -> Handling {
        EACH_TIME
    }
}

fn require_moments(input: &Operand) -> Result<()> {
    input.refuse_sparse()?;
    require_date_or_timestamp(&input.spec)
}

pub fn require_date_or_timestamp(spec: &TensorSpec) -> Result<()> {
    ensure!(
        matches!(spec.dtype, DType::Date | DType::Timestamp(..)), "expected a timestamp or a date, found {spec}";
        "make one with `time.parse` or `time.from_unix`"
    );
    Ok(())
}

/// A number that a time has, such as `t.hour`, in its own zone.
#[derive(Clone, Copy, PartialEq)]
pub enum CalendarField {
    Year,
    Quarter,
    Month,
    /// That of ISO 8601.
    Week,
    Day,
    DayOfYear,
    /// From 0 for Monday, as in Python and pandas.
    Weekday,
    Hour,
    Minute,
    Second,
    Microsecond,
    Nanosecond,
}

use CalendarField::*;

impl CalendarField {
    pub const NAMED: [(&str, CalendarField); 12] = [
        ("year", Year),
        ("quarter", Quarter),
        ("month", Month),
        ("week", Week),
        ("day", Day),
        ("day_of_year", DayOfYear),
        ("weekday", Weekday),
        ("hour", Hour),
        ("minute", Minute),
        ("second", Second),
        ("microsecond", Microsecond),
        ("nanosecond", Nanosecond),
    ];

    pub fn belongs_to(self, dtype: DType) -> bool {
        let is_of_clock = matches!(self, Hour | Minute | Second | Microsecond | Nanosecond);
        match dtype {
            DType::Timestamp(..) => true,
            DType::Date => !is_of_clock,
            DType::TimeOfDay(_) => is_of_clock,
            _ => false,
        }
    }
}

/// Its input must be of a dtype that it belongs to.
impl Op for CalendarField {
    fn spec(&self, inputs: &[Operand]) -> Result<TensorSpec> {
        Ok(inputs[0].with_dtype(DType::Int64))
    }

    fn run(&self, job: &Job) -> Result<Tensor> {
        let times = job.dense(0);
        let clock = Clock::of(times.dtype());
        let second_of_day = |count| clock.wall_seconds(count).0.rem_euclid(SECONDS_PER_DAY);
        let date = |count| wall(clock, count, times.dtype()).map(DateTime::date);
        let field = |count| {
            Ok(match self {
                Year => date(count)?.year().into(),
                Quarter => i64::from(date(count)?.month() + 2) / 3,
                Month => date(count)?.month().into(),
                Week => date(count)?.iso_week_date().week().into(),
                Day => date(count)?.day().into(),
                DayOfYear => date(count)?.day_of_year().into(),
                Weekday => date(count)?.weekday().to_monday_zero_offset().into(),
                Hour => second_of_day(count) / 3600,
                Minute => second_of_day(count) / 60 % 60,
                Second => second_of_day(count) % 60,
                Microsecond => i64::from(clock.split(count).1) / 1000,
                Nanosecond => clock.split(count).1.into(),
            })
        };
        Ok(each_count(times, DType::Int64, field)?.into())
    }

    fn batching(&self, _: &[bool]) -> Batching {
        Batching::EachValue
    }

    fn handling(&self) -> Handling {
        EACH_TIME
    }

    fn settings(&self) -> Option<u64> {
        Some(*self as u64)
    }
}

/// The times at which the clocks of a zone, or of none, show what the input's own clocks do.
pub struct WithZone {
    pub zone: Option<Zone>,
    pub choice: Disambiguation,
}

impl Op for WithZone {
    fn spec(&self, inputs: &[Operand]) -> Result<TensorSpec> {
        require_moments(&inputs[0])?;
        Ok(inputs[0].with_dtype(DType::Timestamp(inputs[0].dtype.unit().unwrap_or(TimeUnit::Microsecond), self.zone)))
    }

    fn run(&self, job: &Job) -> Result<Tensor> {
        let times = job.dense(0);
        let [own, other] = [times.dtype(), job.out.dtype].map(Clock::of);
        let moved = |count| {
            other.count_of(wall(own, count, times.dtype())?, None, self.choice).map_err(|problem| {
                fault!(
                    "cannot give {} a zone: {problem}", shown(count, times.dtype());
                    "choose with `ambiguous=\"earlier\"` or `ambiguous=\"later\"`"
                )
            })
        };
        Ok(each_count(times, job.out.dtype, moved)?.into())
    }

    fn batching(&self, _: &[bool]) -> Batching {
        Batching::EachValue
    }

    fn handling(&self) -> Handling {
        EACH_TIME
    }
}

/// The start of the period that each time lies in, by the clocks of its zone.
#[derive(Clone, Copy)]
pub enum Truncate {
    /// Periods of so many months, from January.
    Months(i8),
    /// Periods of so many nanoseconds, from the start of 1970, or for whole weeks from its first Monday.
    Every(i128),
}

impl Truncate {
    /// The start of the period of `wall`, as nanoseconds since 1970 on the same clock.
    fn start(self, wall: DateTime) -> i128 {
        let midnight = |date: Date| i128::from(days_of(date)) * i128::from(NANOS_PER_DAY);
        match self {
            Truncate::Months(months) => {
                midnight(Date::constant(wall.year(), wall.month() - (wall.month() - 1) % months, 1))
            }
            Truncate::Every(period) => {
                let day = i128::from(NANOS_PER_DAY);
                let origin = if period % (7 * day) == 0 { 4 * day } else { 0 };
                (wall.duration_since(EPOCH).as_nanos() - origin).div_euclid(period) * period + origin
            }
        }
    }
}

impl Op for Truncate {
    fn spec(&self, inputs: &[Operand]) -> Result<TensorSpec> {
        require_moments(&inputs[0])?;
        let tick = i128::from(inputs[0].dtype.tick().unwrap_or(1));
        if matches!(*self, Truncate::Every(period) if period % tick != 0) {
            bail!(
                "the period is no whole number of the counts of {}", inputs[0].dtype;
                "use a longer one, or `cast` to a finer timestamp"
            );
        }
        Ok(inputs[0].spec.clone())
    }

    fn run(&self, job: &Job) -> Result<Tensor> {
        let times = job.dense(0);
        let (clock, dtype) = (Clock::of(times.dtype()), times.dtype());
        let truncated = |count| {
            let start = self.start(wall(clock, count, dtype)?);
            let offset = clock.offset_at(clock.split(count).0);
            let instant = start - i128::from(offset.seconds()) * i128::from(NANOS_PER_SECOND);
            let same_offset = clock
                .count_of_nanos(instant)
                .map_err(|problem| fault!("cannot truncate {}: {problem}", shown(count, dtype)))?;
            if clock.offset_at(clock.split(same_offset).0) == offset {
                return Ok(same_offset);
            }
            // The clocks have changed since the period began. If they skipped its start, it began when they did.
            let start = EPOCH.saturating_add(jiff::SignedDuration::from_nanos_i128(start));
            Ok(clock.count_of(start, None, Disambiguation::Later).unwrap_or(same_offset))
        };
        Ok(each_count(times, dtype, truncated)?.into())
    }

    fn batching(&self, _: &[bool]) -> Batching {
        Batching::EachValue
    }

    fn handling(&self) -> Handling {
        EACH_TIME
    }
}
