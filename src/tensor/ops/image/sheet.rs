//! A contact sheet: many images in a grid, for people to look at.

use super::resize::{Method, Resize};
use super::sizes;
use crate::tensor::{DType, Dense};

/// Each image is scaled to fit a square of this side.
const CELL: usize = 160;
const GAP: usize = 4;
const BACKGROUND: f32 = 48.0;

/// The values that are shown as black and as white, which are the same for all the images.
fn levels(images: &[Dense]) -> (f32, f32) {
    let (mut least, mut most) = (f32::INFINITY, f32::NEG_INFINITY);
    for image in images {
        for &value in image.cast(DType::Float32).values::<f32>().iter().filter(|value| value.is_finite()) {
            (least, most) = (least.min(value), most.max(value));
        }
    }
    match images[0].dtype() {
        DType::UInt8 => (0.0, 255.0),
        DType::UInt16 => (0.0, 65_535.0),
        _ if least >= 0.0 && most <= 1.0 => (0.0, 1.0),
        // Such as values that were normalised, or brightened a little past 1.
        _ if least < -16.0 || !(16.0..=300.0).contains(&most) => (least, most.max(least + f32::EPSILON)),
        _ => (0.0, 255.0),
    }
}

/// uint8 RGB. There must be an image, and each must have pixels and 1 to 4 channels.
pub fn contact_sheet(images: &[Dense]) -> Dense {
    let (columns, (black, white)) = ((images.len() as f64).sqrt().ceil() as usize, levels(images));
    let [height, width] = [images.len().div_ceil(columns), columns].map(|cells| cells * (CELL + GAP) + GAP);
    let mut sheet = vec![BACKGROUND as u8; height * width * 3];
    for (position, image) in images.iter().enumerate() {
        let [own_height, own_width, channels] = sizes(image);
        let longest = own_height.max(own_width);
        let sides = [own_height, own_width].map(|side| (side * CELL / longest).max(1));
        // Small images keep their pixels sharp.
        let method = if longest < CELL { Method::Nearest } else { Method::Area };
        let fitted = Resize { method, antialias: false, keep_aspect: false }.to(image, sides).cast(DType::Float32);
        let [top, left] = [(position / columns, sides[0]), (position % columns, sides[1])]
            .map(|(cell, side)| GAP + cell * (CELL + GAP) + (CELL - side) / 2);
        for (at, pixel) in fitted.values::<f32>().chunks_exact(channels).enumerate() {
            let level = |channel: usize| ((pixel[channel] - black) / (white - black)).clamp(0.0, 1.0);
            let opacity = if channels.is_multiple_of(2) { level(channels - 1) } else { 1.0 };
            let start = ((top + at / sides[1]) * width + left + at % sides[1]) * 3;
            for (color, out) in sheet[start..start + 3].iter_mut().enumerate() {
                let shade = 255.0 * level(if channels < 3 { 0 } else { color });
                *out = (opacity * shade + (1.0 - opacity) * BACKGROUND).round() as u8;
            }
        }
    }
    Dense::new(&[height, width, 3], sheet)
}
