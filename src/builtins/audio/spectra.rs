//! Fourier and cosine transforms. There is no complex dtype: a complex tensor is a record of `real` and `imag`.

use realfft::num_complex::Complex64;

use super::frames::{framing, length, overlap_and_add};
use crate::error::{Result, bail, ensure};
use crate::interp::{Builtin, Call, FromValue, Term, Value};
use crate::tensor::ops::defined::defined;
use crate::tensor::ops::signal::fourier::{self, Analyser};
use crate::tensor::ops::signal::{raised_cosine, split_floats};
use crate::tensor::{DType, Dense, Dim, Operand, TensorSpec};

const PARTS: [&str; 2] = ["real", "imag"];

pub const BUILTINS: &[Builtin] = &[
    Builtin {
        signature: "signal.rfft(input_tensor, fft_length=none)",
        doc: "The spectrum of real signals along the last axis, as `{real, imag}`; `abs` gives its magnitude.",
        example: "signal.rfft([1.0, 0.0, -1.0, 0.0])",
        run: rfft,
    },
    Builtin {
        signature: "signal.irfft(input_tensor, fft_length=none)",
        doc: "The reverse of `signal.rfft`.",
        example: "signal.irfft(signal.rfft([1.0, 0.0, -1.0, 0.0]))",
        run: |call| {
            let length = optional_length(call)?;
            Ok(irfft(call, "input_tensor", length, None)?.into())
        },
    },
    Builtin {
        signature: "signal.fft(input)",
        doc: "The spectrum of real or complex signals along the last axis.",
        example: "signal.fft([1.0, 2.0])",
        run: |call| fft(call, false),
    },
    Builtin {
        signature: "signal.ifft(input)",
        doc: "The reverse of `signal.fft`.",
        example: "signal.ifft(signal.fft([1.0, 2.0]))",
        run: |call| fft(call, true),
    },
    Builtin {
        signature: r#"signal.stft(signals, frame_length, frame_step, fft_length=none, window_fn="hann", pad_end=false)"#,
        doc: r#"The spectrum of each frame, as `[..., frames, bins]`; the window is "hann", "hamming", `none`, a vector or a function of its length."#,
        example: "abs(signal.stft(ones([8]), 4, 2))",
        run: stft,
    },
    Builtin {
        signature: r#"signal.inverse_stft(stfts, frame_length, frame_step, fft_length=none, window_fn="hann")"#,
        doc: "The signal that `signal.stft` analysed with these arguments, but for the ends, where fewer frames overlap.",
        example: "signal.inverse_stft(signal.stft(ones([8]), 4, 2), 4, 2)",
        run: |call| {
            let (frame_length, step) = (length(call, "frame_length")?, length(call, "frame_step")?);
            let window = fourier::dual_window(&window(call, frame_length)?, step);
            let fft_length = optional_length(call)?.unwrap_or(frame_length.next_power_of_two());
            let frames = irfft(call, "stfts", Some(fft_length), Some(window))?;
            overlap_and_add(call, frames)
        },
    },
    Builtin {
        signature: "signal.dct(input, norm=none)",
        doc: r#"The cosine transform of type 2 along the last axis; `norm` may be "ortho"."#,
        example: "signal.dct([1.0, 2.0, 3.0])",
        run: |call| match call.has("norm").then(|| call.choice("norm", &[("ortho", ())])).transpose()? {
            Some(()) => dct(call, "input", |bin, count| (if bin == 0 { 4.0 } else { 2.0 } * count).sqrt().recip()),
            None => dct(call, "input", |_, _| 1.0),
        },
    },
    Builtin {
        signature: "signal.mfccs_from_log_mel_spectrograms(log_mel_spectrograms)",
        doc: "The cepstral coefficients of each frame; take the first few.",
        example: "signal.mfccs_from_log_mel_spectrograms([[1.0, 2.0, 3.0]])",
        run: |call| dct(call, "log_mel_spectrograms", |_, count| (2.0 * count).sqrt().recip()),
    },
    Builtin {
        signature: "angle(input)",
        doc: "The phase of each complex number.",
        example: "angle({real: 0.0, imag: 1.0})",
        run: |call| of_complex(call, "input", |number| number.arg()),
    },
];

