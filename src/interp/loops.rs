//! `for` and `while`. A loop that can't be run or unrolled has its body explored until its variables settle.

use super::branch::Condition;
use super::expression::at;
use super::machine::{Exit, Flow};
use super::{Items, Machine, Term, Value};
use crate::engine::{Elements, UNBOUNDED};
use crate::error::{Error, Result, Site, ensure};
use crate::interrupt;
use crate::plan::{ElementSpec, Size};
use crate::syntax::ast::{Block, Expr, Pattern};
use crate::tensor::{DType, SparseRows, Tensor, TensorSpec, Traits};

/// A trace unrolls loops of up to this many turns.
const MOST_UNROLLED: usize = 1024;

/// What a `for` is walking.
pub(super) enum Walk {
    Items(Items, usize),
    Rows { tensor: Tensor, untyped: bool, traits: Traits, next: usize },
    Elements(Box<Elements>, ElementSpec),
}

impl Walk {
    pub fn next(&mut self) -> Result<Option<Value>> {
        interrupt::check()?;
        match self {
            Walk::Items(items, next) => {
                *next += 1;
                Ok(items.get(*next - 1).cloned())
            }
            Walk::Rows { tensor, next, .. } if *next == tensor.rows() => Ok(None),
            Walk::Rows { tensor, untyped, traits, next } => {
                let row: Tensor = match tensor {
                    Tensor::Dense(dense) => dense.row(*next).into(),
                    Tensor::Ragged(ragged) => ragged.row(*next),
                    Tensor::Sparse(sparse) => SparseRows::slices(sparse, *next..*next + 1).row(0).into(),
                };
                *next += 1;
                Ok(Some(Term::from(row).with_untyped(*untyped).with_traits(*traits).into()))
            }
            Walk::Elements(elements, spec) => {
                elements.next().map(|element| Value::from_element_of(&element?, spec)).transpose()
            }
        }
    }
}

impl Machine {
    /// Starts the `for` whose iterable is at `site`.
    pub(super) fn walk(&mut self, iterable: &Value, site: Site) -> Result<Walk> {
        match iterable {
            Value::List(items) | Value::Tuple(items) => Ok(Walk::Items(items.clone(), 0)),
            Value::Tensor(term) => {
                let spec = term.spec();
                ensure!(spec.shape.rank() != Some(0), "cannot loop over the scalar {spec}"; "to count, write `for i in range(n)`");
                let tensor = term.require_known()?.ordered();
                Ok(Walk::Rows { tensor, untyped: term.is_untyped(), traits: spec.row().traits, next: 0 })
            }
            Value::Dataset(dataset) if self.is_abstract() => {
                self.note(|findings| findings.consumed.push(dataset.clone()));
                Err(Error::not_known_yet("it loops over a dataset"))
            }
            Value::Dataset(dataset) => {
                let started = self.loop_epochs.entry(site).or_default();
                let epoch = std::mem::replace(started, *started + 1);
                Ok(Walk::Elements(Box::new(self.open_at(dataset, epoch)?.elements(UNBOUNDED)), dataset.spec().clone()))
            }
            Value::Int(count) => {
                Err(iterable.mismatch("something to loop over").with_help(format!("write `range({count})`")))
            }
            Value::Record(_) if iterable.has_rows()? => {
                let count = self.row_count(iterable)?.require_known()?.flat_values().ints()[0];
                if self.is_abstract() && count > MOST_UNROLLED as i64 {
                    return Err(Error::not_known_yet("it loops over many rows"));
                }
                Ok(Walk::Items(
                    Items::new((0..count).map(|row| self.row(iterable, Value::Int(row))).collect::<Result<_>>()?)?,
                    0,
                ))
            }
            Value::Record(_) => {
                Err(iterable.mismatch("something to loop over").with_help("loop over its `keys` or `values`"))
            }
            _ => Err(iterable.mismatch("a dataset, a list or a tensor to loop over")),
        }
    }

    /// Keeps the possible jumps in a loop apart from those of the loop around it.
    pub(super) fn in_loop(&mut self, run: impl FnOnce(&mut Machine) -> Flow<()>) -> Flow<()> {
        let outer = std::mem::take(&mut self.frame.possible_jumps.may_have_left_loop);
        let outcome = run(self);
        self.frame.possible_jumps.may_have_left_loop = outer;
        outcome
    }

    pub(super) fn for_loop(&mut self, pattern: &Pattern, iterable: &Expr, body: &Block) -> Flow<()> {
        let source = self.evaluate(iterable)?;
        let is_short = |walk: &Walk| !matches!(walk, Walk::Rows { tensor, .. } if tensor.rows() > MOST_UNROLLED);
        match self.walk(&source, iterable.site) {
            Ok(mut walk) if !self.is_abstract() || (self.trace.is_some() && is_short(&walk)) => {
                // A loop over a list is short for writing its body out, so seeded calls pair across its turns.
                let step = u64::from(!matches!(walk, Walk::Items(..)));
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
        match self.block(body, false) {
            Ok(_) | Err(Exit::Continue) => Ok(true),
            Err(Exit::Break) => Ok(self.frame.possible_jumps.may_have_left_loop),
            Err(exit) => Err(exit),
        }
    }

    /// A value that stands for any item of `source`; none if there surely is no item.
    fn typical_item(&mut self, source: &Value) -> Result<Option<Value>> {
        Ok(match source {
            Value::List(items) | Value::Tuple(items) => items.iter().cloned().reduce(|a, b| self.either(&a, &b, false)),
            Value::Tensor(term) if term.spec().shape.dims().is_ok_and(|dims| dims[0] == Some(0)) => None,
            Value::Tensor(term) => Some(Term::opaque(term.spec().row()).with_untyped(term.is_untyped()).into()),
            Value::Record(_) if source.has_rows().unwrap_or(false) => {
                Some(self.row(source, Term::opaque(TensorSpec::scalar(DType::Int64)).into()).unwrap_or(Value::Unknown))
            }
            Value::Dataset(dataset) if dataset.size == Size::Exactly(0) => None,
            Value::Dataset(dataset) => Some(Value::opaque(dataset.spec())?),
            _ => Some(Value::Unknown),
        })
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
            a.spec() == b.spec() && a.is_untyped() == b.is_untyped()
        }
        (Value::Dataset(a), Value::Dataset(b)) => a.is(b) || (a.size == Size::Unknown && a.spec() == b.spec()),
        _ => match (before.items(), now.items()) {
            (Some(a), Some(b)) => a.len() == b.len() && a.iter().zip(b.iter()).all(|(a, b)| is_as_general(a, b)),
            _ => before.is(now),
        },
    }
}
