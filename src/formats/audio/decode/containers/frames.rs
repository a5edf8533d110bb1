//! MP3, MP2 and AAC (ADTS) files, which are bare runs of frames. Each frame must begin where the last one ends.

use super::tags;
use crate::error::Result;
use crate::formats::audio::decode::codecs::{self, mpeg};
use crate::formats::audio::decode::fields::Fields;
use crate::formats::audio::decode::intact;
use crate::formats::audio::decode::sound::Sound;
use crate::formats::audio::decode::track::Track;
use crate::formats::audio::signature::Container;

/// An MP3 decoder's output lags by this many samples, on top of the delay that the encoder states.
const DECODER_DELAY: u64 = 529;
/// More samples than the delay and the padding of an MP3 can come to.
const MOST_ADDED: u64 = 12_000;

/// The size that the frame at the front of `bytes` states.
fn frame_size(bytes: &[u8]) -> Option<usize> {
    match *bytes {
        [0xff, 0xf0 | 0xf1 | 0xf8 | 0xf9, _, high, middle, low, _, ..] => {
            let size = usize::from(high & 3) << 11 | usize::from(middle) << 3 | usize::from(low >> 5);
            (size > 7).then_some(size)
        }
        _ => mpeg::Header::parse(bytes).map(|header| header.bytes),
    }
}

/// Whether two frames have one codec and one rate.
fn are_alike(one: &[u8], other: &[u8]) -> bool {
    one[1] & 0xfe == other[1] & 0xfe && one[2] & 0x0c == other[2] & 0x0c
}

/// The first place where several frames follow each other, which chance doesn't bring about.
fn find_run(bytes: &[u8]) -> Option<&[u8]> {
    memchr::memchr_iter(0xff, bytes).map(|at| &bytes[at..]).find(|&first| {
        let next = |frame: &&[u8]| Some(first.len() - frame.len() + frame_size(frame)?);
        let frames = std::iter::successors(Some(first), |frame| first.get(next(frame)?..));
        frames.take(4).filter(|frame| frame_size(frame).is_some() && are_alike(first, frame)).count() == 4
    })
}

pub fn occur_in(bytes: &[u8]) -> bool {
    find_run(bytes).is_some()
}

/// Steps over stray bytes before the first frame, if it is sure that they are not the remains of earlier frames.
pub fn find_start(bytes: &[u8]) -> Option<&[u8]> {
    if frame_size(bytes).is_some() {
        return Some(bytes);
    }
    let run = find_run(bytes)?;
    let is_padding = bytes[..bytes.len() - run.len()].iter().all(|&byte| byte == 0);
    (is_padding || Summary::parse(run).is_some()).then_some(run)
}

/// What an MP3's encoder states in a first frame that holds no sound.
#[derive(Default)]
struct Summary {
    frames: Option<u64>,
    /// The size of the frames, this one included.
    bytes: Option<u64>,
    /// The samples that the encoder added before the sound and after it.
    added: Option<[u64; 2]>,
}

impl Summary {
    fn parse(frame: &[u8]) -> Option<Summary> {
        let header = mpeg::Header::parse(frame).filter(|header| header.is_mp3)?;
        let frame = frame.get(..header.bytes)?;
        if let Some(fraunhofer) = frame.get(36..54).filter(|body| body.starts_with(b"VBRI")) {
            let mut fields = Fields::big(&fraunhofer[10..]);
            return Some(Summary { bytes: fields.number(4).ok(), frames: fields.number(4).ok(), added: None });
        }
        let mut fields = Fields::big(frame.get(header.side_info_end()..)?);
        if !matches!(fields.take(4).ok()?, b"Xing" | b"Info") {
            return None;
        }
        let flags = fields.number(4).ok()?;
        let mut count = |flag: u64| if flags & flag == 0 { None } else { fields.number(4).ok().filter(|&own| own > 0) };
        let frames = count(1);
        let bytes = count(2);
        let table_bytes = if flags & 4 == 0 { 0 } else { 100 };
        let quality_bytes = if flags & 8 == 0 { 0 } else { 4 };
        let encoder = fields.rest.get(table_bytes + quality_bytes..).and_then(|rest| rest.get(..24));
        let added = encoder.filter(|own| matches!(&own[..4], b"LAME" | b"Lavf" | b"Lavc")).and_then(|own| {
            let both = Fields::big(&own[21..]).number(3).ok()?;
            Some([both >> 12, both & 0xfff])
        });
        Some(Summary { frames, bytes, added })
    }
}

