//! A function with its loops, jumps and `yield`s, compiled to machine code by Cranelift.
//!
//! A program never makes an error. Where an operation fails, or meets a value that its registers can't hold, it
//! declines, and the walker does that element again. So the walker alone says what an error is and where.

mod arithmetic;
mod compiled;
mod containers;
mod emitter;
mod execution;
mod listing;
mod lowering;
mod machine_code;
mod registers;
mod sharing;
mod texts;
mod tidying;

use std::sync::Arc;

pub use self::compiled::{CALLS_AFTER_DECLINING, Compiled, Flattened, Purpose, Source};
pub use self::execution::{Execution, Stop};
pub use self::listing::{BasicBlock, End, Listing};
use self::machine_code::MachineCode;
use self::registers::{Cell, Place, Registers};
use super::graph::Slot;
use crate::error::Result;

pub struct Program {
    code: MachineCode,
    /// As they are at the start, with the constants in place.
    registers: Registers,
    ports: Ports,
    has_draws: bool,
    loops_over_kernel: bool,
    is_resumable: bool,
}

/// Where values go into a program, and come out of it.
#[derive(Default)]
struct Ports {
    /// Each leaf of an element that is read, after its position among the leaves.
    inputs: Vec<(usize, Port)>,
    outputs: Vec<Port>,
    /// Each leaf of a fold's state, between two elements.
    state: Vec<Place>,
}

#[derive(Clone)]
struct Port {
    place: Place,
    /// If the place is in cells: the cell with the address of the values of all the elements.
    address: Cell,
}

impl Program {
    /// Fails with "not known yet" if it is too large, or there is no compiler for this processor.
    pub fn new(mut listing: Listing, state: &[Slot]) -> Result<Arc<Program>> {
        tidying::tidy(&mut listing);
        lowering::lower(&listing, state).map(Arc::new)
    }

    pub fn has_draws(&self) -> bool {
        self.has_draws
    }
}
