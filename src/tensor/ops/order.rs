//! Sorting, extremes' positions, and search in sorted values.

use super::arithmetic::Number;
use super::broadcast::common_dtype;
use super::segments::Segments;
use super::simd::map;
use crate::error::{Result, ensure};
use crate::tensor::number::{with_float, with_integer, with_number};
use crate::tensor::{
    Batching, Column, DType, Data, Dense, Dims, Dtypes, Handling, Job, MultiOp, Op, Operand, Shape, Tensor, TensorSpec,
    resolve_axis,
};

/// The key of every NaN, above that of any other float.
pub const NAN_KEY: u64 = u64::MAX;
const SIGN_BIT: u64 = 1 << 63;

/// Integers that are ordered, and equal, as the values are. With them one kernel serves every dtype.
pub fn order_keys(input: &Dense) -> Vec<u64> {
    let float_key = |value: f64| match (value + 0.0).to_bits() {
        _ if value.is_nan() => NAN_KEY,
        bits if value < 0.0 => !bits,
        bits => bits | SIGN_BIT,
    };
    let input = &input.widened();
    match input.dtype() {
        dtype if dtype.is_string() => {
            let mut sorted: Vec<_> = input.strings().iter().zip(0..).collect();
            sorted.sort_unstable();
            let mut keys = vec![0; sorted.len()];
            for (equals, key) in sorted.chunk_by(|a, b| a.0 == b.0).zip(0..) {
                equals.iter().for_each(|&(_, position): &(_, usize)| keys[position] = key);
            }
            keys
        }
        dtype if dtype.is_float() => with_float!(dtype, T => map(input, |value: T| float_key(value as _))),
        dtype => {
            with_integer!(dtype.storage(), T => map(input, |value: T| (i128::from(value) - i128::from(T::MIN)) as u64))
        }
    }
}

/// Refuses a dtype that can't hold positions up to `greatest`.
pub fn check_position_dtype(dtype: DType, greatest: Option<usize>) -> Result<()> {
    ensure!(dtype.is_integer(), "positions must have an integer dtype, found {dtype}"; "use int64");
    let greatest = greatest.unwrap_or(0);
    ensure!(dtype.integer_range().contains(&(greatest as i128)), "position {greatest} doesn't fit {dtype}"; "use int64");
    Ok(())
}

/// A stable sort along an axis, with NaN as the greatest float. A second input keeps only that many of each line.
pub struct Sort {
    pub axis: i64,
    pub descending: bool,
    /// Gives where along the axis each value came from, in this dtype, and not the value.
    pub positions: Option<DType>,
}

impl Sort {
    /// `sorted` are the lines of a result of the given `shape`.
    fn of_segments(&self, input: &Dense, segments: Segments, sorted: Segments, shape: &[usize]) -> Dense {
        let (keys, flip) = (order_keys(input), if self.descending { u64::MAX } else { 0 });
        let (mut picks, mut entries) = (vec![0; shape.iter().product()], vec![]);
        for (line, targets) in segments.lines().zip(sorted.lines()) {
            entries.clear();
            entries.extend(line.enumerate().map(|(place, position)| {
                (keys[position] ^ flip, if self.positions.is_some() { place } else { position })
            }));
            if targets.len() < entries.len() {
                entries.select_nth_unstable(targets.len());
                entries.truncate(targets.len());
            }
            entries.sort_unstable();
            targets.zip(&entries).for_each(|(target, &(_, pick))| picks[target] = pick);
        }
        let results = match self.positions {
            Some(dtype) => Dense::sizes(picks).cast(dtype),
            None => input.view(0, &[input.size()]).take(&picks),
        };
        results.reshaped(shape)
    }
}

