//! A file or pipe as a stream of bytes, with any compression undone.

use std::io::{self, BufReader, Cursor, Read, Seek, SeekFrom};
use std::sync::atomic::Ordering;

use super::compression::{Compression, MAGIC_BYTES};
use super::file::SteadyFile;
use super::paths::FilePath;
use super::pipe::Pipe;
use super::signature::{self, HEAD_BYTES};
use super::{remote, unzip};
use crate::error::{Culprit, Error, Result, bail, fault};
use crate::interrupt;
use crate::limits::{check_record_bytes, max_record_bytes};
use crate::storage::run_state;
use crate::wording::describe;

/// The most that one step of reading allocates ahead of the bytes that have come.
const STEP_BYTES: usize = 4 << 20;
const COMPRESSED_BUFFER_BYTES: usize = 64 << 10;

pub struct Input {
    path: FilePath,
    bytes: Box<dyn Read + Send>,
    compression: Option<Compression>,
    position: u64,
    /// The file that `bytes` reads, unless it is a pipe.
    file: Option<SteadyFile>,
}

impl Input {
    /// A pipe can be opened once only.
    pub fn open(path: &FilePath) -> Result<Input> {
        Input::open_with(path, Pipe::consume)?.decompressed()
    }

    /// Opens `path` to infer from it. What this reads from a pipe stays in memory, and [`Input::open`] gives it again.
    pub fn sample(path: &FilePath) -> Result<Input> {
        Input::open_with(path, Pipe::sample)?.decompressed()
    }

    /// Like [`Input::open`], for bytes that are plain whatever they look like.
    pub fn open_plain(path: &FilePath) -> Result<Input> {
        Input::open_with(path, Pipe::consume)
    }

    /// Like [`Input::open`], for data that may begin with a magic number by chance. Unless its name says that it is
    /// compressed, it counts as such only if it decompresses to its end, or further than chance could carry it.
    pub fn open_raw(path: &FilePath) -> Result<Input> {
        const PROOF_BYTES: usize = 64 << 10;
        if path.is_named_as_compressed() {
            return Input::open(path);
        }
        let mut trial = Input::open_with(path, Pipe::sample)?;
        if Compression::detect(&trial.peek(HEAD_BYTES)?).is_none() {
            return if path.is_pipe() { Input::open(path) } else { trial.decompressed() };
        }
        match trial.decompressed()?.read_into(&mut Vec::new(), PROOF_BYTES) {
            Err(error) if error.is_bad_element() => Input::open_plain(path),
            _ => Input::open(path),
        }
    }

    fn open_with(path: &FilePath, read_pipe: fn(Pipe) -> Option<Box<dyn Read + Send>>) -> Result<Input> {
        let unreadable = |cause| path.unreadable(cause);
        if !path.is_pipe() {
            let file = SteadyFile::open(path)?;
            return Input { file: Some(file.clone()), ..Input::plain(path, Metered(file)) }.without_encoding();
        }
        let Some(bytes) = read_pipe(Pipe::at(path).map_err(unreadable)?) else {
            let error = fault!("{path} has been read already, and a pipe can be read only once"; "put `cache` after the reader, or save the data to a file");
            return Err(error.blaming(Culprit::Script));
        };
        Ok(Input::plain(path, bytes))
    }

    /// Reads `bytes`, as they are, as the content of `path`.
    pub fn plain(path: &FilePath, bytes: impl Read + Send + 'static) -> Input {
        Input { path: path.clone(), bytes: Box::new(bytes), compression: None, position: 0, file: None }
    }

    /// Undoes any compression of a fresh input, and refuses one that only stands in for its data.
    pub fn decompressed(mut self) -> Result<Input> {
        let mut head = self.peek(if self.file.is_some() { HEAD_BYTES } else { MAGIC_BYTES })?;
        if Compression::may_begin(&head) {
            head = self.peek(HEAD_BYTES)?;
        }
        if let Some(error) = signature::placeholder(&head, &self.path) {
            return Err(error);
        }
        match Compression::detect(&head) {
            Some(compression) => self.undoing(compression),
            None => Ok(self),
        }
    }

