//! One pass over a dataset: what it depends on, and the stream that a stage implements.

use std::sync::Arc;

use super::pool::Pool;
use super::stages::Dropped;
use super::turns::Turns;
use super::{Cursor, Part, Past, Profile, Reader, Team, misfit};
use crate::error::Result;
use crate::plan::{Chunk, Dataset, Scope};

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
    /// Whether readers keep what [`Reader::mark`] needs for a quick resume.
    pub is_resumable: bool,
    /// Whether plans are rewritten before they run. It changes the speed alone.
    pub uses_rules: bool,
    pub watcher: Option<Watcher>,
    pub profile: Option<Arc<Profile>>,
    /// What the pass reads of each source.
    pub part: Part,
    /// The ranks that make the other parts, if the plan has a stage for them.
    pub team: Option<Arc<Team>>,
    /// None unless the pass has been resumed with other weights or another batch size.
    pub past: Option<Arc<Past>>,
    /// Whether other processes make the same pass, and count on its elements being the same.
    pub is_shared: bool,
    /// Whether a later stage passes over bad elements. They take no position then, so only reading tells where one is.
    pub(super) drops_bad: bool,
    /// Whether each stage is asked for one element at a time, so that it reads no more than that needs.
    pub(super) is_lazy: bool,
    /// The size of the batches that the elements go into. Jobs that end where batches do spare them a copy.
    pub(super) grain: usize,
    /// Which of the elements of the stage that is being opened are this rank's.
    pub(super) turns: Option<Turns>,
    pub(super) dropped: Arc<Dropped>,
    pub(super) pool: Option<Arc<Pool>>,
}

impl Context {
    pub const CHUNK_ROWS: usize = 4096;

    /// The threads count the consumer's own, and stop when the last reader opened here is dropped.
    pub fn new(seed: u64, epoch: u64, threads: usize) -> Context {
        let pool = (threads > 1).then(|| Arc::new(Pool::new(threads - 1)));
        Context {
            seed,
            epoch,
            salt: 0,
            chunk_rows: Context::CHUNK_ROWS,
            is_resumable: false,
            uses_rules: true,
            watcher: None,
            profile: None,
            part: Part::WHOLE,
            team: None,
            past: None,
            is_shared: false,
            drops_bad: false,
            is_lazy: false,
            grain: 1,
            turns: None,
            dropped: Arc::default(),
            pool,
        }
    }

    /// What the scopes of all calls in this pass begin from.
    pub fn scope(&self) -> Scope {
        Scope { seed: self.seed, surroundings: self.part.salted(self.salt), epoch: self.epoch, ..Scope::default() }
    }

    /// For a dataset that a stage's function gave in the call with `scope`.
    pub fn inside(&self, scope: Scope) -> Context {
        Context { salt: scope.salt(), part: Part::WHOLE, ..self.at_epoch(scope.inner_epoch()) }
    }

    /// For a second look at the same elements, whose bad ones have been counted.
    pub(super) fn apart(&self) -> Context {
        Context { dropped: Arc::default(), ..self.clone() }
    }

    /// For work inside a job, which must not wait on the pool.
    pub(super) fn on_this_thread(&self) -> Context {
        Context { pool: None, ..self.apart() }
    }

    /// For a pass that only gathers facts about all of a dataset, for the use of this one.
    pub(super) fn for_a_survey(&self) -> Context {
        Context { is_resumable: false, watcher: None, profile: None, grain: 1, ..self.for_all_parts().at_epoch(0) }
    }

    fn for_all_parts(&self) -> Context {
        Context { part: Part::WHOLE, past: None, ..self.apart() }
    }

    /// Whether `dataset`, of which this pass has found no element, has one in another part.
    pub(super) fn is_in_other_parts(&self, dataset: &Dataset) -> Result<bool> {
        /// An endless dataset that begins with so many bad elements is taken to have no others.
        const MOST_ERRORS: u64 = 10_000;
        if self.part.is_whole() {
            return Ok(false);
        }
        let mut whole = dataset.open(&Context { is_resumable: false, ..self.for_all_parts() })?;
        for _ in 0..if dataset.endless.is_some() { MOST_ERRORS } else { u64::MAX } {
            match whole.next_chunk(1) {
                Err(error) if error.is_bad_element() => {}
                outcome => return Ok(outcome?.is_some()),
            }
        }
        Ok(false)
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

    /// How many elements are left, up to `most`, without making them. None if there is no such shortcut just now.
    fn count_left(&mut self, _most: u64) -> Result<Option<u64>> {
        Ok(None)
    }

    /// Likewise, the rows of each batch that is left, up to `most` batches. Only asked near the end.
    fn batch_sizes_left(&mut self, _most: u64) -> Result<Option<Vec<usize>>> {
        Ok(None)
    }

    /// Its input, if its whole state just now is where that stands.
    fn input(&mut self) -> Option<&mut Reader> {
        None
    }

    /// Its state before the next element. None if that can't be had, or isn't worth its cost just now.
    fn cursor(&mut self) -> Option<Cursor> {
        self.input().map(Reader::as_cursor)
    }

    /// Moves a fresh stream to one of its cursors.
    fn restore(&mut self, cursor: &Cursor) -> Result<()> {
        self.input().ok_or_else(misfit)?.restore_cursor(cursor)
    }

    /// Likewise, for a stream that must also know the `position` of the cursor.
    fn restore_at(&mut self, cursor: &Cursor, _position: u64) -> Result<()> {
        self.restore(cursor)
    }

    fn boxed(self) -> Box<dyn Stream>
    where
        Self: Sized + 'static,
    {
        Box::new(self)
    }
}
