//! Records that lie in a store and are known by number, in order or shuffled. They are asked for ahead of their turn.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::Arc;

use super::shuffle::draws_of;
use super::shuffle_order::Order;
use crate::engine::forecast::Forecast;
use crate::engine::records::{Records, of_source};
use crate::engine::{Context, Cursor, Feed, Feeder, Pipelined, Stream, misfit};
use crate::error::Result;
use crate::formats::source::{Numbered, runs_of};
use crate::plan::{Dataset, Node};
use crate::storage::remote::PAGE_BYTES;

/// About how much is asked for at a time. Up to twice as much is on its way.
const STEP_BYTES: u64 = 8 << 20;
/// Few files have smaller row groups, and a gap saves nothing unless it spans one.
const ROW_GROUP_BYTES: u64 = 1 << 20;
/// How far ahead of its position a shuffle may draw.
const MOST_DRAWN: u64 = 1 << 22;

/// The records of `dataset`, if it is a source of this kind.
pub(super) fn records_of(dataset: &Dataset) -> Option<&Arc<dyn Numbered>> {
    let Node::Numbered(records) = &dataset.node else { return None };
    records.bytes_in_store().map(|_| records)
}

/// Whether one of so many `shards` of `dataset` fetches much less if it skips the others' elements one gap at a time.
pub fn repays_skipping(dataset: &Dataset, shards: u64, context: &Context) -> bool {
    let mut stage = dataset;
    let mut gap = shards - 1;
    loop {
        match &stage.node {
            Node::Batch { sizes, .. } if sizes.len() == 1 => gap = gap.saturating_mul(sizes[0] as u64),
            Node::Map(_) | Node::Skip(_) | Node::Take(_) | Node::Repeat(_) | Node::Enumerate(_) => {}
            Node::Merged(transforms) if transforms.iter().all(|transform| !transform.is_filter) => {}
            // Its records lie apart, so each one that is skipped saves a page.
            Node::Shuffle(_) if records_of(&stage.inputs[0]).is_some() => gap = gap.saturating_mul(PAGE_BYTES),
            _ => break,
        }
        stage = &stage.inputs[0];
    }
    let is_wide = match (&stage.node, stage.size.exact()) {
        (Node::Numbered(records), _) => gap.saturating_mul(records.bytes_in_store().unwrap_or(0)) >= PAGE_BYTES,
        (Node::Files(files), Some(count)) => {
            let bytes: u64 = files.paths.iter().filter_map(|path| Some(path.object.as_ref()?.size)).sum();
            gap.saturating_mul(bytes.div_ceil(count.max(1))) >= ROW_GROUP_BYTES
        }
        _ => false,
    };
    // A bad element that is dropped takes no place, and only reading tells where one is.
    is_wide && !context.drops_bad && !dataset.has_effects
}

pub fn in_order(records: &Arc<dyn Numbered>, context: &Context) -> Box<dyn Stream> {
    let share = context.part.range_of(records.count());
    open(records, share.end - share.start, Numbers::From(share.start), context)
}

pub(super) fn shuffled(records: &Arc<dyn Numbered>, order: Order, context: &Context) -> Box<dyn Stream> {
    let buffer = order.buffered() as u64;
    open(records, order.left(), Numbers::Shuffled { order: order.into(), buffer, drawn: VecDeque::new() }, context)
}

fn open(records: &Arc<dyn Numbered>, total: u64, numbers: Numbers, context: &Context) -> Box<dyn Stream> {
    let feeder = FromStore {
        records: records.clone(),
        fetcher: of_source(records),
        total,
        numbers,
        forecast: Forecast::default(),
        asked: 0..0,
        swept: 0,
    };
    Pipelined::new(feeder, context).starting_at(16).boxed()
}

/// The numbers of the records that are still to come.
enum Numbers {
    From(u64),
    Shuffled {
        order: Box<Order>,
        /// How many records it draws among.
        buffer: u64,
        /// The first of them, which have been taken from the order to be looked at.
        drawn: VecDeque<u32>,
    },
}

impl Numbers {
    /// Those at some `places`, counted from the next. There must be so many.
    fn runs_at(&mut self, places: Range<u64>) -> Vec<Range<u64>> {
        match self {
            Numbers::From(next) => std::iter::once(*next + places.start..*next + places.end).collect(),
            Numbers::Shuffled { .. } if places.end > MOST_DRAWN => Vec::new(),
            Numbers::Shuffled { order, drawn, .. } => {
                order.draw((places.end as usize).saturating_sub(drawn.len()), |number| drawn.push_back(number));
                let numbers = drawn.range(places.start as usize..places.end as usize);
                runs_of(&numbers.map(|&number| number.into()).collect::<Vec<_>>()).collect()
            }
        }
    }

    fn pass(&mut self, count: u64) {
        match self {
            Numbers::From(next) => *next += count,
            Numbers::Shuffled { order, drawn, .. } => {
                let looked_at = count.min(drawn.len() as u64);
                drawn.drain(..looked_at as usize);
                if count > looked_at {
                    order.skip(count - looked_at);
                }
            }
        }
    }
}

