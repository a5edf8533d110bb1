//! A mixture whose weights have changed at a resume. Its first elements keep to the old ones.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use super::merge::{Merged, Turns};
use crate::engine::past::{NEVER, OfMixture};
use crate::engine::{Context, Cursor, Step, Stream, UNBOUNDED};
use crate::error::Result;
use crate::plan::{Chunk, Dataset, Weights};

pub trait Weighted: Turns + 'static {
    /// Makes these the weights of the turns to come.
    fn reweigh(&mut self, weights: &Weights);
}

/// The stream of the mixture `stage`, whose turns `open` makes.
pub fn open<T: Weighted>(
    stage: &Dataset,
    context: &Context,
    open: impl FnOnce(&Context) -> Result<T>,
) -> Result<Box<dyn Stream>> {
    let Some(OfMixture { weights, taken, context: inner }) =
        context.past.as_ref().and_then(|past| past.of_mixture(stage, context))
    else {
        return Ok(Merged::from(open(context)?).boxed());
    };
    let reads_ahead = context.is_lazy && !inner.is_lazy;
    Ok(Reweighed { mixture: open(&inner)?.into(), weights, made: 0, held: None, reads_ahead, taken }.boxed())
}

struct Reweighed<T> {
    mixture: Merged<T>,
    /// See [`OfMixture`] for this and for `taken`.
    weights: Vec<(Weights, u64)>,
    /// The number of elements that the mixture has made or skipped.
    made: u64,
    /// A probe takes one element at a time. Making them so would be slow, so those that it hasn't taken wait here.
    held: Option<Chunk>,
    reads_ahead: bool,
    taken: Option<Arc<AtomicU64>>,
}

impl<T: Weighted> Reweighed<T> {
    /// Sets the weights of the next element, and says for how many elements they hold.
    fn weigh_next(&mut self) -> u64 {
        let (weights, end) = self.weights.iter().find(|(_, end)| self.made < *end).expect("the last weights never end");
        self.mixture.turns.reweigh(weights);
        end - self.made
    }

    fn tell_probe(&self, has_ended: bool) {
        let count = if has_ended { NEVER } else { self.made - self.held.as_ref().map_or(0, Chunk::len) as u64 };
        self.taken.iter().for_each(|taken| taken.store(count, Ordering::Relaxed));
    }
}

impl<T: Weighted> Stream for Reweighed<T> {
    fn next(&mut self, demand: u64) -> Result<Step> {
        let mut step = match self.held.take() {
            Some(chunk) => Step::Rows(chunk),
            None => {
                let most = self.weigh_next().min(if self.reads_ahead { UNBOUNDED } else { demand });
                let step = self.mixture.next(most)?;
                self.made += if let Step::Rows(chunk) = &step { chunk.len() as u64 } else { 0 };
                step
            }
        };
        if self.reads_ahead
            && let Step::Rows(chunk) = step
        {
            let (first, rest) = chunk.split(1);
            self.held = rest;
            step = Step::Rows(first);
        }
        self.tell_probe(matches!(step, Step::End));
        Ok(step)
    }

    /// A mixture that can skip at all is endless, and can skip again.
    fn skip(&mut self, count: u64) -> Result<Option<u64>> {
        let start = self.made;
        while self.held.is_none()
            && let left @ 1.. = count - (self.made - start)
        {
            let most = self.weigh_next().min(left);
            let Some(skipped) = self.mixture.skip(most)? else { break };
            self.made += skipped;
            self.tell_probe(false);
        }
        Ok((self.made > start).then_some(self.made - start))
    }

    fn cursor(&mut self) -> Option<Cursor> {
        self.mixture.cursor().filter(|_| self.held.is_none())
    }

    fn restore_at(&mut self, cursor: &Cursor, position: u64) -> Result<()> {
        self.made = position;
        self.tell_probe(false);
        self.mixture.restore(cursor)
    }
}
