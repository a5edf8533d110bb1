//! A program while it runs. It can stop after any instruction, and go on later.

use std::sync::Arc;

use super::containers::position;
use super::registers::{CELLS, Cell, Place, Registers, cells_of, dense_of};
use super::{Instruction, Jump, Program};
use crate::plan::Scope;
use crate::tensor::{Column, Dims, Tensor};

/// It pauses after this many jumps, which take well under a millisecond. A kernel counts as many.
const JUMPS_A_PAUSE: i32 = 1 << 15;
const JUMPS_A_KERNEL: i32 = 1 << 7;

#[derive(Clone, Copy, PartialEq)]
pub enum Stop {
    /// It has ended, or wants more elements than it was fed.
    Finished,
    /// It has yielded as much as was asked for, or has run for a while.
    Paused,
    /// It can't go on with the element under way.
    Declined,
}

/// One leaf of the elements that are fed.
enum Feed {
    /// The first cell to fill, how many, and their values for all the elements.
    Cells(Cell, usize, Vec<u64>),
    Rows(Place, Box<Column>),
}

/// One leaf of what has been yielded.
enum Sink {
    Cells(Vec<u64>),
    Rows(Vec<Tensor>),
}

pub struct Execution {
    program: Arc<Program>,
    registers: Registers,
    next: usize,
    feeds: Vec<Feed>,
    rows: usize,
    taken: usize,
    sinks: Vec<Sink>,
    yielded: usize,
    yielded_bytes: usize,
}

impl Execution {
    /// `scope` is that of the first element that will be fed, or of a generator.
    pub fn new(program: &Arc<Program>, scope: Scope) -> Execution {
        let mut cells = Box::new([0; CELLS]);
        cells[..program.cells.len()].copy_from_slice(&program.cells);
        let sink = |place: &Place| if let Place::Cells(..) = place { Sink::Cells(vec![]) } else { Sink::Rows(vec![]) };
        Execution {
            program: program.clone(),
            registers: Registers { cells, tensors: program.tensors.clone(), scope, row: 0, draws: 0 },
            next: 0,
            feeds: vec![],
            rows: 0,
            taken: 0,
            sinks: program.outputs.iter().map(sink).collect(),
            yielded: 0,
            yielded_bytes: 0,
        }
    }

    /// Gives it `rows` elements. `column` gives those of a leaf, or none if they aren't tensors.
    pub fn feed(&mut self, rows: usize, column: impl Fn(usize) -> Option<Column>) -> Option<()> {
        let feed = |(leaf, place): &(usize, Place)| {
            let column = column(*leaf)?;
            let in_cells = |all: crate::tensor::Dense| match place {
                Place::Cells(first, layout) if all.dtype() == layout.dtype && all.shape()[1..] == *layout.shape => {
                    Some(Feed::Cells(*first, layout.size(), cells_of(&all)))
                }
                _ => None,
            };
            let all = place.cells().filter(|_| column.is_plain()).and_then(|_| column.stacked());
            Some(all.and_then(in_cells).unwrap_or_else(|| Feed::Rows(place.clone(), Box::new(column))))
        };
        self.feeds = self.program.inputs.iter().map(feed).collect::<Option<_>>()?;
        self.rows = rows;
        Some(())
    }

    /// Makes the next run begin with element `taken`, and end before `rows`.
    pub fn restart(&mut self, taken: usize, rows: usize) {
        self.next = 0;
        self.taken = taken;
        self.rows = rows;
    }

    /// How many elements it has begun.
    pub fn taken(&self) -> usize {
        self.taken
    }

    /// None if `state` doesn't suit its registers.
    pub fn set_state(&mut self, state: &[Tensor]) -> Option<()> {
        self.program.state.iter().zip(state).try_for_each(|(place, leaf)| self.registers.store(place, leaf.clone()))
    }

    /// The state after the last element, once it has finished.
    pub fn state(&self) -> Vec<Tensor> {
        self.program.state.iter().map(|place| self.registers.load(place)).collect()
    }

    /// How many results wait to be drained.
    pub fn yielded(&self) -> usize {
        self.yielded
    }

    /// The size of those of their leaves that aren't a few numbers.
    pub fn yielded_bytes(&self) -> usize {
        self.yielded_bytes
    }

    /// A column for each leaf of the results so far. There must be a result.
    pub fn drain(&mut self) -> Vec<Column> {
        let rows = std::mem::take(&mut self.yielded);
        self.yielded_bytes = 0;
        let column = |(sink, place): (&mut Sink, &Place)| match (sink, place) {
            (Sink::Cells(cells), Place::Cells(_, layout)) => {
                let shape: Dims = [rows].iter().chain(&layout.shape).copied().collect();
                let column = Column::Stacked(dense_of(layout.dtype, &shape, cells));
                cells.clear();
                column
            }
            (Sink::Rows(rows), _) => Column::from_rows(std::mem::take(rows)),
            _ => unreachable!("a sink is made for its place"),
        };
        self.sinks.iter_mut().zip(&self.program.outputs).map(column).collect()
    }

