//! What a variable holds where paths meet. Its model is a value with an opaque tensor wherever the paths differ, and
//! each of those gets a slot that every path moves its own tensor into.

use std::sync::Arc;

use crate::error::{Error, Result};
use crate::interp::missing::Present;
use crate::interp::term::StandsFor;
use crate::interp::{Machine, Term, Value};
use crate::plan::graph::{Input, Slot};
use crate::tensor::Kind;

fn is_open(term: &Term) -> bool {
    term.known().is_none() && term.node().is_none()
}

impl Value {
    /// The same model, with what `fill` gives for each opaque tensor.
    pub(super) fn filled(&self, fill: &mut dyn FnMut(&Term) -> Result<Term>) -> Result<Value> {
        match (self, self.items()) {
            (Value::Tensor(model), _) if is_open(model) => Ok(fill(model)?.like(model).into()),
            (_, Some(items)) if !self.is_known() => {
                self.with_items(items.iter().map(|item| item.filled(fill)).collect::<Result<_>>()?)
            }
            _ => Ok(self.clone()),
        }
    }

    /// Whether some number in it has another dtype in `later`, or some `none` has become a tensor.
    pub(super) fn changes_dtype_in(&self, later: &Value) -> bool {
        match (self, later, self.items().zip(later.items())) {
            (Value::Tensor(own), Value::Tensor(later), _) => own.dtype() != later.dtype(),
            (Value::None, Value::Tensor(_), _) => true,
            (.., Some((own, later))) => own.iter().zip(later.iter()).any(|(own, later)| own.changes_dtype_in(later)),
            _ => false,
        }
    }
}

impl Machine {
    /// Declines where one of these is the walker's `none`, since a missing value would give something else.
    pub(in crate::interp) fn decline_none(&mut self, terms: &[Term]) -> Result<()> {
        if !self.is_compiling() {
            return Ok(());
        }
        let mut doubtful = terms.iter().filter(|term| term.stands_for() == StandsFor::TensorOrNone);
        doubtful.try_for_each(|term| self.record(Arc::new(Present), std::slice::from_ref(term)).map(drop))
    }

    /// A model that stands for any value with the dtypes and shapes of this one.
    pub(super) fn generalised(&mut self, value: &Value) -> Result<Value> {
        match value.items() {
            Some(items) => value.with_items(items.iter().map(|item| self.generalised(item)).collect::<Result<_>>()?),
            None if value.is_data() => {
                self.untyped_term(value).map(|term| Term::opaque(term.spec()).like(&term).into())
            }
            None => Ok(value.clone()),
        }
    }

    /// Models that stand for the `others` too.
    pub(super) fn widened(&mut self, models: &[Value], others: &[Value]) -> Vec<Value> {
        models.iter().zip(others).map(|(model, other)| self.widened_one(model, other)).collect()
    }

    fn widened_one(&mut self, model: &Value, other: &Value) -> Value {
        let is_missing = |value: &Value| matches!(value, Value::None);
        let both = match (model, other) {
            (Value::Unknown, _) | (_, Value::Unknown) => return Value::Unknown,
            (Value::Tuple(a), Value::Tuple(b)) | (Value::List(a), Value::List(b)) if a.len() == b.len() => {
                model.with_items(self.widened(a, b)).unwrap_or_default()
            }
            (Value::Record(a), Value::Record(b)) if a.names == b.names => {
                model.with_items(self.widened(&a.values, &b.values)).unwrap_or_default()
            }
            // A list that grows is held as a vector.
            _ if model.is_list() && other.is_list() => match self.either(model, other, true) {
                Value::Tensor(list) if holds_numbers(&list) => list.standing_for(StandsFor::List).into(),
                _ => Value::Unknown,
            },
            _ => {
                self.either(model, other, is_missing(model) || is_missing(other) || model.is_list() || other.is_list())
            }
        };
        let may_be_none = |value: &Value| {
            is_missing(value) || matches!(value, Value::Tensor(term) if term.stands_for() == StandsFor::TensorOrNone)
        };
        let both = match both {
            Value::Tensor(term) if may_be_none(model) || may_be_none(other) => {
                term.standing_for(StandsFor::TensorOrNone).into()
            }
            both => both,
        };
        if let Value::Unknown = both {
            let reason = match model.is_list() {
                true => "it grows a list of something other than numbers".into(),
                false => format!("a value is {} on one path and {} on another", model.describe(), other.describe()),
            };
            let site = self.site;
            self.recording().lost.get_or_insert(Error::not_known_yet(reason).at(site));
        }
        both
    }

    /// The values that the `models` stand for, and the slots that hold them.
    pub(super) fn parameters(&mut self, models: &[Value]) -> Result<(Vec<Value>, Vec<Slot>)> {
        let mut slots = Vec::new();
        let mut parameter = |model: &Term| {
            let (slot, term) = self.new_slot(model.spec());
            slots.push(slot);
            Ok(term)
        };
        let values = models.iter().map(|model| model.filled(&mut parameter)).collect::<Result<_>>()?;
        Ok((values, slots))
    }

    /// What goes into those slots, for `values` that the `models` stand for.
    pub(super) fn arguments_for(&mut self, values: &[Value], models: &[Value]) -> Result<Vec<Input>> {
        let mut terms = Vec::new();
        values.iter().zip(models).try_for_each(|(value, model)| self.open_parts(value, model, &mut terms))?;
        terms.iter().map(|term| self.program_input(term)).collect()
    }

    pub(super) fn program_input(&mut self, term: &Term) -> Result<Input> {
        self.graph_input(term).ok_or_else(|| Error::not_known_yet("a value isn't known while tracing"))
    }

    /// Adds the parts of `value` that are opaque in its `model`, in the dtypes that they have there.
    pub(super) fn open_parts(&mut self, value: &Value, model: &Value, terms: &mut Vec<Term>) -> Result<()> {
        match (value, model) {
            (Value::None, Value::Tensor(model)) if is_open(model) => terms.push(model.spec().none()?.into()),
            (_, Value::Tensor(model)) if is_open(model) => {
                let term = self.untyped_term(value)?;
                if term.dtype().is_integer() && model.dtype().is_float() && self.is_compiling() {
                    self.recording().promotes_integers = true;
                }
                terms.push(self.promote(&term, model.dtype())?);
            }
            (Value::Record(record), Value::Record(model)) => {
                model.iter().try_for_each(|(name, model)| self.open_parts(record.field(name)?, model, terms))?;
            }
            _ => {
                let pairs =
                    value.items().zip(model.items()).into_iter().flat_map(|(own, models)| own.iter().zip(&**models));
                pairs.into_iter().try_for_each(|(item, model)| self.open_parts(item, model, terms))?;
            }
        }
        Ok(())
    }
}

fn holds_numbers(list: &Term) -> bool {
    let spec = list.spec();
    spec.kind == Kind::Dense
        && spec.shape.rank() == Some(1)
        && spec.dtype.is_number_or_bool()
        && !spec.traits.is_optional()
}
