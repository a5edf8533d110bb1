//! Reading and writing slices at coordinates: the last axis of the indices says where each one lies.

use super::gather::{batch_shape, picks_for, take_along};
use super::index::position;
use crate::error::{Error, Result, bail, ensure};
use crate::tensor::number::{Native, with_float, with_integer};
use crate::tensor::{
    Arithmetic, Batching, DType, Data, Dense, Dim, Handling, Job, Op, Operand, RaggedOp, Shape, Tensor, TensorSpec,
};
use crate::wording::plural;

/// Inputs: params and indices.
pub struct GatherNd {
    pub batch_dims: usize,
}

impl Op for GatherNd {
    fn spec(&self, inputs: &[Operand]) -> Result<TensorSpec> {
        let (params, batch) = (inputs[0].dense_dims()?, self.batch_dims);
        ensure!(
            batch == 0 || batch < params.len().min(inputs[1].dense_dims()?.len()),
            "`batch_dims` is {batch}, but `params` is {} and `indices` is {}", inputs[0].spec, inputs[1].spec;
            "use fewer batch dimensions than either has axes"
        );
        let mut dims = addressed(&inputs[1], &params[batch..])?;
        dims[..batch].copy_from_slice(&batch_shape(inputs, batch)?);
        Ok(inputs[0].with_shape(dims))
    }

    fn run(&self, job: &Job) -> Result<Tensor> {
        let (axes, places) = locate(job.dense(1), job.dense(0).shape(), job.lead + self.batch_dims)?;
        Ok(take_along(job.dense(0), 0..axes, &places)?.reshaped(&job.shape()).into())
    }

    fn batching(&self, _: &[bool]) -> Batching {
        Batching::Spread
    }

    fn on_ragged(&self) -> Option<&dyn RaggedOp> {
        Some(self)
    }

    fn handling(&self) -> Handling {
        Handling::selects(Data::FIRST)
    }
}

/// Adds updates into zeros. Inputs: the indices, the updates and the shape.
pub struct ScatterNd;

impl Op for ScatterNd {
    fn spec(&self, inputs: &[Operand]) -> Result<TensorSpec> {
        inputs[1].require("updates", "numbers", |dtype| dtype != DType::String)?;
        let dims = inputs[2].sizes("shape")?;
        check_updates(&inputs[0], &inputs[1], &dims)?;
        Ok(inputs[1].with_shape(dims))
    }

    fn run(&self, job: &Job) -> Result<Tensor> {
        fn sums<T: Native>(
            shape: &[usize],
            axes: usize,
            places: &[usize],
            updates: &Dense,
            add: fn(T, T) -> T,
        ) -> Dense {
            let (mut sums, width) = (vec![T::default(); shape.iter().product()], shape[axes..].iter().product());
            for (place, update) in places.iter().zip(updates.values().chunks_exact(width)) {
                sums[place * width..].iter_mut().zip(update).for_each(|(sum, &value)| *sum = add(*sum, value));
            }
            Dense::new(shape, sums)
        }
        let (shape, updates) = (job.shape(), job.dense(1).widened());
        let (axes, places) = locate(job.dense(0), &shape, job.lead)?;
        Ok(match updates.dtype() {
            DType::Bool => sums::<u8>(&shape, axes, &places, &updates, |a, b| a | b),
            float if float.is_float() => {
                with_float!(float, T => sums::<T>(&shape, axes, &places, &updates, |a, b| a + b))
            }
            integer => with_integer!(integer, T => sums(&shape, axes, &places, &updates, T::wrapping_add)),
        }
        .into())
    }

    fn batching(&self, _: &[bool]) -> Batching {
        Batching::Spread
    }

    fn arithmetic(&self) -> Option<Arithmetic> {
        Some(Arithmetic::Sums(1))
    }
}

/// Replaces slices; the last update of a place wins. Inputs: the tensor, the indices, and updates of its dtype.
pub struct ScatterUpdate;

impl Op for ScatterUpdate {
    fn spec(&self, inputs: &[Operand]) -> Result<TensorSpec> {
        check_updates(&inputs[1], &inputs[2], inputs[0].dense_dims()?)?;
        Ok(inputs[0].spec.clone())
    }

    fn run(&self, job: &Job) -> Result<Tensor> {
        let (tensor, shape) = (job.dense(0), job.shape());
        let (axes, places) = locate(job.dense(1), &shape, job.lead)?;
        let slices = shape[..axes].iter().product();
        let mut picks = picks_for(slices)?;
        picks.extend(0..slices);
        places.iter().enumerate().for_each(|(update, &place)| picks[place] = slices + update);
        let both = Dense::join([tensor, job.dense(2)], &[&[slices + places.len()], &shape[axes..]].concat());
        Ok(both.take(&picks).reshaped(&shape).into())
    }

    fn batching(&self, _: &[bool]) -> Batching {
        Batching::Spread
    }

    fn handling(&self) -> Handling {
        Handling::selects(Data::At(&[0, 2]))
    }
}

/// The shape of all the slices that `indices` address in a tensor of these sizes.
fn addressed(indices: &Operand, dims: &[Dim]) -> Result<Vec<Dim>> {
    indices.require_indices("indices")?;
    let Some((depth, outer)) = indices.dense_dims()?.split_last() else {
        bail!("`indices` is a scalar"; "write each index as a list of coordinates, like `[[0, 1]]`")
    };
    let depth = depth.ok_or_else(|| Error::not_known_yet("the length of an index varies"))?;
    ensure!(
        depth <= dims.len(),
        "each index has {}, too many for shape {}", plural(depth, "coordinate"), Shape::from(dims);
        "the last axis of `indices` holds one index, so write positions in a vector like `[[0], [2]]`"
    );
    Ok([outer, &dims[depth..]].concat())
}

fn check_updates(indices: &Operand, updates: &Operand, dims: &[Dim]) -> Result<()> {
    let wanted = Shape::from(addressed(indices, dims)?);
    updates.require_dense()?;
    ensure!(
        wanted.agrees_with(&updates.shape),
        "`updates` has shape {}, but these indices need {wanted}", updates.shape;
        "give a value or slice for each index"
    );
    // No kernel runs for an empty result, so an index into an empty axis is caught here.
    let depth = indices.shape.dims()?.last().copied().flatten().unwrap_or(0);
    ensure!(
        !dims[..depth].contains(&Some(0)) || indices.shape.size().is_none_or(|size| size == 0),
        "cannot write into the empty shape {}", Shape::from(dims);
        "use a shape that holds every index"
    );
    Ok(())
}

/// How many axes of `shape` the indices settle, the `batch` shared ones included, and each one's row-major place in them.
fn locate(indices: &Dense, shape: &[usize], batch: usize) -> Result<(usize, Vec<usize>)> {
    let (&depth, outer) = indices.shape().split_last().expect("the spec rule requires an axis");
    let (groups, count): (usize, usize) = (outer[..batch].iter().product(), outer[batch..].iter().product());
    let (sizes, coordinates) = (&shape[batch..batch + depth], indices.ints());
    let mut places = picks_for(groups * count)?;
    for group in 0..groups {
        for index in group * count..(group + 1) * count {
            let mut along = coordinates[index * depth..].iter().zip(sizes);
            places.push(
                along.try_fold(group, |place, (&at, &size)| position(at, size, false).map(|at| place * size + at))?,
            );
        }
    }
    Ok((batch + depth, places))
}
