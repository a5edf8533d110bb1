//! What all the evaluators of one run share: sources, settings, the seed and the builtins.

use std::collections::HashSet;
use std::hash::{BuildHasher, RandomState};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, RwLock};

use super::diagnostic::{Severity, Source, render};
use super::inputs::Inputs;
use super::{Findings, Table};
use crate::engine::{Context, Watcher};
use crate::error::{Error, Result, Site};

/// Where `print` writes. It is given whole lines.
pub type Printer = Box<dyn Fn(&str) -> io::Result<()> + Send + Sync>;

/// Where warnings go. The session can render them.
pub type WarningSink = Box<dyn Fn(&Session, &Error) + Send + Sync>;

pub struct Options {
    /// Overrides the script's `set_seed`.
    pub seed: Option<u64>,
    pub threads: usize,
    pub chunk_rows: usize,
    /// As typed after `--set`: a literal if it reads as one, unless the default is a string.
    pub params: Vec<(String, String)>,
    pub printer: Printer,
    pub warnings: WarningSink,
    pub watcher: Option<Watcher>,
}

impl Default for Options {
    fn default() -> Options {
        Options {
            seed: None,
            threads: std::thread::available_parallelism().map_or(1, usize::from),
            chunk_rows: Context::CHUNK_ROWS,
            params: vec![],
            watcher: None,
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
    sources: RwLock<Vec<Arc<Source>>>,
    seed: AtomicU64,
    /// The headlines of the warnings given so far.
    warned: Mutex<HashSet<String>>,
    inputs: Mutex<Inputs>,
    /// None unless a check is collecting them.
    pub(super) findings: Mutex<Option<Findings>>,
    is_silent: AtomicBool,
}

impl Session {
    pub fn new(options: Options, builtins: &'static Table) -> Arc<Session> {
        let seed = options.seed.unwrap_or_else(|| RandomState::new().hash_one(()));
        Arc::new(Session {
            options,
            builtins,
            sources: RwLock::default(),
            seed: seed.into(),
            warned: Mutex::default(),
            inputs: Mutex::default(),
            findings: Mutex::default(),
            is_silent: false.into(),
        })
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

    /// Runs `work` with `print` off, for elements that are made only to be passed over.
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

    /// What `set_seed` does: nothing, if the seed was given from outside.
    pub fn suggest_seed(&self, seed: u64) {
        self.seed.store(self.options.seed.unwrap_or(seed), Ordering::Relaxed);
    }

    /// For one pass over a dataset, on all the threads.
    pub fn context(&self, epoch: u64) -> Context {
        let mut context = Context::new(self.seed(), epoch, self.options.threads);
        (context.chunk_rows, context.watcher) = (self.options.chunk_rows, self.options.watcher.clone());
        context
    }

    /// The folder that a relative `path` used at `site` starts from: the script's, unless the path came from outside.
    pub fn base_of(&self, path: &[u8], site: Site) -> PathBuf {
        let begins_with = |given: &[u8]| {
            let rest = path.strip_prefix(given).filter(|_| !given.is_empty());
            rest.is_some_and(|rest| rest.is_empty() || rest.starts_with(b"/") || given.ends_with(b"/"))
        };
        let from_outside =
            self.options.params.iter().any(|(_, text)| begins_with(text.as_bytes()) || quotes(text, path));
        if from_outside { Path::new("").into() } else { self.source(site.source).folder.clone() }
    }

    /// Tells the user, unless an earlier warning had the same headline.
    pub fn warn(&self, warning: Error) {
        if self.warned.lock().unwrap_or_else(PoisonError::into_inner).insert(warning.message.clone()) {
            (self.options.warnings)(self, &warning);
        }
    }

    pub fn print(&self, text: &str) -> Result<()> {
        if self.is_silent.load(Ordering::Relaxed) {
            return Ok(());
        }
        (self.options.printer)(text).map_err(Error::of_output)
    }
}

/// Whether `text` is a list literal that holds `path`.
fn quotes(text: &str, path: &[u8]) -> bool {
    text.starts_with('[') && text.split(['"', '\'']).skip(1).step_by(2).any(|item| item.as_bytes() == path)
}
