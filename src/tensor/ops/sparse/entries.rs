//! Sorting, dropping, replacing and adding entries.

use smallvec::smallvec;

use super::{stacked, written};
use crate::error::{Result, bail, ensure};
use crate::limits::check_tensor_bytes;
use crate::tensor::sparse::row_major_order;
use crate::tensor::{
    Column, DType, Dense, DenseBuilder, Dim, Job, MultiOp, Op, Operand, Outputs, Sparse, Tensor, TensorSpec,
};
use crate::wording::plural;

pub struct Reorder;

impl Op for Reorder {
    fn spec(&self, inputs: &[Operand]) -> Result<TensorSpec> {
        inputs[0].require_sparse()?;
        Ok(inputs[0].spec.clone())
    }

    fn run(&self, job: &Job) -> Result<Tensor> {
        Ok(job.inputs[0].ordered())
    }

    fn run_columns(&self, inputs: &[Column], _: &TensorSpec) -> Result<Option<Column>> {
        Ok(matches!(inputs[0], Column::Sparse(_)).then(|| inputs[0].clone()))
    }
}

/// Refuses a second input that isn't a vector with one `item` for each entry of the first.
fn require_one_each(inputs: &[Operand], name: &str, item: &str) -> Result<()> {
    inputs[0].require_sparse()?;
    let entries: Dim = inputs[0].value.map(|sparse| sparse.flat_values().size());
    let fix = format!("give one {item} for each entry, in the order of `.values`");
    let dims = inputs[1].dense_dims()?;
    ensure!(dims.len() == 1, "{name} must be a vector, found {}", inputs[1].spec; "{fix}");
    if let (Some(entries), Some(length)) = (entries, dims[0]) {
        ensure!(entries == length, "{name} has {} for {}", plural(length, item), plural(entries, "entry"); "{fix}");
    }
    Ok(())
}

/// The items of the second column end to end, if each row has one for each entry of the first.
fn one_each(inputs: &[Column]) -> Option<Dense> {
    let (Column::Sparse(rows), items) = (&inputs[0], inputs[1].jagged()?) else { return None };
    (rows.values().splits() == items.splits()).then(|| items.values().flat_values().clone())
}

/// Inputs: the tensor, and a flag for each entry as written.
pub struct Retain;

impl Op for Retain {
    fn spec(&self, inputs: &[Operand]) -> Result<TensorSpec> {
        require_one_each(inputs, "`to_retain`", "flag")?;
        let is_blank = inputs[1].shape.size() == Some(0);
        inputs[1].require("to_retain", "bools", |dtype| {
            dtype == DType::Bool || dtype.is_integer() || dtype.is_float() && is_blank
        })?;
        Ok(inputs[0].spec.clone())
    }

    fn run(&self, job: &Job) -> Result<Tensor> {
        Ok(retained(job.sparse(0), job.dense(1)).into())
    }

    fn run_columns(&self, inputs: &[Column], _: &TensorSpec) -> Result<Option<Column>> {
        Ok(one_each(inputs).and_then(|flags| Some(Column::slices(&retained(&stacked(&inputs[0])?, &flags).into()))))
    }
}

fn retained(sparse: &Sparse, flags: &Dense) -> Sparse {
    let flags = flags.cast(DType::Bool);
    let kept = flags.bytes().iter().enumerate().filter(|&(_, &flag)| flag != 0);
    sparse.keeping(&kept.map(|(entry, _)| entry).collect::<Vec<_>>())
}

/// Inputs: the tensor, and a new value for each entry as written.
pub struct WithValues;

impl Op for WithValues {
    fn spec(&self, inputs: &[Operand]) -> Result<TensorSpec> {
        require_one_each(inputs, "the function's result", "value")?;
        Ok(inputs[0].with_dtype(inputs[1].dtype))
    }

    fn run(&self, job: &Job) -> Result<Tensor> {
        Ok(job.sparse(0).with_values(job.dense(1).clone()).into())
    }

    fn run_columns(&self, inputs: &[Column], _: &TensorSpec) -> Result<Option<Column>> {
        Ok(one_each(inputs).map(|values| inputs[0].map_values(|_| values.clone())))
    }
}

/// The values of the second input, in the order of the entries of the first. Both have the same indices.
pub struct ValuesBeside;

impl Op for ValuesBeside {
    fn spec(&self, inputs: &[Operand]) -> Result<TensorSpec> {
        require_alike(&inputs[0], &inputs[1])?;
        Ok(TensorSpec::dense(inputs[1].dtype, [None]))
    }

