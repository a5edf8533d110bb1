//! `enumerate`.

use crate::engine::{Cursor, Reader, Step, Stream, ready};
use crate::error::Result;
use crate::plan::{Dataset, Lane, Node, Stage};
use crate::tensor::{Column, DType, Dense, TensorSpec, Tree};

pub fn enumerate(input: &Dataset, start: i64) -> Stage {
    let spec = Tree::Tuple(vec![TensorSpec::scalar(DType::Int64).into(), input.spec.clone()]);
    Stage::new(Node::Enumerate(start), &[input], spec)
}

pub fn open(input: Reader, start: i64) -> Box<dyn Stream> {
    Enumerate { input, next: start }.boxed()
}

struct Enumerate {
    input: Reader,
    next: i64,
}

impl Stream for Enumerate {
    fn next(&mut self, demand: u64) -> Result<Step> {
        // An element that fails keeps its number, as in TensorFlow.
        let chunk = ready!(self.input.next(demand).inspect_err(|_| self.next = self.next.wrapping_add(1))?);
        let numbers = Dense::vector((0..chunk.len() as i64).map(|row| self.next.wrapping_add(row)).collect());
        self.next = self.next.wrapping_add(chunk.len() as i64);
        let numbers = Tree::Leaf(Lane::Tensors(Column::Stacked(numbers)));
        Ok(Step::Rows(chunk.with_lanes(Tree::Tuple(vec![numbers, chunk.lanes()]))))
    }

    fn skip(&mut self, count: u64) -> Result<Option<u64>> {
        let skipped = self.input.skip(count)?;
        self.next = self.next.wrapping_add_unsigned(skipped);
        Ok(Some(skipped))
    }

    fn count_left(&mut self, most: u64) -> Result<Option<u64>> {
        self.input.count_left(most).map(Some)
    }

    fn cursor(&mut self) -> Option<Cursor> {
        Some(Cursor::new([self.next as u64], [self.input.mark()]))
    }

    fn restore(&mut self, cursor: &Cursor) -> Result<()> {
        let ([next], [input]) = cursor.parts()?;
        self.next = next as i64;
        self.input.restore(input)
    }
}
