//! Byte order marks, and UTF-16 turned into UTF-8 as it is read.

use encoding_rs::{Decoder, DecoderResult, Encoding, UTF_8};

use super::input::Input;
use crate::error::{Result, bail};

/// Stands in for malformed UTF-16. It is never part of UTF-8, so the line that holds it is found to be damaged.
const MALFORMED: u8 = 0xff;

/// An input without its byte order mark. Unless it is UTF-16, its bytes pass unchecked.
pub struct Decoded {
    input: Input,
    /// Read and not yet passed on.
    raw: Vec<u8>,
    declared: Option<&'static Encoding>,
    utf16: Option<Decoder>,
}

impl Decoded {
    pub fn new(mut input: Input) -> Result<Decoded> {
        let mut raw = Vec::new();
        // Waits for no more bytes than could change the answer.
        while matches!(raw[..], [] | [_] | [0xef, 0xbb] | [0xfe | 0xff | 0, ..] | [_, 0, ..])
            && raw.len() < 4
            && input.read_into(&mut raw, 1)? > 0
        {}
        let lookalike = match raw[..] {
            [0xff, 0xfe, 0, 0] | [0, 0, 0xfe, 0xff] => Some("is UTF-32"),
            [1..=255, 0, 1..=255, 0] | [0, 1..=255, 0, 1..=255] => {
                Some("looks like UTF-16, but has no byte order mark")
            }
            _ => None,
        };
        if let Some(problem) = lookalike {
            bail!("{} {problem}", input.path(); "save it as UTF-8");
        }
        let (declared, mark) = Encoding::for_bom(&raw).unzip();
        raw.drain(..mark.unwrap_or(0));
        let utf16 = declared.filter(|&encoding| encoding != UTF_8).map(Encoding::new_decoder_without_bom_handling);
        Ok(Decoded { input, raw, declared, utf16 })
    }

    /// The name of the encoding, if a byte order mark gave it.
    pub fn declared(&self) -> Option<&'static str> {
        self.declared.map(Encoding::name)
    }

    /// Appends what one read of about `most` bytes gives, which may be nothing. False at the end.
    pub fn read_some(&mut self, out: &mut Vec<u8>, most: usize) -> Result<bool> {
        let Some(decoder) = &mut self.utf16 else {
            let had_bytes = !self.raw.is_empty();
            out.append(&mut self.raw);
            return Ok(had_bytes || self.input.read_some(out, most)? > 0);
        };
        let has_more = !self.raw.is_empty() || self.input.read_some(&mut self.raw, most)? > 0;
        let (mut rest, mut end) = (&self.raw[..], out.len());
        // Two bytes give at most three, and the decoder may hold part of a character from before.
        out.resize(end + 2 * rest.len() + 16, 0);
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
