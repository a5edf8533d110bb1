//! Turns a script's function into a stage's: traced once on a symbolic element, for its spec, its errors and a graph.

use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, PoisonError};

use super::convert::Part;
use super::foreign::{functions_in, key_after};
use super::machine::{Exit, Place, Trace};
use super::promotion::Promotions;
use super::{Draws, Machine, Mode, Session, Term, Value};
use crate::error::{Error, Result, Site, bail};
use crate::plan::graph::Graph;
use crate::plan::{
    Callback, Chunk, Dataset, Element, ElementSpec, Function, HostCode, Item, ItemSpec, Node, Pieces, Scope,
};
use crate::tensor::{Kind, TensorSpec, Tree, mix};

/// A function, and all that is needed to call it on any thread.
#[derive(Clone)]
struct Callee {
    session: Arc<Session>,
    function: Value,
    site: Site,
    /// The depth of calls where the stage was built, so that recursion through stages meets the limit too.
    depth: usize,
    /// Tells its calls of the host's code from those of other stages.
    host_key: u64,
}

/// What tracing a function found.
struct Traced {
    /// Its symbolic result, and that as a spec.
    result: Value,
    spec: ElementSpec,
    /// Or why there is none.
    graph: Result<Arc<Graph>>,
    promotions: Arc<Promotions>,
    /// See [`Function::sliced`].
    sliced: Option<(Arc<Graph>, ElementSpec)>,
    /// See [`Function::batches_its_window`].
    batching: Option<(usize, bool)>,
}

struct StageFunction {
    callee: Callee,
    traced: Traced,
    input: ElementSpec,
    host_code: HostCode,
    /// If the input's spec was too vague: the graph from another trace for each kind of element that has arrived.
    later_graphs: Option<Mutex<Vec<LaterGraph>>>,
}

type LaterGraph = (ElementSpec, Option<Arc<Graph>>);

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
        let hosted = if effects.calls_host { functions_in(&function) } else { Vec::new() };
        let may_draw = hosted.iter().any(|function| function.draws() != Draws::Never);
        let host_code = HostCode { is_called: effects.calls_host, may_draw, fetches_items: false };
        let host_key = if effects.calls_host { mix(self.next_host_key(), 0) } else { 0 };
        let draws = effects.draws || self.is_known_to_draw(&hosted);
        let callee = Callee { session: self.session.clone(), function, site, depth: self.depth, host_key };
        let (traced, makes_random_stage) = self
            .in_trace(site, |tracer| Ok((tracer.trace_call(&callee.function, input)?, tracer.has_made_random_stage)))?;
        let (spec, later_graphs) = (traced.spec.clone(), (!input.is_ranked() && !effects.acts).then(Mutex::default));
        let obstacle = traced.graph.as_ref().err().filter(|_| later_graphs.is_none()).cloned();
        Ok(Callback {
            obstacle,
            function: Arc::new(StageFunction { callee, traced, input: input.clone(), host_code, later_graphs }),
            stage,
            spec,
            has_effects: effects.acts,
            reads_files: effects.reads_files,
            is_random: draws || makes_random_stage,
            sharded: (0, 0),
            random_key: draws.then(|| self.stage_key()),
        })
    }

    /// Runs `explore` on a machine of its own that is tracing, so that nothing in it really happens.
    pub fn in_trace<T>(&mut self, site: Site, explore: impl FnOnce(&mut Machine) -> Result<T>) -> Result<T> {
        static NEXT_TRACE: AtomicU64 = AtomicU64::new(0);
        let trace = Trace {
            id: NEXT_TRACE.fetch_add(1, Ordering::Relaxed),
            actions: vec![],
            slots: 0,
            obstacle: None,
            promotions: Promotions::default(),
            sliced: None,
        };
        // Traces inside a trace share its budget, or nesting them would multiply it.
        let steps = if self.trace.is_some() { self.steps } else { 0 };
        let fresh = Machine::new(self.session.clone(), self.mode);
        let mut tracer = Machine {
            trace: Some(trace),
            site,
            steps,
            depth: self.depth,
            place: Place { epoch: self.place.epoch, ..fresh.place },
            files_may_differ: self.files_may_differ,
            is_observed: self.is_observed,
            ..fresh
        };
        let result = explore(&mut tracer).map_err(|error| error.at(site));
        self.has_made_random_stage |= tracer.has_made_random_stage;
        self.steps += if self.trace.is_some() { tracer.steps - steps } else { 0 };
        result
    }

    fn trace_call(&mut self, function: &Value, input: &ElementSpec) -> Result<Traced> {
        let site = self.site;
        let element = Value::symbolic(input, &mut |spec| self.new_slot(spec).1)?;
        if !input.leaves().iter().all(|leaf| matches!(leaf, ItemSpec::Tensor(_))) {
            self.obstruct(Error::not_known_yet("its elements are not known to be tensors"));
        }
        let deeds = self.deeds;
        let called = self.call_on_element(function, element.clone()).map_err(Exit::from);
        let result = match self.tolerate(called) {
            Ok(result) => result,
            Err(Exit::Error(error)) => return Err(error),
            Err(_) => unreachable!("a jump doesn't leave its function"),
        };
        self.site = site;
        let parts = self.parts(&result).map_err(|error| error.within("the function's result can't be an element"))?;
        let tensors = self.tensors_behind(&parts);
        let inputs = tensors.as_ref().and_then(|all| all.try_map(|term| self.graph_input(term).ok_or(())).ok());
        let Trace { actions, slots, obstacle, promotions, .. } = self.trace.take().expect("the machine is tracing");
        let gives_dataset = || Error::not_known_yet("it gives a dataset");
        let graph = match (obstacle, inputs) {
            (None, Some(inputs)) => Ok(Arc::new(Graph::new(actions, &inputs, slots))),
            (obstacle, _) => Err(obstacle.unwrap_or_else(gives_dataset)),
        };
        let (graph, sliced) = match (graph, &parts, tensors) {
            (Ok(graph), Tree::Leaf(Part::Dataset(_)), Some(tensors)) => {
                (Err(gives_dataset()), Some((graph, tensors.map(|term| ItemSpec::Tensor(term.spec())))))
            }
            (graph, ..) => (graph, None),
        };
        let batching = batching(&element, &result).filter(|_| self.deeds == deeds);
        Ok(Traced { result, spec: parts.map(Part::spec), graph, promotions: Arc::new(promotions), sliced, batching })
    }

    /// What a graph for this result would compute: its own tensors, or those whose slices it is.
    fn tensors_behind(&self, result: &Tree<Part>) -> Option<Tree<Term>> {
        match (result, self.trace.as_ref().and_then(|trace| trace.sliced.as_ref())) {
            (Tree::Leaf(Part::Dataset(given)), Some((slices, tensors))) if given.is(slices) => Some(tensors.clone()),
            _ => result.try_map(|part| if let Part::Term(term) = part { Ok(term.clone()) } else { Err(()) }).ok(),
        }
    }

    /// Tells a trace that `slices` stands for those of `tensors`.
    pub fn note_slices(&mut self, slices: &Dataset, tensors: Tree<Term>) {
        // A sparse tensor may have more rows than memory holds, so it must be cut as it is read.
        let suits = |term: &&Term| term.spec().kind != Kind::Sparse && term.spec().shape.rank().is_some();
        if let Some(trace) = self.trace.as_mut().filter(|_| tensors.leaves().iter().all(suits)) {
            trace.sliced = Some((slices.clone(), tensors));
        }
    }
}

