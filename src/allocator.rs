//! The command's allocator.

use std::alloc::{GlobalAlloc, Layout};
use std::io::Write;

use mimalloc::MiMalloc;

/// mimalloc, because pipelines free large buffers on other threads than made them, which it does well.
/// When memory runs out it ends the run with an error, where Rust would abort; stable Rust has no other hook for that.
pub struct Allocator;

#[inline]
fn or_exit(memory: *mut u8, bytes: usize) -> *mut u8 {
    if memory.is_null() { out_of_memory(bytes) } else { memory }
}

/// Allocates nothing.
#[cold]
fn out_of_memory(bytes: usize) -> ! {
    const FIX: &str = "hold less at once: use smaller tensors, batches and buffers, or a cache in a file";
    _ = writeln!(std::io::stderr(), "error: out of memory: there is no room for {bytes} more bytes\nhelp: {FIX}");
    signal_hook::low_level::exit(1)
}

// SAFETY: every method passes its arguments to mimalloc's, whose contract is the same, and none unwinds.
unsafe impl GlobalAlloc for Allocator {
    #[inline]
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        // SAFETY: as above.
        or_exit(unsafe { MiMalloc.alloc(layout) }, layout.size())
    }

    #[inline]
    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        // SAFETY: as above.
        or_exit(unsafe { MiMalloc.alloc_zeroed(layout) }, layout.size())
    }

    #[inline]
    unsafe fn realloc(&self, memory: *mut u8, layout: Layout, bytes: usize) -> *mut u8 {
        // SAFETY: as above.
        or_exit(unsafe { MiMalloc.realloc(memory, layout, bytes) }, bytes)
    }

    #[inline]
    unsafe fn dealloc(&self, memory: *mut u8, layout: Layout) {
        // SAFETY: as above.
        unsafe { MiMalloc.dealloc(memory, layout) }
    }
}
