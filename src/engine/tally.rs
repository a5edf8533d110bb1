//! Counts of what has been cut or left out, and their reports.

use crate::error::{Warn, fault};
use crate::wording::plural;

/// What a tally says.
#[derive(Clone, Copy, PartialEq)]
pub struct Loss {
    /// With `{}` for the count of elements.
    pub words: &'static str,
    /// What an element is, and what is lost of it.
    pub nouns: [&'static str; 2],
    pub fix: &'static str,
}

/// It reports at each tenfold from a thousand on, so that an endless pass does too, and when it is dropped.
pub struct Tally {
    pub loss: Loss,
    warn: Warn,
    elements: u64,
    amount: u64,
}

impl Tally {
    pub fn new(loss: Loss, warn: Warn) -> Tally {
        Tally { loss, warn, elements: 0, amount: 0 }
    }

    /// Counts one element, which has lost this `amount`.
    pub fn add(&mut self, amount: usize) {
        self.elements += 1;
        self.amount += amount as u64;
        if self.elements >= 1000 && self.elements == 10u64.pow(self.elements.ilog10()) {
            self.report();
        }
    }

    fn report(&self) {
        let [element, unit] = self.loss.nouns;
        let words = self.loss.words.replace("{}", &plural(self.elements, element));
        (self.warn)(fault!("{words}: {} in all", plural(self.amount, unit); "{}", self.loss.fix));
    }
}

impl Drop for Tally {
    fn drop(&mut self) {
        if self.elements > 0 {
            self.report();
        }
    }
}
