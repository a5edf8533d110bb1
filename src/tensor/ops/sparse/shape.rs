//! Giving the same entries another shape.

use super::stacked;
use crate::error::{Result, bail, ensure};
use crate::tensor::ops::axes;
use crate::tensor::{Column, Dim, Dims, Job, Op, Operand, Shape, Sparse, Tensor, TensorSpec, resolve_axis};
use crate::wording::commas;

/// Inputs: the tensor and its new shape, in which one size may be -1.
pub struct Reshape;

/// The number of places in a shape, which may well be more than int64 holds. None if it is more than u128 does.
fn places(sizes: impl Iterator<Item = usize> + Clone) -> Option<u128> {
    if sizes.clone().any(|size| size == 0) {
        return Some(0);
    }
    sizes.into_iter().try_fold(1u128, |places, size| places.checked_mul(size as u128))
}

impl Op for Reshape {
    fn spec(&self, inputs: &[Operand]) -> Result<TensorSpec> {
        inputs[0].require_sparse()?;
        let (input, wanted) = (&inputs[0].spec, inputs[1].ints("shape")?);
        let refusal = || {
            format!(
                "cannot reshape {input} to [{}]",
                commas(wanted.iter().map(|size| size.map_or("?".into(), |size| size.to_string())))
            )
        };
        let free = wanted.iter().position(|&size| size == Some(-1));
        ensure!(
            wanted.iter().enumerate().all(|(axis, size)| Some(axis) == free || size.is_none_or(|size| size >= 0)),
            "{}", refusal();
            "use sizes of 0 or more, and at most one -1 for the size to work out"
        );
        let mut dims: Vec<Dim> = wanted.iter().map(|size| usize::try_from((*size)?).ok()).collect();
        let Some(sizes) = input.shape.known().filter(|_| !wanted.contains(&None)) else {
            return Ok(input.with_shape(dims));
        };
        let Some(total) = places(sizes.iter().copied()) else {
            bail!("{}", refusal(); "its sizes multiply to more than 2^128; shrink them with `sparse.reset_shape`");
        };
        if let Some(free) = free {
            let size = places(dims.iter().flatten().copied()).and_then(|others| total.checked_div(others));
            let Some(size) = size.and_then(|size| i64::try_from(size).ok()) else {
                bail!("{}", refusal(); "no int64 can stand for the -1; write each size out");
            };
            dims[free] = Some(size as usize);
        }
        ensure!(places(dims.iter().flatten().copied()) == Some(total), "{}", refusal(); "use sizes that multiply to {total}");
        Ok(input.with_shape(dims))
    }

    fn run(&self, job: &Job) -> Result<Tensor> {
        let (sparse, shape) = (job.sparse(0).reordered(), job.shape());
        let place = |from: &[i64], to: &mut [i64]| {
            let mut offset =
                from.iter().zip(sparse.shape()).fold(0, |offset, (&at, &size)| offset * size as u128 + at as u128);
            for (to, &size) in to.iter_mut().zip(&shape).rev() {
                (*to, offset) = ((offset % size as u128) as i64, offset / size as u128);
            }
        };
        Ok(sparse.moved(&shape, true, place).into())
    }
}

pub struct Transpose(pub axes::Transpose);

impl Op for Transpose {
    fn spec(&self, inputs: &[Operand]) -> Result<TensorSpec> {
        let dims = inputs[0].sparse_dims()?;
        Ok(inputs[0].with_shape(self.0.order(dims.len())?.iter().map(|&axis| dims[axis]).collect::<Shape>()))
    }

    fn run(&self, job: &Job) -> Result<Tensor> {
        Ok(job.sparse(0).transposed(&self.0.order(job.sparse(0).shape().len())?).into())
    }
}

pub struct ExpandDims {
    pub axis: i64,
}

impl ExpandDims {
    /// `lead` axes come before those that `axis` counts.
    fn expand(&self, sparse: &Sparse, lead: usize) -> Result<Tensor> {
        let mut shape = Dims::from_slice(sparse.shape());
        let axis = lead + resolve_axis(self.axis, shape.len() - lead + 1)?;
        shape.insert(axis, 1);
        let place = |from: &[i64], to: &mut [i64]| {
            to[..axis].copy_from_slice(&from[..axis]);
            to[axis + 1..].copy_from_slice(&from[axis..]);
        };
        Ok(sparse.reordered().moved(&shape, true, place).into())
    }
}

impl Op for ExpandDims {
    fn spec(&self, inputs: &[Operand]) -> Result<TensorSpec> {
        let mut dims = inputs[0].sparse_dims()?.to_vec();
        dims.insert(resolve_axis(self.axis, dims.len() + 1)?, Some(1));
        Ok(inputs[0].with_shape(dims))
    }

    fn run(&self, job: &Job) -> Result<Tensor> {
        self.expand(job.sparse(0), 0)
    }

    fn run_columns(&self, inputs: &[Column], _: &TensorSpec) -> Result<Option<Column>> {
        stacked(&inputs[0]).map(|all| Ok(Column::slices(&self.expand(&all, 1)?))).transpose()
    }
}

/// Inputs: the tensor, and perhaps a shape that is no smaller. Without one it takes the least that holds its entries.
pub struct ResetShape;

impl Op for ResetShape {
    fn spec(&self, inputs: &[Operand]) -> Result<TensorSpec> {
        let (input, dims) = (&inputs[0].spec, inputs[0].sparse_dims()?);
        let Some(wanted) = inputs.get(1) else { return Ok(input.with_shape(input.shape.without_sizes())) };
        let wanted = wanted.sizes("new_shape")?;
        let grows = |(old, new): (&Dim, &Dim)| old.zip(*new).is_none_or(|(old, new)| old <= new);
        ensure!(
            wanted.len() == dims.len() && dims.iter().zip(&wanted).all(grows),
            "cannot reset the shape of {input} to {}", Shape::from(wanted);
            "give each axis a size that is no smaller, or cut it with `sparse.slice`"
        );
        Ok(input.with_shape(wanted))
    }

    fn run(&self, job: &Job) -> Result<Tensor> {
        let sparse = job.sparse(0).reordered();
        let least = |axis: usize| sparse.positions().map(|index| index[axis] as usize + 1).max().unwrap_or(0);
        let shape = job.out.shape.known().unwrap_or_else(|| (0..sparse.shape().len()).map(least).collect());
        Ok(Sparse::new(sparse.indices().clone(), sparse.values().clone(), &shape, true).into())
    }
}