impl Op for Sort {
    fn spec(&self, inputs: &[Operand]) -> Result<TensorSpec> {
        let mut dims = inputs[0].dense_dims()?.to_vec();
        let axis = resolve_axis(self.axis, dims.len())?;
        if let Some(dtype) = self.positions {
            check_position_dtype(dtype, dims[axis].map(|size| size.saturating_sub(1)))?;
        }
        if let Some(k) = inputs.get(1) {
            let k = k.int("k")?;
            if let Some(k) = k {
                ensure!(k >= 0, "`k` must be 0 or more, found {k}"; "it is how many values to keep");
                ensure!(
                    dims[axis].is_none_or(|size| k as usize <= size),
                    "cannot take the top {k} of {}", inputs[0].spec;
                    "`k` is at most the size of the last axis: try `minimum(k, shape(x)[-1])`"
                );
            }
            dims[axis] = k.map(|k| k as usize);
        }
        Ok(TensorSpec::dense(self.positions.unwrap_or(inputs[0].dtype), dims))
    }

    fn run(&self, job: &Job) -> Result<Tensor> {
        let (input, axis, shape) = (job.dense(0), job.axis(self.axis)?, job.shape());
        let [segments, sorted] = [input.shape(), &shape].map(|shape| Segments::along(shape, axis..axis + 1));
        Ok(self.of_segments(input, segments, sorted, &shape).into())
    }

    fn batching(&self, varies: &[bool]) -> Batching {
        Batching::Leading.if_only_first(varies)
    }

    fn run_columns(&self, inputs: &[Column], _: &TensorSpec) -> Result<Option<Column>> {
        let ([column], DType::Int64) = (inputs, self.positions.unwrap_or(DType::Int64)) else {
            return Ok(None);
        };
        Ok(Segments::of_jagged(column, self.axis).map(|(rows, values, segments)| {
            Column::Jagged(rows.with_values(self.of_segments(values, segments, segments, values.shape())))
        }))
    }

    fn handling(&self) -> Handling {
        Handling { data: Data::FIRST, ..Handling::COMPUTES }.taking(if self.positions.is_some() {
            Dtypes::Compared
        } else {
            Dtypes::Ordered
        })
    }
}

/// The position of the first greatest or least value along an axis. NaN is passed over.
pub struct ArgExtreme {
    pub greatest: bool,
    pub axis: i64,
    pub dtype: DType,
}

impl ArgExtreme {
    fn of_segments(&self, input: &Dense, segments: Segments, shape: &[usize]) -> Dense {
        fn first_best<T: Number>(values: &[T], segments: Segments, worst: T, beats: impl Fn(&T, &T) -> bool) -> Dense {
            Dense::sizes(segments.lines().map(|line| {
                let entries = line.map(|position| values[position]).enumerate();
                entries.fold((0, worst), |best, entry| if beats(&entry.1, &best.1) { entry } else { best }).0
            }))
        }
        let input = input.widened();
        let positions = with_number!(input.dtype(), T => match self.greatest {
            true => first_best(input.values(), segments, T::LEAST, T::gt),
            false => first_best(input.values(), segments, T::GREATEST, T::lt),
        });
        positions.reshaped(shape)
    }
}

impl Op for ArgExtreme {
    fn spec(&self, inputs: &[Operand]) -> Result<TensorSpec> {
        let input = &inputs[0];
        input.require("input", "numbers", |dtype| dtype != DType::String)?;
        let mut dims = input.dense_dims()?.to_vec();
        let size = dims.remove(resolve_axis(self.axis, dims.len())?);
        ensure!(
            size != Some(0),
            "axis {} of {} is empty, so no value is {}", self.axis, input.spec, if self.greatest { "greatest" } else { "least" };
            "leave out the empty ones first"
        );
        check_position_dtype(self.dtype, size.map(|size| size - 1))?;
        Ok(TensorSpec::dense(self.dtype, dims))
    }

    fn run(&self, job: &Job) -> Result<Tensor> {
        let (input, axis) = (job.dense(0), job.axis(self.axis)?);
        Ok(self.of_segments(input, Segments::along(input.shape(), axis..axis + 1), &job.shape()).into())
    }

