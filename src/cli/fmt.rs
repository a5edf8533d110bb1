//! `tfp fmt`.

use std::io::Read;
use std::path::{Path, PathBuf};

use super::{App, cases, diff, scripts};
use crate::error::{Error, Result, fault};
use crate::interp::diagnostic::Source;
use crate::storage::atomic::write_whole;
use crate::syntax;
use crate::wording::describe;

/// Goes on after a script that fails.
pub fn run(app: &App, paths: &[PathBuf], only_checks: bool) -> bool {
    match scripts::find(paths, |_| true) {
        Ok(found) => found.iter().filter(|path| !app.report(format(app, path, only_checks))).count() == 0,
        Err(error) => app.report(Err(error.into())),
    }
}

fn format(app: &App, path: &Path, only_checks: bool) -> Result<(), Vec<Error>> {
    let is_piped = path == "-";
    let number = app.session.add_source(if is_piped { standard_input() } else { Source::read(path) }?);
    let Source { name, text, .. } = &*app.session.source(number);
    // A case may well be there for its syntax error.
    let format_case = |(title, code): (String, String)| {
        format!("{}{title}\n{}", cases::HEADING, syntax::format(&code, number).unwrap_or(code + "\n"))
    };
    let formatted = match cases::split(text) {
        Some(cases) => cases.into_iter().map(format_case).collect::<Vec<_>>().join("\n"),
        None => syntax::format(text, number)?,
    };
    Ok(match formatted == *text {
        false if only_checks => {
            app.say(&diff::between((name, text), ("formatted", &formatted)))?;
            Err(fault!("{name} is not formatted"; "run `tfp fmt` on it"))
        }
        _ if is_piped && !only_checks => app.console.write(formatted.as_bytes()).map_err(Error::of_output),
        false => write_whole(path, formatted.as_bytes())
            .and_then(|()| app.say(&format!("formatted {}", scripts::shown(path)))),
        true => Ok(()),
    }?)
}

fn standard_input() -> Result<Source> {
    let mut bytes = Vec::new();
    std::io::stdin()
        .read_to_end(&mut bytes)
        .map_err(|cause| fault!("cannot read standard input: {}", describe(&cause)))?;
    Source::decode("standard input".into(), bytes, PathBuf::new())
}
