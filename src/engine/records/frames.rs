//! Elements in a file as small frames, each its length, its CRC-32C and a chunk. Caches and spills are made of these.

use std::fs::File;
use std::io::{self, Write};
use std::ops::Range;

use super::{Records, ascending, gathered};
use crate::error::{Culprit, Error, Result, ensure, fault};
use crate::formats::columns::{Reader, Writer};
use crate::plan::{Chunk, Pieces};
use crate::storage::file::read_exact_at;
use crate::wording::describe;

const HEADER_BYTES: usize = 12;
/// Fetching one element reads its whole frame, and each frame repeats the names of the fields.
const FRAME_BYTES: usize = 4 << 10;
const BYTES_A_COLUMN: usize = 256;

/// For each frame of elements and then for their end: the number of its first element, and its offset.
pub type Starts = Vec<[u64; 2]>;

pub struct FrameWriter<W> {
    pub file: W,
    /// As messages name it.
    name: String,
    pub written: u64,
    rows: u64,
    starts: Starts,
}

impl<W: Write> FrameWriter<W> {
    pub fn new(file: W, name: String) -> FrameWriter<W> {
        FrameWriter { file, name, written: 0, rows: 0, starts: Vec::new() }
    }

    pub fn failed(&self, cause: io::Error) -> Error {
        fault!("cannot write {}: {}", self.name, describe(&cause); "free some space, or choose another place")
            .blaming(Culprit::Machine)
    }

    pub fn put(&mut self, bytes: &[u8]) -> Result<()> {
        self.written += bytes.len() as u64;
        self.file.write_all(bytes).map_err(|cause| self.failed(cause))
    }

    pub fn frame(&mut self, bytes: &[u8]) -> Result<()> {
        self.put(&(bytes.len() as u64).to_le_bytes())?;
        self.put(&crc32c::crc32c(bytes).to_le_bytes())?;
        self.put(bytes)
    }

    /// `stage` is named in the error for nested datasets.
    pub fn add(&mut self, chunk: &Chunk, stage: &str) -> Result<()> {
        let step = ((FRAME_BYTES + BYTES_A_COLUMN * chunk.column_count()) / chunk.row_bytes().max(1)).max(1);
        let mut writer = Writer::default();
        for part in (0..chunk.len()).step_by(step).map(|start| chunk.slice(start..chunk.len().min(start + step))) {
            writer.0.clear();
            part.write(&mut writer, stage)?;
            self.starts.push([self.rows, self.written]);
            self.rows += part.len() as u64;
            self.frame(&writer.0)?;
        }
        Ok(())
    }

    /// Call it after the last element.
    pub fn take_starts(&mut self) -> Starts {
        self.starts.push([self.rows, self.written]);
        std::mem::take(&mut self.starts)
    }
}

/// It stays whole even if another process replaces the file meanwhile.
pub struct Frames {
    pub file: File,
    pub name: String,
    pub starts: Starts,
}

/// Takes the first frame off `bytes`, and gives its content.
fn unframed<'a>(bytes: &mut &'a [u8]) -> Result<&'a [u8]> {
    let wrong = || fault!("a length in it is wrong");
    let (length, checksum) = bytes.split_off(..HEADER_BYTES).and_then(<[u8]>::split_first_chunk).ok_or_else(wrong)?;
    let content = bytes.split_off(..u64::from_le_bytes(*length) as usize).ok_or_else(wrong)?;
    ensure!(crc32c::crc32c(content).to_le_bytes() == checksum, "a checksum in it is wrong");
    Ok(content)
}

impl Frames {
    fn bytes(file: &File, range: Range<u64>) -> Result<Vec<u8>> {
        let mut bytes = vec![0; range.end.saturating_sub(range.start) as usize];
        read_exact_at(file, &mut bytes, range.start).map_err(|cause| fault!("{}", describe(&cause)))?;
        Ok(bytes)
    }

    /// The content of the frame that begins `within`, and where it ends.
    pub fn frame_at(file: &File, within: Range<u64>) -> Result<(Vec<u8>, u64)> {
        ensure!(within.start < within.end, "an offset in it is wrong");
        let length =
            u64::from_le_bytes(bytemuck::pod_read_unaligned(&Frames::bytes(file, within.start..within.start + 8)?));
        let end = within.start.saturating_add(HEADER_BYTES as u64).saturating_add(length);
        ensure!(end <= within.end, "a length in it is wrong");
        Ok((unframed(&mut &Frames::bytes(file, within.start..end)?[..])?.into(), end))
    }

    pub fn byte_size(&self) -> u64 {
        self.starts[self.starts.len() - 1][1]
    }

    fn frame_of(&self, number: u64) -> usize {
        self.starts.partition_point(|&[first, _]| first <= number) - 1
    }

    /// Appends the chunk of each of some frames, up to one that is damaged.
    fn read(&self, frames: Range<usize>, chunks: &mut Vec<Chunk>) -> Result<()> {
        let damaged = |frame: usize, error: Error| {
            let place = format!("{} is damaged at offset {}", self.name, self.starts[frame][1]);
            error.within(place).with_help("delete it, and it will be made again").blaming(Culprit::Machine)
        };
        let bytes = Frames::bytes(&self.file, self.starts[frames.start][1]..self.starts[frames.end][1]);
        let mut rest = &bytes.map_err(|error| damaged(frames.start, error))?[..];
        for frame in frames {
            let chunk = unframed(&mut rest).and_then(|bytes| Chunk::read(&mut Reader(bytes)));
            let chunk = chunk.map_err(|error| damaged(frame, error))?;
            if chunk.len() as u64 != self.starts[frame + 1][0] - self.starts[frame][0] {
                return Err(damaged(frame, fault!("a count in it is wrong")));
            }
            chunks.push(chunk);
        }
        Ok(())
    }
}

impl Records for Frames {
    fn fetch_run(&self, numbers: Range<u64>) -> Pieces {
        let (frames, mut chunks) = (self.frame_of(numbers.start)..self.frame_of(numbers.end - 1) + 1, Vec::new());
        let outcome = self.read(frames.clone(), &mut chunks);
        for (chunk, &[first, _]) in chunks.iter_mut().zip(&self.starts[frames]) {
            *chunk = chunk
                .slice(numbers.start.saturating_sub(first) as usize..chunk.len().min((numbers.end - first) as usize));
        }
        let joined = (!chunks.is_empty()).then(|| Chunk::concat(&chunks).ok()).flatten();
        joined.map_or(chunks, |all| vec![all]).into_iter().map(Ok).chain(outcome.err().map(Err)).collect()
    }

    fn count(&self) -> u64 {
        self.starts[self.starts.len() - 1][0]
    }

    fn fetch(&self, numbers: &[u64]) -> Pieces {
        let (mut chunks, mut places, mut last) = (Vec::new(), vec![(0, 0); numbers.len()], None);
        for position in ascending(numbers) {
            let frame = self.frame_of(numbers[position]);
            if last.replace(frame) != Some(frame)
                && let Err(error) = self.read(frame..frame + 1, &mut chunks)
            {
                return vec![Err(error)];
            }
            places[position] = (chunks.len() - 1, (numbers[position] - self.starts[frame][0]) as usize);
        }
        gathered(&chunks, places.into_iter())
    }
}
