//! Between ragged tensors and padded or sparse ones.

use std::ops::Range;

use super::axes::{Axis, at_least, axes_of, spec_of};
use super::build::{from_row_ids, require_vector};
use super::index::sliced;
use super::inspect::bounding_shape;
use super::rows::{along, check_room_for_splits, fitted_to};
use crate::error::{Result, bail, ensure};
use crate::limits::check_tensor_bytes;
use crate::tensor::ops::broadcast::broadcast_dims;
use crate::tensor::ops::compare::Compare;
use crate::tensor::ops::index::Stride;
use crate::tensor::ops::slice::require_one_per_axis;
use crate::tensor::{
    DType, Data, Dense, DenseBuilder, Dim, Dims, Handling, Job, Kind, MultiOp, Op, Operand, Ragged, Shape, Sparse,
    Tensor, TensorSpec,
};
use crate::wording::plural;

/// Inputs: the tensor, the padding, and perhaps a shape, in which -1 stands for the longest row.
pub struct ToTensor;

impl ToTensor {
    /// The number of axes that may be padded or cut. The padding fills the others.
    fn padded_axes(input: &TensorSpec, padding: &TensorSpec) -> Result<usize> {
        Ok(match input.kind {
            Kind::Ragged(rank) => rank + 1,
            _ => input.shape.dims()?.len().saturating_sub(padding.shape.dims()?.len()).max(1),
        })
    }
}

impl Op for ToTensor {
    fn spec(&self, inputs: &[Operand]) -> Result<TensorSpec> {
        let input = &inputs[0];
        let mut dims: Vec<Dim> = at_least(1, "rt", input)?.into_iter().map(Axis::size).collect();
        let padded = ToTensor::padded_axes(input, &inputs[1])?;
        require_fills("default_value", &inputs[1], &dims[padded..])?;
        if let Some(shape) = inputs.get(2) {
            let sizes = shape.ints("shape")?;
            require_one_per_axis("shape", sizes.len(), input)?;
            for (axis, size) in sizes.into_iter().enumerate() {
                dims[axis] = match (size, dims[axis]) {
                    (Some(-1), own) => own,
                    (Some(size @ ..0), _) => {
                        bail!("`shape` holds the negative size {size}"; "write `none` for the longest row")
                    }
                    (Some(size), Some(own)) if axis >= padded && size as usize != own => {
                        bail!("`shape` has {size} for axis {axis} of {}, which isn't ragged", input.spec; "write {own} or `none`")
                    }
                    (size, _) => size.map(|size| size as usize),
                };
            }
        }
        Ok(TensorSpec::dense(input.dtype, dims))
    }

    fn run(&self, job: &Job) -> Result<Tensor> {
        let (input, padding) = (&job.inputs[0], job.dense(1));
        let sizes = job.out.shape.dims()?.iter().zip(bounding_shape(input));
        let shape: Dims = sizes.map(|(size, longest)| size.unwrap_or(longest)).collect();
        let spec = job.out.with_shape(Shape::of(&shape));
        spec.check_limits()?;
        let size: usize = shape.iter().product();
        if size == 0 {
            return Ok(Dense::zeros(spec.dtype, &shape).into());
        }
        check_tensor_bytes(&spec, padding.bytes().len() as f64 * (size / padding.size()) as f64)?;
        check_room_for_splits(input)?;
        let (outer, inner) = shape.split_at(ToTensor::padded_axes(&input.spec(), &padding.spec())?);
        let mut builder = DenseBuilder::with_capacity(spec.dtype, size);
        let input = input.with_ragged_rank(outer.len() - 1);
        write_padded(&input, 0..input.rows(), outer, &padding.broadcast_to(inner), &mut builder);
        Ok(builder.finish(&shape).into())
    }

    fn handling(&self) -> Handling {
        Handling::moves(Data::At(&[0, 1]))
    }
}

/// Appends some rows of `tensor`, cut or padded to `sizes`.
fn write_padded(tensor: &Tensor, rows: Range<usize>, sizes: &[usize], padding: &Dense, builder: &mut DenseBuilder) {
    let kept = rows.start..rows.end.min(rows.start + sizes[0]);
    match tensor {
        Tensor::Ragged(ragged) => kept
            .clone()
            .for_each(|row| write_padded(ragged.values(), ragged.span(row..row + 1), &sizes[1..], padding, builder)),
        _ => builder.extend(tensor.flat_values(), kept.start * padding.size()..kept.end * padding.size()),
    }
    builder.repeat(padding, (sizes[0] - kept.len()) * sizes[1..].iter().product::<usize>());
}

/// Refuses a padding that doesn't broadcast to one item of a row.
fn require_fills(name: &str, padding: &Operand, item: &[Dim]) -> Result<()> {
    let fits = broadcast_dims(padding.dense_dims()?, item)
        .is_some_and(|both| Shape::from(&both[..]).agrees_with(&item.into()));
    ensure!(fits, "`{name}` is {}, but an item of a row has shape {}", padding.spec, Shape::from(item); "pass a scalar, or one item");
    Ok(())
}

