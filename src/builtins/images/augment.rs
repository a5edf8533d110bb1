//! torchvision's augmentations.

use super::arguments::{key, numbers, range, sampling, symmetric_range};
use super::scale::keeping_scale;
use crate::error::{Result, bail, ensure};
use crate::interp::{Builtin, Call, Term, Value};
use crate::tensor::ops::defined::defined;
use crate::tensor::ops::image::augment::RandomErasing;
use crate::tensor::ops::image::blur::blurred;
use crate::tensor::ops::image::mixing::Mixing;
use crate::tensor::ops::image::policies::{RAND_AUGMENT, TRIVIAL_AUGMENT};
use crate::tensor::ops::image::tone::{Tone, check_scale, toned_spec};
use crate::tensor::ops::image::warp::rounded;
use crate::tensor::ops::image::{each_image, image_dims};
use crate::tensor::ops::random::generator;
use crate::tensor::{DType, Dense, Operand, Philox, Traits};

pub const BUILTINS: &[Builtin] = &[
    Builtin {
        signature: "image.adjust_sharpness(image, sharpness_factor)",
        doc: "Blurs below 1, and sharpens above.",
        example: "image.adjust_sharpness(ones([4, 6, 3], uint8), 2.0)",
        run: |call| call.arg("sharpness_factor").and_then(|factor: f64| tone(call, Tone::Sharpness(factor as f32))),
    },
    Builtin {
        signature: "image.posterize(image, bits)",
        doc: "Keeps the highest `bits` of eight.",
        example: "image.posterize(ones([4, 6, 3], uint8), 4)",
        run: |call| {
            let bits: usize = call.arg("bits")?;
            ensure!(bits <= 8, "`bits` can't be {bits}"; "use 0 to 8");
            tone(call, Tone::Posterize(bits as u32))
        },
    },
    Builtin {
        signature: "image.solarize(image, threshold)",
        doc: "Inverts the values from `threshold` upward, which is on the scale from 0 to 1.",
        example: "image.solarize(ones([4, 6, 3], uint8), 0.5)",
        run: |call| call.share("threshold").and_then(|share| tone(call, Tone::Solarize(share as f32))),
    },
    Builtin {
        signature: "image.autocontrast(image)",
        doc: "Stretches each channel from black to white.",
        example: "image.autocontrast(ones([4, 6, 3], uint8))",
        run: |call| tone(call, Tone::Autocontrast),
    },
    Builtin {
        signature: "image.equalize(image)",
        doc: "Flattens the histogram of each channel.",
        example: "image.equalize(ones([4, 6, 3], uint8))",
        run: |call| tone(call, Tone::Equalize),
    },
    Builtin {
        signature: "image.gaussian_blur(image, kernel_size, sigma)",
        doc: "Blurs with a square kernel of an odd size.",
        example: "image.gaussian_blur(ones([4, 6, 3], uint8), 3, 1.0)",
        run: gaussian_blur,
    },
];

