//! The failures of the `parquet` crate, its panics included, in words.

use parquet::errors::ParquetError;

use crate::formats::guard::without_panic;
use crate::wording::{describe, printable};

/// The error completes "the file is damaged: ...". Whatever `work` was changing must be dropped after one.
pub fn guarded<T>(work: impl FnOnce() -> Result<T, ParquetError>) -> Result<T, String> {
    let message = match without_panic(work) {
        Some(Ok(value)) => return Ok(value),
        Some(Err(ParquetError::General(message) | ParquetError::EOF(message))) => message,
        Some(Err(ParquetError::External(cause))) => cause.downcast_ref().map_or_else(|| cause.to_string(), describe),
        Some(Err(other)) => other.to_string(),
        None => "its bytes cannot be decoded".into(),
    };
    Err(printable(message.to_lowercase().as_bytes()))
}
