//! The pipelines that would run, and train on the wrong data. Each is found by a walk over the stages.

mod choice;
mod ends;
mod fit;
mod generator;
mod leaf;
mod membership;
mod part;
mod split;
mod upstream;

use std::rc::Rc;

use self::upstream::{Upstream, Walk};
use crate::error::{Error, Site, fault};
use crate::interp::{Findings, Lint, Value};
use crate::plan::{Dataset, Node, Shuffling};

/// A shuffle buffer is too small if the data is this many times larger, unless it is a large buffer anyway.
const SMALL_SHARE: u64 = 100;
const LARGE_BUFFER: u64 = 10_000;

type Lints = Vec<(Lint, Error)>;

/// The datasets in a value, outside functions.
pub fn datasets_in(value: &Value) -> Vec<Dataset> {
    match value {
        Value::Dataset(dataset) => vec![dataset.clone()],
        _ => value.items().into_iter().flat_map(|items| items.iter()).flat_map(datasets_in).collect(),
    }
}

/// `is_seeded` is whether every process that runs the script has the same seed.
pub fn of_script(findings: &Findings, result: &Value, is_seeded: bool) -> Lints {
    let mut walk = Walk::of_script(findings);
    let mut lints = Lints::new();
    for stage in &findings.stages {
        walk.after(stage);
        lint_stage(stage, &walk.before(stage), is_seeded, &mut lints);
    }
    let results = datasets_in(result);
    for shard in results.iter().filter_map(|dataset| walk.after(dataset).uneven_shard) {
        let error = fault!(
            "these shards can differ in length, so a rank would wait for ever in all-reduce";
            "let `iter(rank=, world_size=)` deal the data; or shard last, with `remainder=\"pad\"`; or end with `repeat |> take(steps)`"
        );
        lints.push((Lint::UnevenShards, error.at(shard)));
    }
    let ends = ends::of_script(findings, &results, &mut walk);
    lints.extend(split::leaks(&ends).into_iter().map(|leak| (Lint::LeakySplit, leak)));
    lints.extend(findings.fittings.iter().filter_map(|fitting| fit::leak(fitting, &findings.stages)));
    lints
}

pub fn upstream_of(dataset: &Dataset) -> Rc<Upstream> {
    Walk::default().after(dataset)
}

/// The lints of a pass that a host deals to `ranks`.
pub fn of_dealing(dataset: &Dataset, ranks: u64, is_seeded: bool) -> Lints {
    let mut lints = Lints::new();
    for shard in &upstream_of(dataset).shards {
        if let Some(count) = shard.count.filter(|&count| ranks.is_multiple_of(count)) {
            let error = fault!(
                "the script keeps one shard of {count}, and that is dealt to {ranks} ranks again, so elements would be lost";
                "remove `shard`, and let the ranks deal the whole dataset"
            );
            lints.push((Lint::ShardedTwice, error.at(shard.site)));
        }
        if let (false, Some(shuffle)) = (is_seeded, shard.unseeded_shuffle) {
            lints.push((Lint::UnseededShard, unseeded_shard(shuffle).at(shard.site)));
        }
    }
    lints
}

fn unseeded_shard(shuffle: Site) -> Error {
    fault!(
        "each process shuffles differently before this shard, so elements are lost and repeated";
        "shard before the shuffle, or give every process one seed with `seed=`, `set_seed` or `--seed`"
    )
    .with_related(shuffle, "shuffled with no seed here")
}

fn lint_stage(stage: &Dataset, upstream: &Upstream, is_seeded: bool, lints: &mut Lints) {
    let Some(site) = stage.site() else { return };
    let mut raise = |lint, error: Option<Error>| lints.extend(error.map(|error| (lint, error.at(site))));
    match stage.node {
        Node::Partition { is_keyed, ref strata, .. } => {
            let of_keys = || upstream.leaves.last()?.cause;
            let of_classes = strata.as_ref().and_then(|strata| upstream_of(&strata.dataset).leaves.last()?.cause);
            let cause = if is_keyed { of_keys() } else { upstream.varying_content() }.or(of_classes);
            let error = fault!(
                "this partition leaks: what it hashes is random, so an element lands in another part each epoch";
                "partition before the random stage, or pass `key=` a function that gives an id"
            );
            raise(Lint::RandomPartition, cause.map(|cause| error.with_related(cause, "random here")));
        }
        Node::Shard { count, .. } if count != 1 && !is_seeded => {
            raise(Lint::UnseededShard, upstream.unseeded_shuffle.map(unseeded_shard));
        }
        Node::Cache(_) | Node::CacheInFile(_) => {
            let error = fault!(
                "this cache freezes what is random before it, so every epoch is the same";
                "put `cache` before the shuffle and the random stages"
            );
            let cause = upstream.reshuffle.filter(|_| upstream.shuffle.is_some()).or(upstream.random_function);
            raise(Lint::CacheAfterRandom, cause.map(|cause| error.with_related(cause, "random here")));
        }
        Node::Shuffle(shuffling) => {
            let blends = fault!(
                "this shuffle blends epochs, so an element can come twice before another comes once";
                "put `shuffle` before `repeat`"
            );
            raise(Lint::RepeatBeforeShuffle, upstream.repeat.map(|cause| blends.with_related(cause, "repeated here")));
            let keeps_batches = fault!(
                "this shuffles whole batches, so the same elements share a batch in every epoch";
                "put `shuffle` before the batching"
            );
            let batch = upstream.batch.filter(|_| upstream.shuffle.is_none());
            raise(Lint::ShuffleAfterBatch, batch.map(|cause| keeps_batches.with_related(cause, "batched here")));
            if upstream.shuffle.or(upstream.repeat).is_none() {
                raise(Lint::SmallShuffleBuffer, small_buffer(shuffling, &stage.inputs[0]));
            }
        }
        // What was shuffled is batched again, so the first batches were sequences, and meant to stay whole.
        Node::Batch { .. } | Node::Bucket { .. } => {
            lints.retain(|(lint, error)| *lint != Lint::ShuffleAfterBatch || error.site != upstream.shuffle);
        }
        _ => {}
    }
}

fn small_buffer(shuffling: Shuffling, input: &Dataset) -> Option<Error> {
    let (buffer, size) = (shuffling.buffer_size? as u64, input.size.exact()?);
    let least_share = if buffer < LARGE_BUFFER { SMALL_SHARE } else { 10 * SMALL_SHARE };
    (size / buffer.max(1) >= least_share).then(|| {
        fault!(
            "a buffer of {buffer} hardly shuffles {size} elements, so sorted data stays nearly sorted";
            "leave the size out to shuffle them all; for data in memory that costs 4 bytes each"
        )
    })
}
