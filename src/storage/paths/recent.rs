//! The large listings that a run has lately made, so that its check and each of its builtins need not walk again.

use std::path::{Path, PathBuf};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use super::Listing;
use crate::storage::stamp::Version;

/// A folder's time shows when a name in it has changed, but some mounted buckets keep no such time.
const FRESH: Duration = Duration::from_secs(10);
/// Fewer files are quick to list again.
const LEAST_FILES: usize = 1000;
const MOST_KEPT: usize = 16;

#[derive(Default)]
pub struct RecentWalks(Mutex<Vec<Walked>>);

struct Walked {
    base: PathBuf,
    glob: String,
    listing: Listing,
    /// Each folder that it looked into, with its version from just before.
    folders: Vec<(PathBuf, Version)>,
    time: Instant,
}

impl RecentWalks {
    /// What `glob` matched a moment ago, if none of its folders has changed since.
    pub(super) fn find(&self, base: &Path, glob: &str) -> Option<Listing> {
        let mut walks = self.lock();
        walks.retain(|walk| walk.time.elapsed() < FRESH);
        let walk = walks.iter().rfind(|walk| walk.base == base && walk.glob == glob)?;
        let is_unchanged = |(folder, version): &(PathBuf, Version)| Version::of_folder(folder) == Some(*version);
        walk.folders.iter().all(is_unchanged).then(|| walk.listing.clone())
    }

    pub(super) fn keep(&self, base: &Path, glob: String, listing: &Listing, folders: Vec<(PathBuf, Version)>) {
        if listing.len() >= LEAST_FILES {
            let mut walks = self.lock();
            let excess = (walks.len() + 1).saturating_sub(MOST_KEPT);
            walks.drain(..excess);
            walks.push(Walked { base: base.into(), glob, listing: listing.clone(), folders, time: Instant::now() });
        }
    }

    /// Call it if the run itself may have written files.
    pub fn forget(&self) {
        self.lock().clear();
    }

    fn lock(&self) -> MutexGuard<'_, Vec<Walked>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
