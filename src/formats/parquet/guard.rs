//! The failures of the `parquet` crate, its panics included, in words.

use parquet::errors::ParquetError;

use crate::error::{Culprit, Error};
use crate::formats::guard::without_panic;
use crate::wording::{describe, printable};

/// The error completes "the file is damaged: ...". Whatever `work` was changing must be dropped after one.
pub fn guarded<T>(work: impl FnOnce() -> Result<T, ParquetError>) -> Result<T, Error> {
    let mut culprit = Culprit::Element;
    let message = match without_panic(work) {
        Some(Ok(value)) => return Ok(value),
        Some(Err(ParquetError::General(message) | ParquetError::EOF(message))) => message,
        Some(Err(ParquetError::External(cause))) => {
            let of_io = cause.downcast_ref::<std::io::Error>();
            if of_io.is_some_and(|cause| cause.raw_os_error().is_some()) {
                culprit = Culprit::Machine;
            }
            of_io.map_or_else(|| cause.to_string(), describe)
        }
        Some(Err(other)) => other.to_string(),
        None => "its bytes cannot be decoded".into(),
    };
    Err(Error::new(printable(message.to_lowercase().as_bytes())).blaming(culprit))
}
