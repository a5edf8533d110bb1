//! The one front door: check a script, run its top level, and make passes over its result. The command, the REPL, the
//! Rust API and the Python package all go through it.

mod changes;
mod check;
mod dealing;
mod pass;
mod refit;
mod splitting;
#[cfg(test)]
mod tests;
mod trial;

use std::sync::Arc;

pub use changes::Changes;
pub use check::{Checked, check, check_with, leaks};
pub use dealing::{Dealing, Turn};
pub use pass::{Pass, PassSettings, Place};
pub use trial::{Trial, require_repeatable};

use crate::builtins;
use crate::error::Error;
use crate::interp::{Interpreter, Mode, Options, Session, Value};

/// A new run, which this thread then works for.
pub fn session(options: Options) -> Arc<Session> {
    let session = Session::new(options, builtins::table());
    session.enter();
    session
}

/// Runs the top level of `source`, which has been checked. Gives its result, and what can go on working with that.
pub fn evaluate(session: &Arc<Session>, source: u32) -> Result<(Option<Value>, Interpreter), Vec<Error>> {
    session.enter();
    let mut interpreter = Interpreter::new(session.clone(), Mode::Run);
    let result = interpreter.run(source)?;
    session.report_losses();
    session.mapped.check()?;
    Ok((result, interpreter))
}
