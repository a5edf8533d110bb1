//! The `tfp` command: its arguments, its REPL and its three ways to print.

mod arguments;
mod console;
mod inspect;
mod json;
mod printer;
mod progress;
mod repl;
mod resume;
mod text;

use std::ffi::OsString;
use std::sync::Arc;

use arguments::{Format, Script, Settings, Task};
use console::Console;
use printer::Printer;
use resume::{Pass, Resume};

use crate::check::{Checked, check};
use crate::engine::Watcher;
use crate::error::{Error, ErrorKind, Result, fault};
use crate::interp::diagnostic::Severity;
use crate::interp::{Interpreter, Mode, Options, Param, Session, Value};
use crate::wording::plural;
use crate::{builtins, limits};

/// Runs the command, and says whether all went well. It serves the `tfp` binary, and is no part of the API.
pub fn command(arguments: impl IntoIterator<Item = OsString>) -> bool {
    let (task, script, settings) = arguments::parse(arguments);
    // A file that outgrows `ulimit -f` is then an error to report, and not the end of the process.
    #[cfg(unix)]
    drop(signal_hook::flag::register(signal_hook::consts::SIGXFSZ, Arc::default()));
    let app = App::new(&script, &settings);
    match task {
        Task::Run => app.report(app.run(&script)),
        Task::Check => app.report(app.print_spec(&script)),
        Task::Inspect(files) => inspect::run(&app, &files),
        Task::Repl => repl::run(&app),
    }
}

/// A session, and where its output goes.
struct App {
    session: Arc<Session>,
    console: Arc<Console>,
    format: Format,
}

impl App {
    fn new(script: &Script, settings: &Settings) -> App {
        settings.max_bytes.into_iter().for_each(limits::set_max_bytes);
        let (console, format, defaults) = (Arc::new(Console::new()), settings.format, Options::default());
        let (shared, aside, watched) = (console.clone(), console.clone(), console.clone());
        let watcher: Watcher = Arc::new(move |dataset| watched.progress.as_ref()?.watch(dataset));
        let options = Options {
            seed: settings.seed,
            threads: settings.threads.map_or(defaults.threads, usize::from),
            params: script.params.iter().map(|(name, text)| (name.clone(), Param::Typed(text.clone()))).collect(),
            printer: Box::new(move |text| match format {
                Format::Text => shared.write(text.as_bytes()),
                Format::Json | Format::Typed => shared.write_aside(text),
            }),
            warnings: Box::new(move |session, warning| {
                _ = aside.write_aside(&session.render(warning, Severity::Warning, console::errors_have_color()));
            }),
            watcher: console.progress.is_some().then_some(watcher),
            ..defaults
        };
        App { session: Session::new(options, builtins::table()), console, format }
    }

    fn run(&self, script: &Script) -> Result<(), Vec<Error>> {
        let resume = script.checkpoint.as_deref().map(Resume::load).transpose()?;
        resume.iter().filter_map(Resume::seed).for_each(|seed| self.session.suggest_seed(seed));
        let (source, _) = self.check(script)?;
        let mut interpreter = Interpreter::new(self.session.clone(), Mode::Run);
        let (result, machine) = (interpreter.run(source)?, interpreter.machine());
        let pass = match (&result, &script.output) {
            (Some(Value::Dataset(dataset)), _) => Pass::open(&self.session, dataset, script.limit, resume.as_ref())?,
            _ if resume.is_some() || script.limit.is_some() => return Err(no_dataset().into()),
            (Some(result), Some(path)) => return Ok(builtins::write_result(machine, result, path.as_bytes())?),
            (Some(result), None) => return Ok(Printer::new(self, machine).print(result)?),
            (None, _) => return Ok(()),
        };
        Ok(match &script.output {
            Some(path) => pass.write(path, |rest| builtins::write_result(machine, &rest.into(), path.as_bytes())),
            None => Printer::new(self, machine).print_elements(pass),
        }?)
    }

    fn print_spec(&self, script: &Script) -> Result<(), Vec<Error>> {
        let (_, spec) = self.check(script)?;
        Ok(self.console.write(format!("{spec}\n").as_bytes()).map_err(Error::of_output)?)
    }

    /// Shows the script's lints. Gives its number among the sources, and the spec of its result.
    fn check(&self, script: &Script) -> Result<(u32, String), Vec<Error>> {
        let source = self.session.add_source(script.read()?);
        let Checked { result, warnings, mut checker, .. } = check(&self.session, source);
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
        if script.deny_warnings && !warnings.is_empty() {
            return Err(
                fault!("`--deny-warnings` refuses the {}", plural(warnings.len(), "warning"); "mend or allow each")
                    .into(),
            );
        }
        let spec = checker.machine().spec_of(&result).map_or_else(|_| result.inline(), |spec| spec.to_string());
        Ok((source, spec))
    }

    /// Flushes the output, shows any errors, and says whether all went well. A closed pipe is no failure.
    fn report(&self, outcome: Result<(), Vec<Error>>) -> bool {
        let flushed = self.console.flush().map_err(Error::of_output);
        let errors = outcome.and_then(|()| Ok(flushed?)).err().unwrap_or_default();
        let shown = errors.iter().filter(|error| error.kind != ErrorKind::ClosedPipe);
        let color = console::errors_have_color();
        let messages: Vec<_> = shown.map(|error| self.session.render(error, Severity::Error, color)).collect();
        // If even this fails, there is nowhere left to say so.
        _ = self.console.write_aside(&messages.join("\n"));
        messages.is_empty()
    }
}

fn no_dataset() -> Error {
    fault!("`--limit` and `--checkpoint` count elements, but the script's result is not a dataset"; "end it with a dataset")
}
