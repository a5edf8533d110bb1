//! Where a pass has got to, as of the last element delivered rather than the last read ahead.

use std::sync::Arc;

use crate::error::{Culprit, Error, Result, fault};
use crate::plan::Chunk;

/// A stage's state between two of its chunks. What each number means is part of the checkpoint format.
#[derive(Clone, Debug, Default)]
pub struct Cursor {
    pub numbers: Vec<u64>,
    pub inputs: Vec<Mark>,
    /// The elements that it holds.
    pub chunks: Vec<Chunk>,
}

/// A place in a stream: the last cursor that the stage gave, and how far to read on from there.
/// So a stage that gives none is resumed exactly all the same, only more slowly.
#[derive(Clone, Debug, Default)]
pub struct Mark {
    /// None for the start.
    pub cursor: Option<Arc<Cursor>>,
    pub cursor_position: u64,
    pub position: u64,
    /// None if nothing failed since the cursor, so that shortcuts are safe. Else the errors seen at `position`.
    pub errors: Option<u64>,
}

impl Mark {
    /// Moves past a chunk of so many elements, or past an error.
    pub(super) fn advance(&mut self, rows: Option<usize>) {
        match rows {
            Some(0) => {}
            Some(rows) => (self.position, self.errors) = (self.position + rows as u64, self.errors.map(|_| 0)),
            None => self.errors = Some(self.errors.unwrap_or(0) + 1),
        }
    }
}

impl Cursor {
    pub fn new<const N: usize, const M: usize>(numbers: [u64; N], inputs: [Mark; M]) -> Cursor {
        Cursor { numbers: numbers.into(), inputs: inputs.into(), chunks: vec![] }
    }

    /// The numbers and inputs, of which a sound checkpoint has just so many.
    pub fn parts<const N: usize, const M: usize>(&self) -> Result<([u64; N], &[Mark; M])> {
        self.numbers[..].try_into().ok().zip(self.inputs[..].try_into().ok()).ok_or_else(misfit)
    }
}

pub fn misfit() -> Error {
    fault!("the saved state doesn't fit this pipeline"; "delete the checkpoint to start again").blaming(Culprit::Script)
}
