//! What a run has taken from outside: parameters and files. Checkpoints and caches are valid while these are unchanged.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::digest::Digest;
use super::{Machine, Session, Value};
use crate::engine::stages::Provenance;
use crate::engine::{Checkpoint, Context, Dataset, Facts, Reader};
use crate::error::{Result, fault};
use crate::formats::stamp::Pattern;
use crate::wording::printable;

/// Of the files that only stage functions name, a checkpoint keeps the stamps of this many.
const MOST_STAMPS: usize = 10_000;

#[derive(Default)]
pub(super) struct Inputs {
    pub params: BTreeMap<Arc<str>, Value>,
    /// The files that the script's top level names.
    named: BTreeSet<Pattern>,
    /// The files that stage functions have read, with their stamps; but no more than anything has asked to be kept.
    read: BTreeMap<Pattern, u64>,
    most_read: usize,
}

/// A pipe has no stamp, and so is refused.
fn stamp(pattern: &Pattern) -> Result<u64> {
    pattern.stamp_by_content().ok_or_else(|| {
        fault!("cannot tell whether {} changes: it is a pipe, or is gone", printable(&pattern.text); "read from a regular file")
    })
}

impl Session {
    /// Call it before a stage's function reads a file.
    pub fn note_read(&self, pattern: impl FnOnce() -> Pattern) {
        let Inputs { read, most_read, .. } = &mut *self.inputs();
        if read.len() < *most_read {
            read.entry(pattern()).or_insert_with_key(|pattern| pattern.stamp().unwrap_or_default());
        }
    }

    /// From now on keeps up to `most` of the files that stage functions read, beginning with `known` ones.
    fn track_reads(&self, most: usize, known: &[(Pattern, u64)]) {
        let mut inputs = self.inputs();
        inputs.most_read = most.max(inputs.most_read);
        inputs.read.extend(known.iter().cloned());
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
        self.track_reads(MOST_STAMPS, saved.map_or(&[], |(saved, _)| &saved.files_read));
        let mut reader = dataset.open(&context)?;
        if let Some((saved, facts)) = saved {
            saved.check(facts)?;
            self.silently(|| reader.restore(&saved.mark))?;
        }
        Ok(reader)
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
            digest.value(value)?;
            facts.push((format!("the parameter `{name}`"), digest.0));
        }
        for pattern in &inputs.named {
            facts.push((format!("the data in {}", printable(&pattern.text)), stamp(pattern)?));
        }
        facts.push(("the seed".into(), seed));
        Ok(facts)
    }
}

impl Machine {
    /// Call it before reading the files of a pattern.
    pub fn note_file(&self, pattern: Pattern) {
        match self.place.epoch {
            _ if self.is_checking() => {}
            None => _ = self.session.inputs().named.insert(pattern),
            Some(_) => self.session.note_read(|| pattern),
        }
    }

    /// All that the elements of `dataset` might depend on.
    pub fn provenance(&self, dataset: &Dataset) -> Arc<dyn Provenance> {
        self.session.track_reads(usize::MAX, &[]);
        Arc::new(Lineage {
            session: self.session.clone(),
            dataset: dataset.clone(),
            named: self.session.inputs().named.clone(),
        })
    }
}

struct Lineage {
    session: Arc<Session>,
    dataset: Dataset,
    named: BTreeSet<Pattern>,
}

impl Provenance for Lineage {
    fn key(&self) -> Result<u64> {
        let mut digest = Digest::default();
        digest.value(&self.dataset.clone().into())?;
        self.named.iter().try_for_each(|pattern| stamp(pattern).map(|stamp| _ = digest.number(stamp)))?;
        Ok(digest.0)
    }

    fn files_read(&self) -> Vec<(Pattern, u64)> {
        self.session.files_read()
    }
}
