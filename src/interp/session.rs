//! What all the evaluators of one run share: sources, settings, the seed and the builtins.

use std::collections::HashSet;
use std::hash::{BuildHasher, RandomState};
use std::io;
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError, RwLock};

use super::bases::Bases;
use super::diagnostic::{Severity, Source, render};
use super::inputs::Inputs;
use super::rates::SampleRates;
use super::sources::Sampled;
use super::states::Fingerprinted;
use super::{Findings, Table, Value};
use crate::engine::{Context, Loss, Profile, Tally, Watcher};
use crate::error::{Error, Result, Site};
use crate::formats::image::labels::Canvases;
use crate::storage::mapped::Watch;
use crate::storage::run_state::{self, RunState};

/// Where `print` writes. It is given whole lines.
pub type Printer = Box<dyn Fn(&str) -> io::Result<()> + Send + Sync>;

/// Where warnings go. The session can render them.
pub type WarningSink = Box<dyn Fn(&Session, &Error) + Send + Sync>;

/// Counts an element that has lost an amount of something.
pub type CountLoss = Box<dyn Fn(Loss, usize) + Send + Sync>;

/// What a `param` is set to from outside.
#[derive(Clone)]
pub enum Param {
    /// As typed after `--set`: a literal if it reads as one, unless the default is a string.
    Typed(String),
    Given(Value),
}

pub struct Options {
    /// Overrides the script's `set_seed`.
    pub seed: Option<u64>,
    pub threads: usize,
    pub chunk_rows: usize,
    pub uses_rules: bool,
    /// Replaces the default limits on size.
    pub max_bytes: Option<u64>,
    /// For an editor, which must not contact a store.
    pub is_offline: bool,
    /// Replaces the user's.
    pub cache_folder: Option<PathBuf>,
    pub params: Vec<(String, Param)>,
    /// Whether a name in `params` that the script uses needs no `param` line.
    pub implies_params: bool,
    /// What the relative paths in `params` start from.
    pub working_folder: PathBuf,
    pub printer: Printer,
    pub warnings: WarningSink,
    pub watcher: Option<Watcher>,
    pub profile: Option<Arc<Profile>>,
}

impl Default for Options {
    fn default() -> Options {
        Options {
            seed: None,
            threads: std::thread::available_parallelism().map_or(1, usize::from),
            chunk_rows: Context::CHUNK_ROWS,
            uses_rules: true,
            max_bytes: None,
            is_offline: false,
            cache_folder: None,
            params: vec![],
            implies_params: false,
            working_folder: PathBuf::new(),
            watcher: None,
            profile: None,
            printer: Box::new(|text| io::Write::write_all(&mut io::stdout(), text.as_bytes())),
            warnings: Box::new(|session, warning| {
                _ = io::Write::write_all(
                    &mut io::stderr(),
                    session.render(warning, Severity::Warning, false).as_bytes(),
                );
            }),
        }
    }
}

pub struct Session {
    pub options: Options,
    pub builtins: &'static Table,
    /// The files that its tensors lie in. Check it after reading them, and before anything made from them goes out.
    pub mapped: Watch,
    pub sample_rates: SampleRates,
    /// The images that have boxes, for their decoding to fit.
    pub canvases: Arc<Canvases>,
    /// The stages whose host's code has given two results for one element and seed.
    pub unrepeatable: OnceLock<Vec<Site>>,
    state: Arc<RunState>,
    sources: RwLock<Vec<Arc<Source>>>,
    seed: AtomicU64,
    /// The headlines of the warnings given so far.
    warned: Mutex<HashSet<String>>,
    /// What the calls in the script have left out since the last report.
    losses: Mutex<Vec<(Site, Tally)>>,
    inputs: Mutex<Inputs>,
    pub(super) fingerprinted: Mutex<Fingerprinted>,
    pub(super) digest_for_ranks: OnceLock<Option<u64>>,
    /// None unless a check is collecting them.
    pub(super) findings: Mutex<Option<Findings>>,
    is_silent: AtomicBool,
    /// Whether the top level has drawn on the seed, so that its values would differ under another.
    pub(super) has_drawn: AtomicBool,
    /// Whether a script that has been loaded names a builtin that writes files.
    pub(super) may_write_files: AtomicBool,
    pub(super) bases: Bases,
    pub(super) sampled: Sampled,
}

impl Session {
    pub fn new(options: Options, builtins: &'static Table) -> Arc<Session> {
        let seed = options.seed.unwrap_or_else(|| RandomState::new().hash_one(()));
        Arc::new(Session {
            state: Arc::new(RunState {
                max_bytes: options.max_bytes,
                is_offline: options.is_offline,
                cache_folder: options.cache_folder.clone(),
                threads: options.threads,
                ..RunState::default()
            }),
            options,
            builtins,
            mapped: Watch::default(),
            sample_rates: SampleRates::default(),
            canvases: Arc::default(),
            unrepeatable: OnceLock::new(),
            sources: RwLock::default(),
            seed: seed.into(),
            warned: Mutex::default(),
            losses: Mutex::default(),
            inputs: Mutex::default(),
            fingerprinted: Mutex::default(),
            digest_for_ranks: OnceLock::new(),
            findings: Mutex::default(),
            is_silent: false.into(),
            has_drawn: false.into(),
            may_write_files: false.into(),
            bases: Bases::default(),
            sampled: Sampled::default(),
        })
    }

