//! Whether float pixels run from 0 to 1, or over the range of the integers that they were made from.

use crate::error::{Culprit, Result, fault};
use crate::interp::{Call, Term};
use crate::tensor::Traits;

/// Notes that floats made from `source` are on its scale.
pub fn keeping_scale(result: Term, source: &Term) -> Term {
    let scale = Some(source.dtype()).filter(|dtype| dtype.is_integer()).or(source.traits().pixels_of);
    let traits = Traits { pixels_of: scale.filter(|_| result.dtype().is_float()), ..result.traits() };
    result.with_traits(traits)
}

/// Refuses an argument of floats that are known not to run from 0 to 1.
pub fn require_unit_scale(call: &mut Call, name: &str) -> Result<()> {
    let image: Term = call.arg(name)?;
    let Some(dtype) = image.traits().pixels_of.filter(|_| image.dtype().is_float()) else { return Ok(()) };
    let greatest = *dtype.integer_range().end();
    let error = fault!(
        "`{}` takes floats to run from 0 to 1, but these were made from {dtype} and run up to {greatest}", call.name();
        "call `image.convert_image_dtype(x, float32)` before the resize or cast; or divide by {greatest}; or, to get {dtype} back, `cast`"
    );
    Err(call.blame(name, error.blaming(Culprit::Script)))
}
