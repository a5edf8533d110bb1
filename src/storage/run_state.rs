//! What belongs to one run and is needed deep inside it. A thread works for one run at a time.

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::path::PathBuf;
use std::sync::atomic::AtomicU64;
use std::sync::{Arc, Mutex};

use super::paths::RecentWalks;
use super::remote::Stores;

#[derive(Default)]
pub struct RunState {
    /// Replaces the default limits on size.
    pub max_bytes: Option<u64>,
    /// Whether stores are left alone, so that what lies in them is unknown.
    pub is_offline: bool,
    /// Replaces the user's.
    pub cache_folder: Option<PathBuf>,
    /// The most threads that may look at the disk together.
    pub threads: usize,
    pub stores: Stores,
    pub recent_walks: RecentWalks,
    /// From files, before any decompression. For showing progress.
    pub bytes_read: AtomicU64,
    /// The named pipes that it has read.
    pub spent_pipes: Mutex<BTreeSet<PathBuf>>,
    /// The folders that it has written to and found no shards in, so that many writes need one listing.
    pub folders_without_shards: Mutex<BTreeSet<PathBuf>>,
}

impl RunState {
    pub fn cache_folder(&self) -> Option<PathBuf> {
        let variable = |name| std::env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from);
        let shared =
            || Some(variable("XDG_CACHE_HOME").or_else(|| Some(std::env::home_dir()?.join(".cache")))?.join("tfp"));
        self.cache_folder.clone().or_else(|| variable("TFP_CACHE_DIR")).or_else(shared)
    }
}

thread_local! {
    static CURRENT: RefCell<Arc<RunState>> = RefCell::default();
}

/// Makes this thread work for `run`, until it enters another.
pub fn enter(run: &Arc<RunState>) {
    crate::limits::CHOSEN_MAX_BYTES.set(run.max_bytes);
    CURRENT.set(run.clone());
}

pub fn current() -> Arc<RunState> {
    CURRENT.with_borrow(Arc::clone)
}

pub fn with<T>(look: impl FnOnce(&RunState) -> T) -> T {
    CURRENT.with_borrow(|run| look(run))
}
