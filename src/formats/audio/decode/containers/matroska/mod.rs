//! WebM and Matroska.

mod elements;
mod segment;

use self::elements::{Children, header, id};
use self::segment::{Segment, unlace};
use super::{MOST_GAP, no_sound, without_stray};
use crate::error::Result;
use crate::formats::audio::decode::codecs::pcm::{Coding, Pcm};
use crate::formats::audio::decode::codecs::{self, Decoder, mpeg, opus};
use crate::formats::audio::decode::fields::{Endian, Fields};
use crate::formats::audio::decode::sound::{Format, Sound};
use crate::formats::audio::decode::track::Track;
use crate::formats::audio::decode::{damaged, intact, unsupported};

fn decoder(entry: &Children) -> Result<Box<dyn Decoder>> {
    if entry.get(id::CONTENT_ENCODINGS).is_some() {
        return Err(unsupported("a Matroska track that is encrypted or compressed"));
    }
    let header = entry.get(id::CODEC_HEADER).unwrap_or_default();
    // For Opus and FLAC, the first eight bytes only name what follows.
    let body = header.get(8..).unwrap_or_default();
    let pcm = |coding, endian| -> Result<Box<dyn Decoder>> {
        let audio = Children::of(entry.get(id::AUDIO).unwrap_or_default())?;
        let rate = match (audio.get(id::RATE).map(<[u8]>::len), audio.number(id::RATE)) {
            (Some(4), Some(bits)) => f32::from_bits(bits as u32).into(),
            (_, bits) => bits.map_or(8000.0, f64::from_bits),
        };
        let format = Format::new(rate.round() as u64, audio.number(id::CHANNELS).unwrap_or(1))?;
        let width = audio.number(id::BITS).unwrap_or(0).div_ceil(8);
        Ok(Box::new(Pcm::new(format, if width == 1 { Coding::Unsigned } else { coding }, width, endian)?))
    };
    match codec(entry) {
        b"A_OPUS" => opus::Head::parse(body, Endian::Little)?.decoder(opus::FULL_RATE),
        b"A_VORBIS" => match unlace(Fields::big(header), 1)?[..] {
            [identification, _, setup] => codecs::vorbis(identification, setup),
            _ => Err(damaged("it lacks one of its Vorbis headers")),
        },
        b"A_AAC" => codecs::aac(Some(header)),
        b"A_FLAC" => codecs::flac(body),
        b"A_ALAC" => codecs::alac(header),
        b"A_MPEG/L3" | b"A_MPEG/L2" => Ok(mpeg::decoder()),
        b"A_PCM/INT/LIT" => pcm(Coding::Signed, Endian::Little),
        b"A_PCM/INT/BIG" => pcm(Coding::Signed, Endian::Big),
        b"A_PCM/FLOAT/IEEE" => pcm(Coding::Float, Endian::Little),
        name => Err(unsupported(format_args!("a Matroska file with the codec `{}`", name.escape_ascii()))),
    }
}

fn codec<'a>(entry: &Children<'a>) -> &'a [u8] {
    entry.get(id::CODEC).unwrap_or_default().split(|&byte| byte == 0).next().unwrap_or_default()
}

pub fn read<'a>(bytes: &'a [u8], sound: &mut Sound) -> Result<&'a [u8]> {
    let mut fields = Fields::big(bytes);
    let size = loop {
        match header(&mut fields)? {
            (id::SEGMENT, size) => break size,
            (_, size) => fields.skip(size.unwrap_or(u64::MAX))?,
        };
    };
    let segment = match size.filter(|&size| size > 0) {
        Some(size) => Segment::read(&mut Fields::big(fields.take(size)?))?,
        None => Segment::read(&mut fields)?,
    };
    let entry = segment.entry.ok_or_else(no_sound)?;
    intact!(!segment.blocks.is_empty(), "it has headers but no samples");
    let start = segment.blocks[0].seconds;
    let mut track = Track::new(decoder(&entry)?, sound)?;
    // Opus states its own delay. That of Vorbis is its first packet, which gives no samples anyway.
    if !matches!(codec(&entry), b"A_OPUS" | b"A_VORBIS") {
        track.start = entry.number(id::CODEC_DELAY).unwrap_or(0) as f64 * 1e-9;
    }
    track.expected = segment.blocks.last().map_or(0.0, |block| block.seconds - start + MOST_GAP);
    // How far the blocks' times are ahead of the samples.
    let mut lead = start;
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
    Ok(without_stray(fields.rest))
}
