//! The paths through a function: forking them on a condition, setting them aside at a jump, and joining them.

use std::collections::BTreeMap;

use super::GeneratorCall;
use crate::error::{Error, Result, fault};
use crate::interp::machine::{Exit, Flow};
use crate::interp::{Machine, Term, Value};
use crate::plan::ElementSpec;
use crate::plan::graph::Slot;
use crate::plan::program::{BasicBlock, End, Listing};
use crate::syntax::ast;
use crate::tensor::ops::compare::Compare;

/// What a trace has besides its actions, if it is for a program. Those belong to the current block.
#[derive(Default)]
pub(in crate::interp) struct Recording {
    pub listing: Listing,
    pub current: usize,
    /// How many loops are under way. A generator counts as one.
    pub loops: usize,
    /// Whether an integer has become a float where paths meet. The walker may still have the integer.
    pub promotes_integers: bool,
    /// Why a variable first became unknown, which matters only if it is then used.
    pub lost: Option<Error>,
    /// The spec that yielded values must have. If it is unknown, the first sets it.
    pub yielded: Option<ElementSpec>,
    /// The generator that it has called. It may call only one.
    pub generator: Option<GeneratorCall>,
}

/// A place that a run may come to, with what it has there. Its block has no end yet.
#[derive(Clone)]
pub(super) struct Path {
    block: usize,
    variables: Vec<Value>,
    value: Value,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Jump {
    Break,
    Continue,
    Return,
}

/// A path that waits for the end of its loop, turn or function.
pub(in crate::interp) struct Parked(Jump, Path);

/// How far the running function has come, so that what happens later can be told apart.
#[derive(Clone, Copy)]
pub(super) struct Since {
    writes: usize,
    pub parked: usize,
}

impl Path {
    /// Its value, and then each of these variables.
    pub fn carried(&self, variables: &[ast::Slot]) -> Vec<Value> {
        [&self.value].into_iter().chain(variables.iter().map(|&slot| &self.variables[slot])).cloned().collect()
    }
}

impl Machine {
    pub fn is_compiling(&self) -> bool {
        self.trace.as_ref().is_some_and(|trace| trace.recording.is_some())
    }

    pub(in crate::interp) fn recording(&mut self) -> &mut Recording {
        self.trace.as_mut().and_then(|trace| trace.recording.as_deref_mut()).expect("the machine is compiling")
    }

    pub(super) fn new_block(&mut self) -> usize {
        let blocks = &mut self.recording().listing.blocks;
        blocks.push(BasicBlock::default());
        blocks.len() - 1
    }

    /// Gives the current block its actions, and moves on to one that nothing leads to.
    fn leave_block(&mut self) -> usize {
        let actions = self.trace.iter_mut().flat_map(|trace| trace.actions.drain(..)).map(|(action, _)| action);
        let actions: Vec<_> = actions.collect();
        let nowhere = self.new_block();
        let recording = self.recording();
        recording.listing.blocks[recording.current].actions.extend(actions);
        std::mem::replace(&mut recording.current, nowhere)
    }

    pub(super) fn end_block(&mut self, end: End) {
        let block = self.leave_block();
        self.recording().listing.blocks[block].end = end;
    }

    /// Ends the current block with what `end` makes of a new one, and goes on there.
    pub(super) fn go_on_after(&mut self, end: impl FnOnce(usize) -> End) {
        let next = self.new_block();
        self.end_block(end(next));
        self.recording().current = next;
    }

    pub(super) fn suspend(&mut self, value: Value) -> Path {
        Path { block: self.leave_block(), variables: self.frame.slots.clone(), value }
    }

    pub(super) fn resume(&mut self, path: Path) -> Value {
        self.recording().current = path.block;
        self.frame.slots = path.variables;
        path.value
    }

    pub(super) fn park(&mut self, jump: Jump, value: Value) {
        let path = self.suspend(value);
        self.frame.parked.push(Parked(jump, path));
    }

    pub(super) fn now(&mut self) -> Since {
        Since { writes: self.frame.journal.get_or_insert_default().len(), parked: self.frame.parked.len() }
    }

    /// Takes the paths that have left by `jump`.
    pub(super) fn parked_since(&mut self, since: Since, jump: Jump) -> Vec<Path> {
        self.frame
            .parked
            .extract_if(since.parked.., |Parked(own, _)| *own == jump)
            .map(|Parked(_, path)| path)
            .collect()
    }

