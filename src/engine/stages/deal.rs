//! One rank's turns at a pipeline's output. Unlike `shard` it passes over the others' elements without making them.

use crate::engine::{Context, Cursor, Reader, Step, Stream};
use crate::error::Result;
use crate::plan::{Chunk, Dataset, Lane, Node, Remainder, Stage};
use crate::tensor::{Column, DType, Dense, TensorSpec, Tree};

/// Each element comes in a pair, with whether it is a repeat that only fills the last round.
pub fn deal(input: &Dataset, ranks: u64, rank: u64, remainder: Remainder) -> Stage {
    let spec = Tree::Tuple(vec![input.spec.clone(), TensorSpec::scalar(DType::Bool).into()]);
    Stage::new(Node::Deal { ranks, rank, remainder }, &[input], spec)
}

pub fn open(
    source: &Dataset,
    ranks: u64,
    rank: u64,
    remainder: Remainder,
    context: &Context,
) -> Result<Box<dyn Stream>> {
    Ok(Deal { input: source.open(context)?, source: source.clone(), context: context.clone(), ranks, rank, remainder }
        .boxed())
}

fn marked(elements: &Chunk, is_repeat: bool) -> Chunk {
    let marks = Column::Stacked(Dense::bools(&[elements.len()], std::iter::repeat_n(is_repeat, elements.len())));
    elements.with_lanes(Tree::Tuple(vec![elements.lanes(), Tree::Leaf(Lane::Tensors(marks))]))
}

/// Between calls the input stands at the start of a round or at its end, so a cursor suits every rank.
struct Deal {
    input: Reader,
    source: Dataset,
    context: Context,
    ranks: u64,
    rank: u64,
    remainder: Remainder,
}

impl Deal {
    /// The element that fills our place in a last round of only `dealt` elements.
    fn padding(&self, dealt: u64) -> Result<Option<Chunk>> {
        let mut again = self.source.open(&self.context.apart())?;
        again.skip((self.rank - dealt) % self.input.position())?;
        again.next_chunk(1)
    }
}

impl Stream for Deal {
    fn next(&mut self, _: u64) -> Result<Step> {
        let mut dealt = self.input.skip(self.rank)?;
        let own = self.input.next_chunk(1)?;
        dealt += u64::from(own.is_some()) + self.input.skip(self.ranks - 1 - self.rank)?;
        let is_repeat = own.is_none();
        let own = match self.remainder {
            Remainder::Drop if dealt < self.ranks => None,
            Remainder::Pad if own.is_none() && dealt > 0 => self.padding(dealt)?,
            _ => own,
        };
        Ok(own.map_or(Step::End, |own| Step::Rows(marked(&own, is_repeat))))
    }

    fn skip(&mut self, count: u64) -> Result<Option<u64>> {
        let passed = self.input.skip(count.saturating_mul(self.ranks))?;
        Ok(Some(self.remainder.count(passed, self.ranks, self.rank)))
    }

    /// None in the last round, where ranks differ in whether they have an element.
    fn cursor(&mut self) -> Option<Cursor> {
        self.input.position().is_multiple_of(self.ranks).then(|| self.input.as_cursor())
    }

    fn restore(&mut self, cursor: &Cursor) -> Result<()> {
        self.input.restore_cursor(cursor)
    }
}
