//! Fourier transforms of real signals, in float64, on the `realfft` crate.

use std::cell::RefCell;
use std::f64::consts::PI;
use std::sync::Arc;

use realfft::num_complex::Complex64;
use realfft::{RealFftPlanner, RealToComplex};

thread_local! {
    static PLANNER: RefCell<RealFftPlanner<f64>> = RefCell::new(RealFftPlanner::new());
}

/// Takes frame after frame to its spectrum, with no allocation.
pub struct Analyser {
    plan: Arc<dyn RealToComplex<f64>>,
    samples: Vec<f64>,
    spectrum: Vec<Complex64>,
    scratch: Vec<Complex64>,
}

impl Analyser {
    pub fn new(length: usize) -> Analyser {
        let plan = PLANNER.with_borrow_mut(|planner| planner.plan_fft_forward(length));
        Analyser {
            samples: plan.make_input_vec(),
            spectrum: plan.make_output_vec(),
            scratch: plan.make_scratch_vec(),
            plan,
        }
    }

    /// The frame is cut, or filled up with zeros, to the transform's length.
    #[inline(always)]
    pub fn of(&mut self, frame: impl Iterator<Item = f64>) -> &[Complex64] {
        self.samples.fill(0.0);
        self.samples.iter_mut().zip(frame).for_each(|(slot, sample)| *slot = sample);
        self.plan
            .process_with_scratch(&mut self.samples, &mut self.spectrum, &mut self.scratch)
            .expect("the plan's own buffers");
        &self.spectrum
    }
}

/// The signal of `length` samples with this spectrum, which is cut or filled up likewise.
pub fn synthesised(real: &[f64], imaginary: &[f64], length: usize) -> Vec<f64> {
    let plan = PLANNER.with_borrow_mut(|planner| planner.plan_fft_inverse(length));
    let (mut spectrum, mut samples) = (plan.make_input_vec(), plan.make_output_vec());
    for (bin, (slot, (&re, &im))) in spectrum.iter_mut().zip(real.iter().zip(imaginary)).enumerate() {
        *slot = Complex64::new(re, if bin == 0 || 2 * bin == length { 0.0 } else { im }) / length as f64;
    }
    plan.process(&mut spectrum, &mut samples).expect("a real signal's spectrum");
    samples
}

/// The transform of a complex signal, from those of its two parts.
pub fn complex(real: &[f64], imaginary: &[f64], is_inverse: bool) -> Vec<Complex64> {
    let (length, mut analyser) = (real.len(), Analyser::new(real.len()));
    let [real, imaginary] = [real, imaginary].map(|part| analyser.of(part.iter().copied()).to_vec());
    let bin = |half: &[Complex64], at: usize| half.get(at).copied().unwrap_or_else(|| half[length - at].conj());
    let forward = |at: usize| bin(&real, at) + Complex64::I * bin(&imaginary, at);
    (0..length)
        .map(|at| if is_inverse { forward((length - at) % length) / length as f64 } else { forward(at) })
        .collect()
}

/// The cosine transform of type 2, unscaled.
pub fn cosine(samples: &[f64], analyser_of_double: &mut Analyser) -> Vec<f64> {
    let turned = |(bin, value): (usize, &Complex64)| {
        2.0 * (value * Complex64::cis(-PI * bin as f64 / (2 * samples.len()) as f64)).re
    };
    analyser_of_double.of(samples.iter().copied()).iter().take(samples.len()).enumerate().map(turned).collect()
}

/// The window under which overlapping frames, each analysed under `window`, add up to their signal.
pub fn dual_window(window: &[f64], step: usize) -> Vec<f64> {
    let overlap = |at: usize| window[at % step..].iter().step_by(step).map(|weight| weight * weight).sum::<f64>();
    (0..window.len()).map(|at| if window[at] == 0.0 { 0.0 } else { window[at] / overlap(at) }).collect()
}
