//! Cropping, padding, flipping and turning.

use super::annotations::Geometric;
use super::warp::Affine;
use super::{image_dims, sizes, with_sides};
use crate::error::{Result, ensure};
use crate::tensor::number::with_width;
use crate::tensor::{Batching, Dense, DenseBuilder, Job, Layout, Op, Operand, Tensor, TensorSpec};

/// A new frame around images, with zeros where it reaches past them. After the images come its integer inputs.
#[derive(Clone, Copy)]
pub enum Reframe {
    /// This fraction of each side.
    Central(f64),
    /// Inputs: the top, left, height and width of a box inside the image.
    Crop,
    /// Inputs: the top and left of the image, and the height and width around it.
    Pad,
    /// Inputs: a height and a width, centred.
    CropOrPad,
    /// The same, with an odd pixel where torchvision leaves it.
    Centre,
}

impl Reframe {
    /// Where the frame begins along an axis of `size`, and its length, from that axis's inputs.
    fn span(self, side: &str, size: i64, given: &[i64]) -> Result<(i64, i64)> {
        ensure!(given.last().is_none_or(|&length| length > 0), "the target {side} must be at least 1, found {}", given[given.len() - 1]; "use a positive size");
        match (self, given) {
            (Reframe::Central(fraction), _) => {
                let start = ((size as f64 - size as f64 * fraction) / 2.0) as i64;
                Ok((start, size - 2 * start))
            }
            (Reframe::Crop, &[start, length]) => {
                ensure!((0..=size - length).contains(&start), "a {side} of {length} from {start} is not inside the image's {size}"; "move or shrink the box");
                Ok((start, length))
            }
            (_, &[start, length]) => {
                ensure!((0..=length - size).contains(&start), "the image's {side} of {size} from {start} is not inside the target's {length}"; "move the image, or enlarge the target");
                Ok((-start, length))
            }
            (Reframe::Centre, &[length]) if length <= size => {
                Ok((((size - length) as f64 / 2.0).round_ties_even() as i64, length))
            }
            _ => Ok(((size - given[0]) / 2, given[0])),
        }
    }
}

const SIDES: [&str; 2] = ["height", "width"];

impl Op for Reframe {
    fn spec(&self, inputs: &[Operand]) -> Result<TensorSpec> {
        let dims = image_dims(&inputs[0])?;
        let side = |axis: usize| {
            let given = inputs[1..]
                .iter()
                .skip(axis)
                .step_by(2)
                .map(|input| input.int(SIDES[axis]))
                .collect::<Result<Vec<_>>>()?;
            match (dims[axis], given.iter().copied().collect::<Option<Vec<_>>>()) {
                (Some(size), Some(given)) => {
                    self.span(SIDES[axis], size as i64, &given).map(|(_, length)| Some(length as usize))
                }
                _ => Ok(given.last().and_then(|&length| usize::try_from(length?).ok())),
            }
        };
        Ok(with_sides(&inputs[0], [side(0)?, side(1)?]))
    }

    fn run(&self, job: &Job) -> Result<Tensor> {
        let span = |axis: usize| {
            let given: Vec<_> = (1 + axis..job.inputs.len()).step_by(2).map(|input| job.int(input)).collect();
            self.span(SIDES[axis], sizes(job.dense(0))[axis] as i64, &given)
        };
        Ok(reframed(job.dense(0), span(0)?, span(1)?).into())
    }

    fn batching(&self, varies: &[bool]) -> Batching {
        Batching::Leading.if_only_first(varies)
    }
}

impl Geometric for Reframe {
    fn map(&self, inputs: &[&Dense], from: [f64; 2], _: [f64; 2]) -> Affine {
        let [top, left] = [0, 1].map(|axis| {
            let given: Vec<_> = inputs.iter().skip(1 + axis).step_by(2).map(|input| input.ints()[0]).collect();
            self.span(SIDES[axis], from[axis] as i64, &given).map_or(0.0, |(start, _)| start as f64)
        });
        Affine::shift(-left, -top)
    }
}

