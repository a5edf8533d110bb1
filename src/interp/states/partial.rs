//! A digest of a pipeline that leaves out some arguments of its stages.

use rustc_hash::{FxHashMap, FxHashSet};

use crate::error::Result;
use crate::interp::digest::Digest;
use crate::interp::{MadeBy, Session, Value};
use crate::limits::with_stack;
use crate::plan::Dataset;

/// The names of the arguments to leave out, by the id of their stage.
pub type LeftOut = FxHashMap<usize, &'static [&'static str]>;

impl Session {
    /// Only where a stage is read as a part of the pipeline are its arguments left out, and not where a function or a
    /// table holds it. None if the pipeline has no digest, or one that would take too long.
    pub fn digest_without(&self, dataset: &Dataset, left_out: &LeftOut) -> Option<u64> {
        /// The digest reads every tensor that the pipeline holds.
        const MOST_MAPPED_BYTES: u64 = 1 << 30;
        let whole = Value::from(dataset.clone());
        if self.mapped.bytes() > MOST_MAPPED_BYTES && bytes_in(&whole, &mut FxHashSet::default()) > MOST_MAPPED_BYTES {
            return None;
        }
        let mut digest = Digest::default();
        Partial { left_out, known: FxHashMap::default() }.add(&mut digest, &whole, &[dataset]).ok()?;
        Some(digest.0)
    }
}

/// Those of the tensors in `value`, but for the datasets that have been `seen`.
fn bytes_in(value: &Value, seen: &mut FxHashSet<usize>) -> u64 {
    let inner: Vec<&Value> = match value {
        Value::Tensor(term) => return term.known().map_or(0, |tensor| tensor.byte_size() as u64),
        Value::Dataset(dataset) if seen.insert(dataset.id()) => {
            MadeBy::of(dataset).into_iter().flat_map(MadeBy::values).collect()
        }
        Value::Closure(closure) => closure.captures.iter().collect(),
        _ => value.items().into_iter().flat_map(|items| items.iter()).collect(),
    };
    inner.into_iter().map(|value| with_stack(|| bytes_in(value, seen))).sum()
}

/// The datasets that `stage` reads, as the script knows them.
fn written_inputs(stage: &Dataset) -> Vec<&Dataset> {
    stage
        .inputs
        .iter()
        .flat_map(|input| if input.call.is_some() { vec![input] } else { written_inputs(input) })
        .collect()
}

struct Partial<'a> {
    left_out: &'a LeftOut,
    known: FxHashMap<usize, Option<u64>>,
}

impl Partial<'_> {
    /// None if nothing is left out of it, so that its usual digest serves, which is only taken once.
    fn of_stage(&mut self, stage: &Dataset) -> Result<Option<u64>> {
        if let Some(&known) = self.known.get(&stage.id()) {
            return Ok(known);
        }
        let left_out = self.left_out.get(&stage.id()).copied().unwrap_or_default();
        let inputs = written_inputs(stage);
        let mut is_partial = !left_out.is_empty();
        for input in &inputs {
            is_partial |= with_stack(|| self.of_stage(input))?.is_some();
        }
        let mut found = None;
        if let Some(call) = MadeBy::of(stage).filter(|_| is_partial) {
            let mut digest = call.start_of_digest(stage.is_random);
            let kept = call.arguments.iter().filter(|(name, _)| !left_out.contains(name)).map(|(_, value)| value);
            call.maker.iter().chain(kept).try_for_each(|value| self.add(&mut digest, value, &inputs))?;
            found = Some(digest.0);
        }
        self.known.insert(stage.id(), found);
        Ok(found)
    }

    /// Adds an argument of a stage that reads these `inputs`.
    fn add(&mut self, digest: &mut Digest, value: &Value, inputs: &[&Dataset]) -> Result<()> {
        if let Value::Dataset(dataset) = value
            && inputs.iter().any(|input| input.is(dataset))
            && let Some(partial) = self.of_stage(dataset)?
        {
            digest.number(partial);
            return Ok(());
        }
        let holds_datasets = |items: &&_| <[Value]>::iter(items).any(|item| matches!(item, Value::Dataset(_)));
        let Some(items) = value.items().map(|items| &items[..]).filter(holds_datasets) else {
            return digest.value(value);
        };
        digest.value(&value.with_items(vec![Value::None; items.len()])?)?;
        items.iter().try_for_each(|item| self.add(digest, item, inputs))
    }
}
