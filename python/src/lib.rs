//! `tfpipe._native`: scripts and passes as Python objects. What users see is built on it in `tfpipe/`.

mod convert;
mod function;
mod gate;
mod pipeline;
mod waiting;

use std::ffi::OsString;

use pyo3::prelude::*;

/// Pipelines free large buffers on other threads than made them, which this allocator does well.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// Runs the `tfp` command, and says whether all went well.
#[pyfunction]
fn command(py: Python, arguments: Vec<OsString>) -> bool {
    py.detach(|| tfpipe::command(arguments))
}

#[pymodule]
mod _native {
    #[pymodule_export]
    use super::command;
    #[pymodule_export]
    use super::gate::close;
    #[pymodule_export]
    use super::pipeline::{Pass, Pipeline, Place, Program, run};
    #[pymodule_export]
    use super::waiting::Error;

    #[pymodule_export]
    const VERSION: &str = env!("CARGO_PKG_VERSION");
}
