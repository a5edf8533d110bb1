//! Joining strings: those of several tensors, or those along an axis of one.

use std::sync::Arc;

use super::lists::as_one_tensor;
use super::{check_text_bytes, require_strings};
use crate::error::Result;
use crate::tensor::ops::broadcast::{self, broadcast_spec};
use crate::tensor::{
    Batching, Column, DType, Dense, Dims, Job, Kind, Op, Operand, Ragged, Shape, StringsBuilder, Tensor, TensorSpec,
    resolve_axis,
};

/// Appends one string made of `parts`.
pub(super) fn push_joined<'a>(parts: impl Iterator<Item = &'a [u8]>, separator: &[u8], out: &mut StringsBuilder) {
    for (position, part) in parts.enumerate() {
        if position > 0 {
            out.bytes.extend_from_slice(separator);
        }
        out.bytes.extend_from_slice(part);
    }
    out.end();
}

/// The strings at each position of its inputs, which broadcast together.
pub struct Join {
    pub separator: Arc<[u8]>,
}

impl Op for Join {
    fn spec(&self, inputs: &[Operand]) -> Result<TensorSpec> {
        inputs.iter().try_for_each(|input| require_strings(input, "inputs"))?;
        broadcast_spec(inputs, DType::String)
    }

    fn run(&self, job: &Job) -> Result<Tensor> {
        let (shape, inputs) = (job.shape(), (0..job.inputs.len()).map(|input| job.dense(input)));
        let size: usize = shape.iter().product();
        let mean_length =
            |input: &Dense| input.bytes().len() as f64 / input.size() as f64 + self.separator.len() as f64;
        let bytes = inputs.clone().map(mean_length).sum::<f64>() * size as f64;
        check_text_bytes(bytes)?;
        let mut parts: Vec<_> = inputs.map(|input| broadcast::strings(input, &shape)).collect();
        let mut joined = StringsBuilder::with_capacity(size, bytes as usize);
        (0..size).for_each(|_| push_joined(parts.iter_mut().filter_map(Iterator::next), &self.separator, &mut joined));
        Ok(joined.finish(&shape).into())
    }

    fn batching(&self, _: &[bool]) -> Batching {
        Batching::Elementwise
    }
}

/// The strings along one axis of a dense or ragged tensor.
pub struct ReduceJoin {
    /// None for all the strings, in row-major order.
    pub axis: Option<i64>,
    pub separator: Arc<[u8]>,
}

impl Op for ReduceJoin {
    fn spec(&self, inputs: &[Operand]) -> Result<TensorSpec> {
        let input = &inputs[0];
        require_strings(input, "inputs")?;
        let Some(axis) = self.axis else { return Ok(TensorSpec::scalar(DType::String)) };
        let mut dims = input.shape.dims()?.to_vec();
        let (axis, ragged_rank) = (resolve_axis(axis, dims.len())?, input.kind.ragged_rank());
        dims.remove(axis);
        let kind =
            Kind::with_ragged_rank(if axis <= ragged_rank { ragged_rank.saturating_sub(1) } else { ragged_rank });
        Ok(TensorSpec::new(kind, DType::String, Shape::from(dims)))
    }

    fn run(&self, job: &Job) -> Result<Tensor> {
        let (input, flat) = (&job.inputs[0], job.inputs[0].flat_values());
        match self.axis {
            Some(axis) => self.along(input, resolve_axis(axis, input.spec().shape.dims()?.len())?),
            None => self.along(&flat.clone().reshaped(&[flat.size()]).into(), 0),
        }
    }

    fn run_columns(&self, inputs: &[Column], _: &TensorSpec) -> Result<Option<Column>> {
        let Some([whole]) = as_one_tensor(inputs).and_then(|inputs| <[_; 1]>::try_from(inputs).ok()) else {
            return Ok(None);
        };
        let axis = match (self.axis, whole.spec().shape.dims()?.len() - 1) {
            (Some(axis), rank) => resolve_axis(axis, rank)?,
            (None, 1) => 0,
            (None, _) => return Ok(None),
        };
        Ok(Some(Column::slices(&self.along(&whole, axis + 1)?)))
    }
}

impl ReduceJoin {
    fn along(&self, input: &Tensor, axis: usize) -> Result<Tensor> {
        match (input, axis) {
            (Tensor::Ragged(ragged), 0) => {
                let merged = self.merge(input, &vec![0; ragged.rows()], 1)?;
                Ok(merged.as_ragged().expect("merging keeps the kind").values().clone())
            }
            (Tensor::Ragged(ragged), 1) => {
                let rows = ragged.lengths().enumerate().flat_map(|(row, length)| std::iter::repeat_n(row, length));
                self.merge(ragged.values(), &rows.collect::<Vec<_>>(), ragged.rows())
            }
            (Tensor::Ragged(ragged), _) => Ok(ragged.with_values(self.along(ragged.values(), axis - 1)?).into()),
            _ => {
                let (dense, mut shape) = (input.flat_values(), Dims::from_slice(input.flat_values().shape()));
                let (length, width) = (shape.remove(axis), shape[axis..].iter().product());
                self.join_rows(dense, &shape, width, |group| group * length..(group + 1) * length)
            }
        }
    }

    /// Makes `count` rows, by joining each row of `input` into the one that `groups` gives it.
    fn merge(&self, input: &Tensor, groups: &[usize], count: usize) -> Result<Tensor> {
        let Tensor::Ragged(ragged) = input else {
            let (dense, mut rows) = (input.flat_values(), (0..groups.len()).collect::<Vec<_>>());
            rows.sort_by_key(|&row| groups[row]);
            let start = |group| rows.partition_point(|&row| groups[row] < group);
            let members = |group| rows[start(group)..start(group + 1)].iter().copied();
            return self.join_rows(dense, &[&[count], &dense.shape()[1..]].concat(), dense.row_size(), members);
        };
        let mut starts = vec![0; count + 1];
        groups
            .iter()
            .zip(ragged.lengths())
            .for_each(|(&group, length)| starts[group + 1] = length.max(starts[group + 1]));
        (0..count).for_each(|group| starts[group + 1] += starts[group]);
        let inner =
            groups.iter().zip(ragged.lengths()).flat_map(|(&group, length)| starts[group]..starts[group] + length);
        let values = self.merge(ragged.values(), &inner.collect::<Vec<_>>(), starts[count])?;
        Ok(Ragged::new(Dense::sizes(starts), values).into())
    }

    /// Sees `input` and the result as rows of `width` strings. Each row of the result joins the `members` of its group.
    fn join_rows<I: Iterator<Item = usize>>(
        &self,
        input: &Dense,
        shape: &[usize],
        width: usize,
        members: impl Fn(usize) -> I,
    ) -> Result<Tensor> {
        TensorSpec::dense(DType::String, Shape::of(shape)).check_limits()?;
        let bytes = input.bytes().len() as f64 + input.size() as f64 * self.separator.len() as f64;
        check_text_bytes(bytes)?;
        let (strings, size) = (input.strings(), shape.iter().product());
        let mut joined = StringsBuilder::with_capacity(size, bytes as usize);
        for index in 0..size {
            let parts = members(index / width).map(|row| strings.get(row * width + index % width));
            push_joined(parts, &self.separator, &mut joined);
        }
        Ok(joined.finish(shape).into())
    }
}
