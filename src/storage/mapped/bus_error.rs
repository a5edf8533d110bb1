//! Reading a mapped page that its file no longer has raises SIGBUS. For our own maps, zeros take the place of the
//! pages; any other such signal goes to whoever handled it before.

use std::ffi::{c_int, c_void};
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicPtr, AtomicUsize};
use std::sync::{Arc, Mutex, PoisonError};
use std::{mem, ptr};

use super::Original;

/// The addresses of one map. The handler can take no lock, so entries are linked once, reused, and never freed.
struct Entry {
    is_taken: AtomicBool,
    start: AtomicUsize,
    /// Zero unless the entry is in force.
    length: AtomicUsize,
    original: AtomicPtr<Original>,
    next: Option<&'static Entry>,
}

static FIRST: AtomicPtr<Entry> = AtomicPtr::new(ptr::null_mut());
/// The action that ours replaced, until it is put back.
static DISPLACED: AtomicPtr<libc::sigaction> = AtomicPtr::new(ptr::null_mut());

fn entries() -> impl Iterator<Item = &'static Entry> {
    // SAFETY: it is null, or a leaked box that nothing changes but through atomics.
    std::iter::successors(unsafe { FIRST.load(SeqCst).as_ref() }, |entry| entry.next)
}

/// Covers a map for as long as it lives, which must be no longer than the map does.
pub struct Cover {
    entry: &'static Entry,
    _original: Arc<Original>,
}

impl Cover {
    pub fn new(map: &[u8], original: Arc<Original>) -> Cover {
        static LINKING: Mutex<()> = Mutex::new(());
        install();
        let entry = entries().find(|entry| !entry.is_taken.swap(true, SeqCst)).unwrap_or_else(|| {
            let _alone = LINKING.lock().unwrap_or_else(PoisonError::into_inner);
            let entry: &'static Entry = Box::leak(Box::new(Entry {
                is_taken: true.into(),
                start: 0.into(),
                length: 0.into(),
                original: AtomicPtr::default(),
                next: entries().next(),
            }));
            FIRST.store(ptr::from_ref(entry).cast_mut(), SeqCst);
            entry
        });
        entry.original.store(Arc::as_ptr(&original).cast_mut(), SeqCst);
        entry.start.store(map.as_ptr().addr(), SeqCst);
        entry.length.store(map.len(), SeqCst);
        Cover { entry, _original: original }
    }
}

impl Drop for Cover {
    fn drop(&mut self) {
        self.entry.length.store(0, SeqCst);
        self.entry.is_taken.store(false, SeqCst);
    }
}

/// Makes ours the handler, unless it is. Python's `faulthandler` and PyTorch's workers set their own at any time.
pub fn install() {
    let ours = handle as *const () as libc::sighandler_t;
    // SAFETY: zeros are a valid `sigaction`, both pointers are to such, and `handle` has the form that the flags say.
    unsafe {
        let mut current: libc::sigaction = mem::zeroed();
        if libc::sigaction(libc::SIGBUS, ptr::null(), &mut current) != 0 || current.sa_sigaction == ours {
            return;
        }
        DISPLACED.store(Box::into_raw(Box::new(current)), SeqCst);
        let mut action: libc::sigaction = mem::zeroed();
        action.sa_sigaction = ours;
        action.sa_flags = libc::SA_SIGINFO | libc::SA_ONSTACK;
        libc::sigaction(libc::SIGBUS, &action, ptr::null_mut());
    }
}

extern "C" fn handle(signal: c_int, info: *mut libc::siginfo_t, _: *mut c_void) {
    // SAFETY: the system passes a valid `info`. An entry that holds the address is that of a map which this thread is
    // reading, so the map and its `Original` are alive, and only its own pages are replaced. `DISPLACED` is null or a
    // leaked box. Every call here is a plain system call.
    unsafe {
        let address = (*info).si_addr().addr();
        if let Some(entry) =
            entries().find(|entry| entry.length.load(SeqCst) > address.wrapping_sub(entry.start.load(SeqCst)))
        {
            (*entry.original.load(SeqCst)).has_lost_pages.store(true, SeqCst);
            let start = ptr::without_provenance_mut(entry.start.load(SeqCst));
            let flags = libc::MAP_FIXED | libc::MAP_PRIVATE | libc::MAP_ANONYMOUS;
            if libc::mmap(start, entry.length.load(SeqCst), libc::PROT_READ, flags, -1, 0) != libc::MAP_FAILED {
                return;
            }
        }
        // The other handler may pass the signal back to us, so the second time it is the default that acts.
        match DISPLACED.swap(ptr::null_mut(), SeqCst).as_ref() {
            Some(displaced) => _ = libc::sigaction(signal, displaced, ptr::null_mut()),
            None => _ = libc::signal(signal, libc::SIG_DFL),
        }
        libc::raise(signal);
    }
}
