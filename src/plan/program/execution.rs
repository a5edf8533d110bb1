//! A program while it runs, with the elements that it reads and the results that it has made.

use std::sync::Arc;

use super::Program;
use super::registers::{Header, Layout, Registers};
use crate::interrupt;
use crate::plan::Scope;
use crate::tensor::{Buffer, Column, Dense, Dims, Tensor};

#[derive(Clone, Copy, PartialEq)]
pub enum Stop {
    /// It has ended, or wants more elements than it was fed.
    Finished,
    /// It has yielded as much as was asked for, or has run for a while.
    Paused,
    /// It can't go on with the element under way.
    Declined,
}

pub struct Execution {
    program: Arc<Program>,
    registers: Registers,
    /// For each input that is in cells, the values of all the elements that were fed.
    stacks: Vec<Option<Dense>>,
    fed: usize,
    /// It stops before this element.
    end: usize,
    /// The elements that have a missing value where cells should hold it, in order.
    unfit: Vec<usize>,
    /// For each output that is in cells, the values so far and room for more. They are words, to be aligned.
    results: Vec<Vec<u64>>,
    has_ended: bool,
}

impl Execution {
    /// `scope` is that of the first element that will be fed, or of a generator.
    pub fn new(program: &Arc<Program>, scope: Scope) -> Execution {
        let outputs = program.ports.outputs.len();
        let mut registers = Registers { scope, outputs: vec![vec![]; outputs], ..program.registers.clone() };
        (0..registers.tensors.len()).for_each(|tensor| registers.update_view(tensor));
        let results = vec![vec![]; outputs];
        Execution {
            program: program.clone(),
            registers,
            stacks: vec![],
            fed: 0,
            end: 0,
            unfit: vec![],
            results,
            has_ended: false,
        }
    }

    /// Gives it `rows` elements, once. `column` gives those of a leaf. None if they don't suit its registers.
    pub fn feed(&mut self, rows: usize, column: impl Fn(usize) -> Option<Column>) -> Option<()> {
        for (leaf, port) in &self.program.ports.inputs {
            let column = column(*leaf).filter(|column| column.rows() == rows)?;
            let stack = match port.place.cells() {
                Some(cells) => Some(stacked(&column, &cells.layout)?),
                None => None,
            };
            for stack in stack.iter().filter(|stack| stack.levels().is_some()) {
                self.unfit.extend((0..stack.size()).filter(|&at| stack.is_missing(at)).map(|at| at / stack.row_size()));
            }
            self.stacks.push(stack);
            self.registers.inputs.push(column);
        }
        self.unfit.sort_unstable();
        self.fed = rows;
        self.end = rows;
        Some(())
    }

    /// Makes the next run begin with element `taken`, and stop before `end`.
    pub fn restart(&mut self, taken: usize, end: usize) {
        self.registers[Header::Next] = 0;
        self.registers[Header::Taken] = taken as u64;
        self.end = end.min(self.fed);
    }

    /// How many elements it has begun.
    pub fn taken(&self) -> usize {
        self.registers[Header::Taken] as usize
    }

    /// None if `state` doesn't suit its registers.
    pub fn set_state(&mut self, state: &[Tensor]) -> Option<()> {
        for (place, leaf) in self.program.ports.state.iter().zip(state) {
            self.registers.store(place, leaf.clone())?;
            place.tensor().inspect(|&tensor| self.registers.update_view(tensor));
        }
        Some(())
    }

    /// The state after the last element, once it has finished.
    pub fn state(&self) -> Vec<Tensor> {
        self.program.ports.state.iter().map(|place| self.registers.load(place)).collect()
    }

    /// How many results wait to be drained.
    pub fn yielded(&self) -> usize {
        self.registers[Header::Yielded] as usize
    }

    /// The size of those of their leaves that aren't a few numbers.
    pub fn yielded_bytes(&self) -> usize {
        self.registers.output_bytes
    }

    /// A column for each leaf of the results so far. There must be a result.
    pub fn drain(&mut self) -> Vec<Column> {
        let rows = std::mem::take(&mut self.registers[Header::Yielded]) as usize;
        self.registers.output_bytes = 0;
        let column = |(output, port): (usize, &super::Port)| {
            let Some(cells) = port.place.cells() else {
                return Column::from_rows(std::mem::take(&mut self.registers.outputs[output]));
            };
            let shape: Dims = [rows].iter().chain(&cells.layout.shape).copied().collect();
            let bytes = rows * cells.layout.size() * cells.layout.dtype.width();
            let mut words = std::mem::take(&mut self.results[output]);
            words.truncate(bytes.div_ceil(8));
            words.shrink_to_fit();
            Column::Stacked(Dense::from_buffer(cells.layout.dtype, &shape, Buffer::from(words).slice(0..bytes)))
        };
        self.program.ports.outputs.iter().enumerate().map(column).collect()
    }

    /// Runs until `room` results wait, at the latest. Unless it can be resumed, it needs room for all that it makes.
    pub fn run(&mut self, room: usize) -> Stop {
        if self.has_ended {
            return Stop::Finished;
        }
        let first_unfit = self.unfit.get(self.unfit.partition_point(|&row| row < self.taken()));
        let end = first_unfit.map_or(self.end, |&row| row.min(self.end));
        let interrupt = interrupt::flag();
        self.registers[Header::Interrupt] = interrupt.as_ptr() as u64;
        self.registers[Header::Rows] = end as u64;
        self.registers[Header::Room] = room as u64;
        for ((_, port), stack) in self.program.ports.inputs.iter().zip(&self.stacks) {
            self.registers.cells[port.address.0] = stack.as_ref().map_or(0, |stack| stack.bytes().as_ptr() as u64);
        }
        for (port, words) in self.program.ports.outputs.iter().zip(&mut self.results) {
            let bytes = port.place.cells().map_or(0, |cells| room * cells.layout.size() * cells.layout.dtype.width());
            words.resize(words.len().max(bytes.div_ceil(8)), 0);
            self.registers.cells[port.address.0] = words.as_mut_ptr() as u64;
        }
        // SAFETY: The registers are a copy of the program's. Each input has at least `end` rows and each output `room`,
        // the flag lives until the call returns, and a tensor's view is updated whenever the tensor is written.
        let stop = unsafe { self.program.code.run(&mut self.registers) };
        match [Stop::Finished, Stop::Paused, Stop::Declined][stop as usize] {
            Stop::Finished if end < self.end => {
                self.registers[Header::Taken] += 1;
                Stop::Declined
            }
            stop => {
                self.has_ended = stop == Stop::Finished && self.program.is_resumable && self.fed == 0;
                stop
            }
        }
    }
}

/// The rows of `column` along a first axis, if each has this `layout`.
fn stacked(column: &Column, layout: &Layout) -> Option<Dense> {
    let stack = match column {
        _ if column.has_missing_lists() => return None,
        Column::Jagged(rows) if rows.lengths().all(|length| layout.shape.first() == Some(&length)) => {
            rows.values().as_dense()?.with_leading(1, &[rows.rows(), layout.shape[0]])
        }
        _ => column.stacked()?,
    };
    (stack.dtype() == layout.dtype && stack.shape()[1..] == *layout.shape).then_some(stack)
}
