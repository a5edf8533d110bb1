//! Drawing items that a user has not chosen. No draw is rejected, so it is as quick for a user who has chosen nearly all.

use std::sync::Arc;

use super::random::generator;
use crate::error::{Result, ensure};
use crate::tensor::{DType, Dense, Job, Op, Operand, Tensor, TensorSpec};

/// Inputs: a key, the positives, the number of items, and the number of draws.
pub struct Negatives {
    /// None for equal chances.
    pub shares: Option<Arc<Shares>>,
}

/// Where each item's stretch of a line of integers begins, and where the last ends. In integers, rounding can't
/// lead a draw into a positive's stretch.
pub struct Shares(Vec<u64>);

impl Shares {
    pub fn new(weights: &[f64]) -> Result<Shares> {
        const LINE: f64 = (1u64 << 60) as f64;
        let total: f64 = weights.iter().sum();
        ensure!(weights.iter().all(|&weight| weight >= 0.0) && total > 0.0 && total.is_finite(), "`weights` must be finite, not negative, and not all 0"; "give each item a weight such as `count ** 0.75`");
        let ends = weights.iter().scan(0, |end, weight| {
            *end += (weight / total * LINE).ceil() as u64;
            Some(*end)
        });
        Ok(Shares([0].into_iter().chain(ends).collect()))
    }
}

impl Op for Negatives {
    fn spec(&self, inputs: &[Operand]) -> Result<TensorSpec> {
        inputs[1].require_rank("positives", 0..=1, "one user's ids")?;
        inputs[1].require_indices("positives")?;
        if let (Some(items), Some(shares)) = (inputs[2].count("num_items")?, &self.shares) {
            ensure!(items + 1 == shares.0.len(), "there are {items} items and {} weights", shares.0.len() - 1; "give one weight for each");
        }
        Ok(TensorSpec::dense(DType::Int64, [inputs[3].count("count")?]))
    }

    fn run(&self, job: &Job) -> Result<Tensor> {
        let (mut random, items) = (generator(job.dense(0)), job.int(2) as u64);
        let mut positives: Vec<u64> = job.dense(1).ints().iter().filter_map(|&id| id.try_into().ok()).collect();
        positives.sort_unstable();
        positives.dedup();
        let greatest = positives.last().copied();
        ensure!(greatest < Some(items), "the positive {} is not below `num_items`, which is {items}", greatest.unwrap_or(0); "number the items from 0, as `lookup` does");
        let start = |item: u64| self.shares.as_ref().map_or(item, |shares| shares.0[item as usize]);
        // With the positives' stretches cut out of the line: where each cut is, and how much is cut up to there.
        let (mut cuts, mut removed) = (Vec::with_capacity(positives.len()), 0);
        for &item in &positives {
            let place = start(item) - removed;
            removed += start(item + 1) - start(item);
            cuts.push((place, removed));
        }
        ensure!(removed < start(items), "every item that could be drawn is a positive"; "`filter` out such users");
        let draw = |_| {
            let drawn = random.below(start(items) - removed);
            let place = drawn
                + cuts[..cuts.partition_point(|&(cut, _)| cut <= drawn)].last().map_or(0, |&(_, removed)| removed);
            self.shares
                .as_ref()
                .map_or(place as i64, |shares| shares.0.partition_point(|&start| start <= place) as i64 - 1)
        };
        Ok(Dense::vector((0..job.int(3)).map(draw).collect()).into())
    }
}
