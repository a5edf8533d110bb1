//! Moves a `shard` before the `map`s above it, so that no process computes the elements of the others.
//!
//! `take`, `skip` and a rank's share need no rule: demand and skipping travel upstream as a pass runs.

use crate::limits::with_stack;
use crate::plan::{Callback, Dataset, Node, Remainder, Stage};

pub fn rewrite(stage: &Dataset) -> Option<Dataset> {
    // Padding repeats an element, which a random function would then make anew.
    let Node::Shard { count, index, remainder: Remainder::Keep | Remainder::Drop } = stage.node else { return None };
    let map = &stage.inputs[0];
    let Node::Map(function) = &map.node else { return None };
    if function.has_effects || function.sharded != (0, 0) || count == 1 {
        return None;
    }
    let before = &map.inputs[0];
    // To the function it must look like the input that it had.
    let shard = Stage { salt: before.salt, batched: before.batched, ..Stage::over(before, stage.node.clone()) };
    let shard = Dataset::new(stage.site(), shard);
    let shard = with_stack(|| rewrite(&shard)).unwrap_or(shard);
    let moved = stage.made_by(Node::Map(Callback { sharded: (index, count - 1), ..function.clone() }), vec![shard]);
    Some(Dataset::new(map.site(), Stage { name: map.name, ..Stage::clone(&moved) }))
}
