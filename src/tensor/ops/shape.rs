//! Reading a tensor's shape, and giving the same values another.

use super::spans::{Spans, cut};
use crate::error::{Result, bail, ensure, fault};
use crate::tensor::{
    Batching, Column, DType, Data, Dense, Dim, Handling, Job, Kind, Op, Operand, Shape, Tensor, TensorSpec,
};
use crate::wording::commas;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Measure {
    Shape,
    Size,
    Rank,
    Len,
}

impl Measure {
    /// The answer, if the spec holds it.
    pub fn known(self, spec: &TensorSpec) -> Option<Dense> {
        let count = match self {
            Measure::Shape => return spec.shape.known().map(Dense::sizes),
            Measure::Size => spec.shape.size(),
            Measure::Rank => spec.shape.rank(),
            Measure::Len => *spec.shape.dims().ok()?.first()?,
        };
        Some(Dense::scalar(i64::try_from(count?).ok()?))
    }
}

impl Op for Measure {
    fn settings(&self) -> Option<u64> {
        Some(*self as u64)
    }

    fn spec(&self, inputs: &[Operand]) -> Result<TensorSpec> {
        let input = &inputs[0].spec;
        match (self, input.kind, input.shape.rank()) {
            (Measure::Shape, Kind::Ragged(_), _) => {
                bail!("{input} has no one shape"; "use `ragged.bounding_shape`, `ragged.row_lengths` or `len`")
            }
            (Measure::Shape, _, rank) => Ok(TensorSpec::dense(DType::Int64, [rank])),
            (Measure::Len, _, Some(0)) if input.dtype.is_string() => {
                bail!("a scalar has no length, found {input}"; "count a string's characters with `strings.length`")
            }
            (Measure::Len, _, Some(0)) => bail!("a scalar has no length, found {input}"; "count values with `size`"),
            _ => Ok(TensorSpec::scalar(DType::Int64)),
        }
    }

    fn run(&self, job: &Job) -> Result<Tensor> {
        let spec = match (self, &job.inputs[0]) {
            (Measure::Size, Tensor::Ragged(ragged)) => ragged.values().flat_values().spec(),
            (_, input) => input.spec(),
        };
        let too_large = || fault!("the size of {spec} is more than int64 holds"; "read its sizes with `shape`");
        Ok(self.known(&spec).ok_or_else(too_large)?.into())
    }

    fn run_columns(&self, inputs: &[Column], _: &TensorSpec) -> Result<Option<Column>> {
        let rows = inputs[0].rows();
        if let Some(answer) = inputs[0].row_spec().and_then(|spec| self.known(&spec)) {
            return Ok(Some(Column::Constant(answer.into(), rows)));
        }
        let Column::Jagged(ragged) = &inputs[0] else { return Ok(None) };
        Ok(match (self, ragged.values()) {
            (Measure::Len, _) => Some(Dense::sizes(ragged.lengths())),
            (Measure::Size, Tensor::Dense(values)) => {
                let width = values.row_size();
                Some(Dense::sizes(ragged.lengths().map(|length| length * width)))
            }
            (Measure::Shape, Tensor::Dense(values)) => {
                let shapes =
                    ragged.lengths().flat_map(|length| [length].into_iter().chain(values.shape()[1..].iter().copied()));
                Some(Dense::sizes(shapes).reshaped(&[rows, values.rank()]))
            }
            _ => None,
        }
        .map(Column::Stacked))
    }

    fn handling(&self) -> Handling {
        Handling::MEASURES
    }
}

/// Inputs: the tensor and its new shape, in which one size may be -1.
pub struct Reshape;

impl Op for Reshape {
    fn spec(&self, inputs: &[Operand]) -> Result<TensorSpec> {
        inputs[0].require_dense()?;
        let (input, wanted) = (&inputs[0].spec, inputs[1].ints("shape")?);
        let written = || commas(wanted.iter().map(|size| size.map_or("?".into(), |size| size.to_string())));
        let free = wanted.iter().position(|&size| size == Some(-1));
        ensure!(
            wanted.iter().enumerate().all(|(axis, size)| Some(axis) == free || size.is_none_or(|size| size >= 0)),
            "cannot reshape to [{}]", written();
            "use sizes of 0 or more, and at most one -1 for the size to work out"
        );
        let mut dims: Vec<Dim> = wanted.iter().map(|size| usize::try_from((*size)?).ok()).collect();
        let Some(size) = input.shape.size().filter(|_| !wanted.contains(&None)) else {
            return Ok(input.with_shape(dims));
        };
        if let Some(free) = free {
            // As in TensorFlow, a 0 in the new shape cancels those in the old.
            let span =
                |dims: &[Dim]| dims.iter().flatten().fold(1usize, |span, &size| span.saturating_mul(size.max(1)));
            let values = if dims.contains(&Some(0)) { span(input.shape.dims()?) } else { size };
            dims[free] = Some(values / span(&dims));
        }
        let shape = Shape::from(dims);
        ensure!(
            shape.size() == Some(size),
            "cannot reshape {input} to [{}]", written();
            "use sizes that multiply to {size}, the number of values"
        );
        Ok(input.with_shape(shape))
    }

    fn run(&self, job: &Job) -> Result<Tensor> {
        Ok(job.dense(0).clone().reshaped(&job.shape()).into())
    }

    fn batching(&self, varies: &[bool]) -> Batching {
        if varies[1] { Batching::Loop } else { Batching::Leading }
    }

    /// Rows of varying length, to a shape that begins with -1.
    fn run_columns(&self, inputs: &[Column], row: &TensorSpec) -> Result<Option<Column>> {
        let (Some(spans), Column::Constant(..)) = (Spans::of(&inputs[0]), &inputs[1]) else { return Ok(None) };
        let inner = row.row().shape;
        let (Some([None, ..]), Some(sizes), Some(width @ 1..)) = (row.shape.dims().ok(), inner.known(), inner.size())
        else {
            return Ok(None);
        };
        let length = |row| {
            let size = spans.span(row).len() * spans.values.row_size();
            size.is_multiple_of(width).then_some(size / width)
        };
        let Some(lengths) = (0..inputs[0].rows()).map(length).collect::<Option<Vec<_>>>() else { return Ok(None) };
        let shape = [&[spans.values.size() / width], &sizes[..]].concat();
        Ok(Some(cut(spans.values.reshaped(&shape), &lengths)))
    }

    fn handling(&self) -> Handling {
        Handling::moves(Data::FIRST)
    }
}
