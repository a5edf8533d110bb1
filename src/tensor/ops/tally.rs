//! Grouping by value or by id: distinct values, and sums and folds of segments.

use std::hash::Hash;

use rustc_hash::FxHashMap;
use smallvec::smallvec;

use super::arithmetic::Number;
use super::order::{NAN_KEY, check_position_dtype, order_keys};
use super::reduce::Reduction;
use crate::error::{Result, bail, ensure};
use crate::tensor::number::with_number;
use crate::tensor::{
    Arithmetic, DType, Dense, Dtypes, Handling, Job, MultiOp, Op, Operand, Outputs, Shape, Tensor, TensorSpec,
};

/// A vector's distinct values in order of appearance, where among them each value is, and their counts.
/// The last two have the given dtype. No NaN equals another.
pub struct Unique(pub DType);

impl MultiOp for Unique {
    fn specs(&self, inputs: &[Operand]) -> Result<Outputs<TensorSpec>> {
        let input = &inputs[0];
        let &[length] = input.dense_dims()? else {
            bail!("`x` must be a vector, found {}", input.spec; "flatten it with `reshape(x, [-1])`");
        };
        check_position_dtype(self.0, length)?;
        Ok(smallvec![input.with_shape([None]), input.with_dtype(self.0), TensorSpec::dense(self.0, [None])])
    }

    fn apply(&self, inputs: &[Tensor]) -> Result<Outputs<Tensor>> {
        self.specs(&[Operand::of(&inputs[0])])?;
        let input = inputs[0].flat_values();
        let (firsts, groups) = match input.dtype() {
            DType::String => group(input.strings().iter().map(Some)),
            dtype => {
                group(order_keys(input).into_iter().map(|key| (key != NAN_KEY || !dtype.is_float()).then_some(key)))
            }
        };
        let mut counts = vec![0; firsts.len()];
        groups.iter().for_each(|&group| counts[group] += 1);
        let [groups, counts] = [groups, counts].map(|numbers| Dense::sizes(numbers).cast(self.0).into());
        Ok(smallvec![input.take(&firsts).into(), groups, counts])
    }

    fn treatment(&self) -> Handling {
        Handling::COMPUTES.taking(Dtypes::Ordered)
    }
}

/// The first position of each group of equal keys, and each position's group. A missing key is alone in its group.
fn group<K: Hash + Eq>(keys: impl Iterator<Item = Option<K>>) -> (Vec<usize>, Vec<usize>) {
    let (mut seen, mut firsts) = (FxHashMap::default(), vec![]);
    let groups = keys.enumerate().map(|(position, key)| {
        let group = key.map_or(firsts.len(), |key| *seen.entry(key).or_insert(firsts.len()));
        if group == firsts.len() {
            firsts.push(position);
        }
        group
    });
    let groups = groups.collect();
    (firsts, groups)
}

/// Adds each of the equal parts of `data` to the part of `out` that its id names. A negative id names none.
pub(super) fn sum_by_id(data: &Dense, ids: &[i64], out: &TensorSpec) -> Result<Dense> {
    fn sums<T: Number>(data: &[T], ids: &[i64], shape: &[usize]) -> Dense {
        let mut sums = vec![T::ZERO; shape.iter().product()];
        let width = data.len().checked_div(ids.len()).unwrap_or(0).max(1);
        for (part, &id) in data.chunks_exact(width).zip(ids).filter(|&(_, &id)| id >= 0) {
            sums[id as usize * width..].iter_mut().zip(part).for_each(|(sum, &value)| *sum = sum.plus(value));
        }
        Dense::new(shape, sums)
    }
    out.check_limits()?;
    // One after another, float32 would stop counting at 2^24.
    let data = if data.dtype().is_float() { data.cast(DType::Float64) } else { data.clone() };
    let shape = out.shape.known().expect("the caller knows the shape");
    Ok(with_number!(data.dtype(), T => sums::<T>(data.values(), ids, &shape)).cast(out.dtype))
}

/// Sums the slices of `data` that share an id. Inputs: `data`, `segment_ids`, and `num_segments`;
/// without the last, the ids must be a sorted vector.
pub struct SegmentSum;

impl Op for SegmentSum {
    fn spec(&self, inputs: &[Operand]) -> Result<TensorSpec> {
        let (data, ids) = (&inputs[0], &inputs[1]);
        data.require("data", "numbers", DType::is_number)?;
        require_ids("segment_ids", ids)?;
        let (data_dims, id_dims) = (data.dense_dims()?, ids.dense_dims()?);
        let count = match inputs.get(2) {
            Some(count) => size("num_segments", count)?,
            None if id_dims.len() == 1 => None,
            None => bail!("`segment_ids` must be a vector, found {}", ids.spec; "give one id for each row of `data`"),
        };
        ensure!(
            data_dims.get(..id_dims.len()).is_some_and(|outer| ids.shape.agrees_with(&outer.into())),
            "`segment_ids` is {}, but `data` is {}", ids.spec, data.spec;
            "give one id for each row of `data`"
        );
        Ok(data.with_shape(Shape::from(&data_dims[id_dims.len()..]).prepended(count)))
    }

