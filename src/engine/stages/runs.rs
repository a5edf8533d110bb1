//! One worker's turns at a rank's elements: whole runs of them, so that a host which batches each worker's elements
//! makes the batches that one process would.

use crate::engine::{Reader, Step, Stream};
use crate::error::Result;

pub fn open(input: Reader, workers: u64, worker: u64, length: u64) -> Box<dyn Stream> {
    Runs { input, workers, worker, length }.boxed()
}

struct Runs {
    input: Reader,
    workers: u64,
    worker: u64,
    length: u64,
}

impl Runs {
    /// Passes over the others' runs, and gives how much of ours is left.
    fn reach_own_run(&mut self) -> Result<u64> {
        let round = self.workers.saturating_mul(self.length);
        let into_own = (self.input.position() + round - self.worker * self.length) % round;
        if into_own < self.length {
            return Ok(self.length - into_own);
        }
        self.input.skip(round - into_own).map(|_| self.length)
    }
}

impl Stream for Runs {
    fn next(&mut self, demand: u64) -> Result<Step> {
        let left = self.reach_own_run()?;
        self.input.next(demand.min(left))
    }

    fn skip(&mut self, count: u64) -> Result<Option<u64>> {
        let mut skipped = 0;
        while skipped < count {
            let left = self.reach_own_run()?;
            match self.input.skip(left.min(count - skipped))? {
                0 => break,
                more => skipped += more,
            }
        }
        Ok(Some(skipped))
    }

    fn input(&mut self) -> Option<&mut Reader> {
        Some(&mut self.input)
    }
}
