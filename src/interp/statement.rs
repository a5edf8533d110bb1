//! Executes statements and binds patterns.

use super::expression::{at, check_list_length};
use super::invoke::Argument;
use super::machine::{Exit, Flow};
use super::operators::ambiguous_sum;
use super::{Items, Lint, Machine, Term, Value};
use crate::error::{Error, Result, fault};
use crate::syntax::ast::{
    BinaryOp, Block, Expr, ExprKind, LinkKind, ListItem, Pattern, Place, Slot, Statement, StatementKind,
};
use crate::wording::plural;

impl Machine {
    /// The value of the last statement, which matters only if it `is_used`.
    pub(super) fn block(&mut self, block: &Block, is_used: bool) -> Flow {
        let Some((last, earlier)) = block.statements.split_last() else { return Ok(Value::None) };
        for statement in earlier {
            self.execute(statement, false)?;
        }
        self.execute(last, is_used)
    }

    pub(super) fn execute(&mut self, statement: &Statement, is_used: bool) -> Flow {
        match &statement.kind {
            StatementKind::Expr(Expr { kind: ExprKind::If { arms, otherwise }, .. }) if !is_used => {
                self.conditional(arms, otherwise.as_deref(), false)?;
            }
            StatementKind::Expr(expr) if is_used => return self.evaluate(expr),
            StatementKind::Expr(expr) => self.evaluate_and_drop(expr)?,
            StatementKind::Let { pattern, value, .. } => {
                let value = self.evaluate(value)?;
                self.bind(pattern, value)?;
            }
            StatementKind::Assign { target, op, value } => {
                let slot = target.slot();
                if op.is_none() && self.append_in_place(slot, value)? {
                    return Ok(Value::None);
                }
                if let Some(added) = added_to(slot, value).filter(|_| op.is_none()) {
                    at(statement.site, refuse_adding_lists(&self.frame.slots[slot], self.list_in(added)))?;
                }
                let mut new = self.evaluate(value)?;
                if *op == Some(BinaryOp::Add) {
                    at(statement.site, refuse_adding_lists(&self.frame.slots[slot], new.is_list()))?;
                }
                if let Some(op) = op {
                    let old = Argument::new(self.frame.slots[slot].clone(), target.name.site);
                    self.site = statement.site;
                    let result = at(statement.site, self.binary(*op, &old, &Argument::new(new, value.site)));
                    new = self.tolerate(result)?;
                }
                self.assign(slot, new);
            }
            StatementKind::AssignEach { targets, value } => {
                let whole = self.evaluate(value)?;
                let items = at(value.site, self.unpacked(&whole, targets.len()))?;
                targets.iter().zip(items.iter()).for_each(|(target, item)| self.assign(target.slot(), item.clone()));
            }
            StatementKind::Function { binder, function } => {
                let closure = at(binder.name.site, self.closure(function))?;
                self.declare(binder.slot, closure);
            }
            StatementKind::For { pattern, iterable, body } => {
                self.in_loop(|machine| machine.for_loop(pattern, iterable, body))?
            }
            StatementKind::While { condition, body } => self.in_loop(|machine| machine.while_loop(condition, body))?,
            StatementKind::Break => return Err(Exit::Break),
            StatementKind::Continue => return Err(Exit::Continue),
            StatementKind::Return(None) => return Err(Exit::Return(Value::None)),
            StatementKind::Return(Some(value)) => return Err(Exit::Return(self.evaluate(value)?)),
            // A generator that is really running takes its `yield`s itself. Here one is only being explored.
            StatementKind::Yield(expr) if self.is_compiling() => {
                let value = self.evaluate(expr)?;
                at(expr.site, self.compile_yield(&value))?;
            }
            StatementKind::Yield(expr) => self.evaluate(expr).and_then(|value| self.note_yield(value, expr.site))?,
            StatementKind::Param { .. } | StatementKind::Import { .. } => unreachable!("the interpreter runs these"),
        }
        Ok(Value::None)
    }

    /// Runs `xs = [..xs, a, b]` without copying the list in `slot`. False if `value` is anything else.
    fn append_in_place(&mut self, slot: Slot, value: &Expr) -> Flow<bool> {
        let (ExprKind::List(parts), Value::List(old), false) =
            (&value.kind, &self.frame.slots[slot], self.is_abstract())
        else {
            return Ok(false);
        };
        let [ListItem::Spread(Expr { kind: ExprKind::Name(name), .. }), rest @ ..] = &parts[..] else {
            return Ok(false);
        };
        let singles = rest.iter().map(|part| if let ListItem::One(expr) = part { Some(expr) } else { None });
        let singles = singles.collect::<Option<Vec<_>>>();
        let Some(singles) = singles.filter(|_| matches!(name.places[..], [Place::Local(own)] if own == slot)) else {
            return Ok(false);
        };
        let mut items = old.clone();
        let added = singles.into_iter().map(|expr| self.evaluate(expr)).collect::<Flow<Vec<_>>>()?;
        at(value.site, check_list_length(items.len() + added.len()))?;
        self.frame.slots[slot] = Value::None;
        let outcome = items.append(added);
        self.frame.slots[slot] = Value::List(items);
        at(value.site, outcome.map(|()| true))
    }

