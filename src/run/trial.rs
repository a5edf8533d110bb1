//! Tries a host's code on a few elements before any pass, since nothing else tells what it gives.
//!
//! Each stage is run on a sample of its input alone, so a trial is cheap whatever the stage. What it finds is only
//! reported. A pass never relies on it, since a later element may differ from the first.

use std::sync::Arc;
use std::time::{Duration, Instant};

use rustc_hash::FxHashMap;

use crate::engine::{Context, source};
use crate::error::{Culprit, Error, Result, Site, fault};
use crate::interp::digest::Digest;
use crate::interp::{Session, Value};
use crate::limits::with_stack;
use crate::plan::rules::any_stage;
use crate::plan::{Batched, Chunk, Dataset, ElementSpec, Node};
use crate::tensor::Tree;

const SAMPLE_ROWS: usize = 16;
/// A host's function may be a large model, so it gets fewer.
const HOST_ROWS: usize = 2;
/// Two random verdicts often agree, so a predicate is asked up to this often, while that is quick.
const PREDICATE_ROUNDS: usize = 16;
const PREDICATE_TIME: Duration = Duration::from_millis(100);

const SEED_IT: &str = "draw from `random`, `numpy.random` or `torch`, or seed your generator with \
    `tfpipe.element_seed()` in each call";

pub struct Trial<'a> {
    session: &'a Arc<Session>,
    samples: FxHashMap<usize, Option<Chunk>>,
}

