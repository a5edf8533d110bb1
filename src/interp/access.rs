//! Fields, items and indexing.

use std::sync::Arc;

use super::expression::at;
use super::machine::Flow;
use super::{FromValue, Keys, Machine, Role, Term, Value};
use crate::error::{Result, Site, bail, ensure, fault};
use crate::plan::ItemSpec;
use crate::syntax::ast;
use crate::syntax::instead::advice;
use crate::tensor::ops::gather::Gather;
use crate::tensor::ops::index::{Index, Subscript};
use crate::tensor::ops::mask::BooleanMask;
use crate::tensor::ops::part::Part;
use crate::tensor::ops::shape::Measure;
use crate::tensor::ops::text::lookup::Found;
use crate::tensor::ops::time::CalendarField;
use crate::tensor::{DType, Dense, Kind, Shape, TensorSpec};
use crate::wording::{plural, suggest};

/// A subscript, evaluated.
enum Key {
    One(Value),
    Slice([Value; 3]),
    Ellipsis,
    AnySize,
}

impl Key {
    fn is_name(&self) -> bool {
        matches!(self, Key::One(Value::Str(_) | Value::Unknown))
            || matches!(self, Key::One(Value::Tensor(term)) if term.dtype().is_string())
    }
}

impl Machine {
    /// `table[row]`, where `row` may be positions or a mask too.
    pub fn row(&mut self, table: &Value, row: Value) -> Result<Value> {
        self.subscript(table, &[Key::One(row)])
    }

    /// `rows[:count]`.
    pub fn first_rows(&mut self, rows: &Value, count: &Value) -> Result<Value> {
        self.subscript(rows, &[Key::Slice([Value::None, count.clone(), Value::None])])
    }

    /// `is_called` is whether a call follows, which suggests that a method was meant.
    pub(super) fn field(&mut self, value: &Value, name: &str, is_called: bool) -> Result<Value> {
        if let Value::Builtin([builtin, ..]) = value
            && let Some(advice) = advice(&format!("{}.{name}", builtin.name))
        {
            bail!("unknown builtin `{}.{name}`", builtin.name; "{advice}");
        }
        let is_field = matches!(value, Value::Record(record) if record.get(name).is_some());
        if is_called && !is_field && !matches!(value, Value::Unknown) {
            let is_text =
                matches!(value, Value::Str(_)) || matches!(value, Value::Tensor(term) if term.dtype() == DType::String);
            ensure!(!is_text || name != "join", "there are no methods, so `.join(...)` can't be called"; "write `strings.reduce_join(parts, separator=...)`");
            let likeliest = if is_text { "strings." } else { "" };
            let namespaced =
                [likeliest, "", "ragged.", "sparse.", "strings."].map(|namespace| format!("{namespace}{name}"));
            if let Some(builtin) = namespaced.iter().find(|name| self.session.builtins.forms(name).is_some()) {
                bail!("there are no methods, so `.{name}(...)` can't be called"; "write `|> {builtin}(...)`");
            }
            if !matches!(value, Value::Record(_)) {
                let fix = match name {
                    "astype" | "to" => "convert with `cast(x, dtype)`".into(),
                    "numpy" | "as_numpy_iterator" | "tolist" | "item" => {
                        "leave it out: values print and loop as they are".into()
                    }
                    "sum" | "mean" | "max" | "min" | "prod" | "any" | "all" | "std" => {
                        format!("write `|> reduce_{name}(...)`")
                    }
                    _ => "call a function on the value, as in `x |> f(...)`; `help()` lists the builtins".into(),
                };
                bail!("there are no methods, so `.{name}(...)` can't be called"; "{fix}");
            }
        }
        let term = match value {
            Value::Record(record) => return record.field(name).cloned(),
            Value::Unknown => return Ok(Value::Unknown),
            Value::Tuple(_) => bail!("a tuple has no field `{name}`"; "pick an item by position, as in `.0`"),
            Value::Dataset(_) if name == "element_spec" => bail!("a dataset has no field `{name}`"; "write `spec(ds)`"),
            Value::Dataset(_) => {
                bail!("a dataset has no field `{name}`"; "reach into its elements with `map(r => r.{name})`")
            }
            _ if value.is_data() => self.term(value)?,
            _ => bail!("{} has no field `{name}`", value.describe(); "only records and tensors have fields"),
        };
        let spec = term.spec();
        let part = Part::ALL.iter().find(|(own, part)| *own == name && part.belongs_to(spec.kind));
        let calendar = || CalendarField::NAMED.into_iter().filter(|(_, field)| field.belongs_to(spec.dtype));
        Ok(match (name, part) {
            (_, Some(&(_, part))) => self.apply(part, &[term])?.into(),
            _ if let Some((_, field)) = calendar().find(|(own, _)| *own == name) => self.apply(field, &[term])?.into(),
            _ if spec.dtype == DType::Json && !matches!(name, "dtype" | "shape") => {
                bail!(
                    "{spec} has no field `{name}`, since its structure may differ from one value to the next";
                    "read it with `io.decode_json(x, spec={{{name}: ...}})`"
                )
            }
            ("dtype", _) => Value::DType(spec.dtype),
            ("shape" | "dense_shape", _) if name == "shape" || spec.kind == Kind::Sparse => {
                self.measure(Measure::Shape, &term)?.into()
            }
            ("ragged_rank", _) if spec.kind != Kind::Sparse => Value::count(spec.kind.ragged_rank()),
            _ => {
                let parts = Part::ALL.iter().filter(|(_, part)| part.belongs_to(spec.kind)).map(|&(name, _)| name);
                let extra = match spec.kind {
                    Kind::Dense => None,
                    Kind::Sparse => Some("dense_shape"),
                    Kind::Ragged(_) => Some("ragged_rank"),
                };
                let fields =
                    ["dtype", "shape"].into_iter().chain(parts).chain(extra).chain(calendar().map(|(name, _)| name));
                bail!("{spec} has no field `{name}`"; "{}", suggest(name, "fields", fields))
            }
        })
    }

