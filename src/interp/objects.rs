//! Lists of objects, which are held as records whose fields have a row for each object.

use super::{Items, Machine, Record, Value};
use crate::tensor::Form;

impl Value {
    /// The rank of each tensor in it, where that is known.
    fn ranks(&self) -> Vec<Option<usize>> {
        match self {
            Value::Tensor(term) => vec![term.spec().shape.rank()],
            Value::Record(record) => record.values.iter().flat_map(Value::ranks).collect(),
            Value::List(items) => vec![items.first().map_or(Some(0), Value::first_rank).map(|rank| rank + 1)],
            _ => vec![Some(0)],
        }
    }

    fn first_rank(&self) -> Option<usize> {
        match self {
            Value::Record(record) => record.values.iter().find_map(Value::first_rank),
            _ => self.ranks()[0],
        }
    }

    fn with_form(self, form: Form) -> Value {
        let Value::Record(record) = self else { return self };
        Value::Record(Record { names: record.names.with_form(form), ..record })
    }

    /// A record as objects inside so many `lists`, if each of its fields has the axes for those.
    pub(super) fn in_lists(self, lists: usize) -> Value {
        if lists == 0 || self.ranks().iter().any(|rank| rank.is_none_or(|rank| rank < lists)) {
            return self;
        }
        let item_rank = self.first_rank().map_or(0, |rank| rank - lists);
        self.with_form(Form::List { item_rank })
    }

    /// A record that indexing has left with no list around it is one object again, also in a later batch.
    pub(super) fn after_indexing(self) -> Value {
        let is_single =
            matches!(&self, Value::Record(record) if record.names.form != Form::Object && record.lists() == 0);
        if is_single && self.first_rank().is_some() { self.with_form(Form::Object) } else { self }
    }
}

impl Record {
    /// How many lists are around the objects that it stands for.
    pub fn lists(&self) -> usize {
        match self.names.form {
            Form::Object => 0,
            form => self.values.iter().find_map(Value::first_rank).map_or(0, |rank| form.lists(rank)),
        }
    }
}

impl Machine {
    /// A list of records with the same fields, each a tensor, as one record of tensors. None for any other list.
    pub fn stacked_objects(&mut self, items: &Items) -> Option<Value> {
        let Some(Value::Record(first)) =
            items.first().filter(|first| first.items().is_some_and(|fields| !fields.is_empty()))
        else {
            return None;
        };
        let field_of = |item: &Value, name: &str| match item {
            Value::Record(record) if record.names.len() == first.names.len() => record.get(name).cloned(),
            _ => None,
        };
        let mut column = |name: &str| {
            let list = Items::new(items.iter().map(|item| field_of(item, name)).collect::<Option<_>>()?).ok()?;
            let term = self.term(&Value::List(if items.is_from_host() { list.of_host() } else { list })).ok()?;
            // Another element may have more objects.
            let traits = term.traits().with_inferred_axes(term.traits().inferred_axes | 1);
            Some(Value::from(term.with_traits(traits)))
        };
        let columns = first.names.iter().map(|name| column(name)).collect::<Option<_>>()?;
        Some(items[0].with_items(columns).ok()?.in_lists(1))
    }
}
