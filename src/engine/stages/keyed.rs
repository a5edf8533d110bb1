//! Pairs each element with what a function gives for it, in parallel: the first half of every stage that groups.

use super::map::{Calls, Yield};
use crate::engine::{Callback, Chunk, Dataset, ElementSpec, Pieces, Scope, Stage};
use crate::error::{Result, bail};
use crate::tensor::{DType, Dense, Kind, Tree};

/// A dataset of `(element, key)`, which [`split_keys`] takes apart again.
pub fn keyed(input: &Dataset, key: &Callback) -> Dataset {
    let (source, callback, spec) =
        (input.clone(), key.clone(), Tree::Tuple(vec![input.spec.clone(), key.spec.clone()]));
    let stage = Stage::over(input, spec, input.size, move |reader, context| {
        Calls::open(reader, &source, &callback, context, Yield::OneEach, beside_keys)
    });
    Dataset::new(None, key.called_by(stage))
}

fn beside_keys(key: &Callback, chunk: &Chunk, scope: Scope) -> Pieces {
    let chunk = chunk.materialized();
    let pairs = key.apply_beside(&chunk, scope).map(|piece| {
        piece.map(|(elements, keys)| elements.with_lanes(Tree::Tuple(vec![elements.lanes(), keys.lanes()])))
    });
    pairs.collect()
}

/// The elements and the keys.
pub fn split_keys(pairs: &Chunk) -> (Chunk, Chunk) {
    let part = |item: usize| pairs.with_lanes(pairs.table_lanes().children()[item].map(|lane| pairs.select(lane)));
    (part(0), part(1))
}

/// Refuses a function whose result can't be an integer scalar.
pub fn check_integer(function: &Callback) -> Result<()> {
    match function.spec.as_tensor() {
        Some(spec) if spec.dtype.is_integer() && spec.kind == Kind::Dense && spec.shape.rank().unwrap_or(0) == 0 => {
            Ok(())
        }
        _ if function.spec == ElementSpec::UNKNOWN => Ok(()),
        _ => {
            bail!("the function of `{}` must return an integer scalar, found {}", function.stage, function.spec; "return one integer")
        }
    }
}

/// Elements that must be integer scalars, as an int64 vector. `what` one is goes into the error if they aren't.
pub fn integers(elements: &Chunk, what: &str) -> Result<Dense> {
    match elements.columns(what) {
        Ok(Tree::Leaf(column)) => Ok(column.scalars(what, "integer", DType::is_integer)?.cast(DType::Int64)),
        _ => bail!("{what} must be a scalar integer, found {}", elements.spec(); "return one integer"),
    }
}