    pub(super) fn item(&mut self, value: &Value, position: usize) -> Result<Value> {
        match value {
            Value::Tuple(items) | Value::List(items) => pick(items, i64::try_from(position).unwrap_or(i64::MAX), value),
            Value::Tensor(_) => Err(value.mismatch("a tuple").with_help(format!("index a tensor with `[{position}]`"))),
            _ => Err(value.mismatch("a tuple")),
        }
    }

    pub(super) fn index(&mut self, value: &Value, subscripts: &[ast::Subscript], site: Site) -> Flow {
        let mut keys = Vec::with_capacity(subscripts.len());
        for subscript in subscripts {
            keys.push(match subscript {
                ast::Subscript::One(expr) => Key::One(self.key(expr)?),
                ast::Subscript::Slice(parts) => {
                    let mut part = |at: usize| parts[at].as_ref().map_or(Ok(Value::None), |expr| self.key(expr));
                    Key::Slice([part(0)?, part(1)?, part(2)?])
                }
                ast::Subscript::Ellipsis => Key::Ellipsis,
                ast::Subscript::AnySize => Key::AnySize,
            });
        }
        self.site = site;
        at(site, self.subscript(value, &keys))
    }

    /// The value of an index. What `lookup` gives for an unknown key must not count from the end.
    fn key(&mut self, expr: &ast::Expr) -> Flow {
        let value = self.evaluate(expr)?;
        let is_marked = |value: &Value| match value {
            Value::Tensor(term) => term.traits().marks_unknown_keys && term.dtype().is_signed(),
            _ => false,
        };
        if !is_marked(&value) && !value.items().is_some_and(|items| items.iter().any(is_marked)) {
            return Ok(value);
        }
        self.site = expr.site;
        at(expr.site, self.untyped_term(&value).and_then(|term| self.apply(Found, &[term])).map(Value::from))
    }

