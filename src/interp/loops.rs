//! `for` and `while`. A loop that can't be run or unrolled has its body explored until its variables settle.

use super::branch::Condition;
use super::expression::at;
use super::iterable::MOST_UNROLLED;
use super::machine::{Exit, Flow};
use super::{Machine, Value};
use crate::error::Error;
use crate::interrupt;
use crate::plan::Size;
use crate::syntax::ast::{Block, Expr, Pattern};

impl Machine {
    /// Keeps the possible jumps in a loop apart from those of the loop around it.
    pub(super) fn in_loop(&mut self, run: impl FnOnce(&mut Machine) -> Flow<()>) -> Flow<()> {
        let outer = std::mem::take(&mut self.frame.possible_jumps.may_have_left_loop);
        let outcome = run(self);
        self.frame.possible_jumps.may_have_left_loop = outer;
        outcome
    }

    pub(super) fn for_loop(&mut self, pattern: &Pattern, iterable: &Expr, body: &Block) -> Flow<()> {
        let source = self.iterable(iterable)?;
        if self.is_compiling() {
            self.site = iterable.site;
            return at(iterable.site, self.compile_for(pattern, &source, body));
        }
        match self.walk(&source, iterable.site) {
            Ok(mut walk) if !self.is_abstract() || (self.trace.is_some() && walk.is_short()) => {
                // A loop over a list is short for writing its body out, so seeded calls pair across its turns.
                let step = u64::from(!walk.is_of_items());
                let mut number = 0;
                while self.can_take_a_turn() {
                    number += step;
                    let Some(item) = at(iterable.site, walk.next())? else { return Ok(()) };
                    self.bind(pattern, item)?;
                    if !self.in_turn(number, |machine| machine.turn(body))? {
                        return Ok(());
                    }
                }
            }
            Err(error) if error.is_fault() || !self.is_abstract() => return at(iterable.site, Err(error)),
            _ => {}
        }
        let Some(item) = self.typical_item(&source)? else { return Ok(()) };
        self.site = iterable.site;
        self.explore_loop(body, |machine| Ok(machine.bind(pattern, item.clone())?))
    }

    pub(super) fn while_loop(&mut self, condition: &Expr, body: &Block) -> Flow<()> {
        if self.is_compiling() {
            return self.compile_while(condition, body);
        }
        for turns in 0usize.. {
            interrupt::check()?;
            let may_unroll = !self.is_abstract() || (self.trace.is_some() && turns < MOST_UNROLLED);
            match self.test(condition)? {
                Condition::Known(false) if self.can_take_a_turn() => return Ok(()),
                Condition::Known(true) if may_unroll && self.can_take_a_turn() => {}
                _ => break,
            }
            if !self.in_turn(turns as u64, |machine| machine.turn(body))? {
                return Ok(());
            }
        }
        self.site = condition.site;
        self.explore_loop(body, |machine| machine.test(condition).map(drop))
    }

    fn can_take_a_turn(&self) -> bool {
        !self.frame.possible_jumps.may_have_left_loop && !self.is_over_budget()
    }

    /// Runs the body once. False if it surely leaves the loop.
    fn turn(&mut self, body: &Block) -> Flow<bool> {
        self.trace.iter_mut().for_each(|trace| trace.has_unrolled = true);
        match self.block(body, false) {
            Ok(_) | Err(Exit::Continue) => Ok(true),
            Err(Exit::Break) => Ok(self.frame.possible_jumps.may_have_left_loop),
            Err(exit) => Err(exit),
        }
    }

    /// Finds the errors in a loop's body, and leaves its variables standing for any number of turns.
    fn explore_loop(&mut self, body: &Block, mut begin_turn: impl FnMut(&mut Machine) -> Flow<()>) -> Flow<()> {
        const MOST_PASSES: usize = 4;
        self.obstruct(Error::not_known_yet("it has a loop whose length depends on the element"));
        let was_hypothetical = std::mem::replace(&mut self.hypothetical, true);
        let mut has_settled = false;
        // A jump can leave the variables in a state that the end of the body never sees.
        let mut state: Vec<_> = body
            .assigned
            .iter()
            .map(|&slot| if body.escapes { Value::Unknown } else { self.frame.slots[slot].clone() })
            .collect();
        let mut outcome = Ok(());
        for pass in 0..MOST_PASSES {
            body.assigned.iter().zip(&state).for_each(|(&slot, value)| self.assign(slot, value.clone()));
            match begin_turn(self).and_then(|()| self.turn(body)) {
                Err(Exit::Return(_)) => self.frame.possible_jumps.may_have_returned = true,
                Err(Exit::Error(error)) => {
                    if !error.is_fault() || (pass == 0 && !self.is_in_doubt()) {
                        outcome = Err(error.into());
                    }
                    break;
                }
                _ => {}
            }
            let after: Vec<_> = body.assigned.iter().map(|&slot| self.frame.slots[slot].clone()).collect();
            let widened: Vec<_> =
                state.iter().zip(&after).map(|(before, after)| self.either(before, after, false)).collect();
            has_settled = state.iter().zip(&widened).all(|(before, now)| is_as_general(before, now));
            state = widened;
            if has_settled || self.is_over_budget() {
                break;
            }
        }
        body.assigned
            .iter()
            .zip(state)
            .for_each(|(&slot, value)| self.assign(slot, if has_settled { value } else { Value::Unknown }));
        self.hypothetical = was_hypothetical;
        outcome
    }

    /// Whether a jump may have skipped the code being explored, so that its errors prove nothing.
    pub(super) fn is_in_doubt(&self) -> bool {
        self.frame.possible_jumps.may_have_left_loop || self.frame.possible_jumps.may_have_returned
    }
}

/// Whether `before` already stood for all that `now` does, which covers it.
pub(super) fn is_as_general(before: &Value, now: &Value) -> bool {
    match (before, now) {
        (Value::Unknown, _) => true,
        (Value::Tensor(a), Value::Tensor(b)) if a.known().is_none() => {
            a.spec() == b.spec() && a.is_untyped() == b.is_untyped() && a.stands_for() == b.stands_for()
        }
        (Value::Dataset(a), Value::Dataset(b)) => a.is(b) || (a.size == Size::Unknown && a.spec() == b.spec()),
        _ => match (before.items(), now.items()) {
            (Some(a), Some(b)) => a.len() == b.len() && a.iter().zip(b.iter()).all(|(a, b)| is_as_general(a, b)),
            _ => before.is(now),
        },
    }
}