    /// Undoes the gzip of a fresh input whose store says that it is no part of the file.
    fn without_encoding(mut self) -> Result<Input> {
        if !remote::may_be_gzip_encoded(&self.path) {
            return Ok(self);
        }
        let head = self.peek(HEAD_BYTES)?;
        if is_encoded(&self.path, &head)? { self.undoing(Compression::Gzip) } else { Ok(self) }
    }

    fn undoing(mut self, compression: Compression) -> Result<Input> {
        let packed = Box::new(BufReader::with_capacity(COMPRESSED_BUFFER_BYTES, self.bytes));
        self.bytes = compression.decoder(packed).map_err(|cause| self.path.unreadable(cause))?;
        self.compression = Some(compression);
        Ok(self)
    }

    /// The only file of a zip archive, if this fresh input is one. Refuses the binary formats that it knows.
    pub fn into_text(mut self) -> Result<Input> {
        // Damage to a compressed stream is reported after the lines before it, so that is not looked into.
        if self.is_compressed() {
            return Ok(self);
        }
        let head = self.peek(1)?;
        match (head.starts_with(unzip::MAGIC), self.file.clone()) {
            (false, _) => signature::binary(&head, &self.path).map_or(Ok(self), Err),
            (true, None) => {
                bail!("{} is a zip archive, which can't be read from a pipe", self.path; "pass it through `funzip`")
            }
            (true, Some(file)) => {
                Ok(Input { bytes: unzip::only_file(&self.path, file)?, compression: Some(Compression::Zip), ..self })
            }
        }
    }

    /// The first bytes of a fresh input, which stay unread: all that come with the first `least`, up to a head's worth.
    fn peek(&mut self, least: usize) -> Result<Vec<u8>> {
        let mut head = Vec::new();
        while head.len() < least && self.read_some(&mut head, HEAD_BYTES)? > 0 {}
        let rest = std::mem::replace(&mut self.bytes, Box::new(io::empty()));
        self.bytes = Box::new(Cursor::new(head.clone()).chain(rest));
        self.position = 0;
        Ok(head)
    }

    pub fn path(&self) -> &FilePath {
        &self.path
    }

    /// How many bytes have been read or skipped.
    pub fn position(&self) -> u64 {
        self.position
    }

    pub fn is_compressed(&self) -> bool {
        self.compression.is_some()
    }

    /// Appends `count` bytes, or fewer at the end, and says how many. On an error the good bytes are appended too.
    /// Memory grows only as bytes arrive, so `count` may come from an untrusted header.
    pub fn read_into(&mut self, out: &mut Vec<u8>, count: usize) -> Result<usize> {
        let start = out.len();
        loop {
            interrupt::check()?;
            let (before, step) = (out.len(), STEP_BYTES.min(count - (out.len() - start)));
            out.reserve(step);
            let outcome = self.bytes.by_ref().take(step as u64).read_to_end(out);
            self.position += (out.len() - before) as u64;
            if outcome.map_err(|cause| self.failure(cause))? < STEP_BYTES {
                return Ok(out.len() - start);
            }
        }
    }

    /// Appends at most `most` bytes from a single read, so it never waits on a pipe that has some. 0 at the end.
    pub fn read_some(&mut self, out: &mut Vec<u8>, most: usize) -> Result<usize> {
        let start = out.len();
        out.resize(start + most, 0);
        let outcome = loop {
            match interrupt::check().map(|()| self.bytes.read(&mut out[start..])) {
                Ok(Err(cause)) if cause.kind() == io::ErrorKind::Interrupted => {}
                outcome => break outcome.and_then(|read| read.map_err(|cause| self.failure(cause))),
            }
        };
        out.truncate(start + outcome.as_ref().unwrap_or(&0));
        self.position += (out.len() - start) as u64;
        outcome
    }

