//! Which records of a source its consumer will read next, so that a store can be asked for those and no others.
//!
//! A consumer reads a run of records and skips to the next run. A rank's runs begin equally far apart. A wrong guess
//! costs a download or a wait, and never changes an element.

use std::ops::Range;

/// It must be told of every record that is read or skipped.
#[derive(Default)]
pub struct Forecast {
    position: u64,
    /// What has been read of the present run.
    run: Range<u64>,
    /// The demand with which that run began. It is 0 before the first run.
    first_demand: u64,
    previous_length: u64,
    /// How far after the previous run's start the present one began.
    period: u64,
    /// How many times in a row the period has stayed the same.
    repeats: u64,
    /// Where the last of the runs begins that [`Forecast::later_runs`] has given.
    last_foretold: u64,
}

impl Forecast {
    /// The number of records read or skipped.
    pub fn position(&self) -> u64 {
        self.position
    }

    pub fn skipped(&mut self, count: u64) {
        self.position += count;
    }

    pub fn was_read(&mut self, count: u64) {
        self.position += count;
        self.run.end = self.position;
    }

    /// Call it before each read. Gives how many records are likely to be read from here on without a gap.
    pub fn reach(&mut self, demand: u64) -> u64 {
        let gap = self.position - self.run.end;
        // A gap that is small beside its run saves too little to be worth following.
        if self.first_demand == 0 || gap > self.length() / 2 {
            self.begin_run(demand);
        }
        // A consumer that asks for a little at a time shows only by going on that it wants more.
        let excess = self.length().saturating_sub(self.first_demand.max(self.previous_length));
        demand.max(excess.saturating_mul(3))
    }

    fn length(&self) -> u64 {
        self.run.end - self.run.start
    }

    fn begin_run(&mut self, demand: u64) {
        let period = if self.first_demand == 0 { 0 } else { self.position - self.run.start };
        if period > 0 && period == self.period {
            self.repeats += 1;
        } else {
            self.repeats = 0;
            self.last_foretold = 0;
        }
        self.period = period;
        self.previous_length = self.length();
        self.first_demand = demand;
        self.run = self.position..self.position;
    }

    /// The end of the present run, if [`Forecast::later_runs`] has given that run.
    pub fn foretold_end(&self) -> Option<u64> {
        (self.repeats > 1 && self.last_foretold >= self.run.start).then(|| self.run.start + self.run_length())
    }

    /// How many records each of the later runs is taken to have.
    pub fn run_length(&self) -> u64 {
        self.first_demand.min(self.period).max(1)
    }

    /// The runs after the present one that it has not given before. They come several at a time, and reach further
    /// ahead the longer the period has held, up to `most` runs.
    pub fn later_runs(&mut self, most: u64) -> Vec<Range<u64>> {
        let ahead = self.repeats.saturating_mul(4).min(most);
        let foretold = self.last_foretold.saturating_sub(self.run.start) / self.period.max(1);
        if ahead == 0 || foretold > ahead / 2 {
            return Vec::new();
        }
        let start_of = |nth: u64| self.run.start.saturating_add(nth.saturating_mul(self.period));
        let runs = (foretold + 1..=ahead).map(start_of).map(|start| start..start.saturating_add(self.run_length()));
        let runs = runs.collect();
        self.last_foretold = start_of(ahead);
        runs
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_rank_is_foretold_each_of_its_later_batches_once() {
        let mut forecast = Forecast::default();
        let mut starts = Vec::new();
        for _ in 0..20 {
            forecast.skipped(50);
            assert_eq!(forecast.reach(10), 10);
            starts.extend(forecast.later_runs(8).iter().map(|run| run.start));
            forecast.was_read(10);
            forecast.skipped(40);
        }
        assert!(starts.len() > 17);
        assert!(starts.iter().zip(3..).all(|(&start, batch)| start == 100 * batch + 50));
    }

    #[test]
    fn reading_on_reaches_further() {
        let mut forecast = Forecast::default();
        for _ in 0..100 {
            forecast.reach(1);
            forecast.was_read(1);
        }
        assert!(forecast.reach(1) > 100 && forecast.later_runs(8).is_empty());
    }
}
