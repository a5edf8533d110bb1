//! A part of each string.

use super::{Unit, begins_character, check_text_bytes, require_strings};
use crate::error::{Result, bail};
use crate::tensor::ops::broadcast::{self, broadcast_spec};
use crate::tensor::{Batching, DType, Job, Op, Operand, StringsBuilder, Tensor, TensorSpec};
use crate::wording::{excerpt, plural};

/// Inputs: the strings, the positions and the lengths, which broadcast together.
pub struct Substr(pub Unit);

impl Op for Substr {
    fn spec(&self, inputs: &[Operand]) -> Result<TensorSpec> {
        require_strings(&inputs[0], "input")?;
        inputs[1].require_indices("pos")?;
        inputs[2].require_indices("len")?;
        broadcast_spec(inputs, DType::String)
    }

    fn run(&self, job: &Job) -> Result<Tensor> {
        let shape = job.shape();
        let [positions, lengths] = [1, 2].map(|input| job.dense(input).broadcast_to(&shape));
        let (positions, lengths) = (positions.ints(), lengths.ints());
        let mut parts = StringsBuilder::with_capacity(positions.len(), 0);
        for (string, (&position, &length)) in
            broadcast::strings(job.dense(0), &shape).zip(positions.iter().zip(&*lengths))
        {
            let Some(part) = self.part(string, position, length) else {
                let size = match self.0 {
                    Unit::Byte => plural(string.len(), "byte"),
                    Unit::Character => plural(starts(string).count(), "character"),
                };
                bail!(
                    "position {position} is outside the {size} of {}", excerpt(string, 40);
                    "keep `pos` within the length, for example with `minimum` and `strings.length`"
                );
            };
            check_text_bytes((parts.bytes.len() + part.len()) as f64)?;
            parts.push(part);
        }
        Ok(parts.finish(&shape).into())
    }

    fn batching(&self, _: &[bool]) -> Batching {
        Batching::Elementwise
    }
}

impl Substr {
    /// A negative length takes the rest.
    fn part<'a>(&self, string: &'a [u8], position: i64, length: i64) -> Option<&'a [u8]> {
        // Characters are bytes in ASCII.
        if self.0 == Unit::Character && string.len() <= 256 && string.is_ascii() {
            return Substr(Unit::Byte).part(string, position, length);
        }
        let distance = position.unsigned_abs() as usize;
        let start = match (self.0, position) {
            (Unit::Byte, 0..) => distance,
            (Unit::Byte, _) => string.len().checked_sub(distance)?,
            (Unit::Character, 0..) => starts(string).chain([string.len()]).nth(distance)?,
            (Unit::Character, _) => starts(string).nth_back(distance - 1)?,
        };
        let rest = string.get(start..)?;
        let end = match self.0 {
            Unit::Byte => usize::try_from(length).ok(),
            Unit::Character => usize::try_from(length).ok().and_then(|length| starts(rest).nth(length)),
        };
        Some(&rest[..end.map_or(rest.len(), |end| end.min(rest.len()))])
    }
}

/// Where each character begins.
fn starts(string: &[u8]) -> impl DoubleEndedIterator<Item = usize> {
    (0..string.len()).filter(|&at| at == 0 || begins_character(string[at]))
}
