//! A file that appears whole or not at all.

use std::fs::{self, File, OpenOptions};
use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};

use tempfile::TempPath;

use super::remote::redacted;
use super::remote::upload::{Staged, Upload};
use crate::error::{Culprit, Error, Result, fault};
use crate::wording::{describe, quoted};

const BUFFER_BYTES: usize = 64 << 10;

/// Until it is committed, nothing at its path changes, and whoever has the old file open or mapped keeps it after.
/// Dropping it leaves no trace.
pub struct AtomicFile {
    file: BufWriter<File>,
    path: PathBuf,
    /// `path` with its symbolic links followed.
    target: PathBuf,
    draft: Draft,
}

enum Draft {
    /// The system frees it however the process ends.
    Nameless,
    Named(TempPath),
    /// The target is a device or a pipe, which must not be replaced.
    InPlace,
    /// A temporary file, which a store gets when it is complete.
    Remote(Upload),
}

impl AtomicFile {
    pub fn create(path: &Path) -> Result<AtomicFile> {
        let Some(upload) = Upload::to(path)? else {
            return AtomicFile::open(path).map_err(|cause| unwritable(path, cause));
        };
        let file =
            BufWriter::with_capacity(BUFFER_BYTES, tempfile::tempfile().map_err(|cause| unwritable(path, cause))?);
        Ok(AtomicFile { file, path: path.into(), target: path.into(), draft: Draft::Remote(upload) })
    }

    /// Sends a store all but the word that makes it appear. None for a local file.
    pub fn stage(mut self) -> Result<Option<Staged>> {
        self.complete()?;
        let Draft::Remote(upload) = self.draft else { return Ok(None) };
        upload.stage(self.file.into_parts().0).map(Some)
    }

    fn open(path: &Path) -> io::Result<AtomicFile> {
        // Opening shows that we may change the file; a rename would ask only the folder.
        let old = match OpenOptions::new().write(true).open(path) {
            Ok(file) => Some((file.metadata()?, file)),
            Err(cause) if cause.kind() == io::ErrorKind::NotFound => None,
            Err(cause) => return Err(cause),
        };
        let target = follow_links(std::path::absolute(path)?);
        let (file, draft) = match old {
            Some((found, file)) if !found.is_file() => (file, Draft::InPlace),
            Some((found, _)) => draft_in(nearest_folder(&target)).and_then(|(file, draft)| {
                inherit(&file, &found)?;
                Ok((file, draft))
            })?,
            None => draft_in(nearest_folder(&target))?,
        };
        Ok(AtomicFile { file: BufWriter::with_capacity(BUFFER_BYTES, file), path: path.into(), target, draft })
    }

    /// Puts all the bytes on the disk, so that a full one shows now. Call it on each of several files before
    /// committing any.
    pub fn complete(&mut self) -> Result<()> {
        let synced = self.file.flush().and_then(|()| match self.draft {
            Draft::InPlace | Draft::Remote(_) => Ok(()),
            _ => self.file.get_ref().sync_all(),
        });
        synced.map_err(|cause| unwritable(&self.path, cause))
    }

    /// Makes any missing folders, and puts the file in place in one step.
    pub fn commit(mut self) -> Result<()> {
        self.complete()?;
        if let Draft::Remote(upload) = self.draft {
            return upload.send(self.file.into_parts().0);
        }
        publish(self.file.get_ref(), self.draft, &self.target).map_err(|cause| unwritable(&self.path, cause))
    }

    /// Commits it under the name that `rename` makes of its own. Gives that path and the one that it is meant for;
    /// none for a device or a pipe.
    pub fn commit_aside(mut self, rename: impl Fn(&Path) -> PathBuf) -> Result<Option<(PathBuf, PathBuf)>> {
        let is_in_place = matches!(self.draft, Draft::InPlace);
        let aside = rename(&self.target);
        let target = std::mem::replace(&mut self.target, aside.clone());
        self.commit()?;
        Ok((!is_in_place).then_some((aside, target)))
    }
}

impl Write for AtomicFile {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.file.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.file.flush()
    }
}

