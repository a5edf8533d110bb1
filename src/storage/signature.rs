//! What the first bytes of a file say that it is, where that is not what a reader was told.

use super::paths::FilePath;
use crate::error::{Culprit, Error, fault};

/// How many bytes the functions here want.
pub const HEAD_BYTES: usize = 256;

/// Extensions under which a web page is what was asked for.
const MARKUP: [&str; 12] = ["htm", "html", "xhtml", "xml", "php", "asp", "aspx", "jsp", "md", "vue", "j2", "jinja"];

/// Binary formats that end up under the name of a text file: the magic number, what it marks, and the fix.
const BINARIES: [(&[u8], &str, &str); 11] = [
    (b"\xd0\xcf\x11\xe0", "an Excel spreadsheet, or another Office file", "save it as CSV"),
    (b"PAR1\x15", "Parquet", "read it with `read_parquet`"),
    (b"\x93NUMPY", "a NumPy array", "read it with `load`"),
    (b"ARROW1", "an Arrow file", "save it as Parquet"),
    (b"%PDF-", "a PDF document", "save its text or table in a file of its own"),
    (b"SQLite format 3\0", "an SQLite database", "export the table as CSV or Parquet"),
    (b"\x89PNG", "a PNG image", "read it with `io.read_file` and `io.decode_image`"),
    (b"\xff\xd8\xff", "a JPEG image", "read it with `io.read_file` and `io.decode_image`"),
    (b"7z\xbc\xaf\x27\x1c", "a 7z archive", "unpack it"),
    (b"Rar!\x1a\x07", "a RAR archive", "unpack it"),
    (b"\x04\x22\x4d\x18", "compressed with LZ4", "decompress it, or use gzip or zstd"),
];

/// CRC-32C, masked as TensorFlow masks it.
pub fn masked_checksum(bytes: &[u8]) -> [u8; 4] {
    crc32c::crc32c(bytes).rotate_right(15).wrapping_add(0xa282_ead8).to_le_bytes()
}

pub fn is_tfrecord(head: &[u8]) -> bool {
    head.get(8..12).is_some_and(|stored| stored == masked_checksum(&head[..8]))
}

/// Whether `head` is printable UTF-8, but for a character that its end cuts.
pub fn is_text(head: &[u8]) -> bool {
    head.utf8_chunks().next().is_none_or(|text| {
        head.len() - text.valid().len() < 4 && text.valid().chars().all(|c| c.is_whitespace() || !c.is_control())
    })
}

pub fn is_web_page(head: &[u8]) -> bool {
    let text = head.strip_prefix("\u{feff}".as_bytes()).unwrap_or(head).trim_ascii_start();
    let begins = |tag: &&[u8]| text.get(..tag.len()).is_some_and(|start| start.eq_ignore_ascii_case(tag));
    [&b"<!doctype html"[..], b"<html>", b"<html ", b"<?xml version=\"1.0\" encoding=\"utf-8\"?>\n<error>"]
        .iter()
        .any(begins)
}

pub fn web_page(path: &FilePath) -> Error {
    fault!(
        "{path} is an HTML page, not data";
        "a download may have saved an error or a login page: fetch the file again. If HTML is meant, name it `.html`"
    )
    .blaming(Culprit::Machine)
}

/// The error for a file that only stands in for its data.
pub fn placeholder(head: &[u8], path: &FilePath) -> Option<Error> {
    if head.starts_with(b"version https://git-lfs.github.com/spec/") {
        let error = fault!("{path} is a Git LFS pointer, not the data"; "fetch the data with `git lfs pull`");
        return Some(error.blaming(Culprit::Machine));
    }
    let is_named_as_data = path.extension().is_some_and(|extension| !MARKUP.contains(&&*extension));
    (is_named_as_data && is_web_page(head)).then(|| web_page(path))
}

/// The error for a file that was to be read as text.
pub fn binary(head: &[u8], path: &FilePath) -> Option<Error> {
    if is_tfrecord(head) {
        return Some(fault!("{path} is a TFRecord file, not text"; "read it with `read_examples` or `read_tfrecord`"));
    }
    let (_, kind, fix) = BINARIES.iter().find(|(magic, ..)| head.starts_with(magic))?;
    Some(fault!("{path} is {kind}, not text"; "{fix}"))
}
