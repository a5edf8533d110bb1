//! The REPL: entries from a terminal or a pipe, run one after another in one top level.

use std::io::{self, BufRead, IsTerminal};
use std::path::PathBuf;
use std::sync::atomic::Ordering;

use rustyline::completion::Completer;
use rustyline::error::ReadlineError;
use rustyline::highlight::Highlighter;
use rustyline::hint::Hinter;
use rustyline::history::FileHistory;
use rustyline::validate::{ValidationContext, ValidationResult, Validator};
use rustyline::{Config, Editor, Helper};

use super::{App, Format, Printer};
use crate::error::{Error, ErrorKind, Result, fault};
use crate::interp::diagnostic::Source;
use crate::interp::{Interpreter, Mode, Value};
use crate::interrupt;
use crate::syntax::is_incomplete;
use crate::wording::describe;

const PROMPT: &str = "tfp> ";
const HISTORY_ENTRIES: usize = 2000;
const GREETING: &str = concat!(
    "tfp ",
    env!("CARGO_PKG_VERSION"),
    ". Try `from_range(10) |> batch(4)` or `help(shuffle)`. Ctrl-D leaves.\n"
);

/// Says whether all went well. At a terminal a failed entry doesn't count, since its author has seen the error.
pub fn run(app: &App) -> bool {
    let interpreter = Interpreter::new(app.session.clone(), Mode::Run);
    let mut repl = Repl { app, interpreter, entries: 0, has_failed: false };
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
    entries: usize,
    has_failed: bool,
}

impl Repl<'_> {
    fn converse(&mut self) -> rustyline::Result<()> {
        let config = Config::builder().max_history_size(HISTORY_ENTRIES)?.build();
        let mut editor = Editor::<Lines, FileHistory>::with_config(config)?;
        editor.set_helper(Some(Lines));
        // The REPL is still of use where its history can't be kept.
        let history = history_file();
        history.iter().for_each(|file| _ = editor.load_history(file));
        // A second Ctrl-C ends the process, for work that never looks at the flag.
        signal_hook::flag::register_conditional_default(signal_hook::consts::SIGINT, interrupt::flag())?;
        signal_hook::flag::register(signal_hook::consts::SIGINT, interrupt::flag())?;
        self.app.console.write_aside(GREETING)?;
        loop {
            let entry = match editor.readline(PROMPT) {
                Err(ReadlineError::Interrupted) => continue,
                Err(ReadlineError::Eof) => return Ok(()),
                entry => entry?,
            };
            editor.add_history_entry(&entry)?;
            history.iter().for_each(|file| _ = editor.append_history(file));
            if !self.enter(entry.into_bytes()) {
                return Ok(());
            }
            interrupt::flag().store(false, Ordering::Relaxed);
        }
    }

    fn follow_pipe(&mut self) -> io::Result<()> {
        let mut entry = Vec::new();
        loop {
            let has_ended = io::stdin().lock().read_until(b'\n', &mut entry)? == 0;
            if !has_ended && str::from_utf8(&entry).is_ok_and(is_incomplete) {
                continue;
            }
            if !self.enter(std::mem::take(&mut entry)) || has_ended {
                return Ok(());
            }
        }
    }

    /// Runs an entry, shows its result or errors, and says whether anybody is still reading them.
    fn enter(&mut self, entry: Vec<u8>) -> bool {
        let outcome = self.evaluate(entry);
        // After Ctrl-C the terminal's cursor is behind its `^C`.
        let flushed = self.app.console.write_aside(if interrupt::check().is_err() { "\n" } else { "" });
        let is_closed = |errors: &Vec<Error>| errors.iter().any(|error| error.kind == ErrorKind::ClosedPipe);
        let has_reader = flushed.is_ok() && !outcome.as_ref().is_err_and(is_closed);
        self.has_failed |= !self.app.report(outcome);
        has_reader
    }

    fn evaluate(&mut self, entry: Vec<u8>) -> Result<(), Vec<Error>> {
        self.entries += 1;
        let source = Source::decode(format!("entry {}", self.entries), entry, PathBuf::new())?;
        let Some(result) = self.interpreter.run(self.app.session.add_source(source))? else { return Ok(()) };
        let mut printer = Printer::new(self.app, self.interpreter.machine());
        Ok(match result {
            Value::Dataset(_) if self.app.format == Format::Text => printer.print_line(&result),
            _ => printer.print(&result),
        }?)
    }
}

/// `$XDG_STATE_HOME/tfp/history`, with its folder made.
fn history_file() -> Option<PathBuf> {
    let chosen = std::env::var_os("XDG_STATE_HOME").map(PathBuf::from).filter(|folder| folder.is_absolute());
    let folder = chosen.or_else(|| Some(std::env::home_dir()?.join(".local/state")))?.join("tfp");
    std::fs::create_dir_all(&folder).ok()?;
    Some(folder.join("history"))
}

/// Makes Enter begin another line while an entry is unfinished.
struct Lines;

impl Validator for Lines {
    fn validate(&self, context: &mut ValidationContext) -> rustyline::Result<ValidationResult> {
        Ok(if is_incomplete(context.input()) { ValidationResult::Incomplete } else { ValidationResult::Valid(None) })
    }
}

impl Completer for Lines {
    type Candidate = String;
}

impl Hinter for Lines {
    type Hint = String;
}

impl Highlighter for Lines {}

impl Helper for Lines {}
