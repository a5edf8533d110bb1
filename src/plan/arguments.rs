//! The arguments of nodes that are more than a number.

use std::sync::Arc;

use super::{Callback, Padded};
use crate::error::{Result, Warn};
use crate::storage::stamp::Pattern;
use crate::tensor::{Dense, mix};

#[derive(Clone, Copy, Debug)]
pub enum Seed {
    Given(i64),
    /// From the script's seed and this key of the stage.
    Derived(u64),
}

impl Seed {
    pub fn is_derived(self) -> bool {
        matches!(self, Seed::Derived(_))
    }

    pub fn resolve(self, script_seed: u64) -> i64 {
        match self {
            Seed::Given(seed) => seed,
            Seed::Derived(key) => mix(script_seed, key) as i64,
        }
    }
}

#[derive(Clone, Copy)]
pub struct Shuffling {
    /// None for the whole dataset.
    pub buffer_size: Option<usize>,
    pub seed: Seed,
    pub each_epoch: bool,
}

/// What to do with the last round if it hasn't an element for every shard.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Remainder {
    Keep,
    Drop,
    /// Fills it with the first elements again.
    Pad,
}

impl Remainder {
    pub const NAMED: &[(&str, Remainder)] =
        &[("keep", Remainder::Keep), ("drop", Remainder::Drop), ("pad", Remainder::Pad)];

    /// How many of `elements` go to one shard.
    pub fn count(self, elements: u64, shards: u64, index: u64) -> u64 {
        match self {
            Remainder::Keep => elements.saturating_sub(index).div_ceil(shards),
            Remainder::Drop => elements / shards,
            Remainder::Pad => elements.div_ceil(shards),
        }
    }
}

#[derive(Clone, Copy)]
pub struct Windowing {
    pub size: usize,
    /// From the start of one window to that of the next.
    pub shift: usize,
    /// From one element of a window to the next.
    pub stride: usize,
    pub drop_remainder: bool,
}

impl Windowing {
    /// From the first element of a full window to just past its last.
    pub fn span(self) -> usize {
        (self.size - 1).saturating_mul(self.stride).saturating_add(1)
    }

    /// The number of windows that begin among `elements`; only the full ones if `whole`.
    pub fn count(self, elements: u64, whole: bool) -> u64 {
        elements.saturating_sub(if whole { self.span() as u64 - 1 } else { 0 }).div_ceil(self.shift as u64)
    }

    /// The rows of window `number` of a buffer.
    pub fn rows(self, number: usize, buffered: usize) -> impl Iterator<Item = usize> {
        (number * self.shift..buffered).step_by(self.stride).take(self.size)
    }
}

#[derive(Clone)]
pub enum WindowSize {
    Fixed(usize),
    /// A function of the key.
    ByKey(Callback),
}

/// What the elements of a file cache were made from.
pub trait Provenance: Send + Sync {
    /// A digest of the pipeline, and of the files that it names.
    fn key(&self) -> Result<u64>;

    /// The files that stage functions have read so far, each with its stamp from just before.
    fn files_read(&self) -> Vec<(Pattern, u64)>;
}

#[derive(Clone)]
pub struct Packing {
    pub length: usize,
    /// By the path of a field; the others get the padding that suits them.
    pub pad_values: Vec<(String, Dense)>,
    /// How many documents are fitted together. None to cut them where a row ends.
    pub lookahead: Option<usize>,
    pub overlong: Option<Overlong>,
    pub drop_remainder: bool,
    pub warn: Warn,
}

/// What becomes of a document that is longer than a row.
#[derive(Clone, Copy, PartialEq)]
pub enum Overlong {
    Error,
    Truncate,
    Split,
    Drop,
}

#[derive(Clone)]
pub struct Budget {
    /// The most that a batch's rows times its longest length may be.
    pub total: f64,
    pub most_rows: usize,
    pub multiple: usize,
    /// How many elements are sorted by length together. None to keep their order.
    pub lookahead: Option<usize>,
    pub padded: Padded,
}

#[derive(Clone)]
pub struct Mixture {
    /// As messages name the sources.
    pub names: Arc<[String]>,
    /// Ascending counts of tokens, each with the shares there. Between two they change in a straight line.
    pub schedule: Arc<[(f64, Vec<f64>)]>,
    /// That whose length counts.
    pub field: Option<String>,
    /// Whether a source that runs out begins again.
    pub repeats: bool,
    pub reports: bool,
    pub warn: Warn,
}

impl Mixture {
    pub fn shares_at(&self, tokens: f64, shares: &mut Vec<f64>) {
        let next = self.schedule.partition_point(|&(at, _)| at <= tokens);
        let [(start, before), (end, after)] =
            [next.max(1) - 1, next.min(self.schedule.len() - 1)].map(|point| &self.schedule[point]);
        let progress = if end > start { (tokens - start) / (end - start) } else { 0.0 };
        shares.clear();
        shares.extend(before.iter().zip(after).map(|(before, after)| before + (after - before) * progress));
    }
}
