//! One dense tensor as a string: TensorFlow's `TensorProto`.

use super::wire::{Malformed, Value, each_field, each_value, put_bytes, put_nested, put_number};
use crate::error::{Error, Result, bail, ensure, fault};
use crate::limits::check_record_bytes;
use crate::tensor::{Buffer, DType, Dense, DenseBuilder, Job, Op, Operand, Shape, StringsBuilder, Tensor, TensorSpec};
use crate::wording::plural;

/// The fields of a `TensorProto`, of its shape, and of an axis of that.
const DTYPE: u64 = 1;
const SHAPE: u64 = 2;
const CONTENT: u64 = 4;
const AXIS: u64 = 2;
const SIZE: u64 = 1;

/// TensorFlow's number for a dtype, and the field that lists its values where there is no content.
fn numbers_of(dtype: DType) -> (u64, u64) {
    match dtype {
        DType::Float32 => (1, 5),
        DType::Float64 => (2, 6),
        DType::Int32 => (3, 7),
        DType::UInt8 => (4, 7),
        DType::Int16 => (5, 7),
        DType::Int8 => (6, 7),
        DType::String | DType::Bytes | DType::Json => (7, 8),
        DType::Int64 | DType::Date | DType::Timestamp(..) | DType::Duration(_) | DType::TimeOfDay(_) => (9, 10),
        DType::Bool => (10, 11),
        DType::BFloat16 => (14, 13),
        DType::UInt16 => (17, 7),
        DType::Float16 => (19, 13),
        DType::UInt32 => (22, 16),
        DType::UInt64 => (23, 17),
    }
}

pub struct SerializeTensor;

impl Op for SerializeTensor {
    fn spec(&self, inputs: &[Operand]) -> Result<TensorSpec> {
        inputs[0].require_dense()?;
        Ok(TensorSpec::scalar(DType::Bytes))
    }

    fn run(&self, job: &Job) -> Result<Tensor> {
        let tensor = job.dense(0);
        let ((code, listed), mut out) = (numbers_of(tensor.dtype()), StringsBuilder::default());
        put_number(&mut out.bytes, DTYPE, code);
        put_nested(&mut out.bytes, SHAPE, |out| {
            for &size in tensor.shape() {
                put_nested(out, AXIS, |out| {
                    if size > 0 {
                        put_number(out, SIZE, size as u64);
                    }
                });
            }
        });
        if tensor.dtype() == DType::String {
            tensor.strings().iter().for_each(|string| put_bytes(&mut out.bytes, listed, string));
        } else if tensor.size() > 0 {
            put_bytes(&mut out.bytes, CONTENT, tensor.bytes());
        }
        out.end();
        Ok(out.finish(&[]).into())
    }
}

pub struct ParseTensor(pub DType);

impl Op for ParseTensor {
    fn spec(&self, inputs: &[Operand]) -> Result<TensorSpec> {
        inputs[0].require("serialized", "a string", |dtype| dtype == DType::String)?;
        inputs[0].require_scalar("serialized")?;
        ensure!(
            self.0.is_plain() || self.0 == DType::Bytes, "a serialized tensor holds no {}", self.0;
            "parse it as it was stored"
        );
        Ok(TensorSpec::dense(if self.0 == DType::String { DType::Bytes } else { self.0 }, Shape::ANY_RANK))
    }

