//! Fits a checkpoint to a pass that differs in what a resume allows: the number of ranks, and a longer last `take`.

use super::Dealing;
use crate::engine::{Checkpoint, Facts, Mark};
use crate::error::{Result, ensure};
use crate::interp::Session;
use crate::interp::digest::Digest;
use crate::plan::{Batched, Dataset, Node, Phase, Phases};

pub const DEALING: &str = "the number of ranks or workers, or the remainder";

/// See [`Checkpoint::last_take`].
pub fn last_take(session: &Session, dataset: &Dataset) -> Option<[u64; 2]> {
    /// The digest reads every tensor that the pipeline holds.
    const MOST_MAPPED_BYTES: u64 = 4 << 30;
    let Node::Take(count) = dataset.node else { return None };
    let mut digest = (session.mapped.bytes() <= MOST_MAPPED_BYTES).then(Digest::default)?;
    digest.value(&dataset.inputs[0].clone().into()).ok()?;
    Some([digest.0, count])
}

/// Version 1 has only a digest of its ranks.
fn phases_of(saved: &Checkpoint, dealing: &Dealing) -> Option<Phases> {
    const MOST_RANKS: u64 = 1 << 16;
    let (_, digest) = saved.facts.iter().find(|(what, _)| what == DEALING)?;
    let fits = |phases: &Phases| dealing.digest(phases) == *digest;
    saved.phases.clone().or_else(|| (1..=MOST_RANKS).map(Phases::of).find(fits)).filter(fits)
}

pub fn is_of_the_script((what, _): &(String, u64)) -> bool {
    what == "the script" || what.starts_with("the parameter ")
}

/// Makes `saved` a state of the script and the parameters of `facts`.
pub fn take_up_script(saved: &mut Checkpoint, facts: &Facts) {
    saved.facts.retain(|fact| !is_of_the_script(fact));
    saved.facts.extend(facts.iter().filter(|fact| is_of_the_script(fact)).cloned());
}

/// `saved`, with the phases to go on in. Its facts take up the differences from `facts` that don't matter.
pub fn refitted(
    saved: &Checkpoint,
    facts: &Facts,
    session: &Session,
    whole: &Dataset,
    dealing: Option<&Dealing>,
) -> Result<Checkpoint> {
    let (mut fitted, mut old_count) = (saved.clone(), None);
    if let Some([input, count]) = saved.last_take
        && last_take(session, whole).is_some_and(|[own_input, own_count]| own_input == input && own_count > count)
    {
        take_up_script(&mut fitted, facts);
        old_count = Some(count);
    }
    fitted.phases = dealing.and_then(|dealing| phases_of(saved, dealing));
    let Some((dealing, old)) = dealing.zip(fitted.phases.clone()) else { return Ok(fitted) };
    // Workers stand at different steps, so theirs is no one position.
    if dealing.workers.count > 1 {
        let is_short_of_the_end =
            |count| old.position_of((saved.mark.position + 2 * dealing.run) * dealing.workers.count) <= count;
        ensure!(
            !old.are_dealt() || old_count.is_none_or(is_short_of_the_end),
            "it is too near the old end for workers to go on past that"
        );
        fitted.phases.take_if(|old| old.last().ranks != dealing.ranks.count);
        return Ok(fitted);
    }
    let (step, ranks) = (saved.mark.position, dealing.ranks.count);
    let mut position = old.position_of(step);
    if let Some(count) = old_count.filter(|_| old.are_dealt()) {
        let may_be_cut = dealing.remainder == "even" && whole.batched != Batched::No;
        let left = count.saturating_sub(position);
        ensure!(
            !may_be_cut || left == 0 || left >= old.last().ranks,
            "it is one step before the old end, where batches may have been cut"
        );
        // Cutting the last batches made more of them.
        (position, fitted.mark) = (position.min(count), saved.mark.with_inputs_up_to(count));
    }
    if ranks == old.last().ranks && (old_count.is_none() || !old.are_dealt()) {
        return Ok(fitted);
    }
    let new = old.then(Phase { step, position, ranks, is_extension: old_count.is_some() });
    if !old.are_dealt() {
        // The cursor is of a plan that didn't deal.
        fitted.mark = Mark { position: step, errors: saved.mark.errors.map(|_| 0), ..Mark::default() };
    }
    fitted.facts.iter_mut().filter(|(what, _)| what == DEALING).for_each(|(_, digest)| *digest = dealing.digest(&new));
    Ok(Checkpoint { phases: Some(new), ..fitted })
}
