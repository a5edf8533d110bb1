//! Testing for missing values, and filling them.

use super::broadcast::{broadcast_dims, common_dtype};
use super::choose::Choose;
use crate::error::{Result, ensure, fault};
use crate::tensor::missing::{Level, NO_KEY};
use crate::tensor::{
    Batching, Column, DType, Data, Dense, Dtypes, Handling, Job, MultiOp, OnMissing, Op, Operand, Outputs, Tensor,
    TensorSpec, Traits, row_by_row,
};

/// Whether `op` is one of those that ask if a value is missing, or fill it.
pub fn tests_for_missing(op: &dyn MultiOp) -> bool {
    let op: &dyn std::any::Any = op;
    op.is::<IsMissing>() || op.is::<IsWhollyMissing>() || op.is::<FillMissing>()
}

/// Whether each value is missing. Its kernel sees only those that aren't.
pub struct IsMissing;

impl Op for IsMissing {
    fn spec(&self, inputs: &[Operand]) -> Result<TensorSpec> {
        Ok(inputs[0].with_dtype(DType::Bool))
    }

    fn run(&self, job: &Job) -> Result<Tensor> {
        Ok(Dense::zeros(DType::Bool, job.dense(0).shape()).into())
    }

    fn batching(&self, _: &[bool]) -> Batching {
        Batching::EachValue
    }

    fn handling(&self) -> Handling {
        Handling::per_value(Data::FIRST).taking(Dtypes::Own).on_missing(OnMissing::Answer(1))
    }

    fn settings(&self) -> Option<u64> {
        Some(0)
    }
}

/// Whether a tensor is missing as a whole, at this level or a higher one.
pub struct IsWhollyMissing(pub Level);

impl Op for IsWhollyMissing {
    fn spec(&self, _: &[Operand]) -> Result<TensorSpec> {
        Ok(TensorSpec::scalar(DType::Bool))
    }

    fn run(&self, job: &Job) -> Result<Tensor> {
        Ok(Dense::bool(job.inputs[0].level() & !NO_KEY >= self.0).into())
    }

    fn run_columns(&self, inputs: &[Column], _: &TensorSpec) -> Result<Option<Column>> {
        let rows = inputs[0].rows();
        let level = |row| match &inputs[0] {
            Column::Stacked(scalars) if scalars.rank() == 1 => scalars.level(row),
            Column::Jagged(lists) => lists.row_level(row),
            other => other.row(row).level(),
        };
        Ok(Some(Column::Stacked(Dense::bools(&[rows], (0..rows).map(|row| level(row) & !NO_KEY >= self.0)))))
    }

    fn handling(&self) -> Handling {
        Handling::OWN
    }
}

/// `x ?? filler`, of one dtype. The filler broadcasts over the values of `x`, and replaces a missing list of its own
/// rank.
pub struct FillMissing;

/// Whether the filler is a list for each missing row of a ragged batch.
fn fills_rows(own: &TensorSpec, filler: &TensorSpec) -> bool {
    let ranks = own.shape.rank().zip(filler.shape.rank());
    own.kind.ragged_rank() > 0 && ranks.is_some_and(|(own, filler)| filler > 0 && filler + 1 == own)
}

