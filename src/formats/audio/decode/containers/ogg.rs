//! Ogg, with Vorbis, Opus or FLAC. Pages are numbered and have checksums, and the last is marked, so no loss is unseen.

use std::borrow::Cow;

use symphonia::core::checksum::Crc32;
use symphonia::core::io::Monitor;

use super::next_file;
use crate::error::Result;
use crate::formats::audio::decode::codecs::{self, opus};
use crate::formats::audio::decode::fields::{Endian, Fields};
use crate::formats::audio::decode::sound::Sound;
use crate::formats::audio::decode::track::Track;
use crate::formats::audio::decode::{damaged, intact, unsupported};

struct Page<'a> {
    is_continued: bool,
    is_first: bool,
    is_last: bool,
    /// The count of samples at the end of its last whole packet.
    granule: i64,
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
struct Stream<'a> {
    rest: &'a [u8],
    /// The last page that was read, and the packets that end on it.
    page: Page<'a>,
    packets: Vec<Cow<'a, [u8]>>,
    /// The start of a packet that goes on in the next page.
    unfinished: Vec<u8>,
}

impl<'a> Stream<'a> {
    /// The first pages of all streams come first. This takes the first stream that is a sound.
    fn open(mut rest: &'a [u8]) -> Result<Stream<'a>> {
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
    fn fill(&mut self) -> Result<bool> {
        while self.packets.is_empty() && !self.page.is_last {
            let wanted = self.page.number + 1;
            intact!(!self.rest.is_empty(), "its last page is missing");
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

    fn header(&mut self) -> Result<Cow<'a, [u8]>> {
        intact!(self.fill()?, "it ends within its headers");
        Ok(self.packets.remove(0))
    }

    /// What follows this stream and the others that were woven with it.
    fn finish(mut self) -> Result<&'a [u8]> {
        while self.rest.starts_with(b"OggS") && self.rest.get(5).is_some_and(|flags| flags & 2 == 0) {
            let page = Page::take(&mut self.rest).ok_or_else(|| damaged("a page after its end is damaged"))?;
            intact!(page.stream != self.page.stream || page.body.is_empty(), "it has pages after its last");
        }
        // A page among stray bytes is what is left of a stream that was joined on.
        let next = next_file(self.rest);
        intact!(!next.is_empty() || memchr::memmem::find(self.rest, b"OggS\0").is_none(), "a later part has no start");
        Ok(next)
    }
}

pub fn read<'a>(bytes: &'a [u8], sound: &mut Sound) -> Result<&'a [u8]> {
    let mut stream = Stream::open(bytes)?;
    let head = stream.header()?;
    let mut delay = 0;
    let mut granule_rate = None;
    let decoder = if let Some(head) = head.strip_prefix(b"OpusHead") {
        let head = opus::Head::parse(head, Endian::Little)?;
        stream.header()?;
        delay = head.delay as i64;
        granule_rate = Some(opus::FULL_RATE as usize);
        head.decoder(head.natural_rate())?
    } else if head.starts_with(b"\x01vorbis") {
        stream.header()?;
        codecs::vorbis(&head, &stream.header()?)?
    } else {
        // FLAC's other blocks come next. A frame is told from those by its first byte.
        while stream.fill()? && stream.packets[0][0] != 0xff {
            stream.header()?;
        }
        codecs::flac(Fields::big(&head).skip(17)?.rest)?
    };
    let rate = decoder.format().expect("these codecs state their format").rate;
    let granule_rate = granule_rate.unwrap_or(rate);
    // A time is rounded down to a whole sample.
    let seconds = |granules: i64| (granules / (granule_rate / rate) as i64) as f64 / rate as f64;
    let mut track = Track::new(decoder, sound)?;
    track.start = seconds(delay);
    track.expect(seconds(last_granule(bytes)));

    // The granule at the start of the first packet. It is above 0 in a part that was cut from a longer stream.
    let mut origin = None;
    while !track.sound.is_complete() && stream.fill()? {
        let Page { granule, is_last, .. } = stream.page;
        let packets = std::mem::take(&mut stream.packets);
        let is_last = is_last || is_only_mark_left(stream.rest);
        if origin.is_some() && !is_last {
            packets.iter().try_for_each(|packet| track.play(packet))?;
            continue;
        }
        packets.iter().try_for_each(|packet| track.hold(packet))?;
        let origin = *origin.get_or_insert_with(|| {
            let origin = granule.saturating_sub((track.time() * granule_rate as f64).round() as i64);
            // A first page that counts too few samples trims the start, unless it is the last page too.
            if is_last || granule < 0 { origin.max(0) } else { origin }
        });
        let trimmed = delay.saturating_sub(origin.min(0));
        track.start = seconds(trimmed);
        if is_last && granule >= 0 {
            track.end = track.start + seconds(granule.saturating_sub(origin).saturating_sub(trimmed));
        }
        track.release()?;
    }
    if sound.is_complete() { Ok(&[]) } else { stream.finish() }
}

/// Whether the next page is an empty one that only marks the end.
fn is_only_mark_left(rest: &[u8]) -> bool {
    rest.first_chunk::<27>().is_some_and(|head| head[5] & 4 != 0 && head[26] == 0)
}

/// A guess at the length, for making room.
fn last_granule(bytes: &[u8]) -> i64 {
    let page = memchr::memmem::rfind(&bytes[bytes.len().saturating_sub(1 << 16)..], b"OggS\0");
    let page = page.map_or(&[][..], |at| &bytes[bytes.len().saturating_sub(1 << 16) + at..]);
    Fields::little(page).skip(6).and_then(|fields| fields.number(8)).unwrap_or(0) as i64
}
