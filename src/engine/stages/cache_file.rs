//! `cache(path)`: one file that appears whole or not at all, and is used only while all that made it is unchanged.
//!
//! After a magic line come frames. The first holds the version and the key. The last holds the stamps of the files that
//! were read on the way and, from version 2 on, where each of the others begins. The file ends with that frame's offset.

use std::fs::File;
use std::io::{self, Read};
use std::ops::Range;
use std::sync::{Arc, PoisonError, RwLock};

use crate::engine::records::{FrameWriter, Frames, Records, in_order};
use crate::engine::{Context, Reader, Step, Stream, UNBOUNDED};
use crate::error::{Culprit, Result, Warn, ensure, fault};
use crate::formats::columns::{self, Writer};
use crate::plan::{CacheFile, Dataset, Pieces, Provenance};
use crate::storage::atomic::AtomicFile;
use crate::storage::file::read_exact_at;
use crate::storage::lock;
use crate::storage::paths::FilePath;
use crate::storage::stamp::Pattern;
use crate::tensor::mix;

const MAGIC: &[u8] = b"tfp cache\n";
const VERSION: u64 = 2;

type Draft = FrameWriter<AtomicFile>;

pub fn open(input: &Dataset, cache: &CacheFile, context: &Context) -> Result<Box<dyn Stream>> {
    // A rank that waited for another's pass would keep that one waiting in its first all-reduce.
    Ok(match frames(input, cache, context.is_shared, context)? {
        Some(frames) => {
            let all = 0..frames.count();
            in_order(Arc::new(frames), all, context)
        }
        None => Fill::open(input, cache, context)?.boxed(),
    })
}

fn key(input: &Dataset, made_from: u64, context: &Context) -> u64 {
    mix(made_from, if input.is_random { context.seed } else { 0 })
}

/// The cache, if it is fresh. With `makes_it`, one process makes it now if it isn't, while the others wait.
pub(super) fn frames(input: &Dataset, cache: &CacheFile, makes_it: bool, context: &Context) -> Result<Option<Cached>> {
    let mut found = fresh(input, cache, context)?;
    if found.is_none() && makes_it && input.endless.is_none() && !input.has_effects {
        found = made(input, cache, context, |_| true)?;
    }
    let cached = |frames| Cached {
        frames: RwLock::new(Arc::new(frames)),
        input: input.clone(),
        cache: cache.clone(),
        context: context.on_this_thread(),
    };
    Ok(found.map(cached))
}

fn fresh(input: &Dataset, cache: &CacheFile, context: &Context) -> Result<Option<Frames>> {
    read(&cache.path, key(input, cache.provenance.key()?, context)).map_err(|error| error.blaming(Culprit::Machine))
}

/// Makes the cache, unless another process has meanwhile made one that `is_sound`. None if an element is bad.
fn made(
    input: &Dataset,
    cache: &CacheFile,
    context: &Context,
    is_sound: impl Fn(&Frames) -> bool,
) -> Result<Option<Frames>> {
    let path = &cache.path;
    path.actual.parent().into_iter().for_each(|folder| _ = std::fs::create_dir_all(folder));
    let _turn = lock::wait_for(&path.actual.with_file_name(format!(".{}.lock", path.name())))?;
    if let Some(made_meanwhile) = fresh(input, cache, context)?.filter(is_sound) {
        return Ok(Some(made_meanwhile));
    }
    let mut fill = Fill::open(input, cache, context)?;
    loop {
        match fill.next(UNBOUNDED) {
            Ok(Step::End) => return fresh(input, cache, context),
            Ok(_) => {}
            // Stop filling the cache. The pass will reach this bad record itself and report it.
            Err(error) if error.is_bad_element() => return Ok(None),
            Err(error) => return Err(error),
        }
    }
}

/// A cache that is being read. If it turns out to be damaged, it is made again, and the pass goes on from the new one.
pub(super) struct Cached {
    frames: RwLock<Arc<Frames>>,
    input: Dataset,
    cache: CacheFile,
    /// Damage is found inside a job, which must not wait on the pool.
    context: Context,
}

impl Cached {
    fn frames(&self) -> Arc<Frames> {
        self.frames.read().unwrap_or_else(PoisonError::into_inner).clone()
    }

    pub fn byte_size(&self) -> u64 {
        self.frames().byte_size()
    }

    fn fetch_by(&self, fetch: impl Fn(&Frames) -> Pieces) -> Pieces {
        let tried = self.frames();
        let pieces = fetch(&tried);
        if pieces.iter().all(Result::is_ok) {
            return pieces;
        }
        let mut frames = self.frames.write().unwrap_or_else(PoisonError::into_inner);
        if Arc::ptr_eq(&frames, &tried) {
            let is_sound = |new: &Frames| new.count() == tried.count() && fetch(new).iter().all(Result::is_ok);
            match made(&self.input, &self.cache, &self.context, is_sound) {
                Ok(Some(new)) if new.count() == tried.count() => *frames = Arc::new(new),
                Ok(_) => return pieces,
                Err(error) => return vec![Err(error)],
            }
            (self.cache.warn)(
                fault!("the cache {} was damaged, and has been made again", self.cache.path; "check the disk"),
            );
        }
        fetch(&frames)
    }
}

impl Records for Cached {
    fn count(&self) -> u64 {
        self.frames().count()
    }

    fn fetch(&self, numbers: &[u64]) -> Pieces {
        self.fetch_by(|frames| frames.fetch(numbers))
    }

