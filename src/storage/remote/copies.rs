//! Whole copies of the objects whose servers can't give parts of them.
//!
//! They all lie in one nameless file, so any number of them takes one descriptor, and none outlives the process.

use std::collections::HashMap;
use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::ops::Range;
use std::path::PathBuf;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use bytes::Bytes;
use tokio::sync::OnceCell;
use xxhash_rust::xxh3::Xxh3;

use super::failure::Failure;
use super::lock;
use super::reply::Reply;
use crate::error::Result;
use crate::storage::cache_folder::{CacheFolder, scratch_in};

/// A copy is a list of slots of this size. The rest of its last one is a hole, which takes no room.
const SLOT_BYTES: u64 = 1 << 20;
/// Once the file has this many slots, the copies that are idle make room for new ones.
const MOST_SLOTS: u64 = 4096;
const IDLE: Duration = Duration::from_secs(60);

pub struct Copies {
    spool: Arc<Mutex<Spool>>,
    held: Mutex<Held>,
}

struct Held {
    /// By the serial number of the object, each with the time of its last use.
    by_object: HashMap<u64, (Arc<Entry>, Instant)>,
    last_sweep: Instant,
}

#[derive(Default)]
pub struct Entry {
    /// Empty if there has been none, or if that has made room for others.
    pub copy: OnceCell<WholeCopy>,
    /// Held by the request that finds out whether a copy is needed, so that the others don't each begin one.
    pub trial: tokio::sync::Mutex<()>,
}

struct Spool {
    folder: Option<CacheFolder>,
    file: Option<File>,
    slots: u64,
    free: Vec<u64>,
}

pub struct WholeCopy {
    spool: Arc<Mutex<Spool>>,
    slots: Vec<u64>,
    pub size: u64,
    pub digest: u128,
}

impl Spool {
    /// The file, with its position at the byte `offset` of the copy that has `slots`.
    fn at(&mut self, slots: &[u64], offset: u64) -> io::Result<&File> {
        let file = self.file.take().map_or_else(|| scratch_in(self.folder.as_ref()), Ok)?;
        let file = self.file.insert(file);
        file.seek(SeekFrom::Start(slots[(offset / SLOT_BYTES) as usize] * SLOT_BYTES + offset % SLOT_BYTES))?;
        Ok(file)
    }

    fn new_slot(&mut self) -> u64 {
        self.free.pop().unwrap_or_else(|| {
            self.slots += 1;
            self.slots - 1
        })
    }
}

impl Copies {
    pub fn new(cache_folder: Option<PathBuf>) -> Result<Copies> {
        let spool =
            Spool { folder: CacheFolder::under(cache_folder, "spills")?, file: None, slots: 0, free: Vec::new() };
        let held = Held { by_object: HashMap::new(), last_sweep: Instant::now() };
        Ok(Copies { spool: Arc::new(spool.into()), held: held.into() })
    }

    pub fn of(&self, serial: u64) -> Arc<Entry> {
        let held = &mut *lock(&self.held);
        if held.last_sweep.elapsed() > IDLE / 4 && lock(&self.spool).slots >= MOST_SLOTS {
            held.by_object.retain(|_, (entry, used)| used.elapsed() < IDLE || Arc::strong_count(entry) > 1);
            held.last_sweep = Instant::now();
        }
        let (entry, used) = held.by_object.entry(serial).or_insert_with(|| (Arc::default(), Instant::now()));
        *used = Instant::now();
        entry.clone()
    }

    /// Takes in the body of `reply`.
    pub async fn make(&self, mut reply: Reply) -> Result<WholeCopy, Failure> {
        let mut copy = WholeCopy { spool: self.spool.clone(), slots: Vec::new(), size: 0, digest: 0 };
        let mut hasher = Box::new(Xxh3::new());
        while let Some(piece) = reply.next_piece().await? {
            hasher.update(&piece);
            copy.append(&piece)?;
        }
        copy.digest = hasher.digest128();
        Ok(copy)
    }
}

impl WholeCopy {
    fn append(&mut self, mut bytes: &[u8]) -> io::Result<()> {
        let mut spool = lock(&self.spool);
        while !bytes.is_empty() {
            let room = SLOT_BYTES - self.size % SLOT_BYTES;
            if room == SLOT_BYTES {
                self.slots.push(spool.new_slot());
            }
            let (now, later) = bytes.split_at(bytes.len().min(room as usize));
            spool.at(&self.slots, self.size)?.write_all(now)?;
            self.size += now.len() as u64;
            bytes = later;
        }
        Ok(())
    }

    /// `range` must lie within it.
    pub fn read(&self, range: Range<u64>) -> io::Result<Bytes> {
        let mut bytes = vec![0; (range.end - range.start) as usize];
        let mut offset = range.start;
        while offset < range.end {
            let length = (SLOT_BYTES - offset % SLOT_BYTES).min(range.end - offset);
            let piece = &mut bytes[(offset - range.start) as usize..][..length as usize];
            lock(&self.spool).at(&self.slots, offset)?.read_exact(piece)?;
            offset += length;
        }
        Ok(bytes.into())
    }
}

impl Drop for WholeCopy {
    fn drop(&mut self) {
        lock(&self.spool).free.append(&mut self.slots);
    }
}
