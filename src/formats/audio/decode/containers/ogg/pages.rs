//! Ogg's pages, and the packets in them.

use std::borrow::Cow;

use symphonia::core::checksum::Crc32;
use symphonia::core::io::Monitor;

use crate::error::Result;
use crate::formats::audio::decode::containers::without_stray;
use crate::formats::audio::decode::fields::Fields;
use crate::formats::audio::decode::{damaged, intact, unsupported};

pub struct Page<'a> {
    is_continued: bool,
    is_first: bool,
    pub is_last: bool,
    /// The count of samples at the end of its last whole packet.
    pub granule: i64,
    stream: u64,
    number: u64,
    /// The sizes of the pieces in `body`. One of under 255 bytes ends a packet.
    sizes: &'a [u8],
    body: &'a [u8],
}

impl<'a> Page<'a> {
    fn take(rest: &mut &'a [u8]) -> Option<Page<'a>> {
        let head: &[u8; 27] = rest.first_chunk().filter(|head| head.starts_with(b"OggS\0"))?;
        let sizes = rest.get(27..27 + usize::from(head[26]))?;
        let page = rest.get(..27 + sizes.iter().map(|&size| 1 + usize::from(size)).sum::<usize>())?;
        let field = |at: usize, width: u64| Fields::little(&head[at..]).number(width).ok();
        let mut checksum = Crc32::new(0);
        [&page[..22], &[0; 4], &page[26..]].iter().for_each(|part| checksum.process_buf_bytes(part));
        if u64::from(checksum.crc()) != field(22, 4)? {
            return None;
        }
        *rest = &rest[page.len()..];
        Some(Page {
            is_continued: head[5] & 1 != 0,
            is_first: head[5] & 2 != 0,
            is_last: head[5] & 4 != 0,
            granule: field(6, 8)? as i64,
            stream: field(14, 4)?,
            number: field(18, 4)?,
            sizes,
            body: &page[27 + sizes.len()..],
        })
    }
}

/// The packets of one stream, a page at a time.
pub struct Stream<'a> {
    rest: &'a [u8],
    /// The last page that was read, and the packets that end on it.
    pub page: Page<'a>,
    pub packets: Vec<Cow<'a, [u8]>>,
    /// The start of a packet that goes on in the next page.
    unfinished: Vec<u8>,
}

impl<'a> Stream<'a> {
    /// The first pages of all streams come first. This takes the first stream that is a sound.
    pub fn open(mut rest: &'a [u8]) -> Result<Stream<'a>> {
        let mut is_speex = false;
        loop {
            let page = Page::take(&mut rest).ok_or_else(|| damaged("one of its first pages is damaged"))?;
            if !page.is_first {
                return Err(if is_speex {
                    unsupported("Speex")
                } else {
                    damaged("no sound begins in its first pages")
                });
            }
            is_speex |= page.body.starts_with(b"Speex");
            if [&b"\x01vorbis"[..], b"OpusHead", b"\x7fFLAC"].iter().any(|word| page.body.starts_with(word)) {
                let mut stream = Stream { rest, page, packets: vec![], unfinished: vec![] };
                stream.split_page();
                return Ok(stream);
            }
        }
    }

    fn split_page(&mut self) {
        let mut body = self.page.body;
        for sizes in self.page.sizes.split_inclusive(|&size| size < 255) {
            let (piece, rest) = body.split_at(sizes.iter().map(|&size| usize::from(size)).sum());
            body = rest;
            if sizes.last() == Some(&255) {
                self.unfinished.extend_from_slice(piece);
            } else if !self.unfinished.is_empty() {
                self.unfinished.extend_from_slice(piece);
                self.packets.push(std::mem::take(&mut self.unfinished).into());
            } else if !piece.is_empty() {
                self.packets.push(piece.into());
            }
        }
    }

    /// Reads pages until there are packets. It gives false at the end of the stream.
    pub fn fill(&mut self) -> Result<bool> {
        while self.packets.is_empty() && !self.page.is_last && !self.is_file_over() {
            let wanted = self.page.number + 1;
            let page = Page::take(&mut self.rest).ok_or_else(|| damaged(format_args!("page {wanted} is damaged")))?;
            if page.stream == self.page.stream {
                let is_next = page.number == wanted && page.is_continued != self.unfinished.is_empty();
                intact!(is_next, "page {wanted} is missing");
                self.page = page;
                self.split_page();
            }
        }
        Ok(!self.packets.is_empty())
    }

    /// Whether there are no more pages, or the next begins a file that was joined on.
    fn is_file_over(&self) -> bool {
        self.rest.is_empty() || (self.page.number > 0 && begins_stream(self.rest))
    }

    /// Whether no more packets follow. Some writers mark the end with an empty page.
    pub fn is_at_end(&self) -> bool {
        self.page.is_last || self.rest.first_chunk::<27>().is_some_and(|head| head[5] & 4 != 0 && head[26] == 0)
    }

    /// Whether the last page had room for more, and ends with a whole packet.
    pub fn has_room(&self) -> bool {
        self.page.sizes.len() < 255 && self.unfinished.is_empty()
    }

    pub fn header(&mut self) -> Result<Cow<'a, [u8]>> {
        intact!(self.fill()?, "it ends within its headers");
        Ok(self.packets.remove(0))
    }

    /// What follows this stream and the others that were woven with it.
    pub fn finish(mut self) -> Result<&'a [u8]> {
        while self.rest.starts_with(b"OggS") && !begins_stream(self.rest) {
            let page = Page::take(&mut self.rest).ok_or_else(|| damaged("a page after its end is damaged"))?;
            intact!(page.stream != self.page.stream || page.body.is_empty(), "it has pages after its last");
        }
        // A page among stray bytes is what is left of a stream that was joined on.
        let next = without_stray(self.rest);
        intact!(!next.is_empty() || memchr::memmem::find(self.rest, b"OggS\0").is_none(), "a later part has no start");
        Ok(next)
    }
}

fn begins_stream(bytes: &[u8]) -> bool {
    matches!(bytes, [b'O', b'g', b'g', b'S', 0, flags, ..] if flags & 2 != 0)
}

/// A guess at the length of a file, for making room.
pub fn last_granule(bytes: &[u8]) -> i64 {
    let tail = &bytes[bytes.len().saturating_sub(1 << 16)..];
    let page = &tail[memchr::memmem::rfind(tail, b"OggS\0").unwrap_or(tail.len())..];
    Fields::little(page).skip(6).and_then(|fields| fields.number(8)).unwrap_or(0) as i64
}
