//! A change of sample rate, by a sinc filter under a Kaiser window. It is what torchaudio's docs call `kaiser_best`.

use std::f64::consts::PI;

use wide::f32x8;

use crate::error::Result;
use crate::kept::Kept;
use crate::limits::check_tensor_bytes;
use crate::tensor::Dense;
use crate::tensor::ops::simd::widest;

const ZERO_CROSSINGS: f64 = 64.0;
/// The cut-off, as a share of the lower rate's highest frequency.
const ROLLOFF: f64 = 0.947_593_716_739_959_6;
const BETA: f64 = 14.769_656_459_379_492;
const LANES: usize = 16;

/// The modified Bessel function of order 0.
fn bessel(x: f64) -> f64 {
    let terms = (1..40).scan(1.0, |term, k| {
        *term *= x * x / f64::from(4 * k * k);
        Some(*term)
    });
    1.0 + terms.sum::<f64>()
}

/// For every `from` samples it gives `to`, each with a row of weights that begins `reach` samples before it.
struct Filter {
    from: usize,
    to: usize,
    reach: usize,
    weights: Vec<f32>,
}

impl Filter {
    fn new(from: usize, to: usize) -> Result<Filter> {
        let cutoff = ROLLOFF * from.min(to) as f64 / from as f64;
        let reach = (ZERO_CROSSINGS / cutoff).ceil() as usize;
        let (taps, peak) = ((2 * reach + 1).next_multiple_of(LANES), bessel(BETA));
        check_tensor_bytes("the filter between these rates", 4.0 * taps as f64 * to as f64)?;
        let weight = |phase: usize, tap: usize| match (tap as f64
            - reach as f64
            - (phase * from % to) as f64 / to as f64)
            * cutoff
        {
            0.0 => cutoff,
            time if time.abs() >= ZERO_CROSSINGS => 0.0,
            time => {
                cutoff * (PI * time).sin() / (PI * time) * bessel(BETA * (1.0 - (time / ZERO_CROSSINGS).powi(2)).sqrt())
                    / peak
            }
        };
        Ok(Filter { from, to, reach, weights: (0..to * taps).map(|at| weight(at / taps, at % taps) as f32).collect() })
    }

    #[inline(always)]
    fn apply<'a>(&self, padded: &[f32], out: impl Iterator<Item = &'a mut f32>) {
        let rows = self.weights.chunks_exact(self.weights.len() / self.to).cycle();
        for (at, (sample, weights)) in out.zip(rows).enumerate() {
            let mut sums = [f32x8::ZERO; 2];
            for (weights, samples) in
                weights.as_chunks::<LANES>().0.iter().zip(padded[at * self.from / self.to..].as_chunks::<LANES>().0)
            {
                for (sum, (weights, samples)) in
                    sums.iter_mut().zip(weights.as_chunks().0.iter().zip(samples.as_chunks().0))
                {
                    *sum += f32x8::from_array(*weights) * f32x8::from_array(*samples);
                }
            }
            *sample = (sums[0] + sums[1]).to_array().iter().sum();
        }
    }
}

pub fn resampled(sound: &Dense, from: usize, to: usize) -> Result<Dense> {
    static FILTERS: Kept<[usize; 2], Filter> = Kept::new();
    if from == to {
        return Ok(sound.clone());
    }
    let (mut divisor, mut rest) = (from, to);
    while rest > 0 {
        (divisor, rest) = (rest, divisor % rest);
    }
    let (channels, length) = (sound.row_size(), (sound.shape()[0] * to).div_ceil(from));
    check_tensor_bytes("the resampled sound", 4.0 * length as f64 * channels as f64)?;
    let filter = FILTERS.get([from / divisor, to / divisor], || Filter::new(from / divisor, to / divisor))?;
    let mut out = vec![0f32; length * channels];
    for channel in 0..channels {
        let mut padded = vec![0f32; filter.reach];
        padded.extend(sound.values::<f32>().iter().skip(channel).step_by(channels));
        padded.resize(padded.len() + filter.reach + 2 * LANES, 0.0);
        widest(
            #[inline(always)]
            || filter.apply(&padded, out.iter_mut().skip(channel).step_by(channels)),
        );
    }
    Ok(Dense::new(&[&[length], &sound.shape()[1..]].concat(), out))
}
