//! `--limit` and `--checkpoint`: a pass over the result that can stop, and later go on exactly where it stopped.

use std::path::{Path, PathBuf};
use std::sync::atomic::Ordering;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use signal_hook::consts::{SIGINT, SIGTERM};

use super::arguments::Script;
use crate::engine::{Checkpoint, UNBOUNDED};
use crate::error::{Error, Result, ensure, fault};
use crate::interp::Session;
use crate::interrupt;
use crate::plan::{Chunk, Dataset, Generate, Generated, Node, Stage};
use crate::run::{Changes, Pass, PassSettings, Place};
use crate::storage::atomic::write_whole;
use crate::wording::{describe, printable};

const SAVE_EVERY: Duration = Duration::from_secs(5);

/// The checkpoint file, what was in it, and how to go on from there.
pub struct Resume {
    path: PathBuf,
    saved: Option<Checkpoint>,
    changes: Changes,
    /// A position and not a count, so that a command which is started again skips nothing more.
    skip_to: u64,
}

impl Resume {
    pub fn load(path: &Path, script: &Script) -> Result<Resume> {
        const UNREADABLE: &str = "give `--checkpoint` a file that tfp saved, or a new name to start again";
        let saved = match std::fs::read(path) {
            Err(cause) if cause.kind() == std::io::ErrorKind::NotFound => Ok(None),
            Err(cause) => Err(fault!("{}", describe(&cause))),
            Ok(bytes) => Checkpoint::from_bytes(&bytes).map(Some),
        };
        Ok(Resume {
            path: path.into(),
            saved: saved.map_err(|error| refusal(path, error, UNREADABLE))?,
            changes: Changes::named(&script.changed)?,
            skip_to: script.skip_to.unwrap_or(0),
        })
    }

    /// The seed that the run began with.
    pub fn seed(&self) -> Option<u64> {
        self.saved.as_ref().map(|saved| saved.seed)
    }
}

fn refusal(path: &Path, error: Error, fix: &str) -> Error {
    if !error.is_fault() {
        return error;
    }
    let path = printable(path.as_os_str().as_encoded_bytes());
    error.within(format!("cannot resume from {path}")).with_help(fix)
}

/// The elements that this run is to deliver.
pub struct Delivery<'a> {
    dataset: Dataset,
    /// Shared with the dataset that `-o` writes.
    pass: Arc<Mutex<Pass>>,
    limit: Option<u64>,
    /// Where to save, and the state as of the last element that is surely delivered.
    saving: Option<(&'a Resume, Place)>,
}

fn lock(pass: &Mutex<Pass>) -> MutexGuard<'_, Pass> {
    pass.lock().unwrap_or_else(PoisonError::into_inner)
}

/// The first `limit` elements of `dataset`.
pub fn limited(dataset: Dataset, limit: Option<u64>) -> Dataset {
    limit.map_or_else(|| dataset.clone(), |limit| Stage::over(&dataset, Node::Take(limit)).into())
}

