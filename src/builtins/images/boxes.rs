//! Boxes, and the masks of COCO's objects.

use std::sync::Arc;

use crate::error::{Result, ensure};
use crate::interp::{Builtin, Call, Value};
use crate::tensor::ops::defined::defined;
use crate::tensor::ops::image::boxes::{BoxFormat, check_boxes, check_order, intersection_over_union};
use crate::tensor::ops::image::outlines::Outline;
use crate::tensor::{DType, Dense, Operand, TensorSpec};

pub const BUILTINS: &[Builtin] = &[
    Builtin {
        signature: "image.convert_boxes(boxes, source, target, size=none)",
        doc: "Boxes in another format; between pixels and shares it needs the image's `size`, as a height and a width.",
        example: r#"image.convert_boxes([[10, 20, 30, 40]], "xywh", "rel_xyxy", [100, 200])"#,
        run: convert_boxes,
    },
    Builtin {
        signature: "image.box_iou(boxes1, boxes2, box_format)",
        doc: "The intersection over the union of each box of the first with each of the second.",
        example: r#"image.box_iou([[0, 0, 2, 2]], [[1, 0, 3, 2], [5, 5, 6, 6]], "xyxy")"#,
        run: box_iou,
    },
    Builtin {
        signature: "image.decode_coco_masks(segmentation, size)",
        doc: "The polygons or run lengths that `read_coco` gives, as uint8 masks of `[objects, height, width]`.",
        example: r#"image.decode_coco_masks(["[[0, 0, 4, 0, 0, 4]]"], [4, 4])"#,
        run: decode_coco_masks,
    },
];

/// Refuses all but a height and a width, or an image's shape.
fn check_size(size: &Operand) -> Result<[Option<usize>; 2]> {
    let sides = size.sizes("size")?;
    ensure!(matches!(sides.len(), 2 | 3), "`size` must be a height and a width"; "pass `shape(image)`");
    Ok([sides[0], sides[1]])
}

fn convert_boxes(call: &mut Call) -> Result<Value> {
    let has_size = call.has("size");
    let rule = |inputs: &[Operand]| {
        for format in &inputs[1..3] {
            format
                .require_scalar("a format")
                .and(format.require("a format", "a string", |dtype| dtype == DType::String))?;
            format.value.map(|name| BoxFormat::named(name.flat_values().bytes())).transpose()?;
        }
        check_size(&inputs[3])?;
        Ok([inputs[0].with_dtype(check_boxes(&inputs[0])?)])
    };
    let op = defined(rule, move |inputs| {
        let (source, target) = (BoxFormat::named(inputs[1].bytes())?, BoxFormat::named(inputs[2].bytes())?);
        ensure!(has_size || source.is_relative == target.is_relative, "shares and pixels convert only with the image's size"; "pass `size=shape(image)`");
        let size = [0, 1].map(|axis| inputs[3].ints()[axis] as f64);
        let corners = source.read(inputs[0], size);
        check_order(&corners).map(|()| [target.write(&corners, size).reshaped(inputs[0].shape())])
    });
    let size = if has_size { call.sizes("size")? } else { Dense::sizes([1, 1]).into() };
    let inputs = [call.arg("boxes")?, call.arg("source")?, call.arg("target")?, size];
    Ok(call.apply_multi(op, &inputs)?.remove(0).into())
}

fn box_iou(call: &mut Call) -> Result<Value> {
    let format = BoxFormat::named(&call.arg::<Arc<[u8]>>("box_format")?)?;
    let rule = |inputs: &[Operand]| {
        let count = |boxes: &Operand| {
            check_boxes(boxes).and(boxes.require_rank("boxes", 2..=2, "[boxes, 4]").map(|dims| dims[0]))
        };
        Ok([TensorSpec::dense(DType::Float32, [count(&inputs[0])?, count(&inputs[1])?])])
    };
    let op = defined(rule, move |inputs| {
        let [rows, columns] = [0, 1].map(|input| format.read(inputs[input], [1.0; 2]));
        check_order(&rows).and(check_order(&columns))?;
        let shares = rows.iter().flat_map(|a| columns.iter().map(|b| intersection_over_union(a, b)));
        Ok([Dense::new(&[rows.len(), columns.len()], shares.collect())])
    });
    call.run_one(op, &["boxes1", "boxes2"])
}

fn decode_coco_masks(call: &mut Call) -> Result<Value> {
    let rule = |inputs: &[Operand]| {
        inputs[0].require("segmentation", "strings", |dtype| dtype == DType::String)?;
        let [height, width] = check_size(&inputs[1])?;
        Ok([TensorSpec::dense(
            DType::UInt8,
            [inputs[0].require_rank("segmentation", 1..=1, "a vector")?[0], height, width],
        )])
    };
    let op = defined(rule, |inputs| {
        let [height, width] = [0, 1].map(|axis| inputs[1].ints()[axis] as usize);
        let mut masks = vec![0u8; inputs[0].size() * height * width];
        for (text, mask) in inputs[0].strings().iter().zip(masks.chunks_exact_mut((height * width).max(1))) {
            Outline::parse(text)?.draw(mask, width)?;
        }
        Ok([Dense::new(&[inputs[0].size(), height, width], masks)])
    });
    let inputs = [call.arg("segmentation")?, call.sizes("size")?];
    Ok(call.apply_multi(op, &inputs)?.remove(0).into())
}
