//! The mixtures of a pipeline, and whether their weights can change in the middle of a pass.
//!
//! They change after the least that the delivered elements needed of a mixture. Every stage after it must therefore
//! read it once, in order, and give no cursor while it holds input from which it could make another element.

use std::sync::Arc;

use super::{Dataset, Node};
use crate::error::{Error, Result, fault};

/// As [`super::Mixture::schedule`]. That of `sample_from_datasets` has one point, and may lack its last zeros.
pub type Weights = Arc<[(f64, Vec<f64>)]>;

impl Dataset {
    /// Every `mix` and `sample_from_datasets` that it reads from. States number them in this order.
    pub fn mixtures(&self) -> Vec<&Dataset> {
        self.upstream().into_iter().filter(|stage| stage.is_mixture() && stage.call.is_some()).collect()
    }

    fn is_mixture(&self) -> bool {
        matches!(self.node, Node::Mix(_) | Node::Sample { .. })
    }

    /// Whether it is `mixture`, or what the rules or a split have made of that.
    pub fn stands_for(&self, mixture: &Dataset) -> bool {
        let is_same_call = self.call.as_ref().zip(mixture.call.as_ref()).is_some_and(|(a, b)| Arc::ptr_eq(a, b));
        is_same_call && self.is_mixture()
    }

    /// Those of a mixture as it was written.
    pub fn weights(&self) -> Weights {
        match &self.node {
            Node::Mix(mixture) => mixture.schedule.clone(),
            Node::Sample { weights, .. } => {
                // A dataset with the weight 0 is no input, and the others know their places in the script's list.
                let mut listed = Vec::new();
                for (input, &weight) in self.inputs.iter().zip(weights) {
                    if let Node::NotEmpty(number) = input.node {
                        listed.resize(number, 0.0);
                    }
                    listed.push(weight);
                }
                [(0.0, listed)].into()
            }
            _ => Weights::default(),
        }
    }

    /// Refuses unless the weights of `mixture`, which is one of its own, can change. Says whether the delivered
    /// elements alone tell where. If not, a cursor may be past what they needed, though short of what one more needs.
    pub fn check_reweighing(&self, mixture: &Dataset) -> Result<bool> {
        let stages = self.upstream();
        let mut is_exact = true;
        let mut input = mixture;
        while !input.is(self) {
            let mut readers = stages.iter().filter(|stage| stage.inputs.iter().any(|own| own.is(input)));
            let stage = *readers.next().expect("a stage that is upstream has a reader");
            if readers.next().is_some() || stage.inputs.iter().filter(|own| own.is(input)).count() > 1 {
                return Err(cannot_reweigh(mixture, "the pipeline reads it twice", "make a mixture for each use"));
            }
            let is_endless = input.endless.is_some();
            is_exact &= match &stage.node {
                Node::Mix(_) | Node::Sample { .. } if is_exact && is_endless => true,
                Node::Mix(_) | Node::Sample { .. } => {
                    let fix = "keep the inner mixture endless, and filter or pack before it or after the outer one";
                    return Err(cannot_reweigh(
                        mixture,
                        "it is filtered, regrouped or ends on its way into another",
                        fix,
                    ));
                }
                Node::Repeat(_) if is_endless => true,
                Node::Map(_) | Node::Keyed(_) | Node::Take(_) | Node::Enumerate(_) | Node::Batch { .. } => true,
                Node::Identity | Node::AtEpoch(_) | Node::NotEmpty(_) | Node::Conform => true,
                Node::Shuffle(shuffling) if shuffling.buffer_size.is_some() => true,
                Node::Filter(_) | Node::IgnoreErrors { .. } | Node::Skip(_) | Node::TakeWhile(_) => false,
                Node::Pack(_) | Node::Bucket { .. } | Node::BudgetBatch { .. } | Node::Unbatch { .. } => false,
                Node::Partition { strata: None, .. } | Node::Period(_) | Node::Join(_) => false,
                Node::Scan { .. } | Node::Unique { .. } => false,
                node => {
                    let whole = if matches!(node, Node::Shuffle(_)) { "a whole " } else { "" };
                    let name = if stage.name.is_empty() { "group_by_window" } else { stage.name };
                    let fix = "that can change if the stage is applied to each source, before the mixture";
                    return Err(cannot_reweigh(mixture, &format!("{whole}`{name}` comes after it"), fix));
                }
            };
            input = stage;
        }
        Ok(is_exact && mixture.endless.is_some())
    }
}

/// The error for a change to the weights of `mixture`.
pub fn cannot_reweigh(mixture: &Dataset, why: &str, fix: &str) -> Error {
    mixture.locate(fault!("the weights of `{}` can't change inside an epoch, since {why}", mixture.name).with_note(fix))
}
