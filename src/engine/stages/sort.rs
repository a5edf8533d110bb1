//! A stable sort by key. What outgrows memory is written in sorted runs, which are merged a block at a time.

use std::collections::VecDeque;
use std::fs::File;
use std::io::BufWriter;
use std::ops::Range;

use super::keyed::{keyed, split_keys};
use crate::engine::records::{FrameWriter, Frames, Records};
use crate::engine::{Context, Reader, Step, Stream, UNBOUNDED};
use crate::error::{Culprit, Error, Result, ensure};
use crate::memory;
use crate::plan::{Callback, Chunk, Dataset, ItemSpec, Lane, Node, Scope, Stage};
use crate::storage::cache_folder::{spill_failure, spill_file};
use crate::tensor::ops::order::order_keys;
use crate::tensor::{Column, DType, Dense, Kind, StringsBuilder, Tree};

const NAME: &str = "the spill of `sort_by`";
/// What sorting takes for each row, beside two copies of it.
const ROW_BYTES: usize = 40;

pub fn sort_by(input: &Dataset, key: &Callback, descending: bool) -> Result<Stage> {
    check_key(key)?;
    input.spec.map_tensors(key.stage, |spec| Ok(spec.clone()))?;
    Ok(Stage::new(Node::Sort { descending, time: None }, &[&keyed(input, key)], input.spec.clone()))
}

/// Pairs of an element and its key.
pub(super) fn by_key_and_time(input: &Dataset, key: &Callback, time: &Callback) -> Result<Dataset> {
    check_key(key).and(check_key(time))?;
    let pairs = keyed(input, key);
    Ok(Stage::new(Node::Sort { descending: false, time: Some(time.clone()) }, &[&pairs], pairs.spec.clone()).into())
}

fn check_key(key: &Callback) -> Result<()> {
    let suits = |leaf: &&ItemSpec| match leaf {
        ItemSpec::Tensor(spec) => spec.kind == Kind::Dense && spec.shape.rank().unwrap_or(0) == 0,
        other => **other == ItemSpec::Unknown,
    };
    ensure!(key.spec.leaves().iter().all(suits), "cannot order by {}", key.spec; "give a number or a string, or a tuple of them");
    Ok(())
}

pub fn open(pairs: &Dataset, descending: bool, time: Option<&Callback>, context: &Context) -> Result<Box<dyn Stream>> {
    let sort = Sort {
        input: Some(pairs.open(context)?),
        time: time.map(|time| (time.clone(), time.scope(pairs, context.scope()))),
        ranking: Ranking { descending, dtypes: None },
        failures: VecDeque::new(),
        budget: memory::budget() as usize,
        held: vec![],
        bytes: 0,
        spill: None,
        frames: None,
        runs: vec![],
    };
    Ok(sort.boxed())
}

/// Pairs each element with its rank: bytes that are in the order of the keys.
struct Ranking {
    descending: bool,
    /// Those of the first keys, widened.
    dtypes: Option<Vec<DType>>,
}

impl Ranking {
    fn ranked(&mut self, elements: &Chunk, keys: &[Chunk]) -> Result<Chunk> {
        let mut parts = Vec::new();
        for keys in keys {
            for column in keys.columns("sort_by")?.leaves() {
                let values = column.optional_scalars("a key", "value", |dtype| dtype != DType::Json)?;
                parts.push(match values.dtype() {
                    DType::String | DType::Bytes | DType::UInt64 => values,
                    dtype if dtype.is_time() => values,
                    dtype => values.cast(if dtype.is_float() { DType::Float64 } else { DType::Int64 }),
                });
            }
        }
        let dtypes: Vec<_> = parts.iter().map(Dense::dtype).collect();
        ensure!(*self.dtypes.get_or_insert(dtypes.clone()) == dtypes, "the keys differ in dtype"; "`cast` them to one");
        let ranks = Lane::Tensors(Column::Stacked(self.ranks(&parts, elements.len())));
        Ok(elements.with_lanes(Tree::Tuple(vec![elements.lanes(), Tree::Leaf(ranks)])))
    }

