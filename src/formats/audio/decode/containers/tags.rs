//! The tags that programs put before, after and between sound files of any kind.

use crate::formats::audio::decode::fields::Fields;

pub fn begins(bytes: &[u8]) -> bool {
    size(bytes).is_some()
}

/// Steps over tags, and the zeros that pad them.
pub fn skip(mut bytes: &[u8]) -> &[u8] {
    while let Some(rest) = size(bytes).and_then(|size| bytes.get(size..)) {
        bytes = rest;
        // MP4 begins with zeros of its own.
        if bytes.get(4..8) != Some(b"ftyp") {
            bytes = &bytes[bytes.iter().take_while(|&&byte| byte == 0).count()..];
        }
    }
    bytes
}

fn size(bytes: &[u8]) -> Option<usize> {
    match bytes {
        [b'I', b'D', b'3', 2..=4, _, flags, size @ ..] => {
            let size = size.get(..4)?.iter().fold(0, |size, &byte| size << 7 | usize::from(byte & 0x7f));
            Some(size + if flags & 0x10 == 0 { 10 } else { 20 })
        }
        _ if bytes.starts_with(b"TAG+") && bytes.get(227..230) == Some(b"TAG") => Some(227),
        _ if bytes.starts_with(b"TAG") => Some(128),
        _ if bytes.starts_with(b"APETAGEX") => {
            let is_header = bytes.get(23)? & 0x20 != 0;
            Some(32 + if is_header { ape_size(bytes)? } else { 0 })
        }
        _ if bytes.starts_with(b"LYRICSBEGIN") => {
            let near = &bytes[..bytes.len().min(1 << 20)];
            ["LYRICS200", "LYRICSEND"]
                .iter()
                .find_map(|end| memchr::memmem::find(near, end.as_bytes()))
                .map(|at| at + 9)
        }
        // An APE tag may have only a footer. It begins with an item: a length, small flags and a name.
        [_, _, _, 0, 0..=7, 0, 0, 0, b' '..=b'~', ..] => {
            let footer = memchr::memmem::find(&bytes[..bytes.len().min(1 << 20)], b"APETAGEX")?;
            ape_size(&bytes[footer..]).filter(|&size| size == footer + 32)
        }
        _ => None,
    }
}

/// The bytes in an APE tag's items and footer.
fn ape_size(header: &[u8]) -> Option<usize> {
    Fields::little(header.get(12..)?).number(4).ok().map(|size| size as usize)
}
