//! Finding the scripts in folders, for `tfp fmt` and `tfp test`.

use std::path::{Path, PathBuf};

use crate::error::{Result, ensure, fault};
use crate::wording::{describe, printable};

/// Other tools fill these.
const FOREIGN_FOLDERS: [&str; 3] = ["target", "node_modules", "site-packages"];

pub fn shown(path: &Path) -> String {
    printable(path.strip_prefix(".").ok().filter(|rest| *rest != "").unwrap_or(path).as_os_str().as_encoded_bytes())
}

/// Each path that is no folder, and in each folder the `.tfp` files that `is_wanted`, sorted. There is at least one.
pub fn find(paths: &[PathBuf], is_wanted: fn(&Path) -> bool) -> Result<Vec<PathBuf>> {
    let mut found = Vec::new();
    for path in paths {
        let before = found.len();
        if path.is_dir() {
            walk(path, is_wanted, &mut found)?
        } else {
            found.push(path.clone())
        }
        ensure!(found.len() > before, "there is no script in the folder `{}`", shown(path); "name a `.tfp` file, or a folder that holds some");
    }
    Ok(found)
}

/// It enters no hidden folder, and follows no link to one.
fn walk(folder: &Path, is_wanted: fn(&Path) -> bool, found: &mut Vec<PathBuf>) -> Result<()> {
    let entries = std::fs::read_dir(folder).and_then(|entries| entries.map(|entry| Ok(entry?.path())).collect());
    let mut paths: Vec<PathBuf> =
        entries.map_err(|cause| fault!("cannot list {}: {}", shown(folder), describe(&cause)))?;
    paths.sort();
    for path in paths {
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        if name.starts_with('.') {
            continue;
        }
        if path.is_dir() && !path.is_symlink() && !FOREIGN_FOLDERS.contains(&&*name) {
            walk(&path, is_wanted, found)?;
        } else if name.ends_with(".tfp") && path.is_file() && is_wanted(&path) {
            found.push(path);
        }
    }
    Ok(())
}
