//! Planes of luma and chroma to RGB, with libjpeg's smoothing and rounding.

use libjpeg_turbo_rs::simd;

use crate::tensor::Dense;
use crate::tensor::ops::simd::widest;

/// One component's samples, in whole blocks.
pub struct Plane {
    samples: Vec<u8>,
    width: usize,
}

impl Plane {
    pub fn new(width: usize, height: usize) -> Plane {
        Plane { samples: vec![0; width * height], width }
    }

    #[inline(always)]
    pub fn put(&mut self, left: usize, top: usize, block: &[u8; 64]) {
        for (row, samples) in block.as_chunks::<8>().0.iter().enumerate() {
            self.samples[(top + row) * self.width + left..][..8].copy_from_slice(samples);
        }
    }

    #[inline(always)]
    pub fn row(&self, row: usize) -> &[u8] {
        &self.samples[row * self.width..][..self.width]
    }
}

/// Stretches a chroma plane to the image's size. Each sample is 3/4 of the nearest stored one and 1/4 of the next.
struct Stretched<'a> {
    plane: &'a Plane,
    /// How many pixels share a stored sample, across and down.
    factors: [usize; 2],
    stored_rows: usize,
    /// The two nearest rows blended, with the first and last sample repeated.
    blended: Vec<u16>,
    pairs: Vec<[u8; 2]>,
}

impl Stretched<'_> {
    #[inline(always)]
    fn row(&mut self, row: usize) -> &[u8] {
        let (near, far, [left_bias, right_bias]) = match self.factors {
            [1, _] => return self.plane.row(row),
            [_, 1] => (row, row, [4, 8]),
            _ if row.is_multiple_of(2) => (row / 2, (row / 2).saturating_sub(1), [8, 7]),
            _ => (row / 2, (row / 2 + 1).min(self.stored_rows - 1), [8, 7]),
        };
        let (blended, count) = (&mut self.blended[..], self.pairs.len());
        for ((sum, &near), &far) in blended[1..=count].iter_mut().zip(self.plane.row(near)).zip(self.plane.row(far)) {
            *sum = 3 * u16::from(near) + u16::from(far);
        }
        (blended[0], blended[count + 1]) = (blended[1], blended[count]);
        for (((pair, left), own), right) in self.pairs.iter_mut().zip(&*blended).zip(&blended[1..]).zip(&blended[2..]) {
            *pair = [((3 * own + left + left_bias) >> 4) as u8, ((3 * own + right + right_bias) >> 4) as u8];
        }
        self.pairs.as_flattened()
    }
}

pub fn to_rgb([luma, blue, red]: [&Plane; 3], factors: [usize; 2], height: usize, width: usize) -> Dense {
    let (stored_rows, stored_width) = (height.div_ceil(factors[1]), width.div_ceil(2));
    let [mut blue, mut red] = [blue, red].map(|plane| Stretched {
        plane,
        factors,
        stored_rows,
        blended: vec![0; stored_width + 2],
        pairs: vec![[0; 2]; stored_width],
    });
    let mut pixels = vec![0u8; height * width * 3];
    let routines = simd::detect();
    widest(
        #[inline(always)]
        || {
            for (row, out) in pixels.chunks_exact_mut(width * 3).enumerate() {
                routines.ycbcr_to_rgb_row(luma.row(row), blue.row(row), red.row(row), out, width);
            }
        },
    );
    Dense::new(&[height, width, 3], pixels)
}
