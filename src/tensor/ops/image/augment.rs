//! Random flips and crops. The first input of each is the key of its draw.

use super::annotations::Geometric;
use super::geometry::{Flip, pasted, reframed};
use super::resize::Resize;
use super::warp::Affine;
use super::{each_image, image_dims, sizes};
use crate::error::{Result, ensure};
use crate::tensor::ops::random::generator;
use crate::tensor::{Dense, Job, Layout, Op, Operand, Philox, Shape, Tensor, TensorSpec};

/// Flips each image half of the time.
pub struct RandomFlip(pub Flip);

impl Op for RandomFlip {
    fn spec(&self, inputs: &[Operand]) -> Result<TensorSpec> {
        image_dims(&inputs[1]).map(|_| inputs[1].spec.clone())
    }

    fn run(&self, job: &Job) -> Result<Tensor> {
        let mut random = generator(job.dense(0));
        Ok(each_image(job.dense(1), |image| if random.below(2) == 0 { self.0.of(image) } else { image.clone() }).into())
    }
}

impl Geometric for RandomFlip {
    fn may_mirror(&self) -> bool {
        true
    }

    fn image(&self) -> usize {
        1
    }

    fn map(&self, inputs: &[&Dense], from: [f64; 2], to: [f64; 2]) -> Affine {
        if generator(inputs[0]).below(2) == 0 { self.0.map(&[], from, to) } else { Affine::IDENTITY }
    }
}

/// Inputs: a key, a tensor of any rank, and the shape to cut out of it.
pub struct RandomCrop;

impl RandomCrop {
    /// Where the crop begins along each axis. An axis that is kept whole takes no draw, so that one key crops an image
    /// and its mask alike, wherever either has its channels.
    fn starts(inputs: &[&Dense]) -> Vec<usize> {
        let mut random = generator(inputs[0]);
        let start = |(&own, &wanted): (&usize, &i64)| match own as u64 - wanted as u64 {
            0 => 0,
            room => random.below(room + 1) as usize,
        };
        inputs[1].shape().iter().zip(inputs[2].ints().iter()).map(start).collect()
    }
}

impl Op for RandomCrop {
    fn spec(&self, inputs: &[Operand]) -> Result<TensorSpec> {
        let (dims, size) = (inputs[1].dense_dims()?, inputs[2].sizes("size")?);
        let fits =
            dims.len() == size.len() && dims.iter().zip(&size).all(|(own, wanted)| own.is_none() || wanted <= own);
        ensure!(fits, "cannot crop {} out of {}", Shape::from(size), inputs[1].spec; "give a size for every axis, channels too, that is no larger");
        Ok(inputs[1].with_shape(size))
    }

    fn run(&self, job: &Job) -> Result<Tensor> {
        let starts = RandomCrop::starts(&[job.dense(0), job.dense(1), job.dense(2)]);
        let mut walk = Layout::row_major(job.dense(1).shape());
        for (axis, size) in job.shape().into_iter().enumerate() {
            walk.narrow(axis, starts[axis], size, 1);
        }
        Ok(job.dense(1).strided(&walk).into())
    }
}

impl Geometric for RandomCrop {
    fn image(&self) -> usize {
        1
    }

    fn map(&self, inputs: &[&Dense], _: [f64; 2], _: [f64; 2]) -> Affine {
        let starts = RandomCrop::starts(inputs);
        Affine::shift(-(starts[1] as f64), -(starts[0] as f64))
    }

    fn cut_in_depth(&self, inputs: &[&Dense]) -> usize {
        RandomCrop::starts(inputs)[2]
    }
}

/// A crop of random area and aspect, resized. Inputs: a key, images, and the height and width of the result.
pub struct RandomResizedCrop {
    /// The range of the share of the area.
    pub scale: [f64; 2],
    /// The range of width over height.
    pub ratio: [f64; 2],
    pub resize: Resize,
}

