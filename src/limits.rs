//! The limits that turn a runaway script or a lying file into a quick error.

use std::fmt::Display;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicU64, Ordering};

use crate::error::{Result, ensure};
use crate::wording::byte_size;

/// How deep syntax, calls, values and data may nest.
pub const MAX_DEPTH: usize = 128;
pub const MAX_RANK: usize = 32;

const DEFAULT_RECORD_BYTES: u64 = 1 << 30;
/// Every machine has this much memory, so smaller tensors spare us asking.
const SURELY_FITS: f64 = (16 << 20) as f64;

/// Zero while the defaults hold.
static MAX_BYTES: AtomicU64 = AtomicU64::new(0);

/// Replaces both default limits on size for the whole process, or brings them back.
pub fn set_max_bytes(bytes: Option<u64>) {
    MAX_BYTES.store(bytes.unwrap_or(0), Ordering::Relaxed);
}

fn chosen_max_bytes() -> Option<u64> {
    Some(MAX_BYTES.load(Ordering::Relaxed)).filter(|&bytes| bytes > 0)
}

/// The most bytes in one record, line or decoded image.
pub fn max_record_bytes() -> u64 {
    // A buffer that grows needs a few times the room of what it holds.
    chosen_max_bytes().unwrap_or_else(|| DEFAULT_RECORD_BYTES.min(available_memory() / 8))
}

/// Call before allocating a record, line or image whose size was read from a file.
pub fn check_record_bytes(what: impl Display, bytes: u64) -> Result<()> {
    check(what, bytes as f64, max_record_bytes(), "if the file is sound, raise the limit with `--max-bytes`")
}

/// Call before allocating a tensor. The size is a float so that callers' products can't overflow.
pub fn check_tensor_bytes(what: impl Display, bytes: f64) -> Result<()> {
    check_share(what, bytes, 100)
}

/// Call as a buffer of elements grows. It must stop while there is still memory for the rest of the run.
pub fn check_held_bytes(what: impl Display, bytes: f64) -> Result<()> {
    check_share(what, bytes, 75)
}

/// Like [`check_held_bytes`], for elements that will be copied into one tensor, and so are held twice for a moment.
pub fn check_gathered_bytes(what: impl Display, bytes: f64) -> Result<()> {
    check_share(what, bytes, 45)
}

fn check_share(what: impl Display, bytes: f64, percent: u64) -> Result<()> {
    let limit = match chosen_max_bytes() {
        Some(limit) => limit,
        None if bytes <= SURELY_FITS => return Ok(()),
        None => available_memory() / 100 * percent,
    };
    check(
        what,
        bytes,
        limit,
        "work on smaller pieces; the limit is `--max-bytes`, by default set by this machine's memory",
    )
}

fn check(what: impl Display, bytes: f64, limit: u64, fix: &str) -> Result<()> {
    let limit = limit as f64;
    ensure!(bytes <= limit, "{what} needs {}, over the limit of {}", byte_size(bytes), byte_size(limit); "{fix}");
    Ok(())
}

/// The least of the machine's memory, the container's and the process's address space.
fn available_memory() -> u64 {
    static MEMORY: OnceLock<u64> = OnceLock::new();
    const ASSUMED: u64 = 64 << 30;
    let number_after = |path: &str, key: &str| -> Option<u64> {
        std::fs::read_to_string(path).ok()?.split_once(key)?.1.split_whitespace().next()?.parse().ok()
    };
    *MEMORY.get_or_init(|| {
        let bounds = [
            number_after("/proc/meminfo", "MemTotal:").map(|kib| kib << 10),
            number_after("/sys/fs/cgroup/memory.max", ""),
            number_after("/sys/fs/cgroup/memory/memory.limit_in_bytes", ""),
            number_after("/proc/self/limits", "Max address space"),
        ];
        bounds.into_iter().flatten().min().unwrap_or(ASSUMED)
    })
}

/// Runs `f` with stack to spare. Recursion whose depth a script chooses goes through here.
pub fn with_stack<T>(f: impl FnOnce() -> T) -> T {
    stacker::maybe_grow(256 << 10, 4 << 20, f)
}
