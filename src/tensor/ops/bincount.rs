//! Counts of small integers.

use super::ragged::rows::{require_same_lengths, rows_of};
use super::tally::{require_ids, size, sum_by_id};
use crate::error::{Result, bail, ensure};
use crate::tensor::{
    Arithmetic, Batching, Column, DType, Dense, Dims, Job, Op, Operand, RaggedOp, Shape, Tensor, TensorSpec,
};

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
    fn bins(&self, job: &Job, values: &[i64]) -> usize {
        let needed = values.iter().max().map_or(0, |greatest| greatest.saturating_add(1));
        needed.clamp(job.int(1), job.int(2)) as usize
    }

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
        let dims = job.out.shape.dims()?;
        let mut shape: Dims = dims[..dims.len() - 1].iter().flatten().copied().collect();
        let runs: usize = shape.iter().product();
        shape.push(self.bins(job, &values));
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

    fn on_ragged(&self) -> Option<&dyn RaggedOp> {
        Some(self)
    }
}

impl RaggedOp for Bincount {
    fn ragged_spec(&self, inputs: &[Operand]) -> Result<TensorSpec> {
        inputs.iter().try_for_each(Operand::refuse_sparse)?;
        inputs[1..3].iter().try_for_each(Operand::require_dense)?;
        let padded = |input: &Operand| TensorSpec::dense(input.dtype, input.shape.clone());
        let inputs = inputs.iter().map(|input| Operand { spec: padded(input), value: input.value, items: input.items });
        self.spec(&inputs.collect::<Vec<_>>())
    }

    fn run_ragged(&self, job: &Job) -> Result<Tensor> {
        let (rows, weights) = (rows_of(&job.inputs[0]), job.inputs.get(3).map(rows_of));
        weights.iter().try_for_each(|weights| require_same_lengths(&rows, weights, "weigh the values"))?;
        let (values, weights) = (rows.values().flat_values().ints(), job.inputs.get(3).map(Tensor::flat_values));
        ensure!(weights.is_none_or(|weights| weights.size() == values.len()), "`weights` has other rows than `arr`"; "give one weight for each value");
        let (shape, lengths) = match self.bins(job, &values) {
            bins if self.by_row => (Shape::of(&[rows.rows(), bins]), rows.lengths().collect()),
            bins => (Shape::of(&[bins]), vec![values.len()]),
        };
        Ok(self.count(&values, lengths.into_iter(), weights, &job.out.with_shape(shape))?.into())
    }

    fn takes_chunks(&self) -> bool {
        false
    }
}
