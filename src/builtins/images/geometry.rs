//! Resizing, cropping and turning. Each takes images, or a sample whose annotations follow.

use super::arguments::{key, range, sampling, symmetric_range};
use super::sample::move_sample;
use crate::error::{Result, bail, ensure};
use crate::interp::{Builtin, Call, Term, Value};
use crate::tensor::ops::defined::defined;
use crate::tensor::ops::image::annotations::Geometric;
use crate::tensor::ops::image::augment::{RandomCrop, RandomFlip, RandomResizedCrop};
use crate::tensor::ops::image::geometry::{Flip, Reframe, Rotate};
use crate::tensor::ops::image::patches::{CropAndResize, Patches};
use crate::tensor::ops::image::resize::{Method, Resize, ResizeShorterSide, ResizeWithPad};
use crate::tensor::ops::image::warp::{Poses, Warp};
use crate::tensor::{DType, Dense, Operand, TensorSpec};

const BOX: [&str; 4] = ["offset_height", "offset_width", "target_height", "target_width"];

pub const BUILTINS: &[Builtin] = &[
    Builtin {
        signature: r#"image.resize(images, size, method="bilinear", preserve_aspect_ratio=false, antialias=false)"#,
        doc: "Resizes by the method bilinear, nearest, bicubic, area, lanczos3, lanczos5, gaussian or mitchellcubic; all but nearest give float32.",
        example: "image.resize(ones([4, 6, 3], uint8), [2, 3])",
        run: |call| {
            let resize = Resize { keep_aspect: call.arg("preserve_aspect_ratio")?, ..resize(call)? };
            moved(call, resize, "images", &["size"])
        },
    },
    Builtin {
        signature: r#"image.resize_shorter_side(image, size, max_size=none, method="bilinear", antialias=true)"#,
        doc: "Resizes the shorter side to `size` and keeps the aspect, as torchvision's `Resize` does, in float32.",
        example: "image.resize_shorter_side(ones([4, 6, 3], uint8), 2)",
        run: |call| {
            let most_longer = call.has("max_size").then(|| call.positive("max_size")).transpose()?;
            let op = ResizeShorterSide { resize: resize(call)?, most_longer };
            moved(call, op, "image", &["size"])
        },
    },
    Builtin {
        signature: r#"image.resize_with_pad(image, target_height, target_width, method="bilinear", antialias=false)"#,
        doc: "Resizes to fit a frame with the aspect kept, and pads evenly with zeros.",
        example: "image.resize_with_pad(ones([4, 6, 3], uint8), 3, 3)",
        run: |call| {
            let size = Value::list([call.value("target_height"), call.value("target_width")])?;
            let (op, size) = (ResizeWithPad(resize(call)?), call.term(&size)?);
            move_sample(call, op, "image", vec![size])
        },
    },
    Builtin {
        signature: "image.central_crop(image, central_fraction)",
        doc: "The central part, with this fraction of each side.",
        example: "image.central_crop(ones([4, 6, 3], uint8), 0.5)",
        run: |call| {
            let fraction: f64 = call.arg("central_fraction")?;
            ensure!(fraction > 0.0 && fraction <= 1.0, "`central_fraction` can't be {fraction}"; "use a number above 0, up to 1");
            moved(call, Reframe::Central(fraction), "image", &[])
        },
    },
    Builtin {
        signature: "image.center_crop(image, size)",
        doc: "The central square of this side, to the pixel as torchvision's `CenterCrop` cuts it.",
        example: "image.center_crop(ones([4, 6, 3], uint8), 3)",
        run: |call| moved(call, Reframe::Centre, "image", &["size", "size"]),
    },
    Builtin {
        signature: "image.crop_to_bounding_box(image, offset_height, offset_width, target_height, target_width)",
        doc: "The part inside a box.",
        example: "image.crop_to_bounding_box(ones([4, 6, 3], uint8), 1, 2, 2, 3)",
        run: |call| moved(call, Reframe::Crop, "image", &BOX),
    },
    Builtin {
        signature: "image.pad_to_bounding_box(image, offset_height, offset_width, target_height, target_width)",
        doc: "The image at an offset in a larger frame of zeros.",
        example: "image.pad_to_bounding_box(ones([4, 6, 3], uint8), 1, 0, 6, 6)",
        run: |call| moved(call, Reframe::Pad, "image", &BOX),
    },
    Builtin {
        signature: "image.resize_with_crop_or_pad(image, target_height, target_width)",
        doc: "Crops or pads each side evenly to a size.",
        example: "image.resize_with_crop_or_pad(ones([4, 6, 3], uint8), 5, 5)",
        run: |call| moved(call, Reframe::CropOrPad, "image", &["target_height", "target_width"]),
    },
    Builtin {
        signature: "image.flip_left_right(image)",
        doc: "The mirror image.",
        example: "image.flip_left_right(ones([4, 6, 3], uint8))",
        run: |call| moved(call, Flip::LeftRight, "image", &[]),
    },
    Builtin {
        signature: "image.flip_up_down(image)",
        doc: "The image upside down.",
        example: "image.flip_up_down(ones([4, 6, 3], uint8))",
        run: |call| moved(call, Flip::UpDown, "image", &[]),
    },
    Builtin {
        signature: "image.rot90(image, k=1)",
        doc: "Turns by `k` quarters, counter-clockwise.",
        example: "image.rot90(ones([4, 6, 3], uint8))",
        run: |call| moved(call, Rotate, "image", &["k"]),
    },
    Builtin {
        signature: r#"image.rotate(image, angle, interpolation="nearest", fill=0)"#,
        doc: "Turns counter-clockwise by `angle` degrees, within the same frame.",
        example: "image.rotate(ones([4, 6, 3], uint8), 30)",
        run: |call| {
            let pose =
                |inputs: &[&Dense]| Ok([Dense::vector(vec![-inputs[0].values::<f64>()[0], 0.0, 0.0, 1.0, 0.0, 0.0])]);
            warp(call, &[("angle", 1)], pose)
        },
    },
    Builtin {
        signature: r#"image.affine(image, angle=0, translate=[0, 0], scale=1, shear=[0, 0], interpolation="nearest", fill=0)"#,
        doc: "Shears, scales and turns clockwise about the centre, and shifts by pixels right and down, as torchvision's `affine` does.",
        example: "image.affine(ones([4, 6, 3], uint8), translate=[1, 0], shear=[10, 0])",
        run: |call| {
            let parts = [("angle", 1), ("translate", 2), ("scale", 1), ("shear", 2)];
            warp(call, &parts, |inputs| Ok([Dense::join(inputs.iter().copied(), &[6])]))
        },
    },
    Builtin {
        signature: r#"image.crop_and_resize(image, boxes, box_indices, crop_size, method="bilinear", extrapolation_value=0.0)"#,
        doc: "For each box `[y1, x1, y2, x2]`, in shares of the sides, that part of its image in a batch, resized.",
        example: "image.crop_and_resize(ones([1, 4, 6, 1]), [[0, 0, 0.5, 1]], [0], [2, 2])",
        run: |call| {
            let is_bilinear = call.choice("method", &[("bilinear", true), ("nearest", false)])?;
            let op = CropAndResize { is_bilinear, outside: call.arg::<f64>("extrapolation_value")? as f32 };
            let inputs = [call.arg("image")?, call.arg("boxes")?, call.arg("box_indices")?, call.sizes("crop_size")?];
            Ok(super::scale::keeping_scale(call.apply(op, &inputs)?, &inputs[0]).into())
        },
    },
    Builtin {
        signature: r#"image.extract_patches(images, sizes, strides=none, rates=[1, 1], padding="VALID")"#,
        doc: "A grid of patches, each flattened into the last axis; without `strides` they tile the image.",
        example: "image.extract_patches(ones([4, 6, 3], uint8), [2, 2])",
        run: |call| {
            let (sizes, rates) = (steps(call, "sizes")?, steps(call, "rates")?);
            let strides = if call.has("strides") { steps(call, "strides")? } else { sizes };
            let pads = call.choice("padding", &[("VALID", false), ("SAME", true)])?;
            call.run(Patches { sizes, strides, rates, pads }, &["images"])
        },
    },
];

