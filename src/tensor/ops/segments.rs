//! Runs of consecutive rows, and the fold over them that every reduction is made of.
//!
//! A result depends on its own segment's length and width alone, so chunking never changes a float sum.

use std::marker::PhantomData;
use std::ops::Range;

use super::simd::{prefetch, widest};
use crate::tensor::{Column, Dense, Ragged};

/// A line is folded in this many independent lanes, which the compiler keeps in one vector.
const LANES: usize = 8;
/// The most terms that are accumulated one after another. Longer runs are halved, so errors grow slowly.
const RUN: usize = 64;
/// Lines up to this long are folded several at a time, when all have one length.
const SHORT_LINE: usize = 128;
/// Narrower rows are folded several at a time.
const WIDE_ROW: usize = 64;
const FETCH_AHEAD_BYTES: usize = 4096;

/// Row-major values seen as rows of `width`, cut into segments. A line is one column of one segment.
#[derive(Clone, Copy)]
pub struct Segments<'a> {
    count: usize,
    bounds: Bounds<'a>,
    pub width: usize,
}

#[derive(Clone, Copy)]
enum Bounds<'a> {
    Every(usize),
    /// Row splits, in units of `scale` rows.
    Splits {
        splits: &'a [i64],
        scale: usize,
    },
}

impl<'a> Segments<'a> {
    /// Lines that run along some neighbouring axes of a dense tensor.
    pub fn along(shape: &[usize], axes: Range<usize>) -> Segments<'a> {
        let [count, length, width] =
            [0..axes.start, axes.clone(), axes.end..shape.len()].map(|part| shape[part].iter().product());
        Segments { count, bounds: Bounds::Every(length), width }
    }

    /// Lines that run along the first `axes` axes of each row of `ragged`, with its values if they are dense.
    pub fn of_rows(ragged: &'a Ragged, axes: usize) -> Option<(&'a Dense, Segments<'a>)> {
        let values = ragged.values().as_dense()?;
        let (scale, width) = (values.shape()[1..axes].iter().product(), values.shape()[axes..].iter().product());
        Some((
            values,
            Segments { count: ragged.rows(), bounds: Bounds::Splits { splits: ragged.splits(), scale }, width },
        ))
    }

    /// [`Self::of_rows`], if the column's rows differ in length along their `axis`.
    pub fn of_jagged(column: &'a Column, axis: i64) -> Option<(&'a Ragged, &'a Dense, Segments<'a>)> {
        let Column::Jagged(ragged) = column else { return None };
        let (values, segments) = Segments::of_rows(ragged, 1)?;
        (axis == 0 || axis == -(values.rank() as i64)).then_some((ragged, values, segments))
    }

    pub fn line_count(self) -> usize {
        self.count * self.width
    }

    /// The rows of each segment.
    #[inline(always)]
    pub fn rows(self) -> impl ExactSizeIterator<Item = Range<usize>> + Clone {
        (0..self.count).map(move |segment| match self.bounds {
            Bounds::Every(length) => segment * length..(segment + 1) * length,
            Bounds::Splits { splits, scale } => splits[segment] as usize * scale..splits[segment + 1] as usize * scale,
        })
    }

    /// The positions of the values of each line.
    pub fn lines(self) -> impl Iterator<Item = impl ExactSizeIterator<Item = usize> + DoubleEndedIterator + Clone> {
        let width = self.width;
        self.rows()
            .flat_map(move |rows| (0..width).map(move |column| rows.clone().map(move |row| row * width + column)))
    }

    /// Calls `finish` with each line's total and its number of values.
    pub fn with_lengths<A>(self, totals: &mut [A], finish: impl Fn(&mut A, usize)) {
        match self.bounds {
            Bounds::Every(length) => totals.iter_mut().for_each(|total| finish(total, length)),
            Bounds::Splits { .. } => {
                totals.iter_mut().zip(self.lines()).for_each(|(total, line)| finish(total, line.len()))
            }
        }
    }

    /// Combines the values of each line, in any order.
    pub fn fold<T: Copy, A: Copy + From<T>>(self, values: &[T], identity: A, combine: impl Fn(A, A) -> A) -> Vec<A> {
        let mut totals = vec![identity; self.line_count()];
        Fold::new(identity, |value: T, _| A::from(value), combine).segments(values, self, &mut totals);
        totals
    }
}

/// Combines the terms that `term` makes of each value and the centre of its line.
pub struct Fold<T, A, M, C> {
    identity: A,
    term: M,
    combine: C,
    values: PhantomData<T>,
}

impl<T: Copy, A: Copy, M: Fn(T, A) -> A, C: Fn(A, A) -> A> Fold<T, A, M, C> {
    pub fn new(identity: A, term: M, combine: C) -> Self {
        Fold { identity, term, combine, values: PhantomData }
    }

