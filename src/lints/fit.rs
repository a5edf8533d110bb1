//! `leaky_fit` and `leaky_statistic`: learning from data that includes a held-out part.

use rustc_hash::FxHashSet;

use super::part::are_alike;
use crate::error::{Error, fault};
use crate::interp::{Fitting, Lint, MadeBy, Value};
use crate::plan::{Dataset, Node};

pub(super) fn is_part(stage: &Dataset) -> bool {
    matches!(stage.node, Node::Partition { .. } | Node::Period(_))
}

pub(super) fn is_named_for_training(part: &Dataset) -> bool {
    MadeBy::of(part).is_some_and(
        |call| matches!(&call.maker[1], Value::Str(name) if name.to_ascii_lowercase().starts_with(b"train")),
    )
}

/// Where the elements of a dataset come from.
#[derive(Default)]
struct Descent {
    /// The nearest parts, and the sources that are reached through none.
    origins: Vec<Dataset>,
    /// The stages on the way that keep only some elements.
    choosers: FxHashSet<usize>,
}

impl Descent {
    fn of(dataset: &Dataset) -> Descent {
        let (mut descent, mut waiting, mut seen) = (Descent::default(), vec![dataset], FxHashSet::default());
        while let Some(stage) = waiting.pop() {
            match stage.node {
                _ if !seen.insert(stage.id()) => continue,
                _ if is_part(stage) || stage.inputs.is_empty() => {
                    descent.origins.push(stage.clone());
                    continue;
                }
                Node::Filter(_) | Node::Take(_) | Node::Skip(_) | Node::TakeWhile(_) | Node::Shard { .. } => {
                    descent.choosers.insert(stage.id());
                }
                _ => {}
            }
            waiting.extend(&stage.inputs);
        }
        descent
    }

    /// Two that each choose for themselves may well have nothing in common.
    fn overlaps(&self, other: &Descent) -> bool {
        (self.choosers.is_subset(&other.choosers) || other.choosers.is_subset(&self.choosers))
            && self.origins.iter().any(|own| other.origins.iter().any(|origin| are_alike(own, origin)))
    }
}

pub fn leak(Fitting { dataset, site, is_kept }: &Fitting, stages: &[Dataset]) -> Option<(Lint, Error)> {
    let (descent, mut parts) = (Descent::of(dataset), stages.iter().filter(|stage| is_part(stage)));
    let has_training_part_beside = |part: &Dataset, among: &[Dataset]| {
        among.iter().any(|other| other.site() == part.site() && is_named_for_training(other))
    };
    // A statistic of a held-out part alone is a report on that part.
    let is_held_out = |part: &&Dataset| {
        is_part(part)
            && !is_named_for_training(part)
            && has_training_part_beside(part, if *is_kept { stages } else { &descent.origins })
    };
    let split = parts
        .find(|part| descent.overlaps(&Descent::of(&part.inputs[0])))
        .or(descent.origins.iter().find(is_held_out))?;
    let error = fault!(
        "this learns from held-out data, so scores on that data would be too good";
        "use the training part alone, as in `train |> ...`"
    );
    let lint = if *is_kept { Lint::LeakyFit } else { Lint::LeakyStatistic };
    Some((lint, error.with_related(split.site()?, "split here").at(*site)))
}