pub const RANDOM: &[Builtin] = &[
    Builtin {
        signature: "image.random_crop(value, size, seed=none)",
        doc: "A part of shape `size` from a random place.",
        example: "image.random_crop(ones([4, 6, 3], uint8), [2, 2, 3])",
        run: |call| moved(call, RandomCrop, "value", &["size"]),
    },
    Builtin {
        signature: "image.random_flip_left_right(image, seed=none)",
        doc: "Mirrors each image half of the time.",
        example: "image.random_flip_left_right(ones([4, 6, 3], uint8))",
        run: |call| moved(call, RandomFlip(Flip::LeftRight), "image", &[]),
    },
    Builtin {
        signature: "image.random_flip_up_down(image, seed=none)",
        doc: "Turns each image upside down half of the time.",
        example: "image.random_flip_up_down(ones([4, 6, 3], uint8))",
        run: |call| moved(call, RandomFlip(Flip::UpDown), "image", &[]),
    },
    Builtin {
        signature: r#"image.random_resized_crop(image, size, scale=[0.08, 1.0], ratio=[0.75, 1.3333], seed=none, method="bilinear", antialias=true)"#,
        doc: "A part with a random share of the area and a random aspect, resized to `size` in float32.",
        example: "image.random_resized_crop(ones([4, 6, 3], uint8), [2, 2])",
        run: |call| {
            let crop =
                RandomResizedCrop { scale: range(call, "scale")?, ratio: range(call, "ratio")?, resize: resize(call)? };
            moved(call, crop, "image", &["size"])
        },
    },
    Builtin {
        signature: r#"image.random_affine(image, degrees=0, translate=[0, 0], scale=[1, 1], shear=0, interpolation="nearest", fill=0, seed=none)"#,
        doc: "`image.affine` with a turn and a shear along x of up to so many degrees, and shifts of up to these shares of the width and height.",
        example: "image.random_affine(ones([4, 6, 3], uint8), 15, translate=[0.1, 0.1])",
        run: |call| {
            let Ok(translate @ [0.0..=1.0, 0.0..=1.0]) = <[f64; 2]>::try_from(call.arg::<Vec<f64>>("translate")?)
            else {
                bail!("`translate` must be two shares, of the width and the height"; "write it like `[0.1, 0.1]`")
            };
            let (angle, shear) = (symmetric_range(call, "degrees")?, [symmetric_range(call, "shear")?, [0.0; 2]]);
            let op = Warp {
                poses: Some(Poses { angle, translate, scale: range(call, "scale")?, shear }),
                sampling: sampling(call)?,
            };
            moved(call, op, "image", &[])
        },
    },
];

