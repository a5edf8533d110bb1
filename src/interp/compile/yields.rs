//! The programs that yield any number of times: that of a generator, and that of the function of a `flat_map`.

use std::sync::Arc;

use crate::error::{Error, Result};
use crate::interp::invoke::Argument;
use crate::interp::iterable::Iterable;
use crate::interp::machine::{Exit, Flow};
use crate::interp::value::Closure;
use crate::interp::{Machine, Term, Value};
use crate::plan::graph::Input;
use crate::plan::program::{Compiled, End, Source};
use crate::plan::{ElementSpec, ItemSpec};
use crate::tensor::ops::cast::Convert;
use crate::tensor::{Kind, Tree};

/// A generator with its arguments, and the spec of its elements.
#[derive(Clone)]
pub(in crate::interp) struct GeneratorCall {
    pub closure: Arc<Closure>,
    pub arguments: Vec<Argument>,
    pub spec: ElementSpec,
}

impl Machine {
    /// For a function that gives the slices of some tensors, or calls a generator: yields the elements of that dataset.
    pub(super) fn record_flattening(&mut self, function: &Value, input: &ElementSpec) -> Result<Tree<Source>> {
        let (element, _) = self.take(input)?;
        let result = self.call_on_element(function, element)?;
        let Value::Dataset(result) = result else {
            return Err(Error::not_known_yet("it isn't known to give a dataset"));
        };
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
            _ => return Err(Error::not_known_yet("it gives a dataset")),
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
            let ItemSpec::Tensor(spec) = leaf else {
                return Err(Error::not_known_yet("it isn't known to yield tensors"));
            };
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
            return Err(Error::not_known_yet("it yields a value with another structure than its spec"));
        }
        let leaves = leaves.into_iter().zip(spec.leaves()).map(|(value, spec)| self.yielded_leaf(value, spec));
        let leaves = leaves.collect::<Result<_>>()?;
        self.recording().yielded = Some(spec);
        self.go_on_after(|next| End::Yield { leaves, next });
        Ok(())
    }

    /// Only the plainest ways to meet a spec are compiled.
    fn yielded_leaf(&mut self, value: &Value, spec: &ItemSpec) -> Result<Input> {
        let differs = || Error::not_known_yet("what it yields must be converted to its spec");
        let ItemSpec::Tensor(spec) = spec else { return Err(differs()) };
        let mut term = self.untyped_term(value).map_err(|_| differs())?;
        let own = term.spec();
        if own.dtype != spec.dtype {
            if !own.dtype.settles_to(spec.dtype) {
                return Err(differs());
            }
            term = self.apply(Convert::Settle(spec.dtype), &[term])?;
        }
        let fits =
            own.kind == Kind::Dense && spec.kind == Kind::Dense && own.stated().shape.join(&spec.shape) == spec.shape;
        if fits { self.program_input(&term) } else { Err(differs()) }
    }
}
