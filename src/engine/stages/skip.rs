//! `skip`. What it drops is computed only if the input has no shortcut.

use crate::engine::{Context, Reader, Step, Stream};
use crate::error::Result;

pub fn open(input: Reader, count: u64, context: &Context) -> Box<dyn Stream> {
    Skip { input, count, must_read: context.drops_bad }.boxed()
}

struct Skip {
    input: Reader,
    count: u64,
    /// So that it passes the very elements that `take` would give.
    must_read: bool,
}

impl Skip {
    fn past_the_start(&mut self) -> Result<&mut Reader> {
        while self.must_read
            && let left @ 1.. = self.count.saturating_sub(self.input.position())
            && self.input.next_chunk(left)?.is_some()
        {}
        self.input.skip(self.count.saturating_sub(self.input.position()))?;
        Ok(&mut self.input)
    }
}

impl Stream for Skip {
    fn next(&mut self, demand: u64) -> Result<Step> {
        self.past_the_start()?.next(demand)
    }

    fn skip(&mut self, count: u64) -> Result<Option<u64>> {
        self.past_the_start()?.skip(count).map(Some)
    }

    fn input(&mut self) -> Option<&mut Reader> {
        Some(&mut self.input)
    }
}
