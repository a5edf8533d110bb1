//! Recognises compressed bytes by their magic numbers, and undoes the compression.

use std::io::{self, BufRead, Read};

use flate2::bufread::{GzDecoder, ZlibDecoder};

use super::signature;

/// How many bytes [`Compression::may_begin`] needs.
pub const MAGIC_BYTES: usize = 2;
/// The largest window that `zstd --long` writes, as a power of two.
const ZSTD_WINDOW_LOG: u32 = 31;

type Packed = Box<dyn BufRead + Send>;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Compression {
    Gzip,
    Zlib,
    Zstd,
    Bzip2,
    Xz,
    /// Never detected here, since other formats are zip archives too.
    Zip,
}

impl Compression {
    /// If not, the bytes are plain, and a slow pipe need not be waited on for more.
    pub fn may_begin(magic: &[u8]) -> bool {
        matches!(
            magic,
            [0x1f, 0x8b, ..]
                | [0x28, 0xb5, ..]
                | [0x50..=0x5f, 0x2a, ..]
                | [0x78, 0x01 | 0x5e | 0x9c | 0xda, ..]
                | [b'B', b'Z', ..]
                | [0xfd, b'7', ..]
        )
    }

    /// What a file that begins with `head` is compressed with.
    pub fn detect(head: &[u8]) -> Option<Compression> {
        match head {
            // It begins with a length, which may spell any magic number.
            _ if signature::is_tfrecord(head) => None,
            [0x1f, 0x8b, 8, ..] => Some(Compression::Gzip),
            [0x78, 0x01 | 0x9c | 0xda, ..] => Some(Compression::Zlib),
            // This one spells `x^`.
            [0x78, 0x5e, ..] if !signature::is_text(head) => Some(Compression::Zlib),
            [0x28, 0xb5, 0x2f, 0xfd, ..] | [0x50..=0x5f, 0x2a, 0x4d, 0x18, ..] => Some(Compression::Zstd),
            [b'B', b'Z', b'h', b'1'..=b'9', 0x31, 0x41, 0x59, ..] => Some(Compression::Bzip2),
            [b'B', b'Z', b'h', b'1'..=b'9', 0x17, 0x72, 0x45, ..] => Some(Compression::Bzip2),
            [0xfd, b'7', b'z', b'X', b'Z', 0, ..] => Some(Compression::Xz),
            _ => None,
        }
    }

    pub fn name(self) -> &'static str {
        match self {
            Compression::Gzip => "gzip",
            Compression::Zlib => "zlib",
            Compression::Zstd => "zstd",
            Compression::Bzip2 => "bzip2",
            Compression::Xz => "xz",
            Compression::Zip => "zip",
        }
    }

    /// Reads every member of a concatenation, and fails on a cut or on anything else after the last.
    pub fn decoder(self, packed: Packed) -> io::Result<Box<dyn Read + Send>> {
        Ok(match self {
            Compression::Gzip => Box::new(Members::new(packed, GzDecoder::new, GzDecoder::into_inner)),
            Compression::Zlib => Box::new(Members::new(packed, ZlibDecoder::new, ZlibDecoder::into_inner)),
            Compression::Zstd => {
                let mut decoder = zstd::Decoder::with_buffer(packed)?;
                decoder.window_log_max(ZSTD_WINDOW_LOG)?;
                Box::new(decoder)
            }
            Compression::Bzip2 => Box::new(bzip2::bufread::MultiBzDecoder::new(packed)),
            Compression::Xz => Box::new(lzma_rust2::XzReader::new(packed, true)),
            Compression::Zip => Box::new(flate2::bufread::DeflateDecoder::new(packed)),
        })
    }
}

/// One stream after another. Zeros may follow each, as tape and block devices leave them.
struct Members<D> {
    current: Option<D>,
    begin: fn(Packed) -> D,
    end: fn(D) -> Packed,
}

impl<D> Members<D> {
    fn new(packed: Packed, begin: fn(Packed) -> D, end: fn(D) -> Packed) -> Members<D> {
        Members { current: Some(begin(packed)), begin, end }
    }
}

impl<D: Read> Read for Members<D> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while let Some(member) = &mut self.current {
            let count = member.read(buffer)?;
            if count > 0 || buffer.is_empty() {
                return Ok(count);
            }
            if let Some(mut rest) = self.current.take().map(self.end)
                && has_more_than_zeros(&mut rest)?
            {
                self.current = Some((self.begin)(rest));
            }
        }
        Ok(0)
    }
}

/// Consumes the zeros.
fn has_more_than_zeros(bytes: &mut Packed) -> io::Result<bool> {
    loop {
        let held = bytes.fill_buf()?;
        match held.iter().take_while(|&&byte| byte == 0).count() {
            0 => return Ok(!held.is_empty()),
            zeros => bytes.consume(zeros),
        }
    }
}
