//! The names of many files, held end to end.

use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use memchr::memmem;

use super::{FilePath, extension_of, last_name};
use crate::tensor::{Dense, StringsBuilder};

/// Files in some order. It costs little more than the bytes of their paths, and its clones share those.
#[derive(Clone)]
pub struct Listing(Arc<Parts>);

struct Parts {
    /// A vector of the paths as the script would spell them. They are UTF-8.
    paths: Dense,
    /// The folder that relative paths start from.
    base: PathBuf,
    /// The files that their path and `base` don't describe, such as objects, by rising position.
    others: Vec<(usize, FilePath)>,
    /// The positions in the order of their paths, or none if that is their own order. Only a search needs it.
    order: OnceLock<Option<Vec<usize>>>,
}

pub(super) struct ListingBuilder {
    paths: StringsBuilder,
    base: PathBuf,
    others: Vec<(usize, FilePath)>,
}

impl ListingBuilder {
    pub fn with_capacity(base: &Path, files: usize, bytes: usize) -> ListingBuilder {
        ListingBuilder { paths: StringsBuilder::with_capacity(files, bytes), base: base.into(), others: Vec::new() }
    }

    /// Adds a local file whose path starts from the base. `name` must be UTF-8.
    pub fn push_path(&mut self, folder: &str, name: &[u8]) {
        self.paths.bytes.extend_from_slice(folder.as_bytes());
        self.paths.push(name);
    }

    pub fn push_file(&mut self, file: FilePath) {
        let position = self.paths.count();
        self.paths.push(file.shown.as_bytes());
        self.others.push((position, file));
    }

    fn extend(&mut self, listing: &Listing, positions: impl IntoIterator<Item = usize>) {
        let has_same_base = listing.0.base == self.base;
        let paths = listing.0.paths.strings();
        for position in positions {
            match has_same_base && listing.other(position).is_none() {
                true => self.paths.push(paths.get(position)),
                false => self.push_file(listing.file(position)),
            }
        }
    }

    pub fn finish(self) -> Listing {
        let ListingBuilder { paths, base, others } = self;
        Listing(Arc::new(Parts { paths: paths.into_vector(), base, others, order: OnceLock::new() }))
    }
}

impl Listing {
    pub fn of(files: impl IntoIterator<Item = FilePath>) -> Listing {
        let mut builder = ListingBuilder::with_capacity(Path::new(""), 1, 0);
        files.into_iter().for_each(|file| builder.push_file(file));
        builder.finish()
    }

    /// The files of all the `parts` in turn.
    pub fn concat(parts: &[Listing]) -> Listing {
        let [first, _, ..] = parts else { return parts.first().cloned().unwrap_or_else(|| Listing::of([])) };
        let files = parts.iter().map(Listing::len).sum();
        let bytes = parts.iter().map(|part| part.0.paths.bytes().len()).sum();
        let mut builder = ListingBuilder::with_capacity(&first.0.base, files, bytes);
        parts.iter().for_each(|part| builder.extend(part, 0..part.len()));
        builder.finish()
    }

    pub fn len(&self) -> usize {
        self.0.paths.shape()[0]
    }

    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// A vector of strings, which shares the listing's memory.
    pub fn to_tensor(&self) -> Dense {
        self.0.paths.clone()
    }

    /// As [`FilePath::shown`].
    pub fn path(&self, position: usize) -> &str {
        str::from_utf8(self.0.paths.strings().get(position)).expect("paths are UTF-8")
    }

    pub fn paths(&self) -> impl ExactSizeIterator<Item = &str> + Clone {
        (0..self.len()).map(|position| self.path(position))
    }

    /// Quicker than [`Self::paths`], for a loop over a million.
    pub fn path_bytes(&self) -> impl ExactSizeIterator<Item = &[u8]> {
        self.0.paths.strings().iter()
    }

    /// As [`FilePath::name`].
    pub fn name(&self, position: usize) -> &str {
        self.other(position).map_or_else(|| last_name(self.path(position)), FilePath::name)
    }

    /// As [`FilePath::extension`].
    pub fn extension(&self, position: usize) -> Option<String> {
        extension_of(self.name(position))
    }

