//! The uncompressed bytes of a file, for a format that reads them by offset.

use std::borrow::Cow;
use std::ops::Range;

use super::compression::Compression;
use super::input::Input;
use super::mapped::{self, LEAST_MAPPED_BYTES, Watch};
use super::paths::FilePath;
use super::remote::RemoteParts;
use super::signature::{self, HEAD_BYTES};
use crate::error::Result;
use crate::limits::check_tensor_bytes;
use crate::tensor::Buffer;

/// How much is read between looks at the limit on memory.
const STEP_BYTES: usize = 16 << 20;

#[derive(Clone)]
pub enum Contents {
    /// In memory, or mapped.
    Whole(Buffer),
    /// A plain object, of which only the ranges that are read are fetched.
    InStore(RemoteParts),
}

impl Contents {
    /// `open` is [`Input::open`], or [`Input::open_raw`] for a format that may begin with any bytes.
    pub fn open(path: &FilePath, open: fn(&FilePath) -> Result<Input>, watch: &Watch) -> Result<Contents> {
        let Some(parts) = RemoteParts::open(path) else { return whole(open(path)?, watch).map(Contents::Whole) };
        let in_store = Contents::InStore(parts);
        // An input would fetch a far larger block, so it is opened only where the head gives it something to decide.
        let headers = in_store.for_headers();
        let head = headers.read(0..HEAD_BYTES)?;
        if Compression::detect(&head).is_none() && signature::placeholder(&head, path).is_none() {
            return Ok(in_store);
        }
        let input = open(path)?;
        if input.is_compressed() { whole(input, watch).map(Contents::Whole) } else { Ok(in_store) }
    }

    /// The same bytes, for short reads that lie far apart.
    pub fn for_headers(&self) -> Contents {
        match self {
            Contents::Whole(_) => self.clone(),
            Contents::InStore(parts) => Contents::InStore(parts.for_headers()),
        }
    }

    pub fn size(&self) -> usize {
        match self {
            Contents::Whole(all) => all.bytes().len(),
            Contents::InStore(parts) => parts.size() as usize,
        }
    }

    pub fn is_in_store(&self) -> bool {
        matches!(self, Contents::InStore(_))
    }

    /// As much of `range` as the file has.
    #[inline]
    pub fn read(&self, range: Range<usize>) -> Result<Cow<'_, [u8]>> {
        let range = self.clipped(range);
        match self {
            Contents::Whole(all) => Ok(Cow::Borrowed(&all.bytes()[range])),
            Contents::InStore(parts) => {
                check_tensor_bytes(format_args!("a part of {}", parts.path), range.len() as f64)?;
                parts.read(range.start as u64..range.end as u64).map(Cow::Owned)
            }
        }
    }

    /// Like [`Contents::read`], for bytes that are kept.
    pub fn buffer(&self, range: Range<usize>) -> Result<Buffer> {
        match self {
            Contents::Whole(all) => Ok(all.slice(self.clipped(range))),
            Contents::InStore(_) => Ok(self.read(range)?.into_owned().into()),
        }
    }

    fn clipped(&self, range: Range<usize>) -> Range<usize> {
        let end = range.end.min(self.size());
        range.start.min(end)..end
    }
}

/// Asks stores for the ranges that will be read soon, the most urgent first. It doesn't wait for them.
pub fn fetch_ahead<'a>(wanted: impl IntoIterator<Item = (&'a Contents, Range<usize>)>) {
    RemoteParts::fetch_ahead(wanted.into_iter().filter_map(|(contents, range)| match contents {
        Contents::Whole(_) => None,
        Contents::InStore(parts) => Some((parts, range.start as u64..range.end as u64)),
    }));
}

/// All the bytes of a fresh input. A large, plain, local file is mapped.
pub fn whole(mut input: Input, watch: &Watch) -> Result<Buffer> {
    let path = input.path().clone();
    let size = path.size().filter(|_| path.object.is_none()).unwrap_or(0);
    if size >= LEAST_MAPPED_BYTES && !input.is_compressed() {
        let (bytes, original) = mapped::map(&path)?;
        watch.add(original);
        return Ok(bytes);
    }
    let mut bytes = Vec::new();
    while input.read_into(&mut bytes, STEP_BYTES)? > 0 {
        check_tensor_bytes(format_args!("just the start of {path}"), bytes.len() as f64)?;
    }
    Ok(bytes.into())
}
