//! From a listing to instructions: each slot is given a register, and each operation its quickest form.

use std::sync::Arc;

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::arithmetic::{self, is_held_as_int64};
use super::containers::{self, transfer};
use super::listing::{End, Listing, op_as};
use super::registers::{CELLS, Cell, Held, Layout, Place, cells_of, plain};
use super::{Instruction, Jump, Label, Program, sharing};
use crate::error::{Error, Result};
use crate::interrupt;
use crate::plan::graph::{Action, Input, Slot};
use crate::tensor::ops::compare::Compare;
use crate::tensor::ops::missing::{FillMissing, IsMissing, IsWhollyMissing};
use crate::tensor::{DType, Dense, MultiOp, Tensor, TensorSpec};

struct Lowering<'a> {
    listing: &'a Listing,
    program: Program,
    reads: Vec<usize>,
    owners: Vec<Slot>,
    places: FxHashMap<Slot, Place>,
    /// If it does, what may be missing is kept as a tensor. If not, a missing value makes it decline.
    expects_missing: bool,
}

pub fn lower(listing: &Listing, state: &[Slot]) -> Result<Program> {
    let expects_missing = expects_missing(listing);
    let layout = |slot: Slot| layout_of(&listing.specs[slot], expects_missing);
    let mut lowering = Lowering {
        listing,
        program: Program::default(),
        reads: listing.read_counts(),
        owners: sharing::owners(listing, state, |a, b| layout(a) == layout(b)),
        places: FxHashMap::default(),
        expects_missing,
    };
    lowering.program.state = state.iter().map(|&slot| lowering.of_slot(slot)).collect();
    lowering.program.outputs =
        listing.outputs.iter().map(|spec| lowering.allot(layout_of(spec, expects_missing))).collect();
    let blocks = listing.reachable();
    let mut starts = vec![0; listing.blocks.len()];
    for (position, &block) in blocks.iter().enumerate() {
        starts[block] = lowering.program.instructions.len() as Label;
        lowering.block(block, blocks.get(position + 1).copied())?;
    }
    if lowering.program.cells.len() > CELLS {
        return Err(Error::not_known_yet("it has too many values to compile"));
    }
    link(&mut lowering.program.instructions, &starts);
    Ok(lowering.program)
}

fn layout_of(spec: &TensorSpec, expects_missing: bool) -> Option<Layout> {
    Layout::of(spec).filter(|_| !expects_missing || !(spec.traits.is_optional() || spec.traits.optional_lists))
}

/// Whether it tests for missing values, or writes one.
fn expects_missing(listing: &Listing) -> bool {
    let is_missing = |input: &Input| matches!(input, Input::Constant(tensor) if !tensor.is_plain());
    let tests = |action: &Action| {
        op_as::<IsMissing>(action).is_some()
            || op_as::<IsWhollyMissing>(action).is_some()
            || op_as::<FillMissing>(action).is_some()
            || matches!(action, Action::Apply { inputs, .. } if inputs.iter().any(is_missing))
    };
    listing.blocks.iter().any(|block| {
        block.actions.iter().any(tests)
            || matches!(&block.end, End::Goto { moves, .. } if moves.iter().any(|(_, from)| is_missing(from)))
            || matches!(&block.end, End::Yield { leaves, .. } if leaves.iter().any(is_missing))
    })
}

