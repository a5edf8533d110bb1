//! The frame around each record: its length, a checksum of that, the payload, and a checksum of that.

use crate::error::{Error, Result, ensure, fault};
use crate::formats::sampling::Amount;
use crate::formats::source::foreign_bookmark;
use crate::limits::check_record_bytes;
use crate::storage::input::Input;
use crate::storage::paths::FilePath;
use crate::storage::signature::masked_checksum as checksum;
use crate::tensor::Buffer;
use crate::wording::plural;

const LENGTH_BYTES: usize = 8;
const CHECKSUM_BYTES: usize = 4;
const HEADER_BYTES: usize = LENGTH_BYTES + CHECKSUM_BYTES;

/// Reads double in size within these, so that a few records cost little.
const LEAST_READ_BYTES: usize = 16 << 10;
const MOST_READ_BYTES: usize = 512 << 10;

const COPY_AGAIN: &str = "copy the file again, or keep its sound records with `ignore_errors`";

/// Appends a record whose payload is whatever `write` appends.
pub fn put_record(out: &mut Vec<u8>, write: impl FnOnce(&mut Vec<u8>)) {
    let start = out.len();
    out.extend([0; HEADER_BYTES]);
    write(out);
    let (header, payload) = out[start..].split_at_mut(HEADER_BYTES);
    let (length, payload_checksum) = ((payload.len() as u64).to_le_bytes(), checksum(payload));
    header[..LENGTH_BYTES].copy_from_slice(&length);
    header[LENGTH_BYTES..].copy_from_slice(&checksum(&length));
    out.extend(payload_checksum);
}

/// Whole records, at least one, whose headers are verified and whose payloads are not.
pub struct Block {
    pub path: FilePath,
    /// The number of the first in its file, counted from 0.
    pub first: u64,
    bytes: Buffer,
    /// How many bytes each takes, with its frame.
    sizes: Vec<usize>,
}

impl Block {
    pub fn count(&self) -> usize {
        self.sizes.len()
    }

    pub fn with_amount(self) -> (Block, Amount) {
        let amount = Amount { records: self.count(), bytes: self.bytes.bytes().len() };
        (self, amount)
    }

    /// Each payload, or an error in its place if it fails its checksum.
    pub fn payloads(&self) -> impl Iterator<Item = Result<&[u8]>> {
        let mut rest = self.bytes.bytes();
        self.sizes.iter().zip(self.first..).map(move |(&size, number)| {
            let record = rest.split_off(..size).expect("a whole record");
            let (payload, stored) = record[HEADER_BYTES..].split_at(size - HEADER_BYTES - CHECKSUM_BYTES);
            ensure!(
                checksum(payload) == stored,
                "record {number} of {} is corrupt: its data fails the checksum", self.path; "{COPY_AGAIN}"
            );
            Ok(payload)
        })
    }
}

/// Cuts a file into blocks. That is cheap, so that parallel jobs do the rest.
pub struct Records {
    input: Input,
    /// Bytes that are read and not handed out. They begin with record `number`, at `offset` of the plain bytes.
    held: Buffer,
    number: u64,
    offset: u64,
    read_bytes: usize,
    /// How the input ended, kept until the records before that are handed out.
    ending: Option<Result<()>>,
    /// Whether an error has lost the framing.
    is_lost: bool,
}

impl Records {
    pub fn new(input: Input) -> Records {
        let held = Buffer::copy_of(b"");
        Records { input, held, number: 0, offset: 0, read_bytes: LEAST_READ_BYTES, ending: None, is_lost: false }
    }

    /// `bytes` are whole records of `path`, from the one of that `number` on.
    pub fn among(path: &FilePath, bytes: Vec<u8>, number: u64) -> Records {
        Records { held: bytes.into(), number, ..Records::new(Input::plain(path, std::io::empty())) }
    }

    pub fn path(&self) -> &FilePath {
        self.input.path()
    }

    /// As [`crate::formats::source::FileReader::locate`].
    pub fn locate(&mut self, note: &mut dyn FnMut(u64, u64)) -> Result<bool> {
        let mut offset = 0;
        while let Some(block) =
            (!self.input.is_compressed()).then(|| self.next_block(usize::MAX)).transpose()?.flatten()
        {
            for (size, number) in block.sizes.into_iter().zip(block.first..) {
                note(offset, number);
                offset += size as u64;
            }
        }
        Ok(!self.input.is_compressed())
    }

