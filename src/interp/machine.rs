//! The evaluator's state, and the one door through which every operation is run, recorded or only checked.

use std::sync::Arc;
use std::sync::atomic::Ordering;

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::compile::{Parked, Recording};
use super::forgiving::Forgiving;
use super::promotion::Promotions;
use super::term::Node;
use super::value::Closure;
use super::{ReadFrom, Session, Term, Value};
use crate::engine::{Context, Reader};
use crate::error::{Error, ErrorKind, Result, Site};
use crate::plan::graph::{Action, Input};
use crate::plan::{Dataset, Scope, Seeding};
use crate::syntax::ast::Slot;
use crate::tensor::ops::formula::Fusible;
use crate::tensor::ops::missing::tests_for_missing;
use crate::tensor::{
    DType, Dense, MultiOp, OnMissing, Op, Operand, Outputs, Shape, Tensor, TensorSpec, Traits, Tree, mix,
};

/// A check computes tensors up to this size, and goes on with only the specs of larger ones.
const CHECKED_VALUES: usize = 1 << 14;
/// The expressions that a check or a trace evaluates before it stops entering functions and unrolling loops.
const STEP_BUDGET: u64 = 200_000;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Mode {
    Run,
    /// No effects and no bulk data. Whatever can't be known is unknown, so no script that would run is refused.
    Check,
}

/// Why evaluation leaves an expression early.
pub(super) enum Exit {
    Error(Error),
    Break,
    Continue,
    Return(Value),
}

impl Exit {
    /// For the outcome of a whole function, which no jump leaves.
    pub fn into_error(self) -> Error {
        if let Exit::Error(error) = self { error } else { unreachable!("a jump doesn't leave its function") }
    }
}

impl From<Error> for Exit {
    fn from(error: Error) -> Exit {
        Exit::Error(error)
    }
}

pub(super) type Flow<T = Value> = Result<T, Exit>;

/// The locals of the running function, or of the script.
#[derive(Default)]
pub(super) struct Frame {
    pub slots: Vec<Value>,
    pub closure: Option<Arc<Closure>>,
    /// While both sides of an `if` are explored: each slot written, and what it held unless it was just declared.
    pub journal: Option<Vec<(Slot, Option<Value>)>>,
    pub possible_jumps: PossibleJumps,
    /// While compiling: the paths that have jumped.
    pub parked: Vec<Parked>,
}

/// Jumps that were made on only one side of a symbolic `if`.
#[derive(Clone, Copy, Default)]
pub(super) struct PossibleJumps {
    pub may_have_left_loop: bool,
    pub may_have_returned: bool,
}

/// The graph of a stage's function, as it is recorded.
pub(super) struct Trace {
    pub id: u64,
    pub actions: Vec<(Action, Site)>,
    pub slots: usize,
    /// Why no graph can stand for the function, if none can.
    pub obstacle: Option<Error>,
    pub promotions: Promotions,
    /// The last dataset made of the slices of symbolic tensors, and those.
    pub sliced: Option<(Dataset, Tree<Term>)>,
    pub has_unrolled: bool,
    /// If it is for a program, and not a graph.
    pub recording: Option<Box<Recording>>,
}

/// Where a machine is running, which decides its random draws and the epochs of its datasets.
#[derive(Clone, Copy, Default)]
pub(super) struct Place {
    pub scope: Scope,
    /// Inside a stage's function or a generator: the epoch of every dataset that runs there.
    pub epoch: Option<u64>,
    pub draws: u64,
    /// Tells apart the turns of the loops that are under way.
    pub turn: u64,
    pub random_stages: u64,
    /// Changes with each call of the host's code, and each stage that makes such calls. It is apart from the counts
    /// above, so that the script's own draws are the same whatever that code does.
    pub host_key: u64,
}

