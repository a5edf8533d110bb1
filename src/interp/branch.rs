//! `if`, `and` and `or`. On a symbolic condition both sides are explored, and what they give is merged.

use std::collections::BTreeSet;
use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::expression::at;
use super::invoke::Argument;
use super::machine::{Exit, Flow};
use super::promotion::Merged;
use super::{Machine, Term, Value};
use crate::error::{Error, Result, Site, bail, fault};
use crate::limits::{MAX_DEPTH, with_stack};
use crate::plan::Item;
use crate::plan::graph::{self, Action};
use crate::syntax::ast::{BinaryOp, Block, Expr, Slot};
use crate::tensor::{DType, Kind, TensorSpec, Tree};

pub(super) enum Condition {
    Known(bool),
    /// None if not even its spec is known.
    Symbolic(Option<Term>),
}

/// What exploring one side gave.
struct Side {
    outcome: Flow,
    assigned: FxHashMap<Slot, Value>,
    actions: Vec<(Action, Site)>,
}

/// How the values of two sides become one.
#[derive(Default)]
struct Merges {
    /// A tensor from each side, and the slot and dtype that they merge into.
    tensors: Vec<([Term; 2], (graph::Slot, DType))>,
    /// The steps of each side.
    actions: [Vec<(Action, Site)>; 2],
    /// Whether lists that differ in length become tensors. Where they may yet be used as lists, they are unknown.
    stacks_lists: bool,
}

fn assigned_slots(sides: &[Side; 2]) -> BTreeSet<Slot> {
    sides.iter().flat_map(|side| side.assigned.keys().copied()).collect()
}

impl Machine {
    pub(super) fn condition(&mut self, value: &Value) -> Result<Condition> {
        let term = match value {
            Value::Bool(flag) => return Ok(Condition::Known(*flag)),
            Value::Unknown => return Ok(Condition::Symbolic(None)),
            Value::Tensor(term) => term,
            _ => bail!("a condition must be a scalar bool, found {}", value.describe(); "compare it, as in `x != 0`"),
        };
        let fix = match term.spec() {
            spec if spec.dtype != DType::Bool => "compare it, as in `x != 0`",
            spec if spec.kind != Kind::Dense || spec.shape.rank().unwrap_or(0) > 0 => {
                "reduce it with `reduce_any` or `reduce_all`, or work elementwise with `where`, `&`, `|` and `~`"
            }
            _ => {
                return Ok(match term.known() {
                    Some(tensor) => {
                        Condition::Known(tensor.flat_values().bytes()[0] != 0 && !tensor.has_missing_values())
                    }
                    None => Condition::Symbolic(Some(term.clone())),
                });
            }
        };
        bail!("a condition must be a scalar bool, found {}", value.describe(); "{fix}")
    }

    pub(super) fn test(&mut self, condition: &Expr) -> Flow<Condition> {
        let value = self.evaluate(condition)?;
        at(condition.site, self.condition(&value))
    }

    pub(super) fn conditional(
        &mut self,
        arms: &[(Expr, Arc<Block>)],
        otherwise: Option<&Block>,
        is_used: bool,
    ) -> Flow {
        let Some(site) = arms.first().map(|(condition, _)| condition.site) else {
            return otherwise.map_or(Ok(Value::None), |block| self.block(block, is_used));
        };
        let mut taken = otherwise;
        for (position, (condition, block)) in arms.iter().enumerate() {
            match self.test(condition)? {
                Condition::Known(true) => {
                    taken = Some(block);
                    break;
                }
                Condition::Known(false) => {}
                Condition::Symbolic(term) => {
                    let later = &arms[position + 1..];
                    if later.len() > MAX_DEPTH {
                        self.obstruct(Error::not_known_yet("it has very many `else if`s"));
                    }
                    if self.is_compiling() {
                        self.site = condition.site;
                        return self.compile_if(term.as_ref(), |machine, holds| {
                            let value = match holds {
                                true => machine.block(block, is_used)?,
                                false => with_stack(|| machine.conditional(later, otherwise, is_used))?,
                            };
                            Ok(if is_used { value } else { Value::None })
                        });
                    }
                    let sides = [
                        self.explore(term.as_ref(), |machine| machine.block(block, is_used))?,
                        self.explore(term.as_ref(), |machine| {
                            with_stack(|| machine.conditional(later, otherwise, is_used))
                        })?,
                    ];
                    let slots = assigned_slots(&sides);
                    self.site = condition.site;
                    let value = self.merge_sides(term.as_ref(), sides, is_used)?;
                    let variables = slots.into_iter().map(|slot| (slot, self.frame.slots[slot].clone())).collect();
                    // A condition that is merely unknown here may be the same for all elements.
                    let is_of_element = term.is_some_and(|term| term.node().is_some());
                    self.remember(site, is_of_element.then(|| Merged { value: value.clone(), variables }));
                    return Ok(value);
                }
            }
        }
        self.remember(site, None);
        let value = taken.map_or(Ok(Value::None), |block| self.block(block, is_used))?;
        Ok(self.promote_as_traced(site, value)?)
    }

