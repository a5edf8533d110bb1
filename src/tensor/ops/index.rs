//! NumPy's basic indexing: `x[0, 1:, ::-1, ..., none]`.

use smallvec::SmallVec;

use super::spans::{Spans, all_ints, chunk_total, cut, is_jagged};
use crate::error::{Error, Result, ensure, fault};
use crate::tensor::{
    Batching, Column, Data, Dense, Dims, Handling, Job, Layout, Op, Operand, Picks, RaggedOp, Run, Tensor, TensorSpec,
    hash_of,
};
use crate::wording::plural;

/// One item between the brackets. The flags say which parts of a slice are written.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Subscript {
    At,
    Slice { start: bool, stop: bool, step: bool },
    NewAxis,
    Ellipsis,
}

/// Inputs: the tensor, then an integer scalar for each `At` and each written part of a slice, in order.
#[derive(Hash)]
pub struct Index(pub Vec<Subscript>);

/// A subscript with its numbers, if they are known.
#[derive(Clone, Copy)]
pub(super) enum Selector {
    At(Option<i64>),
    Slice(Option<Stride>),
    NewAxis,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) struct Stride {
    pub start: i64,
    pub stop: i64,
    pub step: i64,
}

impl Stride {
    pub const ALL: Stride = Stride { start: i64::MIN, stop: i64::MAX, step: 1 };
    pub const BACKWARDS: Stride = Stride { start: i64::MAX, stop: i64::MIN, step: -1 };

    /// The first position that it takes from an axis, and how many.
    #[inline]
    pub fn within(self, size: usize) -> (usize, usize) {
        let (size, back) = (size as i64, i64::from(self.step < 0));
        let clamp = |bound: i64| (if bound < 0 { bound + size } else { bound }).clamp(-back, size - back);
        let distance = (clamp(self.stop) - clamp(self.start)) * self.step.signum();
        (clamp(self.start).max(0) as usize, (distance.max(0) as usize).div_ceil(self.step.unsigned_abs() as usize))
    }
}

impl Subscript {
    /// The number of scalar inputs that it takes.
    fn arity(self) -> usize {
        match self {
            Subscript::At => 1,
            Subscript::Slice { start, stop, step } => usize::from(start) + usize::from(stop) + usize::from(step),
            Subscript::NewAxis | Subscript::Ellipsis => 0,
        }
    }

    #[inline]
    fn select(self, numbers: &mut impl Iterator<Item = Option<i64>>) -> Result<Selector> {
        let mut next = || numbers.next().expect("an input for each number");
        Ok(match self {
            Subscript::At => Selector::At(next()),
            Subscript::NewAxis => Selector::NewAxis,
            Subscript::Ellipsis => Selector::Slice(Some(Stride::ALL)),
            Subscript::Slice { start, stop, step } => {
                let [start, stop, step] = [start, stop, step].map(|written| written.then(&mut next));
                let step = step.unwrap_or(Some(1));
                ensure!(step != Some(0), "the step of a slice is 0"; "use a positive step, or a negative one to go backwards");
                Selector::Slice(step.and_then(|step| {
                    let (first, last) = if step > 0 { (i64::MIN, i64::MAX) } else { (i64::MAX, i64::MIN) };
                    Some(Stride { start: start.unwrap_or(Some(first))?, stop: stop.unwrap_or(Some(last))?, step })
                }))
            }
        })
    }
}

