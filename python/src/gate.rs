//! The way into Python for a pipeline's threads. One that is inside while the interpreter shuts down would crash it.

use std::cell::OnceCell;
use std::ffi::c_long;
use std::sync::{Mutex, MutexGuard, OnceLock, PoisonError};
use std::thread::ThreadId;
use std::time::{Duration, Instant};

use pyo3::ffi;
use pyo3::prelude::*;
use tfpipe::host::holding_host_lock;

/// How long an exit waits for a function that is blocked, and so doesn't see the exception that should end it.
const PATIENCE: Duration = Duration::from_secs(2);

static FIRST: Lineage = Lineage::new();

/// The gate of a process, and in its forked child the next. The child has its parent's lock as some thread left it, and
/// not that thread, so it needs a gate of its own.
struct Lineage {
    /// Never held while waiting for the GIL.
    gate: Mutex<Gate>,
    child: OnceLock<Box<Lineage>>,
}

impl Lineage {
    const fn new() -> Lineage {
        let gate = Gate { is_closed: false, inside: Vec::new(), idents: Vec::new() };
        Lineage { gate: Mutex::new(gate), child: OnceLock::new() }
    }

    fn last(&self) -> &Lineage {
        self.child.get().map_or(self, |child| child.last())
    }
}

struct Gate {
    is_closed: bool,
    inside: Vec<ThreadId>,
    /// Python's numbers for the threads that have been inside, and are alive.
    idents: Vec<(ThreadId, u64)>,
}

impl Gate {
    fn busy_idents(&self) -> Vec<u64> {
        self.idents.iter().filter(|(thread, _)| self.inside.contains(thread)).map(|&(_, ident)| ident).collect()
    }
}

fn gate() -> MutexGuard<'static, Gate> {
    FIRST.last().gate.lock().unwrap_or_else(PoisonError::into_inner)
}

/// For the child of a fork.
#[pyfunction]
pub fn renew_gate() {
    FIRST.last().child.get_or_init(|| Box::new(Lineage::new()));
}

/// Keeps a thread's Python state between visits, since a generator's context variables and thread locals live there.
struct Residence(ThreadId, ffi::PyGILState_STATE);

thread_local! {
    static RESIDENCE: OnceCell<Residence> = const { OnceCell::new() };
}

impl Residence {
    fn new(py: Python, thread: ThreadId) -> Residence {
        let ident = py.import("_thread").and_then(|module| module.call_method0("get_ident")?.extract::<u64>());
        gate().idents.extend(ident.map(|ident| (thread, ident)));
        // SAFETY: this thread is attached, so the call only adds a count to its state, which `drop` takes back.
        Residence(thread, unsafe { ffi::PyGILState_Ensure() })
    }
}

impl Drop for Residence {
    fn drop(&mut self) {
        gate().idents.retain(|(thread, _)| *thread != self.0);
        // SAFETY: this is the thread of `new`, and is attached, as it was then.
        visit(self.0, |_| unsafe { ffi::PyGILState_Release(self.1) });
    }
}

fn visit<T>(thread: ThreadId, work: impl FnOnce(Python) -> T) -> Option<T> {
    Some(gate()).filter(|gate| !gate.is_closed)?.inside.push(thread);
    let result = holding_host_lock(|| Python::try_attach(work));
    let inside = &mut gate().inside;
    inside.iter().position(|own| *own == thread).map(|at| inside.swap_remove(at));
    result
}

pub fn is_closed() -> bool {
    gate().is_closed
}

/// None once Python is exiting.
pub fn enter<T>(work: impl FnOnce(Python) -> T) -> Option<T> {
    let thread = std::thread::current().id();
    // A thread that Python started has its state already, and loses it before a `Residence` could be dropped.
    // SAFETY: the call only reads a thread-local pointer, which it may do without the GIL.
    let is_stranger = unsafe { ffi::PyGILState_GetThisThreadState() }.is_null();
    visit(thread, |py| {
        if is_stranger {
            _ = RESIDENCE.try_with(|own| _ = own.get_or_init(|| Residence::new(py, thread)));
        }
        work(py)
    })
}

/// Lets no more threads in, and ends the functions of those inside with `SystemExit`. For `atexit`.
#[pyfunction]
pub fn close(py: Python) {
    gate().is_closed = true;
    let start = Instant::now();
    while !gate().inside.is_empty() && start.elapsed() < PATIENCE {
        for ident in gate().busy_idents() {
            // SAFETY: the GIL is held, and a number that is no thread's is ignored.
            unsafe { ffi::PyThreadState_SetAsyncExc(ident as c_long, ffi::PyExc_SystemExit) };
        }
        py.detach(|| std::thread::sleep(Duration::from_millis(5)));
    }
}
