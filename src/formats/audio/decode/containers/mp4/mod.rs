//! M4A, MP4 and QuickTime, whole or in fragments.

mod atoms;
mod description;
mod packets;

use self::atoms::Atom;
use self::description::Description;
use self::packets::{Fragmented, Packets};
use super::{no_sound, tags, without_stray};
use crate::error::Result;
use crate::formats::audio::decode::fields::Fields;
use crate::formats::audio::decode::sound::Sound;
use crate::formats::audio::decode::track::Track;
use crate::formats::audio::decode::{damaged, intact, unsupported};

/// The atoms at the top of a file.
struct File<'a> {
    movie: Atom<'a>,
    /// Each with its offset.
    fragments: Vec<(Atom<'a>, u64)>,
    /// The size that the file's index of fragments implies.
    indexed_bytes: u64,
    rest: &'a [u8],
}

impl<'a> File<'a> {
    fn read(bytes: &'a [u8]) -> Result<File<'a>> {
        let mut fields = Fields::big(bytes);
        let mut movie: Option<Atom> = None;
        let mut is_fragmented = false;
        let mut fragments = vec![];
        let mut indexed_bytes = 0;
        while !fields.rest.is_empty() && !tags::begins(fields.rest) {
            let rest = fields.rest;
            if movie.is_some() && rest.get(4..8) == Some(b"ftyp") {
                break;
            }
            let atom = match Atom::take(&mut fields) {
                Ok(atom) => atom,
                // Without fragments, the tables will show whether any of the sound is missing.
                Err(_) if movie.is_some() && !is_fragmented => {
                    fields.rest = &[];
                    break;
                }
                Err(error) => return Err(error),
            };
            match atom.name {
                b"moov" if movie.is_none() => {
                    movie = Some(atom);
                    is_fragmented = atom.find("mvex").is_some();
                }
                b"moof" => fragments.push((atom, (bytes.len() - rest.len()) as u64)),
                b"sidx" => indexed_bytes = indexed_size(atom)?.saturating_add((bytes.len() - fields.rest.len()) as u64),
                _ if is_fragmented => intact!(atom.has_sane_name(), "a fragment has lost its header"),
                _ => {}
            }
        }
        let movie = movie.ok_or_else(|| damaged("it has no `moov` atom, which is often written last"))?;
        Ok(File { movie, fragments, indexed_bytes, rest: fields.rest })
    }
}

/// The bytes after an index that it refers to.
fn indexed_size(index: Atom) -> Result<u64> {
    let mut fields = index.fields();
    let mut size = fields.skip(8 + index.time_width())?.number(index.time_width())?;
    for _ in 0..fields.skip(2)?.number(2)? {
        size = size.saturating_add(fields.number(4)? & 0x7fff_ffff);
        fields.skip(8)?;
    }
    Ok(size)
}

/// The first track of sound that is enabled, or else the first.
fn choose_track(movie: Atom<'_>) -> Option<Atom<'_>> {
    let is_sound = |track: &Atom| track.find("mdia/hdlr").is_some_and(|kind| kind.body.get(8..12) == Some(b"soun"));
    let is_enabled = |track: &Atom| track.find("tkhd").is_some_and(|own| own.flags().is_ok_and(|flags| flags & 1 != 0));
    movie.all("trak").filter(is_sound).min_by_key(|track| !is_enabled(track))
}

fn tick_rate(header: Atom) -> Result<f64> {
    let rate = header.field_after_dates()?;
    intact!(rate > 0, "its clock has no ticks");
    Ok(rate as f64)
}

/// The seconds of the track that its edit list plays, if it has one.
fn edited(movie: Atom, track: Atom, track_tick_rate: f64) -> Result<Option<std::ops::Range<f64>>> {
    let Some(list) = track.find("edts/elst") else { return Ok(None) };
    let movie_tick_rate = tick_rate(movie.require("mvhd")?)?;
    let width = list.time_width();
    let mut fields = list.fields();
    let mut played: Option<std::ops::Range<f64>> = None;
    for _ in 0..fields.number(4)? {
        let length = fields.number(width)? as f64 / movie_tick_rate;
        let start = fields.number(width)?;
        fields.skip(4)?;
        // A start of -1 delays the track, to line it up with a video.
        if start >> (8 * width - 1) != 0 {
            continue;
        }
        let start = start as f64 / track_tick_rate;
        let end = if length > 0.0 { start + length } else { f64::INFINITY };
        played = match played {
            None => Some(start..end),
            Some(last) if (last.end - start).abs() <= 1.0 / movie_tick_rate => Some(last.start..end),
            Some(_) => return Err(unsupported("an MP4 track that is spliced from several edits")),
        };
    }
    Ok(played)
}

/// The encoder's delay in ticks, as iTunes states it: the second of some hexadecimal words.
fn itunes_delay(movie: Atom) -> Option<u64> {
    let items = movie.find("udta/meta")?.after(4).ok()?.find("ilst")?;
    let item = items.all("----").find(|item| item.find("name").is_some_and(|name| name.body.ends_with(b"iTunSMPB")))?;
    let words = str::from_utf8(item.find("data")?.body.get(8..)?).ok()?;
    u64::from_str_radix(words.split_ascii_whitespace().nth(1)?, 16).ok().filter(|&delay| delay < 16_384)
}

pub fn read<'a>(bytes: &'a [u8], sound: &mut Sound) -> Result<&'a [u8]> {
    let File { movie, fragments, indexed_bytes, rest } = File::read(bytes)?;
    intact!(indexed_bytes <= bytes.len() as u64, "it has {} of its {indexed_bytes} bytes", bytes.len());
    let atom = choose_track(movie).ok_or_else(no_sound)?;
    let tick_rate = tick_rate(atom.require("mdia/mdhd")?)?;
    let tables = atom.require("mdia/minf/stbl")?;
    let description = Description::read(tables)?;

    let mut packets = Packets::new(&bytes[..bytes.len() - rest.len()]);
    packets.add_tables(tables, description.pcm()?.map(|pcm| pcm.sample_bytes() as u64))?;
    let defaults = movie.find("mvex").into_iter().flat_map(|own| own.all("trex")).take(256).collect();
    let fragmented = Fragmented { id: atom.require("tkhd")?.field_after_dates()?, tick_rate, defaults };
    for &(fragment, start) in &fragments {
        packets.add_fragment(fragment, start, &fragmented)?;
    }
    intact!(!packets.list.is_empty(), "it has headers but no samples");

    let played = edited(movie, atom, tick_rate)?.unwrap_or(0.0..f64::INFINITY);
    // The header of a fragmented file is written before its length is known.
    let end = if fragments.is_empty() { (played.end * tick_rate).round() as u64 } else { u64::MAX };
    let mut track = Track::new(description.decoder()?, sound)?;
    track.start = if played.start > 0.0 { played.start } else { itunes_delay(movie).unwrap_or(0) as f64 / tick_rate };
    track.expected = packets.time.min(end) as f64 / tick_rate + 0.2;
    // An edit's length is rounded, often to milliseconds, so the packet in which it ends is kept whole.
    packets.list.iter().take_while(|packet| packet.time < end).try_for_each(|packet| track.play(packet.bytes))?;
    Ok(without_stray(rest))
}
