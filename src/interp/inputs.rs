//! What a run has taken from outside: parameters and files. Checkpoints and caches are valid while these are unchanged.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

use super::digest::Digest;
use super::{FieldTypes, Foreign, Machine, Session, Term, Value, foreign};
use crate::error::{Culprit, Result, fault};
use crate::plan::Provenance;
use crate::storage::paths::{FilePath, Listing};
use crate::storage::stamp::{Pattern, Snapshot, Taken, stamp_by_time};

/// Of the files that only stage functions name, a checkpoint keeps this many.
pub(super) const MOST_READS_IN_A_STATE: usize = 10_000;

/// Part of every cache's key. Raise it when a fix changes what a builtin or an operator gives, so that no cache
/// replays the old results.
const MEANING_OF_BUILTINS: u64 = 8;

/// The files that a script's top level names. A pattern has several snapshots if it was named again after a change.
pub(super) type Named = BTreeMap<Pattern, Vec<Arc<Snapshot>>>;

#[derive(Default)]
pub(super) struct Inputs {
    pub params: BTreeMap<Arc<str>, Value>,
    /// A digest of each value that `fit` gave, by its file.
    pub fitted: BTreeMap<String, u64>,
    /// The fields of the records that values were fitted on.
    pub field_types: FieldTypes,
    pub named: Named,
    /// The files that stage functions have read, with their stamps; but no more than anything has asked to be kept.
    read: BTreeMap<Pattern, u64>,
    most_read: usize,
    /// Those of the first reads that no state has fingerprinted yet.
    pub new_reads: Vec<Read>,
}

/// The files of a pattern that a stage's function has read, and their stamp from just before.
pub(super) struct Read {
    pub pattern: Pattern,
    pub listing: Listing,
    pub stamp: u64,
}

impl Inputs {
    /// `look` gives the files of `pattern` and their stamp. It is called only for the first read.
    pub fn add_read(&mut self, pattern: Pattern, look: impl FnOnce() -> (Listing, u64)) {
        if pattern.may_hold_a_secret() || self.read.contains_key(&pattern) {
            return;
        }
        let (listing, stamp) = look();
        if self.read.len() < MOST_READS_IN_A_STATE {
            self.new_reads.push(Read { pattern: pattern.clone(), listing, stamp });
        }
        self.read.insert(pattern, stamp);
    }
}

fn with_stamp(listing: Listing) -> (Listing, u64) {
    let stamp = stamp_by_time(&listing.to_vec()).unwrap_or_default();
    (listing, stamp)
}

pub(super) fn require_stamp(pattern: &Pattern, stamp: Option<u64>) -> Result<u64> {
    stamp.ok_or_else(|| {
        fault!("cannot tell whether {} changes: it is a pipe, or is gone", pattern.shown(); "read from a regular file")
            .blaming(Culprit::Machine)
    })
}

impl Session {
    /// Call it before a stage's function reads the `files` of a pattern.
    pub fn note_read(&self, pattern: Pattern, files: &Listing) {
        let mut inputs = self.inputs();
        if inputs.read.len() < inputs.most_read {
            inputs.add_read(pattern, || with_stamp(files.clone()));
        }
    }

    /// From now on keeps up to `most` of the files that stage functions read.
    pub(super) fn track_reads(&self, most: usize) {
        let mut inputs = self.inputs();
        inputs.most_read = most.max(inputs.most_read);
    }

    /// Whether the script's top level has named the file at `path` as an input.
    pub fn has_named(&self, path: &Path) -> bool {
        let inputs = self.inputs();
        let mut files = inputs.named.values().flatten().flat_map(|snapshot| snapshot.listing().files());
        files.any(|file| std::path::absolute(&file.actual).ok() == std::path::absolute(path).ok())
    }

    pub fn files_read(&self) -> Vec<(Pattern, u64)> {
        self.inputs().read.iter().map(|(pattern, stamp)| (pattern.clone(), *stamp)).collect()
    }
}

