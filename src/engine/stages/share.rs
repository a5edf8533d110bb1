//! One part's elements of a stage that can't be split: one of each few, or one run of each few runs.

use crate::engine::{Context, Part, Reader, Step, Stream, ready};
use crate::error::Result;
use crate::plan::Dataset;

/// See [`crate::plan::Node::Share`].
pub fn open(input: &Dataset, run: Option<u64>, context: &Context) -> Result<Box<dyn Stream>> {
    let whole = Context { part: Part::WHOLE, is_shared: true, ..context.clone() };
    Ok(Share { input: input.open(&whole)?, part: context.part, run }.boxed())
}

struct Share {
    input: Reader,
    part: Part,
    run: Option<u64>,
}

impl Share {
    /// The number of its own run in `group`.
    fn own_run(&self, group: u64) -> u64 {
        group * self.part.count + self.part.turn_in(group)
    }

    fn next_by_skipping(&mut self, run: u64, demand: u64) -> Result<Step> {
        let position = self.input.position();
        let group = position / run / self.part.count;
        let has_passed = self.own_run(group) < position / run;
        let start = run * self.own_run(group + u64::from(has_passed));
        self.input.skip(start.saturating_sub(position))?;
        self.input.next(demand.min(start + run - position.max(start)))
    }

    fn next_by_picking(&mut self, demand: u64) -> Result<Step> {
        let start = self.input.position();
        let chunk = ready!(self.input.next(demand.saturating_mul(self.part.count))?);
        let positions = start..self.input.position();
        let groups = start / self.part.count..positions.end.div_ceil(self.part.count);
        let own = groups.map(|group| self.own_run(group)).filter(|own| positions.contains(own));
        Ok(Step::Rows(chunk.pick(own.map(|own| (own - start) as usize).collect()).unpinned()))
    }
}

impl Stream for Share {
    fn next(&mut self, demand: u64) -> Result<Step> {
        match self.run {
            Some(run) => self.next_by_skipping(run, demand),
            None => self.next_by_picking(demand),
        }
    }

    fn input(&mut self) -> Option<&mut Reader> {
        Some(&mut self.input)
    }
}