    fn evaluate_and_drop(&mut self, expr: &Expr) -> Flow<()> {
        let (deeds, value) = (self.deeds, self.evaluate(expr)?);
        if deeds == self.deeds && !matches!(value, Value::None | Value::Unknown) {
            self.note(|findings| {
                let warning = match value {
                    Value::Dataset(_) => fault!("this dataset is dropped, and a stage never changes its input"; "keep it, as in `let ds = ds |> ...`"),
                    _ => fault!("this value is computed and dropped"; "name it with `let`, `print` it, or remove it"),
                };
                findings.lints.push((Lint::DroppedValue, warning.at(expr.site)));
            });
        }
        Ok(())
    }

    pub(super) fn declare(&mut self, slot: Slot, value: Value) {
        self.frame.slots[slot] = value;
        self.frame.journal.iter_mut().for_each(|journal| journal.push((slot, None)));
    }

    pub(super) fn assign(&mut self, slot: Slot, value: Value) {
        let old = std::mem::replace(&mut self.frame.slots[slot], value);
        if let Some(journal) = &mut self.frame.journal {
            journal.push((slot, Some(old)));
        }
    }

    /// Whether `expr` is a list, as far as shows without running it.
    fn list_in(&self, expr: &Expr) -> bool {
        match &expr.kind {
            ExprKind::Name(name) => name.places.first().is_some_and(|&place| self.read(place).is_list()),
            kind => matches!(kind, ExprKind::List(_)),
        }
    }

    /// The `count` items of a tuple or a list, or the rows of a tensor.
    fn unpacked(&mut self, value: &Value, count: usize) -> Result<Items> {
        let fix = match value {
            Value::Tuple(items) | Value::List(items) if items.len() == count => return Ok(items.clone()),
            Value::Unknown => return Items::new(vec![Value::Unknown; count]),
            Value::Tensor(term) if has_rows(term, count)? => {
                return Items::new(
                    (0..count as i64).map(|row| self.row(value, Value::Int(row))).collect::<Result<_>>()?,
                );
            }
            Value::Tensor(_) => "give the pattern one name for each position of the first axis",
            Value::Dataset(_) => "`collect` it first, or unpack each element in `map`",
            Value::Record(_) => "unpack a record with braces, as in `let {a, b} = r`",
            _ => "give the pattern one name for each item",
        };
        Err(fault!("cannot unpack {} into {}", value.describe(), plural(count, "name"); "{fix}"))
    }

    pub(super) fn bind(&mut self, pattern: &Pattern, value: Value) -> Result<()> {
        match (pattern, &value) {
            (Pattern::Name(binder), _) => {
                self.observe(binder.name.site, &value);
                self.declare(binder.slot, value);
            }
            (Pattern::Record(binders, _), Value::Unknown) => {
                binders.iter().for_each(|binder| self.declare(binder.slot, Value::Unknown))
            }
            (Pattern::Tuple(patterns, site), _) => {
                let items = self.unpacked(&value, patterns.len()).map_err(|error| error.at(*site))?;
                patterns.iter().zip(items.iter()).try_for_each(|(pattern, item)| self.bind(pattern, item.clone()))?;
            }
            (Pattern::Record(binders, _), Value::Record(record)) => {
                for binder in binders {
                    let field = record.field(&binder.name.text).map_err(|error| error.at(binder.name.site))?;
                    self.observe(binder.name.site, field);
                    self.declare(binder.slot, field.clone());
                }
            }
            (Pattern::Record(_, site), _) => return Err(value.mismatch("a record").at(*site)),
        }
        Ok(())
    }
}

/// The `b` of `a + b`, if `a` is the variable in `slot`.
fn added_to(slot: Slot, sum: &Expr) -> Option<&Expr> {
    let ExprKind::Chain(head, links) = &sum.kind else { return None };
    let (ExprKind::Name(name), LinkKind::Binary(BinaryOp::Add, added)) = (&head.kind, &links[0].kind) else {
        return None;
    };
    (name.places[..] == [Place::Local(slot)]).then_some(added)
}

/// A list that gains a list would be added to elementwise, where Python's is extended. Ids and words from the data are
/// lists to Python too.
fn refuse_adding_lists(variable: &Value, adds_list: bool) -> Result<()> {
    let is_sequence =
        matches!(variable, Value::Tensor(term) if term.spec().shape.rank() == Some(1) && !term.dtype().is_float());
    if (variable.is_list() || is_sequence) && adds_list { Err(ambiguous_sum()) } else { Ok(()) }
}

fn has_rows(term: &Term, count: usize) -> Result<bool> {
    match term.spec().shape.dims()?.first() {
        Some(None) => Err(Error::not_known_yet("the length of what is unpacked varies")),
        rows => Ok(rows == Some(&Some(count))),
    }
}
