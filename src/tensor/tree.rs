//! Tuples and records, nested freely: the structure that elements, their specs and their columns share.

use std::convert::Infallible;
use std::fmt;
use std::sync::Arc;

use super::{Form, Names};
use crate::error::{Error, fault};
use crate::wording::{commas, quoted};

#[derive(Clone, Debug, PartialEq)]
pub enum Tree<T> {
    None,
    Leaf(T),
    Tuple(Vec<Tree<T>>),
    Record(Names, Vec<Tree<T>>),
}

impl<T> Tree<T> {
    pub fn record(fields: impl IntoIterator<Item = (impl Into<Arc<str>>, Tree<T>)>) -> Tree<T> {
        let (names, children): (Vec<_>, _) = fields.into_iter().map(|(name, child)| (name.into(), child)).unzip();
        Tree::Record(names.into(), children)
    }

    /// The same tree, in another form if it is a record.
    pub fn with_form(self, form: Form) -> Tree<T> {
        match self {
            Tree::Record(names, children) => Tree::Record(names.with_form(form), children),
            other => other,
        }
    }

    /// The same tree as the item of a list, given the `rank` that a leaf has inside that item.
    pub fn listed(self, rank: impl Fn(&T) -> usize) -> Tree<T> {
        match (&self, self.first_leaf().map(rank)) {
            (Tree::Record(names, _), Some(item_rank)) if names.form == Form::Object => {
                self.with_form(Form::List { item_rank })
            }
            _ => self,
        }
    }

    pub fn first_leaf(&self) -> Option<&T> {
        if let Tree::Leaf(leaf) = self { Some(leaf) } else { self.children().iter().find_map(Tree::first_leaf) }
    }

    pub fn children(&self) -> &[Tree<T>] {
        match self {
            Tree::Tuple(children) | Tree::Record(_, children) => children,
            _ => &[],
        }
    }

    pub fn field(&self, name: &str) -> Option<&Tree<T>> {
        let Tree::Record(names, children) = self else { return None };
        Some(&children[names.iter().position(|own| **own == *name)?])
    }

    pub fn has_lists_of_objects(&self) -> bool {
        matches!(self, Tree::Record(names, _) if names.form != Form::Object)
            || self.children().iter().any(Tree::has_lists_of_objects)
    }

    pub fn has_none(&self) -> bool {
        matches!(self, Tree::None) || self.children().iter().any(Tree::has_none)
    }

    /// Whether this is a record of leaves and of more such records.
    pub fn is_all_records(&self) -> bool {
        matches!(self, Tree::Record(..))
            && self.children().iter().all(|child| matches!(child, Tree::Leaf(_)) || child.is_all_records())
    }

    /// The leaves, left to right.
    pub fn leaves(&self) -> Vec<&T> {
        let mut leaves = Vec::new();
        self.map(|leaf| leaves.push(leaf));
        leaves
    }

    pub fn map<'a, U>(&'a self, mut change: impl FnMut(&'a T) -> U) -> Tree<U> {
        let Ok(tree) = self.try_map(|leaf| Ok::<_, Infallible>(change(leaf)));
        tree
    }

    pub fn try_map<'a, U, E>(&'a self, mut change: impl FnMut(&'a T) -> Result<U, E>) -> Result<Tree<U>, E> {
        self.try_graft(&mut |leaf| change(leaf).map(Tree::Leaf))
    }

    /// Like [`Self::try_map`], but an error says which leaf it is about.
    pub fn try_map_named<'a, U>(&'a self, mut change: impl FnMut(&'a T) -> Result<U, Error>) -> Result<Tree<U>, Error> {
        let mut done = 0;
        let changed = self.try_map(|leaf| change(leaf).inspect(|_| done += 1));
        changed.map_err(|error| match self {
            Tree::Leaf(_) => error,
            _ => error.with_note(format!("in the part `{}` of the element", self.paths()[done])),
        })
    }

