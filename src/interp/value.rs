//! The values that scripts handle. All are immutable, cheap to clone, and `Send + Sync`.

use std::ops::Deref;
use std::sync::Arc;

use super::term::StandsFor;
use super::{Author, Effects, Entry, Foreign, Term, Text};
use crate::error::{Error, Result, ensure, fault};
use crate::limits::MAX_DEPTH;
use crate::plan::{Dataset, ItemSpec};
use crate::syntax::ast;
use crate::tensor::{DType, Dense, Names, Tensor};
use crate::wording::{plural, suggest};

#[derive(Clone, Default)]
pub enum Value {
    #[default]
    None,
    Bool(bool),
    /// A number as written: it takes the dtype of the tensor that it meets.
    Int(i64),
    Float(f64),
    Str(Text),
    Tensor(Term),
    List(Items),
    Tuple(Items),
    Record(Record),
    Dataset(Dataset),
    Closure(Arc<Closure>),
    /// The builtins of one name: a dataset's form and a tensor's may share it.
    Builtin(&'static [Entry]),
    Foreign(Arc<dyn Foreign>),
    DType(DType),
    Spec(Arc<ItemSpec>),
    /// While checking or tracing: could be anything.
    Unknown,
}

/// Some values, with what would otherwise take a walk over them to learn.
#[derive(Clone)]
pub struct Items(Arc<Sequence>);

#[derive(Clone)]
struct Sequence {
    values: Vec<Value>,
    depth: usize,
    effects: Effects,
    /// Whether a host passed it, so that its lengths are the data's and not the script's.
    is_from_host: bool,
    keys: Keys,
}

/// What the names of a record are, as long as it is a script's value and no element.
#[derive(Clone, Copy, PartialEq)]
pub enum Keys {
    /// Those of fields in the data.
    Fields,
    /// Those that a script has written between braces.
    Written,
    /// The integer keys of a table.
    Integers,
    /// Positions in a tuple. The record is a list of tuples, with a field for each position.
    Positions,
}

#[derive(Clone)]
pub struct Record {
    pub names: Names,
    pub values: Items,
}

pub struct Closure {
    pub function: Arc<ast::Function>,
    pub captures: Items,
    pub effects: Effects,
}

impl Items {
    pub fn new(values: Vec<Value>) -> Result<Items> {
        let mut items = Items(Arc::new(Sequence {
            values: vec![],
            depth: 1,
            effects: Effects::NONE,
            is_from_host: false,
            keys: Keys::Fields,
        }));
        items.append(values)?;
        Ok(items)
    }

    pub fn of_host(mut self) -> Items {
        Arc::make_mut(&mut self.0).is_from_host = true;
        self
    }

    /// Copies the items only if they are shared. Refuses to nest too deep, so that any walk over a value may recurse.
    pub fn append(&mut self, values: Vec<Value>) -> Result<()> {
        let depth = 1 + values.iter().map(Value::depth).max().unwrap_or(0);
        ensure!(depth <= MAX_DEPTH, "values nest more than {MAX_DEPTH} deep"; "keep them in one flat list or tensor");
        let own = Arc::make_mut(&mut self.0);
        own.depth = own.depth.max(depth);
        own.effects = values.iter().map(Value::effects).fold(own.effects, Effects::union);
        if own.values.is_empty() {
            own.values = values
        } else {
            own.values.extend(values)
        }
        Ok(())
    }

    pub fn effects(&self) -> Effects {
        self.0.effects
    }

    pub fn is_from_host(&self) -> bool {
        self.0.is_from_host
    }
}

impl Deref for Items {
    type Target = [Value];

    fn deref(&self) -> &[Value] {
        &self.0.values
    }
}

impl Record {
    pub fn keys(&self) -> Keys {
        self.values.0.keys
    }

    pub fn get(&self, name: &str) -> Option<&Value> {
        self.names.iter().position(|own| **own == *name).map(|position| &self.values[position])
    }

    pub fn field(&self, name: &str) -> Result<&Value> {
        self.get(name).ok_or_else(|| {
            let help = suggest(name, "fields", self.names.iter().map(|name| &**name));
            fault!("the record has no field {}", crate::wording::names([name]); "{help}")
        })
    }

