//! Frames, windows and mel filters.

use crate::error::{Result, ensure};
use crate::interp::{Builtin, Call, Term, Value};
use crate::limits::check_tensor_bytes;
use crate::tensor::ops::defined::defined;
use crate::tensor::ops::signal::mel::MelScale;
use crate::tensor::ops::signal::{Framing, MOST_LENGTH, raised_cosine, split_floats};
use crate::tensor::{DType, Dense, DenseBuilder, Operand, resolve_axis};

pub const BUILTINS: &[Builtin] = &[
    Builtin {
        signature: "signal.frame(signal, frame_length, frame_step, pad_end=false, pad_value=0, axis=-1)",
        doc: "Overlapping frames, as two axes in place of `axis`.",
        example: "signal.frame(range(6), 3, 2)",
        run: frame,
    },
    Builtin {
        signature: "signal.overlap_and_add(signal, frame_step)",
        doc: "Adds up the frames in the last two axes, each `frame_step` after the one before.",
        example: "signal.overlap_and_add(ones([3, 4]), 2)",
        run: |call| {
            let frames = call.arg("signal")?;
            overlap_and_add(call, frames)
        },
    },
    Builtin {
        signature: "signal.hann_window(window_length, periodic=true, dtype=float32)",
        doc: "Hann's window.",
        example: "signal.hann_window(4)",
        run: |call| window(call, 0.5),
    },
    Builtin {
        signature: "signal.hamming_window(window_length, periodic=true, dtype=float32)",
        doc: "Hamming's window.",
        example: "signal.hamming_window(4)",
        run: |call| window(call, 0.54),
    },
    Builtin {
        signature: "signal.linear_to_mel_weight_matrix(num_mel_bins=20, num_spectrogram_bins=129, sample_rate=8000, lower_edge_hertz=125.0, upper_edge_hertz=3800.0, dtype=float32)",
        doc: "The matrix by which to multiply a spectrogram to have it on the mel scale.",
        example: "signal.linear_to_mel_weight_matrix(2, 5)",
        run: mel_matrix,
    },
];

pub fn length(call: &mut Call, name: &str) -> Result<usize> {
    let length = call.positive(name)?;
    ensure!(length <= MOST_LENGTH, "`{name}` can't be {length}"; "use at most {MOST_LENGTH}");
    Ok(length)
}

pub fn framing(call: &mut Call) -> Result<Framing> {
    Ok(Framing { length: length(call, "frame_length")?, step: length(call, "frame_step")?, pads: call.arg("pad_end")? })
}

fn in_float_dtype(call: &mut Call, values: Dense) -> Result<Value> {
    let dtype: DType = call.arg("dtype")?;
    ensure!(dtype.is_float(), "these weights can't be {dtype}"; "use a float dtype");
    Ok(Term::from(values.cast(dtype)).into())
}

fn window(call: &mut Call, level: f64) -> Result<Value> {
    let weights = raised_cosine(length(call, "window_length")?, call.arg("periodic")?, level);
    in_float_dtype(call, Dense::vector(weights))
}

fn mel_matrix(call: &mut Call) -> Result<Value> {
    let (mels, bins, rate): (_, _, f64) =
        (length(call, "num_mel_bins")?, length(call, "num_spectrogram_bins")?, call.arg("sample_rate")?);
    let [low, high]: [f64; 2] = [call.arg("lower_edge_hertz")?, call.arg("upper_edge_hertz")?];
    ensure!(0.0 <= low && low < high && high <= rate / 2.0, "a sound at {rate} Hz has no band from {low} to {high} Hz"; "stay within half of its rate");
    check_tensor_bytes("the matrix", 16.0 * mels as f64 * bins as f64)?;
    let filters: Vec<_> = MelScale::TensorFlow.filters(mels, bins, rate, [low, high]).collect();
    in_float_dtype(call, Dense::new(&[bins, mels], (0..bins * mels).map(|at| filters[at % mels][at / mels]).collect()))
}

fn frame(call: &mut Call) -> Result<Value> {
    let (framing, axis, signal): (_, i64, Term) = (framing(call)?, call.arg("axis")?, call.arg("signal")?);
    let rule = move |inputs: &[Operand]| {
        inputs[0].require("signal", "numbers", DType::is_number)?;
        inputs[1].require_scalar("pad_value")?;
        let dims = inputs[0].dense_dims()?;
        let at = resolve_axis(axis, dims.len())?;
        if axis == -1 {
            framing.check(&inputs[0])?;
        }
        let own = [dims[at].map(|samples| framing.count(samples)), Some(framing.length)];
        Ok([inputs[0].with_shape([&dims[..at], &own, &dims[at + 1..]].concat())])
    };
    let op = defined(rule, move |inputs| {
        let (outer, inner) = inputs[0].shape().split_at(resolve_axis(axis, inputs[0].rank())?);
        let (samples, width) = (inner[0], inner[1..].iter().product::<usize>());
        let shape = [outer, &[framing.count(samples), framing.length], &inner[1..]].concat();
        let mut out = DenseBuilder::with_capacity(inputs[0].dtype(), shape.iter().product());
        for signal in 0..if shape.contains(&0) { 0 } else { outer.iter().product() } {
            for start in (0..framing.count(samples)).map(|frame| frame * framing.step) {
                let (first, count) = (signal * samples + start, framing.length.min(samples - start));
                out.extend(inputs[0], first * width..(first + count) * width);
                out.repeat(inputs[1], (framing.length - count) * width);
            }
        }
        Ok([out.finish(&shape)])
    });
    signal.operand().require("signal", "numbers", DType::is_number)?;
    let pad = call.untyped("pad_value").and_then(|pad| call.convert(&pad, signal.dtype()))?;
    Ok(call.apply_multi(op, &[signal, pad])?.remove(0).into())
}

pub fn overlap_and_add(call: &mut Call, frames: Term) -> Result<Value> {
    let step = length(call, "frame_step")?;
    let total = move |frames: usize, length: usize| {
        frames.checked_sub(1).map_or(0, |earlier| earlier.saturating_mul(step).saturating_add(length))
    };
    let rule =
        move |inputs: &[Operand]| {
            let (outer, own) = split_floats(&inputs[0], "signal", 2)?;
            Ok([inputs[0]
                .with_shape([outer, &[own[0].zip(own[1]).map(|(frames, length)| total(frames, length))]].concat())])
        };
    let op = defined(rule, move |inputs| {
        let (values, (outer, own)) = (inputs[0].cast(DType::Float64), inputs[0].shape().split_at(inputs[0].rank() - 2));
        let shape = [outer, &[total(own[0], own[1])]].concat();
        let mut sums = vec![0f64; shape.iter().product()];
        for (at, frame) in values.values::<f64>().chunks_exact(own[1].max(1)).enumerate() {
            let start = at / own[0] * total(own[0], own[1]) + at % own[0] * step;
            sums[start..].iter_mut().zip(frame).for_each(|(sum, sample)| *sum += sample);
        }
        Ok([Dense::new(&shape, sums)])
    });
    Ok(call.apply_multi(op, &[frames])?.remove(0).into())
}
