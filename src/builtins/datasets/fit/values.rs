//! A script's value as plain JSON that any program can use, beside the types that make it the same value again.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Map, Value as Json, json};

use crate::error::{Error, Result, ensure, fault};
use crate::interp::{Machine, Term, Value};
use crate::limits::MAX_RANK;
use crate::tensor::missing::present_positions;
use crate::tensor::ops::time::times_as_text;
use crate::tensor::{DType, Dense, StringsBuilder, Tensor};
use crate::wording::{commas, printable, shortened};

pub struct Stored {
    pub value: Json,
    pub types: Json,
}

/// Refuses what a file can't hold.
pub fn check(value: &Value) -> Result<()> {
    match value.items() {
        Some(items) => items.iter().try_for_each(check),
        None if value.is_data() || matches!(value, Value::None | Value::Unknown) => Ok(()),
        None => Err(fault!("`fit` can't keep {}", value.describe(); "give tensors, in records, tuples and lists")),
    }
}

pub fn encode(value: &Value) -> Result<Stored> {
    let plain = |value, kind: &str| Stored { value, types: kind.into() };
    let items = value.items().into_iter().flat_map(|items| items.iter()).map(encode).collect::<Result<Vec<_>>>()?;
    let (values, types): (Vec<_>, Vec<_>) = items.into_iter().map(|item| (item.value, item.types)).unzip();
    Ok(match value {
        Value::Bool(flag) => plain(json!(flag), "bool"),
        Value::Int(number) => plain(json!(number), "int"),
        Value::Float(number) => plain(float(*number), "float"),
        Value::Str(bytes) => plain(text(bytes), if bytes.dtype == DType::Bytes { "bytes" } else { "text" }),
        Value::List(_) => Stored { value: values.into(), types: json!({"list": types}) },
        Value::Tuple(_) => Stored { value: values.into(), types: json!({"tuple": types}) },
        Value::Record(record) => {
            let names = || record.names.iter().map(|name| name.to_string());
            let by_name = |items: Vec<Json>| names().zip(items).collect::<Map<_, _>>();
            Stored {
                value: by_name(values).into(),
                types: json!({"order": names().collect::<Vec<_>>(), "record": by_name(types)}),
            }
        }
        Value::Tensor(term) => {
            let Stored { value, types } = of_tensor(term.require_known()?);
            Stored { value, types: if term.is_untyped() { json!({"untyped": types}) } else { types } }
        }
        _ => check(value).map(|()| plain(Json::Null, "none"))?,
    })
}

fn of_tensor(tensor: &Tensor) -> Stored {
    let of_parts = |kind: &str, parts: Vec<(&str, Tensor)>| {
        let parts = parts.iter().map(|(name, part)| (name.to_string(), of_tensor(part)));
        let (value, types): (Map<_, _>, Map<_, _>) =
            parts.map(|(name, part)| ((name.clone(), part.value), (name, part.types))).unzip();
        Stored { value: value.into(), types: json!({kind: types}) }
    };
    match tensor {
        Tensor::Ragged(ragged) => of_parts(
            "ragged",
            vec![("values", ragged.values().clone()), ("row_splits", ragged.splits_tensor().clone().into())],
        ),
        Tensor::Sparse(sparse) => {
            let parts =
                [sparse.indices().clone(), sparse.values().clone(), Dense::sizes(sparse.shape().iter().copied())];
            of_parts("sparse", ["indices", "values", "dense_shape"].into_iter().zip(parts.map(Tensor::from)).collect())
        }
        Tensor::Dense(dense) => {
            let mut values: Vec<Json> = match dense.dtype() {
                dtype if dtype.is_string() => dense.strings().iter().map(text).collect(),
                dtype if dtype.is_time() => times_as_text(dense).strings().iter().map(text).collect(),
                DType::Bool => dense.bytes().iter().map(|&flag| json!(flag != 0)).collect(),
                DType::UInt64 => dense.values::<u64>().iter().map(|&number| number.into()).collect(),
                dtype if dtype.is_float() => dense.cast(DType::Float64).values().iter().copied().map(float).collect(),
                _ => dense.ints().iter().map(|&number| number.into()).collect(),
            };
            values
                .iter_mut()
                .enumerate()
                .filter(|&(at, _)| dense.is_missing(at))
                .for_each(|(_, value)| *value = Json::Null);
            let value = if dense.rank() == 0 { values.remove(0) } else { values.into() };
            Stored { value, types: format!("{}[{}]", dense.dtype(), commas(dense.shape())).into() }
        }
    }
}

/// JSON has no NaN or infinity, so those are words.
fn float(number: f64) -> Json {
    if number.is_finite() { number.into() } else { number.to_string().to_lowercase().into() }
}

fn text(bytes: &[u8]) -> Json {
    str::from_utf8(bytes).map_or_else(|_| json!({"base64": BASE64_STANDARD.encode(bytes)}), Json::from)
}

fn read_float(value: &Json) -> Option<f64> {
    value.as_f64().or_else(|| value.as_str()?.parse().ok())
}

