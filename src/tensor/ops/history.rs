//! Features of a history: each value's predecessor, and statistics over a window that ends at it.
//!
//! A history is a vector, or a row of a ragged tensor. Nothing crosses from one to the next.

use std::ops::Range;

use super::text::lists::along_last_axis;
use crate::error::{Result, bail, ensure, fault};
use crate::tensor::handling::needs_value;
use crate::tensor::instants::{Instant, require_ordered};
use crate::tensor::{
    Column, DType, Dense, Handling, Kind, MultiOp, Operand, Outputs, Ragged, Tensor, TensorSpec, row_by_row,
};

fn require_histories(input: &Operand) -> Result<()> {
    input.refuse_sparse()?;
    let rank = input.shape.dims()?.len();
    ensure!(
        rank == input.kind.ragged_rank() + 1,
        "expected a history, which is a vector or a ragged row, found {}", input.spec;
        "take one field of what `histories` gives, before any padding"
    );
    Ok(())
}

/// `op` of all the histories of a chunk at once.
fn on_all_histories(op: &dyn MultiOp, inputs: &[Column], rows: usize) -> Result<Outputs<Column>> {
    let whole =
        |input: &Column| if let Column::Jagged(histories) = input { Some(histories.clone().into()) } else { None };
    match inputs.iter().map(whole).collect::<Option<Vec<Tensor>>>() {
        Some(wholes) => Ok([Column::slices(&op.apply(&wholes)?[0])].into()),
        None => row_by_row(op, inputs, rows),
    }
}

/// `input` with the values that `compute` gives for its histories.
fn for_histories(input: &Tensor, compute: impl FnOnce(&Ragged) -> Result<Dense>) -> Result<Outputs<Tensor>> {
    let mut values = None;
    along_last_axis(input, |histories| {
        values = Some(compute(histories)?);
        Ok(histories.clone().into())
    })?;
    Ok([input.with_flat_values(values.expect("the histories have been visited"))].into())
}

/// The value so many places earlier, which is missing where the history has none.
pub struct Lag(pub i64);

impl MultiOp for Lag {
    fn specs(&self, inputs: &[Operand]) -> Result<Outputs<TensorSpec>> {
        require_histories(&inputs[0])?;
        Ok([inputs[0].spec.clone().optional_if(self.0 != 0, false)].into())
    }

    fn apply(&self, inputs: &[Tensor]) -> Result<Outputs<Tensor>> {
        self.specs(&[Operand::of(&inputs[0])])?;
        for_histories(&inputs[0], |histories| {
            let mut picks = Vec::new();
            for history in histories.ranges() {
                let earlier = |at: usize| usize::try_from(at as i128 - i128::from(self.0)).ok();
                picks.extend(history.clone().map(|at| earlier(at).filter(|earlier| history.contains(earlier))));
            }
            Ok(picked(histories.values().flat_values(), &picks))
        })
    }

    fn apply_columns(&self, inputs: &[Column], rows: usize) -> Result<Outputs<Column>> {
        on_all_histories(self, inputs, rows)
    }

    fn treatment(&self) -> Handling {
        Handling::OWN
    }
}

/// A missing value for each pick that is none.
fn picked(values: &Dense, picks: &[Option<usize>]) -> Dense {
    let levels: Vec<_> = picks.iter().map(|pick| pick.map_or(1, |at| values.level(at).min(1))).collect();
    values.take(&picks.iter().map(|pick| pick.unwrap_or(0)).collect::<Vec<_>>()).with_levels(levels)
}

#[derive(Clone, Copy, PartialEq)]
pub enum Statistic {
    Count,
    Sum,
    Mean,
    /// Of a sample: divided by one less than the count.
    Std,
    Min,
    Max,
}

/// Inputs: the values, and their times unless the window counts places. Missing values are skipped.
pub struct Rolling {
    pub statistic: Statistic,
    /// In the terms of the times.
    pub window: Dense,
    /// Whether the window takes in the values at its start, and those at the time of the value that it ends at.
    pub closed: [bool; 2],
    /// With fewer values in its window, a result is missing.
    pub min_count: usize,
}

