//! Times from text and as text: in ISO 8601, or by a `strptime` format.

use jiff::civil::DateTime;
use jiff::fmt::strtime::{BrokenDownTime, Meridiem};
use jiff::tz::{Disambiguation, Offset, TimeZone};

use super::{EACH_TIME, shown};
use crate::error::{Error, Result, bail, ensure, fault};
use crate::tensor::time::{EPOCH, Problem, offset_of};
use crate::tensor::{Batching, Clock, DType, Dense, Handling, Job, Op, Operand, StringsBuilder, Tensor, TensorSpec};
use crate::wording::{excerpt, printable, quoted};

/// What `read` makes of each string that isn't missing.
fn each_string(texts: &Dense, dtype: DType, mut read: impl FnMut(&[u8]) -> Result<i64>) -> Result<Dense> {
    let mut counts = Vec::with_capacity(texts.size());
    for (at, text) in texts.strings().iter().enumerate() {
        counts.push(if texts.is_missing(at) { 0 } else { read(text)? });
    }
    Ok(Dense::new(texts.shape(), counts).retyped(dtype).with_levels_of(texts))
}

fn unreadable(text: &[u8], wanted: impl std::fmt::Display, problem: &str, otherwise: &str) -> Error {
    let fix = match problem {
        _ if problem.starts_with("the clocks of") => {
            "give `time.parse` either `ambiguous=\"earlier\"` or `ambiguous=\"later\"`"
        }
        _ if problem.starts_with("it has a zone") => "name the zone to keep it in, as in `time.parse(x, zone=\"UTC\")`",
        _ if problem.starts_with("it is finer") => "use a finer unit, as in `time.parse(x, unit=\"ns\")`",
        _ if problem.starts_with("it is out of the range") => "`cast` the times to a coarser unit",
        _ if problem.starts_with("the zone") => {
            "write offsets and use `%z`; or match the abbreviation as plain text, and give `time.parse` its `zone=`"
        }
        _ => otherwise,
    };
    fault!("cannot read {} as {wanted}: {problem}", excerpt(text, 60); "{fix}")
}

/// Reads ISO 8601.
pub fn times_from_text(texts: &Dense, dtype: DType, choice: Disambiguation) -> Result<Dense> {
    let clock = Clock::of(dtype);
    let fix = "give `time.parse` the `format` that it is written in";
    each_string(texts, dtype, |text| {
        clock.parse(text, choice).map_err(|problem| unreadable(text, dtype, &problem, fix))
    })
}

/// Reads ISO 8601 as a timestamp `dtype`.
pub struct ParseIso {
    pub dtype: DType,
    pub choice: Disambiguation,
}

impl Op for ParseIso {
    fn spec(&self, inputs: &[Operand]) -> Result<TensorSpec> {
        parsed_spec(&inputs[0], self.dtype)
    }

    fn run(&self, job: &Job) -> Result<Tensor> {
        Ok(times_from_text(job.dense(0), self.dtype, self.choice)?.into())
    }

    fn batching(&self, _: &[bool]) -> Batching {
        Batching::EachValue
    }

    fn handling(&self) -> Handling {
        EACH_TIME
    }
}

fn parsed_spec(input: &Operand, dtype: DType) -> Result<TensorSpec> {
    input.refuse_sparse()?;
    ensure!(
        !input.dtype.is_time(), "this is {} already, and needs no parsing", input.dtype;
        "use it as it is, or count its seconds with `time.to_unix`"
    );
    input.require("input", "text", DType::is_text_or_bytes)?;
    Ok(input.with_dtype(dtype))
}

/// Writes ISO 8601.
pub fn times_as_text(times: &Dense) -> Dense {
    let clock = Clock::of(times.dtype());
    let mut texts = StringsBuilder::with_capacity(times.size(), 0);
    for &count in times.values::<i64>() {
        clock.write(count, &mut texts.bytes);
        texts.end();
    }
    texts.finish(times.shape()).with_levels_of(times)
}

