//! The entries that begin with a colon.

use std::path::{Path, PathBuf};
use std::time::Instant;

use indicatif::HumanCount;

use super::{LAST, Repl};
use crate::builtins;
use crate::cli::{Printer, scripts};
use crate::error::{Error, Result, bail, ensure};
use crate::interp::Value;
use crate::interp::diagnostic::Source;
use crate::storage::atomic::write_whole;
use crate::wording::{names, suggest};

/// Each one's name, its argument, and what it does.
pub const COMMANDS: [(&str, &str, &str); 7] = [
    ("help", "[NAME]", "describe a builtin; `help()` lists them all"),
    ("spec", "[CODE]", "show the spec of some code without running it, or of the last result"),
    ("time", "[CODE]", "run some code, or the last result, with a dataset read to its end, and say how long that took"),
    ("load", "FILE", "run a script here, and keep its names"),
    ("save", "FILE", "write the declarations and the last pipeline as a script; `:save!` replaces a file"),
    ("vars", "", "list the names that are bound"),
    ("quit", "", "leave, as Ctrl-D does"),
];

/// Whether `entry` is a command whose argument is a name or a path.
pub fn takes_no_code(entry: &str) -> bool {
    entry
        .trim_start()
        .strip_prefix(':')
        .is_some_and(|command| !command.starts_with("spec") && !command.starts_with("time"))
}

impl Repl<'_> {
    pub(super) fn obey(&mut self, command: &str) -> Result<(), Vec<Error>> {
        let (name, argument) =
            command.split_once(char::is_whitespace).map_or((command, ""), |(name, rest)| (name, rest.trim()));
        let text = match name {
            "help" | "h" | "?" if argument.is_empty() => overview(),
            "help" | "h" | "?" => builtins::help(argument)?,
            "spec" => self.interpreter.checker().run(self.source(argument)?)?.unwrap_or_default().summary(),
            "time" => self.time(argument)?,
            "load" => return self.evaluate(Source::read(&path(name, argument)?)?),
            "save" | "save!" => self.save(&path(name, argument)?, name == "save!")?,
            "vars" => {
                let lines: Vec<_> =
                    self.interpreter.bindings().map(|(name, value)| format!("{name}: {}", value.summary())).collect();
                if lines.is_empty() { "no name is bound yet".into() } else { lines.join("\n") }
            }
            "quit" | "q" | "exit" => {
                self.is_leaving = true;
                return Ok(());
            }
            _ => {
                bail!("there is no command {}", names([format!(":{name}")]); "{}", suggest(name, "commands", COMMANDS.map(|(name, ..)| name)))
            }
        };
        Ok(self.app.say(&text)?)
    }

    /// A command's code, which is the last result if it is left out.
    fn source(&self, code: &str) -> Result<u32> {
        ensure!(!code.is_empty() || self.has_bound(LAST), "there is no result yet"; "put some code after the command");
        let text = self.completed(if code.is_empty() { LAST } else { code })?;
        Ok(self.app.session.add_source(Source {
            name: format!("entry {}", self.entries),
            text,
            folder: PathBuf::new(),
        }))
    }

    fn time(&mut self, code: &str) -> Result<String, Vec<Error>> {
        let (source, start) = (self.source(code)?, Instant::now());
        let (result, machine) = (self.interpreter.run(source)?.unwrap_or_default(), self.interpreter.machine());
        self.transcript
            .add_all_but_the_result(&format!("{code}{}", if let Value::None = result { "\nnone" } else { "" }));
        let Value::Dataset(dataset) = &result else {
            let elapsed = start.elapsed();
            Printer::new(self.app, machine).print(&result)?;
            return Ok(format!("took {elapsed:.1?}"));
        };
        builtins::require_end(machine, dataset, "`:time` would never finish")?;
        let (count, elapsed) = (machine.open_at(dataset, 0)?.drain()?, start.elapsed());
        let rate = HumanCount((count as f64 / elapsed.as_secs_f64()) as u64);
        Ok(format!("took {elapsed:.1?} for {}, {rate} a second", crate::wording::plural(count, "element")))
    }

    fn save(&mut self, file: &Path, may_replace: bool) -> Result<String> {
        let (script, shown) = (self.transcript.script(), scripts::shown(file));
        ensure!(!script.is_empty(), "there is nothing to save yet"; "enter some code first");
        let is_ours = self.transcript.saved_to.iter().any(|own| own == file);
        ensure!(may_replace || is_ours || !file.exists(), "{shown} is there already"; "choose another name, or replace it with `:save! {shown}`");
        write_whole(file, script.as_bytes())?;
        self.transcript.saved_to.push(file.into());
        let is_elsewhere =
            file.canonicalize().ok().as_deref().and_then(Path::parent) != Path::new(".").canonicalize().ok().as_deref();
        Ok(format!(
            "saved {shown}{}",
            if is_elsewhere && script.contains('"') {
                "; mend its relative paths, since a script's start from its own folder"
            } else {
                ""
            }
        ))
    }
}

fn path(command: &str, argument: &str) -> Result<PathBuf> {
    ensure!(!argument.is_empty(), "`:{command}` needs a file"; "write `:{command} pipeline.tfp`");
    let path = argument.trim_matches(['"', '\'']);
    Ok(path.strip_prefix("~/").zip(std::env::home_dir()).map_or(path.into(), |(rest, home)| home.join(rest)))
}

fn overview() -> String {
    let lines = COMMANDS.map(|(name, argument, doc)| format!(":{name} {argument:<7} {doc}\n"));
    lines.concat()
        + "\nThe last result is `_`, and a line that begins with `|>` continues it. Tab completes; Ctrl-C stops a run."
}
