//! Boxes, masks and keypoints, which follow their image through any geometric operation.

use std::sync::Arc;

use super::boxes::{BoxFormat, Corners, check_boxes, check_order};
use super::sizes;
use super::warp::{Affine, Sampling};
use crate::error::{Result, bail, ensure};
use crate::tensor::{DType, Dense, Dim, MultiOp, Op, Operand, Outputs, Tensor, TensorSpec};

/// An operation that moves pixels.
pub trait Geometric: Op {
    /// Which input is the image.
    fn image(&self) -> usize {
        0
    }

    /// Where it takes the points of one image, whose height and width go `from` these `to` those.
    fn map(&self, inputs: &[&Dense], from: [f64; 2], to: [f64; 2]) -> Affine;
}

/// What a field of a sample is, as its name tells.
#[derive(Clone, Copy, PartialEq)]
pub enum Role {
    Boxes,
    BoxFormat,
    /// A class for each pixel.
    Mask,
    /// One for each object.
    Masks,
    MaskFill,
    Keypoints,
    Other,
}

impl Role {
    pub fn of(name: &str) -> Role {
        match name {
            "boxes" => Role::Boxes,
            "box_format" => Role::BoxFormat,
            "mask" => Role::Mask,
            "masks" => Role::Masks,
            "mask_fill" => Role::MaskFill,
            "keypoints" => Role::Keypoints,
            _ => Role::Other,
        }
    }
}

/// Inputs: those of `op`, and then the `fields`. Results: the image, and then the fields.
pub struct Annotated<G> {
    pub op: G,
    pub fields: Vec<Arc<str>>,
}

impl<G> Annotated<G> {
    fn find(&self, role: Role) -> Option<usize> {
        self.fields.iter().position(|name| Role::of(name) == role)
    }
}

fn agree(a: Dim, b: Dim) -> bool {
    a.zip(b).is_none_or(|(a, b)| a == b)
}

/// `boxes` is their number, if the sample has any. `from` and `to` are the image's sides.
fn field_spec(name: &str, field: &Operand, boxes: Option<Dim>, from: &[Dim], to: &[Dim]) -> Result<TensorSpec> {
    field.refuse_sparse()?;
    let (role, mut dims, mut dtype) = (Role::of(name), field.shape.dims()?.to_vec(), field.dtype);
    match role {
        Role::Boxes => {
            field.require_rank(name, 2..=2, "[boxes, 4]")?;
            (dtype, dims[1]) = (check_boxes(field)?, Some(4));
        }
        Role::BoxFormat | Role::MaskFill => {
            field.require_scalar(name)?;
            let is_text = role == Role::BoxFormat;
            field.require(name, if is_text { "a string" } else { "a number" }, |dtype| {
                (dtype == DType::String) == is_text
            })?;
            field.value.filter(|_| is_text).map(|name| BoxFormat::named(name.flat_values().bytes())).transpose()?;
        }
        Role::Mask | Role::Masks => {
            let first = usize::from(role == Role::Masks);
            field.require(name, "numbers or bools", |dtype| dtype != DType::String)?;
            field.require_rank(name, 2 + first..=3, ["[height, width]", "[objects, height, width]"][first])?;
            let fits = agree(dims[first], from[0]) && agree(dims[first + 1], from[1]);
            ensure!(fits, "`{name}` is {}, which isn't the size of its image", field.spec; "move both in one record, from the start");
            dims[first..first + 2].copy_from_slice(to);
        }
        Role::Keypoints => {
            field.require(name, "numbers", DType::is_number)?;
            field.require_rank(name, 2..=3, "[points, 2] or [objects, points, 2]")?;
            let fits = matches!(dims[dims.len() - 1], None | Some(2 | 3));
            ensure!(fits, "`keypoints` is {}", field.spec; "give each an x and a y in pixels, and perhaps a visibility");
            dtype = if dtype.is_float() { dtype } else { DType::Float32 };
        }
        Role::Other if dims.len() > if boxes.is_some() { 2 } else { 1 } => bail!(
            "`{name}` would stay as it is while its image moves";
            "call it `mask`, `masks`, `boxes` or `keypoints`; or to leave it alone, put it in a record of its own"
        ),
        Role::Other => {}
    }
    if let Some(boxes) = boxes.filter(|_| is_per_box(role, dims.len())) {
        ensure!(
            agree(dims[0], boxes), "`{name}` is {}, and needs a row for each box, of which there are {}", field.spec, boxes.unwrap_or(0);
            "if it isn't about the boxes, put it in a record of its own"
        );
        dims[0] = None;
    }
    Ok(field.with_shape(dims).with_dtype(dtype))
}

fn is_per_box(role: Role, rank: usize) -> bool {
    match role {
        Role::Mask => false,
        Role::Keypoints => rank == 3,
        _ => rank > 0,
    }
}

/// The box around its corners, within the frame; none if nothing is left of it.
fn moved_box([left, top, right, bottom]: Corners, map: Affine, [height, width]: [f64; 2]) -> Option<Corners> {
    // Rounding may leave this much of a box that only touches the frame.
    const SLIVER: f64 = 1e-3;
    let corners = [[left, top], [right, top], [left, bottom], [right, bottom]].map(|corner| map.of(corner));
    let [[left, right], [top, bottom]] = [(0, width), (1, height)].map(|(axis, side)| {
        let places = corners.map(|corner| corner[axis].clamp(0.0, side));
        [places.into_iter().fold(side, f64::min), places.into_iter().fold(0.0, f64::max)]
    });
    (right - left > SLIVER && bottom - top > SLIVER).then_some([left, top, right, bottom])
}

