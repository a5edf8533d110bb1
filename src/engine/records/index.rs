//! The records of plain files, found by an index that is kept in the user's cache folder.
//!
//! For each file in turn it holds an offset and a number for each record, and then the file's size and a zero. It ends
//! with the count of each file's records. All are 64 bits, little-endian.

use std::collections::VecDeque;
use std::fs::File;
use std::io::{self, BufWriter, Seek, Write};
use std::sync::OnceLock;

use super::{Records, ascending, gathered};
use crate::engine::Context;
use crate::engine::files::chunk_of;
use crate::error::{Culprit, Error, Result, fault};
use crate::formats::source::{RecordParser, Rows};
use crate::plan::{Chunk, Files, Pieces};
use crate::storage::cache_folder::CacheFolder;
use crate::storage::file::read_exact_at;
use crate::storage::stamp::{Version, stamp_by_time};
use crate::storage::{lock, run_state, shards};

const FOLDER: &str = "indexes-1";
const ENTRY_BYTES: u64 = 16;

pub struct Indexed {
    files: Files,
    versions: Vec<Option<Version>>,
    index: File,
    /// For each file and then for their end, the number of its first record.
    firsts: Vec<u64>,
    parsers: Vec<OnceLock<Result<Option<RecordParser>>>>,
}

/// The entries of one file and their number, unless it can't be indexed.
fn entries_of(files: &Files, file: usize, scratch: File) -> Option<(File, u64)> {
    let (path, mut out, mut count, mut outcome) = (&files.paths[file], BufWriter::new(scratch), 0, Ok(()));
    let mut note = |offset: u64, number: u64| {
        outcome = std::mem::replace(&mut outcome, Ok(()))
            .and_then(|()| out.write_all([offset, number].map(u64::to_le_bytes).as_flattened()));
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
    out.write_all(&counts).and_then(|()| out.sync_all()).ok()
}

/// None unless `index` has the size that its counts call for.
fn firsts_in(index: &File, files: usize) -> Option<Vec<u64>> {
    let mut counts = vec![[0; 8]; files];
    let end = index.metadata().ok()?.len().checked_sub(8 * files as u64)?;
    read_exact_at(index, counts.as_flattened_mut(), end).ok()?;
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
        let key =
            format!("{} {:?} {:?} {places:?}", env!("CARGO_PKG_VERSION"), files.reading, stamp_by_time(&files.paths));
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
                versions,
                index,
                firsts,
                parsers: files.paths.iter().map(|_| OnceLock::new()).collect(),
            }
        }))
    }

    /// The bytes of some records of one file, end to end, and the number that each has there.
    fn bytes(&self, file: usize, records: &[u64]) -> Result<(Vec<u8>, Vec<u64>)> {
        let path = &self.files.paths[file];
        let (mut bytes, mut numbers) = (Vec::new(), Vec::with_capacity(records.len()));
        let mut read = || {
            let (data, size) = (File::open(&path.actual)?, self.versions[file].map_or(0, |version| version.bytes));
            for record in records {
                let mut entry = [[0; 8]; 3];
                read_exact_at(&self.index, entry.as_flattened_mut(), (record + file as u64) * ENTRY_BYTES)?;
                let [start, number, end] = entry.map(u64::from_le_bytes);
                let length = end.checked_sub(start).filter(|_| end <= size).ok_or(io::ErrorKind::InvalidData)?;
                let filled = bytes.len();
                bytes.resize(filled + length as usize, 0);
                read_exact_at(&data, &mut bytes[filled..], start)?;
                numbers.push(number);
            }
            Ok(())
        };
        let outcome = read();
        self.versions[file].map_or(Ok(()), |version| version.require_of(path))?;
        outcome.map(|()| (bytes, numbers)).map_err(|cause| path.unreadable(cause))
    }

    /// Some records of one file, which ascend, as one chunk.
    fn parsed(&self, file: usize, records: &[u64]) -> Result<Chunk> {
        let Files { source, paths, fields, .. } = &self.files;
        let parser = self.parsers[file].get_or_init(|| Ok(source.open(&paths[file], fields)?.parser()));
        let (bytes, numbers) = self.bytes(file, records)?;
        let runs: Vec<Rows> =
            parser.clone()?.map_or(vec![], |parse| parse(bytes, numbers[0])).into_iter().collect::<Result<_>>()?;
        if runs.iter().map(|run| run.numbers.len()).sum::<usize>() != numbers.len() {
            return Err(self.misfit(file));
        }
        let mut numbers = numbers.into_iter();
        let renumbered = |run: Rows| Rows { numbers: numbers.by_ref().take(run.numbers.len()).collect(), ..run };
        Chunk::concat(
            &runs.into_iter().map(renumbered).map(|run| chunk_of(run, &paths[file].shown)).collect::<Vec<_>>(),
        )
    }

    fn misfit(&self, file: usize) -> Error {
        fault!("the index of {} doesn't fit it", self.files.paths[file]; "delete the folder `{FOLDER}` in tfp's cache folder")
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
