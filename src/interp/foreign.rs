//! Functions of the program that hosts a script, such as Python's. Nothing is known of one until it is called.

use std::ops::RangeInclusive;
use std::sync::Arc;

use rustc_hash::FxHashSet;

use super::digest::Digest;
use super::{Argument, Machine, MadeBy, Value};
use crate::error::{Culprit, Error, Result, fault};

pub type Yielded = Box<dyn Iterator<Item = Result<Value>> + Send>;

/// It is taken to be pure: it may be called on any thread, and not at all for an element that is skipped.
pub trait Foreign: Send + Sync {
    fn name(&self) -> &str;

    /// Changes when its code does, so that a checkpoint can tell.
    fn version(&self) -> &[u8];

    /// Changes when anything that its results depend on does, so that a cache can tell. The error says why it has none.
    fn fingerprint(&self) -> Result<Vec<u8>>;

    /// How many positional arguments it takes.
    fn arity(&self) -> RangeInclusive<usize>;

    fn call(&self, arguments: Vec<Argument>, machine: &mut Machine) -> Result<Value>;

    /// Calls it, and walks what it gives.
    fn generate(&self, arguments: Vec<Argument>, machine: &mut Machine) -> Result<Yielded>;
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
pub(super) fn require_repeatable(function: &dyn Foreign, arguments: &[Argument], machine: &mut Machine) -> Result<()> {
    const COMPARED: usize = 16;
    let mut digest_of_a_call = || {
        let mut digest = Digest::default();
        for value in function.generate(arguments.to_vec(), machine)?.take(COMPARED).map_while(Result::ok) {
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

impl Machine {
    pub(super) fn invoke_foreign(&mut self, function: &Arc<dyn Foreign>, arguments: Vec<Argument>) -> Result<Value> {
        self.deeds += 1;
        match self.is_abstract() {
            true => Err(Error::not_known_yet(format!("it calls `{}`", function.name()))),
            false => function.call(arguments, self),
        }
    }
}
