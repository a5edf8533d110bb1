//! The Arrow C stream interface, in and out.

use std::ffi::CStr;

use arrow_array::ffi_stream::{FFI_ArrowArrayStream, RecordBatchStreamReader};
use arrow_array::{RecordBatch, RecordBatchReader};
use arrow_schema::{ArrowError, SchemaRef};
use pyo3::exceptions::PyTypeError;
use pyo3::prelude::*;
use pyo3::types::PyCapsule;
use tfpipe::host::{ArrowPass, Datum};

use crate::convert::to_python;
use crate::waiting;

const CAPSULE_NAME: &CStr = c"arrow_array_stream";

/// The table in what `__arrow_c_stream__` gave, as a dict of columns.
#[pyfunction]
pub fn read_arrow<'py>(py: Python<'py>, stream: &Bound<'py, PyCapsule>) -> PyResult<Bound<'py, PyAny>> {
    let pointer = stream.pointer_checked(Some(CAPSULE_NAME))?;
    // SAFETY: by the interface, a capsule of this name holds a stream. It is moved out, and left marked as released.
    let table = unsafe { RecordBatchStreamReader::from_raw(pointer.cast().as_ptr()) };
    let table = table.map_err(|cause| PyTypeError::new_err(format!("this is not a table of Arrow's: {cause}")))?;
    to_python(py, py.detach(|| Datum::of_arrow(table)).map_err(PyTypeError::new_err)?)
}

/// It waits for the first batch, which settles the schema.
pub fn stream(py: Python<'_>, pass: ArrowPass) -> PyResult<Bound<'_, PyCapsule>> {
    let first = waiting::next(py, &pass)?.expect("a first batch");
    let batches = Batches { schema: first.schema(), first: Some(first), pass: Some(pass) };
    PyCapsule::new_with_value(py, FFI_ArrowArrayStream::new(Box::new(batches)), CAPSULE_NAME)
}

struct Batches {
    schema: SchemaRef,
    first: Option<RecordBatch>,
    /// None after its end.
    pass: Option<ArrowPass>,
}

impl Iterator for Batches {
    type Item = Result<RecordBatch, ArrowError>;

    fn next(&mut self) -> Option<Self::Item> {
        if let Some(first) = self.first.take() {
            return Some(Ok(first));
        }
        let pass = self.pass.take()?;
        // The consumer may hold the GIL, which the pipeline's functions need. Waiting releases it.
        let outcome = Python::try_attach(|py| waiting::next(py, &pass).map_err(|error| error.to_string()));
        let batch = outcome.unwrap_or_else(|| Err("Python is exiting".into())).transpose()?;
        self.pass = batch.is_ok().then_some(pass);
        Some(batch.map_err(|message| ArrowError::ExternalError(message.replace('\0', " ").into())))
    }
}

impl RecordBatchReader for Batches {
    fn schema(&self) -> SchemaRef {
        self.schema.clone()
    }
}
