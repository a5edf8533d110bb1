//! Bytes to UTF-8 as they are read: a byte order mark decides, else the encoding that was asked for, else UTF-8.

use encoding_rs::{Decoder, DecoderResult, UTF_8};

use crate::error::{Error, Result, bail, fault};
use crate::storage::input::Input;
use crate::wording::excerpt;

/// Stands in for malformed bytes. It is never part of UTF-8, so the line that holds it is found to be damaged.
const MALFORMED: u8 = 0xff;

/// Python's names for encodings that the web calls otherwise.
const ALIASES: [(&str, &str); 9] = [
    ("utf-8-sig", "utf-8"),
    ("latin-1", "latin1"),
    ("utf-16-le", "utf-16le"),
    ("utf-16-be", "utf-16be"),
    ("mac-roman", "macintosh"),
    ("cp932", "shift_jis"),
    ("cp936", "gbk"),
    ("cp949", "euc-kr"),
    ("cp950", "big5"),
];

/// What a reader was told of its files' encoding.
#[derive(Clone, Copy, Default)]
pub struct Encoding(Option<&'static encoding_rs::Encoding>);

impl Encoding {
    /// Every byte is a character in it.
    pub const WINDOWS_1252: Encoding = Encoding(Some(encoding_rs::WINDOWS_1252));

    pub fn named(name: &[u8]) -> Result<Encoding> {
        let dashed = String::from_utf8_lossy(name).to_lowercase().replace('_', "-");
        let label = ALIASES.iter().find(|(alias, _)| *alias == dashed).map_or(&*dashed, |(_, label)| label);
        match encoding_rs::Encoding::for_label_no_replacement(label.as_bytes()) {
            Some(encoding) => Ok(Encoding(Some(encoding))),
            None => bail!(
                "there is no encoding {}", excerpt(name, 40);
                "name one such as \"windows-1252\", \"shift_jis\", \"gbk\" or \"utf-16le\""
            ),
        }
    }
}

/// How one file is decoded.
#[derive(Clone, Copy)]
pub struct Decoding {
    encoding: &'static encoding_rs::Encoding,
    is_marked: bool,
}

impl Decoding {
    /// The error for the text at `place`, which came out as other than UTF-8.
    pub fn refusal(self, place: impl std::fmt::Display) -> Error {
        let name = self.encoding.name();
        match self.is_marked {
            true => fault!(
                "{place} is not valid {name}, which the file's byte order mark declares";
                "mend it, or drop it with `ignore_errors`"
            ),
            false => fault!(
                "{place} is not valid {name}";
                "name the file's encoding, as in `encoding=\"windows-1252\"` or `encoding=\"shift_jis\"`"
            ),
        }
    }
}

/// An input without its byte order mark. UTF-8 passes unchecked, so that a line is validated once.
pub struct Decoded {
    input: Input,
    /// Read and not yet passed on.
    raw: Vec<u8>,
    pub decoding: Decoding,
    /// None for UTF-8.
    decoder: Option<Decoder>,
}

impl Decoded {
    pub fn new(input: Input, Encoding(asked): Encoding) -> Result<Decoded> {
        let mut input = input.into_text()?;
        let mut raw = Vec::new();
        // Waits for no more bytes than could change the answer.
        while matches!(raw[..], [] | [_] | [0xef, 0xbb] | [0xfe | 0xff | 0, ..] | [_, 0, ..])
            && raw.len() < 4
            && input.read_into(&mut raw, 1)? > 0
        {}
        let path = input.path();
        // Both would pass for UTF-8 or UTF-16, with a zero after every letter.
        match (&raw[..], asked) {
            ([0xff, 0xfe, 0, 0] | [0, 0, 0xfe, 0xff], _) => bail!("{path} is UTF-32"; "save it as UTF-8"),
            ([first, 0, 1..=255, 0] | [0, first @ 1..=255, 0, 1..=255], None) if *first > 0 => bail!(
                "{path} looks like UTF-16, but has no byte order mark";
                "pass `encoding=\"utf-16{}\"`", if raw[0] == 0 { "be" } else { "le" }
            ),
            _ => {}
        }
        let (marked, mark_bytes) = encoding_rs::Encoding::for_bom(&raw).unzip();
        raw.drain(..mark_bytes.unwrap_or(0));
        let encoding = marked.or(asked).unwrap_or(UTF_8);
        let decoder = (encoding != UTF_8).then(|| encoding.new_decoder_without_bom_handling());
        Ok(Decoded { input, raw, decoding: Decoding { encoding, is_marked: marked.is_some() }, decoder })
    }

    /// Appends what one read of about `most` bytes gives, which may be nothing. False at the end.
    pub fn read_some(&mut self, out: &mut Vec<u8>, most: usize) -> Result<bool> {
        let Some(decoder) = &mut self.decoder else {
            let had_bytes = !self.raw.is_empty();
            out.append(&mut self.raw);
            return Ok(had_bytes || self.input.read_some(out, most)? > 0);
        };
        let has_more = !self.raw.is_empty() || self.input.read_some(&mut self.raw, most)? > 0;
        let (mut rest, mut end) = (&self.raw[..], out.len());
        // A byte gives at most three, and the decoder may hold part of a character from before.
        out.resize(end + 3 * rest.len() + 32, 0);
        loop {
            let (outcome, read, written) = decoder.decode_to_utf8_without_replacement(rest, &mut out[end..], !has_more);
            (rest, end) = (&rest[read..], end + written);
            let DecoderResult::Malformed(..) = outcome else { break };
            out[end] = MALFORMED;
            end += 1;
        }
        out.truncate(end);
        self.raw.clear();
        Ok(has_more)
    }
}
