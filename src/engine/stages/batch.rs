//! `batch` and its relatives, which differ only in how they collate a column. This is where values are copied.

use std::collections::VecDeque;
use std::sync::Arc;

use crate::engine::{Context, Cursor, Feed, Feeder, Mark, Pipelined, Reader, Step, Stream};
use crate::error::Result;
use crate::limits::check_gathered_bytes;
use crate::plan::{BatchSizes, Chunk, Collate, Dataset, EarlierSize, Lane, Node, Pieces, Stage};

/// So many rows repay the cost of being passed on as a chunk of their own.
const WORTH_A_PIECE: usize = 256;

/// Batches of each of `sizes` in turn. There is usually just one.
pub fn batch(input: &Dataset, sizes: &[usize], drop_remainder: bool, collate: impl Collate) -> Result<Stage> {
    let only = sizes.iter().all(|&size| size == sizes[0]).then_some(sizes[0]);
    let spec = collate.spec(&input.spec, only.filter(|_| drop_remainder))?;
    let node = Node::Batch { sizes: sizes.into(), earlier: Arc::default(), drop_remainder, collate: Arc::new(collate) };
    Ok(Stage::new(node, &[input], spec))
}

pub fn open(
    input: Reader,
    sizes: &[usize],
    earlier: &Arc<[EarlierSize]>,
    drop_remainder: bool,
    collate: &Arc<dyn Collate>,
    context: &Context,
) -> Box<dyn Stream> {
    let feeder = Batcher {
        input,
        sizes: sizes.iter().copied().collect(),
        history: BatchSizes { earlier: earlier.clone(), present: sizes[0] as u64 },
        drop_remainder,
        collate: collate.clone(),
        held: vec![],
        held_rows: 0,
        start: None,
    };
    Pipelined::new(feeder, context).starting_at(16 / sizes[0]).boxed()
}

/// The elements of `parts` as batches of `size`, which divides their number.
pub fn collate(collate: &dyn Collate, parts: &[Chunk], size: usize, first: u64) -> Pieces {
    let batches = |chunk: &Chunk, first: u64| {
        let columns =
            collate.batches(&chunk.columns("batch")?, size, first).map_err(|error| error.for_batch(Some(size)))?;
        let count = chunk.len() / size;
        let origin = chunk.origin().map(|origin| origin.grouped(std::iter::repeat_n(size, count)));
        Ok(Chunk::with_origin(columns.map(|column| Lane::Tensors(column.clone())), count, origin))
    };
    // Joining chunks is the slowest way to copy rows, so it is kept to the batch that lies across them.
    if let [earlier @ .., last] = parts
        && let lacking @ 1.. = last.len() % size
        && last.len() >= lacking + size.max(WORTH_A_PIECE)
    {
        let head = [earlier, &[last.slice(0..lacking)]].concat();
        let after_head = first + head.iter().map(Chunk::len).sum::<usize>() as u64;
        let mut pieces = self::collate(collate, &head, size, first);
        pieces.extend(self::collate(collate, &[last.slice(lacking..last.len())], size, after_head));
        return pieces;
    }
    let all = match Chunk::concat(parts) {
        Ok(all) => all,
        Err(error) => return vec![Err(error.for_batch(Some(parts.iter().map(Chunk::len).sum())))],
    };
    match batches(&all, first) {
        Err(_) if all.len() > size => {
            let starts = (0..all.len()).step_by(size);
            starts.map(|start| batches(&all.slice(start..start + size), first + start as u64)).collect()
        }
        piece => vec![piece],
    }
}

struct Batcher {
    input: Reader,
    /// The next one first.
    sizes: VecDeque<usize>,
    /// It means nothing if there are several `sizes`.
    history: BatchSizes,
    drop_remainder: bool,
    collate: Arc<dyn Collate>,
    /// Less than a batch, between calls.
    held: Vec<Chunk>,
    held_rows: usize,
    /// The place of the first element held. None if one has failed since, which a resume from there would meet again.
    start: Option<Mark>,
}

impl Batcher {
    /// The number of rows in the next so many `batches`, if their sizes are known and none is begun.
    fn rows_in(&self, batches: u64) -> Option<u64> {
        let end = self.history.rows_before(self.next_batch().saturating_add(batches));
        (self.held_rows == 0 && self.sizes.len() == 1).then(|| end.saturating_sub(self.input.position()))
    }

    fn next_batch(&self) -> u64 {
        self.history.batch_at(self.input.position() - self.held_rows as u64)
    }

