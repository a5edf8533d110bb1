//! Noise, and SpecAugment's masks.

use std::ops::Range;

use super::mono;
use crate::error::{Result, ensure};
use crate::tensor::{Dense, Philox};

fn energy(samples: &[f32]) -> f64 {
    samples.iter().map(|&sample| f64::from(sample).powi(2)).sum()
}

/// As much of `noise` as `sound` has samples, for each of its channels. One of another length is looped from a random place.
pub fn fitted_noise(sound: &Dense, noise: &Dense, random: &mut Philox) -> Result<Vec<f32>> {
    if noise.shape() == sound.shape() {
        return Ok(noise.values().to_vec());
    }
    let (noise, length) = (mono(noise), sound.shape()[0]);
    ensure!(noise.size() > 0, "the noise has no samples"; "filter out empty sounds");
    let start = random.below(noise.size().checked_sub(length).map_or(noise.size(), |spare| spare + 1) as u64) as usize;
    let looped = noise.values::<f32>().iter().cycle().skip(start).take(length);
    Ok(looped.flat_map(|&sample| std::iter::repeat_n(sample, sound.row_size())).collect())
}

/// The sound is `decibels` above the noise. Silence adds nothing.
pub fn with_noise(sound: &Dense, mut noise: Vec<f32>, decibels: f64) -> Dense {
    let ratio = energy(sound.values()) / energy(&noise);
    let scale = if ratio.is_finite() { (ratio.sqrt() * 10f64.powf(-decibels / 20.0)) as f32 } else { 0.0 };
    noise.iter_mut().zip(sound.values::<f32>()).for_each(|(noise, sample)| *noise = sample + scale * *noise);
    Dense::new(sound.shape(), noise)
}

#[derive(Clone, Copy)]
pub struct Bands {
    pub count: usize,
    pub most_width: usize,
    /// Of the axis, for one band.
    pub most_share: f64,
}

impl Bands {
    fn draw(self, length: usize, random: &mut Philox) -> Vec<Range<usize>> {
        let most = self.most_width.min((self.most_share * length as f64) as usize);
        let band = |_| {
            let width = random.below(most as u64 + 1) as usize;
            let start = random.below((length - width) as u64 + 1) as usize;
            start..start + width
        };
        (0..self.count).map(band).collect()
    }
}

/// A float32 matrix with `bands` of its rows and of its columns set to `value`, or else to its mean.
pub fn masked(features: &Dense, bands: [Bands; 2], value: Option<f64>, random: &mut Philox) -> Dense {
    let (mut values, width) = (features.values::<f32>().to_vec(), features.shape()[1]);
    let value =
        value.unwrap_or_else(|| values.iter().map(|&own| f64::from(own)).sum::<f64>() / values.len() as f64) as f32;
    for rows in bands[0].draw(features.shape()[0], random) {
        values[rows.start * width..rows.end * width].fill(value);
    }
    for columns in bands[1].draw(width, random) {
        values.chunks_exact_mut(width.max(1)).for_each(|row| row[columns.clone()].fill(value));
    }
    Dense::new(features.shape(), values)
}
