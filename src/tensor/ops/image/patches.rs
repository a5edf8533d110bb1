//! Many parts of each image in a batch, as TensorFlow cuts them.

use super::{image_dims, sizes};
use crate::error::{Result, ensure};
use crate::tensor::ops::image::boxes::check_boxes;
use crate::tensor::{DType, Dense, DenseBuilder, Job, Op, Operand, Tensor, TensorSpec};

/// Each setting is for the height and then the width.
pub struct Patches {
    pub sizes: [usize; 2],
    pub strides: [usize; 2],
    pub rates: [usize; 2],
    pub pads: bool,
}

impl Patches {
    /// The number of patches along an axis, and the padding before the first.
    fn along(&self, axis: usize, side: usize) -> (usize, usize) {
        let span = (self.sizes[axis] - 1) * self.rates[axis] + 1;
        let count = if self.pads { side } else { (side + 1).saturating_sub(span) }.div_ceil(self.strides[axis]);
        (
            count,
            if self.pads { (count.saturating_sub(1) * self.strides[axis] + span).saturating_sub(side) / 2 } else { 0 },
        )
    }
}

impl Op for Patches {
    fn spec(&self, inputs: &[Operand]) -> Result<TensorSpec> {
        let (dims, all) = (image_dims(&inputs[0])?, inputs[0].dense_dims()?);
        let [rows, columns] = [0, 1].map(|axis| Some(self.along(axis, dims[axis]?).0));
        let depth = dims[2].map(|channels| channels.saturating_mul(self.sizes[0] * self.sizes[1]));
        Ok(inputs[0].with_shape([&all[..all.len() - 3], &[rows, columns, depth]].concat()))
    }

    fn run(&self, job: &Job) -> Result<Tensor> {
        let (images, shape) = (job.dense(0), job.shape());
        let own @ [height, width, channels] = sizes(images);
        // For each patch along an axis, the positions that it takes.
        let [down, across] = [0, 1].map(|axis| {
            let (count, before) = self.along(axis, own[axis]);
            let place = |patch: usize, at: usize| {
                (patch * self.strides[axis] + at * self.rates[axis]).checked_sub(before).filter(|&at| at < own[axis])
            };
            (0..count).map(|patch| (0..self.sizes[axis]).map(|at| place(patch, at)).collect()).collect::<Vec<Vec<_>>>()
        });
        let (mut out, zero) = (
            DenseBuilder::with_capacity(images.dtype(), shape.iter().product()),
            Dense::zeros(images.dtype(), &[channels]),
        );
        for image in 0..images.size() / (height * width * channels) {
            for (rows, columns) in down.iter().flat_map(|rows| across.iter().map(move |columns| (rows, columns))) {
                for place in rows.iter().flat_map(|row| columns.iter().map(|&column| row.zip(column))) {
                    match place.map(|(row, column)| ((image * height + row) * width + column) * channels) {
                        Some(start) => out.extend(images, start..start + channels),
                        None => out.extend_all(&zero),
                    }
                }
            }
        }
        Ok(out.finish(&shape).into())
    }
}

/// Inputs: images, boxes as shares `[y1, x1, y2, x2]` of the span between the outer pixels' centres, each box's image, and a size.
pub struct CropAndResize {
    pub is_bilinear: bool,
    pub outside: f32,
}

impl Op for CropAndResize {
    fn spec(&self, inputs: &[Operand]) -> Result<TensorSpec> {
        inputs[0].require_rank("image", 4..=4, "a batch of [images, height, width, channels]")?;
        let (channels, size) = (image_dims(&inputs[0])?[2], inputs[3].sizes("crop_size")?);
        check_boxes(&inputs[1])?;
        inputs[2].require_indices("box_indices")?;
        let boxes = inputs[1].require_rank("boxes", 2..=2, "[boxes, 4]")?[0];
        let indices = inputs[2].require_rank("box_indices", 1..=1, "a vector")?[0];
        ensure!(boxes.zip(indices).is_none_or(|(a, b)| a == b), "`box_indices` doesn't match `boxes`"; "give an image's number for each box");
        ensure!(size.len() == 2 && !size.contains(&Some(0)), "`crop_size` must be a positive height and width"; "write it like `[7, 7]`");
        Ok(TensorSpec::dense(DType::Float32, [boxes, size[0], size[1], channels]))
    }

    fn run(&self, job: &Job) -> Result<Tensor> {
        let [images, boxes] = [0, 1].map(|input| job.dense(input).cast(DType::Float32));
        let (own @ [height, width, channels], shape) = (sizes(&images), job.shape());
        let mut out = Vec::with_capacity(shape.iter().product());
        for (corners, &image) in boxes.values::<f32>().chunks_exact(4).zip(job.dense(2).ints().iter()) {
            ensure!((0..images.shape()[0] as i64).contains(&image), "there is no image {image} in this batch"; "check `box_indices`");
            let places = |axis: usize| {
                let (last, count) = (own[axis] as f32 - 1.0, shape[1 + axis]);
                let (from, to) = (corners[axis], corners[2 + axis]);
                let place = move |at: usize| {
                    if count > 1 {
                        from * last + at as f32 * ((to - from) * last / (count - 1) as f32)
                    } else {
                        0.5 * (from + to) * last
                    }
                };
                (0..count).map(place).map(move |place| {
                    (0.0..=last).contains(&place).then(|| if self.is_bilinear { place } else { place.round() })
                })
            };
            for place in places(0).flat_map(|y| places(1).map(move |x| y.zip(x))) {
                out.extend((0..channels).map(|channel| {
                    let Some((y, x)) = place else { return self.outside };
                    let level = |y: f32, x: f32| {
                        images.values::<f32>()
                            [((image as usize * height + y as usize) * width + x as usize) * channels + channel]
                    };
                    let row = |y| level(y, x) + (level(y, x.ceil()) - level(y, x)) * x.fract();
                    row(y) + (row(y.ceil()) - row(y)) * y.fract()
                }));
            }
        }
        Ok(Dense::new(&shape, out).into())
    }
}
