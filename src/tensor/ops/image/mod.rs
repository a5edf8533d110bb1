//! Operations on images: tensors whose last three axes are height, width and channels.

pub mod annotations;
pub mod augment;
pub mod blur;
pub mod boxes;
pub mod color;
pub mod geometry;
pub mod keypoints;
pub mod mixing;
pub mod outlines;
pub mod patches;
pub mod policies;
pub mod resize;
pub mod roles;
pub mod sheet;
pub mod spaces;
pub mod tone;
pub mod warp;

use crate::error::{Result, ensure};
use crate::tensor::{DType, Dense, Dim, Operand, TensorSpec};

/// The height, width and channels of an image or a batch of images. Anything else is refused.
pub fn image_dims(input: &Operand) -> Result<[Dim; 3]> {
    input.require("image", "numbers", DType::is_number)?;
    let dims = input.dense_dims()?;
    ensure!(
        matches!(dims.len(), 3 | 4),
        "an image must be [height, width, channels], or a batch of them, but this is {}", input.spec;
        "give a grey image its channel with `image[..., none]`"
    );
    Ok(std::array::from_fn(|axis| dims[dims.len() - 3 + axis]))
}

/// `spec` with another height and width.
fn with_sides(spec: &TensorSpec, sides: [Dim; 2]) -> TensorSpec {
    spec.with_shape(spec.shape.map(|dims| [&dims[..dims.len() - 3], &sides, &dims[dims.len() - 1..]].concat().into()))
}

/// The height, width and channels of any number of images.
pub fn sizes(images: &Dense) -> [usize; 3] {
    std::array::from_fn(|axis| images.shape()[images.rank() - 3 + axis])
}

/// Changes each image of a batch, or the one image, by itself. The results must have one shape.
pub fn each_image(images: &Dense, mut change: impl FnMut(&Dense) -> Dense) -> Dense {
    if images.rank() == 3 {
        return change(images);
    }
    let changed: Vec<_> = (0..images.shape()[0]).map(|image| change(&images.row(image))).collect();
    changed.first().map_or(images.clone(), |first| Dense::join(&changed, &[&[changed.len()], first.shape()].concat()))
}