pub struct Machine {
    pub session: Arc<Session>,
    pub(super) mode: Mode,
    pub(super) trace: Option<Trace>,
    /// What the trace of the stage function that is running found.
    pub(super) promotions: Option<Arc<Promotions>>,
    pub(super) frame: Frame,
    pub(super) place: Place,
    /// How often each `for` over a dataset has started.
    pub(super) loop_epochs: FxHashMap<Site, u64>,
    /// The operator or call being evaluated.
    pub(super) site: Site,
    pub(super) depth: usize,
    pub(super) steps: u64,
    /// How many effects, passes and assertions have been met.
    pub(super) deeds: u64,
    /// Whether the code being explored might never be reached.
    pub(super) hypothetical: bool,
    /// While a generator is explored: what it might yield first.
    pub(super) yields: Vec<(Value, Site)>,
    /// In a check: whether a run would have written files by now, so that those on disk prove nothing.
    pub(super) files_may_differ: bool,
    /// Whether it, or a trace inside it, has made a stage that draws on the seed.
    pub(super) has_made_random_stage: bool,
    /// In a check: whether values go to the findings.
    pub(super) is_observed: bool,
    pub(super) is_asserting: bool,
    /// Whether an operation that fails on bad data gives a missing value instead.
    pub(super) forgives: bool,
    /// The latest results of `io.read_file`, each with its path. They are kept only while some images have boxes.
    pub(super) recent_reads: Vec<(Term, Term)>,
}

impl Machine {
    pub(super) fn new(session: Arc<Session>, mode: Mode) -> Machine {
        let scope = Scope { seed: session.seed(), ..Scope::default() };
        Machine {
            session,
            mode,
            trace: None,
            promotions: None,
            frame: Frame::default(),
            place: Place { scope, ..Place::default() },
            loop_epochs: FxHashMap::default(),
            recent_reads: Vec::new(),
            site: Site::default(),
            depth: 0,
            steps: 0,
            deeds: 0,
            hypothetical: false,
            yields: vec![],
            files_may_differ: false,
            has_made_random_stage: false,
            is_observed: false,
            is_asserting: false,
            forgives: false,
        }
    }

    pub fn is_checking(&self) -> bool {
        self.mode == Mode::Check
    }

    /// Whether it is checking or tracing, so that values may be symbolic and no effect may happen.
    pub fn is_abstract(&self) -> bool {
        self.is_checking() || self.trace.is_some()
    }

    pub fn is_in_stage(&self) -> bool {
        self.trace.is_some() || self.place.epoch.is_some()
    }

    pub(super) fn is_over_budget(&self) -> bool {
        self.is_abstract() && self.steps > STEP_BUDGET
    }

    /// Whether an effect or a pass over a dataset should happen now. If not, no graph can stand for this function.
    pub fn may_act(&mut self, reason: &str) -> bool {
        self.deeds += 1;
        if self.is_abstract() {
            self.obstruct(Error::not_known_yet(reason));
        }
        !self.is_abstract()
    }

    /// Looks at the disk, unless a check can't trust it. A failure in code that might never run is "not known yet".
    pub fn consult_files<T>(&self, look: impl FnOnce() -> Result<T>) -> Result<T> {
        if self.files_may_differ {
            return Err(Error::not_known_yet("the script writes files"));
        }
        look().map_err(|error| match self.hypothetical && error.is_fault() {
            true => Error::not_known_yet("a file might not be needed"),
            false => error,
        })
    }

    pub(super) fn obstruct(&mut self, reason: Error) {
        if let Some(trace) = &mut self.trace {
            trace.obstacle.get_or_insert(reason.at(self.site));
        }
    }

    /// Carries on from "not known yet" with an unknown value.
    pub(super) fn tolerate(&mut self, result: Flow) -> Flow {
        match result {
            Err(Exit::Error(error)) if error.kind == ErrorKind::NotKnownYet && self.is_abstract() => {
                self.obstruct(error);
                Ok(Value::Unknown)
            }
            other => other,
        }
    }

    pub fn apply(&mut self, op: impl Op, inputs: &[Term]) -> Result<Term> {
        Ok(self.apply_multi(op, inputs)?.swap_remove(0))
    }

    /// Runs `op` if its inputs are known. Otherwise checks its specs and, while tracing, records it.
    pub fn apply_multi(&mut self, op: impl MultiOp + 'static, inputs: &[Term]) -> Result<Outputs<Term>> {
        if !tests_for_missing(&op) {
            self.decline_none(inputs)?;
        }
        if self.forgives && !self.is_asserting && op.treatment().on_missing != OnMissing::Ignore {
            return self.apply_as_it_is(Forgiving(Box::new(op)), inputs);
        }
        self.apply_as_it_is(op, inputs)
    }

    fn apply_as_it_is(&mut self, op: impl MultiOp, inputs: &[Term]) -> Result<Outputs<Term>> {
        match self.run_now(&op, inputs) {
            Ok(Some(outputs)) => Ok(outputs),
            // A failure on a side that no element may take is left for the elements that do.
            Err(error) if !self.hypothetical => Err(error),
            _ => self.record(Arc::new(op), inputs),
        }
    }

