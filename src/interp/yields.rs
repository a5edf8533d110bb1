//! A generator as a dataset: restarted for each pass, with every element checked against the spec.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::compile::{Compiler, GeneratorCall, Quickened};
use super::conforming::Giver;
use super::foreign::require_repeatable;
use super::generator::{Generator, Producer, Progress};
use super::invoke::Argument;
use super::machine::{Exit, Flow, Place};
use super::value::Closure;
use super::{Effects, Foreign, Machine, Mode, Role, Value, Yielded};
use crate::error::{Culprit, Error, Result, Site};
use crate::plan::graph::Graph;
use crate::plan::{Chunk, Element, ElementSpec, Generate, Generated, Generation, Item, Node, Scope, Size, Stage};
use crate::tensor::{Tree, mix};

/// A chunk is closed after this many statements or bytes, or about this long, whichever comes first.
const CHUNK_STEPS: usize = 1 << 11;
pub(super) const CHUNK_BYTES: usize = 512 << 10;
pub(super) const CHUNK_TIME: Duration = Duration::from_millis(10);

impl Machine {
    /// The dataset of what `closure` yields. With no `spec`, the first element's dtypes and ranks make one.
    pub fn generator(
        &mut self,
        closure: &Arc<Closure>,
        arguments: Vec<Argument>,
        spec: Option<ElementSpec>,
    ) -> Result<Stage> {
        let explore = |tracer: &mut Machine| {
            let spec = tracer.explore_generator(closure, arguments.clone(), spec)?;
            Ok((spec, tracer.has_made_random_stage, tracer.trace.take()))
        };
        let (spec, makes_random_stage, trace) = self.in_trace(self.site, explore)?;
        let call = GeneratorCall { closure: closure.clone(), arguments: arguments.clone(), spec: spec.clone() };
        if self.is_compiling() && self.recording().generator.replace(call.clone()).is_some() {
            self.obstruct(Error::not_known_yet("it calls generators in several places"));
        }
        if !arguments.iter().all(|argument| argument.value.is_known()) {
            return Ok(Stage::unknown(spec, Size::Unknown));
        }
        let effects = arguments.iter().map(|argument| argument.value.effects()).fold(closure.effects, Effects::union);
        let key = if effects.draws { self.stage_key() } else { 0 };
        let closure = closure.clone();
        let start = move |mut machine: Machine, _| match machine.enter(&closure, arguments.clone()) {
            Err(Exit::Error(error)) => Err(error),
            _ => Ok(Generator::new(machine, closure.function.body.clone())),
        };
        let stage = self.yielding(spec, key, Some(call), start);
        if let (Node::Generator(generate), Some(trace), true) = (&stage.node, trace, effects.draws) {
            let graph = || Graph::new(trace.actions, &Tree::Tuple(vec![]), trace.slots);
            self.note(|findings| findings.generators.push((generate.clone(), graph())));
        }
        Ok(Stage { has_effects: effects.acts, is_random: effects.draws || makes_random_stage, ..stage })
    }

    /// As [`Self::generator`], for a host's function.
    pub fn foreign_generator(
        &mut self,
        function: Arc<dyn Foreign>,
        arguments: Vec<Argument>,
        spec: Option<ElementSpec>,
    ) -> Stage {
        let site = self.site;
        let key = self.next_host_key();
        let spec = spec.or_else(|| function.stated_spec().cloned()).unwrap_or(ElementSpec::UNKNOWN);
        self.yielding(spec, 0, None, move |mut machine, must_repeat| {
            let seed = machine.place.scope.host_seed(key);
            if must_repeat && function.role() != Role::Batches {
                require_repeatable(&*function, &arguments, seed, &mut machine)?;
            }
            Ok(ForeignGenerator { values: function.generate(arguments.clone(), seed, &mut machine)?, machine, site })
        })
    }