    fn subscript(&mut self, value: &Value, keys: &[Key]) -> Result<Value> {
        match (value, keys) {
            (Value::DType(dtype), _) => return self.spec_literal(*dtype, false, keys),
            // This is `int64?`, before its sizes.
            (Value::Spec(spec), _)
                if let ItemSpec::Tensor(spec) = &**spec
                    && spec.shape.rank().is_none() =>
            {
                return self.spec_literal(spec.dtype, spec.traits.is_optional(), keys);
            }
            (Value::Record(record), [key]) if !key.is_name() && value.has_rows()? => {
                self.row_count(value)?;
                let fields = record.values.iter().map(|field| self.subscript(field, keys)).collect::<Result<_>>()?;
                return Ok(match value.with_items(fields)?.after_indexing() {
                    Value::Record(row) if row.keys() == Keys::Positions && row.lists() == 0 => Value::Tuple(row.values),
                    rows if record.keys() == Keys::Written => rows.with_keys(Keys::Fields),
                    rows => rows,
                });
            }
            (Value::Record(record), [Key::One(key)]) => return self.value_for(record, key, None),
            (Value::Tuple(items), [Key::One(key)]) => return pick(items, i64::from_value(key, self)?, value),
            (Value::List(items), [Key::One(key)]) => match i64::from_value(key, self) {
                Ok(position) => return pick(items, position, value),
                Err(error) if !error.is_fault() && !value.is_data() => return Err(error),
                Err(_) => {}
            },
            (Value::List(items) | Value::Tuple(items), [Key::Slice(parts)]) if parts.iter().all(Value::is_known) => {
                let all = Value::from(Dense::sizes(0..items.len()));
                let kept = Vec::<i64>::from_value(&self.subscript(&all, keys)?, self)?;
                return value.with_items(kept.iter().map(|&position| items[position as usize].clone()).collect());
            }
            (Value::Foreign(source), [Key::One(number)]) if matches!(source.role(), Role::Items(_)) => {
                return self.call(value, [number.clone()]);
            }
            (Value::Dataset(_), _) => {
                bail!("a dataset can't be indexed"; "use `skip`, `take` or `first`, or `collect` it")
            }
            _ => {}
        }
        let term = self.untyped_term(value)?;
        if let (Some(items), [Key::One(Value::Int(position))]) = (term.operand().items, keys)
            && term.spec().shape.rank() == Some(1)
            && let Ok(position) = crate::tensor::resolve_axis(*position, items.len())
            && let Some(item) = items[position]
            && term.dtype() == DType::Int64
        {
            return Ok(Term::from(Dense::scalar(item)).with_untyped(term.is_untyped()).into());
        }
        Ok(self.index_tensor(&term, keys)?.with_untyped(term.is_untyped()).into())
    }

