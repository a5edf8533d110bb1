//! What the stages share that plan their groups over a stretch of elements: best-fit packing, and batches by a budget.

use std::collections::VecDeque;

use crate::engine::{Cursor, Reader, Step, Stream, misfit};
use crate::error::Result;
use crate::limits::check_held_bytes;
use crate::plan::{Chunk, Pieces};

pub trait Planner: Send {
    /// Groups `elements`, the first `waited` of which it has seen before. Gives the groups, and what waits for the next stretch.
    fn plan(&mut self, elements: &Chunk, waited: usize, is_last: bool) -> Result<(Pieces, Option<Chunk>)>;
}

/// A stretch is a fixed number of new elements, so the groups don't depend on how those arrive.
pub struct Regroup<P> {
    input: Reader,
    planner: P,
    stretch: usize,
    waiting: Option<Chunk>,
    new: Vec<Chunk>,
    new_rows: usize,
    ready: VecDeque<Result<Chunk>>,
}

impl<P: Planner> Regroup<P> {
    pub fn new(input: Reader, stretch: usize, planner: P) -> Regroup<P> {
        Regroup { input, planner, stretch, waiting: None, new: vec![], new_rows: 0, ready: VecDeque::new() }
    }

    fn plan(&mut self, is_last: bool) -> Result<()> {
        let waited = self.waiting.as_ref().map_or(0, Chunk::len);
        let parts: Vec<_> = self.waiting.take().into_iter().chain(self.new.drain(..)).collect();
        self.new_rows = 0;
        let (groups, waiting) = self.planner.plan(&Chunk::concat(&parts)?, waited, is_last)?;
        (self.ready, self.waiting) = (groups.into(), waiting.filter(|rest| rest.len() > 0).map(|rest| rest.unpinned()));
        Ok(())
    }
}

impl<P: Planner> Stream for Regroup<P> {
    fn next(&mut self, demand: u64) -> Result<Step> {
        if let Some(piece) = self.ready.pop_front() {
            return piece.map(Step::Rows);
        }
        let lacking = self.stretch - self.new_rows;
        match self.input.next_up_to(lacking, demand.max(lacking as u64))? {
            Step::Rows(chunk) => {
                self.new_rows += chunk.len();
                let bytes = self.new_rows as f64 * chunk.row_bytes() as f64;
                self.new.push(chunk);
                match self.new_rows == self.stretch {
                    true => self.plan(false)?,
                    false => check_held_bytes("what `lookahead` holds", bytes)?,
                }
            }
            Step::End if self.new_rows > 0 || self.waiting.is_some() => self.plan(true)?,
            step => return Ok(step),
        }
        Ok(Step::Again)
    }

    fn cursor(&mut self) -> Option<Cursor> {
        let is_between = self.new.is_empty() && self.ready.is_empty();
        is_between.then(|| Cursor { chunks: self.waiting.iter().cloned().collect(), ..self.input.as_cursor() })
    }

    fn restore(&mut self, cursor: &Cursor) -> Result<()> {
        self.waiting = cursor.chunks.first().cloned();
        if cursor.chunks.len() > 1 { Err(misfit()) } else { self.input.restore_cursor(cursor) }
    }
}