impl MultiOp for Rolling {
    fn specs(&self, inputs: &[Operand]) -> Result<Outputs<TensorSpec>> {
        inputs.iter().try_for_each(require_histories)?;
        let times = inputs.get(1).map_or(DType::Int64, |times| times.dtype);
        require_ordered(times)?;
        self.window.distance_between(times)?;
        let own = inputs[0].dtype;
        let dtype = match self.statistic {
            Statistic::Count => DType::Int64,
            Statistic::Min | Statistic::Max if !own.is_string() => own,
            _ if own.is_time() => bail!("this statistic can't take {own}"; "{}", own.way_to_plain()),
            _ if own.is_string() => bail!("this statistic can't take {own}"; "parse it with `strings.to_number`"),
            Statistic::Sum if !own.is_float() => DType::Int64,
            _ => own.with_room_for_nan(),
        };
        let is_always_known = self.min_count == 0 && matches!(self.statistic, Statistic::Count | Statistic::Sum);
        Ok([inputs[0]
            .with_dtype(dtype)
            .without_traits()
            .optional_if(!is_always_known, inputs[0].traits.optional_lists)]
        .into())
    }

    fn apply(&self, inputs: &[Tensor]) -> Result<Outputs<Tensor>> {
        let dtype = self.specs(&inputs.iter().map(Operand::of).collect::<Vec<_>>())?[0].dtype;
        for_histories(&inputs[0], |histories| {
            let values = histories.values().flat_values();
            let windows = match inputs.get(1) {
                Some(times) => {
                    ensure!(
                        have_same_rows(times, &inputs[0]), "the values and their times differ in length";
                        "take both from one history"
                    );
                    self.windows(histories, times.flat_values())?
                }
                None => self.windows(histories, &Dense::sizes(0..values.size()))?,
            };
            self.summarized(values, &windows, dtype)
        })
    }

    fn apply_columns(&self, inputs: &[Column], rows: usize) -> Result<Outputs<Column>> {
        on_all_histories(self, inputs, rows)
    }

    fn treatment(&self) -> Handling {
        Handling::OWN
    }
}

fn have_same_rows(a: &Tensor, b: &Tensor) -> bool {
    match (a.as_ragged(), b.as_ragged()) {
        (Some(a), Some(b)) => a.splits() == b.splits() && have_same_rows(a.values(), b.values()),
        _ => a.spec().kind == Kind::Dense && b.spec().kind == Kind::Dense && a.rows() == b.rows(),
    }
}

impl Rolling {
    /// The positions in the window of each value. Neither end ever moves back.
    fn windows(&self, histories: &Ragged, times: &Dense) -> Result<Vec<Range<usize>>> {
        let length = self.window.distance_between(times.dtype())?;
        let instants: Option<Vec<Instant>> = times.instants().into_iter().collect();
        let instants = instants.ok_or_else(|| needs_value("a time in this history", times.dtype()))?;
        let [has_start, has_end] = self.closed.map(Instant::from);
        let mut windows = Vec::with_capacity(instants.len());
        for history in histories.ranges() {
            ensure!(
                instants[history.clone()].is_sorted(), "the times of this history are out of order";
                "order it by them, as `histories` does"
            );
            let mut window = history.start..history.start;
            for &now in &instants[history.clone()] {
                while window.end < history.end && instants[window.end] < now.saturating_add(has_end) {
                    window.end += 1;
                }
                while window.start < window.end && instants[window.start] <= now.saturating_sub(length + has_start) {
                    window.start += 1;
                }
                windows.push(window.clone());
            }
        }
        Ok(windows)
    }