/// The frames that one encoder wrote.
struct Part<'a> {
    frames: Vec<&'a [u8]>,
    rest: &'a [u8],
}

impl<'a> Part<'a> {
    /// `rest` begins at the first frame of sound, which lies `summary_bytes` into the part.
    fn find(mut rest: &'a [u8], summary: &Summary, summary_bytes: usize, most_frames: u64) -> Part<'a> {
        let mut frames: Vec<&[u8]> = vec![];
        let mut bytes = summary_bytes as u64;
        while (frames.len() as u64) < most_frames {
            // A broadcast has tags between its frames.
            let next = if frame_size(rest).is_some() { rest } else { tags::skip(rest) };
            let is_counted = summary.frames == Some(frames.len() as u64);
            if is_counted && (summary.bytes == Some(bytes) || next.len() < rest.len()) {
                break;
            }
            let Some(frame) = frame_size(next).and_then(|size| next.get(..size)) else { break };
            if frames.first().is_some_and(|first| !are_alike(first, frame)) || Summary::parse(frame).is_some() {
                break;
            }
            frames.push(frame);
            bytes += frame.len() as u64;
            rest = &next[frame.len()..];
        }
        Part { frames, rest }
    }
}

pub fn read<'a>(bytes: &'a [u8], sound: &mut Sound) -> Result<&'a [u8]> {
    let header = mpeg::Header::parse(bytes);
    let summary = Summary::parse(bytes);
    let summary_bytes = summary.as_ref().and(header).map_or(0, |header| header.bytes);
    let summary = summary.unwrap_or_default();
    let mut most_frames = u64::MAX;
    if let Some(header) = header {
        sound.set_format(header.format)?;
        most_frames = sound.still_needed().saturating_add(MOST_ADDED) / header.samples;
    }
    let Part { frames, rest } = Part::find(&bytes[summary_bytes..], &summary, summary_bytes, most_frames);
    let found = frames.len() as u64;
    intact!(found > 0, "its last frame is not whole");

    let decoder = match header {
        Some(_) => mpeg::decoder(),
        None => codecs::aac(None)?,
    };
    let mut track = Track::new(decoder, sound)?;
    // Some encoders count the summary's frame too.
    let is_as_stated = summary.frames == Some(found)
        || (summary.frames == Some(found + 1) && summary.bytes == Some((bytes.len() - rest.len()) as u64));
    if let Some(header) = header {
        let seconds = |samples: u64| samples as f64 / header.format.rate as f64;
        track.expected = seconds(found * header.samples);
        if let Some([delay, padding]) = summary.added {
            track.start = seconds(delay + DECODER_DELAY);
            if let Some(stated) =
                summary.frames.filter(|stated| is_as_stated && stated * header.samples >= delay + padding)
            {
                track.end = seconds((stated * header.samples + DECODER_DELAY).saturating_sub(padding));
            }
        }
    }
    frames.iter().try_for_each(|frame| track.play(frame))?;
    if let Some(stated) = summary.frames.filter(|&stated| found < stated && !is_as_stated) {
        intact!(sound.is_complete(), "it has {found} of its {stated} frames");
    }

    let next = tags::skip(rest);
    // Stray bytes after the last frame are harmless if the frames were counted. So are zeros too few to have been a
    // frame, which can be told only at a constant bit rate.
    let size = frames[0].len();
    let is_padding = rest.len() + 1 < size
        && rest.iter().all(|&byte| byte == 0)
        && frames.iter().all(|frame| frame.len().abs_diff(size) <= 1);
    let is_stray = frame_size(next).is_none() && Container::of(next).is_none();
    Ok(if is_padding || (is_as_stated && is_stray && !occur_in(next)) { &[] } else { rest })
}
