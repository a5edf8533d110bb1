//! The codec of an MP4 track.

use super::atoms::Atom;
use crate::error::Result;
use crate::formats::audio::decode::codecs::pcm::Pcm;
use crate::formats::audio::decode::codecs::{self, Decoder, mpeg, opus};
use crate::formats::audio::decode::fields::{Endian, Fields};
use crate::formats::audio::decode::sound::Format;
use crate::formats::audio::decode::{damaged, unsupported};

pub struct Description<'a> {
    entry: Atom<'a>,
    /// The atoms after the entry's fields.
    extras: Atom<'a>,
}

impl<'a> Description<'a> {
    pub fn read(tables: Atom<'a>) -> Result<Description<'a>> {
        let entry = tables.require("stsd")?.after(8)?.children().next();
        let entry = entry.ok_or_else(|| damaged("its track names no codec"))?;
        // QuickTime's later versions have more fields, and may wrap the atoms in another.
        let extras = entry.after(match Fields::big(entry.body).skip(8)?.number(2)? {
            1 => 44,
            2 => 64,
            _ => 28,
        })?;
        Ok(Description { entry, extras: extras.find("wave").unwrap_or(extras) })
    }

    pub fn pcm(&self) -> Result<Option<Pcm>> {
        let mut fields = Fields::big(self.entry.body);
        let channels = fields.skip(16)?.number(2)?;
        let bits = fields.number(2)?;
        // Other codecs may leave these fields empty.
        let Ok(format) = Format::new(fields.skip(4)?.number(2)?, channels) else { return Ok(None) };
        let mut pcm = Pcm::named_by_apple(self.entry.name, format, bits).transpose()?;
        if let Some(pcm) = &mut pcm
            && self.extras.find("enda").is_some_and(|is_little| is_little.body == [0, 1])
        {
            pcm.endian = Endian::Little;
        }
        Ok(pcm)
    }

    pub fn decoder(&self) -> Result<Box<dyn Decoder>> {
        match self.entry.name {
            b"Opus" => opus::Head::parse(self.extras.require("dOps")?.body, Endian::Big)?.decoder(opus::FULL_RATE),
            b"mp4a" => mpeg4_decoder(self.extras.require("esds")?.fields()),
            b".mp3" => Ok(mpeg::decoder()),
            b"alac" => codecs::alac(self.extras.require("alac")?.fields().rest),
            b"fLaC" => codecs::flac(self.extras.require("dfLa")?.after(8)?.body),
            b"enca" | b"drms" | b"aavd" => Err(unsupported("an encrypted MP4 track")),
            name => match self.pcm()? {
                Some(pcm) => Ok(Box::new(pcm)),
                None => Err(unsupported(format_args!("an MP4 file with the codec `{}`", name.escape_ascii()))),
            },
        }
    }
}

/// The descriptors of the stream, of its decoder and of that one's settings each lie within the last.
fn mpeg4_decoder(mut fields: Fields) -> Result<Box<dyn Decoder>> {
    descriptor_size(&mut fields)?;
    let flags = fields.skip(2)?.number(1)?;
    fields.skip(if flags & 0x80 == 0 { 0 } else { 2 })?;
    let address_bytes = if flags & 0x40 == 0 { 0 } else { fields.number(1)? };
    fields.skip(address_bytes + if flags & 0x20 == 0 { 0 } else { 2 })?;
    descriptor_size(&mut fields)?;
    match fields.number(1)? {
        0x40 | 0x66..=0x68 => {
            let size = descriptor_size(fields.skip(12)?)?;
            codecs::aac(Some(fields.take(size)?))
        }
        0x69 | 0x6b => Ok(mpeg::decoder()),
        codec => Err(unsupported(format_args!("an MP4 file with the codec {codec:#04x}"))),
    }
}

/// Takes a descriptor's tag and size.
fn descriptor_size(fields: &mut Fields) -> Result<u64> {
    fields.skip(1)?;
    let mut size = 0;
    loop {
        let byte = fields.number(1)?;
        size = size << 7 | byte & 0x7f;
        if byte < 0x80 {
            return Ok(size);
        }
    }
}
