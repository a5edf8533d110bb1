//! Frames, windows and spectra along the last axis. Complex values are a pair of real tensors.

pub mod fourier;
pub mod mel;

use std::f64::consts::TAU;

use crate::error::{Result, ensure};
use crate::tensor::{DType, Dim, Operand};

/// The longest frame or transform.
pub const MOST_LENGTH: usize = 1 << 24;

/// `level - (1 - level) cos`, which for Hann's window is a half. As in TensorFlow, an odd one is never periodic.
pub fn raised_cosine(length: usize, is_periodic: bool, level: f64) -> Vec<f64> {
    let period = (length + usize::from(is_periodic && length.is_multiple_of(2))) as f64 - 1.0;
    (0..length)
        .map(|at| if length == 1 { 1.0 } else { level - (1.0 - level) * (TAU * at as f64 / period).cos() })
        .collect()
}

#[derive(Clone, Copy)]
pub struct Framing {
    pub length: usize,
    pub step: usize,
    /// Whether frames go on, filled up, until one would start past the end.
    pub pads: bool,
}

impl Framing {
    pub fn count(self, samples: usize) -> usize {
        if self.pads { samples } else { (samples + 1).saturating_sub(self.length) }.div_ceil(self.step)
    }

    /// The last ones may be short.
    pub fn frames<T>(self, samples: &[T]) -> impl Iterator<Item = &[T]> {
        (0..self.count(samples.len()))
            .map(move |frame| &samples[frame * self.step..samples.len().min(frame * self.step + self.length)])
    }

    /// Refuses a last axis that looks like a sound's channels, which would give no frames.
    pub fn check(self, signals: &Operand) -> Result<()> {
        let dims = signals.dense_dims()?;
        let is_channels = matches!(*dims, [.., samples, Some(channels @ ..=8)] if channels < self.length && samples.is_none_or(|own| own >= self.length));
        ensure!(!is_channels, "time is the last axis, and in {} that looks like channels", signals.spec; "take one with `x[:, 0]`, or `transpose` it");
        Ok(())
    }
}

/// The axes before the last `axes`, and those, of a float tensor.
pub fn split_floats<'a>(input: &'a Operand, name: &str, axes: usize) -> Result<(&'a [Dim], &'a [Dim])> {
    input.require(name, "floats", DType::is_float)?;
    let dims = input.require_rank(name, axes..=usize::MAX, ["a vector or more", "a matrix or more"][axes - 1])?;
    Ok(dims.split_at(dims.len() - axes))
}
