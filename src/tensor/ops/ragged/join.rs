//! Joining ragged tensors, and stacking tensors of different sizes into one.

use super::axes::{Axis, axes_of, spec_of};
use super::rows::{copy_runs, expanded, require_same_lengths, rows_of};
use crate::error::{Result, ensure, fault};
use crate::limits::check_tensor_bytes;
use crate::tensor::ops::join::{Concat, Stack};
use crate::tensor::{
    Data, Handling, Job, Kind, MultiOp, Op, Operand, Ragged, RaggedOp, Run, Shape, Tensor, TensorSpec, resolve_axis,
};

/// One row for each input. Every axis but the first is ragged.
pub struct RaggedStack;

impl Op for RaggedStack {
    fn spec(&self, inputs: &[Operand]) -> Result<TensorSpec> {
        let (first, rank) = (&inputs[0].spec, inputs[0].shape.dims()?.len());
        for input in inputs {
            ensure!(input.kind != Kind::Sparse, "cannot stack {}", input.spec; "use `sparse.concat`");
            let alike = input.shape.dims()?.len() == rank && rank > 0;
            ensure!(alike, "cannot stack {first} with {} as rows", input.spec; "give all one rank, of at least 1");
        }
        let shape = Shape::from(vec![None; rank]).prepended(Some(inputs.len()));
        Ok(TensorSpec::new(Kind::Ragged(rank), first.dtype, shape))
    }

    fn run(&self, job: &Job) -> Result<Tensor> {
        let rows: Vec<_> = job.inputs.iter().map(|row| row.with_ragged_rank(job.out.kind.ragged_rank() - 1)).collect();
        check_tensor_bytes(job.out, rows.iter().map(|row| row.byte_size() as f64).sum())?;
        Ok(Ragged::from_rows(&rows.iter().collect::<Vec<_>>()).into())
    }

    fn handling(&self) -> Handling {
        Handling::moves(Data::All)
    }
}

impl RaggedOp for Stack {
    fn ragged_spec(&self, inputs: &[Operand]) -> Result<TensorSpec> {
        let axis = resolve_axis(self.axis, inputs[0].shape.dims()?.len() + 1)?;
        let mut axes = shared_axes(inputs, (axis == 0).then_some(0), "stack")?;
        if axis == 0 {
            axes[0] = Axis::Ragged;
        }
        axes.insert(axis, Axis::Uniform(Some(inputs.len())));
        Ok(spec_of(inputs[0].dtype, &axes))
    }

    fn run_ragged(&self, job: &Job) -> Result<Tensor> {
        let axis = resolve_axis(self.axis, job.inputs[0].rank() + 1)?;
        joined(&equally_ragged(job.inputs).map(|part| expanded(&part, axis)).collect::<Result<Vec<_>>>()?, axis)
    }

    fn takes_chunks(&self) -> bool {
        false
    }
}

impl RaggedOp for Concat {
    fn ragged_spec(&self, inputs: &[Operand]) -> Result<TensorSpec> {
        let axis = resolve_axis(self.axis, inputs[0].shape.dims()?.len())?;
        Ok(spec_of(inputs[0].dtype, &shared_axes(inputs, Some(axis), "concat")?))
    }

    fn run_ragged(&self, job: &Job) -> Result<Tensor> {
        joined(&equally_ragged(job.inputs).collect::<Vec<_>>(), job.axis(self.axis)?)
    }

    fn takes_chunks(&self) -> bool {
        false
    }
}

/// The axes that all the inputs must share, with the sizes along `summed` added up.
fn shared_axes(inputs: &[Operand], summed: Option<usize>, verb: &str) -> Result<Vec<Axis>> {
    let ragged = 1..=inputs.iter().map(|input| input.kind.ragged_rank()).max().unwrap_or(0);
    let mut shared = axes_of(&inputs[0])?;
    for (item, input) in inputs.iter().enumerate().skip(1) {
        let own = axes_of(input)?;
        let both = shared.iter().zip(&own).enumerate().map(|(axis, (&a, &b))| match a.size().zip(b.size()) {
            _ if ragged.contains(&axis) => Some(Axis::Ragged),
            sizes if Some(axis) == summed => Some(Axis::Uniform(sizes.map(|(a, b)| a.saturating_add(b)))),
            _ => a.shared_with(b),
        });
        let alike = own.len() == shared.len() && input.dtype == inputs[0].dtype;
        shared = both.collect::<Option<_>>().filter(|_| alike).ok_or_else(|| {
            fault!("cannot {verb} {} with {} (item {item})", inputs[0].spec, input.spec; "give them one rank, and the same sizes on the other axes that aren't ragged")
        })?;
    }
    Ok(shared)
}

fn equally_ragged(parts: &[Tensor]) -> impl Iterator<Item = Tensor> {
    let ragged_rank = parts.iter().map(|part| part.spec().kind.ragged_rank()).max().unwrap_or(0);
    parts.iter().map(move |part| part.with_ragged_rank(ragged_rank))
}

/// The parts agree in their ragged rank.
fn joined(parts: &[Tensor], axis: usize) -> Result<Tensor> {
    if axis == 0 {
        let whole = parts.iter().enumerate().map(|(source, part)| Run { source, rows: 0..part.rows() });
        return copy_runs(&parts.iter().collect::<Vec<_>>(), &whole.collect::<Vec<_>>());
    }
    if parts[0].as_dense().is_some() {
        return Ok(Concat { axis: axis as i64 }.apply(parts)?.remove(0));
    }
    let parts: Vec<_> = parts.iter().map(rows_of).collect();
    let values: Vec<_> = parts.iter().map(|part| part.values().clone()).collect();
    if axis > 1 {
        parts
            .iter()
            .try_for_each(|part| require_same_lengths(&parts[0], part, "join two tensors along an inner axis"))?;
        return Ok(parts[0].with_values(joined(&values, axis - 1)?).into());
    }
    let pieces =
        |row| parts.iter().enumerate().map(move |(source, part)| Run { source, rows: part.span(row..row + 1) });
    let runs: Vec<_> = (0..parts[0].rows()).flat_map(pieces).collect();
    let lengths = runs.chunks(parts.len()).map(|row| row.iter().map(|run| run.rows.len()).sum());
    Ok(Ragged::from_lengths(lengths, copy_runs(&values.iter().collect::<Vec<_>>(), &runs)?).into())
}
