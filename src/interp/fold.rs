//! The state of a `reduce` or a `scan`, which takes its dtypes from what the function returns; and running a `reduce`.

use super::{Call, Machine, Value};
use crate::engine::{Reader, UNBOUNDED};
use crate::error::Result;
use crate::plan::ElementSpec;
use crate::plan::program::CALLS_AFTER_DECLINING;

/// Compiling costs about as much as calling the function for so many elements.
const CALLS_BEFORE_COMPILING: usize = 512;

impl Machine {
    /// The state that `function` leaves after the elements of `reader`, which have `spec`.
    pub fn reduce(
        &mut self,
        mut reader: Reader,
        spec: &ElementSpec,
        mut state: Value,
        function: &Value,
    ) -> Result<Value> {
        let mut position = 0;
        // Compiling is tried once, and leaves `Some(None)` if it fails.
        let mut program = None;
        let mut left = None;
        while let Some(chunk) = left.map_or_else(|| reader.next_chunk(UNBOUNDED), |chunk| Ok(Some(chunk)))? {
            if position >= CALLS_BEFORE_COMPILING && self.session.options.uses_rules && program.is_none() {
                let found = chunk.spec().without_sizes();
                program =
                    Some(self.compile_reduce(function, &state, if spec.is_ranked() { spec } else { &found }).ok());
            }
            let mut done = match &program {
                Some(Some(program)) => program.fold(&mut state, &chunk, self)?,
                _ => 0,
            };
            for _ in 0..CALLS_AFTER_DECLINING.min(chunk.len() - done) {
                let element = Value::from_element_of(&chunk.element(done), spec)?;
                let number = position + done;
                let next = self.in_turn(number as u64, |machine| machine.call(function, [state, element]));
                state =
                    next.map_err(|error| error.with_note(format!("in element {number} of the input to `reduce`")))?;
                done += 1;
            }
            position += done;
            left = chunk.split(done).1;
        }
        Ok(state)
    }
}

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
