//! Runs a graph on facts about its values, in place of the values.

use super::{Action, Block, Graph, Input};
use crate::error::Site;
use crate::tensor::{MultiOp, Tensor};

/// The rules by which facts about the inputs of a step give facts about its results.
pub trait Analysis {
    /// The default stands for a value that comes from outside the graph.
    type Facts: Clone + Default;

    fn of_constant(&mut self, tensor: &Tensor) -> Self::Facts;

    fn of_draw(&mut self) -> Self::Facts;

    /// Of the result number `output` of `op`, which is written at `site`.
    fn of_result(&mut self, op: &dyn MultiOp, inputs: &[Self::Facts], output: usize, site: Site) -> Self::Facts;

    /// `sides` are the value if the condition holds, and the value if it doesn't.
    fn of_branch(&mut self, condition: &Self::Facts, sides: [&Self::Facts; 2]) -> Self::Facts;
}

impl Graph {
    /// The facts about each leaf of the result, given those about each leaf of the element.
    pub fn analyse<A: Analysis>(&self, analysis: &mut A, leaves: &[A::Facts]) -> Vec<A::Facts> {
        let mut slots = leaves.to_vec();
        slots.resize(self.slots, A::Facts::default());
        results_of(&self.body, analysis, &mut slots)
    }
}

fn facts_of<A: Analysis>(input: &Input, analysis: &mut A, slots: &[A::Facts]) -> A::Facts {
    match input {
        Input::Slot(slot) => slots[*slot].clone(),
        Input::Constant(tensor) => analysis.of_constant(tensor),
    }
}

fn results_of<A: Analysis>(block: &Block, analysis: &mut A, slots: &mut [A::Facts]) -> Vec<A::Facts> {
    for (action, site) in block.actions() {
        match action {
            Action::Apply { op, inputs, outputs, .. } => {
                let inputs: Vec<_> = inputs.iter().map(|input| facts_of(input, analysis, slots)).collect();
                for (output, &slot) in outputs.iter().enumerate() {
                    slots[slot] = analysis.of_result(&**op, &inputs, output, site);
                }
            }
            Action::Draw { output, .. } => slots[*output] = analysis.of_draw(),
            Action::Branch { condition, sides, outputs } => {
                let condition = facts_of(condition, analysis, slots);
                let [taken, other] = sides.each_ref().map(|side| results_of(side, analysis, slots));
                for (output, &(slot, _)) in outputs.iter().enumerate() {
                    slots[slot] = analysis.of_branch(&condition, [&taken[output], &other[output]]);
                }
            }
        }
    }
    block.results().iter().map(|result| facts_of(result, analysis, slots)).collect()
}
