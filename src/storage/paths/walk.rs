//! The local files that match a glob.

use std::fs::{self, DirEntry};
use std::path::{Path, PathBuf};

use glob::{MatchOptions, Pattern};

use super::{FilePath, WILDCARDS};
use crate::error::{Result, bail, fault};
use crate::interrupt;
use crate::wording::{describe, quoted};

/// The files under `folder` that match the `parts` of a glob, in no order. Its spelling, `shown`, is empty or ends in
/// a slash.
pub fn matches(shown: &str, folder: &Path, parts: &[&str]) -> Result<Vec<FilePath>> {
    let mut walk = Walk { files: Vec::new(), trees: Vec::new() };
    walk.add_matches(shown, folder, parts)?;
    Ok(walk.files)
}

struct Walk {
    files: Vec<FilePath>,
    /// The real paths of the folder where the current `**` began, and of the links that it has followed to get here.
    trees: Vec<PathBuf>,
}

impl Walk {
    fn add_matches(&mut self, shown: &str, folder: &Path, parts: &[&str]) -> Result<()> {
        interrupt::check()?;
        match parts {
            [] => self.add_matches(shown, folder, &["*"]),
            ["**", rest @ ..] => {
                let outer = std::mem::replace(&mut self.trees, folder.join(".").canonicalize().into_iter().collect());
                self.cross(shown, folder, rest)?;
                self.trees = outer;
                Ok(())
            }
            [name, rest @ ..] if !name.contains(WILDCARDS) => self.enter(shown, name, folder.join(name), rest),
            [part, rest @ ..] => {
                for entry in entries(shown, folder, part)? {
                    self.enter(shown, &entry.file_name().to_string_lossy(), folder.join(entry.file_name()), rest)?;
                }
                Ok(())
            }
        }
    }

    /// Takes `actual` as a file if nothing is left to match, and otherwise as a folder.
    fn enter(&mut self, shown: &str, name: &str, actual: PathBuf, rest: &[&str]) -> Result<()> {
        match (actual.metadata(), rest) {
            (Ok(found), []) if !found.is_dir() => self.files.push(FilePath::local(format!("{shown}{name}"), actual)),
            (Ok(found), [_, ..]) if found.is_dir() => self.add_matches(&format!("{shown}{name}/"), &actual, rest)?,
            (Err(_), _) if rest.is_empty() || actual.extension().is_none() => refuse_broken_link(shown, name, &actual)?,
            _ => {}
        }
        Ok(())
    }

    /// Matches `rest` in `folder` and in every folder below it.
    fn cross(&mut self, shown: &str, folder: &Path, rest: &[&str]) -> Result<()> {
        for entry in entries(shown, folder, "*")? {
            let Some(kind) = entry.file_type().ok().filter(|kind| !kind.is_file()) else { continue };
            let name = entry.file_name();
            let actual = folder.join(&name);
            let name = name.to_string_lossy();
            if kind.is_dir() {
                self.cross(&format!("{shown}{name}/"), &actual, rest)?;
            } else if actual.is_dir() {
                let Some(target) = actual.canonicalize().ok().filter(|target| self.is_new(target)) else { continue };
                self.trees.push(target);
                self.cross(&format!("{shown}{name}/"), &actual, rest)?;
                self.trees.pop();
            } else if actual.extension().is_none() && !actual.exists() {
                refuse_broken_link(shown, &name, &actual)?;
            }
        }
        self.add_matches(shown, folder, rest)
    }

    /// Whether a link to `target` leads neither round in a circle, nor to a folder that is reached by its own name.
    fn is_new(&self, target: &Path) -> bool {
        let is_hidden = |inner: &Path| inner.iter().any(|name| name.as_encoded_bytes().starts_with(b"."));
        self.trees.iter().all(|tree| !tree.starts_with(target) && target.strip_prefix(tree).ok().is_none_or(is_hidden))
    }
}

/// What `folder` holds under a name that matches `part`.
fn entries(shown: &str, folder: &Path, part: &str) -> Result<Vec<DirEntry>> {
    let pattern = Pattern::new(part)
        .map_err(|bad| fault!("{}", bad.msg; "write `**/*.txt` to cross folders, and `[[]` for a bracket"))?;
    let options = MatchOptions { require_literal_leading_dot: true, ..MatchOptions::new() };
    let is_match = |entry: &DirEntry| pattern.matches_with(&entry.file_name().to_string_lossy(), options);
    let found = fs::read_dir(folder.join("."))
        .and_then(|entries| entries.filter(|entry| entry.as_ref().map_or(true, is_match)).collect());
    found.map_err(|cause| fault!("cannot list {}: {}", quoted(shown.as_bytes()), describe(&cause)))
}

/// Call it if nothing is found at `actual`. A link there stands for data that would be left out.
fn refuse_broken_link(shown: &str, name: &str, actual: &Path) -> Result<()> {
    let Ok(target) = fs::read_link(actual) else { return Ok(()) };
    bail!(
        "{} is a link to {}, which isn't there",
        quoted(format!("{shown}{name}").as_bytes()), quoted(target.as_os_str().as_encoded_bytes());
        "mount or fetch what it points to, or remove the link"
    )
}
