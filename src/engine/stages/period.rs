//! One part of a `split_by_time`.

use std::collections::VecDeque;
use std::ops::Range;

use super::keyed::{keyed, numbers, split_keys};
use crate::engine::{Context, Cursor, Reader, Step, Stream};
use crate::error::{Culprit, Result, fault};
use crate::plan::{Callback, Chunk, Dataset, Node, Stage};

pub fn period(input: &Dataset, time: &Callback, times: Range<f64>) -> Stage {
    Stage::new(Node::Period(times), &[&keyed(input, time)], input.spec.clone())
}

pub fn open(input: Reader, times: &Range<f64>, context: &Context) -> Box<dyn Stream> {
    let sees_all = !context.is_nested() && context.part.1 == 1;
    Period { input, times: times.clone(), missed: sees_all.then_some([f64::NAN; 2]), ready: VecDeque::new() }.boxed()
}

struct Period {
    input: Reader,
    times: Range<f64>,
    /// The earliest and the latest time, for as long as it is sure that none was in the range.
    missed: Option<[f64; 2]>,
    ready: VecDeque<Result<Chunk>>,
}

impl Period {
    fn choose(&mut self, pairs: &Chunk) -> Result<()> {
        let (elements, times) = split_keys(pairs);
        let (times, mut kept) =
            (numbers(&times, "a time").map_err(|error| error.blaming(Culprit::Script))?, Vec::new());
        for (row, &time) in times.values::<f64>().iter().enumerate() {
            if !time.is_finite() {
                let error =
                    fault!("a time is {time}, which lies in no part"; "`filter` out the elements that have none");
                self.ready.extend((!kept.is_empty()).then(|| Ok(elements.pick(std::mem::take(&mut kept)))));
                self.ready
                    .push_back(Err(pairs.provenance(row).into_iter().fold(error, |error, place| error.within(place))));
            } else if self.times.contains(&time) {
                self.missed = None;
                kept.push(row);
            } else if let Some([earliest, latest]) = &mut self.missed {
                (*earliest, *latest) = (earliest.min(time), latest.max(time));
            }
        }
        self.ready.extend((!kept.is_empty()).then(|| Ok(elements.pick(kept))));
        Ok(())
    }
}

impl Stream for Period {
    fn next(&mut self, demand: u64) -> Result<Step> {
        if self.ready.is_empty() {
            match (self.input.next(demand.max(self.input.position()))?, self.missed) {
                (Step::Rows(pairs), _) => self.choose(&pairs)?,
                (Step::End, Some([earliest, latest])) if !earliest.is_nan() => {
                    let (Range { start, end }, _) = (&self.times, self.missed.take());
                    return Err(fault!(
                        "this part is empty: it is from {start} up to {end}, and the times run from {earliest} to {latest}";
                        "give the ends in the unit of the times: `strings.to_time` counts seconds, and Parquet's times are read as microseconds"
                    )
                    .blaming(Culprit::Script));
                }
                (step, _) => return Ok(step),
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
