//! Tensors made of one or two values.

use super::gather::{picks_for, take_along};
use super::spans::{all_ints, chunk_total, cut};
use crate::error::{Result, ensure};
use crate::tensor::number::with_width;
use crate::tensor::{
    Batching, Column, DType, Data, Dense, DenseBuilder, Handling, Job, Kind, Op, Operand, Tensor, TensorSpec,
    resolve_axis,
};

/// Inputs: the shape, and a scalar.
pub struct Fill;

impl Op for Fill {
    fn spec(&self, inputs: &[Operand]) -> Result<TensorSpec> {
        inputs[1].require_scalar("value")?;
        Ok(inputs[1].with_shape(inputs[0].sizes("shape")?))
    }

    fn run(&self, job: &Job) -> Result<Tensor> {
        let (value, shape) = (job.dense(1), job.shape());
        let ones = vec![1; shape.len() - job.lead];
        Ok(value.clone().reshaped(&[value.shape(), &ones].concat()).broadcast_to(&shape).into())
    }

    fn batching(&self, varies: &[bool]) -> Batching {
        if varies[0] { Batching::Loop } else { Batching::Leading }
    }

    /// Shapes that differ in their first size at most.
    fn run_columns(&self, inputs: &[Column], row: &TensorSpec) -> Result<Option<Column>> {
        let (Column::Stacked(_), rank @ 1..) = (&inputs[0], row.shape.dims()?.len()) else { return Ok(None) };
        let sizes = all_ints(&inputs[0]).and_then(|sizes| sizes.into_iter().map(|size| size.try_into().ok()).collect());
        let (Some::<Vec<usize>>(sizes), Some(values)) = (sizes, inputs[1].stacked()) else { return Ok(None) };
        let inner = &sizes[1..rank];
        if sizes.chunks_exact(rank).any(|shape| shape[1..] != *inner) || inner.contains(&0) {
            return Ok(None);
        }
        let lengths: Vec<_> = sizes.iter().copied().step_by(rank).collect();
        let width = inner.iter().fold(1usize, |width, &size| width.saturating_mul(size));
        let longest = if row.dtype == DType::String { values.strings().iter().map(<[u8]>::len).max() } else { None };
        let Some(total @ 1..) = chunk_total(&lengths, width.saturating_mul(longest.unwrap_or(1).max(1))) else {
            return Ok(None);
        };
        let mut builder = DenseBuilder::with_capacity(row.dtype, total * width);
        match &inputs[1] {
            Column::Constant(value, _) => builder.repeat(value.flat_values(), total * width),
            _ => lengths.iter().enumerate().for_each(|(row, length)| builder.repeat(&values.row(row), length * width)),
        }
        Ok(Some(cut(builder.finish(&[&[total], inner].concat()), &lengths)))
    }

    fn handling(&self) -> Handling {
        Handling::moves(Data::At(&[1]))
    }
}

/// A tensor shaped like the input, dense or ragged, that holds this scalar.
pub struct FillLike(pub Dense);

impl Op for FillLike {
    fn spec(&self, inputs: &[Operand]) -> Result<TensorSpec> {
        inputs[0].refuse_sparse()?;
        Ok(inputs[0].with_dtype(self.0.dtype()))
    }

    fn run(&self, job: &Job) -> Result<Tensor> {
        Ok(self.0.broadcast_to(job.dense(0).shape()).into())
    }

    fn batching(&self, _: &[bool]) -> Batching {
        Batching::EachValue
    }

    fn handling(&self) -> Handling {
        Handling::MEASURES
    }
}

/// Inputs: the number of rows, the number of columns, and the batch shape.
pub struct Eye(pub DType);

impl Op for Eye {
    fn spec(&self, inputs: &[Operand]) -> Result<TensorSpec> {
        ensure!(
            self.0.is_number_or_bool(), "an identity matrix can't hold {}", self.0;
            "use a numeric dtype"
        );
        let matrix = vec![inputs[0].count("num_rows")?, inputs[1].count("num_columns")?];
        Ok(TensorSpec::dense(self.0, [inputs[2].sizes("batch_shape")?, matrix].concat()))
    }

    fn run(&self, job: &Job) -> Result<Tensor> {
        let (rows, columns) = (job.int(0) as usize, job.int(1) as usize);
        let diagonal = (0..rows.min(columns)).map(|row| row * columns + row);
        let [on, off] = [true, false].map(|flag| Dense::bool(flag).cast(self.0));
        Ok(marked(&[rows, columns], diagonal, &on, &off)?.broadcast_to(&job.shape()).into())
    }
}

/// Inputs: the indices, the depth, and the on and off values, which have one dtype.
pub struct OneHot {
    pub axis: i64,
}

impl Op for OneHot {
    fn spec(&self, inputs: &[Operand]) -> Result<TensorSpec> {
        let (indices, depth) = (&inputs[0], inputs[1].count("depth")?);
        indices.require_indices("indices")?;
        indices.refuse_sparse()?;
        inputs[2].require_scalar("on_value")?;
        inputs[3].require_scalar("off_value")?;
        let shape = if self.axis == -1 {
            indices.shape.appended(depth)
        } else {
            ensure!(indices.kind == Kind::Dense, "`axis` is {}, but `indices` is {}", self.axis, indices.spec; "leave `axis` out");
            let mut dims = indices.shape.dims()?.to_vec();
            dims.insert(resolve_axis(self.axis, dims.len() + 1)?, depth);
            dims.into()
        };
        Ok(indices.with_dtype(inputs[2].dtype).with_shape(shape))
    }

    fn run(&self, job: &Job) -> Result<Tensor> {
        let (indices, shape) = (job.dense(0).ints(), job.shape());
        let axis = job.lead + resolve_axis(self.axis, shape.len() - job.lead)?;
        let (depth, inner) = (shape[axis], shape[axis + 1..].iter().product());
        let places = indices.chunks_exact(inner).enumerate().flat_map(|(block, indices)| {
            let within = indices.iter().enumerate().filter(move |&(_, &index)| (index as usize) < depth);
            within.map(move |(offset, &index)| (block * depth + index as usize) * inner + offset)
        });
        Ok(marked(&shape, places, job.dense(2), job.dense(3))?.into())
    }

    fn batching(&self, varies: &[bool]) -> Batching {
        if self.axis == -1 { Batching::EachValue } else { Batching::Leading }.if_only_first(varies)
    }

    fn handling(&self) -> Handling {
        Handling::COMPUTES
    }
}

/// A tensor that is `on` at some row-major places and `off` elsewhere.
fn marked(shape: &[usize], places: impl Iterator<Item = usize>, on: &Dense, off: &Dense) -> Result<Dense> {
    let size = shape.iter().product();
    if on.dtype() == DType::String {
        let mut picks = picks_for(size)?;
        picks.resize(size, 0);
        places.for_each(|place| picks[place] = 1);
        return Ok(take_along(&Dense::join([off, on], &[2]), 0..1, &picks)?.reshaped(shape));
    }
    Ok(with_width!(on.dtype(), T => {
        let (mut values, mark) = (vec![off.values::<T>()[0]; size], on.values::<T>()[0]);
        places.for_each(|place| values[place] = mark);
        Dense::from_buffer(on.dtype(), shape, values.into())
    }))
}
