//! Making times, and turning them into text and numbers.

use jiff::tz::Disambiguation;

use crate::builtins::text::strings::{on_strings, or_empty};
use crate::error::{Result, ensure};
use crate::interp::{Builtin, Call, Term, Value};
use crate::tensor::ops::binary::Binary;
use crate::tensor::ops::time::{Format, InCalendar, Parse, ParseIso, Truncate, WithZone, require_date_or_timestamp};
use crate::tensor::time::{NANOS_PER_DAY, NANOS_PER_SECOND};
use crate::tensor::{DType, Dense, TimeUnit, Zone};

pub const BUILTINS: &[Builtin] = &[
    Builtin {
        signature: r#"time.parse(input, format=none, zone=none, unit="us", ambiguous="error")"#,
        doc: "Reads timestamps in ISO 8601 or by a `strptime` format. Those with no offset are on the clocks of `zone`.",
        example: r#"time.parse("29/02/2024 12:30:05.25", "%d/%m/%Y %H:%M:%S.%f", zone="Europe/Paris")"#,
        run: parse,
    },
    Builtin {
        signature: "strings.to_time(input, format)",
        doc: "Reads times by a `strptime` format, as int64 seconds since 1970 UTC. `time.parse` gives timestamps.",
        example: r#"strings.to_time("2024-02-29 12:30", "%Y-%m-%d %H:%M")"#,
        run: |call| {
            let dtype = DType::Timestamp(TimeUnit::Second, Some(Zone::utc()));
            let op = Parse::new(call.arg("format")?, dtype, Disambiguation::Reject, true);
            let op = op.map_err(|error| call.blame("format", error))?;
            let input = or_empty(call, "input", DType::String)?;
            let times = call.apply(op, &[input])?;
            Ok(call.retyped(&times, DType::Int64)?.into())
        },
    },
    Builtin {
        signature: "time.format(x, format)",
        doc: "Writes each time by a `strftime` format, as the clocks of its zone show it.",
        example: r#"time.format(cast("2024-02-29", date), "%A %d %B")"#,
        run: |call| {
            let op = Format::new(&call.arg::<String>("format")?);
            call.run(op, &["x"])
        },
    },
    Builtin {
        signature: r#"time.from_unix(x, unit="s", zone="UTC")"#,
        doc: "The timestamps that lie so many units after 1970 UTC; `unit` may be \"s\", \"ms\", \"us\" or \"ns\".",
        example: "time.from_unix(1700000000)",
        run: |call| {
            let nanos = call.choice("unit", &TimeUnit::NAMED)?.nanos();
            let zone = call.arg("zone")?;
            let times = counted(call, nanos, |unit| DType::Timestamp(unit, zone))?;
            Ok(call.apply(InCalendar, &[times])?.into())
        },
    },
    Builtin {
        signature: r#"time.to_unix(x, unit="s")"#,
        doc: "The whole units from 1970 UTC to each timestamp or date, as int64. One with no zone is taken to be in UTC.",
        example: r#"time.to_unix(cast("2024-02-29", date))"#,
        run: |call| {
            let times = moments(call)?;
            let dtype = DType::Timestamp(call.choice("unit", &TimeUnit::NAMED)?, times.dtype().zone());
            let times = call.convert(&times, dtype)?;
            Ok(call.retyped(&times, DType::Int64)?.into())
        },
    },
    Builtin {
        signature: "time.in_zone(x, zone)",
        doc: "The same instants, as the clocks of another zone show them.",
        example: r#"time.in_zone(time.from_unix(1700000000), "Asia/Tokyo")"#,
        run: |call| {
            let times = moments(call)?;
            ensure!(
                times.dtype().zone().is_some(), "these times have no zone to convert from";
                "say which they are in with `time.with_zone`"
            );
            let zone = call.arg("zone")?;
            let unit = times.dtype().unit().unwrap_or(TimeUnit::Microsecond);
            Ok(call.retyped(&times, DType::Timestamp(unit, Some(zone)))?.into())
        },
    },
    Builtin {
        signature: r#"time.with_zone(x, zone, ambiguous="error")"#,
        doc: "The same readings of the clock, taken to be in `zone`, or in `none`.",
        example: r#"time.with_zone(time.parse("2024-02-29 12:30"), "Asia/Tokyo")"#,
        run: |call| {
            let op = WithZone { zone: call.arg("zone")?, choice: choice(call)? };
            call.run(op, &["x"])
        },
    },
    Builtin {
        signature: "time.truncate(x, every)",
        doc: "The start of each time's \"year\", \"quarter\", \"month\", \"week\", \"day\", \"hour\" or \"minute\", or period such as \"15m\".",
        example: r#"time.truncate(time.parse("2024-02-29 12:40"), "15m")"#,
        run: |call| {
            let op = period(call).map_err(|error| call.blame("every", error))?;
            call.run(op, &["x"])
        },
    },
    Builtin {
        signature: "time.days(x)",
        doc: "A duration of so many days, each of 24 hours.",
        example: "time.days([2, 1.5])",
        run: |call| duration(call, NANOS_PER_DAY),
    },
    Builtin {
        signature: "time.hours(x)",
        doc: "A duration of so many hours.",
        example: "time.hours([2, 1.5])",
        run: |call| duration(call, 3600 * NANOS_PER_SECOND),
    },
    Builtin {
        signature: "time.minutes(x)",
        doc: "A duration of so many minutes.",
        example: "time.minutes([2, 1.5])",
        run: |call| duration(call, 60 * NANOS_PER_SECOND),
    },
    Builtin {
        signature: "time.seconds(x)",
        doc: "A duration of so many seconds.",
        example: "time.seconds([2, 1.5])",
        run: |call| duration(call, NANOS_PER_SECOND),
    },
    Builtin {
        signature: "time.milliseconds(x)",
        doc: "A duration of so many milliseconds.",
        example: "time.milliseconds([2, 1.5])",
        run: |call| duration(call, NANOS_PER_SECOND / 1000),
    },
];

