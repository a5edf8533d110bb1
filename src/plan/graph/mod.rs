//! A traced function: operations on columns, run a step at a time over a whole chunk.

mod analysis;
mod frame;
mod presence;

use std::sync::Arc;

use rustc_hash::FxHashSet;

pub use self::analysis::Analysis;
use self::frame::Frame;
use super::{Chunk, Lane, Scope, Seeding};
use crate::error::{Result, Site, bail};
use crate::tensor::handling::needs_value;
use crate::tensor::ops::formula::Fusible;
use crate::tensor::{Column, DType, Dense, MultiOp, Outputs, Tensor, Tree};

/// Names a column while a graph runs. The first slots are the leaves of the input element.
pub type Slot = usize;

#[derive(Clone, PartialEq)]
pub enum Input {
    Slot(Slot),
    Constant(Tensor),
}

#[derive(Clone)]
pub enum Action {
    Apply {
        op: Arc<dyn MultiOp>,
        inputs: Vec<Input>,
        outputs: Outputs<Slot>,
        /// Whether its point is to fail, so that it must run even if nothing reads its results.
        is_assertion: bool,
        fusible: Option<Fusible>,
    },
    /// Gives each element the key of its next random draw.
    Draw { seeding: Seeding, output: Slot },
    /// Runs each side on just the elements that take it, and merges their results in the given dtypes.
    Branch { condition: Input, sides: Box<[Block; 2]>, outputs: Vec<(Slot, DType)> },
}

#[derive(Clone)]
pub struct Block {
    /// Each with the slots that nothing reads after it, which are freed while they are still in the cache.
    steps: Vec<(Action, Site, Vec<Slot>)>,
    results: Vec<Input>,
    /// The slots that it reads from outside.
    captures: Vec<Slot>,
}

impl Action {
    pub(super) fn reads(&self) -> Vec<Slot> {
        match self {
            Action::Apply { inputs, .. } => slots(inputs).collect(),
            Action::Draw { .. } => vec![],
            Action::Branch { condition, sides, .. } => {
                let captured = sides.iter().flat_map(|side| side.captures.iter().copied());
                slots(std::slice::from_ref(condition)).chain(captured).collect()
            }
        }
    }

    pub(super) fn writes(&self) -> Vec<Slot> {
        match self {
            Action::Apply { outputs, .. } => outputs.to_vec(),
            Action::Draw { output, .. } => vec![*output],
            Action::Branch { outputs, .. } => outputs.iter().map(|&(slot, _)| slot).collect(),
        }
    }
}

pub(super) fn slots(inputs: &[Input]) -> impl Iterator<Item = Slot> {
    inputs.iter().filter_map(|input| if let Input::Slot(slot) = input { Some(*slot) } else { None })
}

impl Block {
    pub fn new(actions: Vec<(Action, Site)>, results: Vec<Input>) -> Block {
        let mut live: FxHashSet<Slot> = slots(&results).collect();
        let mut steps = Vec::with_capacity(actions.len());
        for (action, site) in actions.into_iter().rev() {
            let mut dead: Vec<_> = action.writes().into_iter().filter(|slot| !live.remove(slot)).collect();
            dead.extend(action.reads().into_iter().filter(|&slot| live.insert(slot)));
            steps.push((action, site, dead));
        }
        steps.reverse();
        Block { steps, results, captures: live.into_iter().collect() }
    }

    pub(super) fn actions(&self) -> impl DoubleEndedIterator<Item = (&Action, Site)> {
        self.steps.iter().map(|(action, site, _)| (action, *site))
    }

    pub(super) fn results(&self) -> &[Input] {
        &self.results
    }

    fn operation_count(&self) -> usize {
        let count = |(action, _): (&Action, _)| match action {
            Action::Branch { sides, .. } => sides.iter().map(Block::operation_count).sum(),
            _ => 1,
        };
        self.actions().map(count).sum()
    }

    fn draws(&self) -> bool {
        self.actions().any(|(action, _)| match action {
            Action::Apply { .. } => false,
            Action::Draw { .. } => true,
            Action::Branch { sides, .. } => sides.iter().any(Block::draws),
        })
    }

