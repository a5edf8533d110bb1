//! Looking things up: a key in a table or a record, and `in`.

use super::invoke::Argument;
use super::{FromValue, Keys, Machine, Record, Term, Value};
use crate::error::{Error, Result, bail, ensure, fault};
use crate::syntax::ast::BinaryOp;
use crate::tensor::ops::text::lookup::{Lookup, Vocabulary};
use crate::tensor::{Batching, DType, Data, Dense, Handling, Job, Op, Operand, StringsBuilder, Tensor, TensorSpec};

impl Record {
    /// Its keys as a vector of int64 or of strings.
    pub fn key_vector(&self) -> Dense {
        match self.keys() {
            Keys::Integers => Dense::vector(self.names.iter().filter_map(|name| name.parse::<i64>().ok()).collect()),
            _ => self.names.iter().map(|name| name.as_bytes()).collect::<StringsBuilder>().into_vector(),
        }
    }
}

fn no_such_key(key: &str) -> Error {
    fault!("the table has no key {key}"; "add it, or give a default with `get(table, key, default)`")
}

impl Machine {
    /// `record[key]`, or `default` for a key that it lacks. A tensor of keys gives a tensor of values.
    pub fn value_for(&mut self, record: &Record, key: &Value, default: Option<&Value>) -> Result<Value> {
        let is_one = match key {
            Value::Tensor(term) => term.known().is_some_and(|key| key.rank() == 0 && key.is_plain()),
            _ => !matches!(key, Value::List(_)),
        };
        if !is_one {
            return self.values_for(record, key, default);
        }
        let name = match record.keys() {
            Keys::Integers => i64::from_value(key, self)?.to_string(),
            _ => String::from_value(key, self)?,
        };
        match (record.get(&name).or(default), record.keys()) {
            (Some(value), _) => Ok(value.clone()),
            (None, Keys::Integers) => Err(no_such_key(&name)),
            (None, _) => record.field(&name).cloned(),
        }
    }

    fn values_for(&mut self, record: &Record, keys: &Value, default: Option<&Value>) -> Result<Value> {
        let keys = self.term(keys)?;
        let positions = self.positions_of(record, &keys)?;
        let mut values = record.values.to_vec();
        values.extend(default.cloned());
        let Some(values) = self.as_one_tensor(&values) else {
            ensure!(
                keys.spec().shape.rank().is_none_or(|rank| rank == 0),
                "the values of this table differ in kind, so they can't be one tensor";
                "look the keys up one at a time, with `map`"
            );
            ensure!(keys.known().is_none(), "the key is missing"; "fill it first, with `??`");
            return Err(Error::not_known_yet("it picks among values of different kinds by the element"));
        };
        // Without a default there is no last row for the position -1 to mean.
        let positions = if default.is_some() { positions } else { self.apply(Listed, &[positions, keys])? };
        self.row(&values.into(), positions.into())
    }

    /// The position of each of the `keys` among those of `record`, or -1.
    fn positions_of(&mut self, record: &Record, keys: &Term) -> Result<Term> {
        let words = record.key_vector();
        let (wanted, suits) = match record.keys() {
            Keys::Integers => ("integers", keys.dtype().is_integer()),
            _ => ("strings", keys.dtype() == DType::String),
        };
        ensure!(
            suits, "the keys here are {wanted}, but this is {}", keys.spec();
            "convert it with `cast` or `strings.as_string`"
        );
        let lookup = Lookup { vocabulary: Some(Vocabulary::recall(&words)?), default: -1, buckets: 0 };
        self.apply(lookup, &[keys.clone(), words.into()])
    }

    /// The `values` stacked, if that leaves each in the dtype that it has.
    fn as_one_tensor(&mut self, values: &[Value]) -> Option<Term> {
        let terms = values.iter().map(|value| self.term_or_none(value).ok()).collect::<Option<Vec<_>>>()?;
        let stacked = self.untyped_term(&Value::list(values.iter().cloned()).ok()?).ok()?;
        terms.iter().all(|term| term.is_untyped() || term.dtype() == stacked.dtype()).then_some(stacked)
    }

    /// `item in whole`.
    pub(super) fn is_in(&mut self, item: &Argument, whole: &Argument) -> Result<Value> {
        if let (Value::Tuple(_) | Value::Record(_) | Value::None, Value::List(_) | Value::Tuple(_)) =
            (&item.value, &whole.value)
        {
            bail!("`in` looks for a number or a string, found {}", item.value.describe(); "test each part by itself");
        }
        let sought = self.untyped_term(&item.value).map_err(|error| error.at(item.site))?;
        ensure!(
            sought.spec().shape.dims()?.is_empty(), "`in` looks for one value, found {}", sought.settled_spec();
            "to test each, write `isin(x, values)` or `strings.contains`"
        );
        let members = match &whole.value {
            Value::Record(record) => {
                let position = self.positions_of(record, &sought)?;
                return self.builtin("greater_equal", [position.into(), Value::Int(0)]);
            }
            Value::Tuple(items) => self.untyped_term(&Value::List(items.clone())),
            Value::Dataset(_) => {
                Err(whole.value.mismatch("a list").with_help("`collect` the dataset once, with `let`"))
            }
            other => self.untyped_term(other),
        };
        let members = members.map_err(|error| error.at(whole.site))?;
        match members.spec().shape.dims()?.len() {
            0 if members.dtype().is_string() => {
                self.builtin("strings.contains", [whole.value.clone(), item.value.clone()])
            }
            0 => bail!("cannot look inside the scalar {}", members.settled_spec(); "compare with `==`"),
            _ if members.is_blank() => Ok(Value::Bool(false)),
            // A set of the members is quickest, unless they differ between the elements of a chunk.
            1 if members.traits().is_empty() && (members.known().is_some() || self.is_compiling()) => {
                self.builtin("isin", [item.value.clone(), members.into()])
            }
            _ => {
                let matches = self.binary(BinaryOp::Equal, &Argument::new(members.into(), whole.site), item)?;
                let matches =
                    self.fill(&Argument::new(matches, whole.site), &Argument::new(Value::Bool(false), whole.site))?;
                self.builtin("reduce_any", [matches])
            }
        }
    }
}

/// Inputs: the positions that a lookup gave, and its keys. Passes on the positions, unless a key wasn't found.
struct Listed;

impl Op for Listed {
    fn spec(&self, inputs: &[Operand]) -> Result<TensorSpec> {
        Ok(inputs[0].spec.clone())
    }

    fn run(&self, job: &Job) -> Result<Tensor> {
        match job.dense(0).values::<i64>().iter().position(|&position| position < 0) {
            Some(unknown) => Err(no_such_key(&Tensor::from(job.dense(1).view(unknown, &[])).inline())),
            None => Ok(job.inputs[0].clone()),
        }
    }

    fn batching(&self, _: &[bool]) -> Batching {
        Batching::Elementwise
    }

    fn handling(&self) -> Handling {
        Handling::per_value(Data::All)
    }
}
