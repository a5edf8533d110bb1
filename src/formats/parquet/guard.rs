//! The failures of the `parquet` crate, its panics included, in words.

use parquet::errors::ParquetError;

use crate::error::{Culprit, Error};
use crate::formats::guard::without_panic;
use crate::wording::printable;

/// The error completes "the file is damaged: ...". Whatever `work` was changing must be dropped after one.
pub fn guarded<T>(work: impl FnOnce() -> Result<T, ParquetError>) -> Result<T, Error> {
    let message = match without_panic(work) {
        Some(Ok(value)) => return Ok(value),
        Some(Err(ParquetError::General(message) | ParquetError::EOF(message))) => message,
        Some(Err(ParquetError::External(cause))) => cause.to_string(),
        Some(Err(ParquetError::ArrowError(message))) => message,
        Some(Err(other)) => other.to_string(),
        None => "its bytes cannot be decoded".into(),
    };
    // The Arrow reader passes on nothing of an error but its words.
    let culprit = if message.contains("(os error") { Culprit::Machine } else { Culprit::Element };
    let message = message.rsplit("error: ").next().unwrap_or_default();
    Err(Error::new(printable(message.to_lowercase().as_bytes())).blaming(culprit))
}