/// Makes so many axes of a dense tensor ragged, and cuts the rows along the last of them.
pub struct FromTensor {
    pub ragged_rank: usize,
    pub trim: Trim,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Trim {
    /// Any further inputs hold the lengths of the rows, along as many axes.
    Lengths,
    /// A second input is the item to strip from the end of each row.
    Padding,
}

impl Op for FromTensor {
    fn spec(&self, inputs: &[Operand]) -> Result<TensorSpec> {
        let (input, rank) = (&inputs[0], self.ragged_rank);
        let dims = input.dense_dims()?;
        ensure!(rank < dims.len(), "{} has too few axes for a ragged rank of {rank}", input.spec; "it needs more than {rank}");
        match self.trim {
            Trim::Padding => require_fills("padding", &inputs[1], &dims[rank + 1..])?,
            Trim::Lengths => inputs[1..].iter().try_for_each(|lengths| require_vector("lengths", lengths).map(drop))?,
        }
        let mut axes = axes_of(input)?;
        axes[rank] = Axis::Ragged;
        Ok(spec_of(input.dtype, &axes))
    }

    fn run(&self, job: &Job) -> Result<Tensor> {
        let cuts = &job.inputs[1..];
        let axes = self.ragged_rank + 1 - cuts.len()..;
        let trimmed = axes.zip(cuts).try_fold(job.inputs[0].clone(), |tensor, (axis, cut)| {
            along(&tensor, axis, |rows| {
                let lengths = if self.trim == Trim::Padding { unpadded_lengths(rows, cut)?.into() } else { cut.flat_values().ints() };
                let (given, wanted) = (lengths.len(), rows.rows());
                ensure!(given == wanted, "found {} for {}", plural(given, "length"), plural(wanted, "row"); "give one for each row");
                Ok(sliced(rows, |row| Stride { stop: lengths[row].max(0), ..Stride::ALL })?.into())
            })
        })?;
        fitted_to(&trimmed, job.out)
    }

    fn handling(&self) -> Handling {
        if let Trim::Padding = self.trim { Handling::COMPUTES } else { Handling::selects(Data::FIRST) }
    }
}

fn unpadded_lengths(rows: &Ragged, padding: &Tensor) -> Result<Vec<i64>> {
    let differs = Compare::NotEqual.apply(&[rows.values().clone(), padding.clone()])?.remove(0);
    let (flags, width) = (differs.flat_values().bytes(), differs.flat_values().row_size());
    let length = |row: Range<usize>| {
        memchr::memrchr(1, &flags[row.start * width..row.end * width]).map_or(0, |last| last / width + 1)
    };
    Ok(rows.ranges().map(|row| length(row) as i64).collect())
}

/// Every value becomes an entry, zeros too.
pub struct ToSparse;

impl Op for ToSparse {
    fn spec(&self, inputs: &[Operand]) -> Result<TensorSpec> {
        at_least(1, "rt", &inputs[0])?;
        Ok(TensorSpec { kind: Kind::Sparse, ..inputs[0].spec.clone() })
    }

    fn run(&self, job: &Job) -> Result<Tensor> {
        let (input, values) = (&job.inputs[0], job.inputs[0].flat_values());
        Ok(Sparse::new(coordinates(input)?, values.view(0, &[values.size()]), &bounding_shape(input), true).into())
    }
}

/// The index of each value, one a row.
pub fn coordinates(tensor: &Tensor) -> Result<Dense> {
    fn walk(tensor: &Tensor, rows: Range<usize>, index: &mut Vec<i64>, all: &mut Vec<i64>) {
        for (row, position) in rows.zip(0..) {
            index.push(position);
            match tensor {
                Tensor::Ragged(ragged) => walk(ragged.values(), ragged.span(row..row + 1), index, all),
                _ => all.extend_from_slice(index),
            }
            index.pop();
        }
    }
    let shape = [tensor.flat_values().size(), tensor.rank()];
    TensorSpec::dense(DType::Int64, Shape::of(&shape)).check_limits()?;
    let mut all = Vec::with_capacity(shape[0] * shape[1]);
    if shape[0] > 0 {
        walk(&tensor.with_ragged_rank(shape[1] - 1), 0..tensor.rows(), &mut vec![], &mut all);
    }
    Ok(Dense::new(&shape, all))
}

/// The entries of each row of a sparse matrix, which must fill its first columns.
pub struct FromSparse;

impl Op for FromSparse {
    fn spec(&self, inputs: &[Operand]) -> Result<TensorSpec> {
        let input = &inputs[0].spec;
        ensure!(input.kind == Kind::Sparse, "expected a sparse tensor, found {input}"; "for a dense one, use `ragged.from_tensor`");
        let &[rows, _] = input.shape.dims()? else {
            bail!("expected a sparse matrix, found {input}"; "give it two axes with `sparse.reshape`")
        };
        Ok(spec_of(input.dtype, &[Axis::Uniform(rows), Axis::Ragged]))
    }

    fn run(&self, job: &Job) -> Result<Tensor> {
        let sparse = job.sparse(0).reordered();
        let mut before = [-1, -1];
        for index in sparse.positions() {
            let (row, column) = (index[0], index[1]);
            let wanted = if row == before[0] { before[1] + 1 } else { 0 };
            ensure!(
                column == wanted,
                "row {row} has an entry in column {column}, but none in column {wanted}";
                "to close the gaps, use `ragged.from_value_rowids(s.values, s.indices[:, 0])` after `sparse.reorder`"
            );
            before = [row, column];
        }
        Ok(from_row_ids(sparse.positions().map(|index| index[0]), sparse.shape()[0], sparse.values().clone().into())?
            .into())
    }
}
