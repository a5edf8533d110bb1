//! `take`. It lowers the demand, so that nothing upstream is computed in vain.

use crate::engine::{Reader, Step, Stream};
use crate::error::Result;

pub fn open(input: Reader, count: u64) -> Box<dyn Stream> {
    Take { input, count }.boxed()
}

struct Take {
    input: Reader,
    count: u64,
}

impl Stream for Take {
    fn next(&mut self, demand: u64) -> Result<Step> {
        match self.count - self.input.position() {
            0 => Ok(Step::End),
            left => self.input.next(demand.min(left)),
        }
    }

    fn skip(&mut self, count: u64) -> Result<Option<u64>> {
        self.input.skip(count.min(self.count - self.input.position())).map(Some)
    }

    fn count_left(&mut self, most: u64) -> Result<Option<u64>> {
        self.input.count_left(most.min(self.count - self.input.position())).map(Some)
    }

    fn batch_sizes_left(&mut self, most: u64) -> Result<Option<Vec<usize>>> {
        self.input.batch_sizes_left(most.min(self.count - self.input.position())).map(Some)
    }

    fn input(&mut self) -> Option<&mut Reader> {
        Some(&mut self.input)
    }
}
