//! A folder of the user's cache, for what can be made again. The files that were used longest ago make room for new ones.

use std::fs::{self, DirBuilder, File};
use std::io;
use std::path::PathBuf;
use std::sync::atomic::{AtomicU64, Ordering};

use super::run_state::{self, RunState};
use crate::error::{Culprit, Error, Result, fault};
use crate::wording::{describe, parse_byte_size};

const DEFAULT_LIMIT: u64 = 20 << 30;
/// A process looks at the folder again after adding this share of the limit, and leaves two such shares free.
const STEPS: u64 = 32;

/// A nameless file for what doesn't fit in memory. The folder of temporary files comes second, since it may be memory too.
pub fn spill_file() -> Result<File> {
    scratch_in(CacheFolder::under(run_state::with(RunState::cache_folder), "spills")?.as_ref()).map_err(spill_failure)
}

/// A nameless file in `folder`, or else among the temporary files.
pub fn scratch_in(folder: Option<&CacheFolder>) -> io::Result<File> {
    folder.and_then(|folder| folder.scratch().ok()).map_or_else(tempfile::tempfile, Ok)
}

pub fn spill_failure(cause: io::Error) -> Error {
    fault!("cannot keep on disk what doesn't fit in memory: {}", describe(&cause); "set `TFP_CACHE_DIR` to a folder with room")
        .blaming(Culprit::Machine)
}

pub struct CacheFolder {
    path: PathBuf,
    limit: u64,
    /// What this process may add before it must look again.
    credit: AtomicU64,
}

impl CacheFolder {
    /// None if there is to be no cache.
    pub fn under(root: Option<PathBuf>, name: &str) -> Result<Option<CacheFolder>> {
        let limit = std::env::var("TFP_CACHE_SIZE").map_or(Some(DEFAULT_LIMIT), |text| parse_byte_size(&text));
        let limit = limit.ok_or_else(|| {
            fault!("`TFP_CACHE_SIZE` is not a size"; "write it like `50GB`, or `0`").blaming(Culprit::Machine)
        })?;
        Ok(root.filter(|_| limit > 0).map(|root| CacheFolder { path: root.join(name), limit, credit: 0.into() }))
    }

    pub fn path_of(&self, name: u128) -> PathBuf {
        self.path.join(format!("{name:032x}"))
    }

    /// Only its owner may look inside, since the data may be private.
    pub fn create(&self) -> io::Result<()> {
        let mut builder = DirBuilder::new();
        #[cfg(unix)]
        std::os::unix::fs::DirBuilderExt::mode(&mut builder, 0o700);
        builder.recursive(true).create(&self.path)
    }

    /// A nameless file there, which counts against no limit.
    pub fn scratch(&self) -> io::Result<File> {
        self.create().and_then(|()| tempfile::tempfile_in(&self.path))
    }

    /// Call it before adding a file.
    pub fn make_room(&self, bytes: u64) -> io::Result<()> {
        if self.credit.fetch_update(Ordering::Relaxed, Ordering::Relaxed, |credit| credit.checked_sub(bytes)).is_ok() {
            return Ok(());
        }
        let step = self.limit / STEPS;
        let target = self.limit.checked_sub(bytes + 2 * step).ok_or(io::ErrorKind::StorageFull)?;
        let folder = File::open(&self.path)?;
        folder.lock()?;
        let entries = fs::read_dir(&self.path)?.flatten();
        let described = |entry: fs::DirEntry| {
            let found = entry.metadata().ok()?;
            Some((found.modified().ok()?, found.len(), entry.path()))
        };
        let mut files: Vec<_> = entries.filter_map(described).collect();
        files.sort_unstable();
        let mut total: u64 = files.iter().map(|(_, bytes, _)| bytes).sum();
        for (_, bytes, path) in files {
            if total > target && fs::remove_file(path).is_ok() {
                total -= bytes;
            }
        }
        self.credit.store(step, Ordering::Relaxed);
        folder.unlock()
    }
}
