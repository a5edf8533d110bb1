//! Operations on times: conversions between their dtypes, calendar fields, and text.

mod calendar;
mod text;

pub use calendar::{CalendarField, InCalendar, Truncate, WithZone, require_date_or_timestamp};
pub use text::{Format, Parse, ParseIso, times_as_text, times_from_text};

use crate::error::{Result, fault};
use crate::tensor::time::{NANOS_PER_SECOND, SECONDS_PER_DAY, rescale};
use crate::tensor::{Clock, DType, Data, Dense, Dtypes, Handling, Tensor};

/// That of every operation here.
const EACH_TIME: Handling = Handling::per_value(Data::FIRST).taking(Dtypes::Own);

/// What `change` makes of the count of each time that isn't missing, as `dtype`, which is stored as int64.
#[inline]
fn each_count(times: &Dense, dtype: DType, mut change: impl FnMut(i64) -> Result<i64>) -> Result<Dense> {
    let mut counts = Vec::with_capacity(times.size());
    for (at, &count) in times.values::<i64>().iter().enumerate() {
        counts.push(if times.is_missing(at) { 0 } else { change(count)? });
    }
    Ok(Dense::new(times.shape(), counts).retyped(dtype).with_levels_of(times))
}

/// One time, for a message.
fn shown(count: i64, dtype: DType) -> String {
    Tensor::from(Dense::scalar(count).retyped(dtype)).inline()
}

impl Dense {
    /// Refuses a date or a timestamp that has no day in the calendar, and so no text. Other dtypes pass.
    pub fn require_calendar(&self) -> Result<()> {
        if !matches!(self.dtype(), DType::Date | DType::Timestamp(..)) {
            return Ok(());
        }
        let present = self.present();
        let extremes = [present.values::<i64>().iter().min(), present.values().iter().max()];
        extremes
            .into_iter()
            .flatten()
            .try_for_each(|&count| calendar::wall(Clock::of(self.dtype()), count, self.dtype()).map(drop))
    }
}

/// Times in another unit or zone, or the dates or the times of day that their clocks show. A coarser unit rounds down.
pub fn cast_times(times: &Dense, to: DType) -> Result<Dense> {
    let from = times.dtype();
    let clock = Clock::of(from);
    let [from_tick, to_tick] = [from, to].map(|dtype| dtype.tick().expect("a time dtype"));
    match (from, to) {
        (DType::Timestamp(..), DType::Date) => {
            each_count(times, to, |count| Ok(clock.wall_seconds(count).0.div_euclid(SECONDS_PER_DAY)))
        }
        (DType::Timestamp(..), DType::TimeOfDay(_)) => each_count(times, to, |count| {
            let (seconds, nanos) = clock.wall_seconds(count);
            Ok((seconds.rem_euclid(SECONDS_PER_DAY) * NANOS_PER_SECOND + i64::from(nanos)) / to_tick)
        }),
        _ if from_tick == to_tick => Ok(times.clone().retyped(to)),
        _ => each_count(times, to, |count| {
            rescale(count, from_tick, to_tick).ok_or_else(|| {
                fault!("{} is out of the range of {to}", shown(count, from); "`cast` all the times to a coarser unit")
            })
        }),
    }
}
