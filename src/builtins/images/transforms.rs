//! Resizing, cropping, recolouring and augmenting images.

use crate::error::{Culprit, Result, bail, ensure, fault};
use crate::interp::{Builtin, Call, Term, Value};
use crate::tensor::ops::binary::Binary;
use crate::tensor::ops::image::augment::{RandomCrop, RandomFlip, RandomResizedCrop};
use crate::tensor::ops::image::color::Recolor;
use crate::tensor::ops::image::geometry::{Flip, Reframe, Rotate};
use crate::tensor::ops::image::resize::{Method, Resize};
use crate::tensor::ops::random::{Distribution, RandomFloats};
use crate::tensor::{DType, Dense, Hints};

const BOX: &[&str] = &["image", "offset_height", "offset_width", "target_height", "target_width"];

pub const BUILTINS: &[Builtin] = &[
    Builtin {
        signature: r#"image.resize(images, size, method="bilinear", preserve_aspect_ratio=false, antialias=false)"#,
        doc: "Resizes by the method bilinear, nearest, bicubic or area; all but nearest give float32.",
        example: "image.resize(ones([4, 6, 3], uint8), [2, 3])",
        run: |call| {
            let methods = [
                ("bilinear", Method::Bilinear),
                ("nearest", Method::Nearest),
                ("bicubic", Method::Bicubic),
                ("area", Method::Area),
            ];
            let resize = Resize {
                method: call.choice("method", &methods)?,
                antialias: call.arg("antialias")?,
                keep_aspect: call.arg("preserve_aspect_ratio")?,
            };
            let inputs = [call.arg("images")?, call.sizes("size")?];
            Ok(keeping_scale(call.apply(resize, &inputs)?, &inputs[0]).into())
        },
    },
    Builtin {
        signature: "image.convert_image_dtype(image, dtype, saturate=false)",
        doc: "Changes the dtype and the scale: integers span their range, and floats run from 0 to 1.",
        example: "image.convert_image_dtype(ones([4, 6, 3], uint8), float32)",
        run: |call| {
            require_unit_scale(call)?;
            call.arg("dtype").and_then(|dtype| call.run(Recolor::Convert(dtype), &["image"]))
        },
    },
    Builtin {
        signature: "image.central_crop(image, central_fraction)",
        doc: "The central part, with this fraction of each side.",
        example: "image.central_crop(ones([4, 6, 3], uint8), 0.5)",
        run: |call| {
            let fraction: f64 = call.arg("central_fraction")?;
            ensure!(fraction > 0.0 && fraction <= 1.0, "`central_fraction` can't be {fraction}"; "use a number above 0, up to 1");
            call.run(Reframe::Central(fraction), &["image"])
        },
    },
    Builtin {
        signature: "image.crop_to_bounding_box(image, offset_height, offset_width, target_height, target_width)",
        doc: "The part inside a box.",
        example: "image.crop_to_bounding_box(ones([4, 6, 3], uint8), 1, 2, 2, 3)",
        run: |call| call.run(Reframe::Crop, BOX),
    },
    Builtin {
        signature: "image.pad_to_bounding_box(image, offset_height, offset_width, target_height, target_width)",
        doc: "The image at an offset in a larger frame of zeros.",
        example: "image.pad_to_bounding_box(ones([4, 6, 3], uint8), 1, 0, 6, 6)",
        run: |call| call.run(Reframe::Pad, BOX),
    },
    Builtin {
        signature: "image.resize_with_crop_or_pad(image, target_height, target_width)",
        doc: "Crops or pads each side evenly to a size.",
        example: "image.resize_with_crop_or_pad(ones([4, 6, 3], uint8), 5, 5)",
        run: |call| call.run(Reframe::CropOrPad, &["image", "target_height", "target_width"]),
    },
    Builtin {
        signature: "image.flip_left_right(image)",
        doc: "The mirror image.",
        example: "image.flip_left_right(ones([4, 6, 3], uint8))",
        run: |call| call.run(Flip::LeftRight, &["image"]),
    },
    Builtin {
        signature: "image.flip_up_down(image)",
        doc: "The image upside down.",
        example: "image.flip_up_down(ones([4, 6, 3], uint8))",
        run: |call| call.run(Flip::UpDown, &["image"]),
    },
    Builtin {
        signature: "image.rot90(image, k=1)",
        doc: "Turns by `k` quarters, counter-clockwise.",
        example: "image.rot90(ones([4, 6, 3], uint8))",
        run: |call| call.run(Rotate, &["image", "k"]),
    },
    Builtin {
        signature: "image.rgb_to_grayscale(images)",
        doc: "The luminance, as one channel.",
        example: "image.rgb_to_grayscale(ones([4, 6, 3], uint8))",
        run: |call| call.run(Recolor::Grey, &["images"]),
    },
    Builtin {
        signature: "image.adjust_brightness(image, delta)",
        doc: "Adds `delta`, on the scale from 0 to 1.",
        example: "image.adjust_brightness(ones([4, 6, 3], uint8), 0.1)",
        run: |call| {
            if !call.arg("delta").is_ok_and(|delta: f64| delta.abs() > 1.0) {
                require_unit_scale(call)?;
            }
            call.arg("delta").and_then(|delta| recolor(call, Recolor::Brightness, "image", delta))
        },
    },
    Builtin {
        signature: "image.adjust_contrast(images, contrast_factor)",
        doc: "Scales each value's distance from the mean of its channel.",
        example: "image.adjust_contrast(ones([4, 6, 3], uint8), 2.0)",
        run: |call| call.arg("contrast_factor").and_then(|factor| recolor(call, Recolor::Contrast, "images", factor)),
    },
    Builtin {
        signature: "image.per_image_standardization(image)",
        doc: "Scales each image to mean 0 and deviation 1, in float32.",
        example: "image.per_image_standardization(ones([4, 6, 3], uint8))",
        run: |call| call.run(Recolor::Standardize, &["image"]),
    },
];

