//! Traces a function once on a symbolic element, for its spec, its errors and a graph.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use super::convert::Part;
use super::machine::{Exit, Place, Trace};
use super::promotion::Promotions;
use super::{Machine, Term, Value};
use crate::error::{Error, Result, Site};
use crate::plan::graph::Graph;
use crate::plan::{Dataset, ElementSpec, ItemSpec, Node};
use crate::tensor::{Kind, Tree};

/// What tracing a function found.
pub(super) struct Traced {
    /// Its symbolic result, and that as a spec.
    pub result: Value,
    pub spec: ElementSpec,
    /// Or why there is none.
    pub graph: Result<Arc<Graph>>,
    pub promotions: Arc<Promotions>,
    /// See [`crate::plan::Function::sliced`].
    pub sliced: Option<(Arc<Graph>, ElementSpec)>,
    /// See [`crate::plan::Function::batches_its_window`].
    pub batching: Option<(usize, bool)>,
    /// Whether the graph has the turns of a loop one after another.
    pub has_unrolled: bool,
}

impl Machine {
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
            has_unrolled: false,
            recording: None,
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

    pub(super) fn trace_call(&mut self, function: &Value, input: &ElementSpec) -> Result<Traced> {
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
        let Trace { actions, slots, obstacle, promotions, has_unrolled, .. } =
            self.trace.take().expect("the machine is tracing");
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
        Ok(Traced {
            result,
            spec: parts.map(Part::spec),
            graph,
            promotions: Arc::new(promotions),
            sliced,
            batching,
            has_unrolled,
        })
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
