//! A clip: a record with `audio` and its `sample_rate`, and perhaps more.

use crate::error::{Result, ensure};
use crate::formats::audio::MOST_RATE;
use crate::interp::{Call, FromValue, Term, Value};
use crate::tensor::{DType, Dense, Operand};

pub fn check_rate(rate: i64) -> Result<usize> {
    ensure!((1..=MOST_RATE as i64).contains(&rate), "a sample rate can't be {rate}"; "use 1 to {MOST_RATE}");
    Ok(rate as usize)
}

/// That of an input which [`check_clip`] has passed.
pub fn rate_of(rate: &Dense) -> usize {
    rate.ints()[0] as usize
}

pub fn check_clip(audio: &Operand, rate: &Operand) -> Result<()> {
    ensure!(audio.dtype == DType::Float32, "a sound must be float32 from -1 to 1, found {}", audio.spec; "`cast` it, and divide 16-bit samples by 32768");
    let dims = audio.require_rank("audio", 1..=2, "[samples] or [samples, channels]")?;
    let has_channels = dims.get(1).copied().flatten().is_none_or(|channels| (1..=64).contains(&channels));
    ensure!(has_channels, "{} is not [samples, channels]", audio.spec; "`transpose` it; or if it is a batch, do this before batching");
    rate.int("sample_rate")?.map(check_rate).transpose().map(drop)
}

/// The samples and the rate in the argument `name`.
pub fn parts(call: &mut Call, name: &str) -> Result<[Term; 2]> {
    let mut parts = || -> Result<_> {
        let clip = call.value(name);
        let Value::Record(record) = &clip else {
            return Err(clip
                .mismatch("a record of `audio` and `sample_rate`")
                .with_help("pass all that `audio.decode` gives"));
        };
        Ok([Term::from_value(record.field("audio")?, call)?, Term::from_value(record.field("sample_rate")?, call)?])
    };
    parts().map_err(|error| call.blame(name, error))
}

/// The argument `clip` with other samples, and perhaps another rate.
pub fn changed(call: &Call, audio: Term, rate: Option<usize>) -> Result<Value> {
    let Value::Record(clip) = call.value("clip") else { unreachable!("its parts have been taken") };
    Value::record(clip.iter().map(|(name, field)| match (&**name, rate) {
        ("audio", _) => (name.clone(), audio.clone().into()),
        ("sample_rate", Some(rate)) => (name.clone(), Term::from(Dense::scalar(rate as i64)).into()),
        _ => (name.clone(), field.clone()),
    }))
}

/// A number that may differ between elements, as float64.
pub fn number(call: &mut Call, name: &str) -> Result<Term> {
    let term = call.untyped(name)?;
    let check = term.operand().require_scalar(name).and(term.operand().require(name, "a number", DType::is_number));
    check.map_err(|error| call.blame(name, error))?;
    call.convert(&term, DType::Float64)
}
