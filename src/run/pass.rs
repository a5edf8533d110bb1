//! One pass over a script's result: whose share it is, and how it is saved and resumed.

use std::sync::{Arc, OnceLock};

use super::changes::{Changes, Difference, changeable, explained};
use super::refit::{DEALING, last_take, refitted};
use super::splitting::{Splitting, splitting};
use super::{Dealing, require_repeatable};
use crate::engine::{Changeable, Checkpoint, Context, Facts, History, Mark, Part, Past, Reader, VERSION};
use crate::error::Result;
use crate::interp::digest::Digest;
use crate::interp::{NamedData, Session};
use crate::plan::{Chunk, Dataset, ElementSpec, Phases};

#[derive(Default)]
pub struct PassSettings {
    /// By default the session's.
    pub seed: Option<u64>,
    pub threads: Option<usize>,
    pub epoch: u64,
    /// Whether its places can be saved.
    pub is_resumable: bool,
    /// For a host that deals the elements out.
    pub dealing: Option<Dealing>,
    /// In what the pipeline may differ from that of a saved state.
    pub changes: Changes,
}

pub struct Pass {
    reader: Reader,
    spec: ElementSpec,
    identity: Arc<Identity>,
}

/// What tells a pass from others.
struct Identity {
    session: Arc<Session>,
    whole: Dataset,
    phases: Phases,
    history: History,
    splitting: Option<Splitting>,
    seed: u64,
    epoch: u64,
    own_facts: Facts,
    /// Put off until they are asked for, since they take a look at every file and parameter.
    facts: OnceLock<Result<Facts>>,
    named: OnceLock<Result<NamedData>>,
    last_take: OnceLock<Option<[u64; 2]>>,
    changeable: OnceLock<Option<Changeable>>,
}

impl Identity {
    fn facts(&self) -> Result<Facts> {
        self.facts.get_or_init(|| Ok([self.session.facts(self.seed)?, self.own_facts.clone()].concat())).clone()
    }

    fn named(&self) -> Result<&NamedData> {
        self.named.get_or_init(|| self.session.named_data()).as_ref().map_err(Clone::clone)
    }
}

/// What a pass runs.
struct Plan {
    /// The elements of all ranks, and those of this process.
    undealt: Dataset,
    dealt: Dataset,
    context: Context,
    identity: Arc<Identity>,
}

impl Plan {
    fn new(
        session: &Arc<Session>,
        whole: &Dataset,
        dealing: Option<&Dealing>,
        phases: Phases,
        history: History,
        mut context: Context,
        saved: Option<&Checkpoint>,
    ) -> Result<Plan> {
        let mut undealt = whole.with_earlier_sizes(&history.sizes);
        if !history.is_empty() {
            context.past = Some(Arc::new(Past::new(whole, &history.reweighings)));
        }
        let mut own_facts = Facts::new();
        let splitting = splitting(session, &undealt, dealing, &phases, &history, &context, saved)?;
        if let Some(Splitting { division, team, .. }) = &splitting {
            undealt = division.plan.clone();
            context.team = Some(team.clone());
            own_facts.push((
                "the way that ranks divide the files, which depends on where those lie,".into(),
                division.digest,
            ));
        }
        let mut dealt = undealt.clone();
        if let Some(dealing) = dealing {
            dealt = dealing.share_of(&undealt, &phases)?;
            own_facts.extend([
                ("the choice among the script's datasets".into(), Digest::default().bytes(dealing.path.as_bytes()).0),
                (DEALING.into(), dealing.digest(&phases)),
                ("the epoch".into(), context.epoch),
            ]);
            context.is_shared = dealing.ranks.count > 1 || dealing.workers.count > 1 || saved.is_some();
            if context.is_shared {
                require_repeatable(session, whole)?;
            }
            if let Some((index, count)) = dealing.part {
                context.part = Part::of_task(index, count, whole);
            }
        }
        let identity = Arc::new(Identity {
            session: session.clone(),
            whole: whole.clone(),
            phases,
            history,
            splitting,
            seed: context.seed,
            epoch: context.epoch,
            own_facts,
            facts: OnceLock::new(),
            named: OnceLock::new(),
            last_take: OnceLock::new(),
            changeable: OnceLock::new(),
        });
        Ok(Plan { undealt, dealt, context, identity })
    }
}

