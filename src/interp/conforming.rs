//! Holds what a generator yields, or a host's function returns, to the spec that was stated for it.

use std::fmt::Display;

use super::{Machine, Term, Value};
use crate::error::{Error, Result, fault};
use crate::plan::{Element, ElementSpec, Item, ItemSpec};
use crate::tensor::{DType, Dims, Kind, Tensor, TensorSpec, Tree};

/// Where a value came from, for messages.
#[derive(Clone, Copy)]
pub(super) enum Giver<'a> {
    Generator,
    Function(&'a str),
}

impl Giver<'_> {
    fn verb(self) -> &'static str {
        match self {
            Giver::Generator => "yield",
            Giver::Function(_) => "return",
        }
    }

    fn breaks(self, found: impl Display, spec: impl Display, fix: &str) -> Error {
        match self {
            Giver::Generator => fault!("the generator yielded {found}, but its spec has {spec}"; "{fix}"),
            Giver::Function(name) => fault!("`{name}` gave {found}, but its spec has {spec}"; "{fix}"),
        }
    }
}

impl Machine {
    /// `value` as an element of `spec`. Numbers change dtype where nothing but a float's last digits is lost.
    pub(super) fn element_like(&mut self, value: &Value, spec: &ElementSpec, giver: Giver) -> Result<Element> {
        let children: Option<Vec<&Value>> = match (spec, value) {
            (Tree::Leaf(ItemSpec::Tensor(spec)), Value::Int(number)) if *spec == TensorSpec::scalar(DType::Int64) => {
                return Ok(crate::tensor::Dense::scalar(*number).into());
            }
            (Tree::Leaf(ItemSpec::Tensor(spec)), _)
                if (value.is_data() || matches!(value, Value::List(_)))
                    && !matches!(value, Value::Tuple(_) | Value::Record(_)) =>
            {
                let term = self.untyped_term(value)?;
                return self.tensor_like(&term, spec, giver).map(Element::from);
            }
            (Tree::Leaf(ItemSpec::Tensor(spec)), Value::None)
                if spec.kind != Kind::Sparse
                    && spec.shape.dims().is_ok_and(|dims| dims.first().is_none_or(Option::is_none)) =>
            {
                return spec.none().map(Element::from);
            }
            (Tree::Record(..), Value::List(items)) if let Some(objects) = self.stacked_objects(items) => {
                return self.element_like(&objects, spec, giver);
            }
            (Tree::Leaf(ItemSpec::Unknown), _) => return self.element(value),
            (Tree::Leaf(ItemSpec::Dataset(_)), Value::Dataset(dataset)) => {
                return Ok(Tree::Leaf(Item::Dataset(dataset.clone())));
            }
            (Tree::None, Value::None) => Some(vec![]),
            (Tree::Tuple(_), Value::Tuple(items) | Value::List(items)) => Some(items.iter().collect()),
            (Tree::Record(names, _), Value::Record(record)) if names.len() == record.names.len() => {
                names.iter().map(|name| record.get(name)).collect()
            }
            _ => None,
        };
        let children = children.filter(|children| children.len() == spec.children().len());
        let children = children.ok_or_else(|| {
            giver.breaks(value.describe(), spec, &format!("{} the same structure as the spec has", giver.verb()))
        })?;
        let children =
            children.into_iter().zip(spec.children()).map(|(value, spec)| self.element_like(value, spec, giver));
        Ok(spec.with_children(children.collect::<Result<_>>()?))
    }

    fn tensor_like(&mut self, term: &Term, spec: &TensorSpec, giver: Giver) -> Result<Tensor> {
        let (mut tensor, own) = (term.require_known()?.clone(), term.spec());
        let is_blank = term.is_untyped() && tensor.flat_values().size() == 0;
        if own.dtype != spec.dtype {
            let promotes = own.dtype.is_text_or_bytes() && spec.dtype.is_text_or_bytes()
                || own.dtype.is_time() && own.dtype.promote(spec.dtype).is_ok();
            let values = tensor.flat_values();
            tensor = match term.is_blank() {
                true => self.convert(term, spec.dtype)?.require_known()?.clone(),
                false if own.dtype.settles_to(spec.dtype) => {
                    tensor.with_flat_values(values.zero_filled().settled(spec.dtype)?.with_levels_of(values))
                }
                false if own.dtype == DType::String && !spec.dtype.is_plain() => {
                    self.convert(term, spec.dtype)?.require_known()?.clone()
                }
                false if promotes => tensor.with_flat_values(values.promoted(spec.dtype)?),
                false => {
                    return Err(giver.breaks(
                        term.settled_spec(),
                        spec,
                        "convert the value, or change the dtype in `spec=`",
                    ));
                }
            };
        }
        if let (true, Some(1), Ok([_, inner @ ..])) = (is_blank, own.shape.rank(), spec.shape.dims()) {
            let shape: Dims = [0].into_iter().chain(inner.iter().map(|dim| dim.unwrap_or(0))).collect();
            tensor = tensor.flat_values().clone().reshaped(&shape).into();
        }
        let own = tensor.spec();
        if !own.shape.agrees_with(&spec.shape) {
            return Err(giver.breaks(
                own,
                spec,
                &format!("write `?` in `spec=` for a size that varies, and {} the same rank each time", giver.verb()),
            ));
        }
        match (own.kind, spec.kind) {
            (Kind::Dense | Kind::Ragged(_), Kind::Ragged(rank)) if own.kind.ragged_rank() <= rank => {
                Ok(tensor.with_ragged_rank(rank))
            }
            (own, wanted) if own == wanted => Ok(tensor),
            _ => {
                Err(giver.breaks(own, spec, "wrap the spec in `ragged(...)` or `sparse(...)`, or make the value dense"))
            }
        }
    }
}
