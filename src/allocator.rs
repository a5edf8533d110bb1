//! The allocator of the command and of the Python package, and what happens when it runs out.

use std::alloc::{GlobalAlloc, Layout};
use std::cell::Cell;
use std::ffi::c_long;
use std::io::Write;

use mimalloc::MiMalloc;

use crate::{interrupt, memory};

/// mimalloc, because pipelines free large buffers on other threads than made them, which it does well.
///
/// The checks in `limits` turn nearly every shortage into an error beforehand. For the rest Rust would abort, and
/// stable Rust has no hook for that but the allocator.
pub struct Allocator;

impl Allocator {
    /// Call it once, at the start. By default mimalloc hands a freed block of over 32 MiB straight back to the system,
    /// which must then clear as much again for each batch of images. Smaller ones go back after a few seconds.
    pub fn keep_freed_batches() {
        const MOST_KEPT_KIB: c_long = 1 << 20;
        mimalloc::option_set(mimalloc::sys::mi_option_arena_purge_immediate_size, MOST_KEPT_KIB);
    }
}

#[derive(Clone, Copy, PartialEq)]
enum OnFailure {
    /// A thread that works for a host stops its pass, and sleeps for good, since an allocator may not unwind. The
    /// host lives on. Any other thread ends the process with an error.
    GiveUp,
    Exit,
    Tell,
}

thread_local! {
    static ON_FAILURE: Cell<OnFailure> = const { Cell::new(OnFailure::GiveUp) };
}

fn with_policy<T>(policy: OnFailure, work: impl FnOnce() -> T) -> T {
    let outer = ON_FAILURE.replace(policy);
    let result = work();
    ON_FAILURE.set(outer);
    result
}

/// Runs `work`, which holds a lock that the host can't do without, so that this thread must never be put to sleep.
pub fn holding_host_lock<T>(work: impl FnOnce() -> T) -> T {
    with_policy(OnFailure::Exit, work)
}

/// Whether an allocation of this size would succeed. It touches no memory.
pub fn could_give(bytes: u64) -> bool {
    with_policy(OnFailure::Tell, || {
        let mut trial = Vec::<u8>::new();
        let outcome = trial.try_reserve_exact(bytes.try_into().unwrap_or(usize::MAX));
        std::hint::black_box(&trial);
        outcome.is_ok()
    })
}

#[inline]
fn checked(memory: *mut u8, bytes: usize) -> *mut u8 {
    if memory.is_null() {
        fail(bytes);
    }
    memory
}

/// Allocates nothing.
#[cold]
fn fail(bytes: usize) {
    match ON_FAILURE.get() {
        OnFailure::Tell => {}
        OnFailure::GiveUp if interrupt::stop_hosted_work() => loop {
            std::thread::sleep(std::time::Duration::MAX);
        },
        _ => {
            let fix = memory::HOLD_LESS;
            _ = writeln!(
                std::io::stderr(),
                "error: out of memory: there is no room for {bytes} more bytes\nhelp: {fix}"
            );
            signal_hook::low_level::exit(1)
        }
    }
}

// SAFETY: every method passes its arguments to mimalloc's, whose contract is the same, and none unwinds.
unsafe impl GlobalAlloc for Allocator {
    #[inline]
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        // SAFETY: as above.
        checked(unsafe { MiMalloc.alloc(layout) }, layout.size())
    }

    #[inline]
    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        // SAFETY: as above.
        checked(unsafe { MiMalloc.alloc_zeroed(layout) }, layout.size())
    }

    #[inline]
    unsafe fn realloc(&self, memory: *mut u8, layout: Layout, bytes: usize) -> *mut u8 {
        // SAFETY: as above.
        checked(unsafe { MiMalloc.realloc(memory, layout, bytes) }, bytes)
    }

    #[inline]
    unsafe fn dealloc(&self, memory: *mut u8, layout: Layout) {
        // SAFETY: as above.
        unsafe { MiMalloc.dealloc(memory, layout) }
    }
}
