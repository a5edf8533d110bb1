//! `cache(path)`: one file that appears whole or not at all, and is used only while all that made it is unchanged.
//!
//! After a magic line come frames, each its length, its CRC-32C and its bytes. The first holds the version and the
//! key, and the last the stamps of the files that were read on the way; the rest are chunks. The file ends with the
//! offset of the last frame.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::sync::Arc;

use crate::engine::{Context, Feed, Feeder, Pipelined, Reader, Step, Stream};
use crate::error::{Culprit, Error, Result, Warn, ensure, fault};
use crate::formats::columns::{self, Writer};
use crate::plan::{Chunk, Dataset, Provenance};
use crate::storage::atomic::AtomicFile;
use crate::storage::paths::FilePath;
use crate::storage::stamp::Pattern;
use crate::tensor::mix;
use crate::wording::describe;

const MAGIC: &[u8] = b"tfp cache\n";
const VERSION: u64 = 1;
const FRAME_HEADER_BYTES: u64 = 12;

pub fn open(
    input: &Dataset,
    path: &FilePath,
    provenance: &Arc<dyn Provenance>,
    warn: &Warn,
    context: &Context,
) -> Result<Box<dyn Stream>> {
    let made_from = provenance.key()?;
    let key = mix(made_from, if input.is_random { context.seed } else { 0 });
    if let Some(frames) = Frames::open(path, key).map_err(|error| error.blaming(Culprit::Machine))? {
        return Ok(Pipelined::new(frames, context).boxed());
    }
    let mut draft = Draft { file: AtomicFile::create(&path.actual)?, path: path.clone(), written: 0 };
    draft.put(MAGIC)?;
    draft.frame(&heading(key))?;
    let input = input.open(&Context { salt: 0, ..context.at_epoch(0) })?;
    Ok(Fill { input, draft: Some(draft), provenance: provenance.clone(), made_from, warn: warn.clone() }.boxed())
}

fn heading(key: u64) -> Vec<u8> {
    [VERSION, key].into_iter().flat_map(u64::to_le_bytes).collect()
}

struct Draft {
    file: AtomicFile,
    path: FilePath,
    written: u64,
}

impl Draft {
    fn put(&mut self, bytes: &[u8]) -> Result<()> {
        self.written += bytes.len() as u64;
        let failed = |cause| {
            fault!("cannot write the cache {}: {}", self.path, describe(&cause); "free some space, or cache elsewhere")
                .blaming(Culprit::Machine)
        };
        self.file.write_all(bytes).map_err(failed)
    }

    fn frame(&mut self, bytes: &[u8]) -> Result<()> {
        self.put(&[&(bytes.len() as u64).to_le_bytes()[..], &crc32c::crc32c(bytes).to_le_bytes()].concat())?;
        self.put(bytes)
    }

    fn add(&mut self, chunk: &Chunk) -> Result<()> {
        let mut writer = Writer::default();
        chunk.write(&mut writer, "cache")?;
        self.frame(&writer.0)
    }

    fn finish(mut self, files: &[(Pattern, u64)]) -> Result<()> {
        let (mut writer, offset) = (Writer::default(), self.written);
        Pattern::write_stamped(files, &mut writer);
        self.frame(&writer.0)?;
        self.put(&offset.to_le_bytes())?;
        self.file.commit()
    }
}

struct Fill {
    input: Reader,
    /// None once anything has failed, since a later pass must fail there too.
    draft: Option<Draft>,
    provenance: Arc<dyn Provenance>,
    /// Its key when the pass began.
    made_from: u64,
    warn: Warn,
}