    /// Runs a call that is made for its check, so that its value may well be dropped.
    pub fn asserting<T>(&mut self, check: impl FnOnce(&mut Machine) -> T) -> T {
        self.deeds += 1;
        let outer = std::mem::replace(&mut self.is_asserting, true);
        let outcome = check(self);
        self.is_asserting = outer;
        outcome
    }

    /// Applies an operation whose point is to fail, where it is reached and nowhere else.
    pub fn guard(&mut self, op: impl Op, inputs: &[Term]) -> Result<()> {
        let outputs = self.asserting(|machine| match machine.trace.is_some() || machine.hypothetical {
            true => machine.record(Arc::new(op), inputs),
            false => machine.apply_multi(op, inputs),
        });
        outputs.map(drop)
    }

    fn run_now(&self, op: &(dyn MultiOp + 'static), inputs: &[Term]) -> Result<Option<Outputs<Term>>> {
        let known = inputs.iter().map(|input| input.known().cloned()).collect::<Option<SmallVec<[Tensor; 3]>>>();
        let Some(tensors) = known else { return Ok(None) };
        if self.is_checking() {
            let specs = op.result_specs(&inputs.iter().map(Term::operand).collect::<Vec<_>>())?;
            let is_bulky = |spec: &TensorSpec| spec.shape.size().is_some_and(|size| size > CHECKED_VALUES);
            if specs.iter().any(is_bulky) || tensors.iter().any(|tensor| tensor.byte_size() > 8 * CHECKED_VALUES) {
                return Ok(None);
            }
        }
        let results = op.run(&tensors)?.into_iter().map(Term::from);
        if inputs.iter().all(|input| input.traits().is_empty()) {
            return Ok(Some(results.collect()));
        }
        Ok(Some(
            results.zip(specs_with_traits(op, inputs)?).map(|(result, spec)| result.joined_with(spec.traits)).collect(),
        ))
    }

    /// Checks the specs of `op` and, while tracing, adds it to the graph. It is never run now.
    pub fn record(&mut self, op: Arc<dyn MultiOp>, inputs: &[Term]) -> Result<Outputs<Term>> {
        let specs = specs_with_traits(&*op, inputs)?;
        // Under an `if`, or after one that may leave, the script may have seen to the missing values.
        if !self.hypothetical && !self.is_in_doubt() {
            op.refuse_optional(&inputs.iter().map(Term::operand).collect::<Vec<_>>())?;
        }
        let fusible = op.pointwise().and_then(|op| Fusible::new(op, inputs.iter().map(Term::spec), &specs[0]));
        let read_from = ReadFrom::after(&*op, inputs);
        let Some(inputs) = inputs.iter().map(|input| self.graph_input(input)).collect::<Option<Vec<_>>>() else {
            return Ok(specs.into_iter().map(|spec| Term::opaque(spec).with_read_from(read_from.clone())).collect());
        };
        let (outputs, terms) = specs.into_iter().map(|spec| self.new_slot(spec)).unzip();
        self.push(Action::Apply { op, inputs, outputs, is_assertion: self.is_asserting, fusible });
        Ok(terms)
    }

    /// How the graph being traced reaches `term`, if it does.
    pub(super) fn graph_input(&mut self, term: &Term) -> Option<Input> {
        let input = match (term.known(), term.node()) {
            (Some(tensor), _) => Some(Input::Constant(tensor.clone())),
            (_, Some(node)) if self.trace.as_ref().is_some_and(|trace| trace.id == node.trace) => {
                Some(Input::Slot(node.slot))
            }
            // A check never runs its graphs, and a run will have the value.
            _ if self.is_checking() && self.trace.is_some() => Some(Input::Slot(self.new_slot(term.spec()).0)),
            _ => None,
        };
        if input.is_none() {
            self.obstruct(Error::not_known_yet("a value isn't known while tracing"));
        }
        input
    }

    /// A slot of the graph being traced, and the term in it. Outside a trace the term is opaque.
    pub(super) fn new_slot(&mut self, spec: TensorSpec) -> (usize, Term) {
        let Some(trace) = &mut self.trace else { return (0, Term::opaque(spec)) };
        trace.slots += 1;
        trace.recording.iter_mut().for_each(|recording| recording.listing.specs.push(spec.clone()));
        (trace.slots - 1, Term::symbolic(spec, Some(Node { trace: trace.id, slot: trace.slots - 1 })))
    }

    pub(super) fn push(&mut self, action: Action) {
        if let Some(trace) = &mut self.trace {
            trace.actions.push((action, self.site));
        }
    }

    /// The key of the next random draw: a uint64[2]. An operation's own `seed` replaces the script's.
    pub fn draw_key(&mut self, seed: Option<i64>) -> Term {
        self.key_of(seed.map_or(Seeding::Script, |seed| Seeding::Own(seed as u64)))
    }

    /// Likewise, but all the calls of `name` with one `seed` draw alike for an element, in one turn of a loop.
    pub fn paired_key(&mut self, name: &str, seed: Option<i64>) -> Term {
        if seed.is_some() && self.is_compiling() && self.recording().loops > 0 {
            self.obstruct(Error::not_known_yet("it pairs seeded draws inside a loop"));
        }
        let salt = mix(farmhash2::fingerprint64(name.as_bytes()), self.place.turn);
        self.key_of(seed.map_or(Seeding::Script, |seed| Seeding::Paired(mix(seed as u64, salt))))
    }

    /// Runs turn `number` of a loop.
    pub fn in_turn<T>(&mut self, number: u64, run: impl FnOnce(&mut Machine) -> T) -> T {
        let outer = self.place.turn;
        self.place.turn = mix(outer, number);
        let outcome = run(self);
        self.place.turn = outer;
        outcome
    }

    fn key_of(&mut self, seeding: Seeding) -> Term {
        if self.is_abstract() {
            let (output, key) = self.new_slot(TensorSpec::dense(DType::UInt64, [Some(2)]));
            self.push(Action::Draw { seeding, output });
            return key;
        }
        self.note_draw(matches!(seeding, Seeding::Script));
        self.place.draws += 1;
        Dense::vector(self.place.scope.draw(self.place.draws - 1, seeding).to_vec()).into()
    }

    pub(super) fn note_draw(&self, uses_seed: bool) {
        if uses_seed && self.place.epoch.is_none() {
            self.session.has_drawn.store(true, Ordering::Relaxed);
        }
    }

    /// A key for a new random stage. It follows from how many came before, never from a place in the source.
    pub fn stage_key(&mut self) -> u64 {
        self.place.random_stages += 1;
        self.has_made_random_stage = true;
        mix(self.place.scope.stage, self.place.random_stages)
    }

    pub fn set_seed(&mut self, seed: u64) {
        self.session.suggest_seed(seed);
        (self.place.scope.seed, self.place.draws) = (self.session.seed(), 0);
    }

    /// Starts a pass. Inside a stage it has that stage's epoch, and no threads of its own.
    pub fn open_at(&self, dataset: &Dataset, epoch: u64) -> Result<Reader> {
        self.note_draw(dataset.is_random);
        let Some(epoch) = self.place.epoch else { return dataset.start(&self.session.context(epoch)) };
        let mut context = Context::new(self.place.scope.seed, epoch, 1);
        (context.salt, context.chunk_rows) = (self.place.scope.salt(), self.session.options.chunk_rows);
        context.uses_rules = self.session.options.uses_rules;
        dataset.start(&context)
    }

    /// Starts a pass at epoch 0; none while checking or tracing.
    pub fn open(&mut self, dataset: &Dataset) -> Result<Option<Reader>> {
        self.note(|findings| match self.trace {
            Some(_) => findings.consumed.push(dataset.clone()),
            None => findings.opened.push(dataset.clone()),
        });
        self.may_act("it runs a dataset").then(|| self.open_at(dataset, 0)).transpose()
    }
}

/// The specs of the results. A size is inferred if the rule can't find it from stated sizes alone.
fn specs_with_traits(op: &(dyn MultiOp + 'static), inputs: &[Term]) -> Result<Outputs<TensorSpec>> {
    let operands: Vec<_> = inputs.iter().map(Term::operand).collect();
    let mut specs = op.result_specs(&operands)?;
    if operands.iter().any(|operand| operand.traits.inferred_axes != 0) {
        let stated: Vec<_> =
            operands.into_iter().map(|operand| Operand { spec: operand.stated(), ..operand }).collect();
        let stated = op.result_specs(&stated).unwrap_or_default();
        for (output, spec) in specs.iter_mut().enumerate() {
            let shape = stated.get(output).map_or(Shape::ANY_RANK, |stated| stated.shape.clone());
            spec.traits.inferred_axes = Traits::axes_beyond(&spec.shape, &shape);
        }
    }
    Ok(specs)
}
