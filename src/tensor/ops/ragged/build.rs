//! Making ragged tensors from values and a description of their rows. The values are never copied.

use super::axes::{Axis, at_least, axes_of, spec_of};
use super::rows::{fitted_to, merged, require_same_lengths, rows_of, under};
use crate::error::{Result, bail, ensure};
use crate::limits::MAX_RANK;
use crate::tensor::ops::gather::picks_for;
use crate::tensor::ops::range::{Backwards, range_lengths, range_values};
use crate::tensor::{DType, Data, Dim, Handling, Job, Op, Operand, Ragged, Shape, Tensor, TensorSpec};
use crate::wording::plural;

/// Inputs: the values, a vector that divides them into rows, and for `RowIds` perhaps the number of rows.
#[derive(Clone, Copy)]
pub enum Partition {
    Splits,
    Lengths,
    RowIds,
}

impl Partition {
    pub fn name(self) -> &'static str {
        match self {
            Partition::Splits => "row_splits",
            Partition::Lengths => "row_lengths",
            Partition::RowIds => "value_rowids",
        }
    }

    fn require_ascending(self, numbers: &[i64]) -> Result<()> {
        let Some(at) = numbers.windows(2).position(|pair| pair[0] > pair[1]) else { return Ok(()) };
        let (before, after) = (numbers[at], numbers[at + 1]);
        bail!("`{}` falls from {before} to {after} at entry {}", self.name(), at + 1; "put it in ascending order")
    }
}

impl Op for Partition {
    fn spec(&self, inputs: &[Operand]) -> Result<TensorSpec> {
        let mut axes = at_least(1, "values", &inputs[0])?;
        let count = require_vector(self.name(), &inputs[1])?;
        let rows = match self {
            Partition::Splits => {
                ensure!(count != Some(0), "`row_splits` is empty"; "for no rows, write `[0]`");
                count.map(|count| count - 1)
            }
            Partition::Lengths => count,
            Partition::RowIds => {
                if let Some((ids, values)) = count.zip(axes[0].size()) {
                    ensure!(ids == values, "found {} for {}", plural(ids, "row id"), plural(values, "value"); "give one for each value");
                }
                inputs.get(2).map_or(Ok(None), |nrows| nrows.count("nrows"))?
            }
        };
        axes.splice(..1, [Axis::Uniform(rows), Axis::Ragged]);
        Ok(spec_of(inputs[0].dtype, &axes))
    }

    fn run(&self, job: &Job) -> Result<Tensor> {
        let (values, numbers) = (job.inputs[0].clone(), job.dense(1).ints());
        let count = values.rows();
        Ok(match self {
            Partition::Splits => {
                ensure!(numbers[0] == 0, "`row_splits` starts at {}", numbers[0]; "start it at 0");
                self.require_ascending(&numbers)?;
                let end = numbers[numbers.len() - 1];
                ensure!(end == count as i64, "`row_splits` ends at {end}, but the length of `values` is {count}"; "end it at {count}");
                Ragged::new(job.dense(1).cast(DType::Int64), values)
            }
            Partition::Lengths => {
                if let Some(row) = numbers.iter().position(|&length| length < 0) {
                    bail!("row {row} has the length {}", numbers[row]; "use lengths of 0 or more");
                }
                let total: i128 = numbers.iter().map(|&length| i128::from(length)).sum();
                ensure!(total == count as i128, "`row_lengths` adds up to {total}, but the length of `values` is {count}"; "make it add up to {count}");
                Ragged::from_lengths(numbers.iter().map(|&length| length as usize), values)
            }
            Partition::RowIds => {
                self.require_ascending(&numbers)?;
                ensure!(numbers.first().is_none_or(|&id| id >= 0), "the first row id is {}", numbers[0]; "count rows from 0");
                let least = numbers.last().map_or(0, |&id| id as usize + 1);
                let rows = job.out.shape.dims()?[0].unwrap_or(least);
                ensure!(rows >= least, "`nrows` is {rows}, but the last row id is {}", least - 1; "use {least} or more, or leave it out");
                from_row_ids(numbers.iter().copied(), rows, values)?
            }
        }
        .into())
    }

    fn handling(&self) -> Handling {
        Handling::moves(Data::FIRST)
    }
}

/// The ids must ascend, and be less than `rows`.
pub fn from_row_ids(ids: impl Iterator<Item = i64>, rows: usize, values: Tensor) -> Result<Ragged> {
    let mut lengths = picks_for(rows)?;
    lengths.resize(rows, 0);
    ids.for_each(|id| lengths[id as usize] += 1);
    Ok(Ragged::from_lengths(lengths, values))
}

/// The length of an input that must be a vector of integers.
pub fn require_vector(name: &str, input: &Operand) -> Result<Dim> {
    input.require_indices(name)?;
    let &[length] = input.dense_dims()? else {
        bail!("`{name}` must be a vector, found {}", input.spec; "write it like `[0, 2]`")
    };
    Ok(length)
}

/// Inputs: starts, limits and deltas of one dtype, each a scalar or a vector.
pub struct RaggedRange;

impl Op for RaggedRange {
    fn spec(&self, inputs: &[Operand]) -> Result<TensorSpec> {
        let mut rows = None;
        for (input, name) in inputs.iter().zip(["starts", "limits", "deltas"]) {
            input.require(name, "numbers", DType::is_number)?;
            rows = match (input.dense_dims()?, rows) {
                ([], _) => rows,
                (&[size], None) => Some(size),
                (&[size], Some(rows)) if size.zip(rows).is_none_or(|(a, b)| a == b) => Some(size.or(rows)),
                _ => bail!("`{name}` is {}", input.spec; "pass scalars, and vectors of one length"),
            };
        }
        Ok(spec_of(inputs[0].dtype, &[Axis::Uniform(rows.unwrap_or(Some(1))), Axis::Ragged]))
    }

