//! The consumer's end of a stream.

mod fetch_ahead;
mod lookahead;
mod rewritten;

use std::collections::VecDeque;
use std::sync::Arc;

use self::lookahead::Ahead;
use super::profile::{Meter, metered};
use super::{Context, Cursor, Mark, Step, Stream, Tick, misfit};
use crate::error::Result;
use crate::interrupt;
use crate::limits::with_stack;
use crate::plan::{Chunk, Dataset, Element};

/// It cuts chunks to size, holds the remainder, and knows how far its consumer has come.
pub struct Reader {
    /// None after the end.
    stream: Option<Box<dyn Stream>>,
    dataset: Dataset,
    held: Option<Chunk>,
    /// What was read only to be counted, each piece with the stream's cursor from before it.
    ahead: VecDeque<(Option<Cursor>, Ahead)>,
    /// What it was opened with, if it may let go of other ranks' elements and so have to make them again.
    context: Option<Box<Context>>,
    position: u64,
    chunk_rows: usize,
    tick: Option<Tick>,
    meter: Option<Arc<Meter>>,
    is_resumable: bool,
    is_lazy: bool,
    fetches_ahead: bool,
    /// The stream's last cursor, and the position that it is for.
    last_cursor: (Option<Arc<Cursor>>, u64),
    /// Since that cursor: the last position at which anything failed, and how many did there.
    errors: Option<(u64, u64)>,
    /// If its stream is that of a rewritten plan.
    rewrite: Option<Box<rewritten::Rewrite>>,
}

impl Reader {
    pub(super) fn new(
        stream: Box<dyn Stream>,
        dataset: Dataset,
        context: &Context,
        tick: Option<Tick>,
        meter: Option<Arc<Meter>>,
    ) -> Reader {
        let may_let_go = context.turns.is_some() && context.is_resumable && !dataset.has_effects;
        Reader {
            stream: Some(stream),
            context: may_let_go.then(|| Box::new(context.clone())),
            dataset,
            held: None,
            ahead: VecDeque::new(),
            position: 0,
            chunk_rows: context.chunk_rows,
            tick,
            meter,
            is_resumable: context.is_resumable,
            is_lazy: context.is_lazy,
            fetches_ahead: false,
            last_cursor: (None, 0),
            errors: None,
            rewrite: None,
        }
    }

    /// The number of elements read or skipped, not counting errors.
    pub fn position(&self) -> u64 {
        self.position
    }

    /// Whether it has given the end.
    pub fn has_ended(&self) -> bool {
        self.stream.is_none() && self.held.is_none() && self.ahead.is_empty()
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
        let demand = if self.has_effects() || self.is_lazy { 1 } else { demand };
        let chunk = match self.held.take() {
            Some(chunk) => chunk,
            None => super::ready!(self.pull(demand)?),
        };
        let (chunk, rest) = chunk.split((rows.min(self.chunk_rows) as u64).min(demand) as usize);
        self.held = rest;
        if self.fetches_ahead {
            self.fetch_ahead(&chunk);
        }
        self.position += chunk.len() as u64;
        Ok(Step::Rows(chunk))
    }

    fn pull(&mut self, demand: u64) -> Result<Step> {
        self.save_cursor();
        let step = match self.ahead.pop_front() {
            Some((_, Ahead::Kept(piece))) => piece.map(Step::Rows),
            Some((_, Ahead::LetGo(_))) => self.reopen().map(|()| Step::Again),
            None => self.step_of_stream(demand),
        };
        step.map_err(|error| {
            self.errors = Some((self.position, self.errors_at(self.position).unwrap_or(0) + 1));
            self.dataset.locate(error)
        })
    }

    fn step_of_stream(&mut self, demand: u64) -> Result<Step> {
        let Some(stream) = &mut self.stream else { return Ok(Step::End) };
        match metered(&self.meter, || stream.next(demand))? {
            Step::Rows(chunk) if chunk.len() == 0 => Ok(Step::Again),
            Step::End => {
                self.stream = None;
                Ok(Step::End)
            }
            step => Ok(step),
        }
    }

