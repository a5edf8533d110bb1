//! TensorFlow's changes of colour.

use super::arguments::key;
use super::scale::require_unit_scale;
use crate::error::{Result, ensure};
use crate::formats::image::{self, Options, jpeg};
use crate::interp::{Builtin, Call, Term, Value};
use crate::tensor::ops::binary::Binary;
use crate::tensor::ops::defined::defined;
use crate::tensor::ops::image::color::{ChangeSpace, Recolor, converted};
use crate::tensor::ops::image::spaces::{self, Pixel, RGB_TO_YUV, YUV_TO_RGB};
use crate::tensor::ops::random::{Distribution, RandomFloats};
use crate::tensor::{DType, Dense, Operand};

pub const BUILTINS: &[Builtin] = &[
    Builtin {
        signature: "image.convert_image_dtype(image, dtype, saturate=false)",
        doc: "Changes the dtype and the scale: integers span their range, and floats run from 0 to 1.",
        example: "image.convert_image_dtype(ones([4, 6, 3], uint8), float32)",
        run: |call| {
            require_unit_scale(call, "image")?;
            call.arg("dtype").and_then(|dtype| call.run(Recolor::Convert(dtype), &["image"]))
        },
    },
    Builtin {
        signature: "image.rgb_to_grayscale(images)",
        doc: "The luminance, as one channel.",
        example: "image.rgb_to_grayscale(ones([4, 6, 3], uint8))",
        run: |call| call.run(Recolor::Grey, &["images"]),
    },
    Builtin {
        signature: "image.grayscale_to_rgb(images)",
        doc: "The one channel, three times.",
        example: "image.grayscale_to_rgb(ones([2, 2, 1]))",
        run: |call| {
            let rule = |inputs: &[Operand]| {
                let dims = inputs[0].dense_dims()?;
                ensure!(matches!(dims.last(), Some(None | Some(1))), "{} is not grey", inputs[0].spec; "its last axis must have 1 channel");
                Ok([inputs[0].with_shape([&dims[..dims.len() - 1], &[Some(3)]].concat())])
            };
            let tripled = |grey: &Dense| grey.broadcast_to(&[&grey.shape()[..grey.rank() - 1], &[3]].concat());
            call.run_one(defined(rule, move |inputs| Ok([tripled(inputs[0])])), &["images"])
        },
    },
    Builtin {
        signature: "image.rgb_to_hsv(images)",
        doc: "Hue, saturation and value, each from 0 to 1.",
        example: "image.rgb_to_hsv(ones([4, 6, 3]) / 2)",
        run: |call| change_space(call, spaces::rgb_to_hsv),
    },
    Builtin {
        signature: "image.hsv_to_rgb(images)",
        doc: "The reverse of `image.rgb_to_hsv`.",
        example: "image.hsv_to_rgb(ones([4, 6, 3]) / 2)",
        run: |call| change_space(call, spaces::hsv_to_rgb),
    },
    Builtin {
        signature: "image.rgb_to_yuv(images)",
        doc: "Luminance, and two differences of colour.",
        example: "image.rgb_to_yuv(ones([4, 6, 3]) / 2)",
        run: |call| change_space(call, |pixel| spaces::product(RGB_TO_YUV, pixel)),
    },
    Builtin {
        signature: "image.yuv_to_rgb(images)",
        doc: "The reverse of `image.rgb_to_yuv`.",
        example: "image.yuv_to_rgb(ones([4, 6, 3]) / 2)",
        run: |call| change_space(call, |pixel| spaces::product(YUV_TO_RGB, pixel)),
    },
    Builtin {
        signature: "image.adjust_brightness(image, delta)",
        doc: "Adds `delta`, on the scale from 0 to 1.",
        example: "image.adjust_brightness(ones([4, 6, 3], uint8), 0.1)",
        run: |call| {
            if !call.arg("delta").is_ok_and(|delta: f64| delta.abs() > 1.0) {
                require_unit_scale(call, "image")?;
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
        signature: "image.adjust_hue(image, delta)",
        doc: "Turns the hue by `delta`, as a share of the circle.",
        example: "image.adjust_hue(ones([4, 6, 3], uint8), 0.1)",
        run: |call| call.arg("delta").and_then(|delta| recolor(call, Recolor::Hue, "image", delta)),
    },
    Builtin {
        signature: "image.adjust_saturation(image, saturation_factor)",
        doc: "Scales the saturation.",
        example: "image.adjust_saturation(ones([4, 6, 3], uint8), 1.5)",
        run: |call| {
            call.arg("saturation_factor").and_then(|factor| recolor(call, Recolor::Saturation, "image", factor))
        },
    },
    Builtin {
        signature: "image.adjust_gamma(image, gamma=1, gain=1)",
        doc: "Raises each value, on the scale from 0 to 1, to `gamma`, and multiplies it by `gain`.",
        example: "image.adjust_gamma(ones([4, 6, 3], uint8), 0.5)",
        run: |call| {
            require_unit_scale(call, "image")?;
            let [gamma, gain] = ["gamma", "gain"]
                .map(|name| call.untyped(name).and_then(|amount| call.convert(&amount, DType::Float32)));
            let inputs = [call.arg("image")?, gamma?, gain?];
            Ok(call.apply(Recolor::Gamma, &inputs)?.into())
        },
    },
    Builtin {
        signature: "image.adjust_jpeg_quality(image, jpeg_quality)",
        doc: "The image as it comes back from a JPEG of this quality, from 0 to 100.",
        example: "image.adjust_jpeg_quality(ones([4, 6, 3], uint8), 30)",
        run: |call| call.arg("jpeg_quality").and_then(|quality| through_jpeg(call, quality)),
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
        signature: "image.random_brightness(image, max_delta, seed=none)",
        doc: "Changes the brightness by up to `max_delta` either way.",
        example: "image.random_brightness(ones([4, 6, 3], uint8), 0.2)",
        run: |call| {
            let most: f64 = call.arg("max_delta")?;
            ensure!(most >= 0.0, "`max_delta` can't be {most}"; "use 0 or more");
            if most <= 1.0 {
                require_unit_scale(call, "image")?;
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
        signature: "image.random_hue(image, max_delta, seed=none)",
        doc: "Turns the hue by up to `max_delta` either way.",
        example: "image.random_hue(ones([4, 6, 3], uint8), 0.1)",
        run: |call| {
            let most: f64 = call.arg("max_delta")?;
            ensure!((0.0..=0.5).contains(&most), "`max_delta` can't be {most}"; "use a number from 0 to 0.5");
            between(call, -most, most).and_then(|delta| recolor(call, Recolor::Hue, "image", delta))
        },
    },
    Builtin {
        signature: "image.random_saturation(image, lower, upper, seed=none)",
        doc: "Changes the saturation by a factor from `lower` up to `upper`.",
        example: "image.random_saturation(ones([4, 6, 3], uint8), 0.8, 1.2)",
        run: |call| {
            let (lower, upper): (f64, f64) = (call.arg("lower")?, call.arg("upper")?);
            ensure!(0.0 <= lower && lower < upper, "there is no saturation from {lower} to {upper}"; "use 0 <= lower < upper");
            between(call, lower, upper).and_then(|factor| recolor(call, Recolor::Saturation, "image", factor))
        },
    },
    Builtin {
        signature: "image.random_jpeg_quality(image, min_jpeg_quality, max_jpeg_quality, seed=none)",
        doc: "`image.adjust_jpeg_quality` with a quality from the least up to the greatest.",
        example: "image.random_jpeg_quality(ones([4, 6, 3], uint8), 30, 90)",
        run: |call| {
            let (least, most): (usize, usize) = (call.arg("min_jpeg_quality")?, call.arg("max_jpeg_quality")?);
            ensure!(least < most && most <= 100, "there is no quality from {least} to {most}"; "use 0 <= least < greatest <= 100");
            between(call, least as f64, most as f64).and_then(|quality| through_jpeg(call, quality))
        },
    },
];

fn recolor(call: &mut Call, change: Recolor, image: &str, amount: Term) -> Result<Value> {
    let inputs = [call.arg(image)?, call.convert(&amount, DType::Float32)?];
    Ok(call.apply(change, &inputs)?.into())
}

/// A random float32 scalar.
fn between(call: &mut Call, least: f64, most: f64) -> Result<Term> {
    let inputs = [key(call)?, Dense::sizes([]).into()];
    let unit = call.apply(RandomFloats(Distribution::Uniform, DType::Float32), &inputs)?;
    let spread = call.apply(Binary::Multiply, &[unit, Dense::scalar((most - least) as f32).into()])?;
    call.apply(Binary::Add, &[spread, Dense::scalar(least as f32).into()])
}

fn change_space(call: &mut Call, change: fn(Pixel) -> Pixel) -> Result<Value> {
    require_unit_scale(call, "images")?;
    call.run(ChangeSpace(change), &["images"])
}

fn through_jpeg(call: &mut Call, quality: Term) -> Result<Value> {
    require_unit_scale(call, "image")?;
    let rule = |inputs: &[Operand]| {
        inputs[0].require("image", "numbers", DType::is_number)?;
        let dims = inputs[0].require_rank("image", 3..=3, "one image")?;
        ensure!(matches!(dims[2], None | Some(1 | 3)), "{} is neither grey nor RGB", inputs[0].spec; "decode it with `channels=3`");
        inputs[1].require("jpeg_quality", "a number", DType::is_number)?;
        inputs[1].require_scalar("jpeg_quality").map(|()| [inputs[0].spec.clone()])
    };
    let op = defined(rule, |inputs| {
        let quality = inputs[1].cast(DType::Int64).ints()[0];
        ensure!((0..=100).contains(&quality), "`jpeg_quality` can't be {quality}"; "use a number from 0 to 100");
        let settings = jpeg::Settings {
            quality: quality as u8,
            progressive: false,
            optimize_size: false,
            chroma_downsampling: true,
        };
        let bytes = jpeg::encode(&converted(inputs[0], DType::UInt8), settings)?;
        let pixels = image::decode(&bytes, Options { channels: Some(inputs[0].shape()[2]), ..Options::default() })?;
        Ok([converted(&pixels, inputs[0].dtype())])
    });
    let inputs = [call.arg("image")?, quality];
    Ok(call.apply_multi(op, &inputs)?.remove(0).into())
}
