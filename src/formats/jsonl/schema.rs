//! Which keys are read, and as what. A list may stand above or below an object: each gives its leaves an axis.

use std::ops::Range;
use std::sync::Arc;

use rustc_hash::FxHashMap;

use crate::error::{Result, bail, ensure};
use crate::formats::nesting::list_spec;
use crate::tensor::{DType, Dim, Kind, Names, TensorSpec, Tree};

/// The one kind of scalar that an inferred leaf takes.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Scalar {
    Bool,
    Number,
    String,
}

#[derive(Clone)]
pub struct Leaf {
    pub dtype: DType,
    pub dims: Vec<Dim>,
    /// None if the script stated the spec. Such a leaf rounds floats, and takes numbers as strings.
    pub inferred: Option<Scalar>,
}

impl Leaf {
    pub fn spec(&self) -> TensorSpec {
        let spec = list_spec(self.dtype, &self.dims);
        if self.inferred.is_some() { spec.inferred() } else { spec }
    }

    fn stated(spec: &TensorSpec) -> Result<Leaf> {
        ensure!(spec.kind != Kind::Sparse, "JSON has no {spec}"; "read the indices and values as lists");
        let Ok(dims) = spec.shape.dims() else {
            bail!("{spec} has no rank"; "write a size or `?` for each level of lists")
        };
        Ok(Leaf { dtype: spec.dtype, dims: dims.to_vec(), inferred: None })
    }
}

pub(super) struct Node {
    /// Distinct for each node, and below [`Schema::nodes`].
    pub id: usize,
    /// The positions of the leaves at or under this node.
    pub leaves: Range<usize>,
    /// None for a leaf.
    pub fields: Option<Fields>,
}

pub(super) struct Fields {
    pub names: Names,
    pub nodes: Vec<Node>,
    positions: FxHashMap<Arc<str>, usize>,
}

impl Fields {
    /// Keys mostly come in one order, so `likely` is tried first.
    #[inline]
    pub fn position(&self, key: &str, likely: usize) -> Option<usize> {
        if self.names.get(likely).is_some_and(|name| **name == *key) {
            Some(likely)
        } else {
            self.positions.get(key).copied()
        }
    }
}

pub struct Schema {
    pub(super) leaves: Tree<Leaf>,
    pub(super) root: Node,
    pub(super) nodes: usize,
    /// Whether a key that is not in the schema is an error, rather than left out.
    pub(super) is_inferred: bool,
}

impl Schema {
    pub fn stated(spec: &Tree<TensorSpec>) -> Result<Schema> {
        ensure!(
            spec.is_all_records(),
            "JSON objects are read as records, not as {spec}";
            "name the keys, as in `{{id: int64[], tags: string[?]}}`"
        );
        Ok(Schema::new(spec.try_map_named(Leaf::stated)?, false))
    }

    pub(super) fn new(leaves: Tree<Leaf>, is_inferred: bool) -> Schema {
        let mut nodes = 0;
        let root = number(&leaves, &mut nodes, &mut 0);
        Schema { leaves, root, nodes, is_inferred }
    }

    pub fn spec(&self) -> Tree<TensorSpec> {
        self.leaves.map(Leaf::spec)
    }
}

fn number(tree: &Tree<Leaf>, nodes: &mut usize, leaves: &mut usize) -> Node {
    let (id, first) = (*nodes, *leaves);
    *nodes += 1;
    let Tree::Record(names, children) = tree else {
        *leaves += 1;
        return Node { id, leaves: first..*leaves, fields: None };
    };
    let nodes = children.iter().map(|child| number(child, nodes, leaves)).collect();
    let fields = Fields { names: names.clone(), nodes, positions: names.iter().cloned().zip(0..).collect() };
    Node { id, leaves: first..*leaves, fields: Some(fields) }
}

/// What is inferred from no records.
impl Default for Schema {
    fn default() -> Schema {
        Schema::new(Tree::Record(Names::default(), Vec::new()), true)
    }
}
