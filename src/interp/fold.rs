//! The state of a `reduce` or a `scan`, which takes its dtypes from what the function returns.

use super::{Call, Machine, Value};
use crate::error::Result;

impl Call<'_> {
    /// The argument `name` as a first state, with its untyped numbers given the dtypes that `step` returns; and a
    /// symbolic value that stands for every state. `step` makes the next state from a symbolic one.
    /// `stacks_lists` is whether a state has to be an element, so that a growing list is a tensor.
    pub fn fold_state(
        &mut self,
        name: &str,
        stacks_lists: bool,
        step: impl Fn(&mut Machine, Value) -> Result<Value>,
    ) -> Result<(Value, Value)> {
        const MOST_PASSES: usize = 4;
        let (initial, site) = (self.value(name), self.site());
        let general = self.in_trace(site, |tracer| {
            let mut state = initial.clone();
            for pass in 0..MOST_PASSES {
                let next = match step(tracer, state.clone()) {
                    Err(error) if error.is_fault() && pass == 0 => return Err(error),
                    next => next.unwrap_or(Value::Unknown),
                };
                let widened = tracer.either(&state, &next, stacks_lists);
                if super::loops::is_as_general(&state, &widened) {
                    return Ok(widened);
                }
                state = widened;
            }
            Ok(Value::Unknown)
        })?;
        let first = self.promoted(&initial, &general).map_err(|error| self.blame(name, error))?;
        Ok((first, general))
    }
}