/// `format` with each directive replaced by what `respell` gives for it, if that is anything.
fn respelled(format: &str, respell: impl Fn(&str) -> Option<&'static str>) -> String {
    let mut spelled = String::new();
    let mut rest = format;
    while let Some(start) = rest.find('%') {
        let letter = rest[start + 1..].find(|c: char| c.is_ascii_alphabetic() || matches!(c, '%' | '+'));
        let Some(end) = letter.map(|letter| start + letter + 2) else { break };
        spelled += &rest[..start];
        spelled += respell(&rest[start..end]).unwrap_or(&rest[start..end]);
        rest = &rest[end..];
    }
    spelled + rest
}

/// What Python's C locale makes of the directives that depend on one.
fn in_c_locale(directive: &str) -> Option<&'static str> {
    match directive {
        "%c" => Some("%a %b %e %H:%M:%S %Y"),
        "%x" => Some("%m/%d/%y"),
        "%X" => Some("%H:%M:%S"),
        "%r" => Some("%I:%M:%S %p"),
        "%+" => Some("%Y-%m-%dT%H:%M:%S%.f%z"),
        _ => None,
    }
}

fn has_directive(format: &str, wanted: &[&str]) -> bool {
    respelled(format, |directive| wanted.contains(&directive).then_some("")) != format
}

/// Reads times as Python's `strptime` does. What the format leaves out is that of 1970-01-01 00:00:00.
pub struct Parse {
    format: String,
    /// The format in jiff's terms, for each way that `%z` may be written, with whether that is a plain `Z`.
    spellings: Vec<(String, bool)>,
    has_full_year: bool,
    clock: Clock,
    dtype: DType,
    choice: Disambiguation,
    /// Whether a fraction that the unit can't hold is dropped, and not refused.
    drops_fraction: bool,
}

impl Parse {
    /// `dtype` is that of a timestamp.
    pub fn new(format: String, dtype: DType, choice: Disambiguation, drops_fraction: bool) -> Result<Parse> {
        let plain = respelled(&format, in_c_locale).replace(".%f", "%.f");
        let has_offset = has_directive(&plain, &["%z", "%:z", "%#z"]);
        let spelled = |offset: &'static str| {
            respelled(&plain, |directive| match directive {
                "%z" | "%:z" | "%#z" => Some(offset),
                "%Z" => Some("%Q"),
                _ => None,
            })
        };
        let offsets = if has_offset { &["%:::z", "%z", "Z"][..] } else { &["%z"] };
        let spellings: Vec<_> = offsets.iter().map(|&offset| (spelled(offset), offset == "Z")).collect();
        if jiff::fmt::strtime::format(&spellings[0].0, &jiff::Timestamp::UNIX_EPOCH.to_zoned_datetime(TimeZone::UTC))
            .is_err()
        {
            bail!("{} is not a time format", quoted(format.as_bytes()); "write it like \"%Y-%m-%d %H:%M:%S\"");
        }
        let has_full_year = has_directive(&plain, &["%Y", "%F"]);
        Ok(Parse { format, spellings, has_full_year, clock: Clock::of(dtype), dtype, choice, drops_fraction })
    }

    /// Whether times in `format` name their instant, and not only the reading of a clock.
    pub fn is_zoned(format: &str) -> bool {
        has_directive(format, &["%z", "%:z", "%#z", "%Z", "%Q", "%s", "%+"])
    }

    /// `likely` is the spelling to try first, and becomes the one that fits.
    fn fields(&self, text: &[u8], likely: &mut usize) -> Result<BrokenDownTime, Problem> {
        let mut problem = None;
        for position in (*likely..self.spellings.len()).chain(0..*likely) {
            let (spelling, is_utc) = &self.spellings[position];
            match BrokenDownTime::parse(spelling, text) {
                Ok(mut fields) => {
                    fields.set_offset(fields.offset().or(is_utc.then_some(Offset::UTC)));
                    *likely = position;
                    return Ok(fields);
                }
                Err(cause) if position == 0 => problem = Some(cause),
                Err(_) => {}
            }
        }
        Err(problem.map(described).unwrap_or_default())
    }

    fn count(&self, text: &[u8], likely: &mut usize) -> Result<i64, Problem> {
        let mut fields = self.fields(text.trim_ascii(), likely)?;
        if let Some(year @ ..1000) = fields.year().filter(|_| self.has_full_year)
            && (year < 1 || memchr::memmem::find(text, format!("{year:04}").as_bytes()).is_none())
        {
            return Err("`%Y` is a year of four digits, and `%y` one of two".into());
        }
        let (wall, offset) = match fields.timestamp() {
            Some(instant) => (EPOCH + instant.as_duration(), Some(Offset::UTC)),
            None => {
                let wall = wall_time(&mut fields).map_err(described)?;
                (wall, self.offset(&fields, wall)?)
            }
        };
        let wall = if self.drops_fraction {
            wall - jiff::SignedDuration::from_nanos(wall.subsec_nanosecond().into())
        } else {
            wall
        };
        self.clock.count_of(wall, offset, self.choice)
    }

    /// An abbreviation is taken only beside an offset, since IST, CST and others mean different zones in different
    /// lands.
    fn offset(&self, fields: &BrokenDownTime, wall: DateTime) -> Result<Option<Offset>, Problem> {
        match (fields.offset(), fields.iana_time_zone()) {
            (None, Some(name)) if ["UTC", "GMT", "Z"].iter().any(|utc| utc.eq_ignore_ascii_case(name)) => {
                Ok(Some(Offset::UTC))
            }
            (None, Some(name)) => match TimeZone::get(name) {
                Ok(zone) if name.contains('/') => offset_of(&zone, wall, self.choice).map(Some),
                _ => Err(format!(
                    "the zone `{}` is neither UTC nor a full name such as Asia/Tokyo",
                    printable(name.as_bytes())
                )),
            },
            (offset, _) => Ok(offset),
        }
    }
}