fn read_text(value: &Json) -> Option<Vec<u8>> {
    value.as_str().map(Vec::from).or_else(|| BASE64_STANDARD.decode(value.get("base64")?.as_str()?).ok())
}

fn misfit(value: &Json, types: &Json) -> Error {
    let [value, types] = [value, types].map(|json| printable(shortened(json.to_string(), 60).as_bytes()));
    fault!("{value} doesn't have its stated type {types}")
}

pub fn decode(value: &Json, types: &Json, machine: &mut Machine) -> Result<Value> {
    let misfit = || misfit(value, types);
    let mut parts = |names: &[&str], types: &Json| {
        names
            .iter()
            .map(|name| decode(value.get(name).ok_or_else(misfit)?, &types[name], machine))
            .collect::<Result<Vec<_>>>()
    };
    match types {
        Json::String(kind) => match &**kind {
            "none" => Some(Value::None),
            "bool" => value.as_bool().map(Value::Bool),
            "int" => value.as_i64().map(Value::Int),
            "float" => read_float(value).map(Value::Float),
            "text" => read_text(value).map(Value::string),
            "bytes" => read_text(value).map(Value::bytes),
            spec => read_dense(value, spec).map(Value::from),
        }
        .ok_or_else(misfit),
        _ if let Some(order) = types["order"].as_array() => {
            let names: Vec<_> = order.iter().filter_map(Json::as_str).collect();
            let is_whole = value
                .as_object()
                .is_some_and(|fields| fields.len() == names.len() && fields.keys().all(|key| names.contains(&&**key)));
            ensure!(is_whole, "{}", misfit().message);
            Value::record(names.iter().copied().zip(parts(&names, &types["record"])?))
        }
        _ if let Some(types) = types.get("ragged") => {
            let parts = parts(&["values", "row_splits"], types)?;
            machine.builtin("ragged.from_row_splits", parts)
        }
        _ if let Some(types) = types.get("sparse") => {
            let parts = parts(&["indices", "values", "dense_shape"], types)?;
            machine.builtin("sparse.tensor", parts)
        }
        _ if let Some(types) = types.get("untyped") => decode(value, types, machine)
            .and_then(|value| machine.term(&value))
            .map(|term: Term| term.with_untyped(true).into()),
        _ => {
            let kinds = types.get("list").or(types.get("tuple")).and_then(Json::as_array);
            let (items, kinds) =
                value.as_array().zip(kinds).filter(|(items, kinds)| items.len() == kinds.len()).ok_or_else(misfit)?;
            let items =
                items.iter().zip(kinds).map(|(item, kind)| decode(item, kind, machine)).collect::<Result<Vec<_>>>()?;
            if types.get("list").is_some() { Value::list(items) } else { Value::tuple(items) }
        }
    }
}

/// A vector has as many values as are listed, so that a person may add or remove one.
fn read_dense(value: &Json, spec: &str) -> Option<Dense> {
    let (dtype, sizes) = spec.strip_suffix(']')?.split_once('[')?;
    let (dtype, sizes) = (DType::from_name(dtype)?, sizes.split_terminator(", ").map(|size| size.parse().ok()));
    let mut shape: Vec<usize> = sizes.collect::<Option<_>>()?;
    let items = if shape.is_empty() { std::slice::from_ref(value) } else { value.as_array()? };
    if let [length] = &mut shape[..] {
        *length = items.len();
    }
    let size = shape.iter().try_fold(1usize, |size, &length| size.checked_mul(length));
    if size != Some(items.len()) || shape.len() > MAX_RANK {
        return None;
    }
    let present = read_vector(items.iter().filter(|item| !item.is_null()), dtype)?;
    let levels: Vec<_> = items.iter().map(|item| u8::from(item.is_null())).collect();
    Some(present.among_missing(&present_positions(&levels), levels.into()).reshaped(&shape))
}

fn read_vector<'a>(items: impl Iterator<Item = &'a Json>, dtype: DType) -> Option<Dense> {
    let integer = |item: &Json| item.as_i64().filter(|&number| dtype.integer_range().contains(&number.into()));
    let dense = match dtype {
        _ if dtype.is_string() || dtype.is_time() => {
            let texts =
                items.map(read_text).collect::<Option<Vec<_>>>()?.iter().collect::<StringsBuilder>().into_vector();
            return match dtype {
                // Version 1 has only one dtype for text and bytes.
                DType::String if texts.first_non_utf8().is_some() => Some(texts.retyped(DType::Bytes)),
                _ if dtype.is_time() => texts.promoted(dtype).ok(),
                _ => Some(texts.retyped(dtype)),
            };
        }
        DType::Bool => Dense::vector(items.map(|item| item.as_bool().map(u8::from)).collect::<Option<_>>()?),
        DType::UInt64 => Dense::vector(items.map(Json::as_u64).collect::<Option<_>>()?),
        _ if dtype.is_float() => Dense::vector(items.map(read_float).collect::<Option<_>>()?),
        _ => Dense::vector(items.map(integer).collect::<Option<_>>()?),
    };
    Some(dense.cast(dtype))
}
