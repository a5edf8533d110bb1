//! Padding the ends of axes.

use super::gather::{picks_for, take_along};
use super::join::interleave;
use super::spans::{Spans, all_ints, cut};
use crate::error::{Result, ensure};
use crate::limits::check_tensor_bytes;
use crate::tensor::{Batching, Column, Data, Dense, Dim, Dims, Handling, Job, Op, Operand, Shape, Tensor, TensorSpec};

/// A chunk is bounded in values, not bytes, so a longer string is repeated a row at a time.
const SHORT_VALUE_BYTES: usize = 16;

/// Inputs: the tensor, a `[before, after]` pair for each axis, and a scalar of its dtype, which only `Constant` uses.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Pad {
    Constant,
    /// Mirrors about the edge value.
    Reflect,
    /// Mirrors about the edge, so that its value comes twice.
    Symmetric,
}

impl Pad {
    fn padded_size(self, size: Dim, amounts: &[Option<i64>]) -> Result<Dim> {
        for &amount in amounts.iter().flatten() {
            ensure!(amount >= 0, "`paddings` holds the negative amount {amount}"; "use amounts of 0 or more, and cut with a slice");
            if let (Some(size), Pad::Reflect | Pad::Symmetric) = (size, self) {
                let most = size.saturating_sub(usize::from(self == Pad::Reflect));
                ensure!(amount as usize <= most, "cannot mirror {amount} values of an axis of size {size}"; "pad by at most {most}");
            }
        }
        Ok(size.and_then(|size| {
            amounts.iter().try_fold(size, |size, &amount| Some(size.saturating_add(amount? as usize)))
        }))
    }

    fn along(self, dense: &Dense, axis: usize, [before, after]: [usize; 2], value: &Dense) -> Result<Dense> {
        let size = dense.shape()[axis];
        let resized = |size| {
            let mut shape = Dims::from_slice(dense.shape());
            shape[axis] = size;
            shape
        };
        if self == Pad::Constant {
            let [head, tail] = [before, after].map(|amount| value.broadcast_to(&resized(amount)));
            return Ok(interleave(&[&head, dense, &tail], axis, &resized(before + size + after)));
        }
        let (edge, mut positions) = (usize::from(self == Pad::Reflect), picks_for(before + size + after)?);
        positions.extend((edge..edge + before).rev().chain(0..size).chain((size - edge - after..size - edge).rev()));
        take_along(dense, axis..axis + 1, &positions)
    }
}

impl Op for Pad {
    fn spec(&self, inputs: &[Operand]) -> Result<TensorSpec> {
        let (dims, paddings) = (inputs[0].dense_dims()?, &inputs[1]);
        paddings.require_indices("paddings")?;
        paddings.require_dense()?;
        inputs[2].require_scalar("constant_values")?;
        ensure!(
            paddings.shape.agrees_with(&Shape::of(&[dims.len(), 2])),
            "`paddings` has shape {}, but {} needs [{}, 2]", paddings.shape, inputs[0].spec, dims.len();
            "give a pair for each axis, like `[[before, after]]` for a vector"
        );
        let amounts = paddings.known_ints().unwrap_or_else(|| vec![None; 2 * dims.len()]);
        let sizes = dims.iter().zip(amounts.chunks_exact(2)).map(|(&size, amounts)| self.padded_size(size, amounts));
        Ok(inputs[0].with_shape(sizes.collect::<Result<Vec<_>>>()?))
    }

    fn run(&self, job: &Job) -> Result<Tensor> {
        let (mut padded, value) = (job.dense(0).clone(), job.dense(2));
        let added = job.shape().iter().product::<usize>() - padded.size();
        check_tensor_bytes(job.out, value.bytes().len() as f64 * added as f64)?;
        // The last axis goes first: it has the shortest runs to copy, so best while there are fewest.
        for (axis, amounts) in job.dense(1).ints().chunks_exact(2).enumerate().rev().filter(|(_, pair)| *pair != [0, 0])
        {
            padded = self.along(&padded, job.lead + axis, [amounts[0] as usize, amounts[1] as usize], value)?;
        }
        Ok(padded.into())
    }

    fn batching(&self, varies: &[bool]) -> Batching {
        Batching::Leading.if_only_first(varies)
    }

    /// Rows of any length, each padded by its own amounts on the first axis only.
    fn run_columns(&self, inputs: &[Column], _: &TensorSpec) -> Result<Option<Column>> {
        let (Pad::Constant, [rows, paddings, Column::Constant(value, _)]) = (self, inputs) else { return Ok(None) };
        let (Some(spans), Some(amounts)) = (Spans::of(rows), all_ints(paddings)) else { return Ok(None) };
        let (value, width) = (value.flat_values(), spans.values.row_size());
        let pairs: Vec<_> = amounts.chunks_exact(2 * spans.values.rank()).collect();
        if pairs.iter().any(|pairs| pairs[2..].iter().any(|&amount| amount != 0))
            || value.bytes().len() > SHORT_VALUE_BYTES
        {
            return Ok(None);
        }
        let length = |(row, pairs): (usize, &&[i64])| {
            Ok(self.padded_size(Some(spans.span(row).len()), &[Some(pairs[0]), Some(pairs[1])])?.unwrap_or_default())
        };
        let lengths = pairs.iter().enumerate().map(length).collect::<Result<Vec<_>>>()?;
        let values = spans.build(&lengths, |row, builder| {
            builder.repeat(value, pairs[row][0] as usize * width);
            spans.copy(spans.span(row), builder);
            builder.repeat(value, pairs[row][1] as usize * width);
        });
        Ok(values.map(|values| cut(values, &lengths)))
    }

    fn handling(&self) -> Handling {
        Handling::moves(Data::At(&[0, 2]))
    }
}
