//! A sample: a record of an `image` and its annotations.

use super::scale::keeping_scale;
use crate::error::Result;
use crate::interp::{Call, FromValue, Term, Value};
use crate::tensor::ops::image::annotations::{Annotated, Geometric, left_behind};
use crate::tensor::ops::image::roles::{Role, names_places};

/// The records in which data sets keep an image's own annotations. A record of any other name is left alone.
const OWN_RECORDS: [&str; 5] = ["objects", "annotations", "instances", "target", "faces"];

/// Applies `op` to the argument `name`, which is images or a sample. `inputs` are its others, in order.
pub fn move_sample(call: &mut Call, op: impl Geometric, name: &str, mut inputs: Vec<Term>) -> Result<Value> {
    let position = op.image();
    let Value::Record(sample) = call.value(name) else {
        inputs.insert(position, call.arg(name)?);
        return Ok(keeping_scale(call.apply(op, &inputs)?, &inputs[position]).into());
    };
    let image = sample.field("image").and_then(|image| Term::from_value(image, call));
    inputs.insert(position, image.map_err(|error| call.blame(name, error))?);
    for (outer, field) in sample.iter().filter(|(own, _)| OWN_RECORDS.contains(&&***own)) {
        let Value::Record(record) = field else { continue };
        let has_places = |own: &str| matches!(Role::of(own), Role::Mask | Role::Masks) || names_places(own, 1);
        if let Some((inner, _)) = record.iter().find(|(own, _)| has_places(own)) {
            return Err(call.blame(name, left_behind(&format!("{outer}.{inner}"))));
        }
    }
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
