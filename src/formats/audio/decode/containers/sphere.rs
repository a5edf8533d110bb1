//! NIST's SPHERE: a header of text, and then samples, which may be compressed with Shorten.

use super::next_file;
use super::samples::Samples;
use crate::error::Result;
use crate::formats::audio::decode::codecs::pcm::{Coding, Pcm};
use crate::formats::audio::decode::codecs::shorten;
use crate::formats::audio::decode::fields::{Endian, Fields};
use crate::formats::audio::decode::sound::{Format, Sound};
use crate::formats::audio::decode::{damaged, intact, unsupported};

/// Lines of a name, a type and a value.
struct Header(String);

impl Header {
    fn text(&self, name: &str) -> Option<&str> {
        let mut lines = self.0.lines().map(str::split_ascii_whitespace);
        lines.find_map(|mut words| if words.next() == Some(name) { words.nth(1) } else { None })
    }

    fn number(&self, name: &str) -> Result<Option<u64>> {
        let parse = |text: &str| match text.parse::<f64>() {
            Ok(number @ 0.0..) => Ok(number.round() as u64),
            _ => Err(damaged(format_args!("its `{name}` is no number"))),
        };
        self.text(name).map(parse).transpose()
    }
}

pub fn read<'a>(bytes: &'a [u8], sound: &mut Sound) -> Result<&'a [u8]> {
    let mut fields = Fields::big(bytes);
    let header_bytes = String::from_utf8_lossy(fields.skip(7)?.take(9)?).trim().parse::<u64>();
    let header_bytes = header_bytes.ok().and_then(|size| size.checked_sub(16));
    let text = String::from_utf8_lossy(fields.take(header_bytes.ok_or_else(|| damaged("its header has no size"))?)?);
    let header = Header(text.split_once("end_head").ok_or_else(|| damaged("its header has no end"))?.0.into());
    let stored = fields.rest;

    let rate = header.number("sample_rate")?.ok_or_else(|| damaged("its header has no `sample_rate`"))?;
    let format = Format::new(rate, header.number("channel_count")?.unwrap_or(1))?;
    // A writer to a pipe leaves the count out, or makes it 0.
    let stated = header.number("sample_count")?.unwrap_or(0);
    let coding = header.text("sample_coding").unwrap_or("pcm");
    if coding.contains("embedded-shorten") {
        sound.set_format(format)?;
        sound.expect(stated)?;
        if let Some(found) = shorten::read(stored, format, sound)? {
            intact!(stated == 0 || found == stated, "it has {found} of its {stated} samples");
        }
        return Ok(memchr::memmem::find(stored, b"NIST_1A\n").map_or(&[], |next| &stored[next..]));
    }

    let (coding, width) = match (coding, header.number("sample_n_bytes")?) {
        ("ulaw" | "mu-law", _) => (Coding::MuLaw, 1),
        ("alaw", _) => (Coding::ALaw, 1),
        ("pcm", width) => (Coding::Signed, width.unwrap_or(2)),
        _ => return Err(unsupported(format_args!("a SPHERE file with the coding `{coding}`"))),
    };
    let endian = match header.text("sample_byte_format") {
        Some("10" | "210" | "3210") => Endian::Big,
        Some("01" | "012" | "0123") => Endian::Little,
        None => Endian::Little,
        Some(order) if width > 1 || order.starts_with("shortpack") => {
            return Err(unsupported(format_args!("a SPHERE file with the byte format `{order}`")));
        }
        Some(_) => Endian::Little,
    };
    let pcm = Pcm::new(format, coding, width, endian)?;
    let stated_bytes = stated.saturating_mul(pcm.sample_bytes() as u64);
    // Nothing but another file may follow the samples, so any other bytes are more of them.
    let rest = next_file(stored.get(stated_bytes as usize..).unwrap_or_default());
    Samples::Pcm(pcm).read(&stored[..stored.len() - rest.len()], stated_bytes, sound)?;
    Ok(rest)
}