struct FromStore {
    records: Arc<dyn Numbered>,
    fetcher: Arc<dyn Records>,
    total: u64,
    numbers: Numbers,
    forecast: Forecast,
    /// The positions that have been asked for since the last gap.
    asked: Range<u64>,
    /// The end of the last run that [`FromStore::sweep`] has given.
    swept: u64,
}

impl FromStore {
    fn left(&self) -> u64 {
        self.total - self.forecast.position()
    }

    /// The records that are next to enter a shuffle's buffer, if that is small and its consumer will take them all.
    /// They then come in a few large blocks, and not in a page each.
    fn sweep(&mut self, reach: u64) -> Option<Range<u64>> {
        /// A consumer that has read so many without a gap is doing more than looking.
        const LEAST_READ: u64 = 32;
        let Numbers::Shuffled { buffer, .. } = self.numbers else { return None };
        let step = STEP_BYTES / self.records.bytes_in_store()?.max(1);
        let position = self.forecast.position();
        let takes_all = reach >= self.left().min(4 * buffer) && position >= self.asked.start + LEAST_READ;
        let end_for = |ahead: u64| self.total.min(position + buffer + ahead.min(reach));
        // Near the end of a pass, the records that are left lie thinly among those that have been given.
        let is_dense = 4 * self.left() >= 3 * buffer;
        if buffer > 2 * step || !takes_all || !is_dense || self.swept >= end_for(step / 2) {
            return None;
        }
        // Records may stay in the buffer for long, so the first sweep begins further back.
        let start = self.swept.max(position.saturating_sub(buffer));
        self.swept = end_for(step);
        Some(start..self.swept)
    }

    /// The positions that the store should now be asked for, before the next `rows` are read.
    fn coming(&mut self, rows: u64, reach: u64) -> Vec<Range<u64>> {
        let is_shuffled = matches!(self.numbers, Numbers::Shuffled { .. });
        let least_bytes = if is_shuffled { PAGE_BYTES } else { 1 };
        let record_bytes = self.records.bytes_in_store().unwrap_or(0).max(least_bytes);
        let step = (STEP_BYTES / record_bytes).max(1);
        let position = self.forecast.position();
        let end_of_reach = position.saturating_add(reach).min(self.total);
        if self.asked.end < position {
            self.asked = position..self.forecast.foretold_end().unwrap_or(0).max(position);
        }
        // The steps begin small, since a consumer may stop early. Their sizes don't depend on those of the jobs, so
        // that the next epoch asks for the same blocks.
        let first = self.asked.end;
        let ahead = (position - self.asked.start).saturating_mul(2).min(step);
        while self.asked.end < end_of_reach.min(position + rows + ahead) {
            let length = (self.asked.end - self.asked.start).clamp(step.div_ceil(8), step);
            self.asked.end = end_of_reach.min(self.asked.end + length);
        }
        let run_bytes = self.forecast.run_length().saturating_mul(record_bytes).max(PAGE_BYTES);
        std::iter::once(first..self.asked.end).chain(self.forecast.later_runs(2 * STEP_BYTES / run_bytes)).collect()
    }
}

impl Feeder for FromStore {
    fn feed(&mut self, rows: usize, demand: u64) -> Result<Feed> {
        let rows @ 1.. = self.left().min(rows as u64) else { return Ok(Feed::End) };
        let position = self.forecast.position();
        let reach = self.forecast.reach(demand);
        let coming = self.coming(rows, reach);
        let swept = self.sweep(reach);
        let mut wanted = Vec::new();
        for positions in coming {
            let places =
                positions.start.saturating_sub(position)..positions.end.min(self.total).saturating_sub(position);
            if !places.is_empty() {
                wanted.extend(self.numbers.runs_at(places));
            }
        }
        for runs in [swept.as_slice(), &wanted].into_iter().filter(|runs| !runs.is_empty()) {
            // A failure is left for the job that meets it, which reports it in its place.
            _ = self.records.fetch_ahead(runs);
        }
        let numbers: Vec<_> = self.numbers.runs_at(0..rows).into_iter().flatten().collect();
        self.numbers.pass(rows);
        self.forecast.was_read(rows);
        let records = self.fetcher.clone();
        Ok(Feed::job(numbers.len(), move || records.fetch(&numbers)))
    }

    fn skip(&mut self, count: u64) -> Result<Option<u64>> {
        let count = count.min(self.left());
        self.numbers.pass(count);
        self.forecast.skipped(count);
        Ok(Some(count))
    }

    fn count_left(&mut self, most: u64) -> Result<Option<u64>> {
        Ok(Some(most.min(self.left())))
    }

    fn restore(&mut self, cursor: &Cursor) -> Result<()> {
        match self.numbers {
            Numbers::From(_) => Err(misfit()),
            Numbers::Shuffled { .. } => self.skip(draws_of(cursor)?).map(drop),
        }
    }
}