pub const RANDOM: &[Builtin] = &[
    Builtin {
        signature: "image.color_jitter(image, brightness=0, contrast=0, saturation=0, hue=0, seed=none)",
        doc: "Changes each by up to so much, or by a factor in a range, in a random order.",
        example: "image.color_jitter(ones([4, 6, 3], uint8), 0.4, 0.4, 0.4, 0.1)",
        run: color_jitter,
    },
    Builtin {
        signature: r#"image.rand_augment(image, num_ops=2, magnitude=9, num_magnitude_bins=31, interpolation="nearest", fill=0, seed=none)"#,
        doc: "RandAugment: `num_ops` random changes of one strength.",
        example: "image.rand_augment(ones([4, 6, 3], uint8))",
        run: |call| {
            let (count, magnitude, bins): (usize, usize, _) =
                (call.arg("num_ops")?, call.arg("magnitude")?, bins(call)?);
            ensure!(magnitude < bins && count <= 100, "`magnitude` must be below {bins}, and `num_ops` at most 100"; "use less");
            let (sampling, strength) = (sampling(call)?, magnitude as f64 / (bins - 1) as f64);
            randomly(call, move |image, random| {
                (0..count).fold(image.clone(), |image, _| RAND_AUGMENT.changed(&image, strength, &sampling, random))
            })
        },
    },
    Builtin {
        signature: r#"image.trivial_augment(image, num_magnitude_bins=31, interpolation="nearest", fill=0, seed=none)"#,
        doc: "TrivialAugment, in its wide form: one random change of a random strength.",
        example: "image.trivial_augment(ones([4, 6, 3], uint8))",
        run: |call| {
            let (bins, sampling) = (bins(call)? as u64, sampling(call)?);
            randomly(call, move |image, random| {
                TRIVIAL_AUGMENT.changed(image, random.below(bins) as f64 / (bins - 1) as f64, &sampling, random)
            })
        },
    },
    Builtin {
        signature: "image.random_erasing(image, p=0.5, scale=[0.02, 0.33], ratio=[0.3, 3.3], value=0, seed=none)",
        doc: r#"With the chance `p`, covers a random box with `value`, or with noise if that is "random"."#,
        example: "image.random_erasing(ones([4, 6, 3], uint8))",
        run: |call| {
            let value = match call.value("value") {
                Value::Str(_) => call.choice("value", &[("random", ())]).map(|()| None)?,
                _ => Some(numbers(call, "value")?),
            };
            let op = RandomErasing {
                chance: call.share("p")?,
                scale: range(call, "scale")?,
                ratio: range(call, "ratio")?,
                value,
            };
            let inputs = [key(call)?, call.arg("image")?];
            Ok(call.apply(op, &inputs)?.into())
        },
    },
    Builtin {
        signature: "image.mixup(images, labels, num_classes=none, alpha=1.0, seed=none)",
        doc: "Blends each image of a batch with the one before, as `{images, labels}`, where a label is a share for each class.",
        example: "image.mixup(ones([2, 2, 2, 1]), [0, 2], 3)",
        run: |call| mixed(call, false),
    },
    Builtin {
        signature: "image.cutmix(images, labels, num_classes=none, alpha=1.0, seed=none)",
        doc: "Like `image.mixup`, but pastes in a box, and shares the labels by its area.",
        example: "image.cutmix(ones([2, 4, 4, 1]), [0, 2], 3)",
        run: |call| mixed(call, true),
    },
];

/// The argument `image`. Floats that a resize made from uint8 are uint8 again, as torchvision would have kept them.
fn levels(call: &mut Call) -> Result<Term> {
    let image: Term = call.arg("image")?;
    if (image.dtype(), image.traits().pixels_of) != (DType::Float32, Some(DType::UInt8)) {
        return Ok(image);
    }
    let rule = |inputs: &[Operand]| Ok([inputs[0].with_dtype(DType::UInt8).with_traits(Traits::default())]);
    let op = defined(rule, |inputs| Ok([rounded(inputs[0], DType::UInt8)]));
    Ok(call.apply_multi(op, &[image])?.remove(0))
}

fn tone(call: &mut Call, tone: Tone) -> Result<Value> {
    let kernel =
        move |inputs: &[&Dense]| check_scale(inputs[0]).map(|()| [each_image(inputs[0], |image| tone.of(image))]);
    let inputs = [levels(call)?];
    Ok(call.apply_multi(defined(|inputs| Ok([toned_spec(&inputs[0])?]), kernel), &inputs)?.remove(0).into())
}

fn randomly(call: &mut Call, change: impl Fn(&Dense, &mut Philox) -> Dense + Send + Sync + 'static) -> Result<Value> {
    let kernel = move |inputs: &[&Dense]| {
        let mut random = generator(inputs[0]);
        check_scale(inputs[1]).map(|()| [each_image(inputs[1], |image| change(image, &mut random))])
    };
    let inputs = [key(call)?, levels(call)?];
    Ok(call.apply_multi(defined(|inputs| Ok([toned_spec(&inputs[1])?]), kernel), &inputs)?.remove(0).into())
}

