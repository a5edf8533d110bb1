//! Pairs each element with what a function gives for it, in parallel: the first half of every stage that groups.

use super::map::{Calls, Yield};
use crate::engine::{Context, Stream};
use crate::error::{Result, bail};
use crate::plan::{Callback, Chunk, Dataset, ElementSpec, Node, Pieces, Scope, Stage};
use crate::tensor::{DType, Dense, Kind, Tree};

/// A dataset of `(element, key)`, which [`split_keys`] takes apart again.
pub fn keyed(input: &Dataset, key: &Callback) -> Dataset {
    Stage::new(Node::Keyed(key.clone()), &[input], Tree::Tuple(vec![input.spec.clone(), key.spec.clone()])).into()
}

pub fn open(input: &Dataset, key: &Callback, context: &Context) -> Result<Box<dyn Stream>> {
    Calls::open(input, key, context, Yield::OneEach, beside_keys)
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

/// Likewise for any numbers, as a float64 vector.
pub fn numbers(elements: &Chunk, what: &str) -> Result<Dense> {
    match elements.columns(what) {
        Ok(Tree::Leaf(column)) => Ok(column.scalars(what, "number", DType::is_number)?.cast(DType::Float64)),
        _ => bail!("{what} must be one number, found {}", elements.spec(); "return one"),
    }
}
