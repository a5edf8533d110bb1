//! torchvision's changes of tone, on one image of uint8 or of float32 from 0 to 1. Unlike TensorFlow's, they clip.

use super::color::converted;
use super::spaces::with_hue_turned;
use super::{image_dims, sizes};
use crate::error::{Culprit, Result, ensure, fault};
use crate::tensor::number::{Native, dispatch};
use crate::tensor::ops::simd::{self, widest};
use crate::tensor::{DType, Dense, Operand, TensorSpec};

#[derive(Clone, Copy)]
pub enum Tone {
    Brightness(f32),
    Saturation(f32),
    Contrast(f32),
    Sharpness(f32),
    Hue(f32),
    /// Keeps this many bits.
    Posterize(u32),
    /// Inverts from this share of white upward.
    Solarize(f32),
    Autocontrast,
    Equalize,
}

trait Level: Native + Into<f32> {
    const WHITE: f32;

    /// Clipped, and rounded down.
    fn of(value: f32) -> Self;
}

impl Level for u8 {
    const WHITE: f32 = 255.0;

    #[inline(always)]
    fn of(value: f32) -> u8 {
        (value.clamp(0.0, 255.0).floor() + 8_388_608.0).to_bits() as u8
    }
}

impl Level for f32 {
    const WHITE: f32 = 1.0;

    #[inline(always)]
    fn of(value: f32) -> f32 {
        value.clamp(0.0, 1.0)
    }
}

pub fn toned_spec(images: &Operand) -> Result<TensorSpec> {
    ensure!(matches!(image_dims(images)?[2], None | Some(1 | 3)), "{} is neither grey nor RGB", images.spec; "decode it with `channels=3`");
    let is_fit = matches!(images.dtype, DType::UInt8 | DType::Float32);
    ensure!(is_fit, "cannot change the tone of {}", images.spec; "convert it to uint8 or float32 with `image.convert_image_dtype`");
    Ok(images.spec.clone())
}

/// Clipping would ruin floats on another scale. A resize may overshoot a little.
pub fn check_scale(images: &Dense) -> Result<()> {
    let stray = (images.dtype() == DType::Float32)
        .then(|| images.values::<f32>().iter().find(|level| !(-0.3..=1.3).contains(*level)));
    let Some(stray) = stray.flatten() else { return Ok(()) };
    Err(fault!("this image holds {stray}, and floats must run from 0 to 1"; "normalise it after this step, or `cast` it to uint8").blaming(Culprit::Script))
}

#[inline(always)]
fn grey<T: Level>([red, green, blue]: [T; 3]) -> f32 {
    T::of(0.2989 * red.into() + 0.587 * green.into() + 0.114 * blue.into()).into()
}

#[inline(always)]
fn blend<T: Level>(own: T, other: f32, factor: f32) -> T {
    T::of(own.into() * factor + other * (1.0 - factor))
}

fn each_pixel<T: Level>(image: &Dense, change: impl Fn([T; 3]) -> [T; 3]) -> Vec<T> {
    let mut values = image.values::<T>().to_vec();
    widest(
        #[inline(always)]
        || values.as_chunks_mut().0.iter_mut().for_each(|pixel| *pixel = change(*pixel)),
    );
    values
}

/// The border stays as it is.
fn sharpened<T: Level>(image: &Dense, factor: f32) -> Vec<T> {
    let ([height, width, channels], values) = (sizes(image), image.values::<T>());
    let (line, mut out) = (width * channels, values.to_vec());
    let (mut columns, half) = (vec![0f32; line], if T::DTYPE == DType::UInt8 { 0.5 } else { 0.0 });
    widest(
        #[inline(always)]
        || {
            for row in (1..height.saturating_sub(1)).filter(|_| width > 2) {
                let [above, own, below] = [row - 1, row, row + 1].map(|row| &values[row * line..][..line]);
                for (((sum, &a), &b), &c) in columns.iter_mut().zip(above).zip(own).zip(below) {
                    *sum = a.into() + b.into() + c.into();
                }
                let around = columns.iter().zip(&columns[channels..]).zip(&columns[2 * channels..]);
                for (level, ((left, middle), right)) in out[row * line + channels..].iter_mut().zip(around) {
                    let own: f32 = (*level).into();
                    let smooth: f32 = T::of((left + middle + right + 4.0 * own) / 13.0 + half).into();
                    *level = T::of(own + (smooth - own) * (1.0 - factor));
                }
            }
        },
    );
    out
}

