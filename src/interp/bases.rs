//! Which folder a relative path starts from: the script's if the script wrote it, and the working folder if a
//! parameter did. A string as written knows its author. One in a tensor doesn't, so the session remembers how those began.

use std::collections::{HashMap, HashSet};
use std::ops::Deref;
use std::path::PathBuf;
use std::sync::{Arc, OnceLock, PoisonError, RwLock};

use super::{Param, Session, Value};
use crate::error::{Result, Site};
use crate::storage::paths::{ByPath, FilePath, Listing, is_large};
use crate::storage::remote;
use crate::storage::stamp::Pattern;
use crate::tensor::{DType, Dense};

/// Who wrote the start of a string.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Author {
    Script,
    Parameter,
    /// It has been in a tensor, or comes from a host's function.
    Unknown,
}

/// A string as written.
#[derive(Clone)]
pub struct Text {
    pub bytes: Arc<[u8]>,
    pub author: Author,
    /// Text or bytes.
    pub dtype: DType,
}

impl Text {
    /// It is text if it is valid UTF-8, and otherwise bytes.
    pub fn new(bytes: Arc<[u8]>, author: Author) -> Text {
        let dtype = if str::from_utf8(&bytes).is_ok() { DType::String } else { DType::Bytes };
        Text { bytes, author, dtype }
    }

    pub fn scalar(&self) -> Dense {
        Dense::string(self).retyped(self.dtype)
    }
}

impl Deref for Text {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        &self.bytes
    }
}

#[derive(Default)]
pub(super) struct Bases {
    /// The strings in the parameters: those as written, and those in tensors.
    given: OnceLock<[HashSet<Vec<u8>>; 2]>,
    /// Of the strings that begin as a parameter does, those that have lost their author.
    authors: RwLock<HashMap<Arc<[u8]>, Author>>,
    /// The folders of listed files, for those that a script or a host would look for elsewhere.
    listed: RwLock<ByPath<Option<PathBuf>>>,
}

/// `path` and the folders above it, with a last slash and without, the longest first.
fn beginnings(path: &[u8]) -> impl Iterator<Item = &[u8]> {
    let ends = memchr::memrchr_iter(b'/', path).flat_map(|slash| [slash + 1, slash]);
    [path.len()].into_iter().chain(ends).filter(|&end| end > 0).map(|end| &path[..end])
}

impl Session {
    /// A path that is used at `site`, with the folder that it starts from if it is relative.
    pub fn pattern(&self, text: Arc<[u8]>, author: Author, site: Site) -> Pattern {
        let listed = self.bases.listed.read().unwrap_or_else(PoisonError::into_inner);
        let base = match author {
            Author::Unknown if let Some(base) = str::from_utf8(&text).ok().and_then(|path| listed.get(path)?) => base,
            Author::Unknown if self.is_from_parameter(&text) => self.options.working_folder.clone(),
            Author::Parameter => self.options.working_folder.clone(),
            Author::Script | Author::Unknown => self.source(site.source).folder.clone(),
        };
        Pattern { text, base }
    }

    /// Makes the names of `files` mean those files in every script.
    pub fn note_listed(&self, files: &Listing) {
        remote::note_listed(files.objects());
        if files.objects().count() == files.len() || files.path_bytes().all(|path| path.starts_with(b"/")) {
            return;
        }
        let sources = self.sources();
        let is_ambiguous = |file: FilePath| {
            file.base().is_some_and(|base| {
                !base.as_os_str().is_empty()
                    || sources.iter().any(|source| source.folder != base)
                    || self.begins_as_parameter(file.shown.as_bytes())
            })
        };
        // To note a large listing costs less than to look through it.
        if is_large(files) || files.files().any(is_ambiguous) {
            let own = files.clone();
            let base_at = move |position| own.file(position).base().map(PathBuf::from);
            self.bases.listed.write().unwrap_or_else(PoisonError::into_inner).add(files, base_at);
        }
    }

    /// The whole path of a listed file whose name wouldn't open it from the working directory.
    pub fn path_for_host(&self, name: &[u8]) -> Option<Vec<u8>> {
        let (listed, name) =
            (self.bases.listed.read().unwrap_or_else(PoisonError::into_inner), str::from_utf8(name).ok()?);
        let path = std::path::absolute(listed.get(name)??.join(name)).ok()?;
        (std::path::absolute(name).ok()? != path).then(|| path.into_os_string().into_encoded_bytes())
    }

    /// Call it when the strings in `value` go where their authors can't follow: into a tensor, or to the host.
    pub fn remember_authors(&self, value: &Value) {
        match value {
            _ if self.options.params.is_empty() => {}
            Value::Str(text) if text.author != Author::Unknown && self.begins_as_parameter(text) => {
                let mut authors = self.bases.authors.write().unwrap_or_else(PoisonError::into_inner);
                let author = authors.entry(text.bytes.clone()).or_insert(text.author);
                if text.author == Author::Parameter {
                    *author = Author::Parameter;
                }
            }
            _ => value.items().into_iter().flat_map(|items| items.iter()).for_each(|item| self.remember_authors(item)),
        }
    }

    fn is_from_parameter(&self, path: &[u8]) -> bool {
        let [_, in_tensors] = self.given_strings();
        let authors = self.bases.authors.read().unwrap_or_else(PoisonError::into_inner);
        let author_of = |start| if in_tensors.contains(start) { Some(&Author::Parameter) } else { authors.get(start) };
        beginnings(path).find_map(author_of) == Some(&Author::Parameter)
    }

    pub(super) fn begins_as_parameter(&self, path: &[u8]) -> bool {
        beginnings(path).any(|start| self.given_strings().iter().any(|given| given.contains(start)))
    }

    fn given_strings(&self) -> &[HashSet<Vec<u8>>; 2] {
        fn add(value: &Value, given: &mut [HashSet<Vec<u8>>; 2]) {
            match value {
                Value::Str(text) => _ = given[0].insert(text.to_vec()),
                Value::Tensor(term)
                    if let (DType::String | DType::Bytes, Some(tensor)) = (term.dtype(), term.known()) =>
                {
                    given[1].extend(tensor.flat_values().strings().iter().map(Vec::from));
                }
                _ => value.items().iter().flat_map(|items| items.iter()).for_each(|item| add(item, given)),
            }
        }
        self.bases.given.get_or_init(|| {
            let mut given = Default::default();
            for (_, param) in &self.options.params {
                match param {
                    Param::Typed(text) => {
                        add(&Value::string(text), &mut given);
                        super::script::literal(text).iter().for_each(|value| add(value, &mut given));
                    }
                    Param::Given(value) => add(value, &mut given),
                }
            }
            given
        })
    }
}

impl Value {
    /// The same value, with `author` for every string in it.
    pub(super) fn written_by(&self, author: Author) -> Result<Value> {
        match (self, self.items()) {
            (Value::Str(text), _) => Ok(Value::Str(Text { author, ..text.clone() })),
            (_, Some(items)) => {
                self.with_items(items.iter().map(|item| item.written_by(author)).collect::<Result<_>>()?)
            }
            _ => Ok(self.clone()),
        }
    }
}
