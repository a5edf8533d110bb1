//! The `parquet` crate panics on some damaged files. Here that becomes an error like its others.

use std::cell::Cell;
use std::panic::{self, AssertUnwindSafe};
use std::sync::Once;

use parquet::errors::ParquetError;

use crate::wording::{describe, printable};

thread_local! {
    static IS_GUARDED: Cell<bool> = const { Cell::new(false) };
}

/// The error completes "the file is damaged: ...". Whatever `work` was changing must be dropped after one.
pub fn guarded<T>(work: impl FnOnce() -> Result<T, ParquetError>) -> Result<T, String> {
    static QUIETEN: Once = Once::new();
    QUIETEN.call_once(|| {
        let report = panic::take_hook();
        panic::set_hook(Box::new(move |panic| {
            if !IS_GUARDED.get() {
                report(panic);
            }
        }));
    });
    let was_guarded = IS_GUARDED.replace(true);
    let outcome = panic::catch_unwind(AssertUnwindSafe(work));
    IS_GUARDED.set(was_guarded);
    let message = match outcome {
        Ok(Ok(value)) => return Ok(value),
        Ok(Err(ParquetError::General(message) | ParquetError::EOF(message))) => message,
        Ok(Err(ParquetError::External(cause))) => cause.downcast_ref().map_or_else(|| cause.to_string(), describe),
        Ok(Err(other)) => other.to_string(),
        Err(_) => "its bytes cannot be decoded".into(),
    };
    Err(printable(message.to_lowercase().as_bytes()))
}
