//! Single draws. What each takes from its generator is part of what a seed means.

use std::f64::consts::TAU;

use crate::tensor::Philox;

impl Philox {
    pub fn between(&mut self, [least, most]: [f64; 2]) -> f64 {
        least + self.unit_f64() * (most - least)
    }

    /// With mean 0 and deviation 1.
    pub fn normal(&mut self) -> f64 {
        (-2.0 * (1.0 - self.unit_f64()).ln()).sqrt() * (TAU * self.unit_f64()).cos()
    }

    /// The logarithm of a gamma variate, by Marsaglia and Tsang's method. `shape` must be positive and finite.
    pub fn log_gamma(&mut self, shape: f64) -> f64 {
        if shape < 1.0 {
            return self.log_gamma(shape + 1.0) + (1.0 - self.unit_f64()).ln() / shape;
        }
        let mode = shape - 1.0 / 3.0;
        loop {
            let normal = self.normal();
            let cube = (1.0 + normal / (9.0 * mode).sqrt()).powi(3);
            if cube > 0.0 && self.unit_f64().ln() < normal * normal / 2.0 + mode * (1.0 - cube + cube.ln()) {
                return (mode * cube).ln();
            }
        }
    }

    /// From the beta distribution with `shape` for both its parameters.
    pub fn symmetric_beta(&mut self, shape: f64) -> f64 {
        1.0 / (1.0 + (self.log_gamma(shape) - self.log_gamma(shape)).exp())
    }

    /// Within two deviations of the mean.
    pub fn truncated_normal(&mut self) -> f64 {
        std::iter::repeat_with(|| self.normal()).find(|draw| draw.abs() <= 2.0).unwrap_or_default()
    }

    /// The arrivals at unit rate before `time`, which must be finite. Most are passed at one stride, by a gamma variate.
    pub fn poisson(&mut self, mut time: f64) -> f64 {
        let mut count = 0.0;
        while time > 16.0 {
            let stride = (time * 0.875).floor();
            let arrival = self.log_gamma(stride).exp();
            if arrival > time {
                return count + self.binomial(stride - 1.0, time / arrival);
            }
            (count, time) = (count + stride, time - arrival);
        }
        loop {
            time += (1.0 - self.unit_f64()).ln();
            if time <= 0.0 {
                return count;
            }
            count += 1.0;
        }
    }

    /// How many of so many uniform draws are below `chance`. Their median is drawn first, which settles half of them.
    fn binomial(&mut self, draws: f64, chance: f64) -> f64 {
        if draws < 1.0 {
            return 0.0;
        }
        let rank = (draws / 2.0).ceil();
        match 1.0 / (1.0 + (self.log_gamma(draws + 1.0 - rank) - self.log_gamma(rank)).exp()) {
            median if median < chance => rank + self.binomial(draws - rank, (chance - median) / (1.0 - median)),
            median => self.binomial(rank - 1.0, chance / median),
        }
    }

    pub fn shuffle<T>(&mut self, items: &mut [T]) {
        (1..items.len()).rev().for_each(|last| items.swap(last, self.below(last as u64 + 1) as usize));
    }
}