    fn ranks(&self, parts: &[Dense], rows: usize) -> Dense {
        let numbers: Vec<_> = parts.iter().map(|part| (!part.dtype().is_string()).then(|| order_keys(part))).collect();
        let mut ranks = StringsBuilder::with_capacity(rows, 8 * rows * parts.len());
        for row in 0..rows {
            for (part, numbers) in parts.iter().zip(&numbers) {
                if part.is_missing(row) {
                    ranks.bytes.extend([u8::MAX, 1]);
                    continue;
                }
                let start = ranks.bytes.len();
                match numbers {
                    Some(numbers) => ranks.bytes.extend(numbers[row].to_be_bytes()),
                    // Two zeros end a string, and a zero within it is followed by 1, so a prefix comes first.
                    None => {
                        for &byte in part.strings().get(row) {
                            ranks.bytes.extend([byte].into_iter().chain((byte == 0).then_some(1)));
                        }
                        ranks.bytes.extend([0, 0]);
                    }
                }
                ranks.bytes[start..].iter_mut().filter(|_| self.descending).for_each(|byte| *byte = !*byte);
                // A missing key comes after all others, whichever way they run.
                if ranks.bytes[start] == u8::MAX {
                    ranks.bytes.insert(start + 1, 0);
                }
            }
            ranks.end();
        }
        ranks.into_vector()
    }
}

fn ranks_of(pairs: &Chunk) -> Result<Dense> {
    let lane = pairs.select(pairs.table_lanes().children()[1].leaves()[0]);
    lane.tensors("sort_by")?.scalars("a rank", "string", |dtype| dtype == DType::String)
}

/// Ranked pairs in order, and equal ones as they came.
fn sorted(parts: &[Chunk]) -> Result<Chunk> {
    let pairs = Chunk::concat(parts)?;
    let ranks = ranks_of(&pairs)?;
    let head = |rank: &[u8]| u128::from_be_bytes(std::array::from_fn(|at| rank.get(at).copied().unwrap_or(0)));
    let (ranks, mut order): (_, Vec<_>) = (ranks.strings(), ranks.strings().iter().map(head).zip(0..).collect());
    order.sort_unstable();
    for equals in order.chunk_by_mut(|a, b| a.0 == b.0) {
        equals.sort_by_key(|&(_, row)| ranks.get(row));
    }
    Ok(pairs.pick(order.into_iter().map(|(_, row)| row).collect()))
}

struct Sort {
    /// None once it has ended.
    input: Option<Reader>,
    /// With the scope of its first call.
    time: Option<(Callback, Scope)>,
    ranking: Ranking,
    /// Of `time`, which are yet to be given.
    failures: VecDeque<Error>,
    budget: usize,
    held: Vec<Chunk>,
    bytes: usize,
    spill: Option<FrameWriter<BufWriter<File>>>,
    frames: Option<Frames>,
    runs: Vec<SortedRun>,
}

struct SortedRun {
    /// Its next pairs and their ranks, if any have been fetched.
    block: Option<(Chunk, Dense)>,
    /// The numbers of those after them.
    unread: Range<u64>,
}

impl Sort {
    /// `position` is that of the first pair.
    fn take_in(&mut self, pairs: &Chunk, position: u64) -> Result<()> {
        let (elements, keys) = split_keys(pairs);
        let Some((time, scope)) = &self.time else { return self.hold(&elements, &[keys]) };
        let mut done = 0;
        for piece in time.apply(&elements, scope.advanced(position as usize)) {
            let rows = done..done + piece.as_ref().map_or(1, Chunk::len);
            done = rows.end;
            match piece {
                Ok(times) => self.hold(&pairs.slice(rows.clone()), &[keys.slice(rows), times])?,
                Err(error) => self.failures.push_back(error),
            }
        }
        Ok(())
    }

