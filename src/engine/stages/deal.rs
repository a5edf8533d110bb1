//! One rank's turns at a pipeline's output. Unlike `shard` it passes over the others' elements without making them.

use crate::engine::{Context, Cursor, Mark, Reader, Step, Stream, ready};
use crate::error::Result;
use crate::plan::{Chunk, Dataset, Lane, Node, Phase, Phases, Remainder, Stage};
use crate::tensor::{Column, DType, Dense, TensorSpec, Tree};

/// With several ranks each element comes in a pair, with whether it is a repeat that only fills the last round.
pub fn deal(input: &Dataset, phases: &Phases, rank: u64, remainder: Remainder) -> Stage {
    let paired = || Tree::Tuple(vec![input.spec.clone(), TensorSpec::scalar(DType::Bool).into()]);
    let spec = if phases.last().ranks > 1 { paired() } else { input.spec.clone() };
    Stage::new(Node::Deal { phases: phases.clone(), rank, remainder }, &[input], spec)
}

pub fn open(
    source: &Dataset,
    phases: &Phases,
    rank: u64,
    remainder: Remainder,
    context: &Context,
) -> Result<Box<dyn Stream>> {
    let (input, phases) = (source.open(context)?, phases.clone());
    Ok(Deal { input, source: source.clone(), context: context.clone(), phases, step: 0, rank, remainder }.boxed())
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
    phases: Phases,
    step: u64,
    /// In the last phase.
    rank: u64,
    remainder: Remainder,
}

impl Deal {
    /// The element that fills our place in a last round of only `dealt` elements.
    /// It is one of the first from `start` on.
    fn padding(&self, dealt: u64, start: &Mark) -> Result<Option<Chunk>> {
        let mut again = self.source.open(&self.context.apart())?;
        if start.position > 0 {
            again.restore(start)?;
        }
        again.skip((self.rank - dealt) % (self.input.position() - start.position))?;
        again.next_chunk(1)
    }

    /// Moves the input to the round of `step`, and says how far that was.
    fn reach(&mut self, step: u64) -> Result<u64> {
        self.step = step;
        self.input.skip(self.phases.position_of(step).saturating_sub(self.input.position()))
    }
}

impl Stream for Deal {
    fn next(&mut self, demand: u64) -> Result<Step> {
        let Phase { step: first, ranks, .. } = self.phases.last();
        // An earlier phase is only gone through on the way to a saved place.
        let is_past = self.step < first;
        if ranks == 1 && !is_past {
            let chunk = ready!(self.input.next(demand)?);
            self.step += chunk.len() as u64;
            return Ok(Step::Rows(chunk));
        }
        // The first elements of a pass that has been changed are of the old kind, so it repeats those of this round.
        let padding_start = if self.context.past.is_some() { self.input.mark() } else { Mark::default() };
        let mut dealt = self.input.skip(if is_past { 0 } else { self.rank })?;
        let own = self.input.next_chunk(1)?;
        dealt += u64::from(own.is_some()) + self.reach(self.step + 1)?;
        let is_repeat = own.is_none();
        let own = match self.remainder {
            _ if is_past => own,
            Remainder::Drop if dealt < ranks => None,
            Remainder::Pad if own.is_none() && dealt > 0 => self.padding(dealt, &padding_start)?,
            _ => own,
        };
        Ok(own.map_or(Step::End, |own| Step::Rows(marked(&own, is_repeat))))
    }

    fn skip(&mut self, count: u64) -> Result<Option<u64>> {
        let start = self.step;
        self.reach(start.saturating_add(count))?;
        let phase = self.phases.at_step(self.step);
        // A short last round counts for every rank, so that the state of one that had a part in it suits them all.
        let rounds = self.remainder.count(self.input.position().saturating_sub(phase.position), phase.ranks, 0);
        self.step = self.step.min(phase.step + rounds).max(start);
        Ok(Some(self.step - start))
    }

    /// None in the last round, where ranks differ in whether they have an element.
    fn cursor(&mut self) -> Option<Cursor> {
        (self.input.position() == self.phases.position_of(self.step)).then(|| self.input.as_cursor())
    }

    fn restore(&mut self, cursor: &Cursor) -> Result<()> {
        self.input.restore_cursor(cursor)?;
        let phase = self.phases.at_position(self.input.position());
        self.step = phase.step + (self.input.position() - phase.position) / phase.ranks;
        Ok(())
    }
}
