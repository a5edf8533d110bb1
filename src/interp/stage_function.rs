//! A script's function as a stage's. It runs as a graph if it has one, else as a program, and else by the walker.

use std::sync::{Arc, Mutex, PoisonError};

use super::compile::CompiledFunction;
use super::foreign::{functions_in, key_after};
use super::machine::Place;
use super::trace::Traced;
use super::{Draws, Foreign, Machine, Mode, Session, Value};
use crate::error::{Error, Result, Site, bail};
use crate::plan::graph::Graph;
use crate::plan::program::{Compiled, Purpose};
use crate::plan::{Callback, Chunk, Dataset, Element, ElementSpec, Function, HostCode, Item, ItemSpec, Pieces, Scope};
use crate::tensor::{TensorSpec, Tree, mix};

/// A function is traced again for at most so many kinds of element.
const MOST_KINDS: usize = 16;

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
    /// That of the machine which built the stage.
    mode: Mode,
}

struct StageFunction {
    callee: Callee,
    traced: Traced,
    input: ElementSpec,
    host_code: HostCode,
    /// If the input's spec was too vague: the graph from another trace for each kind of element that has arrived.
    later_graphs: Option<Mutex<Vec<LaterGraph>>>,
    /// Each is compiled when it is first wanted.
    programs: Mutex<Vec<KnownProgram>>,
    /// Whether it runs as a program although it has a graph.
    skips_graph: bool,
}

type KnownProgram = (Purpose, ElementSpec, Result<Arc<CompiledFunction>>);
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
        let callee =
            Callee { session: self.session.clone(), function, site, depth: self.depth, host_key, mode: self.mode };
        let (traced, makes_random_stage) = self
            .in_trace(site, |tracer| Ok((tracer.trace_call(&callee.function, input)?, tracer.has_made_random_stage)))?;
        let spec = traced.spec.clone();
        let later_graphs = (!input.is_ranked() && !effects.acts).then(Mutex::default);
        let programs = Mutex::default();
        let mut function = StageFunction {
            callee,
            traced,
            input: input.clone(),
            host_code,
            later_graphs,
            programs,
            skips_graph: false,
        };
        function.skips_graph = function.is_quicker_compiled();
        let obstacle = match &function.traced.graph {
            Err(obstacle) if function.later_graphs.is_none() => Some(obstacle.clone()),
            _ => function.skips_graph.then(|| Error::not_known_yet("it has a long loop")),
        };
        Ok(Callback {
            obstacle,
            function: Arc::new(function),
            stage,
            spec,
            has_effects: effects.acts,
            reads_files: effects.reads_files,
            is_random: draws || makes_random_stage,
            sharded: (0, 0),
            random_key: draws.then(|| self.stage_key()),
        })
    }
}

impl StageFunction {
    /// A long loop over single numbers makes a large graph, each step of which is a pass over memory.
    fn is_quicker_compiled(&self) -> bool {
        const MOST_UNROLLED_OPERATIONS: usize = 64;
        let is_long = self.traced.graph.as_ref().is_ok_and(|graph| graph.operation_count() > MOST_UNROLLED_OPERATIONS);
        let is_candidate = is_long && self.traced.has_unrolled && self.later_graphs.is_none();
        is_candidate && self.program(Purpose::Map, None).is_ok_and(|program| !program.compiled.loops_over_kernel())
    }

    /// Traces it again for elements of `input`, which is more exact than the spec that the stage was built on.
    fn trace_for(&self, input: &ElementSpec) -> Result<Traced> {
        let Callee { function, site, .. } = &self.callee;
        let mut machine = self.callee.machine(Mode::Run);
        machine.place.epoch = Some(0);
        machine.in_trace(*site, |tracer| tracer.trace_call(function, input))
    }

