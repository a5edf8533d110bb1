//! The Rust types that a builtin's arguments can be read as.

use std::sync::Arc;

use super::{Machine, Record, Term, Value};
use crate::error::Result;
use crate::plan::{Dataset, ElementSpec};
use crate::tensor::handling::needs_value;
use crate::tensor::{DType, Dense, Kind, Tensor, TimeUnit, Zone};

pub trait FromValue: Sized {
    fn from_value(value: &Value, machine: &mut Machine) -> Result<Self>;
}

/// The known values of a dense tensor of one of the `ranks` and an `allowed` dtype, which `wanted` describes.
fn known(
    value: &Value,
    machine: &mut Machine,
    wanted: &str,
    ranks: &[usize],
    allowed: fn(DType) -> bool,
) -> Result<Dense> {
    let term =
        machine.untyped_term(value).map_err(|error| if error.is_fault() { value.mismatch(wanted) } else { error })?;
    let spec = term.spec();
    let fits = spec.kind == Kind::Dense && spec.shape.rank().is_none_or(|rank| ranks.contains(&rank));
    if !fits || !(allowed(spec.dtype) || spec.shape.size() == Some(0)) {
        return Err(value.mismatch(wanted));
    }
    let values = term.require_known()?.flat_values();
    if values.levels().is_some() {
        return Err(needs_value(format_args!("expected {wanted}, but a value"), spec.dtype));
    }
    Ok(values.clone())
}

impl FromValue for Value {
    fn from_value(value: &Value, _: &mut Machine) -> Result<Value> {
        Ok(value.clone())
    }
}

/// None for `none`.
impl<T: FromValue> FromValue for Option<T> {
    fn from_value(value: &Value, machine: &mut Machine) -> Result<Option<T>> {
        if let Value::None = value { Ok(None) } else { T::from_value(value, machine).map(Some) }
    }
}

impl FromValue for Term {
    fn from_value(value: &Value, machine: &mut Machine) -> Result<Term> {
        machine.term(value)
    }
}

impl FromValue for Tensor {
    fn from_value(value: &Value, machine: &mut Machine) -> Result<Tensor> {
        machine.term(value)?.require_known().cloned()
    }
}

impl FromValue for bool {
    fn from_value(value: &Value, machine: &mut Machine) -> Result<bool> {
        if let Value::Bool(flag) = value {
            return Ok(*flag);
        }
        Ok(known(value, machine, "`true` or `false`", &[0], |dtype| dtype == DType::Bool)?.bytes()[0] != 0)
    }
}

impl FromValue for i64 {
    fn from_value(value: &Value, machine: &mut Machine) -> Result<i64> {
        if let Value::Int(number) = value {
            return Ok(*number);
        }
        Ok(known(value, machine, "an integer", &[0], DType::is_integer)?.ints()[0])
    }
}

/// An integer of 0 or more.
impl FromValue for usize {
    fn from_value(value: &Value, machine: &mut Machine) -> Result<usize> {
        usize::try_from(i64::from_value(value, machine)?).map_err(|_| value.mismatch("an integer of 0 or more"))
    }
}

impl FromValue for f64 {
    fn from_value(value: &Value, machine: &mut Machine) -> Result<f64> {
        Ok(known(value, machine, "a number", &[0], DType::is_number)?.cast(DType::Float64).values()[0])
    }
}

/// A list, tuple or vector of integers, or just one.
impl FromValue for Vec<i64> {
    fn from_value(value: &Value, machine: &mut Machine) -> Result<Vec<i64>> {
        let list = if let Value::Tuple(items) = value { &Value::List(items.clone()) } else { value };
        let numbers = known(list, machine, "a list of integers", &[0, 1], DType::is_integer)?;
        Ok(if numbers.size() == 0 { vec![] } else { numbers.ints().into_owned() })
    }
}