    fn run(&self, job: &Job) -> Result<Tensor> {
        let rows = job.out.shape.dims()?[0].expect("the spec rule counts the rows");
        let [starts, limits, deltas] = [0, 1, 2].map(|input| job.dense(input).broadcast_to(&[rows]));
        let lengths = range_lengths(&starts, &limits, &deltas, Backwards::Empty)?;
        let total = lengths.iter().fold(0usize, |total, &length| total.saturating_add(length));
        TensorSpec::dense(job.out.dtype, [Some(total)]).check_limits()?;
        Ok(Ragged::from_lengths(lengths.iter().copied(), range_values(&starts, &deltas, &lengths)).into())
    }
}

/// Gives a tensor so many ragged axes, followed by uniform ones of the given sizes. By default all but the first
/// are ragged. A tensor with no values gains any axes that it lacks.
pub struct Nest {
    pub ragged_rank: Option<usize>,
    pub inner_shape: Option<Vec<usize>>,
}

impl Op for Nest {
    fn spec(&self, inputs: &[Operand]) -> Result<TensorSpec> {
        let (input, own) = (&inputs[0].spec, axes_of(&inputs[0])?);
        let inner = self.inner_shape.as_deref();
        let ragged_rank = self.ragged_rank.unwrap_or(own.len().saturating_sub(1 + inner.map_or(0, <[_]>::len)));
        if own.is_empty() && ragged_rank == 0 && inner.is_none_or(<[_]>::is_empty) {
            return Ok(input.clone());
        }
        ensure!(ragged_rank < MAX_RANK, "`ragged_rank` is {ragged_rank}, and rank is limited to {MAX_RANK}"; "use fewer axes");
        let mut axes = vec![own.first().copied().unwrap_or(Axis::Uniform(None))];
        axes.resize(ragged_rank + 1, Axis::Ragged);
        match inner {
            Some(sizes) => axes.extend(sizes.iter().map(|&size| Axis::Uniform(Some(size)))),
            None => axes.extend(own.iter().skip(ragged_rank + 1).map(|axis| axis.alone())),
        }
        let may_be_empty =
            inputs[0].value.map_or(input.shape.size().unwrap_or(0), |value| value.flat_values().size()) == 0;
        ensure!(
            axes.len() == own.len() || (axes.len() > own.len() && may_be_empty),
            "the values nest {} deep, not {}", own.len(), axes.len();
            "the depth is 1, plus `ragged_rank`, plus the length of `inner_shape`"
        );
        let spec = spec_of(input.dtype, &axes);
        TensorSpec::dense(input.dtype, Shape::of(inner.unwrap_or_default()).prepended(Some(0))).check_limits()?;
        Ok(spec)
    }

    fn run(&self, job: &Job) -> Result<Tensor> {
        let (input, dims) = (&job.inputs[0], job.out.shape.dims()?);
        let Some(last) = dims.len().checked_sub(1) else { return Ok(input.clone()) };
        let flat = input.flat_values();
        let deepened = flat.clone().reshaped(&[flat.shape(), &vec![0; dims.len() - input.rank()]].concat());
        let nested = input.with_flat_values(deepened).with_ragged_rank(last);
        for (axis, size) in dims.iter().enumerate().skip(job.out.kind.ragged_rank() + 1) {
            let rows = rows_of(&merged(&nested, 0..=axis - 1)?);
            let size = size.or(rows.lengths().next());
            if let Some((size, other)) = size.zip(rows.lengths().find(|&length| Some(length) != size)) {
                bail!("axis {axis} is not ragged, but it has lengths {size} and {other}"; "raise `ragged_rank`, or make the lengths equal");
            }
        }
        fitted_to(&nested, job.out)
    }

    fn handling(&self) -> Handling {
        Handling::moves(Data::FIRST)
    }
}

/// Inputs: new flat values, then ragged tensors, which must have the same rows. The result has those rows too.
pub struct WithFlatValues;

impl Op for WithFlatValues {
    fn spec(&self, inputs: &[Operand]) -> Result<TensorSpec> {
        let (values, model) = (at_least(1, "the function's result", &inputs[0])?, &inputs[1]);
        for other in &inputs[2..] {
            ensure!(other.kind == model.kind, "{} and {} differ in ragged rank", model.spec, other.spec; "pass tensors with the same rows");
        }
        Ok(spec_of(inputs[0].dtype, &[&axes_of(model)?[..=model.kind.ragged_rank()], &values[1..]].concat()))
    }

    fn run(&self, job: &Job) -> Result<Tensor> {
        let (values, model) = (&job.inputs[0], &job.inputs[1]);
        for other in &job.inputs[2..] {
            let levels = |tensor| std::iter::successors(Tensor::as_ragged(tensor), |rows| rows.values().as_ragged());
            levels(model)
                .zip(levels(other))
                .try_for_each(|(a, b)| require_same_lengths(a, b, "pair the values of two tensors"))?;
        }
        let (given, wanted) = (values.rows(), model.flat_values().shape()[0]);
        ensure!(given == wanted, "the function turned {} into {given}", plural(wanted, "value"); "keep the size of the first axis");
        under(model, model.spec().kind.ragged_rank(), |_| Ok(values.clone()))
    }

    fn handling(&self) -> Handling {
        Handling::OWN
    }
}
