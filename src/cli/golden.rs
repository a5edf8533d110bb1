//! `tfp test`: what each `NAME.tfp` prints, its warnings and errors included, against `NAME.out`.

use std::path::{Path, PathBuf};

use super::arguments::{self, Command, Script, Settings};
use super::color::{self, Color};
use super::{App, Console, cases, diff, scripts};
use crate::error::{Result, bail, fault};
use crate::interp::diagnostic::Source;
use crate::storage::atomic::write_whole;
use crate::wording::{describe, names, printable};

#[derive(PartialEq)]
enum Verdict {
    Passed,
    Updated,
    Failed,
}

pub fn run(app: &App, paths: &[PathBuf], settings: Settings, updates: bool) -> bool {
    // A name that begins with `_` marks a script that is only there to be imported.
    let is_test = |path: &Path| !path.file_name().unwrap_or_default().as_encoded_bytes().starts_with(b"_");
    let found = match scripts::find(paths, is_test) {
        Ok(found) => found,
        Err(error) => return app.report(Err(error.into())),
    };
    let judge = |path: &PathBuf| {
        test(app, path, settings, updates).unwrap_or_else(|error| {
            app.report(Err(error.into()));
            Verdict::Failed
        })
    };
    let verdicts: Vec<_> = found.iter().map(judge).collect();
    let [passed, updated, failed] = [Verdict::Passed, Verdict::Updated, Verdict::Failed]
        .map(|kind| verdicts.iter().filter(|own| **own == kind).count());
    let summary = match failed {
        _ if updates => format!("{passed} passed, {updated} updated, {failed} failed"),
        0 => format!("{passed} passed, 0 failed"),
        _ => format!("{passed} passed, {failed} failed; where a diff shows the right output, accept it with --update"),
    };
    app.report(app.say(&summary).map_err(Vec::from)) && failed == 0
}

fn test(app: &App, path: &Path, settings: Settings, updates: bool) -> Result<Verdict> {
    let (source, file) = (Source::read(path)?, path.with_extension("out"));
    if path.extension().is_none_or(|extension| extension != "tfp") {
        bail!("{} is not a test", scripts::shown(path); "name the `.tfp` script");
    }
    let expected = match std::fs::read(&file) {
        Ok(bytes) => Some(String::from_utf8_lossy(&bytes).trim_start_matches('\u{feff}').replace("\r\n", "\n")),
        Err(cause) if cause.kind() == std::io::ErrorKind::NotFound => None,
        Err(cause) => bail!("cannot read {}: {}", scripts::shown(&file), describe(&cause)),
    };
    let name = printable(path.file_name().unwrap_or_default().as_encoded_bytes());
    let (has_run, actual) = within(&source.folder, || output(name, &source.text, settings))?;
    let say = |color: Color, word, rest: &str| {
        app.say(&format!("{} {}{rest}", color.paint_if(color::suits(&std::io::stdout()), word), scripts::shown(path)))
    };
    match expected {
        // An editor may add or drop the last line break.
        Some(expected) if expected.trim_end_matches('\n') == actual.trim_end_matches('\n') => {
            say(Color::Green, "ok     ", "").map(|()| Verdict::Passed)
        }
        _ if updates => {
            write_whole(&file, actual.as_bytes())?;
            say(Color::Yellow, "updated", if has_run { "" } else { ", which ends in an error" })
                .map(|()| Verdict::Updated)
        }
        expected => {
            let old_name = scripts::shown(&file) + if expected.is_some() { "" } else { " (missing)" };
            let difference = diff::between((&old_name, &expected.unwrap_or_default()), ("the output", &actual));
            say(Color::Red, "FAILED ", &format!("\n{difference}")).map(|()| Verdict::Failed)
        }
    }
}

/// Runs `work` in `folder`, so that no path in its output depends on where the tests were started.
fn within<T>(folder: &Path, work: impl FnOnce() -> Result<T>) -> Result<T> {
    let lost = |cause| fault!("cannot enter {}: {}", scripts::shown(folder), describe(&cause));
    let home = std::env::current_dir().map_err(lost)?;
    std::env::set_current_dir(home.join(folder)).map_err(lost)?;
    let result = work();
    std::env::set_current_dir(home).map_err(lost).and(result)
}

/// Whether the script ran to its end, and what it printed. Cases are each repeated above their output.
fn output(name: String, text: &str, settings: Settings) -> Result<(bool, String)> {
    let Some(cases) = cases::split(text) else {
        return Ok(transcript(name, text, &Command::Run(Script::default()), settings));
    };
    let run_case = |(title, code): &(String, String)| {
        let (command, settings) = command(title, settings).map_err(|error| error.within(&name))?;
        let (has_run, printed) = transcript("case".into(), code, &command, settings);
        Ok(format!("{}{title}\n{code}\n--- {}\n{printed}", cases::HEADING, if has_run { "output" } else { "fails" }))
    };
    Ok((true, cases.iter().map(run_case).collect::<Result<Vec<_>>>()?.join("\n")))
}

/// What a case's title ends in, as in `as JSON (--format json)` or `its spec (check)`.
fn command(title: &str, given: Settings) -> Result<(Command, Settings)> {
    let written = title.strip_suffix(')').and_then(|rest| rest.rsplit_once(" (")).map_or("", |(_, written)| written);
    let is_command = |word: &str| word.starts_with("--") || ["-o", "check", "explain"].contains(&word);
    let written = if written.split(' ').next().is_some_and(is_command) { written } else { "" };
    match shlex::split(&format!("tfp {written} -e ''")).map(arguments::parse) {
        Some(Ok((command, own))) => {
            Ok((command, Settings { seed: own.seed.or(given.seed), threads: own.threads.or(given.threads), ..own }))
        }
        _ => bail!("a case has the flags {}", names([written]); "use those of `tfp run`, quoted as in a shell"),
    }
}

fn transcript(name: String, code: &str, command: &Command, settings: Settings) -> (bool, String) {
    let app = App::new(command.script(), &settings, Console::recording());
    app.session.suggest_seed(0);
    let has_run = app.report(app.execute(command, Source { name, text: code.into(), folder: PathBuf::new() }));
    (has_run, String::from_utf8_lossy(&app.console.take_recording()).into_owned())
}
