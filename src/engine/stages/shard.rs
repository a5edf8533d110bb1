//! `shard`: every so-manyth element. It moves only row numbers.

use crate::engine::{Cursor, Reader, Step, Stream};
use crate::error::Result;
use crate::plan::{Chunk, Remainder};

/// One that `skips` passes over the other shards' elements without making them, which costs a step for each of its own.
pub fn open(input: Reader, shards: u64, index: u64, remainder: Remainder, skips: bool) -> Box<dyn Stream> {
    Shard { input, shards, index, remainder, skips, held: None, first: vec![], is_padded: false }.boxed()
}

struct Shard {
    input: Reader,
    shards: u64,
    index: u64,
    remainder: Remainder,
    skips: bool,
    /// When dropping: our element of a round that isn't complete yet.
    held: Option<Chunk>,
    /// When padding: the first round.
    first: Vec<Chunk>,
    is_padded: bool,
}

impl Shard {
    fn pick(&mut self, chunk: &Chunk) -> Result<Chunk> {
        let end = self.input.position();
        let start = end - chunk.len() as u64;
        if self.remainder == Remainder::Pad && start < self.shards {
            self.first.push(chunk.clone().split((self.shards - start) as usize).0.unpinned());
        }
        let offset = (self.index + self.shards - start % self.shards) % self.shards;
        let own = chunk.pick((offset as usize..chunk.len()).step_by(self.shards as usize).collect());
        if self.remainder != Remainder::Drop {
            return Ok(own);
        }
        let own = match self.held.take() {
            Some(held) if own.len() == 0 => held,
            Some(held) => Chunk::concat(&[held, own])?,
            None => own,
        };
        let complete = own.len() - usize::from(end % self.shards > self.index);
        let (ready, held) = own.split(complete);
        self.held = held;
        Ok(ready)
    }

    /// Its own among the next elements of the input, of which it may need `demand`.
    fn next_among(&mut self, demand: u64) -> Result<Step> {
        match self.input.next(demand)? {
            Step::Rows(chunk) => self.pick(&chunk).map(Step::Rows),
            Step::Again => Ok(Step::Again),
            Step::End => self.padding(),
        }
    }

    fn next_by_skipping(&mut self) -> Result<Step> {
        // Padding repeats elements of the first round, so that is read in full.
        if self.remainder == Remainder::Pad && self.input.position() < self.shards {
            return self.next_among(self.shards - self.input.position());
        }
        if self.held.is_none() {
            self.input.skip((self.index + self.shards - self.input.position() % self.shards) % self.shards)?;
            match self.input.next(1)? {
                Step::Rows(own) => self.held = Some(own),
                Step::Again => return Ok(Step::Again),
                Step::End => return self.padding(),
            }
        }
        let rest = self.input.position().next_multiple_of(self.shards) - self.input.position();
        let is_dropped = self.remainder == Remainder::Drop && self.input.skip(rest)? < rest;
        Ok(self.held.take().filter(|_| !is_dropped).map_or(Step::End, Step::Rows))
    }

    fn padding(&mut self) -> Result<Step> {
        let (total, last_round) = (self.input.position(), self.input.position() % self.shards);
        if self.remainder != Remainder::Pad
            || !(1..=self.index).contains(&last_round)
            || std::mem::replace(&mut self.is_padded, true)
        {
            return Ok(Step::End);
        }
        Ok(Step::Rows(Chunk::concat(&self.first)?.pick(vec![((self.index - last_round) % total) as usize])))
    }
}

impl Stream for Shard {
    fn next(&mut self, demand: u64) -> Result<Step> {
        if self.skips {
            return self.next_by_skipping();
        }
        let last = if self.remainder == Remainder::Drop { self.shards - 1 } else { self.index };
        let to_next = (last + self.shards - self.input.position() % self.shards) % self.shards + 1;
        self.next_among((demand - 1).saturating_mul(self.shards).saturating_add(to_next))
    }

    fn skip(&mut self, count: u64) -> Result<Option<u64>> {
        if self.remainder != Remainder::Keep {
            return Ok(None);
        }
        let (shards, index) = (self.shards, self.index);
        let own_before = |position: u64| position.saturating_sub(index).div_ceil(shards);
        let before = own_before(self.input.position());
        self.input.skip(count.saturating_mul(shards))?;
        Ok(Some(own_before(self.input.position()) - before))
    }

    fn cursor(&mut self) -> Option<Cursor> {
        let is_settled = self.held.is_none() && !self.is_padded && self.first.iter().all(Chunk::is_plain);
        is_settled.then(|| Cursor { chunks: self.first.clone(), ..self.input.as_cursor() })
    }

    fn restore(&mut self, cursor: &Cursor) -> Result<()> {
        self.first = cursor.chunks.clone();
        self.input.restore_cursor(cursor)
    }
}
