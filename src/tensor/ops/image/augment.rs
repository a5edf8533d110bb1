//! Random flips and crops. The first input of each is the key of its draw.

use super::geometry::{Flip, reframed};
use super::resize::{Method, Resize, resized_spec};
use super::{image_dims, sizes};
use crate::error::{Result, ensure};
use crate::tensor::ops::random::generators;
use crate::tensor::{Dense, Job, Layout, Op, Operand, Philox, Shape, Tensor, TensorSpec};

fn generator(job: &Job) -> Philox {
    generators(job.dense(0)).next().expect("one key")
}

/// Changes each image of a batch, or the one image, by itself.
fn each_image(job: &Job, mut change: impl FnMut(&Dense) -> Dense) -> Tensor {
    match job.dense(1) {
        image if image.rank() == 3 => change(image).into(),
        batch => {
            Dense::join(&(0..batch.shape()[0]).map(|image| change(&batch.row(image))).collect::<Vec<_>>(), &job.shape())
                .into()
        }
    }
}

/// Flips each image half of the time.
pub struct RandomFlip(pub Flip);

impl Op for RandomFlip {
    fn spec(&self, inputs: &[Operand]) -> Result<TensorSpec> {
        image_dims(&inputs[1]).map(|_| inputs[1].spec.clone())
    }

    fn run(&self, job: &Job) -> Result<Tensor> {
        let mut random = generator(job);
        Ok(each_image(job, |image| if random.below(2) == 0 { self.0.of(image) } else { image.clone() }))
    }
}

/// Inputs: a key, a tensor of any rank, and the shape to cut out of it.
pub struct RandomCrop;

impl Op for RandomCrop {
    fn spec(&self, inputs: &[Operand]) -> Result<TensorSpec> {
        let (dims, size) = (inputs[1].dense_dims()?, inputs[2].sizes("size")?);
        let fits =
            dims.len() == size.len() && dims.iter().zip(&size).all(|(own, wanted)| own.is_none() || wanted <= own);
        ensure!(fits, "cannot crop {} out of {}", Shape::from(size), inputs[1].spec; "give a size for every axis, channels too, that is no larger");
        Ok(inputs[1].with_shape(size))
    }

    fn run(&self, job: &Job) -> Result<Tensor> {
        let (mut walk, mut random) = (Layout::row_major(job.dense(1).shape()), generator(job));
        for (axis, size) in job.shape().into_iter().enumerate() {
            walk.narrow(axis, random.below((walk.shape[axis] - size + 1) as u64) as usize, size, 1);
        }
        Ok(job.dense(1).strided(&walk).into())
    }
}

/// A crop of random area and aspect, resized. Inputs: a key, images, and the height and width of the result.
pub struct RandomResizedCrop {
    /// The range of the share of the area.
    pub scale: [f64; 2],
    /// The range of width over height.
    pub ratio: [f64; 2],
}

impl RandomResizedCrop {
    /// The start and length of the box down and across. If no draw fits, it is the largest central one.
    fn draw(&self, random: &mut Philox, height: f64, width: f64) -> [(i64, i64); 2] {
        const TRIES: usize = 10;
        for _ in 0..TRIES {
            let mut between = |[least, most]: [f64; 2]| least + random.unit_f64() * (most - least);
            let (area, ratio) = (height * width * between(self.scale), between(self.ratio.map(f64::ln)).exp());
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
        resized_spec(&inputs[1], &inputs[2], false)
    }

    fn run(&self, job: &Job) -> Result<Tensor> {
        let (mut random, size, [height, width, _]) = (generator(job), job.dense(2).ints(), sizes(job.dense(1)));
        let resize = Resize { method: Method::Bilinear, antialias: false, keep_aspect: false };
        Ok(each_image(job, |image| {
            let [down, across] = self.draw(&mut random, height as f64, width as f64);
            resize.to(&reframed(image, down, across), [size[0] as usize, size[1] as usize])
        }))
    }
}
