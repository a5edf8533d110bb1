//! What a session remembers of the files that its readers have sampled.

use std::sync::{Arc, Mutex, PoisonError};

use super::Call;
use super::digest::Digest;
use crate::error::{Culprit, Result, Site, fault};
use crate::formats::libsvm::Layout;
use crate::formats::source::Source;
use crate::storage::paths::FilePath;
use crate::storage::stamp::stamp_by_time;

/// A check of a loop may meet any number of readers.
const MOST_KEPT: usize = 64;

#[derive(Default)]
pub(super) struct Sampled {
    /// What a check has inferred, by a digest of the call and its files.
    sources: Mutex<Vec<(u64, Arc<dyn Source>)>>,
    /// The first libsvm layout that each script left to the data, with the file that gave it.
    libsvm: Mutex<Vec<(Site, FilePath, Layout)>>,
}

impl Call<'_> {
    /// What `make` gives for this call and these files. A check keeps it, and the next run takes it.
    pub fn once_for_check_and_run(
        &self,
        files: &[FilePath],
        make: impl FnOnce() -> Result<Arc<dyn Source>>,
    ) -> Result<Arc<dyn Source>> {
        let Some(key) = self.key(files) else { return make() };
        let kept = || self.session.sampled.sources.lock().unwrap_or_else(PoisonError::into_inner);
        let found = kept().extract_if(.., |(own, _)| *own == key).next();
        let source = found.map_or_else(make, |(_, source)| Ok(source))?;
        if self.is_checking() {
            let mut kept = kept();
            let excess = (kept.len() + 1).saturating_sub(MOST_KEPT);
            kept.drain(..excess);
            kept.push((key, source.clone()));
        }
        Ok(source)
    }

    /// Of its name and arguments. None inside a stage's function, where calls are many.
    pub(super) fn digest(&self) -> Option<Digest> {
        let mut digest = (!self.is_in_stage()).then(Digest::default)?;
        digest.bytes(self.name().as_bytes());
        self.arguments.iter().try_for_each(|argument| digest.value(&argument.value)).ok()?;
        Some(digest)
    }

    fn key(&self, files: &[FilePath]) -> Option<u64> {
        Some(self.digest()?.number(stamp_by_time(files)?).bytes(files[0].actual.as_os_str().as_encoded_bytes()).0)
    }

    /// Refuses a `layout` guessed from `file` if this script has guessed another: a feature would be in two columns.
    pub fn require_one_libsvm_layout(&self, file: &FilePath, layout: Layout) -> Result<()> {
        let mut guessed = self.session.sampled.libsvm.lock().unwrap_or_else(PoisonError::into_inner);
        guessed.retain(|(site, earlier, _)| (*site, earlier) != (self.site, file));
        let Some((_, earlier, first)) = guessed.iter().find(|(site, ..)| site.source == self.site.source) else {
            guessed.push((self.site, file.clone(), layout));
            return Ok(());
        };
        if (first.first_index, first.width) == (layout.first_index, layout.width) {
            return Ok(());
        }
        let first_index = first.first_index.min(layout.first_index);
        let width = [first, &layout].map(|own| own.width + (own.first_index - first_index) as usize).into_iter().max();
        Err(fault!(
            "{earlier} seems to have {} features counted from {}, but {file} {} counted from {}",
            first.width, first.first_index, layout.width, layout.first_index;
            "if they share their features, pass both `num_features={}, zero_based={}`; if not, pass each its own",
            width.unwrap_or_default(), first_index == 0
        )
        .blaming(Culprit::Script))
    }
}