    pub fn iter(&self) -> impl Iterator<Item = (&Arc<str>, &Value)> {
        self.names.iter().zip(self.values.iter())
    }
}

impl Value {
    pub fn string(bytes: impl AsRef<[u8]>) -> Value {
        Value::Str(Text::new(bytes.as_ref().into(), Author::Unknown))
    }

    pub fn bytes(bytes: impl AsRef<[u8]>) -> Value {
        Value::Str(Text { bytes: bytes.as_ref().into(), author: Author::Unknown, dtype: DType::Bytes })
    }

    /// A count, as an int64 scalar.
    pub fn count(count: impl TryInto<i64>) -> Value {
        Dense::scalar(count.try_into().unwrap_or(i64::MAX)).into()
    }

    pub fn list(items: impl IntoIterator<Item = impl Into<Value>>) -> Result<Value> {
        Items::new(items.into_iter().map(Into::into).collect()).map(Value::List)
    }

    pub fn tuple(items: impl IntoIterator<Item = impl Into<Value>>) -> Result<Value> {
        Items::new(items.into_iter().map(Into::into).collect()).map(Value::Tuple)
    }

    /// The names must differ.
    pub fn record(fields: impl IntoIterator<Item = (impl Into<Arc<str>>, Value)>) -> Result<Value> {
        let (names, values): (Vec<_>, _) = fields.into_iter().map(|(name, value)| (name.into(), value)).unzip();
        Ok(Value::Record(Record { names: names.into(), values: Items::new(values)? }))
    }

    /// The items of a list or tuple, or the values of a record.
    pub fn items(&self) -> Option<&Items> {
        match self {
            Value::List(items) | Value::Tuple(items) | Value::Record(Record { values: items, .. }) => Some(items),
            _ => None,
        }
    }

    /// A list, tuple or record like this one, with other items.
    pub fn with_items(&self, items: Vec<Value>) -> Result<Value> {
        let values = Items::new(items)?;
        Ok(match self {
            Value::Record(record) => {
                Value::Record(Record { names: record.names.clone(), values }).with_keys(record.keys())
            }
            Value::Tuple(_) => Value::Tuple(values),
            Value::List(own) if own.is_from_host() => Value::List(values.of_host()),
            _ => Value::List(values),
        })
    }

    pub fn with_keys(mut self, keys: Keys) -> Value {
        if let Value::Record(record) = &mut self
            && record.keys() != keys
        {
            Arc::make_mut(&mut record.values.0).keys = keys;
        }
        self
    }

    pub fn is_list(&self) -> bool {
        matches!(self, Value::List(_)) || matches!(self, Value::Tensor(term) if term.stands_for() == StandsFor::List)
    }

    pub fn is_function(&self) -> bool {
        matches!(self, Value::Closure(_) | Value::Builtin(_) | Value::Foreign(_))
    }

    /// Whether nothing in it is symbolic or unknown.
    pub fn is_known(&self) -> bool {
        match self {
            Value::Unknown => false,
            Value::Tensor(term) => term.known().is_some(),
            _ => self.items().is_none_or(|items| items.iter().all(Value::is_known)),
        }
    }

    /// Whether it is made of tensors, or of what can become them, alone.
    pub fn is_data(&self) -> bool {
        match self {
            Value::Bool(_) | Value::Int(_) | Value::Float(_) | Value::Str(_) | Value::Tensor(_) => true,
            _ => self.items().is_some_and(|items| items.iter().all(Value::is_data)),
        }
    }

    /// Whether it is the same as `other` in a way that is quick to see.
    pub fn is(&self, other: &Value) -> bool {
        match (self, other) {
            (Value::None, Value::None) => true,
            (Value::Bool(a), Value::Bool(b)) => a == b,
            (Value::Int(a), Value::Int(b)) => a == b,
            (Value::Float(a), Value::Float(b)) => a.to_bits() == b.to_bits(),
            (Value::Str(a), Value::Str(b)) => (&a.bytes, a.dtype) == (&b.bytes, b.dtype),
            (Value::Tensor(a), Value::Tensor(b)) => a.is(b),
            (Value::Dataset(a), Value::Dataset(b)) => a.is(b),
            (Value::Closure(a), Value::Closure(b)) => Arc::ptr_eq(a, b),
            (Value::Builtin(a), Value::Builtin(b)) => std::ptr::eq(*a, *b),
            (Value::Foreign(a), Value::Foreign(b)) => Arc::ptr_eq(a, b),
            (Value::DType(a), Value::DType(b)) => a == b,
            (Value::Spec(a), Value::Spec(b)) => a == b,
            _ => false,
        }
    }

