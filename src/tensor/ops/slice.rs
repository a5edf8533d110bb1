//! Cutting a block out of a tensor, and cutting a tensor into pieces.

use std::ops::Range;

use super::broadcast::{broadcast_dims, positions};
use super::gather::picks_for;
use super::spans::{Spans, all_ints, cut};
use crate::error::{Result, bail, ensure};
use crate::limits::check_tensor_bytes;
use crate::tensor::lift::row_by_row;
use crate::tensor::{
    Batching, Column, Data, Dense, Dim, Handling, Job, Layout, MultiOp, Op, Operand, Outputs, Picks, Tensor,
    TensorSpec, resolve_axis,
};
use crate::wording::plural;

/// Inputs: the tensor, where the block begins, and its sizes, with -1 for all that remains.
pub struct Slice;

/// The positions that a slice takes from an axis of the given length.
fn extent(begin: i64, size: i64, length: usize) -> Result<Range<usize>> {
    let end = if size == -1 { length as i64 } else { begin.saturating_add(size) };
    ensure!(
        0 <= begin && begin <= end && end <= length as i64,
        "a slice of size {size} from {begin} doesn't fit an axis of size {length}";
        "keep `begin` and `begin + size` from 0 to {length}; a size of -1 takes the rest"
    );
    Ok(begin as usize..end as usize)
}

/// Slices the axes after the first `lead`.
fn block(dense: &Dense, lead: usize, begins: &[i64], sizes: &[i64]) -> Result<Dense> {
    let mut layout = Layout::row_major(dense.shape());
    for (axis, (&begin, &size)) in (lead..).zip(begins.iter().zip(sizes)) {
        let kept = extent(begin, size, dense.shape()[axis])?;
        layout.narrow(axis, kept.start, kept.len(), 1);
    }
    Ok(dense.strided(&layout))
}

/// A copy of a tensor with a block replaced. Inputs: those of [`Slice`], and values of its dtype that broadcast to the block.
pub struct SetSlice;

impl Op for SetSlice {
    fn spec(&self, inputs: &[Operand]) -> Result<TensorSpec> {
        let (block, values) = (Slice.spec(inputs)?, inputs[3].dense_dims()?);
        let fits =
            broadcast_dims(block.shape.dims()?, values).is_some_and(|both| block.shape.agrees_with(&both[..].into()));
        ensure!(fits, "{} doesn't fit a block of shape {}", inputs[3].spec, block.shape; "give one value, or one for each position");
        Ok(inputs[0].spec.clone())
    }

    fn run(&self, job: &Job) -> Result<Tensor> {
        let (tensor, values) = (job.dense(0), job.dense(3));
        let mut picks = picks_for(tensor.size())?;
        picks.extend(0..tensor.size());
        let places = block(
            &Dense::sizes(0..tensor.size()).reshaped(tensor.shape()),
            0,
            &job.dense(1).ints(),
            &job.dense(2).ints(),
        )?;
        for (&place, value) in places.ints().iter().zip(positions(values.shape(), places.shape())) {
            picks[place as usize] = tensor.size() + value;
        }
        Ok(Dense::join([tensor, values], &[tensor.size() + values.size()]).take(&picks).reshaped(tensor.shape()).into())
    }

    fn handling(&self) -> Handling {
        Handling::selects(Data::At(&[0, 3]))
    }
}

impl Op for Slice {
    fn picks_rows(&self) -> Option<Picks> {
        Some(Picks::ByPosition)
    }

    fn spec(&self, inputs: &[Operand]) -> Result<TensorSpec> {
        let (dims, begins, sizes) = (inputs[0].dense_dims()?, inputs[1].ints("begin")?, inputs[2].ints("size")?);
        require_one_per_axis("begin", begins.len(), &inputs[0])?;
        require_one_per_axis("size", sizes.len(), &inputs[0])?;
        let size = |axis: usize| match (begins[axis], sizes[axis], dims[axis]) {
            (Some(begin), Some(size), Some(length)) => Ok(Some(extent(begin, size, length)?.len())),
            (_, size, _) => Ok(size.and_then(|size| size.try_into().ok())),
        };
        Ok(inputs[0].with_shape((0..dims.len()).map(size).collect::<Result<Vec<_>>>()?))
    }

    fn run(&self, job: &Job) -> Result<Tensor> {
        Ok(block(job.dense(0), job.lead, &job.dense(1).ints(), &job.dense(2).ints())?.into())
    }

    fn batching(&self, varies: &[bool]) -> Batching {
        Batching::Leading.if_only_first(varies)
    }

    /// Rows and slices that differ on the first axis only.
    fn run_columns(&self, inputs: &[Column], _: &TensorSpec) -> Result<Option<Column>> {
        if let [Column::Stacked(_), Column::Constant(..), Column::Constant(..)] = inputs {
            return Ok(None);
        }
        let (Some(spans), Some(begins), Some(sizes)) =
            (Spans::of(&inputs[0]), all_ints(&inputs[1]), all_ints(&inputs[2]))
        else {
            return Ok(None);
        };
        let rank = spans.values.rank();
        if [&begins, &sizes].iter().any(|all| all.chunks_exact(rank).any(|row| row[1..] != all[1..rank])) {
            return Ok(None);
        }
        let kept = |row| {
            let span = spans.span(row);
            extent(begins[row * rank], sizes[row * rank], span.len())
                .map(|kept| span.start + kept.start..span.start + kept.end)
        };
        let kept = (0..inputs[0].rows()).map(kept).collect::<Result<Vec<_>>>()?;
        let lengths: Vec<_> = kept.iter().map(Range::len).collect();
        let Some(values) = spans.build(&lengths, |row, builder| spans.copy(kept[row].clone(), builder)) else {
            return Ok(None);
        };
        Ok(Some(cut(block(&values, 1, &begins[1..rank], &sizes[1..rank])?, &lengths)))
    }

