//! Digests of the script, the parameters, the fitted values and the seed.

use std::collections::BTreeSet;
use std::sync::Arc;

use crate::engine::Facts;
use crate::error::Result;
use crate::interp::diagnostic::Source;
use crate::interp::digest::Digest;
use crate::interp::{Session, Value};
use crate::syntax::outline::{Event, Outline};

/// How the name of a fitted value's fact begins.
pub(super) const FITTED: &str = "the value fitted in ";

pub(super) fn data_fact(shown: &str) -> String {
    format!("the data in {shown}")
}

/// A parameter as checkpoints digest it, with what `replace` gives in place of each string.
fn digestible(value: &Value, replace: &mut dyn FnMut(&[u8]) -> Option<Vec<u8>>) -> Result<Value> {
    match (value, value.items()) {
        (Value::Str(text), _) => Ok(replace(text).map_or_else(|| value.clone(), Value::string)),
        (Value::Tensor(term), _) if let Some(tensor) = term.known().filter(|tensor| !tensor.is_plain()) => {
            Ok(tensor.without_missing_lists().with_flat_values(tensor.flat_values().in_plain_dtypes()).into())
        }
        (_, Some(items)) => {
            value.with_items(items.iter().map(|item| digestible(item, replace)).collect::<Result<_>>()?)
        }
        _ => Ok(value.clone()),
    }
}

impl Session {
    /// What a pass over the script's result with `seed` depends on, apart from its data.
    pub fn facts(&self, seed: u64) -> Result<Facts> {
        let mut facts = self.written_facts(|_, _, _| None)?;
        facts.extend(self.fitted_facts());
        facts.push(("the seed".into(), seed));
        Ok(facts)
    }

    pub(super) fn fitted_facts(&self) -> Facts {
        self.inputs().fitted.iter().map(|(file, digest)| (format!("{FITTED}{file}"), *digest)).collect()
    }

    /// The facts of the script and of each parameter. `replace` is given each string in them, after its fact's name and
    /// its number in that fact, and may give another to digest in its place.
    pub(super) fn written_facts(&self, mut replace: impl FnMut(&str, u64, &[u8]) -> Option<Vec<u8>>) -> Result<Facts> {
        const SCRIPT: &str = "the script";
        let mut script = Digest::default();
        let mut strings = 0;
        for source in self.scripts() {
            let parsed = crate::syntax::parse(&source.text, 0).map_err(|mut errors| errors.swap_remove(0))?;
            let mut outline = Outline(|event: Event| match event {
                Event::Text(text) => {
                    script.bytes(replace(SCRIPT, strings, text).as_deref().unwrap_or(text));
                    strings += 1;
                }
                event => script.event(event),
            });
            outline.block(&parsed);
        }
        let mut facts = vec![(SCRIPT.into(), script.0)];
        let params = self.inputs().params.clone();
        for (name, value) in &params {
            let fact = format!("the parameter `{name}`");
            let mut numbers = 0..;
            let mut digest = Digest::default();
            digest.value(&digestible(value, &mut |text| replace(&fact, numbers.next()?, text))?)?;
            facts.push((fact, digest.0));
        }
        Ok(facts)
    }

    /// Each script once, though a check and a run each add those that they import.
    pub(super) fn scripts(&self) -> Vec<Arc<Source>> {
        let mut seen = BTreeSet::new();
        self.sources().into_iter().filter(|source| seen.insert(source.name.clone())).collect()
    }
}
