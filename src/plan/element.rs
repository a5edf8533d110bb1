//! One element of a dataset, and the spec that all of a dataset's elements have.

use std::fmt;

use super::Dataset;
use crate::error::{Error, Result, fault};
use crate::tensor::{Tensor, TensorSpec, Tree, different_structures};

pub type Element = Tree<Item>;
pub type ElementSpec = Tree<ItemSpec>;

#[derive(Clone, Debug)]
pub enum Item {
    Tensor(Tensor),
    Dataset(Dataset),
}

#[derive(Clone, Debug, PartialEq)]
pub enum ItemSpec {
    Tensor(TensorSpec),
    Dataset(Box<ElementSpec>),
    /// Known only once data flows. It may stand for a whole tuple or record.
    Unknown,
}

impl Item {
    pub fn spec(&self) -> ItemSpec {
        match self {
            Item::Tensor(tensor) => ItemSpec::Tensor(tensor.spec()),
            Item::Dataset(dataset) => ItemSpec::Dataset(Box::new(dataset.spec().clone())),
        }
    }
}

impl Element {
    /// The size of the first axis, if it holds only tensors that agree on one.
    pub fn batch_rows(&self) -> Option<usize> {
        let leaves = self.leaves();
        let mut sizes = leaves.iter().map(|item| match item {
            Item::Tensor(tensor) if tensor.rank() > 0 => Some(tensor.rows()),
            _ => None,
        });
        let first = sizes.next()?;
        first.filter(|_| sizes.all(|size| size == first))
    }

    pub fn byte_size(&self) -> usize {
        match self {
            Tree::Leaf(Item::Tensor(tensor)) => tensor.byte_size(),
            _ => self.children().iter().map(Element::byte_size).sum(),
        }
    }
}

impl<T: Into<Tensor>> From<T> for Element {
    fn from(tensor: T) -> Element {
        Tree::Leaf(Item::Tensor(tensor.into()))
    }
}

impl From<TensorSpec> for ElementSpec {
    fn from(spec: TensorSpec) -> ElementSpec {
        Tree::Leaf(ItemSpec::Tensor(spec))
    }
}

impl ElementSpec {
    pub const UNKNOWN: ElementSpec = Tree::Leaf(ItemSpec::Unknown);

    pub fn as_tensor(&self) -> Option<&TensorSpec> {
        match self {
            Tree::Leaf(ItemSpec::Tensor(spec)) => Some(spec),
            _ => None,
        }
    }

    /// Whether every leaf's dtype and rank are known.
    pub fn is_ranked(&self) -> bool {
        self.leaves().iter().all(|leaf| match leaf {
            ItemSpec::Tensor(spec) => spec.shape.rank().is_some(),
            ItemSpec::Dataset(_) => true,
            ItemSpec::Unknown => false,
        })
    }

    /// Whether the two have the same dtypes in the same structure and order.
    pub fn has_dtypes_of(&self, other: &ElementSpec) -> bool {
        let dtype = |leaf: &ItemSpec| if let ItemSpec::Tensor(spec) = leaf { Some(spec.dtype) } else { None };
        self.map(dtype) == other.map(dtype)
    }

    /// See [`TensorSpec::without_traits`].
    pub fn without_traits(&self) -> ElementSpec {
        self.map(
            |leaf| {
                if let ItemSpec::Tensor(spec) = leaf { ItemSpec::Tensor(spec.without_traits()) } else { leaf.clone() }
            },
        )
    }

    /// The same dtypes and ranks, with any sizes.
    pub fn without_sizes(&self) -> ElementSpec {
        self.map(|leaf| match leaf {
            ItemSpec::Tensor(spec) => ItemSpec::Tensor(spec.with_shape(spec.shape.without_sizes())),
            other => other.clone(),
        })
    }

    /// The spec with each tensor's changed. `stage` is named in the error for a nested dataset.
    pub fn map_tensors(
        &self,
        stage: &str,
        mut change: impl FnMut(&TensorSpec) -> Result<TensorSpec>,
    ) -> Result<ElementSpec> {
        self.try_map(|leaf| match leaf {
            ItemSpec::Tensor(spec) => change(spec).map(ItemSpec::Tensor),
            ItemSpec::Dataset(_) => Err(holds_datasets(stage)),
            ItemSpec::Unknown => Ok(ItemSpec::Unknown),
        })
    }

    /// How deep its tuples, records and datasets nest.
    pub fn depth(&self) -> usize {
        match self {
            Tree::Leaf(ItemSpec::Dataset(element)) => 1 + element.depth(),
            _ => self.children().iter().map(|child| 1 + child.depth()).max().unwrap_or(0),
        }
    }

    /// The most exact spec that covers both, with dtypes promoted and fields in the order of `self`.
    pub fn join(&self, other: &ElementSpec) -> Result<ElementSpec> {
        use ItemSpec::*;
        Ok(match (self, other) {
            (Tree::Leaf(Unknown), _) | (_, Tree::Leaf(Unknown)) => ElementSpec::UNKNOWN,
            (Tree::Leaf(Tensor(a)), Tree::Leaf(Tensor(b))) => a.join(b)?.into(),
            (Tree::Leaf(Dataset(a)), Tree::Leaf(Dataset(b))) => {
                let joined = a.join(b)?;
                // The elements of a nested dataset are out of reach of `conform`.
                Tree::Leaf(Dataset(Box::new(if a.has_dtypes_of(b) { joined } else { ElementSpec::UNKNOWN })))
            }
            _ => {
                let others = self.matching(other).ok_or_else(|| different_structures(self, other))?;
                self.with_children(self.children().iter().zip(others).map(|(a, b)| a.join(b)).collect::<Result<_>>()?)
            }
        })
    }

    /// Gives a tree that this spec covers its order of fields, and passes each tensor leaf through `cast`.
    pub fn conform<T: Clone>(&self, tree: &Tree<T>, cast: &impl Fn(&T, &TensorSpec) -> Result<T>) -> Result<Tree<T>> {
        match (self, tree) {
            (Tree::Leaf(ItemSpec::Tensor(spec)), Tree::Leaf(leaf)) => cast(leaf, spec).map(Tree::Leaf),
            (Tree::Leaf(ItemSpec::Dataset(_) | ItemSpec::Unknown), _) => Ok(tree.clone()),
            _ => {
                let others = self.matching(tree).ok_or_else(|| different_structures(self, &tree.map(|_| "_")))?;
                let children = self.children().iter().zip(others).map(|(spec, child)| spec.conform(child, cast));
                Ok(self.with_children(children.collect::<Result<_>>()?))
            }
        }
    }
}

pub fn holds_datasets(stage: &str) -> Error {
    fault!(
        "`{stage}` needs elements of tensors, but these hold datasets";
        "turn each into a tensor first, as in `flat_map(w => w |> batch(n))`"
    )
}

impl fmt::Display for ItemSpec {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            ItemSpec::Tensor(spec) => spec.fmt(f),
            ItemSpec::Dataset(element) => write!(f, "dataset({element})"),
            ItemSpec::Unknown => f.write_str("unknown"),
        }
    }
}
