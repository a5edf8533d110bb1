//! The objects in an image, from YOLO's text file: a line for each.

use std::fs::File;
use std::io::Read;
use std::ops::RangeInclusive;

use super::labels::{Labelled, text_of};
use crate::error::{Result, bail, ensure};
use crate::storage::paths::FilePath;
use crate::tensor::ops::image::boxes::bounds;
use crate::wording::excerpt;

/// Tools round, so a box may reach a little past the image.
const SHARES: RangeInclusive<f32> = -0.01..=1.01;

/// How the numbers after a line's class begin.
#[derive(Clone, Copy, PartialEq)]
pub enum Lines {
    /// With a box, and there is nothing else.
    Boxes,
    /// With the corners of an outline, unless they are just a box.
    Outlines,
    /// With a box, which keypoints follow.
    Poses,
}

/// The text of a short local file that holds only numbers. A data set has one for each image, and this takes far
/// fewer system calls than the reader that knows every kind of file.
fn plain_numbers_in(file: &FilePath) -> Option<String> {
    const MOST_BYTES: usize = 4096;
    let opened = file.object.is_none().then(|| File::open(&file.actual))?.ok()?;
    let mut text = String::with_capacity(MOST_BYTES);
    let is_short = opened.take(MOST_BYTES as u64).read_to_string(&mut text).ok()? < MOST_BYTES;
    let is_plain = text.bytes().all(|byte| matches!(byte, b'0'..=b'9' | b'.' | b'e' | b'-' | b' ' | b'\r' | b'\n'));
    (is_short && is_plain).then_some(text)
}

/// Each box is a centre, a width and a height, in shares of the image's sides.
pub fn read(file: &FilePath, lines: Lines) -> Result<Vec<Labelled>> {
    let mut objects = Vec::new();
    let text = plain_numbers_in(file).map_or_else(|| text_of(file), Ok)?;
    for (number, line) in (1..).zip(text.replace("\r\n", "\n").split(['\r', '\n'])) {
        let words = line.split([' ', '\t', ',']).filter(|word| !word.is_empty());
        let numbers = words.map(str::parse).collect::<Result<Vec<f32>, _>>();
        let shown = || format!("line {number} of {file} is {}", excerpt(line.as_bytes(), 40));
        let (class, rest) = match numbers.as_deref() {
            Ok([]) => continue,
            Ok([class, rest @ ..]) if *class >= 0.0 && class.fract() == 0.0 && rest.len() >= 4 => (*class, rest),
            _ => bail!("{}", shown(); "write a class's number, and a box's centre, width and height"),
        };
        let bbox = match lines {
            _ if rest.len() == 4 || lines == Lines::Poses => [rest[0], rest[1], rest[2], rest[3]],
            Lines::Outlines if rest.len().is_multiple_of(2) => box_around(rest.as_chunks().0),
            _ => bail!(
                "{}, which is more than a box", shown();
                "pass `task=\"segment\"` for the box around an outline, or `task=\"pose\"` for a box that keypoints \
                 follow"
            ),
        };
        ensure!(
            bbox.iter().all(|share| SHARES.contains(share)), "line {number} of {file} has the box {bbox:?}";
            "YOLO's are shares from 0 to 1: divide by the image's sides"
        );
        objects.push(Labelled { label: class as i64, bbox });
    }
    Ok(objects)
}

fn box_around(corners: &[[f32; 2]]) -> [f32; 4] {
    let [left, top, right, bottom] = bounds(corners.iter().map(|corner| corner.map(f64::from)));
    [(left + right) / 2.0, (top + bottom) / 2.0, right - left, bottom - top].map(|number| number as f32)
}
