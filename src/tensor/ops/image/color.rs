//! Changes to the values of pixels. Integers span their dtype's range, and floats run from 0 to 1.

use super::spaces::{self, Pixel};
use super::{image_dims, sizes};
use crate::error::{Result, ensure};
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
    /// Turns by the scalar.
    Hue,
    /// Scales by the scalar.
    Saturation,
    /// Raises to the first scalar, and multiplies by the second.
    Gamma,
}

/// Takes float pixels from one colour space to another.
pub struct ChangeSpace(pub fn(Pixel) -> Pixel);

fn require_three_channels(image: &Operand) -> Result<()> {
    ensure!(matches!(image.dense_dims()?.last(), Some(None | Some(3))), "{} is not RGB", image.spec; "its last axis must have 3 channels");
    Ok(())
}

impl Op for ChangeSpace {
    fn spec(&self, inputs: &[Operand]) -> Result<TensorSpec> {
        ensure!(inputs[0].dtype.is_float(), "colour spaces are for floats, not {}", inputs[0].spec; "call `image.convert_image_dtype(x, float32)` first");
        require_three_channels(&inputs[0]).map(|()| inputs[0].spec.clone())
    }

    fn run(&self, job: &Job) -> Result<Tensor> {
        let pixels = job.dense(0).cast(DType::Float32);
        Ok(Dense::new(&job.shape(), pixels.values().as_chunks().0.iter().flat_map(|&pixel| self.0(pixel)).collect())
            .into())
    }

    fn batching(&self, _: &[bool]) -> Batching {
        Batching::Leading
    }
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
                require_three_channels(image)?;
                Ok(image.with_shape(image.shape.map(|dims| [&dims[..dims.len() - 1], &[Some(1)]].concat().into())))
            }
            Recolor::Hue | Recolor::Saturation => require_three_channels(image).map(|()| image.spec.clone()),
            Recolor::Brightness | Recolor::Gamma => Ok(image.spec.clone()),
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
            Recolor::Hue | Recolor::Saturation => {
                let change =
                    if *self == Recolor::Hue { spaces::with_hue_turned } else { spaces::with_saturation_scaled };
                let amount = amount();
                values.as_chunks_mut().0.iter_mut().for_each(|pixel| *pixel = change(*pixel, amount));
            }
            Recolor::Gamma => {
                let (gamma, gain) = (amount(), job.dense(2).values::<f32>()[0]);
                ensure!(gamma >= 0.0, "`gamma` can't be {gamma}"; "use 0 or more");
                values.iter_mut().for_each(|value| *value = gain * value.powf(gamma));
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
