//! What a run must know of fitted values, so that it goes alike whether it computes one or finds it in its file.

use std::sync::Arc;
use std::sync::atomic::Ordering;

use super::machine::Place;
use super::{Machine, Value};
use crate::error::Result;
use crate::plan::Scope;
use crate::tensor::{DType, mix};

impl Machine {
    /// Calls `function` without a trace on what follows. Gives the seed too, if it was drawn on.
    pub fn fit(&mut self, function: &Value, dataset: Value) -> Result<(Value, Option<u64>)> {
        let seed = self.place.scope.seed;
        let own = Place { scope: Scope { seed, stage: mix(0, 1), ..Scope::default() }, ..Place::default() };
        let (outer, had_drawn) =
            (std::mem::replace(&mut self.place, own), self.session.has_drawn.swap(false, Ordering::Relaxed));
        let value = self.naming_no_files(|machine| machine.call(function, [dataset]));
        self.place = outer;
        let has_drawn = self.session.has_drawn.fetch_or(had_drawn, Ordering::Relaxed);
        Ok((value?, has_drawn.then_some(seed)))
    }

    /// A state is valid only for the same fitted values.
    pub fn note_fitted(&self, file: String, digest: u64, is_random: bool) {
        self.session.has_drawn.fetch_or(is_random, Ordering::Relaxed);
        self.session.inputs().fitted.insert(file, digest);
    }

    pub fn note_field_dtypes(&self, fields: &[(Arc<str>, DType)]) {
        self.session.inputs().field_dtypes.extend(fields.iter().cloned());
    }

    /// A host's request, with its fields as they were in the data that values were fitted on: so 0.1 is rounded as it
    /// was there, and `none` is a gap.
    pub fn like_fitted_data(&mut self, request: &Value) -> Result<Value> {
        let Value::Record(record) = request else { return Ok(request.clone()) };
        let conform = |(name, field): (&Arc<str>, &Value)| {
            let known = self.session.inputs().field_dtypes.get(name).copied();
            let Some(dtype) = known.filter(|&dtype| dtype.is_float() || dtype == DType::String) else {
                return Ok(field.clone());
            };
            let term = self.untyped_term(&with_gaps_filled(field, dtype)?)?;
            let converts = dtype.is_float() && term.dtype().is_number() || term.is_blank();
            if converts { self.builtin("cast", [term.into(), Value::DType(dtype)]) } else { Ok(term.into()) }
        };
        request.with_items(record.iter().map(conform).collect::<Result<_>>()?)
    }
}

fn with_gaps_filled(value: &Value, dtype: DType) -> Result<Value> {
    match value {
        Value::None if dtype.is_float() => Ok(Value::Float(f64::NAN)),
        Value::None => Ok(Value::string("")),
        Value::List(items) => {
            value.with_items(items.iter().map(|item| with_gaps_filled(item, dtype)).collect::<Result<_>>()?)
        }
        _ => Ok(value.clone()),
    }
}
