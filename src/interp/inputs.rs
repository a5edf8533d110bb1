//! What a run has taken from outside: parameters and files. Checkpoints and caches are valid while these are unchanged.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::sync::Arc;

use super::digest::Digest;
use super::{FieldTypes, Foreign, Machine, Session, Term, Value, foreign};
use crate::engine::{Checkpoint, Context, Facts, Reader};
use crate::error::{Culprit, Result, ensure, fault};
use crate::plan::{Dataset, Provenance};
use crate::storage::paths::FilePath;
use crate::storage::stamp::{Pattern, Snapshot, stamp_by_time};

/// Of the files that only stage functions name, a checkpoint keeps the stamps of this many.
const MOST_STAMPS: usize = 10_000;

/// Part of every cache's key. Raise it when a fix changes what a builtin or an operator gives, so that no cache
/// replays the old results.
const MEANING_OF_BUILTINS: u64 = 7;

/// The files that a script's top level names. A pattern has several snapshots if it was named again after a change.
type Named = BTreeMap<Pattern, Vec<Arc<Snapshot>>>;

#[derive(Default)]
pub(super) struct Inputs {
    pub params: BTreeMap<Arc<str>, Value>,
    /// A digest of each value that `fit` gave, by its file.
    pub fitted: BTreeMap<String, u64>,
    /// The fields of the records that values were fitted on.
    pub field_types: FieldTypes,
    named: Named,
    /// The files that stage functions have read, with their stamps; but no more than anything has asked to be kept.
    read: BTreeMap<Pattern, u64>,
    most_read: usize,
}

fn require_stamp(pattern: &Pattern, stamp: Option<u64>) -> Result<u64> {
    stamp.ok_or_else(|| {
        fault!("cannot tell whether {} changes: it is a pipe, or is gone", pattern.shown(); "read from a regular file")
            .blaming(Culprit::Machine)
    })
}

/// A parameter as checkpoints digest it.
fn in_plain_dtypes(value: &Value) -> Result<Value> {
    match (value, value.items()) {
        (Value::Tensor(term), _) if let Some(tensor) = term.known().filter(|tensor| !tensor.is_plain()) => {
            Ok(tensor.without_missing_lists().with_flat_values(tensor.flat_values().in_plain_dtypes()).into())
        }
        (_, Some(items)) => value.with_items(items.iter().map(in_plain_dtypes).collect::<Result<_>>()?),
        _ => Ok(value.clone()),
    }
}

impl Session {
    /// Call it before a stage's function reads the `files` of a pattern.
    pub fn note_read(&self, pattern: impl FnOnce() -> Pattern, files: &[FilePath]) {
        let Inputs { read, most_read, .. } = &mut *self.inputs();
        if let Some(pattern) = (read.len() < *most_read).then(pattern).filter(|pattern| !pattern.may_hold_a_secret()) {
            read.entry(pattern).or_insert_with(|| stamp_by_time(files).unwrap_or_default());
        }
    }

    /// From now on keeps up to `most` of the files that stage functions read, beginning with `known` ones.
    fn track_reads(&self, most: usize, known: &[(Pattern, u64)]) {
        let mut inputs = self.inputs();
        inputs.most_read = most.max(inputs.most_read);
        inputs.read.extend(known.iter().cloned());
    }

    /// Whether the script's top level has named the file at `path` as an input.
    pub fn has_named(&self, path: &Path) -> bool {
        let inputs = self.inputs();
        let mut files = inputs.named.values().flatten().flat_map(|snapshot| snapshot.files());
        files.any(|file| std::path::absolute(&file.actual).ok() == std::path::absolute(path).ok())
    }

    pub fn files_read(&self) -> Vec<(Pattern, u64)> {
        self.inputs().read.iter().map(|(pattern, stamp)| (pattern.clone(), *stamp)).collect()
    }

