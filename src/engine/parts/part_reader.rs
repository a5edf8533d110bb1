//! One part's elements by their positions in it. It reads ahead to count them, and keeps them until they are dealt.

use std::collections::VecDeque;
use std::ops::Range;

use super::team::Length;
use crate::engine::past::PartEnds;
use crate::engine::{Context, Mark, Reader, Step};
use crate::error::{Culprit, Error, Result, fault};
use crate::plan::{Chunk, Dataset};

/// Past both of these limits, the oldest elements are let go, and made again if they are wanted. That happens only when
/// one part is left to fill the turns of many ranks.
const MOST_BYTES: usize = 64 << 20;
const MOST_TURNS: u64 = 8;

pub struct PartReader {
    reader: Reader,
    ends: PartEnds,
    /// Consecutive elements up to the reader's position, each chunk with the mark of its first.
    held: VecDeque<(Mark, Chunk)>,
    held_bytes: usize,
    /// How many elements fill a rank's turn.
    turn: u64,
    has_ended: bool,
    /// What the next element failed with.
    failure: Option<Error>,
}

/// The error for a part that two ranks, or two passes, found to have different lengths.
pub fn unrepeatable() -> Error {
    fault!(
        "the pipeline gave another number of elements than before, for the same seed and epoch, so ranks would lose \
         some";
        "give every rank the same files, and draw random numbers in the script, not in a Python function"
    )
    .blaming(Culprit::Script)
}

fn bytes_of(chunk: &Chunk) -> usize {
    chunk.len().saturating_mul(chunk.row_bytes())
}

impl PartReader {
    /// Opens the part that `context` names at `position`, by way of a `mark` that is no later.
    pub fn open(part: &Dataset, context: &Context, mark: &Mark, position: u64, turn: u64) -> Result<PartReader> {
        let (ends, context, mark) = PartEnds::find(part, context, mark)?;
        let mut reader = part.open(&context)?;
        reader.restore(&mark)?;
        let mut own =
            PartReader { reader, ends, held: VecDeque::new(), held_bytes: 0, turn, has_ended: false, failure: None };
        own.skip_to(position)?;
        Ok(own)
    }

    /// What it has found of the part so far.
    pub fn length(&self) -> Length {
        Length { at_least: self.reader.position(), is_exact: self.has_ended }
    }

    pub fn held_bytes(&self) -> usize {
        self.held_bytes
    }

    /// The position of the first element that it can still give.
    pub fn start(&self) -> u64 {
        self.held.front().map_or(self.reader.position(), |(mark, _)| mark.position)
    }

    /// Takes one step, which does a bounded amount of work. After an error it gives that again.
    pub fn read_on(&mut self, demand: u64) -> Result<()> {
        self.failure.clone().map_or(Ok(()), Err)?;
        match self.reader.next(demand).inspect_err(|error| self.failure = Some(error.clone()))? {
            Step::Rows(chunk) => {
                self.held_bytes += bytes_of(&chunk);
                self.held.push_back((self.ends.added_to(self.reader.mark_before(chunk.len())), chunk));
            }
            Step::Again => {}
            Step::End => self.has_ended = true,
        }
        if self.held_bytes > MOST_BYTES {
            let last = self.held.back().map_or(0, |(mark, _)| mark.position);
            self.release(last.saturating_sub(self.turn.saturating_mul(MOST_TURNS)));
        }
        Ok(())
    }

    /// Passes over the elements before `position` that it hasn't read yet.
    pub fn skip_to(&mut self, position: u64) -> Result<()> {
        let Some(gap @ 1..) = position.checked_sub(self.reader.position()) else { return Ok(()) };
        self.failure.clone().map_or(Ok(()), Err)?;
        self.release(u64::MAX);
        if self.reader.skip(gap)? < gap { Err(unrepeatable()) } else { Ok(()) }
    }

    /// The first of these `elements`, and as many more as lie in the same chunk. They must not begin before its start.
    pub fn get(&mut self, elements: &Range<u64>, demand: u64) -> Result<Chunk> {
        self.skip_to(elements.start)?;
        while self.reader.position() == elements.start {
            if self.has_ended {
                return Err(unrepeatable());
            }
            self.read_on(demand)?;
        }
        let (mark, chunk) = &self.held[self.held.partition_point(|(mark, _)| mark.position <= elements.start) - 1];
        let end = (elements.end - mark.position).min(chunk.len() as u64);
        Ok(chunk.slice((elements.start - mark.position) as usize..end as usize))
    }

    /// All of these `elements`, if it holds them.
    pub fn held(&self, elements: &Range<u64>) -> Option<Vec<Chunk>> {
        let overlap = |(mark, chunk): &(Mark, Chunk)| {
            let row = |position: u64| position.saturating_sub(mark.position).min(chunk.len() as u64) as usize;
            Some(row(elements.start)..row(elements.end)).filter(|rows| !rows.is_empty()).map(|rows| chunk.slice(rows))
        };
        let has_all = self.start() <= elements.start && elements.end <= self.reader.position();
        has_all.then(|| self.held.iter().filter_map(overlap).collect())
    }

    /// The last mark that it has at or before `position`.
    pub fn mark_before(&mut self, position: u64) -> Option<Mark> {
        if self.reader.position() <= position && self.failure.is_none() {
            return Some(self.ends.added_to(self.reader.mark()));
        }
        self.held.iter().map(|(mark, _)| mark).rfind(|mark| mark.position <= position).cloned()
    }

    /// Lets go of the chunks that end at or before `position`.
    pub fn release(&mut self, position: u64) {
        while let Some((_, chunk)) = self.held.pop_front_if(|(mark, own)| mark.position + own.len() as u64 <= position)
        {
            self.held_bytes -= bytes_of(&chunk);
        }
    }
}
