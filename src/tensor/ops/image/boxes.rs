//! The ways to write a box as four numbers.

use crate::error::{Culprit, Result, ensure, fault};
use crate::tensor::{DType, Dense, Operand};
use crate::wording::{excerpt, names};

/// Left, top, right and bottom, in pixels.
pub type Corners = [f64; 4];

#[derive(Clone, Copy)]
enum Order {
    Corners,
    CornerAndSize,
    CentreAndSize,
    /// TensorFlow's.
    YFirst,
}

const ORDERS: [(&str, Order); 4] = [
    ("xyxy", Order::Corners),
    ("xywh", Order::CornerAndSize),
    ("cxcywh", Order::CentreAndSize),
    ("yxyx", Order::YFirst),
];

#[derive(Clone, Copy)]
pub struct BoxFormat {
    order: Order,
    /// Whether the numbers are shares of the image's sides.
    pub is_relative: bool,
}

impl BoxFormat {
    pub fn named(name: &[u8]) -> Result<BoxFormat> {
        let lower = name.to_ascii_lowercase();
        let bare = lower.strip_prefix(b"rel_");
        let found = ORDERS.iter().find(|(own, _)| own.as_bytes() == bare.unwrap_or(&lower));
        found.map(|&(_, order)| BoxFormat { order, is_relative: bare.is_some() }).ok_or_else(|| {
            let choices = names(ORDERS.map(|(own, _)| own));
            fault!("{} is no box format", excerpt(name, 40); "the choices are {choices} in pixels, or with `rel_` before them in shares of the sides")
                .blaming(Culprit::Script)
        })
    }

    fn units(self, [height, width]: [f64; 2]) -> [f64; 4] {
        if self.is_relative { [width, height, width, height] } else { [1.0; 4] }
    }

    /// `size` is the image's height and width.
    pub fn read(self, boxes: &Dense, size: [f64; 2]) -> Vec<Corners> {
        let (numbers, units) = (boxes.cast(DType::Float64), self.units(size));
        let corners = |&[a, b, c, d]: &[f64; 4]| match self.order {
            Order::Corners => [a, b, c, d],
            Order::CornerAndSize => [a, b, a + c, b + d],
            Order::CentreAndSize => [a - c / 2.0, b - d / 2.0, a + c / 2.0, b + d / 2.0],
            Order::YFirst => [b, a, d, c],
        };
        numbers
            .values()
            .as_chunks()
            .0
            .iter()
            .map(corners)
            .map(|own| [0, 1, 2, 3].map(|at| own[at] * units[at]))
            .collect()
    }

    /// As a float64 matrix.
    pub fn write(self, boxes: &[Corners], size: [f64; 2]) -> Dense {
        let units = self.units(size);
        let numbers = |corners: &Corners| {
            let [left, top, right, bottom] = [0, 1, 2, 3].map(|at| corners[at] / units[at]);
            match self.order {
                Order::Corners => [left, top, right, bottom],
                Order::CornerAndSize => [left, top, right - left, bottom - top],
                Order::CentreAndSize => [(left + right) / 2.0, (top + bottom) / 2.0, right - left, bottom - top],
                Order::YFirst => [top, left, bottom, right],
            }
        };
        Dense::new(&[boxes.len(), 4], boxes.iter().flat_map(numbers).collect())
    }
}

/// Refuses all but numbers whose last axis has four, and gives the float dtype that boxes made from them have.
pub fn check_boxes(boxes: &Operand) -> Result<DType> {
    boxes.require("boxes", "numbers", DType::is_number)?;
    let fits = matches!(boxes.dense_dims()?.last(), Some(None | Some(4)));
    ensure!(fits, "a box is four numbers, but these are {}", boxes.spec; "give them the shape [boxes, 4]");
    Ok(if boxes.dtype.is_float() { boxes.dtype } else { DType::Float32 })
}

/// Refuses a box that is inside out, which is how the wrong format shows.
pub fn check_order(boxes: &[Corners]) -> Result<()> {
    let is_sound = |[left, top, right, bottom]: &Corners| left <= right && top <= bottom;
    let Some(position) = boxes.iter().position(|own| !is_sound(own)) else { return Ok(()) };
    Err(fault!("box {position} ends before it begins: its corners are {:?}", boxes[position]; "check the `box_format`"))
}

pub fn intersection_over_union(a: &Corners, b: &Corners) -> f64 {
    let area = |[left, top, right, bottom]: Corners| (right - left).max(0.0) * (bottom - top).max(0.0);
    let shared = area([a[0].max(b[0]), a[1].max(b[1]), a[2].min(b[2]), a[3].min(b[3])]);
    if shared > 0.0 { shared / (area(*a) + area(*b) - shared) } else { 0.0 }
}

/// The least box that holds all the `points`, of which there is at least one.
pub fn bounds(points: impl IntoIterator<Item = [f64; 2]>) -> Corners {
    let nothing = [f64::INFINITY, f64::INFINITY, f64::NEG_INFINITY, f64::NEG_INFINITY];
    let widen =
        |[left, top, right, bottom]: Corners, [x, y]: [f64; 2]| [left.min(x), top.min(y), right.max(x), bottom.max(y)];
    points.into_iter().fold(nothing, widen)
}

/// Refuses a box with no part inside an image of this height and width. It was drawn on another image, and would
/// otherwise be dropped as if a crop had removed it.
pub fn check_inside(boxes: &[Corners], [height, width]: [f64; 2]) -> Result<()> {
    let is_outside = |&[left, top, right, bottom]: &Corners| {
        left < right && top < bottom && (left >= width || top >= height || right <= 0.0 || bottom <= 0.0)
    };
    let Some(position) = boxes.iter().position(is_outside) else { return Ok(()) };
    Err(fault!(
        "box {position} lies outside its image of height {height} and width {width}: its corners are {:?}",
        boxes[position];
        "check the `box_format`, and that the image has the size and orientation that the boxes were drawn on"
    ))
}
