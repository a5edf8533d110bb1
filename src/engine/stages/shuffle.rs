//! `shuffle`, in the very order that TensorFlow gives for a seed.

use super::shuffle_buffer::ShuffleBuffer;
use crate::engine::{Context, Cursor, Reader, Step, Stream, misfit};
use crate::error::{Result, ensure};
use crate::limits::check_held_bytes;
use crate::plan::{Chunk, Dataset, Node, Shuffling, Stage};
use crate::tensor::{Philox, Run};

/// TensorFlow's graph seed when only an operation's is given.
const DEFAULT_GRAPH_SEED: u64 = 87_654_321;

pub fn shuffle(input: &Dataset, shuffling: Shuffling) -> Result<Stage> {
    ensure!(
        shuffling.buffer_size.is_some() || input.endless.is_none(),
        "cannot shuffle the whole of an endless dataset";
        "give `shuffle` a buffer size, or shuffle before `repeat`"
    );
    Ok(Stage::over(input, Node::Shuffle(shuffling)))
}

pub fn open(input: &Dataset, shuffling: Shuffling, context: &Context) -> Result<Box<dyn Stream>> {
    let capacity = shuffling.buffer_size.unwrap_or(usize::MAX);
    let (random, chunk_rows) = (generator(shuffling, context), context.chunk_rows);
    if let Some(table) = in_memory(input, context).filter(|table| u32::try_from(table.len()).is_ok()) {
        let entered = table.len().min(capacity);
        let queue = ShuffleBuffer::new((0..entered as u32).collect(), random);
        return Ok(InMemory { entered, table, queue, chunk_rows }.boxed());
    }
    let (input, queue) = (input.open(context)?, ShuffleBuffer::new(vec![], random));
    Ok(Streaming { input, capacity, chunk_rows, queue, store: vec![], stored_rows: 0, saved_at: 0 }.boxed())
}

fn generator(shuffling: Shuffling, context: &Context) -> Philox {
    let base = Philox::new(DEFAULT_GRAPH_SEED, shuffling.seed.resolve(context.seed).rem_euclid(i32::MAX.into()) as u64);
    if !shuffling.each_epoch {
        return base;
    }
    let (words, first) = (base.block(context.epoch / 2), 2 * (context.epoch % 2) as usize);
    Philox::new(words[first].into(), words[first + 1].into())
}

/// All the elements, if they lie in memory already.
fn in_memory(input: &Dataset, context: &Context) -> Option<Chunk> {
    match &input.node {
        Node::Table(all) => {
            let share = context.share_of(all.len() as u64);
            Some(all.slice(share.start as usize..share.end as usize))
        }
        Node::Cache(kept) => {
            super::cache::chunks(&input.inputs[0], kept, context).filter(|chunks| chunks.len() == 1)?.pop()
        }
        _ => None,
    }
}

/// Shuffles the row numbers of a table, at four bytes each.
struct InMemory {
    table: Chunk,
    queue: ShuffleBuffer<u32>,
    /// The number of rows that have entered the queue.
    entered: usize,
    chunk_rows: usize,
}

impl InMemory {
    /// Makes `count` draws, or as many as are left.
    fn draw(&mut self, count: usize, mut drawn: impl FnMut(u32)) {
        // Entering rows are queued ahead of their turn, so a long way is gone in steps.
        const STEP: usize = 4096;
        let refilled = count.min(self.table.len() - self.entered);
        let end = self.entered + refilled;
        for start in (self.entered..end).step_by(STEP) {
            self.queue.exchange(start as u32..end.min(start + STEP) as u32, &mut drawn);
        }
        self.entered = end;
        (refilled..count).map_while(|_| self.queue.draw()).for_each(drawn);
    }

    /// Makes draws up to number `target`. A row stays in the queue for about as many draws as the queue is long, so
    /// a far target is reached by starting shortly before it with unknown rows, and seeing that they have all left.
    fn advance_to(&mut self, target: u64) {
        const UNKNOWN: u32 = u32::MAX;
        let (length, now) = (self.queue.len() as u64, self.queue.draws());
        let (last_full, mut lead) = (target.min(self.table.len() as u64 - length), length.saturating_mul(24));
        while last_full > now + lead && self.entered < self.table.len() {
            let (known, entered) = (self.queue.items().to_vec(), self.entered);
            self.queue.reset(vec![UNKNOWN; length as usize], last_full - lead);
            self.entered = (last_full - lead + length) as usize;
            self.draw(lead as usize, drop);
            if !self.queue.items().contains(&UNKNOWN) {
                break;
            }
            self.queue.reset(known, now);
            (self.entered, lead) = (entered, 2 * lead);
        }
        self.draw((target - self.queue.draws()) as usize, drop);
    }
}

impl Stream for InMemory {
    fn next(&mut self, demand: u64) -> Result<Step> {
        let count = demand.min(self.chunk_rows as u64) as usize;
        let mut rows = Vec::with_capacity(count);
        self.draw(count, |row| rows.push(row as usize));
        Ok(if rows.is_empty() { Step::End } else { Step::Rows(self.table.pick(rows)) })
    }

