//! The `tfp` command: its arguments, its REPL and its three ways to print.

mod arguments;
mod console;
mod inspect;
mod json;
mod printer;
mod progress;
mod repl;
mod text;

use std::process::ExitCode;
use std::sync::Arc;

use arguments::{Format, Script, Settings, Task};
use console::Console;
use printer::Printer;

use crate::engine::Watcher;
use crate::error::{Error, ErrorKind, Result};
use crate::interp::diagnostic::Severity;
use crate::interp::{Interpreter, Mode, Options, Param, Session, Value};
use crate::{builtins, limits};

/// Runs the command on this process's arguments. It serves the `tfp` binary, and is no part of the API.
pub fn command() -> ExitCode {
    let (task, script, settings) = arguments::parse();
    // A file that outgrows `ulimit -f` is then an error to report, and not the end of the process.
    #[cfg(unix)]
    drop(signal_hook::flag::register(signal_hook::consts::SIGXFSZ, Arc::default()));
    let app = App::new(&script, &settings);
    let succeeded = match task {
        Task::Run => app.report(app.run(script)),
        Task::Check => app.report(app.print_spec(script)),
        Task::Inspect(files) => inspect::run(&app, &files),
        Task::Repl => repl::run(&app),
    };
    if succeeded { ExitCode::SUCCESS } else { ExitCode::FAILURE }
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
            params: script.params.iter().map(|(name, value)| (name.clone(), Param::Text(value.clone()))).collect(),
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

    fn run(&self, script: Script) -> Result<(), Vec<Error>> {
        let output = script.output.clone();
        let (source, _) = self.check(script)?;
        let mut interpreter = Interpreter::new(self.session.clone(), Mode::Run);
        let Some(result) = interpreter.run(source)? else { return Ok(()) };
        Ok(match output {
            Some(path) => builtins::write_result(interpreter.machine(), &result, path.as_bytes()),
            None => Printer::new(self, interpreter.machine()).print(&result),
        }?)
    }

    fn print_spec(&self, script: Script) -> Result<(), Vec<Error>> {
        let (_, spec) = self.check(script)?;
        Ok(self.console.write(format!("{spec}\n").as_bytes()).map_err(Error::of_output)?)
    }

    /// Gives the script's number among the sources, and the spec of its result.
    fn check(&self, script: Script) -> Result<(u32, String), Vec<Error>> {
        let output = script.output.clone();
        let source = self.session.add_source(script.read()?);
        let mut checker = Interpreter::new(self.session.clone(), Mode::Check);
        let result = checker.run(source)?.unwrap_or(Value::None);
        checker.check_params()?;
        if let Some(Err(error)) = output.map(|path| builtins::write_result(checker.machine(), &result, path.as_bytes()))
            && error.is_fault()
        {
            return Err(error.into());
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
