//! Functions of the program that hosts a script, such as Python's. Nothing is known of one until it is called.

use std::ops::RangeInclusive;
use std::sync::Arc;

use super::{Argument, Machine, Value};
use crate::error::{Error, Result};

pub type Yielded = Box<dyn Iterator<Item = Result<Value>> + Send>;

/// It is taken to be pure: it may be called on any thread, and not at all for an element that is skipped.
pub trait Foreign: Send + Sync {
    fn name(&self) -> &str;

    /// Changes when its code does, so that checkpoints and caches can tell.
    fn version(&self) -> &[u8];

    /// How many positional arguments it takes.
    fn arity(&self) -> RangeInclusive<usize>;

    fn call(&self, arguments: Vec<Argument>, machine: &mut Machine) -> Result<Value>;

    /// Calls it, and walks what it gives.
    fn generate(&self, arguments: Vec<Argument>, machine: &mut Machine) -> Result<Yielded>;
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