    /// An `if` on behalf of the builtin being run. `side` gives its value for true or for false.
    pub fn choose(
        &mut self,
        condition: &Value,
        mut side: impl FnMut(&mut Machine, bool) -> Result<Value>,
    ) -> Result<Value> {
        let site = self.site;
        let outcome = match self.condition(condition)? {
            Condition::Known(holds) => return side(self, holds).and_then(|value| self.promote_as_traced(site, value)),
            Condition::Symbolic(term) if self.is_compiling() => {
                self.compile_if(term.as_ref(), |machine, holds| Ok(side(machine, holds)?))
            }
            // A run takes one side, with no trace to promote it by.
            Condition::Symbolic(_) if self.trace.is_none() => return Ok(Value::Unknown),
            Condition::Symbolic(term) => {
                let [yes, no] =
                    [true, false].map(|holds| self.explore(term.as_ref(), |machine| Ok(side(machine, holds)?)));
                self.site = site;
                self.merge_sides(term.as_ref(), [yes?, no?], true)
            }
        };
        let value = outcome.map_err(Exit::into_error)?;
        self.remember(site, Some(Merged { value: value.clone(), variables: vec![] }));
        Ok(value)
    }

    /// `left or right` if `decisive` is true, else `left and right`.
    pub(super) fn short_circuit(&mut self, left: &Argument, right: &Expr, decisive: bool) -> Flow {
        // A missing `left` is not true, but it isn't false either, which would show under a `not`.
        let may_be_missing = matches!(&left.value, Value::Tensor(term) if term.traits().is_optional());
        let decided = if may_be_missing && !decisive { left.value.clone() } else { Value::Bool(decisive) };
        let second = |machine: &mut Machine| {
            let mut value = machine.evaluate(right)?;
            if may_be_missing && decisive {
                at(right.site, machine.condition(&value))?;
                value = machine.binary(BinaryOp::BitOr, left, &Argument::new(value, right.site))?;
            }
            Ok(match at(right.site, machine.condition(&value))? {
                Condition::Known(_) if matches!(&value, Value::Tensor(term) if term.traits().is_optional()) => value,
                Condition::Known(flag) => Value::Bool(flag),
                Condition::Symbolic(term) => {
                    term.unwrap_or_else(|| Term::opaque(TensorSpec::scalar(DType::Bool))).into()
                }
            })
        };
        match at(left.site, self.condition(&left.value))? {
            Condition::Known(flag) if flag == decisive => Ok(decided),
            Condition::Known(_) => second(self),
            Condition::Symbolic(term) if self.is_compiling() => {
                self.compile_if(
                    term.as_ref(),
                    |machine, holds| {
                        if holds == decisive { Ok(decided.clone()) } else { second(machine) }
                    },
                )
            }
            Condition::Symbolic(term) => {
                let mut sides = [self.explore(term.as_ref(), second)?, self.explore(None, |_| Ok(decided))?];
                if decisive {
                    sides.reverse();
                }
                self.site = left.site;
                self.merge_sides(term.as_ref(), sides, true)
            }
        }
    }

