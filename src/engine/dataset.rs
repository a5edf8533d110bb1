//! A dataset: an immutable plan, which gives a fresh stream each time that it is opened.

use std::any::Any;
use std::collections::BTreeSet;
use std::fmt;
use std::sync::Arc;

use super::profile::metered;
use super::{Callback, Chunk, Context, ElementSpec, Reader, Stream};
use crate::error::{Error, Result, Site};
use crate::limits::with_stack;
use crate::tensor::mix;
use crate::wording::plural;

/// How a stage makes its elements. It holds no mutable state but caches.
pub trait Plan: Send + Sync {
    fn open(&self, context: &Context) -> Result<Box<dyn Stream>>;

    /// All the elements, if they lie in memory already, so that a shuffle need only move their numbers.
    fn table(&self, _context: &Context) -> Option<Chunk> {
        None
    }
}

impl<F: Fn(&Context) -> Result<Box<dyn Stream>> + Send + Sync> Plan for F {
    fn open(&self, context: &Context) -> Result<Box<dyn Stream>> {
        self(context)
    }
}

/// The number of elements.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Size {
    Exactly(u64),
    Endless,
    Unknown,
}

impl Size {
    pub fn exact(self) -> Option<u64> {
        if let Size::Exactly(count) = self { Some(count) } else { None }
    }

    pub fn plus(self, other: Size) -> Size {
        match (self, other) {
            (Size::Endless, _) | (_, Size::Endless) => Size::Endless,
            _ => self.map(|count| count.checked_add(other.exact()?)),
        }
    }

    /// Changes an exact size. One that overflows becomes unknown.
    pub fn map(self, change: impl FnOnce(u64) -> Option<u64>) -> Size {
        let Size::Exactly(count) = self else { return self };
        change(count).filter(|&count| i64::try_from(count).is_ok()).map_or(Size::Unknown, Size::Exactly)
    }
}

impl fmt::Display for Size {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Size::Exactly(count) => f.write_str(&plural(*count, "element")),
            Size::Endless => f.write_str("endless"),
            Size::Unknown => f.write_str("size unknown"),
        }
    }
}

/// Why reading a dataset to its end would never finish, even if its size is unknown.
#[derive(Clone)]
pub enum Endless {
    Surely,
    /// It repeats this one endlessly.
    UnlessEmpty(Dataset),
}

/// Whether the elements are batches, and whether they could have been smaller ones.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Batched {
    No,
    /// As a batching stage made them, so that some of their rows are a batch too.
    Divisible,
    /// The stage is a `map`, and only others lie between it and divisible batches.
    Mapped,
    /// Of a fixed size, or changed by a function.
    Indivisible,
}

impl Batched {
    /// What a stage has that only chooses among the elements of its inputs, or puts them side by side.
    pub(super) fn after(inputs: &[&Dataset]) -> Batched {
        let all_are = |batched| inputs.iter().all(|input| input.batched == batched);
        match () {
            () if all_are(Batched::No) => Batched::No,
            () if all_are(Batched::Divisible) => Batched::Divisible,
            () => Batched::Indivisible,
        }
    }

    pub(super) fn of_batching(has_fixed_size: bool) -> Batched {
        if has_fixed_size { Batched::Indivisible } else { Batched::Divisible }
    }
}

/// A plan, and what is known of it before it runs.
pub struct Stage {
    /// The builtin that made it; empty for a stage that is a part of the next one.
    pub name: &'static str,
    pub inputs: Vec<Dataset>,
    pub spec: ElementSpec,
    pub size: Size,
    pub endless: Option<Endless>,
    /// How it was made, in terms that the engine doesn't know.
    pub recipe: Option<Box<dyn Any + Send + Sync>>,
    /// The function that it calls for each element.
    pub function: Option<Callback>,
    pub batched: Batched,
    /// The seeds by which its elements have been partitioned.
    pub partition_seeds: Vec<u64>,
    /// Whether making an element may print or write. If so, it and all later stages take one element at a time.
    pub has_effects: bool,
    /// Whether it draws on the script's seed.
    pub is_random: bool,
    /// Sets the random draws of later stages apart from those of a sibling, such as another shard.
    pub salt: u64,
    /// How many bytes of files one pass reads, if that is known. For showing progress.
    pub file_bytes: Option<u64>,
    /// How many files it reads itself, if it is a reader.
    pub file_count: Option<u64>,
    /// Why it works an element at a time, if it does.
    pub obstacle: Option<Error>,
    pub plan: Box<dyn Plan>,
}

