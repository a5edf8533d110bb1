//! The records of plain files, found by an index that is kept in the user's cache folder.
//!
//! For each file in turn it holds an [`Entry`] for each record, and then one with the file's size. It ends with the
//! count of each file's records, and a hash of those. All are 64 bits, little-endian.

use std::collections::VecDeque;
use std::fs::File;
use std::io::{self, BufWriter, Seek, Write};
use std::path::PathBuf;
use std::sync::OnceLock;

use super::{Records, ascending, gathered};
use crate::engine::Context;
use crate::engine::files::chunk_of;
use crate::error::{Culprit, Error, Result, fault};
use crate::formats::source::{RecordParser, Rows};
use crate::plan::{Chunk, FileIds, Files, Pieces};
use crate::storage::cache_folder::{CacheFolder, spill_file};
use crate::storage::file::read_exact_at;
use crate::storage::stamp::{Version, stamp_by_time};
use crate::storage::{lock, run_state, shards};
use crate::tensor::mix;

const FOLDER: &str = "indexes-1";
/// Part of every key, so that an index of another layout is never opened, and is cleared away in its turn.
const LAYOUT: u32 = 2;
const ENTRY_BYTES: u64 = 16;

pub struct Indexed {
    files: Files,
    ids: FileIds,
    versions: Vec<Option<Version>>,
    index: File,
    /// Where the index is kept.
    path: PathBuf,
    /// For each file whose entries were found damaged, those that were made again for this pass.
    remade: Vec<OnceLock<Option<File>>>,
    /// For each file and then for their end, the number of its first record.
    firsts: Vec<u64>,
    parsers: Vec<OnceLock<Result<Option<RecordParser>>>>,
}

/// Where a record begins, and the number that errors give it.
struct Entry {
    offset: u64,
    number: u64,
}

impl Entry {
    /// The rest of the second word is a hash, which also covers the entry's place, so that one that was moved is found.
    const NUMBER_MASK: u64 = (1 << 40) - 1;

    fn to_bytes(&self, file: usize, position: u64) -> [[u8; 8]; 2] {
        let number = self.number & Entry::NUMBER_MASK;
        let hash = [position, self.offset, number].into_iter().fold(file as u64 + 1, mix);
        [self.offset, number | hash & !Entry::NUMBER_MASK].map(u64::to_le_bytes)
    }

    /// None if it is damaged.
    fn from_bytes(bytes: [[u8; 8]; 2], file: usize, position: u64) -> Option<Entry> {
        let [offset, number] = bytes.map(u64::from_le_bytes);
        let entry = Entry { offset, number: number & Entry::NUMBER_MASK };
        (entry.to_bytes(file, position) == bytes).then_some(entry)
    }

    /// The entry at `position` among those of `file`, which begin at entry `first` of `index`, and the one after it.
    fn read_pair(index: &File, first: u64, file: usize, position: u64) -> Option<[Entry; 2]> {
        let mut bytes = [[[0; 8]; 2]; 2];
        read_exact_at(index, bytes.as_flattened_mut().as_flattened_mut(), (first + position) * ENTRY_BYTES).ok()?;
        Some([Entry::from_bytes(bytes[0], file, position)?, Entry::from_bytes(bytes[1], file, position + 1)?])
    }
}

/// The entries of one file and their number, unless it can't be indexed.
fn entries_of(files: &Files, file: usize, scratch: File) -> Option<(File, u64)> {
    let (path, mut out, mut count, mut outcome) = (&files.paths[file], BufWriter::new(scratch), 0, Ok(()));
    let mut note = |offset: u64, number: u64| {
        outcome = std::mem::replace(&mut outcome, Ok(()))
            .and_then(|()| out.write_all(Entry { offset, number }.to_bytes(file, count).as_flattened()));
        count += 1;
    };
    // Reading it in order reports any damage in its place.
    files.source.open(path, &files.fields).ok()?.locate(&mut note).ok().filter(|&is_plain| is_plain)?;
    note(path.size()?, 0);
    let mut entries = outcome.ok().and(out.into_inner().ok())?;
    entries.rewind().ok().map(|()| (entries, count - 1))
}

