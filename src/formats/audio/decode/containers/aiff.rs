//! AIFF and AIFF-C.

use super::samples::{Samples, is_placeholder};
use super::without_stray;
use crate::error::Result;
use crate::formats::audio::decode::codecs::Adpcm;
use crate::formats::audio::decode::codecs::pcm::Pcm;
use crate::formats::audio::decode::fields::Fields;
use crate::formats::audio::decode::sound::{Format, Sound};
use crate::formats::audio::decode::{damaged, unsupported};

pub fn read<'a>(bytes: &'a [u8], sound: &mut Sound) -> Result<&'a [u8]> {
    let mut fields = Fields::big(bytes);
    let file_size = fields.skip(4)?.number(4)?;
    let is_compressed = fields.take(4)? == b"AIFC";
    let mut common = None;
    let mut stored = None;
    loop {
        if let Some(samples) = common
            && let Some((data, stated_bytes)) = stored
        {
            Samples::read(samples, data, stated_bytes, sound)?;
            break;
        }
        if fields.rest.is_empty() {
            return Err(damaged("it lacks its `COMM` or its `SSND` chunk"));
        }
        let name = fields.take(4)?;
        let mut size = fields.number(4)?;
        if name == b"SSND" {
            let present = fields.rest.len() as u64;
            if (size <= 8 && file_size + 8 != bytes.len() as u64) || (size > present && is_placeholder(size)) {
                size = present;
            }
            let mut body = Fields::big(fields.take(size.min(present))?);
            let offset = body.number(4)?;
            stored = Some((body.skip(4 + offset)?.rest, size - 8 - offset));
        } else if name == b"COMM" {
            common = Some(read_common(Fields::big(fields.take(size)?), is_compressed)?);
        } else {
            fields.skip(size)?;
        }
        _ = fields.skip(size % 2);
    }
    let end = (file_size as usize + 8).max(bytes.len() - fields.rest.len());
    Ok(without_stray(bytes.get(end..).unwrap_or_default()))
}

fn read_common(mut fields: Fields, is_compressed: bool) -> Result<Samples> {
    let channels = fields.number(2)?;
    let bits = fields.skip(4)?.number(2)?;
    // The rate is a float of 80 bits.
    let exponent = fields.number(2)? as i32 - 16_383 - 63;
    let rate = fields.number(8)? as f64 * 2_f64.powi(exponent);
    let format = Format::new(rate.round() as u64, channels)?;
    match if is_compressed { fields.take(4)? } else { b"NONE" } {
        b"ima4" => Ok(Samples::Adpcm { kind: Adpcm::QuickTime, format, block_bytes: 34 * format.channels }),
        name => match Pcm::named_by_apple(name, format, bits) {
            Some(pcm) => pcm.map(Samples::Pcm),
            None => Err(unsupported(format_args!("an AIFF file with the codec `{}`", name.escape_ascii()))),
        },
    }
}