    /// Runs `side` and undoes its assignments. An error there counts only if elements decide the `condition`:
    /// otherwise the side may be one that no run takes, and it is treated as one that doesn't come back.
    fn explore(&mut self, condition: Option<&Term>, side: impl FnOnce(&mut Machine) -> Flow) -> Result<Side> {
        let outer_actions = self.trace.as_mut().map(|trace| std::mem::take(&mut trace.actions));
        let outer_journal = self.frame.journal.replace(vec![]);
        let was_hypothetical = std::mem::replace(&mut self.hypothetical, true);
        let outcome = side(self);
        self.hypothetical = was_hypothetical;
        let actions =
            self.trace.as_mut().zip(outer_actions).map(|(trace, outer)| std::mem::replace(&mut trace.actions, outer));
        let mut assigned = FxHashMap::default();
        for (slot, old) in std::mem::replace(&mut self.frame.journal, outer_journal).into_iter().flatten().rev() {
            match old {
                Some(old) => _ = assigned.entry(slot).or_insert(std::mem::replace(&mut self.frame.slots[slot], old)),
                None => _ = assigned.remove(&slot),
            }
        }
        let outcome = match outcome {
            Err(Exit::Error(error)) if !error.is_fault() || condition.is_some_and(|term| term.node().is_some()) => {
                return Err(error);
            }
            other => other,
        };
        Ok(Side { outcome, assigned, actions: actions.unwrap_or_default() })
    }

    fn merge_sides(&mut self, condition: Option<&Term>, mut sides: [Side; 2], is_used: bool) -> Flow {
        let mut merges =
            Merges { actions: sides.each_mut().map(|side| std::mem::take(&mut side.actions)), ..Merges::default() };
        let [first, second] = &sides;
        for slot in assigned_slots(&sides) {
            let [a, b] =
                [first, second].map(|side| side.assigned.get(&slot).unwrap_or(&self.frame.slots[slot]).clone());
            let merged = self.merge_or_forget(&a, &b, &mut merges);
            self.assign(slot, merged);
        }
        let is_traced = condition.is_some_and(|term| term.node().is_some());
        merges.stacks_lists = is_traced;
        let value = match (&first.outcome, &second.outcome) {
            (Ok(_), Ok(_)) if !is_used => Value::None,
            (Ok(a), Ok(b)) if !is_traced || matches!(a, Value::None) || matches!(b, Value::None) => {
                self.merge_or_forget(a, b, &mut merges)
            }
            (Ok(a), Ok(b)) => {
                self.merge(a, b, &mut merges).map_err(|error| error.within("the branches of this `if` disagree"))?
            }
            _ => return self.after_jump(sides),
        };
        let inputs = |machine: &mut Machine, side: usize| {
            merges.tensors.iter().map(|(terms, _)| machine.graph_input(&terms[side])).collect::<Option<Vec<_>>>()
        };
        match (condition.and_then(|term| self.graph_input(term)), inputs(self, 0), inputs(self, 1)) {
            (Some(condition), Some(a), Some(b))
                if self.trace.as_ref().is_some_and(|trace| trace.obstacle.is_none()) =>
            {
                let [first, second] = merges.actions;
                let sides = Box::new([graph::Block::new(first, a), graph::Block::new(second, b)]);
                self.push(Action::Branch {
                    condition,
                    sides,
                    outputs: merges.tensors.iter().map(|&(_, output)| output).collect(),
                });
            }
            _ => self.obstruct(Error::not_known_yet("a condition isn't known while tracing")),
        }
        Ok(value)
    }

    /// Carries on when at least one side doesn't come back.
    fn after_jump(&mut self, sides: [Side; 2]) -> Flow {
        self.obstruct(Error::not_known_yet(
            "it leaves a loop or a function on a condition that depends on the element",
        ));
        let mut result = None;
        for side in sides {
            match side.outcome {
                Ok(value) => result = Some(Ok(value)),
                Err(Exit::Error(_)) => {}
                Err(Exit::Return(_)) => {
                    self.frame.possible_jumps.may_have_returned = true;
                    result.get_or_insert(Err(Exit::Return(Value::Unknown)));
                }
                Err(_) => {
                    self.frame.possible_jumps.may_have_left_loop = true;
                    result = result.filter(Result::is_ok).or(Some(Err(Exit::Continue)));
                }
            }
        }
        result.unwrap_or(Ok(Value::Unknown))
    }

    /// A value that stands for either of two; unknown if they have too little in common.
    pub(super) fn either(&mut self, a: &Value, b: &Value, stacks_lists: bool) -> Value {
        let trace = self.trace.take();
        let merged = self.merge_or_forget(a, b, &mut Merges { stacks_lists, ..Merges::default() });
        self.trace = trace;
        merged
    }