/// The frame overlaps the images, unless they have no pixels.
pub(super) fn reframed(images: &Dense, (top, height): (i64, i64), (left, width): (i64, i64)) -> Dense {
    let ([own_height, own_width, channels], lead) = (sizes(images), &images.shape()[..images.rank() - 3]);
    let shape = [lead, &[height as usize, width as usize, channels]].concat();
    let (mut out, zero) = (
        DenseBuilder::with_capacity(images.dtype(), shape.iter().product()),
        Dense::zeros(images.dtype(), &[channels]),
    );
    let (before, columns) = ((-left).max(0) as usize, left.max(0) as usize..own_width.min((left + width) as usize));
    for image in 0..lead.iter().product() {
        for row in top..top + height {
            let Some(row) = usize::try_from(row).ok().filter(|&row| row < own_height) else {
                out.repeat(&zero, width as usize);
                continue;
            };
            let start = (image * own_height + row) * own_width;
            out.repeat(&zero, before);
            out.extend(images, (start + columns.start) * channels..(start + columns.end) * channels);
            out.repeat(&zero, width as usize - before - columns.len());
        }
    }
    out.finish(&shape)
}

/// One image with a `patch` laid over it, which must fit.
pub(super) fn pasted(image: &Dense, patch: &Dense, top: usize, left: usize) -> Dense {
    let [_, width, channels] = sizes(image);
    let (mut out, line, mut done) = (DenseBuilder::with_capacity(image.dtype(), image.size()), patch.row_size(), 0);
    for row in 0..patch.shape()[0] {
        let start = ((top + row) * width + left) * channels;
        out.extend(image, done..start);
        out.extend(patch, row * line..(row + 1) * line);
        done = start + line;
    }
    out.extend(image, done..image.size());
    out.finish(image.shape())
}

#[derive(Clone, Copy, PartialEq)]
pub enum Flip {
    LeftRight,
    UpDown,
}

impl Flip {
    /// `images` must have values.
    pub fn of(self, images: &Dense) -> Dense {
        let [height, width, channels] = sizes(images);
        let (unit, count) = if self == Flip::LeftRight { (channels, width) } else { (width * channels, height) };
        with_width!(images.dtype(), T => {
            let mut flipped = images.values::<T>().to_vec();
            for run in flipped.chunks_exact_mut(unit * count) {
                match unit {
                    3 => run.as_chunks_mut::<3>().0.reverse(),
                    _ => {
                        run.reverse();
                        run.chunks_exact_mut(unit).for_each(<[T]>::reverse);
                    }
                }
            }
            Dense::from_buffer(images.dtype(), images.shape(), flipped.into())
        })
    }
}

impl Op for Flip {
    fn spec(&self, inputs: &[Operand]) -> Result<TensorSpec> {
        image_dims(&inputs[0]).map(|_| inputs[0].spec.clone())
    }

    fn run(&self, job: &Job) -> Result<Tensor> {
        Ok(self.of(job.dense(0)).into())
    }

    fn batching(&self, _: &[bool]) -> Batching {
        Batching::Leading
    }
}

impl Geometric for Flip {
    fn may_mirror(&self) -> bool {
        true
    }

    fn map(&self, _: &[&Dense], [height, width]: [f64; 2], _: [f64; 2]) -> Affine {
        match self {
            Flip::LeftRight => Affine([[-1.0, 0.0, width], [0.0, 1.0, 0.0]]),
            Flip::UpDown => Affine([[1.0, 0.0, 0.0], [0.0, -1.0, height]]),
        }
    }
}

/// Inputs: images, and the number of quarter turns counter-clockwise.
pub struct Rotate;

impl Op for Rotate {
    fn spec(&self, inputs: &[Operand]) -> Result<TensorSpec> {
        let [height, width, _] = image_dims(&inputs[0])?;
        let sides = match inputs[1].int("k")? {
            Some(turns) if turns % 2 == 0 => [height, width],
            Some(_) => [width, height],
            None => [height.filter(|_| height == width); 2],
        };
        Ok(with_sides(&inputs[0], sides))
    }

    fn run(&self, job: &Job) -> Result<Tensor> {
        let (mut walk, rows) = (Layout::row_major(job.dense(0).shape()), job.dense(0).rank() - 3);
        for _ in 0..job.int(1).rem_euclid(4) {
            let width = walk.shape[rows + 1];
            walk.narrow(rows + 1, width - 1, width, -1);
            walk.shape.swap(rows, rows + 1);
            walk.strides.swap(rows, rows + 1);
        }
        Ok(job.dense(0).strided(&walk).into())
    }

    fn batching(&self, varies: &[bool]) -> Batching {
        Batching::Leading.if_only_first(varies)
    }
}

impl Geometric for Rotate {
    fn map(&self, inputs: &[&Dense], [height, width]: [f64; 2], _: [f64; 2]) -> Affine {
        let widths = [width, height, width].into_iter().take(inputs[1].ints()[0].rem_euclid(4) as usize);
        widths.fold(Affine::IDENTITY, |map, width| map.then(Affine([[0.0, 1.0, 0.0], [-1.0, 0.0, width]])))
    }
}