    pub fn file(&self, position: usize) -> FilePath {
        self.other(position).cloned().unwrap_or_else(|| {
            let path = self.path(position);
            FilePath::local(path, self.0.base.join(path))
        })
    }

    pub fn files(&self) -> impl ExactSizeIterator<Item = FilePath> {
        (0..self.len()).map(|position| self.file(position))
    }

    pub fn to_vec(&self) -> Vec<FilePath> {
        self.files().collect()
    }

    /// Those of its files that are in a store.
    pub fn objects(&self) -> impl Iterator<Item = &FilePath> {
        self.0.others.iter().map(|(_, file)| file).filter(|file| file.object.is_some())
    }

    /// False only if no path has any of the `words` in it. It takes milliseconds for a million paths.
    pub fn may_mention(&self, words: &[&str]) -> bool {
        words.iter().any(|word| memmem::find(self.0.paths.bytes(), word.as_bytes()).is_some())
    }

    /// The files that have one of the `words` in their own name.
    pub fn named_with(&self, words: &[&str]) -> Vec<FilePath> {
        if !self.may_mention(words) {
            return Vec::new();
        }
        let has_word = |position: &usize| words.iter().any(|word| self.name(*position).contains(word));
        (0..self.len()).filter(has_word).map(|position| self.file(position)).collect()
    }

    /// The files at these `positions`.
    pub fn select(&self, positions: &[usize]) -> Listing {
        if positions.iter().copied().eq(0..self.len()) {
            return self.clone();
        }
        let paths = self.0.paths.strings();
        let bytes = positions.iter().map(|&position| paths.get(position).len()).sum();
        let mut builder = ListingBuilder::with_capacity(&self.0.base, positions.len(), bytes);
        builder.extend(self, positions.iter().copied());
        builder.finish()
    }

    pub fn filter(&self, keeps: impl Fn(&str) -> bool) -> Listing {
        self.select(&(0..self.len()).filter(|&position| keeps(self.path(position))).collect::<Vec<_>>())
    }

    /// Each file once, in the order of their paths.
    pub fn sorted(&self) -> Listing {
        if self.0.paths.strings().iter().is_sorted_by(|a, b| a < b) {
            return self.clone();
        }
        let paths = self.0.paths.strings();
        // Names that aren't UTF-8 may be spelled alike.
        let actual = |position| self.other(position).map(|file| &file.actual);
        let compare = |a: usize, b: usize| paths.get(a).cmp(paths.get(b)).then_with(|| actual(a).cmp(&actual(b)));
        let mut positions: Vec<_> = (0..self.len()).collect();
        positions.sort_by(|a, b| compare(*a, *b));
        positions.dedup_by(|a, b| compare(*a, *b).is_eq());
        self.select(&positions)
    }

    /// The last position that has this `path`.
    pub fn position_of(&self, path: &str) -> Option<usize> {
        let paths = self.0.paths.strings();
        let order = self.0.order.get_or_init(|| {
            (!paths.iter().is_sorted()).then(|| {
                let mut positions: Vec<_> = (0..self.len()).collect();
                positions.sort_by_key(|&position| paths.get(position));
                positions
            })
        });
        let position_at = |rank: usize| order.as_ref().map_or(rank, |order| order[rank]);
        let mut ranks = 0..self.len();
        while !ranks.is_empty() {
            let middle = ranks.start.midpoint(ranks.end);
            match paths.get(position_at(middle)) <= path.as_bytes() {
                true => ranks.start = middle + 1,
                false => ranks.end = middle,
            }
        }
        Some(position_at(ranks.start.checked_sub(1)?)).filter(|&position| paths.get(position) == path.as_bytes())
    }

    fn other(&self, position: usize) -> Option<&FilePath> {
        let others = &self.0.others;
        others.binary_search_by_key(&position, |(own, _)| *own).ok().map(|found| &others[found].1)
    }
}

impl fmt::Debug for Listing {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.debug_list().entries(self.paths()).finish()
    }
}

impl PartialEq for Listing {
    fn eq(&self, other: &Listing) -> bool {
        let is_held_alike = || self.0.base == other.0.base && self.0.others == other.0.others;
        Arc::ptr_eq(&self.0, &other.0)
            || self.path_bytes().eq(other.path_bytes()) && (is_held_alike() || self.files().eq(other.files()))
    }
}
