//! The field names of a record, and what the record stands for in a file.

use std::ops::Deref;
use std::sync::Arc;

/// A list of objects is held as one record whose fields all have a first axis, and a map as the record `{key, value}`.
/// This says that it was one, so that it can be written as one.
///
/// `item_rank` is the rank that the record's first leaf has within one item. The axes before those are the lists. So a
/// batch of such records, or a slice of one, needs no other form.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Form {
    #[default]
    Object,
    List {
        item_rank: usize,
    },
    Map {
        item_rank: usize,
    },
}

impl Form {
    /// How many lists are around the objects of a record whose first leaf has `rank` axes left.
    pub fn lists(self, rank: usize) -> usize {
        match self {
            Form::Object => 0,
            Form::List { item_rank } | Form::Map { item_rank } => rank.saturating_sub(item_rank),
        }
    }
}

/// In their written order.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Names {
    names: Arc<[Arc<str>]>,
    pub form: Form,
}

impl Names {
    pub fn with_form(self, form: Form) -> Names {
        Names { form, ..self }
    }

    /// Whether both have the same names in the same order, whatever their forms.
    pub fn are_those_of(&self, other: &Names) -> bool {
        Arc::ptr_eq(&self.names, &other.names) || self.names == other.names
    }
}

impl Deref for Names {
    type Target = [Arc<str>];

    fn deref(&self) -> &[Arc<str>] {
        &self.names
    }
}

impl From<Vec<Arc<str>>> for Names {
    fn from(names: Vec<Arc<str>>) -> Names {
        Names { names: names.into(), form: Form::Object }
    }
}

impl From<&[Arc<str>]> for Names {
    fn from(names: &[Arc<str>]) -> Names {
        names.to_vec().into()
    }
}

impl FromIterator<Arc<str>> for Names {
    fn from_iter<I: IntoIterator<Item = Arc<str>>>(names: I) -> Names {
        Vec::from_iter(names).into()
    }
}