    fn merge_or_forget(&mut self, a: &Value, b: &Value, merges: &mut Merges) -> Value {
        self.merge(a, b, merges).unwrap_or_else(|_| self.forget())
    }

    fn forget(&mut self) -> Value {
        self.obstruct(Error::not_known_yet("the branches of an `if` give different kinds of value"));
        Value::Unknown
    }

    fn merge(&mut self, a: &Value, b: &Value, merges: &mut Merges) -> Result<Value> {
        let disagree =
            || fault!("one gives {}, the other {}", a.describe(), b.describe(); "give both the same structure");
        let others: Vec<&Value> = match (a, b) {
            _ if a.is(b) => return Ok(a.clone()),
            (Value::Dataset(a), Value::Dataset(b)) => {
                self.forget();
                let [a, b] = [a, b].map(|dataset| Tree::Leaf(Item::Dataset(dataset.clone()).spec()));
                return Value::opaque(&a.join(&b)?);
            }
            (Value::Record(a), Value::Record(b)) if a.names.len() == b.names.len() => {
                a.names.iter().map(|name| b.get(name)).collect::<Option<_>>().ok_or_else(disagree)?
            }
            (Value::Tuple(a), Value::Tuple(b)) | (Value::List(a), Value::List(b)) if a.len() == b.len() => {
                b.iter().collect()
            }
            (Value::None, other) | (other, Value::None)
                if merges.stacks_lists && other.is_data() && !matches!(other, Value::Tuple(_) | Value::Record(_)) =>
            {
                return self.merge_tensors(a, b, merges);
            }
            _ if !a.is_data() || !b.is_data() => return Ok(self.forget()),
            (Value::Tuple(_) | Value::Record(_), _) | (_, Value::Tuple(_) | Value::Record(_)) => return Err(disagree()),
            _ => return self.merge_tensors(a, b, merges),
        };
        let own = a.items().into_iter().flat_map(|items| items.iter());
        let before = merges.tensors.len();
        match own.zip(others).map(|(a, b)| self.merge(a, b, merges)).collect::<Result<Vec<_>>>() {
            Ok(items) => a.with_items(items),
            Err(error) => {
                merges.tensors.truncate(before);
                Err(error)
            }
        }
    }

    fn merge_tensors(&mut self, a: &Value, b: &Value, merges: &mut Merges) -> Result<Value> {
        if !merges.stacks_lists && [a, b].iter().any(|value| matches!(value, Value::List(_))) {
            return Ok(self.forget());
        }
        // A list is stacked on its own side, where its items are computed.
        let mut on_side = |value: &Value, actions: &mut Vec<(Action, Site)>| {
            self.trace.iter_mut().for_each(|trace| std::mem::swap(&mut trace.actions, actions));
            let term = self.term_or_none(value);
            self.trace.iter_mut().for_each(|trace| std::mem::swap(&mut trace.actions, actions));
            term
        };
        let (Ok(first), Ok(second)) = (on_side(a, &mut merges.actions[0]), on_side(b, &mut merges.actions[1])) else {
            return Ok(self.forget());
        };
        let mut terms = [first, second];
        if let Some(side) = [a, b].iter().position(|value| matches!(value, Value::None)) {
            let other = &terms[1 - side];
            let Some(none) = other.spec().none().ok().filter(|_| other.spec().kind != Kind::Sparse) else {
                return Ok(self.forget());
            };
            terms[side] = Term::from(none).with_untyped(other.is_untyped());
        }
        let (dtype, untyped) = Term::common_dtype(&terms)?;
        let mut spec = terms[0].spec().converted(dtype).join(&terms[1].spec().converted(dtype))?;
        // The condition may be a test for missing values.
        if terms.iter().all(|term| term.known().is_none_or(|tensor| !tensor.has_missing_values())) {
            spec.traits = spec.traits.chosen();
        }
        for term in terms.iter_mut().filter(|term| term.known().is_some()) {
            *term = self.promote(term, dtype)?;
        }
        let (slot, merged) = self.new_slot(spec);
        merges.tensors.push((terms, (slot, dtype)));
        Ok(merged.with_untyped(untyped).into())
    }
}