    fn summarized(&self, values: &Dense, windows: &[Range<usize>], dtype: DType) -> Result<Dense> {
        let counts = slide(values, windows, 0, |_| 1, |a: usize, b| a + b);
        let floats = || values.cast(DType::Float64);
        let (results, least) = match self.statistic {
            Statistic::Count => (Dense::sizes(counts.iter().copied()), 0),
            Statistic::Sum if dtype == DType::Int64 => (whole_sums(values, windows)?, 0),
            Statistic::Sum | Statistic::Mean => {
                let floats = floats();
                let mut sums = slide(values, windows, 0.0, |at| floats.values::<f64>()[at], |a, b| a + b);
                let is_mean = self.statistic == Statistic::Mean;
                sums.iter_mut().zip(&counts).filter(|_| is_mean).for_each(|(sum, &count)| *sum /= count as f64);
                (Dense::vector(sums), is_mean.into())
            }
            Statistic::Std => {
                let floats = floats();
                let spread = |at: usize| Spread { count: 1.0, mean: floats.values()[at], squares: 0.0 };
                let spreads = slide(values, windows, Spread::default(), spread, Spread::merged);
                (Dense::vector(spreads.iter().map(|all| (all.squares / (all.count - 1.0)).sqrt()).collect()), 2)
            }
            Statistic::Min | Statistic::Max => (self.extremes(values, windows), 1),
        };
        let too_few = |&count: &usize| u8::from(count < self.min_count.max(least));
        Ok(results.cast(dtype).with_levels(counts.iter().map(too_few).collect::<Vec<_>>()))
    }

    /// NaN is the extreme of any window that has it.
    fn extremes(&self, values: &Dense, windows: &[Range<usize>]) -> Dense {
        let keys = super::order::order_keys(values);
        let floats = values.cast(DType::Float64);
        let rank = |at: usize| match self.statistic {
            _ if floats.values::<f64>()[at].is_nan() => u64::MAX,
            Statistic::Min => !keys[at],
            _ => keys[at],
        };
        let best = slide(values, windows, None, |at| Some((rank(at), at)), Option::max);
        picked(values, &best.into_iter().map(|best| Some(best?.1)).collect::<Vec<_>>())
    }
}

fn whole_sums(values: &Dense, windows: &[Range<usize>]) -> Result<Dense> {
    let numbers = values.cast(DType::Int64);
    let is_unsigned = values.dtype() == DType::UInt64;
    let exact = |number: i64| if is_unsigned { i128::from(number as u64) } else { number.into() };
    let sums = slide(values, windows, 0, |at| exact(numbers.values()[at]), |a, b| a + b);
    let narrow = |sum: i128| {
        i64::try_from(sum).map_err(|_| fault!("the sum {sum} doesn't fit int64"; "`cast` the values to float64"))
    };
    sums.into_iter().map(narrow).collect::<Result<_>>().map(Dense::vector)
}

/// What `merge` makes of the present values in each window, in constant time for each. Nothing is ever subtracted, so
/// a large value or a NaN leaves no trace once it has left the window.
fn slide<T: Copy>(
    values: &Dense,
    windows: &[Range<usize>],
    empty: T,
    of_value: impl Fn(usize) -> T,
    merge: impl Fn(T, T) -> T,
) -> Vec<T> {
    let item = |at| if values.is_missing(at) { empty } else { of_value(at) };
    // A window is split at `middle`: `tails` has the merge from each position up to there, and `head` that of the rest.
    let mut tails = vec![empty; values.size() + 1];
    let mut head = empty;
    let mut middle = 0;
    let mut end = 0;
    let merged = |window: &Range<usize>| {
        if window.start > middle {
            middle = window.end;
            tails[middle] = empty;
            window.clone().rev().for_each(|at| tails[at] = merge(item(at), tails[at + 1]));
            head = empty;
        } else {
            head = (end..window.end).map(item).fold(head, &merge);
        }
        end = window.end;
        merge(tails[window.start], head)
    };
    windows.iter().map(merged).collect()
}

#[derive(Clone, Copy, Default)]
struct Spread {
    count: f64,
    mean: f64,
    /// The sum of squared distances from the mean.
    squares: f64,
}

impl Spread {
    fn merged(self, other: Spread) -> Spread {
        if self.count == 0.0 || other.count == 0.0 {
            return if self.count == 0.0 { other } else { self };
        }
        let count = self.count + other.count;
        let distance = other.mean - self.mean;
        let between = distance * distance * self.count * other.count / count;
        Spread {
            count,
            mean: self.mean + distance * other.count / count,
            squares: self.squares + other.squares + between,
        }
    }
}
