//! Which records a spec is inferred from: all of a small input, and samples spread over a large one.

use std::io::Cursor;

use memchr::{memchr, memrchr};

use crate::error::{Error, Result};
use crate::storage::file::SteadyFile;
use crate::storage::input::Input;
use crate::storage::paths::FilePath;
use crate::storage::remote::fetch_heads;

/// An input up to this size is read whole.
const SMALL_BYTES: u64 = 32 << 20;
/// What a compressed byte is taken to hold.
const EXPANSION: u64 = 5;
/// However small its files, no more than this is read from the start of an input.
const MOST_HEAD_BYTES: usize = 64 << 20;
const MOST_SEARCHED_BYTES: usize = 512 << 20;

/// A large input gives its first records, those at the start of some more files, and stretches from within those files.
pub const HEAD_RECORDS: usize = 10_000;
const SPREAD_FILES: usize = 16;
const SPREAD_RECORDS: usize = 500;
const STRETCHES: usize = 32;
const STRETCH_BYTES: u64 = 64 << 10;

const BLOCK_RECORDS: usize = 2048;

/// What a format learns from records.
pub trait Sampler {
    /// An open file.
    type File;
    type Block;

    /// Whether it looks beyond the first records. Only a format whose dtypes depend on the values needs to.
    const SPREADS: bool = true;

    /// None for a file with nothing in it.
    fn open(&mut self, path: &FilePath) -> Result<Option<Self::File>>;

    /// About `most` records, or none at the end. After an error it is asked again.
    fn next(file: &mut Self::File, most: usize) -> Result<Option<(Self::Block, Amount)>>;

    fn observe(&mut self, file: &Self::File, block: Self::Block) -> Result<()>;

    /// Observes whole lines from the middle of `file`, unless they turn out not to be whole records.
    fn observe_stretch(&mut self, _file: &Self::File, _lines: Input) -> Result<()> {
        Ok(())
    }

    /// Whether no further record could change what it has learnt.
    fn is_settled(&self) -> bool {
        false
    }
}

#[derive(Clone, Copy)]
pub struct Amount {
    pub records: usize,
    pub bytes: usize,
}

/// Shows `sampler` records of `files`. Damage is passed over, since a pass reports it in its place; this gives the first.
pub fn sample<S: Sampler>(files: &[FilePath], sampler: &mut S) -> Result<Option<Error>> {
    let allowance = allowance(files);
    let stretch_bytes = STRETCH_BYTES.min(allowance as u64 / 12);
    let mut walk = Walk { sampler, damage: None, stretch_bytes };
    let head = match is_small(files) {
        true => Amount { records: if S::SPREADS { usize::MAX } else { HEAD_RECORDS }, bytes: MOST_HEAD_BYTES },
        false => Amount { records: HEAD_RECORDS, bytes: MOST_HEAD_BYTES.min(allowance) },
    };
    let rest = walk.read_each(files, head)?;
    if S::SPREADS {
        let count = rest.len().min(SPREAD_FILES);
        let spread = (0..count).map(|index| &rest[index * (rest.len() - 1) / (count - 1).max(1)]);
        fetch_heads(spread.clone(), 1);
        for file in spread.clone().filter(|file| file.object.is_some()) {
            (1..=STRETCHES / count).for_each(|nth| _ = open_stretch(file, nth, STRETCHES / count, stretch_bytes));
        }
        for file in spread {
            let mut left =
                Amount { records: SPREAD_RECORDS, bytes: (MOST_HEAD_BYTES / SPREAD_FILES / 4).min(allowance / 8) };
            if file.is_regular() {
                walk.read(file, &mut left, STRETCHES / count)?;
            }
        }
    }
    Ok(walk.damage)
}

/// Like [`sample`], for a sampler that looks for something which may be rare: it then reads on, for a second or two.
pub fn search<S: Sampler>(files: &[FilePath], sampler: &mut S) -> Result<Option<Error>> {
    let damage = sample(files, sampler)?;
    if !is_small(files) && files.iter().all(FilePath::is_regular) {
        Walk { sampler, damage: None, stretch_bytes: 0 }
            .read_each(files, Amount { records: usize::MAX, bytes: MOST_SEARCHED_BYTES })?;
    }
    Ok(damage)
}

