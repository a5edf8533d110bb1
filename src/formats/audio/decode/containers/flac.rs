//! FLAC. A frame states no size, so it ends where its checksum holds and the next frame in order begins.

use memchr::memmem;
use symphonia::core::checksum::{Crc8Ccitt, Crc16Ansi};
use symphonia::core::io::Monitor;

use super::{is_boundary, is_by_ffmpeg, without_stray};
use crate::error::Result;
use crate::formats::audio::decode::fields::Fields;
use crate::formats::audio::decode::sound::{Format, Sound};
use crate::formats::audio::decode::track::Track;
use crate::formats::audio::decode::{codecs, damaged, intact};

const RATES: [u64; 12] = [0, 88_200, 176_400, 192_000, 8_000, 16_000, 22_050, 24_000, 32_000, 44_100, 48_000, 96_000];

/// The header of a frame.
#[derive(Clone, Copy)]
struct Frame {
    /// Its place among the frames, or in some streams that of its first sample.
    number: u64,
    samples: u64,
    channels: u8,
    /// The rate and the bits in a value are 0 where it leaves them to the file's header.
    rate: u64,
    bits: u8,
}

impl Frame {
    fn parse(bytes: &[u8]) -> Option<Frame> {
        let &[0xff, 0xf8 | 0xf9, sizes, layout, lead] = bytes.first_chunk()? else { return None };
        // The number is spelt like a character in UTF-8.
        let (tail, mut rest) = bytes[5..].split_at_checked(lead.leading_ones().saturating_sub(1) as usize)?;
        let first = u64::from(lead) & 0x7f >> lead.leading_ones();
        let number = tail.iter().fold(first, |number, &byte| number << 6 | u64::from(byte & 0x3f));
        let mut field = |width: usize| Fields::big(rest.split_off(..width)?).number(width as u64).ok();
        let samples = match sizes >> 4 {
            0 => return None,
            1 => 192,
            code @ 2..=5 => 144 << code,
            code @ 6..=7 => field(usize::from(code) - 5)? + 1,
            code => 1 << code,
        };
        let rate = match sizes & 15 {
            12 => field(1)? * 1000,
            13 => field(2)?,
            14 => field(2)? * 10,
            code => *RATES.get(usize::from(code))?,
        };
        let bits = [0, 8, 12, 0, 16, 20, 24, 32][usize::from(layout >> 1 & 7)];
        field(1)?;
        let mut checksum = Crc8Ccitt::new(0);
        checksum.process_buf_bytes(&bytes[..bytes.len() - rest.len()]);
        let channels = if layout >> 4 < 8 { (layout >> 4) + 1 } else { 2 };
        (checksum.crc() == 0).then_some(Frame { number, samples, channels, rate, bits })
    }

    fn fits(self, format: Format) -> bool {
        usize::from(self.channels) == format.channels && [0, format.rate as u64].contains(&self.rate)
    }

    /// A STREAMINFO block for a stream of such frames.
    fn as_info(self) -> Vec<u8> {
        let format = self.rate << 44 | u64::from(self.channels - 1) << 41 | u64::from(self.bits.max(1) - 1) << 36;
        [&[0, 16, 0xff, 0xff, 0, 0, 0, 0, 0, 0], &format.to_be_bytes()[..], &[0; 16]].concat()
    }

    fn follows(self, last: Frame) -> bool {
        self.number == last.number + 1 || self.number == last.number + last.samples
    }

    /// Far more than an encoder needs for it, which bounds the search for its end.
    fn most_bytes(self) -> usize {
        1024 + 16 * self.samples as usize * usize::from(self.channels)
    }
}

/// What the blocks before the frames say.
struct Metadata<'a> {
    info: &'a [u8],
    /// 0 if the encoder didn't know it.
    total: u64,
    /// Whether it was written by FFmpeg, which keeps the total of a longer file when it copies a part of that.
    may_be_copied: bool,
}

impl<'a> Metadata<'a> {
    fn read(fields: &mut Fields<'a>) -> Result<Metadata<'a>> {
        let mut info = None;
        let mut may_be_copied = false;
        loop {
            let kind = fields.number(1)?;
            let size = fields.number(3)?;
            let body = fields.take(size)?;
            match kind & 0x7f {
                0 => info = Some(body),
                4 => may_be_copied = is_by_ffmpeg(body),
                _ => {}
            }
            if kind & 0x80 != 0 {
                let info = info.ok_or_else(|| damaged("it has no STREAMINFO block"))?;
                let total = Fields::big(info).skip(13)?.number(5)? & 0xf_ffff_ffff;
                return Ok(Metadata { info, total, may_be_copied });
            }
        }
    }
}

pub fn read<'a>(bytes: &'a [u8], sound: &mut Sound) -> Result<&'a [u8]> {
    let mut fields = Fields::big(&bytes[4..]);
    let metadata = Metadata::read(&mut fields)?;
    read_frames(fields.rest, metadata, sound)
}

/// Whether `bytes` are frames that were cut from a file without its header. Those of AAC begin much alike.
pub fn begins_bare(bytes: &[u8]) -> bool {
    Frame::parse(bytes).is_some_and(|frame| Frames { stored: bytes, at: 0, frame, position: 0 }.advance())
}

