//! Running sums and products.

use super::arithmetic::Number;
use super::ragged::convert::{ToSparse, ToTensor};
use super::ragged::rows::along;
use super::segments::Segments;
use crate::error::Result;
use crate::tensor::number::with_number;
use crate::tensor::sparse::offset_of;
use crate::tensor::{
    Arithmetic, Batching, Column, DType, Dense, Job, MultiOp, Op, Operand, RaggedOp, Sparse, Tensor, TensorSpec,
    resolve_axis,
};

/// Running totals along an axis.
pub struct Running {
    /// Of products, in place of sums.
    pub multiplies: bool,
    pub axis: i64,
    pub exclusive: bool,
    pub reverse: bool,
}

impl Running {
    fn of_segments(&self, input: &Dense, segments: Segments) -> Dense {
        // One after another, float32 would stop counting at 2^24.
        let wide = if input.dtype().is_float() { input.cast(DType::Float64) } else { input.clone() };
        let sums = with_number!(wide.dtype(), T => Dense::new(input.shape(), self.scan::<T>(wide.values(), segments)));
        sums.cast(input.dtype())
    }

    /// Along an axis that has ragged ones inside it, where a row that is too short is passed over.
    fn across_rows(&self, input: &Tensor, axis: usize) -> Result<Tensor> {
        let neutral = Dense::scalar(u8::from(self.multiplies)).cast(input.dtype());
        let (padded, entries) =
            (ToTensor.apply(&[input.clone(), neutral.into()])?, ToSparse.apply(std::slice::from_ref(input))?);
        let (padded, places) =
            (padded[0].flat_values(), entries[0].as_sparse().into_iter().flat_map(Sparse::positions));
        let picks: Vec<_> = places.map(|index| offset_of(index, padded.shape())).collect();
        let totals = self.of_segments(padded, Segments::along(padded.shape(), axis..axis + 1));
        Ok(input.with_flat_values(totals.reshaped(&[padded.size()]).take(&picks).reshaped(input.flat_values().shape())))
    }

    fn scan<T: Number>(&self, values: &[T], segments: Segments) -> Vec<T> {
        let mut sums = vec![T::ZERO; values.len()];
        let start = if self.multiplies { T::ONE } else { T::ZERO };
        for line in segments.lines() {
            let step = |before: T, position: usize| {
                let after =
                    if self.multiplies { before.times(values[position]) } else { before.plus(values[position]) };
                sums[position] = if self.exclusive { before } else { after };
                after
            };
            _ = if self.reverse { line.rfold(start, step) } else { line.fold(start, step) };
        }
        sums
    }
}

impl Op for Running {
    fn spec(&self, inputs: &[Operand]) -> Result<TensorSpec> {
        inputs[0].require("x", "numbers", DType::is_number)?;
        resolve_axis(self.axis, inputs[0].dense_dims()?.len())?;
        Ok(inputs[0].spec.clone())
    }

    fn run(&self, job: &Job) -> Result<Tensor> {
        let (input, axis) = (job.dense(0), job.axis(self.axis)?);
        Ok(self.of_segments(input, Segments::along(input.shape(), axis..axis + 1)).into())
    }

    fn batching(&self, _: &[bool]) -> Batching {
        Batching::Leading
    }

    fn run_columns(&self, inputs: &[Column], _: &TensorSpec) -> Result<Option<Column>> {
        let jagged = Segments::of_jagged(&inputs[0], self.axis);
        Ok(jagged.map(|(rows, values, segments)| Column::Jagged(rows.with_values(self.of_segments(values, segments)))))
    }

    fn arithmetic(&self) -> Option<Arithmetic> {
        Some(if self.multiplies { Arithmetic::Products } else { Arithmetic::Sums(0) })
    }

    fn on_ragged(&self) -> Option<&dyn RaggedOp> {
        Some(self)
    }
}

impl RaggedOp for Running {
    fn ragged_spec(&self, inputs: &[Operand]) -> Result<TensorSpec> {
        inputs[0].require("x", "numbers", DType::is_number)?;
        resolve_axis(self.axis, inputs[0].shape.dims()?.len())?;
        Ok(inputs[0].spec.clone())
    }

    fn run_ragged(&self, job: &Job) -> Result<Tensor> {
        let (input, axis) = (&job.inputs[0], job.axis(self.axis)?);
        let (values, last) = (input.flat_values(), input.rank() - input.flat_values().rank());
        if axis > last {
            let segments = Segments::along(values.shape(), axis - last..axis - last + 1);
            return Ok(input.with_flat_values(self.of_segments(values, segments)));
        }
        if axis < last {
            return self.across_rows(input, axis);
        }
        along(input, axis, |rows| {
            let (values, segments) = Segments::of_rows(rows, 1).expect("the last ragged axis");
            Ok(rows.with_values(self.of_segments(values, segments)).into())
        })
    }
}
