//! A pass over a generator. The walker begins it, and hands over to a program once it has shown itself to be long.

use std::sync::Arc;
use std::time::Instant;

use super::GeneratorCall;
use crate::error::{Result, Site};
use crate::interp::generator::Producer;
use crate::interp::yields::{CHUNK_BYTES, CHUNK_TIME, Yields};
use crate::interp::{Machine, Mode, Session};
use crate::interrupt;
use crate::plan::program::{Compiled, Execution, Stop};
use crate::plan::{Chunk, ElementSpec, Generated, Scope};
use crate::tensor::Tree;

/// Compiling costs about as much as so many steps of the walker.
const STEPS_BEFORE_COMPILING: u64 = 2000;

/// All that is needed to compile a generator, on any thread.
pub(in crate::interp) struct Compiler {
    pub call: GeneratorCall,
    pub session: Arc<Session>,
    pub depth: usize,
    pub site: Site,
    pub mode: Mode,
}

impl Compiler {
    pub fn compile(&self, spec: &ElementSpec) -> Result<Compiled> {
        let mut machine =
            Machine { site: self.site, depth: self.depth, ..Machine::new(self.session.clone(), self.mode) };
        machine.place.epoch = Some(0);
        machine.compile_generator(&GeneratorCall { spec: spec.clone(), ..self.call.clone() })
    }
}

/// Whichever of the two takes over first passes what the other has given.
pub(in crate::interp) struct Quickened<P> {
    walker: Yields<P>,
    /// Until it has been used.
    compiler: Option<Arc<Compiler>>,
    scope: Scope,
    program: Option<Running>,
    /// How many elements have been given.
    given: u64,
}

struct Running {
    compiled: Compiled,
    execution: Execution,
    made: u64,
}

impl<P: Producer> Quickened<P> {
    pub fn new(walker: Yields<P>, compiler: Arc<Compiler>, scope: Scope) -> Quickened<P> {
        Quickened { walker, compiler: Some(compiler), scope, program: None, given: 0 }
    }
}

impl Running {
    /// Runs until it has about `most` elements or a chunk's worth, and says how it stopped.
    fn run(&mut self, most: usize) -> Stop {
        let start = Instant::now();
        loop {
            // Large elements must not pile up, and their size shows only once some are made.
            let step = if self.execution.yielded() > 0 && self.execution.yielded_bytes() == 0 {
                most
            } else {
                2 * self.execution.yielded() + 1
            };
            let stop = self.execution.run(step.min(most));
            let is_full = self.execution.yielded() >= most || self.execution.yielded_bytes() >= CHUNK_BYTES;
            if stop != Stop::Paused || is_full || start.elapsed() > CHUNK_TIME {
                return stop;
            }
        }
    }
}

impl<P: Producer> Generated for Quickened<P> {
    fn next(&mut self, demand: u64) -> Result<Option<Chunk>> {
        interrupt::check()?;
        let nothing_yet = || Ok(Some(Chunk::new(Tree::None, 0)));
        let is_due = self.walker.steps >= STEPS_BEFORE_COMPILING && self.walker.ready.is_empty();
        if let Some(compiled) =
            self.compiler.take_if(|_| is_due).and_then(|compiler| compiler.compile(&self.walker.spec).ok())
        {
            self.given = self.walker.position;
            self.program = Some(Running { execution: compiled.start(self.scope), compiled, made: 0 });
        }
        let Some(running) = &mut self.program else {
            let behind = self.given.saturating_sub(self.walker.position - self.walker.waiting());
            return if behind > 0 {
                self.walker.next(behind).and_then(|_| nothing_yet())
            } else {
                self.walker.next(demand)
            };
        };
        let behind = self.given.saturating_sub(running.made);
        let stop = running.run(if behind > 0 { behind } else { demand }.min(self.walker.chunk_rows as u64) as usize);
        let chunk = (running.execution.yielded() > 0).then(|| running.compiled.yielded(&mut running.execution));
        running.made += chunk.as_ref().map_or(0, Chunk::len) as u64;
        self.given = self.given.max(running.made);
        if stop == Stop::Declined {
            self.program = None;
        }
        match chunk {
            Some(chunk) if behind == 0 => Ok(Some(chunk)),
            None if stop == Stop::Finished => Ok(None),
            _ => nothing_yet(),
        }
    }
}