    fn fetch_run(&self, numbers: Range<u64>) -> Pieces {
        self.fetch_by(|frames| frames.fetch_run(numbers.clone()))
    }
}

struct Fill {
    input: Reader,
    /// None once anything has failed, since a later pass must fail there too.
    draft: Option<Draft>,
    path: FilePath,
    provenance: Arc<dyn Provenance>,
    /// Its key when the pass began.
    made_from: u64,
    warn: Warn,
}

impl Fill {
    fn open(input: &Dataset, cache: &CacheFile, context: &Context) -> Result<Fill> {
        let CacheFile { path, provenance, warn } = cache.clone();
        let (made_from, mut draft) =
            (provenance.key()?, Draft::new(AtomicFile::create(&path.actual)?, format!("the cache {path}")));
        draft.put(MAGIC)?;
        draft.frame([VERSION, key(input, made_from, context)].map(u64::to_le_bytes).as_flattened())?;
        let input = input.open(&Context { salt: 0, ..context.at_epoch(0) })?;
        Ok(Fill { input, draft: Some(draft), path, provenance, made_from, warn })
    }

    fn finish(&self, mut draft: Draft) -> Result<()> {
        if self.provenance.key()? == self.made_from {
            let (mut last, offset) = (Writer::default(), draft.written);
            Pattern::write_stamped(&self.provenance.files_read(), &mut last);
            last.list(&draft.take_starts(), |writer, start| start.iter().for_each(|&number| writer.number(number)));
            draft.frame(&last.0)?;
            draft.put(&offset.to_le_bytes())?;
            return draft.file.commit();
        }
        (self.warn)(fault!(
            "the cache {} was not kept: a file, or a value that a Python function uses, changed during the pass", self.path;
            "if the function only keeps notes in that value, pass `cache` a `key=`"
        ));
        Ok(())
    }
}

impl Stream for Fill {
    fn next(&mut self, demand: u64) -> Result<Step> {
        let (draft, step) = (self.draft.take(), self.input.next(demand)?);
        match (draft, &step) {
            (Some(draft), Step::End) => self.finish(draft)?,
            (Some(mut draft), Step::Rows(chunk)) => self.draft = Some(draft.add(chunk, "cache").map(|()| draft)?),
            (draft, _) => self.draft = draft,
        }
        Ok(step)
    }
}

/// None if there is no cache, or if it is stale, cut short or damaged at either end.
fn read(path: &FilePath, key: u64) -> Result<Option<Frames>> {
    let file = match File::open(&path.actual) {
        Err(cause) if cause.kind() == io::ErrorKind::NotFound => return Ok(None),
        file => file.map_err(|cause| path.unreadable(cause))?,
    };
    let mut magic = Vec::new();
    (&file).take(MAGIC.len() as u64).read_to_end(&mut magic).map_err(|cause| path.unreadable(cause))?;
    ensure!(
        MAGIC.starts_with(&magic) || last_frame(&file).is_some(),
        "{path} is not a tfp cache, so it won't be overwritten";
        "give `cache` a path of its own, or delete that file"
    );
    Ok(starts_if_fresh(&file, key).map(|starts| Frames { file, name: format!("the cache {path}"), starts }))
}

/// Its content and its offset. Its checksum shows a file to be a cache, even one whose start is damaged.
fn last_frame(file: &File) -> Option<(Vec<u8>, u64)> {
    let end = file.metadata().ok()?.len().checked_sub(8)?;
    let mut offset = [0; 8];
    read_exact_at(file, &mut offset, end).ok()?;
    let offset = u64::from_le_bytes(offset);
    let (content, _) = Frames::frame_at(file, offset..end).ok()?;
    (!content.is_empty()).then_some((content, offset))
}

fn starts_if_fresh(file: &File, key: u64) -> Option<Vec<[u64; 2]>> {
    let (last, offset) = last_frame(file)?;
    let (heading, first) = Frames::frame_at(file, MAGIC.len() as u64..offset).ok()?;
    let version = (1..=VERSION).find(|&version| heading == [version, key].map(u64::to_le_bytes).as_flattened())?;
    let mut last = columns::Reader(&last);
    if Pattern::first_changed(&Pattern::read_stamped(&mut last).ok()?).is_some() {
        return None;
    }
    if version > 1 {
        return last.list(|reader| Ok([reader.number()?, reader.number()?])).ok().filter(|starts| !starts.is_empty());
    }
    let mut starts = vec![[0, first]];
    while let &[rows, start] = starts.last()?
        && start < offset
    {
        let (chunk, next) = Frames::frame_at(file, start..offset).ok()?;
        starts.push([rows + columns::Reader(&chunk).number().ok()?, next]);
    }
    Some(starts)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn stored_caches_read_under_their_own_keys() {
        for version in ["v1", "v2"] {
            let path = FilePath::local(
                "elements.cache",
                format!("{}/tests/stored/{version}/elements.cache", env!("CARGO_MANIFEST_DIR")),
            );
            let (heading, _) =
                Frames::frame_at(&File::open(&path.actual).unwrap(), MAGIC.len() as u64..u64::MAX).unwrap();
            let frames = read(&path, u64::from_le_bytes(*heading.last_chunk().unwrap())).unwrap().unwrap();
            let columns = frames.fetch(&[1, 0]).remove(0).unwrap().columns("cache").unwrap();
            let texts = columns.field("text").unwrap().leaves()[0].iter().map(|text| text.flat_values().bytes()[0]);
            assert_eq!((frames.count(), texts.collect::<Vec<_>>()), (2, b"10".into()));
        }
    }
}