/// The parts of the argument `name`. A real tensor has only the first.
fn parts(call: &mut Call, name: &str) -> Result<Vec<Term>> {
    let Value::Record(record) = call.value(name) else { return Ok(vec![call.arg(name)?]) };
    let parts: Result<_> = PARTS.iter().map(|part| Term::from_value(record.field(part)?, call)).collect();
    parts.map_err(|error| call.blame(name, error))
}

fn check_parts(parts: &[Operand]) -> Result<()> {
    parts.iter().try_for_each(|part| part.require("a complex number's part", "floats", DType::is_float))?;
    let last = &parts[parts.len() - 1];
    ensure!(parts[0].shape.agrees_with(&last.shape), "`real` is {}, and `imag` {}", parts[0].spec, last.spec; "give both one shape");
    Ok(())
}

/// The real and the imaginary parts, in float64.
fn widened(parts: &[&Dense]) -> [Dense; 2] {
    [
        parts[0].cast(DType::Float64),
        parts.get(1).map_or_else(|| Dense::zeros(DType::Float64, parts[0].shape()), |part| part.cast(DType::Float64)),
    ]
}

/// The vectors along the last axis of float64 `values`, which the rule has found not to be empty.
fn rows(values: &Dense) -> impl Iterator<Item = &[f64]> {
    values.values().chunks_exact(last_size(values))
}

fn last_size(values: &Dense) -> usize {
    values.shape()[values.rank() - 1]
}

fn with_last(values: &Dense, last: &[usize]) -> Vec<usize> {
    [&values.shape()[..values.rank() - 1], last].concat()
}

/// The spec of `inputs[0]` with the size of its last axis changed.
fn along_last(inputs: &[Operand], size: impl Fn(Dim) -> Dim) -> Result<TensorSpec> {
    check_parts(inputs)?;
    let (outer, own) = split_floats(&inputs[0], "the signal", 1)?;
    ensure!(own[0] != Some(0) && size(own[0]) != Some(0), "{} has too few samples to transform", inputs[0].spec; "filter it out");
    Ok(inputs[0].with_shape([outer, &[size(own[0])]].concat()))
}

fn split(shape: &[usize], numbers: &[Complex64]) -> [Dense; 2] {
    [
        Dense::new(shape, numbers.iter().map(|own| own.re).collect()),
        Dense::new(shape, numbers.iter().map(|own| own.im).collect()),
    ]
}

pub fn of_complex(call: &mut Call, name: &str, function: fn(Complex64) -> f64) -> Result<Value> {
    let op = defined(
        |inputs| check_parts(inputs).map(|()| [inputs[0].spec.clone()]),
        move |inputs| {
            let [real, imaginary] = widened(inputs);
            let numbers = real.values().iter().zip(imaginary.values()).map(|(&re, &im)| Complex64::new(re, im));
            Ok([Dense::new(real.shape(), numbers.map(function).collect())])
        },
    );
    let inputs = parts(call, name)?;
    Ok(call.apply_multi(op, &inputs)?.remove(0).into())
}

/// TensorFlow writes it in a list.
fn optional_length(call: &mut Call) -> Result<Option<usize>> {
    match call.value("fft_length") {
        Value::None => Ok(None),
        Value::List(items) if let [Value::Int(length @ 1..=0x100_0000)] = items[..] => Ok(Some(length as usize)),
        _ => length(call, "fft_length").map(Some),
    }
}

fn rfft(call: &mut Call) -> Result<Value> {
    let length = optional_length(call)?;
    let rule = move |inputs: &[Operand]| {
        along_last(inputs, |own| Some(length.or(own)? / 2 + 1)).map(|spec| [spec.clone(), spec])
    };
    let op = defined(rule, move |inputs| {
        let length = length.unwrap_or(last_size(inputs[0]));
        let (mut analyser, mut bins) = (Analyser::new(length), Vec::new());
        rows(&inputs[0].cast(DType::Float64)).for_each(|row| bins.extend_from_slice(analyser.of(row.iter().copied())));
        Ok(split(&with_last(inputs[0], &[length / 2 + 1]), &bins))
    });
    let inputs = [call.arg("input_tensor")?];
    call.run_to_record(op, &inputs, &PARTS)
}

