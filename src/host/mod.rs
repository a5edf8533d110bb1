//! What the Python package is built on. It changes with that package, and is no part of the Rust API.

mod array;
#[cfg(feature = "parquet")]
mod arrow;
mod datum;
mod field;
mod function;
mod pass;
mod plain;
mod program;
mod routine;
mod worker;

pub use array::Array;
#[cfg(feature = "parquet")]
pub use arrow::ArrowPass;
pub use datum::Datum;
pub use field::Field;
pub use function::{Arguments, Callable, Function, Generated, Raised, Spec};
pub use pass::{Block, Pass, Records, Request};
pub use plain::{Rows, Scalar, Scalars, Span, Step};
pub use program::{Habits, Pipeline, Program, Script, cores, sliced_params};
pub use routine::Routine;
pub use worker::{Polled, Worker};

pub use crate::allocator::holding_host_lock;
pub use crate::engine::Board;
pub use crate::error::Cause;
pub use crate::interp::Role;
pub use crate::memory::HOLD_LESS;
pub use crate::run::{Place, Turn};
pub use crate::storage::mapped::LEAST_MAPPED_BYTES;

use crate::error::Error;
use crate::interp::Session;
use crate::interp::diagnostic::Severity;

/// Whether the work that this thread does for a pass has been told to stop.
pub fn is_interrupted() -> bool {
    crate::interrupt::check().is_err()
}

/// An error as the command would show it.
pub struct Failure {
    pub rendered: String,
    /// What a host's function failed with.
    pub cause: Option<Cause>,
}

impl Failure {
    fn new(session: &Session, errors: impl Into<Vec<Error>>) -> Failure {
        let errors = errors.into();
        let rendered: Vec<_> = errors.iter().map(|error| session.render(error, Severity::Error, false)).collect();
        Failure { rendered: rendered.join("\n"), cause: errors.iter().find_map(|error| error.cause.clone()) }
    }
}