/// Writes the index of `files`, a file a job. None if one of them, or the disk, doesn't allow it.
fn write(files: &Files, folder: &CacheFolder, mut out: &File, context: &Context) -> Option<()> {
    let (mut under_way, mut counts) = (VecDeque::new(), Vec::new());
    let mut append = |(mut entries, count): (File, u64)| {
        counts.extend(count.to_le_bytes());
        io::copy(&mut entries, &mut out).ok()
    };
    for file in 0..files.paths.len() {
        let (files, scratch) = (files.clone(), folder.scratch().ok()?);
        let Some(pool) = &context.pool else {
            append(entries_of(&files, file, scratch)?)?;
            continue;
        };
        under_way.push_back((pool, pool.submit(move || entries_of(&files, file, scratch))));
        if let Some((pool, job)) = (under_way.len() > pool.threads()).then(|| under_way.pop_front()).flatten() {
            append(pool.wait(&job).ok()??)?;
        }
    }
    under_way.into_iter().try_for_each(|(pool, job)| append(pool.wait(&job).ok()??).map(drop))?;
    counts.extend(xxhash_rust::xxh3::xxh3_64(&counts).to_le_bytes());
    out.write_all(&counts).and_then(|()| out.sync_all()).ok()
}

/// None unless the counts in `index` are sound, and it has the size that they call for.
fn firsts_in(index: &File, files: usize) -> Option<Vec<u64>> {
    let mut counts = vec![[0; 8]; files + 1];
    let end = index.metadata().ok()?.len().checked_sub(8 * counts.len() as u64)?;
    read_exact_at(index, counts.as_flattened_mut(), end).ok()?;
    let hash = u64::from_le_bytes(counts.pop()?);
    (hash == xxhash_rust::xxh3::xxh3_64(counts.as_flattened())).then_some(())?;
    let mut firsts = vec![0u64];
    for count in counts {
        firsts.push(firsts.last()?.checked_add(u64::from_le_bytes(count))?);
    }
    (firsts[files].checked_add(files as u64)?.checked_mul(ENTRY_BYTES)? == end).then_some(firsts)
}

impl Indexed {
    /// Builds the index if no process has. None if the files can't have one.
    pub fn open(files: &Files, context: &Context) -> Result<Option<Indexed>> {
        let versions = shards::versions(&files.paths)?;
        let Some(folder) = CacheFolder::under(run_state::with(|run| run.cache_folder()), FOLDER)? else {
            return Ok(None);
        };
        let places: Vec<_> = files.paths.iter().map(|path| std::path::absolute(&path.actual).ok()).collect();
        let key = format!(
            "{LAYOUT} {} {:?} {:?} {places:?}",
            env!("CARGO_PKG_VERSION"),
            files.reading,
            stamp_by_time(&files.paths)
        );
        let path = folder.path_of(xxhash_rust::xxh3::xxh3_128(key.as_bytes()));
        let existing = || File::open(&path).ok().and_then(|index| Some((firsts_in(&index, files.paths.len())?, index)));
        let built = || {
            let draft = tempfile::NamedTempFile::with_prefix_in(".draft", path.parent()?).ok()?;
            write(files, &folder, draft.as_file(), context)?;
            let firsts = firsts_in(draft.as_file(), files.paths.len())?;
            // An index that there is no room to keep still serves this pass.
            let is_kept = shards::versions(&files.paths).ok()? == versions && folder.make_room(0).is_ok();
            Some((firsts, if is_kept { draft.persist(&path).ok()? } else { draft.into_file() }))
        };
        let mut found = existing();
        if found.is_none() && folder.create().is_ok() {
            let _turn = lock::wait_for(&path.with_extension("lock"))?;
            found = existing().or_else(built);
        }
        crate::interrupt::check()?;
        Ok(found.map(|(firsts, index)| {
            _ = index.set_modified(std::time::SystemTime::now());
            Indexed {
                files: files.clone(),
                ids: FileIds::new(&files.paths),
                versions,
                index,
                path,
                remade: files.paths.iter().map(|_| OnceLock::new()).collect(),
                firsts,
                parsers: files.paths.iter().map(|_| OnceLock::new()).collect(),
            }
        }))
    }

