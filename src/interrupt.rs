//! Ctrl-C as an error: a signal handler raises a flag, and every long loop polls it.

use std::cell::OnceCell;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, LazyLock};

use crate::error::{Error, ErrorKind, Result};

static OF_THE_PROCESS: LazyLock<Arc<AtomicBool>> = LazyLock::new(Arc::default);

thread_local! {
    static OF_THIS_THREAD: OnceCell<Arc<AtomicBool>> = const { OnceCell::new() };
}

fn with_flag<T>(look: impl FnOnce(&Arc<AtomicBool>) -> T) -> T {
    OF_THIS_THREAD.with(|own| look(own.get().unwrap_or_else(|| &OF_THE_PROCESS)))
}

/// The flag that this thread heeds, for a signal handler to raise and for its owner to lower.
pub fn flag() -> Arc<AtomicBool> {
    with_flag(Arc::clone)
}

/// Makes a new thread heed `flag` in place of the process's, so that one pass can be stopped while others go on.
pub fn heed(flag: Arc<AtomicBool>) {
    if !Arc::ptr_eq(&flag, &OF_THE_PROCESS) {
        OF_THIS_THREAD.with(|own| _ = own.set(flag));
    }
}

/// Raises this thread's flag if it is a pass's own, and says whether it is. Allocates nothing.
pub fn stop_hosted_work() -> bool {
    let raise = |own: &OnceCell<Arc<AtomicBool>>| own.get().map(|flag| flag.store(true, Ordering::Relaxed)).is_some();
    OF_THIS_THREAD.try_with(raise).unwrap_or(false)
}

pub fn check() -> Result<()> {
    match with_flag(|flag| flag.load(Ordering::Relaxed)) {
        true => Err(Error::of_kind(ErrorKind::Interrupted, "interrupted")),
        false => Ok(()),
    }
}
