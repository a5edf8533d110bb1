//! One pass over a pipeline, made ahead of its consumer and handed over a block at a time.

use std::sync::Arc;

use super::{Datum, Failure, Pipeline, Rows, Worker};
use crate::engine::{Board, Checkpoint, UNBOUNDED};
use crate::error::{Error, Result};
use crate::plan::{Dataset, Origin};
use crate::run::{self, Changes, Dealing, PassSettings, Place, Turn};

/// A block of more is cut, so that a few elements that are kept don't keep many alive.
const BLOCK_BYTES: usize = 1 << 20;

/// Which pass to make. See [`Dealing`] for the fields that it shares.
pub struct Request {
    pub seed: u64,
    pub epoch: u64,
    pub threads: Option<usize>,
    pub ranks: Turn,
    pub remainder: String,
    pub workers: Turn,
    pub run: u64,
    pub part: Option<(u64, u64)>,
    pub board: Option<Arc<dyn Board>>,
    /// How many elements to pass over first.
    pub skip: u64,
    /// The words for what may have changed since a state was saved.
    pub changed: Vec<String>,
    /// Whether blocks are [`Rows`], and not columns.
    pub is_plain: bool,
}

/// Consecutive elements. The first block of a pass has none, and so has the last.
pub struct Block {
    pub rows: usize,
    /// The elements' structure, with an array or a list of their rows in place of each leaf.
    pub columns: Datum,
    pub start: Place,
    pub records: Records,
}

/// The records that each element of a block was made from.
#[derive(Clone, Default)]
pub struct Records(Option<Origin>);

impl Records {
    /// Each is such as `data.csv, line 7`.
    pub fn of(&self, row: usize) -> Vec<String> {
        self.0.iter().flat_map(|origin| origin.names(row)).collect()
    }
}

pub type Pass = Worker<Result<Block, Failure>>;

impl Place {
    /// The state once `rows` more elements have been taken.
    pub fn state_after(&self, rows: u64) -> Result<Vec<u8>, Failure> {
        self.after(rows)
            .checkpoint()
            .and_then(|saved| saved.to_bytes())
            .map_err(|error| Failure::new(self.session(), error))
    }
}

impl Pipeline {
    /// Starts a pass, or goes on from a state that a pass of the same request gave.
    pub fn start(&self, request: Request, state: Option<Vec<u8>>) -> Pass {
        let pipeline = self.clone();
        Worker::spawn(move |deliver| {
            let is_plain = request.is_plain;
            let skip = request.skip;
            let pass = pipeline.open(request, state.as_deref()).and_then(|mut pass| pass.skip(skip).map(|()| pass));
            if let Err(error) = pass.and_then(|pass| pipeline.deliver(pass, is_plain, &|block| deliver(Ok(block)))) {
                deliver(Err(Failure::new(&pipeline.session, error)));
            }
        })
    }

    fn open(&self, request: Request, state: Option<&[u8]>) -> Result<run::Pass> {
        let Request { seed, epoch, threads, ranks, remainder, workers, run, part, board, changed, .. } = request;
        let changes = Changes::named(&changed)?;
        let dealing = Some(Dealing { path: self.path.clone(), ranks, remainder, workers, run, part, board });
        let settings = PassSettings { seed: Some(seed), threads, epoch, is_resumable: true, dealing, changes };
        let open = |saved: Option<&Checkpoint>| run::Pass::open(&self.session, &self.dataset, &settings, saved);
        let Some(state) = state else { return open(None) };
        let refusal = |error: Error| {
            error.within("cannot resume from this state").with_help("go back to what it was saved from, or start again")
        };
        Checkpoint::from_bytes(state).and_then(|saved| open(Some(&saved))).map_err(refusal)
    }

    fn deliver(&self, mut pass: run::Pass, is_plain: bool, deliver: &dyn Fn(Block) -> bool) -> Result<()> {
        let spec = pass.spec().clone();
        let empty = |start| Block { rows: 0, columns: Datum::None, start, records: Records::default() };
        deliver(empty(pass.place_before(0)));
        let has_decimals = is_plain && reads_decimals(&self.dataset);
        while let Some(chunk) = pass.next_chunk(UNBOUNDED)? {
            let mut start = pass.place_before(chunk.len());
            let mut rest = Some(chunk);
            while let Some(chunk) = rest {
                let most = (BLOCK_BYTES / chunk.row_bytes().max(1)).max(1);
                let head;
                (head, rest) = chunk.split(most);
                let rows = head.len();
                let records = Records(head.origin());
                let mut columns = match is_plain {
                    true => Datum::Rows(Rows::of(&head, has_decimals)?),
                    false => Datum::of_chunk(&head, &spec, &self.session),
                };
                // Now the arrays that were made for these elements alone have no other owner.
                drop(head);
                columns.unshare()?;
                self.session.mapped.check()?;
                let next = start.after(rows as u64);
                if !deliver(Block { rows, columns, start, records }) {
                    return Ok(());
                }
                start = next;
            }
        }
        let end = pass.place_before(0);
        // Stages report what they have left out when they are dropped, and the host looks for warnings once more only.
        drop(pass);
        deliver(empty(end));
        Ok(())
    }
}

/// Whether its floats may have been read from decimal digits.
fn reads_decimals(dataset: &Dataset) -> bool {
    dataset.upstream().iter().any(|stage| ["read_csv", "read_jsonl"].contains(&stage.name))
}
