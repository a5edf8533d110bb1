//! Recognises compressed bytes, and undoes the compression.

use std::io::{self, BufRead, Read};

use flate2::bufread::{GzDecoder, MultiGzDecoder, ZlibDecoder};

/// How many bytes [`Compression::may_begin`] needs.
pub const MAGIC_BYTES: usize = 2;
/// How many bytes [`Compression::detect`] wants.
pub const HEAD_BYTES: usize = 4096;
/// Plain bytes all but never inflate for this long without an error.
const CONVINCING_BYTES: usize = 64;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Compression {
    Gzip,
    Zlib,
    Zstd,
}

impl Compression {
    /// If not, the bytes are plain, and a slow pipe need not be waited on for more.
    pub fn may_begin(magic: &[u8]) -> bool {
        matches!(magic, [0x1f, 0x8b, ..] | [0x28, 0xb5, ..] | [0x50..=0x5f, 0x2a, ..]) || has_zlib_header(magic)
    }

    /// What the first bytes of a file are compressed with. A damaged file is told from a plain one that begins alike.
    pub fn detect(head: &[u8]) -> Option<Compression> {
        match head {
            [0x28, 0xb5, 0x2f, 0xfd, ..] | [0x50..=0x5f, 0x2a, 0x4d, 0x18, ..] => Some(Compression::Zstd),
            // A header in which every field has a known value.
            [0x1f, 0x8b, 8, ..32, _, _, _, _, 0 | 2 | 4, ..=13 | 19 | 255, ..] => Some(Compression::Gzip),
            [0x1f, 0x8b, 8, ..] => match io::copy(&mut GzDecoder::new(head), &mut io::sink()) {
                Err(error) if error.kind() != io::ErrorKind::UnexpectedEof => None,
                _ => Some(Compression::Gzip),
            },
            _ => (has_zlib_header(head) && inflates(head)).then_some(Compression::Zlib),
        }
    }

    pub fn name(self) -> &'static str {
        match self {
            Compression::Gzip => "gzip",
            Compression::Zlib => "zlib",
            Compression::Zstd => "zstd",
        }
    }

    /// Reads every member of a concatenation, and fails on a cut or on anything else after the last.
    pub fn decoder(self, bytes: impl BufRead + Send + 'static) -> io::Result<Box<dyn Read + Send>> {
        Ok(match self {
            Compression::Gzip => Box::new(MultiGzDecoder::new(bytes)),
            Compression::Zlib => Box::new(MultiZlibDecoder(Some(ZlibDecoder::new(bytes)))),
            Compression::Zstd => Box::new(zstd::Decoder::with_buffer(bytes)?),
        })
    }
}

fn has_zlib_header(head: &[u8]) -> bool {
    let &[method, flags, ..] = head else { return false };
    method & 0x8f == 8 && flags & 0x20 == 0 && u16::from_be_bytes([method, flags]).is_multiple_of(31)
}

/// zlib's header is too short to trust, so the bytes after it decide.
fn inflates(head: &[u8]) -> bool {
    let mut decoder = ZlibDecoder::new(head);
    let Err(error) = io::copy(&mut decoder, &mut io::sink()) else { return true };
    let is_text = head.utf8_chunks().next().is_some_and(|text| {
        head.len() - text.valid().len() < 4 && text.valid().chars().all(|c| c.is_whitespace() || !c.is_control())
    });
    let ran_out = error.kind() == io::ErrorKind::UnexpectedEof;
    let got_far = decoder.total_out() > 0 && decoder.total_in() as usize >= head.len().min(CONVINCING_BYTES);
    !is_text && head.len() >= 8 && (ran_out || got_far)
}

struct MultiZlibDecoder<R>(Option<ZlibDecoder<R>>);

impl<R: BufRead> Read for MultiZlibDecoder<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while let Some(member) = &mut self.0 {
            let count = member.read(buffer)?;
            if count > 0 || buffer.is_empty() || member.get_mut().fill_buf()?.is_empty() {
                return Ok(count);
            }
            self.0 = self.0.take().map(|ended| ZlibDecoder::new(ended.into_inner()));
        }
        Ok(0)
    }
}
