//! The program of a stage's function, and what the programs of all functions share.

use std::sync::Arc;

use super::Recording;
use crate::error::{Error, Result};
use crate::interp::convert::Part;
use crate::interp::{Machine, Term, Value};
use crate::plan::graph::{Input, Slot};
use crate::plan::program::{Compiled, End, Program, Purpose, Source};
use crate::plan::{ElementSpec, ItemSpec};
use crate::tensor::{TensorSpec, Tree};

pub(in crate::interp) struct CompiledFunction {
    pub compiled: Arc<Compiled>,
    /// Its symbolic result, whose dtypes the walker's results take too.
    pub result: Value,
}

/// The slots of a fold's state, and anything else that recording a program has found.
type Recorded<T> = Result<(Vec<Slot>, T)>;

impl Machine {
    /// The program that `record` traces.
    pub(super) fn program<T>(&mut self, record: impl FnOnce(&mut Machine) -> Recorded<T>) -> Result<(Arc<Program>, T)> {
        self.in_trace(self.site, |tracer| {
            tracer.trace.iter_mut().for_each(|trace| trace.recording = Some(Box::new(Recording::default())));
            tracer.hypothetical = true;
            tracer.new_block();
            let recorded = record(tracer);
            let Recording { listing, lost, .. } = std::mem::take(tracer.recording());
            match (tracer.trace.take().and_then(|trace| trace.obstacle), recorded) {
                (None, Ok((state, found))) => Ok((Program::new(listing, &state)?, found)),
                (Some(obstacle), _) | (_, Err(obstacle)) => Err(lost.unwrap_or(obstacle)),
            }
        })
    }

    /// Begins a turn with the next element, which has `spec`. Gives that, and the slots of its leaves.
    pub(super) fn take(&mut self, spec: &ElementSpec) -> Result<(Value, Vec<Slot>)> {
        let (element, leaves) = self.slots_for(spec)?;
        self.go_on_after(|next| End::Take { leaves: leaves.clone(), next });
        Ok((element, leaves))
    }

    fn slots_for(&mut self, spec: &ElementSpec) -> Result<(Value, Vec<Slot>)> {
        if !spec.leaves().iter().all(|leaf| matches!(leaf, ItemSpec::Tensor(_))) {
            return Err(Error::not_known_yet("its elements are not known to be tensors"));
        }
        let mut slots = Vec::new();
        let value = Value::symbolic(spec, &mut |spec| {
            let (slot, term) = self.new_slot(spec);
            slots.push(slot);
            term
        })?;
        Ok((value, slots))
    }

    /// The program of a stage's `function`. `traced` is the result that its first trace found, and the spec of that.
    pub(in crate::interp) fn compile_function(
        &mut self,
        function: &Value,
        input: &ElementSpec,
        purpose: Purpose,
        traced: (&Value, &ElementSpec),
    ) -> Result<CompiledFunction> {
        let (program, (sources, result)) = self.program(|tracer| match (purpose, input.children()) {
            (Purpose::Flatten, _) => {
                tracer.record_flattening(function, input).map(|sources| (vec![], (sources, Value::Unknown)))
            }
            (Purpose::Fold, [state, element]) => tracer.record_scan(function, state, element, traced),
            _ => {
                let (element, leaves) = tracer.take(input)?;
                let result = tracer.call_on_element(function, element)?;
                let terms = tracer.result_terms(&result, traced)?;
                let sources = tracer.yield_result(&terms, &leaves)?;
                tracer.end_block(End::Goto { target: 0, moves: vec![] });
                Ok((vec![], (sources, result)))
            }
        })?;
        if purpose == Purpose::Flatten && program.has_draws() {
            return Err(Error::not_known_yet("it draws random numbers for the datasets that it makes"));
        }
        Ok(CompiledFunction { compiled: Arc::new(Compiled::new(program, sources)), result })
    }

    fn record_scan(
        &mut self,
        function: &Value,
        state_spec: &ElementSpec,
        element: &ElementSpec,
        traced: (&Value, &ElementSpec),
    ) -> Recorded<(Tree<Source>, Value)> {
        let (state, slots) = self.slots_for(state_spec)?;
        let (element, leaves) = self.take(element)?;
        let result = self.call_on_element(function, Value::tuple([state, element])?)?;
        let terms = self.result_terms(&result, traced)?;
        let keeps_spec = |(term, spec): (&&Term, &ItemSpec)| {
            let ItemSpec::Tensor(spec) = spec else { return false };
            let both = spec.join(&term.spec()).map(|both| both.without_traits());
            spec.dtype == term.dtype() && both.is_ok_and(|both| both == spec.without_traits())
        };
        let mut next = Vec::new();
        let output = match &terms {
            Tree::Tuple(pair) if pair.len() == 2 && state_spec.align(&pair[0], &mut next) => Some(&pair[1]),
            _ => None,
        };
        let output = output.filter(|_| next.iter().zip(state_spec.leaves()).all(keeps_spec));
        let sources =
            self.yield_result(output.ok_or_else(|| Error::not_known_yet("its state changes its kind"))?, &leaves)?;
        let moves = slots.iter().zip(next).map(|(&slot, term)| Ok((slot, self.program_input(term)?)));
        let moves = moves.collect::<Result<_>>()?;
        self.end_block(End::Goto { target: 0, moves });
        Ok((slots, (sources, result)))
    }

    /// The tensors of a function's result, as its element has them.
    fn result_terms(&mut self, result: &Value, (traced, spec): (&Value, &ElementSpec)) -> Result<Tree<Term>> {
        let result = self.promoted(result, traced)?;
        let terms = self.parts(&result)?.try_map(|part| match part {
            Part::Term(term) => Ok(term.clone()),
            Part::Dataset(_) => Err(Error::not_known_yet("it gives a dataset")),
            Part::Unknown => Err(Error::not_known_yet("its result isn't known while tracing")),
        })?;
        spec.conform(&terms, &|term: &Term, spec: &TensorSpec| match term.spec() {
            own if (own.dtype, own.kind) == (spec.dtype, spec.kind) => Ok(term.clone()),
            _ => Err(Error::not_known_yet("the dtype of its result depends on the path")),
        })
    }

    /// Yields those of `terms` that aren't just one of the element's `leaves`.
    fn yield_result(&mut self, terms: &Tree<Term>, leaves: &[Slot]) -> Result<Tree<Source>> {
        let mut yielded = Vec::new();
        let sources = terms.try_map(|term| {
            let input = self.program_input(term)?;
            if let Some(leaf) = leaves.iter().position(|&slot| input == Input::Slot(slot)) {
                return Ok::<_, Error>(Source::Element(leaf));
            }
            yielded.push(input);
            self.recording().listing.outputs.push(term.spec());
            Ok(Source::Yielded(yielded.len() - 1))
        })?;
        self.go_on_after(|next| End::Yield { leaves: yielded, next });
        Ok(sources)
    }
}
