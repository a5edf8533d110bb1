//! Assembles a dense tensor of any dtype from pieces of others.

use std::ops::Range;

use super::missing::Level;
use super::{DType, Dense, Strings, StringsBuilder};

pub struct DenseBuilder {
    dtype: DType,
    storage: Storage,
    /// Those of the values up to the last missing one, or a little further.
    levels: Vec<Level>,
}

enum Storage {
    Bytes(Vec<u8>),
    Strings(StringsBuilder),
}

impl DenseBuilder {
    pub fn with_capacity(dtype: DType, values: usize) -> DenseBuilder {
        let storage = match dtype {
            _ if dtype.is_string() => Storage::Strings(StringsBuilder::with_capacity(values, 0)),
            _ => Storage::Bytes(Vec::with_capacity(values * dtype.width())),
        };
        DenseBuilder { dtype, storage, levels: Vec::new() }
    }

    /// Notes the levels of the values that are about to be appended.
    #[cold]
    fn note_levels(&mut self, levels: &[Level]) {
        let count = match &self.storage {
            Storage::Bytes(bytes) => bytes.len() / self.dtype.width(),
            Storage::Strings(builder) => builder.count(),
        };
        self.levels.resize(count, 0);
        self.levels.extend_from_slice(levels);
    }

    /// Appends a range of the row-major values of `source`.
    #[inline]
    pub fn extend(&mut self, source: &Dense, values: Range<usize>) {
        if values.is_empty() {
            return;
        }
        debug_assert_eq!(source.dtype().storage(), self.dtype.storage());
        if let Some(levels) = source.levels() {
            self.note_levels(&levels[values.clone()]);
        }
        match &mut self.storage {
            Storage::Bytes(bytes) => {
                let width = self.dtype.width();
                bytes.extend_from_slice(&source.bytes()[values.start * width..values.end * width]);
            }
            Storage::Strings(builder) => {
                let all = source.strings();
                builder.push_all(Strings { offsets: &all.offsets[values.start..=values.end], ..all });
            }
        }
    }

    pub fn extend_all(&mut self, source: &Dense) {
        self.extend(source, 0..source.size());
    }

    /// Appends all the values of `source`, `times` over.
    pub fn repeat(&mut self, source: &Dense, times: usize) {
        if let Some(levels) = source.levels() {
            self.note_levels(&levels.repeat(times));
        }
        match &mut self.storage {
            Storage::Bytes(bytes) => {
                let (start, pattern) = (bytes.len(), source.bytes());
                let end = start + pattern.len() * times;
                if pattern.iter().all(|&byte| byte == 0) {
                    return bytes.resize(end, 0);
                }
                bytes.extend_from_slice(&pattern[..pattern.len().min(end - start)]);
                while bytes.len() < end {
                    bytes.extend_from_within(start..start + (bytes.len() - start).min(end - bytes.len()));
                }
            }
            Storage::Strings(builder) => (0..times).for_each(|_| builder.push_all(source.strings())),
        }
    }

    pub fn finish(mut self, shape: &[usize]) -> Dense {
        let values = match self.storage {
            Storage::Bytes(bytes) => Dense::from_buffer(self.dtype, shape, bytes.into()),
            Storage::Strings(builder) => builder.finish(shape).retyped(self.dtype),
        };
        if self.levels.is_empty() {
            return values;
        }
        self.levels.resize(values.size(), 0);
        values.with_levels(self.levels)
    }
}
