//! An object's outline as COCO writes it: polygons, or the lengths of runs down the columns.

use std::io::Write;

use serde::Deserialize;

use super::warp::{Affine, Sampling};
use crate::error::{Result, ensure, fault};
use crate::tensor::Dense;
use crate::wording::excerpt;

type Point = [f64; 2];

pub enum Outline {
    Polygons(Vec<Vec<Point>>),
    /// The lengths alternate between outside and inside, and add up to the height times the width.
    Runs {
        size: [usize; 2],
        lengths: Vec<usize>,
    },
}

#[derive(Deserialize)]
struct StoredRuns {
    size: [usize; 2],
    counts: Counts,
}

#[derive(Deserialize)]
#[serde(untagged)]
enum Counts {
    Plain(Vec<i64>),
    Packed(String),
}

impl Outline {
    /// `text` is JSON.
    pub fn parse(text: &[u8]) -> Result<Outline> {
        let unreadable = |_| {
            fault!(
                "{} is not a segmentation", excerpt(text, 40); "give COCO's polygons or run lengths, as JSON text"
            )
        };
        let symbols: Vec<_> = text.iter().filter(|byte| !byte.is_ascii_whitespace()).take(3).collect();
        let polygons: Vec<Vec<f64>> = match symbols[..] {
            [b'{', b'}'] | [b'"', b'"'] => vec![],
            [b'{', ..] => return Outline::of_runs(serde_json::from_slice(text).map_err(unreadable)?),
            [b'[', b'[' | b']', ..] => serde_json::from_slice(text).map_err(unreadable)?,
            // Some tools leave out the list around a lone polygon.
            _ => vec![serde_json::from_slice(text).map_err(unreadable)?],
        };
        let corners = |numbers: &Vec<f64>| {
            let (corners, rest) = numbers.as_chunks();
            ensure!(rest.is_empty(), "a polygon has {} numbers", numbers.len(); "give each corner an x and a y");
            Ok(corners.to_vec())
        };
        polygons.iter().map(corners).collect::<Result<_>>().map(Outline::Polygons)
    }

    fn of_runs(StoredRuns { size, counts }: StoredRuns) -> Result<Outline> {
        let counts = match counts {
            Counts::Plain(counts) => counts,
            Counts::Packed(text) => unpacked(&text),
        };
        let total = counts.iter().try_fold(0usize, |total, &count| total.checked_add(count.try_into().ok()?));
        ensure!(
            total.is_some() && total == size[0].checked_mul(size[1]), "the runs of this mask don't add up to its size";
            "export the annotations again"
        );
        Ok(Outline::Runs { size, lengths: counts.into_iter().map(|count| count as usize).collect() })
    }

    /// Points whose bounds are the outline's. There are none if it is empty.
    pub fn corners(&self) -> Vec<Point> {
        let ([height, _], lengths) = match self {
            Outline::Polygons(polygons) => return polygons.concat(),
            Outline::Runs { size, lengths } => (*size, lengths),
        };
        let mut corners = Vec::new();
        let mut start = 0;
        for (run, &length) in lengths.iter().enumerate() {
            if run % 2 == 1 && length > 0 {
                let last = start + length - 1;
                let is_in_one_column = start / height == last / height;
                let [top, bottom] = if is_in_one_column { [start % height, last % height + 1] } else { [0, height] };
                corners.extend(
                    [[start / height, top], [last / height + 1, bottom]].map(|point| point.map(|at| at as f64)),
                );
            }
            start += length;
        }
        corners
    }

    /// `mask` is blank rows of `width`.
    pub fn draw(&self, mask: &mut [u8], width: usize) -> Result<()> {
        match self {
            Outline::Polygons(polygons) => polygons.iter().for_each(|corners| fill(corners, mask, width)),
            Outline::Runs { size, lengths } => {
                let height = mask.len() / width;
                ensure!(
                    *size == [height, width], "this mask is {size:?}, but its image is {:?}", [height, width];
                    "keep `segmentation` in the sample while the image moves, and it moves too"
                );
                let levels =
                    lengths.iter().enumerate().flat_map(|(run, &length)| std::iter::repeat_n(run as u8 % 2, length));
                levels.enumerate().for_each(|(at, level)| mask[at % height * width + at / height] = level);
            }
        }
        Ok(())
    }