    /// Replaces the centre of each line by its total.
    pub fn segments(&self, values: &[T], segments: Segments, centres: &mut [A]) {
        match segments.width {
            0 => {}
            1 if let Bounds::Every(length @ LANES..=SHORT_LINE) = segments.bounds => widest(
                #[inline(always)]
                || self.even_lines(values, length, centres),
            ),
            1 => widest(
                #[inline(always)]
                || {
                    for (rows, centre) in segments.rows().zip(centres) {
                        // The processor's own fetching ahead stops at the end of each page.
                        let ahead = FETCH_AHEAD_BYTES / size_of::<T>();
                        prefetch(
                            values
                                .get(rows.start + ahead..rows.start + ahead + rows.len().min(ahead))
                                .unwrap_or_default(),
                        );
                        *centre = self.line(&values[rows], *centre);
                    }
                },
            ),
            width => {
                let (mut wide_centres, mut totals) = (vec![], vec![]);
                for (rows, centres) in segments.rows().zip(centres.chunks_exact_mut(width)) {
                    let rows_at_once = (WIDE_ROW / width).min(rows.len() / LANES).max(1);
                    wide_centres.clear();
                    (0..rows_at_once).for_each(|_| wide_centres.extend_from_slice(centres));
                    totals.resize(wide_centres.len(), self.identity);
                    self.columns(&values[rows.start * width..rows.end * width], &wide_centres, &mut totals);
                    centres.copy_from_slice(&totals[..width]);
                    totals[width..].chunks_exact(width).for_each(|part| self.merge(centres, part));
                }
            }
        }
    }

    /// Just what [`Self::line`] gives for each line. Finishing several together keeps their last steps from waiting.
    #[inline(always)]
    fn even_lines(&self, values: &[T], length: usize, centres: &mut [A]) {
        const TOGETHER: usize = 8;
        let (step, mut all_lanes) = (TOGETHER * length, [[self.identity; LANES]; TOGETHER]);
        let mut ahead = values.get(FETCH_AHEAD_BYTES / size_of::<T>()..).unwrap_or_default().chunks(step);
        for (lines, centres) in values.chunks(step).zip(centres.chunks_mut(TOGETHER)) {
            prefetch(ahead.next().unwrap_or_default());
            for (number, (lanes, &centre)) in all_lanes.iter_mut().zip(&*centres).enumerate() {
                *lanes = self.lanes(&lines[number * length..][..length], centre);
            }
            std::hint::black_box(&mut all_lanes);
            for (number, (lanes, centre)) in all_lanes.iter().zip(centres).enumerate() {
                let rest = &lines[number * length..][length / LANES * LANES..length];
                *centre = self.continued(self.total(lanes), rest, *centre);
            }
        }
    }

    #[inline(always)]
    fn line(&self, values: &[T], centre: A) -> A {
        if values.len() > RUN * LANES {
            return self.long_line(values, centre);
        }
        let total = match values.len() {
            ..LANES => self.identity,
            _ => {
                let mut lanes = self.lanes(values, centre);
                // Left to see the total, the compiler narrows the vectors of the lanes to suit it.
                std::hint::black_box(&mut lanes);
                self.total(&lanes)
            }
        };
        self.continued(total, values.as_chunks::<LANES>().1, centre)
    }

    /// Folds the whole groups of `values`.
    #[inline(always)]
    fn lanes(&self, values: &[T], centre: A) -> [A; LANES] {
        let mut lanes = [self.identity; LANES];
        for group in values.as_chunks::<LANES>().0 {
            self.accumulate(&mut lanes, group, &[centre; LANES]);
        }
        lanes
    }

    #[inline(always)]
    fn total(&self, lanes: &[A; LANES]) -> A {
        let [a, b, c, d] = std::array::from_fn(|lane| (self.combine)(lanes[lane], lanes[lane + LANES / 2]));
        (self.combine)((self.combine)(a, c), (self.combine)(b, d))
    }

    #[inline(always)]
    fn continued(&self, mut total: A, values: &[T], centre: A) -> A {
        for &value in values {
            total = (self.combine)(total, (self.term)(value, centre));
        }
        total
    }

    #[inline(never)]
    fn long_line(&self, values: &[T], centre: A) -> A {
        let (first, second) = values.split_at((values.len() / 2).next_multiple_of(LANES));
        let total = |half| {
            widest(
                #[inline(always)]
                || self.line(half, centre),
            )
        };
        (self.combine)(total(first), total(second))
    }

    /// Folds rows as wide as `totals` into it. The last row may be short.
    fn columns(&self, values: &[T], centres: &[A], totals: &mut [A]) {
        let width = totals.len();
        if values.len() > RUN * width {
            let (first, second) = values.split_at(values.len() / width / 2 * width);
            let mut others = vec![self.identity; width];
            self.columns(first, centres, totals);
            self.columns(second, centres, &mut others);
            return self.merge(totals, &others);
        }
        totals.fill(self.identity);
        widest(
            #[inline(always)]
            || {
                for row in values.chunks(width) {
                    self.accumulate(totals, row, centres);
                }
            },
        );
    }

    #[inline(always)]
    fn accumulate(&self, totals: &mut [A], row: &[T], centres: &[A]) {
        for ((total, &value), &centre) in totals.iter_mut().zip(row).zip(centres) {
            *total = (self.combine)(*total, (self.term)(value, centre));
        }
    }

    fn merge(&self, totals: &mut [A], others: &[A]) {
        totals.iter_mut().zip(others).for_each(|(total, &other)| *total = (self.combine)(*total, other));
    }
}

#[cfg(test)]
mod tests;
