//! A contact sheet: many images in a grid, for people to look at.

use super::boxes::Corners;
use super::resize::{Method, Resize};
use super::sizes;
use crate::tensor::{DType, Dense};

/// Each image is scaled to fit a square of this side.
const CELL: usize = 160;
const GAP: usize = 4;
const BACKGROUND: f32 = 48.0;

/// For the classes of masks and boxes, in turn.
const COLORS: [[u8; 3]; 6] =
    [[255, 64, 64], [64, 220, 64], [80, 140, 255], [255, 210, 0], [230, 80, 230], [0, 220, 220]];

/// An image, and what is drawn over it.
pub struct Tile {
    pub image: Dense,
    /// Each with its class, in shares of the sides.
    pub boxes: Vec<(Corners, i64)>,
    /// The class of each pixel, as `[height, width]`. 0 is not drawn.
    pub classes: Option<Dense>,
}

impl From<Dense> for Tile {
    fn from(image: Dense) -> Tile {
        Tile { image, boxes: Vec::new(), classes: None }
    }
}

impl Tile {
    /// The colour over a pixel of the tile at these `sides`, and its opacity.
    fn overlay(&self, [row, column]: [usize; 2], sides: [usize; 2]) -> Option<([u8; 3], f32)> {
        let color = |class: i64| COLORS[class.rem_euclid(COLORS.len() as i64) as usize];
        let is_on_edge = |corners: &Corners| {
            let [left, top, right, bottom] =
                [0, 1, 2, 3].map(|at| ((corners[at] * sides[1 - at % 2] as f64) as usize).min(sides[1 - at % 2] - 1));
            let is_within = (left..=right).contains(&column) && (top..=bottom).contains(&row);
            is_within && ([left, right].contains(&column) || [top, bottom].contains(&row))
        };
        if let Some(&(_, class)) = self.boxes.iter().find(|(corners, _)| is_on_edge(corners)) {
            return Some((color(class), 1.0));
        }
        let classes = self.classes.as_ref().filter(|classes| classes.size() > 0)?;
        let [row, column] = [(row, 0), (column, 1)].map(|(at, axis)| at * classes.shape()[axis] / sides[axis]);
        Some(classes.values::<i64>()[row * classes.shape()[1] + column])
            .filter(|&class| class != 0)
            .map(|class| (color(class), 0.5))
    }
}

/// A square picture of a sound: the range of the samples in each column.
pub fn waveform(samples: &[f32]) -> Dense {
    let mut pixels = vec![16u8; CELL * CELL];
    for column in (0..CELL).filter(|_| !samples.is_empty()) {
        let part = &samples[column * samples.len() / CELL..((column + 1) * samples.len()).div_ceil(CELL)];
        let rows = part.iter().map(|sample| (((1.0 - sample) / 2.0 * CELL as f32) as usize).min(CELL - 1));
        (rows.clone().min().unwrap_or(0)..=rows.max().unwrap_or(0)).for_each(|row| pixels[row * CELL + column] = 230);
    }
    Dense::new(&[CELL, CELL, 1], pixels)
}

/// A square picture of a matrix that has values, with time across and the low frequencies at the bottom.
pub fn spectrogram(features: &Dense, time_axis: usize) -> Dense {
    let (floats, shape) = (features.cast(DType::Float32), features.shape());
    let values: &[f32] = floats.values();
    let finite = || values.iter().copied().filter(|value| value.is_finite());
    let (least, most) = (finite().fold(f32::MAX, f32::min), finite().fold(f32::MIN, f32::max));
    let pixel = |at: usize| {
        let (frame, bin) = (at % CELL * shape[time_axis] / CELL, (CELL - 1 - at / CELL) * shape[1 - time_axis] / CELL);
        let value = values[if time_axis == 0 { frame * shape[1] + bin } else { bin * shape[1] + frame }];
        (255.0 * (value - least) / (most - least)) as u8
    };
    Dense::new(&[CELL, CELL, 1], (0..CELL * CELL).map(pixel).collect())
}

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
pub fn contact_sheet(tiles: &[Tile]) -> Dense {
    let images = &tiles.iter().map(|tile| tile.image.clone()).collect::<Vec<_>>();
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
            let (over, cover) = tiles[position].overlay([at / sides[1], at % sides[1]], sides).unwrap_or_default();
            for (color, out) in sheet[start..start + 3].iter_mut().enumerate() {
                let shade = 255.0 * level(if channels < 3 { 0 } else { color });
                let under = opacity * shade + (1.0 - opacity) * BACKGROUND;
                *out = (cover * f32::from(over[color]) + (1.0 - cover) * under).round() as u8;
            }
        }
    }
    Dense::new(&[height, width, 3], sheet)
}
