//! Evaluates expressions.

use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::invoke::Argument;
use super::machine::{Exit, Flow};
use super::term::StandsFor;
use super::value::Closure;
use super::{Author, Effects, Items, Keys, Machine, Term, Text, Value};
use crate::error::{Error, Result, Site, bail, fault};
use crate::limits::with_stack;
use crate::syntax::ast::{self, BinaryOp, Expr, ExprKind, Link, LinkKind, ListItem, Place, RecordItem, Reference};
use crate::tensor::ops::format::Interpolate;

/// Gives an error that has no place yet the given one.
pub(super) fn at<T>(site: Site, result: Result<T, impl Into<Exit>>) -> Flow<T> {
    result.map_err(|exit| match exit.into() {
        Exit::Error(error) => Exit::Error(error.at(site)),
        jump => jump,
    })
}

pub(super) fn check_list_length(length: usize) -> Result<()> {
    crate::limits::check_held_bytes("a list", (length * 4 * size_of::<Value>()) as f64)
}

impl Machine {
    pub(super) fn evaluate(&mut self, expr: &Expr) -> Flow {
        self.steps += 1;
        match &expr.kind {
            ExprKind::None => Ok(Value::None),
            ExprKind::Bool(flag) => Ok(Value::Bool(*flag)),
            ExprKind::Int(number) => Ok(Value::Int(*number)),
            ExprKind::Float(number) => Ok(Value::Float(*number)),
            ExprKind::Str(bytes) => Ok(Value::Str(Text::new(bytes.clone(), Author::Script))),
            ExprKind::Name(reference) => Ok(self.look_up(reference)).inspect(|value| self.observe(expr.site, value)),
            _ => {
                let result = with_stack(|| self.compound(expr));
                at(expr.site, self.tolerate(result))
            }
        }
    }

    fn compound(&mut self, expr: &Expr) -> Flow {
        match &expr.kind {
            ExprKind::Format(parts) => self.format(parts, expr.site),
            ExprKind::Parens(inner) => self.evaluate(inner),
            ExprKind::List(items) => self.list(items),
            ExprKind::Tuple(items) => {
                Ok(Value::tuple(items.iter().map(|item| self.evaluate(item)).collect::<Flow<Vec<_>>>()?)?)
            }
            ExprKind::Record(items) => self.record_literal(items),
            ExprKind::Block(block) => self.block(block, true),
            ExprKind::If { arms, otherwise } => self.conditional(arms, otherwise.as_deref(), true),
            ExprKind::Lambda(function) => Ok(self.closure(function)?),
            ExprKind::Unary(op, operand) => {
                let value = self.evaluate(operand)?;
                self.site = expr.site;
                Ok(self.unary(*op, &value)?)
            }
            ExprKind::Chain(head, links) => self.chain(head, links),
            _ => self.evaluate(expr),
        }
    }

    pub(super) fn read(&self, place: Place) -> &Value {
        match place {
            Place::Local(slot) => &self.frame.slots[slot],
            Place::Captured(position) => {
                &self.frame.closure.as_ref().expect("only closures capture").captures[position]
            }
        }
    }

    fn look_up(&self, reference: &Reference) -> Value {
        match reference.places.first() {
            Some(&place) => self.read(place).clone(),
            None => self.session.builtins.value(&reference.name.text).expect("the resolver found a builtin"),
        }
    }

    /// In a call, a name skips the bindings that aren't functions.
    pub(super) fn callee(&mut self, expr: &Expr) -> Flow {
        let ExprKind::Name(reference) = &expr.kind else { return self.evaluate(expr) };
        let mut bound = reference.places.iter().map(|&place| self.read(place));
        let function = bound.find(|value| value.is_function() || matches!(value, Value::Unknown)).cloned();
        let builtin = || self.session.builtins.forms(&reference.name.text).map(Value::Builtin);
        Ok(function.or_else(builtin).unwrap_or_else(|| self.look_up(reference)))
            .inspect(|value| self.observe(expr.site, value))
    }

    pub(super) fn closure(&mut self, function: &Arc<ast::Function>) -> Result<Value> {
        let captures = Items::new(function.captures.iter().map(|&place| self.read(place).clone()).collect())?;
        let builtins = function.builtins.iter().filter_map(|name| self.session.builtins.forms(name));
        let effects = builtins.map(|forms| forms[0].effects).fold(captures.effects(), Effects::union);
        self.files_may_differ |= effects.writes_files && self.is_checking();
        Ok(Value::Closure(Arc::new(Closure { function: function.clone(), captures, effects })))
    }

