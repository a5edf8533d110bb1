//! What speech models take in place of samples.

use std::sync::Arc;

use super::clip::{check_clip, parts, rate_of};
use crate::error::{Result, ensure};
use crate::interp::{Builtin, Call, Value};
use crate::kept::Kept;
use crate::limits::check_tensor_bytes;
use crate::tensor::ops::audio::mono;
use crate::tensor::ops::audio::resample::resampled;
use crate::tensor::ops::defined::defined;
use crate::tensor::ops::signal::mel::{MelScale, MelSettings, MelSpectrogram};
use crate::tensor::ops::unary::Unary;
use crate::tensor::{DType, Dense, MultiOp, Operand, TensorSpec};

const MOST_MELS: usize = 1024;

pub const BUILTINS: &[Builtin] = &[
    Builtin {
        signature: r#"audio.log_mel(clip, n_mels=80, n_fft=400, hop_length=160, win_length=none, f_min=0, f_max=none, mel_scale="htk", epsilon=1e-6)"#,
        doc: "The logarithm of `epsilon` plus torchaudio's mel spectrogram, as `[frames, n_mels]`, of the mean of the channels.",
        example: r#"shape(audio.log_mel(audio.decode(io.read_file("data/sounds/rising/0.wav")), 40))"#,
        run: log_mel,
    },
    Builtin {
        signature: "audio.whisper_features(clip, n_mels=80, truncate=false)",
        doc: "Whisper's input, `[n_mels, 3000]`, of a sound of any rate that lasts up to 30 seconds.",
        example: r#"shape(audio.whisper_features(audio.decode(io.read_file("data/sounds/rising/0.wav"))))"#,
        run: whisper_features,
    },
];

fn spectrogram(settings: MelSettings) -> Result<Arc<MelSpectrogram>> {
    static KEPT: Kept<MelSettings, MelSpectrogram> = Kept::new();
    KEPT.get(settings, || Ok(MelSpectrogram::new(settings)))
}

fn logarithms(powers: &Dense) -> Result<Dense> {
    Ok(Unary::Log.apply(&[powers.clone().into()])?[0].flat_values().clone())
}

fn mels(call: &mut Call) -> Result<usize> {
    let mels = call.positive("n_mels")?;
    ensure!(mels <= MOST_MELS, "`n_mels` can't be {mels}"; "use at most {MOST_MELS}");
    Ok(mels)
}

fn log_mel(call: &mut Call) -> Result<Value> {
    let (mels, fft_length, step) = (mels(call)?, call.positive("n_fft")?, call.positive("hop_length")?);
    let window_length = if call.has("win_length") { call.positive("win_length")? } else { fft_length };
    ensure!(window_length <= fft_length && fft_length <= 65_536, "`n_fft` can't be {fft_length}"; "use from `win_length` up to 65536");
    let (low, high): (f64, Option<f64>) = (call.arg("f_min")?, call.arg("f_max")?);
    let scale = call.choice("mel_scale", &[("htk", MelScale::Htk), ("slaney", MelScale::Slaney)])?;
    let epsilon = call.arg::<f64>("epsilon")? as f32;
    let rule = move |inputs: &[Operand]| {
        check_clip(&inputs[0], &inputs[1]).map(|()| [TensorSpec::dense(DType::Float32, [None, Some(mels)])])
    };
    let op = defined(rule, move |inputs| {
        let rate = rate_of(inputs[1]);
        let edges = [low, high.unwrap_or(rate as f64 / 2.0)];
        ensure!(0.0 <= low && low < edges[1] && edges[1] <= rate as f64 / 2.0, "a sound at {rate} Hz has no band from {low} to {} Hz", edges[1]; "stay within half of its rate");
        check_tensor_bytes("the spectrogram", 4.0 * (inputs[0].shape()[0] / step * mels) as f64)?;
        let mut powers = spectrogram(MelSettings { rate, fft_length, window_length, step, mels, edges, scale })?
            .of(mono(inputs[0]).values());
        powers.iter_mut().for_each(|power| *power += epsilon);
        Ok([logarithms(&Dense::new(&[powers.len() / mels, mels], powers))?])
    });
    let inputs = parts(call, "clip")?;
    Ok(call.apply_multi(op, &inputs)?.remove(0).into())
}

fn whisper_features(call: &mut Call) -> Result<Value> {
    const RATE: usize = 16_000;
    const STEP: usize = 160;
    const FRAMES: usize = 3000;
    let (mels, truncates): (_, bool) = (mels(call)?, call.arg("truncate")?);
    if call.is_in_stage() {
        call.session.sample_rates.note_resampling(call.site());
    }
    let settings = MelSettings {
        rate: RATE,
        fft_length: 400,
        window_length: 400,
        step: STEP,
        mels,
        edges: [0.0, 8000.0],
        scale: MelScale::Slaney,
    };
    let rule = move |inputs: &[Operand]| {
        check_clip(&inputs[0], &inputs[1]).map(|()| [TensorSpec::dense(DType::Float32, [Some(mels), Some(FRAMES)])])
    };
    let op = defined(rule, move |inputs| {
        let mut samples = resampled(&mono(inputs[0]), rate_of(inputs[1]), RATE)?.values::<f32>().to_vec();
        ensure!(
            truncates || samples.len() <= FRAMES * STEP, "this sound lasts {:.2} s, and Whisper hears only 30", samples.len() as f64 / RATE as f64;
            "filter by `audio.duration`, since its transcript would say more than is heard; or pass `truncate=true`"
        );
        samples.resize(FRAMES * STEP, 0.0);
        let mut powers = spectrogram(settings)?.of(&samples);
        powers.iter_mut().for_each(|power| *power = power.max(1e-10));
        let levels = logarithms(&Dense::vector(powers).slice(0..FRAMES * mels))?;
        let levels: Vec<_> = levels.values::<f32>().iter().map(|level| level * std::f32::consts::LOG10_E).collect();
        let floor = levels.iter().copied().fold(f32::MIN, f32::max) - 8.0;
        let mut features = Vec::with_capacity(levels.len());
        (0..mels).for_each(|mel| {
            features.extend(levels[mel..].iter().step_by(mels).map(|level| (level.max(floor) + 4.0) / 4.0))
        });
        Ok([Dense::new(&[mels, FRAMES], features)])
    });
    let inputs = parts(call, "clip")?;
    Ok(call.apply_multi(op, &inputs)?.remove(0).into())
}