impl MultiOp for FillMissing {
    fn specs(&self, inputs: &[Operand]) -> Result<Outputs<TensorSpec>> {
        let own = &inputs[0];
        let filler = &inputs[1];
        common_dtype(own, filler)?;
        filler.refuse_sparse()?;
        if fills_rows(own, filler) {
            let row = Operand { spec: own.row(), value: None, items: None };
            let filler = Operand { spec: filler.spec.clone(), value: None, items: None };
            let traits = Traits { inferred_axes: own.traits.inferred_axes, ..self.specs(&[row, filler])?[0].traits };
            return Ok([own.spec.clone().with_traits(traits)].into());
        }
        let dims = own.shape.dims()?;
        let filler_dims = filler.shape.dims()?;
        let replaces_list = !dims.is_empty() && dims.len() == filler_dims.len();
        ensure!(
            replaces_list || filler_dims.len() <= dims.len() && broadcast_dims(dims, filler_dims).is_some(),
            "cannot fill {} from {}", own.spec, filler.spec; "fill it with one value, or with a tensor of its own shape"
        );
        let optional = match replaces_list {
            true if filler_dims[0] == Some(0) => own.traits.optional,
            true => filler.traits.optional,
            false => filler.traits.optional.min(own.traits.optional),
        };
        let optional_lists =
            own.traits.optional_lists && (!replaces_list || dims.len() > 1 || filler.traits.optional_lists);
        let spec = match replaces_list && dims[0].is_none_or(|size| size == 0) {
            true => own.spec.join(filler)?,
            false => own.spec.clone(),
        };
        let traits = Traits { optional, optional_lists, ..spec.traits };
        Ok([spec.with_traits(traits)].into())
    }

    fn apply(&self, inputs: &[Tensor]) -> Result<Outputs<Tensor>> {
        let own = &inputs[0];
        let filler = &inputs[1];
        self.specs(&[Operand::of(own), Operand::of(filler)])?;
        if fills_rows(&own.spec(), &filler.spec()) && own.rows() > 0 {
            let rows =
                self.apply_columns(&[Column::slices(own), Column::Constant(filler.clone(), own.rows())], own.rows())?;
            let rows = rows[0].jagged().ok_or_else(|| fault!("cannot fill {} from {}", own.spec(), filler.spec()))?;
            return Ok([rows.into()].into());
        }
        let values = own.flat_values();
        let filled = match filler.rank() {
            rank if rank == own.rank() && own.list_level() != 0 => filler.clone(),
            _ if values.levels().is_none() || filler.flat_values().size() == 0 => own.clone(),
            0 => own.with_flat_values(values.filled(filler.flat_values())),
            _ => {
                let is_missing = own.with_flat_values(values.level_tensor().cast(DType::Bool));
                let choose: &dyn MultiOp = &Choose;
                let chosen = choose.run(&[is_missing, filler.clone(), own.clone()])?.swap_remove(0);
                ensure!(
                    chosen.flat_values().shape() == values.shape(), "cannot fill {} from {}", own.spec(), filler.spec();
                    "fill it with one value, or with a tensor of its own shape"
                );
                own.with_flat_values(chosen.flat_values().clone())
            }
        };
        Ok([filled].into())
    }

    fn apply_columns(&self, inputs: &[Column], rows: usize) -> Result<Outputs<Column>> {
        let filled = match (&inputs[0], &inputs[1]) {
            (own, _) if !own.has_missing_values() && !own.has_missing_lists() => own.clone(),
            (own, Column::Constant(Tensor::Dense(filler), _))
                if filler.rank() == 0 && own.dtype() == Some(filler.dtype()) =>
            {
                own.map_values(|values| values.filled(filler))
            }
            (Column::Stacked(own), Column::Stacked(filler)) if own.spec() == filler.spec() => {
                Column::Stacked(own.filled(filler))
            }
            _ => return row_by_row(self, inputs, rows),
        };
        Ok([filled].into())
    }

    fn treatment(&self) -> Handling {
        Handling::OWN
    }
}

/// The same floats, with each NaN missing.
pub struct NanAsMissing;

impl Op for NanAsMissing {
    fn spec(&self, inputs: &[Operand]) -> Result<TensorSpec> {
        Ok(inputs[0].spec.clone())
    }

    fn run(&self, job: &Job) -> Result<Tensor> {
        Ok(job.dense(0).nan_as_missing().into())
    }

    fn batching(&self, _: &[bool]) -> Batching {
        Batching::EachValue
    }

    fn handling(&self) -> Handling {
        Handling::OWN
    }
}
