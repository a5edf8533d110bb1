//! Counts of what a stage has cut or left out, and their reports.

use crate::error::{Warn, fault};
use crate::wording::plural;

/// It reports at each tenfold from a thousand on, so that an endless pass does too, and when it is dropped.
pub struct Tally {
    /// With `{}` for the count of documents.
    words: &'static str,
    fix: &'static str,
    warn: Warn,
    documents: u64,
    tokens: u64,
}

impl Tally {
    pub fn new(words: &'static str, fix: &'static str, warn: &Warn) -> Tally {
        Tally { words, fix, warn: warn.clone(), documents: 0, tokens: 0 }
    }

    pub fn add(&mut self, tokens: usize) {
        (self.documents, self.tokens) = (self.documents + 1, self.tokens + tokens as u64);
        if self.documents >= 1000 && self.documents == 10u64.pow(self.documents.ilog10()) {
            self.report();
        }
    }

    fn report(&self) {
        let words = self.words.replace("{}", &plural(self.documents, "document"));
        (self.warn)(fault!("{words}: {} in all", plural(self.tokens, "token"); "{}", self.fix));
    }
}

impl Drop for Tally {
    fn drop(&mut self) {
        if self.documents > 0 {
            self.report();
        }
    }
}
