//! EXIF's eight ways to store an image.

use crate::tensor::{Dense, Layout};

/// `pixels` as a viewer shows them.
pub fn upright(pixels: Dense, orientation: u8) -> Dense {
    let (flipped_axes, swaps_sides): (&[usize], _) = match orientation {
        2 => (&[1], false),
        3 => (&[0, 1], false),
        4 => (&[0], false),
        5 => (&[], true),
        6 => (&[0], true),
        7 => (&[0, 1], true),
        8 => (&[1], true),
        _ => return pixels,
    };
    let mut layout = Layout::row_major(pixels.shape());
    for &axis in flipped_axes {
        let size = pixels.shape()[axis];
        layout.narrow(axis, size.saturating_sub(1), size, -1);
    }
    let flipped = pixels.strided(&layout);
    if swaps_sides { flipped.transposed(&[1, 0, 2]) } else { flipped }
}
