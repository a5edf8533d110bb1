//! One pass over a pipeline, made ahead of its consumer and handed over a block at a time.

use std::sync::{Arc, OnceLock};

use super::{Datum, Failure, Pipeline, Worker};
use crate::engine::stages::{self, Remainder};
use crate::engine::{Checkpoint, Context, Dataset, Facts, Mark, Reader, UNBOUNDED};
use crate::error::{Error, Result, bail};
use crate::interp::Session;
use crate::interp::digest::Digest;
use crate::tensor::mix;
use crate::wording::names;

/// A block of more is cut, so that a few elements that are kept don't keep many alive.
const BLOCK_BYTES: usize = 1 << 20;

/// Which pass to make.
pub struct Plan {
    pub seed: u64,
    pub epoch: u64,
    pub threads: Option<usize>,
    /// With several, each element comes in a pair with whether it is a repeat.
    pub ranks: Turn,
    /// `"even"`, or as in `shard`.
    pub remainder: String,
    /// A rank's processes, which take `run` elements at a time.
    pub workers: Turn,
    pub run: u64,
    /// Reads only part `.0` of `.1` of the sources, which [`Pipeline::most_parts`] must have allowed.
    pub part: Option<(u64, u64)>,
}

/// One of several that elements are dealt to.
#[derive(Clone, Copy)]
pub struct Turn {
    pub index: u64,
    pub count: u64,
}

impl Plan {
    /// The elements that it gets of `whole`, and a digest of how they are dealt. States hold that, so it is frozen.
    fn share_of(&self, whole: &Dataset) -> Result<(Dataset, u64)> {
        let Plan { ranks, workers, run, .. } = *self;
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
            share = Dataset::new(None, stages::deal(&share, ranks.count, ranks.index, remainder));
            dealing.number(ranks.count).bytes(self.remainder.as_bytes());
        }
        if workers.count > 1 {
            share = Dataset::new(None, stages::runs(&share, workers.count, workers.index, run));
            dealing.number(workers.count).bytes(b"keep");
            if run > 1 {
                dealing.number(run);
            }
        }
        Ok((share, dealing.0))
    }
}

/// Consecutive elements. The first block of a pass has none, and so has the last.
pub struct Block {
    pub rows: usize,
    /// The elements' structure, with an array or a list of their rows in place of each leaf.
    pub columns: Datum,
    pub start: Place,
}

/// Where a block begins.
#[derive(Clone)]
pub struct Place {
    mark: Mark,
    pass: Arc<Identity>,
}

pub type Pass = Worker<Result<Block, Failure>>;

/// What tells a pass from others.
struct Identity {
    session: Arc<Session>,
    seed: u64,
    epoch: u64,
    own_facts: Facts,
    /// Put off until a state is asked for, since they take a look at every file and parameter.
    facts: OnceLock<Result<Facts>>,
}

impl Identity {
    fn facts(&self) -> Result<Facts> {
        self.facts.get_or_init(|| Ok([self.session.facts(self.seed)?, self.own_facts.clone()].concat())).clone()
    }
}

impl Place {
    /// How many elements of the pass come before it.
    pub fn position(&self) -> u64 {
        self.mark.position
    }

    /// The state once `rows` elements of the block have been taken.
    pub fn state_after(&self, rows: u64) -> Result<Vec<u8>, Failure> {
        let Identity { session, seed, epoch, .. } = &*self.pass;
        let mark = Mark { position: self.mark.position + rows, ..self.mark.clone() };
        let save =
            |facts| Checkpoint { seed: *seed, epoch: *epoch, facts, files_read: session.files_read(), mark }.to_bytes();
        self.pass.facts().and_then(save).map_err(|error| Failure::new(session, error))
    }
}

impl Pipeline {
    /// Starts a pass, or goes on from a state that a pass of the same plan gave.
    pub fn start(&self, plan: Plan, state: Option<Vec<u8>>) -> Pass {
        let pipeline = self.clone();
        Worker::spawn(move |deliver| {
            if let Err(error) = pipeline.run(&plan, state.as_deref(), &|block| deliver(Ok(block))) {
                deliver(Err(Failure::new(&pipeline.session, error)));
            }
        })
    }

    fn run(&self, plan: &Plan, state: Option<&[u8]>, deliver: &dyn Fn(Block) -> bool) -> Result<()> {
        let (mut reader, pass) = self.open(plan, state)?;
        let empty = |mark| Block { rows: 0, columns: Datum::None, start: Place { mark, pass: pass.clone() } };
        deliver(empty(reader.mark()));
        while let Some(chunk) = reader.next_chunk(UNBOUNDED)? {
            let (mut mark, mut rest) = (reader.mark_before(chunk.len()), Some(chunk));
            while let Some(chunk) = rest {
                let (most, head);
                most = (BLOCK_BYTES / chunk.row_bytes().max(1)).max(1);
                (head, rest) = chunk.split(most);
                let (rows, mut columns) = (head.len(), Datum::of_chunk(&head, &self.session));
                // Now the arrays that were made for these elements alone have no other owner.
                drop(head);
                columns.unshare()?;
                self.session.mapped.check()?;
                if !deliver(Block { rows, columns, start: Place { mark: mark.clone(), pass: pass.clone() } }) {
                    return Ok(());
                }
                mark.position += rows as u64;
            }
        }
        self.session.mapped.check()?;
        deliver(empty(reader.mark()));
        Ok(())
    }

    fn open(&self, plan: &Plan, state: Option<&[u8]>) -> Result<(Reader, Arc<Identity>)> {
        let Plan { seed, epoch, .. } = *plan;
        let (dataset, dealing) = plan.share_of(&self.dataset)?;
        let own_facts = vec![
            ("the choice among the script's datasets".into(), Digest::default().bytes(self.path.as_bytes()).0),
            ("the number of ranks or workers, or the remainder".into(), dealing),
            ("the epoch".into(), epoch),
        ];
        let pass = Arc::new(Identity { session: self.session.clone(), seed, epoch, own_facts, facts: OnceLock::new() });
        let mut context = Context::new(seed, epoch, plan.threads.unwrap_or(self.session.options.threads));
        context.is_shared = plan.ranks.count > 1 || plan.workers.count > 1 || state.is_some();
        if let Some((index, count)) = plan.part {
            (context.part, context.salt) = ((index, count), mix(index, count));
        }
        let Some(state) = state else { return Ok((self.session.open_resumable(&dataset, context, None)?, pass)) };
        let resume = |saved| self.session.open_resumable(&dataset, context, Some((&saved, &pass.facts()?)));
        let refusal = |error: Error| {
            error.within("cannot resume from this state").with_help("go back to what it was saved from, or start again")
        };
        Ok((Checkpoint::from_bytes(state).and_then(resume).map_err(refusal)?, pass))
    }
}