/// Replaces the file at `path`, whole or not at all.
pub fn write_whole(path: &Path, contents: &[u8]) -> Result<()> {
    let mut file = AtomicFile::create(path)?;
    file.write_all(contents).map_err(|cause| unwritable(path, cause))?;
    file.commit()
}

/// The error for a failure to write `path`.
pub fn unwritable(path: &Path, cause: io::Error) -> Error {
    use io::ErrorKind::*;
    let fix = match cause.kind() {
        BrokenPipe => return Error::of_output(cause),
        StorageFull | QuotaExceeded | FileTooLarge => "free some space, or write to another disk",
        PermissionDenied | ReadOnlyFilesystem => "check the permissions of the file and of its folder",
        IsADirectory => "name a file in that folder",
        _ => "check the path",
    };
    fault!("cannot write {}: {}", quoted(&redacted(path.as_os_str().as_encoded_bytes())), describe(&cause); "{fix}")
        .blaming(Culprit::Machine)
}

/// The end of a chain of links, which need not exist. A loop has been refused by opening it.
fn follow_links(mut path: PathBuf) -> PathBuf {
    while let Ok(next) = fs::read_link(&path) {
        path.pop();
        path.push(next);
    }
    path
}

/// The innermost folder above an absolute path that exists.
fn nearest_folder(path: &Path) -> &Path {
    path.ancestors().skip(1).find(|folder| folder.is_dir()).unwrap_or(path)
}

/// Calls `make` with hidden names in `folder` until one is free.
fn with_hidden_name<T>(folder: &Path, make: impl FnMut(&Path) -> io::Result<T>) -> io::Result<(T, TempPath)> {
    Ok(tempfile::Builder::new().prefix(".tfp-").suffix(".tmp").make_in(folder, make)?.into_parts())
}

fn draft_in(folder: &Path) -> io::Result<(File, Draft)> {
    if let Ok(file) = nameless::create(folder) {
        return Ok((file, Draft::Nameless));
    }
    with_hidden_name(folder, |name| File::create_new(name)).map(|(file, name)| (file, Draft::Named(name)))
}

fn inherit(file: &File, old: &fs::Metadata) -> io::Result<()> {
    #[cfg(unix)]
    {
        use std::os::unix::fs::{MetadataExt, fchown};
        // Only root may give a file away, and only a member may choose its group.
        _ = fchown(file, Some(old.uid()), Some(old.gid())).or_else(|_| fchown(file, None, Some(old.gid())));
    }
    file.set_permissions(old.permissions())
}

fn publish(file: &File, draft: Draft, target: &Path) -> io::Result<()> {
    let folder = target.parent().unwrap_or(target);
    let name = match draft {
        Draft::InPlace | Draft::Remote(_) => return Ok(()),
        Draft::Named(name) => name,
        // A link can't replace a file, so it takes a rename as well.
        Draft::Nameless => with_hidden_name(nearest_folder(target), |name| nameless::link(file, name))?.1,
    };
    fs::create_dir_all(folder)?;
    Ok(name.persist(target)?)
}

#[cfg(target_os = "linux")]
mod nameless {
    use std::os::fd::AsRawFd;

    use rustix::fs::{AtFlags, CWD, Mode, OFlags, linkat, open};

    use super::*;

    /// Fails where the file system has no such files, or `/proc` is not there to name one by.
    pub fn create(folder: &Path) -> io::Result<File> {
        let flags = OFlags::TMPFILE | OFlags::WRONLY | OFlags::CLOEXEC;
        let file = File::from(open(folder, flags, Mode::from_raw_mode(0o666))?);
        fs::metadata(handle(&file)).map(|_| file)
    }

    pub fn link(file: &File, name: &Path) -> io::Result<()> {
        Ok(linkat(CWD, handle(file), CWD, name, AtFlags::SYMLINK_FOLLOW)?)
    }

    fn handle(file: &File) -> String {
        format!("/proc/self/fd/{}", file.as_raw_fd())
    }
}

#[cfg(not(target_os = "linux"))]
mod nameless {
    use super::*;

    pub fn create(_: &Path) -> io::Result<File> {
        Err(io::ErrorKind::Unsupported.into())
    }

    pub fn link(_: &File, _: &Path) -> io::Result<()> {
        Err(io::ErrorKind::Unsupported.into())
    }
}
