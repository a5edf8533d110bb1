//! Running a script's top level.

use std::path::PathBuf;
use std::sync::{Arc, Mutex, PoisonError};

use super::{Datum, Failure, Worker};
use crate::error::{Error, fault};
use crate::interp::diagnostic::{Severity, Source};
use crate::interp::{Options, Param, Session};
use crate::plan::{Batched, Dataset, Size, most_parts};
use crate::run::{Checked, Trial, check};
use crate::storage::mapped::Watch;
use crate::syntax::{self, Globals, Slicing};
use crate::{builtins, lints, run};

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
    pub threads: usize,
    pub print: Box<dyn Fn(&str) + Send + Sync>,
}

/// How many threads can run at once, within the limits of any container.
pub fn cores() -> usize {
    Options::default().threads
}

/// The parameters that the script in `text` only takes slices of, each with the fields of its [`Slicing`]. The
/// `implied` ones need no `param` line. There are none if the script has errors.
pub fn sliced_params(text: &str, implied: &[String]) -> Vec<(String, usize, bool)> {
    let Ok(mut script) = syntax::parse(text, 0) else { return Vec::new() };
    syntax::imply_params(&mut script, |name| implied.iter().any(|given| given == name));
    if syntax::resolve(&mut script, &mut Globals::default(), builtins::table()).is_err() {
        return Vec::new();
    }
    let params = syntax::sliced_params(&script).into_iter();
    params.map(|(name, Slicing { depth, is_alone })| (name.to_string(), depth, is_alone)).collect()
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
        let files = Watch::default();
        for (name, mut datum) in self.params {
            datum.add_files_to(&files);
            match datum.into_value() {
                Ok(value) => params.push((name, Param::Given(value))),
                Err(error) => errors.push(error.within(format_args!("in the parameter `{name}`"))),
            }
        }
        let warnings = Arc::<Mutex<Vec<String>>>::default();
        let (print, sink) = (self.print, warnings.clone());
        let options = Options {
            seed: self.seed,
            threads: self.threads,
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
        let session = run::session(options);
        session.mapped.take_over(files);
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
    let (result, mut interpreter) = run::evaluate(session, source)?;
    let result = result.ok_or_else(|| fault!("the script has no result"; "end it with an expression"))?;
    Trial::new(session).check(&lints::datasets_in(&result))?;
    if session.has_seen_host_draw() {
        // The lints now know that those stages are random.
        let Checked { result, warnings: all, .. } = check(session, source);
        result?;
        let is_new = |warning: &&Error| !warnings.iter().any(|given| given.message == warning.message);
        all.iter().filter(is_new).for_each(|warning| (session.options.warnings)(session, warning));
    }
    let mut result = Datum::of_value(&result, "", interpreter.machine())?;
    result.unshare()?;
    session.mapped.check()?;
    Ok((result, findings.sets_seed))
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

    /// Its spec, if finding that takes no call of the host's code.
    pub fn known_spec(&self) -> Option<String> {
        self.dataset.spec.is_ranked().then(|| self.dataset.spec.to_string())
    }

    pub fn find_spec(&self) -> Worker<Result<String, Failure>> {
        let Pipeline { session, dataset, .. } = self.clone();
        Worker::spawn(move |deliver| {
            session.enter();
            deliver(Ok(Trial::new(&session).spec(&dataset).to_string()));
        })
    }

    pub fn size(&self) -> Option<u64> {
        self.dataset.size.exact()
    }

    pub fn is_endless(&self) -> bool {
        self.dataset.size == Size::Endless
    }

    /// The most parts that would each have something to read.
    pub fn most_parts(&self) -> Result<u64, Failure> {
        most_parts(&self.dataset).map_err(|error| Failure::new(&self.session, error))
    }

    pub fn habits(&self) -> Habits {
        let upstream = lints::upstream_of(&self.dataset);
        Habits {
            is_random: self.dataset.is_random,
            is_batched: self.dataset.batched != Batched::No,
            varies_with_epoch: upstream.reshuffle.or(upstream.random_function).is_some(),
            shards_an_epoch: upstream.shards.iter().any(|shard| shard.is_of_reshuffle),
            is_cut_by_seed: self.dataset.is_random && !upstream.membership.parts.is_empty(),
        }
    }

    /// Refuses to be dealt to `ranks` if elements would be lost. `is_seeded` is whether all processes have one seed.
    pub fn check_dealing(&self, ranks: u64, is_seeded: bool) -> Result<(), Failure> {
        let lints = lints::of_dealing(&self.dataset, ranks, is_seeded);
        if lints.is_empty() {
            return Ok(());
        }
        let errors: Vec<_> =
            self.session.unsilenced(lints).into_iter().filter_map(|(lint, error)| lint.map(|_| error)).collect();
        if errors.is_empty() { Ok(()) } else { Err(Failure::new(&self.session, errors)) }
    }
}

/// What a host must know of a dataset to choose the seed and the epoch of a pass.
pub struct Habits {
    /// Whether its stages draw on the script's seed.
    pub is_random: bool,
    pub is_batched: bool,
    pub varies_with_epoch: bool,
    /// Whether it is a shard of an order that does, so that other processes count on being in the same epoch.
    pub shards_an_epoch: bool,
    /// Whether the seed decides which elements it has.
    pub is_cut_by_seed: bool,
}
