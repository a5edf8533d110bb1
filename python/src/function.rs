//! A Python function, as a pipeline's threads call it.

use std::fmt;
use std::sync::Arc;

use pyo3::prelude::*;
use pyo3::types::{PyDict, PyIterator, PyTuple};
use tfpipe::host::{Arguments, Callable, Datum, Raised};

use crate::convert::{from_python, helpers, to_python};
use crate::gate;

pub struct PythonFunction(pub Py<PyAny>);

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

fn in_python<T>(work: impl FnOnce(Python) -> PyResult<T>) -> Result<T, Raised> {
    let raised =
        |text, exception, is_of_element| Raised { cause: Arc::new(Exception { text, exception }), is_of_element };
    let outcome = gate::enter(|py| {
        work(py).map_err(|error| {
            let judge = || helpers(py)?.call_method1("is_of_element", (error.value(py),))?.is_truthy();
            let is_of_element = judge().unwrap_or(false);
            raised(error.to_string(), Some(error), is_of_element)
        })
    });
    outcome.unwrap_or_else(|| Err(raised("Python's exit".into(), None, false)))
}

impl PythonFunction {
    fn apply<'py>(&self, py: Python<'py>, arguments: Arguments) -> PyResult<Bound<'py, PyAny>> {
        let (mut positional, named) = (Vec::new(), PyDict::new(py));
        for (name, datum) in arguments {
            match name {
                Some(name) => named.set_item(name, to_python(py, datum)?)?,
                None => positional.push(to_python(py, datum)?),
            }
        }
        self.0.bind(py).call(PyTuple::new(py, positional)?, Some(&named))
    }
}

impl Callable for PythonFunction {
    fn call(&self, arguments: Arguments) -> Result<Datum, Raised> {
        in_python(|py| from_python(&self.apply(py, arguments)?))
    }

    fn fingerprint(&self) -> Result<Vec<u8>, String> {
        let outcome = gate::enter(|py| {
            let compute = || py.import("tfpipe._fingerprint")?.call_method1("fingerprint", (&self.0,))?.extract();
            compute().map_err(|error: PyErr| error.value(py).to_string())
        });
        outcome.unwrap_or_else(|| Err("Python is exiting".into()))
    }

    fn generate(&self, arguments: Arguments) -> Result<Box<dyn Iterator<Item = Result<Datum, Raised>> + Send>, Raised> {
        Ok(Box::new(Generator(Some(in_python(|py| Ok(self.apply(py, arguments)?.try_iter()?.unbind()))?))))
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
