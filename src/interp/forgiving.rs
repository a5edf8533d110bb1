//! `or_none`: operations that give a missing value where the data would make them fail.

use super::{Machine, Value};
use crate::error::Result;
use crate::tensor::lift::row_by_row;
use crate::tensor::{Column, Handling, MultiOp, OnMissing, Operand, Outputs, Tensor, TensorSpec};

impl Machine {
    /// Calls `function` with every operation in it [`Forgiving`].
    pub fn call_forgivingly(&mut self, function: &Value, argument: Value) -> Result<Value> {
        let outer = std::mem::replace(&mut self.forgives, true);
        let result = self.call_on_element(function, argument);
        self.forgives = outer;
        result
    }
}

/// It forgives just the errors that `ignore_errors` would drop.
pub(super) struct Forgiving(pub Box<dyn MultiOp>);

impl Forgiving {
    /// The specs of the results for any values like these.
    fn specs_like(&self, inputs: &[Tensor]) -> Result<Outputs<TensorSpec>> {
        let operands = inputs.iter().map(|input| {
            let spec = input.spec();
            Operand { spec: spec.with_shape(spec.shape.without_sizes()), value: None, items: None }
        });
        self.0.result_specs(&operands.collect::<Vec<_>>())
    }

    fn is_per_value(&self) -> bool {
        self.0.treatment().on_missing == OnMissing::Pass
    }

    /// The result of an elementwise operation on one tensor and some scalars, with only the bad values missing.
    fn value_by_value(&self, inputs: &[Tensor]) -> Option<Result<Tensor>> {
        let varying = inputs.iter().position(|input| input.rank() > 0).filter(|_| self.is_per_value())?;
        let values = inputs[varying].flat_values();
        let column = |(position, input): (usize, &Tensor)| match position == varying {
            true => Some(Column::Stacked(values.clone().reshaped(&[values.size()]))),
            false => (input.rank() == 0).then(|| Column::Constant(input.clone(), values.size())),
        };
        let columns: Vec<_> = inputs.iter().enumerate().map(column).collect::<Option<_>>()?;
        let results = match row_by_row(self, &columns, values.size()) {
            Ok(results) => results[0].stacked().filter(|results| results.rank() == 1)?,
            Err(error) => return Some(Err(error)),
        };
        Some(Ok(inputs[varying].with_flat_values(results.reshaped(values.shape()))))
    }
}

impl MultiOp for Forgiving {
    fn specs(&self, inputs: &[Operand]) -> Result<Outputs<TensorSpec>> {
        let unseen: Vec<_> =
            inputs.iter().map(|input| Operand { spec: input.spec.clone(), value: None, items: None }).collect();
        let optional = |spec: TensorSpec| match spec.shape.rank() {
            Some(1..) if !self.is_per_value() => spec.row().batched(None).optional_if(false, true),
            _ => spec.optional_if(true, false),
        };
        Ok(self.0.result_specs(inputs).or_else(|_| self.0.result_specs(&unseen))?.into_iter().map(optional).collect())
    }

    fn apply(&self, inputs: &[Tensor]) -> Result<Outputs<Tensor>> {
        let error = match self.0.run(inputs) {
            Err(error) if error.is_bad_element() => error,
            outcome => return outcome,
        };
        // What fails for any values is the script's mistake.
        let Ok(specs) = self.specs_like(inputs) else { return Err(error) };
        if let (1, Some(result)) = (specs.len(), self.value_by_value(inputs)) {
            return Ok([result?].into());
        }
        specs.iter().map(|spec| spec.none().map_err(|_| error.clone())).collect()
    }

    fn treatment(&self) -> Handling {
        Handling::OWN
    }

    fn apply_columns(&self, inputs: &[Column], rows: usize) -> Result<Outputs<Column>> {
        self.0.run_on_columns(inputs, rows).or_else(|_| row_by_row(self, inputs, rows))
    }
}
