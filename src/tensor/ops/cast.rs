//! Conversion between dtypes: on request, which may lose digits, and where two dtypes meet, which may not.

use half::{bf16, f16};
use jiff::tz::Disambiguation;

use super::pointwise::Pointwise;
use super::time::{cast_times, times_as_text, times_from_text};
use crate::error::{Culprit, Result, bail, ensure, fault};
use crate::tensor::number::{dispatch, with_integer, with_number};
use crate::tensor::time::rescale;
use crate::tensor::{
    Batching, DType, Data, Dense, Dtypes, Handling, Job, Op, Operand, Tensor, TensorSpec, TimeUnit, hash_of,
};
use crate::wording::excerpt;

impl Dense {
    /// Integers wrap, and floats saturate into integers with NaN as 0. As a number, a time counts microseconds.
    /// Neither dtype may be a string unless both are. Missing values stay missing.
    pub fn cast(&self, to: DType) -> Dense {
        let from = self.dtype();
        let tick = |dtype: DType| dtype.tick().unwrap_or(TimeUnit::Microsecond.nanos());
        let values = match to {
            _ if from == to => return self.clone(),
            _ if from.is_string() => return self.clone().retyped(to),
            _ if from.is_time() || to.is_time() => {
                let counts = self.clone().retyped(from.storage()).cast(DType::Int64);
                let from_tick = tick(from);
                let to_tick = tick(to);
                let rescaled =
                    |&count: &i64| rescale(count, from_tick, to_tick).unwrap_or(count.saturating_mul(i64::MAX));
                Dense::new(self.shape(), counts.values().iter().map(rescaled).collect()).cast(to.storage()).retyped(to)
            }
            _ => self.cast_numbers(to),
        };
        values.with_levels_of(self)
    }

    #[allow(clippy::unnecessary_cast, reason = "the macro also pairs each type with itself")]
    fn cast_numbers(&self, to: DType) -> Dense {
        let shape = self.shape();
        match (self.dtype(), to) {
            (from, _) if from.is_half() => {
                let wide = dispatch!(from, T => self.values::<T>().iter().map(|x| x.to_f32()).collect();
                    Float16 => f16, BFloat16 => bf16);
                Dense::new::<f32>(shape, wide).cast(to)
            }
            (_, DType::Float16 | DType::BFloat16) => {
                let wide = self.cast(DType::Float32);
                dispatch!(to, T => Dense::new(shape, wide.values().iter().map(|&x| T::from_f32(x)).collect());
                    Float16 => f16, BFloat16 => bf16)
            }
            (from, DType::Bool) => {
                with_number!(from, T => Dense::bools(shape, self.values::<T>().iter().map(|&x| x != T::default())))
            }
            (from, _) => with_number!(from, A => with_number!(to, B => {
                Dense::new(shape, self.values::<A>().iter().map(|&x| x as B).collect())
            })),
        }
    }

    /// The values in the dtype that they share with others. It is an error if that changes one.
    pub fn promoted(&self, to: DType) -> Result<Dense> {
        let from = self.dtype();
        if from == to {
            return Ok(self.clone());
        }
        if from == DType::String && to.is_time() {
            return times_from_text(self, to, Disambiguation::Reject);
        }
        ensure!(
            from.promote(to).is_ok() || from.is_number() && to.is_number(), "cannot convert {from} to {to}";
            "give both one dtype"
        );
        if from.is_time() {
            return cast_times(self, to);
        }
        if let Some(&(_, value)) = self.rounded_by(to).first() {
            let wider = if value as f64 as i128 != value { "" } else { "keep it with `cast(x, float64)`, " };
            return Err(fault!(
                "the {from} {value} stands beside floats, and {to} would round it";
                "{wider}write `none` for a missing value, or let it be rounded with `cast(x, {to})`"
            )
            .blaming(Culprit::Script));
        }
        Ok(self.cast(to))
    }

    /// The position and value of each integer that the float dtype `to` would change. None for other dtypes.
    pub fn rounded_by(&self, to: DType) -> Vec<(usize, i128)> {
        if !to.may_round(self.dtype()) {
            return Vec::new();
        }
        let exact = 1i128 << to.mantissa_digits();
        let [least, greatest] = crate::tensor::overflow::bounds(self);
        if -exact <= least && greatest <= exact {
            return Vec::new();
        }
        let floats = self.cast(to).cast(DType::Float64);
        let is_changed =
            |&(at, value): &(usize, i128)| floats.values::<f64>()[at] as i128 != value && !self.is_missing(at);
        with_integer!(self.dtype(), T => {
            self.values::<T>().iter().map(|&value| i128::from(value)).enumerate().filter(is_changed).collect()
        })
    }

    /// Numbers that are held as int64 or float64, in a dtype that they must fit.
    pub fn settled(&self, to: DType) -> Result<Dense> {
        const FIX: &str = "use a dtype that holds it, or convert it on purpose with `cast`";
        let settled = self.cast(to);
        if to.is_float() {
            let (before, after) = (self.cast(DType::Float64), settled.cast(DType::Float64));
            for (number, result) in before.values::<f64>().iter().zip(after.values::<f64>()) {
                ensure!(result.is_finite() || !number.is_finite(), "the number {number:?} doesn't fit {to}"; "{FIX}");
            }
        } else if self.dtype().is_float() {
            for (number, result) in self.values::<f64>().iter().zip(settled.cast(DType::Float64).values::<f64>()) {
                ensure!(number == result, "the number {number:?} doesn't fit {to}"; "{FIX}");
            }
        } else if self.dtype() != to {
            let range = if to == DType::Bool { 0..=1 } else { to.integer_range() };
            for &number in self.ints().iter() {
                ensure!(range.contains(&number.into()), "the number {number} doesn't fit {to}"; "{FIX}");
            }
        }
        Ok(settled)
    }