impl Machine {
    /// Call it before anything is `taken` from the `files` of a pattern.
    pub fn note_files(&self, pattern: Pattern, files: &Listing, taken: Taken) {
        if self.is_checking() {
            return;
        }
        if self.place.epoch.is_some() {
            return self.session.note_read(pattern, files);
        }
        let snapshot = Snapshot::of(files.clone(), taken);
        let mut inputs = self.session.inputs();
        let snapshots = inputs.named.entry(pattern).or_default();
        if !snapshots.last().is_some_and(|last| last.covers(&snapshot)) {
            snapshots.push(Arc::new(snapshot));
        }
    }

    /// Call it before reading a `file` that the script doesn't name, but which goes with one that it does.
    pub fn note_consulted(&self, pattern: Pattern, file: &FilePath) {
        if !self.is_checking() {
            self.session.inputs().add_read(pattern, || with_stamp(Listing::of([file.clone()])));
        }
    }

    /// Remembers where `contents` came from, so that their decoding can heed the boxes of that image.
    pub fn note_contents(&mut self, contents: &Term, path: Term) {
        /// Enough for an image that is read together with its masks, and decoded afterwards.
        const KEPT: usize = 8;
        if !self.session.canvases.is_empty() {
            self.recent_reads.truncate(KEPT - 1);
            self.recent_reads.insert(0, (contents.clone(), path));
        }
    }

    /// The path that `contents` were read from, if that was just now.
    pub fn path_read_as(&self, contents: &Term) -> Option<Term> {
        self.recent_reads.iter().find(|(own, _)| own.is(contents)).map(|(_, path)| path.clone())
    }

    /// Runs `work` so that the files which it names count as a stage's reads, since a later run may skip it.
    pub(super) fn naming_no_files<T>(&mut self, work: impl FnOnce(&mut Machine) -> T) -> T {
        let before = self.session.inputs().named.clone();
        let outcome = work(self);
        let mut inputs = self.session.inputs();
        for (pattern, snapshots) in std::mem::replace(&mut inputs.named, before) {
            if let Some(last) = snapshots.last().filter(|_| !inputs.named.contains_key(&pattern)) {
                inputs.read.remove(&pattern);
                inputs.add_read(pattern, || with_stamp(last.listing().clone()));
            }
        }
        outcome
    }

    /// All that a dataset's elements, or a function's results, might depend on. A `stated_key` stands for whatever its host's functions do.
    pub fn provenance(&self, maker: Value, stated_key: Value) -> Result<Arc<dyn Provenance>> {
        let functions = if let Value::None = stated_key { foreign::functions_in(&maker) } else { vec![] };
        if !self.is_abstract() {
            functions.iter().try_for_each(|function| fingerprint(&**function).map(drop))?;
        }
        self.session.track_reads(usize::MAX);
        let named = self.session.inputs().named.clone();
        Ok(Arc::new(Lineage { session: self.session.clone(), maker, stated_key, functions, named }))
    }
}

fn fingerprint(function: &dyn Foreign) -> Result<Vec<u8>> {
    function.fingerprint().map_err(|reason| {
        fault!(
            "cannot tell when a cache of what `{}` gives is stale: {reason}", function.name();
            "pass a `key=` that you change whenever the function's results do, such as `key=\"v1\"`"
        )
        .blaming(Culprit::Script)
    })
}

struct Lineage {
    session: Arc<Session>,
    maker: Value,
    stated_key: Value,
    functions: Vec<Arc<dyn Foreign>>,
    named: Named,
}

impl Provenance for Lineage {
    fn key(&self) -> Result<u64> {
        self.session.mapped.check()?;
        let mut digest = Digest(MEANING_OF_BUILTINS);
        digest.value(&self.maker)?;
        digest.value(&self.stated_key)?;
        for function in &self.functions {
            digest.bytes(&fingerprint(&**function)?);
        }
        // Specs were inferred from the files as they were, and a pass reads them as they are.
        for (pattern, snapshots) in &self.named {
            for snapshot in snapshots {
                digest.number(require_stamp(pattern, snapshot.stamp())?);
                digest.number(snapshot.stamp_now().unwrap_or_default());
            }
        }
        Ok(digest.0)
    }

    fn files_read(&self) -> Vec<(Pattern, u64)> {
        self.session.files_read()
    }
}