impl Lowering<'_> {
    fn allot(&mut self, layout: Option<Layout>) -> Place {
        let Program { cells, tensors, .. } = &mut self.program;
        let Some(layout) = layout else {
            tensors.push(Held::empty());
            return Place::Tensor(tensors.len() - 1);
        };
        let first = Cell(cells.len().min(CELLS) as u16);
        cells.resize(cells.len() + layout.size(), 0);
        Place::Cells(first, layout)
    }

    fn of_slot(&mut self, slot: Slot) -> Place {
        let owner = self.owners[slot];
        if !self.places.contains_key(&owner) {
            let place = self.allot(layout_of(&self.listing.specs[owner], self.expects_missing));
            self.places.insert(owner, place);
        }
        self.places[&owner].clone()
    }

    fn of_input(&mut self, input: &Input) -> Place {
        let tensor = match input {
            Input::Slot(slot) => return self.of_slot(*slot),
            Input::Constant(tensor) => tensor,
        };
        let place = self.allot(plain(tensor).and_then(|dense| Layout::of(&dense.spec())));
        match &place {
            Place::Cells(_, layout) => {
                let first = self.program.cells.len() - layout.size();
                self.program.cells[first..].copy_from_slice(&cells_of(tensor.flat_values()));
            }
            Place::Tensor(register) => self.program.tensors[*register] = Held::Tensor(tensor.clone()),
        }
        place
    }

    fn emit(&mut self, instructions: impl IntoIterator<Item = Instruction>) {
        self.program.instructions.extend(instructions);
    }

    /// Its jumps name blocks, until they are linked. `following` is the block that is laid out after it.
    fn block(&mut self, block: usize, following: Option<usize>) -> Result<()> {
        let block = &self.listing.blocks[block];
        if let (Some((last, earlier)), End::Branch { condition, targets }) = (block.actions.split_last(), &block.end)
            && let Some(jump) = self.comparing_jump(last, condition, *targets)
        {
            earlier.iter().try_for_each(|action| self.action(action))?;
            self.emit([Instruction::Jump(jump)]);
            return Ok(());
        }
        block.actions.iter().try_for_each(|action| self.action(action))?;
        let next = match &block.end {
            End::Goto { target, moves } => {
                self.moves(moves);
                Some(*target)
            }
            End::Branch { condition, targets } => self.branch(condition, *targets),
            End::Take { leaves, next } => {
                for (leaf, &slot) in leaves.iter().enumerate() {
                    if self.reads[slot] > 0 {
                        let place = self.of_slot(slot);
                        self.program.inputs.push((leaf, place));
                    }
                }
                self.emit([Instruction::Take]);
                Some(*next)
            }
            End::Yield { leaves, next } => {
                let places = (0..leaves.len()).map(|leaf| self.as_output(&leaves[leaf], leaf)).collect();
                self.emit([Instruction::Yield(places)]);
                Some(*next)
            }
            End::Finish | End::Decline => {
                self.emit([if let End::Finish = block.end { Instruction::Finish } else { Instruction::Decline }]);
                None
            }
        };
        self.emit(next.filter(|_| next != following).map(|next| Instruction::Jump(Jump::Always(next as Label))));
        Ok(())
    }

    /// One instruction for a comparison of integers and the branch that alone reads it.
    fn comparing_jump(&mut self, action: &Action, condition: &Input, targets: [usize; 2]) -> Option<Jump> {
        let (Some(compare), Action::Apply { inputs, outputs, .. }) = (op_as::<Compare>(action), action) else {
            return None;
        };
        if *condition != Input::Slot(outputs[0]) || self.reads[outputs[0]] > 1 {
            return None;
        }
        let a = self.of_input(&inputs[0]).scalar(is_held_as_int64)?;
        let b = self.of_input(&inputs[1]).scalar(is_held_as_int64)?;
        let [yes, no] = targets.map(|target| target as Label);
        Some(match compare {
            Compare::Equal => Jump::Equal { a, b, yes, no },
            Compare::NotEqual => Jump::Equal { a, b, yes: no, no: yes },
            Compare::Less => Jump::Less { a, b, yes, no },
            Compare::GreaterEqual => Jump::Less { a, b, yes: no, no: yes },
            Compare::Greater => Jump::Less { a: b, b: a, yes, no },
            Compare::LessEqual => Jump::Less { a: b, b: a, yes: no, no: yes },
        })
    }

    /// The block to go on with, if the condition is a constant. A missing one is false.
    fn branch(&mut self, condition: &Input, [yes, no]: [usize; 2]) -> Option<usize> {
        let holds = |flag: &Tensor| plain(flag).is_some_and(|flag| flag.bytes() == [1]);
        if let Input::Constant(flag) = condition {
            return Some(if holds(flag) { yes } else { no });
        }
        let place = self.of_input(condition);
        let truth = self.of_input(&Input::Constant(Dense::bool(true).into())).scalar(|_| true)?;
        let flag = place.scalar(|_| true).or_else(|| {
            let flag = self.allot(Layout::of(&TensorSpec::scalar(DType::Bool))).scalar(|_| true)?;
            self.emit([Instruction::Work(Box::new(move |registers| {
                registers[flag] = holds(&registers.load(&place)).into();
                Some(())
            }))]);
            Some(flag)
        })?;
        self.emit([Instruction::Jump(Jump::Equal { a: flag, b: truth, yes: yes as Label, no: no as Label })]);
        None
    }

    fn moves(&mut self, moves: &[(Slot, Input)]) {
        let mut waiting: Vec<_> = moves.iter().map(|(to, from)| (self.of_slot(*to), self.of_input(from))).collect();
        waiting.retain(|(to, from)| to != from);
        while !waiting.is_empty() {
            let is_unread = |to: &Place| waiting.iter().all(|(_, from)| from != to);
            if let Some(ready) = waiting.iter().position(|(to, _)| is_unread(to)) {
                let (to, from) = waiting.swap_remove(ready);
                self.emit(transfer(&from, &to));
                continue;
            }
            // They form a ring, as in a swap, so one value is set aside.
            let blocked = waiting[0].0.clone();
            let aside = self.allot(if let Place::Cells(_, layout) = &blocked { Some(layout.clone()) } else { None });
            self.emit(transfer(&blocked, &aside));
            waiting.iter_mut().filter(|(_, from)| *from == blocked).for_each(|(_, from)| *from = aside.clone());
        }
    }

    /// A place that holds `value` as the output `leaf` is held.
    fn as_output(&mut self, value: &Input, leaf: usize) -> Place {
        let place = self.of_input(value);
        let output = self.program.outputs[leaf].clone();
        match (&place, &output) {
            (_, Place::Tensor(_)) => place,
            (Place::Cells(_, layout), Place::Cells(_, wanted)) if layout == wanted => place,
            _ => {
                self.emit(transfer(&place, &output));
                output
            }
        }
    }

    fn action(&mut self, action: &Action) -> Result<()> {
        let (op, inputs, outputs) = match action {
            Action::Apply { op, inputs, outputs, .. } => (op, inputs, outputs),
            &Action::Draw { seeding, output } => {
                let place = self.of_slot(output);
                self.program.has_draws = true;
                self.emit([Instruction::Work(Box::new(move |registers| {
                    let key = registers.scope.advanced(registers.row).draw(registers.draws, seeding);
                    registers.draws += 1;
                    registers.cells[place.cells()?].copy_from_slice(&key);
                    Some(())
                }))]);
                return Ok(());
            }
            Action::Branch { .. } => return Err(Error::not_known_yet("a builtin in it chooses between functions")),
        };
        let places: Vec<_> = inputs.iter().map(|input| self.of_input(input)).collect();
        let results: Vec<_> = outputs.iter().map(|&slot| self.of_slot(slot)).collect();
        let quick = match (&inputs[..], &results[..]) {
            ([first, ..], [result]) => {
                let first = match first {
                    Input::Slot(slot) => self.listing.specs[*slot].clone(),
                    Input::Constant(tensor) => tensor.spec(),
                };
                arithmetic::instructions(action, &places, result, inputs.last().and_then(constant_integer))
                    .or_else(|| containers::instructions(action, &first, &places, result))
            }
            _ => None,
        };
        self.emit(quick.unwrap_or_else(|| vec![by_kernel(op.clone(), inputs, places, results)]));
        Ok(())
    }
}