    fn skip(&mut self, count: u64) -> Result<Option<u64>> {
        let (done, total) = (self.queue.draws(), self.table.len() as u64);
        match count < total - done {
            true => self.advance_to(done + count),
            false => {
                self.queue.reset(vec![], total);
                self.entered = self.table.len();
            }
        }
        Ok(Some(self.queue.draws() - done))
    }

    /// It gives no cursor, since skipping is quick; but it takes that of a pass that had no table yet.
    fn restore(&mut self, cursor: &Cursor) -> Result<()> {
        let ([draws], [_]) = cursor.parts()?;
        Stream::skip(self, draws).map(drop)
    }
}

/// Shuffles elements as they arrive.
struct Streaming {
    input: Reader,
    capacity: usize,
    chunk_rows: usize,
    /// For each buffered element, its chunk in the store and its row there.
    queue: ShuffleBuffer<(u32, u32)>,
    store: Vec<Chunk>,
    stored_rows: usize,
    /// The number of draws at the last cursor.
    saved_at: u64,
}

impl Streaming {
    /// The elements at the given places in the store.
    fn fetch(&self, places: impl Iterator<Item = (u32, u32)>) -> Result<Chunk> {
        let (mut used, mut renumbered) = (Vec::new(), vec![usize::MAX; self.store.len()]);
        let runs = places.map(|(chunk, row)| {
            let source = &mut renumbered[chunk as usize];
            if *source == usize::MAX {
                *source = used.len();
                used.push(self.store[chunk as usize].clone());
            }
            Run { source: *source, rows: row as usize..row as usize + 1 }
        });
        let runs: Vec<_> = runs.collect();
        Chunk::gather(&used, &runs)
    }

    /// Copies the buffered elements out of their chunks once most rows of those have left, so that a few
    /// stragglers don't keep much memory alive.
    fn compact(&mut self) {
        const SPARE_BYTES: usize = 4 << 20;
        let Some(last) = self.store.last() else { return };
        let left = self.stored_rows - self.queue.len();
        let wasteful =
            left > self.queue.len() && (left.saturating_mul(last.row_bytes()) > SPARE_BYTES || self.store.len() > 64);
        if self.queue.len() == 0 {
            (self.store, self.stored_rows) = (vec![], 0);
        } else if wasteful && let Ok(buffered) = self.fetch(self.queue.items().iter().copied()) {
            self.queue.items_mut().iter_mut().zip(0..).for_each(|(place, row)| *place = (0, row));
            (self.stored_rows, self.store) = (buffered.len(), vec![buffered]);
        }
    }
}

impl Stream for Streaming {
    fn next(&mut self, demand: u64) -> Result<Step> {
        self.compact();
        let wanted = demand.saturating_add((self.capacity - 1 - self.queue.len()) as u64);
        let mut drawn = Vec::new();
        match self.input.next(wanted)? {
            Step::Rows(chunk) => {
                let buffered = (self.queue.len() + chunk.len()).min(self.capacity);
                check_held_bytes("the shuffle buffer", buffered as f64 * (chunk.row_bytes() + 8) as f64)?;
                for row in 0..chunk.len() {
                    self.queue.push((self.store.len() as u32, row as u32));
                    if self.queue.len() == self.capacity {
                        drawn.extend(self.queue.draw());
                    }
                }
                self.stored_rows += chunk.len();
                self.store.push(chunk);
            }
            Step::End if self.queue.len() > 0 => {
                let fits = (1 << 20) / self.store[0].row_bytes().max(1);
                let rows = demand.min(fits.clamp(1, self.chunk_rows) as u64);
                drawn.extend((0..rows).map_while(|_| self.queue.draw()));
            }
            step => return Ok(step),
        }
        if drawn.is_empty() { Ok(Step::Again) } else { self.fetch(drawn.into_iter()).map(Step::Rows) }
    }

    fn cursor(&mut self) -> Option<Cursor> {
        // Copying the buffer once for as many draws as it holds costs each element one copy.
        if self.queue.draws() - self.saved_at < self.queue.len().max(1) as u64 {
            return None;
        }
        self.saved_at = self.queue.draws();
        let buffered =
            (self.queue.len() > 0).then(|| self.fetch(self.queue.items().iter().copied())).transpose().ok()?;
        let chunks: Vec<_> = buffered.into_iter().collect();
        chunks
            .iter()
            .all(Chunk::is_plain)
            .then(|| Cursor { chunks, ..Cursor::new([self.saved_at], [self.input.mark()]) })
    }

    fn restore(&mut self, cursor: &Cursor) -> Result<()> {
        let ([draws], [input]) = cursor.parts()?;
        (self.store, self.saved_at) = (cursor.chunks.clone(), draws);
        self.stored_rows = self.store.first().map_or(0, Chunk::len);
        if self.stored_rows >= self.capacity {
            return Err(misfit());
        }
        self.queue.reset((0..self.stored_rows as u32).map(|row| (0, row)).collect(), draws);
        self.input.restore(input)
    }
}
