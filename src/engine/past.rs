//! The old weights of a pass's mixtures, and how to find where they end.
//!
//! How far a run had read a mixture depends on its threads and chunks. So the end is found by a probe: a replay from
//! the saved mark that reads nothing ahead. Every mark of the same place gives the same answer.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use super::pool::Pool;
use super::{Context, Cursor, Mark, Reweighing, misfit, parts};
use crate::error::Result;
use crate::plan::rules::any_stage;
use crate::plan::{BatchSizes, Dataset, Node, Weights};

/// The end of weights that go on for ever. A mixture that has ended keeps its own, so that it ends there again.
pub(super) const NEVER: u64 = u64::MAX;
/// The first number of the cursor in which a part's mark holds the ends of its own mixtures.
const TAG: u64 = u64::MAX - 2;

/// What the streams of a pass know of the changes that it has been through.
#[derive(Clone)]
pub struct Past {
    whole: Dataset,
    mixtures: Vec<Dataset>,
    reweighings: Vec<Reweighing>,
    probe: Option<Probe>,
}

#[derive(Clone)]
struct Probe {
    /// For each mixture whose end is sought, how many elements have been taken from it.
    taken: Vec<Option<Arc<AtomicU64>>>,
    /// Those of the pass, for the stages before the mixtures.
    chunk_rows: usize,
    pool: Option<Arc<Pool>>,
}

/// What one mixture must do about the past.
pub(super) struct OfMixture {
    /// Each with its end. An element has the first weights whose end is past it, and the last never end.
    pub weights: Vec<(Weights, u64)>,
    /// Where to tell a probe how many elements have been taken.
    pub taken: Option<Arc<AtomicU64>>,
    /// For its inputs.
    pub context: Context,
}

impl Past {
    /// `whole` is the pipeline as it was written.
    pub fn new(whole: &Dataset, reweighings: &[Reweighing]) -> Past {
        let mixtures = whole.mixtures().into_iter().cloned().collect();
        Past { whole: whole.clone(), mixtures, reweighings: reweighings.into(), probe: None }
    }

    /// Fails unless there are old weights for just the sources that the mixtures have. Call it before any stage opens.
    pub fn check(&self) -> Result<()> {
        let fits = |(old, mixture): (&Weights, &Dataset)| {
            let sources = mixture.weights()[0].1.len();
            old.iter().all(|(_, shares)| shares.len() == sources)
        };
        let is_sound = |own: &Reweighing| {
            own.weights.len() == self.mixtures.len() && own.weights.iter().zip(&self.mixtures).all(fits)
        };
        if self.reweighings.iter().all(is_sound) { Ok(()) } else { Err(misfit()) }
    }

    /// None if the weights of `stage` have never changed.
    pub(super) fn of_mixture(&self, stage: &Dataset, context: &Context) -> Option<OfMixture> {
        let number = self.mixtures.iter().position(|mixture| stage.stands_for(mixture))?;
        let with_end = |own: &Reweighing| (own.weights[number].clone(), own.ends.get(number).copied().unwrap_or(NEVER));
        let mut weights: Vec<_> = self.reweighings.iter().map(with_end).filter(|(old, _)| !old.is_empty()).collect();
        if weights.is_empty() {
            return None;
        }
        weights.push((self.mixtures[number].weights(), NEVER));
        let mut own = OfMixture { weights, taken: None, context: context.clone() };
        if let Some(probe) = &self.probe {
            own.taken = probe.taken[number].clone();
            let sought = || self.mixtures.iter().zip(&probe.taken).filter(|(_, taken)| taken.is_some());
            let is_sought = |inner: &Dataset| sought().any(|(mixture, _)| inner.stands_for(mixture));
            if !stage.inputs.iter().any(|input| any_stage(input, is_sought)) {
                own.context.is_lazy = false;
                own.context.chunk_rows = probe.chunk_rows;
                own.context.pool = probe.pool.clone();
            }
        }
        Some(own)
    }

    pub(super) fn is_probe(&self) -> bool {
        self.probe.is_some()
    }

