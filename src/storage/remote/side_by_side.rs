//! Work that mostly waits for a store, done for many files at once.

use std::sync::OnceLock;
use std::sync::atomic::{AtomicUsize, Ordering};

use crate::error::Result;
use crate::interrupt;
use crate::storage::run_state;

const MOST_THREADS: usize = 32;

/// What `work` gives for each of `items`, or the error of the first one that fails. Only the items that are `in_store`
/// count toward starting threads.
pub fn side_by_side<T: Sync, R: Send + Sync>(
    items: &[T],
    in_store: impl Fn(&T) -> bool,
    work: impl Fn(&T) -> Result<R> + Sync,
) -> Result<Vec<R>> {
    let threads = items.iter().filter(|item| in_store(item)).take(MOST_THREADS).count();
    let outcomes: Vec<_> = items.iter().map(|_| OnceLock::new()).collect();
    let next = AtomicUsize::new(0);
    let take_turns = || {
        loop {
            let position = next.fetch_add(1, Ordering::Relaxed);
            let Some(item) = items.get(position) else { return };
            if outcomes[position].get_or_init(|| work(item)).is_err() {
                next.store(items.len(), Ordering::Relaxed);
            }
        }
    };
    std::thread::scope(|scope| {
        for _ in 1..threads {
            let flag = interrupt::flag();
            let run = run_state::current();
            // If the system refuses a thread, the others do its share.
            _ = std::thread::Builder::new().name("tfp-opener".into()).spawn_scoped(scope, move || {
                interrupt::heed(flag);
                run_state::enter(&run);
                take_turns();
            });
        }
        take_turns();
    });
    // Items are begun in order, so any that was left out comes after one that failed.
    outcomes.into_iter().filter_map(OnceLock::into_inner).collect()
}