    fn run(&self, job: &Job) -> Result<Tensor> {
        Ok(values_beside(&job.inputs[0], &job.inputs[1])?.into())
    }
}

/// The part of [`values_beside`] that specs can tell.
pub(super) fn require_alike(model: &Operand, other: &Operand) -> Result<()> {
    ensure!(
        model.kind == other.kind && model.shape.agrees_with(&other.shape),
        "cannot pair the values of {} with those of {}", model.spec, other.spec;
        "give both one kind and shape"
    );
    Ok(())
}

/// For each stored value of `model`, that of `other` in the same place. They pass [`require_alike`].
pub(super) fn values_beside(model: &Tensor, other: &Tensor) -> Result<Dense> {
    match (model, other) {
        (Tensor::Sparse(model), Tensor::Sparse(other)) if model.indices() != other.indices() => aligned(model, other),
        (Tensor::Ragged(model), Tensor::Ragged(other)) => {
            if let Some((row, (a, b))) = model.lengths().zip(other.lengths()).enumerate().find(|(_, (a, b))| a != b) {
                bail!("cannot pair the values of row {row}: there are {a} and {b}"; "give both the same row lengths");
            }
            values_beside(model.values(), other.values())
        }
        _ => Ok(other.flat_values().clone().reshaped(&[other.flat_values().size()])),
    }
}

fn aligned(model: &Sparse, other: &Sparse) -> Result<Dense> {
    let [ours, theirs] = [model, other].map(|side| row_major_order(side.indices(), side.shape()));
    let mut picks = vec![0; ours.len()];
    for rank in 0..ours.len().max(theirs.len()) {
        let indices =
            [(model, &ours), (other, &theirs)].map(|(side, order)| order.get(rank).map(|&entry| side.position(entry)));
        if let (true, Some(lone)) = (indices[0] != indices[1], indices.into_iter().flatten().min()) {
            bail!("cannot pair the values: only one side has an entry at {}", written(lone); "give both the same indices");
        }
        picks[ours[rank]] = theirs[rank];
    }
    Ok(other.values().take(&picks))
}

/// Gives the tensor with an entry at the start of each empty row, and a flag for each row that was empty.
/// Inputs: the tensor, and a scalar of its dtype.
pub struct FillEmptyRows;

impl MultiOp for FillEmptyRows {
    fn specs(&self, inputs: &[Operand]) -> Result<Outputs<TensorSpec>> {
        let (input, dims) = (&inputs[0].spec, inputs[0].sparse_dims()?);
        inputs[1].require_scalar("default_value")?;
        ensure!(!dims.is_empty(), "{input} has no rows"; "give it an axis with `sparse.expand_dims`");
        ensure!(
            dims[0].is_none_or(|rows| rows == 0) || !dims.contains(&Some(0)),
            "the rows of {input} have no place for an entry";
            "widen them with `sparse.reset_shape`"
        );
        TensorSpec::dense(DType::Int64, [dims[0], Some(dims.len() + 1)]).check_limits()?;
        Ok(smallvec![input.clone(), TensorSpec::dense(DType::Bool, [dims[0]])])
    }

    fn apply(&self, inputs: &[Tensor]) -> Result<Outputs<Tensor>> {
        let specs = self.specs(&[Operand::of(&inputs[0]), Operand::of(&inputs[1])])?;
        let (sparse, default) =
            (inputs[0].as_sparse().expect("the spec rule requires it").reordered(), inputs[1].flat_values());
        let (rows, rank) = (sparse.shape()[0], sparse.shape().len());
        check_tensor_bytes(&specs[0], rows as f64 * default.bytes().len() as f64)?;
        let (splits, stored) = (sparse.row_splits(0..rows), sparse.indices().values::<i64>());
        let empty = Dense::bools(&[rows], splits.windows(2).map(|ends| ends[0] == ends[1]));
        let entries = sparse.entries() + empty.bytes().iter().filter(|&&flag| flag != 0).count();
        let (mut indices, mut values) =
            (Vec::with_capacity(entries * rank), DenseBuilder::with_capacity(default.dtype(), entries));
        for (ends, row) in splits.windows(2).zip(0..) {
            let own = ends[0] as usize..ends[1] as usize;
            if own.is_empty() {
                indices.extend([row].into_iter().chain(std::iter::repeat_n(0, rank - 1)));
                values.extend_all(default);
            } else {
                indices.extend_from_slice(&stored[own.start * rank..own.end * rank]);
                values.extend(sparse.values(), own);
            }
        }
        Ok(smallvec![Sparse::from_flat(indices, values.finish(&[entries]), sparse.shape(), true).into(), empty.into()])
    }
}
