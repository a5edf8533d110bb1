//! Changes to a clip, which keep its other fields, and to its features.

use super::clip::{changed, check_clip, check_rate, number, parts, rate_of};
use crate::error::{Result, ensure};
use crate::interp::{Builtin, Call, Term, Value};
use crate::tensor::ops::audio::augment::{Bands, fitted_noise, masked, with_noise};
use crate::tensor::ops::audio::resample::resampled;
use crate::tensor::ops::defined::defined;
use crate::tensor::ops::random::generator;
use crate::tensor::ops::simd;
use crate::tensor::{DType, Dense, Operand, TensorSpec};

pub const BUILTINS: &[Builtin] = &[
    Builtin {
        signature: "audio.duration(clip)",
        doc: "Its length in seconds.",
        example: r#"audio.duration(audio.decode(io.read_file("data/sounds/rising/0.wav")))"#,
        run: |call| {
            let rule =
                |inputs: &[Operand]| check_clip(&inputs[0], &inputs[1]).map(|()| [TensorSpec::scalar(DType::Float32)]);
            let op =
                defined(rule, |inputs| Ok([Dense::scalar(inputs[0].shape()[0] as f64 / rate_of(inputs[1]) as f64)]));
            let inputs = parts(call, "clip")?;
            Ok(call.apply_multi(op, &inputs)?.remove(0).into())
        },
    },
    Builtin {
        signature: "audio.resample(clip, sample_rate)",
        doc: "The same sound at another rate, through a filter that removes what that rate cannot hold.",
        example: r#"audio.resample(audio.decode(io.read_file("data/sounds/rising/0.wav")), 16000) |> audio.duration"#,
        run: |call| {
            let rate = check_rate(call.arg("sample_rate")?)?;
            if call.is_in_stage() {
                call.session.sample_rates.note_resampling(call.site());
            }
            let audio = change(call, vec![], false, move |inputs| resampled(inputs[0], rate_of(inputs[1]), rate))?;
            changed(call, audio, Some(rate))
        },
    },
    Builtin {
        signature: "audio.change_speed(clip, factor)",
        doc: "Plays it `factor` times as fast, which raises its pitch too; the factor is rounded to hundredths.",
        example: r#"audio.change_speed(audio.decode(io.read_file("data/sounds/rising/0.wav")), 1.1) |> audio.duration"#,
        run: |call| {
            let factor = number(call, "factor")?;
            let audio = change(call, vec![factor], false, |inputs| {
                let factor: f64 = inputs[2].values()[0];
                ensure!((0.1..=10.0).contains(&factor), "`factor` can't be {factor}"; "use 0.1 to 10");
                resampled(inputs[0], (100.0 * factor).round() as usize, 100)
            })?;
            changed(call, audio, None)
        },
    },
    Builtin {
        signature: "audio.gain(clip, decibels)",
        doc: "Louder by so much, with no clipping.",
        example: r#"audio.gain(audio.decode(io.read_file("data/sounds/rising/0.wav")), -6).audio[:3]"#,
        run: |call| {
            let decibels = number(call, "decibels")?;
            let audio = change(call, vec![decibels], true, |inputs| {
                let factor = 10f64.powf(inputs[2].values::<f64>()[0] / 20.0) as f32;
                Ok(Dense::new(inputs[0].shape(), simd::map(inputs[0], |sample: f32| sample * factor)))
            })?;
            changed(call, audio, None)
        },
    },
];

pub const RANDOM: &[Builtin] = &[
    Builtin {
        signature: "audio.add_noise(clip, snr, noise=none, seed=none)",
        doc: "Adds the clip `noise`, or else white noise, at `snr` decibels below the sound.",
        example: r#"audio.add_noise(audio.decode(io.read_file("data/sounds/rising/0.wav")), 10).audio[:3]"#,
        run: add_noise,
    },
    Builtin {
        signature: "audio.spec_augment(features, freq_masks=2, freq_width=27, time_masks=2, time_width=100, time_share=0.2, time_axis=0, value=none, seed=none)",
        doc: "SpecAugment: sets random bands of frequency and of time, each up to its width, to `value` or else the mean.",
        example: "audio.spec_augment(ones([6, 4]), freq_width=1, value=0)",
        run: spec_augment,
    },
];

/// New samples for the argument `clip`. The kernel gets its samples, its rate and the `others`.
fn change(
    call: &mut Call,
    others: Vec<Term>,
    keeps_length: bool,
    kernel: impl Fn(&[&Dense]) -> Result<Dense> + Send + Sync + 'static,
) -> Result<Term> {
    let rule = move |inputs: &[Operand]| {
        check_clip(&inputs[0], &inputs[1])?;
        let dims = inputs[0].dense_dims()?;
        Ok([inputs[0].with_shape([&[dims[0].filter(|_| keeps_length)], &dims[1..]].concat())])
    };
    let inputs: Vec<_> = parts(call, "clip")?.into_iter().chain(others).collect();
    Ok(call.apply_multi(defined(rule, move |inputs| Ok([kernel(inputs)?])), &inputs)?.remove(0))
}

fn add_noise(call: &mut Call) -> Result<Value> {
    let seed = call.arg("seed")?;
    let mut others = vec![number(call, "snr")?, call.draw_key(seed)];
    if call.has("noise") {
        others.extend(parts(call, "noise")?);
        check_clip(&others[2].operand(), &others[3].operand()).map_err(|error| call.blame("noise", error))?;
    }
    let audio = change(call, others, true, |inputs| {
        let mut random = generator(inputs[3]);
        let noise = match inputs[4..] {
            [noise, rate] => {
                check_clip(&Operand::of(&noise.clone().into()), &Operand::of(&rate.clone().into()))?;
                fitted_noise(inputs[0], &resampled(noise, rate_of(rate), rate_of(inputs[1]))?, &mut random)?
            }
            _ => (0..inputs[0].size()).map(|_| random.normal() as f32).collect(),
        };
        Ok(with_noise(inputs[0], noise, inputs[2].values()[0]))
    })?;
    changed(call, audio, None)
}

fn spec_augment(call: &mut Call) -> Result<Value> {
    let mut bands = [
        Bands {
            count: call.arg("time_masks")?,
            most_width: call.arg("time_width")?,
            most_share: call.share("time_share")?,
        },
        Bands { count: call.arg("freq_masks")?, most_width: call.arg("freq_width")?, most_share: 1.0 },
    ];
    ensure!(bands.iter().all(|bands| bands.count <= 1000), "these are too many masks"; "use at most 1000 of each kind");
    bands.rotate_left(crate::tensor::resolve_axis(call.arg("time_axis")?, 2)?);
    let (value, seed) = (call.arg("value")?, call.arg("seed")?);
    let rule = |inputs: &[Operand]| {
        inputs[1].require("features", "floats", DType::is_float)?;
        inputs[1].require_rank("features", 2..=2, "one sound's frames and bins").map(|_| [inputs[1].spec.clone()])
    };
    let op = defined(rule, move |inputs| {
        Ok([masked(&inputs[1].cast(DType::Float32), bands, value, &mut generator(inputs[0]))])
    });
    let inputs = [call.draw_key(seed), call.arg("features")?];
    Ok(call.apply_multi(op, &inputs)?.remove(0).into())
}
