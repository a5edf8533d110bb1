//! Loops in a program. A body is traced again until what it carries from turn to turn has settled.

use super::paths::{Jump, Path};
use crate::error::{Error, Result};
use crate::interp::branch::Condition;
use crate::interp::invoke::Argument;
use crate::interp::iterable::Iterable;
use crate::interp::loops::is_as_general;
use crate::interp::machine::Flow;
use crate::interp::{Machine, Value};
use crate::syntax::ast::{self, BinaryOp, Block, Expr, Pattern};
use crate::tensor::Dense;

/// How often a body is traced, at most, until the kinds of what it carries stop changing.
pub(super) const MOST_PASSES: usize = 8;

/// A loop over a list of up to this many items is written out, so that they may differ in kind.
const MOST_WRITTEN_OUT: usize = 16;

/// One turn: from the value that the last left, that for the next.
type Turn<'a> = &'a mut dyn FnMut(&mut Machine, Value) -> Flow;

/// Likewise, given an item first.
type ItemTurn<'a> = &'a mut dyn FnMut(&mut Machine, Value, Value) -> Flow;

impl Machine {
    pub(in crate::interp) fn compile_while(&mut self, condition: &Expr, body: &Block) -> Flow<()> {
        self.site = condition.site;
        let turn = &mut |machine: &mut Machine, _| {
            let holds = machine.test(condition)?;
            machine.leave_unless(holds, Value::None)?;
            machine.compile_turn(body)
        };
        self.repeat(&body.assigned, Value::None, turn).map(drop)
    }

    pub(in crate::interp) fn compile_for(&mut self, pattern: &Pattern, source: &Iterable, body: &Block) -> Flow<()> {
        let turn = &mut |machine: &mut Machine, item, _| {
            machine.bind(pattern, item)?;
            machine.compile_turn(body)
        };
        self.compile_each(source, &body.assigned, Value::None, turn).map(drop)
    }

    /// The value that `turn` leaves after the last item of `source`. It may assign these `variables`.
    pub(in crate::interp) fn compile_each(
        &mut self,
        source: &Iterable,
        variables: &[ast::Slot],
        first: Value,
        turn: ItemTurn,
    ) -> Flow {
        let zero = Value::from(Dense::scalar(0i64));
        let (start, limit, step, rows) = match source {
            Iterable::Count { start, limit, step } => (start.clone().into(), limit.clone().into(), *step, None),
            Iterable::Value(list @ (Value::List(items) | Value::Tuple(items)))
                if items.len() <= MOST_WRITTEN_OUT || !is_uniform(list) =>
            {
                return self.write_out(items, first, turn);
            }
            Iterable::Value(Value::Dataset(_)) => return Err(Error::not_known_yet("it loops over a dataset").into()),
            Iterable::Value(rows) => (zero, self.loop_length(rows)?, 1, Some(rows)),
        };
        let counted_turn = &mut |machine: &mut Machine, carried: Value| {
            let [count, value] = [0, 1].map(|position| machine.item(&carried, position));
            let [count, value] = [count?, value?];
            let goes_on =
                machine.operator(if step > 0 { BinaryOp::Less } else { BinaryOp::Greater }, &count, &limit)?;
            let goes_on = machine.condition(&goes_on)?;
            machine.leave_unless(goes_on, value.clone())?;
            let item = rows.map_or_else(|| Ok(count.clone()), |rows| machine.row(rows, count.clone()))?;
            let value = turn(machine, item, value)?;
            Ok(Value::tuple([machine.operator(BinaryOp::Add, &count, &Value::Int(step))?, value])?)
        };
        self.repeat(variables, Value::tuple([start, first])?, counted_turn)
    }

    fn operator(&mut self, op: BinaryOp, left: &Value, right: &Value) -> Result<Value> {
        self.binary(op, &Argument::new(left.clone(), self.site), &Argument::new(right.clone(), self.site))
    }

    fn loop_length(&mut self, rows: &Value) -> Result<Value> {
        match rows {
            Value::Record(_) => self.require_rows(rows).and_then(|()| self.row_count(rows)).map(Value::from),
            _ => self.builtin("len", [rows.clone()]),
        }
    }

    fn write_out(&mut self, items: &[Value], first: Value, turn: ItemTurn) -> Flow {
        self.landing(Jump::Break, |machine| {
            items.iter().try_fold(first, |value, item| turn(machine, item.clone(), value))
        })
    }