    /// Runs until `most` results wait, at the latest.
    pub fn run(&mut self, most: usize) -> Stop {
        self.run_unless_declined(most).unwrap_or(Stop::Declined)
    }

    fn run_unless_declined(&mut self, most: usize) -> Option<Stop> {
        let instructions = &self.program.instructions[..];
        let registers = &mut self.registers;
        let mut next = self.next;
        let mut allowance = JUMPS_A_PAUSE;
        macro_rules! int {
            ($cell:expr) => {
                registers[$cell] as i64
            };
        }
        loop {
            let instruction = &instructions[next];
            next += 1;
            match *instruction {
                Instruction::Copy { to, from } => registers[to] = registers[from],
                Instruction::Add { to, a, b } => registers[to] = int!(a).checked_add(int!(b))? as u64,
                Instruction::Subtract { to, a, b } => registers[to] = int!(a).checked_sub(int!(b))? as u64,
                Instruction::Multiply { to, a, b } => registers[to] = int!(a).checked_mul(int!(b))? as u64,
                Instruction::And { to, a, b } => registers[to] = registers[a] & registers[b],
                Instruction::ShiftRight { to, a, bits } => registers[to] = (int!(a) >> bits) as u64,
                Instruction::LowBits { to, a, bits } => registers[to] = registers[a] & !(u64::MAX << bits),
                Instruction::Pick { to, first, length, index } => {
                    registers[to] = registers[first.after(position(registers[index], length.into())?)];
                }
                Instruction::Work(ref work) => work(registers)?,
                Instruction::Kernel(ref work) => {
                    work(registers)?;
                    allowance -= JUMPS_A_KERNEL;
                }
                Instruction::Jump(jump) => {
                    next = match jump {
                        Jump::Always(to) => to,
                        Jump::Less { a, b, yes, no } => branch(int!(a) < int!(b), yes, no),
                        Jump::Equal { a, b, yes, no } => branch(registers[a] == registers[b], yes, no),
                    } as usize;
                    allowance -= 1;
                    if allowance < 0 {
                        break;
                    }
                }
                Instruction::Take if self.taken == self.rows => return Some(Stop::Finished),
                Instruction::Take => {
                    registers.row = self.taken;
                    registers.draws = 0;
                    self.taken += 1;
                    self.feeds.iter().try_for_each(|feed| feed.put(registers))?;
                }
                Instruction::Yield(ref places) => {
                    for (sink, place) in self.sinks.iter_mut().zip(places) {
                        self.yielded_bytes += sink.push(place, registers);
                    }
                    self.yielded += 1;
                    if self.yielded >= most {
                        break;
                    }
                }
                Instruction::Finish => {
                    self.next = next - 1;
                    return Some(Stop::Finished);
                }
                Instruction::Decline => return None,
            }
        }
        self.next = next;
        Some(Stop::Paused)
    }
}

/// Chooses by a real branch, which the processor can guess, so that the next instruction needn't wait for the operands.
#[inline(always)]
fn branch(holds: bool, yes: u32, no: u32) -> u32 {
    if holds {
        yes
    } else {
        std::hint::black_box(());
        no
    }
}

impl Feed {
    #[inline(always)]
    fn put(&self, registers: &mut Registers) -> Option<()> {
        let row = registers.row;
        match self {
            Feed::Cells(first, 1, values) => registers[*first] = values[row],
            &Feed::Cells(Cell(first), count, ref values) => {
                registers.cells[first.into()..][..count].copy_from_slice(&values[row * count..][..count]);
            }
            Feed::Rows(place, column) => registers.store(place, column.row(row))?,
        }
        Some(())
    }
}

impl Sink {
    /// Gives the size of the value, if it is kept as a tensor.
    #[inline(always)]
    fn push(&mut self, place: &Place, registers: &Registers) -> usize {
        match (self, place) {
            (Sink::Cells(cells), Place::Cells(cell, layout)) if layout.shape.is_empty() => cells.push(registers[*cell]),
            (Sink::Cells(cells), _) => cells.extend_from_slice(&registers.cells[place.cells().unwrap_or_default()]),
            (Sink::Rows(rows), _) => {
                rows.push(registers.load(place));
                return rows[rows.len() - 1].byte_size();
            }
        }
        0
    }
}
