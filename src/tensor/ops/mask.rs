//! Boolean masks: applying one, and making one from lengths.

use super::gather::{picks_for, take_along};
use super::spans::{Spans, chunk_total, cut};
use crate::error::{Result, ensure};
use crate::tensor::{
    Batching, Column, DType, Data, Dense, Handling, Job, Op, Operand, Picks, RaggedOp, Shape, Tensor, TensorSpec,
    resolve_axis,
};

/// Inputs: the tensor, and a mask of its axes from `axis` on.
pub struct BooleanMask {
    pub axis: i64,
}

impl Op for BooleanMask {
    fn picks_rows(&self) -> Option<Picks> {
        (self.axis == 0).then_some(Picks::ByMask)
    }

    fn spec(&self, inputs: &[Operand]) -> Result<TensorSpec> {
        inputs[1].require("mask", "bool", |dtype| dtype == DType::Bool)?;
        let (dims, mask) = (inputs[0].dense_dims()?, inputs[1].dense_dims()?);
        ensure!(!mask.is_empty(), "the mask is a scalar"; "give it a flag for each row, or choose with `if`");
        let axis = resolve_axis(self.axis, dims.len())?;
        let masked = Shape::from(&dims[axis..dims.len().min(axis + mask.len())]);
        ensure!(
            masked.agrees_with(&inputs[1].shape),
            "a mask of shape {} doesn't fit {} at axis {axis}", inputs[1].shape, inputs[0].spec;
            "use a mask of shape {masked}"
        );
        Ok(inputs[0].with_shape([&dims[..axis], &[None], &dims[axis + mask.len()..]].concat()))
    }

    fn run(&self, job: &Job) -> Result<Tensor> {
        Ok(masked(job.dense(0), job.axis(self.axis)?, job.dense(1))?.into())
    }

    fn run_columns(&self, inputs: &[Column], _: &TensorSpec) -> Result<Option<Column>> {
        let (Some(tensor), Some(mask)) = (Spans::of(&inputs[0]), Spans::of(&inputs[1])) else { return Ok(None) };
        let (axis, rows) = (resolve_axis(self.axis, tensor.values.rank())?, inputs[0].rows());
        if let [Column::Stacked(stack), Column::Constant(Tensor::Dense(mask), _)] = inputs {
            return Ok(Some(Column::Stacked(masked(stack, axis + 1, mask)?)));
        }
        if axis > 0 || (0..rows).any(|row| tensor.span(row).len() != mask.span(row).len()) {
            return Ok(None);
        }
        let (flags, width) = (mask.values.values::<u8>(), mask.values.row_size());
        let (mut picks, mut lengths) = (vec![], Vec::with_capacity(rows));
        for row in 0..rows {
            let (span, before) = (mask.span(row), picks.len());
            push_set(&flags[span.start * width..span.end * width], tensor.span(row).start * width, &mut picks);
            lengths.push(picks.len() - before);
            if chunk_total(&[picks.len()], tensor.values.row_size() / width).is_none() {
                return Ok(None);
            }
        }
        let slices = tensor.values.with_leading(mask.values.rank(), &[tensor.values.shape()[0] * width]);
        Ok(Some(cut(slices.take(&picks), &lengths)))
    }

    fn on_ragged(&self) -> Option<&dyn RaggedOp> {
        Some(self)
    }

    fn handling(&self) -> Handling {
        Handling::selects(Data::FIRST)
    }
}

/// Appends the positions of the set flags, counting from `start`. No branch, since masks are often random.
pub(super) fn push_set(flags: &[u8], start: usize, picks: &mut Vec<usize>) {
    let mut end = picks.len();
    picks.resize(end + flags.len(), 0);
    for (offset, &flag) in flags.iter().enumerate() {
        picks[end] = start + offset;
        end += usize::from(flag);
    }
    picks.truncate(end);
}

fn masked(dense: &Dense, axis: usize, mask: &Dense) -> Result<Dense> {
    let mut kept = picks_for(mask.size())?;
    push_set(mask.values(), 0, &mut kept);
    take_along(dense, axis..axis + mask.rank(), &kept)
}

/// Inputs: the lengths, and perhaps the size of the new axis, which is otherwise the greatest of them.
pub struct SequenceMask(pub DType);

impl Op for SequenceMask {
    fn spec(&self, inputs: &[Operand]) -> Result<TensorSpec> {
        let lengths = &inputs[0];
        lengths.require_indices("lengths")?;
        lengths.require_dense()?;
        ensure!(
            self.0.is_number_or_bool(), "a mask can't hold {}", self.0;
            "use `bool` or a numeric dtype"
        );
        let longest =
            |lengths: &Tensor| lengths.flat_values().ints().iter().fold(0, |most, &length| length.max(most)) as usize;
        let width = inputs.get(1).map_or(Ok(lengths.value.map(longest)), |maxlen| maxlen.count("maxlen"))?;
        Ok(TensorSpec::dense(self.0, lengths.shape.appended(width)))
    }

    fn run(&self, job: &Job) -> Result<Tensor> {
        let shape = job.shape();
        let (mut flags, width) = (vec![0u8; shape.iter().product()], shape[shape.len() - 1]);
        for (row, &length) in flags.chunks_exact_mut(width).zip(job.dense(0).ints().iter()) {
            row[..length.clamp(0, width as i64) as usize].fill(1);
        }
        Ok(Dense::from_buffer(DType::Bool, &shape, flags.into()).into())
    }

    fn batching(&self, varies: &[bool]) -> Batching {
        Batching::Leading.if_only_first(varies)
    }
}