/// With a `window`, each signal is cut or filled up to its length, and multiplied by it.
fn irfft(call: &mut Call, name: &str, length: Option<usize>, window: Option<Vec<f64>>) -> Result<Term> {
    let kept = window.as_ref().map(Vec::len).or(length);
    let rule = move |inputs: &[Operand]| Ok([along_last(inputs, |bins| kept.or(bins.map(|bins| 2 * (bins - 1))))?]);
    let op = defined(rule, move |inputs| {
        let ([real, imaginary], length) = (widened(inputs), length.unwrap_or(2 * (last_size(inputs[0]) - 1)));
        let mut out = Vec::new();
        for (real, imaginary) in rows(&real).zip(rows(&imaginary)) {
            let samples = fourier::synthesised(real, imaginary, length);
            match &window {
                Some(window) => {
                    out.extend(window.iter().enumerate().map(|(at, weight)| weight * samples.get(at).unwrap_or(&0.0)))
                }
                None => out.extend(samples),
            }
        }
        Ok([Dense::new(&with_last(inputs[0], &[kept.unwrap_or(length)]), out)])
    });
    let inputs = parts(call, name)?;
    Ok(call.apply_multi(op, &inputs)?.remove(0))
}

fn fft(call: &mut Call, is_inverse: bool) -> Result<Value> {
    let rule = |inputs: &[Operand]| along_last(inputs, |own| own).map(|spec| [spec.clone(), spec]);
    let op = defined(rule, move |inputs| {
        let [real, imaginary] = widened(inputs);
        let bins = rows(&real)
            .zip(rows(&imaginary))
            .flat_map(|(real, imaginary)| fourier::complex(real, imaginary, is_inverse));
        Ok(split(real.shape(), &bins.collect::<Vec<_>>()))
    });
    let inputs = parts(call, "input")?;
    call.run_to_record(op, &inputs, &PARTS)
}

fn window(call: &mut Call, length: usize) -> Result<Vec<f64>> {
    let weights = match call.value("window_fn") {
        Value::None => vec![1.0; length],
        Value::Str(_) => raised_cosine(length, true, call.choice("window_fn", &[("hann", 0.5), ("hamming", 0.54)])?),
        function if function.is_function() => Vec::from_value(&call.call(&function, [Value::count(length)])?, call)?,
        _ => call.arg("window_fn")?,
    };
    if weights.len() != length {
        bail!("the window has {} weights, and a frame {length} samples", weights.len(); "make them agree");
    }
    Ok(weights)
}

fn stft(call: &mut Call) -> Result<Value> {
    let framing = framing(call)?;
    let (window, length) =
        (window(call, framing.length)?, optional_length(call)?.unwrap_or(framing.length.next_power_of_two()));
    let rule = move |inputs: &[Operand]| {
        let (outer, own) = split_floats(&inputs[0], "signals", 1)?;
        framing.check(&inputs[0])?;
        let spec = inputs[0]
            .with_shape([outer, &[own[0].map(|samples| framing.count(samples)), Some(length / 2 + 1)]].concat());
        Ok([spec.clone(), spec])
    };
    let op = defined(rule, move |inputs| {
        let (signals, samples) = (inputs[0].cast(DType::Float64), last_size(inputs[0]));
        let (mut analyser, mut bins) = (Analyser::new(length), Vec::new());
        for frame in signals.values::<f64>().chunks_exact(samples.max(1)).flat_map(|signal| framing.frames(signal)) {
            bins.extend_from_slice(analyser.of(frame.iter().zip(&window).map(|(sample, weight)| sample * weight)));
        }
        Ok(split(&with_last(&signals, &[framing.count(samples), length / 2 + 1]), &bins))
    });
    let inputs = [call.arg("signals")?];
    call.run_to_record(op, &inputs, &PARTS)
}

/// `scale` is that of a coefficient, from its number and their count.
fn dct(call: &mut Call, name: &str, scale: fn(usize, f64) -> f64) -> Result<Value> {
    let op = defined(
        |inputs| Ok([along_last(inputs, |own| own)?]),
        move |inputs| {
            let (values, count) = (inputs[0].cast(DType::Float64), last_size(inputs[0]));
            let mut analyser = Analyser::new(2 * count);
            let all = rows(&values).flat_map(|row| fourier::cosine(row, &mut analyser).into_iter().enumerate());
            Ok([Dense::new(values.shape(), all.map(|(bin, value)| value * scale(bin, count as f64)).collect())])
        },
    );
    call.run_one(op, &[name])
}
