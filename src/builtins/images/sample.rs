//! A sample: a record of an `image` and its annotations.

use super::scale::keeping_scale;
use crate::error::Result;
use crate::interp::{Call, FromValue, Term, Value};
use crate::tensor::ops::image::annotations::{Annotated, Geometric};

/// Applies `op` to the argument `name`, which is images or a sample. `inputs` are its others, in order.
pub fn move_sample(call: &mut Call, op: impl Geometric, name: &str, mut inputs: Vec<Term>) -> Result<Value> {
    let position = op.image();
    let Value::Record(sample) = call.value(name) else {
        inputs.insert(position, call.arg(name)?);
        return Ok(keeping_scale(call.apply(op, &inputs)?, &inputs[position]).into());
    };
    let image = sample.field("image").and_then(|image| Term::from_value(image, call));
    inputs.insert(position, image.map_err(|error| call.blame(name, error))?);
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
        _ if follows(own, field) => (own.clone(), results.next().expect("a result for each field").into()),
        _ => (own.clone(), field.clone()),
    }))
}