    /// The entry of a record of `file`, and the one after it. If the index is damaged there, that file's part is made
    /// again, and the index is removed so that the next pass makes a sound one.
    fn entries(&self, file: usize, record: u64) -> Option<[Entry; 2]> {
        let position = record - self.firsts[file];
        Entry::read_pair(&self.index, self.firsts[file] + file as u64, file, position).or_else(|| {
            let remade = self.remade[file].get_or_init(|| {
                _ = std::fs::remove_file(&self.path);
                entries_of(&self.files, file, spill_file().ok()?).map(|(entries, _)| entries)
            });
            Entry::read_pair(remade.as_ref()?, 0, file, position)
        })
    }

    /// The bytes of some records of one file, end to end, and the number that each has there.
    fn bytes(&self, file: usize, records: &[u64]) -> Result<(Vec<u8>, Vec<u64>)> {
        let path = &self.files.paths[file];
        let mut bytes = Vec::new();
        let mut numbers = Vec::with_capacity(records.len());
        let mut read = || {
            let data = File::open(&path.actual).map_err(|cause| path.unreadable(cause))?;
            for &record in records {
                let [entry, next] = self.entries(file, record).ok_or_else(|| self.mismatch(file))?;
                let filled = bytes.len();
                bytes.resize(filled + next.offset.saturating_sub(entry.offset) as usize, 0);
                read_exact_at(&data, &mut bytes[filled..], entry.offset).map_err(|cause| path.unreadable(cause))?;
                numbers.push(entry.number);
            }
            Ok(())
        };
        let outcome = read();
        self.versions[file].map_or(Ok(()), |version| version.require_of(path))?;
        outcome.map(|()| (bytes, numbers))
    }

    /// Some records of one file, which ascend, as one chunk.
    fn parsed(&self, file: usize, records: &[u64]) -> Result<Chunk> {
        let Files { source, paths, fields, .. } = &self.files;
        let parser = self.parsers[file].get_or_init(|| Ok(source.open(&paths[file], fields)?.parser()));
        let (bytes, numbers) = self.bytes(file, records)?;
        let runs: Vec<Rows> =
            parser.clone()?.map_or(vec![], |parse| parse(bytes, numbers[0])).into_iter().collect::<Result<_>>()?;
        if runs.iter().map(|run| run.numbers.len()).sum::<usize>() != numbers.len() {
            return Err(self.mismatch(file));
        }
        let mut numbers = numbers.into_iter();
        let renumbered = |run: Rows| Rows { numbers: numbers.by_ref().take(run.numbers.len()).collect(), ..run };
        Chunk::concat(&runs.into_iter().map(renumbered).map(|run| chunk_of(run, &self.ids, file)).collect::<Vec<_>>())
    }

    /// For a file that was changed in place, and kept its size and its time.
    fn mismatch(&self, file: usize) -> Error {
        _ = std::fs::remove_file(&self.path);
        fault!("tfp's index of {} doesn't fit it", self.files.paths[file]; "run again: the index will be made anew")
            .blaming(Culprit::Machine)
    }

    fn file_of(&self, record: u64) -> usize {
        self.firsts.partition_point(|&first| first <= record) - 1
    }
}

impl Records for Indexed {
    fn count(&self) -> u64 {
        self.firsts[self.firsts.len() - 1]
    }

    fn fetch(&self, numbers: &[u64]) -> Pieces {
        let (mut chunks, mut places) = (Vec::new(), vec![(0, 0); numbers.len()]);
        for group in ascending(numbers).chunk_by(|&a, &b| self.file_of(numbers[a]) == self.file_of(numbers[b])) {
            let records: Vec<_> = group.iter().map(|&position| numbers[position]).collect();
            group.iter().enumerate().for_each(|(row, &position)| places[position] = (chunks.len(), row));
            match self.parsed(self.file_of(records[0]), &records) {
                Ok(chunk) => chunks.push(chunk),
                // Alone, each record has its own number in an error.
                Err(_) => return numbers.iter().map(|&record| self.parsed(self.file_of(record), &[record])).collect(),
            }
        }
        gathered(&chunks, places.into_iter())
    }
}
