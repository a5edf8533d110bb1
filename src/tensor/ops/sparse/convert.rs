//! From sparse to dense and back.

use super::{sparse_spec, stacked, written};
use crate::error::{Result, bail, ensure};
use crate::limits::check_tensor_bytes;
use crate::tensor::number::with_width;
use crate::tensor::ops::choose::Nonzero;
use crate::tensor::ops::compare::Compare;
use crate::tensor::sparse::{offset_of, positions};
use crate::tensor::{Column, DType, Dense, DenseBuilder, Job, MultiOp, Op, Operand, Shape, Sparse, Tensor, TensorSpec};

impl Sparse {
    /// The dense tensor with the scalar `default` for each absent entry. The caller has checked its spec's limits.
    pub fn to_dense(&self, default: &Dense) -> Result<Dense> {
        let (shape, dtype) = (self.shape(), default.dtype());
        let size: usize = shape.iter().product();
        if dtype != DType::String {
            return Ok(with_width!(dtype, T => {
                let mut values = vec![default.values::<T>()[0]; size];
                self.positions().zip(self.values().values::<T>()).for_each(|(index, &value)| values[offset_of(index, shape)] = value);
                Dense::from_buffer(dtype, shape, values.into())
            }));
        }
        check_tensor_bytes(TensorSpec::dense(dtype, Shape::of(shape)), size as f64 * default.bytes().len() as f64)?;
        let (ordered, mut strings, mut filled) = (self.reordered(), DenseBuilder::with_capacity(dtype, size), 0);
        for (entry, index) in ordered.positions().enumerate() {
            let offset = offset_of(index, shape);
            strings.repeat(default, offset - filled);
            strings.extend(ordered.values(), entry..entry + 1);
            filled = offset + 1;
        }
        strings.repeat(default, size - filled);
        Ok(strings.finish(shape))
    }
}

/// Refuses a dense result that is too large, with `fix` as the way to avoid one.
pub(super) fn within_limits(dense: TensorSpec, fix: &str) -> Result<TensorSpec> {
    dense.check_limits().map_err(|error| error.within("cannot make the result dense").with_help(fix))?;
    Ok(dense)
}

/// Inputs: the tensor, and a scalar of its dtype for the absent entries.
pub struct ToDense;

impl Op for ToDense {
    fn spec(&self, inputs: &[Operand]) -> Result<TensorSpec> {
        inputs[0].require_sparse()?;
        inputs[1].require_scalar("default_value")?;
        let dense = TensorSpec::dense(inputs[0].dtype, inputs[0].shape.clone());
        within_limits(dense, "keep it sparse, or convert a part: a batch of its rows, or a `sparse.slice`")
    }

    fn run(&self, job: &Job) -> Result<Tensor> {
        Ok(job.sparse(0).to_dense(job.dense(1))?.into())
    }

    fn run_columns(&self, inputs: &[Column], row: &TensorSpec) -> Result<Option<Column>> {
        let (Column::Constant(default, rows), Some(all)) = (&inputs[1], stacked(&inputs[0])) else { return Ok(None) };
        row.batched(Some(*rows)).check_limits()?;
        Ok(Some(Column::Stacked(all.to_dense(default.flat_values())?)))
    }
}

/// An entry for each value that is not 0, false or the empty string.
pub struct FromDense;

impl Op for FromDense {
    fn spec(&self, inputs: &[Operand]) -> Result<TensorSpec> {
        let input = &inputs[0];
        input.require_dense()?;
        ensure!(input.shape.rank() != Some(0), "cannot make the scalar {} sparse", input.spec; "give it an axis with `x[none]`");
        Ok(sparse_spec(input.dtype, input.shape.clone()))
    }

    fn run(&self, job: &Job) -> Result<Tensor> {
        Ok(nonzero_entries(job.dense(0))?.into())
    }

    fn run_columns(&self, inputs: &[Column], _: &TensorSpec) -> Result<Option<Column>> {
        let Column::Stacked(all) = &inputs[0] else { return Ok(None) };
        Ok(Some(Column::slices(&nonzero_entries(all)?.into())))
    }
}

fn nonzero_entries(dense: &Dense) -> Result<Sparse> {
    let flags = Compare::NotEqual.apply(&[dense.clone().into(), Dense::zeros(dense.dtype(), &[]).into()])?;
    let indices = Nonzero.apply(&flags)?[0].flat_values().clone();
    let offsets: Vec<_> = positions(&indices).map(|index| offset_of(index, dense.shape())).collect();
    Ok(Sparse::new(indices, dense.clone().reshaped(&[dense.size()]).take(&offsets), dense.shape(), true))
}

/// Flags, along a last axis that replaces the tensor's own, for the ids that it holds. Inputs: ids and their bound.
pub struct ToIndicator;

impl Op for ToIndicator {
    fn spec(&self, inputs: &[Operand]) -> Result<TensorSpec> {
        let ids = &inputs[0];
        let Some((_, outer)) = ids.sparse_dims()?.split_last() else {
            bail!("{} has no axis of ids", ids.spec; "give it one with `sparse.expand_dims`");
        };
        ids.require("sp_input", "integers", DType::is_integer)?;
        let flags = TensorSpec::dense(DType::Bool, Shape::from(outer).appended(inputs[1].count("vocab_size")?));
        // A result with no values is made without the kernel, which would have refused any id.
        if let (Some(0), Some(Tensor::Sparse(ids))) = (flags.shape.size(), ids.value) {
            indicator(ids, 0)?;
        }
        within_limits(flags, "use `sparse.bincount` with `axis=-1` and `binary_output=true`")
    }

    fn run(&self, job: &Job) -> Result<Tensor> {
        Ok(Dense::from_buffer(DType::Bool, &job.shape(), indicator(job.sparse(0), job.int(1) as usize)?.into()).into())
    }

    fn run_columns(&self, inputs: &[Column], row: &TensorSpec) -> Result<Option<Column>> {
        let flags = row.batched(Some(inputs[0].rows()));
        let (Some(all), Some(shape)) = (stacked(&inputs[0]), flags.shape.known()) else { return Ok(None) };
        flags.check_limits()?;
        Ok(Some(Column::Stacked(Dense::from_buffer(
            DType::Bool,
            &shape,
            indicator(&all, shape[shape.len() - 1])?.into(),
        ))))
    }
}

fn indicator(ids: &Sparse, vocab_size: usize) -> Result<Vec<u8>> {
    let outer = &ids.shape()[..ids.shape().len() - 1];
    let mut flags = vec![0; outer.iter().fold(vocab_size, |size, &count| size.saturating_mul(count))];
    for (index, &id) in ids.positions().zip(ids.values().ints().iter()) {
        ensure!(
            (id as usize) < vocab_size,
            "the id {id} at {} is out of range: `vocab_size` is {vocab_size}", written(index);
            "use ids from 0 and below `vocab_size`, or drop the others with `sparse.retain`"
        );
        flags[offset_of(index, outer) * vocab_size + id as usize] = 1;
    }
    Ok(flags)
}
