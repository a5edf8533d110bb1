//! Computes once an operation that a function repeats on the same inputs.

use std::hash::{Hash, Hasher};

use rustc_hash::{FxHashMap, FxHasher};

use crate::plan::graph::{Action, Block, Graph, Input, Slot};
use crate::tensor::{Identity, Outputs};

pub fn rewrite(graph: &Graph) -> Option<Graph> {
    let shorter = graph.with_body(without_repeats(graph.body(), Known::default()));
    (shorter.operation_count() < graph.operation_count()).then_some(shorter)
}

type Applied = (Identity, Vec<Input>, Outputs<Slot>);

/// What has been computed at a place in a graph.
#[derive(Clone, Default)]
struct Known {
    /// By a hash of the operation and the slots that it reads.
    applied: FxHashMap<u64, Vec<Applied>>,
    /// For each result of a repeat, the slot that holds it.
    aliases: FxHashMap<Slot, Slot>,
}

impl Known {
    fn resolved(&self, input: &Input) -> Input {
        match input {
            Input::Slot(slot) => Input::Slot(self.aliases.get(slot).copied().unwrap_or(*slot)),
            constant => constant.clone(),
        }
    }

    /// Notes an operation, and says whether it is the first of its kind.
    fn is_new(&mut self, op: Identity, inputs: &[Input], outputs: &Outputs<Slot>) -> bool {
        let mut hasher = FxHasher::default();
        op.hash(&mut hasher);
        for input in inputs {
            match input {
                Input::Slot(slot) => slot.hash(&mut hasher),
                Input::Constant(tensor) => {
                    tensor.flat_values().bytes().iter().take(16).for_each(|byte| byte.hash(&mut hasher))
                }
            }
        }
        let alike = self.applied.entry(hasher.finish()).or_default();
        let Some((.., first)) = alike.iter().find(|(own, own_inputs, _)| *own == op && own_inputs == inputs) else {
            alike.push((op, inputs.into(), outputs.clone()));
            return true;
        };
        self.aliases.extend(outputs.iter().copied().zip(first.iter().copied()));
        false
    }
}

fn without_repeats(block: &Block, mut known: Known) -> Block {
    let mut kept = Vec::new();
    for (action, site) in block.actions() {
        let mut action = action.clone();
        match &mut action {
            Action::Apply { op, inputs, outputs, is_assertion, .. } => {
                inputs.iter_mut().for_each(|input| *input = known.resolved(input));
                if op.identity().is_some_and(|op| !*is_assertion && !known.is_new(op, inputs, outputs)) {
                    continue;
                }
            }
            Action::Draw { .. } => {}
            Action::Branch { condition, sides, .. } => {
                *condition = known.resolved(condition);
                // A side runs on some of the rows only, so what it computes is of no use elsewhere.
                let outer = Known { aliases: known.aliases.clone(), ..Known::default() };
                sides.iter_mut().for_each(|side| *side = without_repeats(side, outer.clone()));
            }
        }
        kept.push((action, site));
    }
    Block::new(kept, block.results().iter().map(|result| known.resolved(result)).collect())
}
