//! What a stage does. Every question about a pipeline is an exhaustive `match` on this.

use std::ops::Range;
use std::sync::{Arc, Mutex};

use rustc_hash::FxHashMap;

use super::{
    Bucket, Budget, Callback, Chunk, Collate, Dataset, EarlierSize, Element, Mixture, Packing, Parting, Phases,
    Provenance, Remainder, Scope, Seed, Shuffling, SideTable, WindowSize, Windowing,
};
use crate::error::{Result, Site, Warn};
use crate::formats::source::{Fields, Numbered, Source};
use crate::storage::paths::FilePath;
use crate::tensor::{DType, Tensor, Tree};

#[derive(Clone)]
pub enum Node {
    /// Elements that lie in memory.
    Table(Chunk),
    /// The slices of tensors of which one is sparse and mostly empty, so that a table would cost far more.
    SparseSlices {
        tensors: Arc<Tree<Tensor>>,
        rows: usize,
    },
    /// Endless if `count` is none.
    Range {
        start: i64,
        step: i64,
        count: Option<u64>,
        dtype: DType,
    },
    Files(Files),
    Numbered(Arc<dyn Numbered>),
    Generator(Arc<Generate>),
    /// A source of which a check or a trace knows only the spec, and perhaps the size.
    Unknown,

    Map(Callback),
    Filter(Callback),
    /// Several of those two, as one job. Only a rule makes it.
    Merged(Arc<[Transform]>),
    /// Pairs each element with what the function gives for it: the input of every stage that goes by a key.
    Keyed(Callback),
    /// The function takes `(state, element)`.
    Scan {
        initial: Element,
        function: Callback,
    },
    /// `flat_map` has a cycle of one.
    Interleave {
        function: Callback,
        cycle_length: usize,
        block_length: usize,
    },

    Shuffle(Shuffling),
    /// Endless if there is no count.
    Repeat(Option<u64>),
    Take(u64),
    Skip(u64),
    /// Its input is keyed by the predicate.
    TakeWhile(Callback),
    Shard {
        count: u64,
        index: u64,
        remainder: Remainder,
    },
    /// The elements whose place, from 0 to 1, lies in `share`. A share that ends before it starts goes round through 1.
    ///
    /// The place is a hash of the element or its key, or with `strata` that hash's rank within its class.
    Partition {
        is_keyed: bool,
        seed: u64,
        share: Range<f64>,
        strata: Option<Arc<Survey<Places>>>,
    },
    /// The elements whose time lies in the range. Its input is keyed by time.
    Period(super::Period),
    Join(Arc<SideTable>),
    /// By its input's keys. With a `time`, that breaks their ties, and the elements stay keyed.
    Sort {
        descending: bool,
        time: Option<Callback>,
    },
    Unique {
        is_keyed: bool,
    },
    /// Its input is keyed by class.
    Resample {
        target: Vec<f64>,
        initial: Option<Vec<f64>>,
        /// Counts the elements of each class. None if there is an `initial`, or if the input can't be read twice.
        survey: Option<Arc<Survey<Vec<f64>>>>,
        seed: Seed,
    },
    IgnoreErrors {
        warns_of_each: bool,
        site: Site,
        warn: Warn,
    },
    Enumerate(i64),
    AtEpoch(u64),
    Cache(Kept),
    CacheInFile(CacheFile),
    /// Changes nothing.
    Identity,

    /// Batches of each of `sizes` in turn. There is usually just one.
    Batch {
        sizes: Arc<[usize]>,
        /// Those of the first batches of a pass that was resumed with another size.
        earlier: Arc<[EarlierSize]>,
        drop_remainder: bool,
        collate: Arc<dyn Collate>,
    },
    /// Its input is keyed by length.
    Bucket {
        buckets: Arc<[Bucket]>,
        drop_remainder: bool,
    },
    /// `stage` is named in errors. If it is the second half of a `flat_map`, its input is the tensors to be sliced.
    Unbatch {
        stage: &'static str,
        rows: Option<usize>,
        is_flat_map: bool,
    },
    /// Runs of elements as datasets.
    Window(Windowing),
    /// Runs of elements as batches.
    Frame(Windowing),
    Pack(Packing),
    /// If it is keyed, its input is so by length.
    BudgetBatch {
        budget: Budget,
        is_keyed: bool,
    },
    GroupBy {
        adjacent: bool,
        collate: Arc<dyn Collate>,
    },
    WindowsByKey(WindowSize),