impl Index {
    /// A selector for every axis of a tensor of the given rank, and for every new one.
    pub(super) fn selectors(&self, rank: usize, mut numbers: impl Iterator<Item = Option<i64>>) -> Result<Selectors> {
        let count = |wanted| self.0.iter().filter(|&&subscript| subscript == wanted).count();
        let ellipses = count(Subscript::Ellipsis);
        ensure!(ellipses <= 1, "an index has {ellipses} ellipses"; "use `...` once, and `:` for other axes");
        let used = self.0.len() - ellipses - count(Subscript::NewAxis);
        ensure!(rank > 0 || used == 0, "cannot index a scalar"; "use it as it is; `strings.substr` cuts a string");
        ensure!(used <= rank, "{} for a tensor of rank {rank}", plural(used, "index"); "use at most {rank}");
        let mut selectors = Selectors::new();
        for &subscript in self.0.iter().chain((ellipses == 0).then_some(&Subscript::Ellipsis)) {
            let axes = if subscript == Subscript::Ellipsis { rank - used } else { 1 };
            selectors.extend(std::iter::repeat_n(subscript.select(&mut numbers)?, axes));
        }
        Ok(selectors)
    }
}

type Selectors = SmallVec<[Selector; 4]>;

impl Op for Index {
    fn picks_rows(&self) -> Option<Picks> {
        let keeps_all = matches!(
            self.0.first(),
            None | Some(
                Subscript::NewAxis | Subscript::Ellipsis | Subscript::Slice { start: false, stop: false, step: false }
            )
        );
        (!keeps_all).then_some(Picks::ByPosition)
    }

    fn settings(&self) -> Option<u64> {
        Some(hash_of(self))
    }

    fn spec(&self, inputs: &[Operand]) -> Result<TensorSpec> {
        let numbers = inputs[1..].iter().map(|input| input.int("index")).collect::<Result<SmallVec<[_; 4]>>>()?;
        let dims = inputs[0].dense_dims()?;
        let (mut sizes, mut shape) = (dims.iter().copied(), SmallVec::<[_; 4]>::new());
        for selector in self.selectors(dims.len(), numbers.into_iter())? {
            match selector {
                Selector::NewAxis => shape.push(Some(1)),
                Selector::Slice(stride) => {
                    shape.push(sizes.next().flatten().and_then(|size| Some(stride?.within(size).1)))
                }
                Selector::At(index) => {
                    if let (Some(index), Some(size)) = (index, sizes.next().flatten()) {
                        position(index, size, true)?;
                    }
                }
            }
        }
        Ok(inputs[0].with_shape(&shape[..]))
    }

    fn run(&self, job: &Job) -> Result<Tensor> {
        let numbers = (1..job.inputs.len()).map(|input| Some(job.int(input)));
        let selectors = self.selectors(job.dense(0).rank() - job.lead, numbers)?;
        Ok(select(job.dense(0), job.lead, &selectors)?.into())
    }

    fn batching(&self, varies: &[bool]) -> Batching {
        Batching::Leading.if_only_first(varies)
    }

    /// Covers rows of any length and numbers that vary, as long as only the first axis is concerned by either.
    fn run_columns(&self, inputs: &[Column], _: &TensorSpec) -> Result<Option<Column>> {
        let (Some(spans), Some(&first)) = (Spans::of(&inputs[0]), self.0.first()) else { return Ok(None) };
        let constant = |column: &Column| matches!(column, Column::Constant(..));
        let (own, others) = inputs[1..].split_at(first.arity());
        if !others.iter().all(constant) || (!is_jagged(&inputs[0]) && own.iter().all(constant)) {
            return Ok(None);
        }
        let Some(own) = own.iter().map(all_ints).collect::<Option<Vec<_>>>() else { return Ok(None) };
        let numbers = inputs[1..].iter().map(|column| Some(column.row(0).flat_values().ints()[0]));
        let selectors = self.selectors(spans.values.rank(), numbers)?;
        let inner = |values: &Dense| select(values, 1, &selectors[1..]);
        let rows = inputs[0].rows();
        match (selectors[0], &inputs[0]) {
            (Selector::At(_), _) if first == Subscript::At => {
                let pick = |row| Ok(spans.span(row).start + position(own[0][row], spans.span(row).len(), true)?);
                let picks = (0..rows).map(pick).collect::<Result<Vec<_>>>()?;
                Ok(Some(Column::Stacked(inner(&spans.values.take(&picks))?)))
            }
            (Selector::Slice(Some(Stride::ALL)), Column::Jagged(ragged)) if own.is_empty() => {
                Ok(Some(Column::Jagged(ragged.with_values(inner(&spans.values)?))))
            }
            (Selector::Slice(_), _) if first != Subscript::Ellipsis => {
                let stride = |row: usize| match first.select(&mut own.iter().map(|numbers| Some(numbers[row])))? {
                    Selector::Slice(Some(stride)) => Ok(stride),
                    _ => unreachable!("a slice with known numbers"),
                };
                let strides = (0..rows).map(stride).collect::<Result<Vec<_>>>()?;
                let Some((values, lengths)) = slice_rows(&spans, &strides) else { return Ok(None) };
                Ok(Some(cut(inner(&values)?, &lengths)))
            }
            _ => Ok(None),
        }
    }