    fn cursor_of_stream(&mut self) -> Option<Cursor> {
        let stream = self.stream.as_mut().filter(|_| self.is_resumable)?;
        with_stack(|| stream.cursor()).map(|cursor| self.labelled(cursor))
    }

    fn errors_at(&self, position: u64) -> Option<u64> {
        self.errors.map(|(at, count)| if at == position { count } else { 0 })
    }

    fn save_cursor(&mut self) {
        let cursor = match self.ahead.front_mut() {
            _ if self.held.is_some() => None,
            Some((before, _)) => before.take(),
            None => self.cursor_of_stream(),
        };
        if let Some(cursor) = cursor {
            (self.last_cursor, self.errors) = ((Some(Arc::new(cursor)), self.position), None);
        }
    }

    /// The place of the next element.
    pub fn mark(&mut self) -> Mark {
        self.mark_before(0)
    }

    /// The place of the last `rows` elements of the last chunk.
    pub fn mark_before(&mut self, rows: usize) -> Mark {
        if rows == 0 {
            self.save_cursor();
        }
        self.mark_at(self.position - rows as u64)
    }

    /// A place that is no earlier than the last cursor.
    fn mark_at(&self, position: u64) -> Mark {
        let (cursor, cursor_position) = self.last_cursor.clone();
        Mark { cursor, cursor_position, position, errors: self.errors_at(position) }
    }

    /// Moves a fresh reader to a mark made by one of the same dataset.
    pub fn restore(&mut self, mark: &Mark) -> Result<()> {
        let (mark, cursor) = self.suited(mark)?;
        if let (Some(cursor), Some(stream)) = (cursor, &mut self.stream) {
            with_stack(|| stream.restore_at(&cursor, mark.cursor_position))?;
        }
        (self.last_cursor, self.position) = ((mark.cursor.clone(), mark.cursor_position), mark.cursor_position);
        let Some(mut errors) = mark.errors else {
            self.skip(mark.position - self.position)?;
            return if self.position == mark.position { Ok(()) } else { Err(misfit()) };
        };
        // A shortcut would pass over the elements that failed, and they decide how the others are batched.
        while self.position < mark.position || errors > 0 {
            match self.next_chunk((mark.position - self.position).max(1)) {
                Err(error) if error.is_bad_element() => errors -= u64::from(self.position == mark.position),
                Ok(Some(_)) if self.position <= mark.position => {}
                outcome => return outcome.and(Err(misfit())),
            }
        }
        Ok(())
    }

    /// The cursor of a stage that has no state but this reader.
    pub fn as_cursor(&mut self) -> Cursor {
        Cursor::new([], [self.mark()])
    }

    pub fn restore_cursor(&mut self, cursor: &Cursor) -> Result<()> {
        let ([], [mark]) = cursor.parts()?;
        self.restore(mark)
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
            if self.skip_what_was_let_go(left) {
                continue;
            }
            if let (None, false, Some(stream)) = (&self.held, self.dataset.has_effects, &mut self.stream)
                && self.ahead.is_empty()
                && let Some(skipped) =
                    metered(&self.meter, || stream.skip(left)).map_err(|error| self.dataset.locate(error))?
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

    /// Makes every element in full, and gives their number.
    pub fn drain(mut self) -> Result<u64> {
        while let Some(chunk) = self.next_chunk(super::UNBOUNDED)? {
            metered(&self.meter, || std::hint::black_box(chunk.lanes()));
        }
        Ok(self.position)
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

    fn count_left(&mut self, most: u64) -> Result<Option<u64>> {
        Reader::count_left(self, most).map(Some)
    }

    fn batch_sizes_left(&mut self, most: u64) -> Result<Option<Vec<usize>>> {
        Reader::batch_sizes_left(self, most).map(Some)
    }

    fn input(&mut self) -> Option<&mut Reader> {
        Some(self)
    }
}

/// A long pipeline is dropped by a deep recursion.
impl Drop for Reader {
    fn drop(&mut self) {
        self.meter.iter().for_each(|meter| meter.count(self.position));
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
