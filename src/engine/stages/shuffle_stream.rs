//! A shuffle of elements as they arrive.
//!
//! Its cursor holds no elements. The draws alone decide which positions of the input are in the buffer, so a resume
//! works those out, and reads them again from a mark before the oldest.

use std::collections::VecDeque;

use super::shuffle_buffer::ShuffleBuffer;
use super::shuffle_store::{Positions, Slot, Store};
use crate::engine::{Context, Cursor, Mark, Reader, Step, Stream, misfit};
use crate::error::Result;
use crate::limits::check_held_bytes;
use crate::memory;
use crate::plan::Chunk;
use crate::tensor::Philox;

pub struct Streaming {
    input: Reader,
    capacity: usize,
    chunk_rows: usize,
    random: Philox,
    queue: ShuffleBuffer<Slot>,
    store: Store,
    /// How many more bytes a whole shuffle may hold.
    room: u64,
    /// Places in the input, in order. The first is before every element in the store. None if no cursor is wanted.
    marks: Option<VecDeque<Mark>>,
    /// Whether any element of the input has failed, so that a resume must read its way and not skip.
    has_met_errors: bool,
    /// Whether the last thing that the input gave was such an error. A cursor couldn't say how many there were.
    is_after_error: bool,
}

impl Streaming {
    pub fn new(input: Reader, capacity: usize, random: Philox, context: &Context) -> Streaming {
        Streaming {
            input,
            capacity,
            chunk_rows: context.chunk_rows,
            queue: ShuffleBuffer::new(vec![], random.clone()),
            random,
            store: Store::default(),
            room: memory::budget(),
            marks: context.is_resumable.then(VecDeque::new),
            has_met_errors: false,
            is_after_error: false,
        }
    }

    /// Nested datasets can't be written.
    pub fn should_spill(&self) -> bool {
        self.room == 0 && self.queue.draws() == 0 && self.store.last_chunk().is_some_and(Chunk::is_plain)
    }

    /// The input, and all that has come from it. Call it before the first draw.
    pub fn into_parts(self) -> (Reader, impl Iterator<Item = Chunk>) {
        (self.input, self.store.into_chunks())
    }

    /// Keeps a mark for each half of a buffer, as far back as the oldest element.
    fn note_place(&mut self) {
        let Some(marks) = &mut self.marks else { return };
        let position = self.input.position();
        if marks.back().is_none_or(|last| position - last.position > self.capacity as u64 / 2) {
            marks.push_back(self.input.mark());
        }
        let oldest = self.store.oldest().unwrap_or(position);
        while marks.get(1).is_some_and(|second| second.position <= oldest) {
            marks.pop_front();
        }
    }

    /// The position of each element in the queue, once `entered` have come and `draws` have been made. None if some
    /// came before `start`.
    fn positions_in_queue(&self, start: u64, entered: u64, draws: u64) -> Option<Vec<u64>> {
        const EARLIER: u64 = u64::MAX;
        let held = start.min(self.capacity as u64 - 1);
        let mut queue = ShuffleBuffer::new(vec![], self.random.clone());
        queue.reset(vec![EARLIER; held as usize], start - held);
        for position in start..entered {
            queue.push(position);
            if queue.len() == self.capacity {
                queue.draw();
            }
        }
        (queue.draws()..draws).try_for_each(|_| queue.draw().map(drop))?;
        (queue.draws() == draws && !queue.items().contains(&EARLIER)).then(|| queue.items().into())
    }

    /// Reads the input up to `end`, and stores the elements at the ascending positions `wanted`. Gives their slots.
    fn read_again(&mut self, mut wanted: &[u64], end: u64) -> Result<Vec<Slot>> {
        /// Reading in parallel across a shorter gap is quicker than skipping it.
        const LONG_GAP: u64 = 8;
        let mut slots = Vec::with_capacity(wanted.len());
        let mut run_end = 0;
        while self.input.position() < end {
            if self.input.position() >= run_end && !self.has_met_errors {
                let start = wanted.first().copied().unwrap_or(end);
                self.input.skip(start - self.input.position())?;
                run_end = wanted.chunk_by(|a, b| b - a < LONG_GAP).next().map_or(end, |run| run[run.len() - 1] + 1);
                if self.input.position() < start {
                    return Err(misfit());
                }
                continue;
            }
            let first = self.input.position();
            let chunk = match self.input.next_chunk(if self.has_met_errors { end } else { run_end } - first) {
                Err(error) if error.is_bad_element() && self.has_met_errors => continue,
                chunk => chunk?.ok_or_else(misfit)?,
            };
            let count = wanted.partition_point(|&position| position < self.input.position());
            let Some(own @ [_, ..]) = wanted.split_off(..count) else { continue };
            let rows = own.iter().map(|position| (position - first) as usize).collect();
            let part = self.store.add(chunk.pick(rows).materialized(), Positions::Each(own.into()));
            slots.extend((0..count as u32).map(|row| (part, row)));
        }
        Ok(slots)
    }

