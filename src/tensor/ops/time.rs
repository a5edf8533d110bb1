//! Dates and times from text.

use chrono::format::{Item, Parsed, StrftimeItems};

use crate::error::{Result, fault};
use crate::tensor::{Batching, DType, Dense, Job, Op, Operand, Tensor, TensorSpec};
use crate::wording::{excerpt, quoted};

/// Seconds since 1970 UTC. What the format leaves out is that of 1970-01-01 00:00:00 UTC.
pub struct ToTime {
    format: String,
    items: Vec<Item<'static>>,
}

impl ToTime {
    /// `format` is that of `strptime`.
    pub fn new(format: String) -> Result<ToTime> {
        // As in Python, `%f` is the digits of a fraction, and `%z` may be a plain `Z`.
        let spelled = format
            .split("%%")
            .map(|part| part.replace(".%f", "%.f").replace("%z", "%#z"))
            .collect::<Vec<_>>()
            .join("%%");
        let items = StrftimeItems::new(&spelled).parse_to_owned();
        let items = items.map_err(
            |_| fault!("{} is not a time format", quoted(format.as_bytes()); "write it like \"%Y-%m-%d %H:%M:%S\""),
        )?;
        Ok(ToTime { format, items })
    }

    fn parse(&self, text: &str) -> chrono::ParseResult<i64> {
        let mut parsed = Parsed::new();
        chrono::format::parse(&mut parsed, text.trim(), self.items.iter())?;
        if let Some(seconds) = parsed.timestamp() {
            return Ok(seconds);
        }
        // Setting a field that the text has given fails, and changes nothing.
        if parsed.year_mod_100().is_none() && parsed.isoyear().is_none() {
            _ = parsed.set_year(1970);
        }
        if [parsed.ordinal(), parsed.isoweek(), parsed.week_from_mon(), parsed.week_from_sun()]
            .iter()
            .all(Option::is_none)
        {
            _ = (parsed.set_month(1), parsed.set_day(1));
        }
        _ = (parsed.set_ampm(false), parsed.set_hour12(12), parsed.set_minute(0), parsed.set_offset(0));
        Ok(parsed.to_datetime()?.timestamp())
    }
}

impl Op for ToTime {
    fn spec(&self, inputs: &[Operand]) -> Result<TensorSpec> {
        inputs[0].require("input", "strings", |dtype| dtype == DType::String)?;
        Ok(inputs[0].with_dtype(DType::Int64))
    }

    fn run(&self, job: &Job) -> Result<Tensor> {
        let seconds = job.dense(0).strings().iter().map(|text| {
            self.parse(&String::from_utf8_lossy(text)).map_err(|cause| {
                let (text, format) = (excerpt(text, 60), quoted(self.format.as_bytes()));
                fault!("cannot read {text} as a time like {format}: {cause}"; "make the format match the whole text, or filter such values out")
            })
        });
        Ok(Dense::new(job.dense(0).shape(), seconds.collect::<Result<_>>()?).into())
    }

    fn batching(&self, _: &[bool]) -> Batching {
        Batching::EachValue
    }
}
