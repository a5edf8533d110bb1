//! `map`, and the feeder of every stage that runs a function over its input's chunks.

use crate::engine::{
    Batched, Callback, Chunk, Context, Dataset, Feed, Feeder, Pieces, Pipelined, Reader, Scope, Stage, ready,
};
use crate::error::Result;

pub fn map(input: &Dataset, function: Callback) -> Stage {
    let (source, callback) = (input.clone(), function.clone());
    let stage = Stage::over(input, function.spec.clone(), input.size, move |reader, context| {
        Calls::open(reader, &source, &callback, context, Yield::OneEach, Callback::apply)
    });
    let batched = if input.batched == Batched::Divisible { Batched::Mapped } else { input.batched };
    function.called_by(Stage { batched, ..stage })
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
        input: Reader,
        source: &Dataset,
        function: &Callback,
        context: &Context,
        yields: Yield,
        work: fn(&Callback, &Chunk, Scope) -> Pieces,
    ) -> Pipelined<Calls> {
        let scope = function.scope(source, context);
        Pipelined::new(Calls { input, function: function.clone(), scope, yields, work }, context).starting_at(4)
    }
}

impl Feeder for Calls {
    fn feed(&mut self, rows: usize, demand: u64) -> Result<Feed> {
        let position = self.input.position();
        // A filter can't know how many it needs. Doubling keeps both the waste and the number of jobs small.
        let doubling = self.yields == Yield::AtMostOne && !self.function.has_effects;
        let demand = if doubling { demand.max(position) } else { demand };
        let chunk = ready!(self.input.next_up_to(rows, demand)?);
        let (function, scope, work) = (self.function.clone(), Scope { position, ..self.scope }, self.work);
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