pub const RANDOM: &[Builtin] = &[
    Builtin {
        signature: "image.random_crop(value, size, seed=none)",
        doc: "A part of shape `size` from a random place.",
        example: "image.random_crop(ones([4, 6, 3], uint8), [2, 2, 3])",
        run: |call| {
            let inputs = [key(call)?, call.arg("value")?, call.sizes("size")?];
            Ok(call.apply(RandomCrop, &inputs)?.into())
        },
    },
    Builtin {
        signature: "image.random_flip_left_right(image, seed=none)",
        doc: "Mirrors each image half of the time.",
        example: "image.random_flip_left_right(ones([4, 6, 3], uint8))",
        run: |call| {
            let inputs = [key(call)?, call.arg("image")?];
            Ok(call.apply(RandomFlip(Flip::LeftRight), &inputs)?.into())
        },
    },
    Builtin {
        signature: "image.random_brightness(image, max_delta, seed=none)",
        doc: "Changes the brightness by up to `max_delta` either way.",
        example: "image.random_brightness(ones([4, 6, 3], uint8), 0.2)",
        run: |call| {
            let most: f64 = call.arg("max_delta")?;
            ensure!(most >= 0.0, "`max_delta` can't be {most}"; "use 0 or more");
            if most <= 1.0 {
                require_unit_scale(call)?;
            }
            between(call, -most, most).and_then(|delta| recolor(call, Recolor::Brightness, "image", delta))
        },
    },
    Builtin {
        signature: "image.random_contrast(image, lower, upper, seed=none)",
        doc: "Changes the contrast by a factor from `lower` up to `upper`.",
        example: "image.random_contrast(ones([4, 6, 3], uint8), 0.8, 1.2)",
        run: |call| {
            let (lower, upper): (f64, f64) = (call.arg("lower")?, call.arg("upper")?);
            ensure!(0.0 <= lower && lower < upper, "there is no contrast from {lower} to {upper}"; "use 0 <= lower < upper");
            between(call, lower, upper).and_then(|factor| recolor(call, Recolor::Contrast, "image", factor))
        },
    },
    Builtin {
        signature: "image.random_resized_crop(image, size, scale=[0.08, 1.0], ratio=[0.75, 1.3333], seed=none)",
        doc: "A part with a random share of the area and a random aspect, resized to `size` in float32.",
        example: "image.random_resized_crop(ones([4, 6, 3], uint8), [2, 2])",
        run: |call| {
            let crop = RandomResizedCrop { scale: range(call, "scale")?, ratio: range(call, "ratio")? };
            let inputs = [key(call)?, call.arg("image")?, call.sizes("size")?];
            Ok(keeping_scale(call.apply(crop, &inputs)?, &inputs[1]).into())
        },
    },
];

/// Notes that floats made from `source` are on its scale.
pub fn keeping_scale(result: Term, source: &Term) -> Term {
    let scale = Some(source.dtype()).filter(|dtype| dtype.is_integer()).or(source.hints().pixels_of);
    let hints = Hints { pixels_of: scale.filter(|_| result.dtype().is_float()), ..result.hints() };
    result.with_hints(hints)
}

/// Refuses an `image` of floats that are known not to run from 0 to 1.
fn require_unit_scale(call: &mut Call) -> Result<()> {
    let image: Term = call.arg("image")?;
    let Some(dtype) = image.hints().pixels_of.filter(|_| image.dtype().is_float()) else { return Ok(()) };
    let greatest = *dtype.integer_range().end();
    let error = fault!(
        "`{}` takes floats to run from 0 to 1, but these were made from {dtype} and run up to {greatest}", call.name();
        "call `image.convert_image_dtype(x, float32)` before the resize or cast; or divide by {greatest}; or, to get {dtype} back, `cast`"
    );
    Err(call.blame("image", error.blaming(Culprit::Script)))
}

fn recolor(call: &mut Call, change: Recolor, image: &str, amount: Term) -> Result<Value> {
    let inputs = [call.arg(image)?, call.convert(&amount, DType::Float32)?];
    Ok(call.apply(change, &inputs)?.into())
}

fn key(call: &mut Call) -> Result<Term> {
    let (name, seed) = (call.name(), call.arg("seed")?);
    Ok(call.paired_key(name, seed))
}

/// A random float32 scalar.
fn between(call: &mut Call, least: f64, most: f64) -> Result<Term> {
    let inputs = [key(call)?, Dense::sizes([]).into()];
    let unit = call.apply(RandomFloats(Distribution::Uniform, DType::Float32), &inputs)?;
    let spread = call.apply(Binary::Multiply, &[unit, Dense::scalar((most - least) as f32).into()])?;
    call.apply(Binary::Add, &[spread, Dense::scalar(least as f32).into()])
}

fn range(call: &mut Call, name: &str) -> Result<[f64; 2]> {
    match call.arg::<Vec<f64>>(name)?[..] {
        [least, most] if 0.0 < least && least <= most && most.is_finite() => Ok([least, most]),
        _ => bail!("`{name}` must be a range of positive numbers"; "write it like `[0.5, 1.0]`"),
    }
}
