//! What a run must know of fitted values, so that it goes alike whether it computes one or finds it in its file.

use std::sync::atomic::Ordering;

use super::machine::Place;
use super::{FieldTypes, Machine, Value};
use crate::error::Result;
use crate::plan::Scope;
use crate::tensor::mix;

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

    pub fn note_field_types(&self, fields: &FieldTypes) {
        self.session.inputs().field_types.merge(fields);
    }
}
