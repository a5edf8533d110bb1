//! An object's outline as COCO writes it: polygons, or the lengths of runs down the columns.

use serde::Deserialize;

use crate::error::{Result, ensure, fault};
use crate::wording::excerpt;

#[derive(Deserialize)]
#[serde(untagged)]
enum Segmentation {
    Polygons(Vec<Vec<f64>>),
    Runs { size: [usize; 2], counts: Counts },
}

#[derive(Deserialize)]
#[serde(untagged)]
enum Counts {
    Plain(Vec<i64>),
    Packed(String),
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

/// `text` is JSON, and `mask` is blank rows of `width`.
pub fn draw(text: &[u8], mask: &mut [u8], width: usize) -> Result<()> {
    let unreadable =
        |_| fault!("{} is not a segmentation", excerpt(text, 40); "give COCO's polygons or run lengths, as JSON text");
    match serde_json::from_slice(text).map_err(unreadable)? {
        Segmentation::Polygons(polygons) => {
            for numbers in polygons {
                ensure!(numbers.len().is_multiple_of(2), "a polygon has {} numbers", numbers.len(); "give each corner an x and a y");
                fill(numbers.as_chunks().0, mask, width);
            }
        }
        Segmentation::Runs { size, counts } => {
            let height = mask.len() / width;
            ensure!(size == [height, width], "this mask is {size:?}, not {:?}", [height, width]; "decode masks before the image is resized");
            let counts = match counts {
                Counts::Plain(counts) => counts,
                Counts::Packed(text) => unpacked(&text),
            };
            let total = counts.iter().try_fold(0usize, |total, &count| total.checked_add(count.try_into().ok()?));
            ensure!(total == Some(mask.len()), "the runs of this mask don't add up to its size"; "export the annotations again");
            let levels =
                counts.iter().enumerate().flat_map(|(run, &count)| std::iter::repeat_n(run as u8 % 2, count as usize));
            levels.enumerate().for_each(|(at, level)| mask[at % height * width + at / height] = level);
        }
    }
    Ok(())
}
