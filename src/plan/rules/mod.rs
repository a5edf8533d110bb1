//! Rewrites that make a plan quicker and leave its elements as they are. A rule is one file.

mod dead_code;
mod fetch_last;
mod frames;
mod fuse;
mod merge;
mod prune;
mod repeats;
mod shard_first;
mod shuffle_first;

use rustc_hash::{FxHashMap, FxHashSet};

pub use self::merge::ignores_position;
use super::graph::Graph;
use super::{Callback, Dataset, Node};
use crate::limits::with_stack;

/// What the consumer of a plan lets the rules do.
#[derive(Clone, Copy)]
pub struct Latitude {
    /// Whether work whose result nobody reads may be left out, along with its errors.
    pub skips_work: bool,
    /// Whether stages may become one, which hides from a profile what each costs.
    pub merges: bool,
}

/// The plan that is run in place of `written`.
pub fn rewritten(written: &Dataset, latitude: Latitude) -> Dataset {
    let mut plan = everywhere(written, frames::rewrite);
    plan = everywhere(&plan, fetch_last::rewrite);
    plan = everywhere(&plan, |stage| each_graph(stage, repeats::rewrite));
    // Under `ignore_errors`, an error decides which elements there are.
    if latitude.skips_work && !any_stage(&plan, |stage| matches!(stage.node, Node::IgnoreErrors { .. })) {
        plan = everywhere(&plan, |stage| each_graph(stage, dead_code::rewrite));
        plan = everywhere(&plan, shard_first::rewrite);
        plan = everywhere(&plan, shuffle_first::rewrite);
        plan = prune::rewrite(&plan);
    }
    plan = everywhere(&plan, |stage| each_graph(stage, fuse::rewrite));
    if latitude.merges {
        plan = everywhere(&plan, merge::rewrite);
    }
    plan
}

/// Whether `holds` of `plan` or of any stage before it.
pub fn any_stage(plan: &Dataset, holds: impl Fn(&Dataset) -> bool) -> bool {
    let (mut waiting, mut seen) = (vec![plan], FxHashSet::default());
    while let Some(stage) = waiting.pop() {
        if holds(stage) {
            return true;
        }
        waiting.extend(stage.inputs.iter().filter(|input| seen.insert(input.id())));
    }
    false
}

/// Offers `rule` each stage, from the sources on. It gives none for one that it leaves as it is.
fn everywhere(plan: &Dataset, rule: impl Fn(&Dataset) -> Option<Dataset>) -> Dataset {
    fn visit(
        stage: &Dataset,
        rule: &dyn Fn(&Dataset) -> Option<Dataset>,
        done: &mut FxHashMap<usize, Dataset>,
    ) -> Dataset {
        if let Some(known) = done.get(&stage.id()) {
            return known.clone();
        }
        let inputs = stage.inputs.iter().map(|input| with_stack(|| visit(input, rule, done))).collect();
        let rebuilt = with_inputs(stage, inputs);
        let result = rule(&rebuilt).unwrap_or(rebuilt);
        done.insert(stage.id(), result.clone());
        result
    }
    visit(plan, &rule, &mut FxHashMap::default())
}

fn with_inputs(stage: &Dataset, inputs: Vec<Dataset>) -> Dataset {
    let is_unchanged = stage.inputs.iter().zip(&inputs).all(|(old, new)| old.is(new));
    if is_unchanged { stage.clone() } else { stage.made_by(stage.node.clone(), inputs) }
}

/// `stage` with the graph that `rule` makes of its function's.
fn each_graph(stage: &Dataset, rule: impl FnOnce(&Graph) -> Option<Graph>) -> Option<Dataset> {
    let mut node = stage.node.clone();
    let function: &mut Callback = match &mut node {
        Node::Map(function) | Node::Filter(function) | Node::Keyed(function) => function,
        _ => return None,
    };
    *function = function.with_graph(rule(&*function.function.fixed_graph()?)?);
    Some(stage.made_by(node, stage.inputs.clone()))
}
