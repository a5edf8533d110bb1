//! What is left of a stream, found without using any of it up, and where possible without making it.

use super::Reader;
use crate::engine::Step;
use crate::error::Result;
use crate::interrupt;
use crate::limits::with_stack;
use crate::plan::{Chunk, Size};

impl Reader {
    /// How many elements are left, up to `most`. Counting stops at one that fails, since that ends the pass.
    pub fn count_left(&mut self, most: u64) -> Result<u64> {
        match self.dataset.size {
            Size::Exactly(size) => return Ok(size.saturating_sub(self.position).min(most)),
            Size::Endless => return Ok(most),
            Size::Unknown => {}
        }
        let mut found: u64 = self.buffered().map(|chunk| chunk.len() as u64).sum();
        while found < most
            && let Some(stream) = self.stream_unless_failed()
        {
            if let Some(rest) = with_stack(|| stream.count_left(most - found))? {
                return Ok(found + rest);
            }
            found += self.read_ahead(most - found)?;
        }
        Ok(found.min(most))
    }

    /// The rows of each element that is left, with 1 for one that is no batch. Few must be left.
    pub fn batch_sizes_left(&mut self) -> Result<Vec<usize>> {
        let mut unmade = None;
        while unmade.is_none()
            && let Some(stream) = self.stream_unless_failed()
        {
            unmade = stream.batch_sizes_left()?;
            if unmade.is_none() {
                self.read_ahead(1)?;
            }
        }
        let elements = self.buffered().flat_map(|chunk| (0..chunk.len()).map(|row| chunk.element(row)));
        Ok(elements.map(|element| element.batch_rows().unwrap_or(1)).chain(unmade.unwrap_or_default()).collect())
    }

    fn buffered(&self) -> impl Iterator<Item = &Chunk> {
        self.held.iter().chain(self.ahead.iter().flat_map(|(_, piece)| piece))
    }

    fn stream_unless_failed(&mut self) -> Option<&mut Box<dyn crate::engine::Stream>> {
        self.stream.as_mut().filter(|_| self.ahead.back().is_none_or(|(_, piece)| piece.is_ok()))
    }

    /// Takes one step of the stream, and gives the number of elements in it.
    fn read_ahead(&mut self, demand: u64) -> Result<u64> {
        interrupt::check()?;
        let cursor = self.cursor_of_stream();
        let piece = match self.step_of_stream(if self.has_effects() { 1 } else { demand }) {
            Ok(Step::Rows(chunk)) => Ok(chunk),
            Ok(Step::Again | Step::End) => return Ok(0),
            Err(error) => Err(error),
        };
        let count = piece.as_ref().map_or(0, Chunk::len);
        self.ahead.push_back((cursor, piece));
        Ok(count as u64)
    }
}
