//! A record whose fields all have a first axis is also a list of rows, as a list of JSON objects is.

use super::{Keys, Machine, Term, Value};
use crate::error::{Result, ensure};
use crate::tensor::{Batching, DType, Dense, Form, Job, Op, Operand, Tensor, TensorSpec, key};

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
        if record.keys() == Keys::Integers {
            return Ok(false);
        }
        record.values.iter().try_fold(!record.values.is_empty(), |all, field| Ok(all && is_column(field)?))
    }

    /// Like [`Self::has_rows`], for `len` and `for`. It refuses a record that reads as a Python dict of lists, where
    /// those would go by its keys.
    pub fn goes_by_rows(&self) -> Result<bool> {
        let (Value::Record(record), true) = (self, self.has_rows()?) else { return Ok(false) };
        let is_dict =
            record.keys() == Keys::Written || record.values.iter().any(|field| matches!(field, Value::List(_)));
        let first = key(&record.names[0]);
        ensure!(
            !is_dict || record.names.form != Form::Object,
            "it is unclear whether this record's fields or its rows are meant";
            "for the fields write `keys(r)` or `values(r)`; for the rows, `len(r.{first})` or a `zip` of fields"
        );
        Ok(true)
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
        let is_first =
            |count: &Term| count.is(&counts[0]) || count.known().is_some() && count.known() == counts[0].known();
        match counts.iter().all(is_first) {
            true => {}
            false if self.is_compiling() => self.decline_unless_equal(&counts)?,
            false => self.guard(EqualCounts, &counts)?,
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
