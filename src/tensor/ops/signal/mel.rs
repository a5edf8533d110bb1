//! Mel filters, and the spectrograms made with them.

use std::f64::consts::TAU;

use wide::f32x8;

use super::Framing;
use super::fourier::Analyser;
use crate::tensor::ops::image::blur::mirrored;
use crate::tensor::ops::simd::widest;

/// A filter spans only a few bins, so it is applied to this many frames at once.
const LANES: usize = 8;

#[derive(Clone, Copy, PartialEq)]
pub enum MelScale {
    /// HTK's scale, with filters that are triangles on it.
    TensorFlow,
    /// HTK's scale, with triangles in hertz, as in torchaudio.
    Htk,
    /// Linear below 1 kHz, with triangles of equal area, as in librosa and Whisper.
    Slaney,
}

impl MelScale {
    fn mel(self, hertz: f64) -> f64 {
        match self {
            MelScale::Slaney if hertz < 1000.0 => hertz * 3.0 / 200.0,
            MelScale::Slaney => 15.0 + 27.0 * (hertz / 1000.0).log(6.4),
            _ => 1127.0 * (hertz / 700.0).ln_1p(),
        }
    }

    fn hertz(self, mel: f64) -> f64 {
        match self {
            MelScale::Slaney if mel < 15.0 => mel * 200.0 / 3.0,
            MelScale::Slaney => 1000.0 * 6.4f64.powf((mel - 15.0) / 27.0),
            _ => 700.0 * (mel / 1127.0).exp_m1(),
        }
    }

    /// For each of `mels` filters between the `edges`, its weight for each of `bins` from 0 to half the `rate`.
    pub fn filters(self, mels: usize, bins: usize, rate: f64, edges: [f64; 2]) -> impl Iterator<Item = Vec<f64>> {
        let [low, high] = edges.map(|edge| self.mel(edge));
        let place = move |hertz: f64| if self == MelScale::TensorFlow { self.mel(hertz) } else { hertz };
        let places: Vec<_> = (0..bins).map(|bin| place(bin as f64 * rate / 2.0 / (bins - 1).max(1) as f64)).collect();
        (0..mels).map(move |filter| {
            let [left, centre, right] = [0, 1, 2]
                .map(|corner| place(self.hertz(low + (high - low) * (filter + corner) as f64 / (mels + 1) as f64)));
            let height = if self == MelScale::Slaney { 2.0 / (right - left) } else { 1.0 };
            places
                .iter()
                .map(|at| height * f64::min((at - left) / (centre - left), (right - at) / (right - centre)).max(0.0))
                .collect()
        })
    }
}

#[derive(Clone, Copy, PartialEq)]
pub struct MelSettings {
    pub rate: usize,
    pub fft_length: usize,
    pub window_length: usize,
    pub step: usize,
    pub mels: usize,
    pub edges: [f64; 2],
    pub scale: MelScale,
}

/// Frames are centred on their times, with the signal mirrored at its ends.
pub struct MelSpectrogram {
    framing: Framing,
    window: Vec<f64>,
    /// Each filter's first bin, and its weights from there.
    filters: Vec<(usize, Vec<f32>)>,
}

impl MelSpectrogram {
    pub fn new(settings: MelSettings) -> MelSpectrogram {
        let MelSettings { fft_length, window_length, .. } = settings;
        let hann = (0..window_length).map(|at| 0.5 - 0.5 * (TAU * at as f64 / window_length as f64).cos());
        let trimmed = |weights: Vec<f64>| {
            let first = weights.iter().position(|&weight| weight > 0.0).unwrap_or(0);
            (
                first,
                weights[first..]
                    .iter()
                    .copied()
                    .take_while(|&weight| weight > 0.0)
                    .map(|weight| weight as f32)
                    .collect(),
            )
        };
        MelSpectrogram {
            framing: Framing { length: fft_length, step: settings.step, pads: false },
            window: std::iter::repeat_n(0.0, (fft_length - window_length) / 2).chain(hann).collect(),
            filters: settings
                .scale
                .filters(settings.mels, fft_length / 2 + 1, settings.rate as f64, settings.edges)
                .map(trimmed)
                .collect(),
        }
    }

    /// The power in each filter, frame by frame.
    pub fn of(&self, samples: &[f32]) -> Vec<f32> {
        if samples.is_empty() {
            return Vec::new();
        }
        let (reach, count) = ((self.framing.length / 2) as isize, samples.len() as isize);
        let mirror =
            |places: std::ops::Range<isize>| places.map(|at| samples[mirrored(at, samples.len())]).collect::<Vec<_>>();
        let padded = [&mirror(-reach..0), samples, &mirror(count..count + reach)].concat();
        let (mels, mut analyser) = (self.filters.len(), Analyser::new(self.framing.length));
        let (mut frames, mut powers) = (self.framing.frames(&padded), vec![[0f32; LANES]; self.framing.length / 2 + 1]);
        let mut out = vec![0f32; self.framing.count(padded.len()) * mels];
        widest(
            #[inline(always)]
            || {
                for rows in out.chunks_mut(LANES * mels) {
                    for (lane, frame) in (0..LANES).zip(&mut frames) {
                        if frame.iter().all(|&sample| sample == 0.0) {
                            powers.iter_mut().for_each(|power| power[lane] = 0.0);
                            continue;
                        }
                        let spectrum = analyser
                            .of(frame.iter().zip(&self.window).map(|(&sample, weight)| f64::from(sample) * weight));
                        powers.iter_mut().zip(spectrum).for_each(|(power, bin)| power[lane] = bin.norm_sqr() as f32);
                    }
                    self.filter(&powers, rows);
                }
            },
        );
        out
    }

    /// Fills a row for each lane of `powers`.
    #[inline(always)]
    fn filter(&self, powers: &[[f32; LANES]], rows: &mut [f32]) {
        for (mel, (first, weights)) in self.filters.iter().enumerate() {
            let mut sums = f32x8::ZERO;
            for (&weight, &power) in weights.iter().zip(&powers[*first..]) {
                sums += f32x8::from(power) * weight;
            }
            rows.chunks_exact_mut(self.filters.len()).zip(sums.to_array()).for_each(|(row, sum)| row[mel] = sum);
        }
    }
}
