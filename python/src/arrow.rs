//! The Arrow C stream interface, in and out.

use std::collections::VecDeque;
use std::ffi::CStr;
use std::iter::Fuse;
use std::sync::{Mutex, PoisonError};

use arrow_array::ffi_stream::{FFI_ArrowArrayStream, RecordBatchStreamReader};
use arrow_array::{RecordBatch, RecordBatchIterator, RecordBatchReader};
use arrow_schema::{ArrowError, SchemaRef};
use pyo3::exceptions::PyTypeError;
use pyo3::prelude::*;
use pyo3::types::PyCapsule;
use tfpipe::host::{ArrowPass, Datum};

use crate::convert::to_python;
use crate::waiting;

const CAPSULE_NAME: &CStr = c"arrow_array_stream";

fn reader_of(stream: &Bound<PyCapsule>) -> PyResult<RecordBatchStreamReader> {
    let pointer = stream.pointer_checked(Some(CAPSULE_NAME))?;
    // SAFETY: by the interface, a capsule of this name holds a stream. It is moved out, and left marked as released.
    let reader = unsafe { RecordBatchStreamReader::from_raw(pointer.cast().as_ptr()) };
    reader.map_err(|cause| PyTypeError::new_err(format!("this is not a table of Arrow's: {cause}")))
}

fn columns_of(py: Python<'_>, table: impl RecordBatchReader + Send) -> PyResult<Bound<'_, PyAny>> {
    to_python(py, py.detach(|| Datum::of_arrow(table)).map_err(PyTypeError::new_err)?)
}

/// The table in what `__arrow_c_stream__` gave, as a dict of columns.
#[pyfunction]
pub fn read_arrow<'py>(py: Python<'py>, stream: &Bound<'py, PyCapsule>) -> PyResult<Bound<'py, PyAny>> {
    columns_of(py, reader_of(stream)?)
}

/// What `__arrow_c_stream__` gave, to be read a batch at a time. Each is a dict of columns.
#[pyclass(module = "tfpipe._native")]
pub struct ArrowStream {
    /// The mutex only makes it `Sync`, and is never locked.
    reader: Mutex<Fuse<RecordBatchStreamReader>>,
    schema: SchemaRef,
    /// Batches that have been read but not taken. None is empty.
    ahead: VecDeque<RecordBatch>,
}

#[pymethods]
impl ArrowStream {
    #[new]
    fn new(stream: &Bound<PyCapsule>) -> PyResult<ArrowStream> {
        let reader = reader_of(stream)?;
        Ok(ArrowStream { schema: reader.schema(), reader: Mutex::new(reader.fuse()), ahead: VecDeque::new() })
    }

    /// Whether at least `count` batches are left.
    fn has(&mut self, py: Python, count: usize) -> PyResult<bool> {
        let reader = self.reader.get_mut().unwrap_or_else(PoisonError::into_inner);
        while self.ahead.len() < count {
            let Some(batch) = py.detach(|| reader.next()) else { return Ok(false) };
            let batch = batch.map_err(|cause| PyTypeError::new_err(format!("cannot read the table: {cause}")))?;
            self.ahead.extend(Some(batch).filter(|batch| batch.num_rows() > 0));
        }
        Ok(true)
    }

    /// The batches that `has` has read, as one. They stay.
    fn peek<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        columns_of(py, RecordBatchIterator::new(self.ahead.iter().cloned().map(Ok), self.schema.clone()))
    }

    /// The first of the batches that `has` has read.
    fn take<'py>(&mut self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        columns_of(py, RecordBatchIterator::new(self.ahead.pop_front().map(Ok), self.schema.clone()))
    }

    /// All that is left, as one batch.
    fn take_all<'py>(&mut self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        let reader = self.reader.get_mut().unwrap_or_else(PoisonError::into_inner);
        columns_of(py, RecordBatchIterator::new(self.ahead.drain(..).map(Ok).chain(reader), self.schema.clone()))
    }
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
