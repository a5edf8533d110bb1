//! Files mapped into memory. Another program may write to one or cut it short, as `numpy.save` does. Reading it then
//! doesn't crash, and a [`Watch`] turns whatever was read into an error.

#[cfg(unix)]
mod bus_error;

use std::fs::{File, Metadata};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, PoisonError};

use memmap2::Mmap;

use super::paths::FilePath;
use super::stamp::Version;
use crate::error::{Culprit, Result, fault};
use crate::tensor::Buffer;

/// A smaller file is read whole. That costs next to nothing, and later changes to it can't matter.
pub const LEAST_MAPPED_BYTES: u64 = 16 << 20;

/// A mapped file as it was when it was mapped.
pub struct Original {
    path: FilePath,
    found: Metadata,
    /// Whether a page was gone when it was read, so that zeros stood in for it.
    has_lost_pages: AtomicBool,
}

impl Original {
    /// A file that was replaced or deleted is unchanged, since the map keeps the old one.
    pub fn check(&self) -> Result<()> {
        let is_rewritten = self
            .path
            .actual
            .metadata()
            .is_ok_and(|now| is_same_file(&now, &self.found) && Version::from(&now) != Version::from(&self.found));
        if !is_rewritten && !self.has_lost_pages.load(Ordering::SeqCst) {
            return Ok(());
        }
        Err(fault!(
            "{} was changed in place while its values were in use", self.path;
            "start again; to update a large array under a run, save it under another name and rename that"
        )
        .blaming(Culprit::Machine))
    }
}

pub(super) fn is_same_file(a: &Metadata, b: &Metadata) -> bool {
    #[cfg(unix)]
    return std::os::unix::fs::MetadataExt::ino(a) == std::os::unix::fs::MetadataExt::ino(b);
    #[cfg(not(unix))]
    return a.created().ok() == b.created().ok();
}

struct Mapping {
    /// Dropped before the map, whose addresses may be used again.
    #[cfg(unix)]
    _cover: bus_error::Cover,
    map: Mmap,
    /// Tells a [`Watch`] that the file is still mapped.
    _original: Arc<Original>,
}

impl AsRef<[u8]> for Mapping {
    fn as_ref(&self) -> &[u8] {
        &self.map
    }
}

/// The bytes of a regular file. They are right only if [`Original::check`] passes after they have been read.
pub fn map(path: &FilePath) -> Result<(Buffer, Arc<Original>)> {
    let unreadable = |cause| path.unreadable(cause);
    let file = File::open(&path.actual).map_err(unreadable)?;
    let found = file.metadata().map_err(unreadable)?;
    let path = FilePath { actual: std::path::absolute(&path.actual).map_err(unreadable)?, ..path.clone() };
    let original = Arc::new(Original { path, found, has_lost_pages: false.into() });
    // SAFETY: the map is only read, as plain numbers and with bounds checks, so a change under it gives wrong values
    // and no more. `Original::check` notices it, and the cover stands in for pages that are gone.
    let map = unsafe { Mmap::map(&file) }.map_err(unreadable)?;
    let mapping = Mapping {
        #[cfg(unix)]
        _cover: bus_error::Cover::new(&map, original.clone()),
        map,
        _original: original.clone(),
    };
    Ok((Buffer::from_owner(mapping), original))
}

/// The files that one run has mapped.
#[derive(Default)]
pub struct Watch(Mutex<Vec<Arc<Original>>>);

impl Watch {
    pub fn add(&self, original: Arc<Original>) {
        self.0.lock().unwrap_or_else(PoisonError::into_inner).push(original);
    }

    pub fn take_over(&self, other: Watch) {
        other
            .0
            .into_inner()
            .unwrap_or_else(PoisonError::into_inner)
            .into_iter()
            .for_each(|original| self.add(original));
    }

    pub fn bytes(&self) -> u64 {
        self.0.lock().unwrap_or_else(PoisonError::into_inner).iter().map(|original| original.found.len()).sum()
    }

    /// Fails if a file has changed. One that is no longer mapped is checked for a last time.
    pub fn check(&self) -> Result<()> {
        let mut originals = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        #[cfg(unix)]
        if !originals.is_empty() {
            bus_error::install();
        }
        let mut outcome = Ok(());
        originals.retain(|original| {
            let is_mapped = Arc::strong_count(original) > 1;
            outcome = outcome.clone().and_then(|()| original.check());
            is_mapped
        });
        outcome
    }
}
