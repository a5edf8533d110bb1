//! `shuffle`, in the very order that TensorFlow gives for a seed.

use std::sync::Arc;

use super::from_store;
use super::shuffle_order::Order;
use super::shuffle_stream::Streaming;
use crate::engine::records::{Indexed, Records, Spill, of_source};
use crate::engine::{Context, Cursor, Feed, Feeder, Pipelined, Reader, Step, Stream, UNBOUNDED, misfit};
use crate::error::{Result, ensure};
use crate::limits::check_held_bytes;
use crate::plan::{Chunk, Dataset, Node, Shuffling, Stage};
use crate::tensor::Philox;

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
        return Ok(InMemory { order: Order::new(table.len(), capacity, random), table, chunk_rows }.boxed());
    }
    let is_whole = shuffling.buffer_size.is_none();
    if let Some(records) = on_disk(input, is_whole, context)? {
        if let Some(records) = from_store::records_of(input) {
            return Ok(from_store::shuffled(records, checked_order(records.count(), capacity, random)?, context));
        }
        return OnDisk::open(records, capacity, random, context);
    }
    let held = Streaming::new(input.open(context)?, capacity, random.clone(), context);
    Ok(if is_whole { Whole::Holding(held, random, context.clone()).boxed() } else { held.boxed() })
}

fn generator(shuffling: Shuffling, context: &Context) -> Philox {
    let seed = shuffling.seed.resolve(context.seed).rem_euclid(i32::MAX.into()) as u64;
    let base = Philox::new(DEFAULT_GRAPH_SEED, context.part.salted(seed));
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
            let share = context.part.range_of(all.len() as u64);
            Some(all.slice(share.start as usize..share.end as usize))
        }
        Node::Cache(kept) => {
            super::cache::chunks(&input.inputs[0], kept, context).filter(|chunks| chunks.len() == 1)?.pop()
        }
        _ => None,
    }
}

/// The elements on a disk, if fetching them by number is the better way.
fn on_disk(input: &Dataset, is_whole: bool, context: &Context) -> Result<Option<Arc<dyn Records>>> {
    /// A smaller cache is quicker to hold, and smaller elements are quicker for every rank to read in order.
    const LEAST_BYTES: u64 = if cfg!(test) { 0 } else { 16 << 20 };
    const LEAST_ROW_BYTES: u64 = if cfg!(test) { 0 } else { 1 << 10 };
    let records: Option<Arc<dyn Records>> = match &input.node {
        _ if !context.part.is_whole() || !context.uses_rules => None,
        Node::Numbered(records) if !context.drops_bad && records.is_quick_at_random() => Some(of_source(records)),
        // A bad record that is dropped takes no place in the order, and only reading tells which they are.
        Node::Files(files) if is_whole && !context.drops_bad && files.suit_an_index() => {
            Indexed::open(files, context)?.map(|indexed| Arc::new(indexed) as _)
        }
        Node::CacheInFile(cache) if is_whole || context.is_shared => {
            let suits = |frames: &super::cache_file::Cached| {
                frames.byte_size() > if is_whole { LEAST_BYTES } else { LEAST_ROW_BYTES * frames.count() }
            };
            super::cache_file::frames(&input.inputs[0], cache, true, context)?
                .filter(suits)
                .map(|frames| Arc::new(frames) as _)
        }
        _ => None,
    };
    Ok(records.filter(|records| u32::try_from(records.count()).is_ok()))
}

/// The draws of a cursor from a pass that held its buffer. Skipping is quick, so those that go by number give none.
pub(super) fn draws_of(cursor: &Cursor) -> Result<u64> {
    cursor.numbers.first().copied().ok_or_else(misfit)
}

struct InMemory {
    table: Chunk,
    order: Order,
    chunk_rows: usize,
}

impl Stream for InMemory {
    fn next(&mut self, demand: u64) -> Result<Step> {
        let count = demand.min(self.chunk_rows as u64) as usize;
        let mut rows = Vec::with_capacity(count);
        self.order.draw(count, |row| rows.push(row as usize));
        Ok(if rows.is_empty() { Step::End } else { Step::Rows(self.table.pick(rows)) })
    }

    fn skip(&mut self, count: u64) -> Result<Option<u64>> {
        Ok(Some(self.order.skip(count)))
    }

