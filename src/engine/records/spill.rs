//! Elements that a whole shuffle has put on the disk. Where each came from stays in memory, at 8 bytes each.

use std::fs::File;
use std::io::BufWriter;

use super::{FrameWriter, Frames, Records};
use crate::error::Result;
use crate::plan::{Chunk, Origin, Pieces};
use crate::storage::cache_folder::{spill_failure, spill_file};
use crate::tensor::Run;

const NAME: &str = "the file that a shuffle spills to";

pub struct Spill {
    frames: FrameWriter<BufWriter<File>>,
    /// For each chunk, its origin and its length.
    origins: Vec<(Option<Origin>, usize)>,
}

pub struct Spilled {
    frames: Frames,
    origin: Option<Origin>,
}

impl Spill {
    pub fn new() -> Result<Spill> {
        let file = BufWriter::with_capacity(1 << 20, spill_file()?);
        Ok(Spill { frames: FrameWriter::new(file, NAME.into()), origins: Vec::new() })
    }

    pub fn add(&mut self, chunk: &Chunk) -> Result<()> {
        self.origins.push((chunk.origin(), chunk.len()));
        self.frames.add(chunk, "shuffle")
    }

    pub fn finish(mut self) -> Result<Spilled> {
        let starts = self.frames.take_starts();
        let file = self.frames.file.into_inner().map_err(|error| spill_failure(error.into_error()))?;
        let origins: Vec<_> = self.origins.iter().map(|(origin, _)| origin.as_ref()).collect();
        let runs: Vec<_> =
            (self.origins.iter().enumerate()).map(|(source, &(_, rows))| Run { source, rows: 0..rows }).collect();
        Ok(Spilled { frames: Frames { file, name: NAME.into(), starts }, origin: Origin::gather(&origins, &runs) })
    }
}

impl Records for Spilled {
    fn count(&self) -> u64 {
        self.frames.count()
    }

    fn fetch(&self, numbers: &[u64]) -> Pieces {
        let mut rows = numbers.iter().map(|&number| number as usize);
        let mut with_origin = |chunk: Chunk| {
            let own: Vec<_> = rows.by_ref().take(chunk.len()).collect();
            chunk.coming_from(self.origin.as_ref().map(|origin| origin.narrowed(|records| records.take(&own))))
        };
        self.frames.fetch(numbers).into_iter().map(|piece| piece.map(&mut with_origin)).collect()
    }
}
