//! `take`. It lowers the demand, so that nothing upstream is computed in vain.

use crate::engine::{Dataset, Reader, Size, Stage, Step, Stream};
use crate::error::Result;

pub fn take(input: &Dataset, count: u64) -> Stage {
    let size = match input.size {
        Size::Endless => Size::Exactly(count),
        _ if count == 0 => Size::Exactly(0),
        size => size.map(|size| Some(size.min(count))),
    };
    Stage {
        file_bytes: None,
        ..Stage::over(input, input.spec.clone(), size, move |input, _| Take { input, count }).may_end()
    }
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

    fn input(&mut self) -> Option<&mut Reader> {
        Some(&mut self.input)
    }
}