fn described(cause: jiff::Error) -> Problem {
    let whole = printable(cause.to_string().as_bytes());
    whole.strip_prefix("strptime parsing failed: ").unwrap_or(&whole).into()
}

fn wall_time(fields: &mut BrokenDownTime) -> Result<DateTime, jiff::Error> {
    let has_weeks = fields.iso_week().or(fields.monday_based_week()).or(fields.sunday_based_week()).is_some();
    if fields.year().or(fields.iso_week_year()).is_none() {
        fields.set_year(Some(1970))?;
    }
    if fields.day_of_year().is_none() && !has_weeks {
        fields.set_month(fields.month().or(Some(1)))?;
        fields.set_day(fields.day().or(Some(1)))?;
    }
    let hour = fields.hour().unwrap_or(if fields.meridiem() == Some(Meridiem::PM) { 12 } else { 0 });
    let [minute, second] = [fields.minute(), fields.second()].map(Option::unwrap_or_default);
    Ok(fields.to_date()?.to_datetime(jiff::civil::Time::new(
        hour,
        minute,
        second,
        fields.subsec_nanosecond().unwrap_or(0),
    )?))
}

impl Op for Parse {
    fn spec(&self, inputs: &[Operand]) -> Result<TensorSpec> {
        parsed_spec(&inputs[0], self.dtype)
    }

    fn run(&self, job: &Job) -> Result<Tensor> {
        let mut likely = 0;
        let read = |text: &[u8]| {
            self.count(text, &mut likely).map_err(|problem| {
                let wanted = format!("a time like {}", quoted(self.format.as_bytes()));
                unreadable(text, wanted, &problem, "make the format match the whole text, or filter such values out")
            })
        };
        Ok(each_string(job.dense(0), self.dtype, read)?.into())
    }

    fn batching(&self, _: &[bool]) -> Batching {
        Batching::EachValue
    }

    fn handling(&self) -> Handling {
        EACH_TIME
    }
}

