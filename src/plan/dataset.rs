//! A dataset: a node with its inputs, and what is known of its elements. It is immutable, and can be run many times.

use std::any::Any;
use std::collections::BTreeSet;
use std::fmt;
use std::sync::Arc;

use super::program::Purpose;
use super::{Batched, Callback, ElementSpec, Endless, Node, Size};
use crate::error::{Error, Result, Site};
use crate::limits::with_stack;

#[derive(Clone)]
pub struct Stage {
    pub node: Node,
    pub inputs: Vec<Dataset>,
    pub spec: ElementSpec,
    /// Whether the node only stands in for one whose arguments a check or a trace doesn't know. It can't run.
    pub is_placeholder: bool,
    /// The builtin that made it; empty for a stage that is a part of the next one.
    pub name: &'static str,
    /// The call that made it, as the interpreter knows it.
    pub call: Option<Arc<dyn Any + Send + Sync>>,

    pub size: Size,
    pub endless: Option<Endless>,
    pub batched: Batched,
    /// The seeds by which its elements have been partitioned.
    pub partition_seeds: Vec<u64>,
    /// Whether making an element may print or write. If so, it and all later stages take one element at a time.
    pub has_effects: bool,
    /// Whether it draws on the script's seed.
    pub is_random: bool,
    pub salt: u64,
    /// How many bytes of files one pass reads, if that is known. For showing progress.
    pub file_bytes: Option<u64>,
}

impl Stage {
    pub fn new(node: Node, inputs: &[&Dataset], spec: ElementSpec) -> Stage {
        let inputs: Vec<_> = inputs.iter().map(|&input| input.clone()).collect();
        let size = node.size(&inputs);
        let mut partition_seeds: BTreeSet<_> = inputs.iter().flat_map(|input| &input.partition_seeds).collect();
        if let Node::Partition { seed, .. } = &node {
            partition_seeds.insert(seed);
        }
        Stage {
            spec,
            is_placeholder: false,
            name: "",
            call: None,
            size,
            endless: node.endless(&inputs, size),
            batched: node.batched(&inputs),
            partition_seeds: partition_seeds.into_iter().copied().collect(),
            has_effects: inputs.iter().any(|input| input.has_effects) || node.functions().any(|own| own.has_effects),
            is_random: inputs.iter().any(|input| input.is_random)
                || node.uses_seed()
                || node.functions().any(|own| own.is_random),
            salt: node.salt(&inputs),
            file_bytes: node.file_bytes(&inputs),
            inputs,
            node,
        }
    }

    /// A stage that only drops, repeats or reorders the elements of `input`.
    pub fn over(input: &Dataset, node: Node) -> Stage {
        Stage::new(node, &[input], input.spec.clone())
    }

    /// A source that can't be made yet.
    pub fn unknown(spec: ElementSpec, size: Size) -> Stage {
        Stage { size, ..Stage::new(Node::Unknown, &[], spec).into_placeholder() }
    }

    /// The same stage, if some of its node's arguments were made up.
    pub fn into_placeholder(self) -> Stage {
        Stage { is_placeholder: true, size: Size::Unknown, endless: None, ..self }
    }

    /// None if it works on whole chunks. Otherwise whether it is compiled, or why not.
    pub fn compilation(&self) -> Option<Result<()>> {
        let purpose = match &self.node {
            Node::Generator(generate) => return Some((generate.compile)()),
            Node::Scan { .. } => Purpose::Fold,
            Node::Interleave { cycle_length: 1, .. } => Purpose::Flatten,
            _ => Purpose::Map,
        };
        let of_function = |function: &Callback| {
            let obstacle = function.obstacle.clone()?;
            Some(function.function.compiled(purpose, None).map_or(Err(obstacle), |program| program.map(drop)))
        };
        self.node.functions().filter_map(of_function).max_by_key(Result::is_err)
    }
}

/// Cheap to clone. It derefs to its last stage.
#[derive(Clone)]
pub struct Dataset(Arc<Placed>);

struct Placed {
    site: Option<Site>,
    stage: Stage,
}

impl Dataset {
    /// This stage and all that it reads from, each once, the nearest first.
    pub fn upstream(&self) -> Vec<&Dataset> {
        let mut stages = vec![self];
        let mut seen = rustc_hash::FxHashSet::default();
        let mut next = 0;
        while let Some(&stage) = stages.get(next) {
            stages.extend(stage.inputs.iter().filter(|input| seen.insert(input.id())));
            next += 1;
        }
        stages
    }

    /// Errors of the stage that have no place of their own get `site`.
    pub fn new(site: Option<Site>, stage: Stage) -> Dataset {
        Dataset(Arc::new(Placed { site, stage }))
    }

    /// Another way to make the same elements. All that was known of them stays, and so do their random draws.
    pub fn made_by(&self, node: Node, inputs: Vec<Dataset>) -> Dataset {
        Dataset::new(self.site(), Stage { node, inputs, ..self.0.stage.clone() })
    }

    /// Tells it from every other dataset that is alive.
    pub fn id(&self) -> usize {
        Arc::as_ptr(&self.0).addr()
    }

    pub fn site(&self) -> Option<Site> {
        self.0.site
    }

    pub fn spec(&self) -> &ElementSpec {
        &self.spec
    }

    pub fn is(&self, other: &Dataset) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }

    /// Places an error at the stage, unless it has a place.
    pub fn locate(&self, error: Error) -> Error {
        self.site().into_iter().fold(error, Error::at)
    }
}

impl From<Stage> for Dataset {
    fn from(stage: Stage) -> Dataset {
        Dataset::new(None, stage)
    }
}

impl std::ops::Deref for Dataset {
    type Target = Stage;

    fn deref(&self) -> &Stage {
        &self.0.stage
    }
}

/// A long pipeline is dropped by a deep recursion.
impl Drop for Placed {
    fn drop(&mut self) {
        let Stage { node, inputs, call, endless, .. } = &mut self.stage;
        let parts = (std::mem::replace(node, Node::Unknown), std::mem::take(inputs), call.take(), endless.take());
        with_stack(|| drop(parts));
    }
}

impl fmt::Debug for Dataset {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "dataset({})", self.spec)
    }
}