impl Stage {
    pub fn new(spec: ElementSpec, size: Size, inputs: &[&Dataset], plan: impl Plan + 'static) -> Stage {
        Stage {
            name: "",
            inputs: inputs.iter().map(|&input| input.clone()).collect(),
            spec,
            size,
            endless: match size {
                Size::Exactly(_) => None,
                Size::Endless => inputs.iter().find_map(|input| input.endless.clone()).or(Some(Endless::Surely)),
                Size::Unknown => inputs.iter().find_map(|input| input.endless.clone()),
            },
            recipe: None,
            function: None,
            batched: Batched::after(inputs),
            partition_seeds: merged(inputs.iter().flat_map(|input| &input.partition_seeds)),
            has_effects: inputs.iter().any(|input| input.has_effects),
            is_random: inputs.iter().any(|input| input.is_random),
            salt: inputs.iter().filter(|input| input.salt != 0).fold(0, |salt, input| mix(salt, input.salt)),
            file_bytes: inputs.iter().try_fold(0, |sum: u64, input| sum.checked_add(input.file_bytes?)),
            file_count: None,
            obstacle: None,
            plan: Box::new(plan),
        }
    }

    /// A stage of one input, whose stream is made from a reader of that input.
    pub fn over<S: Stream + 'static>(
        input: &Dataset,
        spec: ElementSpec,
        size: Size,
        open: impl Fn(Reader, &Context) -> S + Send + Sync + 'static,
    ) -> Stage {
        let upstream = input.clone();
        Stage::new(spec, size, &[input], move |context: &Context| Ok(open(upstream.open(context)?, context).boxed()))
    }

    /// Marks a stage that can stop before its inputs do.
    pub fn may_end(self) -> Stage {
        Stage { endless: self.endless.filter(|_| self.size == Size::Endless), ..self }
    }

    /// A stand-in while checking or tracing, for a stage whose arguments aren't known yet.
    pub fn placeholder(spec: ElementSpec, size: Size, inputs: &[&Dataset]) -> Stage {
        Stage::new(spec, size, inputs, |_: &Context| Err(Error::not_known_yet("a dataset depends on the data")))
            .may_end()
    }
}

fn merged<'a>(numbers: impl Iterator<Item = &'a u64>) -> Vec<u64> {
    numbers.copied().collect::<BTreeSet<_>>().into_iter().collect()
}

/// Cheap to clone. It derefs to its last stage.
#[derive(Clone)]
pub struct Dataset(Arc<Node>);

struct Node {
    site: Option<Site>,
    stage: Stage,
}

impl Dataset {
    /// Errors of the stage that have no place of their own get `site`.
    pub fn new(site: Option<Site>, stage: Stage) -> Dataset {
        Dataset(Arc::new(Node { site, stage }))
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

    pub fn open(&self, context: &Context) -> Result<Reader> {
        let tick = context.watcher.as_ref().and_then(|watch| watch(self));
        let context = &Context { watcher: None, ..context.clone() };
        let meter = context.profile.as_ref().and_then(|profile| profile.meter(self));
        let stream = metered(&meter, || self.plan.open(context)).map_err(|error| self.locate(error))?;
        Ok(Reader::new(stream, self.clone(), context, tick, meter))
    }

    /// Places an error at the stage, unless it has a place.
    pub fn locate(&self, error: Error) -> Error {
        self.site().into_iter().fold(error, Error::at)
    }
}

impl std::ops::Deref for Dataset {
    type Target = Stage;

    fn deref(&self) -> &Stage {
        &self.0.stage
    }
}

/// A long pipeline is dropped by a deep recursion.
impl Drop for Node {
    fn drop(&mut self) {
        let hollow = Stage::placeholder(ElementSpec::None, Size::Unknown, &[]);
        with_stack(|| self.stage = hollow);
    }
}

impl fmt::Debug for Dataset {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "dataset({})", self.spec)
    }
}
