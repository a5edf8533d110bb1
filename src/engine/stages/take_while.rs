//! `take_while`.

use super::filter::{check_predicate, verdicts};
use super::keyed::{keyed, split_keys};
use crate::engine::{Reader, Step, Stream, ready};
use crate::error::Result;
use crate::plan::{Callback, Dataset, Node, Stage};

pub fn take_while(input: &Dataset, predicate: Callback) -> Result<Stage> {
    check_predicate(&predicate)?;
    Ok(Stage::new(Node::TakeWhile(predicate.clone()), &[&keyed(input, &predicate)], input.spec.clone()))
}

pub fn open(input: Reader, predicate: &Callback) -> Box<dyn Stream> {
    TakeWhile { input: Some(input), predicate: predicate.clone() }.boxed()
}

struct TakeWhile {
    /// None once an element has failed the test.
    input: Option<Reader>,
    predicate: Callback,
}

impl Stream for TakeWhile {
    fn next(&mut self, demand: u64) -> Result<Step> {
        let Some(input) = &mut self.input else { return Ok(Step::End) };
        // It may stop at any element, so it reads no further ahead than it has come.
        let (elements, answers) = split_keys(&ready!(input.next(demand.min(input.position() + 1))?));
        let Some(stop) = verdicts(&self.predicate, &answers)?.iter().position(|&passes| !passes) else {
            return Ok(Step::Rows(elements));
        };
        self.input = None;
        Ok(Step::Rows(elements.slice(0..stop)))
    }

    fn input(&mut self) -> Option<&mut Reader> {
        self.input.as_mut()
    }
}
