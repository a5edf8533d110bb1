//! A set of shards changes as one: a reader gets all the old ones, all the new ones, or a refusal.
//!
//! A writer puts the new shards beside the old under hidden names, leaves a marker, renames them, removes the shards of
//! any other count, and takes the marker away. It locks the folder meanwhile, so a reader can wait for it. A marker in
//! a folder that nobody has locked means that the writer was killed.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::{self, File, TryLockError};
use std::path::{Path, PathBuf};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use super::atomic::{AtomicFile, unwritable};
use super::numbering::two_writings;
use super::paths::{FilePath, Listing};
use super::remote::upload::{Staged, Upload};
use super::run_state::{self, RunState};
use super::stamp::Version;
use crate::error::{Culprit, Result, fault};
use crate::interrupt;
use crate::wording::quoted;

const STAGED: &str = ".new";
const MARKER: &str = ".incomplete";
/// How long to wait for a folder's lock, which another program may hold for reasons of its own.
const PATIENCE: Duration = Duration::from_secs(10);

/// For `out/train-00001-of-00004.csv`: `out/train.csv` and `00004`.
fn set_of(shard: &Path) -> Option<(PathBuf, &str)> {
    const DIGITS: usize = 5;
    let (before, after) = shard.file_name()?.to_str()?.rsplit_once("-of-")?;
    let (stem, index) = before.rsplit_once('-')?;
    let (count, extensions) = after.split_at_checked(DIGITS)?;
    let is_number = |text: &str| text.len() == DIGITS && text.bytes().all(|byte| byte.is_ascii_digit());
    let is_shard = is_number(index) && is_number(count) && (extensions.is_empty() || extensions.starts_with('.'));
    is_shard.then(|| (shard.with_file_name(format!("{stem}{extensions}")), count))
}

/// `.NAME` and a suffix, beside `path`.
fn hidden(path: &Path, suffix: &str) -> PathBuf {
    path.with_file_name(format!(".{}{suffix}", path.file_name().unwrap_or_default().display()))
}

