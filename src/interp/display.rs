//! Values as text for people.

use std::fmt;

use super::{Keys, Value};
use crate::tensor::{Dense, Tensor, key};
use crate::wording::{commas, excerpt, quoted};

impl Value {
    /// What it is, without its data: a spec, a dataset's with its size, or a signature.
    pub fn summary(&self) -> String {
        let summaries = |items: &[Value]| commas(items.iter().map(Value::summary));
        match self {
            Value::Tensor(term) => term.settled_spec().to_string(),
            Value::Dataset(dataset) => format!("{dataset:?}, {}", dataset.size),
            Value::Str(bytes) => excerpt(bytes, 60),
            Value::List(items) if items.len() > 8 => self.describe(),
            Value::List(items) => format!("[{}]", summaries(items)),
            Value::Tuple(items) => format!("({})", summaries(items)),
            Value::Record(record) => {
                let field =
                    |value: &Value| if let Value::Dataset(_) = value { value.inline() } else { value.summary() };
                format!("{{{}}}", commas(record.iter().map(|(name, value)| format!("{}: {}", key(name), field(value)))))
            }
            _ => self.inline(),
        }
    }

    /// On one line, with tensors as their values alone.
    pub fn inline(&self) -> String {
        let inline = |items: &[Value]| commas(items.iter().map(Value::inline));
        match self {
            Value::None => "none".into(),
            Value::Bool(flag) => flag.to_string(),
            Value::Int(number) => number.to_string(),
            Value::Float(number) => Tensor::from(Dense::scalar(*number)).inline(),
            Value::Str(bytes) => quoted(bytes),
            Value::Tensor(term) => term.known().map_or_else(|| term.settled_spec().to_string(), Tensor::inline),
            Value::List(items) => format!("[{}]", inline(items)),
            Value::Tuple(items) if items.len() == 1 => format!("({},)", inline(items)),
            Value::Tuple(items) => format!("({})", inline(items)),
            Value::Record(record) => {
                let key = |name: &str| if record.keys() == Keys::Integers { name.into() } else { key(name) };
                format!(
                    "{{{}}}",
                    commas(record.iter().map(|(name, value)| format!("{}: {}", key(name), value.inline())))
                )
            }
            Value::Dataset(dataset) => format!("{dataset:?}"),
            Value::Closure(closure) if closure.function.name.is_some() => format!("fn {}", closure.signature()),
            Value::Closure(closure) => closure.signature(),
            Value::Builtin(forms) => format!("fn {}", forms[0].builtin.signature),
            Value::Foreign(function) => format!("fn {}", function.name()),
            Value::DType(dtype) => dtype.to_string(),
            Value::Spec(spec) => spec.to_string(),
            Value::Unknown => "unknown".into(),
        }
    }
}

/// A tensor in full, with its spec; anything else on one line.
impl fmt::Display for Value {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Value::Tensor(term) if let Some(tensor) = term.known() => tensor.fmt(f),
            _ => f.write_str(&self.inline()),
        }
    }
}