    /// Its program for elements like those of `sample`, which matters only if the input's spec is too vague.
    fn program(&self, purpose: Purpose, sample: Option<&Chunk>) -> Result<Arc<CompiledFunction>> {
        let found = sample.filter(|_| !self.input.is_ranked()).and_then(|sample| self.spec_like(sample));
        let input = found.as_ref().unwrap_or(&self.input);
        let mut programs = self.programs.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some((.., program)) = programs.iter().find(|(own, known, _)| *own == purpose && known == input) {
            return program.clone();
        }
        if programs.len() == MOST_KINDS {
            return Err(Error::not_known_yet("its elements are of many kinds"));
        }
        let mut machine = self.callee.machine(self.callee.mode);
        machine.place.epoch = Some(0);
        let traced = (&self.traced.result, &self.traced.spec);
        let program = machine.compile_function(&self.callee.function, input, purpose, traced).map(Arc::new);
        programs.push((purpose, input.clone(), program.clone()));
        program
    }

    /// Calls it by the walker. If it has a `program`, the result takes the dtypes that this would give.
    fn walk(&self, element: &Element, scope: Scope, program: Option<&CompiledFunction>) -> Result<Element> {
        let mut machine = self.machine_at(scope);
        let result = machine.call_on_element(&self.callee.function, Value::from_element_of(element, &self.input)?);
        let promoted = |result: Value| {
            program.and_then(|program| machine.promoted(&result, &program.result).ok()).unwrap_or(result)
        };
        let result = result.map(promoted);
        self.element_of(result, &mut machine)
    }

    fn run_program(&self, program: &CompiledFunction, chunk: &Chunk, scope: Scope) -> Pieces {
        let pieces = match self.callee.session.options.uses_rules {
            true => program.compiled.map(chunk, scope),
            false => (0..chunk.len()).map(Err).collect(),
        };
        let mut results = Pieces::new();
        for run in pieces.chunk_by(|a, b| a.is_err() && b.is_err()) {
            let declined = run.iter().filter_map(|piece| piece.as_ref().err());
            results.extend(Chunk::pack(
                declined.map(|&row| self.walk(&chunk.element(row), scope.advanced(row), Some(program))),
            ));
            results.extend(run.iter().flatten().cloned().map(Ok));
        }
        results
    }

    /// A host's function that is given the elements as they are gets them all in one visit.
    fn call_host(&self, function: &dyn Foreign, chunk: &Chunk, scope: Scope) -> Option<Pieces> {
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
            let result = result.and_then(|result| machine.as_stated(function, result));
            self.element_of(result, &mut machine)
        })))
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
        let Some(graphs) = &self.later_graphs else { return self.fixed_graph() };
        let mut graphs = graphs.lock().unwrap_or_else(PoisonError::into_inner);
        let input = self.spec_like(chunk)?;
        if graphs.len() < MOST_KINDS && !graphs.iter().any(|(known, _)| *known == input) {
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
        self.equivalent_graph().filter(|_| !self.skips_graph)
    }

    fn equivalent_graph(&self) -> Option<Arc<Graph>> {
        self.traced().filter(|_| self.later_graphs.is_none())
    }

    fn batches_its_window(&self) -> Option<(usize, bool)> {
        self.traced.batching
    }

    fn given_dataset(&self) -> Option<Dataset> {
        if let Value::Dataset(given) = &self.traced.result { Some(given.clone()) } else { None }
    }

    fn call(&self, element: Element, scope: Scope) -> Result<Element> {
        self.walk(&element, scope, None)
    }

    fn call_each(&self, chunk: &Chunk, scope: Scope) -> Option<Pieces> {
        match &self.callee.function {
            Value::Foreign(function) => self.call_host(&**function, chunk, scope),
            _ => Some(self.run_program(&*self.program(Purpose::Map, Some(chunk)).ok()?, chunk, scope)),
        }
    }

    fn compiled(&self, purpose: Purpose, sample: Option<&Chunk>) -> Option<Result<Arc<Compiled>>> {
        Some(self.program(purpose, sample).map(|program| program.compiled.clone()))
    }
}
