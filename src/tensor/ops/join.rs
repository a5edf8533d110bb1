//! Joining tensors along a new axis or an old one.

use super::spans::{Spans, cut, is_jagged};
use crate::error::{Result, bail, ensure};
use crate::limits::check_tensor_bytes;
use crate::tensor::number::with_width;
use crate::tensor::{
    Batching, Column, DType, Data, Dense, Dim, Handling, Job, Op, Operand, RaggedOp, StringsBuilder, Tensor,
    TensorSpec, resolve_axis,
};

/// Inputs: any number of tensors of one dtype and shape.
pub struct Stack {
    pub axis: i64,
}

impl Op for Stack {
    fn spec(&self, inputs: &[Operand]) -> Result<TensorSpec> {
        let mut dims =
            shared_dims(inputs, None, "stack", "give them one shape, or keep their lengths with `ragged.stack`")?;
        dims.insert(resolve_axis(self.axis, dims.len() + 1)?, Some(inputs.len()));
        Ok(inputs[0].with_shape(dims))
    }

    fn run(&self, job: &Job) -> Result<Tensor> {
        join(job, self.axis)
    }

    fn batching(&self, _: &[bool]) -> Batching {
        Batching::Spread
    }

    fn on_ragged(&self) -> Option<&dyn RaggedOp> {
        Some(self)
    }

    fn handling(&self) -> Handling {
        Handling::moves(Data::All)
    }
}

/// Inputs: any number of tensors of one dtype, whose shapes differ at most in `axis`.
pub struct Concat {
    pub axis: i64,
}

impl Op for Concat {
    fn spec(&self, inputs: &[Operand]) -> Result<TensorSpec> {
        let Some(first) = inputs.first() else { bail!("there is nothing to concat"; "pass at least one tensor") };
        let rank = first.dense_dims()?.len();
        ensure!(rank > 0, "cannot concat scalars such as {}", first.spec; "join scalars with `stack`");
        let axis = resolve_axis(self.axis, rank)?;
        let mut dims = shared_dims(inputs, Some(axis), "concat", "give them the same sizes on all the other axes")?;
        dims[axis] = Some(0);
        for input in inputs {
            dims[axis] = dims[axis].zip(input.shape.dims()?[axis]).map(|(sum, size)| sum.saturating_add(size));
        }
        Ok(first.with_shape(dims))
    }

    fn run(&self, job: &Job) -> Result<Tensor> {
        join(job, self.axis)
    }

    fn batching(&self, _: &[bool]) -> Batching {
        Batching::Spread
    }

    fn run_columns(&self, inputs: &[Column], row: &TensorSpec) -> Result<Option<Column>> {
        if !inputs.iter().any(is_jagged) || resolve_axis(self.axis, row.shape.dims()?.len())? != 0 {
            return Ok(None);
        }
        let Some(parts) = inputs.iter().map(Spans::of).collect::<Option<Vec<_>>>() else { return Ok(None) };
        let length = |row| parts.iter().map(|part| part.span(row).len()).sum();
        let lengths: Vec<usize> = (0..inputs[0].rows()).map(length).collect();
        let values =
            parts[0].build(&lengths, |row, builder| parts.iter().for_each(|part| part.copy(part.span(row), builder)));
        Ok(values.map(|values| cut(values, &lengths)))
    }

    fn on_ragged(&self) -> Option<&dyn RaggedOp> {
        Some(self)
    }

    fn handling(&self) -> Handling {
        Handling::moves(Data::All)
    }
}

/// The sizes that all the inputs must share, which that of the axis `free` is not among.
fn shared_dims(inputs: &[Operand], free: Option<usize>, verb: &str, fix: &str) -> Result<Vec<Dim>> {
    let Some(first) = inputs.first() else { bail!("there is nothing to {verb}"; "pass at least one tensor") };
    let mut shared = first.dense_dims()?.to_vec();
    for (item, input) in inputs.iter().enumerate().skip(1) {
        let dims = input.dense_dims()?;
        let agree = |axis: usize| Some(axis) == free || shared[axis].zip(dims[axis]).is_none_or(|(a, b)| a == b);
        ensure!(
            input.dtype == first.dtype && dims.len() == shared.len() && (0..dims.len()).all(agree),
            "cannot {verb} {} with {} (item {item})", first.with_shape(&shared[..]), input.spec;
            "{fix}"
        );
        let fixed = shared.iter_mut().zip(dims).enumerate().filter(|(axis, _)| Some(*axis) != free);
        fixed.for_each(|(_, (shared, dim))| *shared = shared.or(*dim));
    }
    Ok(shared)
}

/// Lays the inputs side by side along an axis of the result.
fn join(job: &Job, axis: i64) -> Result<Tensor> {
    let shape = job.shape();
    let axis = job.lead + resolve_axis(axis, shape.len() - job.lead)?;
    let parts: Vec<_> = (0..job.inputs.len()).map(|input| job.dense(input)).collect();
    check_tensor_bytes(job.out, parts.iter().map(|part| part.byte_size() as f64).sum())?;
    Ok(interleave(&parts, axis, &shape).into())
}

/// Lays the parts side by side along `axis` of a tensor of the given shape.
pub fn interleave(parts: &[&Dense], axis: usize, shape: &[usize]) -> Dense {
    let (dtype, size, blocks) = (parts[0].dtype(), shape.iter().product(), shape[..axis].iter().product());
    let parts: Vec<_> = parts.iter().copied().filter(|part| part.size() > 0).collect();
    match &parts[..] {
        [] => Dense::zeros(dtype, shape),
        [only] => (*only).clone().reshaped(shape),
        _ if blocks == 1 => Dense::join(parts.iter().copied(), shape),
        _ if dtype == DType::String => {
            let bytes: usize = parts.iter().map(|part| part.bytes().len()).sum();
            let mut builder = StringsBuilder::with_capacity(size, bytes + StringsBuilder::SHORT);
            let parts: Vec<_> = parts.iter().map(|part| (part.strings(), part.size() / blocks)).collect();
            for block in 0..blocks {
                for &(strings, width) in &parts {
                    (block * width..(block + 1) * width).for_each(|index| {
                        builder.push_from(strings.bytes, strings.offsets[index]..strings.offsets[index + 1])
                    });
                }
            }
            builder.finish(shape)
        }
        _ => with_width!(dtype, T => {
            let parts: Vec<_> = parts.iter().map(|part| part.values::<T>()).collect();
            Dense::from_buffer(dtype, shape, interleave_values(&parts, blocks, size).into())
        }),
    }
}

fn interleave_values<T: Copy + Default>(parts: &[&[T]], blocks: usize, size: usize) -> Vec<T> {
    /// So few lines of the result stay in the cache while each part is written across them.
    const TILE: usize = 64;
    let (mut joined, line) = (vec![T::default(); size], size / blocks);
    for (tile, lines) in joined.chunks_mut(line * TILE).enumerate() {
        let mut column = 0;
        for part in parts {
            let width = part.len() / blocks;
            let (lines, rest) = (lines.chunks_exact_mut(line), &part[tile * TILE * width..]);
            if width == 1 {
                lines.zip(rest).for_each(|(line, &value)| line[column] = value);
            } else {
                lines
                    .zip(rest.chunks_exact(width))
                    .for_each(|(line, block)| line[column..][..width].copy_from_slice(block));
            }
            column += width;
        }
    }
    joined
}
