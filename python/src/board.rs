//! The key-value store of a training job, as a pipeline's threads reach it.

use std::time::Duration;

use pyo3::prelude::*;
use pyo3::types::PyBytes;
use tfpipe::host::Board;

use crate::gate;

/// A `tfpipe._board.Board`. Any exception means that the store is gone, as when the rank that runs it has ended.
pub struct PythonBoard {
    board: Py<PyAny>,
    patience: Duration,
}

impl PythonBoard {
    pub fn new(board: Bound<PyAny>) -> PyResult<PythonBoard> {
        let patience = Duration::from_secs_f64(board.getattr("patience")?.extract()?);
        Ok(PythonBoard { board: board.unbind(), patience })
    }
}

impl Board for PythonBoard {
    fn post(&self, key: &str, value: &[u8]) -> Option<()> {
        gate::enter(|py| self.board.call_method1(py, "post", (key, PyBytes::new(py, value))).ok().map(drop))?
    }

    fn read(&self, keys: &[String]) -> Option<Vec<Option<Vec<u8>>>> {
        gate::enter(|py| self.board.call_method1(py, "read", (keys,)).and_then(|values| values.extract(py)).ok())?
    }

    fn patience(&self) -> Duration {
        self.patience
    }
}