    /// The ends of the last reweighing, which is to come after `position` elements of the whole pipeline. `plan` runs
    /// that pipeline, perhaps dealt or split, and `mark` is a place in it that is no later.
    pub fn last_ends(&self, plan: &Dataset, context: &Context, mark: &Mark, mut position: u64) -> Result<Vec<u64>> {
        let (plan, mut mark) = plan.start(&Context { is_resumable: true, ..context.apart() })?.plan_at(mark)?;
        let mut stage = &plan;
        // Ranks differ in what they make of these last stages, and may have looked ahead in them.
        loop {
            match &stage.node {
                Node::Deal { .. } | Node::EvenOut(_) | Node::Map(_) | Node::Take(_) | Node::Identity => {}
                Node::Merged(transforms) if transforms.iter().all(|transform| !transform.is_filter) => {}
                node if let Some(sizes) = BatchSizes::of_node(node) => position = sizes.rows_before(position),
                Node::Parts(parting) => return parts::taken_by(&stage.inputs[0], parting, context, &mark, position),
                _ => return self.probe(self.reweighings.len() - 1, stage, context, &mark, position),
            }
            mark = mark.cursor.and_then(|cursor| cursor.inputs.first().cloned()).unwrap_or_default();
            stage = &stage.inputs[0];
        }
    }

    /// For each mixture that reweighing number `change` is of, the least that the first `position` elements of `plan`
    /// need of it.
    fn probe(&self, change: usize, plan: &Dataset, context: &Context, mark: &Mark, position: u64) -> Result<Vec<u64>> {
        let mut is_exact = true;
        let mut taken = Vec::new();
        for (mixture, old) in self.mixtures.iter().zip(&self.reweighings[change].weights) {
            is_exact &= old.is_empty() || self.whole.check_reweighing(mixture)?;
            taken.push((!old.is_empty()).then(Arc::default));
        }
        let probe = Probe { taken: taken.clone(), chunk_rows: context.chunk_rows, pool: context.pool.clone() };
        let past = Some(Arc::new(Past { probe: Some(probe), ..self.clone() }));
        let lazy = Context { past, is_lazy: true, chunk_rows: 1, is_resumable: false, ..context.on_this_thread() };
        let mut reader = plan.open(&Context { watcher: None, profile: None, turns: None, ..lazy })?;
        reader.restore(mark)?;
        match reader.skip(position.saturating_add((!is_exact).into()).saturating_sub(mark.position)) {
            Err(error) if !error.is_bad_element() => return Err(error),
            // The pass will reach a bad element itself and report it, unless the new weights avoid it.
            _ => {}
        }
        Ok(taken.iter().map(|taken| taken.as_ref().map_or(0, |count| count.load(Ordering::Relaxed))).collect())
    }
}

/// The ends of the old weights in one part of a split pipeline. Each rank that opens the part finds them by a probe,
/// unless its mark already holds them.
#[derive(Default)]
pub(super) struct PartEnds(Vec<u64>);

impl PartEnds {
    /// For the part that `context` names. Also gives the context and the mark with which to open `part`.
    pub fn find(part: &Dataset, context: &Context, mark: &Mark) -> Result<(PartEnds, Context, Mark)> {
        let Some(of_all) = context.past.as_ref().filter(|past| !past.reweighings.is_empty()) else {
            return Ok((PartEnds::default(), context.clone(), mark.clone()));
        };
        let (known, mark) = match mark.cursor.as_deref().map(|cursor| (&cursor.numbers[..], &cursor.inputs[..])) {
            Some(([TAG, known @ ..], [inner])) => (known, inner),
            _ => (&[][..], mark),
        };
        let mut known = known.chunks_exact(of_all.mixtures.len());
        let mut past = Past::clone(of_all);
        past.reweighings.iter_mut().for_each(|own| own.ends.clear());
        for (change, reweighing) in of_all.reweighings.iter().enumerate() {
            let Some(&position) = reweighing.ends.get(context.part.index as usize) else { break };
            let probe = || past.probe(change, part, context, mark, position);
            past.reweighings[change].ends = known.next().map_or_else(probe, |ends| Ok(ends.into()))?;
        }
        let ends = past.reweighings.iter().flat_map(|own| own.ends.iter().copied()).collect();
        Ok((PartEnds(ends), Context { past: Some(Arc::new(past)), ..context.clone() }, mark.clone()))
    }

    /// The same place, in a mark that holds these ends.
    pub fn added_to(&self, mark: Mark) -> Mark {
        if self.0.is_empty() {
            return mark;
        }
        let position = mark.position;
        let cursor = Cursor { numbers: [&[TAG], &self.0[..]].concat(), inputs: vec![mark], chunks: vec![] };
        Mark { cursor: Some(Arc::new(cursor)), cursor_position: position, position, errors: None }
    }
}
