//! A sample: a record of an `image` and its annotations.

use super::scale::keeping_scale;
use crate::error::Result;
use crate::interp::{Call, FromValue, Record, Term, Value};
use crate::tensor::ops::image::annotations::{Annotated, Geometric, left_behind};
use crate::tensor::ops::image::roles::{Role, are_coordinates, names_annotations, names_places};

/// A field of `record` that is one coordinate of a place, beside the other.
fn coordinate_in(record: &Record) -> Option<&str> {
    let is_number = |field: &Value| match field {
        Value::Tensor(term) => term.dtype().is_number(),
        _ => matches!(field, Value::Int(_) | Value::Float(_) | Value::List(_)),
    };
    let names = || record.iter().filter(|(_, field)| is_number(field)).map(|(name, _)| &**name);
    names().find(|across| names().any(|down| are_coordinates(across, down)))
}

/// The path to a field with places in it, among the records of annotations within `record`. A record of any other name
/// is left alone, and so is one with an image of its own.
fn places_within(record: &Record) -> Option<String> {
    record.iter().find_map(|(outer, field)| {
        let Value::Record(inner) = field else { return None };
        if !names_annotations(outer) || inner.get("image").is_some() {
            return None;
        }
        let has_places = |name: &&str| matches!(Role::of(name), Role::Mask | Role::Masks) || names_places(name, 1);
        let own = inner.iter().map(|(name, _)| &**name).find(has_places).or_else(|| coordinate_in(inner));
        Some(format!("{outer}.{}", own.map(str::to_owned).or_else(|| places_within(inner))?))
    })
}

/// Applies `op` to the argument `name`, which is images or a sample. `inputs` are its others, in order.
pub fn move_sample(call: &mut Call, op: impl Geometric, name: &str, mut inputs: Vec<Term>) -> Result<Value> {
    let position = op.image();
    let Value::Record(sample) = call.value(name) else {
        inputs.insert(position, call.arg(name)?);
        return Ok(keeping_scale(call.apply(op, &inputs)?, &inputs[position]).into());
    };
    let image = sample.field("image").and_then(|image| Term::from_value(image, call));
    inputs.insert(position, image.map_err(|error| call.blame(name, error))?);
    if let Some(path) = coordinate_in(&sample).map(str::to_owned).or_else(|| places_within(&sample)) {
        return Err(call.blame(name, left_behind(&path)));
    }
    call.session.canvases.note_fields(sample.iter().map(|(own, _)| &**own));
    let follows = |name: &str, field: &Value| {
        name != "image" && !matches!(field, Value::Record(_) | Value::Tuple(_) | Value::None)
    };
    let mut fields = Vec::new();
    for (own, field) in sample.iter().filter(|(own, field)| follows(own, field)) {
        inputs.push(Term::from_value(field, call).map_err(|error| call.blame(name, error))?);
        fields.push(own.clone());
    }
    let mut results = call.apply_multi(Annotated { op, fields }, &inputs)?.into_iter();
    let image = keeping_scale(results.next().expect("the image"), &inputs[position]);
    Value::record(sample.iter().map(|(own, field)| match &**own {
        "image" => (own.clone(), image.clone().into()),
        _ if follows(own, field) => {
            let moved = results.next().expect("a result for each field");
            // An id that comes back as it is must not look to the lints as if it depended on a random move.
            let is_untouched = Role::of(own) == Role::Other && moved.spec().shape.rank() == Some(0);
            (own.clone(), if is_untouched { field.clone() } else { moved.into() })
        }
        _ => (own.clone(), field.clone()),
    }))
}
