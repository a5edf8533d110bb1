//! `map`, and the feeder of every stage that runs a function over its input's chunks.

use crate::engine::{Context, Feed, Feeder, Pipelined, Reader, Stream, ready};
use crate::error::Result;
use crate::plan::{Callback, Chunk, Dataset, Node, Pieces, Scope, Stage};

pub fn map(input: &Dataset, function: Callback) -> Stage {
    let spec = function.spec.clone();
    Stage::new(Node::Map(function), &[input], spec)
}

pub fn open(input: &Dataset, function: &Callback, context: &Context) -> Result<Box<dyn Stream>> {
    Calls::open(input, function, context, Yield::OneEach, Callback::apply)
}

/// How many elements come out for each that goes in.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Yield {
    OneEach,
    AtMostOne,
}

pub(super) struct Calls {
    input: Reader,
    function: Callback,
    scope: Scope,
    yields: Yield,
    work: fn(&Callback, &Chunk, Scope) -> Pieces,
}

impl Calls {
    pub fn open(
        source: &Dataset,
        function: &Callback,
        context: &Context,
        yields: Yield,
        work: fn(&Callback, &Chunk, Scope) -> Pieces,
    ) -> Result<Box<dyn Stream>> {
        let (input, scope) =
            (source.open(context)?.for_reading_files(function.reads_files), function.scope(source, context.scope()));
        let calls_host = function.function.host_code().is_called;
        Ok(Pipelined::new(Calls { input, function: function.clone(), scope, yields, work }, context)
            .starting_at(if calls_host { 1 } else { 4 })
            .calling_host(calls_host)
            .boxed())
    }
}

impl Feeder for Calls {
    fn feed(&mut self, rows: usize, demand: u64) -> Result<Feed> {
        let position = self.input.position();
        // A filter can't know how many it needs. Doubling keeps both the waste and the number of jobs small.
        let doubling = self.yields == Yield::AtMostOne && !self.function.has_effects;
        let demand = if doubling { demand.max(position) } else { demand };
        let chunk = ready!(self.input.next_up_to(rows, demand)?);
        let (function, scope, work) = (self.function.clone(), self.scope.advanced(position as usize), self.work);
        Ok(Feed::job(chunk.len(), move || work(&function, &chunk, scope)))
    }

    fn skip(&mut self, count: u64) -> Result<Option<u64>> {
        if self.yields == Yield::OneEach { self.input.skip(count).map(Some) } else { Ok(None) }
    }

    fn count_left(&mut self, most: u64) -> Result<Option<u64>> {
        if self.yields == Yield::OneEach { self.input.count_left(most).map(Some) } else { Ok(None) }
    }

    fn input(&mut self) -> Option<&mut Reader> {
        Some(&mut self.input)
    }
}
