//! Stamps of input files, which tell whether they have changed since a checkpoint or a cache was made from them.

use std::borrow::Borrow;
use std::fs::Metadata;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};
use std::time::{Duration, UNIX_EPOCH};

use super::fingerprint::Fingerprint;
use super::parallel;
use super::paths::{self, FilePath, Listing};
use super::remote::redacted;
use crate::error::{Culprit, Error, Result, fault};
use crate::tensor::mix;

/// Files this small in all are told apart by content, so that a copy or a fresh checkout is no change.
const MOST_HASHED_BYTES: u64 = 16 << 20;
/// The coarsest clock of a file system. A file that is younger may change and keep its time.
const CLOCK_TICK: Duration = Duration::from_secs(2);
/// The same, for a file system whose times have fractions of a second.
const FINE_CLOCK_TICK: Duration = Duration::from_millis(50);
/// Of more files than this that are only listed, the versions are not taken until something needs them.
const MOST_LISTED_VERSIONS: usize = 1000;

/// What tells one content of a file from the next, without reading it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Version {
    pub bytes: u64,
    /// Nanoseconds since 1970; of an object, a hash of its tag.
    mark: u64,
}

impl Version {
    /// None for a pipe, or a file that is gone.
    pub fn of(file: &FilePath) -> Option<Version> {
        if let Some(object) = &file.object {
            return Some(Version { bytes: object.size, mark: farmhash2::fingerprint64(object.tag.as_bytes()) });
        }
        let found = file.actual.metadata().ok()?;
        (found.is_file() && !file.is_standard_input()).then(|| Version::from(&found))
    }

    /// It changes whenever a name in the folder does.
    pub(super) fn of_folder(folder: &Path) -> Option<Version> {
        folder.metadata().ok().map(|found| Version::from(&found))
    }

    /// Whether it is old enough that the next change is sure to give another version.
    pub(super) fn is_settled(self) -> bool {
        let time = Duration::from_nanos(self.mark);
        let tick = if time.subsec_nanos() == 0 { CLOCK_TICK } else { FINE_CLOCK_TICK };
        (UNIX_EPOCH + time).elapsed().is_ok_and(|age| age >= tick)
    }

    /// Call it after opening a file that had this version when the pass began.
    pub fn require_of(self, file: &FilePath) -> Result<()> {
        if Version::of(file) == Some(self) { Ok(()) } else { Err(changed(file)) }
    }

    fn is_recent(self) -> bool {
        (UNIX_EPOCH + Duration::from_nanos(self.mark)).elapsed().is_ok_and(|age| age < CLOCK_TICK)
    }
}

pub fn changed(file: &FilePath) -> Error {
    fault!("{file} has changed since this pass began"; "start again once its writer has finished")
        .blaming(Culprit::Machine)
}

impl From<&Metadata> for Version {
    fn from(found: &Metadata) -> Version {
        let time = found.modified().ok().and_then(|time| time.duration_since(UNIX_EPOCH).ok());
        Version { bytes: found.len(), mark: time.unwrap_or_default().as_nanos() as u64 }
    }
}

/// The files that a pattern meant when a script named it, and their versions then.
pub struct Snapshot {
    listing: Listing,
    /// None if any has none.
    versions: OnceLock<Option<Vec<Version>>>,
    stamp: OnceLock<Option<u64>>,
    /// Of the files as they were, once a state has needed it.
    pub fingerprint: OnceLock<Fingerprint>,
}

/// What a builtin takes from the files that it names.
#[derive(Clone, Copy, PartialEq)]
pub enum Taken {
    Contents,
    /// Only their names, so that its result is right whatever they hold, then or later.
    Names,
}

impl Snapshot {
    pub fn of(listing: Listing, taken: Taken) -> Snapshot {
        let is_put_off = taken == Taken::Names && listing.len() > MOST_LISTED_VERSIONS;
        let snapshot =
            Snapshot { listing, versions: OnceLock::new(), stamp: OnceLock::new(), fingerprint: OnceLock::new() };
        if !is_put_off && snapshot.versions().iter().flatten().any(|version| version.is_recent()) {
            snapshot.stamp();
        }
        snapshot
    }

