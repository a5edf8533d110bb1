//! Evenly spaced numbers.

use num_traits::{AsPrimitive, Float};

use super::broadcast::broadcast_spec;
use super::spans::{chunk_total, cut};
use crate::error::{Result, ensure, fault};
use crate::tensor::number::{Native, with_float};
use crate::tensor::{Column, DType, Dense, Job, Op, Operand, Tensor, TensorSpec, resolve_axis};

/// Inputs: start, limit and delta, scalars of one dtype.
pub struct Range;

impl Op for Range {
    fn spec(&self, inputs: &[Operand]) -> Result<TensorSpec> {
        for (input, name) in inputs.iter().zip(["start", "limit", "delta"]) {
            input.require(name, "a number", DType::is_number)?;
            input.require_scalar(name)?;
        }
        let length = match [0, 1, 2].map(|input| inputs[input].value.map(Tensor::flat_values)) {
            [Some(start), Some(limit), Some(delta)] => Some(range_lengths(start, limit, delta, Backwards::Refused)?[0]),
            _ => None,
        };
        Ok(inputs[0].with_shape([length]))
    }

    fn run(&self, job: &Job) -> Result<Tensor> {
        Ok(range_values(job.dense(0), job.dense(2), &job.shape()).into())
    }

    fn run_columns(&self, inputs: &[Column], _: &TensorSpec) -> Result<Option<Column>> {
        let [Some(starts), Some(limits), Some(deltas)] = [0, 1, 2].map(|input| inputs[input].stacked()) else {
            return Ok(None);
        };
        let lengths = range_lengths(&starts, &limits, &deltas, Backwards::Refused)?;
        Ok(chunk_total(&lengths, 1).map(|_| cut(range_values(&starts, &deltas, &lengths), &lengths)))
    }
}

/// What becomes of a range that steps away from its limit.
#[derive(Clone, Copy, PartialEq)]
pub enum Backwards {
    Refused,
    Empty,
}

/// The length of each range. The three tensors have one numeric dtype and one size.
pub fn range_lengths(starts: &Dense, limits: &Dense, deltas: &Dense, backwards: Backwards) -> Result<Vec<usize>> {
    fn each<T: Copy + Default + PartialOrd + std::fmt::Debug>(
        [starts, limits, deltas]: [&[T]; 3],
        backwards: Backwards,
        steps: impl Fn(T, T, T) -> Option<i64>,
    ) -> Result<Vec<usize>> {
        let length = |((&start, &limit), &delta): ((&T, &T), &T)| {
            ensure!(delta != T::default(), "the `delta` of a range is 0"; "use a positive `delta`, or a negative one to count down");
            let arrives = if delta > T::default() { start <= limit } else { start >= limit };
            if !arrives && backwards == Backwards::Empty {
                return Ok(0);
            }
            ensure!(
                arrives,
                "a range from {start:?} never reaches {limit:?} in steps of {delta:?}";
                "swap the ends, or change the sign of `delta`; to allow an empty range, end at `maximum(start, limit)`"
            );
            let too_long = || fault!("a range from {start:?} to {limit:?} in steps of {delta:?} is too long"; "use nearer ends or a larger `delta`");
            Ok(steps(start, limit, delta).ok_or_else(too_long)? as usize)
        };
        starts.iter().zip(limits).zip(deltas).map(length).collect()
    }
    let all = [starts, limits, deltas].map(Dense::widened);
    if starts.dtype().is_float() {
        return with_float!(all[0].dtype(), T => each(all.each_ref().map(Dense::values::<T>), backwards, |start, limit, delta| {
            num_traits::cast(((limit - start) / delta).abs().ceil())
        }));
    }
    let steps = |distance: u64, step: u64| distance.div_ceil(step).try_into().ok();
    if starts.dtype() == DType::UInt64 {
        return each(all.each_ref().map(Dense::values::<u64>), backwards, |start, limit, delta| {
            steps(limit - start, delta)
        });
    }
    let all = all.each_ref().map(Dense::ints);
    each(all.each_ref().map(|ints| &**ints), backwards, |start, limit, delta| {
        steps(limit.abs_diff(start), delta.unsigned_abs())
    })
}

/// The values of ranges of the given lengths, end to end.
pub fn range_values(starts: &Dense, deltas: &Dense, lengths: &[usize]) -> Dense {
    fn each<T: Native>(starts: &Dense, deltas: &Dense, lengths: &[usize], nth: impl Fn(T, T, usize) -> T) -> Dense {
        let (firsts, steps) = (starts.cast(T::DTYPE), deltas.cast(T::DTYPE));
        let mut values = Vec::with_capacity(lengths.iter().sum());
        for ((&start, &delta), &length) in firsts.values().iter().zip(steps.values()).zip(lengths) {
            values.extend((0..length).map(|n| nth(start, delta, n)));
        }
        Dense::vector(values).cast(starts.dtype())
    }
    match starts.dtype() {
        DType::Float64 => each::<f64>(starts, deltas, lengths, |start, delta, n| start + n as f64 * delta),
        dtype if dtype.is_float() => each::<f32>(starts, deltas, lengths, |start, delta, n| start + n as f32 * delta),
        _ => each::<i64>(starts, deltas, lengths, |start, delta, n| start.wrapping_add(delta.wrapping_mul(n as i64))),
    }
}

/// Inputs: start and stop, which have one dtype and broadcast together, and the number of points.
pub struct Linspace {
    pub axis: i64,
}

impl Op for Linspace {
    fn spec(&self, inputs: &[Operand]) -> Result<TensorSpec> {
        for (input, name) in inputs.iter().zip(["start", "stop"]) {
            input.require(name, "numbers", DType::is_number)?;
            input.require_dense()?;
        }
        let mut dims = broadcast_spec(&inputs[..2], inputs[0].dtype)?.shape.dims()?.to_vec();
        dims.insert(resolve_axis(self.axis, dims.len() + 1)?, inputs[2].count("num")?);
        Ok(TensorSpec::dense(if inputs[0].dtype.is_float() { inputs[0].dtype } else { DType::Float64 }, dims))
    }

    fn run(&self, job: &Job) -> Result<Tensor> {
        let (shape, mut ends) = (job.shape(), job.shape());
        let axis = resolve_axis(self.axis, shape.len())?;
        ends.remove(axis);
        let [start, stop] = [0, 1].map(|input| job.dense(input).cast(job.out.dtype).widened().broadcast_to(&ends));
        Ok(with_float!(start.dtype(), T => Dense::new(&shape, points::<T>(start.values(), stop.values(), &shape[axis..]))).into())
    }
}

/// `block` is the shape of the result from the new axis on. Both ends are exact.
fn points<T: Float + 'static>(starts: &[T], stops: &[T], block: &[usize]) -> Vec<T>
where
    usize: AsPrimitive<T>,
{
    let (steps, inner) = (block[0] - 1, block[1..].iter().product());
    let mut points = Vec::with_capacity(starts.len() * block[0]);
    for (starts, stops) in starts.chunks_exact(inner).zip(stops.chunks_exact(inner)) {
        points.extend_from_slice(starts);
        for step in 1..steps {
            points.extend(
                starts.iter().zip(stops).map(|(&start, &stop)| start + (stop - start) / steps.as_() * step.as_()),
            );
        }
        if steps > 0 {
            points.extend_from_slice(stops);
        }
    }
    points
}
