//! Which keys are read, and as what. A list may stand above or below an object: each gives its leaves an axis.

use std::ops::Range;
use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::seen::Seen;
use crate::error::{Error, Result, bail, ensure, fault};
use crate::formats::nesting::list_spec;
use crate::formats::settings::{converted_default, paired};
use crate::tensor::{DType, Dense, Dim, Kind, Names, TensorSpec, Tree};

/// The values that a leaf takes.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Content {
    Bools,
    Numbers,
    Strings,
    /// Any value, as its JSON text.
    Json,
    /// Whatever its dtype can keep, as when the script states it. Floats are rounded, and a string takes any value.
    Any,
}

#[derive(Clone)]
pub struct Leaf {
    pub dtype: DType,
    /// The dtype that it has if a default fills its gaps.
    pub dtype_if_filled: DType,
    pub dims: Vec<Dim>,
    pub content: Content,
    /// A scalar of the dtype.
    pub default: Option<Dense>,
}

impl Leaf {
    pub fn spec(&self) -> TensorSpec {
        let spec = list_spec(self.dtype, &self.dims);
        if self.content == Content::Any { spec } else { spec.inferred() }
    }

    /// Whether it has a value for a record that lacks it.
    pub fn has_filler(&self) -> bool {
        match self.dims.first() {
            Some(size) => size.is_none_or(|size| size == 0),
            None => self.default.is_some() || self.dtype.is_float() || self.dtype == DType::String,
        }
    }

    fn stated(spec: &TensorSpec) -> Result<Leaf> {
        ensure!(spec.kind != Kind::Sparse, "JSON has no {spec}"; "read the indices and values as lists");
        let Ok(dims) = spec.shape.dims() else {
            bail!("{spec} has no rank"; "write a size or `?` for each level of lists")
        };
        let dtype = spec.dtype;
        Ok(Leaf { dtype, dtype_if_filled: dtype, dims: dims.to_vec(), content: Content::Any, default: None })
    }
}

fn with_defaults(leaves: &Tree<Leaf>, defaults: &Tree<Dense>) -> Result<Tree<Leaf>> {
    let mut paths = leaves.paths().into_iter();
    paired(leaves, defaults, "defaults")?.try_map(|&(leaf, default)| {
        let path = paths.next().unwrap_or_default();
        let Some(default) = default else { return Ok(leaf.clone()) };
        let dtype = if default.dtype().is_float() { leaf.dtype } else { leaf.dtype_if_filled };
        let default = Some(converted_default(path.trim_start_matches('.'), default, dtype)?);
        Ok(Leaf { dtype, default, ..leaf.clone() })
    })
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
    /// The positions of those that a record must have.
    pub required: Vec<usize>,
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
    /// What it was inferred from, if it was. A key that it lacks is then an error, rather than left out.
    pub(super) seen: Option<Seen>,
}

impl Schema {
    pub fn stated(spec: &Tree<TensorSpec>, defaults: &Tree<Dense>) -> Result<Schema> {
        ensure!(
            spec.is_all_records(),
            "JSON objects are read as records, not as {spec}";
            "name the keys, as in `{{id: int64[], tags: string[?]}}`"
        );
        Schema::of_value(spec, defaults)
    }

    /// Like [`Schema::stated`], but the spec may be that of one tensor.
    pub(super) fn of_value(spec: &Tree<TensorSpec>, defaults: &Tree<Dense>) -> Result<Schema> {
        Ok(Schema::new(with_defaults(&spec.try_map_named(Leaf::stated)?, defaults)?, None))
    }

    pub(super) fn inferred(seen: Seen, defaults: &Tree<Dense>) -> Result<Schema> {
        Ok(Schema::new(with_defaults(&seen.leaves()?, defaults)?, Some(seen)))
    }

    fn new(leaves: Tree<Leaf>, seen: Option<Seen>) -> Schema {
        let mut nodes = 0;
        let root = number(&leaves, &mut nodes, &mut 0);
        Schema { leaves, root, nodes, seen }
    }

    pub fn spec(&self) -> Tree<TensorSpec> {
        self.leaves.map(Leaf::spec)
    }

    pub(super) fn warnings(&self) -> Vec<Error> {
        let irregular = self.leaves.leaves().into_iter().zip(self.leaves.paths());
        let warning = |(_, path): (_, String)| {
            fault!(
                "`{}` has no one structure, so its values are kept as JSON text", path.trim_start_matches('.');
                "take them apart with `io.decode_json`, or state it as `string` in `spec=`, which leaves strings unquoted"
            )
        };
        irregular.filter(|(leaf, _)| leaf.content == Content::Json).map(warning).collect()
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
    let is_required = |&position: &usize| !children[position].leaves().into_iter().all(Leaf::has_filler);
    let required = (0..children.len()).filter(is_required).collect();
    let fields = Fields { names: names.clone(), nodes, required, positions: names.iter().cloned().zip(0..).collect() };
    Node { id, leaves: first..*leaves, fields: Some(fields) }
}

/// What is inferred from no records.
impl Default for Schema {
    fn default() -> Schema {
        Schema::new(Tree::Record(Names::default(), Vec::new()), Some(Seen::default()))
    }
}
