//! Code of the program that hosts a script, such as Python's functions and data sets.

use std::ops::RangeInclusive;
use std::sync::Arc;

use rustc_hash::FxHashSet;

use super::conforming::Giver;
use super::digest::Digest;
use super::{Argument, Machine, MadeBy, Session, Value};
use crate::error::{Culprit, Error, Result, fault};
use crate::plan::{Chunk, ElementSpec};
use crate::tensor::mix;

pub type Yielded = Box<dyn Iterator<Item = Result<Value>> + Send>;

/// What a call of a [`Foreign`] means. A data set has its length here.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Role {
    Function,
    /// A call with a number gives that item.
    Items(u64),
    /// A call with a vector of numbers gives those rows, as columns. One with no argument gives some rows that show
    /// the spec of all.
    Columns(u64),
    /// It generates batches of columns, the same each time. A call gives some rows that show their spec.
    Batches,
}

/// What is known of its use of the host's random generators.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Draws {
    Never,
    Perhaps,
    Seen,
}

/// Its result is taken to follow from its arguments and the seed of the call. It may be called on any thread, and not
/// at all for an element that is skipped.
pub trait Foreign: Send + Sync {
    fn name(&self) -> &str;

    /// Changes when its code does, so that a checkpoint can tell.
    fn version(&self) -> &[u8];

    /// Changes when anything that its results depend on does, so that a cache can tell. The error says why it has none.
    fn fingerprint(&self) -> Result<Vec<u8>>;

    /// How many positional arguments it takes.
    fn arity(&self) -> RangeInclusive<usize>;

    fn role(&self) -> Role;

    fn draws(&self) -> Draws;

    /// That of its results, if its author has stated one.
    fn stated_spec(&self) -> Option<&ElementSpec>;

    fn call(&self, arguments: Vec<Argument>, seed: u64, machine: &mut Machine) -> Result<Value>;

    /// Calls it on each of `rows`, which `spec` covers. If they are `unpacked`, they are tuples of its arguments.
    fn call_on_rows(
        &self,
        rows: &Chunk,
        spec: &ElementSpec,
        unpacked: bool,
        seeds: &[u64],
        machine: &mut Machine,
    ) -> Vec<Result<Value>>;

    /// Calls it, and walks what it gives.
    fn generate(&self, arguments: Vec<Argument>, seed: u64, machine: &mut Machine) -> Result<Yielded>;
}

/// All that a pass over the datasets in `root`, or a call of its functions, might call.
pub(super) fn functions_in(root: &Value) -> Vec<Arc<dyn Foreign>> {
    let (mut waiting, mut found) = (vec![root], Vec::new());
    let mut seen = FxHashSet::default();
    while let Some(value) = waiting.pop() {
        match value {
            Value::Foreign(function) if seen.insert(Arc::as_ptr(function).addr()) => found.push(function.clone()),
            Value::Closure(closure) if seen.insert(Arc::as_ptr(closure).addr()) => waiting.extend(&*closure.captures),
            Value::Dataset(dataset) if seen.insert(dataset.id()) => {
                waiting.extend(MadeBy::of(dataset).into_iter().flat_map(MadeBy::values));
            }
            _ => waiting.extend(value.items().into_iter().flat_map(|items| items.iter())),
        }
    }
    found
}

/// Refuses a generator whose first values differ between two calls, as those of one that shuffles do.
pub(super) fn require_repeatable(
    function: &dyn Foreign,
    arguments: &[Argument],
    seed: u64,
    machine: &mut Machine,
) -> Result<()> {
    const COMPARED: usize = 16;
    let mut digest_of_a_call = || {
        let mut digest = Digest::default();
        for value in function.generate(arguments.to_vec(), seed, machine)?.take(COMPARED).map_while(Result::ok) {
            digest.value(&value)?;
        }
        Ok::<_, Error>(digest.0)
    };
    if digest_of_a_call()? == digest_of_a_call()? {
        return Ok(());
    }
    Err(fault!(
        "`{}` yields other values each time that it is called, so ranks, workers and a resumed pass would lose and repeat elements", function.name();
        "yield in a fixed order, and shuffle and draw in the script"
    )
    .blaming(Culprit::Script))
}

/// What follows `key` as a [`Place::host_key`](super::machine::Place::host_key).
pub(super) fn key_after(key: u64) -> u64 {
    mix(key, 1)
}

impl Machine {
    pub(super) fn next_host_key(&mut self) -> u64 {
        self.place.host_key = key_after(self.place.host_key);
        self.place.host_key
    }

    pub(super) fn invoke_foreign(&mut self, function: &Arc<dyn Foreign>, arguments: Vec<Argument>) -> Result<Value> {
        self.deeds += 1;
        if self.is_abstract() {
            let obstacle = Error::not_known_yet(format!("it calls `{}`", function.name()));
            let Some(spec) = function.stated_spec() else { return Err(obstacle) };
            self.obstruct(obstacle);
            return Value::opaque(spec);
        }
        let key = self.next_host_key();
        let result = function.call(arguments, self.place.scope.host_seed(key), self)?;
        if !self.is_in_stage() {
            self.note_draw(function.draws() == Draws::Seen);
        }
        self.as_stated(&**function, result)
    }

    /// A `result` of `function` in the dtypes of its stated spec, if it has one.
    pub(super) fn as_stated(&mut self, function: &dyn Foreign, result: Value) -> Result<Value> {
        let Some(spec) = function.stated_spec() else { return Ok(result) };
        Value::from_element_of(&self.element_like(&result, spec, Giver::Function(function.name()))?, spec)
    }

    /// Whether the lints should take a stage that calls these `functions` for a random one. A run never does, since
    /// its keys must not depend on what a trial happened to see.
    pub(super) fn is_known_to_draw(&self, functions: &[Arc<dyn Foreign>]) -> bool {
        self.is_checking() && functions.iter().any(|function| function.draws() == Draws::Seen)
    }
}

impl Session {
    /// Whether any of the host's code among the parameters has been seen to draw a random number.
    pub fn has_seen_host_draw(&self) -> bool {
        let params: Vec<_> =
            self.inputs().params.values().filter(|value| value.effects().calls_host).cloned().collect();
        params.iter().flat_map(functions_in).any(|function| function.draws() == Draws::Seen)
    }
}