    fn depth(&self) -> usize {
        match self {
            Value::Closure(closure) => closure.captures.0.depth,
            _ => self.items().map_or(0, |items| items.0.depth),
        }
    }

    /// What calling or iterating anything inside it might do.
    pub fn effects(&self) -> Effects {
        match self {
            Value::Closure(closure) => closure.effects,
            Value::Builtin(forms) => forms[0].effects,
            Value::Foreign(_) => Effects { calls_host: true, ..Effects::NONE },
            Value::Dataset(dataset) => Effects { acts: dataset.has_effects, draws: dataset.is_random, ..Effects::NONE },
            _ => self.items().map_or(Effects::NONE, Items::effects),
        }
    }

    /// What kind of thing it is, for messages.
    pub fn describe(&self) -> String {
        match self {
            Value::None => "none".into(),
            Value::Bool(_) => format!("`{self}`"),
            Value::Int(_) | Value::Float(_) => format!("the number {self}"),
            Value::Str(bytes) => format!("the string {}", crate::wording::excerpt(bytes, 40)),
            Value::Tensor(term) => term.settled_spec().to_string(),
            Value::List(items) => format!("a list of {}", plural(items.len(), "item")),
            Value::Tuple(items) => format!("a tuple of {}", plural(items.len(), "item")),
            Value::Record(record) if record.names.is_empty() => "an empty record".into(),
            Value::Record(record) if record.keys() == Keys::Integers => {
                format!("a table of {}", plural(record.names.len(), "key"))
            }
            Value::Record(record) => format!("a record of {}", crate::wording::names(record.names.iter())),
            Value::Dataset(_) => "a dataset".into(),
            Value::Foreign(_) if self.as_host_source().is_some() => "a data set from Python".into(),
            Value::Closure(_) | Value::Builtin(_) | Value::Foreign(_) => "a function".into(),
            Value::DType(dtype) => format!("the dtype {dtype}"),
            Value::Spec(spec) => format!("the spec {spec}"),
            Value::Unknown => "a value that isn't known yet".into(),
        }
    }

    /// The error for finding this where `wanted` should be; "not known yet" if it may turn out to be one.
    pub fn mismatch(&self, wanted: &str) -> Error {
        let help = match self {
            Value::Unknown => return Error::not_known_yet(super::UNKNOWN_TO_A_CHECK),
            Value::Dataset(_) => "work on its elements with `map`, or gather them with `collect`".into(),
            Value::Record(record) if !record.names.is_empty() => format!("pick a field, as in `.{}`", record.names[0]),
            Value::Tuple(_) => "pick an item, as in `.0`, or give the function a parameter for each".into(),
            Value::Foreign(_) if self.as_host_source().is_some() => "read its items with `from_slices`".into(),
            Value::Closure(_) | Value::Builtin(_) | Value::Foreign(_) => "call it with `(...)`".into(),
            _ => format!("use {wanted} here"),
        };
        Error::new(format!("expected {wanted}, found {}", self.describe())).with_help(help)
    }
}

impl From<Term> for Value {
    fn from(term: Term) -> Value {
        match term.known().and_then(Tensor::as_dense).filter(|dense| term.is_untyped() && dense.rank() == 0) {
            Some(dense) if dense.is_missing(0) => Value::None,
            Some(dense) if dense.dtype() == DType::Int64 => Value::Int(dense.values()[0]),
            Some(dense) => Value::Float(dense.values()[0]),
            None => Value::Tensor(term),
        }
    }
}

impl<T: Into<Tensor>> From<T> for Value {
    fn from(tensor: T) -> Value {
        Value::Tensor(Term::from(tensor))
    }
}

impl From<Dataset> for Value {
    fn from(dataset: Dataset) -> Value {
        Value::Dataset(dataset)
    }
}
