//! A resume with a change that the user names: other weights for mixtures, or another size for the final batches.

use super::Dealing;
use super::refit::{is_of_the_script, take_up_script};
use crate::engine::{Changeable, Checkpoint, Facts, History, Reweighing};
use crate::error::{Error, Result, bail, ensure, fault};
use crate::interp::{LeftOut, Session};
use crate::plan::rules::any_stage;
use crate::plan::{BatchSizes, Batched, Dataset, EarlierSize, Node, Weights, cannot_reweigh};
use crate::wording::names;

/// Which changes a resume may have.
#[derive(Clone, Copy, Default, PartialEq)]
pub struct Changes {
    pub weights: bool,
    pub batch_size: bool,
}

impl Changes {
    pub const WORDS: [&str; 2] = ["weights", "batch_size"];

    pub fn named(words: &[String]) -> Result<Changes> {
        if let Some(word) = words.iter().find(|word| !Changes::WORDS.contains(&word.as_str())) {
            bail!("{} can't change at a resume", names([word]); "name `weights`, `batch_size` or both");
        }
        let [weights, batch_size] = Changes::WORDS.map(|word| words.iter().any(|own| own == word));
        Ok(Changes { weights, batch_size })
    }

    fn how_to_name(self) -> String {
        let named = Changes::WORDS.into_iter().zip([self.weights, self.batch_size]).filter(|(_, is_named)| *is_named);
        let words: Vec<_> = named.map(|(word, _)| word).collect();
        format!(
            "to go on with that, pass `changed={words:?}` to `load_state_dict`, or `--changed {}` to the command",
            words.join(",")
        )
    }
}

/// None if the pipeline has nothing that may change, or no digest.
pub fn changeable(session: &Session, whole: &Dataset) -> Option<Changeable> {
    let mixtures = whole.mixtures();
    let of_mixture = |mixture: &&Dataset| (mixture.id(), &["weights", "at", "temperature"][..]);
    let mut left_out: LeftOut = mixtures.iter().map(of_mixture).collect();
    let (_, batching) = whole.ending();
    let batch_size = BatchSizes::of_node(&batching.node).map(|sizes| sizes.present);
    left_out.extend(batch_size.map(|_| (batching.id(), &["batch_size"][..])));
    if left_out.is_empty() {
        return None;
    }
    let digest = session.digest_without(whole, &left_out)?;
    Some(Changeable { digest, batch_size, weights: mixtures.iter().map(|mixture| mixture.weights()).collect() })
}

/// What a state had where the pipeline now has something else.
#[derive(Default)]
pub struct Difference {
    batch_size: Option<u64>,
    /// As in a [`Reweighing`].
    weights: Option<Vec<Weights>>,
}

impl Difference {
    /// None if anything else differs too.
    fn between(old: &Changeable, new: &Changeable) -> Option<Difference> {
        if old.digest != new.digest || old.weights.len() != new.weights.len() {
            return None;
        }
        let if_other = |(old, new): (&Weights, &Weights)| if old == new { Weights::default() } else { old.clone() };
        Some(Difference {
            batch_size: old.batch_size.filter(|_| old.batch_size != new.batch_size),
            weights: (old.weights != new.weights).then(|| old.weights.iter().zip(&new.weights).map(if_other).collect()),
        })
    }

    fn changes(&self) -> Changes {
        Changes { weights: self.weights.is_some(), batch_size: self.batch_size.is_some() }
    }

    pub fn is_any(&self) -> bool {
        self.changes() != Changes::default()
    }

    /// How `whole` differs from what was `saved`, if that is only in what is `named`. The state's facts then take up
    /// those of the script. If it differs otherwise, they don't, so the state fails their check.
    pub fn accepted(
        saved: &mut Checkpoint,
        facts: &Facts,
        session: &Session,
        whole: &Dataset,
        named: Changes,
    ) -> Difference {
        if named == Changes::default() || has_same_script(saved, facts) {
            return Difference::default();
        }
        let is_named = |Changes { weights, batch_size }| weights <= named.weights && batch_size <= named.batch_size;
        let found = Difference::since(saved, session, whole).filter(|found| is_named(found.changes()));
        found.inspect(|_| take_up_script(saved, facts)).unwrap_or_default()
    }

    fn since(saved: &Checkpoint, session: &Session, whole: &Dataset) -> Option<Difference> {
        Difference::between(saved.changeable.as_ref()?, &changeable(session, whole)?)
    }