    fn chain(&mut self, head: &Expr, links: &[Link]) -> Flow {
        let is_called = matches!(links[0].kind, LinkKind::Call(_));
        let mut so_far = Argument::new(if is_called { self.callee(head)? } else { self.evaluate(head)? }, head.site);
        for (position, link) in links.iter().enumerate() {
            let site = head.site.to(link.site);
            let is_field = position > 0 && matches!(links[position - 1].kind, LinkKind::Field(_));
            at(site, self.refuse_unclear_test(&so_far.value, link, is_field))?;
            let result = self.link(so_far, link, site, links.get(position + 1));
            so_far = Argument::new(at(site, self.tolerate(result))?, site);
            self.observe(link.site, &so_far.value);
        }
        Ok(so_far.value)
    }

    /// Refuses `x == nan` of an element, and `r.x == none` where it is unclear whether the list or its values are
    /// meant.
    fn refuse_unclear_test(&self, left: &Value, link: &Link, is_field: bool) -> Result<()> {
        let (Value::Tensor(term), LinkKind::Binary(BinaryOp::Equal | BinaryOp::NotEqual, right)) = (left, &link.kind)
        else {
            return Ok(());
        };
        match right.kind {
            ExprKind::None if is_field && term.node().is_some() && term.spec().shape.rank() > Some(0) => bail!(
                "this field is {}, so comparing it with `none` could mean two things", term.spec();
                "test each value with `is_missing(x)`, or the list itself with `is_missing(x, whole=true)`"
            ),
            ExprKind::Float(number) if number.is_nan() && term.node().is_some() => {
                bail!("nothing equals `nan`, not even NaN"; "write `is_nan(x)`")
            }
            _ => Ok(()),
        }
    }

    /// `site` runs from the start of the chain to the end of the link.
    fn link(&mut self, left: Argument, link: &Link, site: Site, next: Option<&Link>) -> Flow {
        match &link.kind {
            LinkKind::Binary(op, right) => {
                let right = Argument::new(self.evaluate(right)?, right.site);
                self.site = site;
                Ok(self.binary(*op, &left, &right)?)
            }
            LinkKind::And(right) => self.short_circuit(&left, right, false),
            LinkKind::Or(right) => self.short_circuit(&left, right, true),
            LinkKind::Pipe { callee, arguments } => {
                let function = self.callee(callee)?;
                let arguments = self.arguments(Some(left), arguments.as_deref().unwrap_or_default())?;
                Ok(self.invoke(&function, arguments, callee.site.to(link.site))?)
            }
            LinkKind::Call(arguments) => {
                let arguments = self.arguments(None, arguments)?;
                Ok(self.invoke(&left.value, arguments, site)?)
            }
            LinkKind::Field(name) => {
                self.site = site;
                let is_called = next.is_some_and(|next| matches!(next.kind, LinkKind::Call(_)));
                at(name.site, self.field(&left.value, &name.text, is_called))
            }
            LinkKind::Optional => at(site, left.value.optional()),
            LinkKind::Item(position) => Ok(self.item(&left.value, *position)?),
            LinkKind::Index(subscripts) => self.index(&left.value, subscripts, site),
        }
    }

    pub(super) fn arguments(&mut self, piped: Option<Argument>, written: &[ast::Argument]) -> Flow<Vec<Argument>> {
        let mut arguments = Vec::with_capacity(written.len() + 1);
        arguments.extend(piped);
        for ast::Argument { name, value } in written {
            arguments.push(Argument { name: name.clone(), value: self.evaluate(value)?, site: value.site });
        }
        Ok(arguments)
    }

    fn list(&mut self, items: &[ListItem]) -> Flow {
        let mut values = Vec::with_capacity(items.len());
        for item in items {
            match item {
                ListItem::One(expr) => values.push((self.evaluate(expr)?, false)),
                ListItem::Spread(expr) => match self.evaluate(expr)? {
                    Value::List(items) | Value::Tuple(items) => {
                        values.extend(items.iter().map(|item| (item.clone(), false)))
                    }
                    tensor @ Value::Tensor(_) => values.push((tensor, true)),
                    other => return at(expr.site, Err(other.mismatch("a list or a tensor to spread"))),
                },
            }
        }
        if values.iter().any(|&(_, is_spread)| is_spread) {
            return Ok(self.splice(&values)?.into());
        }
        check_list_length(values.len())?;
        Ok(Value::list(values.into_iter().map(|(value, _)| value))?)
    }