    fn run(&self, job: &Job) -> Result<Tensor> {
        Ok(sum_by_id(job.dense(0), &job.dense(1).ints(), &segments_spec(job)?)?.into())
    }

    fn arithmetic(&self) -> Option<Arithmetic> {
        Some(Arithmetic::Sums(0))
    }
}

/// Like [`SegmentSum`], for a product, a maximum or a minimum. An empty segment's extreme is 0 if the ids are
/// sorted, and otherwise the far end of the dtype's finite range, as in TensorFlow.
pub struct SegmentFold(pub Reduction);

impl SegmentFold {
    fn fold<T: Number>(&self, data: &[T], ids: &[i64], empty: T, size: usize) -> Vec<T> {
        let (mut results, width) = (vec![None; size], data.len().checked_div(ids.len()).unwrap_or(0).max(1));
        let combine = match self.0 {
            Reduction::Max => T::maximum,
            Reduction::Min => T::minimum,
            _ => T::times,
        };
        for (part, &id) in data.chunks_exact(width).zip(ids).filter(|&(_, &id)| id >= 0) {
            for (result, &value) in results[id as usize * width..].iter_mut().zip(part) {
                *result = Some(result.map_or(value, |before| combine(before, value)));
            }
        }
        results.into_iter().map(|result| result.unwrap_or(empty)).collect()
    }
}

impl Op for SegmentFold {
    fn spec(&self, inputs: &[Operand]) -> Result<TensorSpec> {
        SegmentSum.spec(inputs)
    }

    fn run(&self, job: &Job) -> Result<Tensor> {
        let (data, shape) = (job.dense(0).widened(), segments_spec(job)?.shape.known().expect("the whole shape"));
        let greatest = if data.dtype() == DType::Float32 { f32::MAX.into() } else { f64::MAX };
        let empty = match self.0 {
            Reduction::Product => 1.0,
            _ if job.inputs.len() == 2 => 0.0,
            Reduction::Max => -greatest,
            _ => greatest,
        };
        let (empty, ids, size) = (Dense::scalar(empty).cast(data.dtype()), job.dense(1).ints(), shape.iter().product());
        Ok(with_number!(data.dtype(), T => Dense::new(&shape, self.fold::<T>(data.values(), &ids, empty.values()[0], size))).into())
    }

    fn arithmetic(&self) -> Option<Arithmetic> {
        (self.0 == Reduction::Product).then_some(Arithmetic::Products)
    }
}

/// That of the result, now that the ids are known.
fn segments_spec(job: &Job) -> Result<TensorSpec> {
    let ids = job.dense(1).ints();
    let count = if job.inputs.len() == 2 { count_sorted(&ids)? } else { job.int(2) as usize };
    if let Some(id) = ids.iter().find(|&&id| id >= 0 && id as usize >= count) {
        bail!("segment id {id} is out of range: `num_segments` is {count}"; "raise `num_segments`; a negative id drops its row");
    }
    let spec = job.out.row().batched(Some(count));
    spec.check_limits().map(|()| spec)
}

fn count_sorted(ids: &[i64]) -> Result<usize> {
    const FIX: &str = "use `unsorted_segment_sum`, which takes ids in any order and drops negative ones";
    if let Some(pair) = ids.windows(2).find(|pair| pair[0] > pair[1]) {
        bail!("`segment_ids` must be sorted, but {} comes before {}", pair[0], pair[1]; "{FIX}");
    }
    ensure!(ids.first().is_none_or(|&id| id >= 0), "segment id {} is negative", ids[0]; "{FIX}");
    Ok(ids.last().map_or(0, |&id| id as usize + 1))
}

/// An empty list has no dtype of its own, so any will do for it.
pub(super) fn require_ids(name: &str, ids: &Operand) -> Result<()> {
    ids.require(name, "integers", |dtype| dtype.is_integer() || dtype.is_float() && ids.shape.size() == Some(0))
}

pub(super) fn size(name: &str, operand: &Operand) -> Result<Option<usize>> {
    match operand.int(name)? {
        Some(size @ ..0) => bail!("`{name}` must be 0 or more, found {size}"; "it is the size of the result"),
        size => Ok(size.map(|size| size as usize)),
    }
}
