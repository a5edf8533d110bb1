//! The as-of part of a `join`: among the rows with an element's key, those nearest to it in time.

use std::sync::Arc;

use crate::error::Result;
use crate::tensor::instants::Instant;
use crate::tensor::{DType, Dense};

#[derive(Clone, Copy)]
pub enum Direction {
    Backward,
    Forward,
    /// Of two that are as near, the later.
    Nearest,
}

#[derive(Clone)]
pub struct AsOf {
    pub field: Arc<str>,
    pub direction: Direction,
    /// How far off a row may be.
    pub tolerance: Option<Dense>,
    /// Whether a row at the element's own time matches.
    pub exact: bool,
}

pub(super) struct Timeline {
    /// That of each row of the table.
    times: Vec<Instant>,
    direction: Direction,
    tolerance: u128,
    exact: bool,
}

impl Timeline {
    pub fn new(as_of: &AsOf, times: &[Option<Instant>], dtype: DType) -> Result<Timeline> {
        let tolerance = as_of.tolerance.as_ref().map(|tolerance| tolerance.distance_between(dtype)).transpose()?;
        Ok(Timeline {
            times: times.iter().map(|time| time.unwrap_or_default()).collect(),
            direction: as_of.direction,
            tolerance: tolerance.map_or(u128::MAX, Instant::unsigned_abs),
            exact: as_of.exact,
        })
    }

    /// Those of the `rows`, which are in order of time, that match `time`. Several do only if they have one time.
    pub fn nearest<'a>(&self, rows: &'a [usize], time: Instant) -> &'a [usize] {
        let count_before = |time: Instant, or_at: bool| {
            rows.partition_point(|&row| self.times[row] < time || or_at && self.times[row] == time)
        };
        let earlier = || count_before(time, self.exact).checked_sub(1);
        let later = || Some(count_before(time, !self.exact)).filter(|&position| position < rows.len());
        let distance = |position: &usize| self.times[rows[*position]].abs_diff(time);
        let found = match self.direction {
            Direction::Backward => earlier(),
            Direction::Forward => later(),
            Direction::Nearest => later().into_iter().chain(earlier()).min_by_key(distance),
        };
        let Some(found) = found.filter(|found| distance(found) <= self.tolerance) else { return &[] };
        let is_as_near = |row: &&usize| self.times[**row] == self.times[rows[found]];
        let start = found - rows[..found].iter().rev().take_while(is_as_near).count();
        &rows[start..found + rows[found..].iter().take_while(is_as_near).count()]
    }
}
