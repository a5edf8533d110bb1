//! The call that made a dataset. Its digest covers every argument, so none can be forgotten in a cache's key.

use std::sync::{Arc, OnceLock};

use super::digest::Digest;
use super::{Machine, Value};
use crate::error::{Result, Site};
use crate::limits::with_stack;
use crate::plan::{Dataset, Stage};

/// A call of a builtin or of a generator.
pub struct MadeBy {
    /// The function, and which of the datasets that it gave this is.
    pub maker: [Value; 2],
    pub arguments: Vec<(&'static str, Value)>,
    /// The trace of the stage function that made it, if one did.
    pub trace: Option<u64>,
    /// How many random stages had been made, which decides the draws of this one.
    random_stages: u64,
    digest: OnceLock<Result<u64>>,
}

impl MadeBy {
    /// None for a part of another stage, and for a window.
    pub fn of(dataset: &Dataset) -> Option<&MadeBy> {
        dataset.call.as_deref()?.downcast_ref()
    }

    /// All that went into it.
    pub fn values(&self) -> impl Iterator<Item = &Value> {
        self.maker.iter().chain(self.arguments.iter().map(|(_, value)| value))
    }

    /// A digest of all but its values.
    pub(super) fn start_of_digest(&self, is_random: bool) -> Digest {
        Digest(if is_random { self.random_stages } else { 0 })
    }

    /// Equal for datasets that are made alike.
    pub(super) fn digest(&self, is_random: bool) -> Result<u64> {
        let compute = || {
            let mut digest = self.start_of_digest(is_random);
            with_stack(|| self.values().try_for_each(|value| digest.value(value)))?;
            Ok(digest.0)
        };
        self.digest.get_or_init(compute).clone()
    }
}

impl Machine {
    /// The dataset that ends in `stage`, with its call. A check notes it for the lints.
    pub(super) fn made(
        &self,
        stage: Stage,
        site: Site,
        maker: [Value; 2],
        arguments: Vec<(&'static str, Value)>,
    ) -> Dataset {
        let call = MadeBy {
            maker,
            arguments,
            trace: self.trace.as_ref().map(|trace| trace.id),
            random_stages: self.place.random_stages,
            digest: OnceLock::new(),
        };
        let dataset = Dataset::new(Some(site), Stage { call: Some(Arc::new(call)), ..stage });
        self.note(|findings| findings.stages.push(dataset.clone()));
        dataset
    }
}
