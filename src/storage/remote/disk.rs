//! Blocks of objects on the local disk, shared by a machine's processes. Each is a file that ends in its CRC-32C.

use std::fs::{self, File, OpenOptions, TryLockError};
use std::io::{self, Read, Write};
use std::path::PathBuf;
use std::time::SystemTime;

use bytes::Bytes;

use crate::error::Result;
use crate::storage::cache_folder::CacheFolder;

pub struct Disk(CacheFolder);

pub enum Lookup {
    Found(Bytes),
    /// Another process is fetching it.
    Busy,
    Claimed(Claim),
}

/// The locked draft of a block. The system lifts the lock if the process dies.
pub struct Claim {
    draft: File,
    path: PathBuf,
}

impl Disk {
    pub fn under(folder: Option<PathBuf>) -> Result<Option<Disk>> {
        Ok(CacheFolder::under(folder, "blocks-1")?.map(Disk))
    }

    pub fn look_up(&self, name: u128) -> io::Result<Lookup> {
        let path = self.0.path_of(name);
        let found = || {
            let mut file = File::open(&path).ok()?;
            let mut bytes = Vec::new();
            file.read_to_end(&mut bytes).ok()?;
            let (content, checksum) = bytes.split_last_chunk()?;
            let length = (crc32c::crc32c(content) == u32::from_le_bytes(*checksum)).then_some(content.len())?;
            _ = file.set_modified(SystemTime::now());
            Some(Lookup::Found(Bytes::from(bytes).slice(..length)))
        };
        if let Some(found) = found() {
            return Ok(found);
        }
        self.0.create()?;
        let draft = OpenOptions::new().write(true).create(true).truncate(false).open(path.with_extension("part"))?;
        match draft.try_lock() {
            Ok(()) => Ok(found().unwrap_or(Lookup::Claimed(Claim { draft, path }))),
            Err(TryLockError::WouldBlock) => Ok(Lookup::Busy),
            Err(TryLockError::Error(cause)) => Err(cause),
        }
    }

    pub fn keep(&self, Claim { mut draft, path }: Claim, bytes: &[u8]) -> io::Result<()> {
        let part = path.with_extension("part");
        let mut write = || {
            self.0.make_room(bytes.len() as u64)?;
            draft.set_len(0)?;
            draft.write_all(bytes)?;
            draft.write_all(&crc32c::crc32c(bytes).to_le_bytes())?;
            fs::rename(&part, &path)
        };
        write().inspect_err(|_| _ = fs::remove_file(&part))
    }
}