    /// The outline in an image that `map` takes `from` one height and width `to` another, cut to the new frame.
    pub fn moved(&self, map: Affine, from: [usize; 2], to: [usize; 2]) -> Result<Outline> {
        if let Outline::Polygons(polygons) = self {
            let moved = |corners: &Vec<Point>| clipped(corners.iter().map(|&corner| map.of(corner)).collect(), to);
            return Ok(Outline::Polygons(polygons.iter().map(moved).filter(|corners| corners.len() > 2).collect()));
        }
        let mut mask = vec![0u8; from[0] * from[1]];
        self.draw(&mut mask, from[1].max(1))?;
        let nearest = Sampling { is_bilinear: false, fill: vec![0.0] };
        let by_column = nearest.warped(&Dense::new(&[from[0], from[1], 1], mask), map, to).transposed(&[1, 0, 2]);
        let empty_first_run = (by_column.bytes().first() == Some(&1)).then_some(0);
        let lengths = empty_first_run.into_iter().chain(by_column.bytes().chunk_by(u8::eq).map(<[u8]>::len));
        Ok(Outline::Runs { size: to, lengths: lengths.collect() })
    }

    pub fn to_json(&self) -> Vec<u8> {
        let mut text = Vec::new();
        // Writing to memory can't fail.
        match self {
            Outline::Polygons(polygons) => {
                let rounded =
                    |corners: &Vec<Point>| corners.as_flattened().iter().map(|&number| number as f32).collect();
                _ = serde_json::to_writer(&mut text, &polygons.iter().map(rounded).collect::<Vec<Vec<f32>>>());
            }
            Outline::Runs { size, lengths } => _ = write!(text, r#"{{"size": {size:?}, "counts": {lengths:?}}}"#),
        }
        text
    }
}

/// The part of a polygon inside a frame, cut at each side in turn, as Sutherland and Hodgman do.
fn clipped(mut corners: Vec<Point>, [height, width]: [usize; 2]) -> Vec<Point> {
    for (axis, side, inward) in [(0, 0.0, 1.0), (0, width as f64, -1.0), (1, 0.0, 1.0), (1, height as f64, -1.0)] {
        let depth = |point: &Point| (point[axis] - side) * inward;
        if corners.iter().all(|corner| depth(corner) >= 0.0) {
            continue;
        }
        let mut kept = Vec::with_capacity(corners.len());
        for (start, end) in corners.iter().zip(corners.iter().cycle().skip(1)) {
            if depth(start) >= 0.0 {
                kept.push(*start);
            }
            if depth(start) * depth(end) < 0.0 {
                let share = depth(start) / (depth(start) - depth(end));
                kept.push([0, 1].map(|own| start[own] + share * (end[own] - start[own])));
            }
        }
        corners = kept;
    }
    corners
}

/// Five bits a letter, the lowest first and with a sign. From the fourth on, a count is a difference from the last but one.
fn unpacked(text: &str) -> Vec<i64> {
    let (mut counts, mut count, mut shift) = (Vec::<i64>::new(), 0i64, 0);
    for bits in text.bytes().map(|letter| i64::from(letter.wrapping_sub(b'0'))) {
        count |= (bits & 0x1f).unbounded_shl(shift);
        shift += 5;
        if bits & 0x20 == 0 {
            count |= if bits & 0x10 == 0 { 0 } else { (-1i64).unbounded_shl(shift) };
            counts.push(count.saturating_add(if counts.len() > 2 { counts[counts.len() - 2] } else { 0 }));
            (count, shift) = (0, 0);
        }
    }
    counts
}

/// Sets the pixels whose centres are inside.
fn fill(corners: &[[f64; 2]], mask: &mut [u8], width: usize) {
    for (row, line) in mask.chunks_exact_mut(width).enumerate() {
        let y = row as f64 + 0.5;
        let edges = corners.iter().zip(corners.iter().cycle().skip(1)).filter(|(a, b)| (a[1] <= y) != (b[1] <= y));
        let crossing = |(a, b): (&[f64; 2], &[f64; 2])| a[0] + (y - a[1]) / (b[1] - a[1]) * (b[0] - a[0]);
        let mut columns: Vec<_> = edges.map(crossing).map(|x| (x.round() as usize).min(width)).collect();
        columns.sort_unstable();
        columns.as_chunks().0.iter().for_each(|&[start, end]| line[start..end].fill(1));
    }
}
