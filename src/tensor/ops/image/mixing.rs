//! Mixup and CutMix: each image of a batch is mixed with the one before it, and so is its label.

use super::geometry::{pasted, reframed};
use super::{image_dims, sizes};
use crate::error::{Result, ensure};
use crate::tensor::ops::defined::defined;
use crate::tensor::ops::random::generator;
use crate::tensor::{DType, Dense, MultiOp, Operand, Philox, TensorSpec};

#[derive(Clone, Copy)]
pub struct Mixing {
    /// Whether a box is swapped in, rather than all of the image blended.
    pub cuts: bool,
    pub alpha: f64,
    pub classes: Option<usize>,
}

/// Each row with this `share` of itself, and the rest from the row before it.
fn blended(rows: &Dense, share: f32) -> Dense {
    let floats = rows.cast(DType::Float32);
    let values: &[f32] = floats.values();
    let (head, last) = values.split_at(values.len() - rows.row_size());
    let blend = |(own, other): (&f32, &f32)| own * share + other * (1.0 - share);
    let mut out: Vec<f32> = values.iter().zip(last).map(blend).collect();
    out.extend(values[last.len()..].iter().zip(head).map(blend));
    Dense::new(rows.shape(), out)
}

/// The images, and the share of each that is still its own.
fn cut(images: &Dense, share: f64, random: &mut Philox) -> (Dense, f64) {
    let ([height, width, _], count) = (sizes(images), images.shape()[0]);
    let [down, across] = [height as i64, width as i64].map(|side| {
        let (centre, reach) = (random.below(side as u64) as i64, (0.5 * (1.0 - share).sqrt() * side as f64) as i64);
        let start = (centre - reach).max(0);
        (start, (centre + reach).min(side) - start)
    });
    let mixed = |image: usize| {
        let patch = reframed(&images.row((image + count - 1) % count), down, across);
        pasted(&images.row(image), &patch, down.0 as usize, across.0 as usize)
    };
    let left = 1.0 - (down.1 * across.1) as f64 / (height * width) as f64;
    (Dense::join(&(0..count).map(mixed).collect::<Vec<_>>(), images.shape()), left)
}

fn one_hot(labels: &Dense, classes: usize) -> Result<Dense> {
    let mut rows = vec![0f32; labels.size() * classes];
    for (row, &label) in rows.chunks_exact_mut(classes).zip(labels.ints().iter()) {
        ensure!((0..classes as i64).contains(&label), "the label {label} is not one of {classes} classes"; "check `num_classes`");
        row[label as usize] = 1.0;
    }
    Ok(Dense::new(&[labels.size(), classes], rows))
}

impl Mixing {
    fn specs(self, inputs: &[Operand]) -> Result<[TensorSpec; 2]> {
        let (images, labels) = (&inputs[1], &inputs[2]);
        let dims = images.require_rank("images", 4..=4, "a batch of [images, height, width, channels]")?;
        let has_planes = image_dims(images)?[2] > Some(4) && matches!(dims[1], Some(1 | 3));
        ensure!(!self.cuts || !has_planes, "{} has its channels first", images.spec; "`transpose` after this");
        labels.require("labels", "numbers", DType::is_number)?;
        let own = labels.require_rank("labels", 1..=2, "a class, or a row of shares, for each image")?;
        ensure!(own[0].zip(dims[0]).is_none_or(|(a, b)| a == b), "{} aren't the labels of {}", labels.spec, images.spec; "give one for each image");
        ensure!(own.len() == 2 || self.classes.is_some() && labels.dtype.is_integer(), "cannot make rows of shares from {}", labels.spec; "give integers, and `num_classes=`");
        let dtype = if self.cuts || images.dtype.is_half() { images.dtype } else { DType::Float32 };
        Ok([
            images.with_dtype(dtype),
            TensorSpec::dense(DType::Float32, [own[0], own.get(1).copied().unwrap_or(self.classes)]),
        ])
    }

    /// Inputs: a key, images and labels.
    pub fn op(self) -> impl MultiOp {
        defined(
            move |inputs| self.specs(inputs),
            move |inputs| {
                let labels = match self.classes {
                    Some(classes) if inputs[2].rank() == 1 => one_hot(inputs[2], classes)?,
                    _ => inputs[2].clone(),
                };
                if inputs[1].size() == 0 {
                    return Ok([inputs[1].clone(), labels]);
                }
                let mut random = generator(inputs[0]);
                let share = random.symmetric_beta(self.alpha);
                let (images, share) = if self.cuts {
                    cut(inputs[1], share, &mut random)
                } else {
                    (blended(inputs[1], share as f32), share)
                };
                Ok([images, blended(&labels, share as f32)])
            },
        )
    }
}