impl Fill {
    fn finish(&self, draft: Draft) -> Result<()> {
        if self.provenance.key()? == self.made_from {
            return draft.finish(&self.provenance.files_read());
        }
        (self.warn)(fault!(
            "the cache {} was not kept: a file, or a value that a Python function uses, changed during the pass", draft.path;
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
            (Some(mut draft), Step::Rows(chunk)) => self.draft = Some(draft.add(chunk).map(|()| draft)?),
            (draft, _) => self.draft = draft,
        }
        Ok(step)
    }
}

/// An open cache. It stays whole even if another process replaces the file meanwhile.
struct Frames {
    file: File,
    path: FilePath,
    offset: u64,
    end: u64,
}

impl Frames {
    /// None if there is no cache, or if it is stale or cut short.
    fn open(path: &FilePath, key: u64) -> Result<Option<Frames>> {
        let mut file = match File::open(&path.actual) {
            Err(cause) if cause.kind() == io::ErrorKind::NotFound => return Ok(None),
            file => file.map_err(|cause| path.unreadable(cause))?,
        };
        let mut magic = Vec::new();
        Read::by_ref(&mut file)
            .take(MAGIC.len() as u64)
            .read_to_end(&mut magic)
            .map_err(|cause| path.unreadable(cause))?;
        ensure!(MAGIC.starts_with(&magic), "{path} is not a tfp cache, so it won't be overwritten"; "give `cache` a path of its own");
        let mut frames = Frames { file, path: path.clone(), offset: 0, end: 0 };
        Ok(frames.is_fresh(key).unwrap_or(false).then_some(frames))
    }

    /// Also moves to the first chunk.
    fn is_fresh(&mut self, key: u64) -> Result<bool, Box<dyn std::error::Error>> {
        let mut offset = [0; 8];
        self.end = self.file.seek(SeekFrom::End(-8))?;
        self.file.read_exact(&mut offset)?;
        self.offset = self.file.seek(SeekFrom::Start(u64::from_le_bytes(offset)))?;
        let (chunks_end, stamps) = (self.offset, verified(self.frame()?)?);
        (self.offset, self.end) = (self.file.seek(SeekFrom::Start(MAGIC.len() as u64))?, chunks_end);
        let stamps = Pattern::read_stamped(&mut columns::Reader(&stamps))?;
        Ok(verified(self.frame()?)? == heading(key) && Pattern::first_changed(&stamps).is_none())
    }

    /// Its bytes and their checksum.
    fn frame(&mut self) -> Result<(Vec<u8>, u32)> {
        let (mut length, mut checksum, offset) = ([0; 8], [0; 4], std::mem::replace(&mut self.offset, self.end));
        let unreadable = |cause| fault!("{}", describe(&cause));
        self.file.read_exact(&mut length).and_then(|()| self.file.read_exact(&mut checksum)).map_err(unreadable)?;
        let length = u64::from_le_bytes(length);
        ensure!(
            length <= self.end.saturating_sub(offset.saturating_add(FRAME_HEADER_BYTES)),
            "a length in it is wrong"
        );
        let mut bytes = vec![0; length as usize];
        self.file.read_exact(&mut bytes).map_err(unreadable)?;
        self.offset = offset + FRAME_HEADER_BYTES + length;
        Ok((bytes, u32::from_le_bytes(checksum)))
    }
}

fn verified((bytes, checksum): (Vec<u8>, u32)) -> Result<Vec<u8>> {
    ensure!(crc32c::crc32c(&bytes) == checksum, "a checksum in it is wrong");
    Ok(bytes)
}

impl Feeder for Frames {
    fn feed(&mut self, rows: usize, _: u64) -> Result<Feed> {
        if self.offset >= self.end {
            return Ok(Feed::End);
        }
        let (path, offset, frame) = (self.path.clone(), self.offset, self.frame());
        let damaged = move |error: Error| {
            error
                .within(format!("the cache {path} is damaged at offset {offset}"))
                .with_help("delete it, and it will be made again")
                .blaming(Culprit::Machine)
        };
        Ok(Feed::job(rows, move || {
            vec![frame.and_then(verified).and_then(|bytes| Chunk::read(&mut columns::Reader(&bytes))).map_err(damaged)]
        }))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_cache_of_version_1_reads_under_its_own_key() {
        let actual = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/stored/v1/elements.cache");
        let bytes = std::fs::read(actual).unwrap();
        let key = bytes[MAGIC.len() + FRAME_HEADER_BYTES as usize + size_of_val(&VERSION)..].first_chunk().unwrap();
        let path = FilePath { shown: "elements.cache".into(), actual: actual.into() };
        let mut frames = Frames::open(&path, u64::from_le_bytes(*key)).unwrap().unwrap();
        let mut texts = Vec::new();
        while let Feed::Job { work, .. } = frames.feed(1, 1).unwrap() {
            let columns = work()().remove(0).unwrap().columns("cache").unwrap();
            texts.extend(columns.field("text").unwrap().leaves()[0].iter().map(|text| text.flat_values().bytes()[0]));
        }
        assert_eq!(texts, b"01");
    }
}
