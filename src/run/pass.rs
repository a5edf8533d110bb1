//! One pass over a script's result: whose share it is, and how it is saved and resumed.

use std::sync::{Arc, OnceLock};

use super::Dealing;
use super::refit::{DEALING, last_take, refitted};
use super::splitting::{Splitting, splitting};
use crate::engine::{Checkpoint, Facts, Mark, Part, Reader};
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
    splitting: Option<Splitting>,
    seed: u64,
    epoch: u64,
    own_facts: Facts,
    /// Put off until they are asked for, since they take a look at every file and parameter.
    facts: OnceLock<Result<Facts>>,
    named: OnceLock<Result<NamedData>>,
    last_take: OnceLock<Option<[u64; 2]>>,
}

impl Identity {
    fn facts(&self) -> Result<Facts> {
        self.facts.get_or_init(|| Ok([self.session.facts(self.seed)?, self.own_facts.clone()].concat())).clone()
    }

    fn named(&self) -> Result<&NamedData> {
        self.named.get_or_init(|| self.session.named_data()).as_ref().map_err(Clone::clone)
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
        let mut context = session.context_for(seed, epoch, settings.threads);
        let dealing = settings.dealing.as_ref();
        let (saved, known_reads) = saved.map(|saved| session.with_data_compared(saved)).transpose()?.unzip();
        let refit = |saved| refitted(&saved, &session.facts(seed)?, session, dataset, dealing);
        let saved = saved.map(refit).transpose()?;
        let phases = saved.as_ref().and_then(|saved| saved.phases.clone());
        let phases = phases.unwrap_or_else(|| Phases::of(dealing.map_or(1, |dealing| dealing.ranks.count)));
        let (whole, mut dataset, mut own_facts) = (dataset.clone(), dataset.clone(), Facts::new());
        let splitting = splitting(session, &whole, dealing, &phases, &context, saved.as_ref())?;
        if let Some(Splitting { division, team, .. }) = &splitting {
            dataset = division.plan.clone();
            context.team = Some(team.clone());
            own_facts.push((
                "the way that ranks divide the files, which depends on where those lie,".into(),
                division.digest,
            ));
        }
        if let Some(dealing) = dealing {
            dataset = dealing.share_of(&dataset, &phases)?;
            own_facts.extend([
                ("the choice among the script's datasets".into(), Digest::default().bytes(dealing.path.as_bytes()).0),
                (DEALING.into(), dealing.digest(&phases)),
                ("the epoch".into(), epoch),
            ]);
            context.is_shared = dealing.ranks.count > 1 || dealing.workers.count > 1 || saved.is_some();
            if let Some((index, count)) = dealing.part {
                context.part = Part::of_task(index, count, &whole);
            }
        }
        let (facts, named, last_take) = Default::default();
        let identity = Arc::new(Identity {
            session: session.clone(),
            whole,
            phases,
            splitting,
            seed,
            epoch,
            own_facts,
            facts,
            named,
            last_take,
        });
        let reader = match saved.zip(known_reads) {
            Some((saved, known_reads)) => {
                saved.check(&identity.facts()?)?;
                session.open_resumable(&dataset, context, Some((&saved, known_reads)))?
            }
            None if settings.is_resumable => session.open_resumable(&dataset, context, None)?,
            None => dataset.start(&context)?,
        };
        Ok(Pass { reader, spec: dataset.spec().clone(), identity })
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
            seed: *seed,
            epoch: *epoch,
            facts: [self.pass.facts()?, named.facts.clone()].concat(),
            data: session.within(|| session.saved_data(named))?,
            mark: splitting.as_ref().map_or_else(|| self.mark.clone(), |own| own.team.with_marks(&self.mark)),
            parts: splitting.as_ref().map(|own| own.parts),
            phases: Some(phases.clone()),
            last_take: *self.pass.last_take.get_or_init(|| last_take(session, whole)),
        })
    }
}