/// Writes times as Python's `strftime` does.
pub struct Format(String);

impl Format {
    pub fn new(format: &str) -> Format {
        Format(respelled(&respelled(format, in_c_locale), |directive| (directive == "%f").then_some("%6f")))
    }
}

impl Op for Format {
    fn spec(&self, inputs: &[Operand]) -> Result<TensorSpec> {
        if !inputs[0].dtype.is_time() || matches!(inputs[0].dtype, DType::Duration(_)) {
            bail!(
                "expected a timestamp, a date or a time of day, found {}", inputs[0].spec;
                "make one with `time.parse`"
            );
        }
        Ok(inputs[0].with_dtype(DType::String))
    }

    fn run(&self, job: &Job) -> Result<Tensor> {
        let times = job.dense(0);
        let (clock, zone) = (Clock::of(times.dtype()), times.dtype().zone());
        let mut texts = StringsBuilder::with_capacity(times.size(), 0);
        for &count in times.values::<i64>() {
            let (seconds, nanos) = clock.split(count);
            let fields = match zone {
                Some(zone) => jiff::Timestamp::new(seconds, nanos)
                    .ok()
                    .map(|time| (&time.to_zoned_datetime(zone.rules().clone())).into()),
                None => clock.wall(count).map(BrokenDownTime::from),
            };
            let written = fields.ok_or("it is outside the calendar".into());
            written.and_then(|fields| fields.format(&self.0, &mut texts.bytes).map_err(described)).map_err(
                |problem| {
                    fault!(
                        "cannot format {}: {problem}", shown(count, times.dtype());
                        "write the format like \"%Y-%m-%d %H:%M\""
                    )
                },
            )?;
            texts.end();
        }
        Ok(texts.finish(times.shape()).into())
    }

    fn batching(&self, _: &[bool]) -> Batching {
        Batching::EachValue
    }

    fn handling(&self) -> Handling {
        EACH_TIME
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::tensor::{MultiOp, TimeUnit, Zone, mix};

    const PIECES: [&str; 40] = [
        "%Y",
        "%y",
        "%m",
        "%d",
        "%j",
        "%U",
        "%w",
        "%G",
        "%V",
        "%H",
        "%I",
        "%p",
        "%M",
        "%S",
        ".%f",
        "%z",
        "%Z",
        "%s",
        "%c",
        "%",
        "%:",
        "%9",
        "é",
        " ",
        "-",
        "+",
        ":",
        "T",
        "Z",
        "0",
        "01",
        "31",
        "60",
        "9999",
        "-9999",
        "253402207200",
        "PM",
        "2024-03-31",
        "Asia/Tokyo",
        "P1D",
    ];

    fn random_text(seed: u64, pieces: &[&str]) -> String {
        (0..=mix(seed, 0) % 5).map(|at| pieces[mix(seed, at + 1) as usize % pieces.len()]).collect()
    }

    #[test]
    fn any_format_and_text_give_an_error_or_a_time_that_reads_back() {
        let dtype = DType::Timestamp(TimeUnit::Microsecond, Zone::named("Europe/Paris").ok());
        let mut parsed = 0;
        for seed in 0..40_000 {
            let format = random_text(seed, &PIECES);
            let text = Dense::string(random_text(!seed, &PIECES[22..]).as_bytes());
            _ = Zone::named(&String::from_utf8_lossy(text.bytes()));
            DType::named().filter(|dtype| dtype.is_time()).for_each(|dtype| _ = text.promoted(dtype));
            let parse = Parse::new(format.clone(), dtype, Disambiguation::Later, false);
            let Ok(times) = parse.and_then(|parse| parse.apply(&[text.into()])) else { continue };
            _ = Format::new(&format).apply(&times);
            let time = times[0].flat_values();
            assert!(
                time.require_calendar().is_err() || times_as_text(time).promoted(dtype).unwrap() == *time,
                "{seed}"
            );
            parsed += 1;
        }
        assert!(parsed > 50, "{parsed}");
    }
}
