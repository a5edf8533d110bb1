//! Between Python's objects and plain data. Whatever needs NumPy is left to `tfpipe/_convert.py`.

use std::path::PathBuf;

use pyo3::buffer::PyBuffer;
use pyo3::exceptions::{PyMemoryError, PyValueError};
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use pyo3::types::{PyBool, PyBytes, PyDict, PyFloat, PyInt, PyList, PyString, PyTuple};
use pyo3::{IntoPyObjectExt, intern};
use tfpipe::host::{self, Array, Datum};

use crate::function::function_of;
use crate::pipeline::{Pipeline, Routine};
use crate::plain;
use crate::waiting::Error;

const MOST_DEPTH: usize = 128;
/// A smaller array is copied even if nothing can change it, since giving it back takes the GIL.
const LEAST_LENT_BYTES: usize = 1 << 20;

pub fn helpers(py: Python<'_>) -> PyResult<&Bound<'_, PyModule>> {
    static MODULE: PyOnceLock<Py<PyModule>> = PyOnceLock::new();
    Ok(MODULE.get_or_try_init(py, || py.import("tfpipe._convert").map(Bound::unbind))?.bind(py))
}

/// Keeps the bytes of a NumPy array alive.
#[pyclass(frozen, module = "tfpipe._native")]
struct Memory {
    /// Boxed, because a short array holds its bytes in itself.
    _array: Box<Array>,
    #[pyo3(get, name = "__array_interface__")]
    interface: Py<PyDict>,
}

/// An array that lies in a file, in a map of our own that notices when the file changes.
#[pyclass(frozen, module = "tfpipe._native")]
pub struct MappedArray(Array);

#[pymethods]
impl MappedArray {
    /// None if the file hasn't those bytes.
    #[staticmethod]
    fn open(dtype: String, shape: Vec<usize>, path: PathBuf, start: usize, end: usize) -> Option<MappedArray> {
        Array::in_file(dtype, shape, &path, start..end).map(MappedArray)
    }

    /// A pickle holds the values, as a plain array.
    fn __reduce__<'py>(&self, py: Python<'py>) -> PyResult<(Bound<'py, PyAny>, (Bound<'py, PyAny>,))> {
        let values = self.0.copied().map_err(|reason| Error::new_err(format!("error: {reason}")))?;
        Ok((py.import("numpy")?.getattr("asarray")?, (ndarray(py, values)?,)))
    }
}

/// A column of an Arrow table.
#[pyclass(frozen, module = "tfpipe._native")]
pub struct Field(host::Field);

#[pymethods]
impl Field {
    #[new]
    fn new(pickled: &[u8]) -> PyResult<Field> {
        host::Field::from_bytes(pickled).map(Field).map_err(PyValueError::new_err)
    }

    fn __getnewargs__(&self) -> (Vec<u8>,) {
        (self.0.to_bytes(),)
    }
}

/// As the array interface names a dtype of NumPy's.
fn typestr(dtype: &str) -> String {
    let bits: usize = dtype.trim_start_matches(char::is_alphabetic).parse().unwrap_or(8);
    match dtype.split_once('[') {
        Some(("datetime64", unit)) => format!("=M8[{unit}"),
        Some((_, unit)) => format!("=m8[{unit}"),
        None if dtype == "bfloat16" => "=u2".into(),
        None => format!("={}{}", &dtype[..1], bits / 8),
    }
}