    /// Makes this thread work for its run. Call it before any work that may have followed another session's.
    pub fn enter(&self) {
        run_state::enter(&self.state);
    }

    /// Does `work` for its run, on a thread that goes on with something else afterwards.
    pub fn within<T>(&self, work: impl FnOnce() -> T) -> T {
        let outer = run_state::current();
        self.enter();
        let result = work();
        run_state::enter(&outer);
        result
    }

    /// Gives the number by which sites refer to it.
    pub fn add_source(&self, source: Source) -> u32 {
        let mut sources = self.sources.write().unwrap_or_else(PoisonError::into_inner);
        sources.push(Arc::new(source));
        sources.len() as u32 - 1
    }

    pub fn source(&self, number: u32) -> Arc<Source> {
        self.sources.read().unwrap_or_else(PoisonError::into_inner)[number as usize].clone()
    }

    pub(super) fn sources(&self) -> Vec<Arc<Source>> {
        self.sources.read().unwrap_or_else(PoisonError::into_inner).clone()
    }

    pub(super) fn inputs(&self) -> MutexGuard<'_, Inputs> {
        self.inputs.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Runs `work` with `print` and warnings off, for what is made only to be passed over or looked at.
    pub fn silently<T>(&self, work: impl FnOnce() -> T) -> T {
        let was_silent = self.is_silent.swap(true, Ordering::Relaxed);
        let result = work();
        self.is_silent.store(was_silent, Ordering::Relaxed);
        result
    }

    pub fn render(&self, error: &Error, severity: Severity, color: bool) -> String {
        render(error, severity, &self.sources.read().unwrap_or_else(PoisonError::into_inner), color)
    }

    pub fn seed(&self) -> u64 {
        self.seed.load(Ordering::Relaxed)
    }

    pub fn may_write_files(&self) -> bool {
        self.may_write_files.load(Ordering::Relaxed)
    }

    pub fn has_drawn(&self) -> bool {
        self.has_drawn.load(Ordering::Relaxed)
    }

    /// What `set_seed` does: nothing, if the seed was given from outside.
    pub fn suggest_seed(&self, seed: u64) {
        self.seed.store(self.options.seed.unwrap_or(seed), Ordering::Relaxed);
    }

    /// For one pass over a dataset, on all the threads.
    pub fn context(&self, epoch: u64) -> Context {
        self.context_for(self.seed(), epoch, None)
    }

    pub fn context_for(&self, seed: u64, epoch: u64, threads: Option<usize>) -> Context {
        let mut context = Context::new(seed, epoch, threads.unwrap_or(self.options.threads));
        (context.chunk_rows, context.watcher) = (self.options.chunk_rows, self.options.watcher.clone());
        context.uses_rules = self.options.uses_rules;
        context.profile = self.options.profile.clone();
        context
    }

    /// Tells the user, unless an earlier warning had the same headline.
    pub fn warn(&self, warning: Error) {
        if !self.is_silent.load(Ordering::Relaxed)
            && self.warned.lock().unwrap_or_else(PoisonError::into_inner).insert(warning.message.clone())
        {
            (self.options.warnings)(self, &warning);
        }
    }

    /// Counts an element of which the call at `site` has lost an `amount`.
    pub(super) fn count_loss(self: &Arc<Session>, site: Site, loss: Loss, amount: usize) {
        if self.is_silent.load(Ordering::Relaxed) {
            return;
        }
        let mut losses = self.losses.lock().unwrap_or_else(PoisonError::into_inner);
        let position = losses.iter().position(|(own, tally)| *own == site && tally.loss == loss).unwrap_or_else(|| {
            let session = Arc::downgrade(self);
            let warn =
                move |warning: Error| session.upgrade().iter().for_each(|own| own.warn(warning.clone().at(site)));
            losses.push((site, Tally::new(loss, Arc::new(warn))));
            losses.len() - 1
        });
        losses[position].1.add(amount);
    }

    /// Call it when a script or a pass ends.
    pub fn report_losses(&self) {
        let losses = std::mem::take(&mut *self.losses.lock().unwrap_or_else(PoisonError::into_inner));
        drop(losses);
    }

    pub fn print(&self, text: &str) -> Result<()> {
        if self.is_silent.load(Ordering::Relaxed) {
            return Ok(());
        }
        self.mapped.check()?;
        (self.options.printer)(text).map_err(Error::of_output)
    }
}
