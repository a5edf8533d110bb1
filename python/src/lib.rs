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

#[pymodule]
mod _native {
    #[pymodule_export]
    use super::arrow::read_arrow;
    #[pymodule_export]
    use super::convert::{Field, MappedArray};
    #[pymodule_export]
    use super::gate::close;
    #[pymodule_export]
    use super::pipeline::{Pass, Pipeline, Place, Program, Routine, run};
    #[pymodule_export]
    use super::waiting::Error;
    #[pymodule_export]
    use super::{command, cores};

    #[pymodule_export]
    const VERSION: &str = env!("CARGO_PKG_VERSION");
    #[pymodule_export]
    const LEAST_MAPPED_BYTES: u64 = tfpipe::host::LEAST_MAPPED_BYTES;
}
