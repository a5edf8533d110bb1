//! A function's program, run on the elements of a chunk. Each way to run it leaves what it declines to its caller.

use std::ops::Range;
use std::sync::Arc;

use super::{Execution, Program, Stop};
use crate::plan::{Chunk, Lane, Scope};
use crate::tensor::{Column, Tensor, Tree};

/// A fold leaves so many elements to the walker once its program has declined, since starting that again has a cost.
pub const CALLS_AFTER_DECLINING: usize = 64;

/// What a stage wants of its function.
#[derive(Clone, Copy, PartialEq)]
pub enum Purpose {
    /// A result for each element.
    Map,
    /// A next state and a result, from a state and an element.
    Fold,
    /// The elements of the dataset that it gives for each element.
    Flatten,
}

/// Where a leaf of a result comes from. The number is a position among the leaves there.
#[derive(Clone, Copy)]
pub enum Source {
    Element(usize),
    Yielded(usize),
}

pub struct Compiled {
    program: Arc<Program>,
    result: Tree<Source>,
}

/// The elements of several datasets, end to end.
#[derive(Default)]
pub struct Flattened {
    pub elements: Option<Chunk>,
    /// Where each dataset ends.
    pub ends: Vec<usize>,
}

/// Flattening ends at about this size. A dataset that is larger or slower, and so may be endless, is left out.
const MOST_FLATTENED_ROWS: usize = 1 << 18;
const MOST_FLATTENED_BYTES: usize = 512 << 10;
const MOST_PAUSES: usize = 1024;

impl Compiled {
    pub fn new(program: Arc<Program>, result: Tree<Source>) -> Compiled {
        Compiled { program, result }
    }

    /// Whether a loop in it runs an operation on whole tensors, which costs far more than a step on numbers.
    pub fn loops_over_kernel(&self) -> bool {
        self.program.loops_over_kernel
    }

    pub fn start(&self, scope: Scope) -> Execution {
        Execution::new(&self.program, scope)
    }

    fn start_on(&self, chunk: &Chunk, scope: Scope) -> Option<Execution> {
        let lanes = chunk.table_lanes().leaves();
        let mut execution = self.start(scope);
        let column =
            |leaf: usize| if let Lane::Tensors(column) = chunk.select(lanes.get(leaf)?) { Some(column) } else { None };
        execution.feed(chunk.len(), column)?;
        Some(execution)
    }

    /// What a generator has yielded since this was last called. There must be something.
    pub fn yielded(&self, execution: &mut Execution) -> Chunk {
        let rows = execution.yielded();
        Chunk::new(self.lanes(execution.drain(), &Chunk::new(Tree::None, 0)), rows)
    }

    fn lanes(&self, yielded: Vec<Column>, elements: &Chunk) -> Tree<Lane> {
        let own = elements.table_lanes().leaves();
        self.result.map(|source| match *source {
            Source::Element(leaf) => elements.select(own[leaf]),
            Source::Yielded(leaf) => Lane::Tensors(yielded[leaf].clone()),
        })
    }

    fn results(&self, execution: &mut Execution, chunk: &Chunk, rows: Range<usize>) -> Chunk {
        let elements = chunk.slice(rows);
        elements.with_lanes(self.lanes(execution.drain(), &elements))
    }

    /// The results for the elements of `chunk` in order, with the row of each that it declines in its place.
    pub fn map(&self, chunk: &Chunk, scope: Scope) -> Vec<Result<Chunk, usize>> {
        let Some(mut execution) = self.start_on(chunk, scope) else { return (0..chunk.len()).map(Err).collect() };
        let mut pieces = Vec::new();
        let mut start = 0;
        while start < chunk.len() {
            execution.restart(start, chunk.len());
            execution.run(chunk.len() - start);
            let end = start + execution.yielded();
            pieces.extend((end > start).then(|| Ok(self.results(&mut execution, chunk, start..end))));
            pieces.extend((end < chunk.len()).then_some(Err(end)));
            start = end + 1;
        }
        pieces
    }

    /// The results for the first elements of `chunk`, and the state after them. None if it declines the very first.
    pub fn fold(&self, state: &[Tensor], chunk: &Chunk, scope: Scope) -> Option<(Vec<Tensor>, Chunk)> {
        let mut execution = self.start_on(chunk, scope)?;
        execution.set_state(state)?;
        match execution.run(chunk.len()) {
            Stop::Finished => Some((execution.state(), self.results(&mut execution, chunk, 0..chunk.len()))),
            // The element that it declined may have changed the state, so those before it are done again.
            Stop::Declined if execution.taken() > 1 => self.fold(state, &chunk.slice(0..execution.taken() - 1), scope),
            _ => None,
        }
    }

    /// The datasets of the first elements of `chunk`, until they have about `demand` elements. It may do none.
    pub fn flatten(&self, chunk: &Chunk, demand: u64) -> Flattened {
        let mut ends = Vec::new();
        let Some(mut execution) = self.start_on(chunk, Scope::default()) else {
            return Flattened { elements: None, ends };
        };
        let is_full = |execution: &Execution, rows: usize, bytes: usize| {
            execution.yielded() >= rows || execution.yielded_bytes() >= bytes
        };
        while ends.len() < chunk.len() && !is_full(&execution, demand.min(4096) as usize, MOST_FLATTENED_BYTES) {
            execution.restart(ends.len(), ends.len() + 1);
            let mut stops = (0..MOST_PAUSES).map_while(|_| {
                (!is_full(&execution, MOST_FLATTENED_ROWS, 2 * MOST_FLATTENED_BYTES))
                    .then(|| execution.run(2 * execution.yielded() + 16))
            });
            if stops.find(|&stop| stop != Stop::Paused) != Some(Stop::Finished) {
                break;
            }
            ends.push(execution.yielded());
        }
        let elements = ends.last().filter(|&&rows| rows > 0).map(|&rows| self.yielded(&mut execution).slice(0..rows));
        Flattened { elements, ends }
    }
}