    /// At most `most` records, or none at the end. An error comes after the good records, and ends the file.
    pub fn next_block(&mut self, most: usize) -> Result<Option<Block>> {
        if self.is_lost || !self.hold_a_record().inspect_err(|_| self.is_lost = true)? {
            return Ok(None);
        }
        let held = self.held.bytes();
        let (mut rest, mut sizes) = (held, Vec::with_capacity(most.min(held.len() / HEADER_BYTES)));
        while sizes.len() < most.max(1)
            && let Some(Ok(size)) = rest.first_chunk().map(|header| self.record_size(header))
            && rest.split_off(..size).is_some()
        {
            sizes.push(size);
        }
        let (end, path) = (held.len() - rest.len(), self.input.path().clone());
        let block = Block { path, first: self.number, bytes: self.held.slice(0..end), sizes };
        self.held = self.held.slice(end..held.len());
        self.number += block.count() as u64;
        self.offset += end as u64;
        Ok(Some(block))
    }

    /// The offset and number of the next record, and 1 if the rest of the file has been reported lost.
    pub fn bookmark(&self) -> Vec<u64> {
        vec![self.offset, self.number, self.is_lost.into()]
    }

    /// Moves to a bookmark. Nothing may have been read yet.
    pub fn seek(&mut self, bookmark: &[u64]) -> Result<()> {
        let path = self.input.path().clone();
        let misfit = || foreign_bookmark(&path);
        let &[offset, number, is_lost @ (0 | 1)] = bookmark else { return Err(misfit()) };
        let count = usize::try_from(offset).map_err(|_| misfit())?;
        if number > offset || is_lost == 0 && self.input.skip(count)? < count {
            return Err(misfit());
        }
        (self.offset, self.number, self.is_lost) = (offset, number, is_lost == 1);
        Ok(())
    }

    /// Reads until a whole record is held. False if the file ends cleanly instead.
    fn hold_a_record(&mut self) -> Result<bool> {
        loop {
            let held = self.held.bytes();
            let size = held.first_chunk().map(|header| self.record_size(header)).transpose()?;
            let missing @ 1.. = size.unwrap_or(HEADER_BYTES).saturating_sub(held.len()) else { return Ok(true) };
            match &self.ending {
                None => self.read_more(missing),
                Some(Ok(())) if held.is_empty() => return Ok(false),
                Some(Ok(())) => return Err(self.cut(size)),
                Some(Err(error)) => return Err(error.clone().with_note(format!("in record {}", self.number))),
            }
        }
    }

    /// Waits for no more than the `missing` bytes, since a pipe's writer may be waiting for us.
    fn read_more(&mut self, missing: usize) {
        let mut bytes = Vec::with_capacity(self.held.bytes().len() + self.read_bytes);
        bytes.extend_from_slice(self.held.bytes());
        let outcome = match missing > self.read_bytes {
            true => self.input.read_into(&mut bytes, missing),
            false => self.input.read_some(&mut bytes, self.read_bytes),
        };
        self.held = bytes.into();
        match outcome {
            Ok(read @ 1..) => self.read_bytes = (2 * read).clamp(LEAST_READ_BYTES, MOST_READ_BYTES),
            ending => self.ending = Some(ending.map(drop)),
        }
    }

    /// How many bytes a record takes with its frame. An error is worded for the first record that is held.
    #[inline]
    fn record_size(&self, header: &[u8; HEADER_BYTES]) -> Result<usize> {
        let (length, stored) = header.split_first_chunk::<LENGTH_BYTES>().expect("a whole header");
        if checksum(length) != stored {
            return Err(self.corrupt_header());
        }
        let length = u64::from_le_bytes(*length);
        check_record_bytes(format_args!("record {} of {}", self.number, self.input.path()), length)?;
        Ok(usize::try_from(length).unwrap_or(usize::MAX).saturating_add(HEADER_BYTES + CHECKSUM_BYTES))
    }

    #[cold]
    fn corrupt_header(&self) -> Error {
        let path = self.input.path();
        match self.number {
            0 => fault!(
                "{path} is not a TFRecord file, or its first header is corrupt";
                "check the path, or use the reader for the file's format, such as `read_lines`"
            ),
            number => fault!("record {number} of {path} is corrupt: its length fails the checksum"; "{COPY_AGAIN}")
                .with_note(format!("it begins at offset {}, and no later record can be found", self.offset)),
        }
    }

    fn cut(&self, size: Option<usize>) -> Error {
        let (path, number, held) = (self.input.path(), self.number, self.held.bytes().len());
        match size {
            Some(size) => fault!("{path} ends inside record {number}, after {held} of its {size} bytes"),
            None => fault!("{path} ends inside the header of record {number}, after {}", plural(held, "byte")),
        }
        .with_help(COPY_AGAIN)
    }
}