fn bins(call: &mut Call) -> Result<usize> {
    ensure!(
        !matches!(call.value("image"), Value::Record(_)), "this takes an image, not a sample: it would leave boxes and masks behind";
        "for a sample use `image.affine` and `image.color_jitter`; if nothing else must move, pass `.image`"
    );
    let bins = call.arg("num_magnitude_bins")?;
    ensure!(bins > 1, "`num_magnitude_bins` can't be {bins}"; "use 2 or more");
    sampling(call)?.check(&call.arg::<Term>("image")?.operand()).map(|()| bins)
}

fn color_jitter(call: &mut Call) -> Result<Value> {
    let mut changes = Vec::new();
    for (name, tone) in
        [("brightness", Tone::Brightness as fn(_) -> _), ("contrast", Tone::Contrast), ("saturation", Tone::Saturation)]
    {
        let (range, is_one_number) = (symmetric_range(call, name)?, numbers(call, name)?.len() == 1);
        let range = if is_one_number { range.map(|change| (1.0 + change).max(0.0)) } else { range };
        ensure!(range[0] >= 0.0, "`{name}` can't be {range:?}"; "use factors of 0 or more");
        changes.extend((range != [1.0; 2]).then_some((tone, range)));
    }
    let turns = symmetric_range(call, "hue")?;
    ensure!(turns[0] >= -0.5 && turns[1] <= 0.5, "`hue` can't be {turns:?}"; "stay between -0.5 and 0.5");
    if turns != [0.0; 2] {
        changes.push((Tone::Hue, turns));
    }
    randomly(call, move |image, random| {
        let mut tones: Vec<_> = changes.iter().map(|&(tone, range)| tone(random.between(range) as f32)).collect();
        random.shuffle(&mut tones);
        tones.into_iter().fold(image.clone(), |image, tone| tone.of(&image))
    })
}

fn gaussian_blur(call: &mut Call) -> Result<Value> {
    const MOST_SIZE: usize = 1001;
    let size = call.positive("kernel_size")?;
    ensure!(size % 2 == 1 && size <= MOST_SIZE, "`kernel_size` can't be {size}"; "use an odd number up to {MOST_SIZE}");
    let rule = |inputs: &[Operand]| {
        inputs[1].require_scalar("sigma").and(inputs[1].require("sigma", "a number", DType::is_number))?;
        image_dims(&inputs[0]).map(|_| [inputs[0].spec.clone()])
    };
    let op = defined(rule, move |inputs| match inputs[1].cast(DType::Float64).values::<f64>()[0] {
        _ if inputs[0].size() == 0 => Ok([inputs[0].clone()]),
        sigma if sigma > 0.0 => Ok([each_image(inputs[0], |image| blurred(image, size, sigma))]),
        sigma => bail!("`sigma` can't be {sigma}"; "use a positive number"),
    });
    call.run_one(op, &["image", "sigma"])
}

fn mixed(call: &mut Call, cuts: bool) -> Result<Value> {
    let alpha: f64 = call.arg("alpha")?;
    ensure!(alpha > 1e-9 && alpha < 1e9, "`alpha` can't be {alpha}"; "use a positive number, such as 0.2 or 1");
    let classes = call.has("num_classes").then(|| call.positive("num_classes")).transpose()?;
    let inputs = [key(call)?, call.arg("images")?, call.arg("labels")?];
    let mut results = call.apply_multi(Mixing { cuts, alpha, classes }.op(), &inputs)?;
    Value::record([
        ("images", keeping_scale(results.remove(0), &inputs[1]).into()),
        ("labels", results.remove(0).into()),
    ])
}
