//! How a stage chooses among the elements before it.

use std::collections::BTreeSet;

use super::generator::Generator;
use super::leaf::{Basis, Flow, Leaf};
use super::membership::Choice;
use super::part::read_from;
use super::upstream::Upstream;
use crate::interp::Rows;
use crate::plan::{Callback, Dataset, Node};

impl Upstream {
    /// How `stage` chooses among the elements before it. None if it keeps them all, or if nothing else could be the
    /// rest.
    pub(super) fn choice(&self, stage: &Dataset) -> Option<Choice> {
        match &stage.node {
            Node::Shard { count: 1, .. } => None,
            Node::Take(_) | Node::Skip(_) | Node::Shard { .. } => Some(Choice::Position),
            Node::TakeWhile(_) => Some(self.varying_key(stage).map_or(Choice::Position, Choice::Varying)),
            Node::Filter(test) => {
                let result = self.results(test, stage).pop().unwrap_or_default();
                // What a batch holds depends on the order that it was made from.
                let regrouped = self.regrouped.filter(|_| self.is_grouped && result.basis == Basis::Content);
                Some(result.cause.or(self.vaguely_varying).or(regrouped).map_or(Choice::Content, Choice::Varying))
            }
            // It keeps the first element of each key.
            Node::Unique { is_keyed: true } => Some(self.varying_key(stage).map_or(Choice::Position, Choice::Varying)),
            // Batches that are undone at once serve only to drop the remainder.
            Node::Unbatch { .. } if matches!(stage.inputs[0].node, Node::Batch { drop_remainder: true, .. }) => {
                Some(Choice::PositionInGroup)
            }
            Node::Period(_) => Some(self.varying_key(stage).map_or(Choice::Content, Choice::Varying)),
            // One that goes by something random has a lint of its own.
            Node::Partition { .. } => Some(Choice::Content),
            Node::Map(function) => self.choice_in_groups(function, stage),
            Node::Interleave { function, .. } => {
                self.choice_in_groups(function, stage).or_else(|| self.choice_of_copies(function, stage))
            }
            _ if let Some(source) = read_from(stage) => (source.rows != Rows::All).then_some(Choice::Position),
            // It ends with its shortest input.
            Node::Zip(_) => {
                let ends_early = |input: &Dataset| input.is_random && input.size.exact() != stage.size.exact();
                let is_short = |input: &Dataset| !input.is_random && input.size.exact().is_some();
                (stage.inputs.iter().any(ends_early) && stage.inputs.iter().any(is_short)).then_some(Choice::Position)
            }
            _ => match Generator::of(stage)? {
                generator if generator.may_choose_at_random() => stage.site().map(Choice::Varying),
                generator => generator.may_choose_by_position().then_some(Choice::Position),
            },
        }
    }

    fn choice_in_groups(&self, function: &Callback, stage: &Dataset) -> Option<Choice> {
        if !self.is_grouped {
            return None;
        }
        let graph = function.function.traced().or_else(|| Some(function.function.sliced()?.0));
        let flow = graph.map(|graph| Flow::through(&graph, &self.leaves, stage.site().unwrap_or_default()));
        let selections = flow.as_ref().map_or(&[][..], |flow| &flow.selections);
        if let Some(cause) = selections.iter().find_map(|selection| selection.cause) {
            return Some(Choice::Varying(cause));
        }
        let cuts = |inner: &&Dataset| matches!(inner.node, Node::Take(_) | Node::Skip(_) | Node::Shard { .. });
        let gives_a_cut = function.function.given_dataset().is_some_and(|given| given.upstream().iter().any(cuts));
        if gives_a_cut || selections.iter().any(|selection| selection.is_by_position) {
            return Some(Choice::PositionInGroup);
        }
        // An earlier function may have put several selections side by side, of which this one keeps only some.
        let kept = selections_in(&flow?.results);
        self.choice_of_rows.filter(|_| !kept.is_empty() && kept != selections_in(&self.leaves))
    }

    /// The choice of a function that gives its element a number of times that depends on it, which may be none. Such a
    /// function has no graph, so anything that varies may be what it goes by.
    fn choice_of_copies(&self, function: &Callback, stage: &Dataset) -> Option<Choice> {
        let given = function.function.given_dataset()?;
        let may_drop = |inner: &&Dataset| match inner.node {
            Node::Repeat(_) | Node::Take(_) | Node::Skip(_) => inner.is_placeholder,
            Node::Filter(_) => true,
            _ => false,
        };
        let drops_copies = is_of_copies(&given) && given.upstream().iter().any(may_drop);
        let cause = self.any_varying().or(self.vaguely_varying).or(function.random_key.and(stage.site()));
        cause.filter(|_| drops_copies).map(Choice::Varying)
    }
}

/// Whether a dataset that a stage's function gives is made of copies of one value, which stands for the element.
pub fn is_of_copies(given: &Dataset) -> bool {
    given.upstream().last().is_some_and(|source| source.name == "from_tensors")
}

pub fn selections_in(leaves: &[Leaf]) -> BTreeSet<u64> {
    leaves.iter().flat_map(|leaf| &leaf.selections).copied().collect()
}
