//! Warnings that have a name, and the `# allow(name)` comments that silence them.

use std::sync::{Arc, PoisonError};

use rustc_hash::FxHashMap;

use super::{Machine, Session, Value};
use crate::error::{Error, Site, fault};
use crate::plan::graph::Graph;
use crate::plan::{Dataset, Generate};
use crate::wording::suggest;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Lint {
    LeakySplit,
    RandomPartition,
    LeakyFit,
    LeakyStatistic,
    UnseededShard,
    ShardedTwice,
    UnevenShards,
    CacheAfterRandom,
    RepeatBeforeShuffle,
    ShuffleAfterBatch,
    SmallShuffleBuffer,
    DroppedValue,
    UnusedName,
}

impl Lint {
    pub const ALL: [(Lint, &str); 13] = [
        (Lint::LeakySplit, "leaky_split"),
        (Lint::RandomPartition, "random_partition"),
        (Lint::LeakyFit, "leaky_fit"),
        (Lint::LeakyStatistic, "leaky_statistic"),
        (Lint::UnseededShard, "unseeded_shard"),
        (Lint::ShardedTwice, "sharded_twice"),
        (Lint::UnevenShards, "uneven_shards"),
        (Lint::CacheAfterRandom, "cache_after_random"),
        (Lint::RepeatBeforeShuffle, "repeat_before_shuffle"),
        (Lint::ShuffleAfterBatch, "shuffle_after_batch"),
        (Lint::SmallShuffleBuffer, "small_shuffle_buffer"),
        (Lint::DroppedValue, "dropped_value"),
        (Lint::UnusedName, "unused_name"),
    ];

    pub fn name(self) -> &'static str {
        Lint::ALL[self as usize].1
    }

    /// Whether held-out data would be trained on, which is an error and no mere warning.
    pub fn is_leak(self) -> bool {
        matches!(self, Lint::LeakySplit | Lint::RandomPartition | Lint::LeakyFit)
    }
}

/// What a check saw that lints and tools are about.
#[derive(Default)]
pub struct Findings {
    pub lints: Vec<(Lint, Error)>,
    /// In the order that they were built.
    pub stages: Vec<Dataset>,
    /// The datasets that the script reads in any epoch: in a loop, or in a stage's function.
    pub consumed: Vec<Dataset>,
    /// Those whose first epoch a builtin reads, once for each call.
    pub opened: Vec<Dataset>,
    /// Those among the calls that only count the elements.
    pub counted: Vec<Dataset>,
    /// The operations that were traced in each generator that draws.
    pub generators: Vec<(Arc<Generate>, Graph)>,
    pub fittings: Vec<Fitting>,
    pub sets_seed: bool,
    /// The latest value at each place, if the check is observed.
    pub values: FxHashMap<Site, Value>,
}

/// A call that learns from a dataset.
pub struct Fitting {
    pub dataset: Dataset,
    pub site: Site,
    /// Whether it is a `fit`, and no statistic that may only be for show.
    pub is_kept: bool,
}

impl Machine {
    pub(super) fn observe(&self, site: Site, value: &Value) {
        if self.is_observed {
            self.note(|findings| _ = findings.values.insert(site, value.clone()));
        }
    }

    /// Adds to the findings, if a check is collecting them.
    pub fn note(&self, add: impl FnOnce(&mut Findings)) {
        if self.is_checking() {
            self.session.findings.lock().unwrap_or_else(PoisonError::into_inner).as_mut().map(add);
        }
    }
}

/// A name in an `allow` comment, and the bytes of the source that it covers.
struct Allowance {
    name: String,
    comment: Site,
    covers: std::ops::Range<usize>,
}

/// A comment after code covers its line. One on a line of its own covers the next line of code, and the lines
/// that continue it: those that begin with `|>` or a closing bracket, or are indented further.
fn allowances(text: &str, source: u32) -> Vec<Allowance> {
    let mut found = Vec::new();
    for comment in crate::syntax::comments(text, source) {
        let words = text[comment.range()].trim_start_matches(['#', ' ']);
        let Some((names, _)) = words.strip_prefix("allow(").and_then(|rest| rest.split_once(')')) else { continue };
        let (start, mut end) =
            (text[..comment.start as usize].rfind('\n').map_or(0, |newline| newline + 1), comment.end as usize);
        if text[start..comment.start as usize].trim().is_empty() {
            let mut first_indent = None;
            for line in text[end..].split_inclusive('\n') {
                let code = line.trim_start();
                if !code.is_empty() && !code.starts_with('#') {
                    let (indent, continues) =
                        (line.len() - code.len(), code.starts_with("|>") || code.starts_with([')', ']', '}']));
                    if first_indent.is_some_and(|first| indent <= first && !continues) {
                        break;
                    }
                    first_indent.get_or_insert(indent);
                }
                end += line.len();
            }
        }
        found.extend(names.split(',').map(|name| Allowance { name: name.trim().into(), comment, covers: start..end }));
    }
    found
}

impl Session {
    /// Runs a `check`, and gives what it found too.
    pub fn with_findings<T>(&self, check: impl FnOnce() -> T) -> (T, Findings) {
        let swap = |new| std::mem::replace(&mut *self.findings.lock().unwrap_or_else(PoisonError::into_inner), new);
        swap(Some(Findings::default()));
        (check(), swap(None).unwrap_or_default())
    }

    /// The lints that no comment allows, once each and in the order of the text, and then the comments that name none.
    pub fn unsilenced(&self, mut lints: Vec<(Lint, Error)>) -> Vec<(Option<Lint>, Error)> {
        let place = |error: &Error| error.site.map(|site| (site.source, site.start));
        lints.sort_by_key(|(lint, error)| (place(error), lint.name()));
        lints.dedup_by_key(|(lint, error)| (place(error), *lint));
        let allowed: Vec<_> =
            self.sources().iter().zip(0..).flat_map(|(source, number)| allowances(&source.text, number)).collect();
        let is_allowed = |lint: Lint, error: &Error| {
            let mut sites = error.site.into_iter().chain(error.related.iter().map(|(site, _)| *site));
            sites.any(|site| {
                let covers = |allowance: &Allowance| {
                    allowance.comment.source == site.source
                        && allowance.covers.start < site.end as usize
                        && (site.start as usize) < allowance.covers.end
                };
                allowed.iter().any(|allowance| allowance.name == lint.name() && covers(allowance))
            })
        };
        let names = Lint::ALL.map(|(_, name)| name);
        let unknown = allowed.iter().filter(|allowance| !names.contains(&&*allowance.name)).map(
            |Allowance { name, comment, .. }| {
                fault!("there is no lint {}", crate::wording::names([name]); "{}", suggest(name, "lints", names))
                    .at(*comment)
            },
        );
        let raised = lints.into_iter().filter(|(lint, error)| !is_allowed(*lint, error));
        raised
            .map(|(lint, error)| {
                (Some(lint), error.with_note(format!("if you mean it, put `# allow({})` on that line", lint.name())))
            })
            .chain(unknown.map(|error| (None, error)))
            .collect()
    }
}
