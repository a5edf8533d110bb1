//! The programs of whole functions: of a stage's, of that of `reduce`, and of a generator.

use std::sync::Arc;

use super::Recording;
use crate::error::{Error, Result};
use crate::interp::convert::Part;
use crate::interp::invoke::Argument;
use crate::interp::iterable::Iterable;
use crate::interp::loops::is_as_general;
use crate::interp::machine::{Exit, Flow};
use crate::interp::value::Closure;
use crate::interp::{Machine, Term, Value};
use crate::plan::graph::{Input, Slot};
use crate::plan::program::{Compiled, End, Program, Purpose, Source};
use crate::plan::{Chunk, ElementSpec, ItemSpec, Scope};
use crate::tensor::ops::cast::Convert;
use crate::tensor::{Kind, Tensor, TensorSpec, Tree};

/// A generator with its arguments, and the spec of its elements.
#[derive(Clone)]
pub(in crate::interp) struct GeneratorCall {
    pub closure: Arc<Closure>,
    pub arguments: Vec<Argument>,
    pub spec: ElementSpec,
}

pub(in crate::interp) struct CompiledFunction {
    pub compiled: Arc<Compiled>,
    /// Its symbolic result, whose dtypes the walker's results take too.
    pub result: Value,
}

/// The function of a `reduce`, for states like one that it has had.
pub(in crate::interp) struct CompiledReduce {
    compiled: Compiled,
    model: Value,
}

/// The slots of a fold's state, and anything else that recording a program has found.
type Recorded<T> = Result<(Vec<Slot>, T)>;

fn unsuitable(reason: &str) -> Error {
    Error::not_known_yet(reason)
}

