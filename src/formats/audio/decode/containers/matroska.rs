//! WebM and Matroska.
//!
//! The elements form a tree, but a recorder leaves the sizes of the segment and its clusters unknown. So the file is
//! read as one flat list, in which the children of those two follow them.

use super::{MOST_GAP, next_file, no_sound};
use crate::error::Result;
use crate::formats::audio::decode::codecs::pcm::{Coding, Pcm};
use crate::formats::audio::decode::codecs::{self, Decoder, mpeg, opus};
use crate::formats::audio::decode::fields::{Endian, Fields};
use crate::formats::audio::decode::sound::{Format, Sound};
use crate::formats::audio::decode::track::Track;
use crate::formats::audio::decode::{damaged, intact, unsupported};

const FILE_HEADER: u64 = 0x1a45_dfa3;
const SEGMENT: u64 = 0x1853_8067;
const INFO: u64 = 0x1549_a966;
const TICK_NANOSECONDS: u64 = 0x2a_d7b1;
const TRACKS: u64 = 0x1654_ae6b;
const TRACK: u64 = 0xae;
const TRACK_NUMBER: u64 = 0xd7;
const TRACK_TYPE: u64 = 0x83;
const IS_DEFAULT: u64 = 0x88;
const CODEC: u64 = 0x86;
const CODEC_HEADER: u64 = 0x63a2;
const CODEC_DELAY: u64 = 0x56aa;
const CONTENT_ENCODINGS: u64 = 0x6d80;
const AUDIO: u64 = 0xe1;
const RATE: u64 = 0xb5;
const CHANNELS: u64 = 0x9f;
const BITS: u64 = 0x6264;
const CLUSTER: u64 = 0x1f43_b675;
const CLUSTER_TIME: u64 = 0xe7;
const SIMPLE_BLOCK: u64 = 0xa3;
const BLOCK_GROUP: u64 = 0xa0;
const BLOCK: u64 = 0xa1;
const PADDING: u64 = 0x75a2;
const CHECKSUM: u64 = 0xbf;
/// The other children of a segment or a cluster. Any element beyond these is damage.
const IGNORED: [u64; 9] = [0x114d_9b74, 0x1c53_bb6b, 0x1941_a469, 0x1043_a770, 0x1254_c367, 0xec, 0xa7, 0xab, 0x5854];

/// A number whose leading zeros give its width. It is returned with the bit that ends those, and that bit alone.
fn marked_number(fields: &mut Fields) -> Result<(u64, u64)> {
    let width = fields.rest.first().map_or(1, |first| first.leading_zeros() + 1);
    intact!(width <= 8, "it has zeros where an element should begin");
    Ok((fields.number(width.into())?, 1 << (7 * width)))
}

fn number(fields: &mut Fields) -> Result<u64> {
    marked_number(fields).map(|(number, mark)| number - mark)
}

/// An element's id, and its size if that is known.
fn header(fields: &mut Fields) -> Result<(u64, Option<u64>)> {
    let (id, _) = marked_number(fields)?;
    let (size, mark) = marked_number(fields)?;
    Ok((id, Some(size - mark).filter(|&size| size != mark - 1)))
}

/// The children of an element, each as its id and its body.
struct Children<'a>(Vec<(u64, &'a [u8])>);

impl<'a> Children<'a> {
    fn of(body: &'a [u8]) -> Result<Children<'a>> {
        let mut fields = Fields::big(body);
        let mut children = vec![];
        while !fields.rest.is_empty() {
            let (id, size) = header(&mut fields)?;
            children.push((id, fields.take(size.unwrap_or(fields.rest.len() as u64))?));
        }
        Ok(Children(children))
    }

    fn get(&self, id: u64) -> Option<&'a [u8]> {
        self.0.iter().find(|child| child.0 == id).map(|child| child.1)
    }

    fn number(&self, id: u64) -> Option<u64> {
        self.get(id).and_then(|body| Fields::big(body).number(body.len() as u64).ok())
    }
}

struct Block<'a> {
    seconds: f64,
    packets: Vec<&'a [u8]>,
    /// The seconds at its end that are not part of the sound.
    padding: f64,
}

/// The sound in a file.
#[derive(Default)]
struct Segment<'a> {
    entry: Option<Children<'a>>,
    blocks: Vec<Block<'a>>,
}

