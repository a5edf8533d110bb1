//! A program as it is recorded: blocks of operations that end in a jump. Only a jump's moves write a slot twice.

use std::ops::RangeInclusive;

use crate::plan::graph::{Action, Input, Slot, slots};
use crate::tensor::TensorSpec;
use crate::tensor::ops::missing::tests_for_missing;

#[derive(Default)]
pub struct Listing {
    /// It starts at the first.
    pub blocks: Vec<BasicBlock>,
    /// The spec of each slot.
    pub specs: Vec<TensorSpec>,
    /// The spec of each leaf that it yields.
    pub outputs: Vec<TensorSpec>,
    /// Whether it may yield any number of times for an element, and so must be able to pause.
    pub is_resumable: bool,
}

#[derive(Default)]
pub struct BasicBlock {
    pub actions: Vec<Action>,
    pub end: End,
}

/// Each `usize` is the position of a block.
#[derive(Default)]
pub enum End {
    /// The moves happen all at once.
    Goto {
        target: usize,
        moves: Vec<(Slot, Input)>,
    },
    /// Goes to the first target if the condition is true. No other block goes to either with moves.
    Branch {
        condition: Input,
        targets: [usize; 2],
    },
    /// Puts the leaves of the next element in these slots, or stops if there is none.
    Take {
        leaves: Vec<Slot>,
        next: usize,
    },
    Yield {
        leaves: Vec<Input>,
        next: usize,
    },
    Finish,
    #[default]
    Decline,
}

impl End {
    pub fn targets(&self) -> &[usize] {
        match self {
            End::Goto { target: next, .. } | End::Take { next, .. } | End::Yield { next, .. } => {
                std::slice::from_ref(next)
            }
            End::Branch { targets, .. } => targets,
            End::Finish | End::Decline => &[],
        }
    }

    pub fn reads(&self) -> Vec<Slot> {
        match self {
            End::Goto { moves, .. } => moves.iter().flat_map(|(_, from)| slots(std::slice::from_ref(from))).collect(),
            End::Branch { condition, .. } => slots(std::slice::from_ref(condition)).collect(),
            End::Yield { leaves, .. } => slots(leaves).collect(),
            End::Take { .. } | End::Finish | End::Decline => vec![],
        }
    }

    pub fn writes(&self) -> Vec<Slot> {
        match self {
            End::Goto { moves, .. } => moves.iter().map(|&(to, _)| to).collect(),
            End::Take { leaves, .. } => leaves.clone(),
            _ => vec![],
        }
    }
}

impl Listing {
    /// The blocks that a run can come to, in order.
    pub fn reachable(&self) -> Vec<usize> {
        let mut is_reached = vec![false; self.blocks.len()];
        let mut waiting = vec![0];
        while let Some(block) = waiting.pop() {
            if !std::mem::replace(&mut is_reached[block], true) {
                waiting.extend(self.blocks[block].end.targets());
            }
        }
        (0..self.blocks.len()).filter(|&block| is_reached[block]).collect()
    }

    /// The blocks of each loop, from the one that it comes back to. That over the elements isn't one, since they run
    /// out.
    pub fn loops(&self) -> Vec<RangeInclusive<usize>> {
        let spans = |block: usize| self.blocks[block].end.targets().iter().map(move |&target| target..=block);
        let loops = self.reachable().into_iter().flat_map(spans).filter(|span| !span.is_empty());
        loops.filter(|span| !matches!(self.blocks[*span.start()].end, End::Take { .. })).collect()
    }

    /// Whether it tests for missing values, or writes one.
    pub fn expects_missing(&self) -> bool {
        let is_missing = |input: &Input| matches!(input, Input::Constant(tensor) if !tensor.is_plain());
        let tests = |action: &Action| match action {
            Action::Apply { op, inputs, .. } => tests_for_missing(&**op) || inputs.iter().any(is_missing),
            _ => false,
        };
        self.blocks.iter().any(|block| {
            block.actions.iter().any(tests)
                || matches!(&block.end, End::Goto { moves, .. } if moves.iter().any(|(_, from)| is_missing(from)))
                || matches!(&block.end, End::Yield { leaves, .. } if leaves.iter().any(is_missing))
        })
    }

    /// How often each slot is read in those blocks.
    pub fn read_counts(&self) -> Vec<usize> {
        let mut counts = vec![0; self.specs.len()];
        for block in self.reachable().into_iter().map(|block| &self.blocks[block]) {
            block.actions.iter().flat_map(Action::reads).chain(block.end.reads()).for_each(|slot| counts[slot] += 1);
        }
        counts
    }
}

/// The operation of `action`, if it is a `T`.
pub fn op_as<T: 'static>(action: &Action) -> Option<&T> {
    let Action::Apply { op, .. } = action else { return None };
    (&**op as &dyn std::any::Any).downcast_ref()
}
