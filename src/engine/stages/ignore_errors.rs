//! `ignore_errors`. It drops bad elements, but never in silence, and lets every other error end the run.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use crate::engine::{Context, Reader, Step, Stream};
use crate::error::{Culprit, Error, Result, Site, Warn, fault};
use crate::plan::Dataset;
use crate::wording::plural;

/// After so many elements a pass may well never end, so it doesn't wait for its end to report.
const LONG_PASS: u64 = 10_000;

/// `warn` hears how many elements were dropped; and of each error as it comes, if `each`. All the streams that a pass
/// opens for one `site`, in every file and epoch, count together.
pub fn open(input: &Dataset, each: bool, site: Site, warn: &Warn, context: &Context) -> Result<Box<dyn Stream>> {
    let context = Context { drops_bad: true, ..context.clone() };
    let tally = lock(&context.dropped.0).entry(site).or_insert_with(|| Tally::shared(warn)).clone();
    let stream = IgnoreErrors {
        input: input.open(&context)?,
        each,
        warn: warn.clone(),
        tally,
        is_endless: input.endless.is_some(),
        dropped: 0,
        first: None,
        source: input.clone(),
        context,
    };
    Ok(stream.boxed())
}

/// What each `ignore_errors` has dropped in one pass.
#[derive(Default)]
pub struct Dropped(Mutex<HashMap<Site, Arc<Mutex<Tally>>>>);

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

struct Tally {
    warn: Warn,
    seen: u64,
    elements: u64,
    batches: u64,
    batch_rows: u64,
    /// How many errors the last report covered.
    reported: u64,
    first: Option<Error>,
}

impl Tally {
    fn shared(warn: &Warn) -> Arc<Mutex<Tally>> {
        let warn = warn.clone();
        Arc::new(Mutex::new(Tally { warn, seen: 0, elements: 0, batches: 0, batch_rows: 0, reported: 0, first: None }))
    }

    fn add(&mut self, error: &Error) {
        match error.batch_rows {
            Some(rows) => {
                self.batches += 1;
                self.batch_rows += rows as u64;
            }
            None => self.elements += 1,
        }
        self.first.get_or_insert_with(|| error.clone());
    }

    /// Counts `more` elements as seen. In a long pass it reports the first error, and then each tenfold.
    fn advance(&mut self, more: u64, is_endless: bool) {
        self.seen += more;
        if (is_endless || self.seen >= LONG_PASS) && self.elements + self.batches >= (10 * self.reported).max(1) {
            self.report(" so far");
        }
    }

    fn report(&mut self, when: &str) {
        let Some(first) = &self.first else { return };
        let elements = plural(self.elements, "element");
        let noun = if self.batches == 1 { "batch" } else { "batches" };
        let batches = format!("{} whole {noun}, with {}", self.batches, plural(self.batch_rows, "row"));
        let (what, fix) = match (self.elements, self.batches) {
            (_, 0) => (elements, "pass `log_warning=true` to see each"),
            (0, _) => (batches, "to lose only the bad rows, do what may fail before the batching"),
            _ => {
                (format!("{elements} and {batches}"), "to lose only the bad rows, do what may fail before the batching")
            }
        };
        (self.warn)(citing(first, fault!("`ignore_errors` dropped {what}{when}"; "{fix}")));
        self.reported = self.elements + self.batches;
    }
}

/// A pass also ends when its consumer stops early.
impl Drop for Tally {
    fn drop(&mut self) {
        self.report("");
    }
}

fn citing(first: &Error, headline: Error) -> Error {
    let report = first.notes.iter().fold(headline.with_note(format!("the first: {first}")), Error::with_note);
    first.site.into_iter().fold(report, Error::at)
}

struct IgnoreErrors {
    input: Reader,
    each: bool,
    warn: Warn,
    tally: Arc<Mutex<Tally>>,
    is_endless: bool,
    dropped: u64,
    first: Option<Error>,
    source: Dataset,
    context: Context,
}

impl IgnoreErrors {
    /// The error for having let no element through, if that is so.
    fn all_dropped(&mut self) -> Option<Error> {
        let first = self.first.take().filter(|_| self.input.position() == 0)?;
        match self.context.is_in_other_parts(&self.source) {
            Ok(true) => return None,
            Ok(false) => lock(&self.tally).first = None,
            Err(error) => return Some(error),
        }
        let headline =
            fault!("`ignore_errors` dropped everything: {}", plural(self.dropped, "element"); "mend the first error");
        Some(citing(&first, headline).blaming(Culprit::Script))
    }
}

impl Stream for IgnoreErrors {
    fn next(&mut self, demand: u64) -> Result<Step> {
        match self.input.next(demand) {
            Err(error) if error.is_bad_element() => {
                if self.each {
                    (self.warn)(error.clone());
                }
                let mut tally = lock(&self.tally);
                tally.add(&error);
                tally.advance(1, self.is_endless);
                drop(tally);
                self.dropped += 1;
                self.first.get_or_insert(error);
                let is_hopeless = self.is_endless && self.dropped == LONG_PASS;
                is_hopeless.then(|| self.all_dropped()).flatten().map_or(Ok(Step::Again), Err)
            }
            Ok(Step::Rows(chunk)) => {
                lock(&self.tally).advance(chunk.len() as u64, self.is_endless);
                Ok(Step::Rows(chunk))
            }
            // One of many inner datasets, such as one file's, may be wholly bad.
            Ok(Step::End) if !self.context.is_nested() => self.all_dropped().map_or(Ok(Step::End), Err),
            step => step,
        }
    }

    fn input(&mut self) -> Option<&mut Reader> {
        Some(&mut self.input)
    }
}