/// `op` of the argument `image`, and of the integer arguments `others`.
fn moved(call: &mut Call, op: impl Geometric, image: &str, others: &[&str]) -> Result<Value> {
    let key = (op.image() == 1).then(|| key(call));
    let others: Vec<Term> = key.into_iter().chain(others.iter().map(|name| call.sizes(name))).collect::<Result<_>>()?;
    move_sample(call, op, image, others)
}

fn resize(call: &mut Call) -> Result<Resize> {
    let methods = [
        ("bilinear", Method::Bilinear),
        ("nearest", Method::Nearest),
        ("bicubic", Method::Bicubic),
        ("area", Method::Area),
        ("lanczos3", Method::Lanczos(3)),
        ("lanczos5", Method::Lanczos(5)),
        ("gaussian", Method::Gaussian),
        ("mitchellcubic", Method::Mitchell),
    ];
    Ok(Resize { method: call.choice("method", &methods)?, antialias: call.arg("antialias")?, keep_aspect: false })
}

/// `parts` are the arguments that make up a `pose`, each with its count of numbers.
fn warp(call: &mut Call, parts: &[(&'static str, usize)], pose: fn(&[&Dense]) -> Result<[Dense; 1]>) -> Result<Value> {
    let mut numbers = Vec::new();
    for &(name, _) in parts {
        let term = call.untyped(name)?;
        term.operand().require(name, "numbers", DType::is_number)?;
        numbers.push(call.convert(&term, DType::Float64)?);
    }
    let parts = parts.to_vec();
    let rule = move |inputs: &[Operand]| {
        for (input, &(name, count)) in inputs.iter().zip(&parts) {
            ensure!(input.shape.size().is_none_or(|size| size == count), "`{name}` can't be {}", input.spec; "give it {}", ["one number", "an x and a y"][count - 1]);
        }
        Ok([TensorSpec::dense(DType::Float64, [Some(6)])])
    };
    let (pose, sampling) = (call.apply_multi(defined(rule, pose), &numbers)?, sampling(call)?);
    move_sample(call, Warp { poses: None, sampling }, "image", pose.into_vec())
}

/// A height and a width, alone or as TensorFlow writes them.
fn steps(call: &mut Call, name: &str) -> Result<[usize; 2]> {
    match call.arg::<Vec<i64>>(name)?[..] {
        [down @ 1..=65_536, across @ 1..=65_536] | [1, down @ 1..=65_536, across @ 1..=65_536, 1] => {
            Ok([down as usize, across as usize])
        }
        _ => bail!("`{name}` must be a positive height and width"; "write it like `[16, 16]` or `[1, 16, 16, 1]`"),
    }
}
