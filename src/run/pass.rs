//! One pass over a script's result: whose share it is, and how it is saved and resumed.

use std::sync::{Arc, OnceLock};

use crate::engine::{Checkpoint, Facts, Mark, Reader, stages};
use crate::error::{Result, bail};
use crate::interp::Session;
use crate::interp::digest::Digest;
use crate::plan::{Chunk, Dataset, Node, Remainder, Stage};
use crate::tensor::mix;
use crate::wording::names;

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

pub struct Dealing {
    /// Where the dataset is in the script's result.
    pub path: String,
    /// With several, each element comes in a pair with whether it is a repeat.
    pub ranks: Turn,
    /// `"even"`, or as in `shard`.
    pub remainder: String,
    /// A rank's processes, which take `run` elements at a time.
    pub workers: Turn,
    pub run: u64,
    /// Reads only part `.0` of `.1` of the sources, which [`crate::plan::most_parts`] must have allowed.
    pub part: Option<(u64, u64)>,
}

/// One of several that elements are dealt to.
#[derive(Clone, Copy)]
pub struct Turn {
    pub index: u64,
    pub count: u64,
}

impl Dealing {
    /// The elements that it gets of `whole`, and a digest of how they are dealt. States hold that, so it is frozen.
    fn share_of(&self, whole: &Dataset) -> Result<(Dataset, u64)> {
        let Dealing { ranks, workers, run, .. } = *self;
        let (mut share, mut dealing) = (whole.clone(), Digest::default());
        if ranks.count > 1 {
            let remainder = match Remainder::NAMED.iter().find(|(name, _)| *name == self.remainder) {
                Some(&(_, remainder)) => remainder,
                None if self.remainder == "even" => {
                    share = stages::even_out(&share, ranks.count);
                    Remainder::Pad
                }
                None => bail!("`remainder` can't be {}", names([&self.remainder])),
            };
            share = stages::deal(&share, ranks.count, ranks.index, remainder).into();
            dealing.number(ranks.count).bytes(self.remainder.as_bytes());
        }
        if workers.count > 1 {
            share =
                Stage::over(&share, Node::Runs { workers: workers.count, worker: workers.index, length: run }).into();
            dealing.number(workers.count).bytes(b"keep");
            if run > 1 {
                dealing.number(run);
            }
        }
        Ok((share, dealing.0))
    }
}

pub struct Pass {
    reader: Reader,
    identity: Arc<Identity>,
}

/// What tells a pass from others.
struct Identity {
    session: Arc<Session>,
    seed: u64,
    epoch: u64,
    own_facts: Facts,
    /// Put off until they are asked for, since they take a look at every file and parameter.
    facts: OnceLock<Result<Facts>>,
}

impl Identity {
    fn facts(&self) -> Result<Facts> {
        self.facts.get_or_init(|| Ok([self.session.facts(self.seed)?, self.own_facts.clone()].concat())).clone()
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
        let (mut dataset, mut own_facts) = (dataset.clone(), Facts::new());
        if let Some(dealing) = &settings.dealing {
            let digest;
            (dataset, digest) = dealing.share_of(&dataset)?;
            own_facts = vec![
                ("the choice among the script's datasets".into(), Digest::default().bytes(dealing.path.as_bytes()).0),
                ("the number of ranks or workers, or the remainder".into(), digest),
                ("the epoch".into(), epoch),
            ];
            context.is_shared = dealing.ranks.count > 1 || dealing.workers.count > 1 || saved.is_some();
            if let Some((index, count)) = dealing.part {
                (context.part, context.salt) = ((index, count), mix(index, count));
            }
        }
        let identity = Arc::new(Identity { session: session.clone(), seed, epoch, own_facts, facts: OnceLock::new() });
        let reader = match saved {
            Some(saved) => session.open_resumable(&dataset, context, Some((saved, &identity.facts()?)))?,
            None if settings.is_resumable => session.open_resumable(&dataset, context, None)?,
            None => dataset.start(&context)?,
        };
        Ok(Pass { reader, identity })
    }

    /// Waits for at most `demand` elements; none at the end.
    pub fn next_chunk(&mut self, demand: u64) -> Result<Option<Chunk>> {
        self.identity.session.enter();
        let chunk = self.reader.next_chunk(demand)?;
        self.identity.session.mapped.check().map(|()| chunk)
    }

    /// The place of the last `rows` elements of the last chunk; for 0, that of the next element.
    pub fn place_before(&mut self, rows: usize) -> Place {
        Place { mark: self.reader.mark_before(rows), pass: self.identity.clone() }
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
        let Identity { session, seed, epoch, .. } = &*self.pass;
        Ok(Checkpoint {
            seed: *seed,
            epoch: *epoch,
            facts: self.pass.facts()?,
            files_read: session.files_read(),
            mark: self.mark.clone(),
        })
    }
}
