//! Scalars and whole elements as Python's own plain objects.

use pyo3::exceptions::PyOverflowError;
use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyDate, PyDateTime, PyDelta, PyDict, PyList, PyString, PyTuple};
use pyo3::{IntoPyObjectExt, intern};
use tfpipe::host::{Rows, Scalar, Span, Step};

use crate::convert::helpers;

/// Bytes that aren't UTF-8, which only a file's name has, are kept as `os.fsdecode` keeps them.
pub fn text<'py>(py: Python<'py>, utf8: &[u8]) -> PyResult<Bound<'py, PyAny>> {
    let escaped = |_| PyBytes::new(py, utf8).call_method1("decode", ("utf-8", "surrogateescape"));
    PyString::from_bytes(py, utf8).map(Bound::into_any).or_else(escaped)
}

fn delta(py: Python<'_>, Span { days, seconds, microseconds }: Span) -> PyResult<Bound<'_, PyDelta>> {
    let days = days.try_into().map_err(|_| PyOverflowError::new_err("a time is out of the range of `datetime`"))?;
    PyDelta::new(py, days, seconds, microseconds, true)
}

pub fn scalar<'py>(py: Python<'py>, scalar: Scalar) -> PyResult<Bound<'py, PyAny>> {
    let epoch = || PyDateTime::new(py, 1970, 1, 1, 0, 0, 0, 0, None);
    match scalar {
        Scalar::None | Scalar::Json(b"") => Ok(py.None().into_bound(py)),
        Scalar::Bool(flag) => flag.into_bound_py_any(py),
        Scalar::Int(number) => number.into_bound_py_any(py),
        Scalar::Unsigned(number) => number.into_bound_py_any(py),
        Scalar::Float(number) => number.into_bound_py_any(py),
        Scalar::Text(utf8) => text(py, utf8),
        Scalar::Bytes(bytes) => bytes.into_bound_py_any(py),
        Scalar::Json(json) => helpers(py)?.call_method1(intern!(py, "from_json"), (text(py, json)?,)),
        Scalar::Date(days) => PyDate::new(py, 1970, 1, 1)?.add(delta(py, Span { days, seconds: 0, microseconds: 0 })?),
        Scalar::Timestamp(span, None) => epoch()?.add(delta(py, span)?),
        Scalar::Timestamp(span, Some(zone)) => {
            helpers(py)?.call_method1(intern!(py, "in_zone"), (delta(py, span)?, zone))
        }
        Scalar::Duration(span) => delta(py, span).map(Bound::into_any),
        Scalar::TimeOfDay(span) => epoch()?.add(delta(py, span)?)?.call_method0(intern!(py, "time")),
    }
}

/// A container that is being filled.
enum Open<'py> {
    List(Vec<Bound<'py, PyAny>>),
    Tuple(Vec<Bound<'py, PyAny>>),
    /// With the key of its next value.
    Dict(Bound<'py, PyDict>, Option<Bound<'py, PyString>>),
}

struct Builder<'py> {
    py: Python<'py>,
    open: Vec<Open<'py>>,
    /// Each key is made once. They are known by the address of their name.
    keys: rustc_hash::FxHashMap<usize, Bound<'py, PyString>>,
}

impl<'py> Builder<'py> {
    /// Gives the whole value after its last step.
    fn take(&mut self, step: Step) -> PyResult<Option<Bound<'py, PyAny>>> {
        let py = self.py;
        let value = match step {
            Step::Scalar(value) => scalar(py, value)?,
            Step::BeginList => return Ok(self.begin(Open::List(Vec::new()))),
            Step::BeginTuple => return Ok(self.begin(Open::Tuple(Vec::new()))),
            Step::BeginDict => return Ok(self.begin(Open::Dict(PyDict::new(py), None))),
            Step::Key(name) => {
                if let Some(Open::Dict(_, key)) = self.open.last_mut() {
                    *key = Some(
                        self.keys.entry(name.as_ptr().addr()).or_insert_with(|| PyString::intern(py, name)).clone(),
                    );
                }
                return Ok(None);
            }
            Step::End => match self.open.pop().expect("only what has begun ends") {
                Open::List(items) => PyList::new(py, items)?.into_any(),
                Open::Tuple(items) => PyTuple::new(py, items)?.into_any(),
                Open::Dict(dict, _) => dict.into_any(),
            },
        };
        match self.open.last_mut() {
            Some(Open::List(items) | Open::Tuple(items)) => items.push(value),
            Some(Open::Dict(dict, key)) => dict.set_item(key.take(), value)?,
            None => return Ok(Some(value)),
        }
        Ok(None)
    }

    fn begin(&mut self, container: Open<'py>) -> Option<Bound<'py, PyAny>> {
        self.open.push(container);
        None
    }
}

/// A list of the elements.
pub fn rows<'py>(py: Python<'py>, rows: &Rows) -> PyResult<Bound<'py, PyAny>> {
    let mut builder = Builder { py, open: Vec::new(), keys: Default::default() };
    let mut outcome = Ok(None);
    rows.walk(|step| {
        if outcome.is_ok() {
            outcome = builder.take(step);
        }
    });
    outcome.map(|list| list.expect("the last step ends the list"))
}
