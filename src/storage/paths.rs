//! From a path argument to the files that it means.

pub(super) mod braces;
mod by_path;
pub(super) mod folder;
mod listing;
mod recent;
pub mod spelling;
mod walk;

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::{fmt, fs, io};

pub use self::by_path::{ByPath, is_large};
pub use self::folder::is_bookkeeping;
pub use self::listing::Listing;
pub use self::recent::RecentWalks;
use super::remote::{self, Object};
use crate::error::{Culprit, Error, Result, bail, ensure, fault};
use crate::wording::{describe, nearest, printable, quoted};

const STANDARD_INPUT: &str = "-";
pub(super) const NO_MATCH: &str = "no file matches";
pub(super) const WILDCARDS: [char; 3] = ['*', '?', '['];

#[derive(Clone, Debug, PartialEq)]
pub struct FilePath {
    /// Spelled as the script spelled it.
    pub shown: Arc<str>,
    /// Of an object, its URL.
    pub actual: PathBuf,
    /// None for a local file.
    pub object: Option<Arc<Object>>,
}

impl FilePath {
    pub fn local(shown: impl Into<Arc<str>>, actual: impl Into<PathBuf>) -> FilePath {
        FilePath { shown: shown.into(), actual: actual.into(), object: None }
    }

    /// None unless it is regular.
    pub fn size(&self) -> Option<u64> {
        match &self.object {
            Some(object) => Some(object.size),
            None => self
                .actual
                .metadata()
                .ok()
                .filter(|found| found.is_file() && !self.is_standard_input())
                .map(|found| found.len()),
        }
    }

    pub fn is_standard_input(&self) -> bool {
        &*self.shown == STANDARD_INPUT
    }

    /// The folder that its spelling starts from, if that is relative.
    pub fn base(&self) -> Option<&Path> {
        self.actual
            .to_str()?
            .strip_suffix(&*self.shown)
            .filter(|_| !self.shown.starts_with('/') && self.object.is_none())
            .map(Path::new)
    }

    pub fn name(&self) -> &str {
        let is_web = self.object.is_some() && self.shown.starts_with("http");
        let path = self.shown.split_once('?').filter(|_| is_web).map_or(&*self.shown, |(path, _)| path);
        last_name(path)
    }

    /// The file of this name in the same folder, if there is one.
    pub fn beside(&self, name: &str) -> Result<Option<FilePath>> {
        let shown = format!("{}{name}", &self.shown[..self.shown.rfind('/').map_or(0, |slash| slash + 1)]);
        if self.object.is_some() {
            return remote::find(&shown);
        }
        Ok(Some(FilePath::local(shown, self.actual.with_file_name(name))).filter(FilePath::is_regular))
    }

    /// The last one, in lower case and with no dot.
    pub fn extension(&self) -> Option<String> {
        extension_of(self.name())
    }

    pub fn is_named_as_compressed(&self) -> bool {
        self.extension()
            .is_some_and(|extension| ["gz", "zst", "bz2", "xz", "zip", "zlib", "tgz"].contains(&&*extension))
    }

    /// Whether it can be read twice, unlike a pipe.
    pub fn is_regular(&self) -> bool {
        self.size().is_some()
    }

    /// Whether reading uses its bytes up.
    pub fn is_pipe(&self) -> bool {
        #[cfg(unix)]
        if fs::metadata(&self.actual).is_ok_and(|found| std::os::unix::fs::FileTypeExt::is_fifo(&found.file_type())) {
            return true;
        }
        self.is_standard_input()
    }

    pub fn unreadable(&self, cause: io::Error) -> Error {
        fault!("cannot read {self}: {}", describe(&cause)).blaming(Culprit::Machine)
    }
}

fn last_name(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or_default()
}

fn extension_of(name: &str) -> Option<String> {
    Path::new(name).extension().map(|extension| extension.to_string_lossy().to_lowercase())
}

/// As messages name it.
impl fmt::Display for FilePath {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        if self.is_standard_input() {
            f.write_str("standard input")
        } else {
            f.write_str(&quoted(&remote::redacted(self.shown.as_bytes())))
        }
    }
}

/// The file of that very name, else the files in that folder or that match it as a glob, sorted. Braces stand for each
/// of their choices in turn. There is at least one.
pub fn list(pattern: &[u8], base: &Path) -> Result<Listing> {
    matching(pattern, base).map_err(|error| error.blaming(Culprit::Machine))
}

/// Like [`list`], but an object that `list_files` has named is taken as that found it.
pub fn list_listed(pattern: &[u8], base: &Path) -> Result<Listing> {
    remote::listed(pattern).map_or_else(|| list(pattern, base), |file| Ok(Listing::of([file])))
}