    /// The structure has a leaf for each input.
    Zip(Tree<()>),
    Concatenate,
    /// The last input has the choices.
    Choose {
        stop_on_empty: bool,
    },
    Sample {
        weights: Vec<f64>,
        seed: Seed,
        each_epoch: bool,
        stop_on_empty: bool,
    },
    Mix(Mixture),
    /// Fails if the input at this position of a mixture has no elements.
    NotEmpty(usize),
    /// Casts and reorders its input's fields to its own spec.
    Conform,

    /// The elements of one part. It passes over the others' `run` at a time, or with none it makes them all.
    Share {
        run: Option<u64>,
    },
    /// The elements of all the parts of its input, in the order that they are dealt.
    Parts(Parting),
    /// Cuts the last batches so that their number divides by that of the ranks.
    EvenOut(Phases),
    /// One rank's elements, and with several ranks each is paired with whether it only fills the last round.
    Deal {
        phases: Phases,
        rank: u64,
        remainder: Remainder,
    },
    /// Every `workers`-th run of `length` elements.
    Runs {
        workers: u64,
        worker: u64,
        length: u64,
    },
}

impl Node {
    /// The functions that it calls for each element.
    pub fn functions(&self) -> impl Iterator<Item = &Callback> {
        let (own, merged) = match self {
            Node::Map(function) | Node::Filter(function) | Node::Keyed(function) => (Some(function), &[][..]),
            Node::Scan { function, .. } | Node::Interleave { function, .. } => (Some(function), &[][..]),
            Node::Sort { time, .. } => (time.as_ref(), &[][..]),
            Node::Merged(transforms) => (None, &transforms[..]),
            _ => (None, &[][..]),
        };
        own.into_iter().chain(merged.iter().map(|transform| &transform.function))
    }
}

#[derive(Clone)]
pub struct Files {
    pub source: Arc<dyn Source>,
    pub paths: Arc<[FilePath]>,
    /// Those that anything reads.
    pub fields: Fields,
    /// A digest of the call that reads them. None inside a stage's function.
    pub reading: Option<u64>,
}

impl Files {
    /// Whether a whole shuffle tries to fetch their records by an index. Smaller files are quicker to hold.
    pub fn suit_an_index(&self) -> bool {
        const LEAST_BYTES: u64 = if cfg!(test) { 0 } else { 16 << 20 };
        let plain_size =
            |file: &FilePath| file.size().filter(|_| file.object.is_none() && !file.is_named_as_compressed());
        self.reading.is_some()
            && self.source.is_indexable()
            && self.paths.iter().map(plain_size).sum::<Option<u64>>() > Some(LEAST_BYTES)
    }
}

/// Something that a stage must know of all its input before it gives an element. The first pass finds it.
pub struct Survey<T> {
    /// What to read for that. It holds only what is needed, so that the rules can leave out all else.
    pub dataset: Dataset,
    /// The answer, and the seed that it holds for.
    pub kept: Mutex<Option<(u64, T)>>,
}

/// The place of each distinct hash, from 0 to 1.
pub type Places = Arc<FxHashMap<u64, f32>>;

#[derive(Clone)]
pub struct CacheFile {
    pub path: FilePath,
    pub provenance: Arc<dyn Provenance>,
    pub warn: Warn,
}

/// A `map` or a `filter`, among several.
#[derive(Clone)]
pub struct Transform {
    pub function: Callback,
    pub is_filter: bool,
    pub site: Option<Site>,
}

/// The elements of a cache in memory, and the seed that made them.
pub type Kept = Arc<Mutex<Option<(u64, Vec<Chunk>)>>>;

/// Elements that come from code: a script's generator, or a host's.
pub struct Generate {
    pub start: Box<dyn Fn(Generation) -> Result<Box<dyn Generated>> + Send + Sync>,
    /// Compiles it, to tell why that can't be done.
    pub compile: Box<dyn Fn() -> Result<()> + Send + Sync>,
}

impl Generate {
    /// One that isn't a script's.
    pub fn new(start: impl Fn(Generation) -> Result<Box<dyn Generated>> + Send + Sync + 'static) -> Generate {
        Generate {
            start: Box::new(start),
            compile: Box::new(|| Err(crate::error::Error::not_known_yet("it is a generator"))),
        }
    }
}

/// What a pass over a generator depends on.
pub struct Generation {
    /// Its `stage` is for the generator to set.
    pub scope: Scope,
    pub chunk_rows: usize,
    /// Whether other processes count on getting the same elements.
    pub must_repeat: bool,
}

pub trait Generated: Send {
    /// At most `demand` elements, and perhaps none just yet. None at the end.
    fn next(&mut self, demand: u64) -> Result<Option<Chunk>>;
}
