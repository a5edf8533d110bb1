//! Checks a script without running it, for the command, the language server and programs that embed tfp.

use std::sync::Arc;

use crate::error::Error;
use crate::interp::{Findings, Interpreter, Lint, Mode, Session, Value};
use crate::lints;

pub struct Checked {
    /// What is known of the result, which is `none` if there is none.
    pub result: Result<Value, Vec<Error>>,
    /// The lints that no comment allows.
    pub warnings: Vec<Error>,
    pub findings: Findings,
    pub checker: Interpreter,
    /// The warnings that a seed from outside would settle.
    for_want_of_a_seed: Vec<Error>,
}

impl Checked {
    /// As it stands if the script now runs, so that no seed can be given any more.
    pub fn for_a_run(self) -> Checked {
        match self.for_want_of_a_seed.is_empty() {
            true => self,
            false => Checked { result: Err(self.for_want_of_a_seed.clone()), ..self },
        }
    }
}

/// `source` is one of the session's.
pub fn check(session: &Arc<Session>, source: u32) -> Checked {
    check_with(Interpreter::new(session.clone(), Mode::Check), source)
}

pub fn check_with(mut checker: Interpreter, source: u32) -> Checked {
    let session = checker.session().clone();
    session.enter();
    let (result, mut findings) = session.with_findings(|| checker.run(source));
    let mut result = result.and_then(|result| Ok(checker.check_params().map(|()| result.unwrap_or_default())?));
    // After an error, lints would mostly be its echoes.
    let raised = result.as_ref().map_or(vec![], |result| {
        let is_seeded = findings.sets_seed || session.options.seed.is_some();
        let mut raised = lints::of_script(&findings, result, is_seeded);
        raised.append(&mut findings.lints);
        session.unsilenced(raised)
    });
    let having = |wanted: fn(Option<Lint>) -> bool| -> Vec<Error> {
        raised.iter().filter(|(lint, _)| wanted(*lint)).map(|(_, error)| error.clone()).collect()
    };
    let leaks = having(|lint| lint.is_some_and(Lint::is_leak));
    if !leaks.is_empty() {
        result = Err(leaks);
    }
    Checked {
        result,
        warnings: having(|lint| !lint.is_some_and(Lint::is_leak)),
        for_want_of_a_seed: having(|lint| lint == Some(Lint::UnseededShard)),
        findings,
        checker,
    }
}

/// The leaks in `source`, and those between it and the names that `checker` has bound already.
pub fn leaks(mut checker: Interpreter, source: u32) -> Vec<Error> {
    let session = checker.session().clone();
    let earlier: Vec<_> = checker.bindings().flat_map(|(_, value)| lints::datasets_in(value)).collect();
    let (result, mut findings) = session.with_findings(|| checker.run(source));
    findings.consumed.extend(earlier);
    let raised = lints::of_script(&findings, &result.ok().flatten().unwrap_or_default(), true);
    let is_new = |error: &Error| {
        error.site.into_iter().chain(error.related.iter().map(|(site, _)| *site)).any(|site| site.source == source)
    };
    let leaks = session.unsilenced(raised).into_iter().filter(|(lint, _)| lint.is_some_and(Lint::is_leak));
    leaks.map(|(_, error)| error).filter(is_new).collect()
}