    /// Changes each leaf, given the leaf of `guide` in the same place or above it.
    pub fn try_zip<'a, G, U>(
        &'a self,
        guide: &'a Tree<G>,
        change: impl Fn(&'a T, &'a G) -> Result<U, Error> + Copy,
    ) -> Result<Tree<U>, Error> {
        if let Tree::Leaf(guide) = guide {
            return self.try_map(|leaf| change(leaf, guide));
        }
        let guides =
            self.matching(guide).ok_or_else(|| different_structures(&self.map(|_| "_"), &guide.map(|_| "_")))?;
        let children = self.children().iter().zip(guides).map(|(child, guide)| child.try_zip(guide, change));
        Ok(self.with_children(children.collect::<Result<_, _>>()?))
    }

    /// Puts a whole tree in place of each leaf.
    pub fn try_graft<'a, U, E>(&'a self, graft: &mut dyn FnMut(&'a T) -> Result<Tree<U>, E>) -> Result<Tree<U>, E> {
        match self {
            Tree::Leaf(leaf) => graft(leaf),
            _ => Ok(self
                .with_children(self.children().iter().map(|child| child.try_graft(graft)).collect::<Result<_, E>>()?)),
        }
    }

    /// A node like this one, which is not a leaf, over other children.
    pub fn with_children<U>(&self, children: Vec<Tree<U>>) -> Tree<U> {
        match self {
            Tree::Tuple(_) => Tree::Tuple(children),
            Tree::Record(names, _) => Tree::Record(names.clone(), children),
            _ => Tree::None,
        }
    }

    /// The children of `other` that match our own, if it is the same kind of node. Fields match by name.
    pub fn matching<'a, U>(&self, other: &'a Tree<U>) -> Option<Vec<&'a Tree<U>>> {
        match (self, other) {
            _ if self.children().len() != other.children().len() => None,
            (Tree::Record(names, _), Tree::Record(others, _)) if !names.are_those_of(others) => {
                names.iter().map(|name| other.field(name)).collect()
            }
            (Tree::None, Tree::None) | (Tree::Tuple(_), Tree::Tuple(_)) | (Tree::Record(..), Tree::Record(..)) => {
                Some(other.children().iter().collect())
            }
            _ => None,
        }
    }

    /// Appends the leaves of `other` in the order of our own. False if the two differ in structure.
    pub fn align<'a, U>(&self, other: &'a Tree<U>, leaves: &mut Vec<&'a U>) -> bool {
        if let (Tree::Leaf(_), Tree::Leaf(leaf)) = (self, other) {
            leaves.push(leaf);
            return true;
        }
        self.matching(other).is_some_and(|others| self.children().iter().zip(others).all(|(a, b)| a.align(b, leaves)))
    }

    /// How a script reaches each leaf, such as `.0.label`; empty for a lone leaf.
    pub fn paths(&self) -> Vec<String> {
        let step = |position: usize| match self {
            Tree::Record(names, _) if is_name(&names[position]) => format!(".{}", names[position]),
            Tree::Record(names, _) => format!("[{}]", quoted(names[position].as_bytes())),
            _ => format!(".{position}"),
        };
        let below = |(position, child): (usize, &Tree<T>)| -> Vec<String> {
            child.paths().into_iter().map(|path| step(position) + &path).collect()
        };
        if let Tree::Leaf(_) = self {
            vec![String::new()]
        } else {
            self.children().iter().enumerate().flat_map(below).collect()
        }
    }
}

pub fn different_structures(a: &impl fmt::Display, b: &impl fmt::Display) -> Error {
    fault!("{a} and {b} differ in structure"; "give both the same fields, or the same number of items")
}

fn is_name(text: &str) -> bool {
    text.starts_with(|c: char| !c.is_numeric()) && text.chars().all(|c| c.is_alphanumeric() || c == '_')
}

/// A record's key as a script writes it.
pub fn key(name: &str) -> String {
    if is_name(name) { name.into() } else { quoted(name.as_bytes()) }
}

/// As a script writes it.
impl<T: fmt::Display> fmt::Display for Tree<T> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Tree::None => f.write_str("none"),
            Tree::Leaf(leaf) => leaf.fmt(f),
            Tree::Tuple(items) if items.len() == 1 => write!(f, "({},)", items[0]),
            Tree::Tuple(items) => write!(f, "({})", commas(items)),
            Tree::Record(names, items) => {
                write!(
                    f,
                    "{{{}}}",
                    commas(names.iter().zip(items).map(|(name, item)| format!("{}: {item}", key(name))))
                )
            }
        }
    }
}
