//! Random tensors. Each is a pure function of its first input, a `uint64[2]` key that is new for every draw.

use super::elementary::Elementary;
use crate::error::{Result, ensure};
use crate::tensor::number::with_float;
use crate::tensor::{Batching, Column, DType, Data, Dense, Handling, Job, Op, Operand, Philox, Tensor, TensorSpec};

/// A generator for each key: one, or one for each element of a chunk.
pub fn generators(keys: &Dense) -> impl ExactSizeIterator<Item = Philox> {
    keys.values::<u64>().as_chunks().0.iter().map(|&[key, stream]| Philox::new(key, stream))
}

/// That of one key.
pub fn generator(key: &Dense) -> Philox {
    generators(key).next().expect("one key")
}

/// A result whose part for each key is set by `draw`, which is also told the key's position.
fn fill<T: Default + Clone>(job: &Job, draw: impl Fn(&mut Philox, usize, &mut [T])) -> Vec<T> {
    let (generators, size) = (generators(job.dense(0)), job.shape().iter().product());
    let mut values = vec![T::default(); size];
    let parts = values.chunks_exact_mut(size / generators.len());
    parts.zip(generators).enumerate().for_each(|(row, (part, mut generator))| draw(&mut generator, row, part));
    values
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Distribution {
    /// From 0 up to 1.
    Uniform,
    /// With mean 0 and deviation 1.
    Normal,
}

/// Inputs: a key and a shape.
pub struct RandomFloats(pub Distribution, pub DType);

/// A float from 0 up to 1, coarse enough that it can't round up to 1 in `dtype`.
#[inline]
fn unit(generator: &mut Philox, dtype: DType) -> f64 {
    let fraction_bits = match dtype {
        DType::Float16 => half::f16::MANTISSA_DIGITS - 1,
        DType::BFloat16 => half::bf16::MANTISSA_DIGITS - 1,
        DType::Float32 => f32::MANTISSA_DIGITS - 1,
        _ => return generator.unit_f64(),
    };
    f64::from(generator.next_u32() >> (32 - fraction_bits)) / f64::from(1 << fraction_bits)
}

impl Op for RandomFloats {
    fn spec(&self, inputs: &[Operand]) -> Result<TensorSpec> {
        ensure!(self.1.is_float(), "cannot draw {} values from this distribution", self.1; "draw floats, and `cast` them");
        Ok(TensorSpec::dense(self.1, inputs[1].sizes("shape")?))
    }

    fn run(&self, job: &Job) -> Result<Tensor> {
        let RandomFloats(distribution, dtype) = *self;
        let wide = if dtype.is_half() { DType::Float32 } else { dtype };
        Ok(with_float!(wide, T => Dense::new::<T>(&job.shape(), match distribution {
            Distribution::Uniform => fill(job, |generator, _, values| values.fill_with(|| unit(generator, dtype) as T)),
            // The Box-Muller transform.
            Distribution::Normal => fill(job, |generator, _, values| {
                for pair in values.chunks_mut(2) {
                    let radius = (-2.0 * (1.0 - unit(generator, wide) as T).logarithm()).sqrt();
                    let (sine, cosine) = ((std::f64::consts::TAU * unit(generator, wide)) as T).sin_cos();
                    pair.iter_mut().zip([sine, cosine]).for_each(|(value, factor)| *value = radius * factor);
                }
            }),
        }))
        .into())
    }

    fn batching(&self, varies: &[bool]) -> Batching {
        Batching::Leading.if_only_first(varies)
    }
}

/// Uniform integers of the given dtype. Inputs: a key, a shape, the least value, and one more than the greatest.
pub struct RandomIntegers(pub DType);

impl RandomIntegers {
    /// The least value and the number of values between each pair of bounds.
    fn ranges(&self, least: &Dense, end: &Dense) -> Result<Vec<(i128, u64)>> {
        let exact = |bounds: &Dense| -> Vec<i128> {
            match bounds.dtype() {
                DType::UInt64 => bounds.values::<u64>().iter().map(|&bound| bound.into()).collect(),
                _ => bounds.ints().iter().map(|&bound| bound.into()).collect(),
            }
        };
        let (dtype, held) = (self.0, self.0.integer_range());
        let range = |(least, end): (i128, i128)| {
            ensure!(least < end, "no integer is at least {least} and below {end}"; "make `maxval` more than `minval`");
            ensure!(
                held.contains(&least) && held.contains(&(end - 1)) && end - least <= u64::MAX.into(),
                "the integers from {least} up to {end} don't fit {dtype}";
                "use a wider `dtype`, or a narrower range"
            );
            Ok((least, (end - least) as u64))
        };
        exact(least).into_iter().zip(exact(end)).map(range).collect()
    }
}

impl Op for RandomIntegers {
    fn spec(&self, inputs: &[Operand]) -> Result<TensorSpec> {
        inputs[2].int("minval")?;
        inputs[3].int("maxval")?;
        Ok(TensorSpec::dense(self.0, inputs[1].sizes("shape")?))
    }

    fn run(&self, job: &Job) -> Result<Tensor> {
        let ranges = self.ranges(job.dense(2), job.dense(3))?;
        let values = fill(job, |generator, row, values| {
            let (least, count) = ranges[row];
            values.fill_with(|| (least + i128::from(generator.below(count))) as i64);
        });
        Ok(Dense::new(&job.shape(), values).into())
    }

    fn batching(&self, _: &[bool]) -> Batching {
        Batching::Spread
    }
}

/// Permutes the first axis. Inputs: a key and a tensor.
pub struct RandomShuffle;

/// Shuffles consecutive runs of `rows`, one for each key, by the Fisher-Yates method.
fn shuffled(rows: &Dense, keys: &Dense, lengths: impl Iterator<Item = usize>) -> Dense {
    let mut order: Vec<usize> = (0..rows.shape()[0]).collect();
    let mut start = 0;
    for (mut generator, length) in generators(keys).zip(lengths) {
        (1..length).rev().for_each(|last| order.swap(start + last, start + generator.below(last as u64 + 1) as usize));
        start += length;
    }
    rows.take(&order)
}

impl Op for RandomShuffle {
    fn spec(&self, inputs: &[Operand]) -> Result<TensorSpec> {
        inputs[1].require_dense()?;
        Ok(inputs[1].spec.clone())
    }

    fn run(&self, job: &Job) -> Result<Tensor> {
        let (input, shape) = (job.dense(1), job.dense(1).shape());
        let Some(&length) = shape.get(job.lead) else { return Ok(input.clone().into()) };
        let rows = input.with_leading(job.lead + 1, &[shape[..=job.lead].iter().product()]);
        Ok(shuffled(&rows, job.dense(0), std::iter::repeat(length)).reshaped(shape).into())
    }

    fn batching(&self, _: &[bool]) -> Batching {
        Batching::Spread
    }

    fn run_columns(&self, inputs: &[Column], _: &TensorSpec) -> Result<Option<Column>> {
        let [Column::Stacked(keys), Column::Jagged(rows)] = inputs else { return Ok(None) };
        Ok(Some(Column::Jagged(rows.with_values(shuffled(rows.values().flat_values(), keys, rows.lengths())))))
    }

    fn handling(&self) -> Handling {
        Handling::moves(Data::At(&[1]))
    }
}

/// Classes of the given dtype, drawn in proportion to the exponentials of their logits.
/// Inputs: a key, logits of `[rows, classes]`, and the number of draws for each row.
pub struct Categorical(pub DType);

impl Op for Categorical {
    fn spec(&self, inputs: &[Operand]) -> Result<TensorSpec> {
        let (logits, dims) = (&inputs[1], inputs[1].dense_dims()?);
        logits.require("logits", "numbers", DType::is_number)?;
        ensure!(dims.len() == 2 && dims[1] != Some(0), "`logits` must be [rows, classes], found {}", logits.spec; "for one row, write `logits[none]`");
        ensure!(matches!(self.0, DType::Int32 | DType::Int64), "classes can't be {}", self.0; "use int32 or int64");
        Ok(TensorSpec::dense(self.0, [dims[0], inputs[2].count("num_samples")?]))
    }

    fn run(&self, job: &Job) -> Result<Tensor> {
        let (logits, shape) = (job.dense(1).cast(DType::Float64), job.shape());
        let (classes, draws) = (logits.shape()[1], shape[1]);
        let mut totals = logits.values::<f64>().to_vec();
        for row in totals.chunks_mut(classes) {
            let greatest = row.iter().copied().fold(f64::NEG_INFINITY, f64::max);
            ensure!(greatest.is_finite() && !row.iter().any(|logit| logit.is_nan()), "a row of `logits` has NaN, inf, or only -inf"; "give at least one class a finite logit");
            let mut total = 0.0;
            for logit in row {
                total += (*logit - greatest).exp();
                *logit = total;
            }
        }
        let drawn = fill(job, |generator, _, drawn: &mut [i64]| {
            for (drawn, totals) in drawn.chunks_mut(draws).zip(totals.chunks(classes)) {
                drawn.fill_with(|| {
                    let point = generator.unit_f64() * totals[classes - 1];
                    totals.partition_point(|&total| total <= point).min(classes - 1) as i64
                });
            }
        });
        Ok(Dense::new(&shape, drawn).into())
    }
}
