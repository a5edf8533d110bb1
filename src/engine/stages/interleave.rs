//! `interleave`, and `flat_map`, which is its case of one input at a time. The open inputs read ahead in parallel.

use std::sync::Arc;

use super::merge::{MergeInput, Merged, Merger, Taken, Turns};
use super::{map, unbatch};
use crate::engine::{Context, Cursor, Mark, Reader, Step, Stream, misfit, source};
use crate::error::{Error, Result, fault};
use crate::plan::program::{Flattened, Purpose};
use crate::plan::{Callback, Chunk, Dataset, ElementSpec, Item, ItemSpec, Node, Scope, Stage};
use crate::tensor::Tree;

/// A function that only slices tensors needs no dataset for each element: it runs as `map` and `unbatch`.
pub fn flat_map(input: &Dataset, function: Callback) -> Result<Stage> {
    let Some((graph, spec)) = function.function.sliced() else { return interleave(input, function, 1, usize::MAX) };
    let stage = function.stage;
    let unsliced = map(input, Callback { function: Arc::new(graph), spec, obstacle: None, ..function });
    let unsliced = Dataset::from(unsliced);
    let spec = unbatch(&unsliced, stage)?.spec;
    Ok(Stage::new(Node::Unbatch { stage, rows: None, is_flat_map: true }, &[&unsliced], spec))
}

pub fn interleave(input: &Dataset, function: Callback, cycle_length: usize, block_length: usize) -> Result<Stage> {
    let spec = match &function.spec {
        Tree::Leaf(ItemSpec::Dataset(element)) => (**element).clone(),
        Tree::Leaf(ItemSpec::Unknown) => ElementSpec::UNKNOWN,
        other => return Err(no_dataset(&function, other)),
    };
    Ok(Stage::new(Node::Interleave { function, cycle_length, block_length }, &[input], spec))
}

pub fn open(
    input: &Dataset,
    function: &Callback,
    cycle_length: usize,
    block_length: usize,
    context: &Context,
) -> Result<Box<dyn Stream>> {
    let turns = Interleave {
        input: input.open(context)?.for_reading_files(function.reads_files),
        held: None,
        has_more: true,
        function: function.clone(),
        scope: function.scope(input, context.scope()),
        context: context.clone(),
        cycle_length,
        block_length,
        slots: vec![],
        open: 0,
        current: 0,
        given: 0,
    };
    Ok(Merged::from(turns).boxed())
}

fn no_dataset(function: &Callback, found: &ElementSpec) -> Error {
    fault!(
        "the function of `{}` must return a dataset, found {found}", function.stage;
        "wrap its result in `from_slices` or `from_tensors`, or use `map`"
    )
}

/// An open dataset, and the element that it was made of. A program makes those of several elements as one.
struct Slot {
    input: MergeInput,
    elements: Chunk,
    /// That of the first element.
    position: u64,
    /// If a program made it: where the dataset of each element begins.
    starts: Vec<usize>,
}

impl Slot {
    /// The row of the element whose dataset is being read, and the place in that dataset alone.
    fn place(&mut self) -> (usize, Mark) {
        let mark = self.input.mark();
        if self.starts.is_empty() {
            return (0, mark);
        }
        let row = self.starts.partition_point(|&start| start as u64 <= mark.position) - 1;
        (row, Mark { position: mark.position - self.starts[row] as u64, ..Mark::default() })
    }
}

struct Interleave {
    input: Reader,
    /// The elements read from the input but not opened yet.
    held: Option<Chunk>,
    has_more: bool,
    function: Callback,
    scope: Scope,
    context: Context,
    cycle_length: usize,
    block_length: usize,
    /// Grows to the cycle's length as datasets are opened.
    slots: Vec<Option<Slot>>,
    open: usize,
    current: usize,
    /// How much of its block the current slot has given.
    given: usize,
}

impl Interleave {
    fn next_slot(&mut self) {
        let length = if self.has_more { self.cycle_length } else { self.slots.len() };
        (self.current, self.given) = ((self.current + 1) % length, 0);
    }

    fn reader_of(&self, element: &Chunk, position: u64) -> Result<Reader> {
        let scope = Scope { position, ..self.scope };
        match self.function.call(element, 0, scope)? {
            Tree::Leaf(Item::Dataset(inner)) => inner.start(&self.context.inside(scope)),
            other => Err(no_dataset(&self.function, &other.map(Item::spec))),
        }
    }

