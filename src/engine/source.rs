//! The stages that begin a pipeline: tensors in memory and ranges of numbers.

use std::ops::Range;
use std::sync::Arc;

use super::{Context, Step, Stream};
use crate::error::{Culprit, Error, Result, fault};
use crate::plan::{Chunk, Element, ElementSpec, Generate, Generated, Generation, Item, ItemSpec, Node, Stage};
use crate::tensor::{Column, DType, Dense, SparseRows, Tensor, TensorSpec, Tree};

/// Gives `make(range)` for consecutive ranges of positions.
struct Counted<F> {
    next: u64,
    end: u64,
    chunk_rows: usize,
    make: F,
}

fn counted(end: u64, context: &Context, make: impl Fn(u64, usize) -> Chunk + Send + 'static) -> Box<dyn Stream> {
    let share = context.part.range_of(end);
    Counted { next: share.start, end: share.end, chunk_rows: context.chunk_rows, make }.boxed()
}

impl<F: Fn(u64, usize) -> Chunk + Send> Stream for Counted<F> {
    fn next(&mut self, demand: u64) -> Result<Step> {
        let rows @ 1.. = (self.end - self.next).min(demand).min(self.chunk_rows as u64) else { return Ok(Step::End) };
        self.next += rows;
        Ok(Step::Rows((self.make)(self.next - rows, rows as usize)))
    }

    fn skip(&mut self, count: u64) -> Result<Option<u64>> {
        let skipped = count.min(self.end - self.next);
        self.next += skipped;
        Ok(Some(skipped))
    }
}

/// The elements of a chunk, which `spec` covers.
pub fn table(elements: Chunk, spec: ElementSpec) -> Stage {
    Stage::new(Node::Table(elements), &[], spec)
}

pub(super) fn of_table(all: &Chunk, context: &Context) -> Box<dyn Stream> {
    let all = all.clone();
    counted(all.len() as u64, context, move |start, rows| all.slice(start as usize..start as usize + rows))
}

/// The slices of tensors that all have `rows` of them. Values are shared, not copied.
pub fn slices(tensors: &Tree<Tensor>, rows: usize) -> Stage {
    let spec = tensors.map(|tensor| ItemSpec::Tensor(tensor.spec().row()));
    match tensors.leaves().into_iter().any(is_mostly_empty) {
        true => Stage::new(Node::SparseSlices { tensors: Arc::new(tensors.map(Tensor::ordered)), rows }, &[], spec),
        false => table(Chunk::of_columns(&tensors.map(Column::slices), rows), spec),
    }
}

pub(super) fn of_sparse_slices(tensors: &Arc<Tree<Tensor>>, rows: usize, context: &Context) -> Box<dyn Stream> {
    let tensors = tensors.clone();
    counted(rows as u64, context, move |start, count| some_slices(&tensors, start as usize..start as usize + count))
}

pub(super) fn of_generator(generate: &Generate, context: &Context) -> Result<Box<dyn Stream>> {
    let must_repeat = context.is_shared && !context.is_nested();
    Ok((generate.start)(Generation { scope: context.scope(), chunk_rows: context.chunk_rows, must_repeat })?.boxed())
}

impl Stream for Box<dyn Generated> {
    fn next(&mut self, demand: u64) -> Result<Step> {
        Ok(Generated::next(&mut **self, demand)?.map_or(Step::End, Step::Rows))
    }
}

/// Whether a table of its slices would cost far more memory than it does.
pub(super) fn is_mostly_empty(tensor: &Tensor) -> bool {
    tensor.as_sparse().is_some_and(|sparse| sparse.shape().first().is_some_and(|rows| rows / 16 > sparse.entries()))
}

/// Sparse tensors must be ordered.
pub(super) fn some_slices(tensors: &Tree<Tensor>, range: Range<usize>) -> Chunk {
    let columns = tensors.map(|tensor| match tensor {
        Tensor::Sparse(sparse) => SparseRows::slices(sparse, range.clone()).into(),
        _ => Column::slices(&tensor.slice(range.clone())),
    });
    Chunk::of_columns(&columns, range.len())
}

pub fn single(element: Element) -> Result<Stage> {
    let spec = element.map(Item::spec);
    Ok(table(Chunk::from_elements(&[element])?, spec))
}

/// `count` numbers `step` apart, which must fit `dtype`; or endlessly many, with an error where they stop fitting.
pub fn range(start: i64, step: i64, count: Option<u64>, dtype: DType) -> Stage {
    Stage::new(Node::Range { start, step, count, dtype }, &[], TensorSpec::scalar(dtype).into())
}

pub(super) fn of_range(start: i64, step: i64, count: Option<u64>, dtype: DType, context: &Context) -> Box<dyn Stream> {
    let range = if dtype.is_integer() && dtype != DType::UInt64 { dtype } else { DType::Int64 }.integer_range();
    let least = if dtype.is_unsigned() { 0 } else { *range.start() };
    let fitting = match i128::from(start) {
        start if start < least || start > *range.end() => 0,
        _ if step == 0 => u64::MAX,
        start => u64::try_from((if step > 0 { *range.end() } else { least } - start) / i128::from(step) + 1)
            .unwrap_or(u64::MAX),
    };
    let numbers = counted(count.unwrap_or(fitting), context, move |position, rows| {
        let first = start.wrapping_add(step.wrapping_mul(position as i64));
        let numbers = (0..rows as i64).map(|offset| first.wrapping_add(offset.wrapping_mul(step)));
        Chunk::of_column(Column::Stacked(Dense::vector(numbers.collect()).cast(dtype)))
    });
    if count.is_some() { numbers } else { Counter { numbers, dtype }.boxed() }
}

struct Counter {
    numbers: Box<dyn Stream>,
    dtype: DType,
}

impl Counter {
    fn overflow(&self) -> Error {
        fault!("integer overflow: the count has left the range of {}", self.dtype; "use a wider `dtype`")
            .blaming(Culprit::Script)
    }
}

impl Stream for Counter {
    fn next(&mut self, demand: u64) -> Result<Step> {
        match self.numbers.next(demand)? {
            Step::End => Err(self.overflow()),
            step => Ok(step),
        }
    }

    fn skip(&mut self, count: u64) -> Result<Option<u64>> {
        self.numbers.skip(count).map(|_| Some(count))
    }
}