    /// Goes on from a cursor of version 1 or 2, which holds the buffer itself.
    fn restore_held(&mut self, cursor: &Cursor) -> Result<()> {
        let ([draws], [input]) = cursor.parts()?;
        let held = cursor.chunks.first().map_or(0, Chunk::len);
        if held >= self.capacity || draws + held as u64 != input.position {
            return Err(misfit());
        }
        // Nothing says where they were, so until they have all left, a resume must begin from the start.
        self.marks.iter_mut().for_each(|marks| marks.push_back(Mark::default()));
        self.has_met_errors = true;
        cursor.chunks.first().map(|chunk| self.store.add(chunk.clone(), Positions::Each(vec![0; held])));
        self.queue.reset((0..held as u32).map(|row| (0, row)).collect(), draws);
        self.input.restore(input)
    }
}

impl Stream for Streaming {
    fn next(&mut self, demand: u64) -> Result<Step> {
        // Once nothing more comes, the buffer can't grow, and copying it would only take time.
        if !self.input.has_ended() {
            self.store.compact(self.queue.items_mut());
        }
        self.note_place();
        let wanted = demand.saturating_add((self.capacity - 1 - self.queue.len()) as u64);
        let first = self.input.position();
        let step = self.input.next(wanted).inspect_err(|_| (self.has_met_errors, self.is_after_error) = (true, true));
        let mut drawn = Vec::new();
        match step? {
            Step::Rows(chunk) => {
                let rows = chunk.len();
                let buffered = (self.queue.len() + rows).min(self.capacity);
                check_held_bytes("the shuffle buffer", buffered as f64 * (chunk.row_bytes() + 8) as f64)?;
                self.room = self.room.saturating_sub((rows * (chunk.row_bytes() + 8)) as u64);
                self.is_after_error = false;
                let part = self.store.add(chunk, Positions::From(first));
                for row in 0..rows as u32 {
                    self.queue.push((part, row));
                    if self.queue.len() == self.capacity {
                        drawn.extend(self.queue.draw());
                    }
                }
            }
            Step::End if self.queue.len() > 0 => {
                let fits = (1 << 20) / self.store.last_chunk().map_or(0, Chunk::row_bytes).max(1);
                let rows = demand.min(fits.clamp(1, self.chunk_rows) as u64);
                drawn.extend((0..rows).map_while(|_| self.queue.draw()));
            }
            step => return Ok(step),
        }
        if drawn.is_empty() { Ok(Step::Again) } else { self.store.fetch(&drawn).map(Step::Rows) }
    }

    fn cursor(&mut self) -> Option<Cursor> {
        let start = self.marks.as_ref()?.front().filter(|_| self.queue.draws() > 0 && !self.is_after_error)?;
        Some(Cursor::new([self.queue.draws(), self.input.position(), self.has_met_errors.into()], [start.clone()]))
    }

    fn restore(&mut self, cursor: &Cursor) -> Result<()> {
        let Ok(([draws, entered, has_met_errors], [start])) = cursor.parts() else { return self.restore_held(cursor) };
        self.has_met_errors = has_met_errors != 0;
        let positions = self.positions_in_queue(start.position, entered, draws).ok_or_else(misfit)?;
        let mut ascending = positions.clone();
        ascending.sort_unstable();
        self.input.restore(start)?;
        let slots = self.read_again(&ascending, entered)?;
        let slot = |position| slots[ascending.partition_point(|own| own < position)];
        self.queue.reset(positions.iter().map(slot).collect(), draws);
        self.marks = Some([start.clone()].into());
        Ok(())
    }
}