    /// `[..list, item]`.
    pub(super) fn appended(&mut self, list: &Value, item: Value) -> Result<Value> {
        match list {
            Value::List(items) => Value::list(items.iter().cloned().chain([item])),
            _ => self.splice(&[(list.clone(), true), (item, false)]).map(Value::from),
        }
    }

    /// `[bos, ..ids, eos]` with a tensor spread in it is a tensor, since its length may not be known.
    fn splice(&mut self, values: &[(Value, bool)]) -> Result<Term> {
        let part = |(value, is_spread): &(Value, bool)| match is_spread {
            true => self.untyped_term(value),
            false => self.untyped_term(&Value::list([value.clone()])?),
        };
        let mut parts = values.iter().map(part).collect::<Result<Vec<_>>>()?;
        self.unify_untyped(&mut parts)?;
        let joined =
            self.apply(crate::tensor::ops::join::Concat { axis: 0 }, &parts)?.with_untyped(parts[0].is_untyped());
        let is_list = values.iter().all(|(value, is_spread)| !is_spread || value.is_list());
        Ok(if is_list { joined.standing_for(StandsFor::List) } else { joined })
    }

    fn record_literal(&mut self, items: &[RecordItem]) -> Flow {
        let mut fields = Vec::with_capacity(items.len());
        let mut lists = 0;
        let mut keys = Keys::Written;
        for item in items {
            match item {
                RecordItem::Field(name, expr) => fields.push((name.text.clone(), self.evaluate(expr)?)),
                RecordItem::Entry(key, expr) => {
                    keys = Keys::Integers;
                    fields.push((key.text.clone(), self.evaluate(expr)?));
                }
                RecordItem::Spread(expr) => match self.evaluate(expr)? {
                    Value::Record(record) => {
                        keys = if keys == Keys::Written { record.keys() } else { keys };
                        lists = lists.max(record.lists());
                        fields.extend(record.iter().map(|(name, value)| (name.clone(), value.clone())))
                    }
                    other => return at(expr.site, Err(other.mismatch("a record to spread"))),
                },
            }
        }
        if items.iter().any(|item| matches!(item, RecordItem::Spread(_))) {
            // A later field replaces the value of an earlier one, and takes over its position.
            let mut latest: FxHashMap<_, _> = fields.iter().cloned().collect();
            fields = fields.into_iter().filter_map(|(name, _)| latest.remove_entry(&name)).collect();
        }
        if keys == Keys::Integers && fields.iter().any(|(name, _)| name.parse::<i64>().is_err()) {
            return Err(fault!("this table has both numbers and names as keys"; "use keys of one kind").into());
        }
        Ok(Value::record(fields)?.in_lists(lists).with_keys(keys))
    }

    fn format(&mut self, parts: &[Expr], site: Site) -> Flow {
        let mut terms = Vec::with_capacity(parts.len());
        let mut values = Vec::with_capacity(parts.len());
        let mut author = None;
        for part in parts {
            let value = self.evaluate(part)?;
            author = author.or(match &value {
                Value::Str(text) => (!text.is_empty()).then_some(text.author),
                _ => Some(Author::Unknown),
            });
            terms.push(at(part.site, self.format_hole(&value))?);
            values.push(value);
        }
        if terms.iter().any(|term| term.known().is_none()) {
            values.iter().for_each(|value| self.session.remember_authors(value));
        }
        self.site = site;
        let text = self.apply(Interpolate, &terms)?;
        let Some(known) = text.known().filter(|known| !known.has_missing_values()) else { return Ok(text.into()) };
        let author = author.unwrap_or(Author::Script);
        Ok(Value::Str(Text { bytes: known.flat_values().bytes().into(), author, dtype: known.dtype() }))
    }

    fn format_hole(&mut self, value: &Value) -> Result<Term> {
        let is_float = matches!(value, Value::Tensor(term) if term.dtype().is_float());
        if is_float && self.is_compiling() && self.recording().promotes_integers {
            self.obstruct(Error::not_known_yet("it writes a number that may be an integer or a float, with no format"));
        }
        match value {
            Value::Str(text) => Ok(text.scalar().into()),
            Value::Bool(_) | Value::Int(_) | Value::Float(_) | Value::Tensor(_) => self.untyped_term(value),
            Value::Dataset(_) => {
                Err(fault!("cannot format a dataset"; "format its `spec`, `count` or `first` element"))
            }
            _ if value.is_known() => self.untyped_term(&Value::string(value.to_string())),
            _ => Err(Value::Unknown.mismatch("text")),
        }
    }
}
