//! One part of a `split_by_time`.

use std::collections::VecDeque;

use super::keyed::{keyed, split_keys};
use crate::engine::{Context, Cursor, Reader, Step, Stream};
use crate::error::{Culprit, Result, fault};
use crate::plan::{Callback, Chunk, Dataset, Node, Period, Stage};
use crate::tensor::instants::{Instant, require_ordered};
use crate::tensor::{Dense, Tensor};

pub fn period(input: &Dataset, time: &Callback, period: Period) -> Stage {
    Stage::new(Node::Period(period), &[&keyed(input, time)], input.spec.clone())
}

pub fn open(input: Reader, period: &Period, context: &Context) -> Box<dyn Stream> {
    let sees_all = !context.is_nested() && context.part.is_whole();
    Part { input, period: period.clone(), missed: sees_all.then(Vec::new), ready: VecDeque::new() }.boxed()
}

struct Part {
    input: Reader,
    period: Period,
    /// The earliest and the latest time, if there was any, for as long as it is sure that none was in the period.
    missed: Option<Vec<(Instant, Dense)>>,
    ready: VecDeque<Result<Chunk>>,
}

fn shown(time: &Dense) -> String {
    Tensor::from(time.clone()).inline()
}

impl Part {
    fn choose(&mut self, pairs: &Chunk) -> Result<()> {
        let (elements, times) = split_keys(pairs);
        let times = times.columns("split_by_time")?;
        let [times] = times.leaves()[..] else { return Err(fault!("a time must be one value"; "return one")) };
        let times = times.optional_scalars("a time", "value", |_| true)?;
        require_ordered(times.dtype())?;
        let period = self.period.instants(Some(times.dtype()))?;
        let instants = times.instants();
        let mut kept = Vec::new();
        for (row, instant) in instants.iter().enumerate() {
            let Some(instant) = instant else {
                let time = if times.is_missing(row) { "missing".into() } else { shown(&times.row(row)) };
                let error =
                    fault!("a time is {time}, which lies in no part"; "`filter` out the elements that have none");
                self.ready.extend((!kept.is_empty()).then(|| Ok(elements.pick(std::mem::take(&mut kept)))));
                self.ready
                    .push_back(Err(pairs.provenance(row).into_iter().fold(error, |error, place| error.within(place))));
                continue;
            };
            if period.contains(instant) {
                self.missed = None;
                kept.push(row);
            }
        }
        self.ready.extend((!kept.is_empty()).then(|| Ok(elements.pick(kept))));
        if let Some(extremes) = &mut self.missed {
            let known = || instants.iter().zip(0..).filter_map(|(instant, row)| Some(((*instant)?, row)));
            extremes.extend(
                [known().min(), known().max()].into_iter().flatten().map(|(instant, row)| (instant, times.row(row))),
            );
            extremes.sort_by_key(|&(instant, _)| instant);
            if extremes.len() > 2 {
                extremes.drain(1..extremes.len() - 1);
            }
        }
        Ok(())
    }
}

impl Stream for Part {
    fn next(&mut self, demand: u64) -> Result<Step> {
        if self.ready.is_empty() {
            match self.input.next(demand.max(self.input.position()))? {
                Step::Rows(pairs) => self.choose(&pairs).map_err(|error| error.blaming(Culprit::Script))?,
                Step::End if let Some([(_, earliest), (_, latest)]) = self.missed.take().as_deref() => {
                    let start = self.period.start.as_ref().map_or("-inf".into(), shown);
                    let end = self.period.end.as_ref().map_or("inf".into(), shown);
                    return Err(fault!(
                        "this part is empty: it is from {start} up to {end}, and the times run from {} to {}",
                        shown(earliest), shown(latest);
                        "move the ends in among the times"
                    )
                    .blaming(Culprit::Script));
                }
                step => return Ok(step),
            }
        }
        self.ready.pop_front().map_or(Ok(Step::Again), |piece| piece.map(Step::Rows))
    }

    fn cursor(&mut self) -> Option<Cursor> {
        (self.ready.is_empty() && self.missed.is_none()).then(|| self.input.as_cursor())
    }

    fn restore(&mut self, cursor: &Cursor) -> Result<()> {
        self.missed = None;
        self.input.restore_cursor(cursor)
    }
}
