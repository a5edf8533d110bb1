//! Numbers and combinations of values as the numbers of buckets.

use super::broadcast::{broadcast_spec, positions};
use crate::error::{Result, bail, ensure};
use crate::tensor::{
    Batching, DType, Data, Dense, Dtypes, Handling, Job, OnMissing, Op, Operand, Shape, Tensor, TensorSpec,
};

/// How many boundaries are at most each value. Inputs: the values, and boundaries along a last axis, whose other axes
/// are the last ones of the values.
pub struct Bucketize {
    /// The bucket of NaN, which is otherwise refused.
    pub nan: Option<i64>,
}

impl Op for Bucketize {
    fn spec(&self, inputs: &[Operand]) -> Result<TensorSpec> {
        let (values, boundaries) = (&inputs[0], &inputs[1]);
        values.refuse_sparse().and(values.require("input", "numbers", DType::is_number))?;
        boundaries.require("boundaries", "numbers", DType::is_number)?;
        let Some((_, apart)) = boundaries.dense_dims()?.split_last() else {
            bail!("`boundaries` is one number"; "pass a list, or what `quantiles` gives")
        };
        let last =
            values.shape.dims()?[values.kind.ragged_rank()..].rchunks(apart.len().max(1)).next().unwrap_or_default();
        ensure!(
            apart.is_empty() || Shape::from(last).agrees_with(&apart.into()), "boundaries of {} don't suit {}", boundaries.spec, values.spec;
            "give one list, or one for each position of the last axes"
        );
        Ok(values.with_dtype(DType::Int64))
    }

    fn run(&self, job: &Job) -> Result<Tensor> {
        let [values, boundaries] = [0, 1].map(|input| job.dense(input).cast(DType::Float64));
        let count = boundaries.shape()[boundaries.rank() - 1];
        let lists: Vec<&[f64]> = if count == 0 { vec![&[]] } else { boundaries.values().chunks(count).collect() };
        ensure!(lists.iter().all(|list| list.is_sorted() && !list.iter().any(|edge| edge.is_nan())), "`boundaries` must rise, and hold no NaN"; "sort them; `quantiles` gives NaN for a field with no values");
        let has_nan = values.values::<f64>().iter().any(|value| value.is_nan());
        ensure!(!has_nan || self.nan.is_some(), "NaN lies in no bucket"; "give it one, as in `nan_bucket={}`", count + 1);
        let bucket = |(&value, list): (&f64, &&[f64])| match self.nan {
            Some(bucket) if value.is_nan() => bucket,
            _ => list.partition_point(|&edge| edge <= value) as i64,
        };
        Ok(Dense::new(values.shape(), values.values().iter().zip(lists.iter().cycle()).map(bucket).collect()).into())
    }

    fn batching(&self, varies: &[bool]) -> Batching {
        Batching::EachValue.if_only_first(varies)
    }

    fn handling(&self) -> Handling {
        let per_value = Handling::per_value(Data::FIRST).taking(Dtypes::Compared);
        self.nan.map_or(per_value, |bucket| per_value.on_missing(OnMissing::Answer(bucket)))
    }
}

/// TensorFlow's hash of a combination of strings and integers.
#[derive(Clone, Copy)]
pub struct CrossHash {
    pub key: u64,
    pub buckets: u64,
}

impl CrossHash {
    pub const DEFAULT_KEY: u64 = 0xDECAFCAFFE;

    pub fn require_hashable(input: &Operand) -> Result<()> {
        let is_hashable = input.dtype == DType::String || input.dtype.is_integer() || input.dtype == DType::Bool;
        ensure!(is_hashable, "cannot hash {} into a cross", input.spec; "make integers of it with `bucketize`");
        Ok(())
    }

    /// What each value adds to a hash.
    pub fn parts(values: &Dense) -> Vec<u64> {
        match values.dtype() {
            DType::String => values.strings().iter().map(farmhash2::fingerprint64).collect(),
            _ => values.ints().iter().map(|&number| number as u64).collect(),
        }
    }

    pub fn extended(hash: u64, part: u64) -> u64 {
        const FACTOR: u64 = 0xc6a4_a793_5bd1_e995;
        let folded = |bits: u64| bits ^ (bits >> 47);
        let joined = hash ^ FACTOR ^ folded(part.wrapping_mul(FACTOR)).wrapping_mul(FACTOR);
        folded(folded(joined.wrapping_mul(FACTOR)).wrapping_mul(FACTOR))
    }

    pub fn bucket(self, hash: u64) -> i64 {
        (hash % self.buckets) as i64
    }
}

/// Of the values at each position of its inputs, which broadcast.
impl Op for CrossHash {
    fn spec(&self, inputs: &[Operand]) -> Result<TensorSpec> {
        inputs.iter().try_for_each(CrossHash::require_hashable)?;
        Ok(broadcast_spec(inputs, DType::Int64)?.with_dtype(DType::Int64))
    }

    fn run(&self, job: &Job) -> Result<Tensor> {
        let shape = job.shape();
        let mut hashes = vec![self.key; shape.iter().product()];
        for input in job.inputs.iter().map(Tensor::flat_values) {
            let parts = CrossHash::parts(input);
            for (hash, position) in hashes.iter_mut().zip(positions(input.shape(), &shape)) {
                *hash = CrossHash::extended(*hash, parts[position]);
            }
        }
        Ok(Dense::new(&shape, hashes.into_iter().map(|hash| self.bucket(hash)).collect()).into())
    }

    fn batching(&self, _: &[bool]) -> Batching {
        Batching::Elementwise
    }
}
