//! Running a script's top level.

use std::path::PathBuf;
use std::sync::{Arc, Mutex, PoisonError};

use super::{Datum, Failure, Worker};
use crate::builtins;
use crate::check::{Checked, check};
use crate::engine::{Dataset, Size};
use crate::error::{Error, fault};
use crate::interp::diagnostic::{Severity, Source};
use crate::interp::{Interpreter, Mode, Options, Param, Session};

pub struct Script {
    pub name: String,
    pub text: Vec<u8>,
    /// What the script's own relative paths start from, and what those in its parameters do.
    pub folder: PathBuf,
    pub working_folder: PathBuf,
    pub params: Vec<(String, Datum)>,
    /// Whether a parameter that the script uses needs no `param` line.
    pub implies_params: bool,
    /// As `--seed`.
    pub seed: Option<u64>,
    /// The seed if neither that nor the script gives one; by default one from the system.
    pub fallback_seed: Option<u64>,
    pub print: Box<dyn Fn(&str) + Send + Sync>,
}

/// A script that has run.
pub struct Program {
    session: Arc<Session>,
    sets_seed: bool,
    warnings: Arc<Mutex<Vec<String>>>,
}

impl Script {
    /// Checks and runs it, and gives its result once.
    pub fn start(self) -> Worker<Result<(Program, Datum), Failure>> {
        Worker::spawn(|deliver| _ = deliver(self.run()))
    }

    fn run(self) -> Result<(Program, Datum), Failure> {
        let (mut params, mut errors) = (Vec::new(), Vec::new());
        for (name, datum) in self.params {
            match datum.into_value() {
                Ok(value) => params.push((name, Param::Given(value))),
                Err(error) => errors.push(error.within(format_args!("in the parameter `{name}`"))),
            }
        }
        let warnings = Arc::<Mutex<Vec<String>>>::default();
        let (print, sink) = (self.print, warnings.clone());
        let options = Options {
            seed: self.seed,
            params,
            implies_params: self.implies_params,
            working_folder: self.working_folder,
            printer: Box::new(move |text| {
                print(text);
                Ok(())
            }),
            warnings: Box::new(move |session, warning| {
                sink.lock().unwrap_or_else(PoisonError::into_inner).push(session.render(
                    warning,
                    Severity::Warning,
                    false,
                ));
            }),
            ..Options::default()
        };
        let session = Session::new(options, builtins::table());
        self.fallback_seed.into_iter().for_each(|seed| session.suggest_seed(seed));
        let outcome = match Source::decode(self.name, self.text, self.folder) {
            Ok(source) if errors.is_empty() => result_of(&session, source),
            source => Err(errors.into_iter().chain(source.err()).collect()),
        };
        let (result, sets_seed) = outcome.map_err(|errors| Failure::new(&session, errors))?;
        Ok((Program { session, sets_seed, warnings }, result))
    }
}

/// The script's result, and whether it sets a seed.
fn result_of(session: &Arc<Session>, source: Source) -> Result<(Datum, bool), Vec<Error>> {
    let source = session.add_source(source);
    let Checked { result, warnings, findings, .. } = check(session, source);
    result?;
    warnings.iter().for_each(|warning| (session.options.warnings)(session, warning));
    let mut interpreter = Interpreter::new(session.clone(), Mode::Run);
    let result =
        interpreter.run(source)?.ok_or_else(|| fault!("the script has no result"; "end it with an expression"))?;
    Ok((Datum::of_value(&result, "", interpreter.machine())?, findings.sets_seed))
}

impl Program {
    /// The seed in force.
    pub fn seed(&self) -> u64 {
        self.session.seed()
    }

    pub fn sets_seed(&self) -> bool {
        self.sets_seed
    }

    /// Whether its top level drew on the seed, so that it must run again for another.
    pub fn has_drawn(&self) -> bool {
        self.session.has_drawn()
    }

    /// Those that have come since the last call, rendered.
    pub fn take_warnings(&self) -> Vec<String> {
        std::mem::take(&mut self.warnings.lock().unwrap_or_else(PoisonError::into_inner))
    }
}

/// A dataset that a script has given.
#[derive(Clone)]
pub struct Pipeline {
    pub(super) session: Arc<Session>,
    pub(super) dataset: Dataset,
    /// Where it is in the script's result.
    pub(super) path: String,
}

impl Pipeline {
    pub(super) fn new(session: &Arc<Session>, dataset: &Dataset, path: &str) -> Pipeline {
        Pipeline { session: session.clone(), dataset: dataset.clone(), path: path.into() }
    }

    pub fn spec(&self) -> String {
        self.dataset.spec().to_string()
    }

    pub fn size(&self) -> Option<u64> {
        self.dataset.size.exact()
    }

    pub fn is_endless(&self) -> bool {
        self.dataset.size == Size::Endless
    }

    /// Whether its stages draw on the script's seed.
    pub fn is_random(&self) -> bool {
        self.dataset.is_random
    }
}
