//! The `tfp` command.

mod app;
mod arguments;
mod assist;
mod cases;
mod color;
mod console;
mod diff;
mod explain;
mod fmt;
mod golden;
mod inspect;
mod json;
mod lsp;
mod printer;
mod progress;
mod repl;
mod resume;
mod scripts;
mod stdout;
mod text;

use std::ffi::OsString;

use app::App;
use arguments::{Command, Format};
use comfy_table::{Table, presets};
use console::Console;
use printer::Printer;

use crate::builtins;
use crate::error::Result;

/// Runs the command, and says whether all went well. Wrong usage ends the process with status 2.
/// It serves the `tfp` binary, and is no part of the API.
pub fn command(arguments: impl IntoIterator<Item = OsString>) -> bool {
    let (command, settings) = arguments::parse(arguments).unwrap_or_else(|usage| usage.exit());
    // A file that outgrows `ulimit -f` is then an error to report, and not the end of the process.
    #[cfg(unix)]
    drop(signal_hook::flag::register(signal_hook::consts::SIGXFSZ, std::sync::Arc::default()));
    let app = App::new(command.script(), &settings, Console::new());
    let outcome = match &command {
        Command::Run(script) | Command::Check(script) | Command::Explain(script) => {
            script.read().map_err(Vec::from).and_then(|source| app.execute(&command, source))
        }
        Command::Inspect { files } => return inspect::run(&app, files),
        Command::Repl(_) => return repl::run(&app),
        Command::Test { paths, update } => return golden::run(&app, paths, settings, *update),
        Command::Fmt { paths, check } => return fmt::run(&app, paths, *check),
        Command::Lsp { .. } => lsp::serve().map_err(Vec::from),
        Command::Help { name } => help(name.as_deref()).and_then(|text| app.say(&text)).map_err(Vec::from),
        Command::Completions { shell } => {
            let mut text = Vec::new();
            clap_complete::generate(*shell, &mut arguments::definition(), "tfp", &mut text);
            app.say(String::from_utf8_lossy(&text).trim_end()).map_err(Vec::from)
        }
    };
    app.report(outcome)
}

fn help(name: Option<&str>) -> Result<String> {
    let mut usage = arguments::definition();
    usage.build();
    match name {
        None => Ok(format!(
            "{}\nBuiltins, each described by `tfp help NAME`:\n\n{}",
            usage.render_help(),
            builtins::index()
        )),
        Some(name) if let Some(command) = usage.find_subcommand_mut(name) => Ok(command.render_long_help().to_string()),
        Some(name) => builtins::help(name),
    }
}

/// Aligned columns with no rules between them.
fn table(header: impl IntoIterator<Item = impl ToString>) -> Table {
    let mut table = Table::new();
    table
        .load_style(presets::NOTHING)
        .set_header(header.into_iter().map(|title| title.to_string()).collect::<Vec<_>>());
    table
}
