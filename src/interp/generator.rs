//! A running generator: an explicit stack of the blocks and loops that it is inside.

use std::sync::Arc;

use super::branch::Condition;
use super::expression::at;
use super::iterable::Walk;
use super::machine::{Exit, Flow};
use super::{Machine, Value};
use crate::error::{Result, Site};
use crate::interrupt;
use crate::syntax::ast::{Block, Expr, ExprKind, StatementKind};

pub(super) struct Generator {
    machine: Machine,
    levels: Vec<Level>,
}

/// A block that holds a `yield`.
struct Level {
    block: Arc<Block>,
    /// The statement being executed.
    current: usize,
    /// What that statement is walking, if it is a `for` that has begun.
    walk: Option<Walk>,
}

pub(super) enum Progress {
    Yielded(Value, Site),
    Working,
    Finished,
}

/// What yields a dataset's elements.
pub(super) trait Producer: Send {
    /// Does a little work. An error ends it.
    fn step(&mut self) -> Result<Progress>;

    fn machine(&mut self) -> &mut Machine;
}

impl Producer for Generator {
    /// Executes one statement, or one turn's test of a loop.
    fn step(&mut self) -> Result<Progress> {
        match self.execute() {
            Ok(progress) => return Ok(progress),
            Err(Exit::Continue) => self.unwind_to_loop(),
            Err(Exit::Break) => {
                self.unwind_to_loop();
                self.advance();
            }
            Err(Exit::Return(_)) => self.levels.clear(),
            Err(Exit::Error(error)) => {
                self.levels.clear();
                return Err(error);
            }
        }
        Ok(Progress::Working)
    }

    fn machine(&mut self) -> &mut Machine {
        &mut self.machine
    }
}

impl Generator {
    /// The frame of `machine` must be that of a call of the function with this `body`.
    pub fn new(machine: Machine, body: Arc<Block>) -> Generator {
        Generator { machine, levels: vec![Level { block: body, current: 0, walk: None }] }
    }

    fn execute(&mut self) -> Flow<Progress> {
        let Some(level) = self.levels.last_mut() else { return Ok(Progress::Finished) };
        let machine = &mut self.machine;
        let Some(statement) = level.block.statements.get(level.current) else {
            self.levels.pop();
            if !self.levels.last().is_some_and(Level::is_at_loop) {
                self.advance();
            }
            return Ok(Progress::Working);
        };
        let mut progress = Progress::Working;
        let mut holds = |condition: &Expr| Ok::<_, Exit>(matches!(machine.test(condition)?, Condition::Known(true)));
        let inner = match &statement.kind {
            StatementKind::Yield(value) => {
                progress = Progress::Yielded(machine.evaluate(value)?, value.site);
                None
            }
            StatementKind::While { condition, body } if body.yields => {
                interrupt::check()?;
                holds(condition)?.then_some(body)
            }
            StatementKind::For { pattern, iterable, body } if body.yields => {
                let walk = match &mut level.walk {
                    Some(walk) => walk,
                    none => {
                        let source = machine.iterable(iterable)?;
                        none.insert(at(iterable.site, machine.walk(&source, iterable.site))?)
                    }
                };
                at(iterable.site, walk.next())?.map(|item| machine.bind(pattern, item)).transpose()?.map(|()| body)
            }
            StatementKind::Expr(Expr { kind: ExprKind::If { arms, otherwise }, .. }) => {
                let taken = arms
                    .iter()
                    .find_map(|(condition, block)| holds(condition).map(|holds| holds.then_some(block)).transpose());
                taken.transpose()?.or(otherwise.as_ref())
            }
            StatementKind::Expr(Expr { kind: ExprKind::Block(block), .. }) => Some(block),
            _ => machine.execute(statement, false).map(|_| None)?,
        };
        let starts_turn = inner.is_some() && level.is_at_loop();
        machine.place.turn += u64::from(starts_turn);
        match inner.cloned() {
            Some(block) => self.levels.push(Level { block, current: 0, walk: None }),
            None => self.advance(),
        }
        Ok(progress)
    }

    fn advance(&mut self) {
        if let Some(level) = self.levels.last_mut() {
            (level.current, level.walk) = (level.current + 1, None);
        }
    }

    fn unwind_to_loop(&mut self) {
        self.levels.pop();
        while self.levels.pop_if(|level| !level.is_at_loop()).is_some() {}
    }
}

impl Level {
    fn is_at_loop(&self) -> bool {
        matches!(self.block.statements[self.current].kind, StatementKind::For { .. } | StatementKind::While { .. })
    }
}
