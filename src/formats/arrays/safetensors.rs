//! `.safetensors` files: a JSON header, and then each tensor's bytes.

use std::ops::Range;

use safetensors::tensor::TensorView;
use safetensors::{Dtype, SafeTensorError, SafeTensors};

use super::{Emit, fields, in_field, numbers, require_dense};
use crate::error::{Error, Result, bail, ensure, fault};
use crate::tensor::{Buffer, DType, Dims, Shape, Tensor, TensorSpec, Tree};
use crate::wording::printable;

/// Before the header comes its length.
const LENGTH_BYTES: usize = 8;
const METADATA: &str = "__metadata__";

const DTYPES: [(Dtype, DType); 13] = [
    (Dtype::BOOL, DType::Bool),
    (Dtype::I8, DType::Int8),
    (Dtype::I16, DType::Int16),
    (Dtype::I32, DType::Int32),
    (Dtype::I64, DType::Int64),
    (Dtype::U8, DType::UInt8),
    (Dtype::U16, DType::UInt16),
    (Dtype::U32, DType::UInt32),
    (Dtype::U64, DType::UInt64),
    (Dtype::F16, DType::Float16),
    (Dtype::BF16, DType::BFloat16),
    (Dtype::F32, DType::Float32),
    (Dtype::F64, DType::Float64),
];

struct Entry {
    dtype: DType,
    shape: Dims,
    /// Within the file.
    bytes: Range<usize>,
}

impl Entry {
    fn spec(&self) -> TensorSpec {
        TensorSpec::dense(self.dtype, Shape::of(&self.shape))
    }
}

pub fn parse(file: &Buffer) -> Result<Tree<Tensor>> {
    entries(file)?.try_map(|entry| {
        entry.spec().check_limits()?;
        Ok(numbers(entry.dtype, &entry.shape, file.slice(entry.bytes.clone()), false).into())
    })
}

pub fn spec(file: &Buffer) -> Result<Tree<TensorSpec>> {
    Ok(entries(file)?.map(Entry::spec))
}

/// Sorted by name, since the format keeps no order.
fn entries(file: &Buffer) -> Result<Tree<Entry>> {
    let (header_bytes, header) = SafeTensors::read_metadata(file.bytes()).map_err(damage)?;
    let mut tensors: Vec<_> = header.tensors().into_iter().collect();
    tensors.sort_by(|(a, _), (b, _)| a.cmp(b));
    let entries = tensors.into_iter().map(|(name, info)| {
        let Some(&(_, dtype)) = DTYPES.iter().find(|(theirs, _)| *theirs == info.dtype) else {
            return Err(in_field(&name)(fault!("tfp has no dtype for {}", info.dtype; "convert it to float32")));
        };
        let ((start, end), data) = (info.data_offsets, LENGTH_BYTES + header_bytes);
        Ok((name, Tree::Leaf(Entry { dtype, shape: info.shape[..].into(), bytes: data + start..data + end })))
    });
    Ok(Tree::record(entries.collect::<Result<Vec<_>>>()?))
}

fn damage(cause: SafeTensorError) -> Error {
    use SafeTensorError::*;
    match cause {
        HeaderTooSmall | InvalidHeaderLength => fault!("the file ends inside its header"),
        MetadataIncompleteBuffer => fault!("the file is cut short, or has more data than its header says"),
        _ => fault!("the header is malformed: {}", printable(cause.to_string().as_bytes())),
    }
    .with_help("copy or download it again")
}

pub fn check(spec: &Tree<TensorSpec>) -> Result<()> {
    fields(spec)?.into_iter().try_for_each(|(name, spec)| {
        ensure!(name != METADATA, "the format keeps the name `{METADATA}` for itself"; "rename the field");
        require_dense(spec).and_then(|()| their_dtype(spec.dtype)).map(drop).map_err(in_field(name))
    })
}

fn their_dtype(dtype: DType) -> Result<Dtype> {
    match DTYPES.iter().find(|(_, ours)| *ours == dtype) {
        Some(&(theirs, _)) => Ok(theirs),
        None => bail!("safetensors has no {dtype} dtype"; "use `.npz`"),
    }
}

pub fn encode(value: &Tree<Tensor>) -> Result<Emit> {
    let refusal = |cause: SafeTensorError| fault!("{cause}"; "save fewer tensors to each file");
    let views = fields(value)?.into_iter().map(|(name, tensor)| {
        let dense = tensor.flat_values();
        Ok((name, TensorView::new(their_dtype(dense.dtype())?, dense.shape().into(), dense.bytes()).map_err(refusal)?))
    });
    let bytes = safetensors::serialize(views.collect::<Result<Vec<_>>>()?, None).map_err(refusal)?;
    Ok(Box::new(move |out| out.write_all(&bytes)))
}
