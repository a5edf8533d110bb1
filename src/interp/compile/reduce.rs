//! The program of a `reduce`, whose state is a script's value between two chunks.

use super::loops::MOST_PASSES;
use crate::error::{Error, Result};
use crate::interp::loops::is_as_general;
use crate::interp::{Machine, Value};
use crate::plan::program::{Compiled, End};
use crate::plan::{Chunk, ElementSpec, Scope};
use crate::tensor::{Tensor, Tree};

/// The function of a `reduce`, for states like one that it has had.
pub(in crate::interp) struct CompiledReduce {
    compiled: Compiled,
    model: Value,
}

impl Machine {
    /// The program of `function` for `state` and all that follow it.
    pub(in crate::interp) fn compile_reduce(
        &mut self,
        function: &Value,
        state: &Value,
        input: &ElementSpec,
    ) -> Result<CompiledReduce> {
        let mut model = state.clone();
        for _ in 0..MOST_PASSES {
            let (program, widened) = self.program(|tracer| {
                let models = std::slice::from_ref(&model);
                let (mut state, slots) = tracer.parameters(models)?;
                let (element, _) = tracer.take(input)?;
                let next = tracer.call(function, [state.remove(0), element])?;
                let widened = tracer.either(&model, &next, false);
                if !widened.is_data() {
                    return Err(Error::not_known_yet("its state is more than tensors"));
                }
                if !is_as_general(&model, &widened) {
                    return Ok((vec![], Some(widened)));
                }
                let moves = slots.iter().copied().zip(tracer.arguments_for(&[next], models)?).collect();
                tracer.end_block(End::Goto { target: 0, moves });
                Ok((slots, None))
            })?;
            match widened {
                Some(widened) => model = widened,
                None if program.has_draws() => break,
                None => return Ok(CompiledReduce { compiled: Compiled::new(program, Tree::None), model }),
            }
        }
        Err(Error::not_known_yet("it draws random numbers, or its state keeps changing its kind"))
    }
}

impl CompiledReduce {
    /// Folds the first elements of `chunk` into `state`, up to one that it declines, and says how many.
    pub fn fold(&self, state: &mut Value, chunk: &Chunk, machine: &mut Machine) -> Result<usize> {
        let mut terms = Vec::new();
        let suits = is_as_general(&self.model, &machine.either(&self.model, state, false));
        if !suits || machine.open_parts(state, &self.model, &mut terms).is_err() {
            return Ok(0);
        }
        let leaves: Vec<Tensor> = terms.iter().map(|term| term.require_known().cloned()).collect::<Result<_>>()?;
        let Some((leaves, outputs)) = self.compiled.fold(&leaves, chunk, Scope::default()) else { return Ok(0) };
        let mut leaves = leaves.into_iter();
        *state = self.model.filled(&mut |_| Ok(leaves.next().expect("a tensor for each leaf").into()))?;
        Ok(outputs.len())
    }
}
