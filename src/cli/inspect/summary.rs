//! What is learnt of one field in a pass, in bounded memory.

use std::collections::BTreeMap;

use crate::tensor::{Column, DType, Dense, Tensor};
use crate::wording::{commas, excerpt};

const BARS: [char; 8] = ['▁', '▂', '▃', '▄', '▅', '▆', '▇', '█'];
const BINS: usize = 12;
/// The histogram is drawn from an even sample of at most this many values.
const SAMPLE: usize = 1 << 14;
/// Strings are counted one by one while there are no more than this many, each no longer than this.
const MOST_CATEGORIES: usize = 64;

#[derive(Default)]
pub struct Summary {
    /// Of the numbers; or of the lengths in bytes, for strings.
    values: Spread,
    /// The least and greatest integer, exactly.
    integers: Option<(i128, i128)>,
    /// How many values each element has, unless they are scalars.
    lengths: Spread,
    dtype: Option<DType>,
    /// Missing values, NaNs, empty strings and empty elements.
    missing: u64,
    categories: BTreeMap<Vec<u8>, u64>,
    has_many_strings: bool,
}

#[derive(Default)]
struct Spread {
    range: Option<(f64, f64)>,
    seen: u64,
    /// The values whose number is a multiple of two to the power of `halvings`.
    sample: Vec<f64>,
    halvings: u32,
}

fn widen<T: PartialOrd + Copy>(range: &mut Option<(T, T)>, value: T) {
    let (least, greatest) = range.get_or_insert((value, value));
    if value < *least {
        *least = value;
    } else if value > *greatest {
        *greatest = value;
    }
}

impl Spread {
    fn add(&mut self, value: f64) {
        widen(&mut self.range, value);
        if self.seen.trailing_zeros() >= self.halvings {
            if self.sample.len() == SAMPLE {
                (self.sample, self.halvings) = (self.sample.iter().copied().step_by(2).collect(), self.halvings + 1);
            }
            self.sample.push(value);
        }
        self.seen += 1;
    }

    fn span(&self) -> String {
        self.range.map(|(least, greatest)| span(least, greatest)).unwrap_or_default()
    }

    fn histogram(&self, is_whole: bool) -> String {
        let finite = || self.sample.iter().filter(|value| value.is_finite());
        let mut range = None;
        finite().for_each(|&value| widen(&mut range, value));
        let Some((least, greatest)) = range.filter(|(least, greatest)| least < greatest) else { return String::new() };
        let width = greatest - least + f64::from(u8::from(is_whole));
        let mut counts = vec![0usize; if is_whole { BINS.min(width as usize) } else { BINS }];
        let bins = counts.len();
        finite().for_each(|value| counts[(((value - least) / width * bins as f64) as usize).min(bins - 1)] += 1);
        let tallest = counts.iter().copied().max().unwrap_or(1);
        counts
            .iter()
            .map(|&count| if count == 0 { '·' } else { BARS[(count * BARS.len()).div_ceil(tallest) - 1] })
            .collect()
    }
}

fn span(least: impl ToString, greatest: impl ToString) -> String {
    let (least, greatest) = (least.to_string(), greatest.to_string());
    if least == greatest { least } else { format!("{least} to {greatest}") }
}

impl Summary {
    pub fn add(&mut self, column: &Column) {
        match column {
            Column::Stacked(dense) if dense.rank() == 1 => self.add_values(dense),
            _ => column.iter().for_each(|row| {
                let length = match &row {
                    Tensor::Sparse(sparse) => Some(sparse.entries()),
                    Tensor::Dense(scalar) if scalar.rank() == 0 => None,
                    _ => Some(row.rows()),
                };
                length.into_iter().for_each(|length| self.lengths.add(length as f64));
                self.missing += u64::from(length == Some(0));
                self.add_values(row.flat_values());
            }),
        }
    }

    fn add_values(&mut self, values: &Dense) {
        let present = values.present();
        self.missing += (values.size() - present.size()) as u64;
        let values = present.retyped(self.dtype.insert(values.dtype()).storage());
        match values.dtype() {
            DType::String => return values.strings().iter().for_each(|string| self.add_string(string)),
            DType::UInt64 => values.values::<u64>().iter().for_each(|&number| widen(&mut self.integers, number.into())),
            dtype if dtype.is_float() => {}
            _ => values.ints().iter().for_each(|&number| widen(&mut self.integers, number.into())),
        }
        for &number in values.cast(DType::Float64).values::<f64>() {
            if number.is_nan() { self.missing += 1 } else { self.values.add(number) }
        }
    }

    fn add_string(&mut self, string: &[u8]) {
        if string.is_empty() {
            return self.missing += 1;
        }
        self.values.add(string.len() as f64);
        self.has_many_strings |= string.len() > MOST_CATEGORIES || self.categories.len() > MOST_CATEGORIES;
        if !self.has_many_strings {
            *self.categories.entry(string.into()).or_default() += 1;
        }
    }

    /// Its range, its missing values, its lengths and its histogram.
    pub fn cells(&self) -> [String; 4] {
        let dtype = self.dtype.unwrap_or(DType::String);
        let shown = |number: f64| Tensor::from(Dense::scalar(number).cast(dtype)).inline();
        let range = match (dtype, self.values.range, self.integers) {
            (_, None, _) => String::new(),
            _ if dtype.is_string() => format!("{} bytes", self.values.span()),
            (_, _, Some((least, greatest))) if dtype.is_time() => {
                let time = |count: i128| Tensor::from(Dense::scalar(count as i64).retyped(dtype)).inline();
                span(time(least), time(greatest))
            }
            (_, _, Some((least, greatest))) if dtype != DType::Bool => span(least, greatest),
            (_, Some((least, greatest)), _) => span(shown(least), shown(greatest)),
        };
        let histogram = match dtype.is_string() && !self.has_many_strings {
            true => self.commonest(),
            false => self.values.histogram(!dtype.is_float()),
        };
        [range, self.missing.to_string(), self.lengths.span(), histogram]
    }

    fn commonest(&self) -> String {
        const SHOWN: usize = 3;
        let mut counted: Vec<_> = self.categories.iter().collect();
        counted.sort_by_key(|&(_, count)| std::cmp::Reverse(count));
        let shown = counted.iter().take(SHOWN).map(|(string, count)| format!("{} {count}", excerpt(string, 16)));
        commas(shown.chain((counted.len() > SHOWN).then(|| format!("{} more", counted.len() - SHOWN))))
    }
}
