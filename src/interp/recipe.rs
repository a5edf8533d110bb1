//! How a dataset was made: what lints read, and what tells a file cache that its pipeline has changed.

use std::sync::OnceLock;

use super::digest::Digest;
use super::{Machine, Value};
use crate::engine::{Dataset, Stage};
use crate::error::{Result, Site};
use crate::limits::with_stack;

/// A call of a builtin or of a generator.
pub struct Recipe {
    /// The function, and which of the datasets that it gave this is.
    pub maker: [Value; 2],
    pub arguments: Vec<(&'static str, Value)>,
    /// The trace of the stage function that made it, if one did.
    pub trace: Option<u64>,
    /// How many random stages had been made, which decides the draws of this one.
    random_stages: u64,
    digest: OnceLock<Result<u64>>,
}

impl Recipe {
    /// None for a part of another stage, and for a window.
    pub fn of(dataset: &Dataset) -> Option<&Recipe> {
        dataset.recipe.as_deref()?.downcast_ref()
    }

    /// `none` if there is no such parameter.
    pub fn argument(&self, name: &str) -> &Value {
        self.arguments.iter().find(|(own, _)| *own == name).map_or(&Value::None, |(_, value)| value)
    }

    pub fn is(&self, name: &str, flag: bool) -> bool {
        self.argument(name).is(&Value::Bool(flag))
    }

    /// An integer argument, if it is known.
    pub fn count(&self, name: &str) -> Option<u64> {
        match self.argument(name) {
            Value::Int(count) => (*count).try_into().ok(),
            Value::Tensor(term) => term.operand().int(name).ok()??.try_into().ok(),
            _ => None,
        }
    }

    /// All that went into it.
    pub fn values(&self) -> impl Iterator<Item = &Value> {
        self.maker.iter().chain(self.arguments.iter().map(|(_, value)| value))
    }

    /// Equal for datasets that are made alike.
    pub(super) fn digest(&self, is_random: bool) -> Result<u64> {
        let compute = || {
            let mut digest = Digest(if is_random { self.random_stages } else { 0 });
            with_stack(|| self.values().try_for_each(|value| digest.value(value)))?;
            Ok(digest.0)
        };
        self.digest.get_or_init(compute).clone()
    }
}

impl Machine {
    /// The dataset that ends in `stage`, with its recipe. A check notes it for the lints.
    pub(super) fn made(
        &self,
        stage: Stage,
        site: Site,
        maker: [Value; 2],
        arguments: Vec<(&'static str, Value)>,
    ) -> Dataset {
        let recipe = Recipe {
            maker,
            arguments,
            trace: self.trace.as_ref().map(|trace| trace.id),
            random_stages: self.place.random_stages,
            digest: OnceLock::new(),
        };
        let dataset = Dataset::new(Some(site), Stage { recipe: Some(Box::new(recipe)), ..stage });
        self.note(|findings| findings.stages.push(dataset.clone()));
        dataset
    }
}