    /// Passes over `count` bytes, or fewer at the end, and says how many. In a plain file it reads none of them.
    pub fn skip(&mut self, count: usize) -> Result<usize> {
        let target = self.position.saturating_add(count as u64);
        let reaches = |own: &SteadyFile| own.size() >= Some(target);
        if let Some(mut own) = self.file.clone().filter(|own| !self.is_compressed() && reaches(own)) {
            self.position = own.seek(SeekFrom::Start(target)).map_err(|cause| self.failure(cause))?;
            self.bytes = Box::new(Metered(own));
            return Ok(count);
        }
        let (mut scratch, mut skipped) = (Vec::new(), 0);
        while self.read_into(&mut scratch, STEP_BYTES.min(count - skipped))? > 0 {
            skipped += scratch.len();
            scratch.clear();
        }
        Ok(skipped)
    }

    fn failure(&self, cause: io::Error) -> Error {
        if let Some(error) = self.file.as_ref().and_then(|file| file.failure(&self.path)) {
            return error;
        }
        let (Some(compression), None) = (self.compression, cause.raw_os_error()) else {
            return self.path.unreadable(cause);
        };
        let (path, format) = (&self.path, compression.name());
        match cause.kind() {
            io::ErrorKind::UnexpectedEof => fault!("{path} is cut short: its {format} stream does not end"),
            _ => fault!("{path} is corrupt {format}: {}", describe(&cause)),
        }
        .with_note(format!("at offset {} of the uncompressed bytes", self.position))
        .with_help("copy or download the file again")
    }
}

pub fn count_bytes_read(count: u64) {
    run_state::with(|run| run.bytes_read.fetch_add(count, Ordering::Relaxed));
}

struct Metered(SteadyFile);

impl Read for Metered {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.0.read(buffer).inspect(|&count| count_bytes_read(count as u64))
    }
}

/// All the uncompressed bytes of a small file.
pub fn read_whole(path: &FilePath) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    Input::sample(path)?.read_into(&mut bytes, max_record_bytes().saturating_add(1) as usize)?;
    check_record_bytes(path, bytes.len() as u64).map(|()| bytes)
}

/// All the bytes of a file or pipe, compressed or not.
pub fn read_untouched(path: &FilePath) -> Result<Vec<u8>> {
    let (mut bytes, most) = (Vec::new(), max_record_bytes().saturating_add(1));
    let size = if path.is_standard_input() {
        io::stdin().take(most).read_to_end(&mut bytes).map_err(|cause| path.unreadable(cause))?
    } else {
        let file = SteadyFile::open(path)?;
        let size = file.size().unwrap_or(0);
        check_record_bytes(path, size)?;
        bytes.reserve_exact(size as usize);
        count_bytes_read(size);
        file.remote().inspect(|remote| remote.fetch_ahead(0..size));
        file.clone().take(most).read_to_end(&mut bytes).map_err(|cause| file.unreadable(path, cause))?
    };
    check_record_bytes(format_args!("just the start of {path}"), size as u64)?;
    if !is_encoded(path, &bytes)? {
        return Ok(bytes);
    }
    let mut plain = Vec::new();
    Input::plain(path, Cursor::new(bytes)).undoing(Compression::Gzip)?.read_into(&mut plain, most as usize)?;
    plain.shrink_to_fit();
    check_record_bytes(format_args!("just the start of {path}"), plain.len() as u64).map(|()| plain)
}

/// Whether `path`, which begins with `head`, is in a gzip that its store calls no part of the file.
fn is_encoded(path: &FilePath, head: &[u8]) -> Result<bool> {
    let is_gzip = || Compression::detect(head) == Some(Compression::Gzip);
    Ok(remote::may_be_gzip_encoded(path) && is_gzip() && remote::is_gzip_encoded(path)?)
}

#[cfg(test)]
pub mod tests {
    use flate2::read::{GzEncoder, ZlibEncoder};

    use super::*;