    fn batching(&self, _: &[bool]) -> Batching {
        Batching::Leading
    }

    fn run_columns(&self, inputs: &[Column], _: &TensorSpec) -> Result<Option<Column>> {
        let jagged = Segments::of_jagged(&inputs[0], self.axis);
        let sound = jagged.filter(|(rows, ..)| self.dtype == DType::Int64 && rows.lengths().all(|length| length > 0));
        Ok(sound.map(|(rows, values, segments)| {
            let shape: Dims = [rows.rows()].iter().chain(&values.shape()[1..]).copied().collect();
            Column::Stacked(self.of_segments(values, segments, &shape))
        }))
    }

    fn handling(&self) -> Handling {
        Handling::COMPUTES.taking(Dtypes::Compared)
    }
}

/// Where each of the second input would go in the sorted first, along their last axes.
/// One sorted vector serves values of any shape.
pub struct SearchSorted {
    /// After any equal values, not before them.
    pub right: bool,
    pub dtype: DType,
}

impl SearchSorted {
    fn search<T: Number>(&self, sequences: &[T], length: usize, values: &[T]) -> Dense {
        let mut places = Vec::with_capacity(values.len());
        let values_each = values.len() / (sequences.len() / length);
        for (sorted, values) in sequences.chunks_exact(length).zip(values.chunks_exact(values_each)) {
            places.extend(values.iter().map(|value| match self.right {
                true => sorted.partition_point(|item| !item.gt(value)) as i64,
                false => sorted.partition_point(|item| item < value) as i64,
            }));
        }
        Dense::vector(places)
    }
}

impl Op for SearchSorted {
    fn spec(&self, inputs: &[Operand]) -> Result<TensorSpec> {
        let (sorted, values) = (&inputs[0], &inputs[1]);
        sorted.require("sorted_sequence", "numbers", DType::is_number)?;
        common_dtype(sorted, values)?;
        let (sorted_dims, value_dims) = (sorted.dense_dims()?, values.dense_dims()?);
        let last = resolve_axis(-1, sorted_dims.len())?;
        let outer = |dims: &[_]| Shape::from(&dims[..dims.len().saturating_sub(1)]);
        ensure!(
            last == 0 || outer(sorted_dims).agrees_with(&outer(value_dims)),
            "cannot search for {} in {}", values.spec, sorted.spec;
            "they must agree in every size but the last, unless `sorted_sequence` is a vector"
        );
        check_position_dtype(self.dtype, sorted_dims[last])?;
        Ok(values.with_dtype(self.dtype))
    }

    fn run(&self, job: &Job) -> Result<Tensor> {
        let (sorted, values) = (job.dense(0).widened(), job.dense(1).widened());
        let places = match sorted.shape()[sorted.rank() - 1] {
            0 => Dense::zeros(self.dtype, values.shape()),
            length => with_number!(sorted.dtype(), T => self.search::<T>(sorted.values(), length, values.values())),
        };
        Ok(places.reshaped(values.shape()).into())
    }

    fn batching(&self, _: &[bool]) -> Batching {
        Batching::Spread
    }

    /// Constant boundaries, as in bucketing, need no copy for each row.
    fn run_columns(&self, inputs: &[Column], _: &TensorSpec) -> Result<Option<Column>> {
        let values: Tensor = match inputs {
            [Column::Constant(sorted, _), _] if sorted.flat_values().rank() > 1 => return Ok(None),
            [Column::Constant(..), Column::Stacked(values)] => values.clone().into(),
            [Column::Constant(..), Column::Jagged(values)] => values.clone().into(),
            _ => return Ok(None),
        };
        let places = self.apply(&[inputs[0].row(0), values.flat_values().clone().into()])?;
        Ok(Some(Column::slices(&values.with_flat_values(places[0].flat_values().clone()))))
    }

    fn handling(&self) -> Handling {
        Handling::COMPUTES.taking(Dtypes::Compared)
    }
}