    /// The number of batches that so many `rows` make from the row at `first` on.
    fn batches_in(&self, first: u64, rows: u64) -> u64 {
        let count = |rows| self.history.count(rows, self.drop_remainder);
        count(first.saturating_add(rows)) - count(first)
    }

    /// A job for all the whole batches of `size` that are held.
    fn cut(&mut self, size: usize) -> Feed {
        let (batches, spare) = (self.held_rows / size, self.held_rows % size);
        let (mut parts, first) = (std::mem::take(&mut self.held), self.input.position() - self.held_rows as u64);
        if let Some(last) = parts.pop() {
            let kept = last.len() - spare;
            let (last, rest) = last.split(kept);
            parts.push(last);
            self.held.extend(rest);
        }
        (self.held_rows, self.start) = (spare, Some(self.input.mark_before(spare)));
        self.sizes.rotate_left(1);
        let way = self.collate.clone();
        if self.drop_remainder && self.history.is_past(self.history.batch_at(first)) {
            // Only a resume makes such a batch, to pass over it. Later functions may count on the present size.
            let present = self.sizes[0];
            let rows = (0..present).map(|row| row % size).collect();
            let filled = Chunk::concat(&parts).map(|all| all.pick(rows));
            return Feed::job(1, move || match filled {
                Ok(filled) => collate(&*way, &[filled], present, first),
                Err(error) => vec![Err(error)],
            });
        }
        Feed::job(batches, move || collate(&*way, &parts, size, first))
    }

    fn hold(&mut self, batches: usize, demand: u64) -> Result<Feed> {
        let is_past = self.history.is_past(self.next_batch());
        let size = if is_past { self.history.size_of(self.next_batch()) as usize } else { self.sizes[0] };
        let batches = if is_past || self.sizes.len() > 1 { 1 } else { batches };
        // A chunk that is cut would have to be copied for a host, so a larger one than was asked for is taken whole.
        let batches = if batches > 1 { 2 * batches } else { 1 };
        while self.held_rows < size {
            let wanted = demand.saturating_mul(size as u64) - self.held_rows as u64;
            match self.input.next_up_to(batches.saturating_mul(size) - self.held_rows, wanted)? {
                Step::Rows(chunk) => {
                    if self.held.is_empty() {
                        self.start = Some(self.input.mark_before(chunk.len()));
                    }
                    self.held_rows += chunk.len();
                    check_gathered_bytes("a batch", self.held_rows.min(size) as f64 * chunk.row_bytes() as f64)?;
                    self.held.push(chunk);
                }
                Step::Again => return Ok(Feed::Again),
                Step::End if self.held_rows == 0 || self.drop_remainder => return Ok(Feed::End),
                Step::End => return Ok(self.cut(self.held_rows)),
            }
        }
        Ok(self.cut(size))
    }
}

impl Feeder for Batcher {
    fn feed(&mut self, batches: usize, demand: u64) -> Result<Feed> {
        // An element that fails goes ahead of the unfinished batch, which the next elements fill.
        self.hold(batches, demand).inspect_err(|_| self.start = None)
    }

    fn count_left(&mut self, most: u64) -> Result<Option<u64>> {
        let Some(wanted) = self.rows_in(most) else { return Ok(None) };
        let rows = self.input.count_left(wanted)?;
        Ok(Some(self.batches_in(self.input.position(), rows)))
    }

    fn batch_sizes_left(&mut self, most: u64) -> Result<Option<Vec<usize>>> {
        let Some(wanted) = self.rows_in(most) else { return Ok(None) };
        let first = self.input.position();
        let rows = self.input.count_left(wanted)?;
        let batches = (self.next_batch()..).take(self.batches_in(first, rows) as usize);
        let size = |batch| self.history.size_of(batch).min(first + rows - self.history.rows_before(batch)) as usize;
        Ok(Some(batches.map(size).collect()))
    }

    fn skip(&mut self, count: u64) -> Result<Option<u64>> {
        let Some(wanted) = self.rows_in(count) else { return Ok(None) };
        let first = self.input.position();
        let rows = self.input.skip(wanted)?;
        Ok(Some(self.batches_in(first, rows)))
    }

    fn cursor(&mut self) -> Option<Cursor> {
        let start = if self.held.is_empty() { self.input.mark() } else { self.start.clone()? };
        (self.sizes.len() == 1).then(|| Cursor::new([], [start]))
    }

    fn restore(&mut self, cursor: &Cursor) -> Result<()> {
        self.input.restore_cursor(cursor)
    }
}