fn folder_of(path: &Path) -> &Path {
    path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

/// A lock on a folder, where the file system has such.
struct Lock(File);

impl Lock {
    fn take(folder: &Path, attempt: fn(&File) -> Result<(), TryLockError>) -> Result<Option<Lock>> {
        let Ok(file) = File::open(folder) else { return Ok(None) };
        let start = Instant::now();
        loop {
            match attempt(&file) {
                Ok(()) => return Ok(Some(Lock(file))),
                Err(TryLockError::WouldBlock) if start.elapsed() < PATIENCE => interrupt::check()?,
                Err(_) => return Ok(None),
            }
            std::thread::sleep(Duration::from_millis(2));
        }
    }
}

/// Closing wouldn't do, since a forked child may share the descriptor.
impl Drop for Lock {
    fn drop(&mut self) {
        _ = self.0.unlock();
    }
}

/// Replaces the set that `whole` names with `shards`.
pub fn publish(whole: &Path, shards: Vec<AtomicFile>) -> Result<()> {
    let failed = |cause| unwritable(whole, cause);
    let (folder, marker) = (folder_of(whole), hidden(whole, MARKER));
    let count = format!("{:05}", shards.len());
    if let Some(marker) = Upload::to(&marker)? {
        return publish_in_store(whole, shards, &marker, &count);
    }
    fs::create_dir_all(folder).map_err(failed)?;
    let _lock = Lock::take(folder, File::try_lock)?;
    let mut staged = Vec::new();
    let stage = |shard: AtomicFile| shard.commit_aside(|path| hidden(path, STAGED)).map(|paths| staged.extend(paths));
    if let Err(error) = shards.into_iter().try_for_each(stage).and_then(|()| fs::write(&marker, "").map_err(failed)) {
        staged.iter().for_each(|(aside, _)| _ = fs::remove_file(aside));
        return Err(error);
    }
    staged.iter().try_for_each(|(aside, target)| fs::rename(aside, target)).map_err(failed)?;
    for entry in fs::read_dir(folder).map_err(failed)? {
        let name = entry.map_err(failed)?.file_name();
        let Some(name) = name.to_str() else { continue };
        let unhidden = name.strip_prefix('.').and_then(|name| name.strip_suffix(STAGED)).unwrap_or(name);
        if set_of(&whole.with_file_name(unhidden)).is_some_and(|(set, own)| set == whole && own != count) {
            fs::remove_file(whole.with_file_name(name)).map_err(failed)?;
        }
    }
    fs::remove_file(marker).map_err(failed)
}

/// A store has no locks, so a reader that meets the marker can't tell whether to wait.
fn publish_in_store(whole: &Path, shards: Vec<AtomicFile>, marker: &Upload, count: &str) -> Result<()> {
    let staged: Vec<_> = shards.into_iter().map(AtomicFile::stage).collect::<Result<_>>()?;
    marker.put(Vec::new())?;
    staged.into_iter().flatten().try_for_each(Staged::complete)?;
    for path in marker.neighbours()?.into_iter().map(|name| whole.with_file_name(name)) {
        if set_of(&path).is_some_and(|(set, own)| set == whole && own != count) {
            Upload::to(&path)?.iter().try_for_each(Upload::delete)?;
        }
    }
    marker.delete()
}

/// Refuses `files` in a store if the marker of one of their sets is among their `neighbours`.
pub(super) fn refuse_unfinished(files: &[FilePath], neighbours: &[FilePath]) -> Result<()> {
    let markers: BTreeSet<_> = sets(files).keys().map(|whole| hidden(whole, MARKER)).collect();
    let Some(marker) = neighbours.iter().find(|file| markers.contains(&file.actual)) else { return Ok(()) };
    Err(fault!(
        "a write is replacing these shards, or was stopped while it did, so some are old and some new";
        "wait for it to remove {marker}, or write them again"
    ))
}

/// The sets that `files` belong to, each with one of its shards.
fn sets(files: &[FilePath]) -> BTreeMap<PathBuf, &FilePath> {
    files.iter().rev().filter_map(|file| Some((set_of(&file.actual)?.0, file))).collect()
}

/// Runs `look` while no writer is putting the shards among `files` in place.
fn at_rest<T>(files: &[FilePath], look: impl FnOnce() -> Result<T>) -> Result<T> {
    let sets = sets(files);
    let folders: BTreeSet<_> = sets.keys().map(|whole| folder_of(whole)).collect();
    let _locks = folders.iter().map(|folder| Lock::take(folder, File::try_lock_shared)).collect::<Result<Vec<_>>>()?;
    let Some(marker) = sets.keys().map(|whole| hidden(whole, MARKER)).find(|marker| marker.exists()) else {
        return look();
    };
    Err(fault!(
        "a write was stopped while it replaced these shards, so some are old and some new";
        "write them again; or rename each `.NAME{STAGED}` there to `NAME`, and delete {}",
        quoted(marker.as_os_str().as_encoded_bytes())
    )
    .blaming(Culprit::Machine))
}

/// What `find` finds, unless that holds a file beside the shards of the same name.
pub fn list(find: impl Fn() -> Result<Listing>) -> Result<Listing> {
    let shards_in = |files: &Listing| files.named_with(&["-of-"]);
    let is_local_shard = |file: &FilePath| file.object.is_none() && set_of(&file.actual).is_some();
    let mut files = find()?;
    let mut shards = shards_in(&files);
    if shards.iter().any(is_local_shard) {
        files = at_rest(&shards, find)?;
        shards = shards_in(&files);
    }
    let sets = sets(&shards);
    if sets.is_empty() {
        return Ok(files);
    }
    let clash = files.files().find_map(|file| sets.get(&file.actual).map(|shard| two_writings(&file, shard)));
    clash.map_or(Ok(files), Err)
}

/// A file that would be left as a stale writing of `whole`, if that were written in so many `shards`: the file itself
/// beside new shards, or a shard beside the new file.
pub fn other_writing(whole: &Path, shards: usize) -> Result<Option<PathBuf>> {
    let folder = folder_of(whole);
    let has_no_shards = |run: &RunState| lock(&run.folders_without_shards).contains(folder);
    if shards == 1 && run_state::with(has_no_shards) {
        return Ok(None);
    }
    // A writer that may not list has nothing to go by.
    let names: Vec<String> = match Upload::to(whole)? {
        Some(upload) => upload.neighbours_at_a_glance().unwrap_or_default(),
        None => fs::read_dir(folder)
            .into_iter()
            .flatten()
            .filter_map(|entry| entry.ok()?.file_name().into_string().ok())
            .collect(),
    };
    let paths: Vec<_> = names.iter().map(|name| whole.with_file_name(name)).collect();
    run_state::with(|run| match shards == 1 && paths.iter().all(|path| set_of(path).is_none()) {
        true => lock(&run.folders_without_shards).insert(folder.into()),
        false => lock(&run.folders_without_shards).remove(folder),
    });
    let is_stale = |path: &PathBuf| match shards {
        1 => set_of(path).is_some_and(|(set, _)| set == whole),
        _ => path == whole,
    };
    Ok(paths.into_iter().filter(is_stale).min())
}

fn lock(folders: &Mutex<BTreeSet<PathBuf>>) -> MutexGuard<'_, BTreeSet<PathBuf>> {
    folders.lock().unwrap_or_else(PoisonError::into_inner)
}

/// The versions that `files` have at one moment, so that a pass can hold each to its own.
pub fn versions(files: &[FilePath]) -> Result<Vec<Option<Version>>> {
    at_rest(files, || Ok(files.iter().map(Version::of).collect()))
}
