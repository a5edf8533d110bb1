//! Grouping by value or by id: distinct values, counts, and sums of segments.

use std::hash::Hash;

use rustc_hash::FxHashMap;
use smallvec::smallvec;

use super::arithmetic::Number;
use super::order::{NAN_KEY, check_position_dtype, order_keys};
use crate::error::{Result, bail, ensure};
use crate::tensor::number::with_number;
use crate::tensor::{
    Arithmetic, Batching, Column, DType, Dense, Dims, Job, MultiOp, Op, Operand, Outputs, Shape, Tensor, TensorSpec,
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
fn sum_by_id(data: &Dense, ids: &[i64], out: &TensorSpec) -> Result<Dense> {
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
        let ids = job.dense(1).ints();
        let count = if job.inputs.len() == 2 { count_sorted(&ids)? } else { job.int(2) as usize };
        if let Some(id) = ids.iter().find(|&&id| id >= 0 && id as usize >= count) {
            bail!("segment id {id} is out of range: `num_segments` is {count}"; "raise `num_segments`; a negative id drops its row");
        }
        Ok(sum_by_id(job.dense(0), &ids, &job.out.row().batched(Some(count)))?.into())
    }

    fn arithmetic(&self) -> Option<Arithmetic> {
        Some(Arithmetic::Sums(0))
    }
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
fn require_ids(name: &str, ids: &Operand) -> Result<()> {
    ids.require(name, "integers", |dtype| dtype.is_integer() || dtype.is_float() && ids.shape.size() == Some(0))
}

fn size(name: &str, operand: &Operand) -> Result<Option<usize>> {
    match operand.int(name)? {
        Some(size @ ..0) => bail!("`{name}` must be 0 or more, found {size}"; "it is the size of the result"),
        size => Ok(size.map(|size| size as usize)),
    }
}

/// How often each integer occurs. Inputs: `arr`, `minlength`, `maxlength`, and optionally `weights`.
pub struct Bincount {
    /// Of the result, if there are no weights.
    pub dtype: DType,
    /// Counts each row of a matrix by itself.
    pub by_row: bool,
    /// Gives 1 for any count but 0.
    pub binary: bool,
}

impl Bincount {
    /// Counts runs of `values`, of the given lengths, into the lines along the last axis of `out`.
    fn count(
        &self,
        values: &[i64],
        lengths: impl Iterator<Item = usize>,
        weights: Option<&Dense>,
        out: &TensorSpec,
    ) -> Result<Dense> {
        if let Some(value) = values.iter().find(|&&value| value < 0) {
            bail!("cannot count the negative value {value}"; "shift the values, or use `unique_with_counts`");
        }
        out.check_limits()?;
        let bins = out.shape.dims()?.last().copied().flatten().expect("the caller knows the shape") as i64;
        let starts = lengths.zip(0..).flat_map(|(length, run)| std::iter::repeat_n(run * bins, length));
        let ids: Vec<_> =
            values.iter().zip(starts).map(|(&value, start)| if value < bins { start + value } else { -1 }).collect();
        if let Some(weights) = weights {
            return sum_by_id(weights, &ids, out);
        }
        let counts = sum_by_id(&Dense::vector(vec![1i64; ids.len()]), &ids, &out.with_dtype(DType::Int64))?;
        if self.binary { Ok(counts.cast(DType::Bool).cast(out.dtype)) } else { counts.settled(out.dtype) }
    }
}

impl Op for Bincount {
    fn spec(&self, inputs: &[Operand]) -> Result<TensorSpec> {
        let values = &inputs[0];
        require_ids("arr", values)?;
        let (least, most) = (size("minlength", &inputs[1])?, size("maxlength", &inputs[2])?);
        if let (Some(least), Some(most)) = (least, most) {
            ensure!(least <= most, "`minlength` {least} is more than `maxlength` {most}"; "make them equal for a fixed length");
        }
        let bins = least.filter(|_| least == most);
        let shape = match values.dense_dims()? {
            &[rows, _] if self.by_row => Shape::from([rows, bins]),
            [_, _, ..] if self.by_row => {
                bail!("`axis=-1` needs at most 2 axes, found {}", values.spec; "`reshape` it to a matrix")
            }
            _ => Shape::from([bins]),
        };
        let Some(weights) = inputs.get(3) else {
            ensure!(self.dtype.is_number(), "counts can't be {}", self.dtype; "use a `dtype` of numbers");
            return Ok(TensorSpec::dense(self.dtype, shape));
        };
        ensure!(!self.binary, "`binary_output` can't be used with `weights`"; "leave one of them out");
        weights.require_dense()?;
        weights.require("weights", "numbers", DType::is_number)?;
        ensure!(
            weights.shape.agrees_with(&values.shape),
            "`weights` is {}, but `arr` is {}", weights.spec, values.spec;
            "give one weight for each value"
        );
        Ok(weights.with_shape(shape))
    }

    fn run(&self, job: &Job) -> Result<Tensor> {
        let values = job.dense(0).ints();
        let needed = values.iter().max().map_or(0, |greatest| greatest.saturating_add(1));
        let bins = needed.clamp(job.dense(1).ints()[0], job.dense(2).ints()[0]);
        let dims = job.out.shape.dims()?;
        let mut shape: Dims = dims[..dims.len() - 1].iter().flatten().copied().collect();
        let runs: usize = shape.iter().product();
        shape.push(bins as usize);
        let lengths = std::iter::repeat_n(values.len() / runs.max(1), runs.min(values.len()));
        let weights = job.inputs.get(3).map(Tensor::flat_values);
        Ok(self.count(&values, lengths, weights, &job.out.with_shape(Shape::of(&shape)))?.into())
    }

    fn batching(&self, _: &[bool]) -> Batching {
        Batching::Spread
    }

    fn run_columns(&self, inputs: &[Column], row: &TensorSpec) -> Result<Option<Column>> {
        let ([Column::Jagged(rows), _, _], Some(1), Some(_)) = (inputs, row.shape.rank(), row.shape.size()) else {
            return Ok(None);
        };
        let values = rows.values().flat_values();
        let lengths = rows.lengths().map(|length| length * values.row_size());
        Ok(Some(Column::Stacked(self.count(&values.ints(), lengths, None, &row.batched(Some(rows.rows())))?)))
    }

    fn arithmetic(&self) -> Option<Arithmetic> {
        Some(Arithmetic::Sums(3))
    }
}