impl FromValue for Vec<f64> {
    fn from_value(value: &Value, machine: &mut Machine) -> Result<Vec<f64>> {
        let list = if let Value::Tuple(items) = value { &Value::List(items.clone()) } else { value };
        let numbers = known(list, machine, "a list of numbers", &[1], DType::is_number)?;
        Ok(if numbers.size() == 0 { vec![] } else { numbers.cast(DType::Float64).values().to_vec() })
    }
}

impl FromValue for Arc<[u8]> {
    fn from_value(value: &Value, machine: &mut Machine) -> Result<Arc<[u8]>> {
        if let Value::Str(text) = value {
            return Ok(text.bytes.clone());
        }
        Ok(known(value, machine, "a string", &[0], DType::is_text_or_bytes)?.bytes().into())
    }
}

impl FromValue for String {
    fn from_value(value: &Value, machine: &mut Machine) -> Result<String> {
        String::from_utf8(<Arc<[u8]>>::from_value(value, machine)?.to_vec()).map_err(|_| value.mismatch("UTF-8 text"))
    }
}

/// A list or vector of strings, or just one.
impl FromValue for Vec<Arc<[u8]>> {
    fn from_value(value: &Value, machine: &mut Machine) -> Result<Vec<Arc<[u8]>>> {
        let strings = known(value, machine, "a string or a list of strings", &[0, 1], DType::is_text_or_bytes)?;
        Ok(if strings.size() == 0 { vec![] } else { strings.strings().iter().map(Arc::from).collect() })
    }
}

/// The items of a list or tuple.
impl FromValue for Vec<Value> {
    fn from_value(value: &Value, _: &mut Machine) -> Result<Vec<Value>> {
        match value {
            Value::List(items) | Value::Tuple(items) => Ok(items.to_vec()),
            _ => Err(value.mismatch("a list")),
        }
    }
}

impl FromValue for Record {
    fn from_value(value: &Value, _: &mut Machine) -> Result<Record> {
        if let Value::Record(record) = value { Ok(record.clone()) } else { Err(value.mismatch("a record")) }
    }
}

impl FromValue for DType {
    fn from_value(value: &Value, _: &mut Machine) -> Result<DType> {
        match value {
            Value::DType(dtype) => Ok(*dtype),
            Value::Int(_) => Err(value
                .mismatch("a dtype")
                .with_help("if this is part of a shape, put that in a list, as in `[2, 3]`")),
            _ => Err(value.mismatch("a dtype").with_help("write one with no quotes, such as `float32` or `int64`")),
        }
    }
}

impl FromValue for TimeUnit {
    fn from_value(value: &Value, machine: &mut Machine) -> Result<TimeUnit> {
        let help = r#"use "s", "ms", "us" or "ns""#;
        TimeUnit::from_name(&String::from_value(value, machine)?)
            .ok_or_else(|| value.mismatch("a unit of time").with_help(help))
    }
}

impl FromValue for Zone {
    fn from_value(value: &Value, machine: &mut Machine) -> Result<Zone> {
        Zone::named(&String::from_value(value, machine)?)
    }
}

impl FromValue for Dataset {
    fn from_value(value: &Value, _: &mut Machine) -> Result<Dataset> {
        match value {
            Value::Dataset(dataset) => Ok(dataset.clone()),
            Value::Record(parts) if matches!(parts.values.first(), Some(Value::Dataset(_))) => {
                Err(value.mismatch("a dataset"))
            }
            _ => Err(value.mismatch("a dataset").with_help("make one with `from_slices`, `from_range` or a reader")),
        }
    }
}

/// Specs as written, in tuples and records.
impl FromValue for ElementSpec {
    fn from_value(value: &Value, _: &mut Machine) -> Result<ElementSpec> {
        value.to_tree(&mut |leaf| match leaf {
            Value::Spec(spec) => Ok(ElementSpec::Leaf((**spec).clone())),
            Value::DType(dtype) => {
                Err(leaf.mismatch("a spec").with_help(format!("a scalar is `{dtype}[]`, a vector `{dtype}[?]`")))
            }
            _ => Err(leaf.mismatch("a spec such as `float32[?, 3]`")),
        })
    }
}
