//! A turn among processes that would each make the same file. It passes on when its holder ends, however that happens.

use std::fs::{File, OpenOptions, TryLockError};
use std::path::{Path, PathBuf};
use std::time::Duration;

use crate::error::Result;
use crate::interrupt;

pub struct Turn {
    file: File,
    path: PathBuf,
}

/// None where the file system has no locks, and each process must do the work itself.
pub fn wait_for(path: &Path) -> Result<Option<Turn>> {
    loop {
        let Ok(file) = OpenOptions::new().write(true).create(true).truncate(false).open(path) else { return Ok(None) };
        match file.try_lock() {
            // Its last holder may have removed it since it was opened.
            Ok(()) if is_at(&file, path) => return Ok(Some(Turn { file, path: path.into() })),
            Ok(()) | Err(TryLockError::WouldBlock) => interrupt::check()?,
            Err(TryLockError::Error(_)) => return Ok(None),
        }
        std::thread::sleep(Duration::from_millis(20));
    }
}

fn is_at(file: &File, path: &Path) -> bool {
    file.metadata().is_ok_and(|own| path.metadata().is_ok_and(|found| super::mapped::is_same_file(&own, &found)))
}

/// Closing wouldn't do, since a forked child may share the descriptor.
impl Drop for Turn {
    fn drop(&mut self) {
        _ = std::fs::remove_file(&self.path);
        _ = self.file.unlock();
    }
}