impl<'a> Segment<'a> {
    /// Reads up to the end of the segment, or to the start of a file that was joined on.
    fn read(&mut self, fields: &mut Fields<'a>) -> Result<()> {
        let mut tick = 1e-3;
        let mut cluster_time = 0;
        while !fields.rest.is_empty() && !fields.rest.starts_with(&FILE_HEADER.to_be_bytes()[4..]) {
            let (id, size) = header(fields)?;
            if id == CLUSTER {
                size.map_or(Ok(()), |size| check_cluster({ *fields }.take(size)?))?;
                continue;
            }
            let body = fields.take(size.ok_or_else(|| damaged("an element has no size"))?)?;
            let mut block = (body, 0);
            match id {
                INFO => tick = Children::of(body)?.number(TICK_NANOSECONDS).map_or(tick, |tick| tick as f64 * 1e-9),
                TRACKS => self.entry = choose_track(body)?,
                CLUSTER_TIME => cluster_time = Fields::big(body).number(body.len() as u64)?,
                BLOCK_GROUP => {
                    let group = Children::of(body)?;
                    // Padding is signed. Below zero it lies at the start, where no known writer puts it.
                    let is_at_end = group.get(PADDING).is_some_and(|padding| padding.first() < Some(&0x80));
                    let padding = group.number(PADDING).filter(|_| is_at_end).unwrap_or(0);
                    block = (group.get(BLOCK).ok_or_else(|| damaged("a group has no block"))?, padding);
                }
                SIMPLE_BLOCK | CHECKSUM => {}
                _ => intact!(IGNORED.contains(&id), "it has an unknown element {id:#x} among its blocks"),
            }
            if id == SIMPLE_BLOCK || id == BLOCK_GROUP {
                let (body, padding) = block;
                let mut fields = Fields::big(body);
                if Some(number(&mut fields)?) == self.entry.as_ref().and_then(|entry| entry.number(TRACK_NUMBER)) {
                    let seconds = (cluster_time as f64 + f64::from(fields.number(2)? as i16)) * tick;
                    let lacing = fields.number(1)? >> 1 & 3;
                    self.blocks.push(Block {
                        seconds,
                        packets: unlace(fields, lacing)?,
                        padding: padding as f64 * 1e-9,
                    });
                }
            }
        }
        Ok(())
    }
}

fn check_cluster(body: &[u8]) -> Result<()> {
    if let [0xbf, 0x84, a, b, c, d, rest @ ..] = body {
        let mut checksum = flate2::Crc::new();
        checksum.update(rest);
        intact!(checksum.sum() == u32::from_le_bytes([*a, *b, *c, *d]), "a cluster fails its checksum");
    }
    Ok(())
}

/// The first track of sound that is marked as a default, or else the first.
fn choose_track(tracks: &[u8]) -> Result<Option<Children<'_>>> {
    let entries = Children::of(tracks)?.0.into_iter().filter(|(id, _)| *id == TRACK);
    let entries = entries.map(|(_, body)| Children::of(body)).collect::<Result<Vec<_>>>()?;
    let sounds = entries.into_iter().filter(|entry| entry.number(TRACK_TYPE) == Some(2));
    Ok(sounds.min_by_key(|entry| entry.number(IS_DEFAULT) == Some(0)))
}

/// Splits a block into its packets. Their sizes are spelt as in Ogg (1), are equal (2), or are differences (3).
fn unlace<'a>(mut fields: Fields<'a>, lacing: u64) -> Result<Vec<&'a [u8]>> {
    let more = if lacing == 0 { 0 } else { fields.number(1)? };
    let mut sizes: Vec<u64> = vec![];
    for _ in 0..more {
        let size = match (lacing, sizes.last()) {
            (1, _) => {
                let full = fields.rest.iter().take_while(|&&byte| byte == 255).count() as u64;
                255 * full + fields.skip(full)?.number(1)?
            }
            (2, _) => fields.rest.len() as u64 / (more + 1),
            (_, None) => number(&mut fields)?,
            (_, Some(last)) => {
                let (biased, mark) = marked_number(&mut fields)?;
                last.wrapping_add(biased - mark).wrapping_sub(mark / 2 - 1)
            }
        };
        sizes.push(size);
    }
    let mut packets = sizes.into_iter().map(|size| fields.take(size)).collect::<Result<Vec<_>>>()?;
    packets.push(fields.rest);
    Ok(packets)
}

