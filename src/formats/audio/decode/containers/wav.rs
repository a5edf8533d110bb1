//! WAV, with its big-endian form RIFX and its forms for large files, RF64 and Wave64.

use super::samples::{Samples, is_placeholder};
use super::{is_boundary, without_stray};
use crate::error::{Result, bail};
use crate::formats::audio::decode::codecs::pcm::{Coding, Pcm};
use crate::formats::audio::decode::codecs::{Adpcm, GSM_BLOCK_BYTES};
use crate::formats::audio::decode::fields::{Endian, Fields};
use crate::formats::audio::decode::sound::{Format, Sound};
use crate::formats::audio::decode::{damaged, intact, unsupported};
use crate::formats::audio::signature::Container;

/// So many stray bytes after the samples are a writer's slip, and not more of the sound.
const MOST_STRAY_BYTES: usize = 64;

#[derive(Clone, Copy)]
struct Chunks {
    endian: Endian,
    /// Wave64 has names of 16 bytes, and sizes of 8 that count the chunk's header.
    is_wide: bool,
}

impl Chunks {
    /// Takes a chunk's header, and gives its name and the size of its body.
    fn header<'a>(self, fields: &mut Fields<'a>) -> Result<(&'a [u8], u64)> {
        let name = fields.take(4)?;
        let size = if self.is_wide { fields.skip(12)?.number(8)?.saturating_sub(24) } else { fields.number(4)? };
        Ok((name, size))
    }

    /// Steps over the padding after a body of `size` bytes. Some writers leave it out.
    fn unpadded(self, rest: &[u8], size: u64) -> &[u8] {
        let padding = size.wrapping_neg() as usize % if self.is_wide { 8 } else { 2 };
        let is_left_out = Container::of(rest).is_some() || (self.begins(rest) && !self.begins(&rest[padding..]));
        if is_left_out { rest } else { &rest[padding.min(rest.len())..] }
    }

    /// Whether `rest` begins with a chunk, as opposed to samples.
    fn begins(self, rest: &[u8]) -> bool {
        let mut fields = Fields::new(rest, self.endian);
        self.header(&mut fields).is_ok_and(|(name, size)| {
            let is_word = name.iter().all(|byte| byte.is_ascii_alphanumeric() || b" _-".contains(byte));
            matches!(name, b"LIST" | b"id3 " | b"ID3 ") || (is_word && size <= fields.rest.len() as u64)
        })
    }

    /// What follows the chunks at the front of `rest`.
    fn after(self, mut rest: &[u8]) -> &[u8] {
        while Container::of(rest).is_none() && self.begins(rest) {
            let mut fields = Fields::new(rest, self.endian);
            let size = self.header(&mut fields).map_or(0, |(_, size)| size);
            rest = fields.skip(size).map_or(&[], |fields| self.unpadded(fields.rest, size));
        }
        rest
    }
}

pub fn read<'a>(bytes: &'a [u8], sound: &mut Sound) -> Result<&'a [u8]> {
    let endian = if bytes.starts_with(b"RIFX") { Endian::Big } else { Endian::Little };
    let chunks = Chunks { endian, is_wide: bytes.starts_with(b"riff") };
    let mut fields = Fields::new(bytes, endian);
    let (_, file_size) = chunks.header(&mut fields)?;
    fields.skip(if chunks.is_wide { 16 } else { 4 })?;
    let mut samples = None;
    let mut large_size = None;
    let mut size = loop {
        intact!(!fields.rest.is_empty(), "it has no `data` chunk");
        let (name, size) = chunks.header(&mut fields)?;
        if name == b"data" {
            break large_size.filter(|_| size == 0 || is_placeholder(size)).unwrap_or(size);
        }
        let mut body = Fields::new(fields.take(size)?, endian);
        match name {
            b"fmt " => samples = Some(read_format(body, endian)?),
            b"ds64" => large_size = Some(body.skip(8)?.number(8)?),
            _ => {}
        }
        if !fields.rest.starts_with(b"data") {
            fields.rest = chunks.unpadded(fields.rest, size);
        }
    };
    let samples = samples.ok_or_else(|| damaged("it has no `fmt` chunk before its samples"))?;

    let rest = fields.rest;
    let is_unfilled = if size == 0 { !chunks.begins(rest) } else { size > rest.len() as u64 && is_placeholder(size) };
    if is_unfilled {
        size = unstated_size(rest, &bytes[..4]) as u64;
    } else if size > rest.len() as u64 && size <= bytes.len() as u64 {
        // A common slip is to count the header among the samples, or to give them the size of the file.
        let whole = bytes.len() as u64;
        if [file_size, file_size + 8, size].contains(&whole) {
            size = rest.len() as u64;
        }
    }
    let (data, rest) = rest.split_at(size.min(rest.len() as u64) as usize);
    samples.read(data, size, sound)?;

    let rest = chunks.unpadded(rest, size);
    let is_slip = rest.len() <= MOST_STRAY_BYTES || rest.iter().all(|&byte| byte == 0);
    if !(is_slip || is_boundary(rest) || chunks.begins(rest) || sound.is_complete()) {
        bail!(
            "this sound is corrupt: its header states {size} bytes of samples, and {} more follow", rest.len();
            "if its recorder was stopped early, mend it with `ffmpeg -ignore_length 1 -i FILE out.wav`"
        );
    }
    Ok(without_stray(chunks.after(rest)))
}

/// Samples of no stated size run to the end, or to the header of a file that was joined on.
fn unstated_size(rest: &[u8], signature: &[u8]) -> usize {
    memchr::memmem::find_iter(rest, signature).find(|&at| Container::of(&rest[at..]).is_some()).unwrap_or(rest.len())
}

fn read_format(mut fields: Fields, endian: Endian) -> Result<Samples> {
    const EXTENSIBLE: u64 = 0xfffe;
    let mut tag = fields.number(2)?;
    let channels = fields.number(2)?;
    let format = Format::new(fields.number(4)?, channels)?;
    let block_bytes = fields.skip(4)?.number(2)?;
    let bits = fields.number(2).unwrap_or(8);
    if tag == EXTENSIBLE {
        // The true tag begins a GUID. In RIFX, writers differ on whether it takes two bytes of that or four.
        tag = fields.skip(8)?.number(2)?.max(fields.number(2)?);
    }
    // The size of a block settles how far apart values lie, unless it is too small to be right.
    let width = match bits.div_ceil(8) {
        width if bits == 8 || bits == 16 || block_bytes % channels != 0 => width,
        width => width.max(block_bytes / channels),
    };
    let pcm = |coding, width| Pcm::new(format, coding, width, endian).map(Samples::Pcm);
    let adpcm = |kind| Ok(Samples::Adpcm { kind, format, block_bytes: block_bytes as usize });
    match tag {
        1 if width == 1 => pcm(Coding::Unsigned, 1),
        1 => pcm(Coding::Signed, width),
        3 => pcm(Coding::Float, width),
        6 => pcm(Coding::ALaw, 1),
        7 => pcm(Coding::MuLaw, 1),
        2 if bits == 4 && endian == Endian::Little => adpcm(Adpcm::Microsoft),
        0x11 if bits == 4 && endian == Endian::Little => adpcm(Adpcm::Ima),
        0x50 | 0x55 => Ok(Samples::Frames),
        0x31 if block_bytes == GSM_BLOCK_BYTES as u64 => Ok(Samples::Gsm(format)),
        _ => Err(unsupported(format_args!("a WAV file with the codec {tag:#06x} at {bits} bits"))),
    }
}
