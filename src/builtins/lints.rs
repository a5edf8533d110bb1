//! The pipelines that run, and silently train on the wrong data. Found from the stages that a check has built.

use rustc_hash::FxHashMap;

use crate::engine::Dataset;
use crate::error::{Error, Site, fault};
use crate::interp::{Built, Findings, Lint, Value};

/// A shuffle buffer is too small if the data is this many times larger, unless it is a large buffer anyway.
const SMALL_SHARE: u64 = 100;
const LARGE_BUFFER: u64 = 10_000;

const BATCHING: [&str; 5] = ["batch", "padded_batch", "ragged_batch", "sparse_batch", "bucket_by_sequence_length"];

/// The places upstream of a stage that still matter there.
#[derive(Clone, Copy, Default)]
struct Upstream {
    shuffle: Option<Site>,
    /// A shuffle whose order changes with the epoch.
    reshuffle: Option<Site>,
    unseeded_shuffle: Option<Site>,
    random_function: Option<Site>,
    /// What makes an element's content differ between epochs.
    random_content: Option<Site>,
    /// The dataset that was last reshuffled, and the last `take` or `skip` since.
    reshuffled: usize,
    cut: Option<Site>,
    repeat: Option<Site>,
    batch: Option<Site>,
}

impl Upstream {
    /// What matters after stages are mixed: their epochs and batches are meant to blend.
    fn mixed(self, other: Upstream) -> Upstream {
        Upstream {
            shuffle: self.shuffle.or(other.shuffle),
            reshuffle: self.reshuffle.or(other.reshuffle),
            unseeded_shuffle: self.unseeded_shuffle.or(other.unseeded_shuffle),
            random_function: self.random_function.or(other.random_function),
            random_content: self.random_content.or(other.random_content),
            ..Upstream::default()
        }
    }

    fn after(mut self, stage: &Built) -> Upstream {
        let here = Some(stage.site);
        if stage.arguments.iter().any(|(_, value)| value.is_function() && value.effects().draws) {
            self.random_function = here;
            self.random_content =
                if matches!(stage.name, "filter" | "take_while") { self.random_content } else { here };
        }
        match stage.name {
            "shuffle" | "list_files" if stage.name == "shuffle" || stage.is("shuffle", true) => {
                self.shuffle = here;
                self.reshuffle = if stage.is("reshuffle_each_iteration", false) { self.reshuffle } else { here };
                self.unseeded_shuffle =
                    if matches!(stage.argument("seed"), Value::None) { here } else { self.unseeded_shuffle };
                (self.repeat, self.batch, self.cut) = (None, None, None);
                self.reshuffled = if let Value::Dataset(input) = stage.argument("dataset") { input.id() } else { 0 };
            }
            "sample_from_datasets" | "rejection_resample" if matches!(stage.argument("seed"), Value::None) => {
                self.unseeded_shuffle = here
            }
            "take" | "skip" => self.cut = here,
            "enumerate" => self.random_content = self.random_content.or(self.reshuffle),
            "repeat" if !stage.argument("count").is(&Value::Int(1)) => self.repeat = here,
            name if BATCHING.contains(&name) => {
                (self.batch, self.random_content) = (here, self.random_content.or(self.reshuffle))
            }
            "unbatch" => self.batch = None,
            "flat_map" | "interleave" => (self.repeat, self.batch) = (None, None),
            "cache" | "at_epoch" => (self.reshuffle, self.random_function, self.random_content) = (None, None, None),
            _ => {}
        }
        self
    }
}

/// Whether a `take` and a `skip`, in either order, divide one reshuffled order between them.
fn is_split((a, before_a): &(&Built, Upstream), (b, before_b): &(&Built, Upstream)) -> bool {
    let is_one_order = before_a.reshuffle == before_b.reshuffle
        || (before_a.reshuffled != 0 && before_a.reshuffled == before_b.reshuffled);
    let is_chained = before_a.cut == Some(b.site) || before_b.cut == Some(a.site);
    let meet = a.count("count").zip(b.count("count")).is_none_or(|(a, b)| a == b);
    a.name != b.name && is_one_order && !is_chained && meet
}

/// The datasets among a stage's arguments.
fn inputs(value: &Value, found: &mut Vec<Dataset>) {
    match value {
        Value::Dataset(dataset) => found.push(dataset.clone()),
        _ => value.items().into_iter().flat_map(|items| items.iter()).for_each(|item| inputs(item, found)),
    }
}