    fn restore(&mut self, cursor: &Cursor) -> Result<()> {
        draws_of(cursor).map(|draws| _ = self.order.skip(draws))
    }
}

struct OnDisk {
    records: Arc<dyn Records>,
    order: Order,
}

impl OnDisk {
    fn open(records: Arc<dyn Records>, capacity: usize, random: Philox, context: &Context) -> Result<Box<dyn Stream>> {
        let order = checked_order(records.count(), capacity, random)?;
        Ok(Pipelined::new(OnDisk { records, order }, context).starting_at(16).boxed())
    }
}

fn checked_order(total: u64, capacity: usize, random: Philox) -> Result<Order> {
    ensure!(u32::try_from(total).is_ok(), "cannot shuffle {total} elements as a whole"; "give `shuffle` a buffer size");
    check_held_bytes("the order of the shuffle", 4.0 * capacity.min(total as usize) as f64)?;
    Ok(Order::new(total as usize, capacity, random))
}

impl Feeder for OnDisk {
    fn feed(&mut self, rows: usize, _: u64) -> Result<Feed> {
        let (records, mut numbers) = (self.records.clone(), Vec::with_capacity(rows));
        self.order.draw(rows, |number| numbers.push(number.into()));
        Ok(if numbers.is_empty() { Feed::End } else { Feed::job(numbers.len(), move || records.fetch(&numbers)) })
    }

    fn skip(&mut self, count: u64) -> Result<Option<u64>> {
        Ok(Some(self.order.skip(count)))
    }

    fn count_left(&mut self, most: u64) -> Result<Option<u64>> {
        Ok(Some(most.min(self.order.left())))
    }

    fn restore(&mut self, cursor: &Cursor) -> Result<()> {
        draws_of(cursor).map(|draws| _ = self.order.skip(draws))
    }
}

/// A whole shuffle holds its elements while they fit, and from then on writes them to a file.
#[expect(clippy::large_enum_variant, reason = "a stage has just one, in a box")]
enum Whole {
    Holding(Streaming, Philox, Context),
    Spilling(Reader, Spill, Philox, Context),
    Drawing(Box<dyn Stream>),
    /// The disk has failed.
    Lost,
}

impl Whole {
    fn advanced(self) -> Result<Whole> {
        Ok(match self {
            Whole::Holding(held, random, context) => {
                let mut spill = Spill::new()?;
                let (input, mut chunks) = held.into_parts();
                chunks.try_for_each(|chunk| spill.add(&chunk))?;
                Whole::Spilling(input, spill, random, context)
            }
            Whole::Spilling(_, spill, random, context) => {
                Whole::Drawing(OnDisk::open(Arc::new(spill.finish()?), usize::MAX, random, &context)?)
            }
            last => last,
        })
    }

    fn stream(&mut self) -> Option<&mut dyn Stream> {
        match self {
            Whole::Holding(held, ..) => Some(held),
            Whole::Drawing(drawing) => Some(&mut **drawing),
            Whole::Spilling(..) | Whole::Lost => None,
        }
    }
}

impl Stream for Whole {
    fn next(&mut self, demand: u64) -> Result<Step> {
        match self {
            Whole::Holding(held, ..) if held.should_spill() => {}
            Whole::Spilling(input, spill, ..) => match input.next(UNBOUNDED)? {
                Step::Rows(chunk) => return spill.add(&chunk).map(|()| Step::Again),
                Step::Again => return Ok(Step::Again),
                Step::End => {}
            },
            _ => return self.stream().map_or(Ok(Step::End), |stream| stream.next(demand)),
        }
        *self = std::mem::replace(self, Whole::Lost).advanced()?;
        Ok(Step::Again)
    }

    fn skip(&mut self, count: u64) -> Result<Option<u64>> {
        self.stream().map_or(Ok(None), |stream| stream.skip(count))
    }

    fn count_left(&mut self, most: u64) -> Result<Option<u64>> {
        self.stream().map_or(Ok(None), |stream| stream.count_left(most))
    }

    fn cursor(&mut self) -> Option<Cursor> {
        self.stream()?.cursor()
    }

    fn restore(&mut self, cursor: &Cursor) -> Result<()> {
        self.stream().ok_or_else(misfit)?.restore(cursor)
    }
}