impl Machine {
    /// The program that `record` traces.
    fn program<T>(&mut self, record: impl FnOnce(&mut Machine) -> Recorded<T>) -> Result<(Arc<Program>, T)> {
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
    fn take(&mut self, spec: &ElementSpec) -> Result<(Value, Vec<Slot>)> {
        let (element, leaves) = self.slots_for(spec)?;
        self.go_on_after(|next| End::Take { leaves: leaves.clone(), next });
        Ok((element, leaves))
    }

    fn slots_for(&mut self, spec: &ElementSpec) -> Result<(Value, Vec<Slot>)> {
        if !spec.leaves().iter().all(|leaf| matches!(leaf, ItemSpec::Tensor(_))) {
            return Err(unsuitable("its elements are not known to be tensors"));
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
            return Err(unsuitable("it draws random numbers for the datasets that it makes"));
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
        let keeps_spec = |(term, spec): (&&Term, &ItemSpec)| matches!(spec, ItemSpec::Tensor(spec) if spec.join(&term.spec()).is_ok_and(|both| both.without_traits() == spec.without_traits()) && spec.dtype == term.dtype());
        let mut next = Vec::new();
        let output = match &terms {
            Tree::Tuple(pair) if pair.len() == 2 && state_spec.align(&pair[0], &mut next) => Some(&pair[1]),
            _ => None,
        };
        let output = output.filter(|_| next.iter().zip(state_spec.leaves()).all(keeps_spec));
        let sources = self.yield_result(output.ok_or_else(|| unsuitable("its state changes its kind"))?, &leaves)?;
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
            Part::Dataset(_) => Err(unsuitable("it gives a dataset")),
            Part::Unknown => Err(unsuitable("its result isn't known while tracing")),
        })?;
        spec.conform(&terms, &|term: &Term, spec: &TensorSpec| match term.spec() {
            own if (own.dtype, own.kind) == (spec.dtype, spec.kind) => Ok(term.clone()),
            _ => Err(unsuitable("the dtype of its result depends on the path")),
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

    /// For a function that gives the slices of some tensors, or calls a generator: yields the elements of that dataset.
    fn record_flattening(&mut self, function: &Value, input: &ElementSpec) -> Result<Tree<Source>> {
        let (element, _) = self.take(input)?;
        let result = self.call_on_element(function, element)?;
        let Value::Dataset(result) = result else { return Err(unsuitable("it isn't known to give a dataset")) };
        let sliced = self.trace.as_mut().and_then(|trace| trace.sliced.take()).filter(|(slices, _)| slices.is(&result));
        match (sliced, self.recording().generator.take()) {
            (Some((slices, tensors)), _) => {
                self.recording().yielded = Some(slices.spec().clone());
                self.recording().listing.is_resumable = true;
                self.yield_slices(&tensors).map_err(Exit::into_error)?;
            }
            (_, Some(call)) if result.name == "from_generator" && result.inputs.is_empty() => {
                self.record_generator(&call)?
            }
            _ => return Err(unsuitable("it gives a dataset")),
        }
        self.end_block(End::Goto { target: 0, moves: vec![] });
        self.yielded_sources()
    }

    fn yield_slices(&mut self, tensors: &Tree<Term>) -> Flow {
        let columns =
            tensors.leaves().into_iter().enumerate().map(|(leaf, term)| (leaf.to_string(), term.clone().into()));
        let rows = Iterable::Value(Value::record(columns)?.in_lists(1));
        self.compile_each(&rows, &[], Value::None, &mut |machine, row, _| {
            let mut leaves = row.items().into_iter().flat_map(|items| items.iter());
            machine.compile_yield(&Value::from_tree(tensors, &mut |_| leaves.next().cloned().unwrap_or_default())?)?;
            Ok(Value::None)
        })
    }

    pub(in crate::interp) fn compile_generator(&mut self, call: &GeneratorCall) -> Result<Compiled> {
        let (program, sources) = self.program(|tracer| {
            tracer.record_generator(call)?;
            tracer.end_block(End::Finish);
            Ok((vec![], tracer.yielded_sources()?))
        })?;
        Ok(Compiled::new(program, sources))
    }

    fn record_generator(&mut self, call: &GeneratorCall) -> Result<()> {
        self.recording().yielded = Some(call.spec.clone());
        self.recording().listing.is_resumable = true;
        self.recording().loops += 1;
        let body = |machine: &mut Machine| machine.block(&call.closure.function.body, false);
        self.enter(&call.closure, call.arguments.clone()).map_err(Exit::into_error)?;
        match self.compile_body(body) {
            Err(Exit::Error(error)) if !error.is_fault() => Err(error),
            // One that never ends has no path to go on from.
            _ => Ok(()),
        }
    }

    fn yielded_sources(&mut self) -> Result<Tree<Source>> {
        let recording = self.recording();
        recording.yielded.take().unwrap_or(ElementSpec::UNKNOWN).try_map(|leaf| {
            let ItemSpec::Tensor(spec) = leaf else { return Err(unsuitable("it isn't known to yield tensors")) };
            recording.listing.outputs.push(spec.clone());
            Ok(Source::Yielded(recording.listing.outputs.len() - 1))
        })
    }

    pub(in crate::interp) fn compile_yield(&mut self, value: &Value) -> Result<()> {
        let spec = match self.recording().yielded.clone().filter(|spec| *spec != ElementSpec::UNKNOWN) {
            Some(spec) => spec,
            None => self.spec_of(value)?.without_sizes(),
        };
        let values = value.to_tree(&mut |leaf| Ok(Tree::Leaf(leaf.clone())))?;
        let mut leaves = Vec::new();
        if !spec.align(&values, &mut leaves) {
            return Err(unsuitable("it yields a value with another structure than its spec"));
        }
        let leaves = leaves.into_iter().zip(spec.leaves()).map(|(value, spec)| self.yielded_leaf(value, spec));
        let leaves = leaves.collect::<Result<_>>()?;
        self.recording().yielded = Some(spec);
        self.go_on_after(|next| End::Yield { leaves, next });
        Ok(())
    }

    /// Only the plainest ways to meet a spec are compiled.
    fn yielded_leaf(&mut self, value: &Value, spec: &ItemSpec) -> Result<Input> {
        let differs = || unsuitable("what it yields must be converted to its spec");
        let ItemSpec::Tensor(spec) = spec else { return Err(differs()) };
        let mut term = self.untyped_term(value).map_err(|_| differs())?;
        let own = term.spec();
        if own.dtype != spec.dtype {
            let settles =
                own.dtype.is_number() && spec.dtype.is_float() || own.dtype.is_integer() && spec.dtype.is_integer();
            if !settles {
                return Err(differs());
            }
            term = self.apply(Convert::Settle(spec.dtype), &[term])?;
        }
        let fits =
            own.kind == Kind::Dense && spec.kind == Kind::Dense && own.stated().shape.join(&spec.shape) == spec.shape;
        if fits { self.program_input(&term) } else { Err(differs()) }
    }

    /// The program of `function` for `state` and all that follow it.
    pub(in crate::interp) fn compile_reduce(
        &mut self,
        function: &Value,
        state: &Value,
        input: &ElementSpec,
    ) -> Result<CompiledReduce> {
        const MOST_PASSES: usize = 8;
        let mut model = state.clone();
        for _ in 0..MOST_PASSES {
            let (program, widened) = self.program(|tracer| {
                let models = std::slice::from_ref(&model);
                let (mut state, slots) = tracer.parameters(models)?;
                let (element, _) = tracer.take(input)?;
                let next = tracer.call(function, [state.remove(0), element])?;
                let widened = tracer.either(&model, &next, false);
                if !widened.is_data() {
                    return Err(unsuitable("its state is more than tensors"));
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
        Err(unsuitable("it draws random numbers, or its state keeps changing its kind"))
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
