//! Waiting for a worker with the GIL released, and its failures as exceptions.

use std::time::Duration;

use pyo3::exceptions::{PyException, PySystemExit};
use pyo3::intern;
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use tfpipe::host::{Failure, HOLD_LESS, Polled, Worker};

use crate::function::Exception;

/// How soon Ctrl-C is noticed.
const SIGNAL_INTERVAL: Duration = Duration::from_millis(50);

pyo3::create_exception!(
    tfpipe,
    Error,
    PyException,
    "A fault in a script, its parameters or its data, as `tfp` would show it."
);

pub fn exception(py: Python, failure: Failure) -> PyErr {
    // A daemon thread ends on this one in silence.
    if crate::gate::is_closed() && failure.cause.is_some() {
        return PySystemExit::new_err(failure.rendered);
    }
    let error = Error::new_err(failure.rendered.trim_end().to_owned());
    let raised = failure.cause.as_deref().and_then(|cause| cause.downcast_ref::<Exception>());
    error.set_cause(py, raised.and_then(|raised| raised.exception.as_ref()).map(|cause| cause.clone_ref(py)));
    error
}

/// The worker's next result. After a signal's exception it can be waited for again.
pub fn next<T: Send + 'static>(py: Python, worker: &Worker<Result<T, Failure>>) -> PyResult<T> {
    static TURNS: PyOnceLock<Py<PyModule>> = PyOnceLock::new();
    let polled = worker.poll(Duration::ZERO);
    if !matches!(polled, Polled::Pending) {
        return wait(py, worker, polled);
    }
    // This thread draws no random numbers while it waits, so the pipeline's functions may have the generators.
    let turns = TURNS.get_or_try_init(py, || py.import("tfpipe._turns").map(Bound::unbind))?.bind(py);
    let outcome = turns.call_method0(intern!(py, "lend")).and_then(|_| wait(py, worker, polled));
    let is_by_signal = outcome.as_ref().is_err_and(|error| !error.is_instance_of::<Error>(py));
    turns.call_method1(intern!(py, "reclaim"), (!is_by_signal,))?;
    outcome
}

fn wait<T: Send + 'static>(
    py: Python,
    worker: &Worker<Result<T, Failure>>,
    mut polled: Polled<Result<T, Failure>>,
) -> PyResult<T> {
    loop {
        match polled {
            Polled::Ready(outcome) => return outcome.map_err(|failure| exception(py, failure)),
            Polled::Pending => py.check_signals()?,
            Polled::OutOfMemory => return Err(Error::new_err(format!("error: out of memory\n  help: {HOLD_LESS}"))),
            Polled::Gone => {
                return Err(Error::new_err(
                    "error: the pipeline's thread could not start, or has crashed\n  \
                 help: each open iterator has threads, which count against `ulimit -d`, `-v` and `-u`; close some",
                ));
            }
        }
        polled = py.detach(|| worker.poll(SIGNAL_INTERVAL));
    }
}
