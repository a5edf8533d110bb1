//! Strings, stored as their bytes end to end and an offset for each.

use std::ops::Range;

use super::{Buffer, Dense};

/// The values of a string tensor, in row-major order.
#[derive(Clone, Copy)]
pub struct Strings<'a> {
    /// One more than there are strings. The first need not be 0.
    pub offsets: &'a [usize],
    pub bytes: &'a [u8],
}

impl<'a> Strings<'a> {
    #[inline]
    pub fn get(self, index: usize) -> &'a [u8] {
        &self.bytes[self.offsets[index]..self.offsets[index + 1]]
    }

    pub fn iter(self) -> impl ExactSizeIterator<Item = &'a [u8]> + DoubleEndedIterator + Clone {
        self.offsets.windows(2).map(move |ends| &self.bytes[ends[0]..ends[1]])
    }

    /// All the strings, end to end.
    pub fn joined(self) -> &'a [u8] {
        &self.bytes[self.offsets[0]..self.offsets[self.offsets.len() - 1]]
    }
}

impl Dense {
    /// The first string that isn't missing and is not valid UTF-8.
    pub fn first_non_utf8(&self) -> Option<&[u8]> {
        let strings = self.strings();
        let first = strings.offsets[0];
        let are_whole = |all: &str| strings.offsets.iter().all(|offset| all.is_char_boundary(offset - first));
        if str::from_utf8(strings.joined()).is_ok_and(are_whole) {
            return None;
        }
        let mut present = strings.iter().enumerate().filter(|&(at, _)| !self.is_missing(at)).map(|(_, string)| string);
        present.find(|string| str::from_utf8(string).is_err())
    }
}

pub struct StringsBuilder {
    offsets: Vec<usize>,
    /// A string may be written here piece by piece, and then closed with [`Self::end`].
    pub bytes: Vec<u8>,
}

impl StringsBuilder {
    /// [`Self::push_from`] needs this much room to spare.
    pub const SHORT: usize = 16;

    pub fn with_capacity(strings: usize, bytes: usize) -> StringsBuilder {
        let mut offsets = Vec::with_capacity(strings + 1);
        offsets.push(0);
        StringsBuilder { offsets, bytes: Vec::with_capacity(bytes) }
    }

    #[inline]
    pub fn get(&self, index: usize) -> &[u8] {
        &self.bytes[self.offsets[index]..self.offsets[index + 1]]
    }

    /// The number of closed strings.
    pub fn count(&self) -> usize {
        self.offsets.len() - 1
    }

    #[inline]
    pub fn end(&mut self) {
        self.offsets.push(self.bytes.len());
    }

    #[inline]
    pub fn push(&mut self, string: &[u8]) {
        self.bytes.extend_from_slice(string);
        self.end();
    }

    #[inline(always)]
    pub fn push_from(&mut self, text: &[u8], part: Range<usize>) {
        self.extend_from(text, part);
        self.end();
    }

    /// Adds a part of `text` to the open string. Copying a fixed number of bytes and dropping the excess beats a call to copy few.
    #[inline(always)]
    pub fn extend_from(&mut self, text: &[u8], part: Range<usize>) {
        match text[part.start..].first_chunk::<{ Self::SHORT }>() {
            Some(padded) if part.len() <= Self::SHORT => {
                self.bytes.reserve(Self::SHORT);
                self.bytes.spare_capacity_mut()[..Self::SHORT].write_copy_of_slice(padded);
                // SAFETY: at least so many bytes after the end have just been written.
                unsafe { self.bytes.set_len(self.bytes.len() + part.len()) }
            }
            _ => self.extend_long(&text[part]),
        }
    }

    /// Inlined, it would be merged with the short copy into one call.
    #[inline(never)]
    fn extend_long(&mut self, text: &[u8]) {
        self.bytes.extend_from_slice(text);
    }

    pub fn truncate(&mut self, count: usize) {
        self.offsets.truncate(count + 1);
        self.bytes.truncate(self.offsets[self.offsets.len() - 1]);
    }

    pub fn push_all(&mut self, strings: Strings) {
        let shift = self.bytes.len().wrapping_sub(strings.offsets[0]);
        self.offsets.extend(strings.offsets[1..].iter().map(|offset| offset.wrapping_add(shift)));
        self.bytes.extend_from_slice(strings.joined());
    }

    pub fn finish(self, shape: &[usize]) -> Dense {
        Dense::from_offsets(shape, Buffer::from(self.offsets), Buffer::from(self.bytes))
    }

    pub fn into_vector(self) -> Dense {
        let count = self.count();
        self.finish(&[count])
    }
}

impl Default for StringsBuilder {
    fn default() -> StringsBuilder {
        StringsBuilder::with_capacity(0, 0)
    }
}

impl<S: AsRef<[u8]>> FromIterator<S> for StringsBuilder {
    fn from_iter<I: IntoIterator<Item = S>>(strings: I) -> StringsBuilder {
        let strings = strings.into_iter();
        let mut builder = StringsBuilder::with_capacity(strings.size_hint().0, 0);
        strings.for_each(|string| builder.push(string.as_ref()));
        builder
    }
}
