//! Tells the containers of sounds apart by their first bytes.

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Container {
    Wav,
    Aiff,
    Au,
    Sphere,
    Flac,
    Ogg,
    Mp4,
    Matroska,
}

impl Container {
    /// MP3 and bare AAC have no container, and give `None`.
    pub fn of(head: &[u8]) -> Option<Container> {
        let has = |at: usize, word: &[u8]| head.get(at..at + word.len()) == Some(word);
        Some(match head.first_chunk()? {
            b"RIFF" | b"RIFX" | b"RF64" | b"BW64" if has(8, b"WAVE") => Container::Wav,
            b"riff" if has(24, b"wave") => Container::Wav,
            b"FORM" if has(8, b"AIFF") || has(8, b"AIFC") => Container::Aiff,
            b".snd" if has(4, &[0, 0]) => Container::Au,
            b"dns." if has(6, &[0, 0]) => Container::Au,
            b"NIST" if has(4, b"_1A") => Container::Sphere,
            b"fLaC" => Container::Flac,
            b"OggS" => Container::Ogg,
            b"\x1a\x45\xdf\xa3" => Container::Matroska,
            // Images come in this container too.
            _ if [b"avif", b"heic", b"mif1"].iter().any(|brand| has(8, *brand)) => return None,
            [0, ..] if has(4, b"ftyp") || has(4, b"moov") || has(4, b"wide") => Container::Mp4,
            _ => return None,
        })
    }
}

pub fn begins_sound(head: &[u8]) -> bool {
    let is_tag = matches!(head, [b'I', b'D', b'3', 2..=4, ..]);
    let is_frame = matches!(head, [0xff, 0xe2 | 0xe3 | 0xf0..=0xf5 | 0xf8..=0xfd, 1..=0xff, ..]);
    is_tag || is_frame || Container::of(head).is_some()
}
