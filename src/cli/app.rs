//! A session and where its output goes: checking a script, running it, and reporting what went wrong.

use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Instant;

use super::arguments::{Command, Format, Script, Settings};
use super::resume::{self, Delivery, Resume};
use super::{Console, Printer, explain};
use crate::engine::Watcher;
use crate::error::{Error, ErrorKind, Result, ensure, fault};
use crate::interp::diagnostic::{Severity, Source};
use crate::interp::{Findings, Options, Param, Session, Value};
use crate::run::{Checked, check};
use crate::wording::plural;
use crate::{builtins, run};

pub struct App {
    pub session: Arc<Session>,
    pub console: Arc<Console>,
    pub format: Format,
    /// Whether the run writes files, which a reader that leaves must not cancel.
    writes_files: Arc<AtomicBool>,
}

impl App {
    pub fn new(script: &Script, settings: &Settings, console: Console) -> App {
        let (console, format, defaults) = (Arc::new(console), settings.format, Options::default());
        let (shared, aside, watched) = (console.clone(), console.clone(), console.clone());
        let watcher: Watcher = Arc::new(move |dataset| watched.progress.as_ref()?.watch(dataset));
        let writes_files = Arc::new(AtomicBool::new(false));
        let must_go_on = writes_files.clone();
        let options = Options {
            seed: settings.seed,
            max_bytes: settings.max_bytes,
            uses_rules: !settings.no_rules,
            threads: settings.threads.map_or(defaults.threads, usize::from),
            params: script.params.iter().map(|(name, text)| (name.clone(), Param::Typed(text.clone()))).collect(),
            printer: Box::new(move |text| {
                let outcome = match format {
                    Format::Text => shared.write(text.as_bytes()),
                    Format::Json | Format::Typed => shared.write_aside(text),
                };
                match outcome {
                    Err(cause) if cause.kind() == io::ErrorKind::BrokenPipe && must_go_on.load(Ordering::Relaxed) => {
                        Ok(())
                    }
                    outcome => outcome,
                }
            }),
            warnings: Box::new(move |session, warning| {
                _ = aside.write_aside(&session.render(warning, Severity::Warning, aside.has_color));
            }),
            watcher: console.progress.is_some().then_some(watcher),
            profile: script.profile.then(Arc::default),
            ..defaults
        };
        App { session: run::session(options), console, format, writes_files }
    }

    /// Runs, checks or explains `source`, as `command` says.
    pub fn execute(&self, command: &Command, source: Source) -> Result<(), Vec<Error>> {
        let (script, source) = (command.script(), self.session.add_source(source));
        match command {
            Command::Check(_) => Ok(self.say(&self.check(script, source, false)?.0)?),
            Command::Explain(_) => {
                let (spec, findings, result) = self.check(script, source, false)?;
                self.say(&explain::stages(&self.session, &spec, findings.stages))?;
                Ok(explain::plans(&result).map_or(Ok(()), |plans| self.say(&plans))?)
            }
            _ => self.run(script, source),
        }
    }

    fn run(&self, script: &Script, source: u32) -> Result<(), Vec<Error>> {
        let resume = script.checkpoint.as_deref().map(|path| Resume::load(path, script)).transpose()?;
        resume.iter().filter_map(Resume::seed).for_each(|seed| self.session.suggest_seed(seed));
        self.check(script, source, true)?;
        let writes_files = script.output.is_some() || self.session.may_write_files();
        self.writes_files.store(writes_files, Ordering::Relaxed);
        resume.iter().for_each(|_| self.console.heed_interrupts());
        let start = Instant::now();
        let outcome = self.deliver(script, source, resume.as_ref()).and_then(|()| Ok(self.session.mapped.check()?));
        if let Some(profile) = &self.session.options.profile {
            self.console
                .write_aside(&explain::times(&self.session, profile, start.elapsed()))
                .map_err(Error::of_output)?;
        }
        outcome
    }