impl<'a> Delivery<'a> {
    pub fn open(
        session: &Arc<Session>,
        dataset: &Dataset,
        limit: Option<u64>,
        resume: Option<&'a Resume>,
    ) -> Result<Delivery<'a>> {
        const CHANGED: &str = "go back to what it was saved from, or delete it to start again";
        let changes = resume.map(|resume| resume.changes).unwrap_or_default();
        let settings = PassSettings { is_resumable: resume.is_some(), changes, ..PassSettings::default() };
        let saved = resume.and_then(|resume| Some((&resume.path, resume.saved.as_ref()?)));
        let pass = Pass::open(session, dataset, &settings, saved.map(|(_, saved)| saved));
        let mut pass =
            pass.map_err(|error| saved.into_iter().fold(error, |error, (path, _)| refusal(path, error, CHANGED)))?;
        if let Some(resume) = resume {
            let position = pass.place_before(0).position();
            pass.skip(resume.skip_to.saturating_sub(position))?;
        }
        let saving = resume.map(|resume| (resume, pass.place_before(0)));
        if let Some((_, start)) = &saving {
            // What can't be saved is refused before any element goes out.
            start.checkpoint()?;
            // The first signal stops the pass so that it is saved; a second one ends the process.
            for signal in [SIGINT, SIGTERM] {
                _ = signal_hook::flag::register_conditional_default(signal, interrupt::flag());
                _ = signal_hook::flag::register(signal, interrupt::flag());
            }
        }
        Ok(Delivery { dataset: dataset.clone(), pass: Arc::new(Mutex::new(pass)), limit, saving })
    }

    /// Hands each chunk to `deliver`, and saves the state now and then, and at the end for whatever reason.
    /// `deliver` counts the elements that have really gone out, even if it then fails.
    pub fn deliver(mut self, mut deliver: impl FnMut(&Chunk, &mut usize) -> Result<()>) -> Result<()> {
        let (pass, mut saved_at) = (self.pass.clone(), Instant::now());
        let mut deliver_all = || {
            while self.limit != Some(0) {
                let Some(chunk) = lock(&pass).next_chunk(self.limit.unwrap_or(UNBOUNDED))? else { break };
                let mut delivered = 0;
                let outcome = deliver(&chunk, &mut delivered);
                self.limit = self.limit.map(|left| left - delivered as u64);
                self.advance(chunk.len() - delivered);
                outcome?;
                if saved_at.elapsed() > SAVE_EVERY {
                    saved_at = self.save().map(|()| Instant::now())?;
                }
            }
            Ok(())
        };
        let outcome: Result<()> = deliver_all();
        self.save().and(outcome)
    }

    /// Hands the elements to `write` as a dataset. They count as delivered only once the file is complete.
    pub fn write(mut self, path: &str, write: impl FnOnce(Dataset) -> Result<()>) -> Result<()> {
        let is_checkpoint = |resume: &Resume| std::path::absolute(&resume.path).ok() == std::path::absolute(path).ok();
        ensure!(!self.saving.as_ref().is_some_and(|(resume, _)| is_checkpoint(resume)), "`-o` and `--checkpoint` name the same file"; "give each its own");
        let is_resumed = self.saving.as_ref().is_some_and(|(resume, _)| resume.saved.is_some());
        ensure!(
            !is_resumed || !Path::new(path).exists(),
            "{} is there already, and a resumed run would replace it with only the remaining elements", printable(path.as_bytes());
            "write each run to a file of its own"
        );
        let pass = self.pass.clone();
        let generate = move |_| Ok(Box::new(Shared(pass.clone())) as Box<dyn Generated>);
        let rest = Stage::new(Node::Generator(Arc::new(Generate::new(generate))), &[], self.dataset.spec().clone());
        let Stage { endless, has_effects, file_bytes, .. } = Stage::clone(&self.dataset);
        write(limited(Stage { endless, has_effects, file_bytes, ..rest }.into(), self.limit))?;
        self.advance(0);
        self.save()
    }

    /// Counts all that has been read as delivered, but for the last `undelivered`.
    fn advance(&mut self, undelivered: usize) {
        if let Some((_, place)) = &mut self.saving {
            *place = lock(&self.pass).place_before(undelivered);
        }
    }

    fn save(&mut self) -> Result<()> {
        let Some((Resume { path, .. }, place)) = &self.saving else { return Ok(()) };
        // The signal that asks for a checkpoint must not cut its writing short.
        let was_raised = interrupt::flag().swap(false, Ordering::Relaxed);
        write_whole(path, &place.checkpoint()?.to_bytes()?)?;
        interrupt::flag().fetch_or(was_raised, Ordering::Relaxed);
        Ok(())
    }
}

struct Shared(Arc<Mutex<Pass>>);

impl Generated for Shared {
    fn next(&mut self, demand: u64) -> Result<Option<Chunk>> {
        lock(&self.0).next_chunk(demand)
    }
}
