//! A function with its loops, jumps and `yield`s, compiled for a machine of typed registers.
//!
//! A program never makes an error. Where an operation fails, or meets a value that its registers can't hold, it declines,
//! and the walker does that element again. So the walker alone says what an error is and where.

mod arithmetic;
mod compiled;
mod containers;
mod execution;
mod listing;
mod lowering;
mod registers;
mod sharing;
mod tidying;

use std::sync::Arc;

pub use self::compiled::{CALLS_AFTER_DECLINING, Compiled, Flattened, Purpose, Source};
pub use self::execution::{Execution, Stop};
pub use self::listing::{BasicBlock, End, Listing};
use self::registers::{Cell, Held, Place, Registers};
use super::graph::Slot;
use crate::error::Result;

/// One operation on registers. None if it declines.
type Work = Box<dyn Fn(&mut Registers) -> Option<()> + Send + Sync>;

/// The position of an instruction.
type Label = u32;

/// What loops spend most of their time on has an instruction of its own. The arithmetic is that of int64.
enum Instruction {
    Copy {
        to: Cell,
        from: Cell,
    },
    Add {
        to: Cell,
        a: Cell,
        b: Cell,
    },
    Subtract {
        to: Cell,
        a: Cell,
        b: Cell,
    },
    Multiply {
        to: Cell,
        a: Cell,
        b: Cell,
    },
    /// `//` and `%` by a power of two.
    ShiftRight {
        to: Cell,
        a: Cell,
        bits: u8,
    },
    LowBits {
        to: Cell,
        a: Cell,
        bits: u8,
    },
    And {
        to: Cell,
        a: Cell,
        b: Cell,
    },
    /// The value at `index` of a vector in the cells from `first` on.
    Pick {
        to: Cell,
        first: Cell,
        length: u16,
        index: Cell,
    },
    Work(Work),
    /// An operation on whole tensors, which may take any time.
    Kernel(Work),
    Jump(Jump),
    Take,
    Yield(Box<[Place]>),
    Finish,
    Decline,
}

#[derive(Clone, Copy)]
enum Jump {
    Always(Label),
    Less { a: Cell, b: Cell, yes: Label, no: Label },
    Equal { a: Cell, b: Cell, yes: Label, no: Label },
}

#[derive(Default)]
pub struct Program {
    instructions: Vec<Instruction>,
    /// The registers as they are at the start, with the constants in place.
    cells: Vec<u64>,
    tensors: Vec<Held>,
    /// Where [`Instruction::Take`] puts each leaf of an element that is read.
    inputs: Vec<(usize, Place)>,
    /// Where each leaf of a fold's state is, between two elements.
    state: Vec<Place>,
    /// How each leaf of a result is held when it is yielded.
    outputs: Vec<Place>,
    has_draws: bool,
}

impl Program {
    /// Fails with "not known yet" if there are too few registers for it.
    pub fn new(mut listing: Listing, state: &[Slot]) -> Result<Arc<Program>> {
        tidying::tidy(&mut listing);
        lowering::lower(&listing, state).map(Arc::new)
    }

    pub fn has_draws(&self) -> bool {
        self.has_draws
    }
}
