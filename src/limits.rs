//! The limits that turn a runaway script or a lying file into a quick error.

use std::cell::Cell;
use std::fmt::Display;

use crate::error::{Culprit, Result, fault};
use crate::memory;
use crate::wording::byte_size;

/// How deep syntax, calls, values and data may nest.
pub const MAX_DEPTH: usize = 128;
pub const MAX_RANK: usize = 32;

const DEFAULT_RECORD_BYTES: u64 = 1 << 30;
/// Every machine has this much memory, so smaller tensors spare us asking.
const SURELY_FITS: f64 = (16 << 20) as f64;
/// About what a buffer of elements gains between two checks.
const TYPICAL_GROWTH: f64 = (512 << 10) as f64;

thread_local! {
    /// That of the run which this thread works for.
    pub static CHOSEN_MAX_BYTES: std::cell::Cell<Option<u64>> = const { std::cell::Cell::new(None) };
}

fn chosen_max_bytes() -> Option<u64> {
    CHOSEN_MAX_BYTES.get()
}

/// The most bytes in one record, line or decoded image.
pub fn max_record_bytes() -> u64 {
    // A buffer that grows needs a few times the room of what it holds.
    chosen_max_bytes().unwrap_or_else(|| DEFAULT_RECORD_BYTES.min(memory::total() / 8))
}

/// Call before allocating a record, line or image whose size was read from a file.
pub fn check_record_bytes(what: impl Display, bytes: u64) -> Result<()> {
    let bytes = bytes as f64;
    if bytes > SURELY_FITS || chosen_max_bytes().is_some() {
        check(&what, bytes, max_record_bytes(), "if the file is sound, raise the limit with `--max-bytes`")?;
    }
    Ok(())
}

/// Call before allocating a tensor. The size is a float so that callers' products can't overflow.
pub fn check_tensor_bytes(what: impl Display, bytes: f64) -> Result<()> {
    check_share(&what, bytes, 100)?;
    check_room(what, bytes, bytes)
}

/// Call as a buffer of elements grows. It must stop while there is still memory for the rest of the run.
pub fn check_held_bytes(what: impl Display, bytes: f64) -> Result<()> {
    check_share(&what, bytes, 75)?;
    check_room(what, bytes.min(TYPICAL_GROWTH), 0.0)
}

/// Like [`check_held_bytes`], for elements that will be copied into one tensor, and so are held twice for a moment.
pub fn check_gathered_bytes(what: impl Display, bytes: f64) -> Result<()> {
    check_share(&what, bytes, 45)?;
    check_room(what, bytes.min(TYPICAL_GROWTH), bytes)
}

fn check_share(what: impl Display, bytes: f64, percent: u64) -> Result<()> {
    let limit = match chosen_max_bytes() {
        Some(limit) => limit,
        None if bytes <= SURELY_FITS => return Ok(()),
        None => memory::total() / 100 * percent,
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
    if bytes <= limit {
        return Ok(());
    }
    let error = fault!("{what} needs {}, over the limit of {}", byte_size(bytes), byte_size(limit); "{fix}");
    Err(error.blaming(Culprit::Machine))
}

/// Things that each fit may not fit together. So now and then, as `new` bytes add up, this asks whether there is
/// room for `needed` more.
fn check_room(what: impl Display, new: f64, needed: f64) -> Result<()> {
    thread_local! {
        static SINCE_ASKING: Cell<f64> = const { Cell::new(0.0) };
    }
    let since_asking = SINCE_ASKING.get() + new;
    let is_due = since_asking > SURELY_FITS;
    SINCE_ASKING.set(if is_due { 0.0 } else { since_asking });
    if !is_due || memory::has_room((needed + 2.0 * SURELY_FITS) as u64) {
        return Ok(());
    }
    Err(fault!("out of memory: there is no room for {what}"; "{}", memory::HOLD_LESS).blaming(Culprit::Machine))
}

/// Runs `f` with stack to spare. Recursion whose depth a script chooses goes through here.
pub fn with_stack<T>(f: impl FnOnce() -> T) -> T {
    stacker::maybe_grow(256 << 10, 4 << 20, f)
}
