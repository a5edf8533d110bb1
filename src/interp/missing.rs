//! `none` as a missing value: in lists and branches, beside `==`, and before `??`.

use super::invoke::Argument;
use super::{Machine, Term, Value};
use crate::error::Result;
use crate::tensor::missing::Level;
use crate::tensor::ops::missing::{FillMissing, IsWhollyMissing};
use crate::tensor::{DType, Dense, Dtypes, Form, Handling, Job, Op, Operand, Tensor, TensorSpec};

/// Gives its input. Like any operation that says nothing else, it refuses missing values and lists.
pub(super) struct Present;

impl Op for Present {
    fn spec(&self, inputs: &[Operand]) -> Result<TensorSpec> {
        Ok(inputs[0].spec.clone())
    }

    fn run(&self, job: &Job) -> Result<Tensor> {
        Ok(job.inputs[0].clone())
    }

    fn handling(&self) -> Handling {
        Handling::COMPUTES.taking(Dtypes::Own)
    }
}

impl Term {
    /// A missing scalar that fits any dtype.
    pub fn none() -> Term {
        Term::from(Dense::missing(DType::Float64, &[])).with_untyped(true)
    }
}

/// The first tensor in a record, and the level at which it is missing if the record is.
fn witness(value: &Value) -> Option<(&Term, Level)> {
    match value {
        Value::Tensor(term) => Some((term, 1)),
        Value::Record(record) => {
            let (term, level) = record.values.iter().find_map(witness)?;
            Some((term, if record.names.form == Form::Object { level.saturating_add(1) } else { 1 }))
        }
        _ => None,
    }
}

impl Machine {
    /// Like [`Self::untyped_term`], where `none` may stand for a missing value.
    pub fn term_or_none(&mut self, value: &Value) -> Result<Term> {
        if let Value::None = value { Ok(Term::none()) } else { self.untyped_term(value) }
    }

    /// Whether a value is missing as a whole: `none`, or a scalar, a list or an object that its file didn't have.
    pub fn is_wholly_missing(&mut self, value: &Value) -> Result<Value> {
        match witness(value) {
            Some((term, level)) => Ok(self.apply(IsWhollyMissing(level), std::slice::from_ref(term))?.into()),
            None if matches!(value, Value::Unknown) => Err(value.mismatch("a value")),
            None => Ok(Value::Bool(matches!(value, Value::None))),
        }
    }

    /// `left ?? right`.
    pub(super) fn fill(&mut self, left: &Argument, right: &Argument) -> Result<Value> {
        match (&left.value, &right.value) {
            (Value::None, filler) => Ok(filler.clone()),
            (own, Value::None) => Ok(own.clone()),
            (Value::Record(record), filler) => {
                let Value::Record(fillers) = filler else {
                    let help = "give a record of the fields to fill, as in `r ?? {age: 0}`";
                    return Err(filler.mismatch("a record").with_help(help).at(right.site));
                };
                fillers.names.iter().try_for_each(|name| record.field(name).map(drop))?;
                let filled = record.iter().map(|(name, own)| match fillers.get(name) {
                    Some(filler) => {
                        self.fill(&Argument::new(own.clone(), left.site), &Argument::new(filler.clone(), right.site))
                    }
                    None => Ok(own.clone()),
                });
                left.value.with_items(filled.collect::<Result<_>>()?)
            }
            (own @ (Value::Tensor(_) | Value::List(_) | Value::Unknown), filler) => {
                let mut terms =
                    [self.untyped_term(own)?, self.untyped_term(filler).map_err(|error| error.at(right.site))?];
                self.unify_untyped(&mut terms)?;
                Ok(self.apply_multi(FillMissing, &terms)?.swap_remove(0).with_untyped(terms[0].is_untyped()).into())
            }
            (own, _) => Ok(own.clone()),
        }
    }
}