    /// The tensor in the dtype that kernels compute it in: half floats as float32.
    pub fn widened(&self) -> Dense {
        if self.dtype().is_half() { self.cast(DType::Float32) } else { self.clone() }
    }
}

pub struct Cast(pub DType);

impl Op for Cast {
    fn as_pointwise(&self) -> Option<Pointwise> {
        self.0.is_plain().then_some(Pointwise::Cast(self.0))
    }

    fn settings(&self) -> Option<u64> {
        Some(hash_of(&self.0))
    }

    fn spec(&self, inputs: &[Operand]) -> Result<TensorSpec> {
        use DType::{Date, Duration, Json, TimeOfDay, Timestamp};
        let from = inputs[0].dtype;
        let to = self.0;
        let fix = match (from, to) {
            _ if from == to || from.is_string() && to.is_string() => None,
            (Json, _) => Some(Json.way_to_plain()),
            (_, Json) => Some("write it with `io.encode_json`, and cast that"),
            _ if from.is_string() && to.is_time() || from.is_time() && to.is_string() => None,
            _ if from.is_string() => Some("parse it with `strings.to_number`"),
            _ if to.is_string() => Some("format it with `strings.as_string`"),
            (Timestamp(..), Date | TimeOfDay(_)) | (Duration(_), Duration(_)) | (TimeOfDay(_), TimeOfDay(_)) => None,
            (Date | Timestamp(..), Timestamp(..)) => (from.zone().is_some() != to.zone().is_some())
                .then_some("only one has a zone: give or drop it with `time.with_zone`"),
            (_, Duration(_)) if from.is_number() => Some("a number has no unit: write it like `time.seconds(x)`"),
            _ if to.is_time() && from.is_number() => {
                Some("a number has no unit: write it like `time.from_unix(x, \"s\")`")
            }
            _ if to.is_time() => Some("convert it with one of the `time` functions"),
            _ if from.is_time() && to.width() < 8 => Some(from.way_to_plain()),
            _ => None,
        };
        if let Some(fix) = fix {
            bail!("cannot cast {from} to {to}"; "{fix}");
        }
        if !to.is_plain() && to != DType::Bytes {
            inputs[0].refuse_sparse()?;
        }
        Ok(if to.is_float() { inputs[0].converted(to) } else { inputs[0].with_dtype(to) })
    }

    fn run(&self, job: &Job) -> Result<Tensor> {
        let input = job.dense(0);
        let to = self.0;
        let from = input.dtype();
        let result = match to {
            _ if from == to => input.clone(),
            _ if from.is_string() && to.is_time() => times_from_text(input, to, Disambiguation::Reject)?,
            _ if from.is_time() && to.is_string() => {
                input.require_calendar().map(|()| times_as_text(input).retyped(to))?
            }
            _ if from.is_time() && to.is_time() => cast_times(input, to)?,
            DType::String if from == DType::Bytes => require_utf8(input).map(|()| input.cast(to))?,
            DType::Json => require_utf8(input).and(require_json(input)).map(|()| input.cast(to))?,
            _ => input.cast(to),
        };
        Ok(result.into())
    }

    fn batching(&self, _: &[bool]) -> Batching {
        Batching::EachValue
    }

    fn handling(&self) -> Handling {
        Handling::per_value(Data::FIRST).taking(Dtypes::Own)
    }
}

fn require_utf8(strings: &Dense) -> Result<()> {
    let Some(invalid) = strings.first_non_utf8() else { return Ok(()) };
    bail!("{} is not UTF-8 text", excerpt(invalid, 40); "convert it from its encoding with `strings.unicode_transcode`")
}

pub fn is_json(text: &[u8]) -> bool {
    let mut json = jiter::Jiter::new(text).with_allow_inf_nan();
    json.next_skip().and_then(|()| json.finish()).is_ok()
}

fn require_json(strings: &Dense) -> Result<()> {
    let Some(invalid) = strings.strings().iter().find(|text| !is_json(text)) else { return Ok(()) };
    bail!("{} is not JSON", excerpt(invalid, 40); "to have it as a JSON string, write `cast(io.encode_json(x), json)`")
}

/// An operation that gives each value another dtype, by a rule of the language.
#[derive(Clone, Copy, Hash)]
pub enum Convert {
    /// Gives untyped numbers, held as int64 or float64, a dtype that they must fit.
    Settle(DType),
    /// See [`Dense::promoted`].
    Promote(DType),
    /// Takes the stored values as another dtype that is stored alike.
    Retype(DType),
}

impl Op for Convert {
    fn settings(&self) -> Option<u64> {
        Some(hash_of(self))
    }

    fn spec(&self, inputs: &[Operand]) -> Result<TensorSpec> {
        match *self {
            Convert::Settle(to) | Convert::Promote(to) => Cast(to).spec(inputs),
            Convert::Retype(to) => Ok(inputs[0].converted(to)),
        }
    }

    fn run(&self, job: &Job) -> Result<Tensor> {
        Ok(match *self {
            Convert::Settle(to) => job.dense(0).settled(to)?,
            Convert::Promote(to) => job.dense(0).promoted(to)?,
            Convert::Retype(to) => job.dense(0).clone().retyped(to),
        }
        .into())
    }

    fn batching(&self, _: &[bool]) -> Batching {
        Batching::EachValue
    }

    fn handling(&self) -> Handling {
        Handling::per_value(Data::FIRST).taking(Dtypes::Own)
    }
}
