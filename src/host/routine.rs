//! A script's function, for its host to call.

use std::sync::Arc;

use super::{Datum, Failure, Worker};
use crate::error::Result;
use crate::interp::{Interpreter, Mode, Session, Value};

#[derive(Clone)]
pub struct Routine {
    pub(super) session: Arc<Session>,
    pub(super) function: Value,
}

impl Routine {
    /// Maps the function over one element, or over the rows of a batch, so that it gives what it would in a pipeline.
    /// `epoch` decides its random draws.
    pub fn start(&self, arguments: Vec<Datum>, is_batch: bool, epoch: u32) -> Worker<Result<Datum, Failure>> {
        let routine = self.clone();
        Worker::spawn(move |deliver| {
            deliver(routine.call(arguments, is_batch, epoch).map_err(|error| Failure::new(&routine.session, error)));
        })
    }

    fn call(&self, arguments: Vec<Datum>, is_batch: bool, epoch: u32) -> Result<Datum> {
        self.session.enter();
        let mut interpreter = Interpreter::new(self.session.clone(), Mode::Run);
        let machine = interpreter.machine();
        let arguments = arguments.into_iter().map(Datum::into_value).collect::<Result<Vec<_>>>()?;
        let input = machine.request(&arguments, is_batch)?;
        let source = machine.builtin(if is_batch { "from_slices" } else { "from_tensors" }, [input])?;
        let rows = machine.builtin("cardinality", [source.clone()])?;
        let mut results = machine.builtin("map", [source, self.function.clone()])?;
        if is_batch {
            results = machine.builtin("ragged_batch", [results, rows])?;
        }
        let results = machine.builtin("at_epoch", [results, Value::Int(epoch.into())])?;
        let mut result = Datum::of_value(&machine.builtin("first", [results])?, "", machine)?;
        result.unshare().and(self.session.mapped.check()).map(|()| result)
    }
}