    fn compile_turn(&mut self, body: &Block) -> Flow {
        self.landing(Jump::Continue, |machine| machine.block(body, false).map(|_| Value::None))
    }

    /// Runs `code`, and goes on from its end and from each `jump` in it.
    fn landing(&mut self, jump: Jump, code: impl FnOnce(&mut Machine) -> Flow) -> Flow {
        let since = self.now();
        let outcome = code(self);
        let mut ends = Vec::from_iter(self.follow(outcome)?);
        ends.extend(self.parked_since(since, jump));
        Ok(self.join(ends, &self.assigned_since(since))?)
    }

    /// Leaves the loop with `value` where `condition` is false.
    fn leave_unless(&mut self, condition: Condition, value: Value) -> Result<()> {
        let term = match condition {
            Condition::Known(true) => return Ok(()),
            Condition::Known(false) => Some(Dense::bool(false).into()),
            Condition::Symbolic(term) => term,
        };
        let [stays, leaves] = self.fork(term.as_ref())?;
        self.resume(leaves);
        self.park(Jump::Break, value);
        self.resume(stays);
        Ok(())
    }

    /// Takes turns until one breaks, and gives the value that it breaks with. `variables` are some that a turn assigns.
    fn repeat(&mut self, variables: &[ast::Slot], first: Value, turn: Turn) -> Flow {
        let since = self.now();
        let entry = self.suspend(first);
        self.recording().loops += 1;
        let closed = self.close_loop(entry, variables.to_vec(), true, turn);
        self.recording().loops -= 1;
        closed?;
        let ends = self.parked_since(since, Jump::Break);
        Ok(self.join(ends, &self.assigned_since(since))?)
    }

    /// Records the turns from `entry` on, and leaves the paths that break parked.
    fn close_loop(
        &mut self,
        entry: Path,
        mut variables: Vec<ast::Slot>,
        is_first_turn: bool,
        turn: Turn,
    ) -> Result<()> {
        let site = self.site;
        let mut models = self.models_of(&entry, &variables)?;
        for _ in 0..MOST_PASSES {
            if self.is_over_budget() {
                break;
            }
            let since = self.now();
            let head = self.new_block();
            let (values, parameters) = self.parameters(&models)?;
            self.resume(entry.clone());
            let value = self.arrive(head, &variables, values);
            let outcome = turn(self, value);
            let back = self.follow(outcome)?;
            self.site = site;
            let others: Vec<_> =
                self.assigned_since(since).into_iter().filter(|slot| !variables.contains(slot)).collect();
            let widened = back.as_ref().map_or(models.clone(), |back| self.widened(&models, &back.carried(&variables)));
            let pairs = || models.iter().zip(&widened);
            if others.is_empty() && pairs().all(|(before, now)| is_as_general(before, now)) {
                let mut paths = [entry].into_iter().chain(back);
                return paths.try_for_each(|path| self.lead(path, &variables, &models, head, &parameters));
            }
            // Nothing leads to the blocks of this pass, so only its jumps need forgetting.
            self.frame.parked.truncate(since.parked);
            // The walker computes the first turn in the dtypes that the variables begin with, so that turn stands
            // apart.
            if is_first_turn && pairs().any(|(before, now)| before.changes_dtype_in(now)) {
                let value = self.resume(entry);
                let outcome = turn(self, value);
                return self.follow(outcome)?.map_or(Ok(()), |second| self.close_loop(second, variables, false, turn));
            }
            models = widened;
            models.extend(self.models_of(&entry, &others)?.drain(1..));
            variables.extend(others);
        }
        Err(Error::not_known_yet("it is too long to trace, or a loop's variables keep changing their kind").at(site))
    }

    fn models_of(&mut self, path: &Path, variables: &[ast::Slot]) -> Result<Vec<Value>> {
        path.carried(variables).iter().map(|value| self.generalised(value)).collect()
    }
}

/// Whether its items are just what the rows of its tensor are.
fn is_uniform(list: &Value) -> bool {
    let Value::List(items) = list else { return false };
    let is_like_first = |item: &Value| match (item, &items[0]) {
        (Value::Tensor(own), Value::Tensor(first)) => {
            own.spec() == first.spec() && own.is_untyped() == first.is_untyped()
        }
        (Value::Int(_), Value::Int(_)) | (Value::Float(_), Value::Float(_)) | (Value::Str(_), Value::Str(_)) => true,
        _ => false,
    };
    items.iter().all(is_like_first)
}