    fn run(&self, job: &Job) -> Result<Tensor> {
        let message = job.dense(0).bytes();
        let dtype = self.0.storage();
        let Header { code, shape, content } = Header::of(message).map_err(not_a_tensor)?;
        match DType::PLAIN.into_iter().find(|&stored| numbers_of(stored).0 == code) {
            Some(stored) => {
                ensure!(stored == dtype, "the tensor holds {stored}, not {dtype}"; "parse it as `{stored}`");
            }
            None if code == 0 => return Err(not_a_tensor(Malformed)),
            None => bail!("the tensor holds TensorFlow's dtype {code}, which tfp lacks"; "store it in another dtype"),
        }
        let spec = TensorSpec::dense(dtype, Shape::of(&shape));
        spec.check_limits()?;
        let size: usize = shape.iter().product();
        if content.is_empty() {
            return Ok(filled(&listed_values(message, dtype).map_err(not_a_tensor)?, &spec, &shape)?.into());
        }
        ensure!(
            dtype != DType::String && content.len() == size * dtype.width(),
            "the tensor is {spec}, but its content is {}", plural(content.len(), "byte"); "{SERIALIZE_AGAIN}"
        );
        Ok(from_bytes(dtype, content).reshaped(&shape).into())
    }
}

const SERIALIZE_AGAIN: &str = "pass a string that `io.serialize_tensor` made";

fn not_a_tensor(_: Malformed) -> Error {
    fault!("the bytes are not a serialized tensor"; "{SERIALIZE_AGAIN}")
}

#[derive(Default)]
struct Header<'a> {
    code: u64,
    shape: Vec<usize>,
    content: &'a [u8],
}

impl Header<'_> {
    fn of(message: &[u8]) -> Result<Header<'_>, Malformed> {
        let mut header = Header::default();
        each_field(message, |number, value| {
            match number {
                DTYPE => header.code = value.varint()?,
                SHAPE => {
                    each_value(value.bytes()?, AXIS, |axis| size_of_axis(axis).map(|size| header.shape.push(size)))?
                }
                CONTENT => header.content = value.bytes()?,
                _ => {}
            }
            Ok::<_, Malformed>(())
        })?;
        Ok(header)
    }
}

fn size_of_axis(axis: Value) -> Result<usize, Malformed> {
    let mut size = 0;
    each_value(axis.bytes()?, SIZE, |value| value.varint().map(|number| size = number as i64))?;
    usize::try_from(size).map_err(|_| Malformed)
}

/// The values that are listed one by one, as a vector.
fn listed_values(message: &[u8], dtype: DType) -> Result<Dense, Malformed> {
    let (field, width, mut bytes) = (numbers_of(dtype).1, dtype.width(), Vec::new());
    match dtype {
        DType::String => {
            let mut strings = StringsBuilder::default();
            each_value(message, field, |value| value.bytes().map(|string| strings.push(string)))?;
            return Ok(strings.into_vector());
        }
        DType::Float32 | DType::Float64 => {
            each_value(message, field, |value| value.fixed(width).map(|run| bytes.extend_from_slice(run)))?;
        }
        _ => {
            let mut numbers = Vec::new();
            each_value(message, field, |value| value.append_varints(&mut numbers))?;
            bytes.extend(numbers.iter().flat_map(|number| number.to_le_bytes().into_iter().take(width)));
        }
    }
    Ok(from_bytes(dtype, &bytes))
}

fn from_bytes(dtype: DType, bytes: &[u8]) -> Dense {
    let shape = [bytes.len() / dtype.width()];
    match dtype {
        DType::Bool => Dense::bools(&shape, bytes.iter().map(|&byte| byte != 0)),
        _ => Dense::from_buffer(dtype, &shape, Buffer::copy_of(bytes)),
    }
}

/// A list may stop early: its last value, or else zero, then fills the rest.
fn filled(listed: &Dense, spec: &TensorSpec, shape: &[usize]) -> Result<Dense> {
    let (count, size) = (listed.size(), shape.iter().product::<usize>());
    ensure!(count <= size, "the tensor is {spec}, but lists {}", plural(count, "value"); "{SERIALIZE_AGAIN}");
    let last = count.checked_sub(1).map_or_else(|| Dense::zeros(spec.dtype, &[]), |last| listed.row(last));
    check_record_bytes(spec, ((size - count) as u64).saturating_mul(last.byte_size() as u64))?;
    let mut values = DenseBuilder::with_capacity(spec.dtype, size);
    values.extend_all(listed);
    values.repeat(&last, size - count);
    Ok(values.finish(shape))
}
