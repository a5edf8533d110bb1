//! What belongs to one run and is needed deep inside it. A thread works for one run at a time.

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::path::PathBuf;
use std::sync::atomic::AtomicU64;
use std::sync::{Arc, Mutex};

#[derive(Default)]
pub struct RunState {
    /// Replaces the default limits on size.
    pub max_bytes: Option<u64>,
    /// From files, before any decompression. For showing progress.
    pub bytes_read: AtomicU64,
    /// The named pipes that it has read.
    pub spent_pipes: Mutex<BTreeSet<PathBuf>>,
}

thread_local! {
    static CURRENT: RefCell<Arc<RunState>> = RefCell::default();
}

/// Makes this thread work for `run`, until it enters another.
pub fn enter(run: &Arc<RunState>) {
    CURRENT.set(run.clone());
}

pub fn current() -> Arc<RunState> {
    CURRENT.with_borrow(Arc::clone)
}

pub fn with<T>(look: impl FnOnce(&RunState) -> T) -> T {
    CURRENT.with_borrow(|run| look(run))
}