    pub fn input_of(bytes: &[u8]) -> Input {
        let path = FilePath::local("data", "data");
        Input::plain(&path, Cursor::new(bytes.to_vec())).decompressed().unwrap()
    }

    /// `plain` as gzip, zlib and zstd.
    pub fn compressed(plain: &[u8]) -> [Vec<u8>; 3] {
        let (mut gzip, mut zlib) = (Vec::new(), Vec::new());
        GzEncoder::new(plain, flate2::Compression::default()).read_to_end(&mut gzip).unwrap();
        ZlibEncoder::new(plain, flate2::Compression::default()).read_to_end(&mut zlib).unwrap();
        [gzip, zlib, zstd::encode_all(plain, 0).unwrap()]
    }

    fn read(bytes: &[u8]) -> (Vec<u8>, Result<usize>) {
        let mut out = Vec::new();
        let outcome = input_of(bytes).read_into(&mut out, usize::MAX);
        (out, outcome)
    }

    fn squares(count: u32) -> Vec<u8> {
        (0..count).flat_map(|n| format!("{}\n", n * n).into_bytes()).collect()
    }

    #[test]
    fn skipping_in_a_file_lands_where_reading_would() {
        let (plain, file) = (squares(500), tempfile::NamedTempFile::new().unwrap());
        for bytes in compressed(&plain).into_iter().chain([plain.clone()]) {
            std::fs::write(&file, bytes).unwrap();
            for count in [0, 1, 700, plain.len() - 1, plain.len(), usize::MAX] {
                let mut input = Input::open(&FilePath::local("data", file.path())).unwrap();
                let mut out = Vec::new();
                let passed = input.read_into(&mut out, 1).unwrap() + input.skip(count).unwrap();
                input.read_into(&mut out, usize::MAX).unwrap();
                assert_eq!((passed, &out[1..]), (count.min(plain.len() - 1) + 1, &plain[passed..]));
            }
        }
    }

    #[test]
    fn every_member_is_read() {
        for plain in [squares(0), squares(3), squares(5000)] {
            for packed in compressed(&plain) {
                let (out, outcome) = read(&packed.repeat(2));
                assert_eq!((outcome.unwrap(), out), (2 * plain.len(), plain.repeat(2)));
            }
        }
    }

    #[test]
    fn a_file_that_only_begins_like_gzip_or_zlib_is_plain() {
        let record_of = |length: u64| {
            let length = length.to_le_bytes();
            [&length[..], &signature::masked_checksum(&length), &[b'g'; 500]].concat()
        };
        let records = [0x8b1f, 0x08_8b1f, 0x0178, 0x9c78].map(record_of);
        for plain in records.iter().map(Vec::as_slice).chain([&b"x^n + y^n = z^n\nx^3\n"[..], b"x^", b"HK", b"x", b""])
        {
            assert_eq!(read(plain).0, plain);
        }
    }

    #[test]
    fn zeros_may_follow_gzip_members() {
        let padded = [&compressed(b"one\n")[0][..], &[0; 100_000]].concat();
        let (out, outcome) = read(&padded.repeat(2));
        assert_eq!((outcome.unwrap(), &out[..]), (8, &b"one\none\n"[..]));
    }

    #[test]
    fn a_cut_anywhere_is_an_error_after_good_bytes() {
        let plain = squares(200);
        for packed in compressed(&plain) {
            for end in 8..packed.len() {
                let (out, outcome) = read(&packed[..end]);
                assert!(outcome.unwrap_err().message.starts_with("\"data\" is cut short"), "{end}");
                assert!(plain.starts_with(&out));
            }
        }
    }

    #[test]
    fn a_wrong_checksum_or_trailing_bytes_are_errors() {
        for mut packed in compressed(&squares(3)).into_iter().take(2) {
            assert!(read(&[&packed[..], b"some other bytes"].concat()).1.is_err());
            *packed.last_mut().unwrap() ^= 1;
            assert!(read(&packed).1.unwrap_err().message.starts_with("\"data\" is corrupt"));
        }
    }
}
