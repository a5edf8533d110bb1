//! The places by which a stratified `partition` divides: each hash's rank within its class, from 0 to 1.
//!
//! Ranks are evenly spaced, so any share of that range holds the same share of every class, to within one element.

use std::sync::Arc;

use rustc_hash::{FxBuildHasher, FxHashMap};

use super::keyed::{keyed, split_keys};
use super::map::map;
use super::partition::hashes;
use crate::engine::Context;
use crate::error::{Culprit, Result, fault};
use crate::limits::check_gathered_bytes;
use crate::plan::{Callback, Chunk, Dataset, Node, Places, Stage, Survey};
use crate::tensor::Tree;

/// Its dataset pairs what is hashed, which is an element or its `key`, with the element's `class`.
pub fn survey(input: &Dataset, key: Option<&Callback>, class: &Callback) -> Arc<Survey<Places>> {
    let Some(key) = key else { return Survey::of(keyed(input, class)) };
    let [keys, classes] = [key, class].map(|function| Dataset::from(map(input, function.clone())));
    let spec = Tree::Tuple(vec![keys.spec.clone(), classes.spec.clone()]);
    Survey::of(Stage::new(Node::Zip(Tree::Tuple(vec![Tree::Leaf(()); 2])), &[&keys, &classes], spec).into())
}

pub fn place_of(places: &Places, hash: u64) -> Result<f64> {
    match places.get(&hash) {
        Some(&place) => Ok(place.into()),
        None => Err(fault!(
            "this element wasn't there when `partition` counted the classes";
            "with `stratify=`, the input must have the same elements in every pass"
        )
        .blaming(Culprit::Script)),
    }
}

pub fn places(survey: &Survey<Places>, seed: u64, context: &Context) -> Result<Places> {
    let add = |rows: &mut Vec<(u64, u64)>, pairs: &Chunk| {
        let (keys, classes) = split_keys(pairs);
        rows.extend(hashes(&keys, seed)?.into_iter().zip(hashes(&classes, 0)?));
        check_gathered_bytes("what `stratify=` keeps of each element", 2.0 * size_of_val(&rows[..]) as f64)
    };
    survey.answer(context, Vec::new(), add, ranked)
}

/// `rows` are the hash and the class of each element.
///
/// Elements with one hash must stay together. Such a group counts for the rarest of its classes, which is the one that
/// is hardest to spread, and takes up as much of that class's range as it has elements of it.
fn ranked(mut rows: Vec<(u64, u64)>) -> Places {
    const GOLDEN_SHARE: f64 = 0.618_033_988_749_895;
    let mut sizes = FxHashMap::<u64, usize>::default();
    rows.iter().for_each(|&(_, class)| *sizes.entry(class).or_default() += 1);
    rows.sort_unstable();
    let mut groups: Vec<_> = (rows.chunk_by(|a, b| a.0 == b.0))
        .filter_map(|group| group.chunk_by(|a, b| a == b).min_by_key(|run| (sizes[&run[0].1], run[0].1)))
        .map(|run| (run[0].1, run[0].0, run.len()))
        .collect();
    drop(rows);
    groups.sort_unstable();

    let mut places = FxHashMap::with_capacity_and_hasher(groups.len(), FxBuildHasher);
    for (number, class) in groups.chunk_by(|a, b| a.0 == b.0).enumerate() {
        // Each class rounds differently, so that many small ones don't all round toward the same part.
        let offset = (0.5 + number as f64 * GOLDEN_SHARE).fract();
        let total: usize = class.iter().map(|&(_, _, size)| size).sum();
        let mut before = 0;
        for &(_, hash, size) in class {
            let place = (before as f64 + offset * size as f64) / total as f64;
            places.insert(hash, (place as f32).min(1f32.next_down()));
            before += size;
        }
    }
    places.into()
}