    fn fill_slot(&mut self, demand: u64) -> Result<()> {
        let Some(held) = self.held.take() else {
            // How many are needed isn't known, so a small demand asks for one, and then for twice as many.
            match self.input.next((demand >> 10).max(self.input.position()).max(1))? {
                Step::Rows(chunk) => self.held = Some(chunk),
                step => self.has_more = !matches!(step, Step::End),
            }
            return Ok(());
        };
        let position = self.input.position() - held.len() as u64;
        let Flattened { elements: flattened, mut ends } = self.flattened(&held, demand).unwrap_or_default();
        let (elements, rest) = held.split(ends.len().max(1));
        self.held = rest;
        let reader = match flattened {
            Some(all) => {
                Dataset::from(source::table(all, ElementSpec::UNKNOWN)).open(&self.context.inside(self.scope))?
            }
            None if ends.is_empty() => self.reader_of(&elements, position)?,
            None => return Ok(()),
        };
        let starts = ends.pop().map(|_| 0).into_iter().chain(ends).collect();
        self.slots[self.current] = Some(Slot { input: reader.into(), elements, position, starts });
        self.open += 1;
        Ok(())
    }

    /// The datasets of the first elements of `held`, if they come one after another and the function is compiled.
    fn flattened(&self, held: &Chunk, demand: u64) -> Option<Flattened> {
        const MOST_FED: usize = 1024;
        let is_wanted = self.cycle_length == 1 && self.context.uses_rules && !self.function.has_effects;
        let compiled = is_wanted.then(|| self.function.function.compiled(Purpose::Flatten, Some(held)))??.ok()?;
        Some(compiled.flatten(&held.slice(0..held.len().min(MOST_FED)), demand))
    }
}

impl Turns for Interleave {
    fn turn(&mut self, merger: &mut Merger) -> Result<bool> {
        if self.current == self.slots.len() {
            self.slots.push(None);
        }
        match &mut self.slots[self.current] {
            Some(slot) => match merger.take(&mut slot.input, self.block_length - self.given)? {
                Taken::Rows(rows) if self.given + rows < self.block_length => self.given += rows,
                Taken::Rows(_) => self.next_slot(),
                Taken::Again => {}
                Taken::End => {
                    (self.slots[self.current], self.open) = (None, self.open - 1);
                    self.next_slot();
                }
            },
            None if self.has_more => self.fill_slot(merger.demand())?,
            None => self.next_slot(),
        }
        Ok(self.open > 0 || self.has_more)
    }

    fn cursor(&mut self) -> Option<Cursor> {
        let mut unopened = self.held.as_ref().map_or(0, Chunk::len);
        let mut cursor = Cursor::new([self.has_more.into(), self.current as u64, self.given as u64], []);
        for slot in &mut self.slots {
            let Some(slot) = slot else {
                cursor.numbers.push(0);
                continue;
            };
            let (row, mark) = slot.place();
            unopened += slot.elements.len() - row - 1;
            cursor.numbers.push(slot.position + row as u64 + 1);
            cursor.inputs.push(mark);
            cursor.chunks.push(slot.elements.slice(row..row + 1));
        }
        cursor.inputs.insert(0, self.input.mark_before(unopened));
        cursor.chunks.iter().all(Chunk::is_plain).then_some(cursor)
    }

    fn restore(&mut self, cursor: &Cursor) -> Result<()> {
        let ([has_more, current, given, positions @ ..], [outer, marks @ ..]) =
            (&cursor.numbers[..], &cursor.inputs[..])
        else {
            return Err(misfit());
        };
        (self.has_more, self.current, self.given, self.open) =
            (*has_more != 0, *current as usize, *given as usize, marks.len());
        if self.current > positions.len() || self.given >= self.block_length {
            return Err(misfit());
        }
        let mut saved = cursor.chunks.iter().zip(marks);
        for position in positions {
            let slot = position.checked_sub(1).map(|position| {
                let (element, mark) = saved.next().filter(|(element, _)| element.len() == 1).ok_or_else(misfit)?;
                let mut reader = self.reader_of(element, position)?;
                reader.restore(mark).map(|()| Slot {
                    input: reader.into(),
                    elements: element.clone(),
                    position,
                    starts: vec![],
                })
            });
            self.slots.push(slot.transpose()?);
        }
        self.input.restore(outer)
    }
}