    /// Opens a pass whose reader's marks can be saved, at the `saved` one if there is one and `facts` agree with it.
    pub fn open_resumable(
        &self,
        dataset: &Dataset,
        mut context: Context,
        saved: Option<(&Checkpoint, &Facts)>,
    ) -> Result<Reader> {
        context.is_resumable = true;
        if let Some((saved, facts)) = saved {
            saved.check(facts)?;
            self.require_named_unchanged()?;
        }
        self.track_reads(MOST_STAMPS, saved.map_or(&[], |(saved, _)| &saved.files_read));
        let mut reader = dataset.start(&context)?;
        if let Some((saved, _)) = saved {
            self.silently(|| reader.restore(&saved.mark))?;
        }
        Ok(reader)
    }

    /// The facts describe the files as the script found them, and a resumed pass reads them as they are.
    fn require_named_unchanged(&self) -> Result<()> {
        let named = self.inputs().named.clone();
        for (pattern, snapshots) in named {
            let is_current = snapshots.last().is_some_and(|snapshot| snapshot.stamp() == snapshot.stamp_now());
            ensure!(is_current, "the data in {} has changed since it was saved", pattern.shown());
        }
        Ok(())
    }

    /// What a pass over the script's result with `seed` depends on.
    pub fn facts(&self, seed: u64) -> Result<Facts> {
        let (mut script, mut seen) = (Digest::default(), BTreeSet::new());
        // A check and a run each add the scripts that they import.
        let sources = self.sources();
        for source in sources.iter().filter(|source| seen.insert(source.name.clone())) {
            let parsed = crate::syntax::parse(&source.text, 0).map_err(|mut errors| errors.swap_remove(0))?;
            script.outline().block(&parsed);
        }
        let mut facts = vec![("the script".into(), script.0)];
        let inputs = self.inputs();
        for (name, value) in &inputs.params {
            let mut digest = Digest::default();
            digest.value(&in_plain_dtypes(value)?)?;
            facts.push((format!("the parameter `{name}`"), digest.0));
        }
        for (pattern, snapshots) in &inputs.named {
            for snapshot in snapshots {
                let stamp = require_stamp(pattern, snapshot.stamp())?;
                facts.push((format!("the data in {}", pattern.shown()), stamp));
            }
        }
        facts.extend(inputs.fitted.iter().map(|(file, digest)| (format!("the value fitted in {file}"), *digest)));
        facts.push(("the seed".into(), seed));
        Ok(facts)
    }
}

impl Machine {
    /// Call it before reading the `files` of a pattern.
    pub fn note_files(&self, pattern: Pattern, files: &[FilePath]) {
        if self.is_checking() {
            return;
        }
        if self.place.epoch.is_some() {
            return self.session.note_read(|| pattern, files);
        }
        let snapshot = Snapshot::of(files.into());
        let mut inputs = self.session.inputs();
        let snapshots = inputs.named.entry(pattern).or_default();
        if !snapshots.last().is_some_and(|last| last.is_like(&snapshot)) {
            snapshots.push(Arc::new(snapshot));
        }
    }

    /// Call it before reading a `file` that the script doesn't name, but which goes with one that it does.
    pub fn note_consulted(&self, pattern: Pattern, file: &FilePath) {
        if !self.is_checking() && !pattern.may_hold_a_secret() {
            let stamp = || stamp_by_time(std::slice::from_ref(file)).unwrap_or_default();
            self.session.inputs().read.entry(pattern).or_insert_with(stamp);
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
        let Inputs { named, read, .. } = &mut *self.session.inputs();
        let new = std::mem::replace(named, before).into_keys().filter(|pattern| !named.contains_key(pattern));
        read.extend(
            new.filter(|pattern| !pattern.may_hold_a_secret())
                .map(|pattern| (pattern.clone(), pattern.stamp().unwrap_or_default())),
        );
        outcome
    }

    /// All that a dataset's elements, or a function's results, might depend on. A `stated_key` stands for whatever its host's functions do.
    pub fn provenance(&self, maker: Value, stated_key: Value) -> Result<Arc<dyn Provenance>> {
        let functions = if let Value::None = stated_key { foreign::functions_in(&maker) } else { vec![] };
        if !self.is_abstract() {
            functions.iter().try_for_each(|function| fingerprint(&**function).map(drop))?;
        }
        self.session.track_reads(usize::MAX, &[]);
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
