//! `interleave`, and `flat_map`, which is its case of one input at a time. The open inputs read ahead in parallel.

use super::merge::{Merged, Merger, Taken, Tap, Turns};
use crate::engine::{Callback, Chunk, Context, Dataset, ElementSpec, Item, ItemSpec, Reader, Scope, Size, Stage, Step};
use crate::error::{Error, Result, fault};
use crate::tensor::Tree;

pub fn flat_map(input: &Dataset, function: Callback) -> Result<Stage> {
    interleave(input, function, 1, usize::MAX)
}

pub fn interleave(input: &Dataset, function: Callback, cycle_length: usize, block_length: usize) -> Result<Stage> {
    let spec = match &function.spec {
        Tree::Leaf(ItemSpec::Dataset(element)) => (**element).clone(),
        Tree::Leaf(ItemSpec::Unknown) => ElementSpec::UNKNOWN,
        other => return Err(no_dataset(&function, other)),
    };
    let (source, callback) = (input.clone(), function.clone());
    Ok(function.called_by(Stage::over(input, spec, Size::Unknown, move |input, context| {
        let openings = Openings {
            input,
            function: callback.clone(),
            scope: callback.scope(&source, context),
            context: context.clone(),
            held: None,
        };
        Merged::from(Interleave {
            openings: Some(openings),
            cycle_length,
            block_length,
            slots: vec![],
            open: 0,
            current: 0,
            given: 0,
        })
    })))
}

fn no_dataset(function: &Callback, found: &ElementSpec) -> Error {
    fault!(
        "the function of `{}` must return a dataset, found {found}", function.stage;
        "wrap its result in `from_slices` or `from_tensors`, or use `map`"
    )
}

/// Opens the dataset that the function gives for each element.
struct Openings {
    input: Reader,
    function: Callback,
    scope: Scope,
    context: Context,
    held: Option<Chunk>,
}

enum Opening {
    Open(Tap),
    Again,
    End,
}

impl Openings {
    fn next(&mut self, demand: u64) -> Result<Opening> {
        // How many are needed isn't known, so a small demand asks for one, and then for twice as many.
        let chunk = match self.held.take().map_or_else(
            || self.input.next((demand >> 10).max(self.scope.position).max(1)),
            |held| Ok(Step::Rows(held)),
        )? {
            Step::Rows(chunk) => chunk,
            Step::Again => return Ok(Opening::Again),
            Step::End => return Ok(Opening::End),
        };
        let (element, scope);
        ((element, self.held), scope, self.scope) = (chunk.split(1), self.scope, self.scope.advanced(1));
        match self.function.call(&element, 0, scope)? {
            Tree::Leaf(Item::Dataset(inner)) => Ok(Opening::Open(inner.open(&self.context.inside(scope))?.into())),
            other => Err(no_dataset(&self.function, &other.map(Item::spec))),
        }
    }
}

struct Interleave {
    /// None once the input has ended.
    openings: Option<Openings>,
    cycle_length: usize,
    block_length: usize,
    /// Grows to the cycle's length as inputs are opened.
    slots: Vec<Option<Tap>>,
    open: usize,
    current: usize,
    /// How much of its block the current slot has given.
    given: usize,
}

impl Interleave {
    fn next_slot(&mut self) {
        let length = if self.openings.is_some() { self.cycle_length } else { self.slots.len() };
        (self.current, self.given) = ((self.current + 1) % length, 0);
    }
}

impl Turns for Interleave {
    fn turn(&mut self, merger: &mut Merger) -> Result<bool> {
        if self.current == self.slots.len() {
            self.slots.push(None);
        }
        match (&mut self.slots[self.current], &mut self.openings) {
            (Some(tap), _) => match merger.take(tap, self.block_length - self.given)? {
                Taken::Rows(rows) if self.given + rows < self.block_length => self.given += rows,
                Taken::Rows(_) => self.next_slot(),
                Taken::Again => {}
                Taken::End => {
                    (self.slots[self.current], self.open) = (None, self.open - 1);
                    self.next_slot();
                }
            },
            (slot, Some(openings)) => match openings.next(merger.demand())? {
                Opening::Open(tap) => (*slot, self.open) = (Some(tap), self.open + 1),
                Opening::Again => {}
                Opening::End => self.openings = None,
            },
            (None, None) => self.next_slot(),
        }
        Ok(self.open > 0 || self.openings.is_some())
    }
}