/// The files of [`list`], each by itself.
pub fn expand(pattern: &[u8], base: &Path) -> Result<Vec<FilePath>> {
    Ok(list(pattern, base)?.to_vec())
}

/// Where `path` is, if a relative one starts from `base`.
pub fn resolved(base: &Path, path: &str) -> PathBuf {
    if remote::is_url(path.as_bytes()) { path.into() } else { base.join(path) }
}

/// The folders that `pattern` begins with and that hold no wildcard or braces, each with its slash.
pub fn fixed_folders(pattern: &str) -> &str {
    let fixed = &pattern[..pattern.find(['*', '?', '[', '{']).unwrap_or(pattern.len())];
    &fixed[..fixed.rfind('/').map_or(0, |slash| slash + 1)]
}

fn matching(pattern: &[u8], base: &Path) -> Result<Listing> {
    let Ok(pattern) = str::from_utf8(pattern) else {
        bail!("the path {} is not UTF-8", quoted(pattern); "rename the file, or match it with `*`")
    };
    ensure!(!pattern.is_empty(), "the path is empty"; "name a file, or write \"-\" for standard input");
    if remote::is_url(pattern.as_bytes()) {
        return remote::expand(pattern).map(Listing::of);
    }
    let literal = FilePath::local(pattern, base.join(pattern));
    let is_glob = pattern.contains(WILDCARDS);
    match fs::metadata(&literal.actual) {
        _ if literal.is_standard_input() => return Ok(Listing::of([literal])),
        Ok(found) if !found.is_dir() => return Ok(Listing::of([literal])),
        Ok(_) => return folder::data_files(&literal, base),
        _ if let Some(choices) = braces::expand(pattern)? => {
            let found = choices.iter().map(|choice| matching(choice.as_bytes(), base));
            return Ok(Listing::concat(&found.collect::<Result<Vec<_>>>()?));
        }
        _ if is_glob => {}
        Err(cause) if cause.kind() == io::ErrorKind::NotFound => {
            bail!("there is no file {literal}"; "{}", where_else(&literal, base))
        }
        Err(cause) => return Err(literal.unreadable(cause)),
    }
    let root = if pattern.starts_with('/') { "/" } else { "" };
    let parts: Vec<_> = pattern.strip_prefix('/').unwrap_or(pattern).split('/').collect();
    let files =
        walk::matches(base, root, &parts).map_err(|error| error.within(format_args!("in the glob {literal}")))?;
    ensure!(
        !files.is_empty(), "{NO_MATCH} {literal}";
        "{}; `*` stays in one folder and `**` crosses folders", origin(&literal, base)
    );
    Ok(files)
}

/// Whether `error` says only that a glob matches no file.
pub fn is_no_match(error: &Error) -> bool {
    error.message.starts_with(NO_MATCH)
}

/// The fix for a missing file: a neighbour with a similar name, else where it was looked for.
fn where_else(missing: &FilePath, base: &Path) -> String {
    let name = missing.name();
    let folder = &missing.shown[..missing.shown.len() - name.len()];
    let entries = fs::read_dir(base.join(folder).join(".")).into_iter().flatten().flatten();
    let neighbours: Vec<_> = entries.filter_map(|entry| entry.file_name().into_string().ok()).collect();
    match nearest(name, neighbours.iter().map(String::as_str).filter(|&neighbour| neighbour != name)) {
        Some(neighbour) => format!("did you mean {}?", quoted(format!("{folder}{neighbour}").as_bytes())),
        None => origin(missing, base),
    }
}

