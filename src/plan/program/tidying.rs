//! Rewrites of a listing that spare a loop some steps in each turn.

use std::sync::Arc;

use super::listing::{End, Listing, op_as};
use crate::plan::graph::{Action, Input};
use crate::tensor::ops::index::{Index, Subscript};

pub fn tidy(listing: &mut Listing) {
    let reads = listing.read_counts();
    // An inner `and` comes before the one that reads it, so the outer must be done first.
    for block in (0..listing.blocks.len()).rev() {
        branch_before_joining(listing, block, &reads);
        join_subscripts(&mut listing.blocks[block].actions, &reads);
    }
}

/// The sides of `a and b` meet only to branch on their result. Here each side branches for itself.
fn branch_before_joining(listing: &mut Listing, joint: usize, reads: &[usize]) {
    let End::Branch { condition: Input::Slot(flag), targets } = listing.blocks[joint].end else { return };
    if !listing.blocks[joint].actions.is_empty() || reads[flag] > 1 {
        return;
    }
    for block in &mut listing.blocks {
        if let End::Goto { target, moves } = &block.end
            && let [(to, from)] = &moves[..]
            && (*target, *to) == (joint, flag)
        {
            block.end = End::Branch { condition: from.clone(), targets };
        }
    }
}

/// `m[i][j]` becomes `m[i, j]`, which makes no tensor of the row.
fn join_subscripts(actions: &mut Vec<Action>, reads: &[usize]) {
    let is_plain = |action: &Action| {
        op_as::<Index>(action).is_some_and(|index| index.0.iter().all(|&subscript| subscript == Subscript::At))
    };
    for second in (0..actions.len()).rev() {
        let Some(Action::Apply { inputs, .. }) = actions.get(second).filter(|action| is_plain(action)) else {
            continue;
        };
        let Input::Slot(row) = inputs[0] else { continue };
        let makes_row = |action: &Action| is_plain(action) && action.writes() == [row];
        let Some(first) = actions.iter().position(makes_row).filter(|_| reads[row] == 1) else { continue };
        if let Action::Apply { inputs: outer, .. } = actions.remove(first)
            && let Action::Apply { op, inputs, .. } = &mut actions[second - 1]
        {
            inputs.splice(..1, outer);
            *op = Arc::new(Index(vec![Subscript::At; inputs.len() - 1]));
        }
    }
}
