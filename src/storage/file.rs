//! An open file, on a disk or in a store, whose reads fail once it has changed.

use std::fs::{File, Metadata};
use std::io::{self, Read, Seek, SeekFrom};
use std::sync::Arc;
use std::sync::atomic::Ordering;

use super::paths::FilePath;
use super::remote::RemoteFile;
use super::stamp::{Version, changed};
use crate::error::{Error, Result};

/// Its clones share a position.
#[derive(Clone)]
pub enum SteadyFile {
    /// A device has no version.
    Local(Arc<File>, Option<Version>),
    Remote(Arc<RemoteFile>),
}

/// Safe beside other such reads of the same file, unlike a seek and a read.
fn read_at(file: &File, buffer: &mut [u8], offset: u64) -> io::Result<usize> {
    #[cfg(unix)]
    return std::os::unix::fs::FileExt::read_at(file, buffer, offset);
    #[cfg(windows)]
    return std::os::windows::fs::FileExt::seek_read(file, buffer, offset);
}

pub fn read_exact_at(file: &File, buffer: &mut [u8], offset: u64) -> io::Result<()> {
    let mut count = 0;
    while count < buffer.len() {
        match read_at(file, &mut buffer[count..], offset + count as u64)? {
            0 => return Err(io::ErrorKind::UnexpectedEof.into()),
            more => count += more,
        }
    }
    Ok(())
}

impl SteadyFile {
    pub fn new(file: File) -> SteadyFile {
        let version = file.metadata().ok().filter(Metadata::is_file).map(|found| Version::from(&found));
        SteadyFile::Local(Arc::new(file), version)
    }

    pub fn open(path: &FilePath) -> Result<SteadyFile> {
        match RemoteFile::open(path) {
            Some(remote) => Ok(SteadyFile::Remote(Arc::new(remote))),
            None => File::open(&path.actual).map(SteadyFile::new).map_err(|cause| path.unreadable(cause)),
        }
    }

    /// None for a device.
    pub fn size(&self) -> Option<u64> {
        match self {
            SteadyFile::Local(_, version) => version.map(|version| version.bytes),
            SteadyFile::Remote(remote) => Some(remote.size()),
        }
    }

    pub fn remote(&self) -> Option<&RemoteFile> {
        if let SteadyFile::Remote(remote) = self { Some(remote) } else { None }
    }

    fn has_changed(&self) -> bool {
        let SteadyFile::Local(file, Some(version)) = self else { return false };
        file.metadata().is_ok_and(|found| Version::from(&found) != *version)
    }

    /// What has really gone wrong when a read of `path` has failed, if its content isn't to blame.
    pub fn failure(&self, path: &FilePath) -> Option<Error> {
        self.remote().map_or_else(|| self.has_changed().then(|| changed(path)), RemoteFile::failure)
    }

    pub fn unreadable(&self, path: &FilePath, cause: io::Error) -> Error {
        self.failure(path).unwrap_or_else(|| path.unreadable(cause))
    }

    pub fn read_at(&self, buffer: &mut [u8], offset: u64) -> io::Result<usize> {
        match self {
            SteadyFile::Local(file, _) => self.unless_changed(read_at(file, buffer, offset)?),
            SteadyFile::Remote(remote) => remote.read_at(buffer, offset),
        }
    }

    fn unless_changed(&self, count: usize) -> io::Result<usize> {
        if self.has_changed() { Err(io::Error::other("it has changed")) } else { Ok(count) }
    }
}

impl Read for SteadyFile {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let (file, version) = match self {
            SteadyFile::Local(file, version) => (file, version),
            SteadyFile::Remote(remote) => return remote.read(buffer),
        };
        let mut count = file.read(buffer)?;
        // Workers that divide a file must cut it alike, whatever pieces a network gives them.
        while version.is_some()
            && (1..buffer.len()).contains(&count)
            && let more @ 1.. = file.read(&mut buffer[count..])?
        {
            count += more;
        }
        self.unless_changed(count)
    }
}

impl Seek for SteadyFile {
    fn seek(&mut self, target: SeekFrom) -> io::Result<u64> {
        let remote = match self {
            SteadyFile::Local(file, _) => return file.seek(target),
            SteadyFile::Remote(remote) => remote,
        };
        let position = match target {
            SeekFrom::Start(offset) => Some(offset),
            SeekFrom::End(offset) => remote.size().checked_add_signed(offset),
            SeekFrom::Current(offset) => remote.position.load(Ordering::Relaxed).checked_add_signed(offset),
        };
        let position = position.ok_or(io::ErrorKind::InvalidInput)?;
        remote.position.store(position, Ordering::Relaxed);
        Ok(position)
    }
}
