//! Character encodings, by the names that TensorFlow takes.

use encoding_rs::{DecoderResult, Encoding};

use super::push_character;
use crate::error::{Result, bail};
use crate::tensor::DType;
use crate::wording::excerpt;

#[derive(Clone, Copy, PartialEq)]
pub enum ByteOrder {
    Big,
    Little,
    /// As a byte order mark says, else big.
    Marked,
}

#[derive(Clone, Copy)]
pub enum Charset {
    Utf8,
    Utf16(ByteOrder),
    Utf32(ByteOrder),
    /// Each byte up to this one is its own code point.
    Bytes(u8),
    Legacy(&'static Encoding),
}

/// The encodings that can be written.
#[derive(Clone, Copy)]
pub enum OutputCharset {
    Utf8,
    Utf16Big,
    Utf32Big,
}

impl Charset {
    /// Case and punctuation don't matter.
    pub fn named(name: &[u8]) -> Result<Charset> {
        let plain: Vec<u8> =
            name.iter().filter(|byte| byte.is_ascii_alphanumeric()).map(u8::to_ascii_lowercase).collect();
        Ok(match &plain[..] {
            b"utf8" => Charset::Utf8,
            b"utf16" => Charset::Utf16(ByteOrder::Marked),
            b"utf16be" => Charset::Utf16(ByteOrder::Big),
            b"utf16le" => Charset::Utf16(ByteOrder::Little),
            b"utf32" => Charset::Utf32(ByteOrder::Marked),
            b"utf32be" => Charset::Utf32(ByteOrder::Big),
            b"utf32le" => Charset::Utf32(ByteOrder::Little),
            // On the web, and so to `encoding_rs`, these names mean Windows-1252.
            b"ascii" | b"usascii" => Charset::Bytes(0x7f),
            b"latin1" | b"iso88591" => Charset::Bytes(0xff),
            _ => match Encoding::for_label_no_replacement(name) {
                Some(encoding) => Charset::Legacy(encoding),
                None => bail!(
                    "there is no encoding {}", excerpt(name, 40);
                    "use one such as \"UTF-8\", \"UTF-16-BE\", \"latin1\", \"GBK\" or \"Shift_JIS\""
                ),
            },
        })
    }

    /// Gives each character to `take`, and none for each invalid sequence.
    pub fn decode(self, bytes: &[u8], mut take: impl FnMut(Option<char>)) {
        match self {
            Charset::Utf8 => {
                for chunk in bytes.utf8_chunks() {
                    chunk.valid().chars().map(Some).chain(chunk.invalid().first().map(|_| None)).for_each(&mut take);
                }
            }
            Charset::Utf16(order) => {
                let (units, cut) = order.units(bytes, [0xfe, 0xff]);
                char::decode_utf16(units.map(u16::from_be_bytes)).map(Result::ok).chain(cut).for_each(take);
            }
            Charset::Utf32(order) => {
                let (units, cut) = order.units(bytes, [0, 0, 0xfe, 0xff]);
                units.map(u32::from_be_bytes).map(char::from_u32).chain(cut).for_each(take);
            }
            Charset::Bytes(last) => bytes.iter().for_each(|&byte| take((byte <= last).then_some(byte.into()))),
            Charset::Legacy(encoding) => {
                let (mut decoder, mut rest, mut units) = (encoding.new_decoder_without_bom_handling(), bytes, [0; 64]);
                loop {
                    let (outcome, read, written) = decoder.decode_to_utf16_without_replacement(rest, &mut units, true);
                    char::decode_utf16(units[..written].iter().copied()).map(Result::ok).for_each(&mut take);
                    match outcome {
                        DecoderResult::InputEmpty => return,
                        DecoderResult::Malformed(..) => take(None),
                        DecoderResult::OutputFull => {}
                    }
                    rest = &rest[read..];
                }
            }
        }
    }
}

impl ByteOrder {
    /// The code units in big-endian order, and an invalid character if part of one is left over.
    fn units<const N: usize>(
        self,
        bytes: &[u8],
        mark: [u8; N],
    ) -> (impl Iterator<Item = [u8; N]>, Option<Option<char>>) {
        let swapped = |unit: [u8; N]| std::array::from_fn(|at| unit[N - 1 - at]);
        let (units, spare) = bytes.as_chunks::<N>();
        let (is_little, units) = match (self, units) {
            (ByteOrder::Marked, [first, rest @ ..]) if [mark, swapped(mark)].contains(first) => (*first != mark, rest),
            _ => (self == ByteOrder::Little, units),
        };
        (units.iter().map(move |&unit| if is_little { swapped(unit) } else { unit }), spare.first().map(|_| None))
    }
}

impl OutputCharset {
    pub fn dtype(self) -> DType {
        if let OutputCharset::Utf8 = self { DType::String } else { DType::Bytes }
    }

    pub const NAMES: [(&str, OutputCharset); 3] = [
        ("UTF-8", OutputCharset::Utf8),
        ("UTF-16-BE", OutputCharset::Utf16Big),
        ("UTF-32-BE", OutputCharset::Utf32Big),
    ];

    pub fn encode(self, character: char, out: &mut Vec<u8>) {
        match self {
            OutputCharset::Utf8 => push_character(character, out),
            OutputCharset::Utf16Big => {
                out.extend(character.encode_utf16(&mut [0; 2]).iter().flat_map(|unit| unit.to_be_bytes()))
            }
            OutputCharset::Utf32Big => out.extend(u32::from(character).to_be_bytes()),
        }
    }
}
