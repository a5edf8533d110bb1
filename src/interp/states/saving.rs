//! The fingerprints of a run's data, each taken once, when a state first needs it.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, MutexGuard, PoisonError};

use rustc_hash::FxHashMap;

use super::facts::data_fact;
use crate::engine::{Facts, SavedData, SavedRead, WrittenPath};
use crate::error::Result;
use crate::interp::Session;
use crate::interp::digest::Digest;
use crate::interp::inputs::{Named, require_stamp};
use crate::storage::fingerprint::{Fingerprint, MOST_BYTES_READ};
use crate::storage::paths::spelling::{beginnings, plain};
use crate::storage::remote::redacted;
use crate::storage::stamp::{Pattern, Snapshot, stamp_by_time};

/// The files that stage functions have read, as far as states have needed them.
pub struct Fingerprinted {
    pub(super) reads: BTreeMap<Pattern, Fingerprint>,
    bytes_left: u64,
}

impl Default for Fingerprinted {
    fn default() -> Fingerprinted {
        Fingerprinted { reads: BTreeMap::new(), bytes_left: MOST_BYTES_READ }
    }
}

/// What all the states of one pass say of the files that the script's top level names.
pub struct NamedData {
    /// The stamps of the patterns that have no fingerprint.
    pub facts: Facts,
    fingerprints: Vec<(Vec<u8>, Fingerprint)>,
    /// Every string in the script and its parameters, by its plain spelling as a path.
    strings: FxHashMap<Vec<u8>, Vec<WrittenPath>>,
}

/// The patterns that a fingerprint can stand for, by their plain spelling. Those are the ones that have meant one
/// thing throughout the run.
pub(super) fn by_spelling(named: &Named) -> BTreeMap<Vec<u8>, Vec<(&Pattern, &Arc<Snapshot>)>> {
    let mut spelled = BTreeMap::<_, Vec<_>>::new();
    for (pattern, snapshots) in named {
        let meanings = spelled.entry(plain(&redacted(&pattern.text))).or_default();
        meanings.extend(snapshots.iter().map(|snapshot| (pattern, snapshot)));
    }
    spelled.retain(|_, meanings| meanings.len() == 1);
    spelled
}

impl Session {
    pub(super) fn fingerprinted(&self) -> MutexGuard<'_, Fingerprinted> {
        self.fingerprinted.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn named_data(&self) -> Result<NamedData> {
        let named = self.inputs().named.clone();
        let plainly_named: BTreeMap<_, _> = by_spelling(&named).into_values().flatten().collect();
        let new: Vec<_> = plainly_named.iter().filter(|(_, snapshot)| snapshot.fingerprint.get().is_none()).collect();
        let data: Vec<_> = new.iter().map(|(pattern, snapshot)| (&*pattern.text, snapshot.listing())).collect();
        let mut bytes_left = MOST_BYTES_READ;
        for ((_, snapshot), fingerprint) in new.iter().zip(Fingerprint::of_each(&data, &mut bytes_left)?) {
            // A state describes the files as the script found them.
            if snapshot.is_current() {
                _ = snapshot.fingerprint.set(fingerprint);
            }
        }
        let mut facts = Facts::new();
        let mut fingerprints = Vec::new();
        for (pattern, snapshots) in &named {
            if let Some(fingerprint) = plainly_named.get(pattern).and_then(|snapshot| snapshot.fingerprint.get()) {
                fingerprints.push((redacted(&pattern.text).into_owned(), *fingerprint));
                continue;
            }
            for snapshot in snapshots {
                facts.push((data_fact(&pattern.shown()), require_stamp(pattern, snapshot.stamp())?));
            }
        }
        let mut strings = FxHashMap::<_, Vec<_>>::default();
        self.written_facts(|fact, number, text| {
            strings.entry(plain(text)).or_default().push(WrittenPath { fact: fact.into(), number, text: text.into() });
            None
        })?;
        Ok(NamedData { facts, fingerprints, strings })
    }

    /// Tells this script, its parameters and its data from others, and is the same on every machine of a job. It is
    /// taken before a first step, so it samples only a few files. None if a parameter has no digest.
    pub fn digest_for_ranks(&self) -> Option<u64> {
        const MOST_FILES: usize = 32;
        const MOST_BYTES: u64 = 1 << 20;
        *self.digest_for_ranks.get_or_init(|| {
            let mut digest = Digest::default();
            self.facts(0).ok()?.into_iter().for_each(|(_, fact)| _ = digest.number(fact));
            for (pattern, snapshots) in &self.inputs().named.clone() {
                let listing = snapshots.last()?.listing();
                let sample: Vec<_> = (0..listing.len()).step_by(listing.len().div_ceil(MOST_FILES).max(1)).collect();
                let sampled = Fingerprint::of_each(&[(&pattern.text, &listing.select(&sample))], &mut { MOST_BYTES });
                digest.number(listing.len() as u64).number(sampled.ok()?.first()?.content);
            }
            Some(digest.0)
        })
    }

    /// All that a state holds of its data, if it is saved now.
    pub fn saved_data(&self, named: &NamedData) -> Result<SavedData> {
        let read = self.saved_reads()?;
        let mut paths = BTreeSet::new();
        for pattern in named.fingerprints.iter().map(|(text, _)| text).chain(read.iter().map(|read| &read.text)) {
            paths.extend(beginnings(&plain(pattern)).filter_map(|start| named.strings.get(start)).flatten());
        }
        let paths = paths.into_iter().cloned().collect();
        Ok(SavedData { named: named.fingerprints.clone(), read, paths, stamped: Vec::new() })
    }

    fn saved_reads(&self) -> Result<Vec<SavedRead>> {
        let Fingerprinted { reads, bytes_left } = &mut *self.fingerprinted();
        let mut new = std::mem::take(&mut self.inputs().new_reads);
        new.retain(|read| !reads.contains_key(&read.pattern));
        let data: Vec<_> = new.iter().map(|read| (&*read.pattern.text, &read.listing)).collect();
        for (read, fingerprint) in new.iter().zip(Fingerprint::of_each(&data, bytes_left)?) {
            let is_as_read = stamp_by_time(&read.listing.to_vec()).unwrap_or_default() == read.stamp;
            reads.insert(read.pattern.clone(), if is_as_read { fingerprint } else { Fingerprint::OF_CHANGED_FILES });
        }
        let scripts = self.scripts();
        let saved = reads.iter().map(|(pattern, fingerprint)| SavedRead {
            text: pattern.text.to_vec(),
            script: scripts.iter().position(|script| script.folder == pattern.base).map(|number| number as u64),
            is_from_working_folder: pattern.base == self.options.working_folder,
            fingerprint: *fingerprint,
        });
        Ok(saved.collect())
    }
}
