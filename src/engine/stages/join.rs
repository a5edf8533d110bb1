//! `join`: each chunk beside its rows of a side table, on the pool.

use std::sync::Arc;

use crate::engine::{Context, Feed, Feeder, Pipelined, Reader, Stream, ready};
use crate::error::Result;
use crate::plan::SideTable;

pub fn open(input: Reader, table: &Arc<SideTable>, context: &Context) -> Box<dyn Stream> {
    Pipelined::new(Join { input, table: table.clone() }, context).starting_at(16).boxed()
}

struct Join {
    input: Reader,
    table: Arc<SideTable>,
}

impl Feeder for Join {
    fn feed(&mut self, rows: usize, demand: u64) -> Result<Feed> {
        let demand = if self.table.gives_one_each() { demand } else { demand.max(self.input.position()) };
        let (chunk, table) = (ready!(self.input.next_up_to(rows, demand)?), self.table.clone());
        Ok(Feed::job(chunk.len(), move || table.joined(&chunk).unwrap_or_else(|error| vec![Err(error)])))
    }

    fn skip(&mut self, count: u64) -> Result<Option<u64>> {
        self.table.gives_one_each().then(|| self.input.skip(count)).transpose()
    }

    fn count_left(&mut self, most: u64) -> Result<Option<u64>> {
        self.table.gives_one_each().then(|| self.input.count_left(most)).transpose()
    }

    fn input(&mut self) -> Option<&mut Reader> {
        Some(&mut self.input)
    }
}
