//! One pass over a pipeline, made ahead of its consumer and handed over a block at a time.

use std::sync::{Arc, OnceLock};

use super::{Datum, Failure, Pipeline, Worker};
use crate::engine::stages::{self, Remainder};
use crate::engine::{Checkpoint, Context, Dataset, Facts, Mark, Reader, UNBOUNDED};
use crate::error::{Error, Result, fault};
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
    /// The output is dealt out by each in order: among ranks, say, and then among a rank's processes.
    pub turns: Vec<Turn>,
    /// Reads only part `.0` of `.1` of the sources, which [`Pipeline::most_parts`] must have allowed.
    pub part: Option<(u64, u64)>,
}

pub struct Turn {
    pub index: u64,
    pub count: u64,
    /// As in `shard`.
    pub remainder: String,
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
                columns.unshare();
                if !deliver(Block { rows, columns, start: Place { mark: mark.clone(), pass: pass.clone() } }) {
                    return Ok(());
                }
                mark.position += rows as u64;
            }
        }
        deliver(empty(reader.mark()));
        Ok(())
    }

    fn open(&self, plan: &Plan, state: Option<&[u8]>) -> Result<(Reader, Arc<Identity>)> {
        let Plan { seed, epoch, .. } = *plan;
        let (mut dataset, mut dealing) = (self.dataset.clone(), Digest::default());
        for Turn { index, count, remainder } in plan.turns.iter().filter(|turn| turn.count > 1) {
            let found = Remainder::NAMED.iter().find(|(name, _)| name == remainder);
            let (_, way) = found.ok_or_else(|| fault!("`remainder` can't be {}", names([remainder])))?;
            dataset = Dataset::new(None, stages::deal(&dataset, *count, *index, *way));
            dealing.number(*count).bytes(remainder.as_bytes());
        }
        let own_facts = vec![
            ("the choice among the script's datasets".into(), Digest::default().bytes(self.path.as_bytes()).0),
            ("the number of ranks or workers, or the remainder".into(), dealing.0),
            ("the epoch".into(), epoch),
        ];
        let pass = Arc::new(Identity { session: self.session.clone(), seed, epoch, own_facts, facts: OnceLock::new() });
        let mut context = Context::new(seed, epoch, plan.threads.unwrap_or(self.session.options.threads));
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