/// About how many bytes to read from the start of `files` for a spec. Every rank of a job fetches those of a store, so
/// there they are a small share of a large input, and a few megabytes of a huge one.
pub fn allowance(files: &[FilePath]) -> usize {
    const LEAST_BYTES: u64 = 192 << 10;
    const MOST_BYTES: u64 = 3 << 20;
    const SHARE: u64 = 512;
    let in_store: Option<u64> = files.iter().map(|file| Some(file.object.as_ref()?.size)).sum();
    let share = |bytes: u64| (bytes / SHARE).clamp(LEAST_BYTES, MOST_BYTES) as usize;
    in_store.filter(|_| !is_small(files)).map_or(usize::MAX, share)
}

fn is_small(files: &[FilePath]) -> bool {
    let add = |total: u64, file: &FilePath| {
        let bytes = file.size()?;
        Some(total + bytes * if file.is_named_as_compressed() { EXPANSION } else { 1 })
            .filter(|&total| total <= SMALL_BYTES)
    };
    files.iter().try_fold(0, add).is_some()
}

struct Walk<'a, S> {
    sampler: &'a mut S,
    damage: Option<Error>,
    stretch_bytes: u64,
}

impl<S: Sampler> Walk<'_, S> {
    /// Observes records from the start while any are `left`, and gives the files that it did not finish.
    fn read_each<'f>(&mut self, mut files: &'f [FilePath], mut left: Amount) -> Result<&'f [FilePath]> {
        let mut ahead = if left.records == usize::MAX { files.len() } else { 1 };
        while let Some((file, later)) = files.split_first() {
            fetch_heads(files.iter().take(ahead), left.bytes as u64 / 8);
            if !self.read(file, &mut left, 0)? {
                break;
            }
            (files, ahead) = (later, ahead.saturating_mul(4));
        }
        Ok(files)
    }

    /// Observes records while any are `left`, and then some stretches. True if it came to the end of the file.
    fn read(&mut self, path: &FilePath, left: &mut Amount, stretches: usize) -> Result<bool> {
        if self.sampler.is_settled() {
            return Ok(false);
        }
        let opened = self.sampler.open(path);
        let Some(mut file) = self.unless_damaged(opened)?.flatten() else { return Ok(true) };
        while left.records > 0 && left.bytes > 0 && !self.sampler.is_settled() {
            let amount = match self.unless_damaged(S::next(&mut file, left.records.min(BLOCK_RECORDS)))? {
                Some(None) => return Ok(true),
                Some(Some((block, amount))) => self.sampler.observe(&file, block).map(|()| amount)?,
                // A file of nothing but damage must not be read to its end.
                None => Amount { records: 1, bytes: MOST_HEAD_BYTES / HEAD_RECORDS },
            };
            left.records = left.records.saturating_sub(amount.records);
            left.bytes = left.bytes.saturating_sub(amount.bytes);
        }
        let stretch_bytes = self.stretch_bytes;
        for lines in (1..=stretches).filter_map(|nth| stretch(path, nth, stretches, stretch_bytes).transpose()) {
            self.sampler.observe_stretch(&file, lines?)?;
        }
        Ok(false)
    }

    fn unless_damaged<T>(&mut self, outcome: Result<T>) -> Result<Option<T>> {
        match outcome {
            Err(error) if error.is_bad_element() => {
                self.damage.get_or_insert(error);
                Ok(None)
            }
            outcome => outcome.map(Some),
        }
    }
}

/// A file and the offset of the stretch just before `nth` `count`ths of it, which a store is asked for now.
fn open_stretch(path: &FilePath, nth: usize, count: usize, bytes: u64) -> Option<(SteadyFile, u64)> {
    let file = SteadyFile::open(path).ok()?;
    let end = (u128::from(file.size()?) * nth as u128 / count as u128) as u64;
    let start = end.checked_sub(bytes).filter(|&start| start > bytes)?;
    if let Some(remote) = file.remote() {
        remote.cut_at(vec![start, end]);
        remote.fetch_ahead(start..end);
    }
    Some((file, start))
}

/// The whole lines of such a stretch. None where zero bytes show that it is not plain text.
fn stretch(path: &FilePath, nth: usize, count: usize, length: u64) -> Result<Option<Input>> {
    let Some((file, start)) = open_stretch(path, nth, count, length) else { return Ok(None) };
    let mut bytes = vec![0; length as usize];
    file.read_at(&mut bytes, start).map_err(|cause| file.unreadable(path, cause))?;
    let ends = memchr(b'\n', &bytes).zip(memrchr(b'\n', &bytes)).filter(|_| memchr(0, &bytes).is_none());
    Ok(ends.map(|(first, last)| Input::plain(path, Cursor::new(bytes[first + 1..=last].to_vec()))))
}
