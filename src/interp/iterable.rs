//! What a `for` can loop over, and the walk through its items.

use super::machine::Flow;
use super::missing::Present;
use super::{Items, Machine, Term, Value};
use crate::engine::{Elements, UNBOUNDED};
use crate::error::{Error, Result, Site, ensure};
use crate::interrupt;
use crate::plan::{ElementSpec, Size};
use crate::syntax::ast::{Expr, ExprKind, Link, LinkKind};
use crate::tensor::{DType, Dense, SparseRows, Tensor, TensorSpec, Traits};

/// A trace unrolls loops of up to this many turns.
pub(super) const MOST_UNROLLED: usize = 1024;

const OVER_TEXT: &str =
    "loop over `strings.unicode_split(s, \"UTF-8\")` for its characters, or `strings.split(s)` for its words";

pub(super) enum Iterable {
    /// A `range` of int64 that is written in the `for`. As in Python it is never made, and is empty if it runs
    /// backwards.
    Count {
        start: Term,
        limit: Term,
        step: i64,
    },
    Value(Value),
}

/// What a `for` is walking.
pub(super) enum Walk {
    Count { next: i64, left: u64, step: i64 },
    Items(Items, usize),
    Rows { tensor: Tensor, untyped: bool, traits: Traits, next: usize },
    Elements(Box<Elements>, ElementSpec),
}

impl Walk {
    /// Whether a trace may unroll it.
    pub fn is_short(&self) -> bool {
        match self {
            Walk::Count { left, .. } => *left <= MOST_UNROLLED as u64,
            Walk::Rows { tensor, .. } => tensor.rows() <= MOST_UNROLLED,
            Walk::Items(..) | Walk::Elements(..) => true,
        }
    }

    pub fn is_of_items(&self) -> bool {
        matches!(self, Walk::Items(..))
    }

    pub fn next(&mut self) -> Result<Option<Value>> {
        interrupt::check()?;
        match self {
            Walk::Count { left: 0, .. } => Ok(None),
            Walk::Count { next, left, step } => {
                *left -= 1;
                Ok(Some(Dense::scalar(std::mem::replace(next, next.wrapping_add(*step))).into()))
            }
            Walk::Items(items, next) => {
                *next += 1;
                Ok(items.get(*next - 1).cloned())
            }
            Walk::Rows { tensor, next, .. } if *next == tensor.rows() => Ok(None),
            Walk::Rows { tensor, untyped, traits, next } => {
                let row: Tensor = match tensor {
                    Tensor::Dense(dense) => dense.row(*next).into(),
                    Tensor::Ragged(ragged) => ragged.row(*next),
                    Tensor::Sparse(sparse) => SparseRows::slices(sparse, *next..*next + 1).row(0).into(),
                };
                *next += 1;
                Ok(Some(Term::from(row).with_untyped(*untyped).with_traits(*traits).into()))
            }
            Walk::Elements(elements, spec) => {
                elements.next().map(|element| Value::from_element_of(&element?, spec)).transpose()
            }
        }
    }
}

impl Machine {
    pub(super) fn iterable(&mut self, expr: &Expr) -> Flow<Iterable> {
        let (callee, written) = match &expr.kind {
            ExprKind::Chain(callee, links)
                if let [Link { kind: LinkKind::Call(written), .. }] = &links[..]
                    && let ExprKind::Name(name) = &callee.kind
                    && name.places.is_empty()
                    && &*name.name.text == "range" =>
            {
                (callee, written)
            }
            _ => return self.evaluate(expr).map(Iterable::Value),
        };
        let range = self.callee(callee)?;
        let arguments = self.arguments(None, written)?;
        let numbers = arguments.iter().map(|argument| {
            let term = self.untyped_term(&argument.value).ok().filter(|_| argument.name.is_none())?;
            let is_count = term.spec().without_traits() == TensorSpec::scalar(DType::Int64);
            (is_count && term.known().is_none_or(Tensor::is_plain)).then(|| term.with_untyped(false))
        });
        let (start, limit, step) = match numbers.collect::<Option<Vec<_>>>().as_deref() {
            Some([limit]) => (Dense::scalar(0i64).into(), limit.clone(), 1),
            Some([start, limit]) => (start.clone(), limit.clone(), 1),
            Some([start, limit, step]) if let Ok(step @ (..=-1 | 1..)) = known_count(step) => {
                (start.clone(), limit.clone(), step)
            }
            _ => {
                let called = self.invoke(&range, arguments, expr.site).map_err(Into::into);
                return self.tolerate(called).map(Iterable::Value);
            }
        };
        // A missing end must fail, and not compare as false.
        if self.is_compiling() && [&start, &limit].iter().any(|end| end.traits().is_optional()) {
            let ends = self.untyped_term(&Value::list([start.clone(), limit.clone()])?)?;
            self.guard(Present, &[ends])?;
        }
        Ok(Iterable::Count { start, limit, step })
    }