    fn on_ragged(&self) -> Option<&dyn RaggedOp> {
        Some(self)
    }

    fn handling(&self) -> Handling {
        Handling::selects(Data::FIRST)
    }
}

/// What each stride takes from its row, end to end, and how much that is.
fn slice_rows(spans: &Spans, strides: &[Stride]) -> Option<(Dense, Vec<usize>)> {
    let within = strides.iter().enumerate().map(|(row, stride)| stride.within(spans.span(row).len()));
    let (firsts, lengths): (Vec<_>, Vec<_>) = within.unzip();
    let total = chunk_total(&lengths, spans.values.row_size())?;
    let starts = firsts.iter().enumerate().map(|(row, first)| spans.span(row).start + first);
    if strides.iter().all(|stride| stride.step == 1) {
        let runs = starts.zip(&lengths).map(|(start, length)| Run { source: 0, rows: start..start + length });
        return Some((Dense::gather(&[&spans.values], &runs.collect::<Vec<_>>()), lengths));
    }
    let mut picks = Vec::with_capacity(total);
    for ((start, &length), stride) in starts.zip(&lengths).zip(strides) {
        picks.extend((0..length as i64).map(|i| (start as i64 + i * stride.step) as usize));
    }
    Some((spans.values.take(&picks), lengths))
}

/// Applies selectors, whose numbers are known, to the axes after the first `lead`.
pub(super) fn select(dense: &Dense, lead: usize, selectors: &[Selector]) -> Result<Dense> {
    let (mut layout, mut shape) = (Layout::row_major(dense.shape()), Dims::from_slice(&dense.shape()[..lead]));
    let mut axis = lead;
    for selector in selectors {
        match *selector {
            Selector::NewAxis => {
                shape.push(1);
                continue;
            }
            Selector::At(Some(index)) => layout.narrow(axis, position(index, dense.shape()[axis], true)?, 1, 1),
            Selector::Slice(Some(stride)) => {
                let (first, count) = stride.within(dense.shape()[axis]);
                layout.narrow(axis, first, count, stride.step as isize);
                shape.push(count);
            }
            Selector::At(None) | Selector::Slice(None) => unreachable!("a kernel knows its inputs"),
        }
        axis += 1;
    }
    Ok(dense.strided(&layout).reshaped(&shape))
}

/// Where `index` lies on an axis of the given size.
#[inline]
pub fn position(index: i64, size: usize, negative_from_end: bool) -> Result<usize> {
    let position = if negative_from_end && index < 0 { index + size as i64 } else { index } as usize;
    if position < size { Ok(position) } else { Err(out_of_range(index, size, negative_from_end)) }
}

#[cold]
fn out_of_range(index: i64, size: usize, negative_from_end: bool) -> Error {
    let least = if negative_from_end { -(size as i64) } else { 0 };
    fault!("index {index} is out of range for an axis of size {size}").with_help(match size {
        0 => "the axis is empty; check `len` first".into(),
        _ => format!("use an index from {least} to {}", size - 1),
    })
}