/// What becomes of a reading that the clocks of a zone repeat or skip.
fn choice(call: &mut Call) -> Result<Disambiguation> {
    let choices =
        [("error", Disambiguation::Reject), ("earlier", Disambiguation::Earlier), ("later", Disambiguation::Later)];
    call.choice("ambiguous", &choices)
}

/// The argument `x`, which must hold timestamps or dates.
fn moments(call: &mut Call) -> Result<Term> {
    let times: Term = call.arg("x")?;
    require_date_or_timestamp(&times.spec())?;
    Ok(times)
}

fn parse(call: &mut Call) -> Result<Value> {
    let format: Option<String> = call.arg("format")?;
    let zone =
        call.arg::<Option<Zone>>("zone")?.or_else(|| format.as_deref().is_some_and(Parse::is_zoned).then(Zone::utc));
    let dtype = DType::Timestamp(call.choice("unit", &TimeUnit::NAMED)?, zone);
    let choice = choice(call)?;
    let Some(format) = format else { return on_strings(call, ParseIso { dtype, choice }, &["input"]) };
    let op = Parse::new(format, dtype, choice, false).map_err(|error| call.blame("format", error))?;
    on_strings(call, op, &["input"])
}

/// The argument `x`, which counts steps of so many `nanos`, as times in microseconds, or in nanoseconds if it needs
/// those.
fn counted(call: &mut Call, nanos: i64, dtype: impl Fn(TimeUnit) -> DType) -> Result<Term> {
    let steps = call.untyped("x")?;
    ensure!(steps.dtype().is_number(), "expected numbers, found {}", steps.spec(); "read text with `time.parse`");
    let unit = if nanos == 1 { TimeUnit::Nanosecond } else { TimeUnit::Microsecond };
    let wide = if steps.dtype().is_float() { DType::Float64 } else { DType::Int64 };
    let factors = [call.convert(&steps, wide)?, Dense::scalar(nanos / unit.nanos()).cast(wide).into()];
    let counts =
        call.apply(Binary::Multiply, &factors).map_err(|error| error.with_help("check the unit of the numbers"))?;
    call.of_counts(&counts, dtype(unit))
}

fn duration(call: &mut Call, nanos: i64) -> Result<Value> {
    Ok(counted(call, nanos, DType::Duration)?.into())
}

fn period(call: &mut Call) -> Result<Truncate> {
    let seconds = |count: i64| Truncate::Every((count * NANOS_PER_SECOND).into());
    let named = [
        ("year", Truncate::Months(12)),
        ("quarter", Truncate::Months(3)),
        ("month", Truncate::Months(1)),
        ("week", Truncate::Every((7 * NANOS_PER_DAY).into())),
        ("day", Truncate::Every(NANOS_PER_DAY.into())),
        ("hour", seconds(3600)),
        ("minute", seconds(60)),
        ("second", seconds(1)),
    ];
    if matches!(call.value("every"), Value::Str(word) if word.iter().all(u8::is_ascii_lowercase)) {
        return call.choice("every", &named);
    }
    let length = call.untyped("every")?.require_known()?.flat_values().distance_between(DType::Date);
    let length =
        length.map_err(|error| error.with_help("use a word such as \"month\", or a length such as \"15m\""))?;
    ensure!(length > 0, "a period can't be empty"; "use one such as \"15m\"");
    Ok(Truncate::Every(length))
}
