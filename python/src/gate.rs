//! The way into Python for a pipeline's threads. One that is inside while the interpreter shuts down would crash it.

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::time::{Duration, Instant};

use pyo3::prelude::*;

/// How long an exit waits for functions that are running.
const PATIENCE: Duration = Duration::from_secs(2);

static IS_CLOSED: AtomicBool = AtomicBool::new(false);
static INSIDE: AtomicUsize = AtomicUsize::new(0);

/// None once Python is exiting.
pub fn enter<T>(work: impl FnOnce(Python) -> T) -> Option<T> {
    INSIDE.fetch_add(1, Ordering::SeqCst);
    let result = if IS_CLOSED.load(Ordering::SeqCst) { None } else { Python::try_attach(work) };
    INSIDE.fetch_sub(1, Ordering::SeqCst);
    result
}

/// Lets no more threads in, and waits for those inside. For `atexit`.
#[pyfunction]
pub fn close(py: Python) {
    IS_CLOSED.store(true, Ordering::SeqCst);
    let start = Instant::now();
    py.detach(|| {
        while INSIDE.load(Ordering::SeqCst) > 0 && start.elapsed() < PATIENCE {
            std::thread::sleep(Duration::from_millis(1));
        }
    });
}
