//! `filter`. It moves only row numbers.

use super::map::{Calls, Yield};
use crate::engine::{Context, Stream};
use crate::error::{Result, bail};
use crate::plan::graph::rows_where;
use crate::plan::{Callback, Chunk, Dataset, ElementSpec, ItemSpec, Node, Pieces, Scope, Stage};
use crate::tensor::{DType, Kind, Optional, Traits, Tree};

pub fn filter(input: &Dataset, predicate: Callback) -> Result<Stage> {
    check_predicate(&predicate)?;
    let spec = after_test(&input.spec, &predicate);
    Ok(Stage { spec, ..Stage::over(input, Node::Filter(predicate)) })
}

/// The spec of the elements that have passed `predicate`, which may have left out those with missing values.
fn after_test(spec: &ElementSpec, predicate: &Callback) -> ElementSpec {
    let leaves = spec.leaves().len();
    let graph = predicate.function.equivalent_graph();
    let present = graph.as_ref().map(|graph| graph.present_if_true(leaves)).unwrap_or_default();
    let is_read = graph.map_or_else(|| vec![true; leaves], |graph| graph.reads(leaves));
    let mut positions = 0..;
    spec.map(|leaf| {
        let position = positions.next().unwrap_or_default();
        let ItemSpec::Tensor(spec) = leaf else { return leaf.clone() };
        let traits = match spec.traits {
            traits if present.contains(&position) => Traits { optional: Optional::No, ..traits },
            traits if is_read[position] => traits.chosen(),
            traits => traits,
        };
        ItemSpec::Tensor(spec.clone().with_traits(traits))
    })
}

pub fn open(input: &Dataset, predicate: &Callback, context: &Context) -> Result<Box<dyn Stream>> {
    Calls::open(input, predicate, context, Yield::AtMostOne, keep)
}

pub(super) fn keep(predicate: &Callback, chunk: &Chunk, scope: Scope) -> Pieces {
    let kept = |(elements, answers): (Chunk, Chunk)| passing(predicate, elements, &answers);
    predicate.apply_beside(chunk, scope).map(|piece| piece.and_then(kept)).collect()
}

/// Those of `elements` for which `predicate` has answered true.
pub(super) fn passing(predicate: &Callback, elements: Chunk, answers: &Chunk) -> Result<Chunk> {
    let rows = rows_where(&verdicts(predicate, answers)?, true);
    Ok(if rows.len() == elements.len() { elements } else { elements.pick(rows) })
}

pub(super) fn check_predicate(predicate: &Callback) -> Result<()> {
    let Callback { stage, spec, .. } = predicate;
    let fix = match spec.as_tensor() {
        _ if *spec == crate::plan::ElementSpec::UNKNOWN => return Ok(()),
        Some(spec) if spec.dtype != DType::Bool => "compare it with something, as in `x => x != 0`",
        Some(spec) if spec.kind == Kind::Dense && spec.shape.rank().unwrap_or(0) == 0 => return Ok(()),
        Some(_) => "reduce it with `reduce_any` or `reduce_all`",
        None => "return one condition, as in `x => x > 0`",
    };
    bail!("the function of `{stage}` must return a scalar bool, found {spec}"; "{fix}")
}

/// What a predicate answered for each element.
pub(super) fn verdicts(predicate: &Callback, answers: &Chunk) -> Result<Vec<bool>> {
    let what = format!("the result of the function of `{}`", predicate.stage);
    match answers.columns(predicate.stage)? {
        Tree::Leaf(column) => column.flags(&what),
        _ => bail!("{what} must be a scalar bool, found {}", answers.spec(); "return one condition"),
    }
}