    fn index_tensor(&mut self, tensor: &Term, keys: &[Key]) -> Result<Term> {
        const WHOLE: Subscript = Subscript::Slice { start: false, stop: false, step: false };
        let (mut subscripts, mut inputs) = (Vec::with_capacity(keys.len()), vec![tensor.clone()]);
        // A mask or a tensor of indices, and its position among the subscripts.
        let mut selector = None;
        for key in keys {
            let subscript = match key {
                Key::Ellipsis => Subscript::Ellipsis,
                Key::AnySize => bail!("`?` is a size in a spec, not an index"; "write `:` for a whole axis"),
                Key::One(Value::None) => Subscript::NewAxis,
                Key::One(value) => {
                    let term = self.untyped_term(value)?;
                    ensure!(
                        !term.dtype().is_string(), "cannot index {} with a string", tensor.settled_spec();
                        "only records have named fields"
                    );
                    if term.spec().shape.dims()?.is_empty() {
                        inputs.push(term);
                        Subscript::At
                    } else {
                        let term = if term.is_untyped() && term.spec().shape.size() == Some(0) {
                            self.convert(&term, DType::Int64)?
                        } else {
                            term
                        };
                        ensure!(selector.replace((term, subscripts.len())).is_none(), "only one index may be a tensor"; "use `gather_nd`");
                        WHOLE
                    }
                }
                Key::Slice(parts) => {
                    for part in parts.iter().filter(|part| !matches!(part, Value::None)) {
                        inputs.push(self.term(part)?);
                    }
                    let [start, stop, step] = parts.each_ref().map(|part| !matches!(part, Value::None));
                    Subscript::Slice { start, stop, step }
                }
            };
            subscripts.push(subscript);
        }
        let Some((selector, position)) = selector else { return self.apply(Index(subscripts), &inputs) };
        let is_mask = selector.dtype() == DType::Bool;
        if is_mask && keys.len() > 1 {
            let further = selector.spec().shape.dims()?.len() - 1;
            subscripts.splice(position..position, std::iter::repeat_n(WHOLE, further));
        }
        let axes = |subscripts: &[Subscript]| {
            subscripts.iter().filter(|subscript| !matches!(subscript, Subscript::At)).count() as i64
        };
        let axis = match subscripts[..position].iter().any(|subscript| matches!(subscript, Subscript::Ellipsis)) {
            true => -axes(&subscripts[position..]),
            false => axes(&subscripts[..position]),
        };
        let sliced = if keys.len() == 1 { tensor.clone() } else { self.apply(Index(subscripts), &inputs)? };
        match is_mask {
            true => self.apply(BooleanMask { axis }, &[sliced, selector]),
            false => self.apply(Gather { axis, batch_dims: 0, negative_from_end: true }, &[sliced, selector]),
        }
    }

    fn spec_literal(&mut self, dtype: DType, is_optional: bool, keys: &[Key]) -> Result<Value> {
        let dim = |key: &Key| match key {
            Key::AnySize | Key::One(Value::None) => Ok(None),
            Key::One(size) => usize::from_value(size, self).map(Some),
            _ => Err(
                fault!("this is not a size"; "write sizes or `?`, as in `{dtype}[?, 3]`, or `{dtype}[...]` for any rank"),
            ),
        };
        let shape =
            if let [Key::Ellipsis] = keys { Shape::ANY_RANK } else { keys.iter().map(dim).collect::<Result<_>>()? };
        let spec = TensorSpec::dense(dtype, shape).optional_if(is_optional, false);
        spec.with_shape(spec.shape.without_sizes()).check_limits()?;
        Ok(Value::Spec(Arc::new(ItemSpec::Tensor(spec))))
    }
}

impl Value {
    /// What `?` makes of a dtype or a spec: one whose values may be missing, or that may be a missing list.
    pub(super) fn optional(&self) -> Result<Value> {
        let spec = match self {
            Value::DType(dtype) => TensorSpec::dense(*dtype, Shape::ANY_RANK).optional_if(true, false),
            Value::Spec(spec)
                if let ItemSpec::Tensor(spec) = &**spec
                    && spec.kind != Kind::Sparse =>
            {
                let is_scalar = spec.shape.rank() == Some(0);
                spec.clone().optional_if(is_scalar, !is_scalar)
            }
            _ => {
                let help = "`?` makes a spec optional, as in `int64?[]`; to choose, write `if c { a } else { b }`";
                return Err(self.mismatch("a dtype or a spec").with_help(help));
            }
        };
        Ok(Value::Spec(Arc::new(ItemSpec::Tensor(spec))))
    }
}

fn pick(items: &[Value], position: i64, whole: &Value) -> Result<Value> {
    let from_start = if position < 0 { position + items.len() as i64 } else { position };
    usize::try_from(from_start).ok().and_then(|position| items.get(position)).cloned().ok_or_else(|| {
        fault!("{} has no item {position}", whole.describe(); "positions count from 0, and it has {}", plural(items.len(), "item"))
    })
}