impl Pass {
    /// Starts a pass, or goes on from where one with the same settings was `saved`.
    pub fn open(
        session: &Arc<Session>,
        dataset: &Dataset,
        settings: &PassSettings,
        saved: Option<&Checkpoint>,
    ) -> Result<Pass> {
        session.enter();
        let (seed, epoch) = (settings.seed.unwrap_or(session.seed()), settings.epoch);
        let context = session.context_for(seed, epoch, settings.threads);
        let dealing = settings.dealing.as_ref();
        let Some(saved) = saved else {
            let phases = Phases::of(dealing.map_or(1, |dealing| dealing.ranks.count));
            let plan = Plan::new(session, dataset, dealing, phases, History::default(), context, None)?;
            let reader = match settings.is_resumable {
                true => session.open_resumable(&plan.dealt, plan.context, None)?,
                false => plan.dealt.start(&plan.context)?,
            };
            return Ok(Pass { reader, spec: plan.dealt.spec().clone(), identity: plan.identity });
        };

        let (original, known_reads) = session.with_data_compared(saved)?;
        let script_facts = session.facts(seed)?;
        let mut saved = refitted(&original, &script_facts, session, dataset, dealing)?;
        let difference = Difference::accepted(&mut saved, &script_facts, session, dataset, settings.changes);
        let (mut history, reweighed_at) = difference.added_to(&original, dataset, dealing)?;
        let phases = saved.phases.clone();
        let phases = phases.unwrap_or_else(|| Phases::of(dealing.map_or(1, |dealing| dealing.ranks.count)));
        let plan_with = |history: &History| {
            Plan::new(session, dataset, dealing, phases.clone(), history.clone(), context.clone(), Some(&saved))
        };
        let mut plan = plan_with(&history)?;
        let facts = plan.identity.facts()?;
        saved.check(&facts).map_err(|error| explained(error, &saved, &facts, session, dataset, settings.changes))?;
        plan.context.past.iter().try_for_each(|past| past.check())?;
        difference.check_parts(dataset, &plan.dealt)?;
        if let (Some(position), Some(past), Some(last)) =
            (reweighed_at, &plan.context.past, history.reweighings.last_mut())
        {
            // A mark from before the first time that there were several ranks is of a plan that didn't deal.
            let was_dealt = original.phases.as_ref().is_some_and(Phases::are_dealt);
            let marked = if was_dealt { &plan.dealt } else { &plan.undealt };
            last.ends = session.silently(|| past.last_ends(marked, &plan.context, &original.mark, position))?;
            plan = plan_with(&history)?;
        }
        if saved.mark.position == 0 && difference.is_any() {
            // Its cursors may have read ahead by the old values.
            saved.mark = Mark::default();
        }
        let reader = session.open_resumable(&plan.dealt, plan.context, Some((&saved, known_reads)))?;
        Ok(Pass { reader, spec: plan.dealt.spec().clone(), identity: plan.identity })
    }

    pub fn spec(&self) -> &ElementSpec {
        &self.spec
    }

    /// Waits for at most `demand` elements; none at the end.
    pub fn next_chunk(&mut self, demand: u64) -> Result<Option<Chunk>> {
        self.identity.session.enter();
        let chunk = self.reader.next_chunk(demand)?;
        if chunk.is_none() {
            self.identity.session.report_losses();
        }
        self.identity.session.mapped.check().map(|()| chunk)
    }

    /// Passes over `count` elements, or all that are left.
    pub fn skip(&mut self, count: u64) -> Result<()> {
        self.identity.session.silently(|| self.reader.skip(count)).map(drop)
    }

    /// The place of the last `rows` elements of the last chunk; for 0, that of the next element.
    pub fn place_before(&mut self, rows: usize) -> Place {
        Place { mark: self.reader.mark_before(rows), pass: self.identity.clone() }
    }
}

impl Drop for Pass {
    fn drop(&mut self) {
        self.identity.session.report_losses();
    }
}

/// Where an element is in a pass.
#[derive(Clone)]
pub struct Place {
    mark: Mark,
    pass: Arc<Identity>,
}

impl Place {
    /// How many elements of the pass come before it.
    pub fn position(&self) -> u64 {
        self.mark.position
    }

    /// A place further on in the same chunk.
    pub fn after(&self, rows: u64) -> Place {
        Place { mark: Mark { position: self.mark.position + rows, ..self.mark.clone() }, pass: self.pass.clone() }
    }

    pub(crate) fn session(&self) -> &Session {
        &self.pass.session
    }

    pub(crate) fn checkpoint(&self) -> Result<Checkpoint> {
        let Identity { session, whole, phases, splitting, seed, epoch, .. } = &*self.pass;
        let named = session.within(|| self.pass.named())?;
        Ok(Checkpoint {
            version: VERSION,
            seed: *seed,
            epoch: *epoch,
            facts: [self.pass.facts()?, named.facts.clone()].concat(),
            data: session.within(|| session.saved_data(named))?,
            mark: splitting.as_ref().map_or_else(|| self.mark.clone(), |own| own.team.with_marks(&self.mark)),
            parts: splitting.as_ref().map(|own| own.parts),
            phases: Some(phases.clone()),
            last_take: *self.pass.last_take.get_or_init(|| last_take(session, whole)),
            changeable: self.pass.changeable.get_or_init(|| changeable(session, whole)).clone(),
            history: self.pass.history.clone(),
        })
    }
}
