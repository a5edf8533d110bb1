//! Gaussian blur, with the image mirrored at its edges.

use super::sizes;
use super::warp::rounded;
use crate::tensor::ops::simd::widest;
use crate::tensor::{DType, Dense};

fn weights(size: usize, sigma: f64) -> Vec<f32> {
    let bell: Vec<_> = (0..size).map(|at| (-0.5 * ((at as f64 - (size / 2) as f64) / sigma).powi(2)).exp()).collect();
    let total: f64 = bell.iter().sum();
    bell.iter().map(|weight| (weight / total) as f32).collect()
}

/// The position within `length` that `at` stands for, where each end is a mirror that isn't repeated.
pub fn mirrored(at: isize, length: usize) -> usize {
    let period = (2 * length - 2).max(1);
    let folded = at.rem_euclid(period as isize) as usize;
    folded.min(period - folded)
}

fn add_scaled(sums: &mut [f32], values: &[f32], weight: f32) {
    widest(
        #[inline(always)]
        || sums.iter_mut().zip(values).for_each(|(sum, value)| *sum += weight * value),
    );
}

/// One image that has pixels. `size` is odd.
pub fn blurred(image: &Dense, size: usize, sigma: f64) -> Dense {
    let ([height, width, channels], weights) = (sizes(image), weights(size, sigma));
    let (floats, line, reach) = (image.cast(DType::Float32), width * channels, (size / 2) as isize);
    let (mut out, mut row, mut padded) = (vec![0f32; image.size()], vec![0f32; line], Vec::new());
    for (top, sums) in (-reach..).zip(out.chunks_exact_mut(line)) {
        row.fill(0.0);
        for (source, &weight) in (top..).zip(&weights) {
            add_scaled(&mut row, &floats.values()[mirrored(source, height) * line..], weight);
        }
        let pixel = |column| &row[mirrored(column, width) * channels..][..channels];
        padded.clear();
        padded.extend(
            (-reach..0).flat_map(pixel).chain(&row).chain((0..reach).flat_map(|past| pixel(width as isize + past))),
        );
        weights.iter().enumerate().for_each(|(tap, &weight)| add_scaled(sums, &padded[tap * channels..], weight));
    }
    rounded(&Dense::new(image.shape(), out), image.dtype())
}
