//! Which dataset a tensor's rows were read from. A check follows that, so the lints can see through `from_slices`.

use super::{Term, Value};
use crate::error::Result;
use crate::plan::{Dataset, ElementSpec};
use crate::tensor::{MultiOp, Picks};

#[derive(Clone)]
pub struct ReadFrom {
    pub dataset: Dataset,
    pub rows: Rows,
}

/// Which of the dataset's elements a tensor holds.
#[derive(Clone, Copy, PartialEq)]
pub enum Rows {
    All,
    First,
    /// Some that were chosen by position.
    Chosen,
}

impl ReadFrom {
    /// What a check gives for these rows, which have `spec`.
    pub fn value(self, spec: &ElementSpec) -> Result<Value> {
        Value::symbolic(spec, &mut |spec| Term::opaque(spec).with_read_from(Some(self.clone())))
    }

    /// That of the first tensor in `value` that has one.
    pub fn within(value: &Value) -> Option<&ReadFrom> {
        match value {
            Value::Tensor(term) => term.read_from(),
            _ => value.items()?.iter().find_map(ReadFrom::within),
        }
    }

    /// That of the results of `op`. None after a mask, which chooses by content.
    pub(super) fn after(op: &dyn MultiOp, inputs: &[Term]) -> Option<ReadFrom> {
        let own = inputs.first()?.read_from()?.clone();
        match op.picks() {
            None => Some(own),
            Some(Picks::ByPosition) => Some(ReadFrom { rows: Rows::Chosen, ..own }),
            Some(Picks::ByMask) => None,
        }
    }
}