    /// The stage whose every pass is a producer that `start` makes, on a machine of its own. It is told whether other
    /// processes count on the same elements. A script's own generator has a `call`, which can be compiled.
    fn yielding<P: Producer + 'static>(
        &self,
        spec: ElementSpec,
        key: u64,
        call: Option<GeneratorCall>,
        start: impl Fn(Machine, bool) -> Result<P> + Send + Sync + 'static,
    ) -> Stage {
        let (session, depth, element) = (self.session.clone(), self.depth, spec.clone());
        let compiler = call
            .map(|call| Arc::new(Compiler { call, session: session.clone(), depth, site: self.site, mode: self.mode }));
        let explained = compiler.clone();
        let mut generate = Generate::new(move |Generation { scope, chunk_rows, must_repeat }| {
            let scope = Scope { stage: mix(key, scope.surroundings), ..scope };
            let place = Place { scope, epoch: Some(scope.epoch), ..Place::default() };
            let generator = start(Machine { place, depth, ..Machine::new(session.clone(), Mode::Run) }, must_repeat)?;
            let walker =
                Yields { generator, spec: element.clone(), position: 0, steps: 0, ready: VecDeque::new(), chunk_rows };
            Ok(match compiler.clone().filter(|_| session.options.uses_rules) {
                Some(compiler) => Box::new(Quickened::new(walker, compiler, scope)) as Box<dyn Generated>,
                None => Box::new(walker),
            })
        });
        if let Some(compiler) = explained {
            generate.compile = Box::new(move || compiler.compile(&compiler.call.spec).map(drop));
        }
        Stage::new(Node::Generator(Arc::new(generate)), &[], spec)
    }

    /// Takes a `yield` while a generator is only explored, which stops at the first that is sure to be reached.
    pub(super) fn note_yield(&mut self, value: Value, site: Site) -> Flow<()> {
        self.yields.push((value, site));
        if self.hypothetical || self.is_in_doubt() { Ok(()) } else { Err(Exit::Return(Value::None)) }
    }

    /// Finds the errors on the way to the first element, and the spec of the elements.
    fn explore_generator(
        &mut self,
        closure: &Arc<Closure>,
        arguments: Vec<Argument>,
        spec: Option<ElementSpec>,
    ) -> Result<ElementSpec> {
        self.mode = Mode::Check;
        let outcome = self.enter(closure, arguments).and_then(|()| self.block(&closure.function.body, false));
        match outcome {
            Err(Exit::Error(error)) if error.is_fault() && self.yields.is_empty() && !self.is_in_doubt() => {
                return Err(error);
            }
            Err(Exit::Error(_)) => return Ok(spec.unwrap_or(ElementSpec::UNKNOWN)),
            _ => {}
        }
        let candidates = std::mem::take(&mut self.yields);
        if let Some(spec) = spec {
            return Ok(spec);
        }
        let specs = candidates
            .iter()
            .map(|(value, site)| self.spec_of(value).map(|spec| spec.without_sizes()).map_err(|error| error.at(*site)));
        let specs = specs.collect::<Result<Vec<_>>>()?;
        let Some(first) = specs.first().filter(|first| first.is_ranked()) else { return Ok(ElementSpec::UNKNOWN) };
        let is_like_first = |spec: &ElementSpec| spec.without_traits() == first.without_traits();
        let joined =
            specs.iter().try_fold(first.clone(), |all, spec| all.join(spec).ok().filter(|_| is_like_first(spec)));
        Ok(joined.unwrap_or(ElementSpec::UNKNOWN))
    }
}

struct ForeignGenerator {
    values: Yielded,
    machine: Machine,
    site: Site,
}

impl Producer for ForeignGenerator {
    fn step(&mut self) -> Result<Progress> {
        Ok(self.values.next().transpose()?.map_or(Progress::Finished, |value| Progress::Yielded(value, self.site)))
    }

    fn machine(&mut self) -> &mut Machine {
        &mut self.machine
    }
}

/// A pass that the walker or the host makes.
pub(super) struct Yields<P> {
    generator: P,
    pub spec: ElementSpec,
    /// How many elements and errors it has made, and in how many steps.
    pub position: u64,
    pub steps: u64,
    pub ready: VecDeque<Result<Chunk>>,
    pub chunk_rows: usize,
}

impl<P: Producer> Yields<P> {
    /// How many of those that it has made it has not yet given.
    pub fn waiting(&self) -> u64 {
        self.ready.iter().map(|piece| piece.as_ref().map_or(1, Chunk::len) as u64).sum()
    }

    fn element(&mut self, value: &Value) -> Result<Element> {
        let element = self.generator.machine().element_like(value, &self.spec, Giver::Generator)?;
        if self.spec == ElementSpec::UNKNOWN {
            self.spec = element.map(Item::spec).without_sizes();
        }
        Ok(element)
    }
}

impl<P: Producer> Generated for Yields<P> {
    fn next(&mut self, demand: u64) -> Result<Option<Chunk>> {
        let (mut results, mut bytes, start) = (Vec::new(), 0, Instant::now());
        for _ in 0..if self.ready.is_empty() { CHUNK_STEPS } else { 0 } {
            self.steps += 1;
            let result = match self.generator.step() {
                Ok(Progress::Working) => continue,
                Ok(Progress::Finished) if results.is_empty() => return Ok(None),
                Ok(Progress::Finished) => break,
                Ok(Progress::Yielded(value, site)) => self.element(&value).map_err(|error| error.at(site)),
                // It ends the generator, so to pass over it would lose all the rest.
                Err(error) if error.is_bad_element() => Err(error.blaming(Culprit::Script)),
                Err(error) => Err(error),
            };
            result.iter().for_each(|element| bytes += element.byte_size());
            results.push(
                result.map_err(|error| error.with_note(format!("in element {} of the generator", self.position))),
            );
            self.position += 1;
            let is_late = results.len().is_power_of_two() && start.elapsed() > CHUNK_TIME;
            if results.len() as u64 >= demand.min(self.chunk_rows as u64) || bytes >= CHUNK_BYTES || is_late {
                break;
            }
        }
        self.ready.extend(Chunk::pack(results));
        self.ready.pop_front().unwrap_or_else(|| Ok(Chunk::new(Tree::None, 0))).map(Some)
    }
}
