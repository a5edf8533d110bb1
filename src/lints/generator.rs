//! What a generator's text and the values that it holds tell of its elements. It has no graph to go by.

use super::leaf::Flow;
use crate::error::Site;
use crate::interp::{MadeBy, Value};
use crate::limits::with_stack;
use crate::plan::graph::Graph;
use crate::plan::{Dataset, Node};
use crate::syntax::outline::{Event, Outline};

/// Some rows of a tensor that a generator shuffles, as in `random.shuffle(ids)[start:stop]`.
#[derive(Clone, Copy)]
pub struct ShuffledSlice {
    /// A digest of the tensor.
    pub rows: u64,
    /// A digest of the positions that it takes.
    pub positions: u64,
}

impl ShuffledSlice {
    /// The first among the operations that were traced in a generator.
    pub fn within(graph: &Graph) -> Option<ShuffledSlice> {
        let selections = Flow::through(graph, &[], Site::default()).selections;
        let slice = selections.iter().find(|selection| selection.is_by_position && selection.from.is_shuffled)?;
        Some(ShuffledSlice { rows: slice.from.formula?, positions: slice.digest })
    }
}

#[derive(Default)]
pub struct Generator {
    /// The datasets that it has captured or been given.
    pub sources: Vec<Dataset>,
    pub draws: bool,
    calls_shuffle: bool,
    fixes_order: bool,
    /// Whether it can tell how many elements it has seen.
    counts: bool,
    /// Whether it may pass over an element.
    branches: bool,
}

impl Generator {
    /// None for any other stage.
    pub fn of(stage: &Dataset) -> Option<Generator> {
        let call = MadeBy::of(stage).filter(|_| matches!(stage.node, Node::Generator(_) | Node::Unknown))?;
        call.values().any(|value| matches!(value, Value::Closure(_))).then_some(())?;
        let mut generator = Generator::default();
        call.values().for_each(|value| generator.look_into(value));
        Some(generator)
    }

    fn look_into(&mut self, value: &Value) {
        match value {
            Value::Dataset(dataset) => self.sources.push(dataset.clone()),
            Value::Closure(closure) => {
                for name in &closure.function.builtins {
                    self.draws |= name.contains("random");
                    self.calls_shuffle |= ["shuffle", "random.shuffle", "sample_from_datasets"].contains(&&**name);
                    self.counts |= ["enumerate", "zip", "scan"].contains(&&**name);
                }
                let mut outline = Outline(|event| match event {
                    Event::Word(b"var") => self.counts = true,
                    Event::Word(b"if" | b"while") => self.branches = true,
                    Event::Word(b"reshuffle_each_iteration" | b"at_epoch") => self.fixes_order = true,
                    _ => {}
                });
                outline.function(&closure.function);
                closure.captures.iter().for_each(|value| with_stack(|| self.look_into(value)));
            }
            _ => value.items().into_iter().flat_map(|items| items.iter()).for_each(|value| self.look_into(value)),
        }
    }

    /// Whether it makes an order of its own that changes with the epoch.
    pub fn reshuffles(&self) -> bool {
        self.calls_shuffle && !self.fixes_order
    }

    pub fn may_choose_by_position(&self) -> bool {
        self.branches && self.counts
    }

    pub fn may_choose_at_random(&self) -> bool {
        self.branches && self.draws
    }
}
