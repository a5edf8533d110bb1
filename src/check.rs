//! Checks a script without running it, for the command, the language server and programs that embed tfp.

use std::sync::Arc;

use crate::builtins;
use crate::error::Error;
use crate::interp::{Findings, Interpreter, Mode, Session, Value};

pub struct Checked {
    /// What is known of the result, which is `none` if there is none.
    pub result: Result<Value, Vec<Error>>,
    /// The lints that no comment allows.
    pub warnings: Vec<Error>,
    pub findings: Findings,
    pub checker: Interpreter,
}

/// `source` is one of the session's.
pub fn check(session: &Arc<Session>, source: u32) -> Checked {
    check_with(Interpreter::new(session.clone(), Mode::Check), source)
}

pub fn check_with(mut checker: Interpreter, source: u32) -> Checked {
    let session = checker.session().clone();
    let (result, mut findings) = session.with_findings(|| checker.run(source));
    let result = result.and_then(|result| Ok(checker.check_params().map(|()| result.unwrap_or_default())?));
    let mut lints = builtins::lint_pipelines(&findings, session.options.seed.is_some());
    lints.append(&mut findings.lints);
    // After an error, lints would mostly be its echoes.
    let warnings = if result.is_ok() { session.unsilenced(lints) } else { vec![] };
    Checked { result, warnings, findings, checker }
}
