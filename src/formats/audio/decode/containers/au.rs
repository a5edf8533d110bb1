//! Sun's AU, the usual home of bare µ-law.

use super::next_file;
use super::samples::{Samples, is_placeholder};
use crate::error::Result;
use crate::formats::audio::decode::codecs::pcm::{Coding, Pcm};
use crate::formats::audio::decode::fields::{Endian, Fields};
use crate::formats::audio::decode::sound::{Format, Sound};
use crate::formats::audio::decode::{intact, unsupported};

pub fn read<'a>(bytes: &'a [u8], sound: &mut Sound) -> Result<&'a [u8]> {
    let endian = if bytes.starts_with(b".snd") { Endian::Big } else { Endian::Little };
    let mut fields = Fields::new(bytes, endian);
    let header_bytes = fields.skip(4)?.number(4)?;
    let size = fields.number(4)?;
    let (coding, width) = match fields.number(4)? {
        1 => (Coding::MuLaw, 1),
        code @ 2..=5 => (Coding::Signed, code - 1),
        6 => (Coding::Float, 4),
        7 => (Coding::Float, 8),
        27 => (Coding::ALaw, 1),
        code => return Err(unsupported(format_args!("an AU file with the codec {code}"))),
    };
    let format = Format::new(fields.number(4)?, fields.number(4)?)?;
    intact!(header_bytes >= 24, "it claims a header of {header_bytes} bytes");
    let stored = fields.skip(header_bytes - 24)?.rest;
    // Nothing but another file may follow the samples, so any other bytes are more of them.
    let rest = next_file(stored.get(size as usize..).unwrap_or_default());
    let stated_bytes = if is_placeholder(size) { 0 } else { size };
    Samples::Pcm(Pcm::new(format, coding, width, endian)?).read(
        &stored[..stored.len() - rest.len()],
        stated_bytes,
        sound,
    )?;
    Ok(rest)
}
