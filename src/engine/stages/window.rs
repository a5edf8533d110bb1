//! `window` and `frame`: runs of nearby elements, as datasets or as batches.

use std::ops::Range;
use std::sync::Arc;

use super::collate;
use crate::engine::source::table;
use crate::engine::{Cursor, Reader, Step, Stream, misfit};
use crate::error::Result;
use crate::limits::{MAX_RANK, check_gathered_bytes};
use crate::plan::{Chunk, Collate, Dataset, ElementSpec, ItemSpec, Lane, Node, Pieces, Stacking, Stage, Windowing};
use crate::tensor::{Column, Dense, Run, Tree};

/// The spec of a window of such elements: a dataset for each leaf.
fn window_spec(element: &ElementSpec) -> ElementSpec {
    element.map(|leaf| match leaf {
        ItemSpec::Unknown => ItemSpec::Unknown,
        leaf => ItemSpec::Dataset(Box::new(Tree::Leaf(leaf.clone()))),
    })
}

pub fn window(input: &Dataset, windowing: Windowing) -> Stage {
    Stage::new(Node::Window(windowing), &[input], window_spec(&input.spec))
}

/// Makes the first so many windows of a buffer.
pub type Cut = fn(&Chunk, Windowing, usize) -> Pieces;

pub fn as_datasets(buffer: &Chunk, windowing: Windowing, count: usize) -> Pieces {
    let lanes = buffer.lanes().map(|lane| {
        let leaf = buffer.with_lanes(Tree::Leaf(lane.clone()));
        let spec = leaf.spec();
        let windows =
            (0..count).map(|number| in_memory(leaf.pick(windowing.rows(number, leaf.len()).collect()), spec.clone()));
        Lane::Datasets(windows.collect::<Arc<[_]>>())
    });
    vec![Ok(Chunk::new(lanes, count))]
}

pub(super) fn in_memory(elements: Chunk, spec: ElementSpec) -> Dataset {
    Dataset::new(None, table(elements, spec))
}

pub fn frame(input: &Dataset, length: usize, step: usize) -> Result<Stage> {
    let windowing = Windowing { size: length, shift: step, stride: 1, drop_remainder: true };
    Ok(Stage::new(Node::Frame(windowing), &[input], Stacking.spec(&input.spec, Some(length))?))
}

pub fn as_batches(buffer: &Chunk, windowing: Windowing, count: usize) -> Pieces {
    let full = count.min(windowing.count(buffer.len() as u64, true) as usize);
    let batches = |numbers: Range<usize>| {
        if let Some(frames) = copied(buffer, windowing, numbers.clone()) {
            return vec![Ok(frames)];
        }
        let rows: Vec<_> = numbers.clone().flat_map(|number| windowing.rows(number, buffer.len())).collect();
        let size = rows.len() / numbers.len();
        collate(&Stacking, &[buffer.pick(rows)], size, 0)
    };
    let runs = (full > 0).then_some(0..full).into_iter().chain((full..count).map(|number| number..number + 1));
    runs.flat_map(batches).collect()
}

/// Windows of one length as a copy of a run of memory each, if that is what they are.
fn copied(buffer: &Chunk, windowing: Windowing, numbers: Range<usize>) -> Option<Chunk> {
    let is_stacked = |lane: &&Lane| matches!(lane, Lane::Tensors(Column::Stacked(rows)) if rows.rank() < MAX_RANK);
    if windowing.stride > 1 || !buffer.table_lanes().leaves().iter().all(is_stacked) {
        return None;
    }
    let (start, size) = (numbers.start * windowing.shift, windowing.rows(numbers.start, buffer.len()).count());
    let runs = (0..numbers.len())
        .map(|number| number * windowing.shift)
        .map(|first| Run { source: 0, rows: first..first + size });
    let runs: Vec<_> = runs.collect();
    let columns = buffer.slice(start..start + runs.last()?.rows.end).columns("batch").ok()?;
    let frames = columns.try_map(|column| {
        let rows = column.stacked().ok_or(())?;
        Ok::<_, ()>(Column::Stacked(Dense::gather(&[&rows], &runs).with_leading(1, &[runs.len(), size])))
    });
    Some(Chunk::of_columns(&frames.ok()?, runs.len()))
}

pub fn open(input: Reader, windowing: Windowing, cut: Cut) -> Box<dyn Stream> {
    Windows { input, windowing, cut, parts: vec![], start: 0, ready: vec![] }.boxed()
}

struct Windows {
    input: Reader,
    windowing: Windowing,
    cut: Cut,
    /// The elements read from `start` on.
    parts: Vec<Chunk>,
    /// The position in the input where the next window begins.
    start: u64,
    /// In reverse order.
    ready: Pieces,
}

impl Windows {
    fn buffered(&self) -> u64 {
        self.input.position().saturating_sub(self.start)
    }

    fn cut(&mut self, count: u64) -> Result<()> {
        const MOST_BYTES: usize = 512 << 10;
        let (buffer, windowing) = (Chunk::concat(&std::mem::take(&mut self.parts)), self.windowing);
        let buffer = buffer.inspect_err(|_| self.start = self.input.position())?;
        let fitting = MOST_BYTES / windowing.size.saturating_mul(buffer.row_bytes().max(8));
        let count = (count as usize).min(fitting.max(1));
        self.ready = (self.cut)(&buffer, windowing, count);
        self.ready.reverse();
        let passed = count.saturating_mul(windowing.shift);
        self.parts.extend(buffer.split(passed).1);
        self.start = self.start.saturating_add(passed as u64);
        Ok(())
    }
}

impl Stream for Windows {
    fn next(&mut self, demand: u64) -> Result<Step> {
        if let Some(piece) = self.ready.pop() {
            return piece.map(Step::Rows);
        }
        let windowing = self.windowing;
        let mut count = windowing.count(self.buffered(), true);
        if count == 0 {
            self.input.skip(self.start.saturating_sub(self.input.position()))?;
            let wanted = (demand - 1)
                .saturating_mul(windowing.shift as u64)
                .saturating_add(windowing.span() as u64 - self.buffered());
            match self.input.next(wanted)? {
                Step::Rows(chunk) => {
                    let row_bytes = chunk.row_bytes();
                    self.parts.push(chunk);
                    check_gathered_bytes("a window", self.buffered() as f64 * row_bytes as f64)?;
                }
                Step::End if self.buffered() > 0 && !windowing.drop_remainder => {
                    count = windowing.count(self.buffered(), false)
                }
                step => return Ok(step),
            }
        }
        if count > 0 {
            self.cut(count.min(demand))?;
        }
        Ok(Step::Again)
    }

    /// Given only while little is buffered, since a saved state holds that.
    fn cursor(&mut self) -> Option<Cursor> {
        let is_small = self.buffered() < 2 * self.windowing.span() as u64;
        let is_plain =
            self.ready.is_empty() && is_small && self.parts.len() < 64 && self.parts.iter().all(Chunk::is_plain);
        is_plain.then(|| Cursor { chunks: self.parts.clone(), ..Cursor::new([self.start], [self.input.mark()]) })
    }

    fn restore(&mut self, cursor: &Cursor) -> Result<()> {
        let ([start], [input]) = cursor.parts()?;
        self.input.restore(input)?;
        (self.start, self.parts) = (start, cursor.chunks.clone());
        if self.buffered() == self.parts.iter().map(|part| part.len() as u64).sum::<u64>() {
            Ok(())
        } else {
            Err(misfit())
        }
    }
}