impl RandomResizedCrop {
    /// The start and length of the box down and across. If no draw fits, it is the largest central one.
    fn draw(&self, random: &mut Philox, height: f64, width: f64) -> [(i64, i64); 2] {
        const TRIES: usize = 10;
        for _ in 0..TRIES {
            let (area, ratio) =
                (height * width * random.between(self.scale), random.between(self.ratio.map(f64::ln)).exp());
            let sides = [((area / ratio).sqrt().round(), height), ((area * ratio).sqrt().round(), width)];
            if sides.iter().all(|(side, whole)| (1.0..=*whole).contains(side)) {
                return sides.map(|(side, whole)| (random.below((whole - side) as u64 + 1) as i64, side as i64));
            }
        }
        let ratio = (width / height).clamp(self.ratio[0], self.ratio[1]);
        [(width / ratio, height), (height * ratio, width)].map(|(side, whole)| {
            let side = side.round().clamp(1.0, whole);
            (((whole - side) / 2.0) as i64, side as i64)
        })
    }
}

impl Op for RandomResizedCrop {
    fn spec(&self, inputs: &[Operand]) -> Result<TensorSpec> {
        self.resize.spec(&inputs[1..])
    }

    fn run(&self, job: &Job) -> Result<Tensor> {
        let (mut random, size, [height, width, _]) =
            (generator(job.dense(0)), job.dense(2).ints(), sizes(job.dense(1)));
        Ok(each_image(job.dense(1), |image| {
            let [down, across] = self.draw(&mut random, height as f64, width as f64);
            self.resize.to(&reframed(image, down, across), [size[0] as usize, size[1] as usize])
        })
        .into())
    }
}

impl Geometric for RandomResizedCrop {
    fn image(&self) -> usize {
        1
    }

    fn map(&self, inputs: &[&Dense], from: [f64; 2], to: [f64; 2]) -> Affine {
        let [(top, height), (left, width)] = self.draw(&mut generator(inputs[0]), from[0], from[1]);
        Affine::shift(-left as f64, -top as f64).then(Affine::stretch([height as f64, width as f64], to))
    }
}

/// Covers a box of random area and aspect. Inputs: a key and images.
pub struct RandomErasing {
    pub chance: f64,
    pub scale: [f64; 2],
    /// The range of height over width.
    pub ratio: [f64; 2],
    /// One value, or one for each channel. None stands for normal noise.
    pub value: Option<Vec<f64>>,
}

impl RandomErasing {
    fn erased(&self, image: &Dense, random: &mut Philox) -> Option<Dense> {
        const TRIES: usize = 10;
        let [height, width, channels] = sizes(image);
        (random.unit_f64() < self.chance).then_some(())?;
        let sides = (0..TRIES).find_map(|_| {
            let area = (height * width) as f64 * random.between(self.scale);
            let ratio = random.between(self.ratio.map(f64::ln)).exp();
            let sides = [area * ratio, area / ratio].map(|square| square.sqrt().round() as usize);
            (sides[0] < height && sides[1] < width).then_some(sides)
        })?;
        let [top, left] = [height - sides[0], width - sides[1]].map(|room| random.below(room as u64 + 1) as usize);
        let values = (0..sides[0] * sides[1] * channels)
            .map(|at| self.value.as_ref().map_or_else(|| random.normal(), |value| value[at % value.len()]));
        Some(pasted(
            image,
            &Dense::new(&[sides[0], sides[1], channels], values.collect()).cast(image.dtype()),
            top,
            left,
        ))
    }
}

impl Op for RandomErasing {
    fn spec(&self, inputs: &[Operand]) -> Result<TensorSpec> {
        let channels = image_dims(&inputs[1])?[2];
        let fits = match &self.value {
            Some(value) => {
                value.len() == 1 || !value.is_empty() && channels.is_none_or(|channels| channels == value.len())
            }
            None => inputs[1].dtype.is_float(),
        };
        ensure!(fits, "`value` doesn't suit {}", inputs[1].spec; "give one number, one for each channel, or for normalised floats \"random\"");
        Ok(inputs[1].spec.clone())
    }

    fn run(&self, job: &Job) -> Result<Tensor> {
        let mut random = generator(job.dense(0));
        Ok(each_image(job.dense(1), |image| self.erased(image, &mut random).unwrap_or_else(|| image.clone())).into())
    }
}
