//! One pass over a dataset: the stream that a stage implements, and the reader that its consumer holds.

use std::sync::Arc;

use super::pool::Pool;
use super::{Chunk, Dataset, Element, Scope};
use crate::error::Result;
use crate::interrupt;
use crate::limits::with_stack;

/// The demand of a consumer that may want everything.
pub const UNBOUNDED: u64 = u64::MAX;

/// Is told a pass's position as it goes.
pub type Tick = Box<dyn FnMut(u64) + Send>;
/// Is asked, as a pass over a dataset begins, whether it wants to follow it.
pub type Watcher = Arc<dyn Fn(&Dataset) -> Option<Tick> + Send + Sync>;

/// All that a pass depends on, beside the plan.
#[derive(Clone)]
pub struct Context {
    pub seed: u64,
    pub epoch: u64,
    /// Sets apart the random draws of datasets that run inside different elements.
    pub salt: u64,
    /// The most elements in a chunk. It changes the speed alone, as do the threads.
    pub chunk_rows: usize,
    pub watcher: Option<Watcher>,
    pub(super) pool: Option<Arc<Pool>>,
}

impl Context {
    pub const CHUNK_ROWS: usize = 4096;

    /// The threads count the consumer's own, and stop when the last reader opened here is dropped.
    pub fn new(seed: u64, epoch: u64, threads: usize) -> Context {
        let pool = (threads > 1).then(|| Arc::new(Pool::new(threads - 1)));
        Context { seed, epoch, salt: 0, chunk_rows: Context::CHUNK_ROWS, watcher: None, pool }
    }

    /// For a dataset that a stage's function gave in the call with `scope`.
    pub fn inside(&self, scope: Scope) -> Context {
        Context { salt: scope.salt(), ..self.at_epoch(scope.inner_epoch()) }
    }

    pub fn is_nested(&self) -> bool {
        self.salt != 0
    }

    pub fn at_epoch(&self, epoch: u64) -> Context {
        Context { epoch, ..self.clone() }
    }
}

pub enum Step {
    /// At least one element.
    Rows(Chunk),
    /// Nothing yet. Each call does a bounded amount of work, so that reading ahead of a filter that never
    /// passes another element can't hang a consumer that needs no more.
    Again,
    End,
}

/// Takes the chunk out of a [`Step`], or returns the step.
macro_rules! ready {
    ($step:expr) => {
        match $step {
            $crate::engine::Step::Rows(chunk) => chunk,
            other => return Ok(other.into()),
        }
    };
}

pub(crate) use ready;

pub trait Stream: Send {
    /// `demand`, at least 1, is the most elements that the consumer may yet need; work beyond it is wasted.
    /// An error stands in for one element, and the stream goes on after it. Not called again after the end.
    fn next(&mut self, demand: u64) -> Result<Step>;

    /// Drops `count` elements without making them, and gives their number, which is less only at the end.
    /// None if there is no such shortcut just now.
    fn skip(&mut self, _count: u64) -> Result<Option<u64>> {
        Ok(None)
    }

    fn boxed(self) -> Box<dyn Stream>
    where
        Self: Sized + 'static,
    {
        Box::new(self)
    }
}

/// The consumer's end of a stream. It cuts chunks to size and holds the remainder.
pub struct Reader {
    /// None after the end.
    stream: Option<Box<dyn Stream>>,
    dataset: Dataset,
    held: Option<Chunk>,
    position: u64,
    chunk_rows: usize,
    tick: Option<Tick>,
}

impl Reader {
    pub(super) fn new(stream: Box<dyn Stream>, dataset: Dataset, context: &Context, tick: Option<Tick>) -> Reader {
        Reader { stream: Some(stream), dataset, held: None, position: 0, chunk_rows: context.chunk_rows, tick }
    }

    /// The number of elements read or skipped, not counting errors.
    pub fn position(&self) -> u64 {
        self.position
    }

    pub fn has_effects(&self) -> bool {
        self.dataset.has_effects
    }

    /// At most `demand` elements.
    pub fn next(&mut self, demand: u64) -> Result<Step> {
        self.next_up_to(usize::MAX, demand)
    }

    /// At most `rows` elements now, out of `demand` in all.
    pub fn next_up_to(&mut self, rows: usize, demand: u64) -> Result<Step> {
        interrupt::check()?;
        self.tick.iter_mut().for_each(|tick| tick(self.position));
        let demand = if self.has_effects() { 1 } else { demand };
        let chunk = match (self.held.take(), &mut self.stream) {
            (Some(chunk), _) => chunk,
            (None, None) => return Ok(Step::End),
            (None, Some(stream)) => {
                match with_stack(|| stream.next(demand)).map_err(|error| self.dataset.locate(error))? {
                    Step::Rows(chunk) if chunk.len() > 0 => chunk,
                    Step::Rows(_) | Step::Again => return Ok(Step::Again),
                    Step::End => {
                        self.stream = None;
                        return Ok(Step::End);
                    }
                }
            }
        };
        let (chunk, rest) = chunk.split((rows.min(self.chunk_rows) as u64).min(demand) as usize);
        self.held = rest;
        self.position += chunk.len() as u64;
        Ok(Step::Rows(chunk))
    }

    /// Waits for at most `demand` elements; none at the end.
    pub fn next_chunk(&mut self, demand: u64) -> Result<Option<Chunk>> {
        loop {
            match self.next(demand)? {
                Step::Rows(chunk) => return Ok(Some(chunk)),
                Step::Again => {}
                Step::End => return Ok(None),
            }
        }
    }

    /// Drops `count` elements, by the stream's shortcut if it has one. Gives their number.
    pub fn skip(&mut self, count: u64) -> Result<u64> {
        let start = self.position;
        while let left @ 1.. = count - (self.position - start) {
            if let (None, false, Some(stream)) = (&self.held, self.dataset.has_effects, &mut self.stream)
                && let Some(skipped) = with_stack(|| stream.skip(left)).map_err(|error| self.dataset.locate(error))?
            {
                self.position += skipped;
                break;
            }
            if self.next_chunk(left)?.is_none() {
                break;
            }
        }
        Ok(self.position - start)
    }

    /// The elements one at a time, of which at most `demand` will be asked for.
    pub fn elements(self, demand: u64) -> Elements {
        Elements { reader: self, demand, chunk: None, row: 0 }
    }
}

/// A stage that changes nothing is just a reader of its input.
impl Stream for Reader {
    fn next(&mut self, demand: u64) -> Result<Step> {
        Reader::next(self, demand)
    }

    fn skip(&mut self, count: u64) -> Result<Option<u64>> {
        Reader::skip(self, count).map(Some)
    }
}

/// A long pipeline is dropped by a deep recursion.
impl Drop for Reader {
    fn drop(&mut self) {
        with_stack(|| self.stream = None);
    }
}

pub struct Elements {
    reader: Reader,
    demand: u64,
    chunk: Option<Chunk>,
    row: usize,
}

impl Iterator for Elements {
    type Item = Result<Element>;

    fn next(&mut self) -> Option<Result<Element>> {
        if self.chunk.as_ref().is_none_or(|chunk| self.row == chunk.len()) {
            let left = self.demand.saturating_sub(self.reader.position()).max(1);
            (self.chunk, self.row) = match self.reader.next_chunk(left) {
                Ok(chunk) => (chunk, 0),
                Err(error) => return Some(Err(error)),
            };
        }
        self.row += 1;
        Some(Ok(self.chunk.as_ref()?.element(self.row - 1)))
    }
}
