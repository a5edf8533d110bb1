//! Joining sparse tensors, and cutting them.

use crate::error::{Result, bail, ensure};
use crate::limits::check_tensor_bytes;
use crate::tensor::ops::slice::PIECE_BYTES;
use crate::tensor::{
    DType, Dense, Dim, Dims, Job, MultiOp, Op, Operand, Outputs, Sparse, Tensor, TensorSpec, resolve_axis,
};
use crate::wording::plural;

/// The inputs have one dtype.
pub struct Concat {
    pub axis: i64,
    /// Whether the other axes take the largest of their sizes. Otherwise those must agree.
    pub expand: bool,
}

impl Op for Concat {
    fn spec(&self, inputs: &[Operand]) -> Result<TensorSpec> {
        let (first, mut dims) = (&inputs[0].spec, inputs[0].sparse_dims()?.to_vec());
        let joined = resolve_axis(self.axis, dims.len())?;
        for input in &inputs[1..] {
            let refusal = || format!("cannot join {first} with {} along axis {joined}", input.spec);
            ensure!(input.sparse_dims()?.len() == dims.len(), "{}", refusal(); "give all one rank");
            for (axis, (size, &own)) in dims.iter_mut().zip(input.shape.dims()?).enumerate() {
                *size = match size.zip(own) {
                    Some((a, b)) if axis == joined => {
                        ensure!(i64::try_from(a + b).is_ok(), "{}", refusal(); "their sizes add up to more than int64 holds");
                        Some(a + b)
                    }
                    both if axis == joined || self.expand => both.map(|(a, b)| a.max(b)),
                    Some((a, b)) if a != b => {
                        bail!("{}", refusal(); "make the other sizes equal, or pass `expand_nonconcat_dims=true` for the largest")
                    }
                    _ => size.or(own),
                };
            }
        }
        Ok(first.with_shape(dims))
    }

    fn run(&self, job: &Job) -> Result<Tensor> {
        let (shape, parts) = (job.shape(), (0..job.inputs.len()).map(|input| job.sparse(input)));
        let (axis, entries) =
            (resolve_axis(self.axis, shape.len())?, parts.clone().map(Sparse::entries).sum::<usize>());
        TensorSpec::dense(DType::Int64, [Some(entries), Some(shape.len())]).check_limits()?;
        let (mut indices, mut shift) = (Vec::with_capacity(entries * shape.len()), 0);
        for part in parts.clone() {
            let start = indices.len();
            indices.extend_from_slice(part.indices().values::<i64>());
            indices[start..].chunks_exact_mut(shape.len()).for_each(|index| index[axis] += shift);
            shift += part.shape()[axis] as i64;
        }
        let ordered = axis == 0 && parts.clone().all(Sparse::is_ordered);
        Ok(Sparse::from_flat(indices, Dense::join(parts.map(Sparse::values), &[entries]), &shape, ordered)
            .reordered()
            .into())
    }
}

/// Some entries of an ordered tensor, as the block of `shape` that begins at `start`.
fn block(sparse: &Sparse, entries: &[usize], start: &[usize], shape: &[usize]) -> Tensor {
    let place = |from: &[i64], to: &mut [i64]| {
        to.iter_mut().zip(from).zip(start).for_each(|((to, &from), &start)| *to = from - start as i64);
    };
    sparse.keeping(entries).moved(shape, true, place).into()
}

/// Inputs: the tensor, where the block starts, and its size, which is cut to what there is.
pub struct Slice;

impl Op for Slice {
    fn spec(&self, inputs: &[Operand]) -> Result<TensorSpec> {
        let (input, dims) = (&inputs[0].spec, inputs[0].sparse_dims()?);
        let (start, size) = (inputs[1].sizes("start")?, inputs[2].sizes("size")?);
        ensure!(
            start.len() == dims.len() && size.len() == dims.len(),
            "`start` has {} and `size` has {}, but {input} has {}", plural(start.len(), "number"), size.len(), plural(dims.len(), "axis");
            "give one number for each axis"
        );
        let kept = |axis: usize| Some(dims[axis]?.saturating_sub(start[axis]?).min(size[axis]?));
        Ok(input.with_shape((0..dims.len()).map(kept).collect::<Vec<Dim>>()))
    }

    fn run(&self, job: &Job) -> Result<Tensor> {
        let (sparse, shape) = (job.sparse(0).reordered(), job.shape());
        let start: Dims = job.dense(1).ints().iter().map(|&at| at as usize).collect();
        let near = start.first().map_or(0..sparse.entries(), |&row| sparse.span(row..row + shape[0]));
        let is_inside = |&entry: &usize| {
            let mut axes = sparse.position(entry).iter().zip(&start).zip(&shape);
            axes.all(|((&at, &start), &size)| (start..start + size).contains(&(at as usize)))
        };
        Ok(block(&sparse, &near.filter(is_inside).collect::<Vec<_>>(), &start, &shape))
    }
}

/// Cuts an axis into `count` pieces. Where that doesn't divide its size, the first ones are one longer.
pub struct Split {
    pub count: usize,
    pub axis: i64,
}

impl Split {
    /// Where a piece begins in an axis of `size`.
    fn start(&self, piece: usize, size: usize) -> usize {
        piece * (size / self.count) + piece.min(size % self.count)
    }
}

impl MultiOp for Split {
    fn specs(&self, inputs: &[Operand]) -> Result<Outputs<TensorSpec>> {
        let (input, mut dims) = (&inputs[0].spec, inputs[0].sparse_dims()?.to_vec());
        let axis = resolve_axis(self.axis, dims.len())?;
        let (size, pieces) = (dims[axis], plural(self.count, "piece"));
        ensure!(
            size.is_none_or(|size| self.count <= size),
            "cannot split axis {axis} of {input} into {pieces}";
            "use no more pieces than the size of the axis"
        );
        check_tensor_bytes(format_args!("a list of {pieces}"), self.count as f64 * PIECE_BYTES)?;
        let piece = |piece| {
            dims[axis] = size.map(|size| self.start(piece + 1, size) - self.start(piece, size));
            input.with_shape(dims.as_slice())
        };
        Ok((0..self.count).map(piece).collect())
    }

    fn apply(&self, inputs: &[Tensor]) -> Result<Outputs<Tensor>> {
        self.specs(&[Operand::of(&inputs[0])])?;
        let sparse = inputs[0].as_sparse().expect("the spec rule requires it").reordered();
        let (mut shape, axis) = (Dims::from_slice(sparse.shape()), resolve_axis(self.axis, sparse.shape().len())?);
        let bounds: Vec<_> = (0..=self.count).map(|piece| self.start(piece, shape[axis])).collect();
        let (mut pieces, mut start) = (vec![vec![]; self.count], Dims::from_elem(0, shape.len()));
        for (entry, index) in sparse.positions().enumerate() {
            pieces[bounds.partition_point(|&bound| bound <= index[axis] as usize) - 1].push(entry);
        }
        let cut = |(entries, ends): (&Vec<usize>, &[usize])| {
            (start[axis], shape[axis]) = (ends[0], ends[1] - ends[0]);
            block(&sparse, entries, &start, &shape)
        };
        Ok(pieces.iter().zip(bounds.windows(2)).map(cut).collect())
    }
}