    fn handling(&self) -> Handling {
        Handling::selects(Data::FIRST)
    }
}

pub fn require_one_per_axis(name: &str, count: usize, input: &TensorSpec) -> Result<()> {
    let rank = input.shape.dims()?.len();
    ensure!(count == rank, "`{name}` has {}, but {input} has {}", plural(count, "entry"), plural(rank, "axis"); "give one for each axis");
    Ok(())
}

/// Cuts a tensor along an axis, with a result for each piece.
pub struct Split {
    pub axis: i64,
    pub pieces: Pieces,
}

#[derive(Clone, Copy)]
pub enum Pieces {
    /// So many, of one size.
    Equal(usize),
    /// A second input has their sizes, of which one may be -1.
    Sized,
    /// So many single positions, each without the axis.
    Unstacked(usize),
}

/// About what a tensor costs beside its values.
pub const PIECE_BYTES: f64 = 1024.0;

impl Split {
    /// The axis, and the size of each piece along it.
    fn plan(&self, inputs: &[Operand]) -> Result<(usize, Vec<Dim>)> {
        let (input, dims) = (&inputs[0].spec, inputs[0].dense_dims()?);
        let axis = resolve_axis(self.axis, dims.len())?;
        let (count, size) = match (self.pieces, dims[axis]) {
            (Pieces::Sized, length) => return Ok((axis, fitted(&inputs[1].ints("num_or_size_splits")?, length)?)),
            (Pieces::Equal(count), length) => {
                ensure!(
                    count > 0 && length.is_none_or(|length| length.is_multiple_of(count)),
                    "cannot split axis {axis} of {input} into {}", plural(count, "equal piece");
                    "use a number that divides its size, or a list of sizes"
                );
                (count, length.map(|length| length / count))
            }
            (Pieces::Unstacked(count), length) => {
                ensure!(length.is_none_or(|length| length == count), "cannot unstack axis {axis} of {input} into {}", plural(count, "tensor"); "leave `num` out");
                (count, Some(1))
            }
        };
        check_tensor_bytes(format_args!("a list of {count} tensors"), count as f64 * PIECE_BYTES)?;
        Ok((axis, vec![size; count]))
    }

    /// Cuts `dense`, which has `lead` more axes than the first operand, whose shape is known.
    fn cut(&self, dense: &Dense, lead: usize, inputs: &[Operand]) -> Result<Outputs<Dense>> {
        let (axis, sizes) = self.plan(inputs)?;
        let mut start = 0;
        let piece = |size| {
            let mut layout = Layout::row_major(dense.shape());
            layout.narrow(lead + axis, start, size, 1);
            start += size;
            if let Pieces::Unstacked(_) = self.pieces {
                layout.shape.remove(lead + axis);
                layout.strides.remove(lead + axis);
            }
            dense.strided(&layout)
        };
        Ok(sizes.into_iter().flatten().map(piece).collect())
    }
}

/// The sizes of pieces that make up an axis, with any -1 worked out.
fn fitted(sizes: &[Option<i64>], length: Dim) -> Result<Vec<Dim>> {
    let free = sizes.iter().position(|&size| size == Some(-1));
    let (mut dims, mut sum) = (Vec::with_capacity(sizes.len()), 0usize);
    for (piece, &size) in sizes.iter().enumerate() {
        if let (Some(size @ ..0), false) = (size, Some(piece) == free) {
            bail!("piece {piece} has the size {size}"; "use sizes of 0 or more, and at most one -1 for the rest");
        }
        dims.push(size.and_then(|size| size.try_into().ok()));
        sum = sum.saturating_add(dims[piece].unwrap_or(0));
    }
    if let (Some(length), false) = (length, sizes.contains(&None)) {
        ensure!(
            if free.is_some() { sum <= length } else { sum == length },
            "the pieces add up to {sum}, but the axis has size {length}";
            "make them add up to it; one size may be -1, for the rest"
        );
        if let Some(free) = free {
            dims[free] = Some(length - sum);
        }
    }
    Ok(dims)
}

impl MultiOp for Split {
    fn picks(&self) -> Option<Picks> {
        (self.axis == 0).then_some(Picks::ByPosition)
    }

    fn specs(&self, inputs: &[Operand]) -> Result<Outputs<TensorSpec>> {
        let ((axis, sizes), dims) = (self.plan(inputs)?, inputs[0].shape.dims()?);
        let kept = usize::from(!matches!(self.pieces, Pieces::Unstacked(_)));
        let spec = |size| inputs[0].with_shape([&dims[..axis], &[size][..kept], &dims[axis + 1..]].concat());
        Ok(sizes.into_iter().map(spec).collect())
    }

    fn apply(&self, inputs: &[Tensor]) -> Result<Outputs<Tensor>> {
        let operands: Vec<_> = inputs.iter().map(Operand::of).collect();
        Ok(self.cut(inputs[0].flat_values(), 0, &operands)?.into_iter().map(Tensor::from).collect())
    }

    fn apply_columns(&self, inputs: &[Column], rows: usize) -> Result<Outputs<Column>> {
        let ([Column::Stacked(stack)] | [Column::Stacked(stack), Column::Constant(..)], 1..) = (inputs, rows) else {
            return row_by_row(self, inputs, rows);
        };
        let first: Vec<_> = inputs.iter().map(|input| input.row(0)).collect();
        let operands: Vec<_> = first.iter().map(Operand::of).collect();
        Ok(self.cut(stack, 1, &operands)?.into_iter().map(Column::Stacked).collect())
    }

    fn treatment(&self) -> Handling {
        Handling::selects(Data::FIRST)
    }
}
