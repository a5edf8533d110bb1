//! Reading the bytes of strings as numbers.

use super::spans::cut;
use crate::error::{Result, bail, ensure};
use crate::tensor::{Batching, Buffer, Column, DType, Dense, Job, MultiOp, Op, Operand, Tensor, TensorSpec};
use crate::wording::plural;

/// Inputs: the strings, and perhaps a length in bytes to cut or pad each to.
pub struct DecodeRaw {
    pub dtype: DType,
    pub little_endian: bool,
}

impl DecodeRaw {
    fn values_in(&self, bytes: usize) -> Result<usize> {
        let (dtype, width) = (self.dtype, self.dtype.width());
        ensure!(
            bytes.is_multiple_of(width),
            "cannot read {} as {dtype}", plural(bytes, "byte");
            "each {dtype} takes {width} bytes: check the dtype, and cut off any header"
        );
        Ok(bytes / width)
    }

    /// Shares the bytes where they can be read as they lie.
    fn decode(&self, mut bytes: Buffer, shape: &[usize]) -> Dense {
        if self.dtype == DType::Bool {
            return Dense::bools(shape, bytes.bytes().iter().map(|&byte| byte != 0));
        }
        if self.dtype.width() > 1 && self.little_endian != cfg!(target_endian = "little") {
            let mut swapped = bytes.bytes().to_vec();
            swapped.chunks_exact_mut(self.dtype.width()).for_each(<[u8]>::reverse);
            bytes = swapped.into();
        }
        Dense::from_buffer(self.dtype, shape, bytes)
    }
}

impl Op for DecodeRaw {
    fn spec(&self, inputs: &[Operand]) -> Result<TensorSpec> {
        inputs[0].require("input_bytes", "strings", |dtype| dtype == DType::String)?;
        inputs[0].require_dense()?;
        ensure!(self.dtype != DType::String, "cannot decode bytes as string"; "use a numeric dtype, such as `uint8`");
        let length = match inputs.get(1).map(|length| length.int("fixed_length")).transpose()?.flatten() {
            Some(bytes @ ..=0) => bail!("`fixed_length` is {bytes}"; "use 1 or more bytes, or leave it out"),
            Some(bytes) => Some(self.values_in(bytes as usize)?),
            None => None,
        };
        Ok(TensorSpec::dense(self.dtype, inputs[0].shape.appended(length)))
    }

    fn run(&self, job: &Job) -> Result<Tensor> {
        let (input, fixed) = (job.dense(0), job.inputs.len() > 1);
        let lengths = || input.strings().iter().map(<[u8]>::len);
        let length = if fixed { job.int(1) as usize } else { lengths().next().unwrap_or(0) };
        let bytes = match lengths().find(|&other| other != length) {
            None => input.buffer(),
            Some(_) if fixed => {
                let mut padded = vec![0; input.size() * length];
                for (slot, string) in padded.chunks_exact_mut(length).zip(input.strings().iter()) {
                    let kept = length.min(string.len());
                    slot[..kept].copy_from_slice(&string[..kept]);
                }
                padded.into()
            }
            Some(other) => bail!(
                "cannot decode strings of different lengths together: {length} and {other} bytes";
                "cut or pad them with `fixed_length`, or decode them before `batch`"
            ),
        };
        Ok(self.decode(bytes, &[input.shape(), &[self.values_in(length)?]].concat()).into())
    }

    fn batching(&self, varies: &[bool]) -> Batching {
        Batching::Leading.if_only_first(varies)
    }

    /// Without a fixed length, only the data gives the shape.
    fn run_columns(&self, inputs: &[Column], _: &TensorSpec) -> Result<Option<Column>> {
        let [Column::Stacked(strings)] = inputs else { return Ok(None) };
        if strings.rank() > 1 {
            return Ok(self.apply(&[strings.clone().into()])?.first().map(Column::slices));
        }
        let lengths =
            strings.strings().iter().map(|string| self.values_in(string.len())).collect::<Result<Vec<_>>>()?;
        Ok(Some(cut(self.decode(strings.buffer(), &[lengths.iter().sum()]), &lengths)))
    }
}
