//! `tfpipe._native`: scripts and passes as Python objects. What users see is built on it in `tfpipe/`.

mod arrow;
mod board;
mod convert;
mod function;
mod gate;
mod pipeline;
mod plain;
mod waiting;

use std::ffi::OsString;

use pyo3::prelude::*;

#[global_allocator]
static ALLOCATOR: tfpipe::Allocator = tfpipe::Allocator;

/// Runs the `tfp` command, and says whether all went well.
#[pyfunction]
fn command(py: Python, arguments: Vec<OsString>) -> bool {
    py.detach(|| tfpipe::command(arguments))
}

#[pyfunction]
fn cores() -> usize {
    tfpipe::host::cores()
}

#[pyfunction]
fn is_interrupted() -> bool {
    tfpipe::host::is_interrupted()
}

#[pyfunction]
fn sliced_params(text: Vec<u8>, implied: Vec<String>) -> Vec<(String, usize, bool)> {
    tfpipe::host::sliced_params(&String::from_utf8_lossy(&text), &implied)
}

/// Ends this process soon after its `parent`, even if a function never lets go of the GIL.
#[cfg(unix)]
#[pyfunction]
fn exit_with_parent(parent: u32) {
    std::thread::spawn(move || {
        while std::os::unix::process::parent_id() == parent {
            std::thread::sleep(std::time::Duration::from_millis(100));
        }
        signal_hook::low_level::exit(1);
    });
}

#[pymodule]
mod _native {
    #[pymodule_export]
    use super::arrow::{ArrowStream, read_arrow};
    #[pymodule_export]
    use super::convert::{Field, MappedArray};
    #[cfg(unix)]
    #[pymodule_export]
    use super::exit_with_parent;
    #[pymodule_export]
    use super::gate::{close, renew_gate};
    #[pymodule_export]
    use super::pipeline::{Pass, Pipeline, Place, Program, Routine, run};
    #[pymodule_export]
    use super::waiting::Error;
    #[pymodule_export]
    use super::{command, cores, is_interrupted, sliced_params};

    #[pymodule_init]
    fn init(_module: &pyo3::Bound<'_, pyo3::types::PyModule>) -> pyo3::PyResult<()> {
        tfpipe::Allocator::keep_freed_batches();
        Ok(())
    }

    #[pymodule_export]
    const VERSION: &str = env!("CARGO_PKG_VERSION");
    #[pymodule_export]
    const LEAST_MAPPED_BYTES: u64 = tfpipe::host::LEAST_MAPPED_BYTES;
}
