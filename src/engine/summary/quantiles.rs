//! Approximate quantiles in little memory: a full buffer is sorted, and every other value moves up a level, where it
//! stands for two. Each level shifts a rank by at most `1 / CAPACITY` of all the values.

use super::Summary;
use crate::error::{Result, ensure};
use crate::limits::check_tensor_bytes;
use crate::tensor::{DType, Dense, Dims};

const CAPACITY: usize = 8192;
/// Enough for a billion values.
const USUAL_LEVELS: usize = 18;

/// For each position of equally shaped tensors, skipping missing values and NaN.
pub struct Quantiles {
    shape: Dims,
    buckets: usize,
    sketches: Vec<Sketch>,
}

#[derive(Clone, Default)]
struct Sketch(Vec<Level>);

#[derive(Clone, Default)]
struct Level {
    keys: Vec<i64>,
    /// Alternates, so that the errors of a level cancel.
    keeps_odd: bool,
}

/// Between a float's bits and an integer in the same order, either way. Integers sort faster.
fn flipped(bits: i64) -> i64 {
    if bits < 0 { bits ^ i64::MAX } else { bits }
}

impl Sketch {
    #[inline]
    fn add(&mut self, value: f64) {
        self.0[0].keys.push(flipped(value.to_bits() as i64));
        if self.0[0].keys.len() == CAPACITY {
            self.0[0].keys.sort_unstable();
            self.halve(0);
        }
    }

    /// The level is full and sorted.
    fn halve(&mut self, depth: usize) {
        self.0.resize_with(self.0.len().max(depth + 2), Level::default);
        let [level, above, ..] = &mut self.0[depth..] else { unreachable!("there is a level above") };
        level.keeps_odd = !level.keeps_odd;
        above.keys.extend(level.keys.drain(..).skip(level.keeps_odd.into()).step_by(2));
        if above.keys.len() == CAPACITY {
            // This sort merges the two halves, which are in order.
            above.keys.sort();
            self.halve(depth + 1);
        }
    }

    /// The least value of each bucket but the first. NaN if there were no values.
    fn boundaries(&self, buckets: usize) -> impl Iterator<Item = f64> {
        let levels = self.0.iter().zip(0..);
        let mut ranked: Vec<(i64, u64)> =
            levels.flat_map(|(level, depth)| level.keys.iter().map(move |&key| (key, 1 << depth))).collect();
        ranked.sort_unstable();
        let total = ranked.iter_mut().fold(0, |before, (_, weight)| {
            *weight += before;
            *weight
        });
        (1..buckets).map(move |bucket| {
            let rank = (u128::from(total) * bucket as u128 / buckets as u128) as u64;
            let found = ranked.get(ranked.partition_point(|&(_, up_to_here)| up_to_here <= rank));
            found.map_or(f64::NAN, |&(key, _)| f64::from_bits(flipped(key) as u64))
        })
    }
}

impl Quantiles {
    pub fn new(shape: Dims, buckets: usize) -> Result<Quantiles> {
        let size: usize = shape.iter().product();
        check_tensor_bytes("these quantiles", size as f64 * (USUAL_LEVELS * CAPACITY * size_of::<i64>()) as f64)
            .map_err(|error| error.with_help("pool the values of an element, with `reshape(x, [-1, 1])`"))?;
        Ok(Quantiles { shape, buckets, sketches: vec![Sketch(vec![Level::default()]); size] })
    }
}

impl Summary for Quantiles {
    fn add(&mut self, values: &Dense) -> Result<()> {
        let fits = values.shape().ends_with(&self.shape) && !values.dtype().is_string();
        ensure!(fits, "cannot add {} to quantiles of shape {:?}", values.spec(), self.shape; "give all elements one dtype and shape");
        for row in values.nan_filled(DType::Float64).values::<f64>().chunks(self.sketches.len().max(1)) {
            let known = self.sketches.iter_mut().zip(row).filter(|(_, value)| !value.is_nan());
            known.for_each(|(sketch, &value)| sketch.add(value));
        }
        Ok(())
    }

    fn finish(&mut self) -> Result<Vec<Dense>> {
        let boundaries = self.sketches.iter().flat_map(|sketch| sketch.boundaries(self.buckets));
        Ok(vec![Dense::new(&[&self.shape[..], &[self.buckets - 1]].concat(), boundaries.collect())])
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ranks_are_within_a_thousandth_in_any_order() {
        const COUNT: usize = 200_003;
        for stride in [1, COUNT - 1, 7919] {
            let values = (0..COUNT).map(|at| (at * stride % COUNT) as f64 - 5000.0);
            let mut quantiles = Quantiles::new(Dims::new(), 20).unwrap();
            quantiles.add(&Dense::vector(values.collect())).unwrap();
            for (found, bucket) in quantiles.finish().unwrap()[0].values::<f64>().iter().zip(1..) {
                assert!(((found + 5000.0) / COUNT as f64 - f64::from(bucket) / 20.0).abs() < 1e-3);
            }
        }
    }
}
