//! Turns a script's function into a stage's: traced once on a symbolic element, for its spec, its errors and a graph.

use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, PoisonError};

use super::convert::Part;
use super::machine::{Exit, Place, Trace};
use super::{Machine, Mode, Session, Value};
use crate::engine::graph::Graph;
use crate::engine::{Callback, Chunk, Element, ElementSpec, Function, Item, ItemSpec, Scope};
use crate::error::{Error, Result, Site, bail};

/// A function, and all that is needed to call it on any thread.
#[derive(Clone)]
struct Callee {
    session: Arc<Session>,
    function: Value,
    site: Site,
    /// The depth of calls where the stage was built, so that recursion through stages meets the limit too.
    depth: usize,
}

struct StageFunction {
    callee: Callee,
    result: ElementSpec,
    graphs: Graphs,
}

enum Graphs {
    Traced(Option<Arc<Graph>>),
    /// The input's spec was too vague, so the function is traced again for each kind of element that arrives.
    ByInput(Mutex<Vec<(ElementSpec, Option<Arc<Graph>>)>>),
}

impl Callee {
    fn machine(&self, mode: Mode) -> Machine {
        Machine { site: self.site, depth: self.depth, ..Machine::new(self.session.clone(), mode) }
    }
}

impl Machine {
    /// Traces `function`, which is written at `site`, for the stage named `stage`.
    pub(super) fn callback(
        &mut self,
        stage: &'static str,
        function: Value,
        input: &ElementSpec,
        site: Site,
    ) -> Result<Callback> {
        let effects = function.effects();
        let callee = Callee { session: self.session.clone(), function, site, depth: self.depth };
        let (spec, graph) = self.in_trace(site, |tracer| tracer.trace_call(&callee.function, input))?;
        let graphs = match input.is_ranked() || effects.acts {
            true => Graphs::Traced(graph.as_ref().ok().cloned()),
            false => Graphs::ByInput(Mutex::default()),
        };
        Ok(Callback {
            function: Arc::new(StageFunction { callee, result: spec.clone(), graphs }),
            stage,
            spec,
            has_effects: effects.acts,
            random_key: effects.draws.then(|| self.stage_key()),
        })
    }

    /// Runs `explore` on a machine of its own that is tracing, so that nothing in it really happens.
    pub fn in_trace<T>(&mut self, site: Site, explore: impl FnOnce(&mut Machine) -> Result<T>) -> Result<T> {
        static NEXT_TRACE: AtomicU64 = AtomicU64::new(0);
        let trace = Trace { id: NEXT_TRACE.fetch_add(1, Ordering::Relaxed), actions: vec![], slots: 0, obstacle: None };
        // Traces inside a trace share its budget, or nesting them would multiply it.
        let steps = if self.trace.is_some() { self.steps } else { 0 };
        let fresh = Machine::new(self.session.clone(), self.mode);
        let mut tracer = Machine {
            trace: Some(trace),
            site,
            steps,
            depth: self.depth,
            files_may_differ: self.files_may_differ,
            ..fresh
        };
        let result = explore(&mut tracer).map_err(|error| error.at(site));
        self.steps += if self.trace.is_some() { tracer.steps - steps } else { 0 };
        result
    }

    /// The spec of the function's result, and its graph or the reason why it has none.
    fn trace_call(&mut self, function: &Value, input: &ElementSpec) -> Result<(ElementSpec, Result<Arc<Graph>>)> {
        let site = self.site;
        let element = Value::symbolic(input, &mut |spec| self.new_slot(spec).1)?;
        if !input.leaves().iter().all(|leaf| matches!(leaf, ItemSpec::Tensor(_))) {
            self.obstruct(Error::not_known_yet("its elements are not known to be tensors"));
        }
        let called = self.call_on_element(function, element).map_err(Exit::from);
        let result = match self.tolerate(called) {
            Ok(result) => result,
            Err(Exit::Error(error)) => return Err(error),
            Err(_) => unreachable!("a jump doesn't leave its function"),
        };
        self.site = site;
        let parts = self.parts(&result).map_err(|error| error.within("the function's result can't be an element"))?;
        let inputs = parts.try_map(|part| match part {
            Part::Term(term) => self.graph_input(term).ok_or(()),
            _ => Err(()),
        });
        let Trace { actions, slots, obstacle, .. } = self.trace.take().expect("the machine is tracing");
        let graph = match (obstacle, inputs) {
            (None, Ok(inputs)) => Ok(Arc::new(Graph::new(actions, &inputs, slots))),
            (obstacle, _) => Err(obstacle.unwrap_or_else(|| Error::not_known_yet("its result is not made of tensors"))),
        };
        Ok((parts.map(Part::spec), graph))
    }
}

impl Function for StageFunction {
    fn graph(&self, chunk: &Chunk) -> Option<Arc<Graph>> {
        const MOST_GRAPHS: usize = 16;
        let mut graphs = match &self.graphs {
            Graphs::Traced(graph) => return graph.clone(),
            Graphs::ByInput(graphs) => graphs.lock().unwrap_or_else(PoisonError::into_inner),
        };
        let input = chunk.spec().map_tensors("", |spec| Ok(spec.with_shape(spec.shape.without_sizes()))).ok()?;
        if graphs.len() < MOST_GRAPHS && !graphs.iter().any(|(known, _)| *known == input) {
            // If tracing fails, so will the call for an element, which gives the better error.
            let Callee { function, site, .. } = &self.callee;
            let traced = self.callee.machine(Mode::Run).in_trace(*site, |tracer| tracer.trace_call(function, &input));
            graphs.push((input.clone(), traced.and_then(|(_, graph)| graph).ok()));
        }
        graphs.iter().find(|(known, _)| *known == input)?.1.clone()
    }

    fn call(&self, element: Element, scope: Scope) -> Result<Element> {
        let mut machine = self.callee.machine(Mode::Run);
        machine.place = Place { scope, epoch: Some(scope.inner_epoch()), ..Place::default() };
        let result = machine.call_on_element(&self.callee.function, Value::from_element(&element)?);
        let result = result.and_then(|result| machine.element(&result));
        // The two sides of an `if` promote to one dtype, although only one of them has run.
        let conformed = self.result.conform(&result.map_err(|error| error.at(self.callee.site))?, &|item, spec| match item {
            Item::Tensor(tensor) if tensor.spec().join(spec).is_ok() => {
                Ok(Item::Tensor(tensor.with_flat_values(tensor.flat_values().cast(spec.dtype))))
            }
            _ => bail!("the function gave {}, but for other elements {spec}", item.spec(); "give all the same kind of value"),
        });
        conformed.map_err(|error| error.at(self.callee.site))
    }
}