pub fn read_bare<'a>(bytes: &'a [u8], sound: &mut Sound) -> Result<&'a [u8]> {
    let info = Frame::parse(bytes).map(Frame::as_info).unwrap_or_default();
    read_frames(bytes, Metadata { info: &info, total: 0, may_be_copied: true }, sound)
}

fn read_frames<'a>(stored: &'a [u8], metadata: Metadata, sound: &mut Sound) -> Result<&'a [u8]> {
    let total = metadata.total;
    let decoder = codecs::flac(metadata.info)?;
    let format = decoder.format().expect("FLAC states its format");
    let mut track = Track::new(decoder, sound)?;
    let Some(first) = Frame::parse(stored) else {
        intact!(total == 0 && is_boundary(stored), "its first frame is missing");
        return Ok(stored);
    };
    // A part that was cut from a longer file may state the total of that. It still ends with a whole frame.
    let is_total_firm = first.number == 0 && !metadata.may_be_copied;
    match track.sound.expect(total) {
        Err(too_large) if is_total_firm => return Err(too_large),
        _ => {}
    }

    let mut frames = Frames { stored, at: 0, frame: first, position: 0 };
    frames.leap_toward(track.sound.unwanted());
    track.sound.pass(frames.position);
    while !track.sound.is_complete() {
        let Frames { at, frame, position, .. } = frames;
        let rest = &stored[at..];
        let is_last = !frames.advance();
        let size =
            if is_last { last_size(rest, frame, position + frame.samples == total) } else { Some(frames.at - at) };
        let size = size.ok_or_else(|| damaged(format_args!("it breaks off at sample {position}")))?;
        intact!(frame.fits(format), "its format changes at sample {position}");
        if frame.samples <= track.sound.unwanted() {
            track.sound.pass(frame.samples);
        } else {
            track.play(&rest[..size])?;
        }
        if is_last {
            let found = position + frame.samples;
            let is_whole = found >= total || !is_total_firm || track.sound.is_complete();
            intact!(is_whole, "it has {found} of its {total} samples");
            return Ok(without_stray(&rest[size..]));
        }
    }
    Ok(&[])
}

#[derive(Clone, Copy)]
struct Frames<'a> {
    stored: &'a [u8],
    /// Where `frame` begins in `stored`.
    at: usize,
    frame: Frame,
    /// The samples before it.
    position: u64,
}

impl Frames<'_> {
    /// The headers in a range of bytes, and whatever happens to look like one.
    fn headers(self, from: usize, length: usize) -> impl Iterator<Item = (usize, Frame)> {
        let near = &self.stored[from.min(self.stored.len())..self.stored.len().min(from + length)];
        let starts = memmem::find_iter(near, &self.stored[..2]).map(move |start| from + start);
        starts.filter_map(move |start| Some((start, Frame::parse(&self.stored[start..])?)))
    }

    /// Moves on, if this frame is whole and the next in order follows it.
    fn advance(&mut self) -> bool {
        let mut checksum = Crc16Ansi::new(0);
        let mut checked = self.at;
        let next = self.headers(self.at + 1, self.frame.most_bytes()).find(|&(start, next)| {
            checksum.process_buf_bytes(&self.stored[checked..start]);
            checked = start;
            checksum.crc() == 0 && next.follows(self.frame)
        });
        let Some((at, frame)) = next else { return false };
        *self = Frames { stored: self.stored, at, frame, position: self.position + self.frame.samples };
        true
    }

    /// Moves toward a sample without reading all the frames before it. A leap is short beside the way already gone, so
    /// one that lands in a file joined on finds a lower number, and is taken back.
    fn leap_toward(&mut self, target: u64) {
        const LEAST_LEAP: usize = 16 << 10;
        let mut longest = usize::MAX;
        while self.position + self.frame.samples <= target && longest >= LEAST_LEAP {
            let last = *self;
            if !self.advance() {
                return;
            }
            let leap = longest.min(self.at / 8);
            if leap < LEAST_LEAP {
                continue;
            }
            let samples_per_number = last.frame.samples / (self.frame.number - last.frame.number);
            let landed = self.headers(self.at + leap, self.frame.most_bytes()).next().and_then(|(at, frame)| {
                let position = self.position + frame.number.checked_sub(self.frame.number)? * samples_per_number;
                let landed = Frames { at, frame, position, ..*self };
                (position <= target && { landed }.advance()).then_some(landed)
            });
            match landed {
                Some(landed) => *self = landed,
                None => longest = leap / 2,
            }
        }
    }
}

/// The size of a frame that no other follows. If it completes the stated total, anything may come after it.
fn last_size(rest: &[u8], frame: Frame, is_expected: bool) -> Option<usize> {
    let mut checksum = Crc16Ansi::new(0);
    let mut size = None;
    for (at, &byte) in rest.iter().enumerate().take(frame.most_bytes()) {
        checksum.process_byte(byte);
        if checksum.crc() == 0 {
            if is_boundary(&rest[at + 1..]) {
                return Some(at + 1);
            }
            size = Some(at + 1);
        }
    }
    size.filter(|_| is_expected)
}
