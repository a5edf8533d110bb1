//! How times are counted, and how a count maps to the calendar and to ISO 8601 text.
//!
//! Every time is an int64. A date counts days since 1970. A timestamp counts its unit since 1970: in UTC if it has a
//! zone, and on the wall clock if not. A time of day counts from midnight.

use std::io::Write;

use jiff::civil::{Date, DateTime, Time};
use jiff::fmt::temporal::{DateTimeParser, Pieces, SpanParser};
use jiff::tz::{AmbiguousOffset, Disambiguation, Offset, TimeZone};
use jiff::{SignedDuration, SpanRelativeTo, Timestamp};

use super::{DType, Zone};

pub const NANOS_PER_SECOND: i64 = 1_000_000_000;
pub const SECONDS_PER_DAY: i64 = 86_400;
pub const NANOS_PER_DAY: i64 = SECONDS_PER_DAY * NANOS_PER_SECOND;

pub const EPOCH: DateTime = DateTime::constant(1970, 1, 1, 0, 0, 0, 0);

/// From the coarsest to the finest.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum TimeUnit {
    Second,
    Millisecond,
    Microsecond,
    Nanosecond,
}

impl TimeUnit {
    pub const NAMED: [(&str, TimeUnit); 4] = [
        ("s", TimeUnit::Second),
        ("ms", TimeUnit::Millisecond),
        ("us", TimeUnit::Microsecond),
        ("ns", TimeUnit::Nanosecond),
    ];

    pub fn name(self) -> &'static str {
        TimeUnit::NAMED[self as usize].0
    }

    pub fn from_name(name: &str) -> Option<TimeUnit> {
        TimeUnit::NAMED.into_iter().find(|(own, _)| *own == name).map(|(_, unit)| unit)
    }

    pub fn nanos(self) -> i64 {
        NANOS_PER_SECOND / 1000i64.pow(self as u32)
    }
}

/// A count of `from` nanoseconds as one of `to` nanoseconds, rounded down. None if that is past int64.
#[inline]
pub fn rescale(count: i64, from: i64, to: i64) -> Option<i64> {
    if from >= to { count.checked_mul(from / to) } else { Some(count.div_euclid(to / from)) }
}

/// Why a text or a reading of the clock is no time of some dtype. It completes "cannot read ... as ...: ".
pub type Problem = String;

/// Converts between the counts of one time dtype and the calendar.
#[derive(Clone, Copy)]
pub struct Clock {
    dtype: DType,
    /// The nanoseconds in one count.
    tick: i64,
    zone: Option<&'static TimeZone>,
}

impl Clock {
    pub fn of(dtype: DType) -> Clock {
        Clock { dtype, tick: dtype.tick().expect("a time dtype"), zone: dtype.zone().map(Zone::rules) }
    }

    /// The whole seconds in `count`, rounded down, and the nanoseconds after them.
    #[inline]
    pub fn split(self, count: i64) -> (i64, i32) {
        if self.tick >= NANOS_PER_SECOND {
            return (count.saturating_mul(self.tick / NANOS_PER_SECOND), 0);
        }
        let per_second = NANOS_PER_SECOND / self.tick;
        (count.div_euclid(per_second), (count.rem_euclid(per_second) * self.tick) as i32)
    }

    /// How far the wall clock is ahead of UTC, so many seconds after 1970.
    #[inline]
    pub fn offset_at(self, seconds: i64) -> Offset {
        let Some(zone) = self.zone else { return Offset::UTC };
        let nearest = if seconds < 0 { Timestamp::MIN } else { Timestamp::MAX };
        zone.to_offset(Timestamp::from_second(seconds).unwrap_or(nearest))
    }

    /// Like [`Self::split`], on the wall clock.
    #[inline]
    pub fn wall_seconds(self, count: i64) -> (i64, i32) {
        let (seconds, nanos) = self.split(count);
        (seconds.saturating_add(self.offset_at(seconds).seconds().into()), nanos)
    }

    /// What the wall clock shows. None outside the years -9999 to 9999.
    #[inline]
    pub fn wall(self, count: i64) -> Option<DateTime> {
        let (seconds, nanos) = self.wall_seconds(count);
        EPOCH.checked_add(SignedDuration::new(seconds, nanos)).ok()
    }

    /// The count of so many nanoseconds, which must lose nothing.
    #[inline]
    pub fn count_of_nanos(self, nanos: i128) -> Result<i64, Problem> {
        let tick = i128::from(self.tick);
        match (nanos % tick, i64::try_from(nanos / tick)) {
            (0, Ok(count)) => Ok(count),
            (0, Err(_)) => Err(format!("it is out of the range of {}", self.dtype)),
            _ if self.dtype == DType::Date => Err("it has a time of day".into()),
            _ => Err(format!("it is finer than the unit of {}", self.dtype)),
        }
    }

