//! Which leaves of an element are surely not missing once a predicate has said true of it.

use std::collections::BTreeSet;

use rustc_hash::FxHashMap;

use super::{Action, Block, Graph, Input, Slot};
use crate::tensor::OnMissing;
use crate::tensor::ops::pointwise::Pointwise;
use crate::tensor::ops::unary::Unary;

/// Some leaves. None stands for all of them, in a case that can't arise.
#[derive(Clone)]
struct Leaves(Option<BTreeSet<Slot>>);

impl Leaves {
    const ALL: Leaves = Leaves(None);
    const NONE: Leaves = Leaves(Some(BTreeSet::new()));

    fn union(&self, other: &Leaves) -> Leaves {
        Leaves(self.0.as_ref().zip(other.0.as_ref()).map(|(a, b)| a | b))
    }

    fn intersection(&self, other: &Leaves) -> Leaves {
        match (&self.0, &other.0) {
            (Some(a), Some(b)) => Leaves(Some(a & b)),
            (None, only) | (only, None) => Leaves(only.clone()),
        }
    }
}

/// The leaves that are present if a value is false, and those if it is true. Those in both are if it is present at all.
#[derive(Clone)]
struct Facts {
    given: [Leaves; 2],
    may_be_missing: bool,
}

impl Facts {
    fn if_present(leaves: Leaves) -> Facts {
        Facts { given: [leaves.clone(), leaves], may_be_missing: true }
    }

    fn present(&self) -> Leaves {
        self.given[0].intersection(&self.given[1])
    }
}

impl Graph {
    /// The positions of those leaves, among the element's `leaves`.
    pub fn present_if_true(&self, leaves: usize) -> BTreeSet<usize> {
        let mut known = (0..leaves).map(|leaf| (leaf, Facts::if_present(Leaves(Some([leaf].into()))))).collect();
        let result = results_of(&self.body, &mut known).pop();
        result.and_then(|facts| facts.given[1].0.clone()).unwrap_or_default()
    }
}

fn facts_of(input: &Input, known: &FxHashMap<Slot, Facts>) -> Facts {
    let mut facts = Facts::if_present(Leaves::NONE);
    match input {
        Input::Slot(slot) => return known.get(slot).cloned().unwrap_or(facts),
        Input::Constant(tensor) => {
            if let (&[flag @ (0 | 1)], crate::tensor::DType::Bool) = (tensor.flat_values().bytes(), tensor.dtype()) {
                facts.given[usize::from(flag == 0)] = Leaves::ALL;
                facts.may_be_missing = tensor.has_missing_values();
            }
        }
    }
    facts
}

fn results_of(block: &Block, known: &mut FxHashMap<Slot, Facts>) -> Vec<Facts> {
    for (action, _) in block.actions() {
        match action {
            Action::Apply { op, inputs, outputs, .. } => {
                let inputs: Vec<_> = inputs.iter().map(|input| facts_of(input, known)).collect();
                let all = || inputs.iter().fold(Leaves::NONE, |all, input| all.union(&input.present()));
                let mut facts = Facts::if_present(Leaves::NONE);
                match op.treatment().on_missing {
                    OnMissing::Pass if matches!(op.pointwise(), Some(Pointwise::Unary(Unary::Invert))) => {
                        facts = inputs[0].clone();
                        facts.given.reverse();
                    }
                    OnMissing::Pass => facts = Facts::if_present(all()),
                    OnMissing::PassUnless(decisive) => {
                        let [decided, other] = [decisive, !decisive].map(usize::from);
                        facts.given[decided] = inputs[0].given[decided].intersection(&inputs[1].given[decided]);
                        facts.given[other] = inputs[0].given[other].union(&inputs[1].given[other]);
                    }
                    OnMissing::Answer(answer) if op.pointwise().is_some() || op.identity().is_some() => {
                        facts.given[usize::from(answer == 0)] = all();
                        facts.may_be_missing = false;
                    }
                    _ => {}
                }
                known.extend(outputs.iter().map(|&slot| (slot, facts.clone())));
            }
            Action::Branch { condition, sides, outputs } => {
                let is_condition =
                    |result: &Input| matches!((result, condition), (Input::Slot(a), Input::Slot(b)) if a == b);
                let condition = facts_of(condition, known);
                // A missing condition takes the second side too.
                let otherwise = if condition.may_be_missing { &Leaves::NONE } else { &condition.given[0] };
                let [first, mut second] = sides.each_ref().map(|side| results_of(side, known));
                // There the condition itself is never true.
                for (facts, _) in second.iter_mut().zip(&sides[1].results).filter(|(_, result)| is_condition(result)) {
                    facts.given[1] = Leaves::ALL;
                }
                for (&(slot, _), (first, second)) in outputs.iter().zip(first.iter().zip(&second)) {
                    let given = [0, 1].map(|answer| {
                        condition.given[1]
                            .union(&first.given[answer])
                            .intersection(&otherwise.union(&second.given[answer]))
                    });
                    known.insert(slot, Facts { given, may_be_missing: first.may_be_missing || second.may_be_missing });
                }
            }
            Action::Draw { .. } => {}
        }
    }
    block.results.iter().map(|result| facts_of(result, known)).collect()
}