    /// A digest of the files as they were; none if one is a pipe. Contents are read only when it is first asked for,
    /// and if they have changed by then, it is one that no content gives.
    pub fn stamp(&self) -> Option<u64> {
        *self.stamp.get_or_init(|| {
            let versions = self.versions().as_ref()?;
            let stamp = self.stamp_of(versions);
            let is_unchanged = self.versions_now().as_ref() == Some(versions);
            stamp.filter(|_| is_unchanged).or_else(|| digest(self.listing.files(), versions, false))
        })
    }

    /// A digest of the same files as they are now; none if one is a pipe or is gone.
    pub fn stamp_now(&self) -> Option<u64> {
        self.stamp_of(&self.versions_now()?)
    }

    /// Whether the files are as they were, as far as anything is known of that. A pipe never is.
    pub fn is_current(&self) -> bool {
        match (self.stamp.get(), self.versions.get()) {
            (Some(stamp), _) => stamp.is_some() && *stamp == self.stamp_now(),
            (None, Some(versions)) => versions.is_some() && *versions == self.versions_now(),
            (None, None) => true,
        }
    }

    pub fn listing(&self) -> &Listing {
        &self.listing
    }

    /// Whether it can stand for a `later` snapshot too. If its own versions were put off, it takes those of the other.
    pub fn covers(&self, later: &Snapshot) -> bool {
        self.listing == later.listing
            && later.versions.get().is_none_or(|versions| self.versions.get_or_init(|| versions.clone()) == versions)
    }

    fn stamp_of(&self, versions: &[Version]) -> Option<u64> {
        let by_content = versions.iter().map(|version| version.bytes).sum::<u64>() <= MOST_HASHED_BYTES;
        digest(self.listing.files(), versions, by_content)
    }

    fn versions(&self) -> &Option<Vec<Version>> {
        self.versions.get_or_init(|| self.versions_now())
    }

    fn versions_now(&self) -> Option<Vec<Version>> {
        let versions = parallel::map(self.listing.len(), |position| Ok(Version::of(&self.listing.file(position))));
        versions.ok()?.into_iter().collect()
    }
}

/// A digest of the names, sizes and times of `files`. None if one is a pipe or is gone.
pub fn stamp_by_time(files: &[FilePath]) -> Option<u64> {
    digest(files, &files.iter().map(Version::of).collect::<Option<Vec<_>>>()?, false)
}

/// Checkpoints hold it, so it is frozen.
fn digest(files: impl IntoIterator<Item: Borrow<FilePath>>, versions: &[Version], by_content: bool) -> Option<u64> {
    files.into_iter().zip(versions).try_fold(0, |stamp, (file, version)| {
        let file: &FilePath = file.borrow();
        let detail = match by_content && file.object.is_none() {
            true => farmhash2::fingerprint64(&std::fs::read(&file.actual).ok()?),
            false => version.mark,
        };
        Some(
            [farmhash2::fingerprint64(&redacted(file.shown.as_bytes())), version.bytes, detail]
                .into_iter()
                .fold(stamp, mix),
        )
    })
}

/// A path or glob that a script has read.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Pattern {
    pub text: Arc<[u8]>,
    pub base: PathBuf,
}

impl Pattern {
    /// As messages and states name it.
    pub fn shown(&self) -> String {
        crate::wording::printable(&redacted(&self.text))
    }

    pub fn may_hold_a_secret(&self) -> bool {
        *redacted(&self.text) != *self.text
    }

    /// A digest of the names, sizes and times of the files that match now. None for a pipe, or if none match.
    pub fn stamp(&self) -> Option<u64> {
        stamp_by_time(&paths::list_listed(&self.text, &self.base).ok()?.to_vec())
    }

    /// The first of `files` that is not as it was stamped. A file that was missing has the stamp 0.
    pub fn first_changed(files: &[(Pattern, u64)]) -> Option<&Pattern> {
        files.iter().find(|(pattern, stamp)| pattern.stamp().unwrap_or_default() != *stamp).map(|(pattern, _)| pattern)
    }
}
