//! A record whose fields all have a first axis is also a list of rows, as a list of JSON objects is.

use super::{Machine, Term, Value};
use crate::error::{Result, ensure};
use crate::tensor::{Batching, DType, Dense, Job, Op, Operand, Tensor, TensorSpec};

impl Value {
    /// Whether it is such a record.
    pub fn has_rows(&self) -> Result<bool> {
        fn is_column(value: &Value) -> Result<bool> {
            Ok(match value {
                Value::Record(_) => value.has_rows()?,
                Value::Tensor(term) => !term.spec().shape.dims()?.is_empty(),
                Value::List(_) => true,
                Value::Unknown => return Err(value.mismatch("a tensor")),
                _ => false,
            })
        }
        let Value::Record(record) = self else { return Ok(false) };
        record.values.iter().try_fold(!record.values.is_empty(), |all, field| Ok(all && is_column(field)?))
    }
}

impl Machine {
    /// The number of rows of a record that has them. It fails if its fields differ in that.
    pub fn row_count(&mut self, table: &Value) -> Result<Term> {
        let mut counts = Vec::new();
        for field in table.items().into_iter().flat_map(|fields| fields.iter()) {
            counts.push(match field {
                Value::Record(_) => self.row_count(field)?,
                Value::List(items) => Dense::scalar(items.len() as i64).into(),
                _ => self.term(field).and_then(|term| self.measure(crate::tensor::ops::shape::Measure::Len, &term))?,
            });
        }
        if counts.len() > 1 {
            self.guard(EqualCounts, &counts)?;
        }
        Ok(counts.swap_remove(0))
    }
}

struct EqualCounts;

impl Op for EqualCounts {
    fn spec(&self, _: &[Operand]) -> Result<TensorSpec> {
        Ok(TensorSpec::scalar(DType::Int64))
    }

    fn run(&self, job: &Job) -> Result<Tensor> {
        for other in 1..job.inputs.len() {
            for (first, own) in job.dense(0).ints().iter().zip(&*job.dense(other).ints()) {
                ensure!(first == own, "this record has no rows, since its fields have the lengths {first} and {own}"; "name the field that you mean");
            }
        }
        Ok(job.inputs[0].clone())
    }

    fn batching(&self, _: &[bool]) -> Batching {
        Batching::Spread
    }
}