fn ndarray(py: Python<'_>, array: Array) -> PyResult<Bound<'_, PyAny>> {
    let (mut array, interface) = (Box::new(array), PyDict::new(py));
    let is_bfloat = array.dtype == "bfloat16";
    interface.set_item(intern!(py, "typestr"), typestr(&array.dtype))?;
    interface.set_item(intern!(py, "shape"), PyTuple::new(py, &array.shape)?)?;
    interface.set_item(intern!(py, "data"), (array.bytes_mut().as_mut_ptr().expose_provenance(), false))?;
    interface.set_item(intern!(py, "version"), 3)?;
    let maker = if is_bfloat { intern!(py, "bfloat16") } else { intern!(py, "dense") };
    helpers(py)?.call_method1(maker, (Memory { _array: array, interface: interface.unbind() },))
}

pub fn to_python(py: Python<'_>, datum: Datum) -> PyResult<Bound<'_, PyAny>> {
    let all = |items: Vec<Datum>| items.into_iter().map(|item| to_python(py, item)).collect::<PyResult<Vec<_>>>();
    match datum {
        Datum::None | Datum::Function(_) | Datum::Strings { .. } | Datum::Masked(_) => Ok(py.None().into_bound(py)),
        Datum::Bool(flag) => flag.into_bound_py_any(py),
        Datum::Int(number) => number.into_bound_py_any(py),
        Datum::Float(number) => number.into_bound_py_any(py),
        Datum::Bytes(bytes) => bytes.into_bound_py_any(py),
        Datum::Text(text) => plain::text(py, &text),
        Datum::List(items) => all(items)?.into_bound_py_any(py),
        Datum::Tuple(items) => PyTuple::new(py, all(items)?).map(Bound::into_any),
        Datum::Record(fields) => {
            let record = PyDict::new(py);
            fields.into_iter().try_for_each(|(name, field)| record.set_item(name, to_python(py, field)?))?;
            Ok(record.into_any())
        }
        Datum::Array(array) => ndarray(py, array),
        Datum::Scalars(scalars) => {
            let values = scalars.iter().map(|value| plain::scalar(py, value)).collect::<PyResult<Vec<_>>>()?;
            helpers(py)?.call_method1(intern!(py, "objects"), (values, scalars.shape()))
        }
        Datum::Rows(rows) => plain::rows(py, &rows),
        Datum::Field(field) => Field(field).into_bound_py_any(py),
        Datum::Sparse(parts) => {
            helpers(py)?.call_method1(intern!(py, "sparse"), PyTuple::new(py, all((*parts).into())?)?)
        }
        Datum::Ragged(parts) => {
            helpers(py)?.call_method1(intern!(py, "ragged"), PyTuple::new(py, all((*parts).into())?)?)
        }
        Datum::Routine(routine) => helpers(py)?.call_method1(intern!(py, "function"), (Routine(routine),)),
        Datum::Dataset(pipeline) => helpers(py)?.call_method1(intern!(py, "dataset"), (Pipeline(pipeline),)),
    }
}

pub fn from_python(object: &Bound<PyAny>) -> PyResult<Datum> {
    read(object, 0)
}

fn read(object: &Bound<PyAny>, depth: usize) -> PyResult<Datum> {
    if depth > MOST_DEPTH {
        return Err(PyValueError::new_err(format!("values nest more than {MOST_DEPTH} deep, or hold themselves")));
    }
    let inner = |item: Bound<PyAny>| read(&item, depth + 1);
    // NumPy's float64 is a kind of float, and must keep its dtype.
    Ok(match object {
        _ if object.is_none() => Datum::None,
        _ if object.is_instance_of::<PyBool>() => Datum::Bool(object.extract()?),
        _ if object.is_instance_of::<PyInt>() => Datum::Int(object.extract()?),
        _ if object.is_exact_instance_of::<PyFloat>() => Datum::Float(object.extract()?),
        _ if let Ok(text) = object.cast::<PyString>() => Datum::Text(match text.to_str() {
            Ok(text) => text.into(),
            Err(_) => text.call_method1("encode", ("utf-8", "surrogateescape"))?.extract()?,
        }),
        _ if let Ok(bytes) = object.cast::<PyBytes>() => Datum::Bytes(bytes.as_bytes().into()),
        _ if let Ok(list) = object.cast::<PyList>() => Datum::List(list.iter().map(inner).collect::<PyResult<_>>()?),
        _ if let Ok(tuple) = object.cast::<PyTuple>() => {
            Datum::Tuple(tuple.iter().map(inner).collect::<PyResult<_>>()?)
        }
        _ if let Ok(dict) = object.cast::<PyDict>() => Datum::Record(
            dict.iter().map(|(name, field)| Ok((name.extract()?, inner(field)?))).collect::<PyResult<_>>()?,
        ),
        _ if let Ok(mapped) = object.cast::<MappedArray>() => Datum::Array(mapped.get().0.clone()),
        _ if let Ok(field) = object.cast::<Field>() => Datum::Field(field.get().0.clone()),
        _ => read_parts(object, inner)?,
    })
}

/// Reads what `take_apart` makes of any other object.
fn read_parts<'py>(
    object: &Bound<'py, PyAny>,
    inner: impl Fn(Bound<'py, PyAny>) -> PyResult<Datum>,
) -> PyResult<Datum> {
    let py = object.py();
    let (kind, parts): (String, Bound<PyTuple>) =
        helpers(py)?.call_method1(intern!(py, "take_apart"), (object,))?.extract()?;
    let part = |position| inner(parts.get_item(position)?);
    Ok(match &*kind {
        "array" => {
            let (dtype, shape, bytes, is_immutable): (_, _, _, bool) = parts.extract()?;
            let bytes = Lent::new(bytes)?;
            let can_lend = is_immutable && bytes.0.len_bytes() >= LEAST_LENT_BYTES;
            Datum::Array(if can_lend {
                Array::lent_by(dtype, shape, bytes)
            } else {
                Array::copy_of(dtype, shape, bytes.as_ref()).map_err(PyMemoryError::new_err)?
            })
        }
        "strings" => parts.extract().map(|(shape, values, is_text)| Datum::Strings { shape, values, is_text })?,
        "masked" => Datum::Masked([part(0)?, part(1)?].into()),
        "sparse" => Datum::Sparse([part(0)?, part(1)?, part(2)?].into()),
        "ragged" => Datum::Ragged([part(0)?, part(1)?].into()),
        "code" => Datum::Function(function_of(parts.get_item(0)?)?),
        _ => part(0)?,
    })
}

/// Contiguous bytes that Python owns.
struct Lent(PyBuffer<u8>);

impl Lent {
    fn new(bytes: Bound<PyAny>) -> PyResult<Lent> {
        let buffer = PyBuffer::get(&bytes)?;
        buffer
            .is_c_contiguous()
            .then_some(Lent(buffer))
            .ok_or_else(|| PyValueError::new_err("the array is not contiguous"))
    }
}

impl AsRef<[u8]> for Lent {
    fn as_ref(&self) -> &[u8] {
        match self.0.len_bytes() {
            0 => &[],
            // SAFETY: the buffer is contiguous, and its exporter keeps it in place until it is released. Bytes that
            // may be written are only copied, under the GIL; the others are immutable.
            length => unsafe { std::slice::from_raw_parts(self.0.buf_ptr().cast(), length) },
        }
    }
}
