//! Boxes, masks, outlines and keypoints, which follow their image through any geometric operation.

use std::sync::Arc;

use super::boxes::{BoxFormat, Corners, bounds, check_boxes, check_inside, check_order};
use super::outlines::Outline;
use super::roles::{Role, names_places, names_values_of_points};
use super::warp::{Affine, Sampling};
use super::{keypoints, sizes};
use crate::error::{Culprit, Error, Result, ensure, fault};
use crate::tensor::{DType, Dense, Dim, Layout, MultiOp, Op, Operand, Outputs, StringsBuilder, Tensor, TensorSpec};

/// An operation that moves pixels.
pub trait Geometric: Op {
    /// Which input is the image.
    fn image(&self) -> usize {
        0
    }

    /// Where it takes the points of one image, whose height and width go `from` these `to` those.
    fn map(&self, inputs: &[&Dense], from: [f64; 2], to: [f64; 2]) -> Affine;

    /// Whether its map can turn a left hand into a right one.
    fn may_mirror(&self) -> bool {
        false
    }

    /// How many entries it cuts from the start of the image's last axis, which is a volume's depth.
    fn cut_in_depth(&self, _inputs: &[&Dense]) -> usize {
        0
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

/// `boxes` is their number, if the sample has any. `from` and `to` are the image's shapes.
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
            dims[first..first + 2].copy_from_slice(&to[..2]);
            if role == Role::Mask && dims.len() == 3 && from[2] != to[2] && agree(dims[2], from[2]) {
                // It is cropped in depth if it is as deep as the image, which may not be known yet.
                dims[2] = dims[2].and(from[2]).and(to[2]);
            }
        }
        Role::Keypoints => {
            field.require(name, "numbers", DType::is_number)?;
            field.require_rank(name, 2..=3, "[points, 2] or [objects, points, 2]")?;
            let fits = matches!(dims[dims.len() - 1], None | Some(2 | 3));
            ensure!(fits, "`keypoints` is {}", field.spec; "give each an x and a y in pixels, and perhaps a visibility");
            dtype = if dtype.is_float() { dtype } else { DType::Float32 };
        }
        Role::KeypointPairs | Role::KeypointPairsUpDown => {
            let fits = field.shape.size() == Some(0)
                || dtype.is_integer() && matches!(dims[..], [_, None | Some(2)] | [_, _, None | Some(2)]);
            ensure!(
                fits, "`{name}` is {}", field.spec;
                "write the positions of each left and right point, as in `[[1, 2], [3, 4]]`"
            );
        }
        Role::Outlines if dtype == DType::String && dims.len() < 2 => {}
        Role::Outlines | Role::Other => {
            let has_extent = dims.len() > if boxes.is_some() { 2 } else { 1 };
            if has_extent || dtype.is_number() && names_places(name, dims.len()) {
                return Err(left_behind(name));
            }
        }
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

pub fn left_behind(name: &str) -> Error {
    fault!(
        "`{name}` would stay as it is while its image moves";
        "call it `mask`, `masks`, `keypoints` or `boxes`, as in `boxes: [r.bbox]` for one box; or to leave it alone, \
         put it in a record of its own"
    )
    .blaming(Culprit::Script)
}

fn is_per_box(role: Role, rank: usize) -> bool {
    match role {
        Role::Mask => false,
        Role::Keypoints | Role::KeypointPairs | Role::KeypointPairsUpDown => rank == 3,
        _ => rank > 0,
    }
}

/// The box around its corners, within the frame; none if nothing is left of it.
fn moved_box([left, top, right, bottom]: Corners, map: Affine, [height, width]: [f64; 2]) -> Option<Corners> {
    // Rounding may leave this much of a box that only touches the frame.
    const SLIVER: f64 = 1e-3;
    let corners = [[left, top], [right, top], [left, bottom], [right, bottom]].map(|corner| map.of(corner));
    let [left, top, right, bottom] = bounds(corners.map(|[x, y]| [x.clamp(0.0, width), y.clamp(0.0, height)]));
    (right - left > SLIVER && bottom - top > SLIVER).then_some([left, top, right, bottom])
}

fn moved_outlines(outlines: &Dense, map: Affine, from: [usize; 2], to: [usize; 2]) -> Result<Dense> {
    let mut moved = StringsBuilder::default();
    for text in outlines.strings().iter() {
        moved.push(&Outline::parse(text)?.moved(map, from, to)?.to_json());
    }
    Ok(moved.into_vector().reshaped(outlines.shape()))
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

impl<G: Geometric> Annotated<G> {
    /// Refuses keypoints that could be left with the wrong names, or with the wrong depth.
    fn check_keypoints(&self, fields: &[Operand], from: &[Dim], to: &[Dim]) -> Result<()> {
        let Some(points) = self.find(Role::Keypoints).map(|at| &fields[at]) else { return Ok(()) };
        let [objects @ .., count, numbers] = points.shape.dims()? else { return Ok(()) };
        let pairs = self.find(Role::KeypointPairs).map(|at| &fields[at]);
        let may_swap = self.op.may_mirror() && pairs.is_some_and(|pairs| pairs.shape.size() != Some(0));
        let has_value_for_each = |(name, field): &(&Arc<str>, &Operand)| {
            let Ok([own_objects @ .., own_count]) = field.shape.dims() else { return false };
            // A matrix of just their shape can hardly be anything else.
            let is_alike = !objects.is_empty() && count.is_some() && own_count == count;
            Role::of(name) == Role::Other
                && own_objects.len() == objects.len()
                && agree(*own_count, *count)
                && (is_alike || names_values_of_points(name))
        };
        let other_pairs = self.find(Role::KeypointPairsUpDown).map(|at| &fields[at]);
        let lacks_rows = |pairs: &Operand| match pairs.shape.dims() {
            Ok(&[rows, _, _]) => !objects.first().is_some_and(|&own| agree(own, rows)),
            _ => false,
        };
        let error = match pairs {
            _ if may_swap && let Some((name, _)) = self.fields.iter().zip(fields).find(has_value_for_each) => fault!(
                "`{name}` would stay as it is while a flip swaps left and right `keypoints`";
                "make it their third number; or if it isn't about them, put it in a record of its own"
            ),
            None if self.op.may_mirror() && *count != Some(1) => fault!(
                "a flip must swap left and right `keypoints`, and nothing says which they are";
                "add a field such as `keypoint_pairs: [[1, 2], [3, 4]]`, or `keypoint_pairs: []` if they have no sides"
            ),
            _ if pairs.into_iter().chain(other_pairs).any(lacks_rows) => fault!(
                "`keypoint_pairs` has no row for each object in `keypoints`";
                "select the same objects from both, or give one `[pairs, 2]` for all"
            ),
            _ if *numbers == Some(3) && !agree(from[2], to[2]) => fault!(
                "this crops the last axis of the image, and the third number of `keypoints` could be a depth or a \
                 visibility";
                "keep that axis whole, or mark the points in a `mask`"
            ),
            _ => return Ok(()),
        };
        Err(error.blaming(Culprit::Script))
    }
}

impl<G: Geometric> MultiOp for Annotated<G> {
    fn specs(&self, inputs: &[Operand]) -> Result<Outputs<TensorSpec>> {
        let (own, fields) = inputs.split_at(inputs.len() - self.fields.len());
        let from = own[self.op.image()].require_rank("image", 3..=3, "one image of [height, width, channels]")?;
        let moved = self.op.specs(own)?.remove(0);
        let to = moved.shape.dims()?;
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
            specs.push(field_spec(name, field, boxes, from, to)?);
        }
        self.check_keypoints(fields, from, to)?;
        Ok(specs)
    }

    fn apply(&self, inputs: &[Tensor]) -> Result<Outputs<Tensor>> {
        let specs = self.specs(&inputs.iter().map(Operand::of).collect::<Vec<_>>())?;
        let (own, fields) = inputs.split_at(inputs.len() - self.fields.len());
        let mut results = self.op.apply(own)?;
        let own: Vec<_> = own.iter().map(Tensor::flat_values).collect();
        let [old_height, old_width, old_depth] = sizes(own[self.op.image()]);
        let [height, width, depth] = sizes(results[0].flat_values());
        let from = [old_height, old_width];
        let to = [height, width];
        let [old_size, new_size] = [from, to].map(|sides| sides.map(|side| side as f64));
        let map = self.op.map(&own, old_size, new_size);

        let field = |role| self.find(role).map(|at| fields[at].flat_values());
        let mut boxes = None;
        if let Some((numbers, format)) = field(Role::Boxes).zip(field(Role::BoxFormat)) {
            let format = BoxFormat::named(format.bytes())?;
            let corners = format.read(numbers, old_size);
            check_order(&corners).and_then(|()| check_inside(&corners, old_size))?;
            let moved =
                corners.into_iter().enumerate().filter_map(|(row, own)| Some((row, moved_box(own, map, new_size)?)));
            let (kept, corners): (Vec<_>, Vec<_>) = moved.unzip();
            boxes = Some((kept, format.write(&corners, new_size)));
        }
        let without_dropped_boxes =
            |role, field: &Tensor| match (boxes.as_ref().filter(|_| is_per_box(role, field.rank())), field) {
                (Some((rows, _)), Tensor::Ragged(ragged)) => ragged.take(rows).into(),
                (Some((rows, _)), _) => field.flat_values().take(rows).into(),
                (None, _) => field.clone(),
            };

        let fill = field(Role::MaskFill).map_or(0.0, |fill| fill.cast(DType::Float64).values()[0]);
        let pairs = self.find(Role::KeypointPairsUpDown).filter(|_| map.is_upside_down());
        let pairs = pairs.or(self.find(Role::KeypointPairs));
        let pairs = pairs.map(|at| without_dropped_boxes(Role::KeypointPairs, &fields[at]));
        for ((name, field), spec) in self.fields.iter().zip(fields).zip(&specs[1..]) {
            let role = Role::of(name);
            let kept = without_dropped_boxes(role, field);
            let values = kept.flat_values();
            results.push(match (role, &boxes) {
                (Role::Boxes, Some((_, moved))) => moved.cast(spec.dtype).into(),
                (Role::Mask, _) if depth < old_depth && values.shape().get(2) == Some(&old_depth) => {
                    let mut slab = Layout::row_major(values.shape());
                    slab.narrow(2, self.op.cut_in_depth(&own), depth, 1);
                    moved_masks(&values.strided(&slab), 0, map, to, fill).into()
                }
                (Role::Mask, _) => moved_masks(values, 0, map, to, fill).into(),
                (Role::Masks, _) => moved_masks(values, 1, map, to, 0.0).into(),
                (Role::Keypoints, _) => {
                    let pairs = pairs.as_ref().map(Tensor::flat_values);
                    keypoints::moved(values, pairs, map, new_size)?.cast(spec.dtype).into()
                }
                (Role::Outlines, _) if values.dtype() == DType::String => moved_outlines(values, map, from, to)?.into(),
                _ => kept,
            });
        }
        Ok(results)
    }
}