    /// Runs a block that draws nothing, given the column of each input that it captures.
    pub(super) fn run_on<'a>(
        &self,
        given: impl Iterator<Item = (&'a Input, &'a Column)>,
        rows: usize,
    ) -> Result<Vec<Column>> {
        let last = self.actions().flat_map(|(action, _)| action.writes()).chain(self.captures.iter().copied()).max();
        let mut frame = Frame::new(last.map_or(0, |slot| slot + 1), rows, Scope::default());
        for (input, column) in given {
            if let Input::Slot(slot) = input {
                frame.slots[*slot] = Some(column.clone());
            }
        }
        self.run(&mut frame)
    }

    fn run(&self, frame: &mut Frame) -> Result<Vec<Column>> {
        for (action, site, dead) in &self.steps {
            frame.perform(action).map_err(|error| error.at(*site))?;
            dead.iter().for_each(|&slot| frame.slots[slot] = None);
        }
        Ok(self.results.iter().map(|result| frame.column(result)).collect())
    }
}

pub struct Graph {
    body: Block,
    structure: Tree<()>,
    slots: usize,
}

impl Graph {
    pub fn new(actions: Vec<(Action, Site)>, result: &Tree<Input>, slots: usize) -> Graph {
        let body = Block::new(actions, result.leaves().into_iter().cloned().collect());
        Graph { body, structure: result.map(|_| ()), slots }
    }

    pub(super) fn body(&self) -> &Block {
        &self.body
    }

    pub(super) fn with_body(&self, body: Block) -> Graph {
        Graph { body, structure: self.structure.clone(), slots: self.slots }
    }

    pub fn operation_count(&self) -> usize {
        self.body.operation_count()
    }

    /// For each of the element's `leaves`, whether it is read.
    pub fn reads(&self, leaves: usize) -> Vec<bool> {
        let mut is_read = vec![false; leaves];
        self.body.captures.iter().filter(|&&slot| slot < leaves).for_each(|&slot| is_read[slot] = true);
        is_read
    }

    /// The results for all of `chunk`, whose first element has `scope`; or an error of any one element.
    pub fn run(&self, chunk: &Chunk, scope: Scope) -> Result<Chunk> {
        let mut frame = Frame::new(self.slots, chunk.len(), scope);
        let lanes = chunk.table_lanes().leaves();
        for &slot in &self.body.captures {
            frame.slots[slot] = Some(chunk.select(lanes[slot]).tensors("a function")?.clone());
        }
        let mut results = self.body.run(&mut frame)?.into_iter().map(Lane::Tensors);
        Ok(chunk.with_lanes(self.structure.map(|()| results.next().expect("a result for each leaf"))))
    }
}

/// The positions of the `flags` that are `wanted`. It has no branch, since a good condition is unpredictable.
pub fn rows_where(flags: &[bool], wanted: bool) -> Vec<usize> {
    let (mut rows, mut count) = (vec![0; flags.len()], 0);
    for (row, &flag) in flags.iter().enumerate() {
        rows[count] = row;
        count += usize::from(flag == wanted);
    }
    rows.truncate(count);
    rows
}

impl Column {
    /// The rows as scalar bools, of which a missing one is false. `what` they are goes into the error if they aren't.
    pub fn flags(&self, what: &str) -> Result<Vec<bool>> {
        let flags = self.optional_scalars(what, "bool", |dtype| dtype == DType::Bool)?.zero_filled();
        Ok(flags.values::<u8>().iter().map(|&flag| flag != 0).collect())
    }

    /// Like [`Self::optional_scalars`], but none may be missing.
    pub fn scalars(&self, what: &str, wanted: &str, allowed: fn(DType) -> bool) -> Result<Dense> {
        let scalars = self.optional_scalars(what, wanted, allowed)?;
        if scalars.levels().is_some() { Err(needs_value(what, scalars.dtype())) } else { Ok(scalars) }
    }

    /// The rows, which must be scalars of an `allowed` dtype, as a vector.
    pub fn optional_scalars(&self, what: &str, wanted: &str, allowed: fn(DType) -> bool) -> Result<Dense> {
        match self.stacked() {
            Some(scalars) if scalars.rank() == 1 && allowed(scalars.dtype()) => Ok(scalars),
            _ => bail!("{what} must be a scalar {wanted}, found {}", self.row(0).spec(); "reduce it to one value"),
        }
    }
}
