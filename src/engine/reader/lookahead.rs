//! What is left of a stream, found without using any of it up, and where possible without making it.

use std::collections::VecDeque;

use super::Reader;
use crate::engine::{Context, Cursor, Step};
use crate::error::Result;
use crate::interrupt;
use crate::limits::with_stack;
use crate::plan::{Batched, Chunk, Size};

/// Up to this much is kept, whichever rank's it is. Making elements again has a cost too.
const MOST_BYTES_OF_OTHERS: usize = if cfg!(test) { 0 } else { 32 << 20 };

pub enum Ahead {
    Kept(Result<Chunk>),
    /// Other ranks' elements, of which only their rows are known, with 1 for one that is no batch.
    LetGo(VecDeque<usize>),
}

impl Ahead {
    fn len(&self) -> usize {
        match self {
            Ahead::Kept(piece) => piece.as_ref().map_or(0, Chunk::len),
            Ahead::LetGo(sizes) => sizes.len(),
        }
    }
}

impl Reader {
    /// How many elements are left, up to `most`. Counting stops at one that fails, since that ends the pass.
    pub fn count_left(&mut self, most: u64) -> Result<u64> {
        match self.dataset.size {
            Size::Exactly(size) => return Ok(size.saturating_sub(self.position).min(most)),
            Size::Endless => return Ok(most),
            Size::Unknown => {}
        }
        let mut found = self.count_buffered();
        while found < most
            && let Some(stream) = self.stream_unless_failed()
        {
            if let Some(rest) = with_stack(|| stream.count_left(most - found))? {
                return Ok(found + rest);
            }
            found += self.read_ahead(most - found, found)?;
        }
        Ok(found.min(most))
    }

    /// The rows of each element that is left, up to `most` elements, which must be few.
    pub fn batch_sizes_left(&mut self, most: u64) -> Result<Vec<usize>> {
        let mut unmade = None;
        while unmade.is_none()
            && let lacking @ 1.. = most.saturating_sub(self.count_buffered())
            && let Some(stream) = self.stream_unless_failed()
        {
            unmade = stream.batch_sizes_left(lacking)?;
            if unmade.is_none() {
                self.read_ahead(1, self.count_buffered())?;
            }
        }
        let mut sizes: Vec<_> = self.held.iter().flat_map(Chunk::batch_sizes).collect();
        for (_, piece) in &self.ahead {
            match piece {
                Ahead::Kept(piece) => sizes.extend(piece.iter().flat_map(Chunk::batch_sizes)),
                Ahead::LetGo(own) => sizes.extend(own),
            }
        }
        sizes.extend(unmade.unwrap_or_default());
        sizes.truncate(most as usize);
        Ok(sizes)
    }

    fn count_buffered(&self) -> u64 {
        self.held.iter().map(Chunk::len).chain(self.ahead.iter().map(|(_, piece)| piece.len())).sum::<usize>() as u64
    }

    fn stream_unless_failed(&mut self) -> Option<&mut Box<dyn crate::engine::Stream>> {
        self.stream
            .as_mut()
            .filter(|_| self.ahead.back().is_none_or(|(_, piece)| !matches!(piece, Ahead::Kept(Err(_)))))
    }

    /// Takes one step of the stream, after so many elements are `buffered`, and gives the number of elements in it.
    fn read_ahead(&mut self, demand: u64, buffered: u64) -> Result<u64> {
        interrupt::check()?;
        let cursor = self.cursor_of_stream();
        let piece = match self.step_of_stream(if self.has_effects() { 1 } else { demand }) {
            Ok(Step::Rows(chunk)) => Ok(chunk),
            Ok(Step::Again | Step::End) => return Ok(0),
            Err(error) => Err(error),
        };
        let count = piece.as_ref().map_or(0, Chunk::len);
        match piece {
            Ok(chunk) => self.keep_own(cursor, chunk, buffered),
            error => self.ahead.push_back((cursor, Ahead::Kept(error))),
        }
        Ok(count as u64)
    }

    /// Adds `chunk` to what lies ahead. If that is much, other ranks' elements are let go, so that a rank's memory
    /// doesn't grow with their number.
    fn keep_own(&mut self, mut cursor: Option<Cursor>, chunk: Chunk, buffered: u64) {
        let is_much = (buffered as usize + chunk.len()).saturating_mul(chunk.row_bytes()) > MOST_BYTES_OF_OTHERS;
        let Some(turns) = self.context.as_ref().and_then(|context| context.turns.as_ref()).filter(|_| is_much) else {
            return self.ahead.push_back((cursor, Ahead::Kept(Ok(chunk))));
        };
        let is_own: Vec<_> = (self.position + buffered..).take(chunk.len()).map(|at| turns.is_own(at)).collect();
        let mut start = 0;
        for run in is_own.chunk_by(bool::eq) {
            let rows = chunk.slice(start..start + run.len());
            start += run.len();
            let piece = match (run[0], self.dataset.batched) {
                (true, _) => Ahead::Kept(Ok(rows.unpinned())),
                (false, Batched::No) => Ahead::LetGo(vec![1; run.len()].into()),
                (false, _) => Ahead::LetGo(rows.batch_sizes().collect()),
            };
            self.ahead.push_back((cursor.take(), piece));
        }
    }

    /// Passes over up to `most` elements, if the next have been let go. Says whether they had.
    pub(super) fn skip_what_was_let_go(&mut self, most: u64) -> bool {
        if self.held.is_some() || !matches!(self.ahead.front(), Some((_, Ahead::LetGo(_)))) {
            return false;
        }
        self.save_cursor();
        if let Some((_, Ahead::LetGo(sizes))) = self.ahead.front_mut() {
            self.position += sizes.drain(..most.min(sizes.len() as u64) as usize).len() as u64;
        }
        self.ahead.pop_front_if(|(_, piece)| piece.len() == 0);
        true
    }

    /// Makes the elements from here on again, since one that was let go is needed after all. That happens at the end of
    /// a pass, where the last batches are cut, so from then on everything is kept.
    pub(super) fn reopen(&mut self) -> Result<()> {
        let mark = self.mark_at(self.position);
        let context = self.context.take().expect("a reader that lets go has its context");
        self.stream = None;
        self.ahead.clear();
        let mut again = self.dataset.open(&Context { turns: None, ..context.apart() })?;
        again.restore(&mark)?;
        self.stream = again.stream.take();
        self.held = again.held.take();
        Ok(())
    }
}