    /// Refuses a record that can't be looped over.
    pub(super) fn require_rows(&self, record: &Value) -> Result<()> {
        match record.goes_by_rows()? {
            true => Ok(()),
            false => Err(record.mismatch("something to loop over").with_help("loop over its `keys` or `values`")),
        }
    }

    /// Starts the `for` whose iterable is at `site`.
    pub(super) fn walk(&mut self, iterable: &Iterable, site: Site) -> Result<Walk> {
        let iterable = match iterable {
            Iterable::Value(value) => value,
            &Iterable::Count { ref start, ref limit, step } => {
                let next = known_count(start)?;
                let limit = known_count(limit)?;
                let distance = if (limit > next) == (step > 0) { limit.abs_diff(next) } else { 0 };
                return Ok(Walk::Count { next, left: distance.div_ceil(step.unsigned_abs()), step });
            }
        };
        match iterable {
            Value::List(items) | Value::Tuple(items) => Ok(Walk::Items(items.clone(), 0)),
            Value::Tensor(term) => {
                let spec = term.spec();
                let fix = if spec.dtype.is_string() { OVER_TEXT } else { "to count, write `for i in range(n)`" };
                ensure!(spec.shape.rank() != Some(0), "cannot loop over the scalar {spec}"; "{fix}");
                let tensor = term.require_known()?.ordered();
                Ok(Walk::Rows { tensor, untyped: term.is_untyped(), traits: spec.row().traits, next: 0 })
            }
            Value::Dataset(dataset) if self.is_abstract() => {
                self.note(|findings| findings.consumed.push(dataset.clone()));
                Err(Error::not_known_yet("it loops over a dataset"))
            }
            Value::Dataset(dataset) => {
                let started = self.loop_epochs.entry(site).or_default();
                let epoch = std::mem::replace(started, *started + 1);
                Ok(Walk::Elements(Box::new(self.open_at(dataset, epoch)?.elements(UNBOUNDED)), dataset.spec().clone()))
            }
            Value::Str(_) => Err(iterable.mismatch("something to loop over").with_help(OVER_TEXT)),
            Value::Int(count) => {
                Err(iterable.mismatch("something to loop over").with_help(format!("write `range({count})`")))
            }
            Value::Record(_) => {
                self.require_rows(iterable)?;
                let count = self.row_count(iterable)?.require_known()?.flat_values().ints()[0];
                if self.is_abstract() && count > MOST_UNROLLED as i64 {
                    return Err(Error::not_known_yet("it loops over many rows"));
                }
                Ok(Walk::Items(
                    Items::new((0..count).map(|row| self.row(iterable, Value::Int(row))).collect::<Result<_>>()?)?,
                    0,
                ))
            }
            _ => Err(iterable.mismatch("a dataset, a list or a tensor to loop over")),
        }
    }

    /// A value that stands for any item of `source`; none if there surely is no item.
    pub(super) fn typical_item(&mut self, source: &Iterable) -> Result<Option<Value>> {
        let Iterable::Value(source) = source else {
            let is_empty = matches!(self.walk(source, self.site), Ok(Walk::Count { left: 0, .. }));
            return Ok((!is_empty).then(|| Term::opaque(TensorSpec::scalar(DType::Int64)).into()));
        };
        Ok(match source {
            Value::List(items) | Value::Tuple(items) => items.iter().cloned().reduce(|a, b| self.either(&a, &b, false)),
            Value::Tensor(term) if term.spec().shape.dims().is_ok_and(|dims| dims[0] == Some(0)) => None,
            Value::Tensor(term) => Some(Term::opaque(term.spec().row()).with_untyped(term.is_untyped()).into()),
            Value::Record(_) if source.has_rows().unwrap_or(false) => {
                Some(self.row(source, Term::opaque(TensorSpec::scalar(DType::Int64)).into()).unwrap_or(Value::Unknown))
            }
            Value::Dataset(dataset) if dataset.size == Size::Exactly(0) => None,
            Value::Dataset(dataset) => Some(Value::opaque(dataset.spec())?),
            _ => Some(Value::Unknown),
        })
    }
}

fn known_count(term: &Term) -> Result<i64> {
    Ok(term.require_known()?.flat_values().values()[0])
}