/// The size and `drop_remainder` of the batches, if `result` is those of the datasets in `window`, in its structure.
fn batching(window: &Value, result: &Value) -> Option<(usize, bool)> {
    let Value::Dataset(result) = result else { return None };
    let as_dataset = &mut |leaf: &Value| match leaf {
        Value::Dataset(part) => Ok(Tree::Leaf(part.clone())),
        other => Err(other.mismatch("a dataset")),
    };
    let window = window.to_tree(as_dataset).ok()?;
    let of_batch = |stage: &Dataset| match &stage.node {
        Node::Batch { sizes, drop_remainder, collate, .. }
            if sizes.len() == 1 && collate.is_blind() && !stage.is_placeholder =>
        {
            Some((sizes[0], *drop_remainder))
        }
        _ => None,
    };
    // The parts that `stage` puts side by side, if it does so in the window's structure.
    let parts = |stage: &Dataset| match &stage.node {
        Node::Zip(structure) => (*structure == window.map(|_| ())).then(|| stage.inputs.clone()),
        _ => matches!(window, Tree::Leaf(_)).then(|| vec![stage.clone()]),
    };
    let (batching, batched): (_, Vec<_>) = match of_batch(result) {
        Some(batching) => (batching, parts(&result.inputs[0])?),
        None => {
            let batches = parts(result)?;
            let batching =
                of_batch(&batches[0]).filter(|&first| batches.iter().all(|batch| of_batch(batch) == Some(first)))?;
            (batching, batches.iter().map(|batch| batch.inputs[0].clone()).collect())
        }
    };
    batched.iter().zip(window.leaves()).all(|(own, part)| own.is(part)).then_some(batching)
}

impl StageFunction {
    /// Traces it again for elements of `input`, which is more exact than the spec that the stage was built on.
    fn trace_for(&self, input: &ElementSpec) -> Result<Traced> {
        let Callee { function, site, .. } = &self.callee;
        let mut machine = self.callee.machine(Mode::Run);
        machine.place.epoch = Some(0);
        machine.in_trace(*site, |tracer| tracer.trace_call(function, input))
    }

