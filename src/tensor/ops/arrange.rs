//! Repeating values along axes, and changing their order.

use super::axes::resolve_axes;
use super::gather::{picks_for, take_along};
use super::join::interleave;
use super::slice::require_one_per_axis;
use super::spans::on_joined_rows;
use crate::error::{Result, bail, ensure};
use crate::tensor::{
    Batching, Column, Data, Dim, Dims, Handling, Job, Layout, Op, Operand, Ragged, RaggedOp, Shape, Tensor, TensorSpec,
    resolve_axis,
};
use crate::wording::{commas, plural};

/// Inputs: the tensor, and how many times to lay it out along each axis.
pub struct Tile;

impl Op for Tile {
    fn spec(&self, inputs: &[Operand]) -> Result<TensorSpec> {
        let (dims, multiples) = (inputs[0].dense_dims()?, inputs[1].sizes("multiples")?);
        require_one_per_axis("multiples", multiples.len(), &inputs[0])?;
        Ok(inputs[0]
            .with_shape(dims.iter().zip(multiples).map(|(&size, times)| product(size, times)).collect::<Vec<_>>()))
    }

    fn run(&self, job: &Job) -> Result<Tensor> {
        let mut layout = Layout::row_major(job.dense(0).shape());
        for (axis, &times) in job.dense(1).ints().iter().enumerate().rev() {
            stutter(&mut layout, job.lead + axis, times as usize);
        }
        Ok(job.dense(0).strided(&layout).reshaped(&job.shape()).into())
    }

    fn batching(&self, varies: &[bool]) -> Batching {
        Batching::Leading.if_only_first(varies)
    }

    fn on_ragged(&self) -> Option<&dyn RaggedOp> {
        Some(self)
    }

    fn handling(&self) -> Handling {
        Handling::moves(Data::FIRST)
    }
}

/// Inputs: the tensor, and one count or a count for each position. With no axis the tensor is flattened first.
pub struct Repeat {
    pub axis: Option<i64>,
}

impl Repeat {
    /// The sizes that the tensor is taken to have, and the axis among them.
    fn source(&self, shape: &Shape) -> Result<(Vec<Dim>, usize)> {
        match self.axis {
            Some(axis) if shape.rank() != Some(0) => {
                Ok((shape.dims()?.to_vec(), resolve_axis(axis, shape.dims()?.len())?))
            }
            axis => Ok((vec![shape.size()], resolve_axis(axis.unwrap_or(0), 1)?)),
        }
    }
}

impl Op for Repeat {
    fn spec(&self, inputs: &[Operand]) -> Result<TensorSpec> {
        inputs[0].require_dense()?;
        let (mut dims, axis) = self.source(&inputs[0].shape)?;
        let counts = match inputs[1].sizes("repeats") {
            Err(unknown) if !unknown.is_fault() => vec![None],
            counts => counts?,
        };
        dims[axis] = match (&counts[..], dims[axis]) {
            (&[times], size) => product(size, times),
            (_, Some(size)) if size != counts.len() => bail!(
                "`repeats` has {} for an axis of size {size}", plural(counts.len(), "count");
                "give one count, or one for each position"
            ),
            _ => counts.iter().try_fold(0usize, |sum, &count| Some(sum.saturating_add(count?))),
        };
        Ok(inputs[0].with_shape(dims))
    }

    fn run(&self, job: &Job) -> Result<Tensor> {
        let (shape, counts) = (job.shape(), job.dense(1).ints());
        let (dims, axis) = self.source(&Shape::of(&job.dense(0).shape()[job.lead..]))?;
        let sizes: Vec<_> = shape[..job.lead].iter().copied().chain(dims.into_iter().flatten()).collect();
        let (input, axis) = (job.dense(0).clone().reshaped(&sizes), job.lead + axis);
        if let [times] = counts[..] {
            let mut layout = Layout::row_major(&sizes);
            stutter(&mut layout, axis + 1, times as usize);
            return Ok(input.strided(&layout).reshaped(&shape).into());
        }
        let mut positions = picks_for(shape[axis])?;
        counts
            .iter()
            .enumerate()
            .for_each(|(position, &count)| positions.resize(positions.len() + count as usize, position));
        Ok(take_along(&input, axis..axis + 1, &positions)?.into())
    }