    /// The variables that any path has assigned, but not declared.
    pub(super) fn assigned_since(&self, since: Since) -> Vec<ast::Slot> {
        let mut is_older = BTreeMap::new();
        for (slot, old) in self.frame.journal.iter().flat_map(|journal| &journal[since.writes..]) {
            is_older.entry(*slot).or_insert(old.is_some());
        }
        is_older.into_iter().filter_map(|(slot, is_older)| is_older.then_some(slot)).collect()
    }

    /// The path that goes on from `outcome`, if one does.
    pub(super) fn follow(&mut self, outcome: Flow) -> Result<Option<Path>> {
        match outcome {
            Ok(value) => return Ok(Some(self.suspend(value))),
            Err(Exit::Break) => self.park(Jump::Break, Value::None),
            Err(Exit::Continue) => self.park(Jump::Continue, Value::None),
            Err(Exit::Return(value)) => self.park(Jump::Return, value),
            Err(Exit::Error(error)) if error.is_fault() => self.end_block(End::Decline),
            Err(Exit::Error(error)) => return Err(error),
        }
        Ok(None)
    }

    /// Ends the current block with a branch, and gives the paths for true and for false.
    pub(super) fn fork(&mut self, condition: Option<&Term>) -> Result<[Path; 2]> {
        self.decline_none(condition.cloned().as_slice())?;
        let condition = condition.and_then(|term| self.graph_input(term));
        let condition = condition.ok_or_else(|| Error::not_known_yet("a condition isn't known while tracing"))?;
        let targets = [self.new_block(), self.new_block()];
        self.end_block(End::Branch { condition, targets });
        Ok(targets.map(|block| Path { block, variables: self.frame.slots.clone(), value: Value::None }))
    }

    /// Goes on only where the `counts` are all equal.
    pub(in crate::interp) fn decline_unless_equal(&mut self, counts: &[Term]) -> Result<()> {
        for pair in counts.windows(2) {
            let are_equal = self.apply(Compare::Equal, pair)?;
            let [equal, _] = self.fork(Some(&are_equal))?;
            self.resume(equal);
        }
        Ok(())
    }

    /// An `if` whose condition depends on the element. `side` runs that for true or for false.
    pub(in crate::interp) fn compile_if(
        &mut self,
        condition: Option<&Term>,
        mut side: impl FnMut(&mut Machine, bool) -> Flow,
    ) -> Flow {
        let since = self.now();
        let mut ends = Vec::new();
        for (path, holds) in self.fork(condition)?.into_iter().zip([true, false]) {
            self.resume(path);
            let outcome = side(self, holds);
            ends.extend(self.follow(outcome)?);
        }
        Ok(self.join(ends, &self.assigned_since(since))?)
    }

    /// The value of the running function's `body`, by whichever way it returns.
    pub(in crate::interp) fn compile_body(&mut self, body: impl FnOnce(&mut Machine) -> Flow) -> Flow {
        let since = self.now();
        let outcome = body(self);
        let mut ends = Vec::from_iter(self.follow(outcome)?);
        ends.extend(self.parked_since(since, Jump::Return));
        Ok(self.join(ends, &[])?)
    }

    /// Goes on from all the `paths`, which differ only in their values and in these `variables`. If there are none, its
    /// error ends the path that it is called on.
    pub(super) fn join(&mut self, mut paths: Vec<Path>, variables: &[ast::Slot]) -> Result<Value> {
        if paths.len() < 2 {
            let only = paths.pop().ok_or_else(|| fault!("it always fails"; "run it to see the error"))?;
            return Ok(self.resume(only));
        }
        let mut models = paths[0].carried(variables);
        for path in &paths[1..] {
            models = self.widened(&models, &path.carried(variables));
        }
        let target = self.new_block();
        let (values, parameters) = self.parameters(&models)?;
        for path in paths {
            self.lead(path, variables, &models, target, &parameters)?;
        }
        Ok(self.arrive(target, variables, values))
    }

    /// Ends `path` with a jump to `target`, whose `parameters` were made for the `models` of what the path carries.
    pub(super) fn lead(
        &mut self,
        path: Path,
        variables: &[ast::Slot],
        models: &[Value],
        target: usize,
        parameters: &[Slot],
    ) -> Result<()> {
        let values = path.carried(variables);
        self.resume(path);
        let moves = parameters.iter().copied().zip(self.arguments_for(&values, models)?).collect();
        self.end_block(End::Goto { target, moves });
        Ok(())
    }

    /// Goes on in `block`, with `values` as [`Path::carried`] orders them.
    pub(super) fn arrive(&mut self, block: usize, variables: &[ast::Slot], mut values: Vec<Value>) -> Value {
        self.recording().current = block;
        variables.iter().zip(values.drain(1..)).for_each(|(&slot, value)| self.assign(slot, value));
        values.remove(0)
    }
}