    /// The spec of the elements in `chunk`, with any sizes, and with the traits that its input was known to have.
    fn spec_like(&self, chunk: &Chunk) -> Option<ElementSpec> {
        let found = chunk.spec().map_tensors("", |spec| Ok(spec.with_shape(spec.shape.without_sizes()))).ok()?;
        let with_traits = |item: &ItemSpec, spec: &TensorSpec| match item {
            ItemSpec::Tensor(own) => Ok(ItemSpec::Tensor(own.clone().with_traits(spec.traits))),
            other => Ok(other.clone()),
        };
        Some(self.input.conform(&found, &with_traits).unwrap_or(found))
    }

    fn machine_at(&self, scope: Scope) -> Machine {
        let mut machine = self.callee.machine(Mode::Run);
        let host_key = self.callee.host_key;
        machine.place = Place { scope, epoch: Some(scope.inner_epoch()), host_key, ..Place::default() };
        machine.promotions = Some(self.traced.promotions.clone()).filter(|promotions| !promotions.is_empty());
        machine
    }

    /// The `result` of a call, as an element of the spec that the trace found.
    fn element_of(&self, result: Result<Value>, machine: &mut Machine) -> Result<Element> {
        let fit = |item: &Item, spec: &TensorSpec| match item {
            Item::Tensor(tensor) if tensor.spec() == spec.without_traits() => Ok(item.clone()),
            Item::Tensor(tensor) if tensor.spec().join(spec).is_ok() => {
                Ok(Item::Tensor(tensor.with_flat_values(tensor.flat_values().promoted(spec.dtype)?)))
            }
            _ => bail!(
                "the function gave {}, but for other elements {spec}", item.spec();
                "give all the same kind of value"
            ),
        };
        result
            .and_then(|result| machine.promoted(&result, &self.traced.result))
            .and_then(|result| machine.element(&result))
            .and_then(|element| self.traced.spec.conform(&element, &fit))
            .map_err(|error| error.at(self.callee.site))
    }
}

impl Function for StageFunction {
    fn graph(&self, chunk: &Chunk) -> Option<Arc<Graph>> {
        const MOST_GRAPHS: usize = 16;
        let Some(graphs) = &self.later_graphs else { return self.traced() };
        let mut graphs = graphs.lock().unwrap_or_else(PoisonError::into_inner);
        let input = self.spec_like(chunk)?;
        if graphs.len() < MOST_GRAPHS && !graphs.iter().any(|(known, _)| *known == input) {
            // If tracing fails, so will the call for an element, which gives the better error.
            graphs.push((input.clone(), self.trace_for(&input).and_then(|traced| traced.graph).ok()));
        }
        graphs.iter().find(|(known, _)| *known == input)?.1.clone()
    }

    fn check_on(&self, sample: &Chunk) -> Result<()> {
        let input = self.spec_like(sample).filter(|_| !self.input.is_ranked());
        // Whether a value may be missing is only guessed from a sample, and a script may rightly know better.
        input.map_or(Ok(()), |input| self.trace_for(&input.without_traits()).map(drop))
    }

    fn host_code(&self) -> HostCode {
        self.host_code
    }

    fn sliced(&self) -> Option<(Arc<Graph>, ElementSpec)> {
        self.traced.sliced.clone()
    }

    fn traced(&self) -> Option<Arc<Graph>> {
        self.traced.graph.as_ref().ok().cloned()
    }

    fn fixed_graph(&self) -> Option<Arc<Graph>> {
        self.traced().filter(|_| self.later_graphs.is_none())
    }

    fn batches_its_window(&self) -> Option<(usize, bool)> {
        self.traced.batching
    }

    fn given_dataset(&self) -> Option<Dataset> {
        if let Value::Dataset(given) = &self.traced.result { Some(given.clone()) } else { None }
    }

    fn call(&self, element: Element, scope: Scope) -> Result<Element> {
        let mut machine = self.machine_at(scope);
        let result = machine.call_on_element(&self.callee.function, Value::from_element_of(&element, &self.input)?);
        self.element_of(result, &mut machine)
    }

    /// A host's function that is given the elements as they are gets them all in one visit.
    fn call_each(&self, chunk: &Chunk, scope: Scope) -> Option<Pieces> {
        let Value::Foreign(function) = &self.callee.function else { return None };
        let arity = function.arity();
        let unpacked =
            matches!(chunk.table_lanes(), Tree::Tuple(items) if *arity.end() > 1 && arity.contains(&items.len()));
        if !unpacked && *arity.start() > 1 {
            return None;
        }
        let key = key_after(self.callee.host_key);
        let seeds: Vec<_> = (0..chunk.len()).map(|row| scope.advanced(row).host_seed(key)).collect();
        let mut machine = self.machine_at(scope);
        let results = function.call_on_rows(chunk, &self.input, unpacked, &seeds, &mut machine);
        Some(Chunk::pack(results.into_iter().map(|result| {
            let result = result.and_then(|result| machine.as_stated(&**function, result));
            self.element_of(result, &mut machine)
        })))
    }
}
