//! Many small looks at the disk, on several threads once they prove slow.

use std::cell::Cell;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::thread;
use std::time::{Duration, Instant};

use super::run_state;
use crate::error::Result;
use crate::interrupt;

/// Work that is done within this time starts no thread.
const TIME_ALONE: Duration = Duration::from_millis(2);
/// With more, they mostly wait for each other in the kernel.
const MOST_THREADS: usize = 16;

thread_local! {
    /// Whether this thread is one of several already, so that it starts no more.
    static IS_SHARING: Cell<bool> = const { Cell::new(false) };
}

/// What `work` gives for each number below `count`, in order, or else the first error in that order.
pub fn map<T: Send>(count: usize, work: impl Fn(usize) -> Result<T> + Sync) -> Result<Vec<T>> {
    let run = run_state::current();
    let threads = if IS_SHARING.get() { 1 } else { run.threads.min(MOST_THREADS) };
    let start = Instant::now();
    let mut results = Vec::with_capacity(count);
    while results.len() < count && (threads < 2 || results.len() + 1 == count || start.elapsed() < TIME_ALONE) {
        results.push(work(results.len())?);
    }
    if results.len() == count {
        return Ok(results);
    }
    let step = ((count - results.len()) / (16 * threads)).clamp(1, 1024);
    let next = AtomicUsize::new(results.len());
    let take_turns = || {
        let mut done = Vec::new();
        IS_SHARING.set(true);
        while let first = next.fetch_add(step, Ordering::Relaxed)
            && first < count
        {
            let outcome: Result<Vec<T>> = (first..count.min(first + step)).map(&work).collect();
            if outcome.is_err() {
                next.store(count, Ordering::Relaxed);
            }
            done.push((first, outcome));
        }
        IS_SHARING.set(false);
        done
    };
    let flag = interrupt::flag();
    let help = || {
        run_state::enter(&run);
        interrupt::heed(flag.clone());
        take_turns()
    };
    let mut done = thread::scope(|scope| {
        // If the system has no thread to spare, this one does all the work.
        let helpers: Vec<_> =
            (1..threads).filter_map(|_| thread::Builder::new().spawn_scoped(scope, help).ok()).collect();
        let mut done = take_turns();
        for helper in helpers {
            done.extend(helper.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)));
        }
        done
    });
    done.sort_by_key(|(first, _)| *first);
    for (_, outcome) in done {
        results.extend(outcome?);
    }
    Ok(results)
}
