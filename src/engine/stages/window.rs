//! `window` and `frame`: runs of nearby elements, as datasets or as batches.

use std::sync::Arc;

use super::{Collate, Stacking, collate};
use crate::engine::source::table;
use crate::engine::{Chunk, Dataset, ElementSpec, ItemSpec, Lane, Pieces, Reader, Stage, Step, Stream};
use crate::error::Result;
use crate::limits::check_gathered_bytes;
use crate::tensor::Tree;

#[derive(Clone, Copy)]
pub struct Windowing {
    pub size: usize,
    /// From the start of one window to that of the next.
    pub shift: usize,
    /// From one element of a window to the next.
    pub stride: usize,
    pub drop_remainder: bool,
}

impl Windowing {
    /// From the first element of a full window to just past its last.
    fn span(self) -> usize {
        (self.size - 1).saturating_mul(self.stride).saturating_add(1)
    }

    /// The number of windows that begin among `elements`; only the full ones if `whole`.
    fn count(self, elements: u64, whole: bool) -> u64 {
        elements.saturating_sub(if whole { self.span() as u64 - 1 } else { 0 }).div_ceil(self.shift as u64)
    }

    /// The rows of window `number` of a buffer.
    fn rows(self, number: usize, buffered: usize) -> impl Iterator<Item = usize> {
        (number * self.shift..buffered).step_by(self.stride).take(self.size)
    }

    fn stage(self, input: &Dataset, spec: ElementSpec, cut: Cut) -> Stage {
        let size = input.size.map(|elements| Some(self.count(elements, self.drop_remainder)));
        Stage::over(input, spec, size, move |input, _| Windows {
            input,
            windowing: self,
            cut,
            parts: vec![],
            start: 0,
            ready: vec![],
        })
    }
}

/// The spec of a window of such elements: a dataset for each leaf.
fn window_spec(element: &ElementSpec) -> ElementSpec {
    element.map(|leaf| match leaf {
        ItemSpec::Unknown => ItemSpec::Unknown,
        leaf => ItemSpec::Dataset(Box::new(Tree::Leaf(leaf.clone()))),
    })
}

pub fn window(input: &Dataset, windowing: Windowing) -> Stage {
    windowing.stage(input, window_spec(&input.spec), as_datasets)
}

/// Makes the first so many windows of a buffer.
type Cut = fn(&Chunk, Windowing, usize) -> Pieces;

fn as_datasets(buffer: &Chunk, windowing: Windowing, count: usize) -> Pieces {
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
    Ok(windowing.stage(input, Stacking.spec(&input.spec, Some(length))?, |buffer, windowing, count| {
        let rows = (0..count).flat_map(|number| windowing.rows(number, buffer.len()));
        collate(&Stacking, &[buffer.pick(rows.collect())], windowing.size, 0)
    }))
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
        const MOST_BYTES: usize = 1 << 20;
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
}