/// A point that leaves the frame loses its visibility, and one that has none stays as it is.
fn moved_points(points: &Dense, map: Affine, [height, width]: [f64; 2]) -> Dense {
    let mut numbers = points.cast(DType::Float64).values::<f64>().to_vec();
    for point in numbers.chunks_exact_mut(points.shape()[points.rank() - 1]).filter(|point| point.get(2) != Some(&0.0))
    {
        let [x, y] = map.of([point[0], point[1]]);
        point[..2].copy_from_slice(&[x, y]);
        if !(0.0..=width).contains(&x) || !(0.0..=height).contains(&y) {
            point[2..].fill(0.0);
        }
    }
    Dense::new(points.shape(), numbers)
}

/// Each `[height, width]` of `masks`, which has `lead` axes before those.
fn moved_masks(masks: &Dense, lead: usize, map: Affine, to: [usize; 2], fill: f64) -> Dense {
    let (outer, own) = masks.shape().split_at(lead);
    let (sampling, shape) = (Sampling { is_bilinear: false, fill: vec![fill] }, [outer, &to, &own[2..]].concat());
    let image = [own[0], own[1], own[2..].iter().product()];
    let each = (0..outer.iter().product()).map(|mask| masks.view(mask * image.iter().product::<usize>(), &image));
    let moved: Vec<_> = each.map(|mask| sampling.warped(&mask, map, to)).collect();
    if moved.is_empty() { Dense::zeros(masks.dtype(), &shape) } else { Dense::join(&moved, &shape) }
}

impl<G: Geometric> MultiOp for Annotated<G> {
    fn specs(&self, inputs: &[Operand]) -> Result<Outputs<TensorSpec>> {
        let (own, fields) = inputs.split_at(inputs.len() - self.fields.len());
        let from = own[self.op.image()].require_rank("image", 3..=3, "one image of [height, width, channels]")?;
        let moved = self.op.specs(own)?.remove(0);
        ensure!(
            self.find(Role::Boxes).is_none() || self.find(Role::BoxFormat).is_some(), "nothing says what the numbers of these `boxes` are";
            "add a field such as `box_format: \"xyxy\"`"
        );
        let boxes = self
            .find(Role::Boxes)
            .map(|at| fields[at].shape.dims().map(|dims| dims.first().copied().flatten()))
            .transpose()?;
        let mut specs = Outputs::from_iter([moved.clone()]);
        for (name, field) in self.fields.iter().zip(fields) {
            specs.push(field_spec(name, field, boxes, &from[..2], &moved.shape.dims()?[..2])?);
        }
        Ok(specs)
    }

    fn apply(&self, inputs: &[Tensor]) -> Result<Outputs<Tensor>> {
        let specs = self.specs(&inputs.iter().map(Operand::of).collect::<Vec<_>>())?;
        let (own, fields) = inputs.split_at(inputs.len() - self.fields.len());
        let mut results = self.op.apply(own)?;
        let [from, to] =
            [&own[self.op.image()], &results[0]].map(|image| sizes(image.flat_values())).map(|own| [own[0], own[1]]);
        let [old_size, new_size] = [from, to].map(|sides| sides.map(|side| side as f64));
        let map = self.op.map(&own.iter().map(Tensor::flat_values).collect::<Vec<_>>(), old_size, new_size);
        let field = |role| self.find(role).map(|at| fields[at].flat_values());
        let mut boxes = None;
        if let Some((numbers, format)) = field(Role::Boxes).zip(field(Role::BoxFormat)) {
            let format = BoxFormat::named(format.bytes())?;
            let corners = format.read(numbers, old_size);
            check_order(&corners)?;
            let moved =
                corners.into_iter().enumerate().filter_map(|(row, own)| Some((row, moved_box(own, map, new_size)?)));
            let (kept, corners): (Vec<_>, Vec<_>) = moved.unzip();
            boxes = Some((kept, format.write(&corners, new_size)));
        }
        let fill = field(Role::MaskFill).map_or(0.0, |fill| fill.cast(DType::Float64).values()[0]);
        for ((name, field), spec) in self.fields.iter().zip(fields).zip(&specs[1..]) {
            let role = Role::of(name);
            let kept = match (boxes.as_ref().filter(|_| is_per_box(role, field.rank())), field) {
                (Some((rows, _)), Tensor::Ragged(ragged)) => ragged.take(rows).into(),
                (Some((rows, _)), _) => field.flat_values().take(rows).into(),
                (None, _) => field.clone(),
            };
            results.push(match (role, &boxes) {
                (Role::Boxes, Some((_, moved))) => moved.cast(spec.dtype).into(),
                (Role::Mask, _) => moved_masks(kept.flat_values(), 0, map, to, fill).into(),
                (Role::Masks, _) => moved_masks(kept.flat_values(), 1, map, to, 0.0).into(),
                (Role::Keypoints, _) => moved_points(kept.flat_values(), map, new_size).cast(spec.dtype).into(),
                _ => kept,
            });
        }
        Ok(results)
    }
}
