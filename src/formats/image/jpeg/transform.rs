//! The inverse cosine transform of Arai, Agui and Nakajima in 16 bits, with the rounding of libjpeg's `IFAST`.

use std::f64::consts::{PI, SQRT_2};

use wide::{i16x8, u8x16};

use super::entropy::{Coefficients, ZIGZAG};

/// A quantisation table with the transform's scale factors folded in, and two bits of fraction.
pub struct Multipliers([i16x8; 8]);

impl Multipliers {
    pub fn new(steps: &[u8; 64]) -> Multipliers {
        let scales: [f64; 8] =
            std::array::from_fn(|at| if at == 0 { 1.0 } else { (at as f64 * PI / 16.0).cos() * SQRT_2 });
        let mut rows = [[0; 8]; 8];
        for (&step, place) in steps.iter().zip(ZIGZAG) {
            let (row, column) = (usize::from(place / 8), usize::from(place % 8));
            let scale = (scales[row] * scales[column] * 16384.0).round() as i32;
            rows[row][column] = ((i32::from(step) * scale + (1 << 11)) >> 12) as i16;
        }
        Multipliers(rows.map(i16x8::from_array))
    }
}

/// Multiplies by `factor` / 256, rounding down.
#[inline(always)]
fn scaled(values: i16x8, factor: i16) -> i16x8 {
    i16x8::mul_keep_high(values << 2, i16x8::splat(factor << 6))
}

/// The transform of each column.
#[inline(always)]
fn columns([x0, x1, x2, x3, x4, x5, x6, x7]: [i16x8; 8]) -> [i16x8; 8] {
    let (sum, difference, outer) = (x0 + x4, x0 - x4, x2 + x6);
    let inner = scaled(x2 - x6, 362) - outer;
    let [e0, e1, e2, e3] = [sum + outer, difference + inner, difference - inner, sum - outer];

    let (a, b, c, d) = (x1 + x7, x1 - x7, x5 + x3, x5 - x3);
    let shared = scaled(d + b, 473);
    let o0 = a + c;
    let o1 = scaled(d, -413) - d + shared - o0;
    let o2 = scaled(a - c, 362) - o1;
    let o3 = scaled(b, 277) - shared + o2;
    [e0 + o0, e1 + o1, e2 + o2, e3 - o3, e3 + o3, e2 - o2, e1 - o1, e0 - o0]
}

/// The rows of a block's pixels.
#[inline(always)]
pub fn inverse(block: &Coefficients, multipliers: &Multipliers) -> [[u8; 8]; 8] {
    let mut rows = multipliers.0;
    for (row, coefficients) in rows.iter_mut().zip(block.as_chunks::<8>().0) {
        *row *= i16x8::from_array(*coefficients);
    }
    let rows = i16x8::transpose(columns(i16x8::transpose(columns(rows))));
    let level = |row: usize| (rows[row] >> 5) + i16x8::splat(128);
    let pair = |row: usize| u8x16::narrow_i16x8(level(row), level(row + 1));
    bytemuck::cast([pair(0), pair(2), pair(4), pair(6)])
}
