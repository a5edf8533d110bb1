//! Stamps of input files, which tell whether they have changed since a checkpoint or a cache was made from them.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::UNIX_EPOCH;

use super::columns::{Reader, Writer};
use super::paths;
use crate::error::Result;
use crate::tensor::mix;

/// Files this small in all are told apart by content, so that a copy or a fresh checkout is no change.
const MOST_HASHED_BYTES: u64 = 16 << 20;

/// A path or glob that a script has read.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Pattern {
    pub text: Arc<[u8]>,
    pub base: PathBuf,
}

impl Pattern {
    /// A digest of the names, sizes and times of its files. None for a pipe, or if none match.
    pub fn stamp(&self) -> Option<u64> {
        self.stamp_reading(0)
    }

    /// Like [`Self::stamp`], but with the contents of small files in place of their times.
    pub fn stamp_by_content(&self) -> Option<u64> {
        self.stamp_reading(MOST_HASHED_BYTES)
    }

    fn stamp_reading(&self, most_bytes: u64) -> Option<u64> {
        let files = paths::expand(&self.text, &self.base).ok()?;
        let found = files
            .iter()
            .map(|file| file.actual.metadata().ok().filter(|_| file.is_regular()))
            .collect::<Option<Vec<_>>>()?;
        let by_content = found.iter().map(std::fs::Metadata::len).sum::<u64>() <= most_bytes;
        files.iter().zip(found).try_fold(0, |stamp, (file, found)| {
            let version = match by_content {
                true => farmhash2::fingerprint64(&std::fs::read(&file.actual).ok()?),
                false => found.modified().ok()?.duration_since(UNIX_EPOCH).unwrap_or_default().as_nanos() as u64,
            };
            Some([farmhash2::fingerprint64(file.shown.as_bytes()), found.len(), version].into_iter().fold(stamp, mix))
        })
    }

    pub fn write_stamped(files: &[(Pattern, u64)], writer: &mut Writer) {
        writer.list(files, |writer, (pattern, stamp)| {
            writer.bytes(&pattern.text);
            writer.bytes(pattern.base.to_string_lossy().as_bytes());
            writer.number(*stamp);
        });
    }

    pub fn read_stamped(reader: &mut Reader) -> Result<Vec<(Pattern, u64)>> {
        reader.list(|reader| {
            Ok((Pattern { text: reader.bytes()?.into(), base: Path::new(reader.text()?).into() }, reader.number()?))
        })
    }

    /// The first of `files` that is not as it was stamped. A file that was missing has the stamp 0.
    pub fn first_changed(files: &[(Pattern, u64)]) -> Option<&Pattern> {
        files.iter().find(|(pattern, stamp)| pattern.stamp().unwrap_or_default() != *stamp).map(|(pattern, _)| pattern)
    }
}
