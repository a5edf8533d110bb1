//! Which folder a relative path starts from. A string doesn't know where it was written, so the session remembers.

use std::collections::{HashMap, HashSet};
use std::path::PathBuf;
use std::sync::{Arc, OnceLock, PoisonError, RwLock};

use super::Session;
use crate::error::Site;
use crate::formats::paths::FilePath;

#[derive(Default)]
pub(super) struct Bases {
    /// All the strings in the parameters.
    given: OnceLock<HashSet<Vec<u8>>>,
    /// The folders of listed files, for those that some script would look for elsewhere.
    listed: RwLock<HashMap<Arc<str>, PathBuf>>,
}

impl Session {
    /// The folder that a relative `path` used at `site` starts from: the script's, unless the path came from outside
    /// or from `list_files`.
    pub fn base_of(&self, path: &[u8], site: Site) -> PathBuf {
        if self.is_given(path) {
            return self.options.working_folder.clone();
        }
        let listed = self.bases.listed.read().unwrap_or_else(PoisonError::into_inner);
        match str::from_utf8(path).ok().and_then(|path| listed.get(path)) {
            Some(base) => base.clone(),
            None => self.source(site.source).folder.clone(),
        }
    }

    /// Makes the names of `files` mean those files in every script.
    pub fn note_listed(&self, files: &[FilePath]) {
        let sources = self.sources();
        let ambiguous = files.iter().filter(|file| !self.is_given(file.shown.as_bytes())).filter_map(|file| {
            let base = file.base().filter(|&base| sources.iter().any(|source| source.folder != base))?;
            Some((file.shown.clone(), base.into()))
        });
        self.bases.listed.write().unwrap_or_else(PoisonError::into_inner).extend(ambiguous);
    }

    /// Whether `path`, or a folder above it, is in a parameter.
    fn is_given(&self, path: &[u8]) -> bool {
        let given = self.bases.given.get_or_init(|| {
            let mut strings = HashSet::new();
            self.options.params.iter().for_each(|(_, param)| param.add_strings(&mut strings));
            strings
        });
        let mut ends = memchr::memchr_iter(b'/', path).flat_map(|slash| [slash, slash + 1]).chain([path.len()]);
        ends.any(|end| end > 0 && given.contains(&path[..end]))
    }
}