/// The decoder, and the seconds of delay that its encoder added.
fn decoder(entry: &Children, first_packet: &[u8]) -> Result<(Box<dyn Decoder>, f64)> {
    if entry.get(CONTENT_ENCODINGS).is_some() {
        return Err(unsupported("a Matroska track that is encrypted or compressed"));
    }
    let header = entry.get(CODEC_HEADER).unwrap_or_default();
    let after = |bytes: u64| Ok::<_, crate::error::Error>(Fields::big(header).skip(bytes)?.rest);
    let pcm = |coding, endian| -> Result<Box<dyn Decoder>> {
        let audio = Children::of(entry.get(AUDIO).unwrap_or_default())?;
        let rate = match (audio.get(RATE).map(<[u8]>::len), audio.number(RATE)) {
            (Some(4), Some(bits)) => f32::from_bits(bits as u32).into(),
            (_, bits) => bits.map_or(8000.0, f64::from_bits),
        };
        let format = Format::new(rate.round() as u64, audio.number(CHANNELS).unwrap_or(1))?;
        let width = audio.number(BITS).unwrap_or(0).div_ceil(8);
        Ok(Box::new(Pcm::new(format, if width == 1 { Coding::Unsigned } else { coding }, width, endian)?))
    };
    let name = entry.get(CODEC).unwrap_or_default().split(|&byte| byte == 0).next().unwrap_or_default();
    let decoder = match name {
        b"A_OPUS" => return opus::Head::parse(after(8)?, Endian::Little)?.full_rate_decoder(),
        b"A_VORBIS" => match unlace(Fields::big(header), 1)?[..] {
            // The delay that is stated for Vorbis is its first packet, which gives no samples anyway.
            [identification, _, setup] => return Ok((codecs::vorbis(identification, setup)?, 0.0)),
            _ => return Err(damaged("it lacks one of its Vorbis headers")),
        },
        b"A_AAC" => codecs::aac(Some(header))?,
        b"A_FLAC" => codecs::flac(after(8)?)?,
        b"A_ALAC" => codecs::alac(header)?,
        b"A_MPEG/L3" | b"A_MPEG/L2" => mpeg::decoder(first_packet)?,
        b"A_PCM/INT/LIT" => pcm(Coding::Signed, Endian::Little)?,
        b"A_PCM/INT/BIG" => pcm(Coding::Signed, Endian::Big)?,
        b"A_PCM/FLOAT/IEEE" => pcm(Coding::Float, Endian::Little)?,
        _ => return Err(unsupported(format_args!("a Matroska file with the codec `{}`", name.escape_ascii()))),
    };
    Ok((decoder, entry.number(CODEC_DELAY).unwrap_or(0) as f64 * 1e-9))
}

pub fn read<'a>(bytes: &'a [u8], sound: &mut Sound) -> Result<&'a [u8]> {
    let mut fields = Fields::big(bytes);
    let size = loop {
        match header(&mut fields)? {
            (SEGMENT, size) => break size,
            (_, size) => fields.skip(size.unwrap_or(u64::MAX))?,
        };
    };
    let mut segment = Segment::default();
    match size.filter(|&size| size > 0) {
        Some(size) => segment.read(&mut Fields::big(fields.take(size)?))?,
        None => segment.read(&mut fields)?,
    }
    let entry = segment.entry.ok_or_else(no_sound)?;
    let (Some(first), Some(last)) = (segment.blocks.first(), segment.blocks.last()) else {
        return Err(damaged("it has headers but no samples"));
    };
    let (decoder, delay) = decoder(&entry, first.packets[0])?;
    let mut track = Track::new(decoder, sound)?;
    track.start = delay;
    track.expect(last.seconds - first.seconds + MOST_GAP);
    // How far the blocks' times are ahead of the samples.
    let mut lead = first.seconds;
    for block in &segment.blocks {
        if track.sound.is_complete() {
            break;
        }
        let gap = block.seconds - track.time() - lead;
        intact!(gap <= MOST_GAP, "{gap:.2} s are missing after {:.2} s", track.time());
        lead += gap;
        if block.padding > 0.0 {
            block.packets.iter().try_for_each(|packet| track.hold(packet))?;
            track.end = track.time() - block.padding;
            track.release()?;
            track.end = f64::INFINITY;
        } else {
            block.packets.iter().try_for_each(|packet| track.play(packet))?;
        }
    }
    Ok(next_file(fields.rest))
}