fn autocontrasted<T: Level>(image: &Dense) -> Vec<T> {
    let (channels, mut values) = (sizes(image)[2], image.values::<T>().to_vec());
    for channel in 0..channels {
        let levels = values[channel..].iter().step_by(channels).map(|&level| level.into());
        let (least, most) =
            levels.fold((f32::MAX, f32::MIN), |(least, most), level: f32| (least.min(level), most.max(level)));
        if least < most {
            let step = (most - least) * T::WHITE.recip();
            values[channel..]
                .iter_mut()
                .step_by(channels)
                .for_each(|level| *level = T::of(((*level).into() - least) / step));
        }
    }
    values
}

/// Maps the levels of each channel of a uint8 image by a table that `table` makes from their counts.
fn by_histogram(image: &Dense, table: impl Fn(&[usize; 256]) -> [u8; 256]) -> Dense {
    let (channels, mut values) = (sizes(image)[2], image.bytes().to_vec());
    for channel in 0..channels {
        let mut counts = [0; 256];
        values[channel..].iter().step_by(channels).for_each(|&level| counts[usize::from(level)] += 1);
        let table = table(&counts);
        values[channel..].iter_mut().step_by(channels).for_each(|level| *level = table[usize::from(*level)]);
    }
    Dense::new(image.shape(), values)
}

fn equalizing(counts: &[usize; 256]) -> [u8; 256] {
    let step = counts.iter().rev().filter(|&&count| count > 0).skip(1).sum::<usize>() / 255;
    let mut below = step / 2;
    std::array::from_fn(|level| {
        let mapped = below.checked_div(step).unwrap_or(level).min(255);
        below += counts[level];
        mapped as u8
    })
}

impl Tone {
    pub fn of(self, image: &Dense) -> Dense {
        match (self, image.dtype()) {
            _ if image.size() == 0 => image.clone(),
            (Tone::Saturation(_) | Tone::Hue(_), _) if sizes(image)[2] == 1 => image.clone(),
            (Tone::Equalize, dtype) => converted(&by_histogram(&converted(image, DType::UInt8), equalizing), dtype),
            (Tone::Posterize(bits), DType::UInt8) => {
                Dense::new(image.shape(), simd::map(image, |level: u8| level & (0xff00u32 >> bits) as u8))
            }
            (_, dtype) => {
                dispatch!(dtype, T => Dense::new(image.shape(), self.levels::<T>(image)); UInt8 => u8, Float32 => f32)
            }
        }
    }

    fn levels<T: Level>(self, image: &Dense) -> Vec<T> {
        match self {
            Tone::Brightness(factor) => simd::map(image, |level: T| T::of(level.into() * factor)),
            Tone::Saturation(factor) => each_pixel(
                image,
                #[inline(always)]
                |pixel: [T; 3]| pixel.map(|level| blend(level, grey(pixel), factor)),
            ),
            Tone::Contrast(factor) => {
                let ([height, width, channels], values) = (sizes(image), image.values::<T>());
                let total: f64 = match channels {
                    3 => widest(
                        #[inline(always)]
                        || values.as_chunks().0.iter().map(|&pixel| f64::from(grey(pixel))).sum(),
                    ),
                    _ => values.iter().map(|&level| f64::from(level.into())).sum(),
                };
                let mean = (total / (height * width) as f64) as f32;
                simd::map(image, |level: T| blend(level, mean, factor))
            }
            Tone::Sharpness(factor) => sharpened(image, factor),
            Tone::Hue(turn) => {
                let white = if T::DTYPE == DType::UInt8 { 255.999 } else { 1.0 };
                each_pixel(
                    image,
                    #[inline(always)]
                    |pixel: [T; 3]| {
                        with_hue_turned(pixel.map(|level| level.into() / T::WHITE), turn)
                            .map(|level| T::of(level * white))
                    },
                )
            }
            Tone::Posterize(bits) => {
                let steps = (1 << bits) as f32;
                simd::map(image, |level: T| T::of((level.into() * steps).floor().min(steps - 1.0) / steps))
            }
            Tone::Solarize(share) => {
                simd::map(
                    image,
                    |level: T| if level.into() >= share * T::WHITE { T::of(T::WHITE - level.into()) } else { level },
                )
            }
            Tone::Autocontrast | Tone::Equalize => autocontrasted(image),
        }
    }
}
