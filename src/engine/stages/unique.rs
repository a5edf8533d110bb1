//! `unique`.

use std::collections::HashSet;

use crate::engine::{Reader, Step, Stream, ready};
use crate::error::Result;
use crate::limits::check_held_bytes;

pub fn open(input: Reader) -> Box<dyn Stream> {
    Unique { input, seen: HashSet::new(), bytes: 0 }.boxed()
}

struct Unique {
    input: Reader,
    seen: HashSet<Box<[u8]>>,
    bytes: usize,
}

impl Stream for Unique {
    fn next(&mut self, demand: u64) -> Result<Step> {
        let chunk = ready!(self.input.next(demand.max(self.input.position()))?);
        let mut new = Vec::new();
        for (row, content) in chunk.contents("unique")?.strings().iter().enumerate() {
            if !self.seen.contains(content) {
                self.seen.insert(content.into());
                self.bytes += content.len() + size_of::<[usize; 4]>();
                new.push(row);
            }
        }
        check_held_bytes("what `unique` has seen", self.bytes as f64)?;
        Ok(Step::Rows(chunk.pick(new)))
    }
}
