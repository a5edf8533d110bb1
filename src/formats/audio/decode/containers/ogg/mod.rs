//! Ogg, with Vorbis, Opus or FLAC. Pages are numbered and have checksums, and the last is marked, so no loss is unseen.

mod pages;

use self::pages::{Stream, last_granule};
use super::{MOST_GAP, is_by_ffmpeg};
use crate::error::Result;
use crate::formats::audio::decode::codecs::{self, Decoder, opus};
use crate::formats::audio::decode::fields::{Endian, Fields};
use crate::formats::audio::decode::sound::Sound;
use crate::formats::audio::decode::track::Track;
use crate::formats::audio::decode::{damaged, intact};

/// FFmpeg ends a page when it holds this many seconds, and not before unless the file ends.
const FULL_PAGE: f64 = 1.0;

struct Headers {
    decoder: Box<dyn Decoder>,
    clock: Clock,
    /// The encoder's delay, in granules.
    delay: i64,
    is_by_ffmpeg: bool,
}

/// A granule is a sample, except that Opus counts them at its full rate.
#[derive(Clone, Copy)]
struct Clock {
    rate: i64,
    granules_per_sample: i64,
}

impl Clock {
    /// It rounds down to a whole sample.
    fn seconds(self, granules: i64) -> f64 {
        (granules / self.granules_per_sample) as f64 / self.rate as f64
    }

    fn granules(self, seconds: f64) -> i64 {
        (seconds * (self.rate * self.granules_per_sample) as f64).round() as i64
    }
}

impl Headers {
    fn read(stream: &mut Stream) -> Result<Headers> {
        let head = stream.header()?;
        let comments = stream.header()?;
        // The comments begin with a word, which is as long as this.
        let word_bytes;
        let mut delay = 0;
        let decoder = if let Some(head) = head.strip_prefix(b"OpusHead") {
            let head = opus::Head::parse(head, Endian::Little)?;
            word_bytes = 8;
            delay = head.delay as i64;
            head.decoder(head.natural_rate())?
        } else if head.starts_with(b"\x01vorbis") {
            word_bytes = 7;
            codecs::vorbis(&head, &stream.header()?)?
        } else {
            word_bytes = 4;
            // FLAC's other blocks come next. A frame is told from those by its first byte.
            while stream.fill()? && stream.packets[0][0] != 0xff {
                stream.header()?;
            }
            codecs::flac(Fields::big(&head).skip(17)?.rest)?
        };
        let rate = decoder.format().expect("these codecs state their format").rate as i64;
        let granules_per_sample = if head.starts_with(b"OpusHead") { opus::FULL_RATE as i64 / rate } else { 1 };
        let is_by_ffmpeg = comments.get(word_bytes..).is_some_and(is_by_ffmpeg);
        Ok(Headers { decoder, clock: Clock { rate, granules_per_sample }, delay, is_by_ffmpeg })
    }
}

pub fn read<'a>(bytes: &'a [u8], sound: &mut Sound) -> Result<&'a [u8]> {
    let mut stream = Stream::open(bytes)?;
    let Headers { decoder, clock, delay, is_by_ffmpeg } = Headers::read(&mut stream)?;
    let mut track = Track::new(decoder, sound)?;
    track.expected = clock.seconds(last_granule(bytes));
    // The granule at the start of the first packet. It is above 0 in a part that was cut from a longer stream.
    let mut origin = None;
    let mut is_page_short = false;
    while !track.sound.is_complete() && stream.fill()? {
        let packets = std::mem::take(&mut stream.packets);
        let page_start = track.time();
        if origin.is_some() && !stream.is_at_end() {
            packets.iter().try_for_each(|packet| track.play(packet))?;
        } else {
            packets.iter().try_for_each(|packet| track.hold(packet))?;
            let granule = stream.page.granule;
            let origin = *origin.get_or_insert_with(|| {
                let origin = granule.saturating_sub(clock.granules(track.time()));
                // A first page that counts too few samples trims the start, unless it is the last page too.
                if stream.is_at_end() || granule == -1 { origin.max(0) } else { origin }
            });
            let trimmed = delay.saturating_sub(origin.min(0));
            track.start = clock.seconds(trimmed);
            if stream.is_at_end() && granule >= 0 {
                track.end = track.start + clock.seconds(granule.saturating_sub(origin).saturating_sub(trimmed));
                let gap = track.end - track.time();
                intact!(gap <= MOST_GAP, "it lacks {gap:.2} s of the {:.2} s that it states", track.end);
            }
            track.release()?;
        }
        is_page_short = track.time() - page_start < 0.95 * FULL_PAGE && stream.has_room();
    }
    if sound.is_complete() {
        return Ok(&[]);
    }
    // FFmpeg marks no last page in the segments that it cuts from a longer sound.
    let is_segment = is_by_ffmpeg && (is_page_short || origin.is_some_and(|origin| clock.seconds(origin) > MOST_GAP));
    if !stream.page.is_last && !is_segment {
        let help = "fetch it again; or if its writer marks no end, mend it with `ffmpeg -i FILE -c copy out.ogg`";
        return Err(damaged("its last page is missing").with_help(help));
    }
    stream.finish()
}
