//! Keeps a function that runs an element at a time in the dtypes of its trace. Only one side of an `if` runs then,
//! so what the two sides promote to has to be remembered.

use rustc_hash::FxHashMap;

use super::{Machine, Term, Value};
use crate::error::{Result, Site};
use crate::syntax::ast::Slot;

/// The symbolic values that an `if` gave: its own, and those of the variables that it assigns.
pub(super) struct Merged {
    pub value: Value,
    pub variables: Vec<(Slot, Value)>,
}

/// By the site of its first condition. None for an `if` that doesn't always merge to the same dtypes.
pub(super) type Promotions = FxHashMap<Site, Option<Merged>>;

fn same_dtypes(a: &Value, b: &Value) -> bool {
    match (a, b, a.items(), b.items()) {
        (Value::Tensor(a), Value::Tensor(b), ..) => (a.dtype(), a.is_untyped()) == (b.dtype(), b.is_untyped()),
        (.., Some(a), Some(b)) => a.len() == b.len() && a.iter().zip(b.iter()).all(|(a, b)| same_dtypes(a, b)),
        _ => std::mem::discriminant(a) == std::mem::discriminant(b),
    }
}

fn has_no_traits(value: &Value) -> bool {
    !matches!(value, Value::Tensor(term) if !term.traits().is_empty())
}

impl Merged {
    fn is_like(&self, other: &Merged) -> bool {
        let alike =
            |((slot, a), (other_slot, b)): (&(Slot, Value), &(Slot, Value))| slot == other_slot && same_dtypes(a, b);
        same_dtypes(&self.value, &other.value)
            && self.variables.len() == other.variables.len()
            && self.variables.iter().zip(&other.variables).all(alike)
    }
}

impl Machine {
    /// While tracing: notes how the `if` at `site` came out; none if its condition was known.
    pub(super) fn remember(&mut self, site: Site, merged: Option<Merged>) {
        let Some(trace) = &mut self.trace else { return };
        match trace.promotions.get_mut(&site) {
            Some(known) => _ = known.take_if(|known| merged.as_ref().is_none_or(|merged| !known.is_like(merged))),
            None => _ = trace.promotions.insert(site, merged),
        }
    }

    /// Gives what the `if` at `site` gave, and its variables, the dtypes that they had in the trace.
    pub(super) fn promote_as_traced(&mut self, site: Site, value: Value) -> Result<Value> {
        let promotions = self.promotions.clone();
        let Some(Some(merged)) = promotions.as_ref().and_then(|promotions| promotions.get(&site)) else {
            return Ok(value);
        };
        for (slot, model) in &merged.variables {
            let promoted = self.promoted(&self.frame.slots[*slot].clone(), model)?;
            self.assign(*slot, promoted);
        }
        self.promoted(&value, &merged.value)
    }

    /// `value` in the dtypes of `model`, wherever its own promote to those.
    pub(super) fn promoted(&mut self, value: &Value, model: &Value) -> Result<Value> {
        let (items, models): (_, Vec<&Value>) = match (value, model) {
            (Value::Tensor(term), Value::Tensor(traced)) if same_dtypes(value, model) => {
                return Ok(term.clone().joined_with(traced.traits()).into());
            }
            (Value::None, Value::Tensor(model)) if model.traits().is_optional() || model.traits().optional_lists => {
                return Ok(Term::from(model.settled_spec().none()?).joined_with(model.traits()).into());
            }
            (Value::Tuple(items), Value::Tuple(models))
                if items.iter().all(|item| item.items().is_none())
                    && models.iter().all(has_no_traits)
                    && same_dtypes(value, model) =>
            {
                return Ok(value.clone());
            }
            (_, Value::Tensor(model)) => {
                let Ok(term) = self.untyped_term(value) else { return Ok(value.clone()) };
                let terms = [term, model.clone()];
                if Term::common_dtype(&terms).ok() != Some((model.dtype(), model.is_untyped())) {
                    return Ok(value.clone());
                }
                let promoted = self.promote(&terms[0], model.dtype())?.joined_with(model.traits());
                return Ok(promoted.with_untyped(model.is_untyped()).into());
            }
            (Value::Record(record), Value::Record(model)) => {
                (&record.values, record.names.iter().map(|name| model.get(name).unwrap_or(&Value::None)).collect())
            }
            (Value::Tuple(items) | Value::List(items), Value::Tuple(models) | Value::List(models))
                if items.len() == models.len() =>
            {
                (items, models.iter().collect())
            }
            _ => return Ok(value.clone()),
        };
        value.with_items(
            items.iter().zip(models).map(|(item, model)| self.promoted(item, model)).collect::<Result<_>>()?,
        )
    }
}
