//! Work on a thread of its own, so that the host can attend to signals while it waits, and train while it doesn't.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use crossbeam_channel::{Receiver, RecvTimeoutError, bounded};

use crate::interrupt;

/// How many results may wait to be taken.
const READ_AHEAD: usize = 3;
/// A host's functions run on this stack too, and expect a main thread's.
const STACK_BYTES: usize = 8 << 20;

/// Dropping it interrupts the work, and doesn't wait.
pub struct Worker<T> {
    results: Receiver<T>,
    stop: Arc<AtomicBool>,
}

pub enum Polled<T> {
    Ready(T),
    Pending,
    /// The thread has ended, or could not be started.
    Gone,
    /// One of its threads was refused memory.
    OutOfMemory,
}

impl<T: Send + 'static> Worker<T> {
    /// `work` hands over each result by a function that says whether more are wanted.
    pub(super) fn spawn(work: impl FnOnce(&dyn Fn(T) -> bool) + Send + 'static) -> Worker<T> {
        let ((sender, results), stop) = (bounded(READ_AHEAD), Arc::<AtomicBool>::default());
        let flag = stop.clone();
        on_a_new_thread(move || {
            interrupt::heed(flag);
            work(&|result| sender.send(result).is_ok());
        });
        Worker { results, stop }
    }

    pub fn poll(&self, patience: Duration) -> Polled<T> {
        match self.results.recv_timeout(patience) {
            // While the worker is here, only the allocator raises its flag.
            _ if self.stop.load(Ordering::Relaxed) => Polled::OutOfMemory,
            Ok(result) => Polled::Ready(result),
            Err(RecvTimeoutError::Timeout) => Polled::Pending,
            Err(RecvTimeoutError::Disconnected) => Polled::Gone,
        }
    }
}

impl<T> Drop for Worker<T> {
    fn drop(&mut self) {
        self.stop.store(true, Ordering::Relaxed);
    }
}

/// Drops `work` if the system keeps refusing. Near a limit on memory, it may only lack the stack of a worker that is ending.
fn on_a_new_thread<F: FnOnce() + Send + 'static>(work: F) {
    const TRIES: usize = 50;
    const PAUSE: Duration = Duration::from_millis(10);
    let (given, taken) = bounded::<F>(1);
    _ = given.send(work);
    for _ in 0..TRIES {
        let (thread, taken) = (std::thread::Builder::new().name("tfp".into()).stack_size(STACK_BYTES), taken.clone());
        if thread.spawn(move || taken.try_recv().map(|work| work())).is_ok() {
            return;
        }
        std::thread::sleep(PAUSE);
    }
}