fn constant_integer(input: &Input) -> Option<i64> {
    let Input::Constant(tensor) = input else { return None };
    plain(tensor).filter(|dense| dense.size() == 1 && dense.dtype().is_integer()).map(|dense| dense.ints()[0])
}

fn by_kernel(op: Arc<dyn MultiOp>, inputs: &[Input], places: Vec<Place>, results: Vec<Place>) -> Instruction {
    let inputs: Vec<_> = inputs.iter().cloned().zip(places).collect();
    Instruction::Kernel(Box::new(move |registers| {
        interrupt::check().ok()?;
        let tensor = |(input, place): &(Input, Place)| match input {
            Input::Constant(tensor) => tensor.clone(),
            Input::Slot(_) => registers.load(place),
        };
        let outputs = op.run(&inputs.iter().map(tensor).collect::<SmallVec<[_; 3]>>()).ok()?;
        results.iter().zip(outputs).try_for_each(|(place, tensor)| registers.store(place, tensor))
    }))
}

/// Turns the blocks in jumps into the instructions that they start with, and cuts out the jumps to jumps.
fn link(instructions: &mut [Instruction], starts: &[Label]) {
    let retargeted = |jump: Jump, target: &dyn Fn(Label) -> Label| match jump {
        Jump::Always(to) => Jump::Always(target(to)),
        Jump::Less { a, b, yes, no } => Jump::Less { a, b, yes: target(yes), no: target(no) },
        Jump::Equal { a, b, yes, no } => Jump::Equal { a, b, yes: target(yes), no: target(no) },
    };
    let jump = |instruction: &Instruction| match instruction {
        Instruction::Jump(jump) => Some(retargeted(*jump, &|block| starts[block as usize])),
        _ => None,
    };
    let jumps: Vec<Option<Jump>> = instructions.iter().map(jump).collect();
    // An empty endless loop is a ring of jumps, so only a few are followed.
    let last_of = |label: Label| {
        (0..8).fold(label, |label, _| if let Some(Jump::Always(to)) = jumps[label as usize] { to } else { label })
    };
    for (label, instruction) in instructions.iter_mut().enumerate().filter(|(label, _)| jumps[*label].is_some()) {
        let last = last_of(label as Label);
        *instruction = Instruction::Jump(retargeted(jumps[last as usize].unwrap_or(Jump::Always(last)), &last_of));
    }
}