    /// The `history` of a state, and then this difference, whose weights have no ends yet. Also gives the number of the
    /// pipeline's elements that must keep to the old weights, if those end here.
    pub fn added_to(
        &self,
        saved: &Checkpoint,
        whole: &Dataset,
        dealing: Option<&Dealing>,
    ) -> Result<(History, Option<u64>)> {
        let mut history = saved.history.clone();
        let Some(phases) = saved.phases.as_ref().filter(|_| self.is_any()) else {
            return Ok((history, None));
        };
        if dealing.is_some_and(|dealing| dealing.workers.count > 1) {
            let fix = "save a state with `num_workers=0` first, and resume from that";
            return Err(fault!("it is one worker's, and a change needs one position for all").with_note(fix));
        }
        self.check_mixtures(whole)?;
        let step = saved.mark.position;
        if step == 0 {
            return Ok((History::default(), None));
        }
        let (later, before) = whole.ending();
        let counts =
            later.iter().filter_map(|stage| if let Node::Take(count) = stage.node { Some(count) } else { None });
        let count = counts.min().unwrap_or(u64::MAX);
        let position = phases.position_of(step).min(count);
        let left = count - position;
        // Whether the batches of the last step were cut depends on whether a row is left for each of its ranks.
        let ranks = phases.at_step(step - 1).ranks;
        let may_be_cut =
            ranks > 1 && whole.batched != Batched::No && dealing.is_some_and(|dealing| dealing.remainder == "even");
        if let (Some(size), Some(new)) = (self.batch_size, BatchSizes::of_node(&before.node)) {
            ensure!(
                !may_be_cut || left == 0 || left.saturating_mul(size.min(new.present)) >= ranks,
                "it is one step before the end, where batches may have been cut"
            );
            history.sizes.push(EarlierSize { size, until: position });
        }
        let Some(weights) = self.weights.clone() else { return Ok((history, None)) };
        history.reweighings.push(Reweighing { weights, ends: Vec::new() });
        let may_end_soon = before.endless.is_none() || left < ranks;
        Ok((history, Some(position.saturating_add(if may_be_cut && may_end_soon { ranks } else { 0 }))))
    }

    /// Each mixture that has other weights, with its old ones.
    fn mixtures<'a>(&'a self, whole: &'a Dataset) -> impl Iterator<Item = (&'a Dataset, &'a Weights)> {
        let all = self.weights.iter().flat_map(|weights| whole.mixtures().into_iter().zip(weights));
        all.filter(|(_, old)| !old.is_empty())
    }

    fn check_mixtures(&self, whole: &Dataset) -> Result<()> {
        for (mixture, old) in self.mixtures(whole) {
            let are_drawn = |weights: &Weights| weights[0].1.iter().map(|&weight| weight > 0.0).collect::<Vec<_>>();
            if matches!(mixture.node, Node::Sample { .. }) && are_drawn(old) != are_drawn(&mixture.weights()) {
                let fix = "give it a tiny weight such as 1e-12 in place of 0, or use `mix`, whose weights may be 0";
                return Err(cannot_reweigh(
                    mixture,
                    "a dataset's weight was or has become 0, which leaves it out",
                    fix,
                ));
            }
            whole.check_reweighing(mixture)?;
        }
        Ok(())
    }

    /// Refuses a mixture of which each part of the split `plan` takes a share. They would not agree on the change.
    pub fn check_parts(&self, whole: &Dataset, plan: &Dataset) -> Result<()> {
        for (mixture, _) in self.mixtures(whole) {
            let shares_it = |stage: &Dataset| {
                matches!(stage.node, Node::Share { .. }) && any_stage(stage, |own| own.stands_for(mixture))
            };
            if any_stage(plan, shares_it) {
                let fix = "they can change in a pass that began with `global_order=True`";
                return Err(cannot_reweigh(mixture, "the ranks split the pipeline only after it", fix));
            }
        }
        Ok(())
    }
}

fn has_same_script(saved: &Checkpoint, facts: &Facts) -> bool {
    let is_in = |fact, others: &Facts| !is_of_the_script(fact) || others.contains(fact);
    saved.facts.iter().all(|fact| is_in(fact, facts)) && facts.iter().all(|fact| is_in(fact, &saved.facts))
}

/// The `error` of a state that has failed the check of `facts`, with what can be said of the changes that a user names.
pub fn explained(
    error: Error,
    saved: &Checkpoint,
    facts: &Facts,
    session: &Session,
    whole: &Dataset,
    named: Changes,
) -> Error {
    let mut with_new_script = saved.clone();
    take_up_script(&mut with_new_script, facts);
    if with_new_script.check(facts).is_err() {
        return error;
    }
    let (_, last) = whole.ending();
    let has_no_size = BatchSizes::of_node(&last.node).is_none();
    let note = match Difference::since(saved, session, whole).map(|found| found.changes()) {
        Some(changes) if changes != Changes::default() => changes.how_to_name(),
        _ if named == Changes::default() => return error,
        _ if named.batch_size && matches!(last.node, Node::Bucket { .. } | Node::BudgetBatch { .. }) => {
            format!("the batches of `{}` can't change inside an epoch", last.name)
        }
        _ if (!named.weights || whole.mixtures().is_empty()) && named.batch_size && has_no_size => {
            "the batch size can change only if nothing but `map` and `take` follows a batching by one size".into()
        }
        _ if !named.batch_size && whole.mixtures().is_empty() => {
            "weights can change only in a `mix` or a `sample_from_datasets` outside the stages' functions".into()
        }
        _ if saved.version < 3 => format!(
            "a state of format version {} can't tell what else has changed: resume it as it was, and save it again",
            saved.version
        ),
        _ if saved.changeable.is_none() => "it can't tell what else has changed, since its pipeline had no mixture or \
            final batching, or held an object with no identity or over 1 GB of mapped arrays"
            .into(),
        _ => "the pipeline differs in more than its weights and its batch size, if only in a path, the count of a \
            `take`, or a value that a function uses"
            .into(),
    };
    error.with_note(note)
}
