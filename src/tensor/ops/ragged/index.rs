//! Basic indexing of ragged tensors.

use super::axes::{Axis, axes_of, spec_of};
use super::rows::{copy_runs, expanded, only_row, take};
use crate::error::{Result, ensure};
use crate::tensor::ops::index::{Index, Selector, Stride, position, select};
use crate::tensor::{Job, Operand, Ragged, RaggedOp, Run, Tensor, TensorSpec};

impl RaggedOp for Index {
    fn ragged_spec(&self, inputs: &[Operand]) -> Result<TensorSpec> {
        let numbers = inputs[1..].iter().map(|input| input.int("index")).collect::<Result<Vec<_>>>()?;
        let axes = axes_of(&inputs[0])?;
        let (mut at, mut result, mut has_rows) = (0, vec![], false);
        for selector in self.selectors(axes.len(), numbers.into_iter())? {
            match selector {
                Selector::NewAxis => {
                    result.push(Axis::Uniform(Some(1)));
                    continue;
                }
                Selector::Slice(_) if axes[at] == Axis::Ragged && has_rows => result.push(Axis::Ragged),
                Selector::Slice(stride) => {
                    result.push(Axis::Uniform(axes[at].size().and_then(|size| Some(stride?.within(size).1))));
                    has_rows = true;
                }
                Selector::At(index) => {
                    ensure!(
                        axes[at] != Axis::Ragged || !has_rows,
                        "cannot take one position of every row along the ragged axis {at} of {}", inputs[0].spec;
                        "slice it, as in `x[:, :1]`; if every row is long enough, use `gather(x, index, axis={at})`"
                    );
                    index.zip(axes[at].size()).map(|(index, size)| position(index, size, true)).transpose()?;
                }
            }
            at += 1;
        }
        Ok(spec_of(inputs[0].dtype, &result))
    }

    fn run_ragged(&self, job: &Job) -> Result<Tensor> {
        let numbers = (1..job.inputs.len()).map(|input| Some(job.int(input)));
        selected(job, &self.selectors(job.inputs[0].rank() - job.lead, numbers)?)
    }
}

/// Applies a selector to every axis of the first input's elements.
pub fn selected(job: &Job, selectors: &[Selector]) -> Result<Tensor> {
    match job.lead {
        0 => Ok(only_row(&of_each_row(&expanded(&job.inputs[0], 0)?, selectors)?)),
        _ => of_each_row(&job.inputs[0], selectors),
    }
}

fn of_each_row(tensor: &Tensor, selectors: &[Selector]) -> Result<Tensor> {
    let Tensor::Ragged(rows) = tensor else { return Ok(select(tensor.flat_values(), 1, selectors)?.into()) };
    let rest = &selectors[1..];
    match selectors[0] {
        Selector::NewAxis => expanded(&of_each_row(tensor, rest)?, 1),
        Selector::At(Some(index)) => {
            let picks = rows.ranges().map(|row| Ok(row.start + position(index, row.len(), true)?));
            of_each_row(&take(rows.values(), &picks.collect::<Result<Vec<_>>>()?)?, rest)
        }
        Selector::Slice(Some(stride)) => {
            let sliced = if stride == Stride::ALL { Ragged::clone(rows) } else { sliced(rows, |_| stride)? };
            Ok(sliced.with_values(of_each_row(sliced.values(), rest)?).into())
        }
        Selector::At(None) | Selector::Slice(None) => unreachable!("a kernel knows its inputs"),
    }
}

/// Keeps of each row what its own stride takes. All the strides have one step.
pub fn sliced(rows: &Ragged, stride: impl Fn(usize) -> Stride) -> Result<Ragged> {
    let kept = rows.ranges().enumerate().map(|(number, row)| {
        let (first, count) = stride(number).within(row.len());
        Run { source: 0, rows: row.start + first..row.start + first + count }
    });
    let runs: Vec<_> = kept.collect();
    let values = match runs.first().map_or(1, |_| stride(0).step) {
        1 => copy_runs(&[rows.values()], &runs)?,
        step => {
            let steps = |run: &Run| {
                let start = run.rows.start as i64;
                (0..run.rows.len() as i64).map(move |nth| (start + nth * step) as usize)
            };
            take(rows.values(), &runs.iter().flat_map(steps).collect::<Vec<_>>())?
        }
    };
    Ok(Ragged::from_lengths(runs.iter().map(|run| run.rows.len()), values))
}