    fn batching(&self, varies: &[bool]) -> Batching {
        Batching::Leading.if_only_first(varies)
    }

    fn handling(&self) -> Handling {
        Handling::moves(Data::FIRST)
    }
}

/// A product past `usize` saturates, and so meets the limit on size.
fn product(size: Dim, times: Dim) -> Dim {
    Some(size?.saturating_mul(times?))
}

/// Inserts an axis along which the walk stands still.
fn stutter(layout: &mut Layout, axis: usize, times: usize) {
    layout.shape.insert(axis, times);
    layout.strides.insert(axis, 0);
}

/// Reverses these axes.
pub struct Reverse(pub Vec<i64>);

impl Reverse {
    pub(super) fn axes(&self, rank: usize) -> Result<Dims> {
        let axes = resolve_axes(&self.0, rank)?;
        let repeated = (1..axes.len()).any(|index| axes[..index].contains(&axes[index]));
        ensure!(!repeated, "`axis` is [{}], which names an axis twice", commas(&self.0); "name each axis once");
        Ok(axes)
    }
}

impl Op for Reverse {
    fn spec(&self, inputs: &[Operand]) -> Result<TensorSpec> {
        self.axes(inputs[0].dense_dims()?.len())?;
        Ok(inputs[0].spec.clone())
    }

    fn run(&self, job: &Job) -> Result<Tensor> {
        let mut layout = Layout::row_major(job.dense(0).shape());
        for &axis in &self.0 {
            let axis = job.axis(axis)?;
            layout.narrow(axis, layout.shape[axis] - 1, layout.shape[axis], -1);
        }
        Ok(job.dense(0).strided(&layout).into())
    }

    fn batching(&self, _: &[bool]) -> Batching {
        Batching::Leading
    }

    fn run_columns(&self, inputs: &[Column], row: &TensorSpec) -> Result<Option<Column>> {
        let Some(Column::Jagged(reversed)) = on_joined_rows(self, inputs)? else { return Ok(None) };
        if !resolve_axes(&self.0, row.shape.dims()?.len())?.contains(&0) {
            return Ok(Some(Column::Jagged(reversed)));
        }
        // Reversing all the values has reversed each row, and the order of the rows too.
        let lengths: Vec<_> = reversed.lengths().collect();
        let backwards = Ragged::from_lengths(lengths.into_iter().rev(), reversed.values().clone());
        Ok(Some(Column::Jagged(backwards.take(&(0..backwards.rows()).rev().collect::<Vec<_>>()))))
    }

    fn on_ragged(&self) -> Option<&dyn RaggedOp> {
        Some(self)
    }

    fn handling(&self) -> Handling {
        Handling::moves(Data::FIRST)
    }
}

/// Rolls these axes. Inputs: the tensor, and a shift for each.
pub struct Roll(pub Vec<i64>);

impl Op for Roll {
    fn spec(&self, inputs: &[Operand]) -> Result<TensorSpec> {
        resolve_axes(&self.0, inputs[0].dense_dims()?.len())?;
        let shifts = inputs[1].ints("shift")?.len();
        ensure!(shifts == self.0.len(), "found {} for {}", plural(shifts, "shift"), plural(self.0.len(), "axis"); "give a shift for each axis");
        Ok(inputs[0].spec.clone())
    }

    fn run(&self, job: &Job) -> Result<Tensor> {
        let (mut rolled, shape) = (job.dense(0).clone(), job.shape());
        for (&axis, shift) in self.0.iter().zip(job.dense(1).ints().iter()) {
            let axis = job.axis(axis)?;
            let (size, shift) = (shape[axis], shift.rem_euclid(shape[axis] as i64) as usize);
            let part = |first, count| {
                let mut layout = Layout::row_major(&shape);
                layout.narrow(axis, first, count, 1);
                rolled.strided(&layout)
            };
            rolled = interleave(&[&part(size - shift, shift), &part(0, size - shift)], axis, &shape);
        }
        Ok(rolled.into())
    }

    fn batching(&self, varies: &[bool]) -> Batching {
        Batching::Leading.if_only_first(varies)
    }

    fn handling(&self) -> Handling {
        Handling::moves(Data::FIRST)
    }
}
