//! `ignore_errors`. It drops what fails, but never in silence.

use crate::engine::{Dataset, Reader, Size, Stage, Step, Stream};
use crate::error::{Error, Result, Warn, fault};
use crate::wording::plural;

/// At the end of each pass `warn` hears how many elements were dropped; and of each error as it comes, if `each`.
pub fn ignore_errors(input: &Dataset, each: bool, warn: Warn) -> Stage {
    let size = if input.size == Size::Endless { Size::Endless } else { Size::Unknown };
    Stage::over(input, input.spec.clone(), size, move |input, context| IgnoreErrors {
        input,
        each,
        warn: warn.clone(),
        dropped: 0,
        first: None,
        may_be_empty: context.is_nested(),
    })
}

struct IgnoreErrors {
    input: Reader,
    each: bool,
    warn: Warn,
    dropped: u64,
    first: Option<Error>,
    /// One of many inner datasets, such as one file's, may be wholly bad.
    may_be_empty: bool,
}

impl IgnoreErrors {
    fn report(&mut self, headline: Error) -> Option<Error> {
        let first = self.first.take()?;
        let report = first.notes.iter().fold(headline.with_note(format!("the first: {first}")), Error::with_note);
        Some(first.site.into_iter().fold(report, Error::at))
    }
}

impl Stream for IgnoreErrors {
    fn next(&mut self, demand: u64) -> Result<Step> {
        match self.input.next(demand) {
            Err(error) if error.is_fault() => {
                self.dropped += 1;
                if self.each {
                    (self.warn)(error.clone());
                }
                self.first.get_or_insert(error);
                Ok(Step::Again)
            }
            Ok(Step::End) if self.input.position() == 0 && !self.may_be_empty => {
                let headline = fault!("`ignore_errors` dropped everything: {}", plural(self.dropped, "element"); "mend the first error");
                self.report(headline).map_or(Ok(Step::End), Err)
            }
            step => step,
        }
    }

    fn input(&mut self) -> Option<&mut Reader> {
        Some(&mut self.input)
    }
}

/// A pass also ends when its consumer stops early.
impl Drop for IgnoreErrors {
    fn drop(&mut self) {
        let headline = fault!("`ignore_errors` dropped {}", plural(self.dropped, "element"); "pass `log_warning=true` to see each");
        self.report(headline).into_iter().for_each(&*self.warn);
    }
}
