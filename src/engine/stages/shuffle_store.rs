//! The elements in a shuffle's buffer. They stay in the chunks that they came in, until too many rows of those have
//! left.

use crate::error::Result;
use crate::plan::Chunk;
use crate::tensor::Run;

/// Rows that have left may always take this much.
const SPARE_BYTES: usize = 4 << 20;
/// A buffer that is smaller may keep as many rows that have left as it holds, which saves copying. A larger one keeps a
/// quarter as many, or a sixteenth if its rows are large.
const LARGE_BYTES: usize = 32 << 20;
/// Chunks are joined up to this size. It is near that of those which come, so that their memory can be used again.
const JOINED_BYTES: usize = 128 << 10;
const FEW_CHUNKS: usize = 64;

/// An element's chunk, and its row there.
pub type Slot = (u32, u32);

#[derive(Default)]
pub struct Store {
    /// In the order that their rows came.
    parts: Vec<Part>,
    rows: usize,
    bytes: usize,
}

struct Part {
    chunk: Chunk,
    positions: Positions,
}

/// Where a chunk's rows were in the input.
pub enum Positions {
    From(u64),
    Each(Vec<u64>),
}

impl Positions {
    fn of(&self, row: usize) -> u64 {
        match self {
            Positions::From(first) => first + row as u64,
            Positions::Each(all) => all[row],
        }
    }
}

impl Store {
    /// Gives the chunk's number.
    pub fn add(&mut self, chunk: Chunk, positions: Positions) -> u32 {
        self.rows += chunk.len();
        self.bytes += chunk.len() * chunk.row_bytes();
        self.parts.push(Part { chunk, positions });
        self.parts.len() as u32 - 1
    }

    pub fn last_chunk(&self) -> Option<&Chunk> {
        self.parts.last().map(|part| &part.chunk)
    }

    pub fn into_chunks(self) -> impl Iterator<Item = Chunk> {
        self.parts.into_iter().map(|part| part.chunk)
    }

    /// No element that it holds came earlier in the input than this.
    pub fn oldest(&self) -> Option<u64> {
        self.parts.first().map(|part| part.positions.of(0))
    }

    pub fn fetch(&self, slots: &[Slot]) -> Result<Chunk> {
        let mut used = Vec::new();
        let mut renumbered = vec![usize::MAX; self.parts.len()];
        let run = |&(part, row): &Slot| {
            let source = &mut renumbered[part as usize];
            if *source == usize::MAX {
                *source = used.len();
                used.push(self.parts[part as usize].chunk.clone());
            }
            Run { source: *source, rows: row as usize..row as usize + 1 }
        };
        let runs: Vec<_> = slots.iter().map(run).collect();
        Chunk::gather(&used, &runs)
    }

    /// Lets go of the rows that none of the `slots` names, if they are many, and renumbers those.
    pub fn compact(&mut self, slots: &mut [Slot]) {
        let gone = self.rows - slots.len();
        let row_bytes = self.bytes / self.rows.max(1);
        let allowed = match slots.len() * row_bytes {
            ..=LARGE_BYTES => slots.len(),
            // Such rows soon have a chunk each, so letting go of them copies little.
            _ if row_bytes >= JOINED_BYTES => slots.len() / 16,
            _ => slots.len() / 4,
        };
        let is_wasteful = gone > allowed && (gone * row_bytes > SPARE_BYTES || self.parts.len() > FEW_CHUNKS);
        if !is_wasteful && !slots.is_empty() {
            return;
        }
        let starts: Vec<_> = (self.parts.iter())
            .scan(0, |start, part| Some(std::mem::replace(start, *start + part.chunk.len())))
            .collect();
        let index = |&(part, row): &Slot| starts[part as usize] + row as usize;
        let mut moved: Vec<Option<Slot>> = vec![None; self.rows];
        slots.iter().for_each(|slot| moved[index(slot)] = Some(*slot));

        let mut joining = Joining::default();
        for (part, &start) in std::mem::take(self).parts.into_iter().zip(&starts) {
            let kept: Vec<_> = (0..part.chunk.len()).filter(|row| moved[start + row].is_some()).collect();
            joining.indices.extend(kept.iter().map(|row| start + row));
            joining.positions.extend(kept.iter().map(|&row| part.positions.of(row)));
            joining.bytes += kept.len() * part.chunk.row_bytes();
            let is_own = matches!(part.positions, Positions::Each(_)) && kept.len() == part.chunk.len();
            joining.chunks.extend((!kept.is_empty()).then(|| if is_own { part.chunk } else { part.chunk.pick(kept) }));
            if joining.bytes >= JOINED_BYTES {
                self.add_joined(std::mem::take(&mut joining), &mut moved);
            }
        }
        self.add_joined(joining, &mut moved);
        slots.iter_mut().for_each(|slot| *slot = moved[index(slot)].unwrap_or(*slot));
    }

    /// Copies the rows out of their chunks, and notes in `moved` where each is now.
    fn add_joined(&mut self, Joining { chunks, indices, positions, .. }: Joining, moved: &mut [Option<Slot>]) {
        // Elements of unknown spec may differ in structure, and then stay apart.
        let joined = (chunks.len() > 1).then(|| Chunk::concat(&chunks).ok()).flatten();
        let mut rows = indices.into_iter().zip(positions);
        for chunk in joined.map_or(chunks, |all| vec![all]) {
            let (indices, positions): (Vec<_>, _) = rows.by_ref().take(chunk.len()).unzip();
            let part = self.add(chunk.materialized(), Positions::Each(positions));
            indices.into_iter().zip(0..).for_each(|(index, row)| moved[index] = Some((part, row)));
        }
    }
}

/// The rows that are kept of some neighbouring chunks.
#[derive(Default)]
struct Joining {
    chunks: Vec<Chunk>,
    /// For each row, its number among all those of the store, and its position in the input.
    indices: Vec<usize>,
    positions: Vec<u64>,
    bytes: usize,
}
