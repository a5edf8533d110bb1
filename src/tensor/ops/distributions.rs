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

    pub fn shuffle<T>(&mut self, items: &mut [T]) {
        (1..items.len()).rev().for_each(|last| items.swap(last, self.below(last as u64 + 1) as usize));
    }
}