fn origin(path: &FilePath, base: &Path) -> String {
    match base.as_os_str().as_encoded_bytes() {
        _ if Path::new(&*path.shown).is_absolute() => "check the spelling of each folder".into(),
        b"" | b"." => "a relative path starts from the working directory".into(),
        folder => format!("a relative path starts from `{}`", printable(folder)),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn matches(pattern: &str) -> Result<Vec<String>> {
        let base = tempfile::tempdir().unwrap();
        fs::create_dir_all(base.path().join("a/deep")).unwrap();
        for name in ["2.txt", "10.txt", ".hidden.txt", "[2].txt", "a/x.txt", "a/deep/y.txt"] {
            fs::write(base.path().join(name), "").unwrap();
        }
        Ok(expand(pattern.as_bytes(), base.path())?.iter().map(|file| file.shown.to_string()).collect())
    }

    #[test]
    fn matches_are_sorted_and_spelled_like_the_pattern() {
        assert_eq!(matches("./a/../*").unwrap(), ["./a/../10.txt", "./a/../2.txt", "./a/../[2].txt"]);
        assert_eq!(matches("*/?.txt").unwrap(), ["a/x.txt"]);
    }

    #[test]
    fn two_stars_cross_any_number_of_folders() {
        assert_eq!(matches("**/?.txt").unwrap(), ["2.txt", "a/deep/y.txt", "a/x.txt"]);
        assert_eq!(matches("a/**/**").unwrap(), ["a/deep/y.txt", "a/x.txt"]);
    }

    #[test]
    #[cfg(unix)]
    fn links_are_followed_to_each_folder_once() {
        let base = tempfile::tempdir().unwrap();
        for folder in ["data/v1", "store"] {
            fs::create_dir_all(base.path().join(folder)).unwrap();
            fs::write(base.path().join(folder).join("a.txt"), "").unwrap();
        }
        let link = |target: &str, name: &str| std::os::unix::fs::symlink(target, base.path().join(name)).unwrap();
        link("../store", "data/more");
        link("v1", "data/latest");
        link("..", "data/up");
        link(".", "store/itself");
        let found = expand(b"data", base.path()).unwrap();
        assert_eq!(found.iter().map(|file| &*file.shown).collect::<Vec<_>>(), ["data/more/a.txt", "data/v1/a.txt"]);

        link("../unmounted", "data/gone");
        assert!(expand(b"data/**/*.txt", base.path()).unwrap_err().message.contains("is a link to"));
    }

    #[test]
    fn files_and_folders_are_sorted_together_by_their_bytes() {
        let base = tempfile::tempdir().unwrap();
        let mut names =
            ["a-b/x", "a.txt", "a/b/y", "a/b0", "a/long name 10", "a/long name 1", "a/long name 9", "é", "b"];
        for name in names {
            fs::create_dir_all(base.path().join(name).parent().unwrap()).unwrap();
            fs::write(base.path().join(name), "").unwrap();
        }
        names.sort_unstable();
        assert_eq!(list(b"**/**/*", base.path()).unwrap().paths().collect::<Vec<_>>(), names);
    }

    #[test]
    #[cfg(target_os = "linux")]
    fn a_name_that_is_not_utf8_still_opens() {
        use std::os::unix::ffi::OsStrExt;
        let base = tempfile::tempdir().unwrap();
        for name in [&b"\xfe/a"[..], b"\xff/a", b"b/\xff", b"b/c"] {
            let path = base.path().join(std::ffi::OsStr::from_bytes(name));
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(path, "").unwrap();
        }
        assert_eq!(expand(b"*/*", base.path()).unwrap().iter().filter(|file| file.is_regular()).count(), 4);
    }

    #[test]
    fn a_large_listing_is_shared_until_a_folder_changes() {
        let base = tempfile::tempdir().unwrap();
        let folder = base.path().join("a");
        fs::create_dir(&folder).unwrap();
        (0..1000).for_each(|number| fs::write(folder.join(number.to_string()), "").unwrap());
        for path in [base.path(), &folder] {
            fs::File::open(path).unwrap().set_modified(std::time::UNIX_EPOCH).unwrap();
        }
        let [first, second] = [(); 2].map(|()| list(b"*/*", base.path()).unwrap());
        assert!(std::ptr::eq(first.path(0), second.path(0)));
        fs::write(folder.join("new"), "").unwrap();
        assert_eq!(list(b"*/*", base.path()).unwrap().len(), 1001);
    }

    #[test]
    fn braces_keep_their_order_and_their_zeros() {
        assert_eq!(matches("{2,10}.txt").unwrap(), ["2.txt", "10.txt"]);
        assert_eq!(braces::expand("{a,b}{09..10}").unwrap().unwrap(), ["a09", "a10", "b09", "b10"]);
        assert_eq!(braces::expand("{x}{9..10}").unwrap().unwrap(), ["{x}9", "{x}10"]);
    }

    #[test]
    fn a_folder_is_the_files_under_it() {
        assert_eq!(matches("a").unwrap(), ["a/deep/y.txt", "a/x.txt"]);
    }

    #[test]
    fn a_file_named_like_a_glob_is_itself() {
        assert_eq!(matches("[2].txt").unwrap(), ["[2].txt"]);
        assert_eq!(matches("[23].txt").unwrap(), ["2.txt"]);
    }

    #[test]
    fn no_file_is_an_error_with_a_fix() {
        assert_eq!(matches("a/x.text").unwrap_err().help.as_deref(), Some("did you mean \"a/x.txt\"?"));
        for pattern in ["*.csv", "", "a/[", "nowhere/*", "{1..2}.txt", "{0..99999999}"] {
            assert!(matches(pattern).unwrap_err().help.is_some(), "{pattern}");
        }
    }
}