/// `is_seeded` is whether the script's seed is given from outside.
pub fn lint_pipelines(findings: &Findings, is_seeded: bool) -> Vec<(Lint, Error)> {
    let (mut known, mut cuts, mut lints) =
        (FxHashMap::<usize, Upstream>::default(), Vec::new(), Vec::<(Lint, Error)>::new());
    for stage in &findings.stages {
        let mut datasets = Vec::new();
        stage
            .arguments
            .iter()
            .filter(|(name, _)| *name != "tensors")
            .for_each(|(_, value)| inputs(value, &mut datasets));
        let upstream = datasets
            .iter()
            .map(|input| known.get(&input.id()).copied().unwrap_or_default())
            .reduce(Upstream::mixed)
            .unwrap_or_default();
        known.insert(stage.dataset.id(), upstream.after(stage));
        let Some(input) = datasets.first() else { continue };
        let mut raise = |lint, cause: Option<Site>, label: &str, error: Error| {
            lints.extend(cause.map(|cause| {
                (lint, if cause == stage.site { error } else { error.with_related(cause, label) }.at(stage.site))
            }));
        };
        match stage.name {
            "take" | "skip" if upstream.reshuffle.is_some() => {
                if let Some((other, _)) = cuts.iter().find(|other| is_split(other, &(stage, upstream))) {
                    let error = fault!(
                        "this split leaks: each epoch reshuffles before it, so held-out elements are trained on";
                        "split with `partition({{train: 0.8, val: 0.2}})` and shuffle afterwards, or pass `reshuffle_each_iteration=false`"
                    );
                    raise(
                        Lint::LeakySplit,
                        upstream.reshuffle,
                        "reshuffled here",
                        error.with_related(other.site, "the other half"),
                    );
                }
                cuts.push((stage, upstream));
            }
            "partition" if matches!(stage.argument("key"), Value::None) => raise(
                Lint::RandomPartition,
                upstream.random_content,
                "random here",
                fault!(
                    "this partition leaks: the content is random, so an element lands in another part each epoch";
                    "partition before the random stage, or pass `key=` a function that gives an id"
                ),
            ),
            "shard" if stage.count("num_shards") != Some(1) && !is_seeded && !findings.sets_seed => raise(
                Lint::UnseededShard,
                upstream.unseeded_shuffle,
                "shuffled with no seed here",
                fault!(
                    "each process shuffles differently before this shard, so elements are lost and repeated";
                    "shard before the shuffle, or give every process one seed with `seed=`, `set_seed` or `--seed`"
                ),
            ),
            "cache" => raise(
                Lint::CacheAfterRandom,
                upstream.reshuffle.or(upstream.random_function),
                "random here",
                fault!(
                    "this cache freezes what is random before it, so every epoch is the same";
                    "put `cache` before the shuffle and the random stages"
                ),
            ),
            "shuffle" => {
                raise(
                    Lint::RepeatBeforeShuffle,
                    upstream.repeat,
                    "repeated here",
                    fault!(
                        "this shuffle blends epochs, so an element can come twice before another comes once"; "put `shuffle` before `repeat`"
                    ),
                );
                raise(
                    Lint::ShuffleAfterBatch,
                    upstream.batch.filter(|_| upstream.shuffle.is_none()),
                    "batched here",
                    fault!(
                        "this shuffles whole batches, so the same elements share a batch in every epoch"; "put `shuffle` before the batching"
                    ),
                );
                if let (Some(buffer), Some(size), None) =
                    (stage.count("buffer_size"), input.size.exact(), upstream.shuffle.or(upstream.repeat))
                {
                    let is_small =
                        size / buffer.max(1) >= if buffer < LARGE_BUFFER { SMALL_SHARE } else { 10 * SMALL_SHARE };
                    raise(
                        Lint::SmallShuffleBuffer,
                        is_small.then_some(stage.site),
                        "",
                        fault!(
                            "a buffer of {buffer} hardly shuffles {size} elements, so sorted data stays nearly sorted";
                            "leave the size out to shuffle them all; for data in memory that costs 4 bytes each"
                        ),
                    );
                }
            }
            // What was shuffled is batched again, so the first batches were sequences, and meant to stay whole.
            name if BATCHING.contains(&name) => {
                lints.retain(|(lint, error)| *lint != Lint::ShuffleAfterBatch || error.site != upstream.shuffle)
            }
            _ => {}
        }
    }
    lints
}
