//! The REPL: entries from a terminal or a pipe, run one after another in one top level.

mod commands;
mod editor;
mod transcript;

use std::io::{self, BufRead, IsTerminal};
use std::path::PathBuf;
use std::sync::atomic::Ordering;

use rustyline::error::ReadlineError;

use self::editor::Editor;
use self::transcript::Transcript;
use super::{App, Format, Printer};
use crate::error::{Error, ErrorKind, Result, ensure, fault};
use crate::interp::diagnostic::Source;
use crate::interp::{Interpreter, Mode, Value};
use crate::interrupt;
use crate::run::leaks;
use crate::syntax::{Kind, is_incomplete, lex};
use crate::wording::describe;

const GREETING: &str = concat!(
    "tfp ",
    env!("CARGO_PKG_VERSION"),
    ". Try `from_range(10) |> batch(4)`, or `:help`. Tab completes, and Ctrl-D leaves.\n"
);
/// The name of the last result.
const LAST: &str = "_";

/// Says whether all went well. At a terminal a failed entry doesn't count, since its author has seen the error.
pub fn run(app: &App) -> bool {
    let interpreter = Interpreter::new(app.session.clone(), Mode::Run);
    let mut repl =
        Repl { app, interpreter, transcript: Transcript::default(), entries: 0, has_failed: false, is_leaving: false };
    if io::stdin().is_terminal() {
        let outcome =
            repl.converse().map_err(|cause| fault!("cannot use the terminal: {cause}"; "run a script instead"));
        return app.report(outcome.map_err(Vec::from));
    }
    let outcome = repl.follow_pipe().map_err(|cause| fault!("cannot read standard input: {}", describe(&cause)));
    app.report(outcome.and_then(|()| repl.interpreter.check_params()).map_err(Vec::from)) && !repl.has_failed
}

struct Repl<'a> {
    app: &'a App,
    interpreter: Interpreter,
    transcript: Transcript,
    entries: usize,
    has_failed: bool,
    is_leaving: bool,
}

/// Whether Enter should begin another line.
fn goes_on(entry: &str) -> bool {
    is_incomplete(entry) && !commands::takes_no_code(entry)
}

fn begins_with_pipe(entry: &str) -> bool {
    lex(entry, 0).find(|token| !token.kind.is_trivia()).is_some_and(|token| token.kind == Kind::Pipe)
}

impl Repl<'_> {
    fn converse(&mut self) -> rustyline::Result<()> {
        let mut editor = Editor::new()?;
        // A second Ctrl-C ends the process, for work that never looks at the flag.
        signal_hook::flag::register_conditional_default(signal_hook::consts::SIGINT, interrupt::flag())?;
        signal_hook::flag::register(signal_hook::consts::SIGINT, interrupt::flag())?;
        self.app.console.write_aside(GREETING)?;
        while !self.is_leaving {
            match editor.read(self.interpreter.checker()) {
                Err(ReadlineError::Interrupted) => {}
                Err(ReadlineError::Eof) => break,
                entry => self.enter(entry?.into_bytes()),
            }
            interrupt::flag().store(false, Ordering::Relaxed);
        }
        Ok(())
    }

    fn follow_pipe(&mut self) -> io::Result<()> {
        let mut entry = Vec::new();
        while !self.is_leaving {
            self.is_leaving = io::stdin().lock().read_until(b'\n', &mut entry)? == 0;
            if self.is_leaving || !str::from_utf8(&entry).is_ok_and(goes_on) {
                self.enter(std::mem::take(&mut entry));
            }
        }
        Ok(())
    }

    /// Runs an entry, and shows its result or errors.
    fn enter(&mut self, entry: Vec<u8>) {
        self.entries += 1;
        let outcome = Source::decode(format!("entry {}", self.entries), entry, PathBuf::new()).map_err(Vec::from);
        let outcome = outcome.and_then(|source| match source.text.trim().strip_prefix(':') {
            Some(command) => self.obey(command),
            None if matches!(source.text.trim(), "exit" | "exit()" | "quit" | "quit()")
                && !self.has_bound("exit")
                && !self.has_bound("quit") =>
            {
                self.obey("quit")
            }
            None => self.evaluate(source),
        });
        // After Ctrl-C the terminal's cursor is behind its `^C`.
        let flushed = self.app.console.write_aside(if interrupt::check().is_err() { "\n" } else { "" });
        let is_closed = |errors: &Vec<Error>| errors.iter().any(|error| error.kind == ErrorKind::ClosedPipe);
        self.is_leaving |= flushed.is_err() || outcome.as_ref().is_err_and(is_closed);
        self.has_failed |= !self.app.report(outcome);
    }

    fn has_bound(&self, name: &str) -> bool {
        self.interpreter.bindings().any(|(own, _)| &**own == name)
    }

    /// `code` with what it continues put before it, if it begins with `|>`.
    fn completed(&self, code: &str) -> Result<String> {
        if !begins_with_pipe(code) {
            return Ok(code.into());
        }
        ensure!(self.has_bound(LAST), "there is no result yet for `|>` to continue"; "begin with a source, such as `from_range(10)`");
        Ok(format!("{LAST} {}", code.trim_start()))
    }

    fn evaluate(&mut self, entry: Source) -> Result<(), Vec<Error>> {
        // A script that comes a line at a time has the stages of a `let` on the indented lines after it.
        let continues_let =
            begins_with_pipe(&entry.text) && (entry.text.starts_with([' ', '\t']) || !self.has_bound(LAST));
        let text = match self.transcript.open_let().filter(|_| continues_let) {
            Some(name) => format!("let {name} = {name} {}", entry.text.trim_start()),
            None => self.completed(&entry.text)?,
        };
        let source = self.app.session.add_source(Source { text: text.clone(), ..entry });
        let leaks = leaks(self.interpreter.checker(), source);
        if !leaks.is_empty() {
            return Err(leaks);
        }
        let result = self.interpreter.run(source)?;
        self.app.session.mapped.check()?;
        let result = result.filter(|result| !matches!(result, Value::None) || self.app.format != Format::Text);
        let mut printer = Printer::new(self.app, self.interpreter.machine());
        let shown = match &result {
            Some(dataset @ Value::Dataset(_)) if self.app.format == Format::Text => printer.print_line(dataset),
            result => result.iter().try_for_each(|result| printer.print(result)),
        };
        // A dataset that fails at once isn't worth continuing, so its stage can be typed again.
        let result = result.filter(|result| !matches!(result, Value::None));
        if shown.is_ok() {
            self.transcript.add(&text, begins_with_pipe(&entry.text).then_some(&entry.text), result.is_some());
            result.into_iter().for_each(|result| self.interpreter.define(LAST, result));
        } else {
            self.transcript.add_all_but_the_result(&text);
        }
        Ok(shown?)
    }
}
