//! Builds chunks from the elements of several readers, for the stages that take turns among them.

use crate::engine::{Cursor, Mark, Reader, Step, Stream, misfit};
use crate::error::{Error, Result};
use crate::plan::Chunk;
use crate::tensor::Run;

const MERGED_BYTES: usize = 512 << 10;
/// A run this long is passed on as it is, since copying it would save its consumer nothing.
const LONG_RUN: usize = 256;
/// Bounds the work of one call, however few elements its turns give.
const MOST_TURNS: usize = 8192;

/// One of the readers, and how far its current chunk has been used.
pub struct MergeInput {
    reader: Reader,
    chunk: Option<Chunk>,
    used: usize,
    /// The round in which its chunk became a source, and which source it is.
    source: Option<(u64, usize)>,
}

impl From<Reader> for MergeInput {
    fn from(reader: Reader) -> MergeInput {
        MergeInput { reader, chunk: None, used: 0, source: None }
    }
}

impl MergeInput {
    pub fn position(&self) -> u64 {
        self.reader.position()
    }

    /// The chunk and the row of the element that was taken last.
    pub fn last(&self) -> Option<(&Chunk, usize)> {
        self.chunk.as_ref().zip(self.used.checked_sub(1))
    }

    pub fn restore(&mut self, mark: &Mark) -> Result<()> {
        self.reader.restore(mark)
    }

    /// Gives how many it has passed.
    pub fn skip(&mut self, count: u64) -> Result<u64> {
        let held = count.min(self.chunk.as_ref().map_or(0, |chunk| chunk.len() - self.used) as u64);
        self.used += held as usize;
        Ok(held + self.reader.skip(count - held)?)
    }

    pub fn mark(&mut self) -> Mark {
        self.reader.mark_before(self.chunk.as_ref().map_or(0, |chunk| chunk.len() - self.used))
    }
}

pub enum Taken {
    Rows(usize),
    Again,
    End,
}

/// The chunk being built.
#[derive(Default)]
pub struct Merger {
    round: u64,
    sources: Vec<Chunk>,
    runs: Vec<Run>,
    rows: usize,
    bytes: usize,
    demand: u64,
}

impl Merger {
    /// Adds up to `most` elements of `input`.
    pub fn take(&mut self, input: &mut MergeInput, most: usize) -> Result<Taken> {
        let wanted = self.demand - self.rows as u64;
        let chunk = match &input.chunk {
            Some(chunk) if input.used < chunk.len() => chunk,
            _ => match input.reader.next(wanted)? {
                Step::Rows(chunk) => {
                    (input.used, input.source) = (0, None);
                    input.chunk.insert(chunk)
                }
                Step::Again => return Ok(Taken::Again),
                Step::End => return Ok(Taken::End),
            },
        };
        let source = input.source.filter(|&(round, _)| round == self.round).map_or_else(
            || {
                self.sources.push(chunk.clone());
                self.sources.len() - 1
            },
            |(_, source)| source,
        );
        let rows = (most.min(chunk.len() - input.used) as u64).min(wanted) as usize;
        self.runs.push(Run { source, rows: input.used..input.used + rows });
        (self.rows, self.bytes) = (self.rows + rows, self.bytes + rows * chunk.row_bytes());
        (input.used, input.source) = (input.used + rows, Some((self.round, source)));
        Ok(Taken::Rows(rows))
    }

    pub fn demand(&self) -> u64 {
        self.demand
    }

    fn is_full(&self) -> bool {
        self.rows as u64 == self.demand
            || self.bytes >= MERGED_BYTES
            || self.runs.last().is_some_and(|run| run.rows.len() >= LONG_RUN)
    }

    fn finish(&mut self) -> Result<Step> {
        let Merger { sources, runs, .. } =
            std::mem::replace(self, Merger { round: self.round + 1, ..Merger::default() });
        match &runs[..] {
            [] => Ok(Step::Again),
            [only] => Ok(Step::Rows(sources[only.source].slice(only.rows.clone()))),
            _ => Chunk::gather(&sources, &runs).map(Step::Rows),
        }
    }
}

/// A stage that decides, a turn at a time, whose elements come next.
pub trait Turns: Send {
    /// False at the end.
    fn turn(&mut self, merger: &mut Merger) -> Result<bool>;

    /// As [`Stream::skip`].
    fn skip(&mut self, _count: u64) -> Result<Option<u64>> {
        Ok(None)
    }

    /// As [`Stream::cursor`].
    fn cursor(&mut self) -> Option<Cursor> {
        None
    }

    fn restore(&mut self, _cursor: &Cursor) -> Result<()> {
        Err(misfit())
    }
}

pub struct Merged<T> {
    pub turns: T,
    merger: Merger,
    /// What stopped the last chunk: an error, or the end.
    stop: Option<Option<Error>>,
}

impl<T> From<T> for Merged<T> {
    fn from(turns: T) -> Merged<T> {
        Merged { turns, merger: Merger::default(), stop: None }
    }
}

impl<T: Turns> Stream for Merged<T> {
    fn next(&mut self, demand: u64) -> Result<Step> {
        if let Some(stop) = self.stop.take() {
            return stop.map_or(Ok(Step::End), Err);
        }
        self.merger.demand = demand;
        for _ in 0..MOST_TURNS {
            match self.turns.turn(&mut self.merger) {
                Ok(true) if !self.merger.is_full() => continue,
                Ok(true) => {}
                stopped => self.stop = Some(stopped.err()),
            }
            break;
        }
        self.merger.finish()
    }

    fn skip(&mut self, count: u64) -> Result<Option<u64>> {
        if self.stop.is_none() { self.turns.skip(count) } else { Ok(None) }
    }

    fn cursor(&mut self) -> Option<Cursor> {
        if self.stop.is_none() { self.turns.cursor() } else { None }
    }

    fn restore(&mut self, cursor: &Cursor) -> Result<()> {
        self.turns.restore(cursor)
    }
}
