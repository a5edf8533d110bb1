//! Ctrl-C as an error: a signal handler raises the flag, and every long loop polls it.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, LazyLock};

use crate::error::{Error, ErrorKind, Result};

static RAISED: LazyLock<Arc<AtomicBool>> = LazyLock::new(Arc::default);

/// The flag, for a signal handler to raise and for its owner to lower.
pub fn flag() -> Arc<AtomicBool> {
    RAISED.clone()
}

pub fn check() -> Result<()> {
    match RAISED.load(Ordering::Relaxed) {
        true => Err(Error::of_kind(ErrorKind::Interrupted, "interrupted")),
        false => Ok(()),
    }
}