impl<'a> Trial<'a> {
    pub fn new(session: &'a Arc<Session>) -> Trial<'a> {
        Trial { session, samples: FxHashMap::default() }
    }

    /// Finds the errors in the functions that follow the host's code, and warns of code that the seed doesn't decide.
    /// It calls nothing where neither can be.
    pub fn check(&mut self, results: &[Dataset]) -> Result<()> {
        let mut unrepeatable = Vec::new();
        for stage in results.iter().filter(|result| any_stage(result, calls_host)).flat_map(after_file_caches) {
            let function = match &stage.node {
                Node::Map(function) | Node::Filter(function) | Node::Keyed(function) => function,
                Node::Interleave { function, .. } => function,
                _ => continue,
            };
            let input = &stage.inputs[0];
            if !input.spec.is_ranked() && any_stage(input, calls_host) {
                let sample = self.sample(input).filter(|sample| !has_none(&sample.spec()));
                sample.map_or(Ok(()), |sample| function.function.check_on(&sample))?;
            }
            if function.function.host_code().may_draw && !self.repeats(stage) {
                unrepeatable.extend(stage.site());
            }
        }
        for &site in &unrepeatable {
            self.session.warn(not_repeatable(site, "a seed or a state won't give the same values again"));
        }
        _ = self.session.unrepeatable.set(unrepeatable);
        Ok(())
    }

    /// The spec of `dataset`. Where the host's code hides that, it has the dtypes and ranks of the first elements.
    pub fn spec(&mut self, dataset: &Dataset) -> ElementSpec {
        let is_hidden = !dataset.spec.is_ranked() && any_stage(dataset, calls_host);
        let sample = is_hidden.then(|| self.sample(dataset)).flatten();
        sample.map_or_else(|| dataset.spec.clone(), |sample| sample.spec().without_sizes())
    }

    /// Whether `stage` gives the same for its sample each time.
    fn repeats(&mut self, stage: &Dataset) -> bool {
        let first = digest(self.own_sample(stage));
        let start = Instant::now();
        let rounds = if let Node::Filter(_) = stage.node { PREDICATE_ROUNDS } else { 1 };
        (0..rounds)
            .take_while(|&round| round == 0 || start.elapsed() < PREDICATE_TIME)
            .all(|_| digest(self.new_sample(stage)) == first)
    }

    /// Some elements like those of `stage`. None if there are none, or if they can't be had cheaply and harmlessly.
    fn sample(&mut self, stage: &Dataset) -> Option<Chunk> {
        let is_filter = matches!(stage.node, Node::Filter(_));
        self.own_sample(stage).or_else(|| is_filter.then(|| self.sample(&stage.inputs[0])).flatten())
    }

    /// What `stage` itself makes of the samples of its inputs, which for a filter may be nothing.
    fn own_sample(&mut self, stage: &Dataset) -> Option<Chunk> {
        if let Some(known) = self.samples.get(&stage.id()) {
            return known.clone();
        }
        let sample = with_stack(|| self.new_sample(stage));
        self.samples.insert(stage.id(), sample.clone());
        sample
    }

    fn new_sample(&mut self, stage: &Dataset) -> Option<Chunk> {
        let node = match &stage.node {
            _ if stage.has_effects => return None,
            // A generator or a pipe may not give its elements twice.
            Node::Generator(_) | Node::Unknown => return None,
            Node::Files(files) if files.paths.first().is_none_or(|file| file.size().is_none()) => return None,
            // These would read or write much besides the sample.
            Node::CacheInFile(_) | Node::Join(_) | Node::Resample { .. } => return None,
            Node::Shuffle(_) | Node::Repeat(_) | Node::Shard { .. } | Node::Cache(_) | Node::AtEpoch(_) => {
                return self.sample(&stage.inputs[0]);
            }
            Node::Skip(_) | Node::IgnoreErrors { .. } | Node::Mix(_) | Node::Sample { .. } | Node::Choose { .. } => {
                return self.sample(&stage.inputs[0]);
            }
            Node::Partition { .. } | Node::Period(_) | Node::Sort { time: None, .. } => {
                let input = &stage.inputs[0];
                let unkeyed = if let Node::Keyed(_) = input.node { &input.inputs[0] } else { input };
                return self.sample(unkeyed);
            }
            Node::Batch { sizes, earlier, collate, .. } => Node::Batch {
                sizes: sizes.clone(),
                earlier: earlier.clone(),
                drop_remainder: false,
                collate: collate.clone(),
            },
            node => node.clone(),
        };
        let rows = if calls_host(stage) && !matches!(node, Node::Filter(_)) { HOST_ROWS } else { SAMPLE_ROWS };
        let as_table = |input: &Dataset| {
            let (sample, _) = self.sample(input)?.split(rows);
            Some(source::table(sample, input.spec.clone()).into())
        };
        let inputs = stage.inputs.iter().map(as_table).collect::<Option<_>>()?;
        self.session.silently(|| self.first_elements(&stage.made_by(node, inputs)))
    }

    fn first_elements(&self, stage: &Dataset) -> Option<Chunk> {
        let mut context = Context::new(self.session.seed(), 0, 1);
        context.uses_rules = false;
        let mut reader = stage.start(&context).ok()?;
        let mut chunks = Vec::new();
        let mut tried = 0;
        while tried < SAMPLE_ROWS {
            match reader.next_chunk((SAMPLE_ROWS - tried) as u64) {
                Ok(Some(chunk)) => {
                    tried += chunk.len();
                    chunks.push(chunk);
                }
                // The pass will report it in its place, or drop it.
                Err(error) if error.is_bad_element() => tried += 1,
                Ok(None) | Err(_) => break,
            }
        }
        chunks.first().and_then(|_| Chunk::concat(&chunks).ok())
    }
}

/// Refuses a pass that other processes, or an earlier run, must agree with, if its elements are chosen by chance.
pub fn require_repeatable(session: &Session, dataset: &Dataset) -> Result<()> {
    let Some(sites) = session.unrepeatable.get().filter(|sites| !sites.is_empty()) else { return Ok(()) };
    let goes_by_values = |stage: &&Dataset| match stage.node {
        Node::Filter(_) | Node::Keyed(_) | Node::Partition { .. } | Node::Unique { .. } | Node::Join(_) => true,
        Node::Interleave { .. } | Node::Pack(_) | Node::BudgetBatch { .. } | Node::Mix(_) => true,
        Node::Unbatch { .. } => stage.inputs[0].batched == Batched::No,
        _ => false,
    };
    let deciders = after_file_caches(dataset).into_iter().filter(goes_by_values).flat_map(after_file_caches);
    match deciders.filter_map(Dataset::site).find(|site| sites.contains(site)) {
        Some(site) => Err(not_repeatable(site, "ranks, workers and a resumed pass would lose and repeat elements")),
        None => Ok(()),
    }
}

fn not_repeatable(site: Site, consequence: &str) -> Error {
    fault!("Python code here is random beyond the seed: its results for one element differ, so {consequence}"; "{SEED_IT}")
        .at(site)
        .blaming(Culprit::Script)
}

/// `dataset` and the stages before it, the earliest first, but for those whose elements a file cache has fixed.
fn after_file_caches(dataset: &Dataset) -> Vec<&Dataset> {
    let mut stages = vec![dataset];
    let mut next = 0;
    while let Some(&stage) = stages.get(next) {
        for input in stage.inputs.iter().filter(|_| !matches!(stage.node, Node::CacheInFile(_))) {
            if !stages.iter().any(|known| known.is(input)) {
                stages.push(input);
            }
        }
        next += 1;
    }
    stages.reverse();
    stages
}

fn calls_host(stage: &Dataset) -> bool {
    stage.node.functions().any(|function| function.function.host_code().is_called)
}

/// A `None` from the host stands for a missing value of any dtype, so it tells nothing of the other elements.
fn has_none(spec: &ElementSpec) -> bool {
    matches!(spec, Tree::None) || spec.children().iter().any(has_none)
}

fn digest(sample: Option<Chunk>) -> u64 {
    let mut digest = Digest::default();
    for element in sample.iter().flat_map(|sample| (0..sample.len()).map(|row| sample.element(row))) {
        // A nested dataset may have no digest, and then counts as the same.
        _ = Value::from_element(&element).and_then(|value| digest.value(&value));
    }
    digest.0
}
