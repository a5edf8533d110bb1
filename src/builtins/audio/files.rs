//! Decoding and encoding sounds.

use super::clip::{check_clip, check_rate, number, rate_of};
use crate::error::{Result, bail, ensure};
use crate::formats::audio::{self, Stretch};
use crate::interp::{Builtin, Call, Term, Value};
use crate::limits::check_tensor_bytes;
use crate::tensor::ops::audio::mono;
use crate::tensor::ops::audio::resample::resampled;
use crate::tensor::ops::defined::defined;
use crate::tensor::{DType, Dense, Operand, TensorSpec};

pub const BUILTINS: &[Builtin] = &[
    Builtin {
        signature: "audio.decode(contents, sample_rate=none, channels=none, offset=0, duration=none, mixed_rates=false)",
        doc: "A sound file, such as WAV, FLAC, MP3, Opus or M4A, as `{audio, sample_rate}`, with float32 `[samples, \
            channels]`; `offset` and `duration` are seconds.",
        example: r#"audio.decode(io.read_file("data/sounds/rising/0.wav"), sample_rate=16000, duration=0.001)"#,
        run: |call| {
            let rate = call.arg::<Option<i64>>("sample_rate")?.map(check_rate).transpose()?;
            let duration =
                if call.has("duration") { number(call, "duration")? } else { Dense::scalar(f64::INFINITY).into() };
            let (stretch, channels) = ([number(call, "offset")?, duration], call.arg("channels")?);
            decode(call, Wanted { rate, channels, samples: None }, stretch)
        },
    },
    Builtin {
        signature: "audio.decode_wav(contents, desired_channels=-1, desired_samples=-1, mixed_rates=false)",
        doc: "`audio.decode` with TensorFlow's arguments, which cut the samples or fill them up with zeros.",
        example: r#"audio.decode_wav(io.read_file("data/sounds/rising/0.wav"), 1, 4)"#,
        run: |call| {
            let [channels, samples] = ["desired_channels", "desired_samples"]
                .map(|name| call.arg::<i64>(name).map(|own| own.try_into().ok()));
            decode(
                call,
                Wanted { rate: None, channels: channels?, samples: samples? },
                [0.0, f64::INFINITY].map(|own| Dense::scalar(own).into()),
            )
        },
    },
    Builtin {
        signature: "audio.encode_wav(audio, sample_rate)",
        doc: "Samples from -1 to 1 as the bytes of a 16-bit WAV file.",
        example: "audio.encode_wav(zeros([4, 1]), 8000)",
        run: |call| {
            let rule =
                |inputs: &[Operand]| check_clip(&inputs[0], &inputs[1]).map(|()| [TensorSpec::scalar(DType::Bytes)]);
            let op = defined(rule, |inputs| {
                let samples = inputs[0].clone().reshaped(&[inputs[0].shape()[0], inputs[0].row_size()]);
                Ok([Dense::string(&audio::encode_wav(&samples, rate_of(inputs[1]))?)])
            });
            call.run_one(op, &["audio", "sample_rate"])
        },
    },
];

#[derive(Clone, Copy)]
struct Wanted {
    rate: Option<usize>,
    channels: Option<usize>,
    samples: Option<usize>,
}

impl Wanted {
    fn of(self, contents: &[u8], offset: f64, duration: f64) -> Result<[Dense; 2]> {
        ensure!(offset >= 0.0 && duration >= 0.0, "there is no stretch of {duration} s from {offset} s"; "use times of 0 or more");
        let (mut sound, rate) =
            audio::decode(contents, Stretch { offset, duration: duration.is_finite().then_some(duration) })?;
        let [length, own] = [sound.shape()[0], sound.shape()[1]];
        sound = match self.channels.unwrap_or(own) {
            1 => mono(&sound).reshaped(&[length, 1]),
            channels if own == 1 || own == channels => sound.broadcast_to(&[length, channels]),
            channels => bail!("cannot make {channels} channels of {own}"; "ask for 1, or choose among them afterwards"),
        };
        sound = resampled(&sound, rate, self.rate.unwrap_or(rate))?;
        if let Some(samples) = self.samples {
            check_tensor_bytes("the sound", 4.0 * samples as f64 * sound.row_size() as f64)?;
            let values = sound.values::<f32>().iter().copied().chain(std::iter::repeat(0.0));
            sound = Dense::new(&[samples, sound.row_size()], values.take(samples * sound.row_size()).collect());
        }
        Ok([sound, Dense::scalar(self.rate.unwrap_or(rate) as i64)])
    }
}

fn decode(call: &mut Call, wanted: Wanted, [offset, duration]: [Term; 2]) -> Result<Value> {
    ensure!(wanted.channels.is_none_or(|channels| (1..=64).contains(&channels)), "a sound has 1 to 64 channels"; "use 1 for mono");
    let rule = move |inputs: &[Operand]| {
        inputs[0].require("contents", "a string", |dtype| dtype == DType::String)?;
        inputs[0].require_scalar("contents")?;
        Ok([TensorSpec::dense(DType::Float32, [wanted.samples, wanted.channels]), TensorSpec::scalar(DType::Int64)])
    };
    let op = defined(rule, move |inputs| wanted.of(inputs[0].bytes(), inputs[1].values()[0], inputs[2].values()[0]));
    let inputs = [call.arg("contents")?, offset, duration];
    let mut clip = call.apply_multi(op, &inputs)?;
    // An operation of its own, so that a script which reads only the rates is spared it.
    if call.is_in_stage() && wanted.rate.is_none() && !call.arg::<bool>("mixed_rates")? {
        let (session, site) = (call.session.clone(), call.site());
        let check = move |inputs: &[&Dense]| {
            session.sample_rates.require_one(site, rate_of(inputs[1])).map(|()| [inputs[0].clone()])
        };
        clip[0] = call.apply_multi(defined(|inputs| Ok([inputs[0].spec.clone()]), check), &clip)?.remove(0);
    }
    Value::record(["audio", "sample_rate"].into_iter().zip(clip.into_iter().map(Value::from)))
}
