//! What the Python package is built on. It changes with that package, and is no part of the Rust API.

mod datum;
mod function;
mod pass;
mod program;
mod split;
mod worker;

pub use datum::{Array, Datum};
pub use function::{Arguments, Callable, Function};
pub use pass::{Block, Pass, Place, Plan, Turn};
pub use program::{Pipeline, Program, Script};
pub use worker::{Polled, Worker};

pub use crate::error::Cause;

use crate::error::Error;
use crate::interp::Session;
use crate::interp::diagnostic::Severity;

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
