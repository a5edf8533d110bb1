//! Changes to the values of pixels. Integers span their dtype's range, and floats run from 0 to 1.

use super::{image_dims, sizes};
use crate::error::{Result, bail, ensure};
use crate::tensor::ops::simd;
use crate::tensor::{Batching, DType, Dense, Job, Op, Operand, Tensor, TensorSpec};

/// The same image in another dtype. Floats outside the range saturate.
pub fn converted(image: &Dense, to: DType) -> Dense {
    let (from, greatest) = (image.dtype(), |dtype: DType| *dtype.integer_range().end());
    let scaled = |floats: DType, factor: f64| match floats {
        DType::Float64 => Dense::new(image.shape(), simd::map(&image.cast(floats), |x: f64| x * factor)),
        _ => Dense::new(image.shape(), simd::map(&image.cast(DType::Float32), |x: f32| x * factor as f32)),
    };
    let unrounded = match (from.is_integer(), to.is_integer()) {
        _ if from == to => return image.clone(),
        (false, false) => image.clone(),
        (true, false) => scaled(to, 1.0 / greatest(from) as f64),
        (false, true) => scaled(from, greatest(to) as f64 + 0.5),
        (true, true) => {
            let rescale = |&value: &i64| {
                (i128::from(value) * (greatest(to) + 1)).div_euclid(greatest(from) + 1).max(*to.integer_range().start())
                    as i64
            };
            Dense::new(image.shape(), image.ints().iter().map(rescale).collect())
        }
    };
    unrounded.cast(to)
}

/// Inputs: images, and for some a float32 scalar.
#[derive(Clone, Copy, PartialEq)]
pub enum Recolor {
    Convert(DType),
    Grey,
    /// Adds the scalar.
    Brightness,
    /// Scales each channel's distance from its mean by the scalar.
    Contrast,
    /// To mean 0 and deviation 1 in each image.
    Standardize,
}

fn mean(values: impl ExactSizeIterator<Item = f32>) -> f32 {
    let count = values.len() as f64;
    (values.map(f64::from).sum::<f64>() / count) as f32
}

impl Op for Recolor {
    fn spec(&self, inputs: &[Operand]) -> Result<TensorSpec> {
        let image = &inputs[0];
        image.require("image", "numbers", DType::is_number)?;
        image.require_dense()?;
        inputs[1..].iter().try_for_each(|amount| amount.require_scalar("the amount"))?;
        match self {
            Recolor::Convert(dtype) => {
                ensure!(dtype.is_number(), "an image can't be {dtype}"; "use an integer or float dtype");
                Ok(image.with_dtype(*dtype))
            }
            Recolor::Grey => {
                let Some((&(None | Some(3)), outer)) = image.shape.dims()?.split_last() else {
                    bail!("{} is not RGB", image.spec; "its last axis must have 3 channels")
                };
                Ok(image.with_shape([outer, &[Some(1)]].concat()))
            }
            Recolor::Brightness => Ok(image.spec.clone()),
            Recolor::Contrast => image_dims(image).map(|_| image.spec.clone()),
            Recolor::Standardize => image_dims(image).map(|_| image.with_dtype(DType::Float32)),
        }
    }

    fn run(&self, job: &Job) -> Result<Tensor> {
        let (image, amount) = (job.dense(0), || job.dense(1).values::<f32>()[0]);
        let floats = match self {
            Recolor::Convert(dtype) => return Ok(converted(image, *dtype).into()),
            Recolor::Standardize => image.cast(DType::Float32),
            _ => converted(image, DType::Float32),
        };
        let mut values = floats.values::<f32>().to_vec();
        match self {
            Recolor::Grey => {
                values = values
                    .as_chunks()
                    .0
                    .iter()
                    .map(|[red, green, blue]| 0.2989 * red + 0.5870 * green + 0.1140 * blue)
                    .collect()
            }
            Recolor::Contrast => {
                let (channels, factor) = (sizes(image)[2], amount());
                for pixels in values.chunks_exact_mut(sizes(image).iter().product()) {
                    for channel in 0..channels {
                        let centre = mean(pixels[channel..].iter().step_by(channels).copied());
                        pixels[channel..]
                            .iter_mut()
                            .step_by(channels)
                            .for_each(|value| *value = (*value - centre) * factor + centre);
                    }
                }
            }
            Recolor::Standardize => {
                for pixels in values.chunks_exact_mut(sizes(image).iter().product()) {
                    let centre = mean(pixels.iter().copied());
                    let variance = mean(pixels.iter().map(|value| (value - centre) * (value - centre)));
                    let deviation = variance.max(1.0 / pixels.len() as f32).sqrt();
                    pixels.iter_mut().for_each(|value| *value = (*value - centre) / deviation);
                }
            }
            _ => {
                let delta = amount();
                values.iter_mut().for_each(|value| *value += delta);
            }
        }
        Ok(converted(&Dense::new(&job.shape(), values), job.out.dtype).into())
    }

    fn batching(&self, varies: &[bool]) -> Batching {
        Batching::Leading.if_only_first(varies)
    }
}
