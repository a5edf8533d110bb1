//! Between the evaluator's values and the engine's elements and specs.

use std::sync::Arc;

use super::{Items, Machine, Record, Term, Value};
use crate::error::{Error, Result};
use crate::plan::{Dataset, Element, ElementSpec, Item, ItemSpec, Size, Stage};
use crate::tensor::{Kind, TensorSpec, Tree};

/// A leaf of a value that is to be an element, which may still be symbolic.
#[derive(Clone)]
pub enum Part {
    Term(Term),
    Dataset(Dataset),
    Unknown,
}

impl Part {
    pub fn spec(&self) -> ItemSpec {
        match self {
            Part::Term(term) => ItemSpec::Tensor(term.spec()),
            Part::Dataset(dataset) => ItemSpec::Dataset(Box::new(dataset.spec().clone())),
            Part::Unknown => ItemSpec::Unknown,
        }
    }

    pub fn item(&self) -> Result<Item> {
        match self {
            Part::Term(term) => term.require_known().cloned().map(Item::Tensor),
            Part::Dataset(dataset) => Ok(Item::Dataset(dataset.clone())),
            Part::Unknown => Err(Error::not_known_yet(super::UNKNOWN_TO_A_CHECK)),
        }
    }
}

impl Value {
    /// The tuples and records of a value, with `leaf` for everything else but `none`.
    pub fn to_tree<T>(&self, leaf: &mut dyn FnMut(&Value) -> Result<Tree<T>>) -> Result<Tree<T>> {
        let mut children = |items: &Items| items.iter().map(|item| item.to_tree(leaf)).collect::<Result<_>>();
        match self {
            Value::None => Ok(Tree::None),
            Value::Tuple(items) => children(items).map(Tree::Tuple),
            Value::Record(record) => Ok(Tree::Record(record.names.clone(), children(&record.values)?)),
            _ => leaf(self),
        }
    }

    pub fn from_tree<T>(tree: &Tree<T>, leaf: &mut dyn FnMut(&T) -> Value) -> Result<Value> {
        let mut items = |children: &[Tree<T>]| {
            Items::new(children.iter().map(|child| Value::from_tree(child, leaf)).collect::<Result<_>>()?)
        };
        match tree {
            Tree::None => Ok(Value::None),
            Tree::Tuple(children) => items(children).map(Value::Tuple),
            Tree::Record(names, children) => {
                Ok(Value::Record(Record { names: names.clone(), values: items(children)? }))
            }
            Tree::Leaf(item) => Ok(leaf(item)),
        }
    }

    pub fn from_element(element: &Element) -> Result<Value> {
        Value::from_tree(element, &mut |item| match item {
            Item::Tensor(tensor) => tensor.clone().into(),
            Item::Dataset(dataset) => dataset.clone().into(),
        })
    }

    /// An element with the traits of its dataset's `spec`.
    pub fn from_element_of(element: &Element, spec: &ElementSpec) -> Result<Value> {
        let has_traits = |leaf: &&ItemSpec| matches!(leaf, ItemSpec::Tensor(spec) if !spec.traits.is_empty());
        match (element, spec) {
            (Tree::Leaf(Item::Tensor(tensor)), Tree::Leaf(ItemSpec::Tensor(spec))) => {
                Ok(Term::from(tensor.clone()).joined_with(spec.traits).into())
            }
            _ if element.children().len() == spec.children().len() && spec.leaves().iter().any(has_traits) => {
                let children = element.children().iter().zip(spec.children());
                let items = children.map(|(child, spec)| Value::from_element_of(child, spec)).collect::<Result<_>>()?;
                match element {
                    Tree::Record(names, _) => {
                        Ok(Value::Record(Record { names: names.clone(), values: Items::new(items)? }))
                    }
                    _ => Items::new(items).map(Value::Tuple),
                }
            }
            _ => Value::from_element(element),
        }
    }

    /// A value of which only the spec is known.
    pub fn opaque(spec: &ElementSpec) -> Result<Value> {
        Value::symbolic(spec, &mut Term::opaque)
    }

    pub(super) fn symbolic(spec: &ElementSpec, term: &mut dyn FnMut(TensorSpec) -> Term) -> Result<Value> {
        Value::from_tree(spec, &mut |leaf| match leaf {
            ItemSpec::Tensor(spec) => term(spec.clone()).into(),
            ItemSpec::Dataset(element) => Value::opaque_dataset((**element).clone()),
            ItemSpec::Unknown => Value::Unknown,
        })
    }

    pub(super) fn opaque_dataset(element: ElementSpec) -> Value {
        Dataset::from(Stage::unknown(element, Size::Unknown)).into()
    }

    /// The spec itself as a value.
    pub fn from_spec(spec: &ElementSpec) -> Result<Value> {
        Value::from_tree(spec, &mut |leaf| Value::Spec(Arc::new(leaf.clone())))
    }
}

impl Machine {
    /// The parts of a value that is to be an element. A list is stacked, or is a tuple if its items can't be.
    pub fn parts(&mut self, value: &Value) -> Result<Tree<Part>> {
        value.to_tree(&mut |leaf| match leaf {
            Value::Dataset(dataset) => Ok(Tree::Leaf(Part::Dataset(dataset.clone()))),
            Value::Unknown => Ok(Tree::Leaf(Part::Unknown)),
            Value::List(items) if let Some(objects) = self.stacked_objects(items) => self.parts(&objects),
            Value::List(items) => match self.untyped_term(leaf) {
                Ok(term)
                    if term.spec().kind == Kind::Dense
                        || items.iter().all(|item| matches!(item, Value::List(_) | Value::None)) =>
                {
                    Ok(Tree::Leaf(Part::Term(self.settle(&term)?)))
                }
                Err(error) if !error.is_fault() => Ok(Tree::Leaf(Part::Unknown)),
                _ => self.parts(&Value::Tuple(items.clone())),
            },
            _ => Ok(Tree::Leaf(Part::Term(self.term(leaf)?))),
        })
    }

    pub fn element(&mut self, value: &Value) -> Result<Element> {
        self.parts(value)?.try_map(Part::item)
    }

    pub fn spec_of(&mut self, value: &Value) -> Result<ElementSpec> {
        Ok(self.parts(value)?.map(Part::spec))
    }
}
