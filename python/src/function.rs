//! A Python function or data set, as a pipeline's threads call it.

use std::fmt;
use std::sync::Arc;

use pyo3::exceptions::{PyBaseException, PyRuntimeError};
use pyo3::intern;
use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyDict, PyIterator, PyTuple};
use tfpipe::host::{Arguments, Callable, Datum, Function, Generated, Raised, Role, Spec};

use crate::convert::{from_python, helpers, to_python};
use crate::gate;
use crate::waiting::Error;

/// A `tfpipe._code.Code`. None only while it is dropped.
struct PythonCode(Option<Py<PyAny>>);

/// The attributes of `tfpipe._code.Code`.
#[derive(FromPyObject)]
struct Description {
    name: String,
    version: Vec<u8>,
    arity: (usize, usize),
    role: String,
    length: u64,
    may_draw: bool,
    has_exact_floats: bool,
    spec: Option<String>,
}

pub fn function_of(code: Bound<PyAny>) -> PyResult<Function> {
    let Description { name, version, arity, role, length, may_draw, has_exact_floats, spec } = code.extract()?;
    let role = match &*role {
        "items" => Role::Items(length),
        "columns" => Role::Columns(length),
        "batches" => Role::Batches,
        _ => Role::Function,
    };
    let spec = spec.map(|text| Spec::parse(&text)).transpose().map_err(Error::new_err)?;
    let body = Box::new(PythonCode(Some(code.unbind())));
    Ok(Function { name, version, arity: arity.0..=arity.1, role, may_draw, has_exact_floats, spec, body })
}

/// An exception, with its text at hand so that showing it needs no GIL.
#[derive(Debug)]
pub struct Exception {
    text: String,
    pub exception: Option<PyErr>,
}

impl fmt::Display for Exception {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.text)
    }
}

impl std::error::Error for Exception {}

fn raised(py: Python, error: PyErr) -> Raised {
    let judge = || helpers(py)?.call_method1("is_of_element", (error.value(py),))?.is_truthy();
    let is_of_element = judge().unwrap_or(false);
    Raised { cause: Arc::new(Exception { text: error.to_string(), exception: Some(error) }), is_of_element }
}

fn in_python<T>(work: impl FnOnce(Python) -> PyResult<T>) -> Result<T, Raised> {
    gate::enter(|py| work(py).map_err(|error| raised(py, error))).unwrap_or_else(|| {
        let cause = Arc::new(Exception { text: "Python's exit".into(), exception: None });
        Err(Raised { cause, is_of_element: false })
    })
}

fn split(py: Python<'_>, arguments: Arguments) -> PyResult<(Bound<'_, PyTuple>, Bound<'_, PyDict>)> {
    let mut positional = Vec::new();
    let named = PyDict::new(py);
    for (name, datum) in arguments {
        match name {
            Some(name) => named.set_item(name, to_python(py, datum)?)?,
            None => positional.push(to_python(py, datum)?),
        }
    }
    Ok((PyTuple::new(py, positional)?, named))
}

/// The `count` outcomes that `start` gives an iterator over. Each is a result or an exception, and is copied before the
/// next is asked for, since its memory may be used again. A failure of the iterator stands for all that are left.
fn outcomes(count: usize, start: impl FnOnce(Python) -> PyResult<Bound<PyAny>>) -> Vec<Result<Datum, Raised>> {
    let mut all = Vec::with_capacity(count);
    let ended = in_python(|py| {
        for outcome in start(py)?.try_iter()? {
            let outcome = outcome?;
            let is_error = outcome.is_instance_of::<PyBaseException>();
            let datum = if is_error { Err(PyErr::from_value(outcome)) } else { from_python(&outcome) };
            all.push(datum.map_err(|error| raised(py, error)));
        }
        (all.len() == count).then_some(()).ok_or_else(|| PyRuntimeError::new_err("a call has no outcome"))
    });
    if let Err(failure) = ended {
        all.resize_with(count, || Err(failure.clone()));
    }
    all
}

impl PythonCode {
    fn object<'py>(&self, py: Python<'py>) -> &Bound<'py, PyAny> {
        self.0.as_ref().expect("it is there until it is dropped").bind(py)
    }
}

impl Callable for PythonCode {
    fn call(&self, arguments: Arguments, seed: u64) -> Result<Datum, Raised> {
        let mut only = outcomes(1, |py| {
            let (positional, named) = split(py, arguments)?;
            self.object(py).call_method1(intern!(py, "call"), (positional, named, seed))
        });
        only.swap_remove(0)
    }

    fn call_on_rows(&self, columns: Datum, unpacked: bool, seeds: &[u64]) -> Vec<Result<Datum, Raised>> {
        outcomes(seeds.len(), |py| {
            let seeds: Vec<u8> = seeds.iter().flat_map(|seed| seed.to_ne_bytes()).collect();
            let arguments = (to_python(py, columns)?, unpacked, PyBytes::new(py, &seeds));
            self.object(py).call_method1(intern!(py, "call_on_rows"), arguments)
        })
    }

    fn fingerprint(&self) -> Result<Vec<u8>, String> {
        let outcome = gate::enter(|py| {
            let compute = || self.object(py).call_method0("fingerprint")?.extract();
            compute().map_err(|error: PyErr| error.value(py).to_string())
        });
        outcome.unwrap_or_else(|| Err("Python is exiting".into()))
    }

    fn has_drawn(&self) -> bool {
        in_python(|py| self.object(py).getattr("has_drawn")?.is_truthy()).unwrap_or(false)
    }

    fn generate(&self, arguments: Arguments, seed: u64) -> Result<Generated, Raised> {
        let values = in_python(|py| {
            let (positional, named) = split(py, arguments)?;
            Ok(self.object(py).call_method1("generate", (positional, named, seed))?.try_iter()?.unbind())
        });
        Ok(Box::new(Generator(Some(values?))))
    }
}

/// So that its worker processes end now, and not when Python next calls us.
impl Drop for PythonCode {
    fn drop(&mut self) {
        self.0.take().map(|code| gate::enter(|py| code.drop_ref(py)));
    }
}

/// None after its end or an exception.
struct Generator(Option<Py<PyIterator>>);

impl Iterator for Generator {
    type Item = Result<Datum, Raised>;

    fn next(&mut self) -> Option<Self::Item> {
        let values = self.0.take()?;
        let step = in_python(|py| {
            let mut values = values.into_bound(py);
            let datum = values.next().map(|value| from_python(&value?)).transpose()?;
            self.0 = datum.is_some().then(|| values.unbind());
            Ok(datum)
        });
        step.transpose()
    }
}

/// So that its `finally` runs now, and not when Python next calls us.
impl Drop for Generator {
    fn drop(&mut self) {
        self.0.take().map(|values| gate::enter(|py| values.drop_ref(py)));
    }
}