    fn deliver(&self, script: &Script, source: u32, resume: Option<&Resume>) -> Result<(), Vec<Error>> {
        let (result, mut interpreter) = run::evaluate(&self.session, source)?;
        let machine = interpreter.machine();
        if let (Some(Value::Dataset(dataset)), None, true) = (&result, script.limit, self.console.is_recording()) {
            builtins::require_end(machine, dataset, "the test would never finish")?;
        }
        let pass = match (&result, &script.output) {
            (Some(Value::Dataset(dataset)), _) => Delivery::open(&self.session, dataset, script.limit, resume)?,
            _ if resume.is_some() || script.limit.is_some() => return Err(no_dataset().into()),
            (Some(result), Some(path)) => return Ok(builtins::write_result(machine, result, path.as_bytes())?),
            (Some(result), None) => return Ok(Printer::new(self, machine).print(result)?),
            (None, _) => return Ok(()),
        };
        let outcome = match &script.output {
            Some(path) => pass.write(path, |rest| builtins::write_result(machine, &rest.into(), path.as_bytes())),
            None => Printer::new(self, machine).print_elements(pass),
        };
        let has_effects = matches!(&result, Some(Value::Dataset(dataset)) if dataset.has_effects);
        ensure!(
            !outcome.as_ref().is_err_and(|error| error.kind == ErrorKind::ClosedPipe) || !has_effects || !self.session.may_write_files(),
            "standard output was closed before the end, so the stages have not written all their files";
            "end the script with `drain`, or read all of its output"
        );
        Ok(outcome?)
    }

    /// Shows the script's lints. Gives the spec of its result, all else that the check found, and the result.
    fn check(&self, script: &Script, source: u32, will_run: bool) -> Result<(String, Findings, Value), Vec<Error>> {
        let checked = check(&self.session, source);
        let Checked { result, warnings, mut checker, findings, .. } =
            if will_run { checked.for_a_run() } else { checked };
        let result = match result? {
            Value::Dataset(dataset) => resume::limited(dataset, script.limit).into(),
            unknown @ Value::Unknown => unknown,
            _ if script.limit.is_some() || script.checkpoint.is_some() => return Err(no_dataset().into()),
            other => other,
        };
        if let Some(Err(error)) =
            script.output.as_ref().map(|path| builtins::write_result(checker.machine(), &result, path.as_bytes()))
            && error.is_fault()
        {
            return Err(error.into());
        }
        warnings.iter().for_each(|warning| (self.session.options.warnings)(&self.session, warning));
        ensure!(!script.deny_warnings || warnings.is_empty(), "`--deny-warnings` refuses the {}", plural(warnings.len(), "warning"); "mend or allow each");
        Ok((
            checker.machine().spec_of(&result).map_or_else(|_| result.inline(), |spec| spec.to_string()),
            findings,
            result,
        ))
    }

    /// Prints a line, or several.
    pub fn say(&self, text: &str) -> Result<()> {
        self.console.write(format!("{text}\n").as_bytes()).map_err(Error::of_output)
    }

    /// Flushes the output, shows any errors, and says whether all went well. A closed pipe is no failure.
    pub fn report(&self, outcome: Result<(), Vec<Error>>) -> bool {
        let flushed = self.console.flush().map_err(Error::of_output);
        let errors = outcome.and_then(|()| Ok(flushed?)).err().unwrap_or_default();
        let shown = errors.iter().filter(|error| error.kind != ErrorKind::ClosedPipe);
        let messages: Vec<_> =
            shown.map(|error| self.session.render(error, Severity::Error, self.console.has_color)).collect();
        // If even this fails, there is nowhere left to say so.
        _ = self.console.write_aside(&messages.join("\n"));
        messages.is_empty()
    }
}

fn no_dataset() -> Error {
    fault!("`--limit` and `--checkpoint` count elements, but the script's result is not a dataset"; "end it with a dataset")
}