    /// The count at which a clock shows `wall`. That clock is ahead of UTC by `offset`, or else is in our own zone.
    #[inline]
    pub fn count_of(self, wall: DateTime, offset: Option<Offset>, choice: Disambiguation) -> Result<i64, Problem> {
        let offset = match (offset, self.zone) {
            (Some(_), None) => return Err(format!("it has a zone, and {} has none", self.dtype)),
            (Some(offset), _) => offset,
            (None, Some(zone)) => offset_of(zone, wall, choice)?,
            (None, None) => Offset::UTC,
        };
        self.count_of_nanos(wall.duration_since(EPOCH).as_nanos() - SignedDuration::from(offset).as_nanos())
    }

    /// Reads ISO 8601, with `T` or a space before the time. A duration may also be written like `1h 30m`.
    pub fn parse(self, text: &[u8], choice: Disambiguation) -> Result<i64, Problem> {
        let text = text.trim_ascii();
        match self.dtype {
            DType::Duration(_) => {
                let span = SpanParser::new().parse_span(text);
                let span = span.or_else(|_| jiff::fmt::friendly::SpanParser::new().parse_span(text));
                let span = span.map_err(|_| "it is not like \"7d\", \"1h 30m\" or \"PT1.5S\"")?;
                let length = span.to_duration(SpanRelativeTo::days_are_24_hours());
                self.count_of_nanos(length.map_err(|_| "months and years have no one length")?.as_nanos())
            }
            DType::TimeOfDay(_) => {
                let time = DateTimeParser::new().parse_time(text).map_err(|_| "it is not like \"13:30:00\"")?;
                self.count_of_nanos(time.duration_since(Time::midnight()).as_nanos())
            }
            _ => {
                let pieces = Pieces::parse(text).map_err(|_| "it is no date like \"2024-02-29 13:30:00\"")?;
                let wall = pieces.date().to_datetime(pieces.time().unwrap_or_default());
                let offset = match (pieces.to_numeric_offset(), pieces.to_time_zone()) {
                    (None, Ok(Some(zone))) => Some(offset_of(&zone, wall, choice)?),
                    (None, Err(_)) => return Err("its zone is unknown".into()),
                    (offset, _) => offset,
                };
                self.count_of(wall, offset, choice)
            }
        }
    }

    /// Appends `count` in ISO 8601, as [`Self::parse`] reads it. A time beyond the calendar is written as its count.
    pub fn write(self, count: i64, out: &mut Vec<u8>) {
        let (seconds, nanos) = self.split(count);
        _ = match (self.dtype, self.wall(count)) {
            (DType::Duration(_), _) => write!(out, "{}", SignedDuration::new(seconds, nanos)),
            (_, None) => write!(out, "{count} counts of {}", self.dtype),
            (DType::Date, Some(wall)) => write!(out, "{}", wall.date()),
            (DType::TimeOfDay(_), Some(wall)) => write!(out, "{}", wall.time()),
            (_, Some(wall)) if self.zone.is_none() => write!(out, "{wall}"),
            (_, Some(wall)) => match self.offset_at(seconds).seconds() {
                0 => write!(out, "{wall}Z"),
                offset if offset % 60 == 0 => {
                    let minutes = offset.abs() / 60;
                    write!(out, "{wall}{}{:02}:{:02}", if offset < 0 { '-' } else { '+' }, minutes / 60, minutes % 60)
                }
                // Local mean time has seconds in its offset, which ISO 8601 has no room for.
                _ => {
                    Clock { zone: Some(Zone::utc().rules()), ..self }.write(count, out);
                    Ok(())
                }
            },
        };
    }
}

/// The days from 1970 to `date`.
pub fn days_of(date: Date) -> i64 {
    date.duration_since(EPOCH.date()).as_secs() / SECONDS_PER_DAY
}

/// The offset of `zone` when its clocks show `wall`. `choice` settles a reading that they repeat or skip.
pub fn offset_of(zone: &TimeZone, wall: DateTime, choice: Disambiguation) -> Result<Offset, Problem> {
    let name = || zone.iana_name().unwrap_or("its zone");
    match (zone.to_ambiguous_timestamp(wall).offset(), choice) {
        (AmbiguousOffset::Unambiguous { offset }, _) => Ok(offset),
        (AmbiguousOffset::Gap { before, after } | AmbiguousOffset::Fold { before, after }, Disambiguation::Earlier) => {
            Ok(before.max(after))
        }
        (AmbiguousOffset::Gap { before, after } | AmbiguousOffset::Fold { before, after }, Disambiguation::Later) => {
            Ok(before.min(after))
        }
        (AmbiguousOffset::Gap { .. }, _) => Err(format!("the clocks of {} skip that time", name())),
        (AmbiguousOffset::Fold { .. }, _) => Err(format!("the clocks of {} show that time twice", name())),
    }
}
