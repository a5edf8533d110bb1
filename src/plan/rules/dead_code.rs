//! Drops the operations whose results nothing reads. Assertions stay, and so do draws, which later ones count.

use rustc_hash::FxHashSet;

use crate::plan::graph::{Action, Block, Graph, Input, Slot, slots};

pub fn rewrite(graph: &Graph) -> Option<Graph> {
    let live = with_results(graph, graph.body().results().into());
    (live.operation_count() < graph.operation_count()).then_some(live)
}

/// What of `graph` is needed for `results`, which take the place of its own.
pub fn with_results(graph: &Graph, results: Vec<Input>) -> Graph {
    graph.with_body(live_part(graph.body(), results))
}

fn live_part(block: &Block, results: Vec<Input>) -> Block {
    let mut live: FxHashSet<Slot> = slots(&results).collect();
    let mut kept = Vec::new();
    for (action, site) in block.actions().rev() {
        let action = match action {
            Action::Apply { outputs, is_assertion: false, .. } if !outputs.iter().any(|slot| live.contains(slot)) => {
                continue;
            }
            Action::Branch { condition, sides, outputs } => {
                let is_live = |position: &usize| live.contains(&outputs[*position].0);
                let positions: Vec<_> = (0..outputs.len()).filter(is_live).collect();
                let side =
                    |side: &Block| live_part(side, positions.iter().map(|&at| side.results()[at].clone()).collect());
                let sides = Box::new([side(&sides[0]), side(&sides[1])]);
                if positions.is_empty() && sides.iter().all(|side| side.actions().next().is_none()) {
                    continue;
                }
                Action::Branch {
                    condition: condition.clone(),
                    sides,
                    outputs: positions.iter().map(|&at| outputs[at]).collect(),
                }
            }
            other => other.clone(),
        };
        live.extend(action.reads());
        kept.push((action, site));
    }
    kept.reverse();
    Block::new(kept, results)
}