    fn hold(&mut self, elements: &Chunk, keys: &[Chunk]) -> Result<()> {
        let ranked = self.ranking.ranked(elements, keys)?;
        self.bytes += ranked.len() * (2 * ranked.row_bytes() + ROW_BYTES) + ranked.column_count() * size_of::<Lane>();
        self.held.push(ranked);
        if self.bytes > self.budget { self.write_run() } else { Ok(()) }
    }

    fn write_run(&mut self) -> Result<()> {
        let (run, start) = (sorted(&std::mem::take(&mut self.held))?, self.runs.last().map_or(0, |run| run.unread.end));
        let spill = match &mut self.spill {
            Some(spill) => spill,
            None => self.spill.insert(FrameWriter::new(BufWriter::with_capacity(1 << 20, spill_file()?), NAME.into())),
        };
        self.runs.push(SortedRun { block: None, unread: start..start + run.len() as u64 });
        self.bytes = 0;
        spill.add(&run, "sort_by")
    }

    fn end_input(&mut self) -> Result<()> {
        self.input = None;
        if self.spill.is_some() && !self.held.is_empty() {
            self.write_run()?;
        }
        if let Some(mut spill) = self.spill.take() {
            let starts = spill.take_starts();
            let file = spill.file.into_inner().map_err(|error| spill_failure(error.into_error()))?;
            self.frames = Some(Frames { file, name: NAME.into(), starts });
        }
        Ok(())
    }

    /// Takes from each run the pairs that no unread one can come before.
    fn take_earliest(&mut self, frames: &Frames) -> Result<()> {
        self.runs.retain(|run| run.block.is_some() || !run.unread.is_empty());
        let row_bytes = frames.byte_size().div_ceil(frames.count());
        let block_rows = (self.budget as u64 / 4 / self.runs.len().max(1) as u64 / row_bytes).clamp(1, 1 << 14);
        for run in self.runs.iter_mut().filter(|run| run.block.is_none()) {
            let numbers = run.unread.start..run.unread.end.min(run.unread.start + block_rows);
            run.unread.start = numbers.end;
            let pairs = Chunk::concat(&frames.fetch_run(numbers).into_iter().collect::<Result<Vec<_>>>()?)?;
            run.block = Some((pairs.clone(), ranks_of(&pairs)?));
        }
        let last = |ranks: &Dense| ranks.strings().get(ranks.size() - 1).to_vec();
        let lasts =
            self.runs.iter().enumerate().filter_map(|(number, run)| Some((last(&run.block.as_ref()?.1), number)));
        let Some((limit, limiting)) = lasts.min() else { return Ok(()) };
        for (number, run) in self.runs.iter_mut().enumerate() {
            let Some((pairs, ranks)) = run.block.take() else { continue };
            let ready = ranks.strings().iter().take_while(|&rank| (rank, number) <= (&limit[..], limiting)).count();
            self.held.extend((ready > 0).then(|| pairs.slice(0..ready)));
            run.block =
                (ready < pairs.len()).then(|| (pairs.slice(ready..pairs.len()), ranks.slice(ready..pairs.len())));
        }
        Ok(())
    }
}

impl Stream for Sort {
    fn next(&mut self, _: u64) -> Result<Step> {
        if let Some(failure) = self.failures.pop_front() {
            return Err(failure);
        }
        if let Some(input) = &mut self.input {
            let position = input.position();
            let outcome = match input.next(UNBOUNDED)? {
                Step::Rows(pairs) => self.take_in(&pairs, position),
                Step::Again => Ok(()),
                Step::End => self.end_input(),
            };
            return outcome.map(|()| Step::Again).map_err(of_many);
        }
        if let Some(frames) = self.frames.take() {
            self.take_earliest(&frames).map_err(of_many)?;
            self.frames = Some(frames);
        }
        if self.held.is_empty() {
            return Ok(Step::End);
        }
        let (elements, _) = split_keys(&sorted(&std::mem::take(&mut self.held)).map_err(of_many)?);
        Ok(Step::Rows(elements))
    }
}

/// A failure here costs many elements, so `ignore_errors` must not pass over it.
fn of_many(error: Error) -> Error {
    if error.is_bad_element() { error.blaming(Culprit::Script) } else { error }
}
