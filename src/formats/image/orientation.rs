//! EXIF's eight ways to store an image.

use std::sync::LazyLock;

use image::metadata::Orientation;
use regex::bytes::Regex;

use crate::tensor::{Dense, Layout};

/// The orientation of an image that is stored as it is shown.
pub const UPRIGHT: u8 = 1;

/// The orientation in a file's EXIF data, or else in its XMP.
pub fn stated(exif: Option<&[u8]>, xmp: Option<&[u8]>) -> u8 {
    static IN_XMP: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r#"tiff:Orientation(?:=["']|>)([1-8])"#).expect("a valid pattern"));
    // Only a JPEG's EXIF data should begin with this name, but many writers of PNG and WebP copy it.
    let exif = exif.map(|exif| exif.strip_prefix(b"Exif\0\0").unwrap_or(exif));
    let in_exif = exif.and_then(Orientation::from_exif_chunk).map(Orientation::to_exif);
    in_exif.or_else(|| Some(IN_XMP.captures(xmp?)?[1][0] - b'0')).unwrap_or(UPRIGHT)
}

/// Whether turning an image upright exchanges its height and its width.
pub fn swaps_sides(orientation: u8) -> bool {
    (5..=8).contains(&orientation)
}

/// `pixels` as a viewer shows them.
pub fn upright(pixels: Dense, orientation: u8) -> Dense {
    let flipped_axes: &[usize] = match orientation {
        2 | 8 => &[1],
        3 | 7 => &[0, 1],
        4 | 6 => &[0],
        5 => &[],
        _ => return pixels,
    };
    let mut layout = Layout::row_major(pixels.shape());
    for &axis in flipped_axes {
        let size = pixels.shape()[axis];
        layout.narrow(axis, size.saturating_sub(1), size, -1);
    }
    let flipped = pixels.strided(&layout);
    if swaps_sides(orientation) { flipped.transposed(&[1, 0, 2]) } else { flipped }
}
